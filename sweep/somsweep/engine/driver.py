"""Running a spec: compute the cells that the log lacks, then show the log as a cube."""

import logging
import shlex
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from somcore.errors import InputError
from somcore.settings import check_setting
from somsweep.engine.costs import seconds_of
from somsweep.engine.dispatch import Dispatcher
from somsweep.engine.edits import Edited, Review
from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.lock import claim
from somsweep.engine.log import Record
from somsweep.engine.packing import Status
from somsweep.engine.plan import Mask
from somsweep.engine.progress import duration
from somsweep.engine.provenance import UNSTEADY, States, holds
from somsweep.engine.run_log import RunLog
from somsweep.engine.running import showing_running
from somsweep.engine.schedule import Queue
from somsweep.engine.selection import Selection
from somsweep.engine.setup import PoolOptions, Setup
from somsweep.engine.spec import SpecSource
from somsweep.engine.view import View

if TYPE_CHECKING:
    from somsweep.engine.race import Race

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RunOptions(PoolOptions):
    """As `somsweep.run` describes them."""

    sel: Selection | None = None
    paths: Mapping[str, str | PathLike[str]] | None = None
    edited: Edited | None = None
    recompute: bool = False
    budget: float | str | timedelta | None = None
    race: str | None = None
    race_over: str | None = None
    race_mean: str | Iterable[str] = ()
    race_tolerance: float = 0
    progress: bool = True


class Finished(NamedTuple):
    """A run's cube, and how many of its selected cells have failed or are pending."""

    view: View
    failed: int
    pending: int


class Task(NamedTuple):
    """The cells that a run is for, their state, and the records that begin a recompute."""

    selected: Mask
    missing: Mask  # Those of them that it is to compute.
    state: State
    request: list[Record]


def compute(spec: SpecSource, out: str | PathLike[str], options: RunOptions) -> Finished:
    """`somsweep.run`, with the counts that decide the command's exit status."""
    start = time.monotonic()
    deadline = start + seconds_of(options.budget)
    check_setting("edited", options.edited, Edited | None)
    setup = Setup.of(spec, out, options.paths, options)
    folder, plan = setup.folder, setup.sweep.plan
    with ExitStack() as stack:
        pool, race = stack.enter_context(setup.pool), _race(setup, options)
        pool.check()
        setup.ask_programs()
        held, history = stack.enter_context(claim(folder.path)), folder.checked_history()
        earlier_race = earlier.race if (earlier := history.plan) else {}
        if options.sel and not race:  # The other cells are still the race's.
            plan.race = earlier_race
        review = Review(setup, history)
        task = task_of(setup, history, review, options)
        try:
            # The pool ends here already, so that no job idles while the cube is written.
            with pool:
                append = folder.appending(history)
                log = RunLog(setup, history, append, held)
                log.add_plan(review.amendments)
                if task.request:
                    pool.remove_checkpoints(setup.work, plan.cells.keys[task.missing])
                    append(task.request)
                try:
                    _dispatch(setup, task, log, race, options, deadline)
                except InputError:  # The race's metric is none of the results.
                    plan.race = earlier_race
                    log.add_plan()
                    raise
                finally:
                    with suppress(Stopped):
                        _review_again(setup, log, review.now)
        except BaseException:
            with suppress(Stopped):
                held.check()
                folder.publish(plan)
            raise
        held.check()
        view = folder.publish(plan)
    tried = task.state.status[task.missing]
    if race:
        tried[(tried == Status.PENDING) & race.dropped[task.missing]] = Status.DROPPED
    counts = np.bincount(tried, minlength=len(Status)).tolist()
    _summarise(setup, counts, int(task.selected.sum()) - len(tried), time.monotonic() - start)
    if time.monotonic() > deadline and counts[Status.PENDING]:
        logger.info("The budget is spent. Run the same command to go on.")
    return Finished(view, counts[Status.FAILED], counts[Status.PENDING])


