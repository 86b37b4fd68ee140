"""A method's problem is what it declared, whatever it calls its results."""

import pytest

import somsweep
from support import toys


def surveyor(*, depth: int = 1, seed: int = 0):
    """A plain method, with names that the motif and family problems use too."""
    rows = somsweep.Table({"neuron": [depth, seed], "latitude": [0.5, 1.5]})
    return {"site": rows, "item": rows, "neuron": rows, "map_rows": 2, "score": depth + seed / 10}


def test_a_plain_method_may_return_a_table_named_site(sweep, printed):
    methods = {"one": surveyor, "other": surveyor}
    out = sweep({"algorithm": methods, "depth": [1, 2], "seed": [0, 1, 2]})
    assert somsweep.comparison(out)["mean"].values == pytest.approx([1.6, 1.6])
    assert "Robustness of score to depth" in printed("table", "robustness", out)
    assert "depth" in printed("table", "variance", out)
    assert "no finished cell has sites" in printed("table", "agreement", out, status=2)
    assert somsweep.export(out, "site")["latitude"].sum() == 24
    page = somsweep.report(out).read_text("utf-8")
    assert "How far depth moves score" in page
    assert "Trained map" not in page


def test_a_plain_method_beside_a_motif_finder_has_no_sites(sweep, datasets):
    def counter(dataset, *, seed: int = 0):
        return {"letters": len(dataset) + seed}

    out = sweep({"algorithm": [counter, toys.mapper], "seed": [0, 1]}, {"d": datasets["=1+1"]})
    assert somsweep.site_agreement(out)["algorithm"].values.tolist() == ["mapper"]
    assert "Sites that mapper finds in d" in somsweep.report(out).read_text("utf-8")
