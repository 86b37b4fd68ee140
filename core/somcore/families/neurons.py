"""What the two kinds of trained neurons have in common, and when a sequence belongs to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.threads import Mapper

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

MAX_NEURONS = 1024
_CHANCE = 0.001
# Strangers are told by a gap if this share of the sequences is significant, and under this share of
# those lies within twice the threshold.
_CLEAR_SHARE, _MARGINAL_SHARE = 0.2, 0.1
_LENIENT_QUANTILE = 0.002


@dataclass(frozen=True)
class Neurons:
    """An HMM for each node of a map. Scores are log-odds against ``background``, in nats."""

    kind: ClassVar[str]
    letters: str
    background: Floats

    def __len__(self) -> int:
        raise NotImplementedError

    def prepare(self, sequences: Encoded, mapper: Mapper = map) -> Encoded:
        """The sequences as `log_odds` and `scores` take them."""
        return sequences.canonical()

    def log_odds(self, sequences: Encoded, mapper: Mapper = map) -> Floats:
        """(sequences, neurons), all finite."""
        raise NotImplementedError

    def scores(self, sequences: Encoded, mapper: Mapper = map) -> Floats:
        """As `log_odds`, but need be exact only for each sequence's best neurons."""
        return self.log_odds(sequences, mapper)

    def bias(self, sequences: Encoded, winners: Indices) -> Floats:
        """The part of each winning score that is due to length and composition, not homology."""
        return np.zeros(len(sequences))

    def under_winners(
        self, sequences: Encoded, winners: Indices, mapper: Mapper = map
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Each sequence's log-odds under one neuron, and whether on its other strand.

        For a winner of -1, they are 0 and False.
        """
        raise NotImplementedError

    def emissions(self, neuron: int) -> Floats:
        """(states, letters): what one neuron's states emit."""
        raise NotImplementedError

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The parameters, to be saved."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, letters: str, background: Floats, arrays: Mapping[str, Floats]) -> Self:
        """Undo `arrays`. Kernels check no bounds, so ill-fitting shapes raise `ValueError` here."""
        raise NotImplementedError


def significant_score(neurons: int) -> float:
    """The score that a random sequence reaches at most once in 1,000, by Markov's inequality."""
    return math.log(neurons / _CHANCE)


def faintest_score(training_scores: Floats, neurons: int) -> float:
    """The score under which a sequence belongs to nothing.

    Where a gap parts the significant training scores from the rest, the rest are strangers. Where
    the scores run down into the noise, as those of remote homologues or splice sites do, members
    score like strangers, and only a score under nearly all of theirs rules a sequence out.
    """
    significant = significant_score(neurons)
    clear = training_scores[training_scores >= significant]
    has_families = len(clear) >= _CLEAR_SHARE * len(training_scores)
    if has_families and np.mean(clear < 2 * significant) < _MARGINAL_SHARE:
        return significant
    return lenient_score(training_scores, neurons)


def lenient_score(training_scores: Floats, neurons: int) -> float:
    """A score that nearly all the training sequences reach."""
    lowest = np.quantile(training_scores, _LENIENT_QUANTILE, method="lower")
    return min(significant_score(neurons), lowest)
