"""Cells on a Dask client: the caller's own, or one that a subclass connects."""

import asyncio
import logging
import math
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from typing import Any
from weakref import WeakSet

from distributed import Client, KilledWorker

from somcore.errors import InputError
from somsweep.engine.errors import Stopped
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.base import Pool
from somsweep.engine.pools.plugin import SweepPlugin, compute_batch
from somsweep.engine.scheduling.batches import Answer, Batch

logger = logging.getLogger(__name__)

_COUNT_SECONDS = 1.0


class DaskPool(Pool):
    remote = True

    def __init__(self, sweep: Sweep, client: Client | None = None) -> None:
        super().__init__(sweep)
        self._given = client
        self._name = f"somsweep-{uuid.uuid4().hex}"
        self._futures: WeakSet[Future[Any]] = WeakSet()
        self._threads: dict[str, int] = {}
        self._counted = -_COUNT_SECONDS

    def connect(self) -> Client:
        assert self._given is not None
        return self._given

    @cached_property
    def client(self) -> Client:
        return self.connect()

    def check(self) -> None:
        if self._given is not None:
            check_versions(self._given)

    @property
    def slots(self) -> int:
        if time.monotonic() > self._counted + _COUNT_SECONDS:
            try:
                self._threads, self._counted = self.client.nthreads(), time.monotonic()
            except (OSError, AttributeError, RuntimeError) as error:
                raise Stopped(f"the Dask scheduler cannot be reached: {error}") from None
        return sum(self._threads.values())

    def program_version(self, algorithm: int) -> str:
        if not self.remote:
            return super().program_version(algorithm)
        future = self._submit(self.sweep.work.program_version, algorithm)
        said = ""
        while not wait([future], 0.25).done:
            if (note := self.tend(1, None)) and note != said:
                logger.info("To check a program on the workers: %s", said := note)
        return future.result()

    def start(self, cells: int) -> None:
        datasets = {own.key: own.pickled() for own in self.sweep.datasets}
        self.client.register_plugin(SweepPlugin(self._name, self.sweep.work, datasets))
        self.callback(self._stop)

    def tend(self, cells: int, seconds: float | None) -> str:
        return "" if self.slots else "waiting for workers"

    def submit(self, batch: Batch) -> Future[Answer]:
        return self._submit(compute_batch, self._name, batch)

    def answer(self, batch: Batch, future: Future[Answer]) -> Answer:
        try:
            return future.result()
        except KilledWorker:
            if len(batch.cells) > 1:
                return Answer.of([], interrupted_after=math.inf)
            return Answer.failure("several workers in a row died while they held it")
        except CancelledError:
            raise Stopped("the Dask cluster cancelled the work or shut down") from None
        except Exception as error:
            raise Stopped(f"a Dask worker failed: {error}") from error

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The result is fetched and released at once: it would die with its worker."""
        task = self.client.submit(function, *arguments, pure=False)

        async def fetch() -> Any:
            return await task

        loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
        future = asyncio.run_coroutine_threadsafe(fetch(), loop)
        self._futures.add(future)
        return future

    def _stop(self) -> None:
        for future in list(self._futures):
            future.cancel()
        self._unregister()

    def _unregister(self) -> None:
        with suppress(Exception):  # The cluster may be gone, and the runners with it.
            self.client.unregister_worker_plugin(self._name)


def check_versions(client: Client) -> None:
    # The standard library's function, because a worker may have no somsweep at all.
    found = client.run(version, "somsweep", on_error="return")
    for worker, theirs in found.items():
        if theirs != (ours := version("somsweep")):
            has = f"somsweep {theirs}" if isinstance(theirs, str) else "no somsweep"
            raise InputError(f"the worker {worker} has {has}, but this run uses {ours}")
