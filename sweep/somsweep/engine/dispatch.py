"""The driver's loop: keep the workers fed, and put each answer in the log before all else."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np

from somsweep.engine.history import State
from somsweep.engine.packing import Status, kind_of
from somsweep.engine.plan import Indices, Plan
from somsweep.engine.pools import Pool
from somsweep.engine.progress import Progress
from somsweep.engine.schedule import Queue
from somsweep.engine.stages import Stages
from somsweep.engine.work import Answer, Batch

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_HOPELESS_AFTER = 20  # Failures in one way, with no success, before a sweep is given up.
_FEW_LABELS = 50
_MOST_MESSAGES = 10
_SAFETY_FACTOR = 3  # How many times longer than expected a batch may plausibly take.

Answered = list[tuple[Indices, Answer]]  # Each answer, with the cells that it is for.


class Dispatcher:
    """Computes the cells of a queue on a pool that has started. ``store`` takes the answers."""

    def __init__(
        self,
        plan: Plan,
        state: State,
        stages: Stages,
        queue: Queue,
        pool: Pool,
        store: Callable[[Answered], None],
        *,
        fail_fast: bool = False,
    ) -> None:
        self._plan, self._state, self._stages = plan, state, stages
        self._queue, self._pool, self._store, self._fail_fast = queue, pool, store, fail_fast
        self._flying: dict[Future[Answer], Batch] = {}
        self._answered: SimpleQueue[Future[Answer]] = SimpleQueue()
        self._reasons: Counter[str] = Counter()
        self._failed: list[int] = []
        self._any_finished = not state.missing.all()
        self._labels = {
            axis: set(np.unique(positions).tolist())
            for axis, positions in self._locate(queue.cells).items()
            if len(plan.axes[axis]) <= _FEW_LABELS and axis != plan.repeats
        }
        self._other_repeats: Indices | None = None  # Cells that are tried before giving up.

    def run(
        self,
        show_progress: bool,
        deadline: float = math.inf,
        next_round: Callable[[], None] | None = None,
    ) -> None:
        """Hand out cells until each has an outcome, or until the run has to stop early.

        No cell starts after the ``deadline``. ``next_round`` lets a race release more cells.
        """
        self._deadline = deadline
        with Progress(len(self._queue), shown=show_progress) as progress:
            self._feed(progress, next_round)

    def _feed(self, progress: Progress, next_round: Callable[[], None] | None) -> None:
        survey_due, may_be_doomed = 0.0, True
        while not self._should_stop():
            if not (self._queue.ready or self._flying):
                if next_round:
                    next_round()
                    progress.expect(len(self._queue))
                if not self._queue.ready:
                    return
                may_be_doomed = True
            if may_be_doomed and len(self._stages.cells) and (doomed := self._queue.take_doomed()):
                answer = self._stages.pass_on_failures(doomed, self._state)
                progress.update(self._accept([(doomed, answer)]), len(self._failed), None, "")
                continue
            # This visits every batch that is out, and a large cluster has thousands.
            if time.monotonic() > survey_due:
                survey_due = time.monotonic() + _TICK_SECONDS / 2
                flying = sum(len(batch.cells) for batch in self._flying.values())
                work_seconds = self._seconds_left()
                note = self._pool.tend(len(self._queue) + flying, work_seconds)
            slots, pace = max(1, self._pool.slots), self._pool.pace
            while self._queue.ready and len(self._flying) < self._room(slots):
                batch = self._queue.take(slots, pace)
                self._flying[future := self._pool.submit(batch)] = batch
                future.add_done_callback(self._answered.put)
            self._pool.flush()
            batches = {future: self._flying.pop(future) for future in self._await_answers()}
            finished = self._accept([(b, self._pool.answer(b, f)) for f, b in batches.items()])
            may_be_doomed = bool(finished)
            budget_left = max(0, self._deadline - time.monotonic())
            seconds = work_seconds and min(work_seconds / slots, budget_left)
            progress.update(finished, len(self._failed), seconds, note)

    def _await_answers(self) -> list[Future[Answer]]:
        """All that have come, waiting at most a tick for the first."""
        answered = []
        with suppress(Empty):
            answered.append(self._answered.get(timeout=_TICK_SECONDS))
            while True:
                answered.append(self._answered.get_nowait())
        return answered

    def _room(self, slots: int) -> int:
        """How many batches may be out. None waits behind another that may outlast the deadline."""
        if (left := self._deadline - time.monotonic()) <= 0:
            return 0
        if left < math.inf and len(self._flying) >= slots:
            longest = max((batch.seconds for batch in self._flying.values()), default=0)
            if self._queue.seconds is None or left < _SAFETY_FACTOR * longest:
                return slots
        return slots * self._pool.batches_per_slot

    def _seconds_left(self) -> float | None:
        if (waiting := self._queue.seconds) is None:
            return None
        # A batch that is overdue may well take as long again.
        now = time.monotonic()
        return waiting + sum(max(sent.seconds, now - sent.made) for sent in self._flying.values())

    def _accept(self, answers: list[tuple[Batch, Answer]]) -> int:
        """Store the outcomes, and count them."""
        answered = [(b.cells[: len(a.status)], a) for b, a in answers if len(a.status)]
        if answered:
            self._store(answered)
        for batch, answer in answers:
            self._queue.put_back(batch.cells[len(answer.status) :], answer.interrupted_after)
        for cells, answer in answered:
            self._state.status[cells], self._state.seconds[cells] = answer.status, answer.seconds
            troubled = cells[answer.status != Status.DONE].tolist()
            for cell, reason in zip(troubled, answer.reasons, strict=True):
                self._note(cell, reason)
            self._any_finished |= (answer.status != Status.FAILED).any()
        if answered:
            self._queue.finish(finished := np.concatenate([cells for cells, _ in answered]))
        return len(finished) if answered else 0

    def _locate(self, cells: Indices) -> dict[str, Indices]:
        places = self._plan.cells.places[cells]
        return {axis: self._plan.along(axis, places) for axis in self._plan.axes}

    def _note(self, cell: int, reason: str) -> None:
        """Count a failure or a refusal, and log it if it is the first of its kind."""
        failed = self._state.status[cell] == Status.FAILED
        self._state.reason[cell], kind = reason, kind_of(reason)
        self._reasons[kind] += 1
        if failed:
            self._failed.append(cell)
        if self._reasons[kind] == 1 and len(self._reasons) <= _MOST_MESSAGES:
            name = self._plan.name(int(self._plan.cells.places[cell]))
            logger.warning("%s %s: %s", "Failed" if failed else "Refused", name, reason)

    def _should_stop(self) -> bool:
        if self._fail_fast and self._failed:
            logger.warning("Stopping at the first failure, as asked.")
            return True
        if time.monotonic() > self._deadline and not (self._flying and self._pool.slots):
            return True
        if self._any_finished or len(self._reasons) > 1 or len(self._failed) < _HOPELESS_AFTER:
            return False
        # One dataset or one method that works is reason enough to go on.
        for axis, positions in self._locate(np.array(self._failed)).items():
            if self._labels.get(axis, set()).difference(positions.tolist()):
                return False
        # So is one seed, and the later ones would not have their turn for long.
        if self._other_repeats is None:
            self._other_repeats = self._queue.hurry_repeats(_FEW_LABELS)
        if not np.isin(self._other_repeats, self._failed).all():
            return False
        logger.warning("Stopping: all %d cells so far failed in the same way.", len(self._failed))
        return True
