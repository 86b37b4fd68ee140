"""Reports of sweeps of every shape, and what a real browser makes of them."""

import hashlib
import html
import re
import shlex
from pathlib import Path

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
from support.browser import check_layout, check_tables, chromium


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page()


def test_a_browser_shows_each_kind_of_sweep(tab, motifs, half_finished, keyless, plain):
    pages, texts = [report(folder) for folder in (motifs, half_finished, keyless, plain)], []
    for page in pages:
        tab.goto(page.as_uri())
        check_layout(tab)
        check_tables(tab)
        assert tab.locator("script, b").count() == 1
        texts.append(tab.locator("main").text_content())
    assert not re.search(r"\b(nan|ddof|pooled|neurons?|won)\b", " ".join(texts))
    full, half, no_key, users = texts
    assert all(text in full for text in [*toys.AWKWARD[:3], "<b>lost</b> the thread"])
    assert "108 of its 146 runs have no result" in half
    assert half.strip().startswith("So far, the best setting is")
    assert "too few runs to tell" in half
    assert "Traceback (most recent call last)" in full
    assert "mapper ranks it first in" in no_key
    assert users.strip().startswith(
        "Use rate = 0.01 and depth = 4: expect a mean loss of about 0.2"
    )
    assert "try depth above 4" in users


def text_of(page):
    return html.unescape(
        re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]+>", "", page.read_text("utf-8"))
    )


def steady(*, size, seed):
    return {"accuracy": 0.7 + (seed * size % 5) / 1000}


def touchy(*, size, seed):
    return {"accuracy": 0.5 + size / 10 + (seed * size % 5) / 1000}


def test_the_answer_names_the_best_setting_and_the_most_robust_method(sweep):
    text = text_of(
        report(sweep({"algorithm": [steady, touchy], "size": [1, 4], "seed": {"count": 5}}))
    )
    assert "Use touchy with size = 4: expect a mean accuracy of about 0." in text
    assert "The method most robust to size is steady." in text
    assert "Every other setting is worse" in text
    assert "in 1 of 2 cases: touchy" in text
    assert "steady0.0000.212" in text  # The next sd is that of means that are 0.3 apart.
    assert "0.7020.752" in text  # Their means without tuning.


def test_nothing_below_zero_is_advised(sweep):
    axes = {"algorithm": [lambda *, decay: {"loss": decay}]}
    assert "try decay below 1" in text_of(report(sweep(axes | {"decay": [1, 2, 3]})))
    assert "below" not in text_of(report(sweep(axes | {"decay": [0, 1, 2]})))


def corner(*, C, gamma, data, seed):
    if C == 100 and gamma == 1:
        raise ValueError("diverged")
    noise = np.random.default_rng([seed, C, int(100 * gamma), len(data)]).normal(0, 0.01)
    return {"accuracy": 0.8 - 0.1 * abs(np.log10(C) - 1) - gamma / 100 + len(data) / 100 + noise}


CORNER = {"C": [1, 10, 100], "gamma": [0.01, 0.1, 1], "data": ["iris", "digits"]}
CORNER |= {"algorithm": [corner], "seed": {"count": 6}}


def test_a_crashed_corner_is_shown_as_such_and_silences_no_verdict(tab, sweep):
    page = report(sweep(CORNER), over="data")
    tab.goto(page.as_uri())
    text, tables = text_of(page), check_tables(tab)
    assert re.search(r"Use C = 10 and gamma = [\d.]+: expect .* over the 2 values of data", text)
    assert "The parameter that matters most is C." in text
    assert "C = 100 and gamma = 1 failed in 12 of 12 runs" in text
    settings = tables["Mean accuracy over the 2 values of data; higher is better"]
    assert [row["rank"] for row in settings] == [*"12345678", ""]
    assert (settings[-1]["C"], settings[-1]["verdict"]) == ("100", "failed")
    effects = tables["How far each parameter moves the mean accuracy"]
    assert (effects[0]["parameter"], effects[0]["beyond chance"]) == ("C", "yes")
    assert [row["data"] for row in tables["How far C moves accuracy"]] == [
        "iris",
        "digits",
        "mean of 2",
    ]


def test_a_race_is_reported_over_its_own_axis_of_problems(tmp_path):
    options = {"race": "accuracy", "race_over": "data"}
    somsweep.run({"axes": CORNER}, tmp_path, workers=0, progress=False, **options)
    text = text_of(report(tmp_path))
    assert "The best setting for each data" in text
    assert re.search(r"missing: somsweep.run\(.*, race='accuracy', race_over='data'\)", text)
    assert "data = " not in text[: text.index("How sure")]


def test_a_method_that_diverges_is_not_simply_called_the_most_robust(sweep):
    def diverges(*, size, seed):
        return {"accuracy": np.inf if size == 4 and seed > 1 else 0.7 + seed / 1000}

    folder = sweep({"algorithm": [diverges, touchy], "size": [1, 4], "seed": {"count": 5}})
    assert "robust to size is diverges, where it does not fail." in text_of(report(folder))


def test_every_command_that_is_advised_runs(printed, sweep, tmp_path):
    def cancels(*, size, sign, seed):
        return {"gain": size * sign + seed % 2}

    methods = {"a": cancels, "b": lambda *, size, sign, seed: {"gain": size / 2 + seed % 3}}
    axes = {"algorithm": methods, "size": [1, 2], "sign": [-1, 1], "seed": {"count": 4}}
    folder = sweep(axes).rename(tmp_path / "my results")
    texts = [
        report(folder).read_text("utf-8"),
        report(folder, lower_is_better=False, sel={"seed": [0, 1, 2]}).read_text("utf-8"),
        printed("table", "robustness", folder),
        printed("table", "comparison", folder, "--sel", "sign=-1"),
    ]
    advised = re.findall(r"(?:<code>|`)somsweep ((?!run)[^`<]*)", "".join(texts))
    assert {text.split(" '")[0] for text in advised} >= {
        *("report", "table repeats", "table robustness", "table comparison")
    }
    for text in set(advised):
        assert printed(*shlex.split(html.unescape(text)))


