"""A race: further repeats go only to the settings that may still be the best.

It moves in rounds, and judges only when a round's cells are all in the log. So what it drops
depends on the results alone, and a resumed race comes to the same decisions again.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import InputError, suggest
from somsweep.engine import contenders
from somsweep.engine.folder import Append
from somsweep.engine.history import History
from somsweep.engine.packing import Status
from somsweep.engine.plan import NEVER_SETTINGS, Indices, Mask
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.scheduling.queue import Queue
from somsweep.engine.selection import axis_name
from somsweep.engine.view import View
from somsweep.problems.directions import direction_of, how_to_declare
from somsweep.problems.registry import RANKED_DIMENSIONS

logger = logging.getLogger(__name__)


class Race:
    """Each dataset has a race of its own, and their mean has another, as in `somsweep.best`."""

    def __init__(
        self,
        sweep: Sweep,
        selected: Mapping[str, Sequence[int]],
        metric: str,
        over: str | None = None,
        mean: str | Iterable[str] = (),
        tolerance: float = 0,
    ) -> None:
        self.plan = plan = sweep.plan
        self.metric, self._tolerance = metric, tolerance
        problems = [method.problem for method in plan.methods.values()]
        if not (direction := direction_of(metric, plan.directions, problems)):
            raise InputError(f"{how_to_declare(metric)}.")
        self._sign = -1 if direction == "lower" else 1
        if not 0 <= tolerance < math.inf:
            raise InputError(f"the race's tolerance is {tolerance}; it should be 0 or more")
        self._chosen = {
            axis: np.array(selected.get(axis, range(len(labels))), np.intp)
            for axis, labels in plan.axes.items()
        }
        self._repeats = self._chosen.get(plan.repeats, np.zeros(1, np.intp))
        if len(self._repeats) <= contenders.FIRST_LOOK:
            raise InputError(
                f"a race gives every setting {contenders.FIRST_LOOK} repeats, so it needs more: "
                f"add {plan.repeats} = {{ count = 30 }} under [axes], or give the axis of repeats "
                "`replicate = true`"
            )
        self._cells = self._lay_out(sweep, *self._roles(over, mean))
        self._looks = contenders.looks(len(self._repeats))
        datasets, _, settings, _ = self._cells.shape
        self._left = np.ones((datasets + (datasets > 1), settings), bool)

    def _roles(self, over: str | None, mean: str | Iterable[str]) -> tuple[list[str], list[str]]:
        """The axis of datasets, if there is one, and the axes that are averaged."""
        plan, averaged = self.plan, [mean] if isinstance(mean, str) else list(mean)
        others = [axis for axis in plan.axes if axis not in ("algorithm", plan.repeats)]
        for name in [*averaged, *([over] if over else [])]:
            if axis_name(name) not in others:
                raise InputError(f"a race cannot average over {name!r}; {suggest(name, others)}")
        datasets = [over or "dataset"] if over or "dataset" in {*others} - {*averaged} else []
        never_chosen = {*NEVER_SETTINGS, *averaged} - {*datasets}
        return datasets, [axis for axis in others if axis in never_chosen]

    def _lay_out(self, sweep: Sweep, datasets: list[str], averaged: list[str]) -> Indices:
        """The cell at each (dataset, averaged labels, setting, repeat), or ``len(plan.cells)``."""
        plan, axes, blocks = self.plan, list(self.plan.axes), []
        choices = [axis for axis in axes if axis not in (*datasets, *averaged, plan.repeats)]
        layout = [datasets, averaged, choices, [plan.repeats]]
        for algorithm in self._chosen["algorithm"]:
            taken = plan.methods[plan.axes["algorithm"][algorithm]].axes
            cells: np.ndarray = plan.cells_at(self._of_method(algorithm))
            lacked = tuple(axes.index(axis) for axis in choices if axis not in taken)
            cells = cells.min(lacked, keepdims=True)
            sizes = {
                axis: size if axis in choices else len(self._chosen[axis])
                for axis, size in zip(axes, cells.shape, strict=True)
            }
            cells = np.broadcast_to(cells, list(sizes.values()))
            for axis in sweep.labels_by_dataset.keys() & taken.keys() & {*choices}:
                cells = self._aligned(cells, axis, sweep.labels_by_dataset[axis])
                sizes[axis] = cells.shape[axes.index(axis)]
            cells = cells.transpose([axes.index(axis) for part in layout for axis in part])
            blocks.append(cells.reshape([math.prod(map(sizes.__getitem__, p)) for p in layout]))
        cells = np.concatenate(blocks, axis=2)
        # A setting can stand at several places, as where a conditional parameter is not passed.
        by_setting = np.moveaxis(cells[..., 0], 2, 0).reshape(cells.shape[2], -1)
        distinct = np.sort(np.unique(by_setting, axis=0, return_index=True)[1])
        is_planned = cells.min(axis=(0, 1, 3)) < len(plan.cells)
        return cells[:, :, distinct[is_planned[distinct]]]

    def _of_method(self, algorithm: int) -> list[Indices]:
        """The selected positions along every axis, for one method."""
        return list((self._chosen | {"algorithm": np.array([algorithm])}).values())

    def _aligned(self, cells: Indices, axis: str, by_dataset: list[list[Any]]) -> Indices:
        """Where each dataset has its own labels, make their first one setting, and so on."""
        plan, number = self.plan, list(self.plan.axes).index(axis)
        place = {plan.axes[axis][position]: at for at, position in enumerate(self._chosen[axis])}
        places = np.full((len(cells), max(map(len, by_dataset))), -1)
        for row, dataset in enumerate(self._chosen["dataset"]):
            labels = by_dataset[dataset]
            places[row, : len(labels)] = [place.get(label, -1) for label in labels]
        places = np.expand_dims(places, [n for n in range(1, cells.ndim) if n != number])
        return np.where(places < 0, len(plan.cells), np.take_along_axis(cells, places, number))

    @property
    def end_of_round(self) -> int:
        """The position along the repeats before which this round's cells lie."""
        return int(self._repeats[self._looks[0] - 1]) + 1

    @property
    def dropped(self) -> Mask:
        """The plan's cells that only settings which are out of the race have."""
        left = self._left[: len(self._cells)] | self._left[-1]
        dropped = np.zeros(len(self.plan.cells) + 1, bool)
        by_setting = np.moveaxis(self._cells, 2, 1)
        dropped[by_setting[~left]] = True
        dropped[by_setting[left]] = False
        return dropped[:-1]

    def advance(self, waiting: Mask, view: Callable[[], View]) -> None:
        """Judge each round that has no cell ``waiting``, on the results in a fresh ``view``."""
        scopes, total, before = None, len(self._repeats), self._left.sum()
        while len(self._looks) > 1:
            look = self._looks[0]
            if np.append(waiting & ~self.dropped, False)[self._cells[..., :look]].any():
                break
            scopes = scopes or contenders.scopes(self._sign * self._values(view())[self._cells])
            for groups, left in zip(scopes, self._left, strict=True):
                left[left] = ~contenders.judge(groups[:, left, :look], total, self._tolerance)
            # With no rivals left there is nothing to wait for.
            self._looks = self._looks[1:] if self._left.sum(axis=1).max() > 1 else [total]
        if self._left.sum() < before:
            counts = np.count_nonzero(self._left.any(axis=0)), self._left.shape[1]
            logger.info("Race: %s of %s settings are left.", *(f"{count:,}" for count in counts))

    def _values(self, view: View) -> contenders.Values:
        """The metric of each cell, and a last NaN. An array counts as its mean."""
        plan, values = self.plan, np.full(len(self.plan.cells) + 1, np.nan)
        numbers = {
            name: variable
            for name, variable in view.variables.items()
            if variable.dtype.kind in "biuf" and "algorithm" in variable.dims
        }
        if (variable := numbers.get(self.metric)) is None:
            if not (view.state.status == Status.DONE).any():
                return values
            names = numbers.keys() - {"status", "refused"}
            raise InputError(f"no cell has a number {self.metric!r}; {suggest(self.metric, names)}")
        ranked = {RANKED_DIMENSIONS.get(method.problem) for method in plan.methods.values()}
        inner = [
            np.arange(1 if dimension in ranked else size)
            for dimension, size in zip(variable.dims, variable.shape, strict=True)
        ][len(plan.axes) :]
        for algorithm in self._chosen["algorithm"]:
            chosen = self._of_method(algorithm)
            cells = plan.cells_at(chosen)
            block = variable.read([*chosen, *inner]).reshape(*cells.shape, -1).astype(float)
            values[cells] = contenders.row_means(np.where(np.isfinite(block), block, np.nan))
        values[:-1][view.state.status != Status.DONE] = values[-1] = np.nan
        return values


class Rounds:
    """Runs a race through a queue. Call it whenever the cells that the queue released are done."""

    def __init__(self, race: Race, queue: Queue, log: Path, append: Append) -> None:
        self._race, self._plan, self._queue = race, race.plan, queue
        self._log, self._append = log, append
        self._recorded = -1  # How many cells the log says are dropped.
        self()

    def __call__(self) -> None:
        race, plan = self._race, self._plan
        race.advance(self._waiting(), lambda: View(plan, History.read(self._log)))
        self._queue.begin_round(dropped := race.dropped, race.end_of_round)
        if len(keys := plan.cells.keys[dropped]) > self._recorded:
            self._append([{"kind": "race", "metric": race.metric, "keys": keys}])
            self._recorded = len(keys)

    def _waiting(self) -> Mask:
        waiting = np.zeros(len(self._plan.cells), bool)
        waiting[self._queue.cells] = True
        return waiting
