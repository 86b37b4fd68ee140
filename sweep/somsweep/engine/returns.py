"""From what a method returns to values that the log can hold. `restoring` is the way back.

Each result becomes arrays, which are all that the cube needs. How it was returned, as a list or in
a nested mapping for example, is noted apart from them, in one `Role.FORMS` layout for the cell.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from somsweep.engine.exact_arrays import LARGEST_EXACT, Unstorable, exact_array, holding_kinds
from somsweep.engine.packing import BYTES, TEXT, Encoded, Form, Layout, Role, Values, encode_text
from somsweep.protocol import Results, Table

Entry = tuple[Layout, Encoded]
# The keys that lead to a value through nested mappings. Joined by "/", they are its name.
KeyPath = tuple[Any, ...]
# A result's ``form`` and what that needs, and its ``path``. A plain array or number has neither.
How = dict[str, Any]

_NUMPY_NUMBERS = {np.dtype(code).type for code in "?efd" + np.typecodes["AllInteger"]}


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
        _Encoder(values, reserved).add(list(_leaves(results, others)))
    return values


def text_value(name: str, text: str, role: str = Role.ARRAY) -> Values:
    """Text of our own, in which what is not Unicode may be replaced."""
    return {Layout(name, role, TEXT): (1, encode_text([text.encode(errors="replace").decode()]))}


def _plain_number(value: Any) -> float | None:
    """A flag or a number as Python's own, if a float holds it."""
    if type(value) in _NUMPY_NUMBERS:
        value = value.item()
    is_small = type(value) in (int, bool) and abs(value) <= LARGEST_EXACT
    return value if is_small or type(value) is float else None


