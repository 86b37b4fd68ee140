"""A corpus together with how well the background predicts each of its letters."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.weighing.background import log_probabilities
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters, Scorer

HIDDEN = 1000.0  # As a letter's log probability, this rules out every site that covers it.


@dataclass(frozen=True, eq=False)
class Modelled(Corpus):
    """A `Corpus` with a background model.

    Attributes
    ----------
    quads
        The four letters from each position on, as one byte.
    background
        Each letter's log probability without a motif.
    """

    quads: Letters
    background: NDArray[np.float32]

    _OF_LETTERS: ClassVar[set[str]] = {*Corpus._OF_LETTERS, "cumulative"}

    @classmethod
    def of(cls, corpus: Corpus, training: Letters) -> Self:
        """With a model of ``training``, which includes the corpus's visible letters."""
        codes = np.append(corpus.letters & 3, np.zeros(3, np.uint8))
        return cls(
            **{field.name: getattr(corpus, field.name) for field in fields(Corpus)},
            quads=codes[:-3] << 6 | codes[1:-2] << 4 | codes[2:-1] << 2 | codes[3:],
            background=log_probabilities(corpus.letters, training, corpus.both_strands),
        )

    @cached_property
    def cumulative(self) -> Floats:
        """Running sums of the background's log probabilities: a window's is a difference of two."""
        sums = np.zeros(len(self.letters) + 1)
        np.cumsum(np.where(self.hidden, HIDDEN, self.background), dtype=float, out=sums[1:])
        return sums

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(*self.stretches(), self.both_strands)

    def is_clear(self, starts: Integers, width: int) -> NDArray[np.bool_]:
        """Whether each window is free of hidden letters."""
        ends = self.cumulative.take(starts + width, mode="clip")
        return ends - self.cumulative[starts] < HIDDEN / 2
