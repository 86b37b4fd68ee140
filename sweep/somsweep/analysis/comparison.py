"""Methods against each other, paired over datasets and on equal terms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, checked_axes, problems_axis
from somsweep.analysis.parameters import as_axes
from somsweep.analysis.question import Question
from somsweep.analysis.runs import COUNTS, Runs
from somsweep.engine.selection import Selection

_MOST_EXACT_PAIRS = 50  # With more, the normal approximation is as good.


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided p for differences that are not zero.

    SciPy's is approximate where ranks are tied, as they often are among scores of small datasets.
    """
    doubled_ranks = (2 * pd.Series(np.abs(differences)).rank()).to_numpy(int)
    smaller = min(doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum())
    if len(differences) > _MOST_EXACT_PAIRS:
        z = (doubled_ranks.sum() - 2 * smaller) / np.linalg.norm(doubled_ranks)
        return math.erfc(z / math.sqrt(2))
    chances = np.zeros(doubled_ranks.sum() + 1)  # Of each sum of ranks, when signs are random.
    chances[0] = 1
    for rank in doubled_ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for testing all of these at once. NaN is a test that was not made."""
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    remaining = np.isfinite(p_values).sum() - np.arange(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * remaining)
    return corrected.clip(max=1)


@dataclass(frozen=True, eq=False)
class MethodComparison:
    """A comparison of methods, paired over the labels of ``over``, if any."""

    runs: Runs
    over: list[str]
    lower_is_better: bool | None  # None if it is unknown, and then nothing is ranked.

    @classmethod
    def of(cls, question: Question, over: str | None) -> Self:
        cube = as_axes(question.cube, [over] if over else [])
        named = checked_axes(over or problems_axis(cube) or (), cube.dims)
        if named == ["algorithm"]:
            raise InputError("methods are compared over another axis, such as dataset or seed")
        runs = replace(question.on_equal_terms(), cube=cube).runs(keep=named)
        return cls(runs, runs.axes(named), question.lower_is_better)

    @property
    def refusal_score(self) -> float | None:
        """What a refused cell scores: 0, or None where 0 would be good, as for a loss."""
        negative = any((runs["value"] < 0).any() for runs in self.runs.methods.values())
        zero_is_worst = not negative or self.runs.metric == "correlation"
        return 0 if self.lower_is_better is False and zero_is_worst else None

    def means(self, keep: list[str]) -> xr.Dataset:
        """Each method's mean at each label of these axes, with its counts."""
        means = self.runs.mean([*keep, "algorithm"], refused=self.refusal_score)
        # A dataset that no method has a value for, having no key, is no one's to refuse.
        return means[COUNTS].assign(mean=means["mean"].where(means["runs"].any("algorithm")))

    @cached_property
    def statistics(self) -> xr.Dataset:
        """What `comparison` returns."""
        result = self.means(self.over)
        means, names = result["mean"], result["algorithm"].values
        entered = means.notnull().any(self.over)
        paired = (means.notnull() | ~entered).all("algorithm") & entered.any()
        shared = means.where(paired)
        merit = shared.values.reshape(-1, len(names)) * (-1 if self.lower_is_better else 1)
        # Means that differ only by the order in which they were summed are a tie.
        merit = np.round(merit / (np.abs(np.nan_to_num(merit)).max() or 1), 12)
        places = means.copy(data=pd.DataFrame(-merit).rank(axis=1).to_numpy().reshape(means.shape))
        gains = merit[:, :, None] - merit[:, None, :]
        varies = self.runs.takes(self.over[0]) if self.over else np.zeros(len(names), bool)
        p_values = np.full((len(names), len(names)), np.nan)
        for a, b in combinations(range(len(names)), 2):
            gain = gains[:, a, b][np.isfinite(gains[:, a, b])].round(11)
            if len(gain) > 1 and (varies[a] or varies[b]):
                p_values[a, b] = signed_rank_p(gain[gain != 0])
        corrected = holm(p_values.ravel()).reshape(p_values.shape)
        pairs = ("algorithm", "versus")
        overall = shared.mean(self.over)
        ahead = (gains > 0).sum(axis=0)
        result = result.assign_coords(versus=names).assign(
            paired=paired,
            overall_mean=overall,
            difference=(pairs, np.subtract.outer(overall.values, overall.values)),
            higher=(pairs, ahead.T if self.lower_is_better else ahead),
            p_value=(pairs, np.fmin(p_values, p_values.T)),
            p_holm=(pairs, np.fmin(corrected, corrected.T)),
        )
        ranked = {"place": places, "mean_rank": places.mean(self.over)}
        ranked |= {"wins": (places == 1).sum(self.over), "better": xr.DataArray(ahead, dims=pairs)}
        unknown = np.nan if self.lower_is_better is None else 0
        return result.assign({name: figure + unknown for name, figure in ranked.items()})


def comparison(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    candidates: int | None = None,
    lower_is_better: bool | None = None,
) -> xr.Dataset:
    """Compare the methods, paired over datasets or another axis.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    metric, pick, sel, candidates, lower_is_better
        As for `best`.
    over
        The axis whose labels make the pairs. By default as for `best`.

    Returns
    -------
    xarray.Dataset
        For each dataset and method, the ``mean`` with its counts and its ``place``. Over the
        datasets that are ``paired``, on which every method has a mean: each method's
        ``overall_mean``, ``mean_rank`` and outright ``wins``; and ``versus`` each other method, the
        mean ``difference``, how often it is ``higher`` and ``better``, and Wilcoxon's two-sided
        ``p_value`` with Holm's ``p_holm``. What needs the metric's direction is NaN without it.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": {"a": train, "b": train}, "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.comparison(cube, over="depth")["mean_rank"].values
    array([1.5, 1.5])
    """
    question = Question.of(cube, metric, pick, sel, candidates, lower_is_better, centred=False)
    return MethodComparison.of(question, over).statistics
