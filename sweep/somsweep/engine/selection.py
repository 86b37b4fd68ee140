"""Choosing labels along axes, as ``--sel AXIS=VALUES`` or as a mapping."""

from collections.abc import Collection, Container, Hashable, Mapping, Set
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from somcore.errors import InputError, suggest
from somcore.settings import MapSize, check_setting
from somsweep.engine.labels import as_text

# Per axis: a label, several labels, or text such as "8,10", "0..4" or "ecoli/*".
Selection = Mapping[str, Any]

_ROUNDINGS = (1e-12, 1e-7)


def axis_name(name: str, names: Container[Hashable] = ()) -> str:
    """``method`` means ``algorithm``, unless it is among the ``names`` of axes and parameters."""
    return "algorithm" if name == "method" and name not in names else name


def positions(
    axes: Mapping[str, Collection[Any]],
    selection: Selection,
    parameters: Mapping[str, Mapping[str, Collection[Any]]] | None = None,
) -> dict[str, list[int]]:
    """Where the selected labels lie along each selected axis, in the axis's order.

    ``parameters`` has, for axes that set several, each one's value at every label. Selecting by
    such a parameter selects along its axis.
    """
    columns = {
        name: (axis, values)
        for axis, labels in axes.items()
        for name, values in {axis: labels, **(parameters or {}).get(axis, {})}.items()
    }
    found: dict[str, list[int]] = {}
    for written, wanted in selection.items():
        if (name := axis_name(written, columns)) not in columns:
            raise InputError(f"there is no axis {written!r}; {suggest(written, columns)}")
        axis, values = columns[name]
        chosen = _positions_of(name, np.asarray(values).tolist(), wanted)
        found[axis] = sorted({*chosen} & {*found[axis]}) if axis in found else chosen
        if chosen and not found[axis]:
            raise InputError(f"no label of {axis} matches all that is selected")
    return found


def _positions_of(name: str, labels: list[Any], wanted: Any) -> list[int]:
    index = {label: position for position, label in enumerate(labels)}
    chosen: set[int] = set()
    is_listed = isinstance(wanted, list | tuple | Set)
    for value in wanted if is_listed else np.asarray(wanted, dtype=object).ravel():
        if isinstance(value, tuple) or not isinstance(value, Hashable) or value not in index:
            value = as_text(value)  # A function, say, stands for its name.
        for part in [value] if value in index else value.split(","):
            matches = [index[part]] if part in index else _matches(name, index, part)
            if not matches:
                hint = suggest(part, map(str, index))
                raise InputError(f"{name} has no label {part!r}; {hint}")
            chosen.update(matches)
    if len(index) == len(labels):
        return sorted(chosen)
    return [position for position, label in enumerate(labels) if index[label] in chosen]


def _matches(axis: str, index: Mapping[Any, int], text: str) -> list[int]:
    text = text.strip()
    with suppress(ValueError):
        if axis == "map_size" and (size := check_setting(axis, text, MapSize)) in index:
            return [index[size]]
    if text in index:
        return [index[text]]
    with suppress(ValueError, TypeError):
        low, _, high = text.partition("..")
        first, last = (int(end) if end.isdigit() else float(end) for end in (low, high or low))
        if not high and first in index:
            return [index[first]]
        for rounding in _ROUNDINGS:  # 0.3 means 0.1 + 0.2, and then a single-precision 0.3.
            least, most = first - abs(first) * rounding, last + abs(last) * rounding
            found = [
                position
                for label, position in index.items()
                if (least <= label <= most if isinstance(label, float) else first <= label <= last)
            ]
            if found:
                return found
        return []
    return [
        position
        for label, position in index.items()
        if fnmatchcase(str(label), text.title() if isinstance(label, bool) else text)
    ]
