"""How far a sweep has come: done, failed and why, pending, and the time left."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from somsweep.engine import costs
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, State
from somsweep.engine.lock import running
from somsweep.engine.packing import Status, kind_of
from somsweep.engine.plan import Mask, Plan
from somsweep.engine.progress import duration
from somsweep.engine.running import RunningCell, running_cells

_MOST_TROUBLES = 10
_MOST_RUNNING = 30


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
        rows = [(axis, _shown(labels)) for axis, labels in self.axes.items()]
        rows += [("", ""), ("cells", f"{sum(counts.values()):,}")]
        rows += [
            (name, f"{n:,}")
            for name, n in counts.items()
            if n or name in ("done", "failed", "pending")
        ]
        if self.pending or self.failed:
            rows.append(("time left", self._time_left()))
        if self.running:
            rows.append(
                ("running", "process {pid} on {host}, since {started}".format(**self.running))
            )
        width = max(len(name) for name, _ in rows)
        lines = [f"{name:<{width}}  {value}".rstrip() for name, value in rows]
        if self.running_cells:
            lines += ["", "Running now:"]
            shown = self.running_cells[:_MOST_RUNNING]
            lines += [f"  {c.name}  on {c.host}, for {duration(c.seconds)}" for c in shown]
            lines += [f"  and {len(self.running_cells) - len(shown):,} more"] * (
                shown != self.running_cells
            )
        if self.unsteady:
            lines += [
                "",
                f"Some cells rest on inputs that have changed: {'; '.join(self.unsteady)}.",
            ]
        for cells, failed, example, reason in self.troubles[:_MOST_TROUBLES]:
            lines += [
                "",
                f"{cells:,} {'failed' if failed else 'refused'}, such as {example}",
                f"  {reason}",
            ]
        if len(self.troubles) > _MOST_TROUBLES:
            lines += ["", "The cube's variable `reason` has the others."]
        if self.command and (self.pending or self.failed) and not self.running:
            lines += ["", f"To go on: {self.command}"]
        return "\n".join(lines)

    def _time_left(self) -> str:
        if self.seconds_left is None:
            return "unknown until a cell has finished; run a few with --sel"
        slots = max(1, min(self.slots, self.pending + self.failed))
        return f"about {duration(self.seconds_left / slots)} on {slots} core{'s' * (slots > 1)}"


def status(out: str | PathLike[str]) -> Standing:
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


def command_to_continue(out: str | PathLike[str]) -> str:
    """What computes a folder's pending and failed cells, ready to paste. A race goes on as one."""
    folder = Folder(out)
    return _command(folder, *folder.read())


def _command(folder: Folder, plan: Plan, history: History) -> str:
    run = history.runs[-1] if history.runs else {}
    options = {f"race_{name}".removesuffix("_metric"): v for name, v in plan.race.items() if v}
    options |= {"cluster": run["cluster"]} if "cluster" in run else {}
    if "spec" not in run:
        keywords = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"somsweep.run(spec, {str(folder.path)!r}{keywords})"
    words = ["somsweep", "run", run["spec"], "-o", str(folder.path)]
    options["path"] = [f"{name}={path}" for name, path in run["paths"].items()]
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _shown(labels: list[Any]) -> str:
    few = labels if len(labels) <= 7 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, few)) + (f" ({len(labels):,})" if len(labels) > 7 else "")
