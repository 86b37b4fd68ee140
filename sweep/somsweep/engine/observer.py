"""From all that one process tree did to files, what each of its cells depended on.

A cell depends on the files that it read and did not change. A process may also keep what an earlier
cell read, in a cache or a global. That shows as a cell which reads fewer files of some kind than
an earlier one did. From then on, the files of that kind are *shared*: they count for all the cells
of the method. Code, packages and environment variables are always shared.
"""

import glob
import json
import math
import os
import re
import shutil
import stat
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from importlib.util import source_from_cache
from pathlib import Path
from typing import NamedTuple

from somcore.kernel_cache import cache_root
from somsweep.digests import file_digest, is_clutter, reading, stamp_of, unsettled_seconds
from somsweep.engine.libraries import library_of
from somsweep.engine.provenance import (
    MISSING,
    UNSTEADY,
    States,
    Surroundings,
    holds,
    is_code,
    is_worth_watching,
    variable_names,
    variables_in,
)
from somsweep.outputs import replace_file

_CODE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".dll")
_FILE_NAME = re.compile(r"[\w./-]{1,100}")
_CLOCK_LAG_NS = 10_000_000  # Files are stamped by a coarser clock, which runs up to a tick behind.
_LONGEST_SCRIPT = 1 << 18
_SYSTEM_PARTS = ("bin", "sbin", "etc", "include", "lib", "lib64", "libexec", "share")
_NOT_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/std")

Kind = tuple[str, str, bool]  # The kind of dependency, its suffix, and whether it was missing.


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


class Watch(NamedTuple):
    """What the driver knows of a method whose cells are watched."""

    reference: str
    known: list[str]  # The dependencies that show without running it.
    code: bool  # Whether edits to the user's code count.
    texts: list[str]  # The strings in its code, some of which may name files.
    neighbours: list[int]  # The methods that may share a cache with it, itself included.
    stages: list[int]  # Those that it needs or that need it, directly or not.
    hashed: dict[str, str]  # By path, the digests that stand in its cells' identities.


class _Touch(NamedTuple):
    name: str
    state: str | None  # None for a file that is hashed when the cell ends.
    stamp: tuple[int, ...] | None = None


def action_of_open(flags: int) -> Action | None:
    if flags & getattr(os, "O_DIRECTORY", 0):
        return None
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return Action.WRITE
    return Action.UPDATE if flags & os.O_RDWR else Action.READ