def test_the_files_that_runs_read_are_listed_but_no_source_code(sweep, tmp_path):
    (scale := tmp_path / "scale.txt").write_text("3")

    def scaled(*, size, path=str(scale)):
        return {"loss": size * float(Path(path).read_text())}

    text = text_of(report(sweep({"algorithm": [scaled], "size": [1, 2]})))
    assert f"scale.txt{hashlib.sha256(b'3').hexdigest()}" in text
    assert "read_text" not in text


def test_changed_inputs_are_named_by_the_report_and_every_table(plain, tmp_path):
    cube = somsweep.open(plain).assign_attrs(unsteady='["the file a.txt changed (1 cell)"]')
    texts = [
        getattr(somsweep, f"{name}_table")(cube).format("latex", notes=False)
        for name in ("best", "repeats", "robustness", "comparison", "variance")
    ]
    for text in [*texts, text_of(report(cube, tmp_path))]:
        assert "inputs that have changed: the file a.txt changed (1 cell)." in text


def test_failures_that_differ_in_a_number_are_one_cause_and_the_answer_gives_it(sweep):
    def diverging(*, seed):
        raise ValueError(f"diverged at step {7 * seed}")

    text = text_of(report(sweep({"algorithm": [diverging], "seed": {"count": 4}})))
    assert "4 runs ended with: ValueError: diverged at step 0" in text
    assert text.count("A failed run in full") == 1


def test_a_lone_rival_is_named_and_equal_repeats_have_no_error(sweep):
    def flat(*, size, seed):
        return {"loss": {1: 0.1, 2: 0.1 + (seed - 0.99) / 10, 3: 9.0}[size]}

    folder = sweep({"algorithm": [flat], "size": [1, 2, 3], "seed": {"count": 3}})
    assert "The repeats cannot tell this setting from size = 2." in text_of(report(folder))
    assert somsweep.best(folder)["standard_error"].values[0] == 0


def test_a_race_of_sampled_settings_is_complete_and_drawn(tmp_path):
    def fit(*, rate, seed):
        return {
            "loss": abs(np.log10(rate) + 2)
            + np.random.default_rng([seed, int(rate * 1e6)]).normal(0, 0.01)
        }

    trial = {"sample": 16, "rate": {"log_uniform": [1e-4, 1]}}
    axes = {"algorithm": [fit], "trial": trial, "seed": {"count": 12}}
    somsweep.run({"axes": axes}, tmp_path, workers=0, progress=False, race="loss")
    page = report(tmp_path, figures="svg")
    text = text_of(page)
    assert float(re.search(r"Use rate = (.*?):", text)[1]) == pytest.approx(0.01, rel=0.5)
    assert "This sweep was a race" in text
    assert "incomplete" not in text
    (points,) = tmp_path.glob("report-figures/*sampled*")
    assert points.read_text("utf-8").count('r="3"') == 15


@pytest.mark.parametrize("dataset", ["*", "a_b&c"])
def test_a_sweep_that_has_barely_begun_promises_nothing(sweep, datasets, dataset):
    axes = {
        "algorithm": [toys.mapper, toys.flaky],
        "map_size": ["3x3", "5x5"],
        "k": [8, 9],
        "seed": [0, 1],
    }
    few = {"algorithm": "mapper", "map_size": "3x3", "k": 8, "seed": 0, "dataset": dataset}
    text = text_of(report(sweep(axes, datasets, sel=few)))
    assert "So far, the best setting is" in text
    assert ("over the 3 datasets" if dataset == "*" else "on 1 of the 3 datasets") in text
    assert "To compute only what is missing" in text
    assert not re.search(r"\bnan\b", text)


def test_a_metric_of_unknown_direction_gets_no_best_setting(sweep):
    def wiggle(*, size):
        return {"wiggle": size / 2}

    text = text_of(report(sweep({"algorithm": [wiggle], "size": [1, 2]})))
    assert "The mean wiggle runs from 0.500 (size = 1) to 1.000 (size = 2)." in text
    assert "Use " not in text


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
    for text in ("accuracy of about 1.000", "adjusted Rand index", "Items on each node"):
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
    assert "map_size = 3x3, k = 10, seed = 2; <code>--cell" in (tmp_path / "report.html").read_text(
        "utf-8"
    )


def anything(*, mean=0, value=0, flag=False, margin=0, size=1, seed=0):
    if flag and mean == 2:
        raise ValueError("no")
    cells = np.inf if value == "$b" and seed else size * mean + seed**2
    return {"cells": cells, "word": "text", "none_found": []}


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
            "margin": [0, 1],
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
    assert "How this was made" in report(folder).read_text("utf-8")
    assert printed("export", "cells", folder).count("\n") > 1
    if "cells" in (cube := somsweep.open(folder)):
        assert "cells" in printed("query", folder, "cells", "--mean", "algorithm")
        assert "none_found" in printed("query", folder, "none_found")
        assert "anything" in printed("table", "comparison", folder)
        assert "anything" in printed("table", "variance", folder)
        status = 2 * (cube["status"].size == 1)
        assert "nan" not in printed("table", "robustness", folder, "--wide", status=status)
