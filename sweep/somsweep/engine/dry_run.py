"""A dry run: what a run would do, with nothing written."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from os import PathLike

import numpy as np

from somcore.errors import InputError
from somsweep.engine.dependencies.edits import settle_edits
from somsweep.engine.folder import Folder
from somsweep.engine.history import History
from somsweep.engine.options import Edited, RunOptions
from somsweep.engine.plan import Indices
from somsweep.engine.planning.prepare import Sweep, prepare
from somsweep.engine.planning.spec import SpecSource
from somsweep.engine.pools.base import Pool
from somsweep.engine.pools.choice import choose_pool
from somsweep.engine.pools.machine import usable_memory
from somsweep.engine.scheduling.batches import Batch
from somsweep.engine.selection import Selection
from somsweep.engine.status import Standing
from somsweep.engine.worker.slots import Lifetime, Slots
from somsweep.methods.registry import METHODS

_TRIAL_SECONDS = 3.0
_TRIAL_CELLS = 60
_TRIAL_LIMIT = 60.0  # Enough to compile kernels; a cell that needs more stays unmeasured.


@dataclass
class Preview:
    standing: Standing
    job_script: str | None

    def __repr__(self) -> str:
        script = f"\n\nEach job runs this script:\n\n{self.job_script}" if self.job_script else ""
        return f"{self.standing}{script}"


def dry_run(
    spec: SpecSource,
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    cluster: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    sel: Selection | None = None,
    paths: Mapping[str, str | PathLike[str]] | None = None,
    edited: Edited | None = None,
    recompute: bool = False,
) -> Preview:
    """Check a spec, and show its grid, what ``out`` holds of it and how long the rest will take.

    A built-in method that has never run there is timed on a few cells, which are thrown away.
    Your own functions are not called.

    Parameters
    ----------
    spec, out, workers, cluster, scheduler, sel, paths, edited, recompute
        As for `somsweep.run`. Nothing is written to ``out``.

    Returns
    -------
    Preview
        It prints as the command does. Its ``standing`` is as `somsweep.status` gives it, and its
        ``job_script`` is what each job of a ``cluster`` would run.

    Examples
    --------
    >>> import somsweep
    >>> spec = {"axes": {"algorithm": [lambda x: x], "x": [1, 2, 3]}}
    >>> somsweep.dry_run(spec, "results").standing.pending
    3
    """
    folder = Folder(out)
    folder.check_writable()
    sweep = prepare(spec, paths or {}, folder.outputs)
    plan, selected = sweep.plan, sweep.plan.positions(sel or {})
    with choose_pool(
        sweep, RunOptions(workers=workers, cluster=cluster, scheduler=scheduler)
    ) as pool:
        # No job is submitted to ask for a program's version, and only workers need to have it.
        with suppress(*[InputError] if pool.remote else []):
            Pool(sweep).ask_programs()
        history = History.read(folder.log)
        wanted = plan.cells_within(selected)
        checker = pool if pool.has_workers else Pool(sweep)
        settle_edits(sweep, history, checker, edited, wanted if recompute else None)
        standing = Standing.of(
            plan, history, wanted, _trial(sweep, history, np.flatnonzero(wanted))
        )
        standing.slots = pool.capacity
        return Preview(standing, pool.job_script())


def _trial(sweep: Sweep, history: History, cells: Indices) -> dict[int, float]:
    """Time a few cells of each built-in method that has not been timed yet."""
    plan, timed = sweep.plan, history.totals()
    algorithms = plan.along("algorithm", plan.cells.places[cells])
    samples = [
        cells[algorithms == number][:_TRIAL_CELLS]
        for number, method in enumerate(plan.methods.values())
        if method.reference in METHODS.keys() - {"command"} and method.identity not in timed
    ]
    seconds: dict[int, float] = {}
    if not samples:
        return seconds
    lifetime = Lifetime(_TRIAL_LIMIT, time.monotonic())
    fetch = Pool(sweep).fetch_datasets
    with closing(Slots(sweep.work, fetch, 1, usable_memory(), lifetime)) as trial:
        for sample in samples:
            spent = 0.0
            for cell in sample.tolist():
                if time.monotonic() > lifetime.end:
                    return seconds
                answer = trial.compute(Batch(np.array([cell]), plan.cells.places[[cell]], 0.0))
                if len(answer.seconds) and not answer.reasons:
                    seconds[cell] = answer.seconds[0]
                if (spent := spent + answer.seconds.sum()) > _TRIAL_SECONDS / len(samples):
                    break
    return seconds
