"""P-values for a whole search, which has tried a great many motifs and kept the best.

A search is summed up by the statistic of its best motif. In sequences without a motif, that follows
a Gumbel distribution whose location depends on their size. So every sequence helps to find a motif,
and every sequence counts in its test.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.kmers import GAP

LEAST_EVIDENCE = -math.log(SIGNIFICANT)
PSEUDO_SITES, PSEUDO_SHARE = 2.0, 0.01  # The background is added to each column by this much.
# In nats. The second way to be significant against a control gets a twentieth of the error rate;
# and its count pays for the choice among the input's true patterns and their thresholds.
DOUBT, CHOICE = math.log(20), 9.0
# The stronger a pattern is alone, the fewer are its rivals: so much evidence saves a nat of that.
EVIDENCE_A_NAT, LEAST_CHOICE = 15.0, 5.0
SLIGHT = 6.0  # With less evidence from its count, a real pattern is put down to the control.
TRIES = 2  # Later picks and the second way are tested too, so a count's p-value is about doubled.
CONFIDENCE_BINS, LEAST_CONFIDENCE = 8, 0.001


class Gumbel(NamedTuple):
    """A distribution whose ``location`` is given as the weights of some terms."""

    scale: float
    location: tuple[float, ...]

    def evidence(self, statistic: float, terms: Sequence[float]) -> float:
        """Minus the log of the chance of so high a statistic."""
        excess = float(statistic - np.dot(self.location, terms)) / self.scale
        # Beyond these limits, the p-value is 1 or exp(-excess) to within rounding.
        return excess if excess > 30 else -math.log(-math.expm1(-math.exp(min(-excess, 3))))


# Of the best statistic in sequences without a motif, as experiments/fit_null.py fits them.
BOUND_NULL = Gumbel(1.97, (0.38, -4.83, -0.03))
COUNT_NULL = Gumbel(2.65, (8.18, -0.16, -0.17, 1.56, -12.58))


class Count(NamedTuple):
    """A motif's best threshold, and the evidence of Fisher's test, as if it alone were tried."""

    weights: Floats
    threshold: float
    evidence: float


def estimated(counts: Floats, background: Floats) -> Floats:
    """Frequencies without zeros, from (width, 4) counts of letters."""
    totals = counts.sum(axis=1, keepdims=True)
    pseudo = PSEUDO_SITES + PSEUDO_SHARE * totals
    return (counts + pseudo * background) / (totals + pseudo)


def count(contrast: Contrast, motifs: Sequence[Windows]) -> list[Count]:
    """Count the sequences with a site, each judged by the matrix of the other sequences' sites.

    Otherwise a matrix of a few sites would find those again, whatever they were.
    """
    totals = [motif.counts(contrast.letters) for motif in motifs]
    weights = [contrast.weights(estimated(each, contrast.background)) for each in totals]
    best, widths = contrast.scorer.best(weights), [motif.width for motif in motifs]
    for number, (motif, total) in enumerate(zip(motifs, totals, strict=True)):
        homes = motif.rows(contrast.bounds[: contrast.size])
        rows, firsts, which = np.unique(homes, return_index=True, return_inverse=True)
        judged = Windows.certain(best.codes(number, rows), motif.width).read(contrast.letters)
        counted = motif.read(contrast.letters)
        # By sequence and column: how many of its sites have the judged letter, and any letter.
        matches = np.array([counted == judged[which], counted != GAP])
        own = np.add.reduceat(motif.weights[:, None] * matches, firsts, axis=1)
        judged %= GAP  # Where no window fits, the score stays at its floor.
        agreeing, others = total[np.arange(motif.width), judged] - own[0], total.sum(1) - own[1]
        pseudo = PSEUDO_SITES + PSEUDO_SHARE * others
        odds = (agreeing.clip(0) / contrast.background[judged] + pseudo) / (others + pseudo)
        # Never a higher score, which would lift it over the control's copies of the same word.
        best.scores[number, rows] = np.minimum(np.log(odds).sum(axis=1), best.scores[number, rows])
    thresholds = contrast.cuts(best.scores, widths).thresholds
    has_site = best.scores >= thresholds[:, None]
    evidence = contrast.strata.evidence(has_site, widths) * _is_commoner(has_site, contrast)
    return list(map(Count, weights, thresholds.tolist(), evidence.tolist()))


def _is_commoner(has_site: NDArray[np.bool_], contrast: Contrast) -> NDArray[np.bool_]:
    """For each motif, whether the input as it is has more of it, by sequence or else by letter.

    Like sequences alone can mislead: in an input that is rich in U, those with the control's GC
    content have more runs of C, although the input as a whole has fewer.
    """
    ours, theirs = (x.mean(axis=1) for x in np.split(has_site, [contrast.size], axis=1))
    lengths = np.split(np.diff(contrast.bounds), [contrast.size])
    return ours > theirs * min(lengths[0].mean() / lengths[1].mean(), 1)


def of_count(fisher: float, contrast: Contrast) -> float:
    """Minus the log p-value of a search whose best motif has this `Count.evidence`."""
    return COUNT_NULL.evidence(fisher - COUNT_NULL.scale * math.log(TRIES), count_terms(contrast))


def of_bound(bound: float, sequences: int, bases: int) -> float:
    """Minus the log p-value of a search whose best motif has this bound on its Bayes factor.

    The Bayes factor averages over all motifs, so one over it is a p-value too. That is the smaller
    one far out in the tail.
    """
    return max(bound, BOUND_NULL.evidence(bound, bound_terms(sequences, bases)))


def against_control(alone: float, counted: Count, contrast: Contrast) -> tuple[float, bool]:
    """Minus the log p-value; and whether the pattern is real, but not commoner than in the control.

    A motif is a finding by its count; or by a lower one, if ``alone`` it is beyond doubt.
    """
    fisher, choice = counted.evidence, max(CHOICE - alone / EVIDENCE_A_NAT, LEAST_CHOICE)
    evidence = max(of_count(fisher, contrast), min(alone - DOUBT, fisher - choice))
    return evidence, alone > LEAST_EVIDENCE and fisher < SLIGHT


def sites(weights: Floats, threshold: float, contrast: Contrast, corpus: Corpus) -> Windows:
    """Those in all records, each weighted by the input's excess of such scores over the control."""
    codes, scores = corpus.whole_scorer.sites(weights, threshold)
    if not len(codes):
        return Windows.certain(codes, len(weights))
    edges = np.sort(scores)[len(scores) * np.arange(1, CONFIDENCE_BINS) // CONFIDENCE_BINS]
    sampled, sampled_scores = contrast.scorer.sites(weights, threshold)
    strata, rows = contrast.strata, Windows.certain(sampled, len(weights)).rows(contrast.bounds)
    cells = edges.searchsorted(sampled_scores, "right") + CONFIDENCE_BINS * (rows >= contrast.size)
    counts = np.bincount(cells, strata.sequence_weights[rows], 2 * CONFIDENCE_BINS).reshape(2, -1)
    in_input, in_control = (counts + 0.5) / strata.effective_sizes[:, None]
    excess = (1 - strata.length_ratios([len(weights)]) * in_control / in_input) * (counts[0] > 0)
    chances = np.maximum.accumulate(excess).clip(LEAST_CONFIDENCE)
    return Windows(codes, chances[edges.searchsorted(scores, "right")], len(weights))


def count_terms(contrast: Contrast) -> tuple[float, ...]:
    """What the location of the best count is a weighted sum of."""
    size, control_size = np.maximum(contrast.strata.effective_sizes, 1)
    length = contrast.strata.features[: contrast.size, 2].mean()
    terms = math.log(size), math.log(length + 1), math.log1p(control_size / size)
    return 1.0, *terms, math.log(contrast.strata.allowance)


def bound_terms(sequences: int, bases: int) -> tuple[float, ...]:
    """What the location of the best bound is a weighted sum of."""
    return 1.0, math.log(sequences), math.log(max(bases / sequences, 1))
