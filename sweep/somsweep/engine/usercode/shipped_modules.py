"""Users' modules as text, so that the code which was fingerprinted is the code that workers run."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name, spec_from_loader
from pathlib import Path

from somcore.errors import InputError


@dataclass
class Sources(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Imports the modules that it holds, on any machine."""

    paths: dict[str, str] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)

    __hash__ = object.__hash__

    def add(self, module: str, folder: Path) -> str:
        """Take in a module and the user's other modules that it imports; give their fingerprint.

        Comments and layout are no part of the fingerprint. Installed modules stay where they are.
        """
        search = [str(folder.absolute()), *sys.path]
        trees: dict[str, str] = {}
        waiting = [module]
        while waiting:
            name = waiting.pop()
            file = None if name in trees or not name else _find(name, search)
            if file is None or (name != module and is_installed(name, file)):
                continue
            text = Path(file).read_bytes()
            try:
                tree = ast.parse(text, file)
            except SyntaxError as error:
                raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
            trees[name] = ast.unparse(tree)
            if not is_installed(name, file):
                self.paths[name], self.texts[file] = file, text
                package = name if Path(file).stem == "__init__" else name.rpartition(".")[0]
                waiting += [name.rpartition(".")[0], *_imports(tree, package)]
        return hashlib.sha256(repr(sorted(trees.items())).encode()).hexdigest()[:16]

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Import these modules afresh, though a notebook may hold older copies of them."""
        displaced = {name: sys.modules.pop(name) for name in self.paths if name in sys.modules}
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for name in self.paths:
                sys.modules.pop(name, None)
            sys.modules.update(displaced)

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        if fullname in self.paths:
            return spec_from_loader(fullname, self)
        inside = [name for name in self.paths if name.startswith(f"{fullname}.")]
        if inside and PathFinder.find_spec(fullname, path) is None:  # type: ignore[arg-type]
            return ModuleSpec(fullname, None, is_package=True)  # A folder without __init__.py.
        return None

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self.texts[path] if path in self.texts else Path(path).read_bytes()


def is_installed(module: str, file: str | None) -> bool:
    """Whether a module is one that workers have too, as opposed to the user's work in progress."""
    if module.partition(".")[0] in {"somcore", "somsweep", *sys.stdlib_module_names}:
        return True
    return module != "__main__" and file is not None and file.startswith(library_folders())


@cache
def library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib"))
    return (*folders, site.getusersitepackages())


def _find(module: str, search: Sequence[str]) -> str | None:
    """A module's source file, found without running any of it."""
    origin = None
    for depth, part in enumerate(module.split(".")):
        spec = PathFinder.find_spec(part, search)
        if spec is None and depth == 0 and part.isidentifier():
            with suppress(ValueError):
                spec = find_spec(part)  # An editable install may have a finder of its own.
        if spec is None:
            return None
        origin = spec.origin
        if spec.submodule_search_locations is None:
            search = []
        else:  # A namespace package has no origin, and may lie in any of the folders.
            search = [str(Path(origin).parent)] if origin else [str(Path(f, part)) for f in search]
    return origin if origin and origin.endswith(".py") else None


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
