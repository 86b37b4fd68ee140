"""A runner computes batches of cells: it gives each function its values, and records what happens.

It is usually a process of its own, so that a crash or a hang takes nothing else with it. It then
answers the pickled requests of `somsweep.engine.worker`.
"""

import copy
import inspect
import math
import mmap
import os
import pickle
import shutil
import sys
import tempfile
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from types import NoneType
from typing import IO, Any, NamedTuple, NoReturn

import numpy as np

from somcore.errors import Refused
from somcore.kernel_cache import method_clock
from somsweep.engine.checkpoints import providing
from somsweep.engine.fetching import RUNNER_BYTES, Fetch, Recent
from somsweep.engine.inputs import unpickled
from somsweep.engine.isolation import ProcessState
from somsweep.engine.log import Record
from somsweep.engine.observer import Action, Observer
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices
from somsweep.engine.provenance import States, dependencies_record, id_of
from somsweep.engine.recording import Output, Recorder, RunnerOutput, describe, traceback_of
from somsweep.engine.restoring import restore
from somsweep.engine.returns import standardise
from somsweep.engine.watcher import Link, Watcher, auditing
from somsweep.engine.work import Answer, Arguments, Batch, Call, Outcome, Work
from somsweep.problems.registry import problem_named
from somsweep.protocol import declaration_of

Rows = list[dict[str, Any]]

BETWEEN_CELLS = -1
_POSITION_FILE = ".somsweep-position"
_IMMUTABLE = {int, float, str, bool, NoneType}


class Wanted(NamedTuple):
    """What a runner sends in place of an answer, when it lacks datasets or stages' results."""

    keys: list[str]


