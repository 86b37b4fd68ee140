"""From cells to runs, and from runs to means, each with the counts of the cells behind it.

A run of a motif finder pools the candidates of all its k. For any other method it is one cell.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import cells_by_method, checked_axes, repeats_of, unraced_repeats
from somsweep.analysis.metrics import measures, with_variable
from somsweep.analysis.parameters import conditions_of, is_passed
from somsweep.analysis.problems import has_results
from somsweep.engine.store.cube import cell_axes
from somsweep.engine.store.packing import Status, is_unfinished

PICKS = ("top", "best")
_NEEDED_TO_PICK = {None: [], "top": ["score", "sites"], "best": ["score", "sites", "f_measure"]}
# Behind a figure: runs with a value, their cells, cells that lack one, and runs refused.
COUNTS = ["runs", "cells", "missing", "refused"]
# An axis with one of these names, which results use, gets an underscore after it.
_RESULT_NAMES = {
    *COUNTS,
    *("value", "variable", "pick", "mean", "sd", "range", "worst", "wins"),
    *("setting", "best", "rank", "tied", "regret", "repeats", "estimate"),
}


def free_name(axis: object) -> str:
    return f"{axis}_" if axis in _RESULT_NAMES else str(axis)


def has_candidates(cube: xr.Dataset, metric: str) -> bool:
    return metric in cube and "candidate" in cube[metric].dims and has_results(cube, "motifs")


def picks_for(cube: xr.Dataset, metric: str, pick: str) -> Sequence[str]:
    """The picks that ``pick`` stands for. It may be ``"both"``, which needs candidates."""
    if pick != "both":
        return [pick]
    return PICKS if has_candidates(cube, metric) else PICKS[:1]


def with_picks(metric: str, picks: Iterable[str | None]) -> str:
    """A metric with its pooling, as ``f_measure (top / best)``."""
    named = " / ".join(filter(None, picks))
    return f"{metric} ({named})" if named else metric


@dataclass(frozen=True)
class Runs:
    """One variable's ``value`` and `COUNTS` in each run.

    Each method has only the axes that it takes, so that a cell which the cube repeats counts once.
    """

    metric: str
    methods: dict[str, xr.Dataset]
    labels: dict[str, np.ndarray]  # Of every dimension, in the cube's order.
    pick: str | None = None
    candidates: int = 0  # How many a pick chose from.
    pooled_k: bool = False
    repeats: str = "seed"
    unraced_repeats: int | None = None  # After a race, how many every setting has.
    passed: dict[str, xr.DataArray] = field(default_factory=dict)  # For conditional axes.

    @classmethod
    def of(
        cls,
        cube: xr.Dataset,
        metric: str,
        pick: str | None = "top",
        *,
        candidates: int | None = None,
        keep: Collection[str] = (),
        finite: bool = True,
        every_repeat: bool = False,
    ) -> Self:
        """Pool a cube from `select`, unless the variable has no candidates or ``pick`` is None.

        With ``"k"`` in ``keep``, each k is a run of its own. With ``finite``, an infinite value
        counts as missing. A race gives further repeats to the good settings alone, which would
        flatter any mean over settings, so those are left out unless ``every_repeat`` is set.
        """
        if (unraced := unraced_repeats(cube)) and not every_repeat:
            cube = cube.isel({repeats_of(cube): slice(unraced)})
        cube = with_variable(cube, metric)
        if metric not in measures(cube):
            raise InputError(f"{metric} is not a number per cell; {suggest('', measures(cube))}")
        if pick not in (None, *PICKS):
            raise InputError(f"pick = {pick!r}: {suggest(str(pick), PICKS)}")
        if "candidate" in keep or not has_candidates(cube, metric):
            pick = None
        if pick == "best" and "f_measure" not in cube:
            raise InputError("`best` is chosen with an answer key, and no dataset has `sites`")
        if candidates is not None and candidates < 1:
            raise InputError(f"candidates = {candidates}: it should be at least 1")
        limit = (candidates or cube.sizes["candidate"]) if pick == "best" else 1
        pooled_k = bool(pick) and "k" in cube.dims and "k" not in keep
        needed = [metric, *_NEEDED_TO_PICK[pick]]

        # A NaN is a missing value unless the dataset, or the method, never has this variable.
        defined = _anywhere_along(cube[metric].notnull(), "dataset")
        methods = {}
        for name, cells in cells_by_method(cube, needed).items():
            cells = cells.rename({axis: free_name(axis) for axis in cells.dims})
            across = ["k"] if pooled_k and "k" in cells.dims else []
            runs = _runs(cells, metric, defined, finite)
            if pick:
                value = _pick(cells, runs["value"], across, limit, pick)
                runs = runs.drop_dims("candidate").sum(across).assign(value=value)
                runs["refused"] = (runs["refused"] > 0) & (runs["cells"] + runs["missing"] == 0)
            methods[name] = runs
        gone = {"candidate": bool(pick), "k": pooled_k}
        dimensions = dict.fromkeys([*cube[metric].dims, *(d for n in needed for d in cube[n].dims)])
        labels = {free_name(d): cube[d].values for d in dimensions if not gone.get(str(d))}
        conditional = conditions_of(cube).keys() & labels.keys()
        passed = {axis: is_passed(cube, axis) for axis in conditional}
        repeats = free_name(repeats_of(cube))
        return cls(metric, methods, labels, pick, limit, pooled_k, repeats, unraced, passed)

    def of_method(self, name: str) -> Self:
        labels = self.labels | {"algorithm": np.array([name], object)}
        return replace(self, methods={name: self.methods[name]}, labels=labels)

    def axes(self, names: str | Iterable[str]) -> list[str]:
        """Check a user's names for axes."""
        return checked_axes(
            map(free_name, [names] if isinstance(names, str) else names), self.labels
        )

    def takes(self, axis: str) -> xr.DataArray:
        """Whether each method's results can differ along an axis."""
        taken = [axis == "algorithm" or axis in runs.dims for runs in self.methods.values()]
        return xr.DataArray(taken, {"algorithm": self.labels["algorithm"]})

    def mean(self, keep: Collection[str], *, refused: float | None = None) -> xr.Dataset:
        """The mean ``value`` over all dimensions but ``keep``, with its `COUNTS`.

        A method is repeated along a kept axis that it lacks. Methods weigh the same in a mean over
        them. A refused run has no value, unless one is given.
        """
        kept = {axis: labels for axis, labels in self.labels.items() if axis in keep}
        template = xr.Dataset(coords=kept).drop_vars("algorithm", errors="ignore")
        parts = []
        for name, runs in self.methods.items():
            value = runs["value"]
            value = value.mean([d for d in value.dims if d not in {*runs["cells"].dims, *kept}])
            counts = runs[["cells", "missing", "refused"]].assign(runs=value.notnull())
            if refused is not None:
                value = value.where(counts["refused"] == 0, refused)
            others = [axis for axis in value.dims if axis not in kept]
            # Where a parameter is not passed, one cell is repeated along its axis.
            # Where a parameter is not passed, one cell is repeated along its axis.
            for axis in self.passed.keys() & others:
                passed = self.passed[axis]
                passed = (
                    passed.sel(algorithm=name, drop=True) if "algorithm" in passed.dims else passed
                )
                passed = passed.any([other for other in passed.dims if other not in value.dims])
                counts = counts * (passed | (counts[axis] == self.labels[axis][0]))
            part = counts.sum(others).astype(int).assign(value=value.mean(others))
            parts.append(xr.broadcast(part, template)[0])
        means = xr.concat(parts, "algorithm", join="exact")
        means = means.assign_coords(algorithm=self.labels["algorithm"])
        if "algorithm" not in kept:
            means = means[COUNTS].sum("algorithm").assign(value=means["value"].mean("algorithm"))
        return means[["value", *COUNTS]].transpose(*kept)

    def description(self) -> str:
        return with_picks(self.metric, [self.pick])

    def pick_note(self) -> list[str]:
        pool = "the candidates of all k" if self.pooled_k else "a cell's candidates"
        notes = {
            "top": f"top: the highest-scoring of {pool}, chosen without the known sites.",
            "best": f"best: the closest to the known sites, by F, among the {self.candidates} "
            f"highest-scoring of {pool}.",
        }
        return [notes[self.pick]] if self.pick else []

    def race_note(self) -> list[str]:
        if not self.unraced_repeats:
            return []
        return [
            "A race gave further repeats to the leading settings alone, so this uses only the "
            f"first {self.unraced_repeats}, which every setting has. A plain run fills the grid."
        ]


