"""Keeps one runner process: feeds it cells, holds it to their limits, and tells why it died."""

import math
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from somsweep.engine.packing import BATCH_BYTES, Outcome, Status, Values, size_of
from somsweep.engine.plan import Indices
from somsweep.engine.scheduling.batches import Answer
from somsweep.engine.worker.cell_calls import Work
from somsweep.engine.worker.datasets import RUNNER_BYTES, Fetch, Recency
from somsweep.engine.worker.processes import Launcher, RunnerProcess
from somsweep.engine.worker.recording import last_output


class Lost(Exception):
    """The runner ended without an answer."""

    def __init__(self, reason: str, *, certain: bool = False) -> None:
        self.reason = reason
        self.values: Values = {}  # What its cell had printed.
        self.certain = certain  # Whether trying the same cell again would be pointless.


class Halted(Exception):
    """The supervisor was closed or its job ran out of time, through no fault of the cells."""


class Runner:
    """The conversation with one runner process."""

    def __init__(self, process: RunnerProcess) -> None:
        self.process = process
        self.ready = False
        self.datasets = Recency(RUNNER_BYTES)
        self._verdict: Exception | None = None

    def load(self, work: Work) -> None:
        self.process.await_start()
        if fault := self.ask((sys.path, pickle.dumps(work))):
            raise Lost(f"the method cannot be loaded on a worker: {fault}", certain=True)
        self.ready = True

    def ask(self, request: Any) -> Any:
        try:
            pickle.dump(request, self.process.requests, pickle.HIGHEST_PROTOCOL)
            self.process.requests.flush()
            return pickle.load(self.process.answers)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._verdict or Lost(_cause_of_death(self.process.wait())) from None

    def kill(self, verdict: Exception) -> None:
        """End it, so that whoever waits for its answer gets ``verdict``."""
        self._verdict = self._verdict or verdict
        self.process.kill()


class Supervisor:
    """One thread calls `compute`, while another calls `enforce` several times a second."""

    def __init__(self, work: Work, launcher: Launcher, fetch: Fetch, deadline: float) -> None:
        self._work, self._launcher, self._fetch, self._deadline = work, launcher, fetch, deadline
        self._cell_deadline = math.inf
        self._halted = False
        self._lock = threading.Lock()
        self._runner: Runner | None = None

    @property
    def pid(self) -> int:
        """Its runner's process id, or 0 while it has none."""
        return runner.process.pid if (runner := self._runner) else 0

    def compute(self, places: Indices, budget: float) -> Answer | None:
        """The outcomes of the first of these cells, or None if it was halted in the first."""
        outcomes: list[Outcome] = []
        with suppress(Halted):
            if self._work.seconds is None:
                with suppress(Lost):
                    return self._ask(places, budget)
            # Only cells that run one at a time can be timed, or blamed for a crash.
            end, room = time.monotonic() + budget, BATCH_BYTES
            for number in range(len(places)):
                outcomes.append(self._alone(places[number : number + 1]))
                if (room := room - size_of(outcomes[-1].values)) <= 0 or time.monotonic() > end:
                    break
        return Answer.of(outcomes) if outcomes else None

    def enforce(self, pid: int, memory: int, most_memory: float) -> None:
        """Kill the runner if it has passed a limit. ``memory`` was measured for process ``pid``."""
        if not (runner := self._runner):
            return
        if time.monotonic() > self._deadline:
            runner.kill(Halted())
        elif time.monotonic() > self._cell_deadline:
            runner.kill(Lost(f"it passed its time limit of {self._work.seconds:g} s", certain=True))
        elif memory > most_memory and pid == runner.process.pid:
            runner.kill(Lost(f"it ran out of memory: it could have {most_memory / 1e9:.3g} GB"))

    def halt(self) -> None:
        """Make `compute` return, now and from now on."""
        with self._lock:
            self._halted = True
            if runner := self._runner:
                runner.kill(Halted())

    def discard_runner(self) -> None:
        with self._lock:
            runner, self._runner = self._runner, None
        if runner:
            runner.process.close()

    def _alone(self, place: Indices, *, last_try: bool = False) -> Outcome:
        start = time.monotonic()
        try:
            return self._ask(place, None)
        except Lost as lost:
            # With a time limit there was no batch before, and a stray kill deserves a second try.
            if lost.certain or last_try or self._work.seconds is None:
                return Outcome(Status.FAILED, time.monotonic() - start, lost.reason, lost.values)
        return self._alone(place, last_try=True)

    def _ask(self, places: Indices, budget: float | None) -> Any:
        """An `Answer`; or, without a ``budget``, the `Outcome` of one cell."""
        with self._lock:
            if self._halted:
                raise Halted
            runner = self._runner = self._runner or Runner(self._launcher.launch())
        try:
            if not runner.ready:
                runner.load(self._work)
            new, dropped, cells = self._provide_datasets(runner, places)
            self._cell_deadline = time.monotonic() + (self._work.seconds or math.inf)
            return runner.ask((new, dropped, places[:cells], budget))
        except (Lost, Halted) as end:
            if isinstance(end, Lost):
                end.values = last_output(runner.process.scratch)
            self.discard_runner()
            raise
        finally:
            self._cell_deadline = math.inf

    def _provide_datasets(
        self, runner: Runner, places: Indices
    ) -> tuple[dict[str, bytes], list[str], int]:
        """Datasets to send, those to drop, and how many of the first cells then have theirs."""
        first_cells = self._work.datasets_of(places)
        lacking = [key for key in first_cells if key not in runner.datasets]
        new = self._fetch(lacking) if lacking else {}
        cells = next((first_cells[key] for key in lacking if key not in new), len(places))
        used = [key for key, first in first_cells.items() if first < cells]
        return new, runner.datasets.use(used, new), cells


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    cause = f"its process was killed: {signal.strsignal(-code)} (signal {-code})"
    return f"{cause}, as happens when memory runs out" if -code == 9 else cause
