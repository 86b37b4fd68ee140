"""What each cell of one runner depends on, allowing for what the process may have kept.

A process may keep what an earlier cell read, in a cache or a global. That shows as a cell which
reads fewer files of some type than an earlier one did. From then on, the files of that type are
*shared*: they count for all the cells of the method, the earlier ones too. Code, packages and
environment variables are always shared.
"""

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from somsweep.digests import reading
from somsweep.engine.accesses import (
    CODE_SUFFIXES,
    Accesses,
    Action,
    ContentStamp,
    Scope,
    content_stamp,
    file_size,
    normal,
)
from somsweep.engine.provenance import (
    MISSING,
    UNSTEADY,
    States,
    holds,
    is_code,
    is_worth_watching,
    variable_names,
    variables_in,
)
from somsweep.outputs import replace_file

_FILE_NAME = re.compile(r"[\w./-]{1,100}")
_LONGEST_SCRIPT = 1 << 17

FileType = tuple[str, str, bool]  # The kind of dependency, its suffix, and whether it was missing.


class Watch(NamedTuple):
    """What the driver knows of a method whose cells are watched."""

    reference: str
    known: list[str]  # The dependencies that show without running it.
    code: bool  # Whether edits to the user's code count.
    texts: list[str]  # The strings in its code, some of which may name files.
    neighbours: list[int]  # The methods that may share a cache with it, itself included.
    stages: list[int]  # Those that it needs or that need it, directly or not.
    hashed: dict[str, str]  # By path, the digests that stand in its cells' identities.


