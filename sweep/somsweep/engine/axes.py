"""The ``[axes]`` of a spec, each as the dimension it becomes and the parameters it sets."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somcore.settings import check_setting
from somsweep.engine.labels import Named, as_value, in_order, plain
from somsweep.engine.methods import label_of
from somsweep.engine.plan import check_cells
from somsweep.engine.sampling import OPTIONS, checked_count, checked_ends, described, sample

_OPTIONS = ("replicate", "when")
_RANGES = {"uniform", "log_uniform"}


@dataclass
class Axis:
    """One dimension. It sets one parameter, or several that move together."""

    columns: dict[str, list[Any]]
    together: bool = False
    rule: dict[str, Any] = field(default_factory=dict)  # Left for a problem to turn into labels.
    sampled: dict[str, dict[str, Any]] = field(default_factory=dict)  # Parameters' distributions.
    when: dict[str, dict[str, Any]] = field(default_factory=dict)  # Parameters' conditions.
    replicate: bool = False
    names: list[str] | None = None  # Its labels, if they were written beside its values.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def split_algorithms(axes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each algorithm's label with its name or function, and the other axes as written."""
    others = dict(axes)
    written = others.pop("algorithm" if "algorithm" in axes else "method", None)
    written = _as_list(written) if not isinstance(written, Set) else sorted(written, key=label_of)
    if not written:
        raise InputError('it needs at least one method, such as algorithm = ["read"]')
    if isinstance(written, Mapping):
        return dict(written), others
    targets = written if isinstance(written, list) else [written]
    labels = list(map(label_of, targets))
    with located("algorithm"):
        refuse_repeats(labels)
    return dict(zip(labels, targets, strict=True)), others


def read_axes(written: dict[str, Any]) -> dict[str, Axis]:
    """Each axis but ``algorithm``. Collections in ``written`` become lists, for the record."""
    axes = {}
    for name, labels in written.items():
        with located(name):
            if isinstance(labels, Mapping) and isinstance(labels.get("sample"), Number | str):
                axes[name], written[name] = _read_sampled(labels)
            else:
                written[name] = (
                    _as_table(labels) if isinstance(labels, Mapping) else _as_values(labels)
                )
                axes[name] = read_axis(name, written[name])
    return axes


def _as_table(written: Mapping[str, Any]) -> dict[str, Any]:
    """A table that holds an object is short for one that has it under ``values``."""
    table = {str(key): value for key, value in written.items()}
    if any(map(_is_object, table.values())):
        table = {key: table.pop(key) for key in _OPTIONS if key in table} | {"values": table}
    if isinstance(named := table.get("values"), Mapping):
        table["values"] = {str(name): as_value(value, str(name)) for name, value in named.items()}
    return {key: _as_values(value) for key, value in table.items()}


def _is_object(written: Any) -> bool:
    """Whether it is neither plain data nor a collection of labels, though it may be iterable."""
    is_data_frame = hasattr(written, "columns")
    if isinstance(written, Collection | Iterator) and not is_data_frame:
        return False
    return isinstance(as_value(written, "any"), Named)


def _as_values(written: Any) -> Any:
    """One value or a collection of them, refusing what cannot identify a cell."""
    listed = _as_list(written)
    return list(map(as_value, listed)) if isinstance(listed, list) else as_value(listed)


def repeats_axis(axes: Mapping[str, Axis]) -> str:
    declared = [name for name, axis in axes.items() if axis.replicate]
    if len(declared) > 1:
        raise InputError(f"only one axis can be the repeats, but {' and '.join(declared)} say so")
    return declared[0] if declared else "seed"


