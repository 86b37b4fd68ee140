"""Sums over a k-mer's letters, for all nodes at once, in a few vector additions.

``costs`` holds what each letter adds to a k-mer's distance from each node, and ``counts`` the
weight with which each node attracts that letter. Both are (4 k, stride): a row for each letter at
each position, and a column for each node. The *stride* is the nodes, padded to whole vectors.

The k-mers are sorted, so a *group* of them shares its first letters, the *head*, whose costs are
summed once for the group. The other letters are cut into *chunks* of two to four, each with a table
that has a row of summed costs for every possible word. A distance is then the head's row plus one
row of each table. Counting works in reverse: a k-mer's weights are added to the same rows of empty
tables, which are *unfolded* into counts of single letters at the end.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np

from somcore.jit import kernel
from somcore.simd import (
    LANES,
    add_to,
    aligned_array,
    constant,
    inline,
    load,
    prefetch_ahead,
    splat,
    store,
)

# Rough costs in CPU cycles, for each vector of nodes. They only choose where k-mers are cut, which
# changes the speed and the rounding. experiments/benchmarks/read_cuts.py times the other choices.
_CHUNK_CYCLES = 4  # To read a row of one table, and add to a row of another.
_MISS_CYCLES = 3  # More, if those rows are not in the second-level cache.
_ROW_CYCLES = 10  # To fill the row of a word or a head, and to unfold it.
_GROUP_CYCLES = 100  # Of mispredicted branches at each new group, for all vectors together.
_FREE_CHUNKS = 1.7  # The arithmetic of memberships takes as long as this many, and overlaps them.
_CACHE_BYTES = 900_000  # What the tables may fill of a second-level cache of 1 MB.

_UNROLLED = 7  # The most chunks that `unrolled` has a case for.


class KmerLayout(NamedTuple):
    """Sorted k-mers, cut into heads and chunks."""

    cuts: Annotated[Any, "i8[::1]"]  # Each chunk's first position, then k.
    groups: Annotated[Any, "i4[::1]"]  # Each group's first k-mer, then the number of k-mers.
    shared: Annotated[Any, "i4[::1]"]  # The letters that each head shares with the last, then 0.
    heads: Annotated[Any, "u4[:, ::1]"]  # (groups, head length): each letter's offset in the costs.
    rows: Annotated[Any, "u2[:, ::1]"]  # (k-mers, chunks): each word's row in the tables.


class ChunkTables(NamedTuple):
    """Working space for a pass: the rows of all chunks' words, flat."""

    costs: Annotated[Any, "f4[::1]"]
    counts: Annotated[Any, "f4[::1]"]


def count_words(cuts: Sequence[int]) -> int:
    return sum(4 ** (end - start) for start, end in pairwise(cuts))


