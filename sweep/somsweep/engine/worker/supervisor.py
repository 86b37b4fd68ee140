"""Keeps one runner process: feeds it cells, holds it to their limits, and tells why it died."""

import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psutil

from somsweep.engine.plan import Indices
from somsweep.engine.store.packing import Outcome, Status
from somsweep.engine.worker.cell_calls import Work

# One runner a core: numerical libraries must not each start a thread for every core as well.
_ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL", "NUMEXPR")], "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}
_RUNNER = "somsweep.engine.worker.child_process"
_WATCH_SECONDS = 0.1


class Lost(Exception):
    """The runner ended without an answer."""

    def __init__(self, reason: str, *, certain: bool = False) -> None:
        self.reason = reason
        self.certain = certain  # Whether trying the same cell again would be pointless.


class Halted(Exception):
    """The supervisor was closed or its job ran out of time, through no fault of the cells."""


class Runner:
    """One life of the process. It loads the methods at once, while its owner goes on."""

    def __init__(self, work: Work) -> None:
        self._scratch = tempfile.mkdtemp(prefix="somsweep-")
        scratch = dict.fromkeys(("SOMSWEEP_SCRATCH", "TMPDIR"), self._scratch)
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-u",
                "-m",
                "somsweep.engine.worker.child_process",
                str(os.getpid()),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | scratch,
        )
        self.ready = False
        self.datasets: set[str] = set()
        self.verdict: Exception | None = None
        threading.Thread(
            target=self.tell, args=[(sys.path, pickle.dumps(work))], daemon=True
        ).start()

    def tell(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # It has died, as `listen` will find.
            pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def listen(self) -> Any:
        assert self._process.stdout
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            code = self._process.wait()
            raise self.verdict or Lost(_cause_of_death(code)) from None

    def memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def kill(self, verdict: Exception | None = None) -> None:
        self.verdict = self.verdict or verdict
        if self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()

    def close(self) -> None:
        self.kill(Halted())
        with suppress(OSError), self._process:  # Closes its pipes and waits for it.
            pass
        shutil.rmtree(self._scratch, ignore_errors=True)


class Supervisor:
    """``room`` gives the memory that its runner may have now, unless the spec sets a limit."""

    def __init__(
        self,
        work: Work,
        datasets: Mapping[str, bytes],
        room: Callable[["Supervisor"], float],
        deadline: float,
    ) -> None:
        self._work, self._datasets, self._room, self._deadline = work, datasets, room, deadline
        self.memory = 0
        self._cell_deadline = math.inf
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._runner: Runner | None = None
        self._spawn()
        threading.Thread(target=self._watch, daemon=True).start()

    def compute(self, places: Indices, budget: float = 0.0) -> list[Outcome]:
        """The outcomes of the first of these cells; of none if it was halted in the first."""
        outcomes: list[Outcome] = []
        with suppress(Halted):
            if self._work.seconds is None:
                with suppress(Lost):
                    return self._ask(places, budget)
            # Only cells that run one at a time can be timed, or blamed for a crash.
            end = time.monotonic() + budget
            while len(outcomes) < len(places) and not (outcomes and time.monotonic() > end):
                outcomes.append(self._alone(places[len(outcomes) :][:1]))
        return outcomes

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if runner := self._runner:
            runner.close()

    def _alone(self, place: Indices, *, last_try: bool = False) -> Outcome:
        start = time.monotonic()
        try:
            return self._ask(place)[0]
        except Lost as lost:
            # With a time limit there was no batch before, and a stray kill deserves a second try.
            if lost.certain or last_try or self._work.seconds is None:
                return Outcome(Status.FAILED, time.monotonic() - start, lost.reason)
        return self._alone(place, last_try=True)

    def _spawn(self) -> Runner:
        with self._lock:
            if self._closed.is_set():
                raise Halted
            runner = self._runner = Runner(self._work)
        return runner

    def _ask(self, places: Indices, budget: float = 0.0) -> list[Outcome]:
        runner = self._runner or self._spawn()
        try:
            if not runner.ready:
                if fault := runner.listen():
                    raise Lost(f"the method cannot be loaded on a worker: {fault}", certain=True)
                runner.ready = True
            new = self._work.datasets_of(places) - runner.datasets
            runner.datasets |= new
            runner.tell(({key: self._datasets[key] for key in new}, places, budget))
            self._cell_deadline = time.monotonic() + (self._work.seconds or math.inf)
            return list(map(Outcome._make, runner.listen()))
        except (Lost, Halted):
            self._runner = None
            runner.close()
            raise
        finally:
            self._cell_deadline = math.inf

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            runner = self._runner
            self.memory = runner.memory() if runner else 0
            if runner and (verdict := self._verdict()):
                runner.kill(verdict)

    def _verdict(self) -> Exception | None:
        if time.monotonic() > self._deadline:
            return Halted()
        if time.monotonic() > self._cell_deadline:
            return Lost(f"it passed its time limit of {self._work.seconds:g} s", certain=True)
        if self.memory > (limit := self._work.memory or self._room(self)):
            return Lost(f"it ran out of memory: it could have {limit / 1e9:.3g} GB")
        return None


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    cause = f"its process was killed: {signal.strsignal(-code)} (signal {-code})"
    return f"{cause}, as happens when memory runs out" if -code == 9 else cause
