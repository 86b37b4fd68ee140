"""What the tests of the engine share."""

import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import xarray as xr

import somsweep

SOMSWEEP = [sys.executable, "-m", "somsweep"]

# Every call leaves a line in calls.txt, whichever process makes it.
COUNTING = """
    import pathlib, time

    def note(*cell):
        with pathlib.Path(__file__).with_name("calls.txt").open("a") as file:
            print(time.time(), *cell, file=file)

    def add(*, a=1, seed=0, offset=0, pause=0):
        time.sleep(pause)
        note(a, seed, offset)
        return {"total": 100 * a + seed + offset, "curve": list(range(a))}

    def letters(dataset, /, *, seed=0):
        note(dataset.sequences[0], seed)
        return {"letters": sum(map(len, dataset.sequences))}
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return path


def take_calls():
    """The cells computed since the last time, each with the time at which it finished."""
    path = Path("calls.txt")
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [(cell, float(when)) for when, _, cell in (line.partition(" ") for line in lines)]


def stored(out):
    """The cube on the disk, as someone without somsweep reads it."""
    return xr.open_zarr(Path(out, "cube.zarr")).load()


def assert_same_values(first, second):
    xr.testing.assert_equal(first.drop_vars("seconds"), second.drop_vars("seconds"))


def some_done():
    """Whether the run that is writing to ``out`` has finished a cell."""
    with suppress(somsweep.InputError):
        return somsweep.status("out").done


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
