"""Whatever a cell returns comes back equal, by every way out, or fails that cell with a reason."""

import io
import json
import os
import shutil
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import somsweep
from somsweep.engine.history import History
from somsweep.engine.log import append
from somsweep.engine.packing import pack
from somsweep.engine.restoring import differences, restore
from somsweep.engine.returns import standardise
from somsweep.engine.values import read_cell
from support.sweeping import assert_same_values, stored, write

pytestmark = pytest.mark.usefixtures("here")

EXAMPLES = int(os.environ.get("SOMSWEEP_TEST_VALUES", "3"))
RETURNED = []


@somsweep.method(version=1)
def give(*, n):
    return RETURNED[n]


def sweep(*returned, out="out"):
    """A cell for each mapping. One that is None fails."""
    RETURNED[:] = returned
    spec = {"axes": {"algorithm": [give], "n": list(range(len(returned)))}}
    return somsweep.run(spec, out, workers=0).squeeze("algorithm", drop=True)


def logged(results):
    """A cell's results as they are read from a log."""
    Path("log").unlink(missing_ok=True)
    (frame,) = append(Path("log"), [pack([standardise(results, ())])])
    return read_cell(Path("log"), frame, 0)


def plain(value):
    """A value as Python compares it exactly, with None for each way of being missing."""
    if isinstance(value, list | np.ndarray | pd.Series) and value is not np.ma.masked:
        return [plain(item) for item in value]
    if value is np.ma.masked or pd.isna(value) or (isinstance(value, str) and not value):
        return None
    if isinstance(value, date | np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value)
    return value.item() if isinstance(value, np.generic) else value


KINDS = {
    "count": st.integers(-9, 9) | st.booleans(),
    "number": st.floats() | st.integers(-(2**53), 2**53),
    "signed": st.integers(-(2**63), 2**63 - 1) | st.just(2**53 + 1),
    "unsigned": st.integers(0, 2**64 - 1) | st.just(2**64 - 1),
    "text": st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4),
    "date": st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)),
    "duration": st.timedeltas(timedelta(-9999), timedelta(9999)),
}
ANYTHING = st.one_of(
    *KINDS.values(), st.none(), st.integers(), st.datetimes(), st.fractions(), st.text(max_size=2)
)
CONTAINERS = {
    "single": lambda items: items[0],
    "list": lambda items: items,
    "objects": lambda items: np.array(items, object),
    "masked": lambda items: np.ma.array([*items, items[0]], object, mask=[0] * len(items) + [1]),
    "series": lambda items: pd.Series(items, dtype=object),
    "array": lambda items: xr.DataArray(np.array(items, object), dims="along"),
    "records": lambda items: [{"x": item} for item in items],
    "frame": lambda items: pd.DataFrame({"x": pd.Series(items, dtype=object)}),
}


def items_of(value):
    if isinstance(value, pd.DataFrame):
        return plain(value["x"])
    if isinstance(value, xr.DataArray):
        return plain(value.values.ravel())
    if isinstance(value, list) and isinstance(value[0], dict):
        return plain([row["x"] for row in value])
    return plain(value if isinstance(value, list | np.ndarray | pd.Series) else [value])


def present(items):
    return [item for item in items if item is not None]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(ANYTHING, min_size=1, max_size=3), st.sampled_from(list(CONTAINERS)))
def test_any_value_is_restored_equal_or_refused_by_name(items, container):
    value = CONTAINERS[container](items)
    try:
        values = logged({"result": value})
    except ValueError as error:
        assert "the result 'result' " in str(error)
    else:
        assert items_of(restore(values, Path())["result"]) == items_of(value)
        assert differences(values, logged({"result": value})) == []


CELL = st.fixed_dictionaries(
    {kind: st.lists(KINDS[kind], min_size=1, max_size=3) for kind in KINDS}
)


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(st.lists(CELL, min_size=2, max_size=2), st.booleans(), st.integers(1, 5))
def test_every_way_out_gives_what_the_cells_returned(cells, one_fails, container):
    pytest.importorskip("pyarrow"), pytest.importorskip("h5netcdf")
    shapes = {"one": "single", "many": list(CONTAINERS)[container], "rows": "records"}
    if shapes["many"] == "masked":  # Whole numbers of 64 bits have no room for a gap.
        cells = [cell | {"signed": [-1], "unsigned": [1]} for cell in cells]
    returned = [
        {f"{s}_{kind}": CONTAINERS[shapes[s]](cell[kind]) for s in shapes for kind in KINDS}
        for cell in cells
    ]
    out = Path(mkdtemp(dir="."))
    opened = sweep(*returned, *[None] * one_fails, out=out)
    assert opened.status.values.tolist() == [1, 1] + [2] * one_fails
    whole = somsweep.open(out)
    netcdf = xr.load_dataset(somsweep.export_file(out, out / "cube.nc"), engine="h5netcdf")
    cubes, shown = [opened, stored(out), netcdf], [somsweep.show(out, {"n": n}) for n in (0, 1)]
    for name in returned[0]:
        what = "cells" if name.startswith("one") else name
        column = "x" if name.startswith("rows") else name
        parquet = somsweep.export_file(whole, out / "x.parquet", what)
        frame = pd.read_parquet(parquet)
        for n in (0, 1):
            expected = present(items_of(returned[n][name]))
            assert present(items_of(shown[n].results[name])) == expected
            assert present(plain(frame[frame["n"] == n][column])) == expected
            for cube in cubes:
                cell = cube.sel(n=n)
                found = items_of(somsweep.rows(cell, name) if column == "x" else cell[name])
                assert present(found[: len(items_of(returned[n][name]))]) == expected


