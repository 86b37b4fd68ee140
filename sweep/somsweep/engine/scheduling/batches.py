"""A batch of cells: what is asked of a worker, and what it sends back."""

import socket
import time
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.log import Record
from somsweep.engine.packing import Outcome, Status, pack
from somsweep.engine.plan import Indices

GRACE_SECONDS = 1.5


@dataclass(frozen=True)
class Batch:
    cells: Indices
    places: Indices
    seconds: float  # Expected of all its cells together.
    made: float = field(default_factory=time.monotonic)

    @property
    def budget(self) -> float:
        """The seconds after which a worker returns the batch's unstarted cells."""
        return self.seconds + GRACE_SECONDS


@dataclass(frozen=True)
class Answer:
    """The outcomes of a batch's first cells, column by column. The rest have not run."""

    status: NDArray[np.int8]
    seconds: NDArray[np.float64]
    reasons: list[str]  # Of the cells that are not done.
    peak_memory: NDArray[np.float32]
    values: Record  # As `pack` makes it.
    cpu: str
    host: str
    dependencies: NDArray[np.int64]  # Of each cell, the id of what it used, or 0.
    dependency_records: list[Record]
    interrupted_after: float = 0.0  # How long the batch had run when its job ended.

    @classmethod
    def of(cls, outcomes: list[Outcome], interrupted_after: float = 0.0) -> "Answer":
        used = [outcome.dependencies for outcome in outcomes]
        distinct = {whole.id: whole for whole in used if whole}
        distinct |= {part.id: part for whole in distinct.values() for part in whole.includes}
        return cls(
            status=np.array([outcome.status for outcome in outcomes], np.int8),
            seconds=np.array([outcome.seconds for outcome in outcomes], np.float64),
            reasons=[outcome.reason for outcome in outcomes if outcome.status != Status.DONE],
            peak_memory=np.array([outcome.peak_memory for outcome in outcomes], np.float32),
            values=pack([outcome.values for outcome in outcomes]),
            cpu=cpu_type(),
            host=socket.gethostname(),
            dependencies=np.array([whole.id if whole else 0 for whole in used], np.int64),
            dependency_records=[whole.to_record() for whole in distinct.values()],
            interrupted_after=interrupted_after,
        )

    def logged(self) -> Record:
        """Its part of a batch's record in the log."""
        names = ("status", "seconds", "reasons", "peak_memory", "dependencies", "cpu", "host")
        return {name: getattr(self, name) for name in names} | self.values

    @classmethod
    def failure(cls, reason: str, seconds: float = np.nan) -> "Answer":
        return cls.of([Outcome(Status.FAILED, seconds, reason)])


@cache
def cpu_type() -> str:
    """The name that kernels are compiled for. Equal results are promised on one type only."""
    from llvmlite import binding

    return f"{binding.get_process_triple()} {binding.get_host_cpu_name()}"
