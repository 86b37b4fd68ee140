"""A motif as the windows that may be its sites."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]

OCCUPIED, EMPTY = 3.0, 1.0  # The beta prior on the share of sequences that have a site.
FURTHER, FURTHER_WEIGHT = 0.3, 4.0  # The gamma prior on further sites in those: mean and rate.
LIKELY = 0.3  # Alignments are compared by their windows with this probability or more.


@dataclass(frozen=True, eq=False)
class Alignment:
    """Windows of one width, by their codes in order, and the probability that each is a site.

    Attributes
    ----------
    palindrome
        Whether the matrix equals its reverse complement. If so, only forward windows are listed.
    occupancy, further
        The share of sequences with a site, and the mean number of further sites in those.
    evidence
        A lower bound on the log Bayes factor of there being a motif.
    """

    codes: Codes
    weights: Floats
    width: int
    palindrome: bool = False
    occupancy: float = OCCUPIED / (OCCUPIED + EMPTY)
    further: float = FURTHER
    evidence: float = -math.inf

    @property
    def rate(self) -> float:
        """About the Poisson rate at which a sequence with a site averages ``further`` more."""
        return min(self.further * (1 + 1 / (1 + 2 * self.further / 3)), 200.0)

    @property
    def contents(self) -> tuple[object, ...]:
        """Every field, in a form that can be hashed."""
        values = (getattr(self, field.name) for field in fields(self))
        return tuple(each.tobytes() if isinstance(each, np.ndarray) else each for each in values)

    @cached_property
    def middles(self) -> Floats:
        return (self.codes >> 1) + self.width / 2

    @cached_property
    def likely(self) -> Floats:
        return self.middles[self.weights >= LIKELY]

    @cached_property
    def _likely_and_end(self) -> Floats:
        return np.append(self.likely, np.inf)

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, codes=self.codes[kept], weights=self.weights[kept])

    def reframed(self, first: int, width: int, *, palindrome: bool) -> Self:
        """The same sites, read from column ``first`` (which may be negative) for ``width``."""
        codes = self.codes + 2 * np.where(self.codes & 1, self.width - first - width, first)
        codes, which = np.unique(codes & ~1 if palindrome else codes, return_inverse=True)
        weights = np.bincount(which, self.weights, len(codes)).astype(float)
        return replace(self, codes=codes, weights=weights, width=width, palindrome=palindrome)

    def shared(self, other: "Alignment") -> int:
        """How many of its likely sites lie within half a width of a likely site of the other."""
        reach = max(self.width, other.width) / 2
        following = other._likely_and_end[other.likely.searchsorted(self.likely - reach)]
        return int(np.count_nonzero(following < self.likely + reach))

    def finds(self, motif: "Alignment") -> bool:
        """Whether most of its sites are the motif's. It may have seen only a sample of them."""
        return self.shared(motif) >= max(len(self.likely) / 2, min(len(motif.likely) / 3, 10))

    def agreement(self, other: "Alignment") -> float:
        """The shared sites, as a share of the larger set."""
        return self.shared(other) / max(len(self.likely), len(other.likely), 1)
