"""A sweep's presence on a Dask worker: its datasets, and a runner process for each thread."""

import math
import queue
import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import psutil
from distributed import Worker, WorkerPlugin, get_worker

from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.cell_calls import Work
from somsweep.engine.worker.supervisor import Supervisor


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
        """Whether no other job would have much more time to offer."""
        return time.monotonic() - self.start < max(5.0, self.seconds / 20)

    def accepts(self, seconds: float) -> bool:
        now = time.monotonic()
        fits = now < self.end and (self.fresh or now + seconds < self.end)
        self.declined = None if fits else self.declined or now
        return fits


class SweepPlugin(WorkerPlugin):
    """The scheduler sends it to each worker once, also to those that join later."""

    def __init__(self, name: str, work: Work, datasets: dict[str, bytes]) -> None:
        self.name, self.work, self.datasets = name, work, datasets
        self.version = version("somsweep")

    def setup(self, worker: Worker) -> None:
        self.lifetime: Lifetime = getattr(worker, "somsweep_lifetime", Lifetime())
        self.fault = version_fault(self.version)
        self.memory = worker.memory_manager.memory_limit or psutil.virtual_memory().total
        self.supervisors: list[Supervisor] = []
        self.supervisors += [
            Supervisor(self.work, self.datasets, self._room, self.lifetime.end)
            for _ in range(worker.state.nthreads)
        ]
        self.idle: queue.LifoQueue[Supervisor] = queue.LifoQueue()
        for supervisor in self.supervisors:
            self.idle.put(supervisor)

    def _room(self, asker: Supervisor) -> float:
        """A runner's share of the worker's memory, or more while the others leave theirs unused."""
        others = [own.memory for own in self.supervisors if own is not asker]
        return max(self.memory / (1 + len(others)), self.memory - sum(others))

    def teardown(self, worker: Worker) -> None:
        for supervisor in self.supervisors:
            supervisor.close()

    def compute(self, batch: Batch) -> Answer:
        if self.fault:
            raise RuntimeError(self.fault)
        if not self.lifetime.accepts(batch.seconds):
            time.sleep(0.5)  # Or the batch would come straight back, again and again.
            return Answer.of([])
        start, fresh = time.monotonic(), self.lifetime.fresh
        supervisor = self.idle.get()
        try:
            outcomes = supervisor.compute(batch.places, batch.budget)
        finally:
            self.idle.put(supervisor)
        elapsed = time.monotonic() - start
        if outcomes:
            return Answer.of(outcomes)
        if fresh and len(batch.places) == 1 and time.monotonic() > self.lifetime.end:
            return Answer.failure("it takes longer than a job's walltime allows", elapsed)
        return Answer.of([], interrupted_after=elapsed)


def compute_batch(plugin: str, batch: Batch) -> Answer:
    own: Any = get_worker().plugins[plugin]
    return own.compute(batch)


def version_fault(expected: str) -> str | None:
    if (own := version("somsweep")) != expected:
        return f"a worker has somsweep {own}, but this run uses {expected}; install the same there"
    return None
