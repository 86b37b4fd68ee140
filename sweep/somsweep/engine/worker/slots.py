"""A worker's share of a sweep: a supervised runner for each cell that it computes at once."""

import math
import queue
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.cell_calls import Work
from somsweep.engine.worker.datasets import DatasetCache, Fetch
from somsweep.engine.worker.processes import obtain_launcher
from somsweep.engine.worker.supervisor import Supervisor

if TYPE_CHECKING:
    import psutil

_WATCH_SECONDS = 0.1
_MEASURING_SHARE = 0.03  # Of one core. A machine with many processes is measured less often.


@dataclass
class Lifetime:
    """How long a batch job's worker may compute. Any other worker lives for ever."""

    seconds: float = math.inf
    start: float = 0.0
    declined: float | None = None  # Since when it has had only cells too long for it.

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def fresh(self) -> bool:
        """Whether the job has only just begun, so that a new one would have no more time left."""
        return time.monotonic() - self.start < max(5.0, self.seconds / 20)

    def accepts(self, seconds: float) -> bool:
        now = time.monotonic()
        fits = now < self.end and (self.fresh or now + seconds < self.end)
        self.declined = None if fits else self.declined or now
        return fits


class Slots:
    """``count`` runners that share ``memory`` bytes. Each starts when a batch first needs it."""

    def __init__(
        self, work: Work, fetch: Fetch, count: int, memory: float, lifetime: Lifetime
    ) -> None:
        self._work, self._memory, self._lifetime = work, memory, lifetime
        self._launcher = obtain_launcher(work.cores)
        self._launcher.import_ahead(work.modules)
        cache = DatasetCache(fetch)
        self._supervisors = [
            Supervisor(work, self._launcher, cache, lifetime.end) for _ in range(count)
        ]
        self._idle: queue.LifoQueue[Supervisor] = queue.LifoQueue()
        for supervisor in self._supervisors:
            self._idle.put(supervisor)
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def compute(self, batch: Batch) -> Answer:
        """Run a batch on the next free runner. Each calling thread can keep one runner busy."""
        supervisor = self._idle.get()
        try:
            return self._compute_on(supervisor, batch)
        finally:
            self._idle.put(supervisor)
            if self._closed.is_set():
                self._discard_idle_runners()

    def close(self) -> None:
        self._closed.set()
        for supervisor in self._supervisors:
            supervisor.halt()
        self._launcher.close()
        self._discard_idle_runners()

    def _discard_idle_runners(self) -> None:
        for supervisor in list(self._idle.queue):
            supervisor.discard_runner()

    def _compute_on(self, supervisor: Supervisor, batch: Batch) -> Answer:
        if not self._lifetime.accepts(batch.seconds):
            time.sleep(0.5)  # Or the batch would come straight back, again and again.
            return Answer.of([])
        start, fresh = time.monotonic(), self._lifetime.fresh
        if answer := supervisor.compute(batch.places, batch.budget):
            return answer
        elapsed = time.monotonic() - start
        if fresh and len(batch.places) == 1 and time.monotonic() > self._lifetime.end:
            return Answer.failure("it takes longer than a job's walltime allows", elapsed)
        return Answer.of([], interrupted_after=elapsed)

    def _watch(self) -> None:
        measuring_due = 0.0
        while not self._closed.wait(_WATCH_SECONDS):
            pids = [supervisor.pid for supervisor in self._supervisors]
            used = [0] * len(pids)
            share = self._memory / len(pids)
            if time.monotonic() > measuring_due and any(pids):
                start = time.thread_time()
                used = _memory_of_trees(pids, self._work.memory or share)
                measuring_due = time.monotonic() + (time.thread_time() - start) / _MEASURING_SHARE
            free = self._memory - sum(used)
            for supervisor, pid, memory in zip(self._supervisors, pids, used, strict=True):
                # Without a limit, a runner has its share, and whatever the others leave free.
                supervisor.enforce(pid, memory, self._work.memory or max(share, memory + free))


def _memory_of_trees(roots: list[int], allowed: float) -> list[int]:
    """The resident bytes of each root process with all its descendants."""
    import psutil

    children = defaultdict(list)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
    by_id = {process.pid: process for family in children.values() for process in family}
    sizes = []
    for root in roots:
        tree = [by_id[root]] if root in by_id else []
        for process in tree:
            tree += children.pop(process.pid, [])
        size = sum(_resident(process) for process in tree)
        if size > allowed and len(tree) > 1:
            # Forked processes share pages, which takes longer to allow for.
            size = sum(_resident(process, apportioned=True) for process in tree)
        sizes.append(size)
    return sizes


def _resident(process: "psutil.Process", *, apportioned: bool = False) -> int:
    import psutil

    if apportioned:
        with suppress(psutil.Error, AttributeError):  # Only Linux divides shared pages.
            return process.memory_full_info().pss
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0
