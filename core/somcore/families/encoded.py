"""Sequences as the kernels take them: one array of letter codes, and where each starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from somcore.errors import InputError
from somcore.sequences import DNA, encode

_COMPLEMENTS = np.array([3, 2, 1, 0, 4], np.uint8)
_PSEUDOCOUNTS = 10.0  # Of each letter, so that a few short sequences give a mild background.


class Alignments(NamedTuple):
    """Fixed alignments of sequences to guide profiles; `profile.guides` says why.

    Attributes
    ----------
    guide
        (sequences,): each one's guide, or -1.
    counts
        (sequences, columns x parameters of a column): how often its alignment uses each parameter.
    consensus
        A sequence for each guide.
    """

    guide: NDArray[np.int64]
    counts: csr_array
    consensus: "Encoded"


@dataclass(frozen=True)
class Encoded:
    """A letter outside ``letters`` has the code ``len(letters)``, and counts as missing data.

    With ``both_strands``, a model scores each sequence on the strand that suits it better.
    """

    letters: str
    codes: NDArray[np.uint8]
    starts: NDArray[np.int64]
    both_strands: bool = False
    alignments: Alignments | None = None

    @classmethod
    def of(cls, sequences: Sequence[str], letters: str, both_strands: bool = False) -> Self:
        if isinstance(sequences, str) or not len(sequences):
            raise InputError("give a list of sequences, and not one string or an empty list")
        starts = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
        if (empty := np.flatnonzero(np.diff(starts) == 0)).size:
            raise InputError(f"sequence {empty[0]} is empty")
        codes = encode("".join(sequences), letters)
        return cls(letters, codes, starts, both_strands and letters == DNA)

    @classmethod
    def joined(cls, rows: Sequence[NDArray[np.integer]], letters: str, both_strands: bool) -> Self:
        """From the codes of each sequence."""
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(letters, np.concatenate(rows).astype(np.uint8), starts, both_strands)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        return self.codes[self.starts[index] : self.starts[index + 1]]

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @cached_property
    def guide(self) -> NDArray[np.int64]:
        """The guide that each sequence is aligned to, or -1."""
        return self.alignments.guide if self.alignments else np.full(len(self), -1)

    @cached_property
    def strands(self) -> tuple["Encoded", ...]:
        """The sequences as they are and, if both strands count, their reverse complements."""
        if not self.both_strands:
            return (self,)
        return self, replace(self, codes=_COMPLEMENTS[self.reversed().codes], alignments=None)

    def take(self, indices: NDArray[np.integer]) -> "Encoded":
        taken = self.pieces(indices, 0, self.lengths[indices])
        if self.alignments is None:
            return taken
        guide, counts, consensus = self.alignments
        return replace(taken, alignments=Alignments(guide[indices], counts[indices], consensus))

    def pieces(
        self, indices: NDArray[np.integer], offsets: NDArray[np.int64] | int, most: NDArray | int
    ) -> "Encoded":
        """Up to ``most`` letters of the sequences at ``indices``, from ``offsets`` on."""
        firsts = self.starts[indices] + offsets
        lasts = np.minimum(firsts + most, self.starts[indices + 1])
        spans = zip(firsts.tolist(), lasts.tolist(), strict=True)
        codes = np.concatenate([self.codes[:0], *(self.codes[first:last] for first, last in spans)])
        return Encoded(self.letters, codes, np.r_[0, (lasts - firsts).cumsum()], self.both_strands)

    def middles(self, most: int) -> "Encoded":
        """Up to ``most`` letters from the middle of each sequence."""
        return self.pieces(np.arange(len(self)), np.maximum(self.lengths - most, 0) // 2, most)

    def reversed(self) -> "Encoded":
        """Each sequence read backwards, not complemented."""
        backwards = self.starts[-1] - self.starts[::-1]
        mirrored = Encoded(self.letters, self.codes[::-1], backwards, self.both_strands)
        return mirrored.take(np.arange(len(self))[::-1])

    def flipped(self, which: NDArray[np.bool_]) -> "Encoded":
        """With the chosen sequences on their other strand."""
        if not which.any():
            return self
        codes = np.where(np.repeat(which, self.lengths), self.strands[1].codes, self.codes)
        return replace(self, codes=codes)

    def canonical(self) -> "Encoded":
        """Each sequence on the strand that sorts first, so the input's strands cannot matter."""
        if not self.both_strands:
            return self
        other = self.strands[1]
        return self.flipped(
            np.array([other[i].tobytes() < self[i].tobytes() for i in range(len(self))])
        )

    def composition(self) -> NDArray[np.float64]:
        """The frequency of each letter, none of them 0."""
        counts = np.bincount(self.codes, minlength=len(self.letters) + 1)[:-1] + _PSEUDOCOUNTS
        counts += counts[::-1] if self.both_strands else 0
        return counts / counts.sum()

    def sums(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each sequence, the sum of a value per known letter."""
        return np.add.reduceat(np.append(values, 0)[self.codes], self.starts[:-1])
