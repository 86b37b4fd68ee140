"""A worker's share of a sweep: it feeds runner processes, limits them, and tells why one died."""

import math
import pickle
import queue
import signal
import socket
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from somcore.errors import InputError
from somsweep.engine import gpus
from somsweep.engine.fetching import Fetch
from somsweep.engine.inputs import unpickled
from somsweep.engine.launcher import ForkedProcess, Launcher, SpawnedProcess
from somsweep.engine.packing import Values
from somsweep.engine.recording import last_output, latest_output
from somsweep.engine.runner import BETWEEN_CELLS, Wanted, shared_position
from somsweep.engine.running import Sighting
from somsweep.engine.work import Answer, Batch, Outcome, Work, failure

_WATCH_SECONDS = 0.1
_MEASURING_SHARE = 0.03  # Of one core. A machine with many processes is measured less often.
_RUNNERS_SHARE = 0.9  # The rest of the machine's memory is left to the driver and the system.
_LEAST_MEMORY = 500_000_000  # What runners may use together on any machine.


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


class RunnerLost(Exception):
    """A runner ended without an answer."""

    def __init__(self, reason: str, *, certain: bool = False) -> None:
        self.reason = reason
        self.certain = certain  # Whether trying the same cell again would be pointless.
        self.position = 0  # In its batch, of the cell that was running.
        self.output: Values = {}


class Halted(Exception):
    """The worker was closed or its job ran out of time, through no fault of the cells."""


class Worker:
    """Computes ``count`` batches at once, each in a runner that starts when it is first needed.

    The runners share ``memory`` bytes, or else the machine's. With GPUs there are no more runners
    than ``devices``, which has each one's share.
    """

    def __init__(
        self,
        work: Work,
        fetch: Fetch,
        count: int,
        *,
        memory: float | None = None,
        devices: list[str] | None = None,
        lifetime: Lifetime | None = None,
    ) -> None:
        self._work, self._memory, self._lifetime = work, memory, lifetime or Lifetime()
        self._launcher = Launcher(work.modules, work.cores)
        variables = [{gpus.VARIABLE: share} for share in devices or ()][:count] or [{}] * count
        self._runners = [RunnerHandle(work, self._launcher, self._fetch, v) for v in variables]
        self._fetch_from_driver, self._placed, self._placing = fetch, set[str](), threading.Lock()
        self._idle: queue.LifoQueue[RunnerHandle] = queue.LifoQueue()
        for runner in reversed(self._runners):
            self._idle.put(runner)
        self.slots = len(self._runners)
        self._threads = ThreadPoolExecutor(self.slots, "somsweep-worker")
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, batch: Batch) -> Future[Answer]:
        return self._threads.submit(self._compute, batch)

    def running(self) -> list[Sighting]:
        return [sighting for runner in self._runners if (sighting := runner.sighting())]

    def close(self, *, wait: bool = True) -> None:
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        for runner in self._runners:
            runner.halt()
        self._launcher.close()
        self._threads.shutdown(wait=wait)
        for runner in list(self._idle.queue):
            runner.discard()

    def _fetch(self, keys: list[str]) -> dict[str, bytes]:
        """Copy a plain dataset's files here first, or each runner would begin a copy of its own."""
        found, folder = self._fetch_from_driver(keys), Path(self._launcher.folder)
        for key in (key for key in found if key.startswith("plain ") and "#" not in key):
            with self._placing, suppress(InputError, OSError):  # Its cells will report the fault.
                if key not in self._placed:
                    unpickled(key, found[key], lambda k: self._fetch_from_driver([k])[k], folder)
                    self._placed.add(key)
        return found

    def _compute(self, batch: Batch) -> Answer:
        if not self._lifetime.accepts(batch.seconds):
            time.sleep(0.5)  # Or the batch would come straight back, again and again.
            return Answer.of([])
        runner, start, fresh = self._idle.get(), time.time(), self._lifetime.fresh
        try:
            return runner.compute(batch)
        except Halted:
            elapsed, is_over = time.time() - start, time.monotonic() > self._lifetime.end
            is_too_long = fresh and is_over and len(batch.cells) == 1
            if is_too_long and not self._work.checkpoints.has_changed(batch.keys[0], start):
                reason = "it takes longer than a job's walltime allows, and saved no checkpoint"
                return Answer.of([failure(reason, elapsed)])
            return Answer.of([], interrupted_after=elapsed)
        finally:
            self._idle.put(runner)

    def _watch(self) -> None:
        measuring_due = 0.0
        while not self._closed.wait(_WATCH_SECONDS):
            for runner in self._runners:
                runner.check_time(self._lifetime.end)
            if time.monotonic() > measuring_due:
                start = time.thread_time()
                self._check_memory()
                measuring_due = time.monotonic() + (time.thread_time() - start) / _MEASURING_SHARE

    def _check_memory(self) -> None:
        processes = [(runner, p) for runner in self._runners if (p := runner.process) and p.pid]
        limit, whole = self._work.memory, self._memory or _LEAST_MEMORY
        used = _memory_of_trees([p.pid for _, p in processes], limit or whole / self.slots)
        if not (limit or self._memory) and sum(used) > whole:
            from distributed.system import MEMORY_LIMIT  # Of the machine, container or job.

            whole = self._memory = _RUNNERS_SHARE * MEMORY_LIMIT
        for (runner, process), memory in zip(processes, used, strict=True):
            # Without a limit, a runner has its share, and whatever the others leave free.
            most = limit or max(whole / self.slots, memory + whole - sum(used))
            if memory > most and runner.process is process:
                runner.kill(RunnerLost(f"it ran out of memory: it could have {most / 1e9:.3g} GB"))


