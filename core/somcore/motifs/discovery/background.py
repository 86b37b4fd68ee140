"""How predictable each letter is without any motif.

Promoters are far from uniform, and whatever the background fails to predict looks like a motif.
So a Markov chain is corrected for the local composition.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters, Scorer
from somcore.motifs.kmers import GAP

HIDDEN = 1000.0  # As a letter's log probability, this rules out every site that covers it.
ORDER = 2  # A higher one learns the motif itself.
SHRINKAGE = 500.0  # Each order counts the next lower one as this many observations.
REACH = 200  # Local composition is counted this far to each side,
LOCAL_SHRINKAGE = 200.0  # with the overall one as this many further letters.


@dataclass(frozen=True, eq=False)
class Modelled(Corpus):
    """A `Corpus` with a background model.

    Attributes
    ----------
    quads
        The four letters from each position on, as one byte.
    background
        Each letter's log probability without a motif: the mean of reading forwards and backwards.
    """

    quads: Letters
    background: NDArray[np.float32]

    @classmethod
    def of_corpus(cls, corpus: Corpus, control: Corpus | None) -> Self:
        """With a model that is learnt from the corpus and from its control."""
        training = np.concatenate([x.stretches.packed().letters for x in (corpus, control) if x])
        forward, backward = (
            _count_words(strand, ORDER + 1) for strand in (training, _other_strand(training))
        )
        if corpus.both_strands:
            forward = backward = forward + backward
        ahead = _markov(corpus.letters, forward)
        behind = _markov(_other_strand(corpus.letters), backward)[::-1]
        codes = np.append(corpus.letters & 3, np.zeros(3, np.uint8))
        return cls(
            **{field.name: getattr(corpus, field.name) for field in fields(Corpus)},
            quads=codes[:-3] << 6 | codes[1:-2] << 4 | codes[2:-1] << 2 | codes[3:],
            background=np.log(ahead * behind) / 2,
        )

    @cached_property
    def segments(self) -> Integers:
        """``bounds``, with each one's number of usable letters as a third column."""
        return np.column_stack([self.bounds, self.usable])

    @cached_property
    def cumulative(self) -> Floats:
        """Running sums of the background's log probabilities: a window's is a difference of two."""
        sums = np.zeros(len(self.letters) + 1)
        np.cumsum(np.where(self.hidden, HIDDEN, self.background), dtype=float, out=sums[1:])
        return sums

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(*self.stretches, self.both_strands)


def _other_strand(letters: Letters) -> Letters:
    return np.array([3, 2, 1, 0, GAP], np.uint8)[letters[::-1]]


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
    """Each letter's probability given those before it, from counts that leave it out."""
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
