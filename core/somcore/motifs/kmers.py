"""All the windows of one width in a set of DNA sequences, laid out for the kernels."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.errors import InputError, Refused
from somcore.jit import kernel
from somcore.motifs.candidates import Sites, make_sites
from somcore.sequences import encode
from somcore.settings import check_setting
from somcore.simd import LANES

MAX_K = 128
MAX_BASES = 100_000_000
Width = Annotated[int, Field(ge=2, le=MAX_K)]
Starts = NDArray[np.int32]

SORTED_LETTERS = 16  # Windows are ordered by this many letters: 32 bits, beside 32 of position.
GAP = 4  # Between sequences, and for any letter but ACGT.
_COMPLEMENT = np.array([3, 2, 1, 0, GAP], np.uint8)


class Kmers:
    """All the k-mers of some DNA sequences, which any number of fits may share.

    A window with a letter other than ACGT or U is left out.

    Parameters
    ----------
    sequences
        Up to 100 million bases in all.
    k
        The width of a window, from 2 to 128.
    both_strands
        Whether each window's reverse complement is a k-mer too.
    background
        Sequences whose letter frequencies are the reference model; by default, ``sequences``.

    Attributes
    ----------
    text : uint8 array
        The sequences end to end, with ACGT as 0 to 3 and a 4 after each; then, for both strands,
        all that reversed and complemented. A window is known by where it starts in this text.
    offsets : (sequences + 1,) array
        Where each sequence starts in ``text``, and where the forward strand ends.
    starts : (windows,) array
        Every window, sorted so that equal k-mers, and similar ones, are adjacent.
    distinct, copies : arrays
        One start for each run of equal k-mers in ``starts``, and the run's length.
    reference : sequence of str
        The background, or else the sequences.
    composition : (4,) array
        Its frequencies of ACGT.
    rarity : array like text
        1 / the denominator of MISCORE (eq. 1) for the window at each position; NaN if none.

    Examples
    --------
    >>> from somcore import Kmers
    >>> kmers = Kmers(["GATTACA", "ACGNT"], k=6)
    >>> len(kmers)
    4
    >>> sorted(kmers.sites(kmers.starts).tolist())
    [(0, 0, 6, -1), (0, 0, 6, 1), (0, 1, 7, -1), (0, 1, 7, 1)]
    """

    def __init__(
        self,
        sequences: Sequence[str],
        k: int,
        *,
        both_strands: bool = True,
        background: Sequence[str] | None = None,
    ) -> None:
        self.k: int = check_setting("k", k, Width)
        self.both_strands = both_strands
        self.text = _join(sequences, both_strands)
        self.offsets = np.cumsum([0, *(len(sequence) + 1 for sequence in sequences)])
        self.reference = sequences if background is None else background
        self.composition = _composition(
            self.text if background is None else _join(background, both_strands)
        )
        self.rarity = _rarity(self.text, self.k, self.composition, True)
        self._block_rarities: dict[int, NDArray[np.float32]] = {}

        keys = _sort_keys(self.text, self.k)
        if not len(keys):
            raise Refused(f"no sequence has {self.k} letters of ACGT in a row")
        keys.sort()
        self.starts: Starts = keys.astype(np.int32)  # The low half.
        self.distinct, self.copies = _runs(self.text, keys, self.k)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def mirror(self) -> int:
        """The windows at ``start`` and ``mirror - start`` are each other's reverse complement."""
        return 2 * int(self.offsets[-1]) - self.k

    def block_rarity(self, width: int) -> NDArray[np.float32]:
        """What localized MISCORE (eq. 5) weighs the blocks of a window by.

        Parameters
        ----------
        width
            The letters in a block.

        Returns
        -------
        array like text
            1 / the distance from the reference model of the block at each position; NaN if none.
        """
        if width not in self._block_rarities:
            self._block_rarities[width] = _rarity(self.text, width, self.composition, False)
        return self._block_rarities[width]

    def sites(self, starts: NDArray[np.integer]) -> Sites:
        """Where windows lie in the sequences.

        Parameters
        ----------
        starts
            The windows' starts in ``text``.

        Returns
        -------
        structured array
            Their sites, in the same order and as in a `Candidate`.
        """
        forward = np.minimum(starts, self.mirror - starts)
        sequence = self.offsets.searchsorted(forward, side="right") - 1
        start = forward - self.offsets[sequence]
        return make_sites(sequence, start, start + self.k, np.where(forward == starts, 1, -1))

    def matrix(self, starts: NDArray[np.integer]) -> NDArray[np.float64]:
        """The letter frequencies of some windows.

        Parameters
        ----------
        starts
            The windows' starts in ``text``.

        Returns
        -------
        (k, 4) array
            The frequencies of ACGT at each position.
        """
        positions = np.arange(self.k)
        cells = self.text[starts[:, None] + positions] + 4 * positions
        return np.bincount(cells.ravel(), minlength=4 * self.k).reshape(-1, 4) / len(starts)


