"""Functions handed over live, as from a notebook: their fingerprint, and their way to workers."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from somsweep.engine.usercode.shipped_modules import is_installed


class LiveFunction:
    """A callable with all of the user's code and data that it refers to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._modules: set[ModuleType] = set()
        self._seen: dict[int, tuple[int, object]] = {}
        self._digest = hashlib.sha256()
        self._visit(function)
        self.fingerprint = self._digest.hexdigest()[:16]

    def pickled(self) -> bytes:
        """By value, so that workers need none of the user's files."""
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in self._modules if module.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(self._function)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def _visit(self, thing: object) -> None:
        self._digest.update(type(thing).__name__.encode())
        if isinstance(thing, str | bytes | int | float | complex | None):
            self._digest.update(repr(thing).encode())
        elif isinstance(thing, np.ndarray) and thing.dtype != object:
            self._digest.update(f"{thing.dtype}{thing.shape}".encode() + thing.tobytes())
        elif isinstance(thing, tuple):  # Equal tuples may or may not be one object.
            for part in (len(thing), *thing):
                self._visit(part)
        elif id(thing) in self._seen:
            self._visit(self._seen[id(thing)][0])
        else:
            self._seen[id(thing)] = len(self._seen), thing  # Kept alive, so that ids stay unique.
            self._visit(tuple(self._parts(thing)))

    def _parts(self, thing: Any) -> Iterator[object]:
        """What decides how a thing behaves, and never where it was written."""
        if isinstance(thing, CodeType):
            yield from (thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames)
        elif isinstance(thing, ModuleType):
            yield thing.__name__
        elif isinstance(thing, set | frozenset):
            yield from sorted(thing, key=repr)
        elif isinstance(thing, list):
            yield from thing
        elif isinstance(thing, dict):
            yield from thing.items()
        elif hasattr(thing, "__wrapped__") and not isinstance(thing, FunctionType | type):
            yield thing.__wrapped__  # Compiled or cached: the wrapper's state is no code.
        elif isinstance(thing, property):
            yield thing.fget
        elif not isinstance(thing, FunctionType | type):
            with suppress(Exception):  # A lock or an open file has no content to speak of.
                reduced = thing.__reduce_ex__(2)
                yield from (tuple(p) if isinstance(p, Iterator) else p for p in reduced)
        elif not self._is_users(thing.__module__):
            yield from (thing.__module__, thing.__qualname__)
            yield from self._closure(thing)
        elif isinstance(thing, type):
            yield thing.__bases__
            yield from (item for item in vars(thing).items() if _is_behaviour(*item))
        else:
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
            yield from self._closure(thing)
            names = sorted(set(_names(thing.__code__)))
            for value in (thing.__globals__[name] for name in names if name in thing.__globals__):
                yield value
                if isinstance(value, ModuleType) and self._is_users(value.__name__):
                    yield from (vars(value).get(name) for name in names)

    @staticmethod
    def _closure(function: object) -> Iterator[object]:
        for cell in getattr(function, "__closure__", None) or ():
            with suppress(ValueError):  # A name that is not bound yet.
                yield cell.cell_contents

    def _is_users(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if is_installed(name or "", getattr(module, "__file__", None)):
            return False
        if module is not None:
            self._modules.add(module)
        return True


def _is_behaviour(name: str, value: object) -> bool:
    """Whether a class's attribute is the user's own, and not Python's bookkeeping."""
    return isinstance(value, FunctionType) or not name.startswith(("__", "_abc"))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
