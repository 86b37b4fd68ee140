"""From the bound on a motif's Bayes factor to a p-value for the whole search.

The Bayes factor averages over all motifs, so one over it is a p-value, but a needlessly cautious
one. In sequences without a motif, the best bound that a search finds follows a Gumbel distribution,
which lies lower the more sequences there are. experiments/fit_null.py fits it.
"""

import math

import numpy as np

from somcore.motifs.discovery.corpus import Corpus

SCALE = 1.97
LOCATION = (0.38, -4.83, -0.03)  # The weights of `terms`.


def terms(count: float, length: float) -> tuple[float, ...]:
    """What the location is a weighted sum of, for ``count`` sequences of a mean ``length``."""
    return 1.0, math.log(count), math.log(length)


def calibrated(bound: float, corpus: Corpus) -> float:
    """Minus the log of the p-value: the Gumbel's, or far out in its tail the bound's own."""
    count = max(int(np.count_nonzero(corpus.segments[:, 2])), 1)
    excess = (bound - np.dot(LOCATION, terms(count, max(corpus.bases / count, 1)))) / SCALE
    # Beyond these limits, the p-value is 1 or exp(-excess) to within rounding.
    tail = excess if excess > 30 else -math.log(-math.expm1(-math.exp(min(-excess, 3))))
    return float(max(bound, tail))
