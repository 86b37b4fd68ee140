"""The names of things that cells depend on, and the state that each is in on this machine.

A name is ``KIND SUBJECT``:

============  ================================================================================
``import``    a module, by the name that finds it: the user's code, or a library's version
``package``   a library that was loaded, by its version
``source``    the installed module that a method comes from, by its code
``global``    a live function, or a global that it reaches, by its fingerprint
``file``      a file or a program, by content
``size``      a file that was only looked at, by its size. An empty one is as good as none
``listing``   the names that match a pattern
``found``     a program or a child's module, by where a variable such as ``PATH`` leads to it
``variable``  an environment variable, by a salted digest; if it ends in ``_``, all that begin so
``stage``     the results of the stage cell that has this key
``named``     where only Python's own reads are heard, a file that the code names, by content
``folder``    likewise, all the files below a folder that a setting names
``method``    only a mark of whose cells these are
============  ================================================================================

Format version 2 has ``exists`` for ``size``, and one ``function`` for all of a method's globals.

A path below the spec's folder starts with ``{spec}``, so that a project may move. One that the
code gave as relative stays so, because the working folder decides which file it means.
"""

import fnmatch
import glob
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from somsweep.digests import file_digest, files_in, is_clutter
from somsweep.engine.fingerprints import source_digests
from somsweep.engine.libraries import is_library_module, library_of, library_version
from somsweep.engine.shipping import ShippedModules, find_module

States = dict[str, str]  # By a dependency's name. An empty state stands for any.

MISSING = "missing"
UNSTEADY = "changed while a cell used it"  # Equal to no state that a file can be in.
UNKNOWN = "cannot be fingerprinted"
_SPEC = "{spec}"
_NOUNS = {
    **dict.fromkeys(("import", "source"), "module"),
    **dict.fromkeys(("size", "exists", "named"), "file"),
    "listing": "list of files",
    "variable": "environment variable",
}
# Those that the system, a batch scheduler or somsweep sets. They differ from shell to shell.
_AMBIENT_VARIABLE = re.compile(
    r"(SLURMD?|SBATCH|PBS|SGE|LSB|LSF|DASK|SOMSWEEP|XDG|SSH|LC|BASH|PYTEST)_.*|.*_THREADS"
    r"|CUDA_VISIBLE_DEVICES|JOB_ID|JOB_NAME|NSLOTS|HOSTNAME|HOME|USER|LOGNAME|SHELL|SHLVL|PATH"
    r"|PYTHONPATH|LD_LIBRARY_PATH|(OLD)?PWD|TMP(DIR)?|TEMP|LANG|TERM|DISPLAY|COLUMNS|LINES|_"
)
_VARIABLE_IN_TEXT = re.compile(
    rb"(?:\$\{?|(?i:environ|env)\W{1,4}(?:get\W{1,3})?)(?=([A-Za-z]\w{0,63})\b)"
)


