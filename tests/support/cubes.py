import pytest
from click.testing import CliRunner

import somsweep
from somsweep.cli.main import main
from support import toys

AXES = {
    "algorithm": [toys.mapper, toys.fixed, toys.flaky],
    "map_size": ["3x3", "5x5"],
    "k": {"around_known_width": 1},
    "seed": {"count": 4},
}


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Runs a spec through the real engine, and returns its results folder."""

    def run(axes, datasets=None, sel=None, **spec):
        out = tmp_path_factory.mktemp("sweep")
        spec |= {"axes": axes, "datasets": datasets or {}}
        somsweep.run(spec, out, workers=0, sel=sel, progress=False)
        return out

    return run


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """Three widths under awkward names. The first is small enough for `fixed` to refuse."""
    folder = tmp_path_factory.mktemp("data")
    return {
        name: toys.planted(folder, f"d{i}", 8 + i, (9 + i,), seed=i)
        for i, name in enumerate(toys.AWKWARD[:3])
    }


@pytest.fixture(scope="session")
def motifs(sweep, datasets):
    return sweep(AXES, datasets)


@pytest.fixture(scope="session")
def half_finished(sweep, datasets):
    return sweep(AXES, datasets, sel={"seed": [0, 1], "map_size": "5x5"})


@pytest.fixture(scope="session")
def factors(sweep, tmp_path_factory):
    folder = tmp_path_factory.mktemp("factors")
    two = toys.planted(folder, "two", 10, (8, 12), factors=True)
    one = toys.planted(folder, "one", 10, (10,), factors=True)
    entries = {"two": two, "one": one, "keyless": {"sequences": one["sequences"]}}
    return sweep(AXES | {"algorithm": [toys.mapper, toys.fixed], "k": [8, 10]}, entries)


@pytest.fixture(scope="session")
def keyless(sweep, datasets):
    """Twelve cells."""
    axes = AXES | {"algorithm": [toys.mapper], "k": [8, 10], "seed": [0, 1, 2]}
    return sweep(axes, {"only": {"sequences": datasets["=1+1"]["sequences"]}})


@pytest.fixture(scope="session")
def plain(sweep):
    axes = {"rate": [0.001, 0.01, 0.1], "depth": [1, 2, 4], "seed": {"count": 5}}
    return sweep({"algorithm": [toys.train], **axes})


@pytest.fixture
def printed():
    """Runs a command, checks its exit status, and returns what it printed."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return invoke
