"""How far a sweep has come: done, failed and why, pending, and the time left."""

import os
import shlex
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from somsweep.engine import costs
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.lock import describe_owner, running
from somsweep.engine.log import Record
from somsweep.engine.packing import Status, kind_of
from somsweep.engine.plan import Mask, Plan
from somsweep.engine.progress import duration
from somsweep.engine.running import RunningCell, running_cells

_MOST_TROUBLES = 10
_MOST_RUNNING = 30
_ALWAYS_COUNTED = ("done", "failed", "pending")


class Trouble(NamedTuple):
    """Cells that failed, or were refused, in one way."""

    cells: int
    failed: bool
    example: str
    reason: str


@dataclass
class Standing:
    """A sweep's cells, counted by outcome. A cell that is repeated along an axis counts once."""

    axes: dict[str, list[Any]]
    done: int
    failed: int
    refused: int
    pending: int
    troubles: list[Trouble]
    seconds_left: float | None  # On one core, for the pending and the failed.
    slots: int = 0
    running: dict[str, Any] | None = None
    dropped: int = 0  # By a race. They are not pending, but a plain run computes them.
    running_cells: list[RunningCell] = field(default_factory=list)  # They count as pending too.
    unsteady: list[str] = field(default_factory=list)  # Inputs that have changed under its cells.
    command: str = ""  # What goes on with it.

    @classmethod
    def of(
        cls,
        plan: Plan,
        history: History,
        state: State,
        wanted: Mask | None = None,
        trial: Mapping[int, float] | None = None,
    ) -> Self:
        """Count the ``wanted`` cells. ``trial`` gives the measured seconds of some pending ones."""
        wanted = np.ones(len(plan.cells), bool) if wanted is None else wanted
        status, places = state.status[wanted], plan.cells.places[wanted]
        counts = np.bincount(status, minlength=len(Status)).tolist()
        reasons, groups = state.reason[wanted], dict[tuple[bool, str], list[int]]()
        troubled = np.isin(status, (Status.FAILED, Status.NOT_APPLICABLE))
        for cell in np.flatnonzero(troubled).tolist():
            kind = bool(status[cell] == Status.FAILED), kind_of(reasons[cell])
            groups.setdefault(kind, []).append(cell)
        troubles = [
            Trouble(len(cells), failed, plan.name(places[cells[0]]), reasons[cells[0]])
            for (failed, _), cells in groups.items()
        ]
        measured = state.measured
        for cell, seconds in (trial or {}).items():
            measured[cell] = seconds
        estimates = costs.estimate(plan, measured, history.usual_seconds())
        return cls(
            axes=plan.axes,
            done=counts[Status.DONE],
            failed=counts[Status.FAILED],
            refused=counts[Status.NOT_APPLICABLE],
            pending=counts[Status.PENDING],
            dropped=counts[Status.DROPPED],
            troubles=sorted(troubles, reverse=True),
            seconds_left=costs.total(estimates[wanted][state.missing[wanted]]),
            unsteady=plan.unsteady,
        )

    def __repr__(self) -> str:
        counts = {name: getattr(self, name) for name in ("done", "failed", "refused", "dropped")}
        at_work = min(self.pending, len(self.running_cells))
        counts |= {"in progress": at_work, "pending": self.pending - at_work}
        facts = {"cells": f"{sum(counts.values()):,}"}
        facts |= {name: f"{n:,}" for name, n in counts.items() if n or name in _ALWAYS_COUNTED}
        if is_unfinished := self.pending or self.failed:
            facts["time left"] = self._time_left()
        if self.running:
            facts["running"] = describe_owner(self.running)
        axes = [(axis, some_labels(labels)) for axis, labels in self.axes.items()]
        parts = [aligned([*axes, ("", ""), *facts.items()])]
        if cells := self.running_cells:
            lines = [f"{cell.name}  on {cell.host}, for {duration(cell.seconds)}" for cell in cells]
            if len(lines) > _MOST_RUNNING:
                lines[_MOST_RUNNING:] = [f"and {len(lines) - _MOST_RUNNING:,} more"]
            parts.append("\n  ".join(["Running now:", *lines]))
        if self.unsteady:
            parts.append(
                f"Some cells rest on inputs that have changed: {'; '.join(self.unsteady)}."
            )
        for n, failed, example, reason in self.troubles[:_MOST_TROUBLES]:
            parts.append(
                f"{n:,} {'failed' if failed else 'refused'}, such as {example}\n  {reason}"
            )
        if len(self.troubles) > _MOST_TROUBLES:
            parts.append("The cube's variable `reason` has the others.")
        if self.command and is_unfinished and not self.running:
            parts.append(f"To go on: {self.command}")
        return "\n\n".join(parts)

    def _time_left(self) -> str:
        if self.seconds_left is None:
            return "unknown until a cell has finished; run a few with --sel"
        slots = max(1, min(self.slots, self.pending + self.failed))
        return f"about {duration(self.seconds_left / slots)} on {slots} core{'s' * (slots > 1)}"


