"""What the driver asks of any pool of workers, and the pool that is this process."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self, TypeVar

from somcore.errors import located
from somsweep.engine.planning.datasets import Loaded
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.scheduling.batches import Answer, Batch
from somsweep.engine.worker.cell_calls import Computer
from somsweep.engine.worker.datasets import first_few

Result = TypeVar("Result")

_BATCHES_A_SECOND = 200  # What one driver hands out and logs with ease.


class Pool(ExitStack):
    """The workers of a run. They start when first needed, and end with the ``with`` block."""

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

    def ask_programs(self) -> None:
        """Give each method that runs an outside program the version that workers have."""
        for algorithm, (label, method) in enumerate(self.sweep.plan.methods.items()):
            if not method.version:
                with located(label):
                    method.version = self.on_worker(self.sweep.work.program_version, algorithm)

    def start(self, cells: int) -> None:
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

    def fetch_datasets(self, keys: list[str]) -> dict[str, bytes]:
        """Answer a worker that lacks these datasets with the first few of them."""
        return first_few(keys, lambda key: self._datasets[key].pickled())

    def datasets_are_large(self) -> bool:
        """Whether a runner cannot keep them all, so that cells should come dataset by dataset."""
        keys = list(self._datasets)
        return len(keys) > 1 and len(self.fetch_datasets(keys)) < len(keys)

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
        self._computer = self.enter_context(Computer(self.sweep.work, catch=not self._raises))
        self._computer.datasets = {key: loaded.data for key, loaded in self._datasets.items()}

    def datasets_are_large(self) -> bool:
        return False

    def submit(self, batch: Batch) -> Future[Answer]:
        future: Future[Answer] = Future()
        future.set_result(Answer.of(self._computer.compute(batch.places, batch.budget)))
        return future
