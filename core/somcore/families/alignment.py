"""Dissimilarities from the local alignment of every pair of sequences (Smith, Waterman, Gotoh)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.errors import Refused
from somcore.families.substitutions import blosum62
from somcore.formats.dissimilarities import MAX_ITEMS
from somcore.jit import kernel
from somcore.sequences import PROTEIN, encode
from somcore.simd import LANES, aligned, inline, load, minimum, splat, store

MAX_LETTERS = 3_000_000  # The work is half their square.
MAX_LENGTH = 50_000


class Scoring(NamedTuple):
    """A gap of n letters costs ``first_gap + (n - 1) * further_gap``."""

    substitutions: NDArray[np.float32]
    first_gap: int
    further_gap: int


def scoring_for(letters: str) -> Scoring:
    """BLOSUM62 with gaps 11 + n for protein; otherwise 2, -3 and gaps 5 + 2n."""
    if letters == PROTEIN:
        return Scoring(blosum62().astype(np.float32), 12, 1)
    return Scoring(5 * np.eye(len(letters), dtype=np.float32) - 3, 7, 2)


def squared_dissimilarities(sequences: Sequence[str], letters: str) -> NDArray[np.float64]:
    """Align every pair of sequences, and give s_ii + s_jj - 2 s_ij of their local scores s.

    Parameters
    ----------
    sequences
        Unaligned.
    letters
        Their alphabet. Proteins are scored with BLOSUM62, and others by identity.

    Returns
    -------
    numpy.ndarray
        (sequences, sequences).

    Examples
    --------
    >>> from somcore import squared_dissimilarities
    >>> squared_dissimilarities(["ACGTACGT", "ACGTACGA"], "ACGT").tolist()
    [[0.0, 4.0], [4.0, 0.0]]
    """
    scores = alignment_scores(sequences, letters)
    self_scores = scores.diagonal()
    return np.add.outer(self_scores, self_scores, dtype=np.float64) - 2 * scores


def alignment_scores(sequences: Sequence[str], letters: str) -> NDArray[np.float32]:
    """The best local alignment score of each pair. A letter outside ``letters`` scores 0."""
    lengths = np.array([len(text) for text in sequences])
    for size, limit, what in [
        (len(lengths), MAX_ITEMS, "sequences"),
        (lengths.sum(), MAX_LETTERS, "letters in all"),
        (lengths.max(), MAX_LENGTH, "letters in one sequence"),
    ]:
        if size > limit:
            raise Refused(f"aligning all pairs takes up to {limit:,} {what}, not {size:,}")
    substitutions, first_gap, further_gap = scoring_for(letters)
    costs = np.pad(-substitutions, (0, 1))
    order = np.argsort(lengths, kind="stable")  # A batch is padded to its longest.
    text = encode("".join(sequences[item] for item in order), letters)
    starts = np.concatenate([[0], lengths[order].cumsum()], dtype=np.int64)
    scores = np.zeros((len(order), len(order)), np.float32)
    for first in range(0, len(order), LANES):
        _align_batch(text, starts, first, costs, first_gap, further_gap, scores)
    back = order.argsort()
    return np.maximum(scores, scores.T)[np.ix_(back, back)]


@inline
def _step(
    corner: Any, cost: Any, down: Any, across: Any, first_gap: float, further_gap: float
) -> tuple[Any, Any, Any]:
    """A cell's cost, and those of the gaps that leave it downwards and across."""
    cell = minimum(minimum(corner + cost, down), splat(0))
    # A gap across and then down costs the same as down and then across, so none need open after
    # one across. That keeps the chain of dependent steps along a row short.
    opened = cell + first_gap
    return (
        minimum(cell, across),
        minimum(down + further_gap, opened),
        minimum(across + further_gap, opened),
    )


@kernel("void(u1[::1], i8[::1], i8, f4[:, ::1], f4, f4, f4[:, ::1])")
def _align_batch(
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    first: int,
    costs: NDArray[np.float32],
    first_gap: float,
    further_gap: float,
    scores: NDArray[np.float32],
) -> None:
    """Score the subjects from ``first`` on, one to a lane, against every sequence up to the last.

    Scores are negated into costs, and are whole numbers, which float32 holds exactly. Rows are
    the subjects' positions, taken two at a time, so that neither waits on its own last step.
    """
    last = min(first + LANES, len(starts) - 1)
    longest, row = starts[last] - starts[last - 1], len(costs) * LANES
    profile = aligned((longest + 1) * row)  # [position, query's letter, lane]; padding costs 0.
    profile[:] = 0
    for subject in range(first, last):
        for position, letter in enumerate(text[starts[subject] : starts[subject + 1]]):
            for other in range(len(costs)):
                profile[position * row + other * LANES + subject - first] = costs[other, letter]

    above, downward, lanes = aligned(longest * LANES), aligned(longest * LANES), aligned(LANES)
    for query in range(last):
        letters = text[starts[query] : starts[query + 1]]
        above[:] = 0
        downward[:] = 0
        best = splat(0)
        for position in range(0, longest, 2):
            corner = upper = upper_gap = lower_gap = splat(0)
            column = 0
            for letter in letters:
                at = position * row + np.int64(letter) * LANES
                left, down = upper, load(downward, column)
                upper, down, upper_gap = _step(
                    corner, load(profile, at), down, upper_gap, first_gap, further_gap
                )
                lower, down, lower_gap = _step(
                    left, load(profile, at + row), down, lower_gap, first_gap, further_gap
                )
                best = minimum(best, minimum(upper, lower))
                corner = load(above, column)
                store(above, column, lower)
                store(downward, column, down)
                column += LANES
        store(lanes, 0, best)
        for subject in range(first, last):
            scores[query, subject] = -lanes[subject - first]
