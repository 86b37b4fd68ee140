"""What a log holds, and what that means for a plan's cells.

Only a list of the batches stays in memory. Their rows are read in groups and let go, so memory
follows the plan and not the folder's past.
"""

import hashlib
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.format1 import upgraded
from somsweep.engine.log import Frame, Log, Record
from somsweep.engine.packing import Status, is_unfinished
from somsweep.engine.plan import KEY, Indices, Keys, Mask, Plan, first_halves, key_order
from somsweep.engine.provenance import UNSTEADY
from somsweep.engine.values import Index

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 200_000

Ids = NDArray[np.int64]  # Of dependencies.


class LoggedBatch(NamedTuple):
    frame: Frame
    rows: int
    run: str
    cpu: str
    time: int  # When it was stored, in nanoseconds. Before format version 3 this is 0.
    recompute: int  # The time of the ``recompute`` record that it answers, or 0.


@dataclass
class State:
    """Where each cell of a plan stands, or what each row of some batches says."""

    status: NDArray[np.int8]
    seconds: NDArray[np.float64]
    reason: NDArray[np.object_]
    batch: NDArray[np.int32]  # Which of the history's batches holds it, or -1.
    row: NDArray[np.int32]  # Its row in that batch.
    dependencies: Ids  # The id of what that row used, or 0.

    @property
    def measured(self) -> NDArray[np.float64]:
        """The seconds of the cells that are done, and NaN for the others."""
        return np.where(self.status == Status.DONE, self.seconds, np.nan)

    @property
    def missing(self) -> Mask:
        return is_unfinished(self.status)


class SortedKeys:
    """Finds keys by their first halves, which numpy compares far faster than whole ones."""

    def __init__(self, keys: Keys) -> None:
        self._keys, self._halves = keys, first_halves(keys)

    def find(self, wanted: Keys) -> tuple[Indices, Indices]:
        """Which of the ``wanted`` keys are among these, and where."""
        if not len(keys := self._keys):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        halves = first_halves(wanted)
        order, places = np.argsort(halves), np.empty(len(wanted), np.intp)
        places[order] = np.searchsorted(self._halves, halves[order])  # In order, for the cache.
        same = keys.take(places, mode="clip") == wanted
        tied = ~same & (self._halves.take(places, mode="clip") == halves)
        places[tied] = np.searchsorted(keys, wanted[tied])
        same[tied] = keys.take(places[tied], mode="clip") == wanted[tied]
        return np.flatnonzero(same), places[same]