class Surroundings:
    """This machine, as a sweep's cells find it. ``live`` has the fingerprints of live functions."""

    def __init__(self, shipped: ShippedModules, live: States, outputs: Iterable[str]) -> None:
        self.shipped, self._live = shipped, live
        self._outputs = tuple(outputs)
        self._search_path = [*sys.path, str(shipped.folder)]
        self._library_folders = [Path(folder).resolve() for folder in self._search_path]
        self._environment = dict(os.environ)
        self._search_lists = {
            name: [os.path.abspath(folder) for folder in folders.split(os.pathsep)]
            for name, folders in os.environ.items()
            if name.endswith("PATH")
        }
        self._prefix = str(shipped.folder).rstrip(os.sep) + os.sep

    def name(self, kind: str, path: str) -> str:
        prefix = glob.escape(self._prefix) if kind == "listing" else self._prefix
        if path.startswith(prefix):
            path = f"{_SPEC}/{path.removeprefix(prefix)}"
        elif path + os.sep == prefix:
            path = _SPEC
        return f"{kind} {path}"

    def searches_for(self, path: str) -> list[str]:
        """The ways in which variables such as ``PATH`` may have led to this file."""
        return [
            f"{variable} {os.path.relpath(path, folder)}"
            for variable, folders in self._search_lists.items()
            for folder in folders
            if path.startswith(folder + os.sep)
        ]

    def package_name(self, top: Path) -> str:
        return f"package {top.name if top.parent in self._library_folders else top}"

    def path(self, name: str) -> Path:
        """Of a dependency that is a file."""
        return Path(*self._rooted(name.partition(" ")[2])).absolute()

    def is_output(self, path: str) -> bool:
        """Whether the run itself writes what is at this absolute path."""
        return path.startswith(self._outputs)

    def is_shipped(self, name: str) -> bool:
        """Whether workers get this from the driver, and not from their own disks."""
        kind, _, subject = name.partition(" ")
        is_module = kind == "import" and subject in self.shipped.files
        return is_module or kind in ("global", "function", "method", "stage")

    def state(self, name: str) -> str:
        kind, _, subject = name.partition(" ")
        match kind:
            case "import":
                return self._module_state(subject)
            case "package":
                top = self.library(name)
                return f"version {library_version(top)}" if top else MISSING
            case "source":
                file = find_module(subject, self._search_path)
                return _file_state(Path(file)) if file else MISSING
            case "file":
                return _file_state(self.path(name))
            case "named":
                is_empty = _size_state(path := self.path(name)) == MISSING
                return MISSING if is_empty else _file_state(path)
            case "size" | "exists":
                return _size_state(self.path(name))
            case "listing":
                root, pattern = self._rooted(subject)
                found = glob.glob(pattern, root_dir=root, recursive=True)
                return _joint(entry for entry in sorted(found) if self._counts(root / entry))
            case "folder":
                files = filter(self._counts, files_in(folder := self.path(name)))
                return _joint(f"{file.relative_to(folder)} {_file_state(file)}" for file in files)
            case "found":  # If none is found, then no other has taken its place.
                variable, _, relative = subject.partition(" ")
                places = (os.path.join(f, relative) for f in self._search_lists.get(variable, ()))
                found_at = next(filter(os.path.isfile, places), None)
                return self.name("at", os.path.realpath(found_at)) if found_at else ""
            case "variable":
                variable = subject.partition(" ")[0]
                pattern = variable + "*" * variable.endswith("_")
                names = sorted(fnmatch.filter(self._environment, pattern))
                values = [f"{name}={self._environment[name]}" for name in names]
                return _salted("\0".join(values), subject) if values else MISSING
        return self._live.get(name, "")  # A global that the code no longer reaches cannot matter.

    def library(self, name: str) -> Path | None:
        """The top-level folder or file of an ``import`` or a ``package``, if that is installed."""
        kind, _, subject = name.partition(" ")
        if kind == "package":
            tops = (folder / subject for folder in self._library_folders)
            # A script may have the package's name, and the folder of scripts be searched first.
            return next((top for top in tops if top.exists() and library_of(str(top))), None)
        file = find_module(subject, self._search_path)
        return library_of(file) if file and is_library_module(subject, file) else None

    def _rooted(self, subject: str) -> tuple[Path, str]:
        if subject.startswith(_SPEC):
            return self.shipped.folder, subject.removeprefix(_SPEC).lstrip("/")
        return Path(), subject

    def _counts(self, path: Path) -> bool:
        is_output = self.is_output(str(path.absolute()))
        return not (is_output or is_clutter(path) or "__pycache__" in path.parts)

    def _module_state(self, module: str) -> str:
        if module in self.shipped.sources:
            return code_state(source_digests(self.shipped.sources[module]))
        if top := self.library(f"import {module}"):
            return f"version {library_version(top)}"
        file = find_module(module, self._search_path)
        return _file_state(Path(file)) if file else MISSING


def code_state(digests: Iterable[str]) -> str:
    """From a digest of the whole, followed by those of the parts."""
    return " ".join(["code", *digests])


def is_code(state: str) -> bool:
    return state.startswith("code ")


def holds(before: str, now: str) -> bool:
    """Whether a result that found something in the first state is right in the second too."""
    if before == now or not (before and now):
        return True
    (kind, *old), (new_kind, *new) = before.split(), now.split()
    if kind == new_kind == "stage":  # It comes from the same run, or has the same content.
        return not set(old).isdisjoint(new)
    return kind == new_kind and kind in ("code", "data") and set(old[1:] or old) <= set(new)


def is_comparable(name: str) -> bool:
    """Whether two folders that differ in this were computed from different things."""
    is_systems_program = name.startswith(("file /usr/bin/", "file /bin/"))
    by_content = name.partition(" ")[0] not in ("named", "listing", "size", "exists", "found")
    return by_content and not is_systems_program


def method_name(reference: str) -> str:
    return f"method {reference}"


