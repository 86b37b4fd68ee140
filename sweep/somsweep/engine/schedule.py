"""The cells that wait, handed out repeat by repeat, in batches sized by their measured cost."""

import math
from collections.abc import Mapping

import numpy as np

from somsweep.engine import costs
from somsweep.engine.history import State
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices, Mask, Plan
from somsweep.engine.stages import Stages
from somsweep.engine.work import GRACE_SECONDS, Batch

# Long enough that Dask's milliseconds a task vanish, short enough that a kill loses little.
_TARGET_SECONDS = 0.5
_SHORTEST_SECONDS = 0.03
_MOST_CELLS = 20_000
_OVERHEAD_SECONDS = 1e-5
_TRIVIAL_SECONDS = 1e-4
_FAIR_SAMPLE = 8


class Queue:
    """One repeat of every setting goes before the next, so a sweep is balanced whenever it stops.

    Within a repeat, stages and long cells go first, so that none keeps the last worker alone.
    A run that ``will_stop`` early has no such end to plan for. It finishes what a stage has begun,
    and takes sampled points in their order, whose beginning is itself spread evenly.

    A cell waits for its stages. Cells with the same stage cell, or ``by_dataset`` with the same
    dataset, are kept together, so that workers fetch it seldom.
    """

    def __init__(
        self,
        plan: Plan,
        state: State,
        cells: Indices,
        stages: Stages,
        usual: Mapping[str, float],
        *,
        will_stop: bool = False,
        by_dataset: bool = False,
    ) -> None:
        self._plan, self._state, self._stages = plan, state, stages
        self._usual, self._will_stop, self._by_dataset = usual, will_stop, by_dataset
        places = plan.cells.places
        self._repeat = np.zeros(len(places), np.int32)
        if plan.repeats in plan.axes:
            self._repeat[:] = plan.along(plan.repeats, places)
        points = [plan.along(axis, places[cells]) for axis in plan.sampled if will_stop]
        failed = state.status[cells] == Status.FAILED
        # Cells come in the order of their hashes, so the first few are a fair sample of all.
        self._waiting = cells[np.lexsort([sum(points, 0 * cells), failed])]
        # The urgent go before the waiting. The held belong to a later round, or lack a stage.
        self._urgent = self._held = self._dropped = np.empty(0, np.intp)
        self._end_of_round: float = math.inf
        self._unfinished = np.zeros(len(places) + 1, bool)  # The last stands for no stage.
        self._unfinished[cells] = True
        self._measured, self._remaining = 0, 0.0
        self._estimate()

    def __len__(self) -> int:
        return self.ready + len(self._held)

    @property
    def ready(self) -> int:
        """How many cells may be taken now."""
        return len(self._urgent) + len(self._waiting)

    @property
    def cells(self) -> Indices:
        return np.concatenate([self._urgent, self._waiting, self._held])

    @property
    def seconds(self) -> float | None:
        """The estimated time of the waiting cells, or None if no cell's cost is known."""
        return self._remaining if self._known else None

    def take(self, slots: int, pace: float = 0.0) -> Batch:
        """The next batch, which lasts ``pace`` seconds or more while there is work enough."""
        # Cells of microseconds take less time than it would to estimate them again and again.
        trivial = self._known and self._remaining < _TRIVIAL_SECONDS * len(self)
        if self._measured > (32 if trivial else 2) * self._measured_before:
            self._estimate()
        # Batches shrink toward the end of a sweep or a round, so that all workers finish together.
        # They shrink later where the driver could not keep up with more of them.
        share = self._remaining * self.ready / len(self) / slots
        target = max(_SHORTEST_SECONDS, min(_TARGET_SECONDS, share / 4), min(pace, share / 2))
        most = min(_MOST_CELLS, 1 + 10 * self._measured if self._known else 1)
        source = self._urgent if len(self._urgent) else self._waiting
        size = max(1, int(np.searchsorted(np.cumsum(self._cost[source[:most]]), target)))
        if source is self._urgent:
            self._urgent = source[size:]
        else:
            self._waiting = source[size:]
        return self._batch(source[:size])

    def _batch(self, cells: Indices) -> Batch:
        # In the grid's order, which keeps like results together in the log.
        places, needs = self._plan.cells.places, self._stages.needs
        cells = cells[np.lexsort([places[cells], *needs[cells].T, self._repeat[cells]])]
        seconds = float(self._cost[cells].sum())
        self._remaining = max(0.0, self._remaining - seconds)
        return Batch(cells, places[cells], self._plan.cells.keys[cells], needs[cells], seconds)

    def put_back(self, cells: Indices, interrupted_after: float) -> None:
        """Take back cells that did not finish, learning from how long they had run."""
        if len(cells) == 1 and interrupted_after < math.inf:
            self._cost[cells] = np.maximum(self._cost[cells], 2 * interrupted_after)
        elif interrupted_after > GRACE_SECONDS:  # One of them is slow; alone, it will show.
            self._cost[cells] = np.maximum(self._cost[cells], _TARGET_SECONDS)
        self._urgent = np.concatenate([self._urgent, cells])
        self._remaining += self._cost[cells].sum()

    def finish(self, cells: Indices) -> None:
        """These cells have outcomes, so estimates can be renewed, and their dependents released."""
        self._measured += len(cells)
        self._unfinished[cells] = False
        if np.isin(cells, self._stages.cells).any():
            self._arrange()

    def take_doomed(self) -> Batch | None:
        """The cells whose turn has come, but for which a stage has failed or was refused."""
        needs = self._stages.needs[self._waiting]
        is_doomed = ((needs >= 0) & (self._state.status[needs] != Status.DONE)).any(axis=1)
        doomed, self._waiting = self._waiting[is_doomed], self._waiting[~is_doomed]
        return self._batch(doomed) if len(doomed) else None

    def begin_round(self, dropped: Mask, end: int) -> None:
        """Set the ``dropped`` cells aside, and hold back the repeats from position ``end`` on."""
        cells = np.concatenate([self._waiting, self._held, self._dropped])
        self._waiting, self._dropped = cells[~dropped[cells]], cells[dropped[cells]]
        self._held, self._end_of_round = cells[:0], end
        self._arrange()

    def hurry_repeats(self, most: int) -> Indices:
        """Move one cell of each of the next few repeats to the front, and return those cells."""
        cells = np.concatenate([self._waiting, self._held])
        cells = cells[self._stages.depth[cells] == 0]
        hurried = cells[np.unique(self._repeat[cells], return_index=True)[1][:most]]
        self._urgent = np.concatenate([self._urgent, hurried])
        self._waiting, self._held = (c[~np.isin(c, hurried)] for c in (self._waiting, self._held))
        return hurried

    def _estimate(self) -> None:
        measured = self._state.measured
        cost = costs.estimate(self._plan, measured, self._usual)
        self._known, self._measured_before = not np.isnan(cost).all(), self._measured
        has_sample = np.count_nonzero(~np.isnan(measured)) >= _FAIR_SAMPLE
        self._by_cost = has_sample and not self._will_stop
        # A cell of unknown cost goes early and alone, to be measured.
        self._cost = np.nan_to_num(cost, nan=_TARGET_SECONDS) + _OVERHEAD_SECONDS
        self._arrange()

    def _arrange(self) -> None:
        cells, plan = np.concatenate([self._waiting, self._held]), self._plan
        needs, depth = self._stages.needs[cells], self._stages.depth[cells]
        is_held = (self._repeat[cells] >= self._end_of_round) | self._unfinished[needs].any(axis=1)
        keys = [*needs.T]  # The last counts most.
        if self._by_cost:
            if self._by_dataset:
                keys.append(plan.along("dataset", plan.cells.places[cells]))
            # By octave, which keeps the rest of the order random and the estimates unbiased.
            keys.append(-np.log2(self._cost[cells]).round().astype(np.int8))
        keys += [-depth if self._will_stop else depth, self._repeat[cells]]
        order = np.flatnonzero(~is_held)
        self._held = cells[is_held]
        self._waiting = cells[order[np.lexsort([key[order] for key in keys])]]
        self._remaining = float(self._cost[self.cells].sum())
