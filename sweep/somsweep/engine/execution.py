"""Running a spec: compute the cells that the log lacks, then show the log as a cube."""

import logging
import platform
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import timedelta
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from somcore.errors import InputError
from somcore.settings import check_setting
from somsweep.engine.dependencies.edits import Edited, settle_edits
from somsweep.engine.errors import Stopped
from somsweep.engine.plan import Plan
from somsweep.engine.planning.prepare import Sweep, prepare
from somsweep.engine.planning.spec import SpecSource
from somsweep.engine.pools.base import Pool
from somsweep.engine.pools.choice import choose_pool
from somsweep.engine.progress import duration
from somsweep.engine.scheduling.budget import seconds_of
from somsweep.engine.scheduling.dispatch import Dispatcher
from somsweep.engine.scheduling.queue import Queue
from somsweep.engine.scheduling.race import Race, Rounds
from somsweep.engine.selection import Selection
from somsweep.engine.store.folder import Append, Folder
from somsweep.engine.store.history import History
from somsweep.engine.store.lock import Claim, claim
from somsweep.engine.store.log import Record
from somsweep.engine.store.packing import Status

if TYPE_CHECKING:
    from distributed import Client

    from somsweep.engine.store.view import View

logger = logging.getLogger(__name__)

_PACKAGES = ("somsweep", "numpy", "numba", "scipy", "biopython", "distributed", "xarray", "zarr")
_FIRST_SNAPSHOT_SECONDS = 20.0
_SNAPSHOT_SHARE = 0.01  # Of a run's time, what goes to keeping cube.zarr fresh.


class Finished(NamedTuple):
    """A run's cube, and how many of its selected cells have failed or are pending."""

    view: "View"
    failed: int
    pending: int


def compute(
    spec: SpecSource,
    out: str | PathLike[str],
    client: "Client | None",
    *,
    workers: int | None,
    cluster: str | PathLike[str] | None,
    scheduler: str | None,
    sel: Selection | None,
    paths: Mapping[str, str | PathLike[str]] | None,
    edited: Edited | None,
    recompute: bool,
    budget: float | str | timedelta | None,
    race: str | None,
    race_over: str | None,
    race_mean: str | Iterable[str],
    race_tolerance: float,
    fail_fast: bool,
    dashboard: bool,
    progress: bool,
    meanwhile: Callable[[], object] | None = None,
) -> Finished:
    """`somsweep.run`, without xarray, whose import takes longer than a small sweep.

    ``meanwhile`` is called in a thread, while other processes compute the cells.
    """
    start = time.monotonic()
    deadline = start + seconds_of(budget)
    edited = check_setting("edited", edited, Edited | None)
    folder = Folder(out)
    folder.check_writable()
    with ExitStack() as stack:
        sweep = prepare(spec, paths or {}, folder.outputs)
        plan, selected = sweep.plan, sweep.plan.positions(sel or {})
        if race is None and (race_over or race_mean or race_tolerance):
            raise InputError("the options of a race need its metric too, as in --race loss")
        contest = None
        if race is not None:
            contest = Race(sweep, selected, race, race_over, race_mean, race_tolerance)
        pool = choose_pool(
            sweep, client, workers, cluster, scheduler, raises=fail_fast, dashboard=dashboard
        )
        stack.enter_context(pool)
        pool.check()
        pool.ask_programs()
        with claim(folder.path) as held:
            history = History.read(folder.log)
            wanted = plan.cells_within(selected)
            amendments = settle_edits(sweep, history, pool, edited, wanted if recompute else None)
            state = history.state(plan.cells.keys, plan.outdated)
            missing = np.flatnonzero(state.missing & wanted)
            try:
                # The pool ends here already, so that no job idles while the cube is written.
                with pool, folder.appending(history) as append:
                    _record_plan(sweep, history, amendments, folder, append)
                    if len(missing):
                        usual, will_stop = history.usual_seconds(), budget is not None
                        queue = Queue(
                            plan,
                            state,
                            missing,
                            usual,
                            will_stop=will_stop,
                            by_dataset=pool.datasets_are_large(),
                        )
                        rounds = Rounds(contest, queue, folder.log, append) if contest else None
                    if len(missing) and queue:  # A finished race leaves nothing to start.
                        commit = _Committer(plan, folder, append, pool, held, _origin(spec, paths))
                        dispatcher = Dispatcher(plan, state, queue, pool, commit, fail_fast)
                        if meanwhile and workers != 0:
                            threading.Thread(target=meanwhile).start()
                        dispatcher.run(progress, deadline, rounds)
            except (KeyboardInterrupt, Stopped):
                with suppress(Stopped):
                    held.check()
                    folder.publish(plan)
                raise
            held.check()
            view = folder.publish(plan)
    tried = state.status[missing]
    if contest:
        tried[(tried == Status.PENDING) & contest.dropped[missing]] = Status.DROPPED
    _summarise(state.status[wanted], tried, time.monotonic() - start)
    if time.monotonic() > deadline and (tried == Status.PENDING).any():
        logger.info("The budget is spent. Run the same command to go on.")
    counts = np.bincount(tried, minlength=len(Status)).tolist()
    return Finished(view, counts[Status.FAILED], counts[Status.PENDING])


