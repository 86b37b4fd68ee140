"""All that a results folder holds about one cell."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from rich.filesize import decimal

from somcore.errors import InputError
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.log import Record
from somsweep.engine.names import portable_names
from somsweep.engine.packing import TEXT, Layout, Role, Status, decode
from somsweep.engine.plan import Plan
from somsweep.engine.provenance import records_of
from somsweep.engine.restoring import labelled
from somsweep.engine.running import running_cells
from somsweep.engine.selection import Selection
from somsweep.engine.status import aligned, run_arguments, run_command, some_labels
from somsweep.engine.values import Index
from somsweep.outputs import write_outputs

_WORDS = {status: status.name.lower() for status in Status} | {Status.NOT_APPLICABLE: "refused"}
_WATCHED: dict[str | None, str] = {
    "system": "by the system: every file that it opened",
    "python": "through Python: the files that Python opened, or that the code names",
}
_MOST_SHOWN = 6


@dataclass(frozen=True)
class CellFile:
    """A file that a cell returned.

    Attributes
    ----------
    name
        The name of the file whose path was returned, or for bytes the result's name.
    size
        In bytes.
    read
        A function of no arguments that gives the content, as bytes.

    Examples
    --------
    >>> import somsweep
    >>> def fit(*, seed):
    ...     return {"model": b"weights"}
    >>> _ = somsweep.run({"axes": {"algorithm": [fit], "seed": [0]}}, "out", workers=0)
    >>> file = somsweep.show("out").files["model"]
    >>> file.size, file.read()
    (7, b'weights')
    """

    name: str
    size: int
    read: Callable[[], bytes] = field(repr=False)


@dataclass(repr=False)
class CellRecord:
    """One cell. Printing it shows everything below.

    Attributes
    ----------
    labels
        Its label on each axis that its method takes.
    parameters
        The values that identify it, the method's fixed settings and defaults included.
    status
        ``"done"``, ``"failed"``, ``"refused"``, ``"running"`` or ``"pending"``.
    reason
        Why it failed or was refused, in one line.
    seconds, peak_memory, host, cpu
        The time that it took, the most bytes that its process held, and where it ran. None if
        that was not recorded.
    watched
        How what it used was observed: by the ``"system"``, or only through ``"python"``. None for
        a built-in method, which is not watched.
    kept
        Whether it was kept across an edit.
    needs
        By parameter, the labels of the stage cell whose results it gets.
    results
        Numbers, text, arrays as ``xarray.DataArray`` of the type and shape that were returned, and
        tables as ``pandas.DataFrame``.
    files
        A `CellFile` for each result that was a path or bytes.
    output, warnings, traceback
        What it printed, the warnings that it raised, and the traceback of its failure.
    debug_command
        What runs it again under a debugger, in a folder of its own.

    Examples
    --------
    >>> import somsweep
    >>> def invert(*, x):
    ...     return 1 / x
    >>> _ = somsweep.run({"axes": {"algorithm": [invert], "x": [0, 1]}}, "out", workers=0)
    >>> cell = somsweep.show("out", {"x": 0})
    >>> cell.status, cell.traceback.splitlines()[-1]
    ('failed', 'ZeroDivisionError: division by zero')
    """

    labels: dict[str, Any]
    parameters: dict[str, Any]
    status: str
    debug_command: str
    reason: str = ""
    seconds: float | None = None
    peak_memory: int | None = None
    host: str | None = None
    cpu: str | None = None
    results: dict[str, Any] = field(default_factory=dict)
    files: dict[str, CellFile] = field(default_factory=dict)
    output: str = ""
    warnings: str = ""
    traceback: str = ""
    watched: str | None = None
    kept: bool = False
    needs: dict[str, str] = field(default_factory=dict)

    def save_files(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the cell's files, but never over a file that somsweep did not write.

        Parameters
        ----------
        folder
            Where to. It is made if need be.

        Returns
        -------
        list of pathlib.Path
            The files. Two that have one name are told apart by their results' names.
        """
        names = [file.name for file in self.files.values()]
        files = {
            f"{result}-{file.name}" if names.count(file.name) > 1 else file.name: file
            for result, file in self.files.items()
        }
        safe, folder = portable_names(files), Path(folder).expanduser()
        write_outputs(folder, {safe[name]: file.read() for name, file in files.items()})
        return [folder / safe[name] for name in files]

    def __repr__(self) -> str:
        facts = {
            "cell": " ".join(f"{axis}={label}" for axis, label in self.labels.items()),
            "status": self.status + ", and kept across an edit" * self.kept,
            "reason": self.reason,
            "time": "" if self.seconds is None else f"{self.seconds:.3g} s",
            "peak memory": self.peak_memory and decimal(self.peak_memory),
            "host": self.host and (f"{self.host} ({self.cpu})" if self.cpu else self.host),
            "watched": _WATCHED.get(self.watched),
        }
        files = {key: f"{file.name}, {decimal(file.size)}" for key, file in self.files.items()}
        sections = {
            "Parameters": aligned([(key, repr(value)) for key, value in self.parameters.items()]),
            "Stages that it needs": aligned(self.needs.items()),
            "Results": aligned([(key, _summary(value)) for key, value in self.results.items()]),
            "Files": aligned(files.items()),
            "Output": self.output,
            "Warnings": self.warnings,
            "Traceback": self.traceback,
            "To run it under a debugger": self.debug_command,
        }
        parts = [
            f"{name}\n{indent(text.rstrip(), '  ')}" for name, text in sections.items() if text
        ]
        return "\n\n".join([aligned([fact for fact in facts.items() if fact[1]]), *parts])


