"""The names of things that cells depend on, and the state that each is in on this machine.

A name is ``KIND TARGET``:

============  =====================================================================
``import``    a module, by the name that finds it: the user's code, or a library
``source``    the installed module that a method comes from, by its code
``file``      a file, by content
``folder``    all the files below a folder, by name and content
``listing``   the names that match a pattern
``exists``    only whether there is such a file, with something in it
``function``  a function that was handed over live, with all that travels with it
``method``    only a mark of whose cells these are
============  =====================================================================

A path below the spec's folder starts with ``{spec}``, so that a project may move. One that the
code gave as relative stays so, because the working folder decides which file it means.
"""

import glob
import hashlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from somsweep.digests import code_digest, file_digest, files_in, is_clutter
from somsweep.engine.packing import Dependencies
from somsweep.engine.usercode.libraries import is_library_module, library_version
from somsweep.engine.usercode.shipped_modules import ShippedModules, find_module

MISSING = "missing"
UNSTEADY = "changed while a cell used it"  # Equal to no state that a file can be in.
_SPEC = "{spec}"
_CODE = "code "
_NOUNS = {"import": "module", "source": "module", "exists": "file", "listing": "list of files"}


class Surroundings:
    def __init__(
        self, shipped: ShippedModules, functions: Mapping[str, str], outputs: Iterable[Path]
    ) -> None:
        self._shipped, self._functions = shipped, functions
        self.spec_folder, self._outputs = shipped.folder, set(outputs)
        self._search_path = [*sys.path, str(shipped.folder)]
        self._prefix = str(shipped.folder).rstrip(os.sep) + os.sep

    def name(self, kind: str, path: str) -> str:
        prefix = glob.escape(self._prefix) if kind == "listing" else self._prefix
        if path.startswith(prefix):
            path = f"{_SPEC}/{path.removeprefix(prefix)}"
        elif path + os.sep == prefix:
            path = _SPEC
        return f"{kind} {path}"

    def finds(self, module: str) -> str | None:
        """The file that importing this name leads to, if nobody changes ``sys.path``."""
        return self._shipped.files.get(module) or find_module(module, self._search_path)

    def is_shipped(self, name: str) -> bool:
        """Whether workers get this from the driver, and not from their own disks."""
        kind, _, target = name.partition(" ")
        return kind in ("function", "method") or (
            kind == "import" and target in self._shipped.files
        )

    def state(self, name: str) -> str:
        kind, _, target = name.partition(" ")
        if kind == "method":
            return ""
        if kind == "function":
            return _CODE + self._functions.get(target, MISSING)
        if kind == "import":
            return self._module_state(target)
        if kind == "source":
            return _file_state(Path(file)) if (file := self.finds(target)) else MISSING
        root = Path()
        if target.startswith(_SPEC):
            root, target = self._shipped.folder, target.removeprefix(_SPEC).lstrip("/")
        if kind == "listing":
            found = glob.glob(target, root_dir=root, recursive=True)
            return _joint(name for name in sorted(found) if self._counts(root / name))
        path = root / target
        if kind == "exists":  # An empty file is a lock or a signal, not data.
            return "present" if path.is_file() and path.stat().st_size else MISSING
        if kind == "folder":
            files = filter(self._counts, files_in(path))
            return _joint(f"{file.relative_to(path)} {_file_state(file)}" for file in files)
        return _file_state(path) if self._outputs.isdisjoint(_lineage(path)) else "the run's own"

    def _counts(self, path: Path) -> bool:
        is_output = not self._outputs.isdisjoint(_lineage(path))
        return not (is_output or is_clutter(path) or "__pycache__" in path.parts)

    def _module_state(self, module: str) -> str:
        if module in self._shipped.sources:
            return code_state(self._shipped.sources[module])
        if not (file := self.finds(module)):
            return MISSING
        if is_library_module(module, file):
            return f"version {library_version(file)}"
        return _file_state(Path(file))


def code_state(source: bytes) -> str:
    return _CODE + code_digest(source)


def is_version(state: str) -> bool:
    return state.startswith("version ")


def method_name(reference: str) -> str:
    return f"method {reference}"


def as_dependencies(
    states: Iterable[tuple[str, str]], watches_code: bool, includes: Sequence[Dependencies] = ()
) -> Dependencies:
    """From names with their states. A name that was seen in two states was unsteady."""
    digests: dict[str, str] = {}
    for name, state in sorted(states):
        if name and (watches_code or not state.startswith(_CODE)):
            digests[name] = UNSTEADY if name in digests else state
    content = repr((digests, [part.id for part in includes])).encode()
    number = int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 1
    return Dependencies(number or 1, digests, tuple(includes))


def is_worth_watching(module: str) -> bool:
    """The standard library is not, and nor is the engine, which computes no result."""
    package = module.partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("somsweep", "__main__", "")


def describe_change(name: str, before: str, now: str) -> str:
    kind, _, target = name.partition(" ")
    if is_version(before) and is_version(now):
        return f"{target} went from {before} to {now.removeprefix('version ')}"
    noun = _NOUNS.get(kind, kind)
    what = f"the {noun} {target.removeprefix(_SPEC + '/').replace(_SPEC, '.')}"
    if before == UNSTEADY:
        return f"{what} {UNSTEADY}"
    return f"{what} {'is gone' if now == MISSING else 'is new' if before == MISSING else 'changed'}"


def _file_state(path: Path) -> str:
    try:
        if not path.is_file():
            return MISSING
        return code_state(path.read_bytes()) if path.suffix == ".py" else file_digest(path)
    except OSError:
        return MISSING


def _lineage(path: Path) -> list[Path]:
    return [path := path.absolute(), *path.parents]


def _joint(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]