def _join(sequences: Sequence[str], both_strands: bool) -> NDArray[np.uint8]:
    if isinstance(sequences, str):
        raise InputError("give a list of sequences, not one string")
    if (bases := sum(map(len, sequences))) > MAX_BASES:
        raise Refused(f"{bases:,} bases are more than the {MAX_BASES:,} that a map can take")
    forward = encode("-".join([*sequences, ""]).replace("U", "T").replace("u", "t"))
    strands = [forward, _COMPLEMENT.take(forward[::-1])] if both_strands else [forward]
    return np.concatenate([*strands, np.full(LANES, GAP, np.uint8)])  # Vectors read past the end.


def _composition(text: NDArray[np.uint8]) -> NDArray[np.float64]:
    # One more of each, so that a letter which the background lacks is rare, not impossible.
    counts = np.array([1 + np.count_nonzero(text == letter) for letter in range(4)])
    return counts / counts.sum()


@kernel("f4[::1](u1[::1], i8, f8[::1], b1)")
def _rarity(text: Any, width: int, composition: Any, complexity: bool) -> Any:
    """1 / each window's distance from the reference model (eq. 3), plus its ``complexity``."""
    rarity = np.empty(len(text), np.float32)
    counts = 0  # Of the letters from here to a width ahead, a byte for each of ACGT and the gap.
    for start in range(len(text) - 1, -1, -1):
        counts += 1 << 8 * text[start]
        if start + width < len(text):
            counts -= 1 << 8 * text[start + width]
        matches, squares = 0.0, 0
        for letter in range(4):
            count = counts >> 8 * letter & 255
            matches += count * composition[letter]
            squares += count * count
        distance = 1 - matches * (1 / width)
        if complexity:
            distance += 4 / 3 * (1 - squares * (1 / (width * width)))
        rarity[start] = np.nan if counts >> 8 * GAP else 1 / distance
    return rarity


@kernel("i8[::1](u1[::1], i8)")
def _sort_keys(text: Any, k: int) -> Any:
    """A key for each window: its first letters in the high half, and its start in the low."""
    keys = np.empty(len(text), np.int64)
    kept = (1 << 32) - (1 << 2 * max(SORTED_LETTERS - k, 0))
    count = letters = run = 0
    for start in range(len(text) - 1, -1, -1):
        letters = letters >> 2 | (text[start] & 3) << 30
        run = 0 if text[start] == GAP else run + 1
        keys[count] = (letters & kept) << 32 | start
        count += run >= k
    return keys[:count]


@kernel("Tuple((i4[::1], i4[::1]))(u1[::1], i8[::1], i8)")
def _runs(text: Any, keys: Any, k: int) -> Any:
    """A start for each run of equal k-mers among the sorted ``keys``, and the run's length."""
    distinct, copies = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    last, length, previous = -1, 0, ~keys[0]
    for key in keys:
        same = (key ^ previous) >> 32 == 0
        if k > SORTED_LETTERS and same:
            for position in range(SORTED_LETTERS, k):
                same &= text[np.int32(key) + position] == text[np.int32(previous) + position]
        last += not same
        length = length * same + 1
        distinct[last], copies[last], previous = np.int32(key), length, key
    return distinct[: last + 1], copies[: last + 1]


@kernel("Tuple((i4[::1], i8[::1]))(i4[::1], i4[::1], u2[::1], i8)")
def sort_by_node(starts: Any, copies: Any, winners: Any, nodes: int) -> Any:
    """All starts, ordered by the winner of their distinct k-mer, and each node's bounds there."""
    bounds, ordered = np.zeros(nodes + 2, np.int64), np.empty(len(starts), np.int32)
    for kmer in range(len(winners)):
        bounds[winners[kmer] + 2] += copies[kmer]
    for node in range(nodes):
        bounds[node + 2] += bounds[node + 1]
    source = 0
    for kmer in range(len(winners)):
        target = bounds[winners[kmer] + 1]  # The node's start, which filling it moves to its end.
        for copy in range(copies[kmer]):
            ordered[target + copy] = starts[source + copy]
        bounds[winners[kmer] + 1] += copies[kmer]
        source += copies[kmer]
    return ordered, bounds[:-1]
