"""The compiled search through the tables of `somcore.motifs.scanning.index`."""

from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.scanning.index import ANCHOR, Tables


@kernel("u2[::1](u1[::1])")
def pack_words(codes: Any) -> Any:
    """The eight letters from each position, two bits each. An unknown letter reads as A."""
    words = np.empty(len(codes) - ANCHOR, np.uint16)
    for start in range(len(words)):
        word = np.uint16(0)
        for offset in range(ANCHOR):
            word = np.uint16(word << 2 | codes[np.uint64(start + offset)] & 3)
        words[start] = word
    return words


@kernel("i8(u1[::1], u2[::1], i8, i8, Tables, i4[:, ::1])")
def find_hits(codes: Any, words: Any, first: int, last: int, tables: Tables, found: Any) -> int:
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
