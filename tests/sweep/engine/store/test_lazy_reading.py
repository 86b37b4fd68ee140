"""Reading and writing cost what the question needs, and give what a dense cube would."""

import os
import pickle
import shutil
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import somsweep
from somsweep.analysis import cells, runs
from somsweep.engine import cube as cube_module
from somsweep.engine import folder, log, variables, view
from somsweep.engine.folder import Folder
from somsweep.engine.history import History
from somsweep.engine.packing import BATCH_BYTES
from support.sweeping import assert_same_values, stored, write

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(log, "SMALL_LOG_BYTES", 0)
    monkeypatch.setattr(cube_module, "_SMALL_CUBE_BYTES", 0)


def run(algorithm, out="out", exclude=(), sel=None, **axes):
    spec = {"axes": {"algorithm": algorithm, **axes}, "exclude": list(exclude)}
    return somsweep.run(spec, out, workers=0, sel=sel)


@contextmanager
def allocating_at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < megabytes * 1e6


def pixels(seed, size):
    return np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)


@somsweep.method(version=1)
def image(*, seed, size=1_000_000):
    return {"loss": seed / 2, "image": ("pixel", pixels(seed, size))}


def ragged_results(a, seed):
    rng = np.random.default_rng([a, seed])
    rows, columns = rng.integers(0, 5, 2)
    labels = rng.permutation(list("pqrstu"))[: rows + 1]
    return {
        "number": rng.random() if seed != 1 else None,
        "grid": (("y", "x"), rng.integers(9, size=(rows, columns), dtype=np.int16)),
        "words": ("word", np.array([f"é{n}" for n in range(columns)], object)),
        "share": pd.Series(rng.random(rows + 1), pd.Index(labels, name="letter")),
        "hit": pd.DataFrame({"at": rng.integers(99, size=rows), "name": list("vwxyz")[:rows]}),
    }


@somsweep.method(version=1)
def ragged(*, a, seed):
    return ragged_results(a, seed)


@somsweep.method(version=1)
def unseeded(*, a):
    return ragged_results(a, 9)


