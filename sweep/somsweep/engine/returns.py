"""From what a method returns to values that the log can hold. `restoring` is the way back."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np

from somsweep.engine.exact_arrays import LARGEST_EXACT, Unstorable, exact_array, holding_kinds
from somsweep.engine.packing import BYTES, TEXT, Encoded, Form, Layout, Role, Values, encode_text
from somsweep.protocol import Results, Table

Entry = tuple[Layout, Encoded]
# The keys that lead to a value through nested mappings. Joined by "/", they are its name.
KeyPath = tuple[Any, ...]

_NUMPY_NUMBERS = {np.dtype(code).type for code in "?efd" + np.typecodes["AllInteger"]}
_PACK = {float: Struct("<d").pack, int: Struct("<q").pack, bool: Struct("?").pack}


def standardise(results: Results, reserved: Collection[str]) -> Values:
    """Check one cell's results and copy them, so that the next cell cannot change them."""
    values: Values = {}
    others = []
    for name, value in results.items():
        number = value if type(value) is float else _plain_number(value)
        if number is not None and type(name) is str and name and name not in reserved:
            values[name] = number
        else:
            others.append(name)
    if others:
        _Encoder(values, reserved).add(results, others)
    return values


def text_value(name: str, text: str, role: str = Role.ARRAY) -> Entry:
    """Text of our own, in which what is not Unicode may be replaced."""
    return Layout(name, role, TEXT), (1, encode_text([text.encode(errors="replace").decode()]))


def _plain_number(value: Any) -> float | None:
    """A flag or a number as Python's own, if a float holds it."""
    if type(value) in _NUMPY_NUMBERS:
        value = value.item()
    is_small = type(value) in (int, bool) and abs(value) <= LARGEST_EXACT
    return value if is_small or type(value) is float else None


def _single(path: KeyPath, value: Any) -> Entry | None:
    """A plain number or text, without the cost of making an array of it."""
    if type(value) is str and value.isascii():
        return _single_layout(_joined(path), path, ""), (1, encode_text([value]))
    if (number := _plain_number(value)) is None:
        return None
    like = type(number)(-1 if number < 0 else 1)
    return _single_layout(_joined(path), path, like), (1, _PACK[type(number)](number))


@lru_cache(4096, typed=True)
def _single_layout(name: str, path: KeyPath, like: Any) -> Layout:
    details = {"form": Form.SINGLE, "path": None if path == (name,) else path}
    return _entry(name, Role.ARRAY, exact_array(like, {}), (), (), details)[0]