def show(out: str | PathLike[str], sel: Selection | None = None) -> CellRecord:
    """One cell's parameters, results, files, output, warnings and traceback.

    Parameters
    ----------
    out
        A results folder with its log.
    sel
        Labels that leave one cell, as in ``{"k": 8, "seed": 0}``. An axis with one label, or one
        that the method does not take, needs none.

    Returns
    -------
    CellRecord
        The cell's record. Its files are read when they are asked for.

    Examples
    --------
    >>> import somsweep
    >>> def fit(*, seed):
    ...     print("fitting")
    ...     return {"loss": 0.5, "model": b"weights"}
    >>> _ = somsweep.run({"axes": {"algorithm": [fit], "seed": [0]}}, "out", workers=0)
    fitting
    >>> cell = somsweep.show("out", {"seed": 0})
    >>> cell.results, cell.files["model"].read(), cell.output
    ({'loss': 0.5}, b'weights', 'fitting\\n')
    """
    folder = Folder(out)
    plan, history = folder.read()
    chosen = plan.positions(sel or {})
    cell = _only_cell(plan, history, chosen)
    where = {axis: int(plan.along(axis, plan.cells.places[cell])) for axis in plan.axes}
    # The same cell may lie under two labels, and should go by the one that was asked for.
    where |= {axis: positions[0] for axis, positions in chosen.items() if len(positions) == 1}
    method = plan.methods[plan.axes["algorithm"][where["algorithm"]]]
    absent = {n for n in plan.conditions if not plan.is_passed(n, plan.cells.places[[cell]])}
    taken = {"algorithm", *method.axes} - absent
    labels = {axis: plan.axes[axis][at] for axis, at in where.items() if axis in taken}
    swept = {
        name: values[where[axis]]
        for axis, columns in method.axes.items()
        for name, values in columns.items()
        if name != "dataset" and name not in absent
    }
    state = history.state(plan.cells.keys[[cell]], plan.outdated)
    status, last_run = Status(state.status[0]), history.last_run()
    # A folder of its own needs no lock on this one, and changes none of its cells.
    command = _debug_command(folder.path / "debug", last_run, labels, status)
    record = CellRecord(labels, swept | method.settings, _WORDS[status], command)
    for name, (stage,) in plan.needed(np.array([cell])).items():
        record.needs[name] = plan.name(plan.cells.places[stage])
    key = plan.cells.keys[[cell]].tobytes()
    running = [at for at in running_cells(folder.path) if at.key.ljust(len(key), b"\0") == key]
    if running and state.missing[0]:
        record.status, (_, _, record.host, record.seconds, record.output) = "running", running[0]
    elif status != Status.PENDING:
        _read_row(record, history, state)
    return record


