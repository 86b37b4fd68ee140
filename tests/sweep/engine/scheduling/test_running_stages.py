"""A stage runs once for its own axes, and all that happens to it reaches the cells after it."""

from pathlib import Path

import numpy as np
import pytest

import somsweep
from support.sweeping import COUNTING, take_calls, write

pytestmark = pytest.mark.usefixtures("here")

TRAINING = """
    import os, pathlib, tempfile
    import numpy as np
    import somsweep
    from counting import note

    def train(*, rate, seed=0):
        note("train", rate)
        if rate < 0:
            raise somsweep.Refused("too slow") if rate < -1 else ValueError("diverged")
        file = pathlib.Path(tempfile.mkdtemp(), "weights.txt")
        file.write_text(open(f"scale{rate}").read())
        return {"weights": np.full(2, rate), "file": file}
"""
JUDGING = """
    import somsweep
    from counting import note
    from training import train

    @somsweep.method(needs={"model": train}, metrics={"score": "higher"})
    def evaluate(*, model, cutoff):
        note("evaluate", model["weights"][0])
        model["weights"] *= int(model["file"].read_text())
        return {"score": model["weights"].sum() + cutoff}

    @somsweep.method(needs={"judged": evaluate})
    def negate(*, judged):
        return {"score": -judged["score"]}
"""


@pytest.fixture(autouse=True)
def modules(here):
    files = {"counting.py": COUNTING, "training.py": TRAINING, "judging.py": JUDGING}
    for path, text in (files | {"scale1": "10", "scale2": "10"}).items():
        write(path, text)


def run(method="judging:evaluate", rates=(1, 2), out="out", workers=0, **options):
    spec = {"axes": {"algorithm": method, "rate": list(rates), "cutoff": [0, 1, 2]}}
    return somsweep.run(spec, out, workers=workers, **options).sel(algorithm=method)


def calls():
    return sorted(cell for cell, _ in take_calls())


@pytest.mark.parametrize("placement", [{"workers": 2}, {"workers": 2, "cluster": "local"}])
def test_results_and_files_reach_the_cells_of_a_chain(placement):
    assert run("judging:negate", **placement).score.values.tolist() == [
        [-20, -21, -22],
        [-40, -41, -42],
    ]
    assert [call for call in calls() if "train" in call] == ["train 1", "train 2"]
    assert (
        somsweep.show("out", {"algorithm": "training:train", "rate": 2}).files["file"].read()
        == b"10"
    )


def test_a_selection_brings_in_only_the_stages_that_it_needs():
    run(sel={"rate": 2, "cutoff": 0})
    assert calls() == ["evaluate 2", "train 2"]
    run(sel={"rate": 2, "cutoff": 0}, recompute=True)
    assert calls() == ["evaluate 2"]


def test_an_edit_reaches_everything_after_it_and_nothing_before():
    run(), calls()
    write("scale2", "100")
    with pytest.raises(somsweep.InputError, match=r"stage training:train changed \(3 cells"):
        run()
    assert run(edited="recompute").score.values[:, 0].tolist() == [20, 400]
    assert calls() == ["evaluate 2"] * 3 + ["train 2"]
    write("judging.py", JUDGING.replace("+ cutoff", "- cutoff"))
    assert run(edited="recompute").score.values[0].tolist() == [20, 19, 18]
    assert set(calls()) == {"evaluate 1", "evaluate 2"}


def test_a_stage_that_is_kept_keeps_its_dependents_and_an_undo_brings_both_back():
    first = run().score.values
    write("training.py", TRAINING.replace("rate)", "rate + 0)"))
    np.testing.assert_equal(run(edited="keep").score, first)
    write("scale1", "5")
    run(edited="recompute"), calls()
    write("scale1", "10")
    np.testing.assert_equal(run().score.values, first)
    assert calls() == []


def test_recomputing_a_stage_recomputes_what_came_from_it():
    run(), calls()
    run(recompute=True, sel={"algorithm": "training:train", "rate": 1})
    assert calls() == ["evaluate 1"] * 3 + ["train 1"]


def test_a_stage_that_fails_or_refuses_passes_its_reason_on():
    cube = run("judging:negate", rates=[1, -1, -2])
    assert cube.status.values[:, 0].tolist() == [1, 2, 3]
    assert "its stage training:train failed: ValueError: diverged" in cube.reason.values[1, 0]
    assert "too slow" in cube.reason.values[2, 0] and calls().count("evaluate 1") == 3
    run("judging:negate", rates=[1, -1, -2])
    assert calls() == ["train -1"]


def test_folders_that_each_ran_the_stage_merge_and_compact_with_nothing_to_do():
    for cutoffs in ("0", "1,2"):
        run(out=f"part{cutoffs}", sel={"cutoff": cutoffs})
    somsweep.merge(["part0", "part1,2"], "out"), somsweep.compact("out"), calls()
    assert run().score.count() == 6 and calls() == []


def test_a_race_trains_only_for_the_settings_that_are_left():
    axes = {"algorithm": "judging:evaluate", "rate": [1, 2], "cutoff": [0], "seed": range(20)}
    somsweep.run({"axes": axes}, "out", workers=0, race="score")
    trained = calls()
    assert trained.count("train 2") == 20 and trained.count("train 1") < 10
    assert "race='score'" in somsweep.status("out").command and Path("out/cube.zarr").exists()


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("spoilt"), Path.unlink])
def test_what_a_cell_does_to_a_stages_file_does_not_reach_the_next(spoil):
    def saved():
        (path := somsweep.checkpoint_folder() / "weights").write_text("stored")
        return {"file": path}

    @somsweep.method(needs={"model": saved})
    def read(*, model, seed):
        text = model["file"].read_text()
        spoil(model["file"])
        return {"text": text}

    cube = somsweep.run({"axes": {"algorithm": [read], "seed": range(4)}}, "out", workers=1)
    assert cube.text.sel(algorithm="read").values.tolist() == ["stored"] * 4
