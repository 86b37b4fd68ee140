"""The cells that wait, handed out longest first, in batches sized by their measured cost."""

import math
from collections.abc import Mapping

import numpy as np

from somsweep.engine.plan import Indices, Plan
from somsweep.engine.scheduling import costs
from somsweep.engine.scheduling.batches import GRACE_SECONDS, Batch
from somsweep.engine.store.history import State
from somsweep.engine.store.packing import Status

# Long enough that Dask's milliseconds a task vanish, short enough that a kill loses little.
_TARGET_SECONDS = 0.5
_SHORTEST_SECONDS = 0.03
_BATCHES_A_SECOND = 100  # What one driver takes in with ease; more workers get longer batches.
_MOST_CELLS = 20_000
_OVERHEAD_SECONDS = 1e-5
_FAIR_SAMPLE = 8


class Queue:
    def __init__(self, plan: Plan, state: State, cells: Indices, usual: Mapping[str, float]):
        self._plan, self._state, self._usual = plan, state, usual
        # Cells come in the order of their hashes, so the first few are a fair sample of all.
        self._waiting = cells[np.argsort(state.status[cells] == Status.FAILED, kind="stable")]
        self._returned = np.empty(0, np.intp)
        self._measured, self._remaining = 0, 0.0
        self._estimate()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._returned)

    @property
    def cells(self) -> Indices:
        return np.concatenate([self._returned, self._waiting])

    @property
    def seconds(self) -> float | None:
        """The work that waits, if any cell's cost is known."""
        return self._remaining if self._known else None

    def take(self, slots: int) -> Batch:
        if self._measured > 2 * self._measured_before:
            self._estimate()
        longest = max(_TARGET_SECONDS, slots / _BATCHES_A_SECOND)
        # Batches shrink toward the end, so that all workers finish together.
        target = min(longest, max(_SHORTEST_SECONDS, self._remaining / (4 * slots)))
        most = min(_MOST_CELLS, 1 + 10 * self._measured if self._known else 1)
        source = self._returned if len(self._returned) else self._waiting
        size = max(1, int(np.searchsorted(np.cumsum(self._cost[source[:most]]), target)))
        # In the grid's order, which keeps like results together in the log.
        cells = source[:size][np.argsort(self._plan.cells.places[source[:size]])]
        if source is self._returned:
            self._returned = source[size:]
        else:
            self._waiting = source[size:]
        self._remaining = max(0.0, self._remaining - self._cost[cells].sum())
        return Batch(cells, self._plan.cells.places[cells], float(self._cost[cells].sum()))

    def put_back(self, cells: Indices, interrupted_after: float) -> None:
        """Take back cells that did not finish, learning from how long they had run."""
        if len(cells) == 1 and interrupted_after < math.inf:
            self._cost[cells] = np.maximum(self._cost[cells], 2 * interrupted_after)
        elif interrupted_after > GRACE_SECONDS:  # One of them is slow; alone, it will show.
            self._cost[cells] = np.maximum(self._cost[cells], _TARGET_SECONDS)
        self._returned = np.concatenate([self._returned, cells])
        self._remaining += self._cost[cells].sum()

    def learn(self, cells: int) -> None:
        """Note that the state holds the times of this many more cells."""
        self._measured += cells

    def _estimate(self) -> None:
        measured = self._state.measured
        cost = costs.estimate(self._plan, measured, self._usual)
        self._known = not np.isnan(cost).all()
        self._measured_before = self._measured
        # A cell of unknown cost goes early and alone, to be measured.
        self._cost = np.nan_to_num(cost, nan=_TARGET_SECONDS) + _OVERHEAD_SECONDS
        self._remaining = float(self._cost[self.cells].sum())
        if np.count_nonzero(~np.isnan(measured)) >= _FAIR_SAMPLE:
            # By octave, which keeps the rest of the order random and the estimates honest.
            octave = np.log2(self._cost[self._waiting]).round().astype(np.int8)
            self._waiting = self._waiting[np.argsort(-octave, kind="stable")]
