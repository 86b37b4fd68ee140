"""One pass of k-mers over the nodes of a map: the loops that a cell spends its time in.

`somcore.motifs.kmer_map.chunks` describes the arrays.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.kmer_map.chunks import (
    LAYOUT,
    sum_head,
    table_rows,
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
    constant,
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
# A sum of u lies between 1 and the number of nodes. Its power is tabulated at 256 points an octave.
_OCTAVES, _POINTS = 14, 256


@inline
def _power(x: Any, exponent: float) -> Any:
    return where(x > 0, exp2(log2(x) * exponent), 0)


@inline
def _to_the_80th(x: Any) -> Any:
    fifth = (x * x) * (x * x) * x
    twentieth = (fifth * fifth) * (fifth * fifth)
    return (twentieth * twentieth) * (twentieth * twentieth)


@inline
def _tabulate_power(exponent: float, table: Any) -> None:
    for at in range(0, _OCTAVES * _POINTS, LANES):
        x = (lane_numbers() + (_POINTS + at % _POINTS)) * ((1 << at // _POINTS) / _POINTS)
        store(table, at, _power(x, exponent))


@inline
def _look_up_power(x: float, table: Any) -> Any:
    """A float's high bits are its octave and point, and the rest interpolate, to about 4e-6."""
    bits = np.float32(x).view(np.int32) - (127 << 23)
    at, fraction = np.uint32(bits >> 15), np.float32(bits & 32767) * np.float32(2**-15)
    return table[at] + (table[at + 1] - table[at]) * fraction


@unrolled
def _fuzzy_step(fixed: int) -> Callable[..., Any]:
    def step(arrays: Any, ahead: int, behind: int, slot: int, factors: Any) -> Any:
        """Measure k-mer ``ahead``, weigh the one measured last, and add up k-mer ``behind``.

        Measuring and adding wait on the cache, and weighing on the multipliers, so each hides the
        other. The new weights take the place of those of ``behind``, at ``slot``. Returns the
        least new distance, and lane by lane the sums of u, u^m x distance and u^2.
        """
        rows, stride, head, tables, distances, weights, head_sum, sums = arrays
        least, limit, share, exponent = factors
        chunks = fixed or rows.shape[1]
        nearest = splat(np.inf)
        members = spread = purity = splat(0)
        for node in range(0, stride, LANES):
            distance, next_distance = load(distances, node), load(head, node)
            for chunk in range(chunks):
                row = constant(rows, ahead * chunks + chunk) * stride
                next_distance += load(tables, row + node)
            store(distances, node, next_distance)
            nearest = minimum(next_distance, nearest)
            ratio = where(distance < limit, least / distance, 0)

            weight = load(weights, slot + node) * share
            add_to(head_sum, node, weight)
            for chunk in range(chunks):
                add_to(sums, constant(rows, behind * chunks + chunk) * stride + node, weight)

            u = _to_the_80th(ratio) if fixed or exponent == 80 else _power(ratio, exponent)
            weight = u * (ratio * ratio)
            store(weights, slot + node, weight)
            members += u
            spread += weight * distance
            purity += u * u
        return smallest(nearest), (members, spread, purity)

    return step


