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
from somsweep.engine import sampling
from somsweep.engine.labels import Named, as_value, in_order, plain
from somsweep.engine.methods import label_of
from somsweep.engine.plan import check_cells

_OPTIONS = ("replicate", "when")


@dataclass
class SpecAxis:
    """One dimension. It sets one parameter, or several that move together."""

    columns: dict[str, list[Any]]
    written: Any = None  # As plain data, for the record.
    together: bool = False
    rule: dict[str, Any] = field(default_factory=dict)  # Left for a problem to turn into labels.
    sampled: dict[str, dict[str, Any]] = field(default_factory=dict)  # Parameters' distributions.
    when: dict[str, Any] = field(default_factory=dict)  # Parameters' conditions.
    replicate: bool = False
    names: list[str] | None = None  # Its labels, if they were written beside its values.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def split_algorithms(axes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each algorithm's label with its name or function, and the other axes as written."""
    others = dict(axes)
    written = others.pop("algorithm" if "algorithm" in axes else "method", None)
    written = sorted(written, key=label_of) if isinstance(written, Set) else _as_list(written)
    if not written:
        raise InputError('it needs at least one method, such as algorithm = ["read"]')
    if isinstance(written, Mapping):
        return dict(written), others
    targets = written if isinstance(written, list) else [written]
    with located("algorithm"):
        refuse_repeats(labels := list(map(label_of, targets)))
    return dict(zip(labels, targets, strict=True)), others


def read_axis(name: str, written: Any, parameters: Set[str] = frozenset()) -> SpecAxis:
    """Any axis but ``algorithm``. ``parameters`` are those that the spec's functions name."""
    if not isinstance(written, Mapping):
        return SpecAxis({name: _values(written := _as_list(written))}, plain(written))
    table = {str(key): value for key, value in written.items()}
    if isinstance(table.get("sample"), Number | str):
        return _read_sampled({key: _as_list(value) for key, value in table.items()})
    # A list under one of these names is a parameter, of axes that move together.
    options = {key: table.pop(key) for key in _OPTIONS if not isinstance(table.get(key, []), list)}
    # A table names its labels if it can mean nothing else. Plain values could be mistyped options.
    is_of_one_parameter = name in parameters and parameters.isdisjoint(table) and len(table) > 1
    are_collections = not any(isinstance(value, str | Number) for value in table.values())
    if any(map(_is_object, table.values())) or (is_of_one_parameter and are_collections):
        table = {"values": table}
    table = {key: _as_list(value) for key, value in table.items()}
    axis = _read_table(name, table)
    axis.written = plain(table | options)
    axis.replicate = check_setting("replicate", options.get("replicate", False), bool)
    axis.when = dict.fromkeys(axis.columns, options["when"]) if "when" in options else {}
    return axis


def _read_table(name: str, table: dict[str, Any]) -> SpecAxis:
    match sorted(table):
        case ["values"] if isinstance(table["values"], Mapping):
            names = list(map(str, table["values"]))
            values = list(map(as_value, table["values"].values(), names))
            return SpecAxis({name: _values(values)}, names=names)
        case ["values"]:
            return SpecAxis({name: _values(table["values"])})
        case ["count"]:
            return SpecAxis({name: list(range(sampling.checked_count("count", table["count"])))})
        case ["count", "linspace" | "logspace" as spacing]:
            return SpecAxis({name: _spaced(spacing, table[spacing], table["count"])})
    for key in table.keys() & {"linspace", "logspace"}:
        raise InputError(f"write {{ {key} = [FIRST, LAST], count = N }}")
    if table.keys() & {"uniform", "log_uniform"} or any(
        isinstance(v, dict) for v in table.values()
    ):
        raise InputError(
            "a distribution belongs in a sampled axis: under [axes.trial], write sample = 64 and "
            "then each parameter, as in rate = { log_uniform = [1e-4, 1] }"
        )
    if not table or not all(isinstance(values, list) for values in table.values()):
        return SpecAxis({name: []}, rule=plain(table) or {"": None})
    if len(set(map(len, table.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in table.items())
        raise InputError(f"axes that move together need as many labels each, but {lengths}")
    return SpecAxis({key: _values(values) for key, values in table.items()}, together=True)


def _read_sampled(table: dict[str, Any]) -> SpecAxis:
    # A list or table under one of these names is a parameter.
    options = {
        key: table.pop(key)
        for key in sampling.OPTIONS
        if not isinstance(table.get(key, []), Mapping | list)
    }
    axis = SpecAxis({}, plain(options), together=True)
    units = sampling.unit_points(sorted(table), **axis.written)
    for name, written in table.items():
        with located(name):
            distribution = _distribution(written)
            axis.written[name] = sampling.described(distribution)
            if "when" in distribution:
                axis.when[name] = distribution.pop("when")
            axis.columns[name] = _values(sampling.quantiles(distribution, units[name]))
            axis.sampled[name] = sampling.described(distribution)
    return axis


def _distribution(written: Any) -> dict[str, Any]:
    """A sampled parameter's table, for which a bare list or a SciPy distribution may stand."""
    if isinstance(written, str | Number):
        raise InputError(
            f"a sampled axis has {', '.join(sampling.OPTIONS)} and parameters such as "
            "rate = { uniform = [0, 1] }; a fixed value goes under [settings]"
        )
    if isinstance(written, Mapping):
        return {key: _as_list(value) for key, value in written.items()}
    return {"choice" if isinstance(written, list) else "distribution": written}


def _spaced(spacing: str, ends: Any, count: Any) -> list[float]:
    """Evenly spaced numbers, found in decimal so that 0.3 is 0.3, and is again in a finer axis."""
    ends, count = sampling.checked_ends(spacing, ends), sampling.checked_count("count", count)
    (first, last), steps = (Decimal(str(end)) for end in ends), max(1, count - 1)
    if spacing == "linspace":
        return [float(first + (last - first) * step / steps) for step in range(count)]
    if min(ends) <= 0:
        raise InputError(f"logspace = {ends!r}: give values above 0, such as 1e-4, not exponents")
    return [float(first * (last / first) ** (Decimal(step) / steps)) for step in range(count)]


def _is_object(written: Any) -> bool:
    """Whether it is neither plain data nor a collection of labels, though it may be iterable."""
    is_data_frame = hasattr(written, "columns")
    if isinstance(written, Collection | Iterator) and not is_data_frame:
        return False
    return isinstance(as_value(written), Named)


def _as_list(written: Any) -> Any:
    """Any collection of labels as a list, with the labels themselves as they are."""
    if isinstance(written, str | Mapping) or not isinstance(written, Iterable):
        return written
    if isinstance(written, np.ndarray) and not written.ndim:
        return written[()]
    if isinstance(written, Sized):
        check_cells(len(written))
    return in_order(written) if isinstance(written, set | frozenset) else list(written)


def _values(written: Any) -> list[Any]:
    """A list of values, or one alone, with every object among them `Named`."""
    if isinstance(written, list) and not written:
        raise InputError("it needs at least one label")
    return list(map(as_value, written if isinstance(written, list) else [written]))


def refuse_repeats(labels: Sequence[Any]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"the label {Counter(labels).most_common(1)[0][0]!r} is repeated")
