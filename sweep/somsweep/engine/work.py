"""What travels between the driver and its workers: the work, a batch of cells, and the answer."""

import inspect
import pickle
import pkgutil
import socket
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.checkpoints import Checkpoints
from somsweep.engine.log import Record
from somsweep.engine.observer import Watch
from somsweep.engine.packing import Status, Values, pack
from somsweep.engine.plan import Columns, Indices, Keys, Mask
from somsweep.engine.provenance import States, Surroundings
from somsweep.engine.shipping import ShippedModules
from somsweep.problems.registry import PROBLEMS
from somsweep.protocol import declaration_of

GRACE_SECONDS = 1.5


class Arguments(NamedTuple):
    """The values that one method's cells get."""

    settings: dict[str, Any]
    axes: Columns
    defaults: list[Any]  # Those that could name a file. The function has them itself.
    named: list[tuple[Any, States]]  # The objects that are labels, each with its fingerprint.


@dataclass
class Call:
    """How one method is called."""

    pickled: bytes  # The function or its import path, and its `Arguments`.
    problem: str
    datasets: list[str]  # The key at each label of that axis; none if the method takes no dataset.
    needs: list[str]  # The parameters that get its stages' results.
    for_function: frozenset[str]
    for_problem: frozenset[str]
    dataset_by_position: bool
    conditions: dict[str, dict[str, Mask]]  # Per parameter and axis, where it is passed.
    built_in: str | None  # Its import path.
    watch: Watch | None

    def load(self) -> tuple[Callable[..., Any], Arguments]:
        function, arguments = pickle.loads(self.pickled)
        return pkgutil.resolve_name(function) if isinstance(function, str) else function, arguments


@dataclass
class Work:
    """All that a worker is told of a sweep. It fetches datasets and stages' results as it goes."""

    run: str  # This run's id.
    axes: dict[str, int]
    calls: list[Call]
    shipped: ShippedModules
    live: States  # The fingerprints of live functions and of their globals.
    covered: list[str]  # The source files that ``shipped`` and ``live`` stand for.
    outputs: list[str]  # How the paths of the run's own files begin.
    checkpoints: Checkpoints
    reserved: frozenset[str]
    seconds: float | None
    memory: int | None
    cores: int
    gpus: float

    def locate(self, places: Indices) -> dict[str, Indices]:
        """Where cells lie along each axis."""
        positions = np.unravel_index(places, tuple(self.axes.values()))
        return dict(zip(self.axes, positions, strict=True))

    @property
    def modules(self) -> list[str]:
        """The modules of its problems, and of its built-in methods."""
        paths = [PROBLEMS[call.problem] for call in self.calls]
        paths += [call.built_in for call in self.calls if call.built_in]
        return [path.partition(":")[0] for path in paths]

    def program_version(self, algorithm: int) -> str:
        """Ask this machine for the version of the outside program behind a method."""
        with self.shipped.importable():
            function, arguments = self.calls[algorithm].load()
            ask: Any = declaration_of(function).version
            offered = arguments.settings | {"spec_folder": self.shipped.folder}
            names = inspect.signature(ask).parameters.keys() & offered.keys()
            return str(ask(**{name: offered[name] for name in names}))

    def surroundings(self) -> Surroundings:
        return Surroundings(self.shipped, self.live, self.outputs)

    def states(self, names: Iterable[str]) -> States:
        """The state that each of these dependencies is in on this machine."""
        surroundings = self.surroundings()
        return {name: surroundings.state(name) for name in names}


@dataclass(frozen=True)
class Batch:
    cells: Indices
    places: Indices
    keys: Keys
    needs: NDArray[np.int32]  # Shape (cells, stages): the stage cells that each needs, then -1.
    seconds: float = 0.0  # Expected of all its cells together.
    made: float = field(default_factory=time.monotonic)

    @property
    def budget(self) -> float:
        """The seconds after which a worker returns the batch's unstarted cells."""
        return self.seconds + GRACE_SECONDS

    def first(self, count: int) -> Self:
        arrays = {
            name: getattr(self, name)[:count] for name in ("cells", "places", "keys", "needs")
        }
        return replace(self, **arrays)


# Of one cell: its status, seconds, reason, values, the id of the record of what it used (0 if it
# was not watched), and its process's peak bytes (0 if unknown). A named tuple is slow to make.
Outcome = tuple[int, float, str, Values, int, int]


def failure(reason: str, seconds: float = np.nan, notes: Values | None = None) -> Outcome:
    return Status.FAILED, seconds, reason, notes or {}, 0, 0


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
    dependencies: NDArray[np.int64]
    dependency_records: list[Record]
    has_checkpoints: bool = False
    interrupted_after: float = 0.0  # How long the batch had run when its job ended.

    @classmethod
    def of(cls, outcomes: list[Outcome], records: Iterable[Record] = (), **fields: Any) -> Self:
        status, seconds, reasons, values, used, peaks = (
            zip(*outcomes, strict=True) if outcomes else [()] * 6
        )
        statuses = np.array(status, np.int8)
        return cls(
            status=statuses,
            seconds=np.array(seconds, np.float64),
            reasons=[reasons[row] for row in np.flatnonzero(statuses != Status.DONE)],
            peak_memory=np.array(peaks, np.float32),
            values=pack(values),
            cpu=cpu_type(),
            host=socket.gethostname(),
            dependencies=np.array(used, np.int64),
            dependency_records=list(records),
            **fields,
        )

    def logged(self) -> Record:
        """Its part of a batch's record in the log."""
        names = ("status", "seconds", "reasons", "peak_memory", "dependencies", "cpu", "host")
        return {name: getattr(self, name) for name in names} | self.values


@cache
def cpu_type() -> str:
    """The name that kernels are compiled for. Equal results are promised on one type only."""
    from llvmlite import binding  # It takes 40 MB, which the driver can do without.

    return f"{binding.get_process_triple()} {binding.get_host_cpu_name()}"
