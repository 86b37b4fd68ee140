"""The ``[axes]`` of a spec, each as the dimension it becomes and the parameters it sets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somsweep.engine.plan import check_cells
from somsweep.engine.planning.values import in_order, plain
from somsweep.engine.selection import axis_name


@dataclass
class Axis:
    """One dimension. It sets one parameter, or several that move together."""

    columns: dict[str, list[Any]]
    together: bool = False
    rule: dict[str, Any] = field(default_factory=dict)  # Left for a problem to turn into labels.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def split_algorithms(axes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each algorithm's label with its name or function, and the other axes as written."""
    others = {axis_name(name): written for name, written in axes.items()}
    if len(others) < len(axes):
        raise InputError("give either algorithm or method, which mean the same")
    written = others.pop("algorithm", None)
    written = _as_list(written) if not isinstance(written, Set) else sorted(written, key=_label)
    if not written:
        raise InputError('it needs at least one method, such as algorithm = ["read"]')
    if isinstance(written, Mapping):
        return dict(written), others
    targets = written if isinstance(written, list) else [written]
    labels = list(map(_label, targets))
    with located("algorithm"):
        refuse_repeats(labels)
    return dict(zip(labels, targets, strict=True)), others


def read_axes(written: dict[str, Any]) -> dict[str, Axis]:
    """Each axis but ``algorithm``. Collections in ``written`` become lists, for the record."""
    axes = {}
    for name, labels in written.items():
        with located(name):
            if isinstance(labels, Mapping):
                written[name] = {str(key): _as_list(values) for key, values in labels.items()}
            else:
                written[name] = _as_list(labels)
            plain(written[name])  # Refuses what cannot identify a cell.
            axes[name] = read_axis(name, written[name])
    return axes


def read_axis(name: str, written: Any) -> Axis:
    if not isinstance(written, dict):
        return Axis({name: _listed(written)})
    if list(written) == ["count"]:
        count = plain(written["count"])
        if type(count) is not int or count < 1:
            raise InputError(f"count = {count!r}: it should be a whole number, 1 or more")
        check_cells(count)
        return Axis({name: list(range(count))})
    if not written or not all(isinstance(values, list) for values in written.values()):
        return Axis({name: []}, rule=plain(written) or {"": None})
    columns = {parameter: _listed(values) for parameter, values in written.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
        raise InputError(f"axes that move together need as many labels each, but {lengths}")
    return Axis(columns, together=True)


def refuse_repeats(labels: Sequence[Any]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"the label {Counter(labels).most_common(1)[0][0]!r} is repeated")


def _label(target: Any) -> str:
    function = getattr(target, "func", target)  # A partial goes by its function's name.
    return (
        target if isinstance(target, str) else getattr(function, "__name__", type(target).__name__)
    )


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
