"""From what a method returns to values that the log can hold."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from somsweep.engine.packing import BYTES, TEXT, Encoded, Layout, Role, Values, encode_text
from somsweep.protocol import Results, Table

_NUMBERS = (int, float, np.floating, np.integer, np.bool_)
_WIDEST = {"f": np.dtype("<f8"), "c": np.dtype("<c16")}  # Zarr has no type for anything wider.


def standardise(results: Results, reserved: Collection[str]) -> Values:
    """Check one cell's results and copy them, so that the next cell cannot change them."""
    values: Values = {}
    for name, value in results.items():
        if type(value) in (float, int) and type(name) is str and name and name not in reserved:
            values[name] = float(value)
            continue
        for key, encoded in _encode(_checked_name(name, reserved), value, reserved):
            if "/" in (full := key if isinstance(key, str) else key.name) and full != name:
                _refuse_repeat(full, results)
            values[key] = encoded
    return values


def text_value(name: str, text: str, role: str = Role.ARRAY) -> tuple[Layout, Encoded]:
    return Layout(name, role, TEXT), (1, encode_text([text]))


def _encode(name: str, value: Any, reserved: Collection[str]) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, _NUMBERS):
        yield name, float(value)
    elif isinstance(value, str):
        yield text_value(name, value)
    elif isinstance(value, bytes | bytearray | PathLike):
        yield from _file(name, value)
    elif isinstance(value, Table):
        yield from _columns(name, value.columns)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _encode(f"{name}/{key}", item, reserved)
    elif hasattr(value, "columns") and hasattr(value, "reset_index"):  # Without importing pandas.
        yield from _columns(name, _frame_columns(name, value))
    elif value is not None:
        yield _array(name, value, reserved)


def _checked_name(name: object, reserved: Collection[str]) -> str:
    if isinstance(name, _NUMBERS):
        name = str(name)
    if not isinstance(name, str) or not name:
        raise ValueError(f"the result name {name!r} should be text")
    if name in reserved:
        raise ValueError(f"the result name {name!r} is taken by an axis or by somsweep; rename it")
    return name


def _refuse_repeat(name: str, results: Results) -> None:
    if name in results:
        raise ValueError(f"the result {name!r} is given twice: by that name, and in a mapping")


def _file(name: str, value: bytes | bytearray | PathLike[str]) -> Iterator[tuple[Layout, Encoded]]:
    """A file's content, and its name, which is what the cube shows of it."""
    if isinstance(value, PathLike):
        if not (path := Path(value)).is_file():
            hint = "a folder; pack it with shutil.make_archive" if path.is_dir() else "not a file"
            raise ValueError(f"the result {name!r} is {path}, which is {hint}")
        file_name, content = path.name, path.read_bytes()
    else:
        file_name, content = name, bytes(value)
    yield text_value(name, file_name)
    yield Layout(name, Role.FILE, BYTES), (1, content)


def _frame_columns(name: str, frame: Any) -> dict[str, Any]:
    """A DataFrame's columns, after those of its index unless that only counts the rows."""
    index = frame.index
    pairs = list(frame.items())
    if any(index.names) or not np.array_equal(index, np.arange(len(index))):
        default = "index" if index.nlevels == 1 else "level_{}"
        pairs[:0] = [
            (level or default.format(number), index.get_level_values(number).to_series())
            for number, level in enumerate(index.names)
            if level not in frame.columns
        ]
    columns = {
        "/".join(map(str, key)).strip("/") if isinstance(key, tuple) else str(key): _series(column)
        for key, column in pairs
    }
    if len(columns) < len(pairs):
        raise ValueError(f"the table {name!r} has two columns of the same name")
    return columns


def _series(column: Any) -> np.ndarray:
    """A column of pandas, whose missing values become NaN or empty text."""
    if str(column.dtype) == "category":
        column = column.astype(object)
    column = column.infer_objects()
    if column.dtype.kind in "biufc":
        gaps = column.dtype.kind in "biu" and column.hasnans
        return column.to_numpy(float, na_value=np.nan) if gaps else column.to_numpy()
    return np.array([str(item) for item in column.astype(object).where(column.notna(), "")], object)


def _columns(name: str, table: Mapping[str, Any]) -> Iterator[tuple[Layout, Encoded]]:
    columns = {str(key): _storable(name, column) for key, column in table.items()}
    shapes = {array.shape for array in columns.values()}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"the table {name!r} needs flat columns of one length")
    for column, array in columns.items():
        dtype, content = _content(array)
        yield Layout(column, Role.COLUMN, dtype, (name,), (), (None,)), (len(array), content)


def _array(name: str, value: Any, reserved: Collection[str]) -> tuple[Layout, Encoded]:
    indexes: Mapping[str, Any] = {}
    dimensions = None
    if hasattr(value, "to_xarray"):  # A pandas Series.
        dimensions = [value.index.name or f"{name}_index"]
        indexes, value = {dimensions[0]: value.index}, _series(value)
    elif hasattr(value, "dims"):
        dimensions, indexes = value.dims, value.indexes
    elif _names_its_dimensions(value):
        dimensions, value = [value[0]] if isinstance(value[0], str) else value[0], value[1]
    array = _storable(name, value)
    if dimensions is None:
        dimensions = [f"{name}_dim_{number}" for number in range(array.ndim)]
    if len(set(dimensions)) != array.ndim or name in dimensions:
        raise ValueError(
            f"the result {name!r} needs {array.ndim} distinct names for its dimensions"
        )
    labels = tuple(_labels(d, indexes[d]) if d in indexes else None for d in dimensions)
    names = tuple(_checked_name(dimension, reserved) for dimension in dimensions)
    dtype, content = _content(array)
    layout = Layout(name, Role.ARRAY, dtype, names, array.shape[1:], labels)
    return layout, (len(array) if array.ndim else 1, content)


def _names_its_dimensions(value: object) -> bool:
    match value:
        case tuple((str() | [str(), *_], array)):
            return np.ndim(array) > 0
    return False


def _labels(dimension: str, index: Any) -> tuple[Any, ...]:
    if not index.is_unique:
        raise ValueError(f"the labels of {dimension!r} repeat")
    return tuple(index.tolist() if index.dtype.kind in "biuf" else map(str, index))


def _storable(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind in "biufc":
        return array
    if all(isinstance(item, str) for item in array.flat):
        return array.astype(object)
    raise TypeError(f"the result {name!r} is a {type(value).__name__}, not numbers or text")


def _content(array: np.ndarray) -> tuple[str, bytes]:
    if array.dtype == object:
        return TEXT, encode_text(list(map(str, array.flat)))
    dtype = array.dtype.newbyteorder("<")
    if dtype.itemsize > _WIDEST.get(dtype.kind, dtype).itemsize:
        dtype = _WIDEST[dtype.kind]
    return dtype.str, array.astype(dtype, copy=False).tobytes()
