"""Which cells a method's ``needs`` add to a plan, and what identifies them."""

from functools import partial

import numpy as np
import pytest

import somsweep
from somsweep.engine.prepare import prepare
from support.sweeping import write


def train(*, rate=1, seed=0, epochs=5):
    return {"loss": rate}


@somsweep.method(needs={"model": train})
def evaluate(*, model, cutoff=0, rate=1):
    return {"score": cutoff}


@somsweep.method(needs={"scores": evaluate})
def summarise(*, scores):
    return {"best": 1}


AXES = {"rate": [1, 2], "seed": [0, 1, 2], "cutoff": [5, 6]}


def plan_of(algorithm, axes=AXES, **sections):
    return prepare({"axes": {"algorithm": algorithm, **axes}, **sections}, {}).plan


def cells_of(plan, label):
    return np.flatnonzero(
        plan.along("algorithm", plan.cells.places) == list(plan.methods).index(label)
    )


def keys_of(plan, label):
    return set(plan.cells.keys[cells_of(plan, label)].tolist())


def counts(plan):
    return {label: len(cells_of(plan, label)) for label in plan.methods}


def test_chained_stages_follow_the_named_methods_and_lend_their_axes():
    plan = plan_of([summarise])
    assert list(counts(plan).items()) == [("summarise", 12), ("evaluate", 12), ("train", 6)]
    assert [method.only_stage for method in plan.methods.values()] == [False, True, True]
    assert plan.spec["axes"]["algorithm"] == ["summarise"]
    cells = cells_of(plan, "evaluate")
    for cell, stage in zip(cells, plan.needed(cells)["model"], strict=True):
        name = plan.name(plan.cells.places[cell]).replace("evaluate", "train")
        assert plan.name(plan.cells.places[stage]) == name.partition(" cutoff")[0]


def test_a_stage_has_the_cells_that_it_has_alone():
    alone = plan_of([train], {"rate": [1, 2], "seed": [0, 1, 2]})
    assert keys_of(plan_of([evaluate]), "train") == keys_of(alone, "train")
    named = plan_of({"fit": train, "evaluate": evaluate})
    assert counts(named) == {"fit": 6, "evaluate": 12}
    assert named.methods["evaluate"].needs == {"model": "fit"}


def test_a_key_covers_the_stages_and_tells_their_settings_from_its_own():
    def keys(**settings):
        return keys_of(plan_of([summarise], {}, settings=settings), "summarise")

    assert keys() == keys(epochs=5)
    assert keys() != keys(epochs=6)
    assert keys(train={"rate": 2}, evaluate={"rate": 3}) != keys(
        train={"rate": 3}, evaluate={"rate": 2}
    )


@pytest.mark.parametrize(
    ("algorithm", "exclusion", "expected"),
    [
        ([evaluate], {"algorithm": "evaluate", "rate": 1}, {"evaluate": 6, "train": 3}),
        ([evaluate], {"algorithm": "evaluate", "cutoff": 5}, {"evaluate": 6, "train": 6}),
        ([evaluate], {"algorithm": "train", "seed": 0}, {"evaluate": 8, "train": 4}),
        ([evaluate, train], {"algorithm": "evaluate", "rate": 1}, {"evaluate": 6, "train": 6}),
        (
            [summarise],
            {"algorithm": "summarise", "seed": 0},
            {"summarise": 8, "evaluate": 8, "train": 4},
        ),
    ],
)
def test_exclusions_reach_both_ways(algorithm, exclusion, expected):
    assert counts(plan_of(algorithm, exclude=[exclusion])) == expected


def test_stages_of_a_named_function_are_named_too(here):
    write("a.fa", ">a\nACGTACGTAGCTAGCTAGCATCGATCGAT\n")
    write(
        "steps.py",
        """
        import somsweep

        def train(*, rate): ...

        @somsweep.method(needs={"model": train, "found": "read"})
        def score(*, model, found): ...
        """,
    )
    plan = plan_of(
        "steps:score", {"rate": [1, 2], "k": [6, 7, 8]}, datasets={"a": {"sequences": "a.fa"}}
    )
    assert counts(plan) == {"steps:score": 6, "steps:train": 2, "read": 3}


def needing(**needs):
    return somsweep.method(needs=needs)(lambda *, model=None, other=None: {})


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ({"a": needing(model="b"), "b": needing(model="a")}, "cycle: a needs b needs a"),
        ([needing(modle=train)], "needs 'modle': the function should have a keyword parameter"),
        ([needing(model="raed")], "unknown method 'raed'"),
        ([needing(model=train, other=partial(train, rate=2))], "two functions are called train"),
        ({"a": train, "b": train, "c": evaluate}, "both a and b"),
    ],
)
def test_refused(algorithm, message):
    with pytest.raises(somsweep.InputError, match=message):
        plan_of(algorithm, {})


def test_a_needed_parameter_is_no_setting():
    with pytest.raises(somsweep.InputError, match="no method takes 'model'"):
        plan_of([evaluate], settings={"model": 1})
