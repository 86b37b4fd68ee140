"""A digest of all that numba compiles into a kernel, by which its cached code is found.

Numba follows the names that a function uses to other functions, and freezes the values of the rest.
This follows the same names. So an edit to a callee or a constant is noticed in whichever file it is
made, and an edit to anything else, even beside the kernel, compiles nothing again.
"""

import hashlib
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def fingerprint(function: FunctionType, *more: Any) -> str:
    """A hash of ``function``, of what it uses from its own package or somcore, and of ``more``."""
    packages = {"somcore", _package(function.__module__)}
    described: set[Any] = set()

    def describe(value: Any) -> Any:
        value = getattr(value, "__wrapped__", value)  # A kernel, subroutine or intrinsic.
        if isinstance(value, FunctionType) and _package(value.__module__) in packages:
            if value in described:
                return value.__qualname__
            described.add(value)
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            used = list(_globals(value.__globals__, value.__code__))
            options = getattr(value, "numba_options", None)
            return describe([value.__code__, value.__defaults__, options, captured, used])
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, describe(value.co_consts)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.strides, value.tobytes()
        if isinstance(value, dict | set | frozenset):
            members = value.items() if isinstance(value, dict) else value
            return sorted(repr(describe(member)) for member in members)
        if isinstance(value, list | tuple):
            return describe(type(value)), list(map(describe, value))
        if isinstance(value, type) and hasattr(value, "_fields"):
            return value, value._fields, describe(vars(value).get("_field_defaults"))
        if hasattr(value, "__name__"):  # A library's, which changes only with its version.
            return getattr(value, "__module__", None), value.__name__
        return value

    return hashlib.sha256(repr(describe([function, *more])).encode()).hexdigest()


def _globals(namespace: dict[str, Any], code: CodeType) -> Iterator[Any]:
    """The values of the global names in ``code``, and of those that it takes from our modules."""
    names = list(dict.fromkeys(_names(code)))
    for value in _values(namespace, names):
        yield value
        if isinstance(value, ModuleType) and _package(value.__name__) == "somcore":
            yield from _values(vars(value), names)


def _values(namespace: dict[str, Any], names: Iterable[str]) -> list[Any]:
    return [namespace[name] for name in names if name in namespace]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _package(module: str | None) -> str:
    return str(module).partition(".")[0]
