"""Which of the files that one cell touched were its inputs, and in what state it found them."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from somsweep.digests import Stamp, stamp_of, unsettled_seconds
from somsweep.engine.dependencies.surroundings import MISSING, UNSTEADY

Node = tuple[str, str]  # A dependency's name, and its state.

_CLOCK_LAG_NS = 10_000_000  # Files are stamped by a coarser clock, which runs up to a tick behind.


@dataclass
class Activity:
    """What one cell, or one module as it loads, has done so far. Paths are as it gave them."""

    state_of: Callable[[str, str], str]  # Of a kind of dependency and a path.
    known_files: dict[str, tuple[Stamp, str]]  # Shared by all activities, to spare them the work.
    imports: set[Node] = field(default_factory=set)
    stamps: dict[str, Stamp | None] = field(default_factory=dict)  # Of files, before it read them.
    surveys: dict[tuple[str, str], str] = field(default_factory=dict)  # States, by kind and path.
    named: set[str] = field(default_factory=set)  # By its own settings.
    kept_by_library: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)  # Absolute.
    handed_on: set[str] = field(default_factory=set)  # To a child process, to read or to write.
    first_child_ns: int | None = None

    def read(self, kind: str, path: str) -> None:
        if kind != "file":
            if (kind, path) not in self.surveys:
                self.surveys[kind, path] = self.state_of(kind, path)
        elif path not in self.stamps and not self.wrote(path):
            self.stamps[path] = stamp_of(path)

    def started_process(self, files: list[str]) -> None:
        self.first_child_ns = self.first_child_ns or time.time_ns()
        self.handed_on.update(self.named, set(files) - self.stamps.keys())
        for path in files:
            self.read("file", path)

    def wrote(self, path: str) -> bool:
        return bool(self.written) and os.path.abspath(path) in self.written

    def wrote_inside(self, folder: str) -> bool:
        inside = os.path.join(os.path.abspath(folder), "")
        return any(path.startswith(inside) for path in self.written)

    def inputs(self) -> Iterator[tuple[str, str, str]]:
        """The kind, path and state of each. What it wrote itself, or only passed by, is none."""
        for path, before in self.stamps.items():
            if state := self._file_state(path, before):
                yield "file", path, state
        for (kind, path), state in self.surveys.items():
            if kind == "exists" and (stamp_of(path) or self.wrote(path)):
                continue
            if kind == "folder" and self.wrote_inside(path):
                continue
            yield (
                kind,
                path,
                self.state_of(kind, path) if kind == "listing" and self.written else state,
            )

    def _file_state(self, path: str, before: Stamp | None) -> str | None:
        now = stamp_of(path)
        if before is None:
            return MISSING if now is None and not self.wrote(path) else None
        if before != now:
            return None if now is None or self.wrote(path) or path in self.handed_on else UNSTEADY
        if self._is_childs_output(path, before):
            return None
        if (known := self.known_files.get(path)) and known[0] == before:
            return known[1]
        if os.path.isdir(path):
            return None
        settled, state = not unsettled_seconds(before), self.state_of("file", path)
        if stamp_of(path) != before:
            return UNSTEADY
        if settled:
            self.known_files[path] = before, state
        return state

    def _is_childs_output(self, path: str, stamp: Stamp) -> bool:
        if self.first_child_ns is None or path in self.handed_on:
            return False
        return self.first_child_ns - _CLOCK_LAG_NS <= stamp.modified <= time.time_ns()
