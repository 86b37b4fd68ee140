"""What a worker is told of a sweep, and how it computes cells from that."""

import copy
import inspect
import pickle
import pkgutil
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from somcore.errors import Refused
from somcore.kernel_cache import method_clock
from somsweep.engine.dependencies.activity import Node
from somsweep.engine.dependencies.hooks import reporting_to
from somsweep.engine.dependencies.observer import Observer, Watched
from somsweep.engine.dependencies.surroundings import Surroundings
from somsweep.engine.packing import Dependencies, Outcome, Status, Values
from somsweep.engine.plan import Indices, Mask
from somsweep.engine.returns import standardise
from somsweep.engine.usercode.libraries import is_library_file
from somsweep.engine.usercode.shipped_modules import ShippedModules
from somsweep.engine.worker.arguments import Arguments, named_by
from somsweep.engine.worker.recording import Output, Recorder, traceback_of
from somsweep.problems.registry import PROBLEMS, problem_named
from somsweep.protocol import declaration_of

_MAX_REASON = 2000
_IMMUTABLE = {int, float, str, bool, NoneType}
_NOTHING = frozenset[Node]()


class Watch(NamedTuple):
    """How the cells of a user's function are observed."""

    name: str
    known: list[str]  # Dependencies that only the driver can see.
    code: bool  # Whether edits to the user's code count.


@dataclass
class Call:
    """How one method is called."""

    pickled: bytes  # The function or its import path, and its `Arguments`.
    problem: str
    datasets: list[str]  # The key at each label of that axis; none if the method takes no dataset.
    for_function: frozenset[str]
    for_problem: frozenset[str]
    built_in: str | None  # Its import path.
    watch: Watch | None

    def load(self) -> tuple[Callable[..., Any], Arguments]:
        function, arguments = pickle.loads(self.pickled)
        return pkgutil.resolve_name(function) if isinstance(function, str) else function, arguments


@dataclass
class Work:
    axes: dict[str, int]
    calls: list[Call]
    # Per method, conditional parameter and axis: the positions at which the parameter is passed.
    conditions: list[dict[str, dict[str, Mask]]]
    shipped: ShippedModules
    live_functions: dict[str, str]  # The digest of each.
    outputs: list[Path]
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
            if keys := self.calls[where["algorithm"][cell]].datasets:
                first_cells.setdefault(keys[where["dataset"][cell]], cell)
        return first_cells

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
        return Surroundings(self.shipped, self.live_functions, self.outputs)

    def states(self, names: Iterable[str]) -> dict[str, str]:
        """The state that each of these dependencies is in on this machine."""
        surroundings = self.surroundings()
        return {name: surroundings.state(name) for name in names}


class Computer(ExitStack):
    """Computes cells in this process, keeping each dataset that it has been given.

    Until it is closed, the user's modules are its own copies, and what they use is observed.
    """

    def __init__(self, work: Work, *, catch: bool = True, output: Output | None = None) -> None:
        super().__init__()
        self._recorder = Recorder(output)
        self.work = work
        self.datasets: dict[str, Any] = {}
        self._caught = (Exception, SystemExit) if catch else ()
        self._observer = Observer(work.surroundings(), lambda: self.datasets)
        with ExitStack() as undo:
            if any(call.watch for call in work.calls):
                undo.enter_context(work.shipped.importable(around=self._observer.loading_module))
                undo.enter_context(reporting_to(self._observer))
            self._methods = [_Method(call, work, self._observer) for call in work.calls]
            self.push(undo.pop_all())

    def compute(self, places: Indices, budget: float) -> list[Outcome]:
        """The outcomes of the first of the cells, within ``budget`` seconds and a batch's bytes."""
        observer, recorder, deadline = self._observer, self._recorder, method_clock() + budget
        ends: list[tuple[Status, float, str, Values]] = []
        uses: list[tuple[_Method, frozenset[Node]]] = []
        peaks: list[int] = []
        with recorder.batch():
            for method, values in self._cells(places):
                start = method_clock()
                if ends and (start > deadline or recorder.is_full):
                    break
                observer.listening = method.watched is not None
                if method.names_files or observer.uses_unheard_reader:
                    method.begin_observing(observer, values)
                try:
                    try:
                        returned = method.run(
                            self.datasets.get(values.pop("dataset", None)), values
                        )
                    finally:
                        observer.listening = False  # A returned file is a result, and no input.
                    results = standardise(returned, self.work.reserved)
                    del returned
                    ends.append((Status.DONE, method_clock() - start, "", results))
                except Refused as refusal:
                    ends.append((Status.NOT_APPLICABLE, method_clock() - start, str(refusal), {}))
                except self._caught as error:
                    seconds = method_clock() - start
                    ends.append((Status.FAILED, seconds, describe(error), traceback_of(error)))
                used = observer.finish_cell(method.hashed) if observer.activity else _NOTHING
                uses.append((method, used))
                peaks.append(recorder.finish_cell(ends[-1][-1]))
        found = self._dependencies(set(uses))
        cells = zip(ends, uses, peaks, strict=True)
        return [Outcome(*end, found.get(use), peak) for end, use, peak in cells]

    def _dependencies(
        self, uses: set[tuple["_Method", frozenset[Node]]]
    ) -> dict[tuple["_Method", frozenset[Node]], Dependencies]:
        self._observer.finish_batch({method.watched for method, _ in uses if method.watched})
        return {
            (method, used): self._observer.dependencies(method.watched, used)
            for method, used in uses
            if method.watched
        }

    def _cells(self, places: Indices) -> Iterator[tuple["_Method", dict[str, Any]]]:
        where = self.work.locate(places)
        algorithms = where["algorithm"]
        rows = {
            algorithm: self._methods[algorithm].rows(
                {axis: positions[algorithms == algorithm] for axis, positions in where.items()},
                self.work.conditions[algorithm],
            )
            for algorithm in set(algorithms.tolist())
        }
        return ((self._methods[number], next(rows[number])) for number in algorithms.tolist())


