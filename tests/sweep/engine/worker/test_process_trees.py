"""Limits and clean-up cover every process that a cell starts."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import somsweep
from support.sweeping import SOMSWEEP, until, write

pytestmark = pytest.mark.usefixtures("here")

CELLS = """
    import os, pathlib, subprocess, sys, time

    def detach(code):
        "Starts a program as a daemon does, with no parent and in a session of its own."
        start = "import subprocess, sys; print(subprocess.Popen(sys.argv[1:], stdout=2).pid)"
        command = [sys.executable, "-S", "-c", start, sys.executable, "-S", "-c", code]
        return int(subprocess.check_output(command, start_new_session=True))

    def hoards():
        detach("import time; hoard = b'x' * 400_000_000; time.sleep(60)")
        time.sleep(60)

    def shares():
        hoard = b"x" * 100_000_000
        for _ in range(5):
            if not os.fork():
                time.sleep(0.8)
                os._exit(0)
        time.sleep(0.8)
        return len(hoard)

    def leaves_a_child(*, then):
        child = detach("import time; time.sleep(60)")
        pathlib.Path("pids.new").write_text(f"{os.getpid()} {child}")
        os.rename("pids.new", "pids")
        if then == "crashes": os._exit(3)
        if then == "holds the GIL": sum(range(10**14))
        return 1
"""


@pytest.fixture(autouse=True)
def cells(here):
    write("trees.py", CELLS)


def have_ended():
    for pid in map(int, Path("pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return False
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps track of orphans")
def test_the_memory_limit_counts_children_and_shared_pages_once():
    spec = {"axes": {"algorithm": ["trees:hoards", "trees:shares"]}, "limits": {"memory": "300MB"}}
    reasons = somsweep.run(spec, "out", workers=2).reason.values.tolist()
    assert reasons == ["it ran out of memory: it could have 0.3 GB", ""]


@pytest.mark.parametrize("then", ["returns", "crashes"])
def test_a_cells_children_end_with_its_runner(then):
    somsweep.run({"axes": {"algorithm": "trees:leaves_a_child", "then": then}}, "out", workers=1)
    assert have_ended()


def test_a_cell_that_holds_the_gil_ends_with_a_killed_driver(here):
    write("spec.toml", '[axes]\nalgorithm = "trees:leaves_a_child"\nthen = "holds the GIL"')
    (scratch := here / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([*SOMSWEEP, "run", "spec.toml", "-o", "out"], env=environment) as driver:
        until(Path("pids").exists)
        driver.kill()
    until(lambda: have_ended() and not list(scratch.iterdir()), seconds=20)


def test_a_cell_gets_the_cores_that_it_asks_for(monkeypatch):
    def threads(*, seed):
        return {"threads": int(os.environ["OPENBLAS_NUM_THREADS"]), "runner": os.getpid()}

    monkeypatch.setattr("dask.system.CPU_COUNT", 5)
    axes = {"algorithm": [threads], "seed": {"count": 20}}
    cube = somsweep.run({"axes": axes, "limits": {"cores": 3}}, "out")
    assert (cube.threads == 3).all() and len(set(cube.runner.values.flat)) == 1


def test_forked_runners_draw_different_random_numbers(monkeypatch):
    def draw(*, seed):
        import time

        import numpy as np

        time.sleep(0.3)
        return np.random.random()  # noqa: NPY002

    imports_numpy_random = ["somcore.motifs.planted"]
    monkeypatch.setattr("somsweep.engine.work.Work.modules", imports_numpy_random)
    cube = somsweep.run({"axes": {"algorithm": [draw], "seed": [0, 1]}}, "out", workers=2)
    assert len(set(cube.value.values.flat)) == 2


def test_runners_work_without_fork_as_on_windows(monkeypatch):
    monkeypatch.setattr("somsweep.engine.launcher._CAN_FORK", False)
    axes = {"algorithm": {"f": lambda *, seed: os._exit(3) if seed else 7}, "seed": [0, 1]}
    cube = somsweep.run({"axes": axes}, "out", workers=1)
    assert cube.value[0, 0] == 7 and "status 3" in cube.reason[0, 1].item()
