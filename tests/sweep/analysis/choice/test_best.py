"""Choosing a setting: directions, the best and its ties, the safest, and the repeats needed."""

import numpy as np
import pytest
from scipy import stats

import somsweep
from somsweep.analysis.choice.best import verdict
from somsweep.analysis.comparison import signed_rank_p
from somsweep.analysis.spread import spread, unseen_reach
from somsweep.engine.contenders import Scores
from somsweep.problems.directions import direction_of

# Row 0 and column 0 are each best on average, but their pair is not the best.
ACCURACY = np.array([[0.90, 0.89, 0.89], [0.80, 0.99, 0.50], [0.80, 0.50, 0.70]])


def model(*, row: int, column: int, seed: int):
    accuracy = ACCURACY[row, column] + np.random.default_rng([row, column, seed]).normal(0, 0.005)
    return {"accuracy": accuracy, "wobble": -accuracy}


@pytest.fixture(scope="module")
def interacting(sweep):
    axes = {"row": [0, 1, 2], "column": [0, 1, 2], "seed": {"count": 4}}
    return somsweep.open(sweep({"algorithm": {"a": model}, **axes}))


def test_directions_are_known_or_declared_and_never_guessed():
    lower = ["logloss", "nll", "mape", "aic", "brier", "runtime", "val_loss", "neg_log_likelihood"]
    higher = ["neg_mean_squared_error", "test_roc_auc", "f1_macro", "log_likelihood"]
    assert {direction_of(name, {}, ["plain"]) for name in lower} == {"lower"}
    assert {direction_of(name, {}, ["plain"]) for name in higher} == {"higher"}
    unknown = ["score", "loss_reduction", "time_saved", "neg_accuracy", "regret"]
    assert {direction_of(name, {}, ["plain"]) for name in unknown} == {None}
    assert direction_of("score", {}, ["motifs"]) == "higher"
    assert direction_of("loss", {"loss": "higher"}, ["plain"]) == "higher"


def test_the_best_setting_is_a_whole_one(interacting):
    result = somsweep.best(interacting)
    assert result["best"].item() == "row=1 column=1"
    assert result["tied"].sum() == 1
    assert result["estimate"].item() == pytest.approx(0.99, abs=0.01)
    assert somsweep.best(interacting, mean="column")["best"].item() == "row=0"
    assert "row=1 column=1" in somsweep.best_table(interacting).notes[0]


def test_the_safest_setting_has_the_least_regret_on_its_worst_problem(interacting):
    result = somsweep.best(interacting, over="column")
    assert result["best"].values.tolist() == ["row=0", "row=1", "row=0", "row=0"]
    assert result["worst_regret"].values == pytest.approx([0.10, 0.39, 0.49], abs=0.01)
    assert result.attrs["safest"] == "row=0"


def test_an_unknown_direction_ranks_nothing_and_says_how_to_declare_it(interacting, sweep):
    assert "rank" not in somsweep.best(interacting, "wobble")
    assert somsweep.best(interacting, "wobble", lower_is_better=True)["best"] == "row=1 column=1"
    assert somsweep.robustness(interacting, "wobble")["worst"].isnull().all()
    two = sweep({"algorithm": {"a": model, "b": model}, "row": [0, 1], "column": 0, "seed": 0})
    assert somsweep.comparison(two, "wobble", "row")["mean_rank"].isnull().all()
    for table in (somsweep.best_table, somsweep.robustness_table, somsweep.comparison_table):
        text = " ".join(table(two, "wobble").format().split())
        assert 'wobble = "lower" or "higher" under [metrics]' in text
        assert "is better. A win" not in text


def test_each_method_has_its_own_settings_once(motifs):
    result = somsweep.best(motifs, sel={"dataset": ["=1+1", "a_b&c"]})
    assert result.sizes == {"dataset": 3, "setting": 6 + 1 + 6}
    assert {"algorithm=fixed", "algorithm=mapper map_size=5x5 k=w-1"} <= {*result["setting"].values}
    assert somsweep.best(motifs, pool_k=True).sizes["setting"] == 2 + 1 + 2
    assert "The best setting for each dataset" in somsweep.best_table(motifs).format("markdown")


