"""A race: further repeats go only to the settings that may still be the best.

It moves in rounds, and judges only when a round's cells are all in the log. So what it drops
depends on the results alone, and a resumed race comes to the same decisions again.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat

from somcore.errors import InputError, suggest
from somcore.settings import check_setting
from somsweep.engine import contenders
from somsweep.engine.folder import Append
from somsweep.engine.history import History
from somsweep.engine.moments import Values, as_values, mean_of_known
from somsweep.engine.packing import Status
from somsweep.engine.plan import CELL_VARIABLES, NEVER_SETTINGS, Indices, Mask, Plan
from somsweep.engine.prepare import Sweep
from somsweep.engine.schedule import Queue
from somsweep.engine.stages import Stages
from somsweep.engine.variables import Variable
from somsweep.engine.view import View
from somsweep.problems.directions import SCORED_PROBLEMS, direction_of, how_to_declare
from somsweep.problems.registry import RANKED_DIMENSIONS

logger = logging.getLogger(__name__)

_NAME_THE_STAGE = "to race a stage, name it under `algorithm` in the spec"


class Race:
    """Each dataset has a race of its own, and their mean has another, as in `somsweep.best`."""

    def __init__(
        self,
        sweep: Sweep,
        stages: Stages,
        selected: Mapping[str, Sequence[int]],
        metric: str,
        over: str | None,
        mean: Sequence[str],
        tolerance: float,
    ) -> None:
        self.plan = plan = sweep.plan
        self.metric, self._sign = metric, -1 if _direction(plan, metric) == "lower" else 1
        check_setting("race_tolerance", tolerance, NonNegativeFloat)
        self._chosen = {
            axis: np.array(selected.get(axis, range(len(labels))), np.intp)
            for axis, labels in plan.axes.items()
        }
        is_stage = np.array([method.only_stage for method in plan.methods.values()])
        # For each method in the race, the selected positions along every axis.
        self._methods = {
            number: list((self._chosen | {"algorithm": np.array([number])}).values())
            for number in self._chosen["algorithm"]
            if not is_stage[number]
        }
        if not self._methods:
            raise InputError(_NAME_THE_STAGE)
        self._repeats = self._chosen.get(plan.repeats, np.zeros(1, np.intp))
        if len(self._repeats) <= contenders.FIRST_LOOK:
            raise InputError(
                f"a race gives every setting {contenders.FIRST_LOOK} repeats, so it needs more: "
                f"add {plan.repeats} = {{ count = 30 }} under [axes], or give the axis of repeats "
                "`replicate = true`"
            )
        self._cells = self._lay_out(sweep.labels_by_dataset, *_roles(plan, over, mean))
        datasets, _, settings, repeats = self._cells.shape
        self._standings = [
            contenders.Standings(settings, repeats, tolerance)
            for _ in range(datasets + (datasets > 1))
        ]
        self._stages, self._has_metric = stages, False
        self._recorded: Mask | None = None  # The cells that the log says are dropped.
        self._set_aside = np.zeros(len(plan.cells), bool)  # Dropped before they were run.

    def next_round(self, queue: Queue, log: Path, append: Append) -> None:
        """Let the queue release more cells. Call this first, and whenever those are done."""
        waiting = self._set_aside
        waiting[queue.cells] = True
        self._judge(np.append(waiting, False), View(self.plan, History.read(log)))
        queue.begin_round(dropped := self.dropped, self._end_of_round())
        self._set_aside = waiting & dropped
        if self._recorded is None or (dropped != self._recorded).any():
            keys, self._recorded = self.plan.cells.keys[dropped], dropped
            append([{"kind": "race", "metric": self.metric, "keys": keys}])

    def _lay_out(
        self, own_labels: Mapping[str, list[list[Any]]], datasets: list[str], averaged: list[str]
    ) -> Indices:
        """The cell at each (dataset, averaged labels, setting, repeat), or ``len(plan.cells)``."""
        plan, axes, blocks = self.plan, list(self.plan.axes), []
        choices = [axis for axis in axes if axis not in (*datasets, *averaged, plan.repeats)]
        layout = [[*map(axes.index, p)] for p in (datasets, averaged, choices, [plan.repeats])]
        for algorithm, chosen in self._methods.items():
            taken = plan.methods[plan.axes["algorithm"][algorithm]].axes
            cells: np.ndarray = plan.cells_at(chosen)
            lacked = tuple(axes.index(axis) for axis in choices if axis not in taken)
            cells = cells.min(lacked, keepdims=True)
            sizes = [1 if axis in choices else len(self._chosen[axis]) for axis in axes]
            cells = np.broadcast_to(cells, np.maximum(sizes, cells.shape))
            for axis in own_labels.keys() & taken.keys() & {*choices}:
                cells = self._aligned(cells, axis, own_labels[axis])
            shape = [math.prod(cells.shape[axis] for axis in part) for part in layout]
            blocks.append(cells.transpose([*chain(*layout)]).reshape(shape))
        cells = np.concatenate(blocks, axis=2)
        # A setting can stand at several places, as where a conditional parameter is not passed.
        by_setting = np.moveaxis(cells[..., 0], 2, 0).reshape(cells.shape[2], -1)
        distinct = np.sort(np.unique(by_setting, axis=0, return_index=True)[1])
        is_planned = cells.min(axis=(0, 1, 3)) < len(plan.cells)
        return cells[:, :, distinct[is_planned[distinct]]]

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

    def _end_of_round(self) -> int:
        """The position along the repeats before which this round's cells lie."""
        if not self._has_metric:  # One repeat will show whether it is mistyped.
            return int(self._repeats[0]) + 1
        if all(standings.left.sum() == 1 for standings in self._standings):  # No rivals are left.
            return int(self._repeats[-1]) + 1
        return int(self._repeats[self._given().max() - 1]) + 1

    def _given(self) -> NDArray[np.int64]:
        """(datasets, settings): how many repeats each has been given, there or for the mean."""
        given = np.array([standings.repeats for standings in self._standings])
        return np.maximum(given[: len(self._cells)], given[-1])

    def _left(self) -> Mask:
        """(datasets, settings): which are in the race, there or for the mean."""
        left = np.array([standings.left for standings in self._standings])
        return left[: len(self._cells)] | left[-1]

    @property
    def dropped(self) -> Mask:
        """The plan's cells that no setting which is in the race has or needs."""
        dropped = np.zeros(len(self.plan.cells) + 1, bool)
        for grid, method in zip(self.plan.cells.grids, self.plan.methods.values(), strict=True):
            dropped[grid] |= method.only_stage
        by_setting, left = np.moveaxis(self._cells, 2, 1), self._left()
        dropped[by_setting[~left]] = True
        dropped[by_setting[left]] = False
        return ~self._stages.with_needed(~dropped[:-1])

    def _judge(self, waiting: Mask, view: View) -> None:
        """Judge each round that has no cell ``waiting``, on the results in a fresh ``view``."""
        values = np.where(waiting, np.nan, self._values(view))
        self._has_metric = self._has_metric or self._check_metric(view, values, waiting)
        scopes, before = contenders.scopes(self._sign * values[self._cells]), self._left()
        unfinished = waiting[self._cells].any(axis=1)
        while not all(standings.is_over for standings in self._standings):
            if (unfinished & (np.arange(len(self._repeats)) < self._given()[..., None])).any():
                break
            for groups, standings in zip(scopes, self._standings, strict=True):
                if not standings.is_over:
                    standings.look(groups)
        if (left := self._left().any(axis=0)).sum() != before.any(axis=0).sum():
            logger.info("Race: %s of %s settings are left.", f"{left.sum():,}", f"{left.size:,}")

    def _check_metric(self, view: View, values: Values, waiting: Mask) -> bool:
        """Refuse a metric that the results lack. False if it takes the first repeat to tell."""
        if not np.isnan(values[self._cells]).all():
            return True
        done = np.append(view.state.status == Status.DONE, False) & ~waiting
        methods_done = [done[self.plan.cells_at(at)].any() for at in self._methods.values()]
        has_tried = not waiting[self._cells[..., 0]].any()
        if all(methods_done) or (has_tried and any(methods_done)):
            if (numbers := _numbers(view)).get(self.metric) is None:
                raise InputError(
                    f"no cell has a number {self.metric!r}; {suggest(self.metric, numbers)}"
                )
            if any(method.only_stage for method in self.plan.methods.values()):
                raise InputError(f"only a stage has a value of {self.metric}; {_NAME_THE_STAGE}")
        return has_tried

    def _values(self, view: View) -> Values:
        """The metric of each cell, as `contenders` takes it, and a last NaN.

        An array counts as its mean. The cells of a method that has no such result are all NaN.
        """
        plan, values = self.plan, np.full(len(self.plan.cells) + 1, np.nan)
        if (variable := _numbers(view).get(self.metric)) is None:
            return values
        status = np.append(view.state.status, Status.NOT_APPLICABLE)
        ranked = {RANKED_DIMENSIONS.get(method.problem) for method in plan.methods.values()}
        inner = [
            np.arange(1 if dimension in ranked else size)
            for dimension, size in zip(variable.dims, variable.shape, strict=True)
        ][len(plan.axes) :]
        for chosen in self._methods.values():
            cells = plan.cells_at(chosen)
            block = as_values(variable.read([*chosen, *inner])).reshape(*cells.shape, -1)
            block[status[cells] != Status.DONE] = np.nan
            if not np.isnan(block).all():
                means = mean_of_known(np.where(np.isinf(block), np.nan, block))
                failed = np.isinf(block).any(axis=-1) | np.isnan(means)
                tried = np.isin(status[cells], (Status.DONE, Status.FAILED))
                values[cells] = np.where(failed & tried, np.inf, means)
        return values


