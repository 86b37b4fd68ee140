"""The order of cells, budgets of time, and races."""

from datetime import timedelta
from pathlib import Path

import pytest

import somsweep
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.question import Question
from somsweep.engine import contenders
from somsweep.engine.costs import seconds_of
from somsweep.engine.packing import Status
from support import toys
from support.sweeping import write

BOWL = """
    import time
    import numpy as np

    def train(*, a, b=0, seed, task=0, pause=0):
        time.sleep(pause)
        noise = np.random.default_rng([a, b, seed, task]).normal()
        return {"loss": 1.5 * np.hypot(a - 1.4 - task, b - 2) + noise, "started": time.time()}
"""
SPEC = """
    [axes]
    algorithm = ["bowl:train"]
    a = { count = 6 }
    b = { count = 4 }
    seed = { count = 30 }
"""


@pytest.fixture
def bowl(here):
    write("bowl.py", BOWL)
    return write("spec.toml", SPEC)


def run(spec, out="out", workers=0, **options):
    return somsweep.run(spec, out, workers=workers, progress=False, **options).compute()


def repeats_done(cube):
    return (cube["status"] == Status.DONE).sum("seed").values.ravel()


def test_one_repeat_of_everything_runs_before_the_next(bowl):
    started = run(bowl)["started"].values.reshape(24, 30)
    assert (started.max(axis=0)[:-1] <= started.min(axis=0)[1:]).all()


def test_a_budget_leaves_a_balanced_part_and_is_no_failure(bowl, cli):
    write(bowl, SPEC + "    [settings]\n    pause = 0.02\n")
    result = cli("run", bowl, "-o", "out", "--workers", 0, "--budget", "1.5s")
    assert result.exit_code == 0, result.output
    done = repeats_done(somsweep.open("out"))
    assert done.max() - done.min() <= 1
    assert done.sum() <= 1.5 / 0.02 + 100  # One batch may have begun.


def test_budgets_as_people_write_them():
    written = [90, "90", "90s", "1.5m", "1 min 30 s", "0.025h", timedelta(seconds=90)]
    assert list(map(seconds_of, written)) == pytest.approx([90] * len(written))
    for wrong in ("", "soon", "1:30", "5 months", "-1m", 0):
        with pytest.raises(somsweep.InputError, match="such as 90s"):
            seconds_of(wrong)


def test_a_race_drops_what_its_rule_says_and_a_plain_run_fills_the_grid(bowl, cli):
    raced = run(bowl, race="loss")
    assert somsweep.status("out").dropped == (raced["status"] == Status.DROPPED).sum() > 400
    assert somsweep.status("out").pending == 0
    assert cli("run", bowl, "-o", "out", "--workers", 0, "--race", "loss").exit_code == 0
    assert (somsweep.open("out")["status"] == raced["status"]).all()

    full = run(bowl)
    assert (full["status"] == Status.DONE).all()
    standings = contenders.Standings.replayed(-full["loss"].values.reshape(1, 24, 30))
    assert repeats_done(raced).tolist() == standings.repeats.tolist()
    assert somsweep.best(raced)["best"] == somsweep.best(full)["best"]
    assert somsweep.best(raced)["tied"].values.tolist() == standings.left.tolist()

    # The survivors' many repeats must not tilt a mean over settings.
    fair = full["loss"].isel(seed=slice(3)).mean(["b", "seed"]).values
    assert somsweep.robustness(raced, over="a")["mean"].values == pytest.approx(fair)
    assert somsweep.query(raced, "loss", mean=["b", "seed"])["loss"].values == pytest.approx(fair)
    assert not somsweep.query(raced, "loss", mean="seed")["missing"].any()
    assert "only the first 3" in " ".join(somsweep.variance_table(raced).notes)


def test_a_race_does_not_depend_on_workers_or_interruptions(bowl):
    alone = run(bowl, "alone", race="loss")
    run(bowl, sel={"seed": [0, 1], "a": [0, 1]})
    run(bowl, race="loss", budget=0.05)
    assert (run(bowl, workers=2, race="loss")["status"] == alone["status"]).all()


def test_each_problem_keeps_its_own_best_unless_only_the_mean_is_raced(bowl):
    write(bowl, SPEC + "    task = [0, 4]\n")
    each = run(bowl, race="loss", race_over="task")
    best = somsweep.best(each, over="task")
    assert best["best"].values[1] == "a=5 b=2"
    assert (best["repeats"].sel(setting=best["best"]) == 30).all()
    mean = run(bowl, "mean", race="loss", race_mean="task", race_tolerance=1)
    assert repeats_done(mean).sum() < repeats_done(each).sum()


