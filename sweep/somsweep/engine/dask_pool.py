"""Cells on a Dask cluster: the caller's, one at an address, or a new one on this machine.

The driver never blocks on the scheduler. Each request runs on the client's event loop and is given
up after a while, so that a frozen scheduler neither hangs a run nor keeps it from being stopped.
"""

import asyncio
import logging
import math
import os
import pickle
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any
from weakref import WeakSet

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, Security
from distributed.comm import get_address_host

from somcore.errors import InputError
from somsweep.engine import gpus
from somsweep.engine.dask_internals import LOOPBACK, in_background
from somsweep.engine.dask_plugin import (
    DriverWatch,
    SweepPlugin,
    compute_bundle,
    deliver_inputs,
    withdraw,
)
from somsweep.engine.dask_servers import private_client, quiet_dask, write_keys
from somsweep.engine.errors import Stopped
from somsweep.engine.fetching import Fetch
from somsweep.engine.janitor import scratch_folder
from somsweep.engine.plan import Keys
from somsweep.engine.pools import Pool, Result
from somsweep.engine.prepare import Sweep
from somsweep.engine.running import Sighting
from somsweep.engine.work import Answer, Batch, Work, failure

logger = logging.getLogger(__name__)

FAREWELL_SECONDS = 3.0  # The longest wait for the cluster once a run is over.
# A Dask task costs the driver milliseconds, so on a large cluster one carries a bundle of short
# batches, which a worker runs side by side.
_TASKS_A_SECOND = 50
_LARGEST_BUNDLE = 8
_COUNT_SECONDS = 1.0
_POLL_SECONDS = 0.25
_DELIVERIES_AT_ONCE = 8  # Each is in the memory of the driver and the scheduler while it lasts.
_DELIVERY_SECONDS = 120.0
# Results stay on the workers while the driver holds this much that it has yet to log, as when it is
# busy with a snapshot, or its disk is slower than the cluster.
_MOST_UNLOGGED_BYTES = 64 << 20
_FETCHES_AT_ONCE = 8
_FETCH_SECONDS = 5.0
_CONNECT_SECONDS = 10
_MOST_RESTARTS = 3


class _Request:
    """A question to the cluster, which is given twice Dask's time-out for connections to answer."""

    def __init__(self, client: Client, call: Callable[[], Awaitable[Any]]) -> None:
        self._patience = 2 * parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._waited, self._checked, self._warned = 0.0, time.monotonic(), False
        try:
            self._future = in_background(client, call)
        except (AttributeError, RuntimeError):
            raise Stopped("the Dask client has been closed") from None

    def is_answered(self) -> bool:
        # A long gap between two checks means that this process was busy or suspended.
        now = time.monotonic()
        self._waited, self._checked = self._waited + min(now - self._checked, 1.0), now
        if self._future.done():
            return True
        if self._waited > self._patience:
            self._future.cancel()
            raise Stopped(f"the Dask scheduler has not answered for {self._patience:g} s")
        if self._waited > self._patience / 4 and not self._warned:
            self._warned = True
            logger.warning("The Dask scheduler does not answer; it has %g s.", self._patience)
        return False

    def result(self) -> Any:
        while not self.is_answered():
            wait([self._future], _POLL_SECONDS)
        try:
            return self._future.result()
        except (OSError, AttributeError, RuntimeError, CancelledError) as error:
            raise Stopped(f"the Dask scheduler cannot be reached: {error}") from None


