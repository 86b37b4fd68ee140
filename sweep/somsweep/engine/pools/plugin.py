"""A sweep's presence on a Dask cluster: runners on each worker, for as long as its driver lives."""

import asyncio
import pickle
import queue
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from somsweep.engine.pools.dask_internals import plugin_of, remove_worker_plugin, threads_and_memory
from somsweep.engine.pools.machine import usable_memory
from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.cell_calls import Work
from somsweep.engine.worker.slots import Lifetime, Slots
from somsweep.engine.worker.supervisor import Halted

_ASK_AGAIN_SECONDS = 120.0


class SweepPlugin(WorkerPlugin):
    """The scheduler sends it to each worker once, also to those that join later.

    It holds no dataset. It asks the driver for those that a batch needs, by an event on the topic
    of its name, and the driver calls `deliver_datasets`.
    """

    def __init__(self, name: str, work: Work) -> None:
        self.name, self.work = name, work
        self.version = version("somsweep")

    def setup(self, worker: Worker) -> None:
        self._worker, self._closed = worker, False
        self._lifetime: Lifetime = getattr(worker, "somsweep_lifetime", Lifetime())
        self.deliveries: dict[str, queue.SimpleQueue[dict[str, bytes]]] = {}
        self._fault = version_fault(self.version)
        threads, memory = threads_and_memory(worker)
        count = max(1, threads // self.work.cores)
        self._slots = Slots(
            self.work, self._fetch, count, memory or usable_memory(), self._lifetime
        )
        self._threads = ThreadPoolExecutor(count, "somsweep-supervisor")

    async def teardown(self, worker: Worker) -> None:
        self._closed = True
        await asyncio.to_thread(self._slots.close)
        self._threads.shutdown(wait=False)

    def compute(self, batches: list[Batch]) -> list[Answer]:
        if self._fault:
            raise RuntimeError(self._fault)
        return list(self._threads.map(self._slots.compute, batches))

    def _fetch(self, keys: list[str]) -> dict[str, bytes]:
        ticket = uuid.uuid4().hex
        delivery = self.deliveries[ticket] = queue.SimpleQueue()
        self._worker.log_event(self.name, {"ticket": ticket, "keys": keys})
        deadline = min(self._lifetime.end, time.monotonic() + _ASK_AGAIN_SECONDS)
        try:
            while not self._closed and time.monotonic() < deadline:
                with suppress(queue.Empty):
                    return delivery.get(timeout=0.2)
            raise Halted  # The batch goes back to the driver, which hands it out again.
        finally:
            del self.deliveries[ticket]


class DriverWatch(SchedulerPlugin):
    """Removes a `SweepPlugin` when its driver disconnects, which Dask would keep for ever."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            self._removal = asyncio.create_task(withdraw(self.name, scheduler))


async def withdraw(name: str, dask_scheduler: Scheduler) -> None:
    """Remove both plugins of this name, which ends the sweep's runners."""
    await remove_worker_plugin(dask_scheduler, name)
    with suppress(ValueError):
        dask_scheduler.remove_plugin(name)


def compute_bundle(name: str, batches: bytes) -> bytes:
    """Run batches side by side. Both ways they go pickled, or Dask would search through them."""
    plugin: Any = plugin_of(get_worker(), name)
    return pickle.dumps(plugin.compute(pickle.loads(batches)), pickle.HIGHEST_PROTOCOL)


def deliver_datasets(name: str, ticket: str, found: dict[str, bytes], dask_worker: Worker) -> None:
    plugin: Any = plugin_of(dask_worker, name)
    plugin.deliveries[ticket].put(found)


def version_fault(expected: str) -> str | None:
    if (found := version("somsweep")) != expected:
        return (
            f"a worker has somsweep {found}, but this run uses {expected}; install the same there"
        )
    return None
