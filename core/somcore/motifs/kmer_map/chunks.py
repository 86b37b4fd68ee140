"""Sums over a k-mer's letters, for all nodes at once, in a few vector additions.

Arrays are (4 k, stride): a row for each letter at each position, with the nodes in the vector
lanes, padded to whole vectors. ``costs`` holds what each letter adds to a k-mer's distance from
each node, and ``counts`` the weight with which each node attracts that letter.

The k-mers are sorted, so a *group* of them shares its first letters, the *head*, whose row is
summed once for the group. The rest is cut into *chunks* of a few letters, each with a table that
has a row for every word. A distance is then the head's row plus one row of each table. Weights
take the same road backwards: they are added to such rows, which are unfolded into letters last.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.simd import LANES, add_to, inline, load, prefetch_ahead, splat, store

# Sorted k-mers, cut up:
#   cuts    each chunk's first position, then k
#   groups  each group's first k-mer, then the end
#   forks   how many letters each group's head shares with the one before, then 0
#   heads   (groups, head length): the offset of each letter's row in the costs and counts
#   rows    (k-mers, chunks): each word's row in the tables
LAYOUT = "Tuple((i8[::1], i4[::1], i4[::1], u4[:, ::1], u2[:, ::1]))"

_CACHE_BYTES = 900_000  # What the tables may fill of a second-level cache.


def padded(nodes: int) -> int:
    return -(-nodes // LANES) * LANES


@lru_cache(maxsize=1024)
def choose_cuts(k: int, kmers: int, shards: int, stride: int) -> tuple[int, ...]:
    """The cheapest way to cut, by a model fitted to timings, in cycles per k-mer and vector."""

    def cycles(head: int, widths: list[int]) -> float:
        words = sum(4**width for width in widths)
        missing_cache = max(1 - _CACHE_BYTES / (2 * 4 * words * stride), 0)
        per_group = 10 + 100 * LANES / stride
        setting_up = min(4**head, kmers) * per_group + 10 * words * shards
        return max(len(widths), 1.7) * (4 + 3 * missing_cache) + setting_up / kmers

    longest = min(k - 1, kmers.bit_length() // 2)
    ways = [
        (head, [(k - head + chunk) // chunks for chunk in reversed(range(chunks))])
        for head in range(max(longest - 3, 0), longest + 1)
        for chunks in range(-(-(k - head) // 4), -(-(k - head) // 2) + 1)
    ]
    head, widths = min(ways, key=lambda way: cycles(*way))
    return tuple(np.cumsum([head, *widths]).tolist())


@kernel(f"{LAYOUT}(u1[::1], i4[::1], i8[::1], i8)")
def lay_out(text: Any, starts: Any, cuts: Any, stride: int) -> Any:
    """The `LAYOUT` of the k-mers at ``starts``."""
    length, count = cuts[0], 0
    most = min(len(starts), 1 << 2 * length)
    groups, forks = np.empty(most + 1, np.int32), np.empty(most + 1, np.int32)
    heads = np.empty((most, length), np.uint32)
    rows = np.empty((len(starts), len(cuts) - 1), np.uint16)
    for kmer in range(len(starts)):
        prefetch_ahead(text, starts, kmer)
        start, shared = starts[kmer], 0
        while kmer and shared < length and text[start + shared] == text[starts[kmer - 1] + shared]:
            shared += 1
        if shared < length or kmer == 0:
            for position in range(length):
                heads[count, position] = (4 * position + text[start + position]) * stride
            groups[count], forks[count] = kmer, shared
            count += 1
        table = 0
        for chunk in range(len(cuts) - 1):
            row, size = table, 1
            for position in range(cuts[chunk], cuts[chunk + 1]):
                row += size * text[start + position]
                size *= 4
            rows[kmer, chunk] = row
            table += size
    groups[count], forks[count] = len(starts), 0
    return cuts, groups[: count + 1].copy(), forks[: count + 1].copy(), heads[:count].copy(), rows


@inline
def table_rows(cuts: Any) -> int:
    rows = 0
    for chunk in range(len(cuts) - 1):
        rows += 1 << 2 * (cuts[chunk + 1] - cuts[chunk])
    return rows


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
def unfold(tables: Any, cuts: Any, counts: Any) -> None:
    """The reverse of `tabulate`: take the last letter off every word, until none is left."""
    stride, table = counts.shape[1], 0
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
def sum_head(costs: Any, heads: Any, forks: Any, group: int, prefixes: Any) -> None:
    """Row n of ``prefixes`` sums the head but for its last n letters. Redo the rows that change."""
    stride, length = costs.shape[1], heads.shape[1]
    for position in range(forks[group], length):
        letter, row = heads[group, position], (length - 1 - position) * stride
        for node in range(0, stride, LANES):
            shorter = load(prefixes, row + stride + node)
            store(prefixes, row + node, shorter + load(costs, letter + node))


@inline
def unfold_head(prefixes: Any, heads: Any, forks: Any, group: int, counts: Any) -> None:
    """The reverse of `sum_head`: empty the rows of the prefixes that end with this group."""
    stride, length = counts.shape[1], heads.shape[1]
    for position in range(length - 1, forks[group + 1] - 1, -1):
        letter, row = heads[group, position], (length - 1 - position) * stride
        for node in range(0, stride, LANES):
            weight = load(prefixes, row + node)
            store(prefixes, row + node, splat(0))
            add_to(prefixes, row + stride + node, weight)
            add_to(counts, letter + node, weight)


def unrolled(make: Callable[[int], Callable[..., Any]]) -> Any:
    """Compile ``make(chunks)`` for 1 to 7 chunks, and with 0 for any number; pick by argument.

    Only a constant count lets the compiler unroll the loop over chunks, which halves the time.
    """
    general, one, two, three, four, five, six, seven = (inline(make(n)) for n in range(8))

    @inline
    def pick(chunks: int, *arguments: Any) -> Any:
        if chunks == 1:
            return one(*arguments)
        if chunks == 2:
            return two(*arguments)
        if chunks == 3:
            return three(*arguments)
        if chunks == 4:
            return four(*arguments)
        if chunks == 5:
            return five(*arguments)
        if chunks == 6:
            return six(*arguments)
        if chunks == 7:
            return seven(*arguments)
        return general(*arguments)

    return pick
