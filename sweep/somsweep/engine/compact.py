"""Rewriting a log with only the cells that its current spec uses."""

import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, compress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal

from somsweep.engine.folder import Folder
from somsweep.engine.history import History, Ids, LoggedBatch, SortedKeys, totals_of
from somsweep.engine.lock import claim
from somsweep.engine.log import Record, append, packed
from somsweep.engine.packing import Status, pack
from somsweep.engine.plan import KEY, Indices, Plan
from somsweep.engine.progress import duration
from somsweep.engine.provenance import records_of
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
        kept = _kept_rows(plan, history)
        summary = _summary(plan, history, kept)
        if confirm is None:
            logger.info("%s", summary)
        elif not confirm(summary):
            return summary
        with folder.writing():
            try:
                folder.new_log.unlink(missing_ok=True)
                batches = (_thinned(plan, history, *part) for part in kept.items())
                append(folder.new_log, chain(_other_records(plan, history, kept), batches))
                shutil.copymode(folder.log, folder.new_log)
                history.log.close()  # Windows replaces no file that is open.
                held.check()
                folder.new_log.replace(folder.log)
            finally:
                folder.new_log.unlink(missing_ok=True)
        del kept
        for path in folder.checkpoints.glob("[0-9a-f]" * 32 + "*"):  # Named after their cells.
            if np.array(bytes.fromhex(path.name[:32]), KEY) not in plan.cells.keys:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        folder.publish(plan)
    return summary


class _KeptRows(NamedTuple):
    """The rows of one batch that the cube shows, in their order."""

    rows: NDArray[np.int32]
    cells: Indices
    dependencies: Ids


_Kept = dict[LoggedBatch, _KeptRows]


def _kept_rows(plan: Plan, history: History) -> _Kept:
    state = history.state(plan.cells.keys, plan.outdated)
    order = np.lexsort((state.row, state.batch))
    starts = np.searchsorted(state.batch[order], np.arange(len(history.batches)))
    return {
        batch: _KeptRows(state.row[cells], cells, np.unique(state.dependencies[cells]))
        for batch, cells in zip(history.batches, np.split(order, starts)[1:], strict=True)
        if len(cells)
    }


def _summary(plan: Plan, history: History, kept: _Kept) -> Compaction:
    planned, unused, seconds = SortedKeys(plan.cells.keys), 0, 0.0
    for keys, rows in history.rows():
        is_unused = keys != b""  # A row without a key has been replaced.
        is_unused[planned.find(keys)[0]] = False
        unused, seconds = unused + int(is_unused.sum()), seconds + rows.seconds[is_unused].sum()
    count = sum(len(part.rows) for part in kept.values())
    size = sum((b.frame.end - b.frame.start) * len(kept[b].rows) // b.rows for b in kept)
    return Compaction(
        kept=count,
        unused=unused,
        replaced=sum(batch.rows for batch in history.batches) - unused - count,
        unused_seconds=float(seconds),
        bytes_before=history.log.size,
        bytes_after=size + sum(map(len, map(packed, _other_records(plan, history, kept)))),
    )


def _other_records(plan: Plan, history: History, kept: _Kept) -> Iterator[Record]:
    """What the kept rows rest on, and what keeps a merge from bringing back replaced ones."""
    ids = {batch.run for batch in kept}
    runs = [run for run in history.runs if run["id"] in ids]
    moves = [move for move in history.moves if "to" in move or not ids.isdisjoint(move["runs"])]
    named = [*(part.dependencies for part in kept.values()), *(m["dependencies"] for m in moves)]
    used = {number for numbers in named for number in np.unique(numbers).tolist()}
    states = [state for every in records_of(history.dependencies, used) for state in every]
    thinned = [b for b in history.batches if b not in kept or len(kept[b].rows) < b.rows]
    yield from chain(runs, states, moves, history.withdrawals(thinned))
    incomplete = {batch.recompute for batch in thinned}  # These would look unfinished.
    for time, request in history.recomputes.items():
        yield request | {"cells": None} if time in incomplete else request
    yield from [*history.plans[-1:], *history.races[-1:]]
    keys = {key for dataset in plan.datasets.values() for key in dataset["keys"]}
    keys |= {key for user in [*runs, *states] for _, key in user.get("sources", {}).values()}
    frames = history.datasets | history.sources
    yield from (history.log.whole_record(frames[key]) for key in frames if key in keys)


def _thinned(plan: Plan, history: History, batch: LoggedBatch, kept: _KeptRows) -> Record:
    """A batch's record with only the kept rows."""
    if len(kept.rows) == batch.rows:
        return history.log.whole_record(batch.frame)
    record = history.record(batch)
    has_reason = np.flatnonzero(record["status"] != Status.DONE)
    record["reasons"] = list(compress(record["reasons"], np.isin(has_reason, kept.rows)))
    record |= {name: at[kept.rows] for name, at in record.items() if isinstance(at, np.ndarray)}
    finished = record["status"] != Status.FAILED
    record["totals"] = totals_of(plan, kept.cells[finished], record["seconds"][finished])
    return record | pack(Index(history.log, [(batch.frame, 0)], kept.rows).values())
