"""A dry run: what a run would do, with nothing written."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from somcore.errors import InputError
from somsweep.engine.driver import RunOptions, task_of
from somsweep.engine.edits import Edited, Review
from somsweep.engine.history import History
from somsweep.engine.plan import Indices
from somsweep.engine.selection import Selection
from somsweep.engine.setup import Setup
from somsweep.engine.spec import SpecSource
from somsweep.engine.status import Standing
from somsweep.engine.work import Batch
from somsweep.engine.worker import Lifetime, Worker

_TRIAL_SECONDS = 3.0
_TRIAL_CELLS = 60
_TRIAL_LIMIT = 60.0  # Enough to compile kernels; a cell that needs more stays unmeasured.


@dataclass
class Preview:
    standing: Standing
    job_script: str | None
    edits: str

    def __repr__(self) -> str:
        script = self.job_script and f"Each job runs this script:\n\n{self.job_script}"
        return "\n\n".join(filter(None, [self.edits.rstrip(), str(self.standing), script]))


def dry_run(
    spec: SpecSource,
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    cluster: Any = None,
    scheduler: str | None = None,
    sel: Selection | None = None,
    paths: Mapping[str, str | PathLike[str]] | None = None,
    edited: Edited | None = None,
    recompute: bool = False,
) -> Preview:
    """Check a spec, and show its grid, what ``out`` holds of it and how long the rest will take.

    A built-in method that has never run there is timed on a few cells, which are thrown away.
    Your own functions are not called. After an edit it shows what has changed, and counts the cells
    that this touches as pending, unless they are to be kept.

    Parameters
    ----------
    spec, out, workers, cluster, scheduler, sel, paths, edited, recompute
        As for `somsweep.run`. Nothing is written to ``out``.

    Returns
    -------
    Preview
        It prints as the command does. Its ``standing`` is as `somsweep.status` gives it, its
        ``job_script`` is what each job of a ``cluster`` would run, and ``edits`` describes any.

    Examples
    --------
    >>> import somsweep
    >>> spec = {"axes": {"algorithm": [lambda x: x], "x": [1, 2, 3]}}
    >>> somsweep.dry_run(spec, "results").standing.pending
    3
    """
    placement: dict[str, Any] = {"workers": workers, "cluster": cluster, "scheduler": scheduler}
    options = RunOptions(sel=sel, edited=edited or "recompute", recompute=recompute, **placement)
    setup = Setup.of(spec, out, paths, options)
    with setup.pool as pool:
        # No job is submitted to ask for a program's version, and only workers need to have it.
        with suppress(*[InputError] if pool.remote else []):
            setup.ask_programs(here=True)
        history = setup.folder.checked_history()
        review = Review(setup, history, may_start_job=False)
        edits = review.describe(review.stale) if review.stale.any() else ""
        task = task_of(setup, history, review, options)
        trial = _trial(setup, history, np.flatnonzero(task.selected))
        standing = Standing.of(setup.sweep.plan, history, task.state, task.selected, trial)
        standing.slots = pool.capacity
        return Preview(standing, pool.job_script(), edits)


def _trial(setup: Setup, history: History, cells: Indices) -> dict[int, float]:
    """Time a few cells of each built-in method that has not been timed yet."""
    plan, work, timed = setup.sweep.plan, setup.work, history.totals
    algorithms = plan.along("algorithm", plan.cells.places[cells])
    samples = [
        cells[algorithms == number][:_TRIAL_CELLS]
        for number, method in enumerate(plan.methods.values())
        if not work.calls[number].watch and method.identity not in timed
    ]
    seconds: dict[int, float] = {}
    if not samples:
        return seconds
    lifetime = Lifetime(_TRIAL_LIMIT, time.monotonic())
    with closing(Worker(work, setup.fetch, 1, lifetime=lifetime)) as worker:
        for sample in samples:
            spent = 0.0
            for cell in sample[:, None]:
                if time.monotonic() > lifetime.end:
                    return seconds
                batch = Batch(
                    cell, plan.cells.places[cell], plan.cells.keys[cell], setup.stages.needs[cell]
                )
                answer = worker.submit(batch).result()
                if len(answer.seconds) and not answer.reasons:
                    seconds[cell.item()] = answer.seconds[0]
                if (spent := spent + answer.seconds.sum()) > _TRIAL_SECONDS / len(samples):
                    break
    return seconds