def variable_names(variables: Iterable[str], method: str) -> list[str]:
    """For those that count. The method's name salts their digests."""
    return [f"variable {v} {method}" for v in variables if not _AMBIENT_VARIABLE.fullmatch(v)]


def variables_in(text: bytes) -> set[str]:
    """The environment variables that a script or a command line names."""
    return {name.decode() for name in _VARIABLE_IN_TEXT.findall(text)}


def is_worth_watching(module: str) -> bool:
    """The standard library is not, and nor is the engine, which computes no result."""
    package = module.partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("somsweep", "__main__", "")


def id_of(*content: object) -> int:
    """For a record of dependencies. It is never 0, which stands for a cell that was not watched."""
    digest = hashlib.blake2b(ascii(content).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1 or 1


def dependencies_record(
    number: int, reference: str, states: States, watched: str, *includes: int
) -> dict[str, Any]:
    """For the log: what some cells of a method used, beside the parts that this ``includes``."""
    digests = {method_name(reference): ""} | states
    about = {"includes": list(includes), "watched": watched}
    return {"kind": "dependencies", "id": number, "digests": digests} | about


def subject_of(name: str) -> str:
    """What a dependency is called in a message."""
    kind, _, subject = name.partition(" ")
    if kind in ("global", "variable"):  # Its method's name follows.
        return subject.partition(" ")[0]
    if kind in ("import", "package"):
        return Path(subject).name.removesuffix(".py")
    return subject.removeprefix(_SPEC + "/").replace(_SPEC, ".")


def describe_change(name: str, before: str, now: str) -> str:
    kind = name.partition(" ")[0]
    if before.startswith("version ") and now.startswith("version "):
        return f"{subject_of(name)} went from {before} to {now.removeprefix('version ')}"
    if kind == "found":
        variable, _, file = subject_of(name).partition(" ")
        return f"{variable} now leads to another {file}, {subject_of(now)}"
    noun = "function" if kind == "global" and is_code(before) else _NOUNS.get(kind, kind)
    what = f"the {noun} {subject_of(name)}"
    if before == UNSTEADY or now.startswith(UNKNOWN):
        return f"{what} {UNSTEADY if before == UNSTEADY else UNKNOWN}"
    return f"{what} {'is gone' if now == MISSING else 'is new' if before == MISSING else 'changed'}"


def records_of(
    dependencies: Mapping[int, list[dict[str, Any]]], ids: Iterable[int]
) -> list[list[dict[str, Any]]]:
    """The states of each of these ids that has a record, and of the parts that they include."""
    known = sorted(dependencies.keys() & ids)
    parts = {part for number in known for part in dependencies[number][0]["includes"]}
    return [dependencies[number] for number in sorted(dependencies.keys() & {*known, *parts})]


def used_by(dependencies: Mapping[int, list[dict[str, Any]]], ids: Iterable[int]) -> dict[str, Any]:
    """The packages, files and environment variables that cells with these ids used."""
    found: dict[str, dict[str, str]] = {"packages": {}, "files": {}, "variables": {}}
    for states in records_of(dependencies, ids):
        for name, state in states[0]["digests"].items():
            if state.startswith("version "):
                found["packages"][subject_of(name)] = state.removeprefix("version ")
            elif name.startswith("variable ") and state != MISSING:
                found["variables"][subject_of(name)] = ""
            elif name.startswith(("file ", "named ")) and re.fullmatch(r"\w{64}", state):
                found["files"][subject_of(name)] = state
    used: dict[str, Any] = {kind: dict(sorted(items.items())) for kind, items in found.items()}
    return used | {"variables": list(used["variables"])}


def _file_state(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            is_python = path.suffix == ".py"
            return code_state(source_digests(path.read_bytes())) if is_python else file_digest(path)
    return MISSING


def _size_state(path: Path) -> str:
    link, size = "", ""
    with suppress(OSError):
        link = f"link to {path.readlink()}"
    with suppress(OSError):
        if not path.is_dir():
            size = f"{count} bytes" if (count := path.stat().st_size) else ""
        elif not link and any(path.iterdir()):
            size = "folder"
    return f"{link} {size}".strip() or MISSING


def _salted(value: str, salt: str) -> str:
    """Slow to compute, so that a short secret is not quickly found by trying."""
    return hashlib.scrypt(os.fsencode(value), salt=os.fsencode(salt), n=4096, r=8, p=1).hex()[:16]


def _joint(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]
