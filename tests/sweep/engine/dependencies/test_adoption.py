"""Cells that version 0.1.0 stored for a user's function.

The stored log comes from three runs, with x = [1, 2], then [0.5, 2.0, 3.0], then [(4, 5), "a"].
"""

import shutil
from pathlib import Path

import pytest

import somsweep
from support.sweeping import take_calls


@pytest.fixture(autouse=True)
def stored(here):
    shutil.copytree(Path(__file__).with_name("format_1"), "out")
    shutil.move("out/mine.py", "mine.py")


def run(values, **options):
    spec = {"axes": {"algorithm": "mine:f", "x": values}, "settings": {"rate": 1}}
    got = somsweep.run(spec, "out", workers=0, **options).got.values.ravel().tolist()
    assert got == list(map(repr, values))
    return sorted(cell for cell, _ in take_calls())


def test_they_are_asked_about_once_and_then_watched():
    before = Path("out/cells.somlog").read_bytes()
    assert somsweep.open("out").got.values.ravel().tolist() == ["[4, 5]", "'a'"]
    with pytest.raises(somsweep.InputError, match=r"2 cells of mine:f came from somsweep 0\.1\.0"):
        run([1, "a"])
    assert Path("out/cells.somlog").read_bytes() == before
    assert run([1, "a"], edited="keep") == run([1, "a"]) == []
    Path("mine.py").write_text(Path("mine.py").read_text() + "\nX = 1\n")
    with pytest.raises(somsweep.InputError, match="module mine changed"):
        run([1, "a"])


def test_they_can_be_recomputed_instead():
    assert run([1], edited="recompute") == ["1"]
    assert run([1]) == []


def test_none_is_used_for_a_value_of_another_type():
    values = [1, 1.0, 2, 2.0, 3, 3.0, 0.5, [4, 5], (4, 5)]
    assert run(values, edited="keep") == ["(4, 5)", "1.0", "2", "2.0", "3"]
