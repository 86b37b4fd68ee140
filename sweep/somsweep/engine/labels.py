"""A parameter's value in its three other guises: as plain data, as a label and as an identity."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum
from os import PathLike, fspath
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from somsweep.digests import file_digest

_SAME_IN_JSON = (int, str, bool, NoneType)
_LONGEST_NAME = 80
_LARGEST_LISTED = 10_000  # A larger array would swell the plan, which is logged with every run.


@dataclass(frozen=True, eq=False)
class Named:
    """A function or other object that is no plain data. Its name is its label and its identity."""

    name: str
    value: Any

    def __repr__(self) -> str:
        return self.name


def as_value(value: Any, name: str | None = None) -> Any:
    """A value as it is if it is plain data, and otherwise `Named`, by default after itself."""
    objects: list[Any] = []
    plain(value, objects.append)
    return Named(name or as_text(value), value) if objects else value


def _own_name(thing: Any) -> str:
    """Its name, or else how it prints if that is short and has no address, or else its type."""
    text = " ".join(str(getattr(thing, "__name__", thing)).split())
    return type(thing).__name__ if " at 0x" in text or len(text) > _LONGEST_NAME else text


def plain(value: Any, name_of: Callable[[Any], Any] = _own_name) -> Any:
    """A value from Python as the data that a spec file could have held, with objects as names."""
    match value:
        case np.ndarray() if value.size > _LARGEST_LISTED and not value.dtype.hasobject:
            return f"array {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:8]}"
        case np.ndarray() | np.generic():
            return plain(value.tolist(), name_of)
        case Enum():
            return plain(value.value, name_of)
        case float() if math.isnan(value):  # As a number, it could not be selected.
            return name_of(value)
        case int() if abs(value) >= 2**63:  # No coordinate of numbers holds it.
            return name_of(value)
        case str() | int() | float() | None:
            return value
        case list() | tuple() | range():
            return [plain(item, name_of) for item in value]
        case Set():
            return [plain(item, name_of) for item in in_order(value)]
        case Mapping():
            return {str(key): plain(item, name_of) for key, item in value.items()}
        case PathLike():
            return fspath(value)
        case Named():
            return value.name
    return name_of(value)


def as_text(value: Any) -> str:
    """A value's label on an axis whose labels are text."""
    return data if isinstance(data := plain(value), str) else json.dumps(data)


def in_order(values: Set[Any]) -> list[Any]:
    """A set's members, in an order that is the same in every process."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def as_labels(values: Sequence[Any]) -> list[Any]:
    """Values as the labels of a coordinate: all numbers, all true or false, or all text.

    Values that differ in type alone, such as 1 and 1.0, get labels that show it.
    """
    kinds = set(map(type, values))
    if kinds in ({int}, {float}, {bool}, {str}):
        return list(values)
    data = [plain(value) for value in values]
    kinds = set(map(type, data))
    choices: list[list[Any]] = [list(map(as_text, data)), list(map(repr, values))]
    if kinds in ({int}, {float}, {bool}, {int, float}):
        choices.insert(0, list(map(float, data)) if len(kinds) > 1 else data)
    return next((labels for labels in choices if len(set(labels)) == len(labels)), choices[0])


def typed_identity(value: Any, *, files_by_content: bool) -> Any:
    """Plain data that is equal only for values that no function could tell apart."""
    if type(value) in _SAME_IN_JSON or type(value) is float:
        return value

    def each(items: Any) -> list[Any]:
        return [typed_identity(item, files_by_content=files_by_content) for item in items]

    match value:
        case list() if type(value) is list:
            return each(value)
        case Path() if files_by_content and value.is_file():
            return {"file": file_digest(value)}
        case Named():
            return {"named": value.name}
        case PathLike():
            return {"path": Path(value).as_posix()}
        case np.ndarray() if not value.dtype.hasobject:
            content = [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        case np.ndarray() | np.generic():
            content = each([value.tolist()])
        case Mapping():
            content = each(map(list, value.items()))
        case Set():
            content = each(in_order(value))
        case list() | tuple() | range():
            content = each(value)
        case _:
            content = [_as_json(value)]
    return {type(value).__name__: content}


def untyped_identity(value: Any) -> Any:
    """For a value whose type an annotation has settled: 3.0 is 3, and a file is its content."""
    if type(value) in _SAME_IN_JSON:
        return value
    match value:
        case float():
            return int(value) if value.is_integer() else float(value)
        case list() | tuple():
            return [untyped_identity(item) for item in value]
        case set() | frozenset():
            return sorted(map(untyped_identity, value), key=repr)
        case dict():
            return {str(key): untyped_identity(item) for key, item in value.items()}
        case Path() if value.is_file():
            return f"sha256:{file_digest(value)}"
    return untyped_identity(_as_json(value))


def _as_json(value: object) -> Any:
    # Only a default can be an arbitrary object, and that is part of the function's code.
    return to_jsonable_python(value, fallback=lambda other: type(other).__name__)
