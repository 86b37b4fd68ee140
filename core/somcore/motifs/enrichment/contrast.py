"""An input's letters beside its control's, and the thresholds that best tell the two apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from somcore.motifs.enrichment.scorer import ROUNDING, RULED_OUT, Floats, Integers, Letters, Scorer
from somcore.motifs.enrichment.shuffles import shuffled
from somcore.motifs.enrichment.strata import Scores, Strata, composition
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

# Shuffles lack the genome's taste for some longer words, and over thousands of sequences any such
# word is significant. So the input must beat this many times their number of sites.
WORD_BIAS = 1.5
MARGIN = 16  # Gaps at either end of the letters, so that any site's flanks can be read.
THRESHOLDS = 32  # How many are tried for a matrix.
COMMONEST = 0.5  # A site that more of the control's sequences have says nothing about any one.


class Stretches(NamedTuple):
    """Some sequences: the (sequences, 2) ``bounds`` of their stretches of ``letters``."""

    letters: Letters
    bounds: Integers

    @classmethod
    def of(cls, sequences: Sequence[str]) -> "Stretches":
        lengths = np.array([len(each) for each in sequences])
        bounds = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
        return cls(encode("".join(sequences)), bounds).packed()

    def take(self, rows: Integers) -> "Stretches":
        """Only these sequences, in the same letters."""
        return Stretches(self.letters, self.bounds[rows])

    def packed(self, copies: int = 1) -> "Stretches":
        """Without the letters between them, but for one gap, and so many times over."""
        lengths = np.tile(np.diff(self.bounds).ravel(), copies)
        begins = MARGIN + (lengths + 1).cumsum() - lengths - 1
        pieces = [self.letters.data[begin:end] for begin, end in self.bounds.tolist()]
        margin = bytearray([GAP] * MARGIN)
        letters = np.frombuffer(margin + bytes([GAP]).join(pieces * copies) + margin, np.uint8)
        return Stretches(letters, np.column_stack([begins, begins + lengths]))


class Cuts(NamedTuple):
    """For each matrix, the score that best tells input from control, and its `Strata.gains`."""

    thresholds: Scores
    gains: Floats


@dataclass(frozen=True, eq=False)
class Contrast:
    """The input's letters, each in the place that it had, and after them the control's.

    Attributes
    ----------
    letters, bounds
        The letters, and each sequence's begin and end in them.
    strata
        Which sequences are the input's, and which are alike.
    background
        The control's frequencies of ACGT.
    """

    letters: Letters
    bounds: Integers
    strata: Strata
    background: Floats
    both_strands: bool

    @classmethod
    def of(
        cls, sequences: Stretches, control: Stretches, both_strands: bool, allowance: float = 1.0
    ) -> Self:
        control = control.packed()
        letters = np.append(sequences.letters, control.letters)
        bounds = np.vstack([sequences.bounds, control.bounds + len(sequences.letters)])
        in_input = np.arange(len(bounds)) < len(sequences.bounds)
        strata = Strata.of(composition(letters, bounds), in_input, allowance)
        return cls(
            letters, bounds, strata, frequencies(control.letters, both_strands), both_strands
        )

    @classmethod
    def of_shuffles(
        cls, sequences: Stretches, copies: int, both_strands: bool, seed: int = 0
    ) -> Self:
        """Against this many shuffles of each sequence."""
        letters, bounds = sequences.packed(copies)
        shuffles = Stretches(shuffled(letters, np.random.default_rng([seed, copies])), bounds)
        return cls.of(sequences, shuffles, both_strands, WORD_BIAS)

    @cached_property
    def size(self) -> int:
        """How many of the sequences are the input's."""
        return int(self.strata.sizes[0].sum())

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.letters, self.bounds, self.both_strands)

    def weights(self, matrix: Floats) -> Floats:
        """The log odds of a matrix without zeros against the `background`."""
        return np.log(matrix / self.background)

    def cuts(self, scores: Scores, widths: Sequence[int]) -> Cuts:
        """The best threshold for each matrix, from its row of the sequences' best ``scores``."""
        # The numbers of input sequences that they let through lie closer where they are few.
        ranks = np.linspace(self.size ** (1 / 3), min(2, self.size) ** (1 / 3), THRESHOLDS) ** 3
        tried = np.sort(scores[:, : self.size])[:, -ranks.round().astype(np.int64)]
        tried = np.maximum(tried - ROUNDING, RULED_OUT + 1)
        hits = self.strata.hits(scores, tried)
        gains = self.strata.gains(hits, widths)
        usual = hits[:, :, 1] @ self.strata.weights[1] / self.strata.effective_sizes[1]
        allowed = usual <= np.maximum(COMMONEST, usual[:, -1:])
        chosen = np.arange(len(tried)), np.where(allowed, gains, -np.inf).argmax(axis=1)
        return Cuts(tried[chosen], gains[chosen])

    def without(self, weights: Floats, threshold: float) -> Self:
        """The same with a gap over every site of a matrix, in input and control alike.

        The strata stay, so an input with more hidden gets no credit for being shorter.
        """
        sites = Windows.certain(self.scorer.above(weights, threshold)[0], len(weights))
        letters = self.letters.copy()
        letters[sites.starts[:, None] + np.arange(sites.width)] = GAP
        return replace(self, letters=letters)


def frequencies(letters: Letters, both_strands: bool) -> Floats:
    """Those of ACGT."""
    counts = np.array([np.count_nonzero(letters == letter) + 1.0 for letter in range(GAP)])
    counts = counts + counts[::-1] if both_strands else counts
    return counts / counts.sum()