def test_the_winners_estimate_is_not_inflated():
    runs = np.random.default_rng(0).normal(size=(200, 1, 20, 5))
    assert runs.mean(axis=-1).max(axis=-1).mean() > 0.8
    assert np.mean([verdict(Scores.of(each)).estimate for each in runs]) == pytest.approx(
        0, abs=0.1
    )


@pytest.mark.parametrize("outcome", ["inf", "-inf", "nan", "an error", "inf in a curve"])
def test_runs_that_fail_or_diverge_count_against_their_setting(sweep, outcome):
    def train(*, rate: float, seed: int):
        loss = (0.1 if rate == 1 else 0.2 + rate) + seed / 1000
        if not (rate == 3 or (rate == 1 and seed < 8)):
            return {"loss": [loss, loss] if "curve" in outcome else loss}
        return {"loss": [loss, np.inf] if "curve" in outcome else float(outcome)}

    out = sweep({"algorithm": [train], "rate": [0.1, 0.3, 1, 3], "seed": {"count": 10}})
    result = somsweep.best(out)
    assert result["verdict"].values.tolist() == ["best", "worse", "failed", "failed"]
    assert result["failed"].values.tolist() == [0, 0, 8, 10]
    assert result["estimate"].item() == pytest.approx(0.3045)


def test_pending_runs_count_against_nothing(here):
    axes = {"algorithm": [model], "row": [0, 1], "column": 1, "seed": {"count": 6}}
    for sel in ({"row": 0}, {"seed": "0..2"}):
        cube = somsweep.run({"axes": axes}, "out", workers=0, progress=False, sel=sel)
    result = somsweep.best(cube)
    assert result["verdict"].values.tolist() == ["worse", "best"]
    assert (result["missing"].values.tolist(), result["failed"].sum()) == ([0, 3], 0)


def test_ranks_follow_the_means_whatever_is_tied():
    values = np.array([[1, 1.01, 0.99], [0.8, 0.81, 0.79], [1.9, -0.5, 0.4]])
    found = verdict(Scores.of(values[None]))
    assert (found.rank.tolist(), found.tied.tolist()) == ([1, 2, 3], [True, False, True])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("raced", [False, True])
def test_any_pattern_of_gaps_and_failures_gets_a_verdict(raced):
    rng = np.random.default_rng(0)
    for _ in range(100):
        groups = rng.normal(size=rng.integers(1, [3, 6, 7])).round(rng.integers(-1, 3))
        groups[:, -1] *= rng.choice([1, 1e6, 1e200])
        for gap in (np.nan, np.inf):
            groups[rng.random(groups.shape) < rng.choice([0, 0, 0.2, 0.9])] = gap
        rank, tied, *_ = verdict(scores := Scores.of(groups), raced=raced)
        has_value = np.isfinite(scores.finished).any(axis=1)
        assert sorted(rank[has_value]) == list(range(1, has_value.sum() + 1))
        assert tied[rank == 1].all() and not tied[~has_value].any()
        if np.isfinite(groups).all() and not raced:
            assert (np.diff(scores.finished.mean(axis=1)[rank.argsort()]) < 1e-9).all()


def test_axes_may_have_the_names_of_results(sweep):
    def solve(*, method: str, tolerance: float, rank: int, seed: int):
        return {"error": tolerance * rank * len(method) + seed / 1e6}

    axes = {"method": ["RK45", "Radau"], "tolerance": [0.1, 0.2], "rank": [1, 2]}
    out = sweep({"algorithm": [solve], **axes, "seed": {"count": 3}})
    result = somsweep.best(out)
    assert result["best"].item() == "method=RK45 tolerance=0.1 rank=1"
    assert (result["tolerance"], result["tolerance_"][0], result["rank_"][0]) == (0, 0.1, 1)
    assert somsweep.best(out, over="tolerance")["best"][0] == "method=RK45 rank=1"
    assert somsweep.robustness(out, over="method", by="tolerance")["sd"].dims[0] == "tolerance"
    assert somsweep.query(out, "error", mean="method")["error"].dims[1] == "tolerance"


