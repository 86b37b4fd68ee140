"""A sweep's presence on a Dask cluster: runners on each worker, for as long as its driver lives."""

import asyncio
import pickle
import queue
import time
import uuid
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import distributed
from distributed import Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from somcore.errors import InputError
from somsweep.engine import gpus
from somsweep.engine.dask_internals import plugin_of, remove_worker_plugin, threads_and_memory
from somsweep.engine.fetching import CachedFetch
from somsweep.engine.work import GRACE_SECONDS, Answer, Batch, Work
from somsweep.engine.worker import Halted, Lifetime, Worker

_ASK_AGAIN_SECONDS = 120.0
_REPORT_SECONDS = 2.0


class SweepPlugin(WorkerPlugin):
    """The scheduler sends it to each Dask worker once, also to those that join later.

    It talks to the driver by events on the topic of its name. It reports its running cells there,
    and asks for the inputs that a batch needs, which the driver sends by `deliver_inputs`.
    ``devices`` has the GPUs of the workers, by address, that were given the same as another.
    """

    def __init__(self, name: str, work: Work, devices: dict[str, list[str]]) -> None:
        self.name, self.work, self._devices = name, work, devices
        self.version = version("somsweep")

    async def setup(self, worker: distributed.Worker) -> None:
        self._dask_worker, self._closed = worker, False
        self._lifetime = getattr(worker, "somsweep_lifetime", Lifetime())
        self.deliveries: dict[str, queue.SimpleQueue[dict[str, bytes]]] = {}
        self._fault, shares = version_fault(self.version), None
        try:
            if self.work.gpus:
                devices = self._devices.get(worker.address) or gpus.visible_devices()
                shares = gpus.shares(devices, self.work.gpus, "a worker")
        except InputError as error:
            self._fault = str(error)
        threads, memory = threads_and_memory(worker)
        count, fetch = max(1, threads // self.work.cores), CachedFetch(self._fetch)
        self._worker = Worker(
            self.work, fetch, count, memory=memory, devices=shares, lifetime=self._lifetime
        )
        self._reporting = asyncio.create_task(self._report())

    async def teardown(self, worker: distributed.Worker) -> None:
        self._closed = True
        self._reporting.cancel()
        await asyncio.to_thread(self._worker.close, wait=False)

    def compute(self, batches: list[Batch]) -> list[Answer]:
        if self._fault:
            raise RuntimeError(self._fault)
        return [future.result() for future in list(map(self._worker.submit, batches))]

    async def _report(self) -> None:
        told = None
        while True:
            running = [cell for cell in self._worker.running() if cell.seconds > GRACE_SECONDS]
            if (news := [(cell.key, cell.output) for cell in running]) != told:
                report = {"slots": self._worker.slots, "running": list(map(list, running))}
                self._dask_worker.log_event(self.name, report)
                told = news
            await asyncio.sleep(_REPORT_SECONDS)

    def _fetch(self, keys: list[str]) -> dict[str, bytes]:
        ticket = uuid.uuid4().hex
        delivery = self.deliveries[ticket] = queue.SimpleQueue()
        self._dask_worker.log_event(self.name, {"ticket": ticket, "keys": keys})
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


def deliver_inputs(
    name: str, ticket: str, found: dict[str, bytes], dask_worker: distributed.Worker
) -> None:
    plugin: Any = plugin_of(dask_worker, name)
    plugin.deliveries[ticket].put(found)


def version_fault(expected: str) -> str | None:
    if (found := version("somsweep")) != expected:
        return (
            f"a worker has somsweep {found}, but this run uses {expected}; install the same there"
        )
    return None