def task_of(setup: Setup, history: History, review: Review, options: RunOptions) -> Task:
    """Decide what is to be computed, or raise `InputError` if the user must settle an edit."""
    stages, keys = setup.stages, setup.sweep.plan.cells.keys
    named = stages.selected(options.sel or {})
    again, request = np.zeros(len(keys), bool), list[Record]()
    if options.recompute:  # What has been computed from a stage goes with it.
        asked = named | (stages.with_dependents(named) & ~review.shown.missing)
        again[asked], request = history.to_recompute(keys[asked])
        if not request:
            logger.info(
                "Going on with an unfinished recompute, which has %d cells left.", again.sum()
            )
        named = asked
    selected = stages.with_needed(named)
    state = review.settle(options.edited, selected, again)
    state.status[again & ~state.missing] = Status.PENDING
    # A stage that only finished cells needed is not computed for its own sake.
    missing = state.missing & stages.with_needed(named & state.missing)
    return Task(selected, missing, state, request)


def _race(setup: Setup, options: RunOptions) -> "Race | None":
    plan, mean = setup.sweep.plan, options.race_mean
    selected, mean = plan.positions(options.sel or {}), [mean] if isinstance(mean, str) else [*mean]
    rules = options.race_over, mean, options.race_tolerance
    if options.race is None:
        if any(rules):
            raise InputError("the options of a race need its metric too, as in --race loss")
        return None
    from somsweep.engine.race import Race  # With SciPy, which no other run needs.

    plan.race = dict(
        zip(("metric", "over", "mean", "tolerance"), (options.race, *rules), strict=True)
    )
    return Race(setup.sweep, setup.stages, selected, options.race, *rules)


def _dispatch(
    setup: Setup,
    task: Task,
    log: RunLog,
    race: "Race | None",
    options: RunOptions,
    deadline: float,
) -> None:
    plan, pool, stages = setup.sweep.plan, setup.pool, setup.stages
    if not task.missing.any():
        return
    queue = Queue(
        plan,
        task.state,
        np.flatnonzero(task.missing),
        stages,
        log.history.usual_seconds(),
        will_stop=options.budget is not None,
        by_dataset=setup.datasets_are_large(),
    )
    rounds = partial(race.next_round, queue, setup.folder.log, log.append) if race else None
    if rounds:
        rounds()
    if queue:  # A finished race leaves nothing in it.
        pool.start(setup.work, setup.fetch, len(queue))
        log.begin(options.cluster)
        dispatcher = Dispatcher(
            plan, task.state, stages, queue, pool, log.add_batches, fail_fast=options.fail_fast
        )
        with showing_running(setup.folder.path, plan, pool.running):
            dispatcher.run(options.progress, deadline, rounds)


def _review_again(setup: Setup, log: RunLog, at_start: States) -> None:
    """If an input has changed during the run, let the folder say so."""
    if not log.has_batches:
        return
    surroundings = setup.surroundings
    used = {
        name: state
        for name, state in (at_start | log.seen).items()
        if not name.startswith("named ")
    }
    if setup.pool.remote:  # Only the cells have seen how things are there.
        has_changed = UNSTEADY in used.values()
    else:
        has_changed = not all(
            holds(state, surroundings.state(name)) for name, state in used.items()
        )
    if has_changed or setup.sweep.plan.unsteady:
        Review(setup, History.read(setup.folder.log), may_start_job=False).conclude(hide=False)
        log.add_plan()


def _summarise(setup: Setup, counts: list[int], already_done: int, seconds: float) -> None:
    parts = {
        "computed": counts[Status.DONE],
        "already done": already_done,
        "refused": counts[Status.NOT_APPLICABLE],
        "failed": counts[Status.FAILED],
        "dropped by the race": counts[Status.DROPPED],
        "left pending": counts[Status.PENDING],
    }
    text = ", ".join(f"{n:,} {word}" for word, n in parts.items() if n or word == "computed")
    level = logging.WARNING if counts[Status.FAILED] else logging.INFO
    logger.log(level, "Cells: %s, in %s.", text, duration(seconds))
    if unsteady := setup.sweep.plan.unsteady:
        logger.warning(
            "Some cells rest on inputs that have changed: %s. Run again with --edited recompute, "
            "or with --edited keep if that alters no result.",
            "; ".join(unsteady),
        )


def note_stale_report(out: str | PathLike[str]) -> None:
    """For after a run, unless its caller writes the folder's page anew."""
    folder = Folder(out)
    with suppress(OSError):
        if (report := folder.path / "report.html").stat().st_mtime < folder.log.stat().st_mtime:
            command = shlex.join(["somsweep", "report", str(folder.path)])
            logger.info("%s is out of date; renew it with `%s`.", report, command)
