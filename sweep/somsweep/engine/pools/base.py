"""What the driver asks of any pool of workers, and the pool that is this process."""

from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from typing import Self

from somsweep.engine.planning.datasets import Loaded
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.cell_calls import Computer
from somsweep.engine.worker.datasets import first_few


class Pool(ExitStack):
    """Nothing starts until it is needed, and all that started ends with the ``with`` block."""

    batches_per_slot = 2  # One runs while the next is on its way.
    remote = False  # Whether workers may have other programs than this machine.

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
        """How many could, with every worker up."""
        return self.slots

    def job_script(self) -> str | None:
        return None

    def check(self) -> None:
        """Raise `InputError` now if the workers are known to be of no use."""

    def program_version(self, algorithm: int) -> str:
        return self.sweep.work.program_version(algorithm)

    def start(self, cells: int) -> None:
        raise NotImplementedError

    def tend(self, cells: int, seconds: float | None) -> str:
        """Fit the workers to the unfinished work, and say what the user should know of them."""
        return ""

    def submit(self, batch: Batch) -> Future[Answer]:
        raise NotImplementedError

    def answer(self, batch: Batch, future: Future[Answer]) -> Answer:
        return future.result()

    def fetch_datasets(self, keys: list[str]) -> dict[str, bytes]:
        """Answer a worker that lacks these datasets with the first few of them."""
        return first_few(keys, lambda key: self._datasets[key].pickled())

    @cached_property
    def _datasets(self) -> dict[str, Loaded]:
        return {loaded.key: loaded for loaded in self.sweep.datasets}


class InProcess(Pool):
    """For a debugger, and for jobs too small to repay starting workers. No limit is enforced."""

    batches_per_slot = 1
    slots = 1

    def __init__(self, sweep: Sweep, *, raises: bool) -> None:
        super().__init__(sweep)
        self._raises = raises

    def start(self, cells: int) -> None:
        self.enter_context(self.sweep.work.sources.installed())
        self._computer = Computer(self.sweep.work, catch=not self._raises)
        self._computer.datasets = {key: loaded.data for key, loaded in self._datasets.items()}

    def submit(self, batch: Batch) -> Future[Answer]:
        future: Future[Answer] = Future()
        future.set_result(Answer.of(self._computer.compute(batch.places, batch.budget)))
        return future