class StageResults:
    """What a stage's cell returned. Its files are on the disk for as long as this is kept."""

    def __init__(self, pickled: bytes) -> None:
        values, self.states = pickle.loads(pickled)
        folder = Path(tempfile.mkdtemp(prefix="stage-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.results = restore(values, folder)


class Runner(ExitStack):
    """Until it is closed, the user's modules are its own copies, and what they use is watched.

    ``folder`` is for the files of the run on this machine. ``position`` holds the place in its
    batch of the cell that is running. Unless it is to ``catch`` them, cells' exceptions are raised.
    """

    def __init__(
        self,
        work: Work,
        fetch: Fetch,
        folder: Path,
        output: Output,
        position: Any,
        *,
        link: Link | None = None,
        catch: bool = True,
    ) -> None:
        super().__init__()
        self._work, self._fetch, self._folder, self._position = work, fetch, folder, position
        self._recorder, self._is_alone = Recorder(output), output.is_runner
        self._caught = (Exception, SystemExit) if catch else ()
        self._inputs, self._pid = Recent[Any](RUNNER_BYTES), os.getpid()
        self._watcher: Watcher | None = None
        self._heard: Any = bytearray(1)
        self._settled = set[int]()  # The methods for which a silent cell would change nothing.
        self._given: States = {}  # The running cell's dependencies on its stages and labels.
        self._checkpoint: Path | None = None  # Its folder, once it has asked.
        watches = {number: call.watch for number, call in enumerate(work.calls) if call.watch}
        with ExitStack() as undo:
            if watches:
                undo.enter_context(work.shipped.importable())
                observer = partial(
                    Observer,
                    work.surroundings(),
                    watches,
                    pid=self._pid,
                    covered=work.covered,
                    temporary=str(folder),
                )
                self._watcher = undo.enter_context(Watcher(observer, link))
                self._heard = self._watcher.heard
            self._methods = [self._load(number, call) for number, call in enumerate(work.calls)]
            undo.enter_context(providing(self._checkpoint_folder))
            self.push(undo.pop_all())

    def _load(self, number: int, call: Call) -> "BoundFunction":
        if not (self._watcher and call.watch):
            return BoundFunction(number, call, self._work, *call.load())
        with self._watcher.paused(False):
            function, arguments = call.load()
        self._watcher.ask("finish_loading", number)
        names_files = self._watcher.mode == "python"
        return BoundFunction(number, call, self._work, function, arguments, names_files=names_files)

    def compute(self, batch: Batch, then: Outcome | None = None) -> Answer:
        """The first of the cells, within the batch's time and bytes; ``then`` follows the last."""
        self._batch, self._records = batch, dict[int, Record]()
        self._has_checkpoints, self._checkpoint = False, None
        with self._recorder.batch(), ExitStack() as stack:
            process = ProcessState(owns_timer=self._is_alone)
            stack.enter_context(auditing(process.audit_handlers))
            if self._watcher:
                stack.enter_context(self._watcher.paused(False))
            outcomes = self._outcomes(batch, process)
        if then and len(outcomes) == len(batch.cells):
            outcomes.append(then)
        records = [*self._shared_records(batch), *self._records.values()]
        return Answer.of(outcomes, records, has_checkpoints=self._has_checkpoints)

    def _outcomes(self, batch: Batch, process: ProcessState) -> list[Outcome]:
        recorder, position, reserved = self._recorder, self._position, self._work.reserved
        deadline, where = method_clock() + batch.budget, self._work.locate(batch.places)
        algorithms, outcomes, done = where["algorithm"], list[Outcome](), int(Status.DONE)
        rows = {
            number: self._methods[number].rows(where, batch.needs, algorithms == number)
            for number in np.unique(algorithms).tolist()
        }
        for at, number in enumerate(algorithms.tolist()):
            start, status, reason = method_clock(), done, ""
            if at and (start > deadline or recorder.is_full):
                break
            method = self._method = self._methods[number]
            values = rows[number].pop()
            try:
                if method.needs_preparing:
                    self._prepare(method, values, rows)
                    start = method_clock()
                position[0] = at
                # NumPy's and `decimal`'s settings belong to the context.
                results = standardise(copy_context().run(method.run, values), reserved)
            except Refused as refusal:
                status, reason, results = Status.NOT_APPLICABLE, str(refusal), {}
            except BaseException as error:
                if os.getpid() != self._pid:
                    _end_forked_child(error)
                if not isinstance(error, self._caught):
                    process.restore(math.inf)
                    raise
                status, reason, results = Status.FAILED, describe(error), traceback_of(error)
            seconds = method_clock() - start
            if os.getpid() != self._pid:
                _end_forked_child(None)
            position[0] = BETWEEN_CELLS
            process.restore(seconds)
            used = method.shared_id
            if self._heard[0] or self._given or (used and number not in self._settled):
                used = self._dependencies(method, failed=status == Status.FAILED)
            outcomes.append((status, seconds, reason, results, used, recorder.finish_cell(results)))
        return outcomes

    def _prepare(
        self, method: "BoundFunction", values: dict[str, Any], waiting: Mapping[int, Rows]
    ) -> None:
        """Put a cell's dataset and stages' results in place of their keys; note its labels."""
        keys = [values[name] for name in method.inputs]
        while lacking := [key for key in keys if key not in self._inputs]:
            later = (
                row[name] for row in reversed(waiting[method.number]) for name in method.inputs
            )
            lacking += (key for key in later if key not in self._inputs)
            with self._watcher.paused() if self._watcher else ExitStack():
                self._take_in(self._fetch(list(dict.fromkeys(lacking))), keys)
        for name, key in zip(method.inputs, keys, strict=True):
            values[name] = found = self._inputs.get(key)
            if isinstance(found, StageResults):  # A cell may change its own copy.
                values[name] = copy.deepcopy(found.results)
                self._given |= found.states
        self._given |= method.fingerprints_of(values)
        if self._watcher:
            for path in method.paths_of(values):
                self._watcher.hear(Action.NAME, path)

    def _take_in(self, fetched: dict[str, bytes], in_use: list[str]) -> None:
        for key, pickled in fetched.items():
            if key.startswith("stage "):
                found = StageResults(pickled)
            else:
                found = unpickled(key, pickled, lambda k: self._fetch([k])[k], self._folder)
            self._inputs.add(key, found, len(pickled))
        self._inputs.trim(keeping=[*fetched, *in_use])

    def _dependencies(self, method: "BoundFunction", *, failed: bool) -> int:
        """The id of what the cell has used."""
        own, has_heard, self._given = self._given, self._heard[0], {}
        if self._watcher and (has_heard or method.number not in self._settled):
            self._heard[0], self._checkpoint = 0, None
            own |= self._watcher.ask("finish_cell", method.number, failed)
            if has_heard:
                self._settled.clear()
            elif not failed:
                self._settled.add(method.number)
        if not (own and method.call.watch and self._watcher):
            return method.shared_id
        number = id_of(method.shared_id, sorted(own.items()))
        if number not in self._records:
            reference, mode = method.call.watch.reference, self._watcher.mode
            self._records[number] = dependencies_record(
                number, reference, own, mode, method.shared_id
            )
        return number

    def _shared_records(self, batch: Batch) -> Iterator[Record]:
        """Whole, each time, since an answer may be lost on its way."""
        for number in np.unique(self._work.locate(batch.places)["algorithm"]).tolist():
            if self._watcher and (watch := self._work.calls[number].watch):
                shared, mode = self._watcher.ask("shared", number), self._watcher.mode
                record = dependencies_record(
                    self._methods[number].shared_id, watch.reference, shared, mode
                )
                yield record | {"grows": True}

    def _checkpoint_folder(self) -> Path:
        if not (self._watcher and self._method.call.watch) or self._position[0] == BETWEEN_CELLS:
            raise RuntimeError(
                "call checkpoint_folder() in the function, and not as its module loads"
            )
        if self._checkpoint is None:
            folder = self._work.checkpoints.folder(self._batch.keys[self._position[0]])
            self._watcher.ask("open_checkpoint", self._method.number, folder, self._given)
            self._heard[0], self._checkpoint, self._has_checkpoints = 1, folder, True
        return self._checkpoint


class BoundFunction:
    """A method's function, bound to one cell's values at a time: what its problem calls.

    ``names_files`` says that a file which a setting names counts as read, heard or not.
    """

    def __init__(
        self,
        number: int,
        call: Call,
        work: Work,
        function: Callable[..., Any],
        arguments: Arguments,
        *,
        names_files: bool = False,
    ) -> None:
        self.number, self.call, self._folder = number, call, work.shipped.folder
        # The id of the record of what all of its cells in this run depend on.
        self.shared_id = id_of(work.run, number) if call.watch else 0
        self._function = function
        self.__somsweep__ = declaration_of(self._function)
        dataset = inspect.signature(self._function).parameters.get("dataset")
        self._by_position = dataset is not None and dataset.kind is dataset.POSITIONAL_ONLY
        self._problem = problem_named(call.problem)
        self._settings = arguments.settings | {"spec_folder": self._folder}
        self._columns = [
            (axis, name, values)
            for axis, parameters in arguments.axes.items()
            for name, values in parameters.items()
        ]
        self._fixed = [*arguments.settings.values(), *arguments.defaults]
        columns = [self._fixed, *(values for _, _, values in self._columns)]
        kinds = {kind for values in columns for kind in set(map(type, values))}
        self._mutable = any(not issubclass(kind, np.generic | Path) for kind in kinds - _IMMUTABLE)
        swept = {name for _, name, _ in self._columns}
        self._only_function = not (self._mutable or call.for_problem or swept - call.for_function)
        self._passed = {n: value for n, value in self._settings.items() if n in call.for_function}
        self._fingerprints = {id(thing): states for thing, states in arguments.named}
        self._names_files = names_files and any(map(self._existing, columns))
        self.inputs = ["dataset"] * bool(call.datasets) + call.needs
        self.needs_preparing = bool(self.inputs or self._fingerprints or self._names_files)
        if call.datasets:
            self._columns.append(("dataset", "dataset", call.datasets))

    def rows(self, where: dict[str, Indices], needs: Any, mine: Any) -> Rows:
        """The swept values of its cells in a batch, the last first, with keys for their inputs."""
        rows: Rows = [{} for _ in range(np.count_nonzero(mine))]
        for axis, name, column in self._columns:
            for row, position in zip(rows, where[axis][mine].tolist(), strict=True):
                row[name] = column[position]
        for name, stage_cells in zip(self.call.needs, needs[mine].T.tolist(), strict=False):
            for row, cell in zip(rows, stage_cells, strict=True):
                row[name] = f"stage {cell}"
        for name, masks in self.call.conditions.items():
            for axis, passed in masks.items():
                for cell in np.flatnonzero(~np.asarray(passed)[where[axis][mine]]).tolist():
                    rows[cell].pop(name, None)
        return rows[::-1]

    def fingerprints_of(self, values: dict[str, Any]) -> States:
        """Of the objects among a cell's values that its identity holds by their names alone."""
        given = (*self._fixed, *values.values()) if self._fingerprints else ()
        found = (self._fingerprints.get(id(value), {}) for value in given)
        return {name: state for states in found for name, state in states.items()}

    def paths_of(self, values: dict[str, Any]) -> list[str]:
        swept = (value for name, value in values.items() if name not in self.inputs)
        return self._existing([*self._fixed, *swept]) if self._names_files else []

    def _existing(self, values: Iterable[Any]) -> list[str]:
        """What exists of the files that texts name, and of the folders too that paths name."""
        found = []
        for value in paths_in(values):
            exists = os.path.isfile if isinstance(value, str) else os.path.exists
            places = (os.path.expanduser(value), os.path.join(self._folder, value))
            found += list(filter(exists, places))[:1]
        return found

    def run(self, values: dict[str, Any]) -> Any:
        data = values.pop("dataset") if self.call.datasets else None
        if self._only_function:  # The usual case: nothing to copy, or to keep for the problem.
            self._keywords = self._passed | values
            return self._problem.run(self, data)
        stages = {name: values.pop(name) for name in self.call.needs}
        values = self._settings | values
        if self._mutable:  # A function that changes its list must not change the next cell's.
            values = copy.deepcopy(values)
        self._keywords = {n: values[n] for n in values if n in self.call.for_function} | stages
        return self._problem.run(self, data, **{n: values[n] for n in self.call.for_problem})

    def __call__(self, dataset: Any) -> Any:
        if self.call.datasets and "dataset" in self.call.for_function:
            self._keywords["dataset"] = dataset
        if self._by_position:
            keywords = dict(self._keywords)
            return self._function(keywords.pop("dataset"), **keywords)
        return self._function(**self._keywords)


def paths_in(values: Iterable[Any]) -> Iterator[str | os.PathLike[str]]:
    """The texts and paths among values, also inside lists and tables."""
    for value in values:
        if type(value) in (int, float):
            continue
        if isinstance(value, str | os.PathLike):
            yield value
        elif isinstance(value, list | tuple | set | frozenset):
            yield from paths_in(value)
        elif isinstance(value, Mapping):
            yield from paths_in(value.values())


def _end_forked_child(error: BaseException | None) -> NoReturn:
    """A process that a cell forked has left the function, and ends as it would in a script."""
    status = error.code if isinstance(error, SystemExit) else error
    if isinstance(status, BaseException):
        traceback.print_exception(status)
    elif not isinstance(status, int | None):
        print(status, file=sys.stderr)
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))


