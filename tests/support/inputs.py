import numpy as np
import pytest
from click.testing import CliRunner

from somsweep.cli.main import main


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def write(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def command():
    return lambda *words, **options: CliRunner().invoke(main, list(map(str, words)), **options)


@pytest.fixture(scope="session")
def random_dna():
    def random_dna(length, seed=0, gc=0.5):
        chances = [(1 - gc) / 2, gc / 2, gc / 2, (1 - gc) / 2]
        return "".join(np.random.default_rng(seed).choice(list("ACGT"), length, p=chances))

    return random_dna