class _Method:
    """A function bound to one cell's values at a time: the ``train`` that its problem calls."""

    def __init__(self, call: Call, work: Work, observer: Observer) -> None:
        self._call, self._folder, watch = call, work.shipped.folder, call.watch
        self.watched = Watched((watch.name, ""), watch.code) if watch else None
        if watch and self.watched:
            self._function, arguments = observer.load_method(self.watched, watch.known, call.load)
        else:
            self._function, arguments = call.load()
        dataset = inspect.signature(self._function).parameters.get("dataset")
        self._by_position = dataset is not None and dataset.kind is dataset.POSITIONAL_ONLY
        self._problem = problem_named(call.problem)
        self._settings = arguments.settings | {"spec_folder": self._folder}
        self.__somsweep__ = declaration_of(self._function)
        self.columns = [
            (axis, name, values)
            for axis, parameters in arguments.axes.items()
            for name, values in parameters.items()
        ]
        self._fixed = [*arguments.settings.values(), *arguments.defaults]
        columns = [self._fixed, *(values for _, _, values in self.columns)]
        kinds = {kind for values in columns for kind in set(map(type, values))}
        self._mutable = any(not issubclass(kind, np.generic | Path) for kind in kinds - _IMMUTABLE)
        self.hashed = arguments.hashed
        self.names_files = bool(watch) and any(named_by(values, self._folder) for values in columns)
        if call.datasets:
            self.columns.append(("dataset", "dataset", call.datasets))
        swept = {name for _, name, _ in self.columns} - {"dataset"}
        self._only_function = not (self._mutable or call.for_problem or swept - call.for_function)
        self._passed = {n: value for n, value in self._settings.items() if n in call.for_function}

    def rows(
        self, where: dict[str, Indices], conditions: dict[str, dict[str, Mask]]
    ) -> Iterator[dict[str, Any]]:
        """The swept values of each of the cells at these positions."""
        rows: list[dict[str, Any]] = [{} for _ in range(len(where["algorithm"]))]
        for axis, name, column in self.columns:
            for row, position in zip(rows, where[axis].tolist(), strict=True):
                row[name] = column[position]
        for name, masks in conditions.items():
            for axis, passed in masks.items():
                for cell in np.flatnonzero(~np.asarray(passed)[where[axis]]).tolist():
                    rows[cell].pop(name, None)
        return iter(rows)

    def begin_observing(self, observer: Observer, values: dict[str, Any]) -> None:
        if self.watched:
            named = named_by([*self._fixed, *values.values()], self._folder)
            observer.begin_cell(named if self.names_files else ())

    def run(self, data: Any, values: dict[str, Any]) -> Any:
        if self._only_function:  # The usual case: nothing to copy, or to keep for the problem.
            self._keywords = self._passed | values
            return self._problem.run(self, data)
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
    places = [f for f in frames if not (f.filename[:7] == "<frozen" or is_library_file(f.filename))]
    return (
        f"{text} ({Path(places[-1].filename).name}, line {places[-1].lineno})" if places else text
    )