def _record_plan(
    sweep: Sweep, history: History, amendments: list[Record], folder: Folder, append: Append
) -> None:
    records = [data.record for data in sweep.datasets if data.record["key"] not in history.datasets]
    if (plan := sweep.plan.to_record()) not in history.plans[-1:] or amendments:
        folder.withdraw()  # It shows another spec, or cells that no longer count.
        records += [*amendments, plan]
    if records:
        append(records)


def _origin(spec: SpecSource, paths: Mapping[str, str | PathLike[str]] | None) -> Record:
    """Where a run's spec is, for the command that runs one of its cells again."""
    if isinstance(spec, Mapping):
        return {}
    folders = {name: _absolute(path) for name, path in (paths or {}).items()}
    return {"spec": _absolute(spec), "paths": folders}


def _absolute(path: str | PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())


class _Committer:
    """Logs a run's batches, and now and then shows them to readers who have only xarray."""

    def __init__(
        self, plan: Plan, folder: Folder, append: Append, pool: Pool, held: Claim, origin: Record
    ) -> None:
        self._held = held
        self._plan, self._folder, self._append, self._pool = plan, folder, append, pool
        self._id, self._slots = uuid.uuid4().hex, 0
        self._logged_dependencies: set[int] = set()
        self._snapshot_due = time.monotonic() + _FIRST_SNAPSHOT_SECONDS
        versions = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES}
        started = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        append([{"kind": "run", "id": self._id, "started": started, "versions": versions} | origin])

    def __call__(self, batches: list[Record]) -> None:
        self._held.check()
        used = {
            record["id"]: record
            for batch in batches
            for record in batch.pop("dependency_records")
            if record["id"] not in self._logged_dependencies
        }
        self._logged_dependencies.update(used)
        self._append([*used.values(), *(batch | {"run": self._id} for batch in batches)])
        if self._pool.slots != self._slots:
            self._slots = self._pool.slots
            self._held.announce(self._slots)
        if (start := time.monotonic()) > self._snapshot_due:
            with suppress(Stopped):  # Only the log is worth stopping for.
                self._folder.snapshot(self._plan)
            self._snapshot_due = start + (time.monotonic() - start) / _SNAPSHOT_SHARE


def _summarise(wanted: np.ndarray, tried: np.ndarray, seconds: float) -> None:
    counts = np.bincount(tried, minlength=len(Status))
    parts = {
        "computed": counts[Status.DONE],
        "already done": len(wanted) - len(tried),
        "refused": counts[Status.NOT_APPLICABLE],
        "failed": counts[Status.FAILED],
        "dropped by the race": counts[Status.DROPPED],
        "left pending": counts[Status.PENDING],
    }
    text = ", ".join(
        f"{count:,} {word}" for word, count in parts.items() if count or word == "computed"
    )
    level = logging.WARNING if counts[Status.FAILED] else logging.INFO
    logger.log(level, "Cells: %s, in %s.", text, duration(seconds))
