"""Checkpoints, the cells that are running, and GPUs."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from distributed import LocalCluster

import somsweep
from support.sweeping import SOMSWEEP, until, write

pytestmark = pytest.mark.usefixtures("here")

STEPS = """
    import os, pathlib, time
    import somsweep

    def f(*, seed):
        saved = somsweep.checkpoint_folder() / "steps"
        steps = saved.read_text() if saved.exists() else pathlib.Path("first").read_text()
        saved.write_text(steps := steps + "+")
        print("at", steps)
        while os.path.exists("hold"):
            time.sleep(0.05)
        if os.path.exists("crash"):
            os._exit(1)
        return {"steps": steps}
"""


@pytest.fixture
def steps():
    write("long.py", STEPS)
    write("first", "a")
    write("spec.toml", '[axes]\nalgorithm = "long:f"\nseed = [0]')
    return lambda **options: somsweep.run("spec.toml", "out", workers=1, **options)


@pytest.mark.parametrize(
    "placement", [["--workers", "0"], ["--workers", "1"], ["--cluster", "local"]]
)
def test_a_running_cell_is_shown_and_goes_on_after_a_kill(steps, placement):
    Path("hold").touch()
    with subprocess.Popen([*SOMSWEEP, "run", "spec.toml", "-o", "out", *placement]) as driver:
        until(lambda: Path("out/.checkpoints").exists() and somsweep.status("out").running_cells)
        assert "algorithm=long:f seed=0  on " in str(somsweep.status("out"))
        assert until(lambda: somsweep.show("out").output) == "at a+\n"
        assert somsweep.show("out").status == "running"
        driver.send_signal(signal.SIGKILL)
    Path("hold").unlink()
    assert somsweep.status("out").running_cells == []
    assert steps().steps.item() == "a++" and not list(Path("out/.checkpoints").iterdir())
    write("first", "b")  # Only the first attempt read it.
    with pytest.raises(somsweep.InputError, match="file first changed"):
        steps()


@pytest.mark.parametrize(
    ("change", "expected"), [("", "a+++"), ("input", "b+"), ("code", "a-"), ("recompute", "a+")]
)
def test_a_checkpoint_outlasts_a_crash_but_not_an_edit_or_a_recompute(steps, change, expected):
    Path("crash").touch()
    assert steps().status.item() == 2
    Path("crash").unlink()
    write("first", "b" if change == "input" else "a")
    write("long.py", STEPS.replace('"+"', '"-"') if change == "code" else STEPS)
    assert steps(recompute=change == "recompute").steps.item() == expected


PARTS = """
    import os, pathlib
    import somsweep

    @somsweep.method(version=1)
    def f(*, seed):
        folder, count = somsweep.checkpoint_folder(), pathlib.Path("count")
        for name in "abc":
            if not (folder / name).exists():
                count.write_text(count.read_text() + name)  # Read first, yet an output.
                (folder / name).write_text(pathlib.Path(name).read_text())
            if name == "b" and os.path.exists("crash"):
                os._exit(1)
        return {"steps": "".join((folder / name).read_text() for name in "abc")}
"""


@pytest.mark.parametrize(("edited", "computed"), [("c", "abc"), ("a", "ababc"), ("b", "ababc")])
def test_a_checkpoint_rests_on_each_file_that_was_read_before_a_save(steps, edited, computed):
    write("long.py", PARTS)
    for name, text in {"a": "1", "b": "1", "c": "1", "count": "", "crash": ""}.items():
        Path(name).write_text(text)
    assert steps().status.item() == 2
    Path("crash").unlink()
    Path(edited).write_text("2")
    assert steps().steps.item() == "".join("2" if name == edited else "1" for name in "abc")
    assert Path("count").read_text() == computed


LOADING = """
    import functools, os, pathlib
    import somsweep

    {decorator}
    def load(name):
        return pathlib.Path(name).read_text()

    def f(*, seed):
        saved = somsweep.checkpoint_folder() / "steps"
        steps = saved.read_text() if saved.exists() else load({name})
        saved.write_text(steps + "+")
        if seed and os.path.exists("crash"):
            os._exit(1)
        return {{"steps": steps}}
"""


@pytest.mark.parametrize(
    ("decorator", "name", "expected"), [("@functools.cache", "'0'", "b"), ("", "str(seed)", "a++")]
)
def test_a_checkpoint_rests_on_an_earlier_cells_file_only_if_that_was_kept(
    steps, decorator, name, expected
):
    write("long.py", LOADING.format(decorator=decorator, name=name))
    write("spec.toml", '[axes]\nalgorithm = "long:f"\nseed = [0, 1]')
    for file, text in {"0": "a", "1": "a", "crash": ""}.items():
        Path(file).write_text(text)
    assert steps().status.values.ravel().tolist() == [1, 2]
    Path("crash").unlink()
    Path("0").write_text("b")
    assert steps(edited="recompute").steps.values.ravel().tolist() == ["b", expected]


def device(*, seed):
    start = time.time()
    time.sleep(0.15)
    return {"device": os.environ["CUDA_VISIBLE_DEVICES"], "start": start, "end": time.time()}


def most_at_once(cube):
    """By the devices that cells got, how many of them ran together at most."""
    cells = cube.to_dataframe()
    return {
        name: max(((rows.start <= time) & (time < rows.end)).sum() for time in rows.start)
        for name, rows in cells.groupby("device")
    }


@pytest.mark.parametrize(
    ("given", "gpus", "expected"),
    [("3,GPU-a", 1, {"3": 1, "GPU-a": 1}), ("0,1,2", 2, {"0,1": 1}), ("5", 0.5, {"5": 2})],
)
def test_each_running_cell_has_its_own_gpus_or_its_share(monkeypatch, given, gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    spec = {"axes": {"algorithm": [device], "seed": range(8)}, "limits": {"gpus": gpus}}
    assert most_at_once(somsweep.run(spec, "out", workers=4)) == expected


def test_more_gpus_than_there_are_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(somsweep.InputError, match="2 GPUs a cell, but this machine has 1"):
        somsweep.run({"axes": {"algorithm": [device], "seed": 0}, "limits": {"gpus": 2}}, "out")
    assert not Path("out").exists()


def test_a_cluster_object_stands_for_a_client_and_its_workers_divide_the_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    spec = {"axes": {"algorithm": [device], "seed": range(12)}, "limits": {"gpus": 1}}
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=2, threads_per_worker=2, protocol="tcp://", **options) as cluster:
        assert most_at_once(somsweep.run(spec, "out", cluster)) == {"0": 1, "1": 1}
