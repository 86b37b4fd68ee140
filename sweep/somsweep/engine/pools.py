"""What the driver asks of any pool of workers, and the two pools that need no Dask."""

import os
import socket
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from somsweep.engine import gpus
from somsweep.engine.fetching import Fetch
from somsweep.engine.janitor import scratch_folder
from somsweep.engine.plan import Keys
from somsweep.engine.prepare import Sweep
from somsweep.engine.recording import Output
from somsweep.engine.runner import BETWEEN_CELLS, Runner
from somsweep.engine.running import Sighting
from somsweep.engine.work import Answer, Batch, Work
from somsweep.engine.worker import Worker

Result = TypeVar("Result")

_BATCHES_A_SECOND = 200  # What one driver hands out and logs with ease.


class Pool(ExitStack):
    """The workers of a run. They start when first needed, and end with the ``with`` block."""

    batches_per_slot = 2  # One runs while the next is on its way.
    remote = False  # Whether workers may have other programs and files than this machine.
    shared_folder: Path | None = None  # One that they and the driver can all write to.

    def __init__(self, sweep: Sweep) -> None:
        super().__init__()
        self.sweep = sweep

    def __enter__(self) -> Self:
        return self

    @property
    def slots(self) -> int:
        """How many cells can run at once, now."""
        raise NotImplementedError

    @property
    def capacity(self) -> int:
        """How many cells could run at once if every worker were up."""
        return self.slots

    @property
    def pace(self) -> float:
        """How long a batch should last, for the driver to keep up with every slot."""
        return self.slots / _BATCHES_A_SECOND

    def job_script(self) -> str | None:
        return None

    def check(self) -> None:
        """Raise `InputError` if it is already clear that the workers cannot run these cells."""

    @property
    def has_workers(self) -> bool:
        """Whether they are up already, so that asking one of them costs no job."""
        return False

    def on_worker(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function on a machine where cells run."""
        return function(*arguments)

    def start(self, work: Work, fetch: Fetch, cells: int) -> None:
        raise NotImplementedError

    def tend(self, cells: int, seconds: float | None) -> str:
        """Scale the workers to the unfinished work, and return a status line for the user."""
        return ""

    def submit(self, batch: Batch) -> Future[Answer]:
        raise NotImplementedError

    def flush(self) -> None:
        """Send any batches that `submit` has held back, to bundle them with later ones."""

    def answer(self, batch: Batch, future: Future[Answer]) -> Answer:
        return future.result()

    def running(self) -> list[Sighting]:
        """The cells that are running. Any thread may ask."""
        raise NotImplementedError

    def remove_checkpoints(self, work: Work, keys: Keys) -> None:
        work.checkpoints.remove(keys)


class Local(Pool):
    """Runners on this machine. The driver is their worker, so nothing listens on the network."""

    def __init__(self, sweep: Sweep, slots: int, devices: list[str]) -> None:
        super().__init__(sweep)
        self._slots, self._devices = slots, devices

    @property
    def slots(self) -> int:
        return self._slots

    def start(self, work: Work, fetch: Fetch, cells: int) -> None:
        self._slots = min(self._slots, cells)
        self._worker = Worker(work, fetch, self._slots, devices=self._devices)
        self.callback(self._worker.close)

    def submit(self, batch: Batch) -> Future[Answer]:
        return self._worker.submit(batch)

    def running(self) -> list[Sighting]:
        return self._worker.running()


class InProcess(Pool):
    """For a debugger, and for jobs too small to repay starting workers. No limit is enforced."""

    batches_per_slot = 1
    slots = 1

    def __init__(self, sweep: Sweep, devices: list[str], *, raises: bool) -> None:
        super().__init__(sweep)
        self._devices, self._raises = devices, raises
        self._output, self._position = Output(), [BETWEEN_CELLS]
        self._seen = b"", 0.0  # The cell that was last seen running, and since when.

    def start(self, work: Work, fetch: Fetch, cells: int) -> None:
        folder = self.enter_context(scratch_folder())
        if any(call.watch for call in work.calls):  # Their temporary files are no inputs.
            self.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = str(folder)
        if self._devices:
            self.callback(_set_variable, gpus.VARIABLE, os.environ.get(gpus.VARIABLE))
            _set_variable(gpus.VARIABLE, self._devices[0])
        runner = Runner(work, fetch, folder, self._output, self._position, catch=not self._raises)
        self._runner = self.enter_context(runner)

    def submit(self, batch: Batch) -> Future[Answer]:
        self._batch, future = batch, Future[Answer]()
        future.set_result(self._runner.compute(batch))
        return future

    def running(self) -> list[Sighting]:
        at = self._position[0]
        if at == BETWEEN_CELLS or not (keys := self._batch.keys[at : at + 1].tolist()):
            return []
        if self._seen[0] != keys[0]:
            self._seen = keys[0], time.monotonic()
        seconds = time.monotonic() - self._seen[1]
        return [Sighting(keys[0], socket.gethostname(), seconds, self._output.latest())]


def _set_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    os.environ.update({} if value is None else {name: value})