def _only_cell(plan: Plan, history: History, chosen: dict[str, list[int]]) -> int:
    cells = np.flatnonzero(plan.cells_within(chosen))
    if len(cells) == 1:
        return int(cells[0])
    if not len(cells):
        raise InputError("the spec excludes that cell")
    choices = []
    for axis, labels in plan.axes.items():
        if len(left := np.unique(plan.along(axis, plan.cells.places[cells]))) > 1:
            choices.append(f"{axis} ({some_labels([labels[at] for at in left])})")
    failed = cells[history.state(plan.cells.keys[cells], plan.outdated).status == Status.FAILED]
    hint = f". One that failed is {plan.name(plan.cells.places[failed[0]])}" if len(failed) else ""
    raise InputError(
        f"that leaves {len(cells):,} cells; select one label of {' and '.join(choices)}{hint}"
    )


def _read_row(record: CellRecord, history: History, state: State) -> None:
    batch, row = history.record(history.batches[state.batch[0]]), state.row[0]
    record.reason, record.seconds = state.reason[0], float(state.seconds[0])
    record.host, record.cpu = batch["host"], batch["cpu"]
    record.peak_memory = int(batch["peak_memory"][row]) or None
    for states in records_of(history.dependencies, state.dependencies.tolist()):
        record.watched = states[0].get("watched", "python")
        record.kept |= len(states) > 1  # Keeping adds the state that things were in by then.
    index = history.index(state.batch, state.row)
    for note in index.in_use(Role.NOTE):
        setattr(record, note.name, decode(TEXT, _content(index, note)).item())
    record.results = labelled(index.values(index.in_use(*set(Role) - {Role.FILE}))[0])
    for layout in index.in_use(Role.FILE):
        size = int(index.column([layout]).spans["size"][0])
        name = record.results.pop(layout.name)
        record.files[layout.name] = CellFile(name, size, partial(_content, index, layout))


def _content(index: Index, layout: Layout) -> bytes:
    return index.values([layout])[0][layout][1]


def _debug_command(out: Path, run: Record, labels: Selection, status: Status) -> str:
    options = {"workers": 0, "fail_fast": True, "recompute": True, "sel": labels}
    if "spec" not in run:
        return f"pdb.runcall(somsweep.run, {run_arguments(out, options)})"
    # A failure stops the debugger where it happens; any other cell needs a breakpoint first.
    debugger = ["python", "-m", "pdb", *(["-c", "continue"] if status == Status.FAILED else [])]
    return run_command([*debugger, "-m", "somsweep"], run, out, options)


def _summary(value: Any) -> str:
    if isinstance(value, pd.DataFrame):
        return f"table (rows: {len(value):,})  {', '.join(value.columns)}"
    if not isinstance(value, xr.DataArray):
        return repr(value) if isinstance(value, str) else str(value)
    sizes = ", ".join(f"{name}: {size:,}" for name, size in value.sizes.items())
    about = [f"{name}: {_first_values(labels.values)}" for name, labels in value.coords.items()]
    about += [f"{name} = {attribute!r}" for name, attribute in value.attrs.items()]
    return "\n    ".join([f"{value.dtype} ({sizes})  {_first_values(value.values)}", *about])


def _first_values(array: np.ndarray) -> str:
    few = pd.Series(array.ravel()[:_MOST_SHOWN]).tolist()
    shown = (f"{item:.6g}" if isinstance(item, float) else _summary(item) for item in few)
    return " ".join(shown) + " ..." * (array.size > _MOST_SHOWN)