class Observer:
    """``watches`` go by methods' numbers. Unless ``complete``, only Python's reads are heard."""

    def __init__(self, scope: Scope, watches: Mapping[int, Watch], *, complete: bool) -> None:
        self._scope, self._watches, self._state = scope, watches, scope.surroundings.state
        self._paused = True  # Whether the runner's main thread is doing the engine's own work.
        self._shared = {method: dict[str, str]() for method in watches}
        self._most = {method: Counter[FileType]() for method in watches}  # That one cell has read.
        self._read = {method: defaultdict[FileType, States](dict) for method in watches}
        self._searched: set[str] = set()  # The files that have been searched for variables.
        self._named: dict[str, tuple[str, ContentStamp | None]] = {}
        self._begin_cell()
        for method, watch in watches.items():
            self._share_now(method, [*watch.known, *(() if complete else self._files_in(watch))])

    def _begin_cell(self) -> None:
        self._cell, self._variables = Accesses(self._scope), set[str]()
        self._inherited: States = {}  # From the cell's earlier attempts, stages and labels.
        self._checkpoint: tuple[Path, int] | None = None
        self._saved_at: object = None

    def pause(self, paused: bool) -> None:
        self._paused = paused

    def hear_variable(self, variable: str) -> None:
        self._variables.add(variable)

    def hear_of_child(self) -> None:
        self._cell.hear_of_child()

    def hear(self, action: Action, given: str, folder: str, thread: int) -> bool:
        """As `Accesses.hear`."""
        if self._paused and thread == self._scope.pid:
            return False
        matters = self._cell.hear(action, given, folder, thread)
        if self._checkpoint and action in (Action.WRITE, Action.UPDATE):
            self._save_checkpoint(*self._checkpoint)
        return matters

    def finish_loading(self, method: int) -> None:
        """What a module reads as it loads is kept for every method that uses the module."""
        self._share(self._watches[method].neighbours, self._inputs(method))
        self._share_packages_and_variables(method)
        self._begin_cell()

    def finish_cell(self, method: int, failed: bool) -> States:
        """What the cell used, beside what is shared."""
        own, counts = self._inherited, Counter[FileType]()
        if watch := self._watches.get(method):
            for kind, path, name, state, _ in self._cell.inputs(watch.hashed):
                if kind == "file" and path.endswith(CODE_SUFFIXES):
                    users = self._watches if path in self._cell.imported else [method]
                    self._share(users, {name: state})
                else:
                    file_type = kind, os.path.splitext(path)[1], state == MISSING
                    counts[file_type] += 1
                    own[name] = state
                    _unite(self._read[method][file_type], {name: state})
            self._share_packages_and_variables(method)
            self._most[method] |= counts
            if not failed:  # It may have stopped before it came to its files.
                self._share_what_was_kept(method, counts)
        self._begin_cell()
        return own

    def shared(self, method: int) -> States:
        """What all of a method's cells depend on, as far as is known now."""
        for name, (path, stamp) in self._named.items():
            is_written = path in self._cell.written or content_stamp(path) != stamp
            if is_written and name in self._shared[method]:
                self._shared[method][name] = UNSTEADY
        return self._shared[method]

    def _inputs(self, method: int) -> States:
        return {each.name: each.state for each in self._cell.inputs(self._watches[method].hashed)}

    def _share(self, methods: Iterable[int], states: States) -> None:
        for method in methods:
            code = self._watches[method].code
            counted = {name: state for name, state in states.items() if code or not is_code(state)}
            _unite(self._shared[method], counted)

    def _share_now(self, method: int, names: Iterable[str]) -> None:
        """In their present state, unless they are shared already."""
        new = (name for name in names if name not in self._shared[method])
        self._share([method], {name: self._state(name) for name in new})

    def _share_what_was_kept(self, method: int, counts: Counter[FileType]) -> None:
        watch = self._watches[method]
        # A stage has other inputs than the cells that need it, so their counts say nothing.
        for other in set(watch.neighbours) - set(watch.stages):
            for file_type in self._most[other] - counts:
                heirs = watch.neighbours if other == method else [method]
                self._share(heirs, self._read[other][file_type])

    def _share_packages_and_variables(self, method: int) -> None:
        # A child or a library reads a variable unheard, but a script or configuration names it.
        for path in {path for kind, path in self._cell.touched if kind == "file"} - self._searched:
            self._searched.add(path)
            if 0 < file_size(path) < _LONGEST_SCRIPT:
                with suppress(OSError), reading(Path(path)) as file:
                    if b"\0" not in (text := file.read()):
                        self._variables |= variables_in(text)
        for other in self._watches[method].neighbours:
            self._share_now(other, variable_names(self._variables, self._watches[other].reference))
        packages = filter(_is_package, self._cell.packages)
        self._share_now(method, map(self._scope.surroundings.package_name, packages))

    def _files_in(self, watch: Watch) -> Iterable[str]:
        """Those that the code names, which compiled libraries and child processes may read."""
        scope = self._scope
        for text in watch.texts:
            beside_spec = os.path.join(scope.surroundings.shipped.folder, text)
            spelt = beside_spec if content_stamp(beside_spec) and not content_stamp(text) else text
            stamp, path = content_stamp(spelt), os.path.abspath(spelt)
            is_users = not (path.startswith(scope.system) or scope.is_ignored(path))
            if is_users and (stamp or _FILE_NAME.fullmatch(text)):
                self._named[name := scope.surroundings.name("named", normal(spelt))] = path, stamp
                yield name

    def open_checkpoint(self, method: int, folder: Path, given: States) -> None:
        """Empty the cell's folder if anything that its earlier attempts used has changed.

        ``given`` are the cell's stages and labels. From now on, a file beside the folder is kept up
        to date with what the cell has used, since it may be killed at any moment.
        """
        if self._checkpoint:  # It has asked before.
            return
        with suppress(OSError, ValueError):
            earlier = json.loads(folder.with_suffix(".json").read_text("utf-8"))
            if all(holds(state, given.get(n) or self._state(n)) for n, state in earlier.items()):
                self._inherited = earlier
        if not self._inherited:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        self._inherited |= given
        self._checkpoint = folder, method
        self._save_checkpoint(folder, method)

    def _save_checkpoint(self, folder: Path, method: int) -> None:
        cell = self._cell
        progress = [*map(len, (cell.touched, cell.written, cell.packages, self._variables))]
        if progress != self._saved_at:
            self._saved_at = progress
            self._share_packages_and_variables(method)
            shared = {n: state for n, state in self.shared(method).items() if state != UNSTEADY}
            used = shared | self._inherited | self._inputs(method)
            replace_file(folder.with_suffix(".json"), json.dumps(used))


def _unite(states: States, more: States) -> None:
    for name, state in more.items():
        if states.setdefault(name, state) != state:
            states[name] = UNSTEADY


def _is_package(top: Path) -> bool:
    """Not the standard library, an installer's hook, nor the shared libraries of a wheel."""
    module = top.name.removesuffix(".py")
    return module.isidentifier() and not module.startswith("_") and is_worth_watching(module)
