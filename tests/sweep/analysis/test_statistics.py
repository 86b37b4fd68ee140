"""Simulations with known effects, and the statistics against their definitions."""

import itertools

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import somsweep
from somsweep.analysis.comparison import comparison, holm
from somsweep.analysis.query import query
from somsweep.analysis.robustness import robustness
from somsweep.analysis.runs import free_name
from somsweep.analysis.site_agreement import site_agreement
from somsweep.analysis.spread import spread
from somsweep.analysis.variance import TIMES, decompose, variance_shares
from somsweep.workflows.tables.comparison import comparison_table
from somsweep.workflows.tables.robustness import robustness_table


@pytest.mark.parametrize("seeds", [3, 10])
@pytest.mark.parametrize("true", [0, 0.3, 3])
def test_the_interval_of_a_spread_covers_at_its_rate(seeds, true):
    """Each seed also shifts all its runs, which is no part of the spread."""
    rng = np.random.default_rng(seeds)
    effects = np.array([[-true], [0], [true]])
    found = [
        spread(effects + rng.normal(size=(3, seeds)) + 5 * rng.normal(size=seeds))
        for _ in range(300)
    ]
    covered = np.mean([result.sd_low <= true <= result.sd_high for result in found])
    assert 0.92 <= covered <= (0.995 if seeds == 10 else 1)
    assert np.mean([result.seed_noise**2 for result in found]) == pytest.approx(1 / seeds, rel=0.1)
    assert all((result.sd_low > 0) == (result.p_value <= 0.05) for result in found)
    if true == 3:
        assert np.mean([result.sd_low > 0 for result in found]) > 0.8


def test_spreads_that_cannot_be_estimated():
    assert np.isnan(spread(np.ones((1, 5))).sd)
    one_seed = spread(np.array([[1.0], [3.0]]))
    assert one_seed.sd == pytest.approx(2**0.5)
    assert np.isnan(one_seed.sd_high)
    assert spread(np.full((3, 4), 0.1)) == (0, 0, 0, 0, 1)


def test_robustness_is_the_papers_figure(motifs):
    result = robustness(motifs, pick="best").sel(dataset="a_b&c", algorithm="mapper")
    runs = query(motifs, "f_measure", pick="best")["f_measure"].sel(
        dataset="a_b&c", algorithm="mapper"
    )
    means = runs.values.mean(axis=1)
    assert result["sd"] == pytest.approx(means.std(ddof=1))
    assert (result["range"], result["worst"]) == pytest.approx((np.ptp(means), means.min()))
    assert result["worst_run"] == runs.min()


def test_a_means_interval_is_students(plain):
    result = robustness(plain, over="depth").squeeze()
    runs = somsweep.open(plain)["loss"].mean("rate").squeeze()
    interval = stats.ttest_1samp(runs[0], 0).confidence_interval()
    assert (result["mean_low"][0], result["mean_high"][0]) == pytest.approx(interval)


def test_the_worst_loss_is_the_highest(plain):
    result = robustness(plain)
    assert result.attrs["metric"] == "loss"
    assert result["worst"] == result["mean"].max()
    assert robustness(plain, lower_is_better=False)["worst"] == result["mean"].min()


def test_folds_are_not_taken_for_seeds(sweep):
    def folded(*, size: int, fold: int, seed: int):
        return {"accuracy": size * seed + fold}

    axes = {"algorithm": [folded], "size": [1, 2], "seed": [0, 1, 2]}
    one, many = (robustness(sweep(axes | {"fold": {"count": count}})) for count in (1, 5))
    assert many["seed_noise"].item() == pytest.approx(one["seed_noise"].item())


def test_incomplete_figures_are_marked_with_their_counts(half_finished):
    row = robustness_table(half_finished).shown.iloc[0]
    assert row["map_size", "3x3"] == "- (0/12)*"
    assert row["map_size", "5x5"].endswith(" (6/12)*")
    assert row["", "cells"] == "6/24*"


