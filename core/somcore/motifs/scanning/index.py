"""Many motifs searched in one pass.

Each matrix has an anchor, its most selective stretch of eight positions. A table lists, for every
word of eight letters, the matrices whose anchor it can fill; only those are scored further, four
letters at a look-up. The cost per base follows the near misses, not the number of motifs.

NumPy finishes a small search before numba has loaded. So the compiled kernel is used only where it
repays its loading. Both use the same tables.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ANCHOR = 8
CHUNK = 4
MAX_ENTRIES = 2**25
BUFFERED_HITS = 2**18
NUMPY_STEP = 2**17  # Positions and near misses at a time, so that the arrays stay in the cache.

# In units of what the kernel saves on one position, about 4 ns: what it saves on a near miss, and
# what it takes to load. These are rough, and affect nothing but speed.
COST_OF_NEAR_MISS = 15
COST_OF_LOADING = 70_000_000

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
        self._near_misses_a_base = len(tables.entry_matrix) / len(tables.has_entries)
        self._found = np.empty((BUFFERED_HITS + len(losses), 3), np.int32)

    def search(
        self, codes: NDArray[np.uint8], limit: int, total: int
    ) -> Iterator[NDArray[np.int32]]:
        """Rows of (start, matrix, loss) for starts below ``limit``, in order, in batches.

        ``total`` is the least that all searches with this index will cover, in letters.
        """
        padding = np.full(self._tables.width.max() + 2 * ANCHOR, 4, np.uint8)
        codes = np.concatenate([codes, padding])
        if total * (1 + COST_OF_NEAR_MISS * self._near_misses_a_base) > COST_OF_LOADING:
            from somcore.motifs.scanning.kernel import find_hits, pack_words

            words = pack_words(codes)
        else:
            find_hits, words = self._find_hits_in_numpy, _pack_words(codes)
        pending = [(0, limit)]
        while pending:
            first, last = pending.pop()
            count = find_hits(codes, words, first, last, self._tables, self._found)
            if count < 0:
                pending += [((first + last) // 2, last), (first, (first + last) // 2)]
            elif count:
                found = self._found[:count]
                yield found[np.argsort(found[:, 0].astype(np.int64) << 32 | found[:, 1])]

    def _find_hits_in_numpy(
        self, codes: Any, words: Any, first: int, last: int, tables: Tables, found: Any
    ) -> int:
        """Does what `kernel.find_hits` does."""
        count, step = 0, 1 + int(NUMPY_STEP / (1 + self._near_misses_a_base))
        for start in range(first, last, step):
            hits = _hits_between(codes, words, start, min(start + step, last), tables)
            if count + len(hits) > len(found):
                return -1
            found[count : count + len(hits)] = hits
            count += len(hits)
        return count


def _hits_between(codes: Any, words: Any, first: int, last: int, tables: Tables) -> Any:
    stop = last + tables.anchor.max()
    anchors = words[first:stop] >> tables.word_shift
    promising = np.flatnonzero(tables.has_entries.take(anchors) & (codes[first:stop] < 4))
    word = anchors[promising].astype(np.intp)
    counts = tables.first_entry[word + 1] - tables.first_entry[word]
    entry = np.arange(counts.sum()) + (tables.first_entry[word + 1] - counts.cumsum()).repeat(
        counts
    )
    matrix, left = tables.entry_matrix[entry].astype(np.intp), tables.entry_allowance[entry]
    start = first + promising.repeat(counts) - tables.anchor[matrix]
    chunk = tables.first_chunk[matrix].astype(np.intp)

    finished = [np.empty((0, 3), np.intp)]
    going = np.flatnonzero((first <= start) & (start < last))
    while len(going):
        start, matrix, left, chunk = start[going], matrix[going], left[going], chunk[going]
        letters = words[start + tables.chunk_offset[chunk]] >> 8
        left = left - tables.chunk_losses.take(chunk * 4**CHUNK + letters)
        chunk += 1
        passing = np.flatnonzero(left >= 0)
        is_whole = chunk[passing] == tables.first_chunk[matrix[passing] + 1]
        done, going = passing[is_whole], passing[~is_whole]
        loss = tables.allowance[matrix[done]] - left[done]
        finished.append(np.column_stack([start[done], matrix[done], loss]))
    hits = np.concatenate(finished)
    unknown = first + np.flatnonzero(codes[first : last + tables.width.max()] > 3)
    start, end = hits[:, 0], hits[:, 0] + tables.width[hits[:, 1]]
    return hits[unknown.searchsorted(start) == unknown.searchsorted(end)]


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


def _pack_words(codes: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """Does what `kernel.pack_words` does."""
    ones = codes & 3
    twos = ones[:-1] * 4
    twos += ones[1:]
    fours = twos[:-2] * 16
    fours += twos[2:]
    eights = np.multiply(fours[:-4], 256, dtype=np.uint16)
    eights += fours[4:]
    return eights
