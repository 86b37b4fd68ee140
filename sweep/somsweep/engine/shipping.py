"""Sending the user's code to workers: modules as text, and live functions by value.

Modules are always imported from their source. Python's bytecode cache misses an edit that keeps a
file's size within one second, and a notebook keeps the copy that it imported first. Either would
run code that the user has since changed.
"""

import ast
import functools
import io
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.abc import MetaPathFinder
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from somcore.errors import InputError
from somsweep.engine.libraries import is_library_module, module_file, process_objects

_not_users: dict[str, object] = {}  # Of `sys.modules`, which is long and often looked through.
_CachedFunction = type(functools.cache(abs))


class ShippedModules:
    """The modules that a spec names and those that they plainly import, by name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        invalidate_caches()  # Python's lists of files may be older than a new module.
        self.files: dict[str, str] = {}
        self.sources: dict[str, bytes] = {}

    def add(self, module: str) -> set[str]:
        """Take in a module and the user's modules that it imports. Give every name they import."""
        search, found, waiting = [str(self.folder), *sys.path], set[str](), [module]
        compiled = _compiled_packages()
        while waiting:
            name = waiting.pop()
            if name in found or not name:
                continue
            if (file := find_module(name, search)) is None:
                if "." not in name:  # An import that fails may succeed another day.
                    found.add(name)
                continue
            is_library = is_library_module(name, file)
            found.add(name.partition(".")[0] if is_library else name)
            if is_library or not file.endswith(".py"):
                continue
            if name.partition(".")[0] in compiled and name != module:
                continue
            self.files[name], self.sources[name] = file, Path(file).read_bytes()
            try:
                tree = ast.parse(self.sources[name], file)
            except SyntaxError as error:
                raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
            package = name if Path(file).stem == "__init__" else name.rpartition(".")[0]
            waiting += [name.rpartition(".")[0], *_imports(tree, package)]
        return found

    @contextmanager
    def importable(self, loaded: dict[str, ModuleType] | None = None) -> Iterator[None]:
        """Import the user's modules afresh, and put this process's own copies back afterwards.

        ``loaded`` carries the fresh copies from one such block to the next.
        """
        loaded = {} if loaded is None else loaded
        displaced, search_path = _remove_users_modules(), list(sys.path)
        sys.modules.update(loaded)
        sys.path.append(str(self.folder))
        sys.meta_path.insert(0, finder := _Finder(self))
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            sys.path[:] = search_path
            loaded.update(_remove_users_modules())
            sys.modules.update(displaced)


def find_module(module: str, search: Sequence[str]) -> str | None:
    """A module's file, found without running any of it. A namespace package has none."""
    origin = None
    for depth, part in enumerate(module.split(".")):
        spec = PathFinder.find_spec(part, search)
        if spec is None and depth == 0:
            # An editable install may have a finder of its own.
            spec = _first_spec(part, None, without=PathFinder)
        if spec is None:
            return None
        origin = spec.origin if spec.has_location else None
        if spec.submodule_search_locations is None:
            search = []
        else:  # A namespace package may lie in any of the folders.
            search = [str(Path(origin).parent)] if origin else [str(Path(f, part)) for f in search]
    # A module in a zip archive has no file either.
    return str(Path(origin).absolute()) if origin and Path(origin).is_file() else None


class _Finder(MetaPathFinder):
    def __init__(self, shipped: ShippedModules) -> None:
        self._shipped = shipped

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not (file := self._shipped.files.get(name)):
            spec = _first_spec(name, path)
            if spec is None and any(key.startswith(f"{name}.") for key in self._shipped.files):
                return ModuleSpec(name, None, is_package=True)  # A folder that is not here.
            file = spec.origin if spec and isinstance(spec.loader, SourceFileLoader) else None
            if not file or is_library_module(name, file):
                return spec
        loader = _Loader(name, file, self._shipped.sources.get(name))
        return spec_from_file_location(name, file, loader=loader)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, source: bytes | None) -> None:
        super().__init__(name, file)
        self._source = source

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_data(self.path) if self._source is None else self._source
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return SourceFileLoader, (self.name, self.path)


def _first_spec(name: str, path: Sequence[str] | None, without: object = None) -> ModuleSpec | None:
    finders = (f for f in sys.meta_path if f is not without and not isinstance(f, _Finder))
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def users_modules() -> dict[str, str]:
    """The imported modules that are no library's, each with its file or a namespace's folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        if _not_users.get(name) is module:
            continue
        file = module_file(module)
        # A module that a library makes up may claim a file that does not exist.
        if file and name[:2] != "__" and not is_library_module(name, file) and Path(file).exists():
            found[name] = file
        else:
            _not_users[name] = module
    return found


def _compiled_packages() -> set[str]:
    """The user's packages that have loaded compiled code, which a process can do only once."""
    suffixes = tuple(EXTENSION_SUFFIXES)
    files = users_modules().items()
    return {name.partition(".")[0] for name, file in files if file.endswith(suffixes)}


def _remove_users_modules() -> dict[str, ModuleType]:
    compiled = _compiled_packages()
    names = [name for name in users_modules() if name.partition(".")[0] not in compiled]
    return {name: sys.modules.pop(name) for name in names}


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def pickled_by_value(thing: object, modules: Collection[str]) -> bytes:
    """A pickle that holds what it uses of these modules, so that workers need not have them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [sys.modules[name] for name in modules if name in sys.modules.keys() - registered]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file := io.BytesIO(), modules).dump(thing)
        return file.getvalue()
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, modules: Collection[str]) -> None:
        super().__init__(file)
        self._modules = modules

    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle sends these by name, and a worker has no notebook to look the name up in.
        if type(thing) is _CachedFunction and thing.__module__ in self._modules:
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if name := process_objects().get(id(thing)):
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(thing)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
