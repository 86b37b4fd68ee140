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
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from somsweep.digests import reading
from somsweep.engine.accesses import (
    CODE_SUFFIXES,
    Accesses,
    Action,
    ContentStamp,
    Input,
    Scope,
    content_stamp,
    file_size,
    normal,
)
from somsweep.engine.checkpoints import journal_of, read_journal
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
        self._saved: States = {}  # What the checkpoint's journal says.
        self._has_written = False  # Whether the cell has, since it asked for its checkpoint.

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
            kept = {} if self._has_written else self._kept_by_now(self._checkpoint[1])
            self._has_written = True
            self._save_checkpoint(*self._checkpoint, kept)
        return matters

    def finish_loading(self, method: int) -> None:
        """What a module reads as it loads is kept for every method that uses the module."""
        touched = self._cell.touched.values()
        self._share(self._watches[method].neighbours, self._inputs(method, touched))
        self._share_packages_and_variables(method, touched)
        self._begin_cell()

    def finish_cell(self, method: int, failed: bool) -> States:
        """What the cell used, beside what is shared."""
        own, counts = self._inherited, Counter[FileType]()
        if watch := self._watches.get(method):
            touched = self._cell.touched.values()
            for found in self._cell.inputs(touched, watch.hashed):
                used = {found.name: found.state}
                if found.kind == "file" and found.path.endswith(CODE_SUFFIXES):
                    is_loaded = found.path in self._cell.imported
                    self._share(self._watches if is_loaded else [method], used)
                else:
                    file_type = _type_of(found)
                    counts[file_type] += 1
                    own |= used
                    _unite(self._read[method][file_type], used)
            self._share_packages_and_variables(method, touched)
            self._most[method] |= counts
            if not failed:  # It may have stopped before it came to its files.
                for reader, kept in self._kept(method, counts):
                    self._share(watch.neighbours if reader == method else [method], kept)
        self._begin_cell()
        return own

    def shared(self, method: int) -> States:
        """What all of a method's cells depend on, as far as is known now."""
        for name, (path, stamp) in self._named.items():
            is_written = path in self._cell.written or content_stamp(path) != stamp
            if is_written and name in self._shared[method]:
                self._shared[method][name] = UNSTEADY
        return self._shared[method]

    def _inputs(self, method: int, touched: Iterable[Input]) -> States:
        return {x.name: x.state for x in self._cell.inputs(touched, self._watches[method].hashed)}

    def _share(self, methods: Iterable[int], states: States) -> None:
        for method in methods:
            code = self._watches[method].code
            counted = {name: state for name, state in states.items() if code or not is_code(state)}
            _unite(self._shared[method], counted)

    def _share_now(self, method: int, names: Iterable[str]) -> None:
        """In their present state, unless they are shared already."""
        new = (name for name in names if name not in self._shared[method])
        self._share([method], {name: self._state(name) for name in new})

    def _kept(self, method: int, counts: Counter[FileType]) -> Iterator[tuple[int, States]]:
        """Each method and its files of a type, where its cells have read more than ``counts``."""
        watch = self._watches[method]
        # A stage has other inputs than the cells that need it, so their counts say nothing.
        for other in set(watch.neighbours) - set(watch.stages):
            for file_type in self._most[other] - counts:
                yield other, self._read[other][file_type]

    def _kept_by_now(self, method: int) -> States:
        read = self._cell.inputs(self._cell.touched.values(), self._watches[method].hashed)
        kept = self._kept(method, Counter(map(_type_of, read)))
        return {name: state for _, states in kept for name, state in states.items()}

    def _share_packages_and_variables(self, method: int, touched: Iterable[Input]) -> None:
        # A child or a library reads a variable unheard, but a script or configuration names it.
        for path in {each.path for each in touched if each.kind == "file"} - self._searched:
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

        ``given`` are the cell's stages and labels. From now on, before the cell writes anything, a
        journal beside the folder gains what it has used, since it may be killed at any moment.
        """
        if self._checkpoint:  # It has asked before.
            return
        earlier = read_journal(folder)
        if earlier is not None and all(
            holds(state, given.get(name) or self._state(name)) for name, state in earlier.items()
        ):
            self._inherited = earlier
        else:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        self._inherited |= given
        self._checkpoint, self._saved = (folder, method), dict(self._inherited)
        replace_file(journal_of(folder), json.dumps(self._saved) + "\n")
        self._save_checkpoint(folder, method, {})

    def _save_checkpoint(self, folder: Path, method: int, kept: States) -> None:
        recent = self._cell.take_recent()
        self._share_packages_and_variables(method, recent)
        shared = self.shared(method)
        used = {n: shared[n] for n in shared.keys() - self._saved.keys() if shared[n] != UNSTEADY}
        # What has proved to be an output loses its state.
        used |= kept | {each.name: "" for each in recent} | self._inputs(method, recent)
        if news := {name: state for name, state in used.items() if state != self._saved.get(name)}:
            self._saved |= news
            with journal_of(folder).open("a", encoding="utf-8") as journal:
                journal.write(json.dumps(news) + "\n")


def _type_of(found: Input) -> FileType:
    return found.kind, os.path.splitext(found.path)[1], found.state == MISSING


def _unite(states: States, more: States) -> None:
    for name, state in more.items():
        if states.setdefault(name, state) != state:
            states[name] = UNSTEADY


def _is_package(top: Path) -> bool:
    """Not the standard library, an installer's hook, nor the shared libraries of a wheel."""
    module = top.name.removesuffix(".py")
    return module.isidentifier() and not module.startswith("_") and is_worth_watching(module)
