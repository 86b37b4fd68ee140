"""The ``[axes]`` of a spec, each as the dimension it becomes and the parameters it sets."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somsweep.engine.plan import check_cells
from somsweep.engine.selection import axis_name


@dataclass
class Axis:
    """One dimension. It sets one parameter, or several that move together."""

    columns: dict[str, list[Any]]
    together: bool = False
    rule: dict[str, Any] = field(default_factory=dict)  # Left for a problem to turn into labels.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def labels(self) -> list[Any]:
        columns = {name: as_one_kind(values) for name, values in self.columns.items()}
        if not self.together:
            return next(iter(columns.values()))
        return [
            " ".join(f"{name}={value}" for name, value in zip(columns, row, strict=True))
            for row in zip(*columns.values(), strict=True)
        ]


def split_algorithms(axes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each algorithm's label with its name or function, and the other axes as written."""
    others = {axis_name(name): written for name, written in axes.items()}
    if len(others) < len(axes):
        raise InputError("give either algorithm or method, which mean the same")
    written = others.pop("algorithm", None)
    if not written:
        raise InputError('it needs at least one method, such as algorithm = ["read"]')
    if isinstance(written, Mapping):
        return dict(written), others
    targets = written if isinstance(written, list | tuple) else [written]
    labels = list(map(_label, targets))
    with located("algorithm"):
        refuse_repeats(labels)
    return dict(zip(labels, targets, strict=True)), others


def read_axis(name: str, written: Any) -> Axis:
    if isinstance(written, range):
        check_cells(len(written))
    written = plain(written)
    if not isinstance(written, dict):
        return Axis({name: _listed(written)})
    if list(written) == ["count"]:
        count = written["count"]
        if type(count) is not int or count < 1:
            raise InputError(f"count = {count!r}: it should be a whole number, 1 or more")
        check_cells(count)
        return Axis({name: list(range(count))})
    if not written or not all(isinstance(values, list) for values in written.values()):
        return Axis({name: []}, rule=written or {"": None})
    columns = {parameter: _listed(values) for parameter, values in written.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
        raise InputError(f"axes that move together need as many labels each, but {lengths}")
    return Axis(columns, together=True)


def refuse_repeats(labels: Sequence[Any]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"the label {Counter(labels).most_common(1)[0][0]!r} is repeated")


def plain(value: Any) -> Any:
    """A value from Python as the data that a spec file could have held."""
    match value:
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case float() if math.isnan(value):
            raise InputError("nan equals nothing, so it cannot identify a cell")
        case int() if abs(value) >= 2**63:
            raise InputError(f"{value} is too large; whole numbers end at 2**63 - 1")
        case str() | int() | float() | None:
            return value
        case range():
            return list(value)
        case list() | tuple():
            return [plain(item) for item in value]
        case Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case PathLike():
            return fspath(value)
    raise InputError(f"{value!r} should be a number, text, or a list or table of those")


def as_one_kind(values: list[Any]) -> list[Any]:
    """Values as the labels of a coordinate: all numbers, all true or false, or all text."""
    kinds = set(map(type, values))
    if kinds in ({int}, {float}, {bool}, {str}):
        return values
    if kinds == {int, float}:
        return list(map(float, values))
    return [value if isinstance(value, str) else json.dumps(value) for value in values]


def _label(target: Any) -> str:
    function = getattr(target, "func", target)  # A partial goes by its function's name.
    return (
        target if isinstance(target, str) else getattr(function, "__name__", type(target).__name__)
    )


def _listed(written: Any) -> list[Any]:
    if written == []:
        raise InputError("it needs at least one label")
    return written if isinstance(written, list) else [written]
