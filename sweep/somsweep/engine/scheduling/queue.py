"""The cells that wait, handed out repeat by repeat, in batches sized by their measured cost."""

import math
from collections.abc import Mapping

import numpy as np

from somsweep.engine.history import State
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices, Mask, Plan
from somsweep.engine.scheduling import costs
from somsweep.engine.scheduling.batches import GRACE_SECONDS, Batch

# Long enough that Dask's milliseconds a task vanish, short enough that a kill loses little.
_TARGET_SECONDS = 0.5
_SHORTEST_SECONDS = 0.03
_MOST_CELLS = 20_000
_OVERHEAD_SECONDS = 1e-5
_TRIVIAL_SECONDS = 1e-4
_FAIR_SAMPLE = 8
_OCTAVES = 256  # More than the costs of cells can span.


class Queue:
    """One repeat of every setting goes before the next, so a sweep is balanced whenever it stops.

    Within a repeat the longest cells go first, so that none keeps the last worker alone. A run
    that ``will_stop`` early has no such end to plan for. It takes sampled points in their order,
    whose beginning is itself spread evenly, and all else in a random one.

    ``by_dataset`` keeps a dataset's cells of like cost together, so that workers fetch it seldom.
    """

    def __init__(
        self,
        plan: Plan,
        state: State,
        cells: Indices,
        usual: Mapping[str, float],
        *,
        will_stop: bool = False,
        by_dataset: bool = False,
    ) -> None:
        self._plan, self._state, self._usual, self._will_stop = plan, state, usual, will_stop
        self._by_dataset = by_dataset
        places = plan.cells.places
        self._repeat = np.zeros(len(places), np.int32)
        if plan.repeats in plan.axes:
            self._repeat[:] = plan.along(plan.repeats, places)
        points = [plan.along(axis, places[cells]) for axis in plan.sampled if will_stop]
        failed = state.status[cells] == Status.FAILED
        # Cells come in the order of their hashes, so the first few are a fair sample of all.
        self._waiting = cells[np.lexsort([sum(points, 0 * cells), failed, self._repeat[cells]])]
        self._urgent = np.empty(0, np.intp)
        self._held = 0  # How many of the last waiting cells belong to later rounds of a race.
        self._measured, self._remaining = 0, 0.0
        self._estimate()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._urgent)

    @property
    def ready(self) -> int:
        """How many cells may be taken now."""
        return len(self) - self._held

    @property
    def cells(self) -> Indices:
        return np.concatenate([self._urgent, self._waiting])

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
        most = min(_MOST_CELLS, self.ready, 1 + 10 * self._measured if self._known else 1)
        source = self._urgent if len(self._urgent) else self._waiting
        size = max(1, int(np.searchsorted(np.cumsum(self._cost[source[:most]]), target)))
        cells, places = source[:size], self._plan.cells.places
        # In the grid's order, which keeps like results together in the log.
        cells = cells[np.lexsort(np.stack([places[cells], self._repeat[cells]]))]
        if source is self._urgent:
            self._urgent = source[size:]
        else:
            self._waiting = source[size:]
        self._remaining = max(0.0, self._remaining - self._cost[cells].sum())
        return Batch(cells, places[cells], float(self._cost[cells].sum()))

    def put_back(self, cells: Indices, interrupted_after: float) -> None:
        """Take back cells that did not finish, learning from how long they had run."""
        if len(cells) == 1 and interrupted_after < math.inf:
            self._cost[cells] = np.maximum(self._cost[cells], 2 * interrupted_after)
        elif interrupted_after > GRACE_SECONDS:  # One of them is slow; alone, it will show.
            self._cost[cells] = np.maximum(self._cost[cells], _TARGET_SECONDS)
        self._urgent = np.concatenate([self._urgent, cells])
        self._remaining += self._cost[cells].sum()

    def learn(self, cells: int) -> None:
        """Record that this many more cells have been timed, so that estimates can be renewed."""
        self._measured += cells

    def begin_round(self, dropped: Mask, end: int) -> None:
        """Forget the ``dropped`` cells, and hold back the repeats from position ``end`` on."""
        self._waiting = self._waiting[~dropped[self._waiting]]
        self._held = int(np.count_nonzero(self._repeat[self._waiting] >= end))
        self._remaining = float(self._cost[self.cells].sum())

    def hurry_repeats(self, most: int) -> Indices:
        """Move one cell of each of the next few repeats to the front, and return those cells."""
        firsts = np.unique(self._repeat[self._waiting], return_index=True)[1][:most]
        self._held -= int(np.count_nonzero(firsts >= len(self._waiting) - self._held))
        hurried = self._waiting[firsts]
        self._urgent = np.concatenate([self._urgent, hurried])
        self._waiting = np.delete(self._waiting, firsts)
        return hurried

    def _estimate(self) -> None:
        measured = self._state.measured
        cost = costs.estimate(self._plan, measured, self._usual)
        self._known = not np.isnan(cost).all()
        self._measured_before = self._measured
        # A cell of unknown cost goes early and alone, to be measured.
        self._cost = np.nan_to_num(cost, nan=_TARGET_SECONDS) + _OVERHEAD_SECONDS
        self._remaining = float(self._cost[self.cells].sum())
        if not self._will_stop and np.count_nonzero(~np.isnan(measured)) >= _FAIR_SAMPLE:
            # By octave, which keeps the rest of the order random and the estimates unbiased.
            octave = np.log2(self._cost[self._waiting]).round().astype(np.int64)
            turn = self._repeat[self._waiting].astype(np.int64) * _OCTAVES - octave
            if self._by_dataset:
                dataset = self._plan.along("dataset", self._plan.cells.places[self._waiting])
                turn = turn * len(self._plan.axes["dataset"]) + dataset
            self._waiting = self._waiting[np.argsort(turn, kind="stable")]
