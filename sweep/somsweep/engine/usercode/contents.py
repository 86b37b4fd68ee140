"""A digest of a Python object by its content, with all the user's code and data that it reaches."""

import hashlib
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from somsweep.engine.usercode.libraries import is_library_module

_FILE_NAME = re.compile(r"[^\n\0]{1,300}\.[A-Za-z]\w{0,11}")
_BYTES_A_STEP = 1024  # Hashing this many takes about as long as visiting an object.


class Unknowable(Exception):
    """An object is too large to look through, or does not show what it holds."""


class Contents:
    """Looks through an object, as pickling it by value does, but blind to where code was written.

    Attributes
    ----------
    digest
        Equal for equal contents, in any process.
    modules, libraries
        The names of the user's modules, and of the installed packages, that it reaches.
    file_names
        Its paths, and its texts that look like a file's name.
    """

    _steps_left = math.inf

    def __init__(self, thing: object) -> None:
        self.modules: set[str] = set()
        self.libraries: set[str] = set()
        self.file_names: set[str] = set()
        self._inside_library = False
        self._seen: dict[int, tuple[int, object]] = {}
        self._hash = hashlib.sha256()
        self._visit(thing)
        self.digest = self._hash.hexdigest()[:16]

    def _visit(self, thing: object) -> None:
        self._add(type(thing).__name__.encode())
        if isinstance(thing, PurePath) or (isinstance(thing, str) and _FILE_NAME.fullmatch(thing)):
            self.file_names.add(str(thing))
        if isinstance(thing, str | bytes):
            self._add(thing.encode(errors="surrogatepass") if isinstance(thing, str) else thing)
        elif isinstance(thing, int | float | complex | None):
            self._add((hex(thing) if type(thing) is int else repr(thing)).encode())
        elif isinstance(thing, tuple):  # Equal tuples may or may not be one object.
            for part in (len(thing), *thing):
                self._visit(part)
        elif type(thing) is np.ndarray and not thing.dtype.hasobject:
            self._spend(thing.nbytes)
            self._add(f"{thing.dtype}{thing.shape}".encode() + thing.tobytes())
        elif id(thing) in self._seen:
            self._visit(self._seen[id(thing)][0])
        else:
            self._seen[id(thing)] = len(self._seen), thing  # Kept alive, so that ids stay unique.
            parts, outer = tuple(self._parts(thing)), self._inside_library
            self._inside_library = self._leads_into_library(thing)
            self._visit(parts)
            self._inside_library = outer

    def _leads_into_library(self, thing: object) -> bool:
        """What a library's object is made of is not what the user's code imports."""
        if isinstance(thing, FunctionType | type):
            return not self._is_users(thing.__module__)
        module = type(thing).__module__
        if module.partition(".")[0] in sys.stdlib_module_names:
            return self._inside_library
        return not self._is_users(module)

    def _add(self, content: bytes) -> None:
        self._spend(len(content))
        self._hash.update(b"%d " % len(content))
        self._hash.update(content)

    def _spend(self, size: int) -> None:
        self._steps_left -= 1 + size // _BYTES_A_STEP
        if self._steps_left < 0:
            raise Unknowable

    def _parts(self, thing: Any) -> Iterator[object]:
        """What decides how a thing behaves."""
        if isinstance(thing, CodeType):
            yield from (thing.co_code, thing.co_exceptiontable, thing.co_consts)
            yield from (thing.co_names, thing.co_varnames, thing.co_freevars)
        elif isinstance(thing, ModuleType):
            yield from self._module_parts(thing)
        elif type(thing) in (set, frozenset):
            yield from sorted(thing, key=repr)
        elif type(thing) is list:
            yield from thing
        elif type(thing) is dict:
            yield from thing.items()
        elif isinstance(thing, property):
            yield from (thing.fget, thing.fset)
        elif isinstance(thing, FunctionType | type):
            yield from self._definition_parts(thing)
        elif not self._is_users(type(thing).__module__) and hasattr(thing, "__wrapped__"):
            yield from self._wrapper_parts(thing)
        else:
            yield from self._instance_parts(thing)

    def _module_parts(self, module: ModuleType) -> Iterator[object]:
        yield module.__name__
        if self._is_users(module.__name__, module):  # Any part of it may be looked up by name.
            yield from sorted(public_items(module), key=lambda item: item[0])

    def _definition_parts(self, thing: FunctionType | type) -> Iterator[object]:
        for cell in getattr(thing, "__closure__", None) or ():
            with suppress(ValueError):  # A name that is not bound yet.
                yield cell.cell_contents
        if not self._is_users(thing.__module__):
            yield from (thing.__module__, thing.__qualname__)
            return
        yield from public_items(thing)
        if isinstance(thing, type):
            yield thing.__bases__
        else:
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
            names = {name for code in nested_code(thing.__code__) for name in code.co_names}
            yield from (thing.__globals__[n] for n in sorted(names) if n in thing.__globals__)

    def _wrapper_parts(self, wrapper: Any) -> Iterator[object]:
        yield wrapper.__wrapped__  # Compiled or cached: the wrapper's state is no code.

    def _instance_parts(self, thing: object) -> Iterator[object]:
        with suppress(Exception):  # A lock or an open file has no content to speak of.
            yield from _reduced(thing)

    def _is_users(self, name: str | None, module: ModuleType | None = None) -> bool:
        name = name or ""
        module = module or sys.modules.get(name)
        if is_library_module(name, module_file(module)):
            if not self._inside_library:
                self.libraries.add(name.partition(".")[0])
            return False
        self.modules.add(name)
        return True


class Memory(Contents):
    """What an object holds just now, caches included, but not what other modules hold.

    It raises `Unknowable` rather than take more than some milliseconds.
    """

    _steps_left = 20_000

    def _module_parts(self, module: ModuleType) -> Iterator[object]:
        yield module.__name__

    def _wrapper_parts(self, wrapper: Any) -> Iterator[object]:
        if hasattr(wrapper, "cache_info"):
            yield wrapper.cache_info().misses
        elif not isinstance(wrapper, staticmethod | classmethod):
            raise Unknowable
        yield wrapper.__wrapped__

    def _instance_parts(self, thing: object) -> Iterator[object]:
        self._spend(sys.getsizeof(thing))  # Before a large table is copied to be looked at.
        yield from _reduced(thing)


def module_file(module: object) -> str | None:
    """A module's file, or a namespace package's first folder. It wakes no lazy module."""
    if not issubclass(type(module), ModuleType):  # Libraries put all sorts into `sys.modules`.
        return None
    attributes = object.__getattribute__(module, "__dict__")
    file = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    return file if isinstance(file, str) else None


def public_items(holder: object) -> Iterator[tuple[str, object]]:
    """The attributes of a module, class or function, less Python's own bookkeeping."""
    for name, value in list(vars(holder).items()):
        is_bookkeeping = name.startswith("_abc") or (name.startswith("__") and name.endswith("__"))
        if isinstance(value, FunctionType) or not is_bookkeeping:
            yield name, value


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _reduced(thing: object) -> list[object]:
    return [tuple(part) if isinstance(part, Iterator) else part for part in thing.__reduce_ex__(2)]
