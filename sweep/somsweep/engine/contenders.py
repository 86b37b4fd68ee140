"""Which settings may still be the best, given their repeats: the rule of races and of `best`.

Everything here takes ``values`` of shape (settings, repeats), in which higher is better and NaN is
a run that has no value. Runs of one column share a seed, so settings are compared in pairs, and
what a seed adds to all of them cancels. docs/choosing.md gives the measured error rates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

ERROR_RATE = 0.05  # The chance that the truly best setting is ruled out.
FIRST_LOOK = 3  # Repeats that every setting of a race gets.
_LOOK_GROWTH = 1.25
# A setting is tested against this many leaders. More would hardly ever rule out another one.
_RIVALS = 8
# Degrees of freedom that a pair may borrow from other settings' variance, for each of its own.
# More would shorten races, but too often rule out a best setting that is noisier than the rest.
_BORROWED_DEGREES = 2.5
# Successive looks share most of their data, so together they err as often as this share of as many
# independent tests. experiments/benchmarks/race_simulation.py checks both numbers.
_INDEPENDENT_LOOKS = 2 / 3
# Variance is borrowed from settings at most this many times as far behind the leader, which keeps
# out those that diverge.
_PEER_REACH = 4


class Gaps(NamedTuple):
    """How far each of the leading ``rivals`` is ahead of each setting: shape (rivals, settings).

    All the true gaps to the truly best setting are at least ``mean - margin``, but for the error
    rate. The margin is infinite where two settings have fewer than two repeats in common.
    """

    rivals: NDArray[np.intp]
    mean: Values
    margin: Values

    @property
    def beaten(self) -> NDArray[np.bool_]:
        return (self.mean > self.margin).sum(axis=0) > 0


def row_means(values: Values) -> Values:
    """Means over the last axis, as `numpy.nanmean` gives them, without its warning."""
    count = np.isfinite(values).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(count > 0, count, np.nan)


def average(groups: Values) -> Values:
    """From (groups, settings, repeats), each repeat's mean over the groups, such as datasets.

    A missing run counts as its setting's mean in that group, so that losing a hard dataset is no
    gain. A repeat needs half the groups, and a setting needs all in which any setting has a value.
    """
    if len(groups) == 1:
        return groups[0]
    means = row_means(groups)
    if not (used := np.isfinite(means).any(axis=1)).any():
        return groups[0]
    groups, means = groups[used], means[used, :, None]
    enough = 2 * np.isfinite(groups).sum(axis=0) >= len(groups)
    residuals = row_means(np.moveaxis(groups - means, 0, -1))
    residuals = np.where(enough, residuals, np.nan)
    return means.mean(axis=0) + residuals - row_means(residuals)[:, None]


def scopes(values: Values) -> list[Values]:
    """From (datasets, groups, settings, repeats), each dataset's groups, and then all together."""
    together = [values.reshape(-1, *values.shape[2:])] if len(values) > 1 else []
    return [*values, *together]


def ranking(values: Values) -> NDArray[np.intp]:
    """Settings by their mean, best first. Those with under half the most repeats come last."""
    count = np.isfinite(values).sum(axis=1)
    return np.lexsort((-row_means(values), 2 * count < count.max()))


def gaps(values: Values, error: float = ERROR_RATE, rivals: NDArray[np.intp] | None = None) -> Gaps:
    """Hsu's comparisons with the best, by paired t tests whose variances are moderated.

    A few repeats say little about a variance, and nothing if they happen to agree. So a pair's
    variance is raised toward that of settings with similar means, and is never lowered.
    """
    from scipy.special import stdtrit

    if rivals is None:
        rivals = ranking(values)[:_RIVALS]
    mean, squares, degrees = _paired(values[rivals, None], values)
    peer_variance, peer_degrees = _peer_variance(values)
    variance = squares / degrees.clip(1)
    # A pair that is noisier than its peers learns little from them.
    likeness = np.divide(peer_variance, variance, np.ones_like(variance), where=variance > 0)
    borrowed = (peer_degrees - degrees).clip(0, _BORROWED_DEGREES * degrees)
    borrowed = np.round(borrowed * likeness.clip(max=1))
    moderated = (squares + borrowed * peer_variance) / (degrees + borrowed).clip(1)
    variance = np.maximum(variance, moderated)
    distinct, place = np.unique(degrees + borrowed, return_inverse=True)
    critical = -stdtrit(distinct.clip(1), error / max(len(values) - 1, 1))[place]
    rounding = 1e-12 * np.abs(np.nan_to_num(row_means(values[rivals])))[:, None]
    margin = critical * np.sqrt(variance / (degrees + 1)) + rounding
    return Gaps(rivals, mean, np.where(degrees > 0, margin, np.inf))


def _paired(first: Values, second: Values) -> tuple[Values, Values, NDArray[np.int64]]:
    """The mean difference over common repeats, its sum of squares and its degrees of freedom."""
    differences = first - second
    mean = row_means(differences)
    squares = np.nansum((differences - mean[..., None]) ** 2, axis=-1)
    return mean, squares, (np.isfinite(differences).sum(axis=-1) - 1).clip(0)


def _peer_variance(values: Values) -> tuple[Values, NDArray[np.int64]]:
    """For each setting, the variance of a difference among its peers, and degrees of freedom."""
    means = row_means(values)
    order = np.argsort(-means, kind="stable")
    behind = means[order[0]] - means
    _, squares, degrees = _paired(values[order[:-1]], values[order[1:]])
    last_peer = np.searchsorted(behind[order], _PEER_REACH * behind, side="right") - 1
    squares, degrees = (np.append(0, each.cumsum())[last_peer] for each in (squares, degrees))
    return squares / degrees.clip(1), degrees


def looks(repeats: int) -> list[int]:
    """The numbers of repeats after which a race judges its settings. The last is all of them."""
    counts = [min(FIRST_LOOK, repeats)]
    while counts[-1] < repeats:
        counts.append(min(repeats, max(counts[-1] + 1, round(_LOOK_GROWTH * counts[-1]))))
    return counts


def error_per_look(repeats: int) -> float:
    return ERROR_RATE / max(1, _INDEPENDENT_LOOKS * len(looks(repeats)))


def judge(groups: Values, total: int, tolerance: float = 0) -> NDArray[np.bool_]:
    """Which settings a race of ``total`` repeats drops, given their repeats so far.

    ``groups`` is as for `average`. With a ``tolerance``, a setting is also dropped once it cannot
    be better than the leader by that much. So is one that has given no value, unless none has.
    """
    values = average(groups)
    found = gaps(values, error_per_look(total))
    out = found.beaten | np.isnan(values).all(axis=1)
    if tolerance:
        out |= found.mean[0] + tolerance > found.margin[0]
        out[found.rivals[0]] = False
    return out & ~out.all()


def race(groups: Values, tolerance: float = 0) -> NDArray[np.int64]:
    """After how many repeats a race drops each setting, or 0 for those that stay in it.

    A look sees only the first repeats of the settings that are left, so the outcome does not
    depend on what else has been computed.
    """
    _, settings, repeats = groups.shape
    dropped_after = np.zeros(settings, np.int64)
    for look in looks(repeats):
        left = np.flatnonzero(dropped_after == 0)
        dropped_after[left[judge(groups[:, left, :look], repeats, tolerance)]] = look
    return dropped_after
