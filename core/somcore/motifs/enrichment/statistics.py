"""Tests on counts of sequences. Their "evidence" is always minus the natural log of a p-value."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc, log_ndtr, xlogy

from somcore.motifs.enrichment.scorer import Floats

SIGNIFICANT = 0.05
SMALLEST_P = 1e-300
NEWTON_STEPS = 30


def p_value(evidence: float) -> float:
    """The p-value whose negative logarithm is ``evidence``, within `SMALLEST_P` and 1."""
    return max(math.exp(-max(evidence, 0)), SMALLEST_P)


def scaled_share(share: ArrayLike, factor: ArrayLike) -> Floats:
    """The share of sequences with a site, were there ``factor`` times as many scattered sites."""
    return 1 - (1 - np.asarray(share, float)) ** factor


def separation(hits: Floats, size: float, control_hits: Floats, control_size: float) -> Floats:
    """The log likelihood ratio of two shares against one; negative if the control's is larger."""

    def fit(count: Floats, total: float) -> Floats:
        share = np.minimum(np.maximum(count / total, 1e-12), 1 - 1e-12)
        return count * np.log(share) + (total - count) * np.log1p(-share)

    apart = fit(hits, size) + fit(control_hits, control_size)
    gain = apart - fit(hits + control_hits, size + control_size)
    return np.where(hits * control_size > control_hits * size, gain, -gain)


def fisher_evidence(hits: Floats, sizes: ArrayLike, factors: Floats) -> Floats:
    """Fisher's one-sided test, over strata, for each of (tests, 2, strata) numbers of ``hits``.

    ``sizes`` is (2, strata): the input's sequences, then the control's. Under the null hypothesis
    an input sequence has the test's ``factors`` times a control sequence's sites. The input's hits
    are then a sum of noncentral hypergeometric counts, whose tail is taken from the double
    saddlepoint approximation with a continuity correction (Skovgaard 1987).
    """
    size, control_size = np.asarray(sizes, float)
    both = hits.sum(axis=1)
    fewest, most = np.maximum(both - control_size, 0), np.minimum(both, size)
    free = most > fewest  # In the other strata, the totals settle the count.
    room, observed = ((count - fewest).sum(axis=1) for count in (most, hits[:, 0]))
    share = (hits[:, 1] + 0.5) / (control_size + 1)
    growth = np.minimum(-factors[:, None] * np.log1p(-share), 15)
    null = np.log(np.expm1(growth) * (1 - share) / share)

    def tables(log_odds: Floats) -> Floats:
        """(4, tests, strata): the tables that have these odds ratios and the observed totals."""
        odds = np.exp(log_odds.clip(-18, 18))
        linear = control_size - both + odds * (size + both)
        root = np.sqrt(np.maximum(linear**2 + 4 * (1 - odds) * odds * size * both, 0))
        ours = 2 * odds * size * both / np.maximum(linear + root, 1e-300)
        cells = [ours, size - ours, both - ours, control_size - both + ours]
        return np.where(free, np.maximum(cells, 1e-12), 1)

    def variance(cells: Floats) -> Floats:
        return (free / (1 / cells).sum(axis=0)).sum(axis=1) + 1e-300

    def margins_variance(cells: Floats) -> Floats:
        return (1 / (1 / cells[::2] + 1 / cells[1::2])).sum(axis=0)

    target, shift = (observed - 0.5).clip(0.25, room - 0.25), np.zeros(len(hits))
    for _ in range(NEWTON_STEPS):
        fitted = tables(null + shift[:, None])
        step = (target - (free * (fitted[0] - fewest)).sum(axis=1)) / variance(fitted)
        if (np.abs(step[observed > 0]) < 1e-6).all():
            break
        shift += (observed > 0) * step.clip(-1.5, 1.5)
    expected = tables(null)
    deviance = 2 * xlogy(fitted, fitted / expected).sum(axis=(0, 2))
    root = np.sign(shift) * np.sqrt(np.maximum(deviance, 0))
    stretch = np.sqrt(margins_variance(fitted) / margins_variance(expected)).prod(axis=1)
    score = 2 * np.sinh(shift / 2) * np.sqrt(variance(fitted)) * stretch
    far = np.abs(root) > 0.05  # At the centre, the correction is a ratio of two zeros.
    root[far] += np.log(score[far] / root[far]) / root[far]
    return np.where(observed > 0, -log_ndtr(-root), 0.0)


def binomial_p_value(hits: int, size: int, chance: float) -> float:
    """The probability of at least ``hits`` in ``size`` trials."""
    return max(float(bdtrc(hits - 1, size, chance)), SMALLEST_P)


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(
        p_values[order] * len(order) / (len(order) - np.arange(len(order)))
    )
    return adjusted
