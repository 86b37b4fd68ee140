"""How predictable each letter is without any motif.

Promoters are far from uniform, and whatever the background fails to predict looks like a motif.
So a Markov chain is corrected for the local composition, and then for tandem repeats.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel
from somcore.motifs.kmers import GAP

Letters = NDArray[np.uint8]

ORDER = 2  # A higher one learns the motif itself.
SHRINKAGE = 500.0  # Each order counts the next lower one as this many observations.
REACH = 200  # Local composition is counted this far to each side,
LOCAL_SHRINKAGE = 200.0  # with the overall one as this many further letters.
PERIODS = 6
REPEAT_START = 0.003 / 2 ** np.arange(1, PERIODS + 1)  # At each letter, for each period.
REPEAT_END = 0.1
FIDELITY = 0.92  # How often a repeat copies a letter correctly.


def log_probabilities(
    letters: Letters, training: Letters, both_strands: bool
) -> NDArray[np.float32]:
    """Each letter's log probability, as the mean of reading forwards and backwards.

    ``training`` must include ``letters``: each letter's own count is taken out again.
    """
    forward = _count_words(training, ORDER + 1)
    backward = _count_words(_other_strand(training), ORDER + 1)
    if both_strands:
        forward = backward = forward + backward
    total = _predict(letters, forward)
    total += _predict(_other_strand(letters), backward)[::-1]
    total /= 2
    return total


def _other_strand(letters: Letters) -> Letters:
    return np.array([3, 2, 1, 0, GAP], np.uint8)[letters[::-1]]


def _predict(letters: Letters, counts: NDArray[np.float64]) -> NDArray[np.float32]:
    chances = _markov(letters, counts)
    _allow_repeats(letters, chances)
    return np.log(chances, out=chances)


@kernel("f8[:, ::1](u1[::1], i8)")
def _count_words(letters: Any, longest: int) -> Any:
    """Row n counts the words of n + 1 letters, each at its value in base 4."""
    counts = np.zeros((longest, 4**longest))
    word = run = 0
    for letter in letters:
        word = (word << 2 | letter & 3) & (counts.shape[1] - 1)
        run = 0 if letter == GAP else run + 1
        for order in range(min(run, longest)):
            counts[order, word & ((4 << 2 * order) - 1)] += 1
    return counts


@kernel("f4[::1](u1[::1], f8[:, ::1])")
def _markov(letters: Any, counts: Any) -> Any:
    chances = np.ones(len(letters), np.float32)
    overall, row, nearby = np.empty(4), np.empty(4), np.zeros(GAP + 1)
    known = counts[0, 0] + counts[0, 1] + counts[0, 2] + counts[0, 3]
    for other in range(4):
        overall[other] = (counts[0, other] + 1) / (known + 4)
    word = run = left = right = 0
    for position, letter in enumerate(letters):
        if letter == GAP:
            run = 0
            continue
        if run == 0:
            left = right = position
            nearby[:] = 0
        while right <= position + REACH and letters[right] != GAP:
            nearby[letters[right]] += 1
            right += 1
        if left < position - REACH:
            nearby[letters[left]] -= 1
            left += 1

        for other in range(4):
            row[other] = overall[other]
        for order in range(1, min(run + 1, len(counts))):
            context = (word << 2) & ((4 << 2 * order) - 1)
            total = 0.0
            for other in range(4):
                seen = max(counts[order, context + other] - (other == letter), 0)
                row[other] = seen + SHRINKAGE * row[other]
                total += row[other]
            for other in range(4):
                row[other] /= total
        total = 0.0
        for other in range(4):
            row[other] *= (nearby[other] - (other == letter)) / overall[other] + LOCAL_SHRINKAGE
            total += row[other]
        chances[position] = row[letter] / total
        word, run = (word << 2 | letter) & (counts.shape[1] - 1), run + 1
    return chances


@kernel("void(u1[::1], f4[::1])")
def _allow_repeats(letters: Any, chances: Any) -> None:
    """Filter with a hidden Markov model whose state p copies the letter p + 1 places back."""
    repeating = np.zeros(PERIODS)
    plain, run = 1.0, 0
    for position, letter in enumerate(letters):
        if letter == GAP:
            plain, run = 1.0, 0
            repeating[:] = 0
            continue
        staying, total = 1.0, 0.0
        for period in range(min(run, PERIODS)):
            state = repeating[period] * (1 - REPEAT_END) + plain * REPEAT_START[period]
            staying -= state
            copied = letter == letters[position - period - 1]
            repeating[period] = state * (FIDELITY if copied else (1 - FIDELITY) / 3)
            total += repeating[period]
        plain = staying * chances[position]
        total += plain
        plain /= total
        for period in range(PERIODS):
            repeating[period] /= total
        chances[position], run = total, run + 1
