"""Intervals over a finite number of seeds: of a mean, and of the spread of a few means."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

CONFIDENCE = 0.95
RESAMPLES = 3999
# The least noise in the direction of an effect, as a share of that in the average direction. With
# less, intervals miss too often for runs that hit or miss (benchmarks/statistics_simulation.py).
_LEAST_NOISE = 0.8
_LEAST_SHARE = 0.01  # Of a significant spread, where its interval starts, so that it excludes 0.
_CRITICAL_RANK = round(CONFIDENCE * (RESAMPLES + 1)) - 1


class Spread(NamedTuple):
    """The standard deviation (ddof 1) of means over seeds. NaN marks what cannot be estimated."""

    sd: float = np.nan
    sd_low: float = np.nan
    sd_high: float = np.nan
    seed_noise: float = np.nan
    p_value: float = np.nan


def margin(standard_error: Any, repeats: Any) -> Any:
    """Half the width of Student's interval of a mean."""
    return standard_error * scipy.special.stdtrit(np.maximum(repeats - 1, 1), (1 + CONFIDENCE) / 2)


def seed_errors(values: NDArray[np.floating]) -> tuple[NDArray, NDArray]:
    """Means over the last axis, and residuals whose squares sum to each mean's sampling variance.

    A missing value has no residual, nor has a lone one.
    """
    count = np.isfinite(values).sum(axis=-1, keepdims=True)
    means = np.nanmean(values, axis=-1, keepdims=True)
    return means[..., 0], np.nan_to_num(values - means) / np.sqrt((count * (count - 1)).clip(1))


def hits_and_misses(values: NDArray[np.floating]) -> tuple[NDArray, float] | None:
    """For runs that fall into two groups, as when they find a motif or not, the groups.

    That is each row's share of runs in the upper group, and the distance between the groups'
    means. It is None unless over half of the runs' range is one empty gap.
    """
    present = np.isfinite(values)
    ordered = np.sort(values[present])
    if len(ordered) < 4 or 2 * np.diff(ordered).max() <= np.ptp(ordered):
        return None
    upper = values > ordered[np.diff(ordered).argmax()]
    shares = upper.sum(axis=-1) / np.where(present.any(axis=-1), present.sum(axis=-1), np.nan)
    return shares, float(values[upper].mean() - values[present & ~upper].mean())


def unseen_chance(runs: NDArray | int, risk: float) -> NDArray:
    """The highest chance of an outcome that this many runs can fail to show, at this ``risk``."""
    return 1 - risk ** (1 / np.asarray(runs))


def unseen_reach(values: np.ndarray) -> np.ndarray:
    """For (labels, seeds) that hit or miss, how far up (or down) each true mean may lie.

    Student's interval has no width where all seeds hit, or all miss. If another label shows that
    runs can go either way, this is Clopper and Pearson's bound there, and elsewhere 0.
    """
    if not (groups := hits_and_misses(values)) or not (groups[0] % 1 > 0).any():
        return np.zeros(len(values))
    shares, distance = groups
    chance = unseen_chance(np.isfinite(values).sum(axis=1).clip(1), (1 - CONFIDENCE) / 2)
    return distance * chance * (1.0 * (shares == 0) - (shares == 1))


def spread(values: NDArray[np.floating]) -> Spread:
    """The spread across the rows of ``values`` (labels, seeds), with a bootstrap over its columns.

    Noise only ever adds to a standard deviation, so the usual percentile interval never reaches
    a true spread of zero. This one holds each true spread that a bootstrap test cannot reject.
    """
    values = values[np.isfinite(values).any(axis=1)]
    if len(values) < 2:
        return Spread()
    means, errors = seed_errors(values)
    # Centred and scaled so that a standard deviation across labels is a vector's length.
    scale = np.sqrt(len(means) - 1)
    effects, errors = (means - means.mean()) / scale, (errors - errors.mean(axis=0)) / scale
    rounding = 1e-12 * np.abs(means).max()
    lengths = (np.hypot.reduce(each.ravel()) for each in (effects, errors))  # Squares may overflow.
    sd, noise = (float(length * (length > rounding)) for length in lengths)
    seeds = int(np.isfinite(values).sum(axis=1).min())
    if seeds < 2:
        return Spread(sd)
    # If runs hit or miss and the seeds agree at every label, nothing shows the noise. Each run
    # may yet have had a chance of going the other way, which would bring the true means closer.
    most_low = sd
    if (groups := hits_and_misses(values)) and np.isin(groups[0], (0, 1)).all():
        chance = unseen_chance(np.isfinite(values).sum(), 1 - CONFIDENCE)
        most_low = sd * max(_LEAST_SHARE, 1 - 2 * float(chance))
    if noise == 0:
        return Spread(sd, most_low, sd, 0, float(sd == 0))

    # A wild bootstrap gives each seed's errors a normal weight, which keeps a seed's runs together.
    # Weighting the errors' principal components is the same, at any number of seeds.
    components, sizes, _ = np.linalg.svd(errors / noise, full_matrices=False)
    rng = np.random.default_rng(0)
    resampled = rng.standard_normal((RESAMPLES, len(sizes))) * sizes
    direction = np.abs(effects @ components) / sd if sd else np.eye(len(sizes))[0]
    along, squared = resampled @ direction, np.square(resampled).sum(axis=1)
    # Seeds that happen to agree at the extreme labels would make a large spread look certain, so
    # the noise in its direction is taken to be at least most of that in the average one.
    shortfall = _LEAST_NOISE / scale**2 - np.square(sizes * direction).sum()
    along += np.sqrt(max(shortfall, 0)) * rng.standard_normal(RESAMPLES)
    # The noise is itself estimated. A large spread feels it in one direction, and a small one in
    # all (Greenhouse and Geisser's degrees of freedom).
    for_large, for_small = (
        df / rng.chisquare(df, RESAMPLES) for df in (seeds - 1, (seeds - 1) / sum(sizes**4))
    )

    def deviations(true: float) -> NDArray:
        """How far resampled spreads fall from a ``true`` one, in units of the noise."""
        inflation = (true**2 * for_large + for_small) / (true**2 + 1)
        squares = true**2 + 2 * true * along * np.sqrt(inflation) + squared * inflation
        return np.abs(np.sqrt(squares.clip(0)) - true)

    def excess(true: float) -> float:
        critical = np.partition(deviations(true), _CRITICAL_RANK)[_CRITICAL_RANK]
        return abs(observed - true) - critical

    observed = sd / noise
    furthest = 2 * np.sqrt((squared + along**2) * np.maximum(for_large, for_small)).max()
    low = scipy.optimize.brentq(excess, 0, observed, xtol=1e-4) if excess(0) > 0 else 0
    high = scipy.optimize.brentq(excess, observed, observed + furthest, xtol=1e-4)
    p_value = (1 + np.sum(deviations(0) >= observed)) / (RESAMPLES + 1)
    return Spread(sd, min(low * noise, most_low), high * noise, noise, p_value)
