"""From rough matrices to those whose sites best tell the input from the control.

Each round takes every sequence's best window, sets the threshold that separates best, and counts a
new matrix from the input's windows above it. Many matrices share each pass over the letters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.enrichment.contrast import Contrast, letter_counts, letters_at
from somcore.motifs.enrichment.scorer import Floats, Integers

LOOK = 12  # How far past its ends a motif looks for more columns.
PSEUDO_SITES, PSEUDO_SHARE = 2.0, 0.01  # The composition is added to each column by this much.
AROUND_PSEUDO_LETTERS = 50  # And by this much to the letters around the sites.
# A column is part of a motif if its letters differ from those around the sites by this many nats:
# in all, which chance gives one column in twenty, and for each site.
COLUMN_COST, COLUMN_COST_PER_SITE = 4.0, 0.03
OVERFIT = 1.5  # Nats. What a column's three free numbers gain by chance, as in Akaike's criterion.


@dataclass(frozen=True, eq=False)
class Counted:
    """A matrix, its threshold, and the best window of each sequence that reaches it.

    ``gain`` is the log likelihood ratio of those sequences' shares of the input and the control,
    less `OVERFIT` for each column.
    """

    matrix: Floats
    threshold: float
    gain: float
    codes: Integers

    @property
    def width(self) -> int:
        return len(self.matrix)


def count(contrast: Contrast, matrices: Sequence[Floats]) -> list[Counted]:
    best = contrast.best(matrices)
    widths = [len(matrix) for matrix in matrices]
    thresholds, gains = contrast.cuts(best.scores, widths)
    gains -= OVERFIT * np.array(widths)
    passing = best.scores >= thresholds[:, None]
    codes = np.split(best.codes(passing), passing.sum(axis=1).cumsum()[:-1])
    return list(map(Counted, matrices, thresholds.tolist(), gains.tolist(), codes))


def polish(
    contrast: Contrast, starts: Sequence[Counted], widths: range, rounds: int
) -> list[Counted]:
    """The best round of each. The start itself does not count, as it may be a mere word."""
    history = [list(starts)]
    for _ in range(rounds):
        history.append(count(contrast, [recount(contrast, each, widths) for each in history[-1]]))
    return [max(tried, key=lambda each: each.gain) for tried in zip(*history[1:], strict=True)]


def recount(contrast: Contrast, motif: Counted, widths: range) -> Floats:
    """The matrix of the motif's sites in the input, over the columns that set them apart."""
    codes = motif.codes[motif.codes < 2 * contrast.boundary]
    return framed(
        letter_counts(letters_at(contrast.letters, codes, motif.width, LOOK)), contrast, widths
    )


def matrix_of(contrast: Contrast, codes: Integers, width: int) -> Floats:
    return _frequencies(letter_counts(letters_at(contrast.letters, codes, width)), contrast)


def framed(counts: Floats, contrast: Contrast, widths: range) -> Floats:
    """The best stretch of allowed width in the counts of some sites and `LOOK` more columns."""
    around = counts[: LOOK // 2].sum(axis=0) + counts[-LOOK // 2 :].sum(axis=0)
    around = around + AROUND_PSEUDO_LETTERS * contrast.composition
    sites = counts.sum(axis=1)
    expected = np.outer(sites, around / around.sum())
    information = (counts * np.log((counts + 1e-9) / (expected + 1e-9))).sum(axis=1)
    worth = np.append(0, (information - COLUMN_COST - COLUMN_COST_PER_SITE * sites.max()).cumsum())
    ends = np.arange(len(counts))[:, None] + np.array(widths)
    totals = np.where(ends < len(worth), worth.take(ends, mode="clip") - worth[:-1, None], -np.inf)
    first, choice = divmod(int(totals.argmax()), len(widths))
    return _frequencies(counts[first : first + widths[choice]], contrast)


def _frequencies(counts: Floats, contrast: Contrast) -> Floats:
    sites = counts.sum(axis=1, keepdims=True)
    pseudo = PSEUDO_SITES + PSEUDO_SHARE * sites
    return (counts + pseudo * contrast.composition) / (sites + pseudo)


def distinct(contrast: Contrast, motifs: Sequence[Counted], number: int) -> list[Counted]:
    """The best motif, then the best by the sites that overlap none of the first's, and so on."""
    codes = np.concatenate([motif.codes for motif in motifs])
    edges = np.cumsum([0, *(len(motif.codes) for motif in motifs)])
    widths = np.array([motif.width for motif in motifs])
    factors = np.array([contrast.null_factor(width) for width in widths.tolist()])
    taken, chosen = np.zeros(len(contrast.letters), bool), list[int]()
    hits = np.empty((2, len(motifs)), np.int64)
    for _ in range(min(number, len(motifs))):
        _count_free(codes, edges, widths, taken, contrast.boundary, hits)
        gains = contrast.gains(hits[0], hits[1], factors) - OVERFIT * widths
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        best = motifs[chosen[-1]]
        taken[(best.codes >> 1)[:, None] + np.arange(-LOOK // 4, best.width + LOOK // 4)] = True
    return [motifs[index] for index in chosen]


@kernel("void(i8[::1], i8[::1], i8[::1], b1[::1], i8, i8[:, ::1])")
def _count_free(codes: Any, edges: Any, widths: Any, taken: Any, boundary: int, hits: Any) -> None:
    """Each motif's sites, in the input and in the control, whose middles are not ``taken``."""
    for motif in range(len(widths)):
        free = in_control = 0
        for site in range(edges[motif], edges[motif + 1]):
            middle = (codes[np.uint64(site)] >> 1) + widths[motif] // 2
            is_free = not taken[np.uint64(middle)]
            free += is_free
            in_control += is_free & (middle >= boundary)
        hits[0, motif], hits[1, motif] = free - in_control, in_control
