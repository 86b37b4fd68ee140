"""Which settings may still be the best, given their repeats: the rule of races and of `best`.

``values`` have the shape (settings, repeats), and ``groups`` are several of these, one for each
dataset or fold. Higher is better. NaN is a run that has not been made, and an infinite value is one
that failed or diverged. Runs of one column share a seed, so what a seed adds to all settings
cancels. experiments/choosing.md gives the measured error rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, stdtrit

from somsweep.engine.moments import Moments, Values, mean_of_known
from somsweep.engine.plan import Indices, Mask

ERROR_RATE = 0.05  # The chance that the truly best setting is ruled out.
FIRST_LOOK = 3  # Repeats that every setting of a race gets.
_LOOK_GROWTH = 1.25
# Successive looks share most of their data, so together they err as often as this share of as many
# independent tests.
_INDEPENDENT_LOOKS = 2 / 3
# A failed run scores this many times as far below the best run as the worst does. So a setting that
# fails in a tenth of its runs ranks behind all that never fail, and a rare failure costs little.
_FAILURE_COST = 10
# A run has blown up if it is behind the leader by this many times the size of the leader's values.
# That size counts as at least 1, or every miss would be a blow-up beside a loss that is nearly 0.
_BLOWN_UP = 100
_LARGEST = 1e100  # A run that blows up can reach values whose squares overflow.

# experiments/benchmarks/race_simulation.py checks these constants.
_SHARPNESS = 2  # How far the log of a weight falls for each standard error behind the first.
_MAIN_SHARE = 0.7  # Of the error rate, for the test against the leaders' weighted mean.
_MOST_LEADERS = 8
_HOPELESS = 10  # Standard errors behind the first, beyond which a setting is no leader.


class Gaps(NamedTuple):
    """How far each setting is behind a rival.

    A true gap is at least ``mean - margin``, but for the error rate. The margin is infinite where
    there are fewer than two repeats to compare.
    """

    mean: Values
    margin: Values

    @property
    def beaten(self) -> Mask:
        return self.mean > self.margin


def average(groups: Values) -> Values:
    """Each repeat's mean over the groups, of the runs that finished.

    A missing run counts as its setting's mean in that group, so that losing a hard dataset is no
    gain. A repeat needs half the groups, and a setting needs all in which any setting has a value.
    """
    groups = np.where(np.isinf(groups), np.nan, groups)
    if len(groups) == 1:
        return groups[0]
    means = mean_of_known(groups)
    if not (used := np.isfinite(means).any(axis=1)).any():
        return groups[0]
    groups, means = groups[used], means[used, :, None]
    enough = 2 * np.isfinite(groups).sum(axis=0) >= len(groups)
    residuals = mean_of_known(groups - means, 0)
    residuals = np.where(enough, residuals, np.nan)
    return means.mean(axis=0) + residuals - mean_of_known(residuals)[:, None]


def scopes(values: Values) -> list[Values]:
    """From (datasets, groups, settings, repeats), each dataset's groups, and then all together."""
    together = [values.reshape(-1, *values.shape[2:])] if len(values) > 1 else []
    return [*values, *together]


@dataclass(frozen=True)
class Scores:
    """The `average` of some groups: without the runs that failed, and with a price on them."""

    groups: Values
    finished: Values
    penalised: Values

    @classmethod
    def of(cls, groups: Values) -> Self:
        known = np.where(failed := np.isinf(groups), np.nan, groups.clip(-_LARGEST, _LARGEST))
        finished = average(known)
        if not failed.any():
            return cls(groups, finished, finished)
        best, worst = (end.reduce(known, (1, 2), keepdims=True) for end in (np.fmax, np.fmin))
        failure = best - _FAILURE_COST * np.where(best > worst, best - worst, 1)
        # A seed at which every setting failed says nothing against any of them.
        absent = np.isnan(groups).all(axis=2, keepdims=True)
        counted = failed & ~(failed | absent).all(axis=1, keepdims=True)
        return cls(groups, finished, average(np.where(counted, failure, known)))

    @property
    def costs(self) -> Values:
        """What its failures take off each setting's mean."""
        return mean_of_known(self.finished) - mean_of_known(self.penalised)

    def ranking(self) -> Indices:
        """The settings that have a value, best first."""
        order = np.argsort(-mean_of_known(self.penalised), kind="stable")
        return order[np.isfinite(self.finished[order]).any(axis=1)]

    def ruled_out(self, error: float = ERROR_RATE, parameters: Sequence[Indices] = ()) -> Mask:
        """The settings that the leaders beat, those that blew up, and those without a value.

        ``parameters`` number each setting's label of each parameter. They help to find the leaders.
        """
        out = np.isnan(mean_of_known(self.finished))
        if out.all():
            return out
        # One huge value makes its setting's variance so large that no t test could rule it out.
        leader = self.finished[self.ranking()[0]]
        reach = _BLOWN_UP * max(np.nanmax(np.abs(leader)), 1)
        blown_up = np.fmin.reduce(self.finished, axis=1) < np.nanmin(leader) - reach
        has_failures = self.penalised is not self.finished
        if has_failures or blown_up.any():  # A leader that looks sound may only have been lucky.
            error /= 2
        out |= blown_up | _beaten(self.penalised, self.penalised, error, parameters)
        if has_failures:
            # A failure makes a setting's values so noisy that it would hide how poor the rest are.
            handicaps = self.costs - np.nanmin(self.costs)
            out |= _beaten(self.finished, self.finished - handicaps[:, None], error, parameters)
        return out


