"""What a log holds, and what that means for a plan's cells."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.plan import KEY, Indices, Keys, Mask, Plan
from somsweep.engine.store.log import Reader, Record
from somsweep.engine.store.packing import Status, is_unfinished

logger = logging.getLogger(__name__)


@dataclass
class State:
    """Where each cell of a plan stands."""

    status: NDArray[np.int8]
    seconds: NDArray[np.float64]
    reason: NDArray[np.object_]
    row: Indices  # Its row among all the rows of the log's batches, or -1.
    dependencies: NDArray[np.int64]  # The id of what that row used, or 0.

    @property
    def measured(self) -> NDArray[np.float64]:
        """The seconds of the cells that are done, and NaN for the others."""
        return np.where(self.status == Status.DONE, self.seconds, np.nan)

    @property
    def missing(self) -> Mask:
        return is_unfinished(self.status)


@dataclass
class History:
    plans: list[Record] = field(default_factory=list)
    runs: list[Record] = field(default_factory=list)
    batches: list[Record] = field(default_factory=list)
    datasets: dict[str, Record] = field(default_factory=dict)
    # By id, in the log's order. Each further record is another state that the user has vouched for.
    dependencies: dict[int, list[Record]] = field(default_factory=dict)
    moves: list[Record] = field(default_factory=list)
    new_damage: list[tuple[int, int]] = field(default_factory=list)
    end: int = 0

    @classmethod
    def read(cls, path: Path, *, values: bool = True) -> Self:
        """Read a log, if there is one. Without ``values``, cells' results are left on the disk."""
        history = cls()
        if not path.is_file():
            return history
        reader, reported = Reader(path), set[tuple[int, ...]]()
        for record in reader:
            match record["kind"]:
                case "plan":
                    history.plans.append(record)
                case "run":
                    history.runs.append(record)
                case "dataset":
                    history.datasets[record["key"]] = record
                case "batch":
                    history.batches.append(record if values else record | {"pieces": []})
                case "damage":
                    reported.update(map(tuple, record["spans"]))
                case _:
                    history.amend(record)
        history.end = reader.end
        history.new_damage = [span for span in reader.damage if span not in reported]
        if lost := sum(end - start for start, end in history.new_damage):
            logger.warning(
                "%s is damaged: %d of its %d bytes cannot be read. The rest is kept, and "
                "running the spec computes the lost cells again.",
                *(path, lost, reader.end),
            )
        return history

    def amend(self, record: Record) -> None:
        """Take in a ``dependencies`` or a ``move`` record, whether or not the log has it yet.

        A move gives the rows that its ``runs`` computed for its sorted ``keys`` the keys ``to``, and
        other ``dependencies``. Moved to the empty key, a row is withdrawn for good.
        """
        if record["kind"] == "move":
            self.moves.append(record)
        elif record not in (states := self.dependencies.setdefault(record["id"], [])):
            states.append(record)

    def rows(self) -> tuple[Keys, NDArray[np.int64]]:
        """The cell of each row of each batch, and the id of what it used, after all moves."""
        sizes = [len(batch["keys"]) for batch in self.batches]
        keys, used = self._column("keys", KEY), np.zeros(sum(sizes), np.int64)
        for batch, end in zip(self.batches, np.cumsum(sizes), strict=True):
            used[end - len(batch["keys"]) : end] = batch.get("dependencies", 0)
        for move in self.moves:
            in_runs = np.array([batch["run"] in move["runs"] for batch in self.batches], bool)
            moved = np.flatnonzero(in_runs.repeat(sizes) & np.isin(keys, move["keys"]))
            keys[moved] = move["to"][np.searchsorted(move["keys"], keys[moved])]
            used[moved] = move["dependencies"]
        return keys, used

    @property
    def plan(self) -> Plan | None:
        return Plan.from_record(self.plans[-1]) if self.plans else None

    def _column(self, name: str, dtype: np.dtype | type) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(batch[name] for batch in self.batches)])

    def state(self, keys: Keys, outdated: Collection[int] = ()) -> State:
        """Look up sorted keys. A result beats any failure; among equals the latest counts.

        Rows whose dependencies are ``outdated`` do not count.
        """
        (logged, used), status = self.rows(), self._column("status", np.int8)
        cell = np.searchsorted(keys, logged)
        wanted = np.append(keys, b"")[cell] == logged
        wanted &= ~np.isin(used, list(outdated))
        row = np.full(len(keys), -1)
        for finished in (False, True):
            rows = np.flatnonzero(wanted & ((status != Status.FAILED) == finished))
            row[cell[rows]] = rows
        reasons = np.full(len(status) + 1, "", object)
        reasons[np.flatnonzero(status != Status.DONE)] = [
            reason for batch in self.batches for reason in batch["reasons"]
        ]
        # Row -1 picks the appended value.
        return State(
            status=np.append(status, np.int8(Status.PENDING))[row],
            seconds=np.append(self._column("seconds", np.float64), np.nan)[row],
            reason=reasons[row],
            row=row,
            dependencies=np.append(used, 0)[row],
        )

    def usual_seconds(self) -> dict[str, float]:
        """Per method's identity, the mean time of its finished cells."""
        return {identity: seconds / cells for identity, (cells, seconds) in self.totals().items()}

    def totals(self) -> dict[str, NDArray[np.float64]]:
        """Per method's identity, its finished cells and their seconds, under any spec."""
        totals: dict[str, NDArray[np.float64]] = {}
        for batch in self.batches:
            for identity, total in batch["totals"].items():
                totals[identity] = totals.get(identity, np.zeros(2)) + total
        return totals
