"""How much commoner given motifs are in each set than in its control."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.scorer import ROUNDING, RULED_OUT, Floats, Integers, Letters, Scorer
from somcore.motifs.enrichment.strata import Flags, Scores, Strata
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparison, Comparisons

SOFTENING = 0.01  # The share of even letters that is mixed into a matrix, so that it has no zeros.
LADDER = 0.5 ** np.arange(1, 11)  # The shares of all sequences that thresholds let through.
COMMONEST = 0.25  # What more of the control than this has is not a site.
FAR_BEHIND = 6.0  # Nats.
SCORES_AT_ONCE = 16_000_000  # Motifs times sequences.


class Counts(NamedTuple):
    """Motifs in one set, as an array for each column.

    Attributes
    ----------
    threshold
        The least score of a site, in bits.
    sequences, control_sequences
        How many of the set's and the control's sequences have a site.
    input_share, control_share, fold
        As in `Shares`.
    evidence
        Minus the log of the p-value, which allows for the choice of threshold.
    """

    threshold: Floats
    sequences: Integers
    control_sequences: Integers
    input_share: Floats
    control_share: Floats
    fold: Floats
    evidence: Floats

    @property
    def p_value(self) -> Floats:
        return np.exp(-self.evidence.clip(0)).clip(statistics.SMALLEST_P)


def site_weights(motif: Motif) -> Floats:
    """The scores to which a threshold applies: the motif's own, if it brings a threshold."""
    if motif.threshold is not None:
        return motif.log_odds()
    return np.log2(4 * (1 - SOFTENING) * motif.matrix + SOFTENING)


def best_scores(
    weights: Sequence[Floats], both_strands: Sequence[bool], letters: Letters, bounds: Integers
) -> Scores:
    """(matrices, sequences): the best window's score, each matrix on one strand or on both."""
    scores = np.empty((len(weights), len(bounds)), np.float32)
    for both in set(both_strands):
        rows = [row for row, each in enumerate(both_strands) if each == both]
        scores[rows] = Scorer(letters, bounds, both).best([weights[row] for row in rows]).scores
    return scores


def count_sites(
    motifs: Sequence[Motif], comparisons: Comparisons, *, fitted_to: Sequence[Flags] = ()
) -> dict[str, Counts]:
    """Count each motif in each set, at its own threshold or else at the best of a few.

    ``fitted_to`` marks the sequences that each motif was found in. They are counted, but give no
    evidence for a set that they belong to.
    """
    parts: dict[str, list[Counts]] = {name: [] for name in comparisons.by_set}
    step = max(SCORES_AT_ONCE // len(comparisons.bounds), 8)
    for first in range(0, len(motifs), step):
        some, seen = motifs[first : first + step], np.array(fitted_to[first : first + step])
        scores = scores_of(some, comparisons)
        for name, comparison in comparisons.by_set.items():
            rows = comparison.rows
            unseen = ~(seen[:, rows] & comparison.strata.in_input) if len(seen) else None
            parts[name].append(_counted(some, scores.take(rows, axis=1), comparison, unseen))
    return {
        name: Counts(*map(np.concatenate, zip(*each, strict=True))) for name, each in parts.items()
    }


def q_values_by_set(p_values: Floats, tests: int) -> Floats:
    """For (sets, motifs) p-values, of which each set's stand for so many ``tests``.

    False discoveries are controlled both within each set and over all. So neither do many random
    sets have a finding between them, nor does one among real sets get off lightly.
    """
    scaled = p_values * tests / p_values.shape[1]
    overall = statistics.q_values(scaled.ravel()).reshape(scaled.shape)
    within = np.array([statistics.q_values(row) for row in scaled])
    return np.maximum(overall, within).clip(p_values).clip(max=1)


def scores_of(motifs: Sequence[Motif], comparisons: Comparisons) -> Scores:
    strands = [motif.both_strands and comparisons.both_strands for motif in motifs]
    weights = list(map(site_weights, motifs))
    return best_scores(weights, strands, comparisons.letters, comparisons.bounds)


def _counted(
    motifs: Sequence[Motif], scores: Scores, comparison: Comparison, unseen: Flags | None
) -> Counts:
    _, strata, distinct, test = comparison
    widths = np.array([len(motif.matrix) for motif in motifs])
    thresholds = np.array([motif.threshold for motif in motifs], float)
    evidence, free = np.empty(len(motifs)), np.isnan(thresholds)
    if free.any():
        thresholds[free], evidence[free] = _over_thresholds(scores[free], widths[free], comparison)
    has_site = scores >= thresholds[:, None].astype(np.float32)
    if unseen is not None and isinstance(test, Strata):
        evidence = test.evidence(has_site[:, distinct], widths, among=unseen[:, distinct])
    elif not free.all():
        evidence[~free] = test.evidence(has_site[~free][:, distinct], widths[~free])
    hits = np.count_nonzero(has_site[:, strata.in_input], axis=1)
    shares = strata.shares(has_site, widths)
    return Counts(thresholds, hits, np.count_nonzero(has_site, axis=1) - hits, *shares, evidence)


def _over_thresholds(
    scores: Scores, widths: Integers, comparison: Comparison
) -> tuple[Scores, Floats]:
    """Each motif's best threshold, and the evidence of all that were tried.

    They let through fixed shares of set and control together, and so do not depend on which
    sequences are the set's. Their p-values are combined by the harmonic mean.
    """
    _, strata, distinct, test = comparison
    scores = scores.take(distinct, axis=1)
    shares = LADDER[COMMONEST + strata.in_input.mean() >= LADDER]
    ranks = np.unique(np.ceil(len(distinct) * shares).astype(np.int64))[::-1]
    tried = np.maximum(np.sort(scores)[:, -ranks] - ROUNDING, RULED_OUT + 1)
    if isinstance(test, Strata):
        hits, evidence = test.hits(scores, tried), np.zeros(tried.shape)
        gains = test.gains(hits, widths)
        # The test is slow, and a threshold that is far behind the best would add nothing.
        matters = gains >= gains.max(axis=1, keepdims=True).clip(max=1)
        matters &= gains > gains.max(axis=1, keepdims=True) - FAR_BEHIND
        factors = test.null_factors(widths)[matters.nonzero()[0]]
        evidence[matters] = statistics.fisher_evidence(hits[matters], test.sizes, factors)
    else:
        evidence = np.transpose([test.evidence(scores >= x[:, None], widths) for x in tried.T])
    best = tried[np.arange(len(tried)), evidence.argmax(axis=1)]
    return best, np.logaddexp.reduce(evidence, axis=1) - np.log(len(ranks))