def _beaten(values: Values, rivals: Values, error: float, parameters: Sequence[Indices]) -> Mask:
    """Which settings lie below the leaders. ``rivals`` are the same settings, as the leaders count.

    The main test is against a weighted mean of the leaders. Each repeat's weights come from the
    other repeats, so that mean owes nothing to luck, and is no better than the truly best setting.
    One paired t test for each setting is then enough, with no allowance for their number.
    """
    noise, rounding = _Noise.of(rivals), _rounding(rivals)
    weights = _weights(rivals, max(noise.of_leaders, rounding**2), parameters)
    differences = np.nansum(weights * rivals, axis=0) - values
    # The variance of such a difference, if each run's is 1.
    factor = (1 - 2 * weights + np.square(weights).sum(axis=0)).mean(axis=1).clip(0)
    beaten = _t_tests(differences, factor, noise, _MAIN_SHARE * error, rounding).beaten

    # One erratic or unfinished leader blunts that test, so each leader also has a strict one.
    strict = (1 - _MAIN_SHARE) * error / max(len(values) - 1, 1)
    means, rival_means = mean_of_known(values), mean_of_known(rivals)
    for leader in np.argsort(-rival_means, kind="stable")[:_MOST_LEADERS]:
        # The repeats that two have in common may leave out a leader's later failures.
        behind = means < rival_means[leader]
        beaten |= behind & _t_tests(rivals[leader] - values, 2, noise, strict, rounding).beaten
    return beaten


def _weights(values: Values, noise: float, parameters: Sequence[Indices]) -> Values:
    """In each repeat, how far each setting looks like the best by its other repeats.

    Settings that share labels tend to do alike. So their means are drawn toward the sum of their
    labels' effects, as far as the ``noise`` of a run accounts for what that sum leaves over.
    """
    others = (np.isfinite(values).sum(axis=1, keepdims=True) - 1).clip(1)
    means = (np.nansum(values, axis=1, keepdims=True) - values) / others
    settings, repeats = means.shape
    residuals, effects = means - mean_of_known(means, 0), 1
    for labels in parameters:
        if 2 * (distinct := len(np.unique(labels))) <= settings:  # Else few settings share any.
            bins, known = labels[:, None] * repeats + np.arange(repeats), ~np.isnan(residuals)
            sums = np.bincount(bins.ravel(), np.nan_to_num(residuals).ravel())
            residuals -= (sums / np.bincount(bins.ravel(), known.ravel()).clip(1))[bins]
            effects += distinct - 1
    variance = noise / others.max()
    left_over = np.nansum(residuals**2, axis=0) / max(settings - effects, 1)
    drawn = variance / np.maximum(left_over, variance)
    means -= drawn * residuals
    variance *= effects / settings + (1 - drawn) ** 2 * max(1 - effects / settings, 0)
    lags = np.nan_to_num((np.fmax.reduce(means) - means) / np.sqrt(variance), nan=_LARGEST**3)
    return softmax(-_SHARPNESS * lags, axis=0)


def gaps_to(rival: int, values: Values, error: float) -> Gaps:
    """How far each setting is behind one of them, with margins that hold for all at once."""
    error /= max(len(values) - 1, 1)
    return _t_tests(values[rival] - values, 2, _Noise.of(values), error, _rounding(values))


