"""Runners on this machine. The driver supervises them itself, so nothing listens on the network."""

from concurrent.futures import Future, ThreadPoolExecutor

from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.base import Pool
from somsweep.engine.pools.machine import usable_memory
from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.slots import Lifetime, Slots


class Local(Pool):
    def __init__(self, sweep: Sweep, workers: int) -> None:
        super().__init__(sweep)
        self._workers = workers

    @property
    def slots(self) -> int:
        return self._workers

    def start(self, cells: int) -> None:
        self._workers = min(self._workers, cells)
        self._threads = ThreadPoolExecutor(self._workers, "somsweep-supervisor")
        self.callback(self._threads.shutdown)
        self._slots = Slots(
            self.sweep.work, self.fetch_datasets, self._workers, usable_memory(), Lifetime()
        )
        self.callback(self._slots.close)
        self.callback(self._threads.shutdown, wait=False, cancel_futures=True)

    def submit(self, batch: Batch) -> Future[Answer]:
        return self._threads.submit(self._slots.compute, batch)
