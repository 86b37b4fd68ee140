"""The statistics that a report's sentences, figures and tables share, each computed once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import (
    BLOCK_VALUES,
    Source,
    any_done,
    cells_by_method,
    centre_k,
    has_results,
    problems_axis,
    repeats_of,
    tables_of,
    varying_axes,
)
from somsweep.analysis.choice.best import judge
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.metrics import (
    contending,
    default_metric,
    is_lower_better,
    lacks_key,
    with_variable,
)
from somsweep.analysis.parameters import each_cell_once, sampled_axes
from somsweep.analysis.robustness import Robustness, setting_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.variance import variance_shares
from somsweep.engine.packing import Status
from somsweep.render.colours import colours_of
from somsweep.render.columns import decimals_for
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.report.effects import MOST_PENDING, Effect
from somsweep.workflows.tables.best import Ranking
from somsweep.workflows.tables.notes import command

MOST_AXES = 6
_MOST_TABLE_ROWS = 1000
_METRIC_NAMES = {"f_measure": "F-measure", "log_likelihood": "log likelihood"}
_OUTCOMES = (Status.DONE, Status.FAILED, Status.PENDING, Status.DROPPED)


def setting_name(parameters: Mapping[str, object]) -> str:
    """Such as ``read with map_size = 10x10 and k = 12``."""
    given = {name: value for name, value in parameters.items() if not pd.isna(value)}
    method = str(given.pop("algorithm", ""))
    values = listing((f"{name} = {label_text(value)}" for name, value in given.items()), 12)
    return " with ".join(filter(None, [method, values]))


def _read_once(cube: xr.Dataset, metric: str | None) -> tuple[xr.Dataset, xr.Dataset]:
    """The cube, with what the statistics use in memory if it is small; and that part alone."""
    names = {"status", "refused", "seconds", metric}
    if has_results(cube, "motifs"):
        names |= {"score", "sites", "f_measure"}
    used = [name for name in cube.data_vars if name in names]
    unused = [n for n in cube.data_vars if "algorithm" in cube.variables[n].dims and n not in used]
    small = (name for name in used if cube.variables[name].size <= BLOCK_VALUES)
    cube = cube.assign({name: cube.variables[name].compute() for name in small})
    numbers = cube.drop_dims(tables_of(cube)).drop_vars(unused)
    return cube, contending(numbers, metric) if metric else numbers


@dataclass
class Study:
    """``metric`` is None if no run gave a number, or if there are motifs but no known sites."""

    cube: xr.Dataset
    numbers: xr.Dataset  # Only the methods and results that the statistics need.
    metric: str | None
    pick: str
    lower_is_better: bool | None
    source: Source
    asked: Mapping[str, Any]  # The arguments of `report` that the tables take too.

    @classmethod
    def of(cls, cube: xr.Dataset, source: Source, asked: Mapping[str, Any]) -> Self:
        metric = asked["metric"]
        if not any_done(cube):
            metric = None
        elif metric:
            cube = with_variable(cube, metric)
        elif not lacks_key(cube):
            metric = default_metric(cube)
        direction = is_lower_better(cube, metric or "", asked["lower_is_better"])
        study = cls(*_read_once(cube, metric), metric, asked["pick"], direction, source, asked)
        if metric and not study.runs.mean_arrays([]).counts["runs"]:
            study.metric = None
        return study

    def command(self, name: str, **options: Any) -> str:
        """A command that asks what this report was asked, but for these ``options``."""
        return command(name, self.source, **{**self.asked, **options})

    def show(self, page: Page, table: ResultTable, title: str, command: str) -> None:
        """Add a table, without those that follow it. The ``command`` prints all its rows."""
        first = replace(table, title=title).take(slice(_MOST_TABLE_ROWS))
        rest = f"{command.removesuffix('`')} --format csv` has them all."
        page.table(first, rest=rest, total=len(table))

    @cached_property
    def label(self) -> str:
        """The metric in words."""
        name = _METRIC_NAMES.get(self.metric or "", str(self.metric))
        return f"{name} (closest motif)" if self.runs.pick == "best" else name

    @cached_property
    def decimals(self) -> int:
        """For a value of the metric, or a difference between two."""
        if self.is_comparable and len(self.ranking.ranked):
            return self.ranking.decimals
        return decimals_for(self.runs.mean_arrays(["algorithm"]).value)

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
                {"algorithm": method, **counts, "refused": cells["refused"].values.sum(), **times}
            )
        return pd.DataFrame(rows)

    def count(self, outcome: str) -> int:
        return int(self.tally[outcome].sum())

    @property
    def is_provisional(self) -> bool:
        planned = sum(map(self.count, ("done", "failed", "pending")))
        return self.count("pending") > MOST_PENDING * planned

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
        axis = problems_axis(self.cube)
        runs = self.runs.mean_arrays([free_name(axis)]).counts["runs"]
        if runs.size == 1:
            return ""
        some = "over" if runs.all() else f"on {np.count_nonzero(runs):,} of"
        return (
            f" {some} the {runs.size:,} {'datasets' if axis == 'dataset' else f'values of {axis}'}"
        )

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
    def robustness(self) -> dict[str, tuple[Robustness, xr.Dataset]]:
        return {name: self.analysis(name, pool_k=False) for name in self.parameters[:MOST_AXES]}

    @cached_property
    def effects(self) -> dict[str, Effect]:
        return {name: Effect.of(*analysis) for name, analysis in self.robustness.items()}

    def analysis(self, over: str, *, pool_k: bool) -> tuple[Robustness, xr.Dataset]:
        cube = self.numbers if pool_k else self.centred
        question = Robustness.of(
            cube, self.metric, over, self.pick, lower_is_better=self.lower_is_better, pool_k=pool_k
        )
        return question, question.statistics()

    @cached_property
    def is_comparable(self) -> bool:
        """Motif finders' own scores cannot be compared between methods or widths."""
        return bool(self.metric) and not (self.metric == "score" and self.has_motifs)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.centred, self.metric, None, self.pick)

    @cached_property
    def ranking(self) -> Ranking:
        parameters = self.settings.parameters
        result = judge(self.settings, self.lower_is_better)
        return Ranking(result, lambda place: setting_name(parameters.iloc[place].to_dict()))

    @cached_property
    def shares(self) -> xr.Dataset:
        return variance_shares(self.centred, self.metric, pick=self.pick)

    @cached_property
    def has_motifs(self) -> bool:
        return has_results(self.cube, "motifs")
