"""One pass of k-mers over the nodes of a map: the loops that a cell spends its time in.

`somcore.motifs.kmer_map.chunks` describes the arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from somcore.jit import kernel
from somcore.motifs.kmer_map.chunks import (
    ChunkTables,
    KmerLayout,
    add_to_words,
    clear,
    plus_words,
    sum_head,
    tabulate,
    unfold,
    unfold_head,
    unrolled,
)
from somcore.simd import (
    LANES,
    add_to,
    aligned,
    aligned_zeros,
    exp2,
    inline,
    lane_numbers,
    load,
    log2,
    minimum,
    smallest,
    splat,
    store,
    total,
    where,
)

# A membership below this share of the winner's is taken as 0, which keeps out subnormal numbers.
NEGLIGIBLE = 1e-15
# Added to every distance, so that a k-mer which equals a node divides nothing by 0.
TOUCHING = 1e-20
# A k-mer's weights are divided by a power of their sum, which lies between 1 and the number of
# nodes, so below 2^14. That power is tabulated at 256 points an octave.
_OCTAVES, _POINTS = 14, 256
_PAPERS_EXPONENT = 80  # 2 / (m - 1) at the paper's fuzziness m.


class Buffers(NamedTuple):
    """What the steps of a fuzzy pass work on. All but the first two are rows of ``stride``."""

    rows: Any  # As in a `KmerLayout`.
    stride: int
    head_costs: Any
    word_costs: Any
    distances: Any  # Of the k-mer that was measured last.
    weights: Any  # Of the three k-mers that wait to be counted, before they are normalised.
    head_counts: Any
    word_counts: Any


class Turn(NamedTuple):
    """The three k-mers that one step of a fuzzy pass works on."""

    measured: int  # The k-mer whose distances it finds.
    least: Any  # Of the k-mer that it weighs: the least distance, as a vector,
    limit: Any  # and the distance from which a node's weight is `NEGLIGIBLE`.
    counted: int  # The k-mer whose weights it adds to the counts,
    slot: int  # where those are in `Buffers.weights`,
    share: Any  # and what they are multiplied by, as a vector.


class Sums(NamedTuple):
    """A k-mer's sums over the nodes, as vectors whose lanes are yet to be added up."""

    norm: Any  # Of u.
    spread: Any  # Of u^m x distance, for the objective.
    purity: Any  # Of u^2, for the partition coefficient.


@inline
def _power(x: Any, exponent: float) -> Any:
    return where(x > 0, exp2(log2(x) * exponent), 0)


@inline
def _raise(x: Any, exponent: float) -> Any:
    """As `_power`, but by squaring for the exponents that the default fuzzinesses give."""
    if not (exponent == 80 or exponent == 160 or exponent == 320 or exponent == 640):
        return _power(x, exponent)
    power = (x * x) * (x * x) * x
    for _ in range(4):
        power *= power
    if exponent >= 160:
        power *= power
    if exponent >= 320:
        power *= power
    if exponent >= 640:
        power *= power
    return power


