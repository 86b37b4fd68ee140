"""How much commoner given motifs are in each set than in its control."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import Stretches
from somcore.motifs.enrichment.scorer import Floats, Scorer
from somcore.motifs.enrichment.strata import Scores
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparison, Comparisons

SOFTENING = 0.01  # The share of even letters that is mixed into a matrix, so that it has no zeros.
SCORES_AT_ONCE = 16_000_000  # Motifs times sequences.

SHARES = ["input_share", "control_share", "fold"]  # As in `Shares`.
COUNT = [
    ("threshold", float),  # The least score of a site, in bits.
    ("sequences", int),  # How many of the set's have a site,
    ("control_sequences", int),  # and how many of the control's.
    *((share, float) for share in SHARES),
    ("evidence", float),  # Minus the log of the p-value, which allows for the choice of threshold.
    ("p_value", float),
    ("q_value", float),
]
Counts = NDArray[Any]  # A `COUNT` for each set and motif.


def count_sites(motifs: Sequence[Motif], comparisons: Comparisons) -> Counts:
    """Count each motif in each set, at its own threshold or else at the best of a few.

    The p-values and q-values are left to `judge`.
    """
    counts = np.zeros((len(comparisons.by_set), len(motifs)), COUNT)
    step = max(SCORES_AT_ONCE // len(comparisons.stretches.bounds), 8)
    for some in (slice(first, first + step) for first in range(0, len(motifs), step)):
        scores = scores_of(motifs[some], comparisons.stretches, comparisons.both_strands)
        for row, each in zip(counts, comparisons.by_set.values(), strict=True):
            _count(row[some], motifs[some], scores.take(each.rows, axis=1), each)
    return counts


def judge(counts: Counts, tests: int) -> None:
    """Fill in the p-values and q-values, if each set's motifs stand for so many ``tests``.

    False discoveries are controlled both within each set and over all. So neither do many random
    sets have a finding between them, nor does one among real sets get off lightly.
    """
    # These are not cut off at 1, since all those that were would count as discoveries together.
    p_values = np.exp(-counts["evidence"]).clip(statistics.SMALLEST_P)
    scaled = p_values * tests / p_values.shape[1]
    overall = statistics.q_values(scaled.ravel()).reshape(scaled.shape)
    within = np.array([statistics.q_values(row) for row in scaled])
    counts["p_value"] = p_values.clip(max=1)
    counts["q_value"] = np.max([overall, within, p_values], axis=0).clip(max=1)


def site_weights(motif: Motif) -> Floats:
    """The scores to which a threshold applies: the motif's own, if it brings a threshold."""
    if motif.threshold is not None:
        return motif.log_odds()
    return np.log2(4 * (1 - SOFTENING) * motif.matrix + SOFTENING)


def scores_of(
    motifs: Sequence[Motif],
    stretches: Stretches,
    both_strands: bool = True,
    *,
    weights: Callable[[Motif], Floats] = site_weights,
) -> Scores:
    """(motifs, sequences): the best window's score, on the strands that the motif is sought on."""
    scores = np.empty((len(motifs), len(stretches.bounds)), np.float32)
    strands = [both_strands and motif.both_strands for motif in motifs]
    for both in set(strands):
        rows = [row for row, each in enumerate(strands) if each == both]
        scores[rows] = Scorer(*stretches, both).best([weights(motifs[row]) for row in rows]).scores
    return scores


def _count(counts: Counts, motifs: Sequence[Motif], scores: Scores, comparison: Comparison) -> None:
    """Fill in one set's ``counts``, from the ``scores`` of its comparison's rows."""
    _, strata, distinct, test = comparison
    thresholds, evidence = counts["threshold"], counts["evidence"]
    widths = np.array([len(motif.matrix) for motif in motifs])
    thresholds[:] = [motif.threshold for motif in motifs]
    if (free := np.isnan(thresholds)).any():
        tested = scores[free].take(distinct, axis=1)
        thresholds[free], evidence[free] = test.enrichment(tested, widths[free])
    has_site = scores >= thresholds[:, None].astype(np.float32)
    if not free.all():
        evidence[~free] = test.evidence(has_site[~free][:, distinct], widths[~free])
    counts["sequences"] = np.count_nonzero(has_site[:, strata.in_input], axis=1)
    counts["control_sequences"] = np.count_nonzero(has_site, axis=1) - counts["sequences"]
    counts["input_share"], counts["control_share"], counts["fold"] = strata.shares(has_site, widths)