def _anywhere_along(found: xr.DataArray, axis: str) -> xr.DataArray:
    return found.any([other for other in found.dims if other != axis]).reset_coords(drop=True)


def _runs(cells: xr.Dataset, metric: str, defined: xr.DataArray, finite: bool) -> xr.Dataset:
    status = cells["status"]
    done = status == Status.DONE
    value = cells[metric].where(done)
    defined = defined if "dataset" in cells.dims else defined.any()
    defined = defined & value.notnull().any()
    if finite:
        value = value.where(np.isfinite(value))
    has_value = value.notnull().any([d for d in value.dims if d not in cell_axes(cells)])
    return xr.Dataset(
        {
            "value": value,
            "cells": has_value,
            "missing": is_unfinished(status) | (done & defined & ~has_value),
            "refused": cells["refused"],
        }
    )


def _pick(
    cells: xr.Dataset, value: xr.DataArray, across: Sequence[str], limit: int, pick: str
) -> xr.DataArray:
    """Of the ``limit`` highest-scoring candidates, the value of the first with the highest F."""
    pooled = [*across, "candidate"]
    # A cell that found nothing has one candidate with no score. It comes last, but it is a result.
    exists = cells["sites"].notnull() & (cells["status"] == Status.DONE)
    order = (-cells["score"]).fillna(np.inf).where(exists)
    merit = (cells["f_measure"] if pick == "best" else order * 0).where(exists).fillna(-np.inf)

    def choose(*arrays: np.ndarray) -> Any:
        value, order, merit = (a.reshape(*a.shape[: -len(pooled)], -1) for a in arrays)
        first = np.argsort(order, kind="stable")[..., :limit]
        merit = np.take_along_axis(merit, first, -1)
        chosen = np.take_along_axis(first, merit.argmax(-1, keepdims=True), -1)
        picked = np.take_along_axis(value, chosen, -1)[..., 0]
        return np.where(merit.max(-1) > -np.inf, picked, np.nan) if pick == "best" else picked

    return xr.apply_ufunc(choose, *xr.broadcast(value, order, merit), input_core_dims=[pooled] * 3)