def padded(nodes: int) -> int:
    return -(-nodes // LANES) * LANES


def possible_cuts(k: int, kmers: int) -> list[tuple[int, ...]]:
    """Heads that leave a few k-mers to a group, each with chunks of nearly equal width."""
    longest = min(k - 1, kmers.bit_length() // 2)
    return [
        tuple(accumulate([head, *((k - head + n) // chunks for n in reversed(range(chunks)))]))
        for head in range(max(longest - 3, 0), longest + 1)
        for chunks in range(math.ceil((k - head) / 4), math.ceil((k - head) / 2) + 1)
    ]


@lru_cache(maxsize=1024)
def choose_cuts(k: int, kmers: int, shards: int, stride: int) -> tuple[int, ...]:
    """The `possible_cuts` that should take the fewest cycles for each k-mer."""

    def cycles(cuts: tuple[int, ...]) -> float:
        words = count_words(cuts)
        missed = max(1 - _CACHE_BYTES / (2 * 4 * words * stride), 0)  # Two tables of float32.
        per_group = _ROW_CYCLES + _GROUP_CYCLES * LANES / stride
        setting_up = min(4 ** cuts[0], kmers) * per_group + _ROW_CYCLES * words * shards
        per_chunk = _CHUNK_CYCLES + _MISS_CYCLES * missed
        return max(len(cuts) - 1, _FREE_CHUNKS) * per_chunk + setting_up / kmers

    return min(possible_cuts(k, kmers), key=cycles)


@kernel("i8(u1[::1], i4[::1], i8, KmerLayout)")
def _fill_layout(text: Any, starts: Any, stride: int, layout: KmerLayout) -> int:
    """Returns the number of groups."""
    cuts, groups = layout.cuts, 0
    for kmer in range(len(starts)):
        prefetch_ahead(text, starts, kmer)
        start, same = starts[kmer], 0
        while kmer and same < cuts[0] and text[start + same] == text[starts[kmer - 1] + same]:
            same += 1
        if same < cuts[0] or kmer == 0:
            for position in range(cuts[0]):
                layout.heads[groups, position] = (4 * position + text[start + position]) * stride
            layout.groups[groups], layout.shared[groups] = kmer, same
            groups += 1
        table = 0
        for chunk in range(len(cuts) - 1):
            row, size = table, 1
            for position in range(cuts[chunk], cuts[chunk + 1]):
                row += size * text[start + position]
                size *= 4
            layout.rows[kmer, chunk] = row
            table += size
    return groups


def lay_out(text: Any, starts: Any, cuts: Sequence[int], stride: int) -> KmerLayout:
    """The layout of the sorted k-mers at ``starts``."""
    most = min(len(starts), 4 ** cuts[0])
    layout = KmerLayout(
        cuts=np.array(cuts, np.int64),
        groups=np.full(most + 1, len(starts), np.int32),
        shared=np.zeros(most + 1, np.int32),
        heads=np.empty((most, cuts[0]), np.uint32),
        rows=np.empty((len(starts), len(cuts) - 1), np.uint16),
    )
    groups = _fill_layout(text, starts, stride, layout)
    return layout._replace(
        groups=layout.groups[: groups + 1].copy(),
        shared=layout.shared[: groups + 1].copy(),
        heads=layout.heads[:groups].copy(),
    )


def new_tables(cuts: Sequence[int], stride: int) -> ChunkTables:
    return ChunkTables(*aligned_array(2, stride * count_words(cuts)))


@inline
def clear(array: Any) -> None:
    for at in range(0, len(array), LANES):
        store(array, at, splat(0))


@inline
def tabulate(costs: Any, cuts: Any, tables: Any) -> None:
    """Fill each chunk's table a letter at a time: each word so far gives four longer ones."""
    stride, table = costs.shape[1], 0
    for chunk in range(len(cuts) - 1):
        for node in range(0, stride, LANES):
            store(tables, table + node, splat(0))
        size = stride
        for position in range(cuts[chunk], cuts[chunk + 1]):
            for word in range(table, table + size, stride):
                for node in range(0, stride, LANES):
                    shorter = load(tables, word + node)
                    for letter in range(4):
                        cost = load(costs, (4 * position + letter) * stride + node)
                        store(tables, word + letter * size + node, shorter + cost)
            size *= 4
        table += size


@inline
def unfold(tables: Any, cuts: Any, counts: Any, stride: int) -> None:
    """The reverse of `tabulate`: take the last letter off every word, until none is left."""
    table = 0
    for chunk in range(len(cuts) - 1):
        size = whole = stride << 2 * (cuts[chunk + 1] - cuts[chunk])
        for position in range(cuts[chunk + 1] - 1, cuts[chunk] - 1, -1):
            size >>= 2
            for word in range(table, table + size, stride):
                for node in range(0, stride, LANES):
                    shorter = splat(0)
                    for letter in range(4):
                        weight = load(tables, word + letter * size + node)
                        add_to(counts, (4 * position + letter) * stride + node, weight)
                        shorter += weight
                    store(tables, word + node, shorter)
        table += whole


@inline
def sum_head(costs: Any, layout: KmerLayout, group: int, prefixes: Any) -> None:
    """Sum the costs of a group's head in the first row of ``prefixes``.

    Row n holds the sum without the head's last n letters, so only some rows change between groups.
    """
    stride, length = costs.shape[1], layout.heads.shape[1]
    for position in range(layout.shared[group], length):
        letter, row = layout.heads[group, position], (length - 1 - position) * stride
        for node in range(0, stride, LANES):
            shorter = load(prefixes, row + stride + node)
            store(prefixes, row + node, shorter + load(costs, letter + node))


@inline
def unfold_head(prefixes: Any, layout: KmerLayout, group: int, counts: Any, stride: int) -> None:
    """The reverse of `sum_head`: count the prefixes that the next group lacks, and clear them."""
    length = layout.heads.shape[1]
    for position in range(length - 1, layout.shared[group + 1] - 1, -1):
        letter, row = layout.heads[group, position], (length - 1 - position) * stride
        for node in range(0, stride, LANES):
            weight = load(prefixes, row + node)
            store(prefixes, row + node, splat(0))
            add_to(prefixes, row + stride + node, weight)
            add_to(counts, letter + node, weight)


# The next two functions split their loop, since the compiler unrolls only one of constant length.


@inline
def plus_words(
    total: Any, chunks: int, rows: Any, kmer: int, stride: int, at: int, tables: Any
) -> Any:
    """Add a k-mer's row of each table to ``total``, for the vector of nodes from ``at``."""
    for chunk in range(_UNROLLED):
        if chunk < chunks:
            total += load(tables, constant(rows, kmer * chunks + chunk) * stride + at)
    for chunk in range(_UNROLLED, chunks):
        total += load(tables, constant(rows, kmer * chunks + chunk) * stride + at)
    return total


@inline
def add_to_words(
    weight: Any, chunks: int, rows: Any, kmer: int, stride: int, at: int, tables: Any
) -> None:
    """Add ``weight`` to a k-mer's row of each table, for the vector of nodes from ``at``."""
    for chunk in range(_UNROLLED):
        if chunk < chunks:
            add_to(tables, constant(rows, kmer * chunks + chunk) * stride + at, weight)
    for chunk in range(_UNROLLED, chunks):
        add_to(tables, constant(rows, kmer * chunks + chunk) * stride + at, weight)


def unrolled(function: Callable[..., Any]) -> Any:
    """Wrap an `inline` function so that its first argument, up to 7 chunks, is a constant.

    Only a constant lets the compiler unroll the loop over chunks, which halves the time.
    """

    @inline
    def with_constant(chunks: int, *arguments: Any) -> Any:
        if chunks == 1:
            return function(1, *arguments)
        if chunks == 2:
            return function(2, *arguments)
        if chunks == 3:
            return function(3, *arguments)
        if chunks == 4:
            return function(4, *arguments)
        if chunks == 5:
            return function(5, *arguments)
        if chunks == 6:
            return function(6, *arguments)
        if chunks == 7:
            return function(7, *arguments)
        return function(chunks, *arguments)

    return with_constant
