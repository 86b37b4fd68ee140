"""The statistics that a report's sentences, figures and tables share, each computed once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis import cells
from somsweep.analysis.choice.best import judge
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.parameters import each_cell_once, sampled_axes
from somsweep.analysis.question import Question
from somsweep.analysis.robustness import Robustness, setting_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.variance import shares_of
from somsweep.engine.packing import Status
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.tables.best import Ranking
from somsweep.workflows.tables.parts import command

MOST_AXES = 6
# Runs finish in no random order, so no verdict is given while more than this share is pending.
MOST_PENDING = 0.1
_MOST_TABLE_ROWS = 1000
_METRIC_NAMES = {"f_measure": "F-measure", "log_likelihood": "log likelihood"}
_OUTCOMES = (Status.DONE, Status.FAILED, Status.PENDING, Status.DROPPED)


def setting_name(parameters: Mapping[str, object]) -> str:
    """Such as ``read with map_size = 10x10 and k = 12``."""
    given = {name: value for name, value in parameters.items() if not pd.isna(value)}
    method = str(given.pop("algorithm", ""))
    values = listing((f"{name} = {label_text(value)}" for name, value in given.items()), 12)
    return " with ".join(filter(None, [method, values]))


@dataclass
class Study:
    """A sweep, and what its report was asked. Most of the statistics need `has_metric`."""

    cube: xr.Dataset
    source: cells.Source
    log_folder: Path | None  # Where the sweep's log is, if the report was not made of a bare cube.
    over: str | None
    options: dict[str, Any]  # For `Question.of`.

    def command(self, name: str, **options: Any) -> str:
        """A command that asks what this report was asked, but for these ``options``."""
        return command(name, self.source, **{"over": self.over, **self.options, **options})

    def show(self, page: Page, table: ResultTable, title: str, command: str) -> None:
        """Add a table, without those that follow it. The ``command`` prints all its rows."""
        first = replace(table, title=title).take(slice(_MOST_TABLE_ROWS))
        rest = f"{command.removesuffix('`')} --format csv` has them all."
        page.table(first, rest=rest, total=len(table))

    @cached_property
    def tally(self) -> pd.DataFrame:
        """For each method, its runs by outcome, and the seconds of those that are done."""
        rows = {}
        for method, own in cells.cells_by_method(each_cell_once(self.cube), ["seconds"]).items():
            status = own["status"].values
            seconds = pd.Series(own["seconds"].values[status == Status.DONE])
            rows[method] = {
                **{outcome.name.lower(): (status == outcome).sum() for outcome in _OUTCOMES},
                "refused": own["refused"].values.sum(),
                "median seconds": seconds.median(),
                "longest seconds": seconds.max(),
                "total seconds": seconds.sum(),
            }
        return pd.DataFrame.from_dict(rows, "index")

    def count(self, *outcomes: str) -> int:
        return sum(int(self.tally[outcome].sum()) for outcome in outcomes)

    @property
    def is_provisional(self) -> bool:
        return self.count("pending") > MOST_PENDING * self.count("done", "failed", "pending")

    @cached_property
    def question(self) -> Question:
        options = {name: given for name, given in self.options.items() if name != "sel"}
        return Question.of(self.cube, **options)  # The cube is selected already.

    @cached_property
    def runs(self) -> Runs:
        """With k as a setting like any other."""
        return self.question.runs(keep=["k"])

    @cached_property
    def has_metric(self) -> bool:
        """False if no run gave a number, or if there are motifs but no known sites."""
        if not self.count("done") or (self.question.is_own_score and not self.options["metric"]):
            return False
        return bool(self.runs.counts([])["runs"])

    @property
    def is_comparable(self) -> bool:
        return self.has_metric and not self.question.is_own_score

    @property
    def label(self) -> str:
        """The metric in words."""
        name = _METRIC_NAMES.get(self.runs.metric, self.runs.metric)
        return f"{name} (closest motif)" if self.runs.pick == "best" else name

    @cached_property
    def scope(self) -> str:
        """The datasets behind an overall mean, as the end of a sentence. Some may have no value."""
        axis = cells.problems_axis(self.cube)
        if self.cube.sizes.get(axis, 1) == 1:
            return ""
        runs = self.runs.counts([free_name(axis)])["runs"]
        some = "over" if runs.all() else f"on {np.count_nonzero(runs):,} of"
        things = "datasets" if axis == "dataset" else f"values of {axis}"
        return f" {some} the {runs.size:,} {things}"

    @cached_property
    def plain_axes(self) -> list[str]:
        """The first few settings that vary, apart from sampled ones, as results name them."""
        axes = setting_axes(self.question.cube)
        return [free_name(axis) for axis in axes if axis not in sampled_axes(self.cube)][:MOST_AXES]

    @cached_property
    def parameters(self) -> list[str]:
        """What to show the metric along: the settings or, for want of any, the repeats or folds."""
        cube, sampled = self.question.cube, sampled_axes(self.cube)
        names = [name for axis in setting_axes(cube) for name in sampled.get(axis, [axis])]
        others = (cells.repeats_of(cube), "fold")
        return names or [axis for axis in cells.varying_axes(cube) if axis in others]

    @cached_property
    def robustness(self) -> dict[str, Robustness]:
        """Along each parameter, and along the first once more if motif finders may choose k."""
        shown = self.parameters[:MOST_AXES] if self.has_metric else []
        found = {name: Robustness.of(self.question, name, pool_k=False) for name in shown}
        if "k" in shown[1:] and self.runs.pick:
            found[f"{shown[0]} (if the method chooses k)"] = Robustness.of(self.question, shown[0])
        return found

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.question)

    @cached_property
    def ranking(self) -> Ranking:
        parameters = self.settings.parameters
        result = judge(self.settings, self.question.lower_is_better)
        return Ranking(result, lambda place: setting_name(parameters.iloc[place].to_dict()))

    @cached_property
    def shares(self) -> xr.Dataset:
        return shares_of(self.question)