def shared_position(scratch: str) -> memoryview:
    """A number that a runner and its worker both see, in a file that the first to ask makes."""
    with Path(scratch, _POSITION_FILE).open("a+b") as file:
        if not file.tell():
            file.write(BETWEEN_CELLS.to_bytes(8, sys.byteorder, signed=True))
            file.flush()
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("q")


def serve(requests: IO[bytes], answers: IO[bytes], scratch: str, link: Link | None) -> NoReturn:
    """Be a runner process, with ``scratch`` as its temporary folder.

    Its first answer is None, or else why the work cannot be loaded.
    """

    def exchange(message: Any) -> Any:
        pickle.dump(message, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
        return pickle.load(requests)

    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    output, position = RunnerOutput(scratch), shared_position(scratch)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Or all runners forked from one launcher would draw alike.
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # The worker has gone.
        search_path, variables, pickled_work = pickle.load(requests)
        sys.path += [folder for folder in search_path if folder not in sys.path]
        os.environ.update(variables)
        work, folder = pickle.loads(pickled_work), Path(scratch).parent
        try:  # It is never closed: it lasts as long as this process.
            runner = Runner(
                work, lambda k: exchange(Wanted(k)), folder, output, position, link=link
            )
            if work.seconds and (jit := sys.modules.get("somcore.jit")):
                jit.prepare_imported()  # Compiling must not count against a cell's time limit.
        except Exception as error:
            exchange(describe(error))
        else:
            request = exchange(None)
            while True:
                request = exchange(runner.compute(*request))
    os._exit(0)
