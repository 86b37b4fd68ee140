import os
import signal
import time

import pytest

import somsweep
from support.sweeping import COUNTING, take_calls, write

pytestmark = pytest.mark.usefixtures("here")

TROUBLE = """
    import ctypes, os, pathlib, sys, time
    import somsweep
    from counting import note

    def f(*, kind, seed=0):
        note(kind)
        print("chatter on standard output")
        if kind == "refuses":
            raise somsweep.Refused("too short")
        if not pathlib.Path(__file__).with_name("mended").exists():
            if kind == "raises": 1 / 0
            if kind == "exits": sys.exit(3)
            if kind == "vanishes": os._exit(4)
            if kind == "segfaults": ctypes.string_at(0)
            if kind == "hangs": sum(range(10**14))  # Without letting any other thread run.
            if kind == "grows": hoard = b"x" * 300_000_000; time.sleep(60)
        return {"ok": 1}
"""
REASONS = {
    "raises": "ZeroDivisionError: division by zero (trouble.py, line 11)",
    "exits": "SystemExit: 3",
    "vanishes": "exited with status 4",
    "segfaults": "Segmentation fault",
    "hangs": "time limit of 3 s",
}


@pytest.fixture(autouse=True)
def modules(here):
    write("counting.py", COUNTING)
    write("trouble.py", TROUBLE)


def spec(kinds, seeds=1, **limits):
    return {
        "axes": {"algorithm": "trouble:f", "kind": kinds, "seed": {"count": seeds}},
        "limits": limits,
    }


def test_each_failure_stays_alone_and_only_failures_are_retried(here):
    sweep = spec(["fine", "refuses", *REASONS], seconds=3)
    cube = somsweep.run(sweep, "out", workers=2).squeeze()
    assert cube.status.values.tolist() == [1, 3] + [2] * len(REASONS)
    assert cube.refused.values.tolist() == [False, True] + [False] * len(REASONS)
    for kind, reason in REASONS.items():
        assert reason in cube.reason.sel(kind=kind).item()
    assert "Segmentation fault" in str(somsweep.status("out"))
    take_calls()
    (here / "mended").touch()
    assert somsweep.run(sweep, "out", workers=2).ok.count() == 1 + len(REASONS)
    assert sorted(cell for cell, _ in take_calls()) == sorted(REASONS)


def test_a_cell_that_passes_its_memory_is_stopped():
    cube = somsweep.run(spec(["fine", "grows"], memory="200MB"), "out", workers=1).squeeze()
    assert cube.reason.values.tolist() == ["", "it ran out of memory: it could have 0.2 GB"]


def test_a_crash_is_noticed_while_the_cells_own_child_lives(here):
    def orphan():
        if os.fork():
            os._exit(5)
        while not (here / "noticed").exists():
            time.sleep(0.1)
        os._exit(0)

    cube = somsweep.run({"axes": {"algorithm": [orphan]}}, "out", workers=1)
    (here / "noticed").touch()
    assert "status 5" in cube.reason.item()


def test_a_crash_in_a_large_batch_costs_one_cell():
    def crash_once(*, seed):
        if seed == 1234:
            os.kill(os.getpid(), signal.SIGKILL)
        return seed

    cube = somsweep.run(
        {"axes": {"algorithm": [crash_once], "seed": {"count": 3000}}}, "out", workers=2
    )
    assert cube.seed[cube.status[0] != 1].values.tolist() == [1234]
    assert (cube.value[0] == cube.seed).sum() == 2999


def test_a_refusal_is_said_once(caplog):
    somsweep.run(spec(["refuses"], seeds=30), "out", workers=0)
    assert caplog.text.count("too short") == 1
    assert somsweep.status("out").refused == 30


def test_fail_fast_stops_at_the_first_failure(cli):
    write("spec.toml", '[axes]\nalgorithm = "trouble:f"\nkind = "raises"\nseed = { count = 500 }')
    result = cli("run", "spec.toml", "-o", "out", "--fail-fast", "--workers", 1)
    assert result.exit_code == 1 and len(take_calls()) <= 3


def test_in_process_it_raises_for_a_debugger():
    with pytest.raises(ZeroDivisionError):
        somsweep.run(spec(["raises"]), "out", workers=0, fail_fast=True)


def test_a_sweep_that_fails_everywhere_in_one_way_stops_early():
    somsweep.run(spec(["raises"], seeds=5000), "out", workers=0)
    assert len(take_calls()) < 100


def test_one_good_label_keeps_a_sweep_going():
    def picky(*, kind, seed):
        return 1 / (kind == 37)

    cube = somsweep.run(
        {"axes": {"algorithm": [picky], "kind": range(40), "seed": [0, 1]}}, "out", workers=0
    )
    assert cube.value.count() == 2 and (cube.status != 0).all()


def test_long_cells_go_first_once_costs_are_known():
    def nap(*, length, copy):
        time.sleep(length)
        return time.monotonic()

    axes = {"algorithm": [nap], "length": [0.001, 0.02], "copy": {"count": 60}}
    short, long = somsweep.run({"axes": axes}, "out", workers=0).value[0]
    assert (short > long.max()).sum() > 30


def test_cells_get_one_thread_each():
    def threads():
        import numba

        return numba.get_num_threads()

    assert somsweep.run({"axes": {"algorithm": [threads]}}, "out", workers=2).value.item() == 1
