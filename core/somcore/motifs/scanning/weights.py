"""A motif as whole-number scores, with the exact distribution of their sum.

Scores are kept as losses: how far a letter falls short of the best one at its position. A site's
loss only grows as its letters are read, so a search can give up as soon as the allowance is spent.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

SCORE_LEVELS = 1000  # The rounding is FIMO's, so that the two report the same sites.


@dataclass(frozen=True)
class Weights:
    """A motif as each letter's loss against the best, (width, 4), and each total loss's p-value."""

    losses: NDArray[np.int32]
    p_values: NDArray[np.float64]
    best_p_value: float
    best_bits: float
    levels_per_bit: float

    @classmethod
    def of(cls, bits: NDArray[np.float64], background: NDArray[np.float64]) -> Self:
        """From (width, 4) log odds, with every loss allowed."""
        lowest = np.floor(bits.min()) if np.ptp(bits) > 1e-9 else -1
        levels_per_bit = SCORE_LEVELS // (bits.max() - lowest)
        levels = np.floor((bits - lowest) * levels_per_bit + 0.5).astype(np.int32)
        losses = levels.max(1, keepdims=True) - levels
        p_values = np.minimum(_loss_distribution(losses, background).cumsum(), 1)
        best_bits = levels.max(1).sum() / levels_per_bit + lowest * len(bits)
        return cls(losses, p_values, p_values[0], best_bits, levels_per_bit)

    def up_to(self, p_value: float) -> Self:
        """Allow only the losses with at most this p-value."""
        allowed = np.searchsorted(self.p_values, p_value, side="right")
        return replace(self, p_values=self.p_values[:allowed].copy())

    def down_to(self, score: float) -> Self:
        """Allow every loss that a site with this score can have, whatever the rounding."""
        allowed = int((self.best_bits - score) * self.levels_per_bit) + len(self.losses) + 1
        return replace(self, p_values=self.p_values[: max(allowed, 0)].copy())

    @property
    def bits(self) -> NDArray[np.float64]:
        """The log-odds score at each allowed loss."""
        return self.best_bits - np.arange(len(self.p_values)) / self.levels_per_bit


def q_values(
    p_values: NDArray[np.float64], found: NDArray[np.int64], tests: int
) -> NDArray[np.float64]:
    """Benjamini and Hochberg's q at each rising p-value, given how many sites were found at each.

    Windows above the threshold are not kept, so a q-value can only err on the high side.
    """
    rates = np.where(found > 0, p_values * tests / np.maximum(found.cumsum(), 1), 1)
    return np.minimum.accumulate(np.minimum(rates, 1)[::-1])[::-1]


def _loss_distribution(
    losses: NDArray[np.int32], background: NDArray[np.float64]
) -> NDArray[np.float64]:
    chances = np.ones(1)
    for position in losses.tolist():
        longer = np.zeros(len(chances) + max(position))
        for loss, frequency in zip(position, background, strict=True):
            longer[loss : loss + len(chances)] += frequency * chances
        chances = longer
    return chances
