from pathlib import Path

import numpy as np
import pytest

import somsweep
from somsweep.engine import log
from support.sweeping import COUNTING, assert_same_values, stored, take_calls, write

pytestmark = pytest.mark.usefixtures("here")

LOG = Path("out/cells.somlog")


@somsweep.method(version=1)
def varied(*, seed):
    print(seed)
    if seed % 7 == 0:
        raise somsweep.Refused(f"not {seed}")
    table = somsweep.Table({"name": ["x"] * (seed % 3)})
    return {"loss": seed / 2, "curve": np.ones(900 + seed), "hit": table, "model": bytes([seed])}


def run(seeds):
    return somsweep.run({"axes": {"algorithm": [varied], "seed": seeds}}, "out", workers=0)


def test_it_says_what_will_go_and_keeps_all_else(cli):
    run(range(60))
    cube, before = run(range(0, 60, 2)), LOG.read_bytes()
    said = cli("compact", "out", "--dry-run").stdout
    assert "keep  30 cells" in said and "drop  30 results" in said and LOG.read_bytes() == before
    assert cli("compact", "out").stdout == said
    assert LOG.stat().st_size < 0.6 * len(before)
    assert somsweep.open("out").identical(cube)
    assert_same_values(stored("out"), cube)
    cell = somsweep.show("out", {"seed": 58})
    assert cell.output == "58\n" and cell.files["model"].read() == bytes([58]) and cell.host
    assert somsweep.compact("out").unused == 0


def test_edits_are_still_noticed_and_their_old_results_go():
    write("counting.py", COUNTING)
    write("spec.toml", '[axes]\nalgorithm = "counting:add"\nseed = [0, 1, 2]')
    somsweep.run("spec.toml", "out", workers=0)
    write("counting.py", COUNTING.replace("100 * a", "200 * a"))
    somsweep.run("spec.toml", "out", workers=0, edited="recompute")
    somsweep.run("spec.toml", "out", workers=0, recompute=True, sel={"seed": 1})
    result = somsweep.compact("out")
    assert (result.kept, result.unused + result.replaced) == (3, 4)
    take_calls()
    assert somsweep.run("spec.toml", "out", workers=0).total.sum() == 603 and not take_calls()
    write("counting.py", COUNTING.replace("100 * a", "300 * a"))
    with pytest.raises(somsweep.InputError, match="edited"):
        somsweep.run("spec.toml", "out", workers=0)


def test_a_full_disk_changes_nothing(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    run([1, 2, 3])
    run([1])
    before, files = LOG.read_bytes(), set(Path("out").iterdir())
    monkeypatch.setattr(log.os, "fsync", full)
    with pytest.raises(somsweep.Stopped, match="No space"):
        somsweep.compact("out")
    assert LOG.read_bytes() == before and set(Path("out").iterdir()) == files


def test_a_folder_without_a_sweep_is_not_made(cli):
    assert "holds no sweep" in cli("compact", "nowhere").stderr and not Path("nowhere").exists()
