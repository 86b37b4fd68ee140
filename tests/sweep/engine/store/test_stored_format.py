"""A log in each released format must open, and its cells must still count as done."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import somsweep
from somsweep.engine import log
from somsweep.engine.cube import table_rows


def test_format_1(here):
    shutil.copytree(Path(__file__).with_name("format_1"), "out")
    cube = somsweep.open("out").squeeze(["dataset", "algorithm"])
    assert cube.status.values.tolist() == [1, 1, 3]
    assert cube.reason.values.tolist() == ["", "", "three is too many"]
    assert cube.word.values.tolist() == ["x", "xx", ""]
    np.testing.assert_equal(cube.number.values, [0.5, 1, np.nan])
    np.testing.assert_equal(cube.curve.values[:2], [[0, np.nan], [0, 1]])
    assert somsweep.rows(cube.sel(n=2), "hit")["at"].tolist() == [0, 1]
    assert somsweep.rows(cube, "input").to_dict("list") == {"id": ["x"], "length": [4]}
    assert somsweep.dry_run("out/spec.toml", "out", workers=0).standing.pending == 0


def assert_same_results(cube, released):
    """A table's rows may lie in another order, so they are compared cell by cell."""
    tables = [str(name) for name in released.dims if f"{name}_offset" in released]
    offsets = [f"{table}_offset" for table in tables]
    assert set(cube.variables) == set(released.variables)
    xr.testing.assert_equal(*(c.drop_dims(tables).drop_vars(offsets) for c in (cube, released)))
    for table in tables:
        ours, theirs = (table_rows(c, c, table).reset_index() for c in (cube, released))
        assert ours.to_dict("list") == theirs.to_dict("list")


@pytest.fixture(params=["motifs", "families"])
def released(request, here):
    """A folder of a built-in method, and the cube that somsweep 0.1.0 wrote of it."""
    shutil.copytree(Path(__file__).with_name("format_1") / request.param, "out")
    with tarfile.open("out/cube.zarr.tar.gz") as archive:
        archive.extractall("alone", filter="data")
    return xr.load_dataset("alone/cube.zarr", engine="zarr")


def test_folders_of_built_in_methods_open_whole(released, monkeypatch):
    monkeypatch.setattr(log, "SMALL_LOG_BYTES", 0)  # So that each value's position is checked.
    assert_same_results(somsweep.open("out"), released)
    assert_same_results(somsweep.open("alone"), released)
    assert_same_results(somsweep.merge(["out"], "merged"), released)
    somsweep.compact("out")
    assert_same_results(somsweep.open("out"), released)
    assert_same_results(somsweep.open("out/cube.zarr"), released)


@pytest.mark.parametrize("released", ["motifs"], indirect=True)
def test_a_folder_of_format_1_can_be_continued(released):
    spec = Path("out/spec.toml")
    spec.write_text(spec.read_text().replace("count = 2", "count = 3"))
    cube = somsweep.run(spec, "out", workers=0)
    assert (cube.status.sel(seed=2) == 1).all()
    assert_same_results(cube.sel(seed=[0, 1]), released)  # Their seconds too: none ran again.
    spec.write_text(spec.read_text().replace("[7, 8]", "[8]"))
    somsweep.run(spec, "out", workers=0)
    assert somsweep.compact("out").kept == 2
    assert_same_results(somsweep.open("out").sel(seed=[0, 1]), released.sel(k=[8]))


@pytest.fixture
def format_2(here):
    """A folder of somsweep 0.2.0, after a run, an edit that was kept, and one cell recomputed."""
    shutil.copytree(Path(__file__).with_name("format_2"), "out")
    shutil.move("out/second.py", "second.py")
    with tarfile.open("out/cube.zarr.tar.gz") as archive:
        archive.extractall("out", filter="data")
    return xr.load_dataset("out/cube.zarr", engine="zarr").rename(val_curve="val/curve")


def test_a_folder_of_format_2_opens_whole(format_2):
    xr.testing.assert_equal(somsweep.open("out"), format_2)
    cell = somsweep.show("out", {"n": 2, "seed": 1})
    assert cell.output == "cell 2 1\n" and cell.files["model"].read() == bytes([2, 1])
    assert cell.results["val/curve"].dtype == "u1" and cell.results["hit"].shape == (2, 2)
    assert cell.kept and cell.watched == "python" and "kept across an edit" in repr(cell)
    Path("earlier").mkdir()
    Path("earlier/cells.somlog").write_bytes(Path("out/cells.somlog").read_bytes()[:5370])
    assert not somsweep.open("earlier").noise.equals(format_2.noise)
    somsweep.compact("out")
    xr.testing.assert_equal(somsweep.merge(["out", "earlier"], "merged"), format_2)


def test_a_folder_of_format_2_can_be_continued(format_2):
    spec = {"axes": {"algorithm": "second:varied", "n": [1, 2, 3], "seed": [0, 1, 2]}}
    cube = somsweep.run(spec, "out", workers=0, edited="keep")  # The packages here may differ.
    assert cube["count"].sel(seed=2).values.ravel()[:2].tolist() == [1, 2]
    assert_same_results(cube.sel(seed=[0, 1]), format_2)
    assert_same_results(somsweep.open("out/cube.zarr").sel(seed=[0, 1]), format_2)