class DaskPool(Pool):
    """On the client that a subclass connects."""

    remote = True

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._devices: dict[str, list[str]] = {}
        self._reports: dict[str, tuple[float, dict[str, Any]]] = {}  # The latest of each worker.
        self._name = f"somsweep-{uuid.uuid4().hex}"
        self._futures: WeakSet[Future[Any]] = WeakSet()
        self._slots: int | None = None
        self._count: _Request | None = None
        self._count_due = 0.0
        self._bundle: dict[Future[Answer], Batch] = {}
        self._largest_bundle = 1
        self._fetching = asyncio.Semaphore(_FETCHES_AT_ONCE)
        self._unlogged: dict[Future[Answer], int] = {}  # The bytes of each answer that waits.

    def connect(self) -> Client:
        raise NotImplementedError

    @cached_property
    def client(self) -> Client:
        return self.connect()

    @property
    def slots(self) -> int:
        """As last counted. The counting also shows that the scheduler is alive."""
        if self._count is None and time.monotonic() > self._count_due:
            self._count = _Request(self.client, self.client.nthreads)
        if self._count and (self._slots is None or self._count.is_answered()):
            threads, cores = self._count.result(), self.sweep.limits.cores
            for gone in self._reports.keys() - threads.keys():
                del self._reports[gone]
            reported = {at: report["slots"] for at, (_, report) in self._reports.copy().items()}
            sizes = [reported.get(at) or max(1, count // cores) for at, count in threads.items()]
            self._slots = sum(sizes)
            self._largest_bundle = min(_LARGEST_BUNDLE, max(1, min(sizes, default=0) // 2))
            self._count = None
            self._count_due = time.monotonic() + (_COUNT_SECONDS if self._slots else 0.0)
        return self._slots or 0

    @property
    def pace(self) -> float:
        return max(super().pace, self.slots / _TASKS_A_SECOND / self._largest_bundle)

    @property
    def has_workers(self) -> bool:
        return not self.job_script() and self.slots > 0

    def on_worker(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if not self.remote:
            return function(*arguments)
        future = self._submit(function, *arguments)
        said = ""
        while not wait([future], _POLL_SECONDS).done:
            if (note := self.tend(1, None)) and note != said:
                logger.info("To check programs and files on the workers: %s", said := note)
        return future.result()

    def start(self, work: Work, fetch: Fetch, cells: int) -> None:
        client, name, self._fetch_inputs = self.client, self._name, fetch
        self._deliveries: set[asyncio.Task[None]] = set()
        self._delivering = asyncio.Semaphore(_DELIVERIES_AT_ONCE)
        self.callback(self._stop)
        client.subscribe_topic(name, self._on_event)
        self.ask(lambda: client.register_plugin(SweepPlugin(name, work, self._devices)))

    def tend(self, cells: int, seconds: float | None) -> str:
        return "" if self.slots else "waiting for workers"

    def submit(self, batch: Batch) -> Future[Answer]:
        self._bundle[future := Future[Answer]()] = batch
        seconds = sum(bundled.seconds for bundled in self._bundle.values())
        if len(self._bundle) >= self._largest_bundle or seconds >= self.slots / _TASKS_A_SECOND:
            self.flush()
        return future

    def flush(self) -> None:
        if bundle := self._bundle:
            self._bundle = {}
            task = self._submit(compute_bundle, self._name, pickle.dumps([*bundle.values()]))
            task.add_done_callback(partial(self._unbundle, list(bundle)))

    def answer(self, batch: Batch, future: Future[Answer]) -> Answer:
        self._unlogged.pop(future, None)
        try:
            return future.result()
        except KilledWorker:
            if len(batch.cells) > 1:
                return Answer.of([], interrupted_after=math.inf)
            return Answer.of([failure("several workers in a row died while they held it")])
        except CancelledError:
            raise Stopped("the Dask cluster cancelled the work or shut down") from None
        except Exception as error:
            raise Stopped(f"a Dask worker failed: {error}") from error

    def running(self) -> list[Sighting]:
        now, reports = time.monotonic(), self._reports.copy().values()
        cells = (
            (Sighting(*cell), now - at) for at, report in reports for cell in report["running"]
        )
        return [cell._replace(seconds=cell.seconds + age) for cell, age in cells]

    def remove_checkpoints(self, work: Work, keys: Keys) -> None:
        if not work.checkpoints.remove(keys) and self.remote and self.has_workers:
            removing = partial(self.client.run, work.checkpoints.remove, keys)
            wait([in_background(self.client, removing)], FAREWELL_SECONDS)

    def ask(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """The result of a call to one of the client's methods, or `Stopped` if none comes."""
        return _Request(self.client, call).result()

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run a task, and fetch its result at once, since Dask loses it if the worker dies."""
        try:
            task = self.client.submit(function, *arguments, pure=False)
            future = in_background(self.client, partial(self._fetch, task))
        except Exception:
            if self.client.status == "running":
                raise
            raise Stopped("the connection to the Dask scheduler was lost") from None
        self._futures.add(future)
        return future

    async def _fetch(self, task: Any) -> Any:
        await task.exception()  # Waits for the task, and leaves its result where it is.
        async with self._fetching:
            while sum(self._unlogged.copy().values()) > _MOST_UNLOGGED_BYTES:
                await asyncio.sleep(_POLL_SECONDS / 10)
            fetch = asyncio.ensure_future(task)
            # If its worker has died meanwhile it is computed again, and others must not wait.
            await asyncio.wait([fetch], timeout=_FETCH_SECONDS)
        return await fetch

    def _unbundle(self, futures: list[Future[Answer]], task: Future[bytes]) -> None:
        try:
            answers = pickle.loads(task.result())
        except Exception as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, answer in zip(futures, answers, strict=True):
                self._unlogged[future] = len(answer.values["body"])
                future.set_result(answer)

    def _on_event(self, event: tuple[float, dict[str, Any]]) -> None:
        if "running" in event[1]:
            self._reports[event[1]["worker"]] = time.monotonic(), event[1]
            return
        delivery = asyncio.create_task(self._deliver(event[1]))
        self._deliveries.add(delivery)  # The event loop keeps only a weak reference.
        delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, request: dict[str, Any]) -> None:
        ticket, keys, at = request["ticket"], request["keys"], request["worker"]
        async with self._delivering:
            found = await asyncio.to_thread(self._fetch_inputs, list(keys))
            with suppress(Exception):  # The worker has gone, or will ask again.
                sending = self.client.run(deliver_inputs, self._name, ticket, found, workers=[at])
                await asyncio.wait_for(sending, _DELIVERY_SECONDS)

    def _stop(self) -> None:
        for future in list(self._futures):
            future.cancel()
        with suppress(Exception):  # The cluster may be gone, and the runners with it.
            self.client.unsubscribe_topic(self._name)
            self._withdraw()

    def _withdraw(self) -> None:
        client = self.client
        removal = in_background(client, lambda: client.run_on_scheduler(withdraw, self._name))
        wait([removal], FAREWELL_SECONDS)


class GivenCluster(DaskPool):
    """One that is running already: a client, a cluster object, or a scheduler's address.

    The TLS files for an address come from Dask's configuration, which the command's options fill.
    """

    def __init__(self, sweep: Sweep, given: Any) -> None:
        super().__init__(sweep)
        if not (isinstance(given, Client | str) or hasattr(given, "scheduler_address")):
            raise InputError(f"{given!r} is neither a Dask client nor a Dask cluster")
        self._given = given

    def connect(self) -> Client:
        if isinstance(given := self._given, Client):
            return given
        if isinstance(given, str):
            encrypted = given.startswith("tls://")
            if encrypted != bool(dask.config.get("distributed.comm.tls.ca-file")):
                raise InputError(
                    "a tls:// address goes with --tls-ca-file, --tls-cert and --tls-key"
                )
            if not encrypted:
                logger.warning(
                    "%s is not encrypted: whoever can reach it can read the data.", given
                )
            self.enter_context(quiet_dask())
        try:
            client = Client(given, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error.__cause__ or "") or error
            raise InputError(f"cannot connect to {given}: {cause}") from None
        self.callback(_close, client)
        return client

    def check(self) -> None:
        client, limits = self.client, self.sweep.limits
        # The standard library's function, because a worker may have no somsweep at all.
        found = self.ask(lambda: client.run(version, "somsweep", on_error="return"))
        for worker, installed in found.items():
            if installed != (needed := version("somsweep")):
                has = f"somsweep {installed}" if isinstance(installed, str) else "no somsweep"
                raise InputError(f"the worker {worker} has {has}, but this run uses {needed}")
        for worker, threads in self.ask(client.nthreads).items():
            if threads < limits.cores:
                raise InputError(
                    f"[limits] asks for {limits.cores} cores a cell, but the worker {worker} has "
                    f"{threads}; start the workers with --nthreads {limits.cores} or more"
                )
        if limits.gpus:
            self._divide_gpus()

    def start(self, work: Work, fetch: Fetch, cells: int) -> None:
        self.ask(lambda: self.client.register_plugin(DriverWatch(self._name, self.client.id)))
        super().start(work, fetch, cells)

    def _divide_gpus(self) -> None:
        """Workers on one machine that see the same GPUs must not all use each of them."""
        rivals = defaultdict(list)
        for worker, devices in self.ask(lambda: self.client.run(gpus.visible_devices)).items():
            rivals[get_address_host(worker), *devices].append(worker)
        for (_, *devices), workers in rivals.items():
            for number, worker in enumerate(workers):
                self._devices[worker] = devices[number :: len(workers)]
                where = f"the worker {worker}, of {len(workers)} with the same devices,"
                gpus.shares(self._devices[worker], self.sweep.limits.gpus, where)


class LocalCluster(DaskPool):
    """A private scheduler on loopback, and a worker started as a batch job starts its own."""

    remote = False

    def __init__(self, sweep: Sweep, slots: int, *, dashboard: bool) -> None:
        super().__init__(sweep)
        self._capacity, self._dashboard, self._starts = slots, dashboard, 0

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def has_workers(self) -> bool:
        return False

    def connect(self) -> Client:
        security = Security.temporary()
        client = self.enter_context(
            private_client(security, dashboard=self._dashboard, host=LOOPBACK)
        )
        keys = write_keys(security, self.enter_context(scratch_folder()))
        self._command = [
            *(sys.executable, "-P", "-m", "somsweep.engine.job_worker", client.scheduler.address),
            *(f"--keys={keys}", f"--version={version('somsweep')}", "--until=inf"),
            f"--nthreads={self._capacity * self.sweep.limits.cores}",
            f"--death-timeout={_CONNECT_SECONDS * 6}",
        ]
        self._start_worker()
        self.callback(self._end_worker)
        return client

    def tend(self, cells: int, seconds: float | None) -> str:
        if (status := self._worker.poll()) is not None:
            if self._starts > _MOST_RESTARTS:
                raise Stopped(f"the Dask worker keeps ending, lately with status {status}")
            self._start_worker()
        return "" if self.slots or self._starts == 1 else "waiting for workers"

    def _end_worker(self) -> None:
        self._worker.kill()
        self._worker.wait()

    def _start_worker(self) -> None:
        self._starts += 1
        variables = {
            "DASK_LOGGING__DISTRIBUTED": "critical",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        # In a session of its own, since Ctrl-C is the driver's to handle.
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True}
        self._worker = subprocess.Popen(self._command, env=os.environ | variables, **options)


def _close(client: Client) -> None:
    with suppress(OSError):  # A frozen scheduler never acknowledges it.
        client.close(timeout=FAREWELL_SECONDS)
