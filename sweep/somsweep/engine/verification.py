"""Computing a sample of stored cells again: the net under all that cannot be watched."""

import pkgutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import InputError
from somsweep.engine.checkpoints import Checkpoints
from somsweep.engine.costs import seconds_of
from somsweep.engine.dispatch import Answered, Dispatcher
from somsweep.engine.edits import Review
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.janitor import scratch_folder
from somsweep.engine.log import append
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices, Mask, Plan
from somsweep.engine.restoring import differences
from somsweep.engine.schedule import Queue
from somsweep.engine.selection import Selection
from somsweep.engine.setup import PoolOptions, Setup
from somsweep.engine.sources import recorded_spec
from somsweep.engine.spec import SpecSource
from somsweep.engine.values import read_cell
from somsweep.engine.work import Answer

_LEAST_SAMPLE = 20  # A sweep with few labels gets more cells than it takes to cover them.
_MOST_LABELS_SHOWN = 8


@dataclass(repr=False)
class Verification:
    """How a sample of the stored cells came out when computed again. It prints as the command does.

    Attributes
    ----------
    checked, stored
        How many cells were computed again, and from how many they were drawn.
    differing
        By each such cell's labels, the results that differ, or why it now fails.
    uncovered
        The labels, as ``axis=label``, of which the budget allowed no cell.

    Examples
    --------
    >>> import random
    >>> import somsweep
    >>> def draw(*, seed):
    ...     return random.SystemRandom().random()
    >>> spec = {"axes": {"algorithm": [draw], "seed": 0}}
    >>> _ = somsweep.run(spec, "results")
    >>> somsweep.verify("results", spec).differing
    {'algorithm=draw seed=0': 'value'}
    """

    stored: int
    checked: int = 0
    differing: dict[str, str] = field(default_factory=dict)
    uncovered: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        outcome = f"{len(self.differing):,} differ:" if self.differing else "all are equal."
        lines = [f"Computed {self.checked:,} of {self.stored:,} stored cells again; {outcome}"]
        lines += [f"  {cell}: {what}" for cell, what in self.differing.items()]
        if self.uncovered:
            more = len(self.uncovered) - len(few := self.uncovered[:_MOST_LABELS_SHOWN])
            labels = ", ".join(few) + f" and {more:,} more" * bool(more)
            lines.append(f"The budget allowed no cell of {labels}.")
        return "\n".join(lines)


def verify(
    out: str | PathLike[str],
    spec: SpecSource | None = None,
    client: Any = None,
    *,
    workers: int | None = None,
    cluster: Any = None,
    scheduler: str | None = None,
    sel: Selection | None = None,
    paths: Mapping[str, str | PathLike[str]] | None = None,
    budget: float | str | timedelta = "10m",
    progress: bool = True,
) -> Verification:
    """Compute a sample of the stored cells again, with today's code and files, and compare.

    The sample has every label of every axis. After an edit, it is drawn first from the cells that
    the edit touches. Results must be exactly equal. Nothing in ``out`` changes.

    Parameters
    ----------
    out
        The results folder.
    spec, paths
        As for `somsweep.run`. By default, those of the last run there.
    client, workers, cluster, scheduler, sel, progress
        As for `somsweep.run`.
    budget
        Start no cell after this much wall time.

    Returns
    -------
    Verification
        Its ``differing`` is empty if all is well.

    Examples
    --------
    >>> import somsweep
    >>> spec = {"axes": {"algorithm": {"double": lambda x: 2 * x}, "x": [1, 2, 3]}}
    >>> _ = somsweep.run(spec, "results")
    >>> somsweep.verify("results", spec)
    Computed 3 of 3 stored cells again; all are equal.
    """
    deadline = time.monotonic() + seconds_of(budget)
    stored_plan, history = Folder(out).read()
    if spec is None:
        spec, last_paths = _last_spec(stored_plan, history)
        paths = last_paths | dict(paths or {})
    placement = PoolOptions(client=client, workers=workers, cluster=cluster, scheduler=scheduler)
    setup = Setup.of(spec, out, paths, placement)
    plan, stages = setup.sweep.plan, setup.stages
    with scratch_folder() as scratch, setup.pool as pool:
        pool.check()
        setup.ask_programs()
        review = Review(setup, history)
        stored = review.shown
        stages.find_stored(history, stored)
        has_stages = np.append(stored.status == Status.DONE, True)[stages.needs].all(axis=1)
        candidates = stages.selected(sel or {}) & (stored.status == Status.DONE) & has_stages
        if not candidates.any():
            raise InputError(f"{out} holds no finished cell of this spec to verify")
        result, checked = Verification(int(candidates.sum())), np.zeros(len(plan.cells), bool)

        def compare(answered: Answered) -> None:
            for cells, answer in answered:
                checked[cells] = True
                result.differing |= _differing(setup, history, stored, cells, answer, scratch)

        sample = _sample(plan, candidates, review.stale)
        state = replace(stored, status=stored.status.copy(), seconds=stored.seconds.copy())
        queue = Queue(plan, state, sample, stages, history.usual_seconds(), will_stop=True)
        work = replace(setup.work, checkpoints=Checkpoints.of(scratch / "own", pool.shared_folder))
        pool.start(work, setup.fetch, len(queue))
        Dispatcher(plan, state, stages, queue, pool, compare).run(progress, deadline)
        pool.remove_checkpoints(work, plan.cells.keys[sample])
    result.checked = int(checked.sum())
    covered = _labels_of(plan, checked)
    result.uncovered = [label for label in _labels_of(plan, candidates) if label not in covered]
    return result


