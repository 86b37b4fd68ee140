"""How far a sweep has come: done, failed and why, pending, and the time left."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from somsweep.engine.folder import Folder
from somsweep.engine.history import History
from somsweep.engine.lock import running
from somsweep.engine.packing import Status, kind_of
from somsweep.engine.plan import Mask, Plan
from somsweep.engine.progress import duration
from somsweep.engine.scheduling import costs

_MOST_TROUBLES = 10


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

    @classmethod
    def of(
        cls,
        plan: Plan,
        history: History,
        wanted: Mask | None = None,
        trial: Mapping[int, float] | None = None,
        *,
        raced: bool = False,
    ) -> Self:
        """Count the ``wanted`` cells. ``trial`` gives the measured seconds of some pending ones."""
        wanted = np.ones(len(plan.cells), bool) if wanted is None else wanted
        state = history.state(plan.cells.keys, plan.outdated)
        if raced:
            history.mark_dropped(plan.cells.keys, state)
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
        )

    def __repr__(self) -> str:
        names = ("done", "failed", "refused", "dropped", "pending")
        counts = {name: getattr(self, name) for name in names}
        rows = [(axis, _shown(labels)) for axis, labels in self.axes.items()]
        rows += [("", ""), ("cells", f"{sum(counts.values()):,}")]
        rows += [
            (name, f"{n:,}")
            for name, n in counts.items()
            if n or name not in ("refused", "dropped")
        ]
        if self.pending or self.failed:
            rows.append(("time left", self._time_left()))
        if self.running:
            rows.append(
                ("running", "process {pid} on {host}, since {started}".format(**self.running))
            )
        width = max(len(name) for name, _ in rows)
        lines = [f"{name:<{width}}  {value}".rstrip() for name, value in rows]
        for cells, failed, example, reason in self.troubles[:_MOST_TROUBLES]:
            lines += [
                "",
                f"{cells:,} {'failed' if failed else 'refused'}, such as {example}",
                f"  {reason}",
            ]
        if len(self.troubles) > _MOST_TROUBLES:
            lines += ["", "The cube's variable `reason` has the others."]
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
        in ``troubles``, and in ``running`` the process that is writing, if any.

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
    standing = Standing.of(*folder.read(), raced=True)
    standing.running = running(folder.path)
    standing.slots = standing.running["slots"] if standing.running else 0
    return standing


def _shown(labels: list[Any]) -> str:
    few = labels if len(labels) <= 7 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, few)) + (f" ({len(labels):,})" if len(labels) > 7 else "")
