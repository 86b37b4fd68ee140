"""The labels of each axis: those that a rule stands for, and how the cube spells them."""

from collections.abc import Mapping
from typing import Any

from somcore.errors import InputError, located
from somsweep.engine.plan import Columns
from somsweep.engine.planning.axes import Axis, refuse_repeats
from somsweep.engine.planning.datasets import Loaded
from somsweep.engine.planning.parameters import BoundMethod
from somsweep.engine.planning.values import as_labels


def apply_rules(
    axes: Mapping[str, Axis],
    methods: Mapping[str, BoundMethod],
    datasets: Mapping[str, Mapping[str, Loaded]],
) -> dict[str, list[list[Any]]]:
    """Give each axis with a rule the union of its datasets' labels. Return each dataset's."""
    allowed: dict[str, list[list[Any]]] = {}
    for name, axis in axes.items():
        if not axis.rule:
            continue
        takers = (bound.method for bound in methods.values() if name in bound.parameters)
        method = next((m for m in takers if m.declaration.problem != "plain"), None)
        if method is None:
            raise InputError(f"[axes]: {name}: write a list of labels, or {{ count = N }}")
        allowed[name] = []
        for dataset, loaded in datasets.items():
            with located(f"dataset {dataset}"):
                data = loaded[method.declaration.problem].data
                allowed[name].append(list(method.problem.labels(name, axis.rule, data)))
        axis.columns[name] = sorted({label for labels in allowed[name] for label in labels})
    return allowed


def label_axes(
    axes: Mapping[str, Axis], methods: Mapping[str, BoundMethod]
) -> tuple[dict[str, list[Any]], Columns]:
    """Each axis's labels, and those of each parameter of the axes that set several."""
    labels: dict[str, list[Any]] = {}
    companions: Columns = {}
    for name, axis in axes.items():
        columns = {
            parameter: as_labels(_spelt(name, parameter, values, methods))
            for parameter, values in axis.columns.items()
        }
        if axis.sampled:
            companions[name], labels[name] = columns, list(range(len(axis)))
        elif axis.together:
            companions[name] = columns
            labels[name] = [
                " ".join(f"{key}={value}" for key, value in zip(columns, row, strict=True))
                for row in zip(*columns.values(), strict=True)
            ]
        else:
            labels[name] = columns[name]
        with located("[axes]"), located(name):
            refuse_repeats(labels[name])
    return labels, companions


def _spelt(
    axis: str, name: str, values: list[Any], methods: Mapping[str, BoundMethod]
) -> list[Any]:
    """Values as the first method with an opinion spells them: 10X10 as 10x10."""
    for method in methods.values():
        checked = method.axes.get(axis, {}).get(name, values)
        if checked is not values and set(map(type, checked)) <= {int, float, str}:
            return checked
    return values
