import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import somsweep
from somsweep.engine.cube import methods_of
from support.sweeping import assert_same_values, stored, write

pytestmark = pytest.mark.usefixtures("here")


def run(algorithm, workers=0, exclude=(), **axes):
    spec = {"axes": {"algorithm": algorithm, **axes}, "exclude": list(exclude)}
    return somsweep.run(spec, "out", workers=workers)


def everything(*, n):
    return {
        "number": n,
        "flag": n > 1,
        "word": "é" * 40 * n,
        "absent": None if n == 1 else 1.5,
        "curve": ("epoch", np.arange(n, dtype=np.float32)),
        "grid": np.ones((n, 2)),
        "share": xr.DataArray([n, 2 * n], coords={"base": ["A", "CG"[n - 1]]}),
        "series": pd.Series({"x": n}).rename_axis("name"),
        "hit": somsweep.Table({"at": np.arange(n), "name": ["a"] * n}),
    }


def test_every_kind_of_result_comes_back_as_it_was():
    cube = run([everything], n=[1, 2])
    assert_same_values(stored("out"), cube)
    cube = cube.sel(algorithm="everything")
    assert cube.number.values.tolist() == [1, 2] and cube.flag.values.tolist() == [0, 1]
    assert cube.word.values.tolist() == ["é" * 40, "é" * 80]
    np.testing.assert_equal(cube.absent.values, [np.nan, 1.5])
    np.testing.assert_equal(cube.curve.transpose("n", "epoch").values, [[0, np.nan], [0, 1]])
    assert cube.grid.count(["grid_dim_0", "grid_dim_1"]).values.tolist() == [2, 4]
    np.testing.assert_equal(cube.share.sel(base="G").values, [np.nan, 4])
    assert cube.series.sel(name="x").values.tolist() == [1, 2]
    assert somsweep.rows(cube.sel(n=2), "hit").to_dict("list") == {"at": [0, 1], "name": ["a", "a"]}


def test_the_folder_opens_and_explains_itself_without_somsweep(here):
    run([everything], n=[1, 2])
    code = "import xarray; assert xarray.open_zarr('out/cube.zarr').load().number.sum() == 3"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
    cube = stored("out")
    assert all(variable.attrs["description"] for variable in cube.variables.values())
    assert cube.status.attrs["flag_meanings"] == "pending done failed not_applicable dropped"
    assert all(f"`{name}`" in (here / "out/README.md").read_text("utf-8") for name in cube)
    resolved = json.loads((here / "out/spec.resolved.json").read_text("utf-8"))
    assert resolved["format_version"] == 3 and resolved["spec"]["axes"]["n"] == [1, 2]
    assert (
        resolved["runs"][0]["cpu_types"]
        and resolved["runs"][0]["versions"]["numpy"] == np.__version__
    )


def test_a_method_that_lacks_an_axis_runs_once_and_is_repeated():
    def noise(*, size):
        return {"loss": np.random.default_rng().random()}

    def steps(*, size, seed):
        return {"loss": [size, seed]}

    cube = run([noise, steps], size=[1, 2], seed=[0, 1, 2])
    assert methods_of(cube)["noise"]["axes"] == ["size"]
    assert somsweep.status("out").done == 2 + 6
    # Results of different shapes under one name stay apart.
    scalar, curve = sorted((cube.loss, cube.loss_2), key=lambda variable: variable.ndim)
    assert len(np.unique(scalar.sel(algorithm="noise"))) == 2
    assert curve.sel(algorithm="steps", size=2, seed=1).values.tolist() == [2, 1]


def test_axes_that_move_together_and_exclusions():
    def product(*, epochs, rate, seed):
        return epochs * rate

    schedule = {"epochs": [10, 10, 20], "rate": [1.0, 0.5, 0.5]}
    cube = run(
        [product], schedule=schedule, seed=[0, 1], exclude=[{"schedule": "epochs=20*", "seed": 1}]
    )
    assert cube.rate.values.tolist() == schedule["rate"]
    np.testing.assert_equal(cube.value.values[0], [[10, 10], [5, 5], [10, np.nan]])
    assert cube.status.values[0, 2].tolist() == [1, 3]


def test_one_function_under_several_names():
    def scaled(*, factor):
        return factor

    spec = {
        "axes": {"algorithm": {"small": scaled, "large": scaled}},
        "settings": {"factor": 1, "large": {"factor": 9}},
    }
    assert somsweep.run(spec, "out", workers=0).value.values.tolist() == [1, 9]


def test_a_cell_cannot_change_what_the_next_one_gets_or_the_last_one_gave():
    buffer = np.zeros(1)

    def greedy(*, seed, items):
        items.append(seed)
        buffer[0] = seed
        return {"length": len(items), "kept": buffer}

    spec = {"axes": {"algorithm": [greedy], "seed": {"count": 9}}, "settings": {"items": []}}
    cube = somsweep.run(spec, "out", workers=0)
    assert (cube.length == 1).all() and cube.kept.values.ravel().tolist() == list(range(9))


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ({"seed": 1}, "taken by an axis"),
        ({"a/b": 1, "a": {"b": 2}}, "given twice"),
        ({"x": Path("nowhere")}, "not a file"),
        ({"x": {1}}, "not numbers"),
        (None, "not a mapping"),
    ],
)
def test_a_result_that_cannot_be_stored_fails_its_cell(output, reason):
    assert reason in run({"f": lambda seed: output}, seed=[0]).reason.item()


def test_a_method_from_an_entry_point(monkeypatch, here):
    write("plugins/extra.py", "def f(*, seed): return seed + 1")
    write("plugins/extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1")
    write("plugins/extra-1.dist-info/entry_points.txt", "[somsweep.methods]\nnext_one = extra:f")
    monkeypatch.syspath_prepend(here / "plugins")
    assert run("next_one", workers=1, seed=[4]).value.item() == 5


def test_a_closure_reaches_workers_and_their_number_changes_nothing():
    scale = 3

    def draw(*, seed):
        return {"draws": scale * np.random.default_rng(seed).random(seed % 4 + 1)}

    spec = {"axes": {"algorithm": [draw], "seed": {"count": 50}}}
    cubes = [somsweep.run(spec, f"out{workers}", workers=workers) for workers in (0, 1, 2)]
    assert (cubes[0].status == 1).all()
    for cube in cubes[1:]:
        assert_same_values(cube, cubes[0])


def test_a_script_needs_no_main_guard():
    script = """
        import somsweep
        def f(*, seed): return seed * 2
        print(somsweep.run({"axes": {"algorithm": [f], "seed": [1, 2]}}, "out").value.sum().item())
    """
    done = subprocess.run(
        [sys.executable, write("script.py", script)], capture_output=True, text=True
    )
    assert done.stdout == "6.0\n"


def test_a_users_finder_is_scored_against_the_key():
    @somsweep.method("motifs")
    def first_window(dataset, *, k):
        return [somsweep.Candidate([(0, 0, k, 1)], score=1.0)]

    write("a.fa", ">x\nACGTACGTACGTACGTACGT\n")
    write("a.bed", "x\t0\t6\nx\t14\t20\n")
    spec = {
        "datasets": {"d": {"sequences": "a.fa", "sites": "a.bed"}},
        "axes": {"algorithm": [first_window], "k": {"around_known_width": 1}},
    }
    cube = somsweep.run(spec, "out", workers=0)
    assert cube.k.values.tolist() == [5, 6, 7]
    assert (cube.precision == 1).all() and (cube.recall == 0.5).all()