@pytest.mark.parametrize("chunk_bytes", [16, 300])
def test_any_block_holds_what_the_cells_returned(monkeypatch, chunk_bytes):
    monkeypatch.setattr(variables, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(variables, "_CELL_CHUNK_BYTES", 2 * chunk_bytes)
    monkeypatch.setattr(variables, "_COLUMN_CHUNK_ROWS", 7)
    run([ragged, unseeded], a=[5, 0], seed=[0, 1, 2, 3])  # Some of these rows go out of sight.
    run([ragged, unseeded], a=[0, 1], seed=[0, 1, 2], exclude=[{"a": 1, "seed": 0}])
    whole = somsweep.open("out").load()
    assert_same_values(stored("out"), whole)
    for method, a, seed in np.ndindex(2, 2, 3):
        cell = somsweep.open("out").isel(algorithm=method, a=a, seed=seed)
        if (a, seed) == (1, 0):
            assert cell.status == 3 and cell.grid.isnull().all() and cell.hit_count == 0
            continue
        expected = ragged_results(a, 9 if method else seed)
        grid, share, words = expected["grid"][1], expected["share"], expected["words"][1]
        np.testing.assert_equal(cell.grid[: grid.shape[0], : grid.shape[1]].values, grid)
        assert cell.grid.count() == grid.size
        assert cell.share.to_series().dropna().to_dict() == share.to_dict()
        assert list(filter(None, cell.words.values)) == list(words)
        assert somsweep.rows(cell, "hit").to_dict("list") == expected["hit"].to_dict("list")
    rng = np.random.default_rng(0)
    for _ in range(10):
        chosen = {
            dim: [rng.integers(size), rng.integers(size, size=3), slice(None, None, -2)][kind]
            for (dim, size), kind in zip(whole.sizes.items(), rng.integers(3, size=9), strict=False)
        }
        xr.testing.assert_identical(somsweep.open("out").isel(chosen).load(), whole.isel(chosen))


def test_arrays_keep_their_type_unless_a_gap_needs_nan():
    kinds = ["uint8", "int64", "bool", "float16", "float32", "complex64"]

    def typed(*, seed):
        return {kind: np.array([0, 1], kind) for kind in kinds} | {"big": np.array([2**62 + 1])}

    partial = run([typed], seed=[0, 1], sel={"seed": 0})
    np.testing.assert_equal(partial.uint8.values, [[[0, 1], [np.nan, np.nan]]])
    assert_same_values(stored("out").drop_vars("big"), partial.drop_vars("big"))
    assert somsweep.show("out", {"seed": 0}).results["uint8"].dtype == "uint8"
    for cube in (run([typed], seed=[0, 1]), stored("out")):
        assert [cube[kind].dtype for kind in kinds] == kinds
        assert (cube.big.values == 2**62 + 1).all()
    assert somsweep.query("out", "uint8", mean=["seed", "uint8_dim_0"]).uint8.item() == 0.5


def test_one_large_cell_of_a_large_grid_costs_one_cell():
    with allocating_at_most(80):
        cube = run([image], seed=range(1000), size=5_000_000, sel={"seed": 7})
        assert np.array_equal(cube.image.sel(seed=7).values.ravel(), pixels(7, 5_000_000))
    assert cube.image.nbytes > 5e9


def test_batches_are_bounded_and_a_table_reads_no_array():
    run([image], seed=range(20), size=[1_000_000, 1_000_001])
    sizes = [b.frame.end - b.frame.start for b in History.read(Path("out/cells.somlog")).batches]
    assert sum(sizes) > 40e6 and max(sizes) < BATCH_BYTES + 1.1e6
    somsweep.robustness_table("out", metric="loss")  # Imports are not to be counted.
    with allocating_at_most(2):
        somsweep.robustness_table("out", metric="loss")


def test_large_arrays_are_averaged_in_blocks_to_the_same_figures(monkeypatch):
    def curve(*, rate, seed):
        return {"loss": ("epoch", np.random.default_rng([rate, seed]).random(9 + seed))}

    def answers():
        return [
            somsweep.query("out", "loss", mean="seed", std="rate"),
            somsweep.query("out", "loss", mean="epoch"),
            somsweep.query("out", "loss", mean="seed", std="epoch"),
            somsweep.robustness("out", metric="loss", over="rate"),
        ]

    run([curve], rate=[1, 2], seed=[0, 1, 2])
    at_once = answers()
    for module in (cells, runs):
        monkeypatch.setattr(module, "BLOCK_VALUES", 20)
    for first, second in zip(at_once, answers(), strict=True):
        xr.testing.assert_allclose(first, second)


def test_methods_on_different_axes_count_their_own_cells(caplog):
    code = "def m{0}(*, a{0}, b{0}, c{0}, seed): return {{'loss': a{0} + seed / 8}}\n"
    write("many.py", "".join(map(code.format, range(5))))
    axes = {f"{letter}{n}": [0, 1, 2, 3, 4] for n in range(5) for letter in "abc"}
    cube = run([f"many:m{n}" for n in range(5)], seed=[0, 1], **axes)
    assert cube.status.size > 3e11 and somsweep.status("out").done == 1250
    assert "only at the first label" in caplog.text
    for source in ("out", xr.open_dataset("out/cube.zarr", engine="zarr")):
        frame = somsweep.export(source)
        assert len(frame) == 1250 and frame["loss"].mean() == 2 + 1 / 16


def test_series_with_unrelated_labels_become_a_table(monkeypatch):
    def genes(*, seed):
        return {"top": pd.Series([seed, 0.5], [f"g{seed}", f"h{seed}"])}

    monkeypatch.setattr(view, "_MOST_ALIGNED_VALUES", 1000)
    assert run([genes], seed=range(10)).top.shape == (1, 10, 20)
    cube = run([genes], seed=range(50))
    assert cube.sizes["top"] == 100
    rows = somsweep.rows(cube.sel(seed=7), "top")
    assert rows.to_dict("list") == {"label": ["g7", "h7"], "value": [7, 0.5]}
    assert_same_values(stored("out"), cube)


def test_a_rerun_rewrites_only_what_changed():
    def files():
        paths = Path("out/cube.zarr/image").rglob("*")
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}

    run([image], seed=range(4), size=2_100_000)
    before = files()
    run([image], seed=range(4), size=2_100_000)
    assert files() == before
    cube = run([image], seed=range(5), size=2_100_000)
    assert sorted(path.name for path, _ in files().items() - before.items()) == ["0", "zarr.json"]
    next(path for path in before if path.name == "0").write_bytes(b"torn")
    run([image], seed=range(5), size=2_100_000)
    assert_same_values(stored("out"), cube)


