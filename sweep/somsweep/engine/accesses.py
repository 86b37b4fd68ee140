"""Of all that one cell's processes did to files, which were its inputs, and in what state.

An input is something that the cell found and left as it was. What it changed is its output. The
files of the system, of libraries and of the run itself are neither.
"""

import glob
import math
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from importlib.util import source_from_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from somcore.kernel_cache import cache_root
from somsweep.digests import file_digest, is_clutter
from somsweep.engine.libraries import library_of
from somsweep.engine.provenance import MISSING, UNSTEADY, Surroundings

CODE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".dll")
_KINDS = ("file", "size", "listing", "folder", "found")
_SYSTEM_PARTS = ("bin", "sbin", "etc", "include", "lib", "lib64", "libexec")
_NOT_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/std")
_CLOCK_LAG_NS = 10_000_000  # Files are stamped by a coarser clock, which runs up to a tick behind.

ContentStamp = tuple[int, int, int]  # A file's size, inode and time of modification.


class Action(Enum):
    READ = auto()
    RUN = auto()
    UPDATE = auto()  # Opened to read and to write.
    WRITE = auto()  # Or made, renamed or deleted.
    LOOK = auto()  # At its size, or whether it is there.
    LIST = auto()  # A folder, as the system saw it.
    SEARCH = auto()  # A pattern of names, as Python saw it.
    SCAN = auto()  # A folder that Python is about to list, for a search or an import.
    NAME = auto()  # A setting has this path.
    PASS = auto()  # To a child process that cannot be heard, to read or to write.


def action_of_open(flags: int) -> Action | None:
    if flags & getattr(os, "O_DIRECTORY", 0):
        return None
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return Action.WRITE
    return Action.UPDATE if flags & os.O_RDWR else Action.READ


class Input(NamedTuple):
    kind: str
    path: str  # Absolute.
    name: str
    state: str  # Empty until the cell ends, for a file that is only read.
    stamp: ContentStamp | None = None  # Of such a file, before it was read.