def test_csv_keeps_every_digit(cli):
    when, lasted = pd.Timestamp("2021-03-04 05:06:07.000000008"), pd.Timedelta(10**15 + 1)
    sweep({"id": 2**64 - 1, "third": 1 / 3, "when": when, "lasted": lasted}, {"id": 1}, None)
    row = pd.read_csv(io.StringIO(cli("export", "cells", "out").stdout), dtype=str).iloc[0]
    assert (int(row["id"]), float(row["third"])) == (2**64 - 1, 1 / 3)
    assert (pd.Timestamp(row["when"]), pd.Timedelta(row["lasted"])) == (when, lasted)


def test_parquet_has_both_parts_of_a_complex_number():
    pytest.importorskip("pyarrow")
    sweep({"root": 1 - 2j})
    row = pd.read_parquet(somsweep.export_file("out", "x.parquet")).iloc[0]
    assert (row["root/real"], row["root/imag"]) == (1, -2)


def test_a_gap_among_large_whole_numbers_is_no_number():
    cube = sweep({"id": 2**53 + 1, "few": 3}, {"id": -1, "few": True}, None)
    assert plain(cube["id"].values) == [2**53 + 1, -1, None] and cube.few.dtype == float
    assert stored("out")["id"].values[0, 2] == stored("out")["id"].attrs["gap_value"]
    Path("out/cells.somlog").unlink()
    assert plain(somsweep.open("out")["id"].values[0]) == [2**53 + 1, -1, None]


def test_the_limits_of_whole_numbers_are_no_gap():
    sweep({"low": -(2**63), "high": 2**64 - 1}, None)
    alone = somsweep.open(shutil.move("out/cube.zarr", "alone.zarr"))
    assert plain(alone.low.values[0]) == [-(2**63), None] and alone.high[0, 0] == 2**64 - 1


def test_arrow_rounds_no_whole_number_beside_a_gap():
    arrow = pytest.importorskip("pyarrow")
    cube = sweep(
        {"t": arrow.table({"id": [2**53 + 1, None]})}, {"t": arrow.table({"id": [1, None]})}
    )
    assert "missing values" in cube.reason.values[0] and plain(cube.t_id.values) == [1, None]


def test_a_missing_label_is_one_label_for_all_cells():
    counts = [pd.Series(seen).value_counts(dropna=False) for seen in ([2, None], [None, None, 1])]
    cube = sweep(*({"seen": each} for each in counts))
    assert plain(cube.seen_index.values) == [1, 2, None]
    assert plain(cube.seen.values) == [[None, 1, 1], [1, None, 2]]


def test_an_index_is_kept_beside_a_column_of_its_name_unless_they_are_equal():
    frame = pd.DataFrame({"g": [5, 6]})
    cube = sweep(
        {"a": frame.set_axis(pd.Index([1, 2], name="g")), "b": frame.set_index("g", drop=False)}
    )
    assert somsweep.rows(cube, "a").to_dict("list") == {"g": [5, 6], "g_index": [1, 2]}
    assert list(somsweep.rows(cube, "b")) == ["g"]


def test_masked_values_are_missing():
    depth, errors = np.ma.masked_equal([4, -999, 6], -999), np.ma.masked_less([1.0, 2.0], 9)
    cube = sweep({"depth": depth, "error": errors.mean(), "both": [depth, depth], "of": [*depth]})
    assert plain(cube.depth.values) == plain(cube["of"].values) == [[4, None, 6]]
    assert plain(cube.both.values) == [[[4, None, 6]] * 2] and plain(cube.error.values) == [None]


def test_a_data_array_keeps_its_attributes_and_coordinates(cli):
    def weights(genes, **attrs):
        hits = ("hit", pd.to_datetime(["2020-01-01", "2020-01-02"]), {"long_name": "seen"})
        coordinates = {"hit": hits, "gene": ("hit", genes), "n": 7}
        attrs |= {"units": "seconds", "scale_factor": 2, "nested": {"a": [None]}}
        return xr.DataArray([9.0, 1.0], coordinates, "hit", "weight", attrs)

    first, second = weights(["a", "b"], fit=0.5), weights(["b", "a"], fit=0.25)
    cube = sweep({"weight": first}, {"weight": second})
    for read in (cube, stored("out").squeeze("algorithm")):
        assert read.weight.gene.values.tolist() == [["a", "b"], ["b", "a"]]
        assert read.weight.sel(hit="2020-01-01").values.tolist() == [9, 9]
        assert read.weight.attrs["units"] == "seconds" and read.hit.attrs["long_name"] == "seen"
        assert read["weight_fit" if "weight_fit" in read else "weight/fit"].values[1] == 0.25
    xr.testing.assert_identical(somsweep.show("out", {"n": 1}).results["weight"], second)
    printed = cli("show", "out", "--sel", "n=1").stdout
    assert all(part in printed for part in ("gene: 'b' 'a'", "hit: 2020-01-01", "fit = 0.25"))
    assert somsweep.export("out", "weight")["gene"].tolist() == ["a", "b", "b", "a"]
    assert cli("report", "out").exit_code == 0
    if pytest.importorskip("h5netcdf"):
        written = xr.load_dataset(somsweep.export_file("out", "x.nc"), engine="h5netcdf").weight
        assert written.gene.size == 4 and json.loads(written.nested) == {"a": [None]}


