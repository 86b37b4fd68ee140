"""From what cells return to columns for the log: one piece per variable of a batch."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from somsweep.engine.store.log import Record
from somsweep.protocol import Results, Table


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    NOT_APPLICABLE = 3  # In the log, and so for a cell: its method refused the input.
    DROPPED = 4  # Only in the cube: a pending cell of a setting that a race has ruled out.


class Layout(NamedTuple):
    """What the values of one piece share."""

    name: str
    dimensions: tuple[str, ...] = ()
    labels: tuple[tuple[Any, ...] | None, ...] = ()
    text: bool = False
    table: bool = False


# A plain number is keyed by its name alone, which keeps a million trivial cells cheap.
Values = dict[str | Layout, Any]


class Dependencies(NamedTuple):
    """The code, packages and files that a cell used, each with a digest of its state then."""

    id: int  # A hash of the rest; never 0, which stands for a cell that was not observed.
    digests: dict[str, str]
    includes: tuple["Dependencies", ...] = ()  # Parts that many cells share. They include none.

    def to_record(self) -> Record:
        includes = [part.id for part in self.includes]
        return {
            "kind": "dependencies",
            "id": self.id,
            "digests": self.digests,
            "includes": includes,
        }


class Outcome(NamedTuple):
    status: int
    seconds: float
    reason: str = ""
    values: Values = {}  # noqa: RUF012
    dependencies: Dependencies | None = None


def is_unfinished(status: Any) -> Any:
    """Where an array of statuses has a cell that the next run would compute."""
    return (status == Status.PENDING) | (status == Status.FAILED)


def kind_of(reason: str) -> str:
    """What the reasons of cells that went wrong in one way have in common."""
    return re.sub(r"\d+", "0", reason)


def standardise(results: Results, reserved: Collection[str]) -> Values:
    """Check one cell's results, and make each a number or an array that owns its memory."""
    values: Values = {}
    for name, value in results.items():
        _check_name(name, reserved)
        if type(value) is float:
            values[name] = value
        elif isinstance(value, int | float | np.floating | np.integer | np.bool_):
            values[name] = float(value)
        elif isinstance(value, Table):
            values.update(_columns(name, value))
        elif value is not None:
            layout, array = _array(name, value)
            for dimension in layout.dimensions:
                _check_name(dimension, reserved)
            values[layout] = array
    return values


def pack(cells: Sequence[Values]) -> list[Record]:
    gathered: dict[str | Layout, tuple[list[int], list[Any]]] = {}
    for row, values in enumerate(cells):
        for layout, value in values.items():
            if layout not in gathered:
                gathered[layout] = [], []
            rows, column = gathered[layout]
            rows.append(row)
            column.append(value)
    pieces = []
    for layout, (rows, column) in gathered.items():
        if isinstance(layout, str):
            layout, shapes, data = Layout(layout), np.empty((len(rows), 0)), np.array(column)
        else:
            shapes = np.array([array.shape for array in column])
            data = np.concatenate([array.ravel() for array in column])
        pieces.append(
            {
                "layout": layout,
                "rows": np.array(rows, np.int32),
                "shapes": shapes.astype(np.int64),
                "data": data.tolist() if layout.text else data,
            }
        )
    return pieces


def _check_name(name: object, reserved: Collection[str]) -> None:
    if name in reserved:
        raise ValueError(f"the result name {name!r} is taken by an axis or by somsweep; rename it")
    if not _is_name(name):
        raise ValueError(f"the result name {name!r} should be letters, digits, spaces and _ . + -")


@cache
def _is_name(name: object) -> bool:
    """Whether it can name a folder of the cube on every system."""
    return isinstance(name, str) and bool(re.fullmatch(r"(?!__)\w([\w .+-]*\w)?", name))


def _columns(name: str, table: Table) -> Iterator[tuple[Layout, np.ndarray]]:
    columns = {f"{name}_{key}": _storable(name, column) for key, column in table.columns.items()}
    if len({array.shape for array in columns.values()}) != 1 or any(
        array.ndim != 1 for array in columns.values()
    ):
        raise ValueError(f"the table {name!r} needs flat columns of one length")
    for column, array in columns.items():
        _check_name(column, ())
        yield Layout(column, (name,), (None,), array.dtype == object, table=True), array


def _array(name: str, value: Any) -> tuple[Layout, np.ndarray]:
    coordinates: Mapping[str, Any] = {}
    dimensions = None
    if hasattr(value, "to_xarray"):  # A pandas Series, without importing pandas.
        value = value.rename_axis(value.index.name or f"{name}_index").to_xarray()
    if hasattr(value, "dims"):
        dimensions, coordinates = value.dims, value.indexes
    elif _names_its_dimensions(value):
        dimensions, value = [value[0]] if isinstance(value[0], str) else value[0], value[1]
    array = _storable(name, value)
    if dimensions is None:
        dimensions = [f"{name}_dim_{number}" for number in range(array.ndim)]
    if len(set(dimensions)) != array.ndim or name in dimensions:
        raise ValueError(
            f"the result {name!r} needs {array.ndim} distinct names for its dimensions"
        )
    labels = tuple(_labels(coordinates[d]) if d in coordinates else None for d in dimensions)
    return Layout(name, tuple(dimensions), labels, array.dtype == object), array


def _names_its_dimensions(value: object) -> bool:
    match value:
        case tuple((str() | [str(), *_], array)):
            return np.ndim(array) > 0
    return False


def _labels(index: Any) -> tuple[Any, ...]:
    if not index.is_unique:
        raise ValueError(f"the labels of {index.name!r} repeat")
    return tuple(index.tolist() if index.dtype.kind in "biuf" else map(str, index))


def _storable(name: str, value: Any) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind in "biufc":
        return array
    if all(isinstance(item, str) for item in array.flat):
        return array.astype(object)
    raise TypeError(f"the result {name!r} is a {type(value).__name__}, not numbers or text")
