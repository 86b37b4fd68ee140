"""A log in each released format must open, and its cells must still count as done."""

import shutil
from pathlib import Path

import numpy as np

import somsweep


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