def _read_sampled(written: Mapping[str, Any]) -> tuple[Axis, dict[str, Any]]:
    """The axis, and how it was written, as plain data."""
    written = {str(key): _as_list(values) for key, values in written.items()}
    options = {key: written[key] for key in OPTIONS if not _is_table(written.get(key, []))}
    distributions, conditions = {}, {}
    for name in (name for name in written if name not in options):
        table = written[name]
        if isinstance(table, str | int | float):
            raise InputError(
                f"{name} = {table!r}: a sampled axis has {', '.join(OPTIONS)} and parameters such "
                "as rate = { uniform = [0, 1] }; a fixed value goes under [settings]"
            )
        if not isinstance(table, Mapping):
            table = {"choice" if isinstance(table, list) else "distribution": table}
        distributions[name] = {
            key: given if key == "distribution" else _as_values(given)
            for key, given in table.items()
            if key != "when"
        }
        if "when" in table:
            conditions[name] = _condition(table["when"])
    columns = sample(options, distributions)
    sampled = {name: described(table) for name, table in distributions.items()}
    tables = {
        name: table | ({"when": conditions[name]} if name in conditions else {})
        for name, table in sampled.items()
    }
    return Axis(columns, together=True, sampled=sampled, when=conditions), options | tables


def _is_table(written: Any) -> bool:
    return isinstance(written, Mapping | list)


def _condition(written: Any) -> dict[str, Any]:
    if not isinstance(written, Mapping) or not written:
        raise InputError('`when` should be a table, such as when = { kernel = "rbf" }')
    return plain(written)


def read_axis(name: str, written: Any) -> Axis:
    if not isinstance(written, dict):
        return Axis({name: _listed(written)})
    written = dict(written)
    # A list under one of these names is a parameter, of axes that move together.
    options = {
        key: written.pop(key) for key in _OPTIONS if not isinstance(written.get(key, []), list)
    }
    axis = _read_labels(name, written)
    axis.replicate = check_setting("replicate", options.get("replicate", False), bool)
    if "when" in options:
        axis.when = dict.fromkeys(axis.columns, _condition(options["when"]))
    return axis


def _read_labels(name: str, written: dict[str, Any]) -> Axis:
    if list(written) == ["values"]:
        if isinstance(named := written["values"], Mapping):
            return Axis({name: _listed(list(named.values()))}, names=list(named))
        return Axis({name: _listed(written["values"])})
    if any(isinstance(table, Mapping) for table in written.values()) or written.keys() & _RANGES:
        raise InputError(
            "a distribution belongs in a sampled axis: under [axes.trial], write sample = 64 and "
            "then each parameter, as in rate = { log_uniform = [1e-4, 1] }"
        )
    if list(written) == ["count"]:
        return Axis({name: list(range(checked_count("count", written["count"])))})
    for spacing in written.keys() & {"linspace", "logspace"}:
        if written.keys() != {spacing, "count"}:
            raise InputError(f"write {{ {spacing} = [FIRST, LAST], count = N }}")
        ends, count = (
            checked_ends(spacing, written[spacing]),
            checked_count("count", written["count"]),
        )
        return Axis({name: _spaced(spacing, ends, count)})
    if not written or not all(isinstance(values, list) for values in written.values()):
        return Axis({name: []}, rule=plain(written) or {"": None})
    columns = {parameter: _listed(values) for parameter, values in written.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
        raise InputError(f"axes that move together need as many labels each, but {lengths}")
    return Axis(columns, together=True)


def _spaced(spacing: str, ends: list[float], count: int) -> list[float]:
    """Evenly spaced numbers, found in decimal so that 0.3 is 0.3, and is again in a finer axis."""
    (first, last), steps = (Decimal(str(end)) for end in ends), max(1, count - 1)
    if spacing == "linspace":
        return [float(first + (last - first) * step / steps) for step in range(count)]
    if min(ends) <= 0:
        raise InputError(f"logspace = {ends!r}: give values above 0, such as 1e-4, not exponents")
    return [float(first * (last / first) ** (Decimal(step) / steps)) for step in range(count)]


def refuse_repeats(labels: Sequence[Any]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"the label {Counter(labels).most_common(1)[0][0]!r} is repeated")


def _as_list(written: Any) -> Any:
    """Any collection of labels as a list, with the labels themselves as they are."""
    if isinstance(written, str | Mapping) or not isinstance(written, Iterable):
        return written
    if isinstance(written, np.ndarray) and not written.ndim:
        return written[()]
    if isinstance(written, Sized):
        check_cells(len(written))
    return in_order(written) if isinstance(written, set | frozenset) else list(written)


def _listed(written: Any) -> list[Any]:
    if isinstance(written, list) and not written:
        raise InputError("it needs at least one label")
    return written if isinstance(written, list) else [written]