def _roles(plan: Plan, over: str | None, mean: Sequence[str]) -> tuple[list[str], list[str]]:
    """The axis of datasets, if there is one, and the axes that are averaged."""
    others = [axis for axis in plan.axes if axis not in ("algorithm", plan.repeats)]
    for name in {*mean, *([over] if over else [])} - {*others}:
        raise InputError(f"a race cannot average over {name!r}; {suggest(name, others)}")
    datasets = [over or "dataset"] if over or "dataset" in {*others} - {*mean} else []
    return datasets, [axis for axis in others if axis in {*NEVER_SETTINGS, *mean} - {*datasets}]


def _direction(plan: Plan, metric: str) -> str:
    """Which way a race's metric is better. One that the spec shows to be mistyped is refused."""
    problems = {method.problem for method in plan.methods.values()}
    known = {*plan.directions, *plan.descriptions, *CELL_VARIABLES}
    if metric not in known and problems <= SCORED_PROBLEMS.keys():
        directed = [name for name in known if direction_of(name, plan.directions, problems)]
        raise InputError(f"these methods have no result {metric!r}; {suggest(metric, directed)}")
    if not (direction := direction_of(metric, plan.directions, problems)):
        declared = f" Of the declared metrics, {suggest(metric, plan.directions)}"
        raise InputError(f"{how_to_declare(metric)}.{declared if plan.directions else ''}")
    return direction


def _numbers(view: View) -> dict[str, Variable]:
    """The results that a race can judge by."""
    return {
        name: variable
        for name, variable in view.variables.items()
        if variable.dtype.kind in "biufm"
        and "algorithm" in variable.dims
        and name not in ("status", "refused")
    }
