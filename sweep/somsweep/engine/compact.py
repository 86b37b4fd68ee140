"""Rewriting a log with only the cells that its current spec uses."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import compress
from os import PathLike
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from somsweep.engine.folder import Folder
from somsweep.engine.history import History, LoggedBatch, find_keys, totals_of
from somsweep.engine.lock import claim
from somsweep.engine.log import Record, Writer, framed
from somsweep.engine.packing import Status, pack
from somsweep.engine.plan import KEY, Indices, Plan, first_halves
from somsweep.engine.progress import duration
from somsweep.engine.values import Index

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compaction:
    """What compacting a results folder keeps and drops.

    Attributes
    ----------
    kept
        The cells of the current spec that the log holds.
    unused
        Results of cells that the current spec does not ask for.
    replaced
        Earlier attempts at cells of the current spec: failures, and results of code or inputs
        that have changed since.
    unused_seconds
        The computing time that went into the ``unused`` results.
    bytes_before, bytes_after
        The log's size now, and about what it will be.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return 2 * n
    >>> _ = somsweep.run({"axes": {"algorithm": [double], "n": [1, 2]}}, "out", workers=0)
    >>> print(somsweep.compact("out", confirm=lambda summary: False))
    keep  2 cells of the current spec
    size  ... now, about ... after
    """

    kept: int
    unused: int
    replaced: int
    unused_seconds: float
    bytes_before: int
    bytes_after: int

    def __str__(self) -> str:
        lines = [
            f"keep  {self.kept:,} cells of the current spec",
            f"drop  {self.unused:,} results that it does not ask for, which took "
            f"{duration(self.unused_seconds)} to compute",
            f"drop  {self.replaced:,} earlier attempts at its cells, failed or outdated",
            f"size  {decimal(self.bytes_before)} now, about {decimal(self.bytes_after)} after",
        ]
        return "\n".join(compress(lines, [True, self.unused, self.replaced, True]))


def compact(
    out: str | PathLike[str], *, confirm: Callable[[Compaction], bool] | None = None
) -> Compaction:
    """Drop from a results folder the cells that its current spec does not use.

    The current spec is the one that ran there last. The new log is written beside the old one and
    then takes its place, so a kill or a full disk loses nothing. Every value is checked on the way,
    and damaged cells are dropped too.

    Parameters
    ----------
    out
        The results folder.
    confirm
        Is shown what will be dropped, and stops the compaction by returning False. By default
        that is logged.

    Returns
    -------
    Compaction
        What was kept and dropped, or would have been.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> for labels in ([1, 2, 3], [3, 4]):
    ...     _ = somsweep.run({"axes": {"algorithm": [double], "n": labels}}, "out", workers=0)
    >>> result = somsweep.compact("out")
    >>> result.kept, result.unused
    (2, 2)
    """
    folder = Folder(out)
    if not folder.log.is_file():
        folder.read()  # Says that there is no sweep, before a lock makes the folder.
    with claim(folder.path) as held:
        plan, history = folder.read(check_bodies=True)
        kept = _Kept(plan, history)
        summary = kept.summary()
        if confirm is None:
            logger.info("%s", summary)
        elif not confirm(summary):
            return summary
        with folder.writing():
            try:
                folder.new_log.unlink(missing_ok=True)
                with closing(Writer(folder.new_log, 0)) as writer:
                    writer.append(kept.blocks())
                shutil.copymode(folder.log, folder.new_log)
                history.log.close()  # Windows replaces no file that is open.
                held.check()
                folder.new_log.replace(folder.log)
            finally:
                folder.new_log.unlink(missing_ok=True)
        kept.drop_checkpoints(folder.checkpoints)
        del kept
        folder.publish(plan)
    return summary


class _Kept:
    """The part of a history that a plan's cube shows."""

    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._history = plan, history
        self._state = state = history.state(plan.cells.keys, plan.outdated)
        cells = np.lexsort((state.row, state.batch))
        ends = np.searchsorted(state.batch[cells], np.arange(len(history.batches) + 1))
        # Each batch that holds some, with its cells in the order of their rows.
        self._batches = [
            (batch, batch_cells)
            for batch, batch_cells in zip(history.batches, np.split(cells, ends)[1:], strict=False)
            if len(batch_cells)
        ]

    def summary(self) -> Compaction:
        keys, history = self._plan.cells.keys, self._history
        halves, attempts, unused_seconds = first_halves(keys), 0, 0.0
        for rows in history.rows():
            found, _ = find_keys(keys, halves, rows.keys)
            found = np.append(found, np.flatnonzero(rows.keys == b""))  # With those withdrawn.
            attempts += len(found)
            unused_seconds += np.nansum(np.delete(rows.seconds, found))
        kept = sum(len(cells) for _, cells in self._batches)
        sizes = (
            (batch.frame.end - batch.frame.start) * len(cells) // batch.rows
            for batch, cells in self._batches
        )
        return Compaction(
            kept=kept,
            unused=sum(batch.rows for batch in history.batches) - attempts,
            replaced=attempts - kept,
            unused_seconds=float(unused_seconds),
            bytes_before=history.log.size,
            bytes_after=sum(sizes) + sum(map(len, self._preamble())),
        )

    def blocks(self) -> Iterator[bytes]:
        """The bytes of the new log."""
        yield from self._preamble()
        for batch, cells in self._batches:
            if len(cells) == batch.rows:
                yield from self._history.log.blocks(batch.frame.start, batch.frame.end)
            else:
                yield from framed([self._part_of(batch, cells)])

    def drop_checkpoints(self, checkpoints: Path) -> None:
        """Delete those of cells that the plan does not ask for. Each is named after its key."""
        keys = self._plan.cells.keys
        for path in checkpoints.glob("[0-9a-f]" * 32 + "*"):
            key = np.array([bytes.fromhex(path.name[:32])], KEY)
            if keys.take(np.searchsorted(keys, key), mode="clip") != key:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)

    def _preamble(self) -> Iterator[bytes]:
        history = self._history
        ids = {batch.run for batch, _ in self._batches}
        runs = [run for run in history.runs if run["id"] in ids]
        # A withdrawal outlasts its rows, so that no merge brings them back.
        moves = [move for move in history.moves if "to" in move or not ids.isdisjoint(move["runs"])]
        named = [self._state.dependencies, *(move["dependencies"] for move in moves)]
        used = {number for numbers in named for number in np.unique(numbers).tolist()}
        for number in history.dependencies.keys() & used:
            used.update(*(state["includes"] for state in history.dependencies[number]))
        states = [
            state for n, every in history.dependencies.items() if n in used for state in every
        ]
        yield from framed([*runs, *states, *moves, *self._recomputes()])
        yield from framed([*history.plans[-1:], *history.races[-1:]])
        keys = {key for dataset in self._plan.datasets.values() for key in dataset["keys"]}
        keys |= {key for user in [*runs, *states] for _, key in user.get("sources", {}).values()}
        for key, frame in (history.datasets | history.sources).items():
            if key in keys:
                yield from history.log.blocks(frame.start, frame.end)

    def _recomputes(self) -> Iterator[Record]:
        """What goes on withdrawing the results that were replaced, in any log that has them."""
        history, keys = self._history, self._plan.cells.keys
        whole = {batch for batch, cells in self._batches if len(cells) == batch.rows}
        thinned = {batch.recompute for batch in history.batches if batch not in whole}
        for time in sorted({batch.recompute for batch, _ in self._batches} & {*history.recomputes}):
            # Without all of its attempts, a finished one would look unfinished.
            yield history.recomputes[time] | ({"cells": None} if time in thinned else {})
        answers = np.array([*(batch.recompute > 0 for batch in history.batches), False])
        withdrawing = keys[answers[self._state.batch] & (self._state.status != Status.FAILED)]
        for move in history.replaced:
            found, _ = find_keys(withdrawing, first_halves(withdrawing), move["keys"])
            if len(left := np.delete(move["keys"], found)):
                yield move | {"keys": left, "to": np.zeros_like(left)}

    def _part_of(self, batch: LoggedBatch, cells: Indices) -> Record:
        """A batch's record with only the rows of these cells."""
        log, rows = self._history.log, self._state.row[cells]
        record = self._history.record(batch)
        status = record["status"]
        record["reasons"] = list(
            compress(record["reasons"], np.isin(np.flatnonzero(status != Status.DONE), rows))
        )
        record |= {name: at[rows] for name, at in record.items() if isinstance(at, np.ndarray)}
        finished = cells[status[rows] != Status.FAILED]
        record["totals"] = totals_of(self._plan, finished, self._state.seconds[finished])
        return record | pack(Index(log, [(batch.frame, 0)], rows).values())
