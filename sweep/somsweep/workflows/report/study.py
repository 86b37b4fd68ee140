"""The statistics that a report's sentences, figures and tables share, each computed once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import (
    BLOCK_VALUES,
    any_done,
    cells_by_method,
    centre_k,
    repeats_of,
    tables_of,
    varying_axes,
)
from somsweep.analysis.choice.best import judge
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.metrics import default_metric, is_lower_better, lacks_key, with_variable
from somsweep.analysis.parameters import each_cell_once, sampled_axes
from somsweep.analysis.problems import has_results
from somsweep.analysis.robustness import Robustness, setting_axes
from somsweep.analysis.runs import Runs
from somsweep.engine.packing import Status
from somsweep.render.colours import colours_of
from somsweep.render.columns import decimals_for, format_number
from somsweep.workflows.report.words import metric_name, setting_name

MOST_AXES = 6
# Runs finish in no random order, so what lacks more than this share of them gets no verdict.
MOST_MISSING = 0.1
_OUTCOMES = (Status.DONE, Status.FAILED, Status.PENDING, Status.DROPPED)


def _read_once(cube: xr.Dataset, metric: str | None) -> tuple[xr.Dataset, xr.Dataset]:
    """The cube, with what the statistics use in memory if it is small; and that part alone."""
    names = {"status", "refused", "seconds", metric}
    if has_results(cube, "motifs"):
        names |= {"score", "sites", "f_measure"}
    used = [name for name in cube.data_vars if name in names]
    unused = [n for n in cube.data_vars if "algorithm" in cube.variables[n].dims and n not in used]
    small = (name for name in used if cube.variables[name].size <= BLOCK_VALUES)
    cube = cube.assign({name: cube.variables[name].compute() for name in small})
    return cube, cube.drop_dims(tables_of(cube)).drop_vars(unused)


@dataclass
class Study:
    """``metric`` is None if no run gave a number, or if there are motifs but no known sites."""

    cube: xr.Dataset
    numbers: xr.Dataset  # Without the results that the statistics do not need.
    metric: str | None
    pick: str
    lower_is_better: bool | None

    @classmethod
    def of(
        cls, cube: xr.Dataset, metric: str | None, pick: str, lower_is_better: bool | None
    ) -> Self:
        if not any_done(cube):
            metric = None
        elif metric:
            cube = with_variable(cube, metric)
        elif not lacks_key(cube):
            metric = default_metric(cube)
        study = cls(
            *_read_once(cube, metric),
            metric,
            pick,
            is_lower_better(cube, metric or "", lower_is_better),
        )
        if metric and not study.runs.mean_arrays([]).counts["runs"]:
            study.metric = None
        return study

    @cached_property
    def label(self) -> str:
        """The metric in words."""
        name = metric_name(self.metric or "")
        return f"{name} (closest motif)" if self.runs.pick == "best" else name

    def number(self, value: float) -> str:
        """A value of the metric, or a difference between two, to a sensible number of digits."""
        return format_number(float(value), self._decimals)

    @cached_property
    def _decimals(self) -> int:
        means = self.runs.mean_arrays(["algorithm"]).value
        if self.overall is not None and self.lower_is_better is not None:
            means = self.overall["mean"].values[self.ranked[:1]]  # Others may have diverged.
        return decimals_for(means)

    @cached_property
    def colours(self) -> dict[str, str]:
        """Of each method, in every figure."""
        return colours_of(self.cube["algorithm"].values)

    @cached_property
    def tally(self) -> pd.DataFrame:
        """For each method, its runs by outcome, and the seconds of those that are done."""
        rows = []
        for method, cells in cells_by_method(each_cell_once(self.cube), ["seconds"]).items():
            status = cells["status"].values
            seconds = pd.Series(cells["seconds"].values[status == Status.DONE])
            counts = {outcome.name.lower(): (status == outcome).sum() for outcome in _OUTCOMES}
            times = {"median": seconds.median(), "longest": seconds.max(), "total": seconds.sum()}
            rows.append(
                {"method": method, **counts, "refused": cells["refused"].values.sum(), **times}
            )
        return pd.DataFrame(rows)

    def count(self, outcome: str) -> int:
        return int(self.tally[outcome].sum())

    @property
    def is_provisional(self) -> bool:
        missing = self.count("failed") + self.count("pending")
        return missing > MOST_MISSING * (missing + self.count("done"))

    @cached_property
    def centred(self) -> xr.Dataset:
        return centre_k(self.numbers)

    @cached_property
    def runs(self) -> Runs:
        """With k as a setting like any other."""
        assert self.metric
        return Runs.of(self.centred, self.metric, self.pick, keep=["k"])

    @cached_property
    def scope(self) -> str:
        """The datasets behind an overall mean, as the end of a sentence. Some may have no value."""
        runs = self.runs.mean_arrays(["dataset"]).counts["runs"]
        if runs.size == 1:
            return ""
        if runs.all():
            return f" over the {runs.size:,} datasets"
        return f" on {np.count_nonzero(runs):,} of the {runs.size:,} datasets"

    @cached_property
    def sampled(self) -> list[str]:
        """The parameters of the sampled axes."""
        return [name for names in sampled_axes(self.cube).values() for name in names]

    @cached_property
    def plain_axes(self) -> list[str]:
        """The settings that vary, apart from sampled ones."""
        sampled = sampled_axes(self.cube)
        return [axis for axis in setting_axes(self.centred) if axis not in sampled][:MOST_AXES]

    @cached_property
    def parameters(self) -> list[str]:
        """What to show the metric along: the settings or, for want of any, the repeats or folds."""
        sampled = sampled_axes(self.cube)
        names = [name for axis in setting_axes(self.centred) for name in sampled.get(axis, [axis])]
        others = [a for a in varying_axes(self.cube) if a in (repeats_of(self.cube), "fold")]
        return names or others

    @cached_property
    def robustness(self) -> list[tuple[Robustness, xr.Dataset]]:
        questions = [self.question(name, pool_k=False) for name in self.parameters[:MOST_AXES]]
        return [(question, question.statistics()) for question in questions]

    def question(self, over: str, *, pool_k: bool) -> Robustness:
        cube = self.numbers if pool_k else self.centred
        return Robustness.of(
            cube, self.metric, over, self.pick, lower_is_better=self.lower_is_better, pool_k=pool_k
        )

    @cached_property
    def is_comparable(self) -> bool:
        """Motif finders' own scores cannot be compared between methods or widths."""
        return bool(self.metric) and not (self.metric == "score" and self.has_motifs)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.centred, self.metric, None, self.pick)

    @cached_property
    def best(self) -> xr.Dataset | None:
        return judge(self.settings, self.lower_is_better) if self.is_comparable else None

    @cached_property
    def overall(self) -> xr.Dataset | None:
        """`best` over all datasets."""
        if self.best is None or not (over := self.best.attrs["over"]):
            return self.best
        return self.best.isel({over: -1})

    @cached_property
    def ranked(self) -> np.ndarray:
        """The places of the settings that have a mean: best first, or else highest first."""
        assert self.overall is not None
        order = (
            self.overall["rank"].values if "rank" in self.overall else -self.overall["mean"].values
        )
        return np.argsort(order, kind="stable")[: np.isfinite(order).sum()]

    def setting_names(self, places: Iterable[int]) -> list[str]:
        rows = self.settings.parameters.iloc[list(places)].to_dict("records")
        return [setting_name(row) for row in rows]

    @cached_property
    def has_motifs(self) -> bool:
        return has_results(self.cube, "motifs")
