"""Running a spec: compute the cells that the log lacks, then show the log as a cube."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from somcore.errors import InputError
from somcore.settings import check_setting
from somsweep.engine.dependencies.edits import settle_edits
from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.lock import claim
from somsweep.engine.options import Edited, RunOptions
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices
from somsweep.engine.planning.prepare import Sweep, prepare
from somsweep.engine.planning.spec import SpecSource
from somsweep.engine.pools.base import Pool
from somsweep.engine.pools.choice import choose_pool
from somsweep.engine.progress import duration
from somsweep.engine.race import Race, Rounds
from somsweep.engine.run_log import RunLog
from somsweep.engine.scheduling.budget import seconds_of
from somsweep.engine.scheduling.dispatch import Dispatcher
from somsweep.engine.scheduling.queue import Queue

if TYPE_CHECKING:
    from somsweep.engine.view import View

logger = logging.getLogger(__name__)


class Finished(NamedTuple):
    """A run's cube, and how many of its selected cells have failed or are pending."""

    view: "View"
    failed: int
    pending: int


def compute(
    spec: SpecSource,
    out: str | PathLike[str],
    options: RunOptions,
    meanwhile: Callable[[], object] | None = None,
) -> Finished:
    """`somsweep.run`, without xarray, whose import takes longer than a small sweep.

    ``meanwhile`` is called in a thread, while other processes compute the cells.
    """
    start = time.monotonic()
    deadline = start + seconds_of(options.budget)
    edited = check_setting("edited", options.edited, Edited | None)
    folder = Folder(out)
    folder.check_writable()
    with ExitStack() as stack:
        sweep = prepare(spec, options.paths or {}, folder.outputs)
        plan, selected = sweep.plan, sweep.plan.positions(options.sel or {})
        race = _race(sweep, selected, options)
        pool = stack.enter_context(choose_pool(sweep, options))
        pool.check()
        pool.ask_programs()
        held = stack.enter_context(claim(folder.path))
        history, wanted = History.read(folder.log), plan.cells_within(selected)
        again = wanted if options.recompute else None
        amendments = settle_edits(sweep, history, pool, edited, again)
        state = history.state(plan.cells.keys, plan.outdated)
        missing = np.flatnonzero(state.missing & wanted)
        try:
            # The pool ends here already, so that no job idles while the cube is written.
            with pool, folder.appending(history) as append:
                log = RunLog(plan, folder, append, held)
                log.add_plan(history, (dataset.record for dataset in sweep.datasets), amendments)
                queue = _queue(pool, history, state, missing, options) if len(missing) else None
                rounds = Rounds(race, queue, folder.log, append) if race and queue else None
                if queue:  # A finished race leaves nothing in it.
                    log.begin(spec, options.paths or {})
                    if meanwhile and options.workers != 0:
                        threading.Thread(target=meanwhile).start()
                    dispatcher = Dispatcher(plan, state, queue, pool, log, options.fail_fast)
                    dispatcher.run(options.progress, deadline, rounds)
        except (KeyboardInterrupt, Stopped):
            with suppress(Stopped):
                held.check()
                folder.publish(plan)
            raise
        held.check()
        view = folder.publish(plan)
    tried = state.status[missing]
    if race:
        tried[(tried == Status.PENDING) & race.dropped[missing]] = Status.DROPPED
    counts = np.bincount(tried, minlength=len(Status)).tolist()
    _summarise(counts, int(wanted.sum()) - len(missing), time.monotonic() - start)
    if time.monotonic() > deadline and counts[Status.PENDING]:
        logger.info("The budget is spent. Run the same command to go on.")
    return Finished(view, counts[Status.FAILED], counts[Status.PENDING])


def _race(sweep: Sweep, selected: dict[str, list[int]], options: RunOptions) -> Race | None:
    rules = options.race_over, options.race_mean, options.race_tolerance
    if options.race is None and any(rules):
        raise InputError("the options of a race need its metric too, as in --race loss")
    return None if options.race is None else Race(sweep, selected, options.race, *rules)


def _queue(
    pool: Pool, history: History, state: State, cells: Indices, options: RunOptions
) -> Queue:
    return Queue(
        pool.sweep.plan,
        state,
        cells,
        history.usual_seconds(),
        will_stop=options.budget is not None,
        by_dataset=pool.datasets_are_large(),
    )


def _summarise(counts: list[int], already_done: int, seconds: float) -> None:
    parts = {
        "computed": counts[Status.DONE],
        "already done": already_done,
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