class Observer:
    """Hears of one runner, process ``pid``, and of its descendants.

    ``covered`` are source files whose code the driver has fingerprinted. ``temporary`` is the
    folder of the run's own files. Unless ``complete``, only Python's own reads are heard.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        watches: Mapping[int, Watch],
        *,
        pid: int,
        covered: Iterable[str],
        temporary: str,
        complete: bool,
    ) -> None:
        self._surroundings, self._watches, self._pid = surroundings, watches, pid
        self._covered, self._temporary = set(covered), os.path.join(temporary, "")
        self._start, self._system = os.getcwd(), _system_folders()
        self._ignored = (*_NOT_FILES, os.path.join(cache_root().absolute(), ""))
        self._paused = True  # Whether the runner's main thread is doing the engine's own work.
        self._shared = {method: dict[str, str]() for method in watches}
        self._most = {method: Counter[Kind]() for method in watches}
        self._read: dict[int, dict[Kind, States]] = {m: defaultdict(dict) for m in watches}
        self._hashed: dict[str, tuple[object, str]] = {}
        self._outputs: set[str] = set()  # Files that were opened for update, and did change.
        self._scripts: set[str] = set()  # Those that have been searched for variables.
        self._named: dict[str, tuple[str, object]] = {}
        self._begin_cell()
        for method, watch in watches.items():
            self._share([method], {name: surroundings.state(name) for name in watch.known})
            if not complete:
                self._share([method], self._files_named(watch.texts))

    def _begin_cell(self) -> None:
        self._touched: dict[tuple[str, str], _Touch] = {}  # By kind and absolute path.
        self._written: set[str] = set()
        self._updated: set[str] = set()
        self._scanned: set[str] = set()
        self._imported: set[str] = set()  # The code that the runner itself has loaded.
        self._packages: set[Path] = set()
        self._variables: set[str] = set()
        self._last_look: dict[int, str] = {}
        self._ran_program = False
        self._unheard_since: float = math.inf  # When it started a child that cannot be heard.
        self._checkpoint: tuple[Path, int] | None = None
        self._inherited: States = {}  # From the cell's stages, labels and earlier attempts.
        self._saved: States | None = None

    # Hearing.

    def pause(self, paused: bool) -> None:
        self._paused = paused

    def hear_variable(self, variable: str) -> None:
        self._variables.add(variable)

    def hear_of_child(self) -> None:
        self._ran_program = True
        self._unheard_since = min(self._unheard_since, time.time_ns() - _CLOCK_LAG_NS)

    def hear(self, action: Action, given: str, folder: str, thread: int) -> bool:
        """Note an access to a path that starts from ``folder``. Return whether it may matter."""
        if self._paused and thread == self._pid:
            return False
        path = _normal(os.path.join(folder, given))
        last_look = self._last_look.pop(thread, None)
        if action is Action.LOOK and path.startswith(self._system):
            return False  # Most of an import's calls.
        if action is Action.LOOK and os.path.isabs(given):
            self._last_look[thread] = path
        elif action is Action.LIST and _is_import(path, last_look, thread):
            action = Action.SCAN
        elif action is Action.READ and path.endswith(".pyc"):
            with suppress(ValueError):
                path = given = source_from_cache(path)
        is_cells_own = path.startswith(self._temporary) or path in self._written
        if is_cells_own and action in (Action.READ, Action.RUN, Action.UPDATE):
            path = given = os.path.realpath(path)  # The cell may have linked to an input.
        if action is Action.WRITE:
            return self._hear_write(path)
        if path.startswith((self._temporary, *self._ignored)) or self._is_own(path):
            return False
        if library := library_of(path):
            if action is Action.READ and path.endswith(_CODE_SUFFIXES):
                self._packages.add(library)
                return True
            if action is not Action.RUN:
                return False
        self._ran_program |= action is Action.RUN
        # A program counts wherever it lies, but for those that only carry out what they are given.
        if _is_interpreter(path) if action is Action.RUN else path.startswith(self._system):
            return action is Action.RUN
        # A relative path stays so, unless the code has moved to another working folder.
        spelt = _normal(given) if folder == self._start and not os.path.isabs(given) else path
        self._hear_input(action, path, spelt, thread)
        return True

    def _is_own(self, path: str) -> bool:
        is_bytecode = "__pycache__" in path
        return is_bytecode or path in self._written or self._surroundings.is_output(path)

    def _hear_write(self, path: str) -> bool:
        if os.path.isdir(path):  # Asking again for a folder that is there changes nothing in it.
            self._touched.pop(("size", path), None)
        elif not path.startswith(self._temporary):
            self._written.add(path)
        if self._checkpoint:
            self._save_checkpoint()
        return not path.startswith(self._temporary)

    def _hear_input(self, action: Action, path: str, spelt: str, thread: int) -> None:
        is_folder = os.path.isdir(path)
        if action in (Action.UPDATE, Action.PASS):
            self._updated.add(path)
        if action is Action.SCAN:
            self._scanned.add(os.path.realpath(path))
        elif action is Action.LIST:
            if path not in self._scanned:
                self._survey("listing", path, os.path.join(glob.escape(spelt), "*"))
        elif action is Action.SEARCH:
            self._survey("listing", path, spelt)
        elif action is Action.NAME and is_folder:
            self._survey("folder", path, spelt)
        elif action is Action.LOOK and not path.endswith(".py"):
            if not is_folder or os.path.islink(path):
                self._survey("size", path, spelt)
        elif action is Action.UPDATE:
            if path not in self._outputs:
                self._survey("file" if _size(path) else "size", path, spelt)
        elif not is_folder and ("file", path) not in self._touched:
            if path.endswith(_CODE_SUFFIXES) and self._is_runner(thread):
                if path in self._covered:
                    return
                self._imported.add(path)
            name = self._surroundings.name("file", spelt)
            self._touched["file", path] = _Touch(name, None, _stamp(path))

    def _survey(self, kind: str, path: str, spelt: str) -> None:
        if (kind, path) not in self._touched:
            name = self._surroundings.name(kind, spelt)
            state = self._file_state(name, path) if kind == "file" else None
            self._touched[kind, path] = _Touch(name, state or self._surroundings.state(name))

    def _is_runner(self, thread: int) -> bool:
        return thread == self._pid or os.path.exists(f"/proc/{self._pid}/task/{thread}")

    # Settling.

    def finish_loading(self, method: int) -> None:
        """What a module reads as it loads is kept for every method that uses the module."""
        inputs = {self._touched[key].name: state for key, state in self._inputs(method).items()}
        self._share(self._watches[method].neighbours, inputs)
        self._share_the_rest(method)
        self._begin_cell()

    def finish_cell(self, method: int, failed: bool) -> States:
        """What the cell used, beside what is shared."""
        own, counts, watch = dict(self._inherited), Counter[Kind](), self._watches.get(method)
        for (kind, path), state in self._inputs(method).items() if watch else ():
            name = self._touched[kind, path].name
            if kind == "file" and path.endswith(_CODE_SUFFIXES):
                self._share(self._watches if path in self._imported else [method], {name: state})
            else:
                counts[like := (kind, os.path.splitext(path)[1], state == MISSING)] += 1
                own[name] = state
                _unite(self._read[method][like], {name: state})
        if watch:
            self._share_the_rest(method)
            self._most[method] |= counts
            if not failed:  # It may have stopped before it came to its files.
                self._share_what_was_kept(method, watch, counts)
        self._begin_cell()
        return own

    def shared(self, method: int) -> States:
        """What all of a method's cells depend on, as far as is known now."""
        for name, (path, stamp) in self._named.items():
            if name in self._shared[method] and (path in self._written or _stamp(path) != stamp):
                self._shared[method][name] = UNSTEADY  # A cell wrote it, most likely.
        return self._shared[method]

    def _share(self, methods: Iterable[int], states: States) -> None:
        for method in methods:
            code = self._watches[method].code
            _unite(
                self._shared[method], {n: s for n, s in states.items() if code or not is_code(s)}
            )

    def _share_the_rest(self, method: int) -> None:
        """Packages, and the variables that the code read or that its children's scripts name."""
        for kind, path in self._touched:
            is_script = self._ran_program and kind == "file" and path not in self._scripts
            if is_script and 0 < _size(path) < _LONGEST_SCRIPT:
                self._scripts.add(path)
                with suppress(OSError), reading(Path(path)) as file:
                    if b"\0" not in (text := file.read()):
                        self._variables |= variables_in(text)
        tops = (top for top in self._packages if _is_package(top))
        names = [*map(self._surroundings.package_name, tops)]
        self._share([method], self._new_states(method, names))
        for other in self._watches[method].neighbours:
            names = variable_names(self._variables, self._watches[other].reference)
            self._share([other], self._new_states(other, names))

    def _new_states(self, method: int, names: Iterable[str]) -> States:
        return {n: self._surroundings.state(n) for n in names if n not in self._shared[method]}

    def _share_what_was_kept(self, method: int, watch: Watch, counts: Counter[Kind]) -> None:
        # A stage has other inputs than the cells that need it, so their counts say nothing.
        for other in set(watch.neighbours) - set(watch.stages):
            for kind in self._most[other] - counts:
                heirs = watch.neighbours if other == method else [method]
                self._share(heirs, self._read[other][kind])

    def _inputs(self, method: int) -> dict[tuple[str, str], str]:
        """The state in which the cell found each. What it changed itself is no input."""
        found, watch = {}, self._watches[method]
        for (kind, path), touch in self._touched.items():
            if kind == "file":
                state = self._settled_file(path, touch)
                if path in watch.hashed and state not in (None, MISSING):
                    state = None if _is_as_hashed(path, watch) and state != UNSTEADY else UNSTEADY
            elif is_clutter(Path(path)):
                state = None
            elif kind == "size":
                is_read = ("file", path) in self._touched and not os.path.islink(path)
                # What it would have read, had there been any, and left as it was: SQLite's journal.
                is_made = _size(path) > 0 if path in self._updated else path in self._written
                state = None if is_read or is_made or path in watch.hashed else touch.state
            elif kind == "folder":
                inside = os.path.join(path, "")
                if any(written.startswith(inside) for written in self._written):
                    self._outputs.add(path)
                state = None if path in self._outputs else touch.state
            elif os.path.dirname(path) in self._written:
                state = None
            else:
                state = self._surroundings.state(touch.name) if self._written else touch.state
            if state:
                found[kind, path] = state
        return found

    def _settled_file(self, path: str, touch: _Touch) -> str | None:
        if path in self._written or is_clutter(Path(path)):
            return None
        if touch.state is not None:
            if touch.state != self._file_state(touch.name, path):
                self._outputs.add(path)
            return None if path in self._outputs else touch.state
        if touch.stamp is None:
            return None if os.path.exists(path) and not os.path.isfile(path) else MISSING
        if touch.stamp[-1] > self._unheard_since and path not in self._updated:
            return None  # A child has written it, most likely.
        state = self._file_state(touch.name, path)
        if _stamp(path) == touch.stamp:
            return state
        return None if path in self._updated else UNSTEADY

    def _file_state(self, name: str, path: str) -> str:
        stamp = stamp_of(path)
        if (known := self._hashed.get(path)) and known[0] == stamp:
            return known[1]
        settled, state = stamp and not unsettled_seconds(stamp), self._surroundings.state(name)
        if settled:
            self._hashed[path] = stamp, state
        return state

    def _files_named(self, texts: Iterable[str]) -> States:
        """Compiled libraries and child processes may read these, and Python would not hear."""
        states = {}
        for text in texts:
            beside_spec = os.path.join(self._surroundings.shipped.folder, text)
            spelt = beside_spec if _stamp(beside_spec) and not _stamp(text) else text
            path = os.path.abspath(spelt)
            is_file_name = _stamp(path) or _FILE_NAME.fullmatch(text)
            if is_file_name and not (path.startswith(self._system) or self._is_own(path)):
                name = self._surroundings.name("named", _normal(spelt))
                states[name], self._named[name] = (
                    self._surroundings.state(name),
                    (path, _stamp(path)),
                )
        return states

    # Checkpoints.

    def open_checkpoint(self, method: int, folder: Path, given: States) -> None:
        """Empty the cell's folder if anything that earlier attempts used has changed.

        ``given`` are the cell's stages and labels. From now on, a file beside the folder is kept up
        to date with what the cell has used, since it may be killed at any moment.
        """
        try:
            earlier = json.loads(folder.with_suffix(".json").read_text("utf-8"))
        except (OSError, ValueError):
            earlier = None
        now = {name: given.get(name) or self._surroundings.state(name) for name in earlier or ()}
        if earlier is None or not all(holds(earlier[name], now[name]) for name in now):
            shutil.rmtree(folder, ignore_errors=True)
            earlier = {}
        folder.mkdir(parents=True, exist_ok=True)
        self._checkpoint, self._inherited = (folder, method), earlier | given
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        assert self._checkpoint
        folder, method = self._checkpoint
        self._share_the_rest(method)
        inputs = {self._touched[key].name: state for key, state in self._inputs(method).items()}
        shared = {n: state for n, state in self.shared(method).items() if state != UNSTEADY}
        if (used := shared | self._inherited | inputs) != self._saved:
            replace_file(folder.with_suffix(".json"), json.dumps(used))
            self._saved = used