def test_k_is_counted_from_each_datasets_known_width(motifs):
    table = robustness_table(motifs, over="k").data.set_index(["dataset", "algorithm"])
    real = robustness(motifs, over="k")["mean"].sel(algorithm="mapper")
    assert table.loc[("=1+1", "mapper"), "k=w+1"] == real.sel(dataset="=1+1", k=11)
    assert table.loc[("a_b&c", "mapper"), "k=w-1"] == real.sel(dataset="a_b&c", k=10)


@pytest.mark.parametrize("lost", [0, 0.1])
def test_variance_shares_are_recovered(lost):
    rng = np.random.default_rng(0)
    a, b = np.array([-1, 1, -1, 1])[:, None, None, None], np.array([-1, 1])[:, None, None]
    signal = 0.4**0.5 * a + 0.2**0.5 * a * b
    found = []
    for _ in range(60):
        values = signal + rng.normal(0, 0.4**0.5, (4, 2, 3, 5))
        values[..., 2:][rng.random((4, 2, 3, 3)) < lost] = np.nan
        found.append(decompose(xr.DataArray(values, dims=["a", "b", "c", "seed"])).terms)
    shares = {term: np.mean([result[term] for result in found]) for term in found[0]}
    expected = dict.fromkeys(shares, 0) | {"a": 0.4, f"a{TIMES}b": 0.2, "seed": 0.4}
    assert shares == pytest.approx(expected, abs=0.025)


def test_variance_shares_leave_out_labels_with_gaps(half_finished):
    result = variance_shares(half_finished).sel(algorithm="mapper")
    assert (result["cells"], result["planned"]) == (18, 72)
    assert result["share"].sum() == pytest.approx(1)
    assert "map_size" not in result["term"]


def test_a_crashed_corner_neither_silences_nor_misleads(sweep):
    def train(*, depth: int, rate: int, seed: int):
        if depth == rate == 2:
            raise MemoryError
        return {"loss": depth + np.random.default_rng([depth, rate, seed]).normal(0, 0.05)}

    out = sweep({"algorithm": [train], "depth": [0, 1, 2], "rate": [0, 1, 2], "seed": {"count": 4}})
    assert robustness(out, over="depth")["beyond_noise"].item()
    idle = robustness(out, over="rate").squeeze()
    assert idle["failed"].values.tolist() == [0, 0, 4]
    assert idle["range"] > 0.4 and not idle["beyond_noise"]
    shares = variance_shares(out).squeeze()
    assert (shares["matters_most"], shares["cells"]) == ("depth", 32)
    assert shares["share"].sel(term="depth") > 0.98


def test_no_parameter_matters_most_for_what_noise_explains(sweep):
    def noisy(*, a: int, b: int, seed: int):
        return {"loss": np.random.default_rng([a, b, seed, 2]).normal()}

    out = sweep({"algorithm": [noisy], "a": [0, 1, 2], "b": [0, 1], "seed": {"count": 6}})
    assert variance_shares(out)["total"].max() > 0
    assert variance_shares(out)["matters_most"].item() == ""


@pytest.mark.filterwarnings("error")
def test_runs_too_large_to_square_give_the_same_shares_and_verdicts(sweep):
    def explodes(*, a: int, b: int, seed: int):
        loss = 2 * a + b + np.random.default_rng([a, b, seed]).normal(0, 0.1)
        return {"loss": loss, "error": 1e200 * loss}

    out = sweep({"algorithm": [explodes], "a": [0, 1], "b": [0, 1], "seed": {"count": 4}})
    xr.testing.assert_allclose(variance_shares(out, "loss"), variance_shares(out, "error"))
    small, large = (robustness(out, metric)["sd_low"].item() for metric in ("loss", "error"))
    assert large == pytest.approx(1e200 * small)
    assert somsweep.report(out, metric="error").exists()


def test_an_axis_may_have_the_name_of_any_result(motifs):
    statistics = [somsweep.best, somsweep.repeats_needed, robustness, comparison]
    names = {name for statistic in statistics for name in statistic(motifs)}
    # No axis can be called `seconds`, and `best` alone renames an axis `tolerance`.
    assert {name for name in names if free_name(name) == name} == {"seconds", "tolerance"}


