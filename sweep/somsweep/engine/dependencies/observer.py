"""Working out what each cell of one process depended on.

A cell depends on what it imported and read, and also on what earlier cells left in memory for it:
a module runs once, and a function may keep a file's content in a global. So dependencies form a
graph, in which a module points to what it used while it loaded and to what it has kept since. To
see whether anything was kept, the user's modules are looked through before and after a read.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from somsweep.digests import file_digest
from somsweep.engine.dependencies.activity import Activity, Node
from somsweep.engine.dependencies.hooks import unheard
from somsweep.engine.dependencies.memories import Memories
from somsweep.engine.dependencies.mentions import UNHEARD_READERS, MentionedFiles
from somsweep.engine.dependencies.surroundings import (
    MISSING,
    UNSTEADY,
    Surroundings,
    as_dependencies,
    code_state,
    is_worth_watching,
)
from somsweep.engine.packing import Dependencies
from somsweep.engine.usercode.contents import module_file
from somsweep.engine.usercode.libraries import is_library_module

Loaded = TypeVar("Loaded", bound=tuple[object, ...])

# What the whole process remembers, in libraries or datasets, any method may use.
_PROCESS: Node = ("", "")
_FOLDER_CHECK_SHARE = 0.05  # Of the time, what may go to looking through a folder again.


@dataclass(eq=False)
class Watched:
    """One method: its place in the graph, and what all its cells so far have shared."""

    root: Node
    watches_code: bool
    shared: set[Node] = field(default_factory=set)
    parts: tuple[Dependencies, ...] = ()  # The same, in the portions in which it was found.


class Observer:
    """The `hooks.Listener` of a process that computes cells."""

    def __init__(self, surroundings: Surroundings, datasets: Callable[[], object]) -> None:
        self.listening = False
        self.activity: Activity | None = None  # None until a cell does something of note.
        self.uses_unheard_reader = False
        self._surroundings, self._start_folder = surroundings, os.getcwd()
        self._edges: defaultdict[Node, set[Node]] = defaultdict(set)
        self._modules: dict[str, Node | None] = {}
        self._memories = Memories[Node]()
        self._memories.add(_PROCESS, lambda: (datasets(), dict(os.environ)))
        self._mentioned = MentionedFiles(surroundings.spec_folder)
        self._recent: set[Node] = set()  # Used since the memories were last compared.
        self._just_loaded: set[Node] = set()  # These can have kept only what one cell used.
        self._familiar: set[Node] = set()
        self._folders: dict[str, tuple[str, float]] = {}  # A state, and until when it is trusted.
        self._output_folders: set[str] = set()
        self._new_activity = partial(Activity, self._state, {})
        self._loading = False

    # Loading.

    def load_method(
        self, method: Watched, known: Iterable[str], load: Callable[[], Loaded]
    ) -> Loaded:
        """``load`` gives the function first. ``known`` names what the driver saw it need."""
        self._edges[method.root] |= {_PROCESS, *((n, self._surroundings.state(n)) for n in known)}
        self.uses_unheard_reader |= any(n.partition(" ")[2] in UNHEARD_READERS for n in known)
        with self._loading_as(method.root):
            loaded = load()
        self._just_loaded.clear()
        self._memories.add(method.root, lambda: loaded[0])
        self._mentioned.add(loaded[0])
        return loaded

    @contextmanager
    def loading_module(self, module: ModuleType, source: bytes) -> Iterator[None]:
        with unheard:
            node = self._module_name(module.__name__, str(module.__file__)), code_state(source)
            self._modules[module.__name__] = node
            if self.listening:
                self._current().imports.add(node)
        with self._loading_as(node):
            yield
        with unheard:
            self._memories.add_module(node, module)
            self._just_loaded.add(node)
        self._mentioned.add_module(module, source)

    # What the hooks report.

    def before_import(self) -> None:
        self._current()

    def imported(self, module: str) -> None:
        if module not in self._modules:
            self._modules[module] = self._unshipped_module(module)
        if module in UNHEARD_READERS and not self.uses_unheard_reader:
            self.uses_unheard_reader = True
            if not self._loading:
                self.begin_cell(())
        if node := self._modules[module]:
            self._current().imports.add(node)
            if node[1] == MISSING:  # The code may yet extend `sys.path`, and try again.
                del self._modules[module]

    def read(self, kind: str, path: str, *, library_may_keep: bool = False) -> None:
        activity, path = self._current(), self._located(path)
        activity.read(kind, path)
        if library_may_keep:
            activity.kept_by_library.add(path)

    def wrote(self, path: str) -> None:
        self.activity = self.activity or self._new_activity()
        self.activity.written.add(path := os.path.abspath(path))
        self._mentioned.discard(path)

    def started_process(self, arguments: list[str]) -> None:
        files = [
            *map(self._located, filter(os.path.isfile, arguments)),
            *self._mentioned.stamps,
        ]
        self._current().started_process(files)

    # Cells.

    def begin_cell(self, paths: Iterable[str]) -> None:
        """Needed only for a cell whose settings name ``paths``, or that may read unheard."""
        activity = self.activity = self.activity or self._new_activity()
        with unheard:
            for path in paths:
                activity.named.add(path)
                if not os.path.isdir(path):
                    activity.read("file", path)
                elif path not in self._output_folders:
                    activity.read("folder", path)
            if self.uses_unheard_reader:
                activity.stamps = self._mentioned.stamps | activity.stamps

    def finish_cell(self, hashed: Mapping[str, str]) -> frozenset[Node]:
        """What the cell itself used. Its identity holds the digests of the ``hashed`` files."""
        activity, self.activity = self.activity, None
        assert activity
        with unheard:
            chosen, by_settings = self._settle(activity, hashed)
            self._recent |= chosen
            # A cache is filled on first use, and may hold something else by the end of the batch.
            if not chosen <= self._familiar:
                self._familiar |= chosen
                self._note_what_was_kept(chosen)
            self._just_loaded.clear()
        return frozenset(chosen | by_settings)

    def finish_batch(self, methods: Iterable[Watched]) -> None:
        self._note_what_was_kept(self._recent)
        for method in methods:
            if new := self._reached([method.root], set()) - method.shared:
                method.shared |= new
                method.parts += (as_dependencies(new | {method.root}, method.watches_code),)

    def dependencies(self, method: Watched, used: Iterable[Node]) -> Dependencies:
        """Of a cell of the batch that has just finished."""
        nodes = self._reached(used, method.shared) | {method.root}
        return as_dependencies(nodes, method.watches_code, method.parts)

    def _current(self) -> Activity:
        if not self._loading:
            self._memories.remember()
        self.activity = self.activity or self._new_activity()
        return self.activity

    @contextmanager
    def _loading_as(self, node: Node) -> Iterator[None]:
        outer = self.activity, self._loading, self.listening
        self.activity, self._loading, self.listening = (inner := self._new_activity()), True, True
        try:
            yield
        finally:
            with unheard:
                self._edges[node] |= self._settle(inner, {})[0]
            self.activity, self._loading, self.listening = outer

    def _settle(self, activity: Activity, hashed: Mapping[str, str]) -> tuple[set[Node], set[Node]]:
        """The inputs that the code chose, and those that only this cell's settings name."""
        chosen, by_settings = set(activity.imports), set[Node]()
        self._output_folders.update(filter(activity.wrote_inside, activity.named))
        for kind, path, state in activity.inputs():
            if path in hashed:
                if state not in (UNSTEADY, MISSING) and file_digest(Path(path)) == hashed[path]:
                    continue
                state = UNSTEADY
            node = self._surroundings.name(kind, path), state
            (by_settings if path in activity.named else chosen).add(node)
            if path in activity.kept_by_library and path not in activity.named:
                self._edges[_PROCESS].add(node)
        return chosen, by_settings

    def _state(self, kind: str, path: str) -> str:
        state, trusted_until = self._folders.get(path, ("", 0.0))
        if kind != "folder" or time.monotonic() >= trusted_until:
            start = time.monotonic()
            state = self._surroundings.state(self._surroundings.name(kind, path))
            if kind == "folder":
                self._folders[path] = (
                    state,
                    start + (time.monotonic() - start) / _FOLDER_CHECK_SHARE,
                )
        return state

    def _located(self, path: str) -> str:
        """As the code gave it, unless the code has moved to another working folder."""
        if not os.path.isabs(path) and (here := os.getcwd()) != self._start_folder:
            path = os.path.join(here, path)
        return path if ".." in path else os.path.normpath(path)  # ".." may follow a link.

    def _module_name(self, module: str, file: str) -> str:
        if self._surroundings.finds(module) == os.path.abspath(file):
            return f"import {module}"
        return self._surroundings.name("file", os.path.abspath(file))

    def _unshipped_module(self, name: str) -> Node | None:
        """A library, a compiled module of the user's, or one that could not be imported."""
        module = sys.modules.get(name)
        file = module_file(module)
        if not is_worth_watching(name) or (module and not (file and os.path.isfile(file))):
            return None
        package = sys.modules.get(name.partition(".")[0])
        if "." in name and is_library_module(name, file) and getattr(package, "__file__", None):
            return None  # Its package's version stands for it.
        target = self._module_name(name, file) if file else f"import {name}"
        return target, self._surroundings.state(target)

    def _note_what_was_kept(self, last_used: set[Node]) -> None:
        for holder in self._memories.changed():
            self._edges[holder] |= last_used if holder in self._just_loaded else self._recent
        self._recent = set()

    def _reached(self, start: Iterable[Node], known: set[Node]) -> set[Node]:
        found, waiting = set[Node](), list(start)
        while waiting:
            if (node := waiting.pop()) not in found and node not in known:
                found.add(node)
                waiting += self._edges.get(node, ())
        return found
