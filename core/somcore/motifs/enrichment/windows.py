"""Windows of one width on either strand of some letters, each with a weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.kmers import GAP

LIKELY = 0.3  # Windows are compared by those that have this weight or more.
_COMPLEMENT = np.array([3, 2, 1, 0, GAP], np.uint8)


@dataclass(frozen=True, eq=False)
class Windows:
    """Possible sites of one motif, in order of position.

    Attributes
    ----------
    codes
        As the kernels give them: twice a window's start, plus one on the reverse strand.
    weights
        How far each counts, which is usually the probability that it is a site.
    """

    codes: Integers
    weights: Floats
    width: int

    @classmethod
    def certain(cls, codes: Integers, width: int) -> Self:
        return cls(codes, np.ones(len(codes)), width)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def starts(self) -> Integers:
        return self.codes >> 1

    @property
    def is_reverse(self) -> NDArray[np.bool_]:
        return (self.codes & 1).astype(bool)

    def where(self, kept: NDArray[np.bool_] | Integers | slice) -> Self:
        return replace(self, codes=self.codes[kept], weights=self.weights[kept])

    def flipped(self) -> Self:
        """The same places, read on the other strand."""
        return replace(self, codes=self.codes ^ 1)

    def reframed(self, first: int, width: int) -> Self:
        """The same sites, read from column ``first`` (which may be negative) for ``width``."""
        moves = np.where(self.is_reverse, self.width - first - width, first)
        return replace(self, codes=self.codes + 2 * moves, width=width)

    def share_near(self, other: "Windows") -> float:
        """The share of its likely sites that lie within half a width of one of the other's."""
        ours, theirs, reach = self._likely[:-1], other._likely, max(self.width, other.width) / 2
        near = np.count_nonzero(theirs[theirs.searchsorted(ours - reach)] < ours + reach)
        return near / max(len(ours), 1)

    def rows(self, bounds: Integers) -> Integers:
        """The stretch that each starts in."""
        return bounds[:, 0].searchsorted(self.starts, side="right") - 1

    def read(self, letters: Letters, flank: int = 0) -> Letters:
        """(windows, columns): their letters and ``flank`` more a side, each on its own strand."""
        columns = np.arange(-flank, self.width + flank)
        read, reverse = letters.take(self.starts[:, None] + columns, mode="clip"), self.is_reverse
        read[reverse] = _COMPLEMENT.take(read[reverse, ::-1])
        return read

    def counts(self, letters: Letters, flank: int = 0) -> Floats:
        """(columns, 4): the weighted numbers of ACGT."""
        columns = self.width + 2 * flank
        cells = self.read(letters, flank) + (GAP + 1) * np.arange(columns)
        counts = np.bincount(cells.ravel(), self.weights.repeat(columns), (GAP + 1) * columns)
        return counts.reshape(-1, GAP + 1)[:, :GAP].astype(float)

    def scores(self, letters: Letters, weights: Floats) -> Floats:
        """By a (width, 4) matrix of scores. A window with a gap scores minus infinity."""
        padded = np.pad(weights, [(0, 0), (0, 1)], constant_values=-np.inf)
        return padded[np.arange(self.width), self.read(letters)].sum(axis=1)

    @cached_property
    def _likely(self) -> Floats:
        """The middles of the likely ones, and then infinity."""
        return np.append(self.starts[self.weights >= LIKELY] + self.width / 2, np.inf)