class _Encoder:
    """Adds results to a cell's values, each under a name that nothing else has."""

    def __init__(self, values: Values, reserved: Collection[str]) -> None:
        self._values, self._reserved = values, reserved
        self._names = {key if isinstance(key, str) else key.name for key in values}

    def add(self, results: Results, keys: Sequence[Any]) -> None:
        leaves = list(_leaves(results, keys))
        names = [self._claim(_joined(path)) for path, _ in leaves]
        for name, (path, value) in zip(names, leaves, strict=True):
            if single := _single(path, value):
                self._values[single[0]] = single[1]
                continue
            details = {} if path == (name,) else {"path": path}
            try:
                self._values.update(self._encode(name, value, details))
            except Unstorable as error:
                raise ValueError(f"the result {name!r} {error}") from None

    def _claim(self, name: str) -> str:
        if self._checked(name) in self._names:
            raise ValueError(f"the result {name!r} is given twice: by that name, and in a mapping")
        self._names.add(name)
        return name

    def _checked(self, name: object) -> str:
        if not isinstance(name, str) or not name:
            raise ValueError(f"the result name {name!r} should be text")
        if name in self._reserved:
            raise ValueError(
                f"the result name {name!r} is taken by an axis or by somsweep; rename it"
            )
        return name

    def _encode(self, name: str, value: Any, details: dict[str, Any]) -> Iterator[Entry]:
        if isinstance(value, bytes | bytearray | PathLike):
            yield from _file(name, value, details)
        elif table := _as_table(value):
            yield from _columns(name, *table, details)
        elif value is None or _as_mapping(value) is not None:  # One without items.
            yield _nothing(name, details | {"form": Form.NONE if value is None else Form.MAPPING})
        elif hasattr(value, "dims") or hasattr(value, "to_xarray"):
            yield from self._labelled(name, value, details)
        elif _names_its_dimensions(value):
            dimensions = [value[0]] if isinstance(value[0], str) else value[0]
            yield self._array(name, value[1], details | {"form": Form.NAMED}, dimensions)
        else:
            is_list, is_array = isinstance(value, list | tuple | range), hasattr(value, "__len__")
            is_single = isinstance(value, str) or value is np.ma.masked or not is_array
            form = Form.SINGLE if is_single else Form.LIST if is_list else Form.ARRAY
            yield self._array(name, value, details | {"form": form})

    def _labelled(self, name: str, value: Any, details: dict[str, Any]) -> Iterator[Entry]:
        """A DataArray or a Series. Its coordinates that are no dimension's labels go beside it."""
        if hasattr(value, "to_xarray"):
            index, data = value.index, value
            dimensions = [index.name or f"{name}_index"]
            indexes, details = {dimensions[0]: index}, details | {"form": Form.SERIES}
            levels = _levels(index) if index.nlevels > 1 else {}
            beside: dict[Any, Any] = {key: (level, dimensions, {}) for key, level in levels.items()}
        else:
            dimensions, data, indexes = value.dims, value.data, getattr(value, "indexes", {})
            every = getattr(value, "coords", {})
            beside = {n: (c.data, c.dims, c.attrs) for n, c in every.items() if n not in dimensions}
            described = {n: c.attrs for n, c in every.items() if n in dimensions and c.attrs}
            details = details | {"form": Form.DATA_ARRAY, "label_attrs": described}
        stored = {}
        for key, (labels, along, attrs) in beside.items():
            of_labels = {"form": Form.COORDINATE, "attrs": attrs}
            # Results that have the same coordinate share it, as those of a Dataset do.
            layout, content = self._array(f"{name}/{key}", labels, of_labels, along, indexes)
            shared = layout._replace(name=str(key))
            if self._values.get(shared) == content:
                layout = shared
            elif shared.name in self._names or shared.name in self._reserved:
                self._claim(layout.name)
            else:
                layout = layout._replace(name=self._claim(shared.name))
            stored[str(key)] = layout.name
            yield layout, content
        details |= {"attrs": value.attrs, "coordinates": stored}
        yield self._array(name, data, details, dimensions, indexes)

    def _array(
        self,
        name: str,
        value: Any,
        details: dict[str, Any],
        dimensions: Sequence[Any] | None = None,
        indexes: Mapping[str, Any] = {},
    ) -> Entry:
        attrs = dict(details.get("attrs", {}))
        array = exact_array(value, attrs)
        if dimensions is None:
            dimensions = [f"{name}_dim_{number}" for number in range(array.ndim)]
        if len(set(dimensions)) != array.ndim or name in dimensions:
            raise Unstorable(f"needs {array.ndim} distinct names for its dimensions")
        names = tuple(self._checked(_joined((dimension,))) for dimension in dimensions)
        described = {n: dict(details.get("label_attrs", {}).get(n, {})) for n in names}
        labels = tuple(
            _labels(dimension, indexes[given], described[dimension]) if given in indexes else None
            for dimension, given in zip(names, dimensions, strict=True)
        )
        described = {dimension: found for dimension, found in described.items() if found}
        details = details | {"attrs": attrs, "label_attrs": described}
        return _entry(name, Role.ARRAY, array, names, labels, details)


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, dict | Mapping):  # Checking for the abstract type is slow.
        return value
    if is_dataclass(value) and not isinstance(value, type | Table):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def _leaves(mapping: Any, keys: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """The values under these keys, and under those of the mappings among them."""
    for key in keys:
        value = mapping[key]
        if hasattr(mapping, "data_vars"):  # A Dataset's attributes are true of each variable.
            value = value.assign_attrs(mapping.attrs | value.attrs)
        if inner := _as_mapping(value):
            yield from _leaves(inner, inner, (*path, key))
        else:
            yield (*path, key), value


def _joined(path: KeyPath) -> str:
    return "/".join(map(str, path))


def _nothing(name: str, details: dict[str, Any]) -> Entry:
    return Layout(name, Role.NOTHING, BYTES, details=_as_json(details)), (1, b"")


def _file(name: str, value: Any, details: dict[str, Any]) -> Iterator[Entry]:
    """A file's content, and its name, which is what the cube shows of it."""
    if isinstance(value, PathLike):
        if not (path := Path(value)).is_file():
            hint = "a folder; pack it with shutil.make_archive" if path.is_dir() else "not a file"
            raise Unstorable(f"is {path}, which is {hint}")
        file_name, content, form = path.name, path.read_bytes(), Form.PATH
    else:
        file_name, content, form = name, bytes(value), Form.BYTES
    yield text_value(name, file_name)
    yield Layout(name, Role.FILE, BYTES, details=_as_json(details | {"form": form})), (1, content)


def _as_table(value: Any) -> tuple[Form, list[tuple[Any, Any]], int] | None:
    """A table's form, its columns by their keys, and how many of the first are its index."""
    if isinstance(value, Table):
        return Form.TABLE, list(value.columns.items()), 0
    if hasattr(value, "reset_index") and hasattr(value, "iterrows"):  # A DataFrame.
        index = value.index
        only_counts = not any(index.names) and index.tolist() == list(range(len(index)))
        levels = {} if only_counts else _levels(index)
        pairs = [(key, _as_labels(at, {})) for key, at in levels.items() if key not in value]
        return Form.FRAME, [*pairs, *value.items()], len(pairs)
    if hasattr(type(value), "columns"):  # A table of Arrow or Polars.
        keys = getattr(value, "column_names", value.columns)
        return Form.TABLE, [(key, value[key]) for key in keys], 0
    if isinstance(value, np.ndarray) and value.dtype.names:
        return Form.TABLE, [(key, value[key]) for key in value.dtype.names], 0
    if isinstance(value, list | tuple) and value and all(map(_is_record, value)):
        rows = [dict(_leaves(row, row)) for row in map(_as_mapping, value)]
        paths = dict.fromkeys(path for row in rows for path in row)
        return Form.RECORDS, [(path, [row.get(path) for row in rows]) for path in paths], 0
    return None


def _is_record(item: Any) -> bool:
    return _as_mapping(item) is not None


def _columns(
    name: str, form: Form, pairs: list[tuple[Any, Any]], levels: int, details: dict[str, Any]
) -> Iterator[Entry]:
    names = [_joined(key).strip("/") if isinstance(key, tuple) else str(key) for key, _ in pairs]
    if len(set(names)) < len(names):
        raise Unstorable("has two columns of the same name")
    if not pairs:
        yield _nothing(name, details | {"form": form})
    lengths = set()
    for position, (column, (key, values)) in enumerate(zip(names, pairs, strict=True)):
        attrs: dict[str, Any] = {}
        try:
            array = exact_array(values, attrs)
        except Unstorable as error:
            raise Unstorable(f"has a column {column!r} that {error}") from None
        lengths.add(array.shape[:1])
        if array.ndim != 1 or len(lengths) > 1:
            raise Unstorable(f"needs flat columns of one length, unlike {column!r}")
        place = {"form": form, "attrs": attrs, "position": position, "is_index": position < levels}
        place |= {} if key == column else {"path_in_row": key}
        yield _entry(column, Role.COLUMN, array, (name,), (None,), details | place)


def _levels(index: Any) -> dict[Any, Any]:
    default = "index" if index.nlevels == 1 else "level_{}"
    return {
        name or default.format(number): index.get_level_values(number)
        for number, name in enumerate(index.names)
    }


def _as_labels(index: Any, attrs: dict[str, Any]) -> Any:
    """Labels only name things, so those of a type that a cube lacks, or of mixed ones, are text."""
    try:
        if exact_array(index, attrs).dtype.kind != "c":
            return index
    except Unstorable:
        pass
    return list(map(str, index))


def _labels(dimension: str, index: Any, attrs: dict[str, Any]) -> tuple[Any, ...]:
    array = exact_array(_as_labels(index, attrs), attrs)
    labels = tuple(array if array.dtype.kind in "Mm" else array.tolist())
    if not index.is_unique or len(set(labels)) < len(labels):
        raise Unstorable(f"has labels that repeat along {dimension!r}")
    return labels


def _names_its_dimensions(value: object) -> bool:
    match value:
        case tuple((str() | [str(), *_], array)):
            return isinstance(array, list | tuple | range) or np.ndim(array) > 0
    return False


def _entry(
    name: str,
    role: Role,
    array: np.ndarray,
    dimensions: tuple[str, ...],
    labels: tuple[Any, ...],
    details: dict[str, Any],
) -> Entry:
    try:
        if array.dtype == object:
            dtype, content = TEXT, encode_text(array.ravel().tolist())
        else:
            dtype = array.dtype.newbyteorder("<").str
            content = array.astype(dtype, copy=False).tobytes()
    except UnicodeEncodeError:
        raise Unstorable("has text that is not Unicode; return it as bytes") from None
    kinds, text = holding_kinds(array), _as_json(details)
    layout = Layout(name, role, dtype, dimensions, array.shape[1:], labels, kinds, text)
    return layout, (len(array) if array.ndim else 1, content)


def _as_json(details: dict[str, Any]) -> str:
    try:
        return _encode_json({key: part for key, part in details.items() if part})
    except (TypeError, ValueError) as error:
        raise Unstorable(f"has attributes that are not JSON: {error}") from None


def _plain_attribute(value: Any) -> Any:
    is_numpy = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU"
    return value.tolist() if is_numpy else str(value)


_encode_json = json.JSONEncoder(default=_plain_attribute).encode
