"""READ's settings in a sweep, and which cells of version 0.1.0 they reuse."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import somcore
import somsweep

RELEASED = Path(__file__).with_name("read_0_1")
METHODS = ["read", "read_s", "read_f", "sombrero", "somea"]


def spec(axes, **settings):
    return {
        "datasets": {"a": {"sequences": str(RELEASED / "a.fa")}},
        "axes": {"algorithm": METHODS} | axes,
        "settings": {"map_size": "2x2", "top": 1} | settings,
    }


@pytest.mark.parametrize(
    ("axes", "settings", "pending"),
    [
        ({"k": [25]}, {}, 0),
        ({}, {"k": 25, "keep_matrices": False}, 0),
        ({"k": [25, 26]}, {"fuzziness": 1.025}, 0),
        ({"k": [25, 26]}, {}, 2),  # `read` and `read_f` at k = 26.
        ({}, {"k": 26}, 2),
        ({"k": [25]}, {"keep_matrices": True}, 5),
    ],
)
def test_released_cells_are_reused_just_where_their_results_hold(axes, settings, pending, here):
    shutil.copytree(RELEASED, "out")
    assert somsweep.dry_run(spec(axes, **settings), "out", workers=0).standing.pending == pending


def test_the_default_fuzziness_and_its_value_are_one_cell(here):
    axes = {"algorithm": ["read"], "k": [40]}
    somsweep.run(spec(axes), "out", workers=0)
    used = somcore.KmerMap(k=40, map_size=1).fit(["ACGT" * 20]).fuzziness_
    assert somsweep.dry_run(spec(axes, fuzziness=used), "out", workers=0).standing.pending == 0


def test_the_cube_keeps_the_nodes_matrices_on_request(here):
    axes = {"algorithm": ["read"], "k": [6, 9]}
    assert "node_matrix_count" not in somsweep.run(spec(axes), "out", workers=0)
    cube = somsweep.run(spec(axes, keep_matrices=True), "out", workers=0)
    sequences = somcore.read_fasta(RELEASED / "a.fa").sequences
    for k in axes["k"]:
        rows = somsweep.rows(cube.sel(k=k), "node_matrix")
        expected = somcore.KmerMap(k=k, map_size=2).fit(sequences).matrices_
        assert rows["node"].tolist() == np.repeat(range(4), k).tolist()
        np.testing.assert_array_equal(rows[list("ACGT")].to_numpy().reshape(4, k, 4), expected)