class RunnerHandle:
    """The worker's end of a runner process, which is replaced whenever it dies.

    One thread calls `compute`. Others look on, and may kill the process.
    """

    def __init__(
        self, work: Work, launcher: Launcher, fetch: Fetch, variables: dict[str, str]
    ) -> None:
        self._work, self._launcher, self._fetch, self._variables = work, launcher, fetch, variables
        self.process: ForkedProcess | SpawnedProcess | None = None
        self._lock, self._halted = threading.Lock(), False
        self._killed_for: Exception | None = None
        self._batch: Batch | None = None
        self._position: Any = [BETWEEN_CELLS]
        self._cell: tuple[bytes, float] | None = None  # The running one, and since when.

    def compute(self, batch: Batch) -> Answer:
        """The outcomes of the first cells. One that takes its runner down gets a second try."""
        failed, is_second_try = None, False
        while len(batch.cells):
            start = time.monotonic()
            try:
                return self._ask(batch, failed)
            except RunnerLost as lost:
                seconds = time.monotonic() - (self._cell[1] if self._cell else start)
                is_final = lost.certain or is_second_try
                failed = failure(lost.reason, seconds, lost.output) if is_final else None
                # The results of the cells before it have gone with the runner.
                is_second_try = not (lost.position or failed)
                batch = batch.first(1 if is_second_try else lost.position)
            finally:
                self._batch = self._cell = None
        return Answer.of([failed] if failed else [])

    def _ask(self, batch: Batch, then: Outcome | None) -> Answer:
        with self._lock:
            if self._halted:
                raise Halted
            if is_new := self.process is None:
                self.process, self._killed_for = self._launcher.launch(), None
            process = self.process
        assert process
        try:
            if is_new:
                self._load(process)
            self._batch = batch
            answer = self._exchange(process, (batch, then))
            while isinstance(answer, Wanted):
                answer = self._exchange(process, self._fetch(answer.keys))
            return answer
        except (RunnerLost, Halted) as end:
            if isinstance(end, RunnerLost):
                end.position, end.output = max(0, self._position[0]), last_output(process.scratch)
            self.discard()
            raise

    def _load(self, process: ForkedProcess | SpawnedProcess) -> None:
        self._position = shared_position(process.scratch)
        process.await_start()
        if fault := self._exchange(process, (sys.path, self._variables, pickle.dumps(self._work))):
            raise RunnerLost(f"the method cannot be loaded on a worker: {fault}", certain=True)

    def _exchange(self, process: ForkedProcess | SpawnedProcess, request: Any) -> Any:
        try:
            pickle.dump(request, process.requests, pickle.HIGHEST_PROTOCOL)
            process.requests.flush()
            return pickle.load(process.answers)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._killed_for or RunnerLost(_cause_of_death(process.wait())) from None

    def check_time(self, deadline: float) -> None:
        """Note which cell is running, and end it if its time or its job's is up."""
        batch, position, now = self._batch, self._position[0], time.monotonic()
        key = batch.keys[position] if batch and 0 <= position < len(batch.keys) else None
        if key is None or not (cell := self._cell) or cell[0] != key:
            cell = self._cell = None if key is None else (key, now)
        if now > deadline:
            self.kill(Halted())
        elif cell and now - cell[1] > (limit := self._work.seconds or math.inf):
            self.kill(RunnerLost(f"it passed its time limit of {limit:g} s", certain=True))

    def sighting(self) -> Sighting | None:
        if not ((cell := self._cell) and (process := self.process)):
            return None
        seconds, output = time.monotonic() - cell[1], latest_output(process.scratch)
        return Sighting(bytes(cell[0]), socket.gethostname(), seconds, output)

    def kill(self, reason: Exception) -> None:
        """End the process, so that whoever waits for its answer gets ``reason``."""
        if process := self.process:
            self._killed_for = self._killed_for or reason
            process.kill()

    def halt(self) -> None:
        """Make `compute` raise `Halted`, now and from now on."""
        with self._lock:
            self._halted = True
            self.kill(Halted())

    def discard(self) -> None:
        with self._lock:
            process, self.process, self._position = self.process, None, [BETWEEN_CELLS]
        if process:
            process.close()


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    cause = f"its process was killed: {signal.strsignal(-code)} (signal {-code})"
    return f"{cause}, as happens when memory runs out" if -code == 9 else cause


def _memory_of_trees(roots: list[int], allowed: float) -> list[int]:
    """The resident bytes of each root process with all its descendants."""
    children = defaultdict(list)
    for process in psutil.Process().children(recursive=True) if roots else ():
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


def _resident(process: psutil.Process, *, apportioned: bool = False) -> int:
    if apportioned:
        with suppress(psutil.Error, AttributeError):  # Only Linux divides shared pages.
            return process.memory_full_info().pss
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0