class Scope:
    """What holds for all the cells of one runner, process ``pid``.

    ``covered`` are source files whose code the driver has fingerprinted. ``temporary`` are the
    folders of the run's own files.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        pid: int,
        covered: Iterable[str],
        temporary: Iterable[Path],
    ) -> None:
        self.surroundings, self.pid, self.covered = surroundings, pid, set(covered)
        self.start = os.getcwd()
        # Dask's configuration says where cells run, and a first batch job adds a file to it.
        folders = [*temporary, cache_root().absolute(), Path("~/.config/dask").expanduser()]
        self.temporary = tuple(os.path.join(p, "") for f in folders for p in (f, f.resolve()))
        roots = {"/", "/usr", sys.base_prefix, sys.prefix}
        system = [os.path.join(root, part) for root in roots for part in _SYSTEM_PARTS]
        system += ["/usr/share", "/var/cache", "/Library", os.environ.get("SYSTEMROOT", "/System")]
        self.system = (*(os.path.join(f, "") for f in system), f"{sys.prefix}/pyvenv.cfg")
        self.outputs: set[str] = set()  # Paths that a cell might only have read, but did change.

    def is_ignored(self, path: str) -> bool:
        is_the_runs = (path + os.sep).startswith(self.temporary) or self.surroundings.is_output(
            path
        )
        return is_the_runs or path.startswith(_NOT_FILES) or "__pycache__" in path

    def is_runner(self, thread: int) -> bool:
        return thread == self.pid or os.path.exists(f"/proc/{self.pid}/task/{thread}")


class Accesses:
    """Those of one cell, or of one method as it loads.

    Attributes
    ----------
    touched
        By kind and absolute path, what may be an input.
    written
        The paths that it wrote, made or deleted.
    imported, packages
        The user's code that the runner itself loaded, and the libraries that any process did.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope, self._surroundings = scope, scope.surroundings
        self.touched: dict[tuple[str, str], Input] = {}
        self.written, self.imported, self.packages = set[str](), set[str](), set[Path]()
        self._updated, self._scanned, self._recent = set[str](), set[str](), set[str]()
        self._last_look: dict[int, str] = {}  # By thread, if that is its latest access.
        self._unheard_since: float = math.inf

    def hear_of_child(self) -> None:
        """One whose accesses cannot be heard."""
        self._unheard_since = min(self._unheard_since, time.time_ns() - _CLOCK_LAG_NS)

    def hear(self, action: Action, given: str, folder: str, thread: int) -> bool:
        """Note an access to a path that starts from ``folder``. Return whether it may matter."""
        scope, path = self._scope, normal(os.path.join(folder, given))
        last_look = self._last_look.pop(thread, None)
        if action is Action.LOOK:
            if path.startswith(scope.system):
                return False  # Most of an import's calls.
            if os.path.isabs(given):
                self._last_look[thread] = path
        elif action is Action.LIST and _is_import(path, last_look, thread):
            action = Action.SCAN
        elif action in (Action.READ, Action.RUN, Action.UPDATE):
            if path.endswith(".pyc"):
                with suppress(ValueError):
                    path = given = source_from_cache(path)
            if path.startswith(scope.temporary) or path in self.written:
                path = given = os.path.realpath(path)  # The cell may have linked to an input.
        if scope.is_ignored(path) or path in self.written:
            return False
        if action is Action.RUN:  # A program counts wherever it lies, unless it only interprets.
            if path == "/bin/sh" or os.path.realpath(path) == os.path.realpath(sys.executable):
                return True
        elif library := library_of(path):
            if is_loaded := action is Action.READ and path.endswith(CODE_SUFFIXES):
                self.packages.add(library)
            return is_loaded
        elif path.startswith(scope.system):
            return False
        # A relative path stays so, unless the code has moved to another working folder.
        is_relative = folder == scope.start and not os.path.isabs(given)
        self._note(action, path, normal(given) if is_relative else path, thread)
        return True

    def _note(self, action: Action, path: str, spelt: str, thread: int) -> None:
        is_folder = os.path.isdir(path)
        self._recent.add(path)
        if action in (Action.UPDATE, Action.PASS):
            self._updated.add(path)
        match action:
            case Action.WRITE if is_folder:  # Asking again for a folder changes nothing in it.
                self.touched.pop(("size", path), None)
            case Action.WRITE:
                self.written.add(path)
            case Action.SCAN:
                self._scanned.add(os.path.realpath(path))
            case Action.LIST:
                if path not in self._scanned:
                    self._survey("listing", path, os.path.join(glob.escape(spelt), "*"))
            case Action.SEARCH:
                self._survey("listing", path, spelt)
            case Action.NAME if is_folder:
                self._survey("folder", path, spelt)
            case Action.LOOK if not path.endswith(".py"):
                if not is_folder or os.path.islink(path):
                    self._survey("size", path, spelt)
            case Action.UPDATE:
                if path not in self._scope.outputs:
                    self._survey("file" if file_size(path) else "size", path, spelt)
            case _ if not is_folder and ("file", path) not in self.touched:
                if path.endswith(CODE_SUFFIXES) and self._scope.is_runner(thread):
                    if path in self._scope.covered:
                        return
                    self.imported.add(path)
                if (action is Action.RUN or path.endswith(CODE_SUFFIXES)) and file_size(path):
                    for search in self._surroundings.searches_for(path):
                        self._survey("found", search, search)
                name = self._surroundings.name("file", spelt)
                self.touched["file", path] = Input("file", path, name, "", content_stamp(path))

    def _survey(self, kind: str, path: str, spelt: str) -> None:
        if (kind, path) not in self.touched:
            name = self._surroundings.name(kind, spelt)
            self.touched[kind, path] = Input(kind, path, name, self._surroundings.state(name))
            self._recent.add(path)

    def take_recent(self) -> list[Input]:
        """Those touched since the last call, and those that may have been changed unheard."""
        paths, self._recent = self._recent | self._updated, set()
        return [self.touched[key] for key in product(_KINDS, paths) if key in self.touched]

    def inputs(self, touched: Iterable[Input], hashed: Mapping[str, str]) -> Iterator[Input]:
        """Each with its state. Cells' identities hold the digests of the ``hashed`` files."""
        for found in touched:
            state = self._file_state(found) if found.kind == "file" else self._survey_state(found)
            if found.path in hashed and state not in (None, MISSING, UNSTEADY):
                state = None if file_digest(Path(found.path)) == hashed[found.path] else UNSTEADY
            if state and not is_clutter(Path(found.path)):
                yield found._replace(state=state)

    def _file_state(self, found: Input) -> str | None:
        path, outputs = found.path, self._scope.outputs
        if path in self.written:
            return None
        if found.state:  # It was opened for update, so only its content can tell.
            if found.state != self._surroundings.state(found.name):
                outputs.add(path)
            return None if path in outputs else found.state
        if found.stamp is None:  # A device or a pipe has no state.
            return None if os.path.exists(path) and not os.path.isfile(path) else MISSING
        if found.stamp[-1] > self._unheard_since and path not in self._updated:
            return None  # A child has written it, most likely.
        state = self._surroundings.state(found.name)
        if content_stamp(path) == found.stamp:
            return state
        return None if path in self._updated else UNSTEADY

    def _survey_state(self, found: Input) -> str | None:
        path = found.path
        if found.kind == "size":
            is_read = ("file", path) in self.touched and not os.path.islink(path)
            # SQLite makes and deletes a journal, but would have read one that was there.
            is_made = file_size(path) > 0 if path in self._updated else path in self.written
            return None if is_read or is_made else found.state
        if found.kind == "folder":
            if any(written.startswith(os.path.join(path, "")) for written in self.written):
                self._scope.outputs.add(path)
            return None if path in self._scope.outputs else found.state
        if os.path.dirname(path) in self.written:  # The cell made the folder that it listed.
            return None
        return self._surroundings.state(found.name) if self.written else found.state


def normal(path: str) -> str:
    return path if ".." in path else os.path.normpath(path)  # ".." may follow a link.


def content_stamp(path: str) -> ContentStamp | None:
    """Differs if a regular file has been written to. None for anything else."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_size, status.st_ino, status.st_mtime_ns
    return None


def file_size(path: str) -> int:
    return (content_stamp(path) or (0,))[0]


def _is_import(folder: str, last_look: str | None, thread: int) -> bool:
    """Whether a child Python is listing a folder to find a module, and uses no other name in it.

    It looks at the folder first, by its absolute path. The folder holds code or is the working one.
    """
    if last_look is None or os.path.realpath(last_look) != folder:
        return False
    program, working = (os.readlink(f"/proc/{thread}/{link}") for link in ("exe", "cwd"))
    has_code = folder == working or any(name.endswith(".py") for name in os.listdir(folder))
    return os.path.basename(program).startswith("python") and has_code