def status(out: str | os.PathLike[str]) -> Standing:
    """Where the sweep in a results folder stands, during a run or after it.

    Parameters
    ----------
    out
        The results folder.

    Returns
    -------
    Standing
        It prints as the command does. It has the counts of cells ``done``, ``failed``, ``refused``,
        ``dropped`` and ``pending``, the ``seconds_left`` on one core, the failures grouped by cause
        in ``troubles``, and in ``running`` the process that is writing, if any. Among the pending,
        ``running_cells`` have each a ``name``, ``host``, ``seconds`` and their latest ``output``.

    Examples
    --------
    >>> import somsweep
    >>> spec = {"axes": {"algorithm": [lambda x: x], "x": [1, 2, 3]}}
    >>> _ = somsweep.run(spec, "results", sel={"x": 1}, workers=0)
    >>> standing = somsweep.status("results")
    >>> standing.done, standing.pending
    (1, 2)
    """
    folder = Folder(out)
    plan, history = folder.read()
    standing = Standing.of(plan, history, history.shown(plan))
    standing.running, standing.running_cells = running(folder.path), running_cells(folder.path)
    standing.command = _command(folder, plan, history)
    standing.slots = standing.running["slots"] if standing.running else 0
    return standing


def command_to_continue(out: str | os.PathLike[str]) -> str:
    """What computes a folder's pending and failed cells, ready to paste. A race goes on as one."""
    folder = Folder(out)
    return _command(folder, *folder.read())


def _command(folder: Folder, plan: Plan, history: History) -> str:
    run = history.last_run()
    options = {f"race_{name}".removesuffix("_metric"): v for name, v in plan.race.items() if v}
    options |= {"cluster": run["cluster"]} if "cluster" in run else {}
    if "spec" in run:
        return run_command(["somsweep"], run, folder.path, options)
    return f"somsweep.run({run_arguments(folder.path, options)})"


def run_command(program: list[str], run: Record, out: Path, options: dict[str, Any]) -> str:
    """The command for a recorded run's spec, with options as `somsweep.run` takes them."""
    words = [*program, "run", run["spec"], "-o", str(out)]
    for name, value in (options | {"path": run["paths"]}).items():
        option = f"--{name.replace('_', '-')}"
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        for item in value if isinstance(value, list) else [value]:
            words += [option] if item is True else [option, str(item)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def run_arguments(out: Path, options: dict[str, Any]) -> str:
    """For a spec that was handed over from Python, the arguments of `somsweep.run`."""
    return ", ".join(["spec", repr(str(out)), *(f"{k}={v!r}" for k, v in options.items())])


def aligned(rows: Collection[tuple[str, Any]]) -> str:
    """Names and values in two columns."""
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join(f"{name:<{width}}  {value}".rstrip() for name, value in rows)


def some_labels(labels: list[Any]) -> str:
    few = labels if len(labels) <= 7 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, few)) + (f" ({len(labels):,})" if len(labels) > 7 else "")
