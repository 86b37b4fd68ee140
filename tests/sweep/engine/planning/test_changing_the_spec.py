import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import somsweep
from support.sweeping import COUNTING, assert_same_values, stored, take_calls, write


@pytest.fixture(autouse=True)
def module(here):
    return write("counting.py", COUNTING)


def run(out="out", fixed=None, sel=None, edited=None, **axes):
    spec = {"axes": {"algorithm": "counting:add", **axes}, "settings": fixed or {}}
    return somsweep.run(spec, out, workers=0, sel=sel, edited=edited)


def computed():
    return sorted(cell for cell, _ in take_calls())


def test_only_the_missing_cells_run():
    run(a=[1, 2])
    assert computed() == ["1 0 0", "2 0 0"]
    run(a=[1, 2, 3])
    assert computed() == ["3 0 0"]
    run(seed=[0, 1], a=[3, 1, 2])  # A new axis: its default has been done.
    assert computed() == ["1 1 0", "2 1 0", "3 1 0"]
    assert run(a=[2]).total.values.tolist() == [[200]]
    assert stored("out").a.values.tolist() == [2]
    assert run(a=[1, 2, 3], seed={"count": 2}).status.min() == 1
    assert run(seed=[1], fixed={"a": 3}).total.item() == 301
    assert computed() == []


def test_a_changed_setting_shows_nothing_stale_and_loses_nothing():
    run(a=[1, 2])
    cube = run(a=[1, 2], fixed={"offset": 5}, sel={"a": 1})
    np.testing.assert_equal(cube.total.values, [[105, np.nan]])
    assert cube.status.values.tolist() == [[1, 0]]
    computed()
    assert run(a=[1, 2]).total.values.tolist() == [[100, 200]]
    assert computed() == []


labels = st.lists(st.integers(1, 4), min_size=1, max_size=3, unique=True)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(labels, labels), min_size=2, max_size=3))
def test_any_series_of_edits_computes_each_cell_once(tmp_path_factory, edits):
    out = tmp_path_factory.mktemp("edits")
    for a, seed in edits:
        cube = run(out, a=a, seed=seed)
        np.testing.assert_equal(cube.total.values[0], 100 * np.c_[a] + seed)
    assert computed() == sorted({f"{x} {y} 0" for a, seed in edits for x in a for y in seed})


def test_inputs_count_by_content_and_folders_may_move():
    def sweep(path, out):
        spec = {"datasets": {"d": {"sequences": path}}, "axes": {"method": "counting:letters"}}
        return somsweep.run(spec, out, workers=0).letters.item()

    assert sweep(write("a.fa", ">x\nACGT\n"), "out") == 4
    shutil.move("out", "moved")
    assert sweep(write("renamed.fa", ">x\r\nac\r\ngt"), "moved") == 4
    assert sweep(write("a.fa", ">x\nACGTAA\n"), "moved") == 6
    assert computed() == ["ACGT 0", "ACGTAA 0"]


def test_an_edited_function_stops_the_run_until_the_user_chooses(module):
    run(a=[1])
    module.write_text(module.read_text() + "\n# Only a comment.\n")
    run(a=[1])
    module.write_text(module.read_text().replace("100 * a", "a * 100"))
    with pytest.raises(somsweep.InputError, match="counting:add has been edited"):
        run(a=[1])
    run(a=[1], edited="keep")
    run(a=[1])
    assert computed() == ["1 0 0"]
    module.write_text(module.read_text().replace("a * 100", "a * 7"))
    assert run(a=[1], edited="recompute").total.item() == 7
    assert run(a=[1]).total.item() == 7
    assert computed() == ["1 0 0"]


def test_an_edit_to_an_imported_module_is_noticed():
    write("helpers/scale.py", "FACTOR = 2")
    write("mine.py", "def f():\n    from helpers.scale import FACTOR\n    return FACTOR")
    assert run(algorithm="mine:f").value.item() == 2
    write("helpers/scale.py", "FACTOR = 3")
    with pytest.raises(somsweep.InputError, match="edited"):
        run(algorithm="mine:f")
    assert run(algorithm="mine:f", edited="recompute").value.item() == 3


def test_a_notebook_function_is_watched_with_what_it_refers_to():
    def cell(text):
        exec(text, notebook)
        return run(algorithm=[notebook["f"]], a=[1]).value.item()

    notebook = {"__name__": "__main__"}
    assert cell("weights = {'w': [2]}\ndef f(a): return a * weights['w'][0]") == 2
    assert cell("\n\ndef f(a):\n    return a * weights['w'][0]  # The same.") == 2
    with pytest.raises(somsweep.InputError, match="edited"):
        cell("weights['w'][0] = 3")


def test_a_file_setting_counts_by_content():
    write(
        "reader.py", "from pathlib import Path\ndef f(table: Path): return int(table.read_text())"
    )
    for number in (1, 2):
        write("table.txt", str(number))
        assert run(algorithm="reader:f", fixed={"table": "table.txt"}).value.item() == number


def test_merge_unites_parts_of_one_spec():
    whole = run("whole", a=[1, 2], seed=[0, 1])
    for seed in (0, 1):
        run(f"part{seed}", a=[1, 2], seed=[0, 1], sel={"seed": seed})
    assert_same_values(somsweep.merge(["part0", "part1"], "all"), whole)
    assert_same_values(stored("all"), stored("whole"))
    computed()
    run("all", a=[1, 2], seed=[0, 1])
    assert computed() == []


def test_merge_spans_the_labels_of_different_specs():
    run("first", a=[2], seed=[0, 1])
    run("second", seed=[1], a=[1])
    cube = somsweep.merge(["second"], "first")
    np.testing.assert_equal(cube.total.values[0], [[np.nan, 101], [200, 201]])
    assert cube.status.values[0].tolist() == [[3, 1], [1, 1]]


def test_merge_never_mixes_different_settings(caplog):
    run("first", a=[1])
    run("second", a=[2], fixed={"offset": 5})
    assert somsweep.merge(["first", "second"], "all").total.values.tolist() == [[100]]
    assert "shows the first alone" in caplog.text
    computed()
    assert run("all", a=[2], fixed={"offset": 5}).total.item() == 205
    assert computed() == []


def test_a_dry_run_counts_and_estimates_without_computing_or_writing(here):
    spec = {"axes": {"algorithm": "counting:add", "a": [1, 2, 3]}, "settings": {"pause": 0.05}}
    assert somsweep.dry_run(spec, "out").standing.pending == 3
    assert computed() == [] and not (here / "out").exists()
    somsweep.run(spec, "out", workers=0, sel={"a": 1})
    standing = somsweep.dry_run(spec, "out").standing
    assert (standing.done, standing.pending) == (1, 2)
    assert standing.seconds_left == pytest.approx(2 * somsweep.open("out").seconds.sum().item())
