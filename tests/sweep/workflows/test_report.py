"""Reports of sweeps of every shape, and what a real browser makes of them."""

import re

import numpy as np
import pytest

import somsweep
from somcore.errors import InputError
from somcore.lattice import Lattice
from somcore.settings import map_shape
from somsweep.problems.families import Placement
from somsweep.render.page import Page
from somsweep.workflows.report import report
from support import toys
from support.browser import check_layout, chromium


def test_a_browser_shows_each_kind_of_sweep(motifs, half_finished, keyless, plain):
    pages, texts = [report(folder) for folder in (motifs, half_finished, keyless, plain)], []
    with chromium() as browser:
        tab = browser.new_page()
        for page in pages:
            tab.goto(page.as_uri())
            check_layout(tab)
            assert tab.locator("script, b").count() == 1
            texts.append(tab.locator("main").text_content())
    assert not re.search(r"\bnan\b", " ".join(texts))
    full, half, _, users = texts
    assert all(text in full for text in [*toys.AWKWARD[:3], "<b>lost</b> the thread"])
    assert "108 of its 146 cells have no result" in half
    assert "The mean is lowest at 0.01" in users


def test_a_report_replaces_only_what_somsweep_wrote(printed, keyless, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("<!doctype html>my notes, and a figure Made by somsweep")
    assert "did not write" in printed("report", keyless, "-o", page, status=2)
    assert "my notes" in page.read_text()
    page.unlink()
    for _ in range(2):
        assert printed("report", keyless, "-o", page, "--figures", "svg").strip() == str(page)
    page.unlink()
    next((tmp_path / "page-figures").iterdir()).write_text("<svg/>")
    with pytest.raises(InputError, match="did not write"):
        report(keyless, page, figures="svg")
    assert not page.exists()


def test_another_commands_page_is_kept(plain, tmp_path):
    other = Page("Motifs").write(tmp_path / "report.html")
    assert report(plain, tmp_path).name == "sweep-report.html"
    assert "<h1>Motifs</h1>" in other.read_text("utf-8")


def test_a_families_sweep_shows_accuracy_agreement_and_its_map(sweep, tmp_path):
    names = [f"{letter}{number}" for letter in "AC" for number in range(6)]
    (tmp_path / "f.fa").write_text("".join(f">{name}\n{name[0] * 20}\n" for name in names))
    (tmp_path / "f.tsv").write_text("".join(f"{name}\t{name[0]}\n" for name in names))

    @somsweep.method("families", version=1)
    def by_first_letter(dataset, *, map_size: str, seed: int):
        neurons = [int(letters[0] == "A") for letters in dataset.sequences]
        return Placement(neurons, lattice=Lattice(*map_shape(map_size), hexagonal=True))

    axes = {
        "algorithm": [by_first_letter],
        "map_size": ["2x2", "2x3"],
        "fold": [0, 1],
        "seed": [0, 1],
    }
    entry = {"sequences": str(tmp_path / "f.fa"), "labels": str(tmp_path / "f.tsv")}
    page = report(sweep(axes, {"f": entry}, settings={"folds": 2})).read_text("utf-8")
    for text in ("The mean accuracy is 1.000", "adjusted Rand index", "Items on each node"):
        assert text in page


def test_the_chosen_cell_is_shown(printed, keyless, tmp_path):
    printed(
        "report",
        keyless,
        "-o",
        tmp_path,
        "--cell",
        "map_size=3",
        "--cell",
        "k=10",
        "--cell",
        "seed=2",
    )
    assert "map_size 3x3, k 10, seed 2; --cell" in (tmp_path / "report.html").read_text("utf-8")


def anything(*, mean=0, value=0, flag=False, size=1, seed=0):
    if flag and mean == 2:
        raise ValueError("no")
    return {"cells": np.inf if value == "$b" and seed else size * mean + seed**2, "word": "text"}


def nothing(*, size=1):
    raise somsweep.Refused("never")


ODD_SWEEPS = {
    "one cell": {"axes": {"algorithm": [anything]}},
    "seeds alone": {"axes": {"algorithm": [anything], "seed": [0, 1, 2]}},
    "nothing done": {"axes": {"algorithm": [nothing], "size": [1, 2]}},
    "one method done": {"axes": {"algorithm": [anything, nothing], "size": [1, 2], "mean": [1]}},
    "axes named as results": {
        "axes": {
            "algorithm": [anything],
            "mean": [1, 2],
            "value": ["a", "$b"],
            "flag": [False, True],
            "seed": [0, 1],
        }
    },
    "exclusions, and axes that move together": {
        "axes": {
            "algorithm": [anything],
            "pair": {"mean": [1, 2], "value": [3, 4]},
            "size": {"count": 35},
        },
        "exclude": [{"size": 3, "pair": "mean=2*"}],
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", ODD_SWEEPS.values(), ids=ODD_SWEEPS)
def test_every_command_takes_odd_sweeps(printed, sweep, spec):
    folder = sweep(**spec)
    assert "Provenance" in report(folder).read_text("utf-8")
    assert printed("export", "cells", folder).count("\n") > 1
    if "cells" in (cube := somsweep.open(folder)):
        assert "cells" in printed("query", folder, "cells", "--mean", "algorithm")
        assert "anything" in printed("table", "comparison", folder)
        assert "anything" in printed("table", "variance", folder)
        status = 2 * (cube["status"].size == 1)
        assert "nan" not in printed("table", "robustness", folder, "--wide", status=status)
