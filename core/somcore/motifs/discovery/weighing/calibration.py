"""From the bound on a motif's Bayes factor to a p-value for the whole search.

The bound averages over all motifs, so one over it is a p-value, but a needlessly cautious one. In
sequences without a motif the best bound that a search finds follows a Gumbel distribution.
experiments/fit_null.py fits it.
"""

import math

from somcore.motifs.discovery.corpus import Corpus

LOCATION, SCALE = -11.5, 1.9


def terms(count: float, length: float) -> tuple[float, ...]:
    """What the location is a weighted sum of, for ``count`` sequences of a mean ``length``."""
    return 1.0, math.log(count), math.log(length)


def calibrated(bound: float, corpus: Corpus) -> float:
    """Minus the log of the p-value: the Gumbel's, or far out in its tail the bound's own."""
    excess = (bound - LOCATION) / SCALE
    if excess > 30:
        return float(bound)
    return max(float(bound), -math.log(-math.expm1(-math.exp(min(-excess, 3)))))
