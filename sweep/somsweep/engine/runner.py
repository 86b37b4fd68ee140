"""A runner computes batches of cells: it gives each function its values, and records what happens.

It is usually a process of its own, so that a crash or a hang takes nothing else with it. It then
answers the pickled requests of `somsweep.engine.worker`.
"""

import copy
import math
import mmap
import os
import pickle
import shutil
import sys
import tempfile
import traceback
import weakref
from contextlib import ExitStack, nullcontext, suppress
from contextvars import copy_context
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

import numpy as np

from somcore.errors import Refused
from somcore.kernel_cache import method_clock
from somsweep.digests import COPY_TIME, stamp_of
from somsweep.engine.accesses import Action
from somsweep.engine.binding import BoundFunction, Rows
from somsweep.engine.checkpoints import providing
from somsweep.engine.fetching import RUNNER_BYTES, Fetch, Recent
from somsweep.engine.inputs import unpickled
from somsweep.engine.isolation import ProcessState
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices
from somsweep.engine.provenance import States
from somsweep.engine.recording import Output, Recorder, RunnerOutput, describe, traceback_of
from somsweep.engine.restoring import restore
from somsweep.engine.returns import standardise
from somsweep.engine.watcher import Link, Watcher, auditing
from somsweep.engine.work import Answer, Batch, Call, Outcome, Work

BETWEEN_CELLS = -1
_POSITION_FILE = ".somsweep-position"


class Wanted(NamedTuple):
    """What a runner sends in place of an answer, when it lacks datasets or stages' results."""

    keys: list[str]


class StageResults:
    """What a stage's cell returned. Its files are on the disk for as long as this is kept."""

    def __init__(self, pickled: bytes) -> None:
        values, self.states = pickle.loads(pickled)
        folder = Path(tempfile.mkdtemp(prefix="stage-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.results, self._paths = restore(values, folder), list(folder.rglob("*"))
        for path in self._paths:
            os.utime(path, ns=(COPY_TIME, COPY_TIME))

    def is_intact(self) -> bool:
        """Whether the cells that have had its files have left them as they were."""
        return all(stamp and stamp.modified == COPY_TIME for stamp in map(stamp_of, self._paths))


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
        self._recorder, self._output = Recorder(output), output
        self._caught = (Exception, SystemExit) if catch else ()
        self._inputs, self._pid = Recent[Any](RUNNER_BYTES), os.getpid()
        self._watcher: Watcher | None = None
        self._given: States = {}  # The running cell's dependencies on its stages and labels.
        with ExitStack() as undo:
            if any(call.watch for call in work.calls):
                undo.enter_context(work.shipped.importable())
                self._watcher = undo.enter_context(Watcher(work, folder, link))
            self._methods = [self._load(number, call) for number, call in enumerate(work.calls)]
            undo.enter_context(providing(self._checkpoint_folder))
            self.push(undo.pop_all())

    def _load(self, number: int, call: Call) -> BoundFunction:
        watcher = self._watcher if call.watch else None
        with watcher.loading(number) if watcher else nullcontext():
            loaded = call.load()
        names_files = bool(watcher and watcher.mode == "python")
        return BoundFunction(call, *loaded, self._work.shipped.folder, names_files=names_files)

    def compute(self, batch: Batch, then: Outcome | None = None) -> Answer:
        """The first of the cells, within the batch's time and bytes; ``then`` follows the last."""
        self._batch, self._has_checkpoints, watcher = batch, False, self._watcher
        where = self._work.locate(batch.places)
        with self._recorder.batch():
            process = ProcessState(self._output)
            with (
                auditing(process.audit_handlers),
                watcher.paused(False) if watcher else nullcontext(),
            ):
                try:
                    outcomes = self._outcomes(batch, where, process)
                finally:
                    process.restore(math.inf)
        if then and len(outcomes) == len(batch.cells):
            outcomes.append(then)
        records = watcher.take_records(np.unique(where["algorithm"]).tolist()) if watcher else []
        return Answer.of(outcomes, records, has_checkpoints=self._has_checkpoints)

    def _outcomes(
        self, batch: Batch, where: dict[str, Indices], process: ProcessState
    ) -> list[Outcome]:
        recorder, position, reserved = self._recorder, self._position, self._work.reserved
        deadline, watcher = method_clock() + batch.budget, self._watcher
        algorithms, outcomes, done = where["algorithm"], list[Outcome](), int(Status.DONE)
        rows = {
            number: self._methods[number].rows(where, batch.needs, algorithms == number)
            for number in np.unique(algorithms).tolist()
        }
        for at, number in enumerate(algorithms.tolist()):
            start, status, reason = method_clock(), done, ""
            if at and (start > deadline or recorder.is_full):
                break
            self._number, method, values = number, self._methods[number], rows[number].pop()
            try:
                if method.needs_preparing:
                    self._prepare(method, values, rows[number])
                    start = method_clock()
                position[0] = at
                # NumPy's settings belong to the context.
                results = standardise(copy_context().run(method.run, values), reserved)
            except Refused as refusal:
                status, reason, results = Status.NOT_APPLICABLE, str(refusal), {}
            except BaseException as error:
                if os.getpid() != self._pid:
                    _end_forked_child(error)
                if not isinstance(error, self._caught):
                    raise
                status, reason, results = Status.FAILED, describe(error), traceback_of(error)
            seconds = method_clock() - start
            if os.getpid() != self._pid:
                _end_forked_child(None)
            position[0] = BETWEEN_CELLS
            process.restore(seconds)
            used = watcher.finish_cell(number, self._given, status) if watcher else 0
            outcomes.append((status, seconds, reason, results, used, recorder.finish_cell(results)))
        return outcomes

    def _prepare(self, method: BoundFunction, values: dict[str, Any], waiting: Rows) -> None:
        """Put a cell's dataset and stages' results in place of their keys; note its labels."""
        keys = [values[name] for name in method.inputs]
        while lacking := [key for key in keys if self._lacks(key)]:
            later = (row[name] for row in reversed(waiting) for name in method.inputs)
            lacking += (key for key in later if key not in self._inputs)
            with self._watcher.paused() if self._watcher else nullcontext():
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

    def _lacks(self, key: str) -> bool:
        found = self._inputs.get(key)
        return found is None or (isinstance(found, StageResults) and not found.is_intact())

    def _take_in(self, fetched: dict[str, bytes], in_use: list[str]) -> None:
        for key, pickled in fetched.items():
            if key.startswith("stage "):
                found = StageResults(pickled)
            else:
                found = unpickled(key, pickled, lambda k: self._fetch([k])[k], self._folder)
            self._inputs.add(key, found, len(pickled))
        self._inputs.trim(keeping=[*fetched, *in_use])

    def _checkpoint_folder(self) -> Path:
        at = self._position[0]
        if at == BETWEEN_CELLS or not (self._watcher and self._work.calls[self._number].watch):
            raise RuntimeError(
                "call checkpoint_folder() in the function, and not as it is imported"
            )
        self._has_checkpoints, folder = True, self._work.checkpoints.folder(self._batch.keys[at])
        self._watcher.open_checkpoint(self._number, folder, self._given)
        return folder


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
