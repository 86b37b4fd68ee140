"""Fingerprints of the user's code: of a module's source, and of a function handed over live.

Comments, layout and docstrings are no part of either. A fingerprint is made of several digests, and
it still holds when others are added, as one is for each new function of a module.
"""

import ast
import dis
import hashlib
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from somsweep.engine.libraries import is_library_module, module_file, process_objects

_HAS_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_RECORD = re.compile(r"__\w+_(fields|defaults|attributes)__")
_LONGEST_TEXT = 10_000
_PATH_OR_COMMAND = re.compile(rf"(?=.*[./$]).{{1,{_LONGEST_TEXT}}}", re.DOTALL)


@lru_cache(maxsize=1024)
def source_digests(source: bytes) -> list[str]:
    """A digest of all of a module's code; then one of its body, and one of each plain function."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return [_digest(source)]
    whole = _digest(ast.unparse(tree))
    for node in ast.walk(tree):
        if isinstance(node, _HAS_DOCSTRING) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    # A function whose name the body uses is part of the body, where its position matters.
    in_body = _names_in(node for node in tree.body if not _is_plain_function(node))
    parts = defaultdict[str, list[ast.AST]](list, {"": []})
    for node in tree.body:
        name = getattr(node, "name", "") if _is_plain_function(node) else ""
        parts["" if name in in_body else name].append(node)
    # A new function changes the code that used its name for something else, such as a built-in.
    texts = (
        repr([*map(ast.unparse, nodes), sorted(_names_in(nodes) & parts.keys())])
        for nodes in parts.values()
    )
    return [whole, *(_digest(text)[:12] for text in texts)]


def strings_in(source: bytes) -> set[str]:
    constants = (node.value for node in ast.walk(ast.parse(source)) if type(node) is ast.Constant)
    return {text for text in constants if isinstance(text, str) and len(text) < _LONGEST_TEXT}


def _is_plain_function(node: ast.AST) -> bool:
    """Whether running this statement does nothing but give a function its name."""
    return (
        isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (node.decorator_list or node.name.startswith("__"))
        and not any(isinstance(part, ast.Call) for part in ast.walk(node.args))
    )


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in (part for whole in nodes for part in ast.walk(whole)):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return names


def _digest(content: str | bytes) -> str:
    content = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(content).hexdigest()[:16]


class Fingerprint:
    """Of a live object and each global that it reaches, by what pickling would send to a worker.

    Without ``code``, only their data counts.

    Attributes
    ----------
    digests
        For ``name`` and each global's name, the digests of what goes by it. They are equal for
        equal contents, in any process. None stands for an object that does not show its content.
    definitions
        The user's functions and classes among those objects.
    modules, imports
        The user's modules that it reaches; and the libraries, with all that its code imports.
    texts
        The strings in its code, and those of its data that look like paths or commands.
    """

    def __init__(self, name: str, thing: object, *, code: bool = True) -> None:
        self.digests = defaultdict[str, list[str | None]](list)
        self.definitions: dict[str, Any] = {}
        self.modules, self.imports, self.texts = set[str](), set[str](), set[str]()
        self._code, self._waiting = code, {(name, "", id(thing)): thing}
        self._home = getattr(thing, "__module__", None)
        finished = set[tuple[str, str, int]]()
        while unfinished := self._waiting.keys() - finished:
            for key in unfinished:
                finished.add(key)
                self._take(*key[:2], self._waiting[key])

    def _take(self, name: str, module: str, thing: object) -> None:
        self._seen: dict[int, tuple[int, object]] = {}
        self._hash = hashlib.sha256(module.encode())  # Two modules' namesakes must differ.
        try:
            self._visit(thing)
            if isinstance(inner := inspect.unwrap(thing), FunctionType | type):  # type: ignore[arg-type]
                self.definitions[name] = inner
        except Exception:  # Looking through an object runs its class's code.
            self.digests[name].append(None)
        else:
            self.digests[name].append(self._hash.hexdigest()[:16])

    def _visit(self, thing: object) -> None:
        self._add(type(thing).__name__.encode())
        if isinstance(thing, PurePath | str) and _PATH_OR_COMMAND.fullmatch(str(thing)):
            self.texts.add(str(thing))
        if isinstance(thing, str | bytes):
            self._add(thing.encode(errors="surrogatepass") if isinstance(thing, str) else thing)
        elif isinstance(thing, int | float | complex | None):
            self._add((hex(thing) if type(thing) is int else repr(thing)).encode())
        elif isinstance(thing, tuple):  # Equal tuples may or may not be one object.
            for part in (len(thing), *thing):
                self._visit(part)
        elif type(thing) is np.ndarray and not thing.dtype.hasobject:
            self._add(f"{thing.dtype}{thing.shape}".encode() + thing.tobytes())
        else:
            self._visit_once(thing)
            return
        if type(thing).__module__ != "builtins" and self._is_users(type(thing).__module__):
            self._visit_once(type(thing))

    def _visit_once(self, thing: object) -> None:
        if id(thing) in self._seen:
            self._visit(self._seen[id(thing)][0])
        else:
            self._seen[id(thing)] = len(self._seen), thing  # Kept alive, so that ids stay unique.
            self._visit(tuple(self._parts(thing)))

    def _add(self, content: bytes) -> None:
        self._hash.update(b"%d " % len(content))
        self._hash.update(content)

    def _parts(self, thing: Any) -> Iterator[object]:
        """What decides how a thing behaves."""
        if isinstance(thing, CodeType):
            yield from self._code_parts(thing)
        elif isinstance(thing, ModuleType):
            yield thing.__name__
            if self._is_users(thing.__name__, thing):  # Any part of it may be looked up by name.
                yield from self._module_parts(dict(sorted(_attributes(thing))), thing.__name__)
        elif name := process_objects().get(id(thing)):
            yield name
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
        elif self._is_library_wrapper(thing):  # Compiled or cached: only its options count.
            yield thing.__wrapped__
            yield from (item for item in _attributes(thing) if _is_option(*item, thing.__doc__))
        else:
            reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(2)
            yield from (tuple(part) if isinstance(part, Iterator) else part for part in reduced)
            if isinstance(reduced, str):  # It is pickled by its name.
                yield from self._home_parts(getattr(thing, "__module__", None))

    def _definition_parts(self, thing: FunctionType | type) -> Iterator[object]:
        for cell in getattr(thing, "__closure__", None) or ():
            with suppress(ValueError):  # A name that is not bound yet.
                yield cell.cell_contents
        if not self._is_users(thing.__module__):
            yield from (thing.__module__, thing.__qualname__)
            return
        for name, value in _attributes(thing):
            if self._code or not isinstance(value, FunctionType):
                yield name, value
            else:
                self._follow({name: value}, thing.__module__)
        if isinstance(thing, type):
            yield from self._class_parts(thing)
            return
        names = {name for code in _nested(thing.__code__) for name in code.co_names}
        used = {name: thing.__globals__[name] for name in sorted(names & thing.__globals__.keys())}
        self.imports.update(_imported_by(thing.__code__))
        self.texts.update(
            c for code in _nested(thing.__code__) for c in code.co_consts if type(c) is str
        )
        if self._code:
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
            yield from self._global_parts(used, thing.__module__)
        else:
            self._follow(used, thing.__module__)

    def _class_parts(self, thing: type) -> Iterator[object]:
        """A library may have moved what the class declares into a special record of its fields."""
        yield from (thing.__bases__, type(thing))
        yield from (record for name, record in vars(thing).items() if _RECORD.fullmatch(name))

    def _code_parts(self, code: CodeType) -> Iterator[object]:
        """By its instructions, which name their constants; a docstring only shifts those."""
        yield from (code.co_varnames, code.co_argcount, code.co_exceptiontable)
        for instruction, following in pairwise([*dis.get_instructions(code), None]):
            if instruction is None or any(map(_is_bookkeeping, (instruction, following))):
                continue
            is_constant = instruction.opcode in dis.hasconst
            argument = code.co_consts[instruction.arg or 0] if is_constant else instruction.argrepr
            yield instruction.opname, argument if is_constant or argument else instruction.arg

    def _global_parts(self, used: Mapping[str, object], module: str) -> Iterable[object]:
        self._follow(used, module)
        return used.keys()

    def _module_parts(self, attributes: Mapping[str, object], module: str) -> Iterable[object]:
        self._follow(attributes, module)
        return ()

    def _home_parts(self, module: str | None) -> Iterable[object]:
        self._is_users(module)
        return [module]

    def _follow(self, things: Mapping[str, object], module: str) -> None:
        """Give each a digest of its own, so that a change can be named."""
        module = "" if module == self._home else module
        self._waiting |= {(name, module, id(thing)): thing for name, thing in things.items()}

    def _is_library_wrapper(self, thing: object) -> bool:
        binds_arguments = isinstance(thing, partial | MethodType)
        is_wrapper = hasattr(thing, "__wrapped__") and not binds_arguments
        return not self._is_users(type(thing).__module__) and is_wrapper

    def _is_users(self, name: str | None, module: ModuleType | None = None) -> bool:
        name = name or ""
        if is_library_module(name, module_file(module or sys.modules.get(name))):
            self.imports.add(name.partition(".")[0])
            return False
        self.modules.add(name)
        return True


class Format2Fingerprint(Fingerprint):
    """The single digest that format version 2 stored, of the raw bytecode and all that it uses."""

    def _class_parts(self, thing: type) -> Iterator[object]:
        yield thing.__bases__

    def _code_parts(self, code: CodeType) -> Iterator[object]:
        yield from (code.co_code, code.co_exceptiontable, code.co_consts)
        yield from (code.co_names, code.co_varnames, code.co_freevars)

    def _global_parts(self, used: Mapping[str, object], module: str) -> Iterable[object]:
        return used.values()

    def _module_parts(self, attributes: Mapping[str, object], module: str) -> Iterable[object]:
        return attributes.items()

    def _home_parts(self, module: str | None) -> Iterable[object]:
        return ()


def _attributes(holder: object) -> Iterator[tuple[str, Any]]:
    """Those of a module, class or function, less Python's own bookkeeping."""
    for name, value in list(getattr(holder, "__dict__", {}).items()):
        is_special = name.startswith("_abc") or (name.startswith("__") and name.endswith("__"))
        if not is_special or (isinstance(value, FunctionType) and "annotate" not in name):
            yield name, value


def _is_option(name: str, value: object, docstring: str | None) -> bool:
    if type(value) is dict:
        return all(_is_option(name, each, docstring) for each in value.values())
    is_plain = isinstance(value, str | int | float | None)
    return is_plain and not name.startswith("_") and value != docstring


def _is_bookkeeping(instruction: dis.Instruction | None) -> bool:
    """Whether it stores a class's docstring or line number."""
    stored = instruction and instruction.opname == "STORE_NAME" and instruction.argval
    return stored in ("__doc__", "__firstlineno__")


def _imported_by(code: CodeType) -> set[str]:
    instructions = (each for part in _nested(code) for each in dis.get_instructions(part))
    return {i.argval.partition(".")[0] for i in instructions if i.opname == "IMPORT_NAME"}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
