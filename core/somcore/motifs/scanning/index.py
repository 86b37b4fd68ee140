"""Many motifs searched in one pass.

Each matrix has an anchor, its most selective stretch of eight positions. A table lists, for every
word of eight letters, the matrices whose anchor it can fill; only those are scored further, four
letters at a look-up. The cost per base follows the near misses, not the number of motifs.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel

ANCHOR = 8
CHUNK = 4
MAX_ENTRIES = 2**25
BUFFERED_HITS = 2**18

Losses = NDArray[np.int32]


class Tables(NamedTuple):
    """An entry is a word that fits a matrix's anchor; a chunk, four of its other positions."""

    word_shift: Annotated[Any, "i8"]  # The bits to drop from a word, if anchors are shorter.
    has_entries: Annotated[Any, "b1[::1]"]  # By word.
    first_entry: Annotated[Any, "i4[::1]"]  # By word, and one more.
    entry_matrix: Annotated[Any, "i4[::1]"]
    entry_allowance: Annotated[Any, "i4[::1]"]  # What is left after the anchor's loss.
    width: Annotated[Any, "i4[::1]"]  # By matrix, as are the next three.
    anchor: Annotated[Any, "i4[::1]"]
    allowance: Annotated[Any, "i4[::1]"]
    first_chunk: Annotated[Any, "i4[::1]"]
    chunk_offset: Annotated[Any, "i4[::1]"]
    chunk_losses: Annotated[Any, "i2[:, ::1]"]  # By chunk and word of four letters.