def test_the_tables_take_a_races_axes_as_it_did(bowl):
    write(bowl, SPEC.replace("count = 30", "count = 5") + "    task = [0, 4]\n")
    raced = run(bowl, race="loss", race_over="task", race_mean="b")
    assert somsweep.best(raced)["best"].values[:2].tolist() == ["a=1", "a=5"]
    assert somsweep.robustness(raced)["sd"].dims == ("task", "algorithm")


@pytest.mark.parametrize("failing", [range(8), range(3, 10), [9]])
@pytest.mark.parametrize("outcome", ["inf", "an error"])
def test_a_race_keeps_the_stable_setting_whenever_its_rival_fails(here, failing, outcome):
    def train(*, rate: float, seed: int):
        if rate == 1 and seed in failing:
            return {"loss": float(outcome)}
        return {"loss": (0.1 if rate == 1 else 0.2 + rate) + seed / 1000}

    spec = {"axes": {"algorithm": [train], "rate": [0.1, 0.3, 1], "seed": {"count": 10}}}
    raced = run(spec, race="loss")
    assert repeats_done(raced)[:2].tolist() == [10, 3]
    assert somsweep.best(raced)["best"] == "rate=0.1"
    assert not (raced["status"] == Status.PENDING).any()


def test_a_race_runs_a_stage_only_for_the_cells_that_need_it(here):
    def train(*, rate: int, seed: int):
        return {"loss": -rate, "weight": rate + seed / 100}

    @somsweep.method(needs={"model": train})
    def evaluate(*, model, cutoff: int):
        return {"loss": model["weight"] + cutoff}

    axes = {"algorithm": [evaluate], "rate": [0, 1], "cutoff": [0, 1], "seed": {"count": 8}}
    raced = run({"axes": axes}, race="loss")
    done = (raced["status"] == Status.DONE).sum("seed")
    assert done.sel(algorithm="evaluate").values.tolist() == [[8, 3], [3, 3]]
    assert done.sel(algorithm="train", cutoff=0).values.tolist() == [8, 3]
    assert somsweep.status("out").pending == 0
    assert somsweep.best(raced)["best"] == "rate=0 cutoff=0"
    assert somsweep.best(raced, "weight", lower_is_better=False)["best"] == "rate=1"


def test_motif_finders_race_by_their_first_candidate_at_each_datasets_widths(here, datasets):
    axes = {"algorithm": [toys.mapper, toys.fixed], "k": {"around_known_width": 1}}
    spec = {"datasets": datasets, "axes": axes | {"seed": {"count": 12}}}
    raced = run(spec, race="f_measure", race_mean="dataset", race_tolerance=0.3)
    assert somsweep.export(raced, "pooled")["seed"].max() == 11
    settings = Settings.of(Question.of(run(spec), "f_measure"), mean="dataset")
    repeats = contenders.Standings.replayed(settings.values[0], tolerance=0.3).repeats[:3]
    assert repeats.min() < 12
    counts = Settings.of(Question.of(raced, "f_measure"), mean="dataset").counts["cells"][0, :3]
    assert counts.tolist() == (3 * repeats).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"race": "started"}, r"under \[metrics\]"),
        ({"race": "accuracy"}, "no cell has a number 'accuracy'"),
        ({"race": "loss", "sel": {"seed": [0, 1]}}, "so it needs more"),
        ({"race": "loss", "race_mean": "c"}, "cannot average over 'c'"),
        ({"race_tolerance": 1}, "need its metric"),
    ],
)
def test_a_race_that_cannot_be_judged_is_refused(bowl, options, message):
    with pytest.raises(somsweep.InputError, match=message):
        run(bowl, **options)


def test_a_mistyped_metric_costs_one_repeat_at_most_and_leaves_the_cube(bowl):
    for _ in range(2):
        with pytest.raises(somsweep.InputError, match="no cell has a number 'val_loss'; did you"):
            run(bowl, race="val_loss")
        assert somsweep.status("out").done == 24
        assert Path("out/cube.zarr").exists()


def test_a_metric_that_a_built_in_problem_lacks_is_refused_at_once(here, datasets):
    spec = {"datasets": datasets, "axes": {"algorithm": [toys.mapper], "seed": {"count": 5}}}
    with pytest.raises(somsweep.InputError, match="no result 'f_mesure'; did you mean 'f_measure'"):
        run(spec, race="f_mesure")
    assert not Path("out").exists()


def test_a_sweep_that_fails_for_its_first_seed_alone_goes_on(here):
    axes = {"algorithm": [lambda *, a, b, seed: a / seed], "a": range(6), "b": range(6)}
    cube = run({"axes": axes | {"seed": [0, 1]}})
    assert (cube["status"].sel(seed=1) == Status.DONE).all()