def _unite(states: States, more: States) -> None:
    for name, state in more.items():
        if states.setdefault(name, state) != state:
            states[name] = UNSTEADY


def _normal(path: str) -> str:
    return path if ".." in path else os.path.normpath(path)  # ".." may follow a link.


def _stamp(path: str) -> tuple[int, ...] | None:
    """Differs if a regular file's content has been written to. None for anything else."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_size, status.st_ino, status.st_mtime_ns
    return None


def _size(path: str) -> int:
    return (_stamp(path) or (0,))[0]


def _is_as_hashed(path: str, watch: Watch) -> bool:
    return file_digest(Path(path)) == watch.hashed[path]


def _is_package(top: Path) -> bool:
    """Not the standard library, an installer's hook, nor the shared libraries of a wheel."""
    module = top.name.removesuffix(".py")
    return module.isidentifier() and not module.startswith("_") and is_worth_watching(module)


def _is_interpreter(path: str) -> bool:
    return path == "/bin/sh" or os.path.realpath(path) == os.path.realpath(sys.executable)


def _is_import(folder: str, last_look: str | None, thread: int) -> bool:
    """Whether a child Python is listing a folder to find a module, and uses no other name in it.

    It looks at the folder first, by its absolute path. The folder holds code or is the working one.
    """
    if last_look is None or os.path.realpath(last_look) != folder:
        return False
    program, working = (os.readlink(f"/proc/{thread}/{link}") for link in ("exe", "cwd"))
    has_code = folder == working or any(name.endswith(".py") for name in os.listdir(folder))
    return os.path.basename(program).startswith("python") and has_code


def _system_folders() -> tuple[str, ...]:
    roots = {"", "/usr", sys.base_prefix, sys.prefix}
    folders = [os.path.join(root or "/", part) for root in roots for part in _SYSTEM_PARTS]
    folders += ["/var/cache", "/System", "/Library", os.environ.get("SYSTEMROOT", "/System")]
    return (*(os.path.join(folder, "") for folder in folders), f"{sys.prefix}/pyvenv.cfg")
