import gc
import os
from pathlib import Path

# The tests fill every core, so BLAS's threads would only spin while they wait for work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from click.testing import CliRunner
from hypothesis import settings

from somsweep.cli.main import main

pytest_plugins = ["support.cubes", "support.families", "support.inputs"]

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk every library and test.


@pytest.fixture(scope="session")
def benchmark_data():
    beside_checkout = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SOMSWEEP_TEST_DATA", beside_checkout)).absolute()
    if not folder.is_dir():
        pytest.skip("set SOMSWEEP_TEST_DATA to a data folder, as in experiments/README.md")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli():
    """Runs the command in this process, and fails the test on a traceback."""

    def invoke(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return invoke