def test_a_file_system_without_hard_links_gets_copies(monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    run([ragged], a=[0], seed=[0])
    assert_same_values(run([ragged], a=[0], seed=[0]), stored("out"))


@pytest.mark.skipif(os.name == "nt", reason="Windows replaces no file that is open")
def test_an_open_cube_outlasts_later_runs_compacting_and_its_folder():
    cube = run([image], seed=[0, 1, 2], size=9, sel={"seed": [0, 1]})
    pickled = pickle.dumps(cube)
    assert pickle.loads(pickled).loss.sum() == 0.5
    run([image], seed=[1, 2], size=9)
    somsweep.compact("out")
    with pytest.raises(somsweep.InputError, match="replaced since"):
        pickle.loads(pickled)
    shutil.rmtree("out")
    np.testing.assert_equal(cube.copy(deep=True).loss.values.ravel(), [0, 0.5, np.nan])
    assert cube.image.sel(seed=0).values.ravel().tolist() == pixels(0, 9).tolist()


@pytest.mark.parametrize("finder", ["compact", "run", "run of a huge log", "writer of the cube"])
def test_damaged_values_in_a_large_log_are_never_shown(caplog, monkeypatch, finder):
    whole = run([image], seed=[0, 1], size=99).load()
    data = bytearray((path := Path("out/cells.somlog")).read_bytes())
    data[data.index(pixels(1, 99).tobytes())] ^= 1
    path.write_bytes(data)
    assert somsweep.open("out").loss.sum() == 0.5
    with pytest.raises(somsweep.InputError, match="somsweep compact"):
        somsweep.open("out").image.load()
    if finder == "compact":
        somsweep.compact("out")
        assert somsweep.status("out").pending == 1
    elif finder == "writer of the cube":
        shutil.rmtree("out/cube.zarr")
        Folder("out").publish(Folder("out").read()[0])
        assert somsweep.status("out").pending == 1
    elif finder == "run of a huge log":
        monkeypatch.setattr(folder, "_ALWAYS_CHECKED_BYTES", 0)
        assert Folder("out").checked_history().log.checks_bodies
        caplog.clear()
    assert_same_values(run([image], seed=[0, 1], size=99), whole)
    assert Folder("out").checked_history().log.checks_bodies == (finder != "run of a huge log")
    assert caplog.text.count("is damaged") == 1


def right_or_raises(read, expected):
    with suppress(ValueError):
        assert read() == expected


@pytest.mark.parametrize("size", [1, 400_000])
def test_an_open_zarr_store_never_shows_another_labels_values(size):
    def spread(*, x):
        return {"wide": np.full(size, float(x)), "text": f"x{x}", "hit": [{"of": x}]}

    opened = []
    for labels in ([1, 2], [0, 1], [3, 0], [4, 5], [5, 4], [1, 2], [2, 1, 0], [6, 7]):
        cube = run([spread], x=labels)
        assert_same_values(stored("out"), cube)
        for first, store, row in opened:
            right_or_raises(lambda s=store: s.wide.values[0, 0, 0], first)
            right_or_raises(lambda s=store: s.text.values[0, 0], f"x{first}")
            right_or_raises(lambda s=store, row=row: s.hit_of.values[row], first)
        if not opened:  # As in a cube of an earlier release.
            Path("out/cube.zarr/status/somsweep-notes.json").unlink()
        store = xr.open_zarr("out/cube.zarr")
        opened.append((labels[0], store, store.hit_offset.values[0, 0]))


def test_an_open_zarr_store_never_shows_another_settings_values():
    def scaled(*, seed, factor):
        return seed * factor

    spec = {"axes": {"algorithm": [scaled], "seed": [1]}}
    somsweep.run(spec | {"settings": {"factor": 1}}, "out", workers=0)
    opened = xr.open_zarr("out/cube.zarr")
    somsweep.run(spec | {"settings": {"factor": 2}}, "out", workers=0)
    with pytest.raises(ValueError, match=r"cannot reshape|Refusing to decode"):
        opened.value.load()


def test_an_open_zarr_store_goes_on_working_where_labels_are_only_added():
    run([image], seed=[0, 1], size=2_100_000)
    opened = xr.open_zarr("out/cube.zarr")
    run([image], seed=[0, 1, 2], size=2_100_000)
    assert np.array_equal(opened.image.sel(seed=1).values.ravel(), pixels(1, 2_100_000))
