"""Selection, pooling and counts, against loops over the cube's cells."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import somsweep
from somsweep.analysis.query import query
from somsweep.render.table_formats import format_delimited
from somsweep.workflows.export import export
from support.toys import AWKWARD


def pooled_by_hand(run, variable, limit):
    """The paper's rule, on one run's (k, candidate) values."""
    columns = (run[name].values.ravel() for name in ("score", "f_measure", variable))
    found = [row for row in zip(*columns, strict=True) if not np.isnan(row[1])]
    found.sort(key=lambda row: np.inf if np.isnan(row[0]) else -row[0])
    return max(found[:limit], key=lambda row: row[1])[2] if found else np.nan


@pytest.mark.parametrize(
    ("pick", "candidates", "limit"), [("top", None, 1), ("best", None, 4), ("best", 7, 7)]
)
def test_a_run_pools_the_candidates_of_all_k(motifs, pick, candidates, limit):
    cube = somsweep.open(motifs)[["status", "score", "f_measure", "recall"]]
    pooled = query(motifs, "recall", pick=pick, candidates=candidates)["recall"]
    for labels in itertools.product(AWKWARD[:3], ["mapper", "flaky"], ["3x3", "5x5"], range(4)):
        run = dict(zip(pooled.dims, labels, strict=True))
        np.testing.assert_equal(
            pooled.sel(run).item(), pooled_by_hand(cube.sel(run), "recall", limit)
        )


def test_best_is_chosen_for_each_factor(factors):
    cube = somsweep.open(factors)
    pooled = query(cube, "precision", pick="best")["precision"]
    for factor, seed in itertools.product(range(2), range(4)):
        run = {
            "dataset": "two",
            "algorithm": "mapper",
            "map_size": "5x5",
            "seed": seed,
            "factor": factor,
        }
        assert pooled.sel(run) == pooled_by_hand(cube.sel(run), "precision", 4)
    assert pooled.sel(dataset="one", factor=1).isnull().all()
    assert pooled.sel(dataset="keyless").isnull().all()


def test_finding_nothing_scores_zero_and_failing_is_missing(motifs):
    runs = query(motifs, "f_measure", pick="top").sel(algorithm="flaky", map_size="3x3")
    assert (runs["f_measure"].sel(seed=2) == 0).all()
    assert runs["f_measure"].sel(seed=1).isnull().all()
    assert runs["missing"].values.tolist() == [[0, 3, 0, 0]] * 3


def test_a_method_that_lacks_an_axis_counts_once_and_has_no_spread(motifs):
    result = query(motifs, "f_measure", pick="top", mean="seed", std="map_size").sel(dataset="=1+1")
    assert result["runs"].values.tolist() == [8, 1, 7]
    assert result["cells"].values.tolist() == [24, 1, 21]
    assert result["f_measure_std"].isnull().values.tolist() == [False, True, False]
    means = query(motifs, "f_measure", pick="top", mean="seed")["f_measure"]
    expected = np.std(means.sel(dataset="=1+1", algorithm="mapper").values, ddof=1)
    assert result["f_measure_std"][0] == pytest.approx(expected)


def test_a_result_that_is_not_a_number_is_counted_as_missing(sweep):
    def diverges(*, n: int, seed: int):
        return {"value": np.nan if (n, seed) == (2, 0) else n + seed}

    result = query(
        sweep({"algorithm": [diverges], "n": [1, 2], "seed": [0, 1]}), "value", mean="seed"
    )
    assert result["value"].values.tolist() == [[1.5, 3]]
    assert result["missing"].values.tolist() == [[0, 1]]


def test_a_cube_may_be_narrowed_by_xarray_first(motifs):
    cube = somsweep.open(motifs)
    direct = query(cube, "f_measure", pick="best", sel={"method": "mapper", "dataset": "a_b&c"})
    assert query(cube.sel(algorithm="mapper", dataset="a_b&c"), "f_measure", pick="best").equals(
        direct
    )


def test_the_stored_cube_alone_gives_the_same_tables(motifs):
    stored = xr.open_zarr(motifs / "cube.zarr")
    for table in (somsweep.robustness_table, somsweep.comparison_table, somsweep.agreement_table):
        assert table(stored).format("csv") == table(motifs).format("csv")
    for what in ("cells", "sites"):
        assert format_delimited(export(stored, what)) == format_delimited(export(motifs, what))


def test_the_command_prints_the_same_numbers(printed, plain):
    text = printed(
        "query", plain, "curve", "--sel", "epoch=4", "--mean", "seed,depth", "--format", "csv"
    )
    expected = somsweep.open(plain)["curve"].isel(epoch=4).mean(["seed", "depth"])
    assert pd.read_csv(io.StringIO(text))["curve"].tolist() == pytest.approx(
        expected.values.ravel()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "DIR", "f_mesure"], "did you mean 'f_measure'"),
        (["query", "DIR", "recall", "--mean", "sed"], "did you mean 'seed'"),
        (["query", "DIR", "recall", "--sel", "k=99"], "k has no label '99'"),
        (["query", "DIR", "reason", "--mean", "seed"], "not a number"),
        (["query", "DIR", "site_start"], "export"),
        (["table", "robustness", "DIR", "--over", "mapsize"], "did you mean 'map_size'"),
        (["table", "comparison", "DIR", "--metric", "score"], "not comparable"),
        (["export", "site", "DIR"], "did you mean 'sites'"),
        (["report", "DIR", "-o", "report.pdf"], "ends in .html"),
    ],
)
def test_bad_requests_get_one_line(printed, motifs, arguments, message):
    error = printed(*(motifs if word == "DIR" else word for word in arguments), status=2)
    assert message in error
    assert error.count("\n") == 1


def test_best_needs_a_key(printed, keyless):
    assert "answer key" in printed("query", keyless, "width", "--pick", "best", status=2)
    assert "answer key" in printed("query", keyless, "f_measure", status=2)


def test_export_has_each_computed_cell_once(printed, motifs):
    cells = pd.read_csv(io.StringIO(printed("export", "cells", motifs)))
    assert cells["status"].value_counts().to_dict() == {"done": 137, "failed": 9, "refused": 1}
    assert cells.query("algorithm == 'fixed'")[["map_size", "k", "seed"]].isna().all(axis=None)
    assert set(cells["dataset"]) == {AWKWARD[0], "'=1+1", "a_b&c"}


def test_exported_runs_are_the_queried_ones(motifs):
    runs = export(motifs, "pooled").query("algorithm == 'flaky' and pick == 'best'")
    expected = query(motifs, "f_measure", pick="best", sel={"algorithm": "flaky"})["f_measure"]
    np.testing.assert_equal(runs["f_measure"].to_numpy(), expected.values.ravel())


def test_exported_sites_are_each_cells_own(motifs):
    where = {"dataset": "a_b&c", "algorithm": "mapper", "map_size": "5x5", "k": 11, "seed": 3}
    cell = somsweep.open(motifs).sel(where)
    sites, ids = somsweep.rows(cell, "site"), somsweep.rows(cell, "input")["id"]
    exported = export(motifs, "sites").merge(pd.DataFrame([where]))
    assert exported["start"].tolist() == sites["start"].tolist()
    assert exported["sequence"].tolist() == ids[sites["sequence"]].tolist()


@pytest.mark.parametrize("pick", ["top", "best"])
def test_a_picks_sites_are_those_of_its_candidates(motifs, pick):
    runs = export(motifs, "pooled", pick=pick)
    assert len(export(motifs, "sites", pick=pick)) == runs["sites"].sum() > 0
    assert len(export(motifs, "matrix", pick=pick)) == runs["width"].sum() > 0


def test_exported_factors_are_named(factors):
    named = export(factors, "pooled").groupby("dataset", sort=False)["factor_name"].unique()
    assert named.map(list).to_dict() == {"two": ["tf12", "tf8"], "one": ["tf10"], "keyless": [""]}
