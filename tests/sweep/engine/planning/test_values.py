"""A function gets the value that was given, and no cell stands in for one of another type."""

import math
import sys
from collections import namedtuple
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import somsweep
from somsweep.engine.selection import positions
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")


def show(x):
    return {"got": repr(x)}


def got(axes=None, settings=None, method=show, **options):
    spec = {"axes": {"algorithm": [method], **(axes or {})}, "settings": settings or {}}
    return somsweep.run(spec, "out", workers=0, **options).got.values.ravel().tolist()


def test_each_value_arrives_as_given_and_is_a_cell_of_its_own():
    values = [
        *(1, 1.0, True, "1", None, 0.0, -0.0, np.int64(1), np.float32(1), np.float64(1), Path("1")),
        *([1, 2], (1, 2), [1.0, 2], range(1, 3), {1, 2}, np.array([1, 2]), np.array([1.0, 2.0])),
        *(namedtuple("Pair", "a b")(1, 2), {1: 2}, {"1": 2}, {"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ]
    assert got({"x": values}) == list(map(repr, values))
    for value in (1.0, (1, 2), np.array([1, 2])):
        assert got(settings={"x": value}) == [repr(value)]


def test_a_whole_float_does_not_get_the_integers_result():
    assert got({"x": [1, 2]}) == ["1", "2"]
    assert got({"x": [0.5, 1.0]}) == ["0.5", "1.0"]
    assert got({"x": [1, 1.0]}) == ["1", "1.0"]
    assert somsweep.open("out").x.values.tolist() == ["1", "1.0"]


def test_an_annotation_settles_the_type_so_both_spellings_are_one_cell():
    def rate(x: float):
        with Path("calls").open("a") as file:
            file.write("x")
        return {"got": repr(x)}

    for value in (1, 1.0, np.int64(1)):
        assert got({"x": [value]}, method=rate) == ["1.0"]
    assert Path("calls").read_text() == "x"


def test_a_type_that_is_imported_only_for_type_checkers_spoils_no_annotation():
    header = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
    function = """
def f(x: float, p: Path | None, q: Path, data: np.ndarray | None) -> Results:
    return {"got": f"{x} {p.name} {q.name} {data}"}
"""
    write("mine.py", header + function)
    settings = {"p": "a/b", "q": "a/c", "data": 3}
    assert got({"x": [1]}, settings, method="mine:f") == ["1.0 b c 3"]


def test_a_value_may_be_of_a_class_in_the_users_module():
    text = "import enum\nclass Mode(enum.Enum):\n    A = 'a'\n"
    write("mine.py", text + "def f(x: Mode): return {'got': str(x is Mode.A)}")
    assert got({"x": ["a"]}, method="mine:f") == ["True"]


@pytest.mark.parametrize(
    "labels", [pd.Series([1, 2], [5, 6]), pd.Index([1, 2]), {2, 1}, {1: 0, 2: 0}.keys(), (1, 2)]
)
def test_any_collection_is_an_axis(labels):
    assert got({"x": labels}) == ["1", "2"]


@pytest.mark.parametrize(
    ("labels", "wanted", "expected"),
    [
        ([0.1, 0.1 + 0.2], "0.3", [1]),
        ([0.1, 0.1 + 0.2], 0.3, [1]),
        ([0.3, 0.1 + 0.2], "0.3", [0]),
        ([0.1, 0.2, 0.1 + 0.2, 0.4], "0.2..0.3", [1, 2]),
        ([float(np.float32(0.1)), 0.5], "0.1", [0]),
        (["1", "1.0"], 1.0, [1]),
    ],
)
def test_selection_allows_for_rounding(labels, wanted, expected):
    assert positions({"x": labels}, {"x": wanted}) == {"x": expected}


def test_a_dataset_key_that_no_method_reads_is_named(caplog):
    dataset = {"sequences": write("a.fa", ">x\nACGT"), "width": 4}
    spec = {"datasets": {"d": dataset}, "axes": {"algorithm": [lambda dataset: 1]}}
    somsweep.dry_run(spec, "out")
    assert "'width' has no effect: it is for motifs methods" in caplog.text


class Forest:
    """Like an ensemble of scikit-learn's, it is iterable, but no collection of labels."""

    def __iter__(self):
        raise AttributeError("not fitted")

    def __repr__(self):
        return "a forest"


@pytest.mark.parametrize(
    ("written", "labels", "values"),
    [
        ([abs, float], ["abs", "float"], [repr(abs), repr(float)]),
        ({"trees": Forest(), "none": None}, ["trees", "none"], ["a forest", "None"]),
        ({"values": {"thin": [8], "deep": [8, 8]}}, ["thin", "deep"], ["[8]", "[8, 8]"]),
        ({"thin": (8,), "deep": (8, 8)}, ["thin", "deep"], ["(8,)", "(8, 8)"]),
        ({"adam": {"lr": 1}, "sgd": {"lr": 2}}, ["adam", "sgd"], ["{'lr': 1}", "{'lr': 2}"]),
        (
            [Forest(), date(2020, 1, 2)],
            ["a forest", "2020-01-02"],
            ["a forest", repr(date(2020, 1, 2))],
        ),
        ([{"act": abs}, [max]], ['{"act": "abs"}', '["max"]'], [repr({"act": abs}), repr([max])]),
        ([2**64, math.nan], [str(2**64), "nan"], [str(2**64), "nan"]),
        ({"linspace": [-0.3, 0.3], "count": 3}, [-0.3, 0, 0.3], ["-0.3", "0.0", "0.3"]),
        (
            {"logspace": [1e-4, 0.1], "count": 4},
            [1e-4, 1e-3, 0.01, 0.1],
            ["0.0001", "0.001", "0.01", "0.1"],
        ),
    ],
)
def test_named_and_spaced_labels(written, labels, values):
    assert got({"x": written}) == values
    assert somsweep.open("out").x.values.tolist() == labels


def test_a_function_may_be_a_setting_or_a_sampled_choice():
    assert got(settings={"x": abs}) == [repr(abs)]
    assert sorted(got({"trial": {"sample": 2, "x": [abs, max]}})) == [repr(abs), repr(max)]


def made(number):
    def scale():
        return number

    return scale


@pytest.mark.parametrize(
    "make",
    [made, lambda n: [made(n), 1], lambda n: pd.DataFrame({"a": [*range(50), n, *range(50)]})],
)
def test_another_object_under_the_same_name_is_an_edit(make):
    got(settings={"x": make(1)})
    got(settings={"x": make(1)})
    with pytest.raises(somsweep.InputError, match="edited"):
        got(settings={"x": make(2)})


def test_a_large_array_identifies_its_cell_without_swelling_the_log():
    def total(x):
        return {"got": x.sum()}

    for size in (500_000, 500_001):
        assert got(settings={"x": np.arange(size)}, method=total) == [sum(range(size))]
    assert Path("out/cells.somlog").stat().st_size < 100_000


@pytest.mark.parametrize("value", [abs, None, (1, 2), [8], Path("a"), True])
def test_a_label_is_selected_by_its_value(value):
    assert got({"x": ["other", value]}, sel={"x": [value]}) == ["", repr(value)]


def test_a_partial_keeps_what_its_function_declares():
    def train(x):
        return 2 * x

    @somsweep.method(needs={"model": train})
    def evaluate(model, shift=0):
        return {"got": model["value"] + shift}

    assert got({"x": [1, 2]}, method=partial(evaluate, shift=10))[:2] == [12, 14]


def test_what_is_no_method_is_refused():
    with pytest.raises(somsweep.InputError, match="with its brackets"):
        somsweep.method(show)
    with pytest.raises(somsweep.InputError, match="cannot read max's parameters"):
        got(method=max)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"x": [Forest(), Forest()]}, "two values called a forest; name them"),
        ({"x": [lambda: 1, lambda: 2]}, "two values called <lambda>"),
        ({"x": {"log_space": [1, 100], "count": 3}}, "write a list of labels"),
        ({"trial": {"sample": 2, "x": [made(1), made(2)]}}, "two values called scale"),
        ({"x": {"logspace": [-4, -1], "count": 4}}, "not exponents"),
        ({"x": {"linspace": [0, 1]}}, "count = N"),
    ],
)
def test_labels_that_are_refused(axes, message):
    with pytest.raises(somsweep.InputError, match=message):
        got(axes)


def test_method_and_tolerance_are_ordinary_axes_beside_algorithm():
    def solve(method, tolerance=0):
        return {"got": f"{method} {tolerance}"}

    axes = {"method": ["RK45", "BDF"], "tolerance": {"values": [1, 2], "when": {"method": "BDF"}}}
    assert got(axes, method=solve, sel={"method": "BDF"})[2:] == ["BDF 1", "BDF 2"]
    assert somsweep.open("out").got.sel({"method": "BDF", "tolerance": 2}).item() == "BDF 2"
