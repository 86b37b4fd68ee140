"""What every statistic is asked: which cells, by which metric, and which way is better."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError, suggest
from somcore.families.measures import adjusted_rand
from somsweep.analysis.cells import (
    Source,
    any_done,
    cells_by_method,
    centre_k,
    has_results,
    has_value,
    measures,
    read_if_small,
    repeats_of,
    select,
    tables_of,
)
from somsweep.analysis.runs import Runs, has_candidates
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.moments import as_values
from somsweep.engine.selection import Selection
from somsweep.problems.directions import direction_of

_PREFERRED = ("f_measure", "accuracy", "log_likelihood", "score", "loss", "error")


@dataclass(frozen=True)
class Question:
    """The ``cube`` has only the methods that have the metric, and the results that it needs."""

    cube: xr.Dataset
    metric: str
    pick: str
    candidates: int | None
    lower_is_better: bool | None  # None if it is unknown, and then nothing is ranked.

    @classmethod
    def of(
        cls,
        cube: Source,
        metric: str | None = None,
        pick: str = "top",
        sel: Selection | None = None,
        candidates: int | None = None,
        lower_is_better: bool | None = None,
        *,
        centred: bool = True,
    ) -> Self:
        """From the options that `best` describes. For ``centred``, see `centre_k`."""
        cube = select(cube, sel)
        cube = with_measure(cube, metric := metric or default_metric(cube))
        if lower_is_better is None:
            problems = [method["problem"] for method in methods_of(cube).values()]
            direction = direction_of(metric, _declared_directions(cube), problems)
            lower_is_better = None if direction is None else direction == "lower"
        needed = {"status", "refused", metric}
        if has_candidates(cube, metric):
            needed |= {"score", "sites", "f_measure"}
        results = {name for name, each in cube.variables.items() if "algorithm" in each.dims}
        unused = results - {*needed, *cube.coords, "seconds"}
        cube = read_if_small(cube.drop_dims(tables_of(cube)).drop_vars(unused), needed)
        cube = _contending(cube, metric)
        return cls(centre_k(cube) if centred else cube, metric, pick, candidates, lower_is_better)

    def runs(self, keep: Collection[str] = (), *, every_repeat: bool = False) -> Runs:
        """See `Runs.of`."""
        return Runs.of(
            self.cube, self.metric, self.pick, self.candidates, keep=keep, every_repeat=every_repeat
        )

    def each_pick(self) -> list[Self]:
        """A question for each pick that this one stands for. A table's pick may be ``"both"``."""
        if self.pick != "both":
            return [self]
        picks = ["top", "best"] if has_candidates(self.cube, self.metric) else ["top"]
        return [replace(self, pick=pick) for pick in picks]

    @property
    def is_own_score(self) -> bool:
        """Whether the metric is a motif finder's score, which depends on its method and width."""
        return self.metric == "score" and has_results(self.cube, "motifs")

    def on_equal_terms(self) -> Self:
        """For comparing methods: by default, ``best`` sees as many candidates as all can offer."""
        if self.is_own_score:
            raise InputError(
                "methods' own scores are not comparable; give the datasets an answer key "
                "(`sites`), or see `somsweep table agreement`"
            )
        is_open = self.pick == "best" and self.candidates is None
        if not (is_open and has_candidates(self.cube, self.metric)):
            return self
        scores = (cells["score"] for cells in cells_by_method(self.cube, ["score"]).values())
        offered = [int(score.count({"k", "candidate"} & {*score.dims}).max()) for score in scores]
        return replace(self, candidates=min([self.cube.sizes["candidate"], *filter(None, offered)]))


def _declared_directions(cube: xr.Dataset) -> dict[str, str]:
    return json.loads(cube.attrs.get("directions", "{}"))


def default_metric(cube: xr.Dataset) -> str:
    """The first declared metric, else a usual measure of quality, else any one number per cell."""
    names = sorted(measures(cube), key=lambda name: (name == "seconds", cube[name].ndim))
    preferred = [name for name in (*_declared_directions(cube), *_PREFERRED) if name in names]
    for methods in _named_methods_first(cube):
        for name in preferred + names:
            if has_value(cube.sel(algorithm=methods), name):
                return name
    raise InputError("no cell has finished yet, so there is nothing to show")


def _named_methods_first(cube: xr.Dataset) -> Iterator[list[str]]:
    """The methods that the spec names, and then those together with their stages."""
    declared, methods = methods_of(cube), cube["algorithm"].values.tolist()
    yield [name for name in methods if not declared[name].get("only_stage")]
    yield methods


def _contending(cube: xr.Dataset, metric: str) -> xr.Dataset:
    """Without the methods whose finished cells have no such result."""
    for methods in _named_methods_first(cube):
        each = {name: cube.sel(algorithm=[name]) for name in methods}
        if having := [name for name, cells in each.items() if has_value(cells, metric)]:
            kept = [name for name, cells in each.items() if name in having or not any_done(cells)]
            return cube.sel(algorithm=kept)
    return cube


def with_measure(cube: xr.Dataset, name: str) -> xr.Dataset:
    """`with_variable`, which must be one of the `measures`."""
    if name not in measures(cube := with_variable(cube, name)):
        raise InputError(f"{name} is not a number per cell; {suggest('', measures(cube))}")
    return cube


def with_variable(cube: xr.Dataset, name: str) -> xr.Dataset:
    """The cube, if it has this variable or can derive it, as ``agreement``; else an error."""
    if name in cube.data_vars and "algorithm" in cube[name].dims:
        if cube[name].dtype.kind == "m":
            return cube.assign({name: cube[name].copy(data=as_values(cube[name].values))})
        return cube
    derived = ["agreement"] if has_results(cube, "families") else []
    if name in derived:
        return cube.assign(agreement=seed_agreement(cube).transpose(*cell_axes(cube)))
    tables = tables_of(cube)
    known = list(map(str, cube.drop_dims(tables)))
    if name in known:
        return cube
    if name in cube.data_vars:
        raise InputError(f"{name} is a column of a table; see `somsweep export --help`")
    if name in ("precision", "recall", "f_measure") and has_results(cube, "motifs"):
        raise InputError(
            f"{name} needs an answer key (`sites` in the spec); without one, "
            "`somsweep table agreement` shows how stable the first motif is"
        )
    internal = {f"{table}_{part}" for table in tables for part in ("offset", "count")}
    raise InputError(
        f"there is no variable {name!r}; {suggest(name, {*known, *derived} - internal)}"
    )


def seed_agreement(cube: xr.Dataset) -> xr.DataArray:
    """Each cell's mean adjusted Rand index with its other seeds, which needs no labels."""
    if cube.sizes.get(repeats := repeats_of(cube), 1) < 2:
        raise InputError(f"agreement is between seeds, so it needs two or more along `{repeats}`")
    neurons = cube.variables["item_neuron"]

    def across_seeds(offsets: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
        sums, pairs = np.zeros((2, len(offsets)))
        held = [neurons[at : at + count].values for at, count in zip(offsets, counts, strict=True)]
        for a, b in combinations(np.flatnonzero(counts > 0), 2):
            if offsets[a] != offsets[b]:  # Else it is one cell, of a method that has no seed.
                sums[[a, b]] += adjusted_rand(held[a], held[b])
                pairs[[a, b]] += 1
        return sums / np.where(pairs > 0, pairs, np.nan)

    return xr.apply_ufunc(
        across_seeds,
        cube["item_offset"],
        cube["item_count"],
        input_core_dims=[[repeats], [repeats]],
        output_core_dims=[[repeats]],
        vectorize=True,
    )