def test_a_method_without_the_metric_is_no_contender(sweep):
    def timed(*, row: int, seed: int):
        return {"duration": np.timedelta64(10 // seed * (2 - row), "s")}

    out = sweep({"algorithm": [model, timed], "row": [0, 1], "column": 1, "seed": [0, 1, 2]})
    assert somsweep.best(out, "accuracy")["setting"].values.tolist() == ["row=0", "row=1"]
    assert somsweep.robustness(out, "accuracy")["algorithm"].size == 1
    assert not somsweep.query(out, "accuracy")["missing"].any()
    quickest = somsweep.best(out, "duration", lower_is_better=True)
    assert quickest["mean"].values.tolist() == [15, 7.5]


def test_robustness_names_real_spreads_and_reversals(interacting):
    notes = " ".join(somsweep.robustness_table(interacting, over="row").notes)
    assert "Exceeds seed noise" in notes
    assert "the best row for a is 0 here, but it is 1 at column=1. See `somsweep table" in notes
    assert "--by column`" in notes
    additive = somsweep.robustness_table(interacting, over="row", sel={"column": [0, 2]})
    assert "order changes" not in " ".join(additive.notes)


def test_the_most_robust_method_may_depend_on_an_averaged_axis(sweep):
    def cancels(*, size: int, sign: int):
        return {"loss": size * sign}

    def steady(*, size: int, sign: int):
        return {"loss": size / 2}

    out = sweep({"algorithm": [cancels, steady], "size": [1, 2], "sign": [-1, 1]})
    notes = " ".join(somsweep.robustness_table(out).notes)
    assert "cancels has the least spread here, but it is steady at sign=-1 and 1" in notes


def test_intervals_hold_for_three_seeds_that_hit_or_miss():
    rng, chances = np.random.default_rng(0), np.array([[0.14], [0.5], [0.86]])
    sweeps = 0.6 * (rng.random((300, 3, 3)) < chances) + rng.normal(0, 0.05, (300, 3, 3))
    assert np.mean([s.sd_low <= 0.6 * 0.36 <= s.sd_high for s in map(spread, sweeps)]) > 0.95
    reach = unseen_reach(np.array([[0.0, 0, 0], [0, 1, 1], [1, 1, 1]]))
    bound = stats.binomtest(0, 3).proportion_ci().high
    assert reach == pytest.approx([bound, 0, -bound])


@pytest.mark.parametrize("pairs", [1, 7, 50, 80])
def test_signed_ranks_agree_with_scipy(pairs):
    differences = np.random.default_rng(pairs).normal(0.3, size=pairs)
    differences = np.ceil(differences) - 0.5 if pairs in (7, 80) else differences
    assert signed_rank_p(differences) == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_a_pilot_gives_the_repeats_for_a_precision(interacting):
    result = somsweep.repeats_needed(interacting, precision=0.001)
    needed, sd = int(result["needed"]), float(result["sd"])
    widths = [stats.t.ppf(0.975, n - 1) * sd / n**0.5 for n in (needed - 1, needed)]
    assert widths[0] > 0.001 >= widths[1]
    assert sd == pytest.approx(0.005, rel=0.4)
    assert result["enough"] > needed
    assert result["further_cells"] == 9 * (needed - 4)
    assert result["seconds"] == pytest.approx(9 * (needed - 4) * interacting["seconds"].mean())
    with pytest.raises(somsweep.InputError, match="two or more finished repeats"):
        somsweep.repeats_needed(interacting, sel={"seed": 0})