class _Encoder:
    """Adds results to a cell's values, each under a name that nothing else has."""

    def __init__(self, values: Values, reserved: Collection[str]) -> None:
        self._values, self._reserved, self._names = values, reserved, set(values)

    def add(self, leaves: list[tuple[KeyPath, Any]]) -> None:
        names, forms = [self._claim(_joined(path)) for path, _ in leaves], {}
        for name, (path, value) in zip(names, leaves, strict=True):
            try:
                how = self._add(name, value)
            except Unstorable as error:
                raise ValueError(f"the result {name!r} {error}") from None
            if how := how if path == (name,) else how | {"path": path}:
                forms[name] = how
        if forms:
            self._values[Layout("", Role.FORMS, BYTES, details=_encode_json(forms))] = 1, b""

    def _claim(self, name: str) -> str:
        if self._checked(name) in self._names:
            raise ValueError(f"the result {name!r} is given twice: by that name, and in a mapping")
        self._names.add(name)
        return name

    def _checked(self, name: str) -> str:
        if not name or name in self._reserved:
            why = "taken by an axis or by somsweep" if name else "empty"
            raise ValueError(f"the result name {name!r} is {why}; rename it")
        return name

    def _add(self, name: str, value: Any) -> How:
        if (number := _plain_number(value)) is not None:
            self._values[name] = number
        elif type(value) is str and value.isascii():  # Spared the cost of becoming an array.
            self._values |= text_value(name, value)
        elif isinstance(value, bytes | bytearray | PathLike):
            return self._add_file(name, value)
        elif table := _as_table(value):
            return self._add_table(name, *table)
        elif value is None or _as_mapping(value) is not None:  # One without items.
            return {"form": Form.NONE if value is None else Form.MAPPING}
        elif hasattr(value, "dims") or hasattr(value, "to_xarray"):
            return self._add_labelled(name, value)
        elif _names_its_dimensions(value):
            dimensions = [value[0]] if isinstance(value[0], str) else value[0]
            self._values.update([self._array(name, value[1], dimensions)])
            return {"form": Form.NAMED}
        else:
            self._values.update([self._array(name, value)])
            return {"form": Form.LIST} if isinstance(value, list | tuple | range) else {}
        return {}

    def _add_file(self, name: str, value: Any) -> How:
        """A file's content, and its name, which is what the cube shows of it."""
        if not isinstance(value, PathLike):
            file_name, content, form = name, bytes(value), Form.BYTES
        elif (path := Path(value)).is_file():
            file_name, content, form = path.name, path.read_bytes(), Form.PATH
        else:
            hint = "a folder; pack it with shutil.make_archive" if path.is_dir() else "not a file"
            raise Unstorable(f"is {path}, which is {hint}")
        self._values |= text_value(name, file_name) | {Layout(name, Role.FILE, BYTES): (1, content)}
        return {"form": form}

    def _add_table(self, name: str, how: How, columns: list[tuple[Any, Any]]) -> How:
        keys, lengths = {}, set()
        for key, values in columns:
            column = _joined(key).strip("/") if isinstance(key, tuple) else str(key)
            if column in keys:
                raise Unstorable("has two columns of the same name")
            keys[column], attrs = key, dict[str, Any]()
            try:
                array = exact_array(values, attrs)
            except Unstorable as error:
                raise Unstorable(f"has a column {column!r} that {error}") from None
            lengths.add(array.shape[:1])
            if array.ndim != 1 or len(lengths) > 1:
                raise Unstorable(f"needs flat columns of one length, unlike {column!r}")
            self._values.update([_entry(column, Role.COLUMN, array, {name: None}, {"": attrs})])
        return how | {"keys": keys}

    def _add_labelled(self, name: str, value: Any) -> How:
        """A DataArray or a Series. Its coordinates that are no dimension's labels go beside it."""
        if hasattr(value, "to_xarray"):
            form, data, dimensions = Form.SERIES, value, [value.index.name or f"{name}_index"]
            indexes, attrs = {dimensions[0]: value.index}, {}
            levels = _levels(value.index) if value.index.nlevels > 1 else {}
            beside = {key: (level, dimensions, dict[str, Any]()) for key, level in levels.items()}
        else:
            form, data, dimensions = Form.DATA_ARRAY, value.data, value.dims
            indexes, every = getattr(value, "indexes", {}), getattr(value, "coords", {})
            attrs = {key: at.attrs for key, at in every.items() if key in dimensions}
            beside = {
                key: (c.data, c.dims, c.attrs) for key, c in every.items() if key not in attrs
            }
        stored = {}
        for key, (labels, along, its_attrs) in beside.items():
            layout, content = self._array(str(key), labels, along, indexes, {"": its_attrs})
            layout = layout._replace(role=Role.COORDINATE)
            # Results that have the same coordinate share it, as those of a Dataset do.
            if self._values.get(layout) != content:
                is_taken = layout.name in self._names or layout.name in self._reserved
                layout = layout._replace(
                    name=self._claim(f"{name}/{key}" if is_taken else str(key))
                )
            self._values[layout], stored[str(key)] = content, layout.name
        self._values.update(
            [self._array(name, data, dimensions, indexes, attrs | {"": value.attrs})]
        )
        return {"form": form, "coordinates": stored}

    def _array(
        self,
        name: str,
        value: Any,
        dimensions: Sequence[Any] | None = None,
        indexes: Mapping[Any, Any] = {},
        attrs: Mapping[Any, Mapping[str, Any]] = {},
    ) -> Entry:
        """``attrs`` has those of each dimension's labels, and under "" those of the values."""
        described, labels = {"": dict(attrs.get("", {}))}, {}
        array = exact_array(value, described[""])
        if dimensions is None:
            dimensions = [f"{name}_dim_{number}" for number in range(array.ndim)]
        for given in dimensions:
            described[at := self._checked(str(given))] = dict(attrs.get(given, {}))
            labels[at] = _labels(at, indexes[given], described[at]) if given in indexes else None
        if len(labels) != array.ndim or name in labels:
            raise Unstorable(f"needs {array.ndim} distinct names for its dimensions")
        return _entry(name, Role.ARRAY, array, labels, described)


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, dict | Mapping):  # Checking for the abstract type is slow.
        return value
    if is_dataclass(value) and not isinstance(value, type | Table):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def _leaves(mapping: Any, keys: Iterable[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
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
    return "/".join(map(str, path)).encode(errors="backslashreplace").decode()


def _as_table(value: Any) -> tuple[How, list[tuple[Any, Any]]] | None:
    """How a table was returned, and its columns by their keys. Those of an index come first."""
    if isinstance(value, Table):
        return {"form": Form.TABLE}, list(value.columns.items())
    if hasattr(value, "reset_index") and hasattr(value, "iterrows"):  # A DataFrame.
        index = value.index
        only_counts = not any(index.names) and index.tolist() == list(range(len(index)))
        levels = {} if only_counts else _levels(index)
        pairs = [
            (f"{key}_index" if key in value else key, _as_labels(level))
            for key, level in levels.items()
            if key not in value or list(level) != list(value[key])
        ]
        return {"form": Form.FRAME, "levels": len(pairs)}, [*pairs, *value.items()]
    if hasattr(type(value), "columns"):  # A table of Arrow or Polars.
        keys = getattr(value, "column_names", value.columns)
        return {"form": Form.TABLE}, [(key, value[key]) for key in keys]
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {"form": Form.TABLE}, [(key, value[key]) for key in value.dtype.names]
    if isinstance(value, list | tuple) and value and all(_as_mapping(r) is not None for r in value):
        rows = [dict(_leaves(row, row or ())) for row in map(_as_mapping, value)]
        paths = dict.fromkeys(path for row in rows for path in row)
        return {"form": Form.RECORDS}, [(path, [row.get(path) for row in rows]) for path in paths]
    return None


def _levels(index: Any) -> dict[Any, Any]:
    default = "index" if index.nlevels == 1 else "level_{}"
    return {
        name or default.format(number): index.get_level_values(number)
        for number, name in enumerate(index.names)
    }


def _as_labels(index: Any) -> Any:
    """Labels only name things, so those of a type that a cube lacks, or of mixed ones, are text."""
    try:
        return index if exact_array(index, {}).dtype.kind != "c" else list(map(str, index))
    except Unstorable:
        return list(map(str, index))


def _labels(dimension: str, index: Any, attrs: dict[str, Any]) -> tuple[Any, ...]:
    array = exact_array(_as_labels(index), attrs)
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
    name: str, role: Role, array: np.ndarray, labels: dict[str, Any], attrs: dict[str, Any]
) -> Entry:
    """``labels`` has each dimension's, or None."""
    dtype = TEXT if array.dtype == object else array.dtype.newbyteorder("<").str
    try:
        flat = array.ravel()
        content = encode_text(flat) if dtype == TEXT else flat.astype(dtype, copy=False).tobytes()
        attrs = {of: some for of, some in attrs.items() if some}
        details = _encode_json(attrs) if attrs else "{}"
    except UnicodeEncodeError:
        raise Unstorable("has text that is not Unicode; return it as bytes") from None
    except (TypeError, ValueError) as error:
        raise Unstorable(f"has attributes that are not JSON: {error}") from None
    shape = tuple(labels), array.shape[1:], tuple(labels.values())
    layout = Layout(name, role, dtype, *shape, holding_kinds(array), details)
    return layout, (len(array) if array.ndim else 1, content)


def _plain_attribute(value: Any) -> Any:
    is_numpy = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU"
    return value.tolist() if is_numpy else str(value)


_encode_json = json.JSONEncoder(default=_plain_attribute).encode
