"""``when``: parameters that are passed only at some values of others."""

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somsweep.engine.axes import SpecAxis
from somsweep.engine.methods import REQUIRED
from somsweep.engine.parameters import BoundMethod
from somsweep.engine.plan import Plan
from somsweep.engine.selection import axis_name


def add_conditions(
    plan: Plan, axes: Mapping[str, SpecAxis], methods: Mapping[str, BoundMethod]
) -> None:
    """Give a plan its ``conditions``, and its methods what they have in a parameter's absence."""
    written = {name: when for axis in axes.values() for name, when in axis.when.items()}
    for name, when in written.items():
        if not isinstance(when, Mapping) or not when:
            raise InputError(f'{name}: `when` should be a table, as in when = {{ kernel = "rbf" }}')
    try:
        order = [name for name in TopologicalSorter(written).static_order() if name in written]
    except CycleError as error:
        names = " and ".join(error.args[1][1:])
        raise InputError(f"the conditions of {names} are circular") from None
    for name in order:
        with located(name), located("when"):
            plan.conditions[name] = _resolved(plan, written[name])
        for method in methods.values():
            with located(name):
                _bind(plan, name, method)
        axis, labels = plan.labels_of(name)
        if (passed := plan.where_passed(name).get(axis)) is not None:
            plan.companions[axis][name] = _blanked(labels, passed.tolist())


def _resolved(plan: Plan, when: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values that each named parameter must have, with that parameter's own conditions."""
    resolved: dict[str, list[Any]] = {}
    for written, wanted in when.items():
        other = axis_name(written, {*plan.axes, *chain(*plan.companions.values())})
        ((axis, positions),) = plan.positions({other: wanted}).items()
        distribution = plan.sampled.get(axis, {}).get(other, ["choice"])
        if axis == plan.repeats or other in plan.sampled or "choice" not in distribution:
            raise InputError(f"{other} is sampled or repeated; name a choice or an ordinary axis")
        labels = plan.labels_of(other)[1]
        values = list(dict.fromkeys(labels[position] for position in positions))
        for name, allowed in {other: values, **plan.conditions.get(other, {})}.items():
            resolved[name] = [value for value in resolved.get(name, allowed) if value in allowed]
    return resolved


def _bind(plan: Plan, name: str, method: BoundMethod) -> None:
    planned = plan.methods[method.label]
    if not any(name in columns for columns in method.axes.values()):
        return
    if name in method.method.problem_parameters or plan.labels_of(name)[0] == plan.repeats:
        raise InputError("every cell needs it, so it cannot have a `when`")
    passed = plan.where_passed(name)
    if method.label in plan.conditions[name].get("algorithm", [method.label]):
        for axis in passed.keys() - {"algorithm", *planned.axes}:
            raise InputError(
                f"{method.label} takes it, but does not vary along {axis}, which its `when` names; "
                "add the algorithms that it is meant for to that `when`"
            )
        if all(np.all(mask) for axis, mask in passed.items() if axis != "algorithm"):
            return
    if (default := method.parameters[name].default) is not REQUIRED:
        planned.defaults[name] = method.identity(name, default, typed=planned.typed)
    elif name in method.method.keywords or method.method.declaration.settings:
        raise InputError(
            f"it is passed only when its condition holds, so give it a default in {method.label}, "
            f"such as {name}=None"
        )


def _blanked(labels: list[Any], passed: list[bool]) -> list[Any]:
    """A coordinate with NaN, or empty text, at the points that lack its parameter."""
    if all(passed):
        return labels
    numbers = type(labels[0]) in (int, float)
    kind, blank = (float, math.nan) if numbers else (str, "")
    return [kind(label) if given else blank for label, given in zip(labels, passed, strict=True)]