def _differing(
    setup: Setup, history: History, stored: State, cells: Indices, answer: Answer, scratch: Path
) -> Iterator[tuple[str, str]]:
    """The name of each of these cells that has come out otherwise, and what differs in it."""
    plan, reasons = setup.sweep.plan, iter(answer.reasons)
    (frame,) = append(fresh := scratch / "fresh.somlog", [answer.values])
    for row, (cell, status) in enumerate(zip(cells, answer.status, strict=True)):
        batch = history.batches[stored.batch[cell]]
        if status == Status.DONE:
            old = read_cell(setup.folder.log, batch.frame, stored.row[cell])
            what = ", ".join(differences(old, read_cell(fresh, frame, row)))
        else:
            what = f"it does not finish now: {next(reasons)}"
        if what:
            cpu = f" (it was stored on {batch.cpu})" if batch.cpu != answer.cpu else ""
            yield plan.name(plan.cells.places[cell]), what + cpu


def _last_spec(plan: Plan, history: History) -> tuple[SpecSource, dict[str, Any]]:
    run = history.last_run()
    if "spec" in run:
        if not Path(run["spec"]).is_file():
            raise InputError(f"the spec is no longer at {run['spec']}; name it with --spec")
        return run["spec"], run["paths"]
    spec = recorded_spec(plan)
    for label, place in run.get("functions", {}).items():
        try:
            spec["axes"]["algorithm"][label] = pkgutil.resolve_name(place)
        except (ImportError, AttributeError, ValueError):
            raise InputError(
                f"{label} was handed over from Python, so call somsweep.verify(out, spec) there"
            ) from None
    return spec, {}


def _positions(plan: Plan, cells: Indices) -> dict[str, Indices]:
    """Each cell's position along each axis, or -1 where its method lacks the axis."""
    places = plan.cells.places[cells]
    algorithms = plan.along("algorithm", places)
    taken = {
        a: np.array([a == "algorithm" or a in m.axes for m in plan.methods.values()])
        for a in plan.axes
    }
    return {a: np.where(taken[a][algorithms], plan.along(a, places), -1) for a in plan.axes}


def _labels_of(plan: Plan, cells: Mask) -> dict[str, None]:
    along = _positions(plan, np.flatnonzero(cells)).items()
    return {
        f"{axis}={plan.axes[axis][at]}": None for axis, p in along for at in np.unique(p[p >= 0])
    }


def _sample(plan: Plan, candidates: Mask, stale: Mask) -> Indices:
    """Cells that cover all labels of the stale candidates, and then of all; at random otherwise."""
    chosen, chance = np.zeros(len(candidates), bool), np.random.default_rng()
    for group in (candidates & stale, candidates):
        cells = chance.permutation(np.flatnonzero(group))
        # The longest axis first, since its cells cover most of the other axes on the way.
        for along in sorted(_positions(plan, cells).values(), key=lambda p: -p.max(initial=0)):
            is_new = ~np.isin(along, along[chosen[cells]]) & (along >= 0)
            chosen[cells[is_new][np.unique(along[is_new], return_index=True)[1]]] = True
        chosen[cells[~chosen[cells]][: max(0, _LEAST_SAMPLE - int(chosen.sum()))]] = True
    return chance.permutation(np.flatnonzero(chosen))