@inline
def _tabulate_power(exponent: float, table: Any) -> None:
    for at in range(0, _OCTAVES * _POINTS, LANES):
        x = (lane_numbers() + (_POINTS + at % _POINTS)) * ((1 << at // _POINTS) / _POINTS)
        store(table, at, _power(x, exponent))


@inline
def _look_up_power(x: float, table: Any) -> Any:
    """To about 4e-6. A float's high bits give its place in the table, and the rest interpolate."""
    bits = np.float32(x).view(np.int32) - (127 << 23)
    at, fraction = np.uint32(bits >> 15), np.float32(bits & 32767) * np.float32(2**-15)
    return table[at] + (table[at + 1] - table[at]) * fraction


@inline
def _step(chunks: int, exponent: Any, monitored: bool, buffers: Buffers, step: Turn) -> Any:
    """Measure one k-mer, weigh the one before it, and count an earlier one.

    Measuring and counting wait for the cache, and weighing for the multipliers, so they overlap.
    Returns the measured k-mer's least distance, and the weighed one's `Sums`.
    """
    rows, stride, head_costs, word_costs, distances, weights, head_counts, word_counts = buffers
    measured, least, limit, counted, slot, share = step
    nearest = splat(np.inf)
    norm = spread = purity = splat(0)
    for node in range(0, stride, LANES):
        distance, next_distance = load(distances, node), load(head_costs, node)
        next_distance = plus_words(next_distance, chunks, rows, measured, stride, node, word_costs)
        store(distances, node, next_distance)
        nearest = minimum(next_distance, nearest)
        ratio = where(distance < limit, least / distance, 0)

        weight = load(weights, slot + node) * share
        add_to(head_counts, node, weight)
        add_to_words(weight, chunks, rows, counted, stride, node, word_counts)

        u = _raise(ratio, exponent)
        weight = u * (ratio * ratio)
        store(weights, slot + node, weight)
        norm += u
        if monitored:
            spread += weight * distance
            purity += u * u
    return smallest(nearest), Sums(norm, spread, purity)


_unrolled_step = unrolled(_step)


@kernel("Tuple((f4[::1], f8, f8))(f4[:, ::1], KmerLayout, ChunkTables, f4[::1], f4[::1], f8, b1)")
def fuzzy_pass(
    costs: Any,
    layout: KmerLayout,
    tables: ChunkTables,
    copies: Any,
    rarity: Any,
    fuzziness: float,
    monitored: bool,
) -> Any:
    """Letter counts weighted by membership^m (eq. 14, 20), flat, and the sums of eq. 21 and 22.

    With u = (least distance / distance)^(2 / (m - 1)), a membership is u / sum(u). MISCORE's
    denominator cancels, and u^m is u times the squared ratio. The two sums take a sixth of the
    time, and are 0 unless the pass is ``monitored``.
    """
    stride, last, chunks = costs.shape[1], len(layout.rows) - 1, layout.rows.shape[1]
    exponent, papers = np.float32(2 / (fuzziness - 1)), np.float32(_PAPERS_EXPONENT)
    reach = np.float32(min(NEGLIGIBLE ** ((1 - fuzziness) / 2), 1e6))
    prefixes = (layout.cuts[0] + 1) * stride
    buffers = Buffers(
        rows=layout.rows,
        stride=stride,
        head_costs=aligned_zeros(prefixes),
        word_costs=tables.costs,
        distances=aligned_zeros(stride),
        weights=aligned_zeros(3 * stride),
        head_counts=aligned_zeros(prefixes),
        word_counts=tables.counts,
    )
    counts, normalisers = aligned_zeros(costs.size), aligned(_OCTAVES * _POINTS)
    for node in range(0, stride, LANES):
        store(buffers.head_costs, prefixes - stride + node, splat(TOUCHING))
    tabulate(costs, layout.cuts, tables.costs)
    clear(tables.counts)
    _tabulate_power(-fuzziness, normalisers)

    least = share = next_share = np.float32(0)
    objective = coefficient = 0.0
    spreads = purities = splat(0)
    weighed = Sums(splat(0), splat(0), splat(0))
    opened = closed = slot = 0  # The groups that have been begun, and finished.
    # K-mer t is measured in turn t, weighed in t + 1, normalised in t + 2 and counted in t + 4, so
    # that nothing waits for a long chain of results. The turns at either end count a share of 0.
    for turn in range(last + 5):
        if turn == layout.groups[opened] and turn <= last:
            sum_head(costs, layout, opened, buffers.head_costs)
            opened += 1
        sums = weighed
        slot = 0 if slot == 2 * stride else slot + stride
        step = Turn(
            measured=min(turn, last),
            least=splat(least),
            limit=splat(least * reach),
            counted=max(turn - 4, 0),
            slot=slot,
            share=splat(share),
        )
        # Each call is inlined, and so compiled for its constant arguments.
        if exponent != papers:
            least, weighed = _step(chunks, exponent, monitored, buffers, step)
        elif monitored:
            least, weighed = _unrolled_step(chunks, papers, True, buffers, step)
        else:
            least, weighed = _unrolled_step(chunks, papers, False, buffers, step)
        share, next_share = next_share, np.float32(0)
        if 2 <= turn <= last + 2:
            kmer, norm = turn - 2, total(sums.norm)
            next_share = copies[kmer] * _look_up_power(norm, normalisers)
            if monitored:
                spreads += sums.spread * (next_share * rarity[kmer])
                purities += sums.purity * (copies[kmer] / (norm * norm))
        if turn - 4 == layout.groups[closed + 1] - 1:
            unfold_head(buffers.head_counts, layout, closed, counts, stride)
            closed += 1
            objective += total(spreads)
            coefficient += total(purities)
            spreads = purities = splat(0)
    unfold(tables.counts, layout.cuts, counts, stride)
    return counts, objective, coefficient


@unrolled
@inline
def _nearest_node(chunks: int, rows: Any, kmer: int, stride: int, head: Any, words: Any) -> Any:
    nearest = splat(np.inf)
    nodes = winners = lane_numbers()
    for node in range(0, stride, LANES):
        distance = plus_words(load(head, node), chunks, rows, kmer, stride, node, words)
        winners = where(distance < nearest, nodes, winners)
        nearest = minimum(distance, nearest)
        nodes += LANES
    return smallest(where(nearest == smallest(nearest), winners, np.inf))


@kernel("void(f4[:, ::1], KmerLayout, ChunkTables, u2[::1])")
def find_winners(costs: Any, layout: KmerLayout, tables: ChunkTables, winners: Any) -> None:
    """Write each k-mer's nearest node (eq. 10) to ``winners``: the first, if several tie."""
    rows, stride = layout.rows, costs.shape[1]
    head = aligned_zeros((layout.cuts[0] + 1) * stride)
    tabulate(costs, layout.cuts, tables.costs)
    for group in range(len(layout.heads)):
        sum_head(costs, layout, group, head)
        for kmer in range(layout.groups[group], layout.groups[group + 1]):
            winners[kmer] = _nearest_node(rows.shape[1], rows, kmer, stride, head, tables.costs)


@kernel("f4[::1](i8, KmerLayout, ChunkTables, u2[::1], f4[::1])")
def count_letters(
    stride: int, layout: KmerLayout, tables: ChunkTables, winners: Any, copies: Any
) -> Any:
    """Letter counts, flat, when each k-mer belongs to its winner alone (eq. 13)."""
    head_counts = aligned_zeros((layout.cuts[0] + 1) * stride)
    clear(tables.counts)
    counts = aligned_zeros(4 * layout.cuts[-1] * stride)
    for group in range(len(layout.heads)):
        for kmer in range(layout.groups[group], layout.groups[group + 1]):
            head_counts[winners[kmer]] += copies[kmer]
            for chunk in range(layout.rows.shape[1]):
                tables.counts[layout.rows[kmer, chunk] * stride + winners[kmer]] += copies[kmer]
        unfold_head(head_counts, layout, group, counts, stride)
    unfold(tables.counts, layout.cuts, counts, stride)
    return counts
