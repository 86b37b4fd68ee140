"""The statistics that a report's sentences, figures and tables share, each computed once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import xarray as xr

from somsweep.analysis.cells import centre_k, varying_axes
from somsweep.analysis.comparison import Comparison
from somsweep.analysis.metrics import (
    default_metric,
    is_lower_better,
    lacks_key,
    with_variable,
)
from somsweep.analysis.problems import has_results
from somsweep.analysis.robustness import Robustness, setting_axes
from somsweep.analysis.runs import Runs
from somsweep.analysis.site_agreement import site_agreement
from somsweep.analysis.variance import variance_shares
from somsweep.engine.store.packing import Status

MOST_AXES = 6


@dataclass
class Study:
    """``metric`` is None if no cell is done, or if motifs have no key to be judged by."""

    cube: xr.Dataset
    metric: str | None
    pick: str
    lower_is_better: bool | None

    @classmethod
    def of(
        cls, cube: xr.Dataset, metric: str | None, pick: str, lower_is_better: bool | None
    ) -> Self:
        if not (cube["status"] == Status.DONE).any():
            metric = None
        elif metric:
            cube = with_variable(cube, metric)
        elif not lacks_key(cube):
            metric = default_metric(cube)
        return cls(cube, metric, pick, is_lower_better(cube, metric or "", lower_is_better))

    @cached_property
    def centred(self) -> xr.Dataset:
        return centre_k(self.cube)

    @cached_property
    def runs(self) -> Runs:
        assert self.metric
        return Runs.of(self.cube, self.metric, self.pick)

    @cached_property
    def axes(self) -> list[str]:
        """The axes to show the metric along: the settings, or for want of any, seed or fold."""
        repeats = [axis for axis in varying_axes(self.cube) if axis in ("seed", "fold")]
        return (setting_axes(self.centred) or repeats)[:MOST_AXES]

    @cached_property
    def robustness(self) -> list[tuple[Robustness, xr.Dataset]]:
        questions = [
            Robustness.of(
                self.centred if axis == "k" else self.cube,
                self.metric,
                axis,
                self.pick,
                lower_is_better=self.lower_is_better,
            )
            for axis in self.axes
        ]
        return [(question, question.statistics()) for question in questions]

    @cached_property
    def comparison(self) -> xr.Dataset | None:
        if self.cube.sizes["algorithm"] == 1 or (self.metric == "score" and self.has_sites):
            return None
        question = Comparison.of(
            self.cube, self.metric, None, self.pick, None, self.lower_is_better
        )
        return question.statistics()

    @cached_property
    def variance(self) -> xr.Dataset:
        return variance_shares(self.cube, self.metric, pick=self.pick)

    @cached_property
    def has_sites(self) -> bool:
        return has_results(self.cube, "motifs")

    @cached_property
    def agreement(self) -> xr.Dataset | None:
        agreement = site_agreement(self.cube) if self.has_sites else None
        return agreement if agreement and agreement["agreement"].notnull().any() else None