@dataclass
class History:
    log: Log = field(init=False)  # Only a history without any record has none.
    end: int = 0  # Where the next record goes.
    frames: list[Frame] = field(default_factory=list)  # Those that mean something in another log.
    plans: list[Record] = field(default_factory=list)
    runs: list[Record] = field(default_factory=list)
    races: list[Record] = field(default_factory=list)
    batches: list[LoggedBatch] = field(default_factory=list)
    datasets: dict[str, Frame] = field(default_factory=dict)
    sources: dict[str, Frame] = field(default_factory=dict)
    # By id, in the log's order. Each further record is another state that the user has vouched for.
    dependencies: dict[int, list[Record]] = field(default_factory=dict)
    moves: list[Record] = field(default_factory=list)
    recomputes: dict[int, Record] = field(default_factory=dict)  # By their time.
    # Per method's identity, its finished cells and their seconds, under any spec.
    totals: dict[str, list[float]] = field(default_factory=dict)
    new_damage: list[tuple[int, int]] = field(default_factory=list)
    _begun: int | None = None  # Where a ``begin`` record lies that no ``end`` has followed.
    _latest: int = 0  # The greatest time in the log.
    _recomputing: int = 0  # The time of the request that new batches answer.

    @classmethod
    def read(cls, path: Path, *, check_bodies: bool = False) -> Self:
        """Read a log, if there is one. Cells' values are left on the disk."""
        if not path.is_file():
            return cls()
        history = cls.of(log := Log(path, check_bodies=check_bodies))
        if (start := history._begun) is not None and all(at < start for at, _ in log.damage):
            log.size = start  # A command that has not ended has no effect.
            history = cls.of(log)
        if history.new_damage:
            logger.warning(
                "%s is damaged: %d of its %d bytes cannot be read. The rest is kept, and "
                "running the spec computes the lost cells again.",
                *(path, sum(end - start for start, end in history.new_damage), log.end),
            )
        return history

    @classmethod
    def of(cls, log: Log, damaged: Collection[int] = ()) -> Self:
        """Every record of a log, with those of a command that has not ended."""
        history, reported = cls(), set[int]()
        for frame, record in log:
            if record["kind"] == "damage":
                reported.update(start for start, _ in record["spans"])
            elif record["kind"] in ("begin", "end"):
                history._begun = frame.start if record["kind"] == "begin" else None
            elif frame.start not in damaged:
                history._add(frame, record)
        # In a large log, damage to a body is known only from the later record that reported it.
        if any(frame.start in reported for frame in history.frames):
            return cls.of(log, reported)
        history.batches.sort(key=lambda batch: batch.time)
        history.log, history.end = log, log.end
        history.new_damage = [span for span in log.damage if span[0] not in reported]
        return history

    def last_run(self) -> Record:
        """If the folder has been moved or copied together with its spec, it names that one."""
        run = self.runs[-1] if self.runs else {}
        with suppress(KeyError, ValueError):  # On Windows, they may lie on different drives.
            way = os.path.relpath(run["spec"], run["folder"])
            if Path(beside := os.path.normpath(self.log.path.absolute().parent / way)).is_file():
                return run | {"spec": beside}
        return run

    def _add(self, frame: Frame, record: Record) -> None:
        self.frames.append(frame)
        self._latest = max(self._latest, record.get("time", 0))
        match record["kind"]:
            case "plan":
                self.plans.append(upgraded(record))
            case "run":
                self.runs.append(record)
            case "race":
                self.races.append(record)
            case "dataset":
                self.datasets[record["key"]] = frame
            case "source":
                self.sources[record["key"]] = frame
            case "batch":
                run, cpu = sys.intern(record["run"]), sys.intern(record["cpu"])
                times = record.get("time", 0), record.get("recompute", 0)
                self.batches.append(LoggedBatch(frame, len(record["keys"]), run, cpu, *times))
                for identity, (cells, seconds) in record["totals"].items():
                    _add_to_total(self.totals, identity, cells, seconds)
            case _:
                self.amend(record)

    def amend(self, record: Record) -> None:
        """Take in a record that changes what rows mean, whether or not the log has it yet."""
        match record["kind"]:
            case "move":
                self.moves.append(record)
            case "recompute":
                self.recomputes.setdefault(record["time"], record)
            case "dependencies" if record.get("grows"):
                self._grow(record)
            case "dependencies":
                if record not in (states := self.dependencies.setdefault(record["id"], [])):
                    states.append(record)

    def _grow(self, addition: Record) -> None:
        """Add to the first state of an id what its cells have been seen to use since."""
        empty: Record = addition | {"digests": {}, "sources": {}}
        first = self.dependencies.setdefault(addition["id"], [empty])[0]
        first["sources"] |= addition.get("sources", {})
        for name, state in addition["digests"].items():
            if first["digests"].setdefault(name, state) != state:
                first["digests"][name] = UNSTEADY

    def move(self, keys: Keys, to: Keys, dependencies: int = 0) -> Record:
        """A record that gives the stored rows of these sorted keys other keys and dependencies.

        Moved to the empty key, a row is withdrawn for good.
        """
        return _move(self._stored_runs(), keys, dependencies) | {"to": to.astype(KEY)}

    def keep(self, keys: Keys, old_ids: Ids, new_ids: Ids) -> Record:
        """A record by which each sorted key's stored rows with the old id rest on the new one."""
        return _move(self._stored_runs(), keys, new_ids) | {"from": old_ids}

    def to_recompute(self, keys: Keys) -> tuple[Mask, list[Record]]:
        """Which of these sorted keys a recompute has still to try, and the records that begin it.

        If the last request for the same keys is unfinished, it goes on, and there are no records.
        The batches that are appended from now on withdraw the results that they replace.
        """
        digest = hashlib.blake2b(keys.tobytes(), digest_size=16).digest()
        requests = [at for at, request in self.recomputes.items() if request["cells"] == digest]
        if requests and (left := self._untried(keys, last := max(requests))).any():
            self._recomputing = last
            return left, []
        self._recomputing = self._now()
        request = {"time": self._recomputing, "cells": digest, "runs": self._stored_runs()}
        return np.ones(len(keys), bool), [{"kind": "recompute"} | request]

    def stamped(self, record: Record) -> Record:
        """A record as it goes into the log: with its time, if that decides anything."""
        if record["kind"] not in ("batch", "race"):
            return record
        return record | {"time": self._now(), "recompute": self._recomputing}

    def _now(self) -> int:
        """The time, but later than any in the log, even if this machine's clock is behind."""
        self._latest = max(time.time_ns(), self._latest + 1)
        return self._latest

    def _stored_runs(self) -> list[str]:
        """With those that were replaced and compacted away, which a merge may bring back."""
        replaced = (run for request in self.recomputes.values() for run in request["runs"])
        return sorted({*(batch.run for batch in self.batches), *replaced})

    def _untried(self, keys: Keys, request: int) -> Mask:
        """Which keys a recompute has neither attempted, nor dropped in a race."""
        left, asked = np.ones(len(keys), bool), SortedKeys(keys)
        batches = (self.record(batch) for batch in self.batches if batch.recompute == request)
        races = (race for race in self.races[-1:] if race.get("recompute") == request)
        for record in chain(batches, races):
            left[asked.find(record["keys"])[1]] = False
        return left

    def withdrawals(self, batches: Iterable[LoggedBatch]) -> Iterator[Record]:
        """For each recompute, a move that withdraws the results which these batches replace."""
        answers = defaultdict(list)
        for batch in batches:
            if batch.recompute in self.recomputes:
                record = self.record(batch)
                answers[batch.recompute].append(record["keys"][record["status"] != Status.FAILED])
        for request, parts in answers.items():
            keys = np.concatenate(parts)
            move = _move(self.recomputes[request]["runs"], keys[key_order(keys)], 0)
            yield move | {"to": np.broadcast_to(np.zeros(1, KEY), len(keys))}

    @cached_property
    def _withdrawals(self) -> list[Record]:
        return list(self.withdrawals(self.batches))

    def record(self, batch: LoggedBatch) -> Record:
        return upgraded(self.log.record(batch.frame))

    def source(self, key: str) -> bytes:
        """The body of a ``source`` record."""
        return self.log.whole_record(self.sources[key])["body"]

    @property
    def plan(self) -> Plan | None:
        return Plan.from_record(self.plans[-1]) if self.plans else None

    def rows(self) -> Iterator[tuple[Keys, State]]:
        """Every row of the log with its key, after all moves, in groups of whole batches."""
        group, size = [], 0
        for number, batch in enumerate(self.batches):
            group.append(number)
            size += max(batch.rows, 20)  # A record's map takes as much memory as 20 rows.
            if size >= _ROWS_AT_A_TIME or number == len(self.batches) - 1:
                yield self._rows(group)
                group, size = [], 0

    def _rows(self, numbers: list[int]) -> tuple[Keys, State]:
        batches = [self.batches[number] for number in numbers]
        records, sizes = list(map(self.record, batches)), [batch.rows for batch in batches]
        keys, status, seconds, used = (
            np.concatenate([record[name] for record in records])
            for name in ("keys", "status", "seconds", "dependencies")
        )
        for move in [*self.moves, *self._withdrawals]:
            runs = set(move["runs"])
            rows = np.flatnonzero(np.repeat([batch.run in runs for batch in batches], sizes))
            moved, places = SortedKeys(move["keys"]).find(keys[rows])
            rows = rows[moved]
            if "from" in move:
                is_named = used[rows] == move["from"][places]
                used[rows[is_named]] = move["dependencies"][places[is_named]]
            else:
                keys[rows], used[rows] = move["to"][places], move["dependencies"]
        reason = np.full(len(keys), "", object)
        reason[status != Status.DONE] = [text for record in records for text in record["reasons"]]
        row = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        batch_of_row = np.repeat(np.array(numbers, np.int32), sizes)
        return keys, State(status, seconds, reason, batch_of_row, row, used)

    def state(self, keys: Keys, outdated: Collection[int] = ()) -> State:
        """Look up sorted keys. A result beats any failure; among equals the latest counts.

        Rows whose dependencies are ``outdated`` do not count.
        """
        state = State(
            status=np.full(len(keys), Status.PENDING, np.int8),
            seconds=np.full(len(keys), np.nan),
            reason=np.full(len(keys), "", object),
            batch=np.full(len(keys), -1, np.int32),
            row=np.zeros(len(keys), np.int32),
            dependencies=np.zeros(len(keys), np.int64),
        )
        asked = SortedKeys(keys if self.batches else keys[:0])
        for row_keys, rows in self.rows():
            found, cells = asked.find(row_keys)
            current = ~np.isin(rows.dependencies[found], list(outdated))
            failed = rows.status[found] == Status.FAILED
            for taken in (failed & is_unfinished(state.status[cells]), ~failed):
                to, source = cells[taken & current], found[taken & current]
                for name, column in vars(state).items():
                    column[to] = getattr(rows, name)[source]
        return state

    def shown(self, plan: Plan) -> State:
        """A plan's cells as its cube shows them, with those that the latest race has dropped."""
        state = self.state(plan.cells.keys, plan.outdated)
        for race in self.races[-1:]:
            _, cells = SortedKeys(plan.cells.keys).find(race["keys"])
            state.status[cells[state.status[cells] == Status.PENDING]] = Status.DROPPED
        return state

    def index(self, batch: NDArray[np.int32], row: NDArray[np.int32]) -> Index:
        """Where the values of these rows lie, as a `State` gives them for some cells."""
        used = np.zeros(len(self.batches) + 1, bool)
        used[batch] = True
        sizes = np.array([*(logged.rows for logged in self.batches), 0]) * used
        firsts = np.cumsum(sizes) - sizes
        records = [(self.batches[at].frame, firsts[at]) for at in np.flatnonzero(used[:-1])]
        return Index(self.log, records, np.where(batch >= 0, firsts[batch] + row, -1))

    def usual_seconds(self) -> dict[str, float]:
        """Per method's identity, the mean time of its finished cells."""
        return {identity: seconds / cells for identity, (cells, seconds) in self.totals.items()}


def totals_of(plan: Plan, cells: Indices, seconds: NDArray[np.float64]) -> dict[str, list[float]]:
    """Per method's identity, how many of these finished cells are its, and their seconds."""
    algorithms = plan.along("algorithm", plan.cells.places[cells])
    methods, totals = list(plan.methods.values()), dict[str, list[float]]()
    for algorithm in np.unique(algorithms):
        times = seconds[algorithms == algorithm]
        _add_to_total(totals, methods[algorithm].identity, len(times), float(times.sum()))
    return totals


def _add_to_total(totals: dict[str, list[float]], key: str, cells: int, seconds: float) -> None:
    cells_before, seconds_before = totals.get(key, (0, 0.0))
    totals[key] = [cells_before + cells, seconds_before + seconds]


def _move(runs: list[str], keys: Keys, dependencies: int | Ids) -> Record:
    return {"kind": "move", "runs": runs, "keys": keys, "dependencies": dependencies}
