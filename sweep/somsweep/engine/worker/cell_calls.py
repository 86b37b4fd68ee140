"""What a worker is told of a sweep, and how it computes cells from that."""

import copy
import inspect
import pickle
import pkgutil
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import Refused
from somcore.kernel_cache import method_clock
from somsweep.engine.plan import Columns, Indices
from somsweep.engine.store.packing import Outcome, Status, standardise
from somsweep.engine.usercode.methods import problem_named
from somsweep.engine.usercode.shipped_modules import Sources, library_folders
from somsweep.problems.registry import PROBLEMS
from somsweep.protocol import declaration_of

_MAX_REASON = 2000
_PACKAGE = str(Path(__file__).parents[2])


@dataclass
class Call:
    """How one method is called. Along the ``dataset`` axis its values are datasets' keys."""

    function: str | bytes
    problem: str
    settings: dict[str, Any]
    axes: Columns
    for_function: frozenset[str]
    for_problem: frozenset[str]

    def load(self) -> Callable[..., Any]:
        if isinstance(self.function, str):
            return pkgutil.resolve_name(self.function)
        return pickle.loads(self.function)


@dataclass
class Work:
    axes: dict[str, int]
    calls: list[Call]
    sources: Sources
    folder: Path
    reserved: frozenset[str]
    seconds: float | None
    memory: int | None
    cores: int

    def locate(self, places: Indices) -> dict[str, Indices]:
        """Where cells lie along each axis."""
        return dict(
            zip(self.axes, np.unravel_index(places, tuple(self.axes.values())), strict=True)
        )

    def datasets_of(self, places: Indices) -> dict[str, int]:
        """The keys of these cells' datasets, each with the first cell that uses it, in order."""
        if "dataset" not in self.axes:
            return {}
        where = self.locate(places)
        pairs = where["algorithm"] * self.axes["dataset"] + where["dataset"]
        first_cells: dict[str, int] = {}
        for cell in np.sort(np.unique(pairs, return_index=True)[1]).tolist():
            if column := self.calls[where["algorithm"][cell]].axes.get("dataset"):
                first_cells.setdefault(column["dataset"][where["dataset"][cell]], cell)
        return first_cells

    @property
    def modules(self) -> list[str]:
        """The modules of its problems, and of those methods that are loaded by name."""
        names = [PROBLEMS[call.problem] for call in self.calls]
        names += [call.function for call in self.calls if isinstance(call.function, str)]
        return [name.partition(":")[0] for name in names]

    def program_version(self, algorithm: int) -> str:
        """Ask this machine for the version of the outside program behind a method."""
        call = self.calls[algorithm]
        with self.sources.installed():
            ask: Any = declaration_of(call.load()).version
            offered = call.settings | {"spec_folder": self.folder}
            names = inspect.signature(ask).parameters.keys() & offered.keys()
            return str(ask(**{name: offered[name] for name in names}))


class Computer:
    """Computes cells in this process, keeping each dataset that it has been given."""

    def __init__(self, work: Work, *, catch: bool = True) -> None:
        self.work = work
        self.datasets: dict[str, Any] = {}
        self._caught = (Exception, SystemExit) if catch else ()
        self._methods = [_Method(call, work.folder) for call in work.calls]

    def compute(self, places: Indices, budget: float) -> list[Outcome]:
        """The outcomes of the first of these cells, as many as start within ``budget``."""
        outcomes: list[Outcome] = []
        deadline = method_clock() + budget
        for method, values in self._cells(places):
            start = method_clock()
            if outcomes and start > deadline:
                break
            try:
                data = self.datasets.get(values.pop("dataset", None))
                results = standardise(method.run(data, values), self.work.reserved)
                outcome = Outcome(Status.DONE, method_clock() - start, "", results)
            except Refused as refusal:
                outcome = Outcome(Status.NOT_APPLICABLE, method_clock() - start, str(refusal))
            except self._caught as error:
                outcome = Outcome(Status.FAILED, method_clock() - start, describe(error))
            outcomes.append(outcome)
        return outcomes

    def _cells(self, places: Indices) -> Iterator[tuple["_Method", dict[str, Any]]]:
        where = {axis: own.tolist() for axis, own in self.work.locate(places).items()}
        for number, algorithm in enumerate(where["algorithm"]):
            method = self._methods[algorithm]
            yield method, {name: own[where[axis][number]] for axis, name, own in method.columns}


class _Method:
    """A function bound to one cell's values at a time: the ``train`` that its problem calls."""

    def __init__(self, call: Call, folder: Path) -> None:
        self._call, self._function = call, call.load()
        dataset = inspect.signature(self._function).parameters.get("dataset")
        self._by_position = dataset is not None and dataset.kind is dataset.POSITIONAL_ONLY
        self._problem = problem_named(call.problem)
        self._settings = call.settings | {"spec_folder": folder}
        self.__somsweep__ = declaration_of(self._function)
        self.columns = [
            (axis, name, values) for axis, own in call.axes.items() for name, values in own.items()
        ]
        columns = [call.settings.values(), *(values for _, _, values in self.columns)]
        self._mutable = any({list, dict, set} & set(map(type, values)) for values in columns)

    def run(self, data: Any, values: dict[str, Any]) -> Any:
        values = self._settings | values
        if self._mutable:  # A function that changes its list must not change the next cell's.
            values = copy.deepcopy(values)
        self._keywords = {name: values[name] for name in values if name in self._call.for_function}
        return self._problem.run(self, data, **{n: values[n] for n in self._call.for_problem})

    def __call__(self, dataset: Any) -> Any:
        if self._by_position:
            return self._function(dataset, **self._keywords)
        if "dataset" in self._call.for_function:
            return self._function(dataset=dataset, **self._keywords)
        return self._function(**self._keywords)


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in code other than a library's."""
    text = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_REASON].removesuffix(":")
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if not frame.filename.startswith((_PACKAGE, *library_folders()))
    ]
    return f"{text} ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else text