class MotifIndex:
    """Finds the windows whose summed ``losses`` (width, 4) are within a matrix's allowance."""

    def __init__(self, losses: Sequence[Losses], allowances: Sequence[int]) -> None:
        anchor_length = ANCHOR
        # A lax threshold lets most words through, and then shorter anchors keep the table small.
        while not (tables := _build_tables(losses, allowances, anchor_length)):
            anchor_length -= 1
        self._tables = tables
        self._found = np.empty((BUFFERED_HITS + len(losses), 3), np.int32)

    def search(self, codes: NDArray[np.uint8], limit: int) -> Iterator[NDArray[np.int32]]:
        """Rows of (start, matrix, loss) for starts below ``limit``, in order, in batches."""
        padding = np.full(self._tables.width.max() + 2 * ANCHOR, 4, np.uint8)
        codes = np.concatenate([codes, padding])
        words = _pack_words(codes)
        pending = [(0, limit)]
        while pending:
            first, last = pending.pop()
            count = _find_hits(codes, words, first, last, self._tables, self._found)
            if count < 0:
                pending += [((first + last) // 2, last), (first, (first + last) // 2)]
            elif count:
                found = self._found[:count]
                yield found[np.argsort(found[:, 0].astype(np.int64) << 32 | found[:, 1])]


def _build_tables(
    losses: Sequence[Losses], allowances: Sequence[int], length: int
) -> Tables | None:
    """The tables for anchors of this ``length``, or None if they would be too large."""
    words, entry_allowances, anchors, chunk_counts, offsets, chunk_losses = [], [], [], [0], [], []
    size = 0
    for matrix, allowance in zip(losses, allowances, strict=True):
        padded = np.concatenate([matrix, np.zeros((ANCHOR, 4), np.int32)])
        selectivity = np.convolve(np.minimum(padded, allowance + 1).sum(1), np.ones(length))
        anchor = int(selectivity[length - 1 :][: max(len(matrix) - length, 0) + 1].argmax())
        left = allowance - _word_losses(padded[anchor : anchor + length])
        passing = np.flatnonzero(left >= 0)
        if (size := size + len(passing)) > MAX_ENTRIES:
            return None
        words.append(passing.astype(np.uint16))
        entry_allowances.append(left[passing])
        anchors.append(anchor)

        padded[anchor : anchor + length] = 0
        starts = [*range(0, anchor, CHUNK), *range(anchor + length, len(matrix), CHUNK)]
        # The most selective chunk comes first, as it turns most near misses away.
        starts = sorted(starts or [0], key=lambda start: -padded[start : start + CHUNK].sum())
        for start in starts:
            chunk_losses.append(_word_losses(padded[start : start + CHUNK]))
            padded[start : start + CHUNK] = 0  # So that no position counts twice.
        offsets += starts
        chunk_counts.append(len(starts))

    word = np.concatenate(words)
    by_word, listed = np.argsort(word, kind="stable"), np.bincount(word, minlength=4**length)
    return Tables(
        word_shift=2 * (ANCHOR - length),
        has_entries=listed > 0,
        first_entry=np.append(0, listed).cumsum(dtype=np.int32),
        entry_matrix=np.arange(len(words), dtype=np.int32).repeat(list(map(len, words)))[by_word],
        entry_allowance=np.concatenate(entry_allowances)[by_word],
        width=np.array(list(map(len, losses)), np.int32),
        anchor=np.array(anchors, np.int32),
        allowance=np.array(allowances, np.int32),
        first_chunk=np.cumsum(chunk_counts, dtype=np.int32),
        chunk_offset=np.array(offsets, np.int32),
        chunk_losses=np.array(chunk_losses, np.int16),
    )


def _word_losses(rows: Losses) -> Losses:
    """The loss of every word over these positions, its first letter being the highest digit."""
    total = np.zeros(1, np.int32)
    for row in rows[::-1]:
        total = np.add.outer(row, total).ravel()
    return total


@kernel("u2[::1](u1[::1])")
def _pack_words(codes: Any) -> Any:
    """The eight letters from each position, two bits each. An unknown letter reads as A."""
    words = np.empty(len(codes) - ANCHOR, np.uint16)
    for start in range(len(words)):
        word = np.uint16(0)
        for offset in range(ANCHOR):
            word = np.uint16(word << 2 | codes[np.uint64(start + offset)] & 3)
        words[start] = word
    return words


@kernel("i8(u1[::1], u2[::1], i8, i8, Tables, i4[:, ::1])")
def _find_hits(codes: Any, words: Any, first: int, last: int, tables: Tables, found: Any) -> int:
    """Fill ``found`` with the hits that start from ``first`` to ``last``; -1 if it is too small.

    Indices are unsigned, which spares numba's check for negative ones.
    """
    shift, has_entries, first_entry = (
        np.uint16(tables.word_shift),
        tables.has_entries,
        tables.first_entry,
    )
    entry_matrix, entry_allowance, anchor = (
        tables.entry_matrix,
        tables.entry_allowance,
        tables.anchor,
    )
    first_chunk, chunk_offset, chunk_losses = (
        tables.first_chunk,
        tables.chunk_offset,
        tables.chunk_losses,
    )
    width, allowance = tables.width, tables.allowance

    # Listing the promising positions first, without a branch, spares a misprediction at each.
    stop = last + anchor.max()
    promising = np.empty(stop - first + 1, np.uint32)
    size = np.uint64(0)
    for position in range(np.uint64(first), np.uint64(stop)):
        promising[size] = position
        size += np.uint64(has_entries[words[position] >> shift] & (codes[position] < 4))

    count = 0
    for position in promising[:size]:
        word = words[position] >> shift
        for entry in range(np.uint64(first_entry[word]), np.uint64(first_entry[word + 1])):
            matrix, left = np.uint64(entry_matrix[entry]), entry_allowance[entry]
            start = position - anchor[matrix]
            if start < first or start >= last:
                continue
            chunk, end = (
                np.uint64(first_chunk[matrix]),
                np.uint64(first_chunk[matrix + np.uint64(1)]),
            )
            while left >= 0 and chunk < end:
                letters = np.uint64(words[np.uint64(start + chunk_offset[chunk])] >> 8)
                left -= chunk_losses[chunk, letters]
                chunk += np.uint64(1)
            if left < 0:
                continue
            unknown = 0
            for offset in range(width[matrix]):
                unknown |= codes[np.uint64(start + offset)] >> 2
            if not unknown:
                if count == len(found):
                    return -1
                found[count, 0], found[count, 1] = start, matrix
                found[count, 2] = allowance[matrix] - left
                count += 1
    return count