@kernel(f"Tuple((f4[:, ::1], f8, f8))(f4[:, ::1], {LAYOUT}, f4[::1], f4[::1], f8)")
def fuzzy_pass(costs: Any, layout: Any, copies: Any, rarity: Any, fuzziness: float) -> Any:
    """Letter counts weighted by membership^m (eq. 14, 20), and the sums of eq. 21 and 22.

    With u = (least distance / distance)^(2 / (m - 1)), a membership is u / sum(u). MISCORE's
    denominator cancels, and u^m is u times the squared ratio.
    """
    cuts, groups, forks, heads, rows = layout
    stride, last = costs.shape[1], len(rows) - 1
    exponent = np.float32(2 / (fuzziness - 1))
    reach = np.float32(min(NEGLIGIBLE ** ((1 - fuzziness) / 2), 1e6))
    fixed = rows.shape[1] if exponent == 80 else 0  # The paper's exponent has a shortcut.
    size, head_size = table_rows(cuts) * stride, (cuts[0] + 1) * stride
    tables, sums, counts = aligned(size), aligned_zeros(size), aligned_zeros(costs.size)
    head, head_sum = aligned_zeros(head_size), aligned_zeros(head_size)
    distances, weights = aligned_zeros(stride), aligned_zeros(3 * stride)
    counts, normalisers = counts.reshape(costs.shape), aligned(_OCTAVES * _POINTS)
    for node in range(0, stride, LANES):
        store(head, head_size - stride + node, splat(TOUCHING))
    tabulate(costs, cuts, tables)
    _tabulate_power(-fuzziness, normalisers)

    arrays = rows, stride, head, tables, distances, weights, head_sum, sums
    least = share = next_share = np.float32(0)
    objective = coefficient = 0.0
    spreads = purities = splat(0)
    weighed = splat(0), splat(0), splat(0)
    opened = closed = slot = 0
    # K-mer t is measured in step t, weighed in t + 1, normalised in t + 2 and added up in t + 4,
    # so that nothing waits for a long chain of results. The steps at either end add a share of 0.
    for step in range(last + 5):
        if step == groups[opened] and step <= last:
            sum_head(costs, heads, forks, opened, head)
            opened += 1
        members, spread, purity = weighed
        slot = 0 if slot == 2 * stride else slot + stride
        factors = splat(least), splat(least * reach), splat(share), exponent
        least, weighed = _fuzzy_step(
            fixed, arrays, min(step, last), max(step - 4, 0), slot, factors
        )
        share, next_share = next_share, np.float32(0)
        if 0 <= step - 2 <= last:
            norm = total(members)
            next_share = copies[step - 2] * _look_up_power(norm, normalisers)
            spreads += spread * (next_share * rarity[step - 2])
            purities += purity * (copies[step - 2] / (norm * norm))
        if step - 4 == groups[closed + 1] - 1:
            unfold_head(head_sum, heads, forks, closed, counts)
            closed += 1
            objective += total(spreads)
            coefficient += total(purities)
            spreads = purities = splat(0)
    unfold(sums, cuts, counts)
    return counts, objective, coefficient


@unrolled
def _nearest_node(fixed: int) -> Callable[..., Any]:
    def search(rows: Any, kmer: int, stride: int, head: Any, tables: Any) -> Any:
        chunks = fixed or rows.shape[1]
        nearest = splat(np.inf)
        nodes = winners = lane_numbers()
        for node in range(0, stride, LANES):
            distance = load(head, node)
            for chunk in range(chunks):
                row = constant(rows, kmer * chunks + chunk) * stride
                distance += load(tables, row + node)
            winners = where(distance < nearest, nodes, winners)
            nearest = minimum(distance, nearest)
            nodes += LANES
        return smallest(where(nearest == smallest(nearest), winners, np.inf))

    return search


@kernel(f"u2[::1](f4[:, ::1], {LAYOUT})")
def find_winners(costs: Any, layout: Any) -> Any:
    """Each k-mer's nearest node (eq. 10): the first, if several tie."""
    cuts, groups, forks, heads, rows = layout
    stride, winners = costs.shape[1], np.empty(len(rows), np.uint16)
    tables, head = aligned(table_rows(cuts) * stride), aligned_zeros((cuts[0] + 1) * stride)
    tabulate(costs, cuts, tables)
    for group in range(len(heads)):
        sum_head(costs, heads, forks, group, head)
        for kmer in range(groups[group], groups[group + 1]):
            winners[kmer] = _nearest_node(rows.shape[1], rows, kmer, stride, head, tables)
    return winners


@kernel(f"f4[:, ::1](i8, {LAYOUT}, u2[::1], f4[::1])")
def count_letters(stride: int, layout: Any, winners: Any, copies: Any) -> Any:
    """Letter counts when each k-mer belongs to its winner alone (eq. 13)."""
    cuts, groups, forks, heads, rows = layout
    sums, head_sum = aligned_zeros(table_rows(cuts) * stride), aligned_zeros((cuts[0] + 1) * stride)
    counts = aligned_zeros(4 * cuts[-1] * stride).reshape((4 * cuts[-1], stride))
    for group in range(len(heads)):
        for kmer in range(groups[group], groups[group + 1]):
            head_sum[winners[kmer]] += copies[kmer]
            for chunk in range(rows.shape[1]):
                sums[rows[kmer, chunk] * stride + winners[kmer]] += copies[kmer]
        unfold_head(head_sum, heads, forks, group, counts)
    unfold(sums, cuts, counts)
    return counts
