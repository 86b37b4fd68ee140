"""What every statistic is asked: which cells, by which metric, and which way is better."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Source,
    any_done,
    cells_by_method,
    centre_k,
    has_results,
    has_value,
    read_if_small,
    select,
    tables_of,
)
from somsweep.analysis.metrics import measures, with_measure
from somsweep.analysis.runs import Runs, has_candidates
from somsweep.engine.cube import methods_of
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
    ) -> Self:
        """From the options that `best` describes."""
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
        cube = cube.drop_dims(tables_of(cube)).drop_vars(
            results - {*needed, *cube.coords, "seconds"}
        )
        cube = _contending(read_if_small(cube, needed), metric)
        return cls(cube, metric, pick, candidates, lower_is_better)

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

    def centred(self) -> Self:
        """With k counted from each dataset's known width."""
        return replace(self, cube=centre_k(self.cube))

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
        if self.pick != "best" or self.candidates is not None:
            return self
        if not has_candidates(self.cube, self.metric):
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