def test_the_order_of_dimensions_does_not_matter():
    grid = xr.DataArray(np.arange(6).reshape(2, 3), {"row": ["a", "b"]}, ("row", "column"))
    cube = sweep({"grid": grid}, {"grid": (grid + 10).T}, {"grid": grid[::-1, :2].T})
    assert cube.grid.dims == ("n", "row", "column") and "grid_2" not in cube
    assert plain(cube.grid.sel(row="b").values) == [[3, 4, 5], [13, 14, 15], [3, 4, None]]
    assert_same_values(stored("out"), somsweep.open("out"))


@dataclass
class Fit:
    loss: float
    history: list


def test_a_dataclass_and_a_list_of_dicts_are_accepted():
    history = [{"epoch": 0, "val": {"loss": 2.0}}, {"epoch": 1, "note": "done"}]
    cube = sweep({"fit": Fit(0.5, history)}, {"fit": Fit(0.25, [])})
    assert cube["fit/loss"].values.tolist() == [0.5, 0.25]
    rows = somsweep.rows(cube.sel(n=0), "fit/history")
    assert {name: plain(rows[name]) for name in rows} == {
        "epoch": [0, 1],
        "note": [None, "done"],
        "val/loss": [2, None],
    }


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (2**64 + 1, "65 bits"),
        ([2**53 + 1, 0.5], "54 bits"),
        ([2**53 + 1, None], "missing values"),
        ([1, "a"], "int and str"),
        ([[1], [1, 2]], "different lengths"),
        ([pd.Series({"a": 1}), pd.Series({"b": 1})], "labels"),
        (Decimal("0.1"), "Decimal"),
        (Fraction(1, 3), "Fraction"),
        (date(3000, 1, 1), "1678 to 2261"),
        (np.timedelta64(1, "M"), "months"),
        ("\udc80", "not Unicode"),
        (pd.DataFrame({"x": [(1, 2)]}), "column 'x'"),
        ([{"x": [1, 2]}], "flat columns"),
    ],
)
def test_what_no_cube_holds_is_refused_with_the_reason(value, reason):
    with pytest.raises(ValueError, match=f"the result 'result' .*{reason}"):
        standardise({"result": value}, ())


def test_a_stored_cell_is_restored_as_it_was_returned():
    zoned = datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    frame = pd.DataFrame({"b": [1, 2], 7: [zoned.astimezone(UTC)] * 2}, ["x", "y"])
    series = pd.Series([1, 2], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["k", "n"]))
    exact = {"layers": 3, "ok": True, "rate": 0.5, "none": None, "when": zoned, "raw": b"\0"}
    exact |= {"val/x": 1, "val": {0: [[1, 2]], "deep": {}}, "rows": [{"a": {"b": 1}, "c": "d"}]}
    exact |= {"day": date(2020, 1, 2), "lasted": [timedelta(1), None]}
    others = {"weights": np.ones((2, 2), "f4"), "frame": frame, "series": series}
    sweep(exact | others | {"model": write("model.txt", "w"), "curve": ("epoch", [1.0])})
    batch = History.read(log := Path("out/cells.somlog")).batches[0]
    found = restore(read_cell(log, batch.frame, 0), Path("given"))
    assert {name: found[name] for name in exact} == exact
    assert type(found["layers"]) is int and found["ok"] is True
    assert found["model"].name == "model.txt" and found["model"].read_text() == "w"
    assert found["weights"].dtype == "f4" and found["weights"].flags.writeable
    assert found["curve"][0] == "epoch"
    assert found["frame"].to_dict() == frame.to_dict() and found["frame"].index.name is None
    pd.testing.assert_series_equal(found["series"], series)


def test_differences_name_the_results_that_changed():
    same = {"nan": [np.nan], "text": "a", "count": 1}
    before = same | {"x": 1.0, "gone": 1, "t": [{"a": 1}], "f": b"1", "s": pd.Series({"a": 1})}
    after = same | {"x": 1.0 + 1e-15, "t": [{"a": 2}], "f": b"2", "s": pd.Series({"b": 1})}
    found = differences(logged(before), logged(after | {"count": 1.0}))
    assert found == ["f", "gone", "s", "t", "x"]