def test_methods_are_compared_by_a_metric_that_only_some_have(sweep):
    methods = {
        "a": lambda *, seed: {"loss": seed},
        "b": lambda *, seed: {"loss": seed + 1, "epochs": 7},
    }
    table = comparison_table(sweep({"algorithm": methods, "seed": [0, 1]}), ["epochs", "loss"])
    assert table.shown.to_numpy().tolist() == [["0.500", "7.000", "1.500"]]
    assert table.data["epochs"].isna().tolist() == [True, False]


def test_advice_names_the_folder_of_an_open_cube(motifs):
    notes = comparison_table(somsweep.open(motifs), over="map_size", sel={"map_size": "5x5"})
    assert f"comparison {motifs} --sel map_size=5x5 --over seed`" in notes.format()


def test_holm():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_ranks_wins_and_tests(sweep):
    table = np.random.default_rng(0).random((3, 12)) + np.array([[0.6], [0], [0]])
    table[2, :3] = table[1, :3]

    def method(row):
        return lambda *, task: {"gain": table[row, task]}

    methods = {name: method(row) for row, name in enumerate("abc")}
    result = comparison(
        sweep({"algorithm": methods, "task": {"count": 12}}), over="task", lower_is_better=False
    )
    ranks = stats.rankdata(-table, axis=0)
    assert result["mean_rank"].values == pytest.approx(ranks.mean(axis=1))
    assert result["wins"].values.tolist() == (ranks == 1).sum(axis=1).tolist()
    p_values = [
        stats.wilcoxon(a[a != b], b[a != b]).pvalue for a, b in itertools.combinations(table, 2)
    ]
    assert result["p_value"].values[np.triu_indices(3, 1)] == pytest.approx(p_values)
    assert result["p_holm"].min() == pytest.approx(3 * min(p_values))


def test_a_comparison_is_fair_by_default(motifs):
    result = comparison(motifs)
    assert result.attrs["pick"] == "top"
    assert result["mean"].sel(algorithm="fixed")[0] == 0
    assert result["paired"].all()
    notes = " ".join(comparison_table(motifs, pick="best").notes)
    assert "of the 2 motifs that" in notes  # All that `fixed` returns.
    assert "Told the known width, as k was set around it: mapper and flaky." in notes
    assert "Such runs score 0" in notes


def test_refusing_never_wins_where_lower_is_better(motifs):
    assert comparison(motifs, "seconds")["paired"].values.tolist() == [False, True, True]


def test_each_factor_has_a_row_and_a_keyless_dataset_is_left_out(factors):
    table = comparison_table(factors)
    assert table.shown.iloc[:, :2].to_numpy().tolist() == [
        ["two", "tf12"],
        ["two", "tf8"],
        ["one", "tf10"],
        ["keyless", ""],
        ["mean of 2", ""],
    ]


def test_agreement_is_the_share_of_overlapping_sites(keyless):
    cube = somsweep.open(keyless).isel(dataset=0, algorithm=0)
    first = {
        place: somsweep.rows(cube.isel(dict(zip(cube["status"].dims, place, strict=True))), "site")
        .query("candidate == 0")[["sequence", "start", "end"]]
        .to_numpy()
        for place in np.ndindex(cube["status"].shape)
    }

    def share(sites, others):
        overlap = np.minimum.outer(sites[:, 2], others[:, 2]) - np.maximum.outer(
            sites[:, 1], others[:, 1]
        )
        return ((overlap >= 4) & np.equal.outer(sites[:, 0], others[:, 0])).any(axis=1).mean()

    result = site_agreement(keyless).squeeze()
    for position, axis in enumerate(cube["status"].dims):
        shares = [
            share(first[a], first[b])
            for a, b in itertools.permutations(first, 2)
            if np.flatnonzero(np.not_equal(a, b)).tolist() == [position]
        ]
        assert result["agreement"].sel(between=axis) == pytest.approx(np.mean(shares))
    assert (result["chance"] < result["agreement"] / 2).all()