class _Noise(NamedTuple):
    """The variance of one run: for each setting, pooled over it and those that are ahead of it."""

    variance: Values
    degrees: NDArray[np.int64]
    of_leaders: float

    @classmethod
    def of(cls, values: Values) -> Self:
        means = mean_of_known(values)
        order = np.argsort(-means, kind="stable")
        # Differences between neighbours in rank are free of what a seed adds to all.
        pairs = Moments.of(np.diff(values[order], axis=0))
        each = (pairs.size - 1).clip(0)
        degrees = np.append(0, each.cumsum())
        variance = np.append(0, np.nancumsum(each * pairs.variance / 2)) / degrees.clip(1)
        # A setting far behind is no leader: one that nearly diverges would swamp their noise.
        reach = _HOPELESS * np.sqrt(2 * variance[:-1] / pairs.size.clip(1))
        hopeless = (reach > 0) & (means[order[0]] - means[order[1:]] > reach)
        leaders = min(1 + np.append(hopeless, True).argmax(), _MOST_LEADERS)
        place = np.argsort(order)
        return cls(variance[place], degrees[place], variance[:leaders].max())


def _t_tests(
    differences: Values, factor: Values | float, noise: _Noise, error: float, rounding: float
) -> Gaps:
    """One-sided bounds on rows' means, whose variances should be about ``factor`` times the noise.

    A few repeats say little about a variance, and nothing if they happen to agree. So it is raised
    toward the expected one, which counts for up to as many repeats again. It is never lowered.
    """
    mean, variance, size = Moments.of(differences)
    own, expected = (size - 1).clip(1), factor * noise.variance
    # A setting that is noisier than expected learns little from the others.
    likeness = np.divide(expected, variance, np.ones_like(variance), where=variance > expected)
    borrowed = np.round(likeness**2 * (noise.degrees - own).clip(0, own))
    variance = np.maximum(variance, (own * variance + borrowed * expected) / (own + borrowed))
    degrees, place = np.unique(own + borrowed, return_inverse=True)  # The quantile is slow.
    margin = -stdtrit(degrees, error)[place] * np.sqrt(variance / (own + 1)) + rounding
    return Gaps(mean, np.where(size > 1, margin, np.inf))


def _rounding(values: Values) -> float:
    """A difference among the leaders that may be no more than rounding error."""
    return 1e-12 * abs(float(np.fmax.reduce(mean_of_known(values)))) or 1 / _LARGEST


class Standings:
    """A race of one problem's settings: which are left, and how many repeats each has been given.

    A look sees only the repeats that were given, so the outcome does not depend on what else has
    been computed.
    """

    def __init__(self, settings: int, total: int, tolerance: float = 0) -> None:
        self._total, self._tolerance = total, tolerance
        self._seen = np.zeros(settings, np.int64)
        self.left = np.ones(settings, bool)
        self.repeats = np.full(settings, min(FIRST_LOOK, total))

    @classmethod
    def replayed(cls, groups: Values, tolerance: float = 0) -> Self:
        standings = cls(groups.shape[1], groups.shape[2], tolerance)
        while not standings.is_over:
            standings.look(groups)
        return standings

    @property
    def is_over(self) -> bool:
        return bool((self._seen == self.repeats).all())

    def look(self, groups: Values) -> None:
        """Drop the settings that are beaten, and give the others more repeats.

        With a tolerance, a setting is also dropped once it cannot beat the leader by that much.
        """
        look = int(self.repeats.max())
        groups = np.where(np.arange(look) < self.repeats[:, None], groups[..., :look], np.nan)
        # A leader that has begun to fail, or whose mean has fallen behind every run of a dropped
        # setting, may have knocked out better ones. Then all are judged again.
        failed = np.isinf(groups[np.isfinite(groups).any(axis=(1, 2))])
        has_new_failure = (failed & (np.arange(look) >= self._seen[:, None])).any()
        values = Scores.of(groups).penalised
        leading = np.fmax.reduce(mean_of_known(values[self.left]))
        is_overtaken = (
            np.fmin.reduce(values[~self.left], axis=1) > leading + self._tolerance
        ).any()
        judged = self.left | has_new_failure | is_overtaken
        scores, error = Scores.of(groups[:, judged]), error_per_look(self._total)
        out = scores.ruled_out(error)
        if self._tolerance and len(leaders := scores.ranking()):
            behind = gaps_to(leaders[0], scores.penalised, error)
            out |= behind.mean + self._tolerance > behind.margin
            out[leaders[0]] = False
        self.left[judged] = ~out | out.all()
        self._seen = self.repeats
        self.repeats = np.where(self.left, min(_next_look(look), self._total), self._seen)


def _next_look(repeats: int) -> int:
    return max(repeats + 1, round(_LOOK_GROWTH * repeats))


def error_per_look(total: int) -> float:
    """The level at which each look of a race tests, so that all together keep the error rate."""
    looks, repeats = 1, FIRST_LOOK
    while repeats < total:
        looks, repeats = looks + 1, _next_look(repeats)
    return ERROR_RATE / max(1, _INDEPENDENT_LOOKS * looks)
