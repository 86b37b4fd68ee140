"""Tests on counts of sequences. SciPy has most of them, but takes longer to import than to run."""

import math

import numpy as np
from numpy.typing import ArrayLike

from somcore.motifs.enrichment.scorer import Floats

SMALLEST_P = 1e-300


def p_value(evidence: float) -> float:
    """The p-value whose negative logarithm is ``evidence``, within `SMALLEST_P` and 1."""
    return max(math.exp(-max(evidence, 0)), SMALLEST_P)


def scaled_share(share: ArrayLike, factor: ArrayLike) -> Floats:
    """The share of sequences with a site, were there ``factor`` times as many scattered sites."""
    return 1 - (1 - np.asarray(share, float)) ** factor


def separation(hits: Floats, size: int, control_hits: Floats, control_size: int) -> Floats:
    """The log likelihood ratio of two shares against one; negative if the control's is larger."""

    def fit(count: Floats, total: int) -> Floats:
        share = np.minimum(np.maximum(count / total, 1e-12), 1 - 1e-12)
        return count * np.log(share) + (total - count) * np.log1p(-share)

    apart = fit(hits, size) + fit(control_hits, control_size)
    gain = apart - fit(hits + control_hits, size + control_size)
    return np.where(hits * control_size > control_hits * size, gain, -gain)


def fisher_evidence(
    hits: int, size: int, control_hits: int, control_size: int, factor: float = 1.0
) -> float:
    """Minus the log p-value of Fisher's one-sided exact test.

    Under the null hypothesis an input sequence has ``factor`` times a control sequence's sites,
    which makes the distribution Fisher's noncentral hypergeometric.
    """
    both = hits + control_hits
    share = (control_hits + 0.5) / (control_size + 1)
    log_odds = math.log(math.expm1(min(-factor * math.log1p(-share), 700)) * (1 - share) / share)
    counts = np.arange(max(both - control_size, 0), min(both, size), dtype=float)
    steps = (size - counts) * (both - counts) / ((counts + 1) * (control_size - both + counts + 1))
    return _upper_tail(np.log(steps) + log_odds, hits - max(both - control_size, 0))


def binomial_evidence(hits: int, size: int, chance: float) -> float:
    """Minus the log probability of at least ``hits`` in ``size`` trials."""
    if chance >= 1:
        return 0.0
    counts = np.arange(size)
    return _upper_tail(np.log((size - counts) / (counts + 1) * chance / (1 - chance)), hits)


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(
        p_values[order] * len(order) / (len(order) - np.arange(len(order)))
    )
    return adjusted


def _upper_tail(log_steps: Floats, first: int) -> float:
    """Minus the log of a distribution's mass from ``first`` on, given its successive log ratios."""
    log_masses = np.append(0, log_steps.cumsum())
    return max(_log_sum(log_masses) - _log_sum(log_masses[first:]), 0.0)


def _log_sum(logs: Floats) -> float:
    return float(logs.max() + math.log(np.exp(logs - logs.max()).sum()))
