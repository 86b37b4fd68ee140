"""SOMEA's online pass, in which every node holds a matrix and a first-order Markov chain.

Each of the two fits a k-mer by the mean probability that it gives the letters. A model's share of
the two fits is its share of the node's score, and of the node's update.

Matrices are (4 k, padded nodes), and chains (16, padded nodes), a row for each pair of letters.
"""

from typing import Any, NamedTuple

import numpy as np

from somcore.jit import kernel
from somcore.simd import (
    LANES,
    add_to,
    aligned,
    aligned_zeros,
    inline,
    lane_numbers,
    load,
    minimum,
    smallest,
    splat,
    store,
    where,
)

FAINTEST = 0.01  # A node that the neighbourhood gives less than this does not move.
_TINY = 1e-30  # Keeps sums above 0, and counts from becoming subnormal numbers, which are slow.
_MOST_SHRINKAGE = 20  # Scales are reset before they fall below about exp(-20).


class Models(NamedTuple):
    """The nodes during a pass. A matrix is its counts times a scale, so that learning is cheap."""

    counts: Any  # (4 k, padded nodes), flat.
    scales: Any  # (padded nodes,)
    chains: Any  # (16, padded nodes), flat.


@inline
def _describe(text: Any, start: int, stride: int, word: Any, pairs: Any) -> None:
    """Prepare the k-mer at ``start`` for `_compete` and `_learn`.

    ``word`` gets two offsets for each letter: its row in the matrices, and its row in the chains.
    ``pairs`` gets the share of each pair of letters in the k-mer, then that of each first letter.
    """
    k, both, first = len(word) // 2, splat(0), splat(0)
    word[0] = text[start] * stride
    for position in range(1, k):
        last, letter = text[start + position - 1], text[start + position]
        word[2 * position] = (4 * position + letter) * stride
        word[2 * position + 1] = (4 * last + letter) * stride
        both += where(lane_numbers() == 4 * last + letter, 1 / (k - 1), 0)
        first += where(lane_numbers() == last, 1 / (k - 1), 0)
    store(pairs, 0, both)
    store(pairs, LANES, first)


@inline
def _compete(word: Any, models: Models, nodes: int, shares: Any) -> int:
    """The best node for a k-mer. Each node's matrix's share of its fit is left in ``shares``."""
    counts, scales, chains = models
    stride, k = len(scales), len(word) // 2
    best, winners = splat(np.inf), splat(0)
    for node in range(0, stride, LANES):
        by_matrix, by_chain = load(counts, word[0] + node), splat(0)
        for position in range(1, k):
            by_matrix += load(counts, word[2 * position] + node)
            by_chain += load(chains, word[2 * position + 1] + node)
        by_matrix *= load(scales, node) * (1 / k)
        by_chain *= 1 / (k - 1)
        share = by_matrix / (by_matrix + by_chain + _TINY)
        store(shares, node, share)
        numbers = lane_numbers() + node
        cost = where(numbers < nodes, share * (by_chain - by_matrix) - by_chain, np.inf)
        winners = where(cost < best, numbers, winners)
        best = minimum(cost, best)
    return int(smallest(where(best == smallest(best), winners, np.inf)))


@inline
def _learn(word: Any, pairs: Any, models: Models, node: int, rate: Any, share: Any) -> None:
    """Move a vector of nodes towards a k-mer. Of a matrix, only its scale and k counts change."""
    counts, scales, chains = models
    stride = len(scales)
    scale = load(scales, node) * (splat(1) - rate * share)
    store(scales, node, scale)
    step = rate * share / scale
    for position in range(len(word) // 2):
        add_to(counts, word[2 * position] + node, step)
    step = rate - rate * share
    for first in range(0, 16, 4):
        kept = splat(1) - step * pairs[16 + first // 4]
        for pair in range(first, first + 4):
            at = pair * stride + node
            store(chains, at, load(chains, at) * kept + step * pairs[pair])


@inline
def _rescale(source: Any, scales: Any, target: Any) -> None:
    """Multiply the counts by the scales and reset those to 1, before they underflow."""
    for node in range(0, len(scales), LANES):
        for at in range(node, source.size, len(scales)):
            store(target, at, load(source, at) * load(scales, node) + _TINY)
        store(scales, node, splat(1))


@kernel("u2[::1](u1[::1], i4[::1], f4[:, ::1], f4[:, ::1], UniTuple(i8, 2), f8, f4[::1])")
def present(
    text: Any, starts: Any, matrices: Any, chains: Any, shape: Any, rate: float, bell: Any
) -> Any:
    """Show the k-mers at ``starts`` to the map, in order, and return their winners.

    ``bell`` is the neighbourhood 0, 1, 2, ... nodes along one axis. If it is empty, nothing moves.
    """
    rows, columns = shape
    k, stride = len(matrices) // 4, matrices.shape[1]
    counts, scales, pair_chances = (
        aligned(matrices.size),
        aligned_zeros(stride),
        aligned(chains.size),
    )
    for node in range(0, stride, LANES):
        store(scales, node, splat(1))
    _rescale(matrices, scales, counts)
    _rescale(chains, scales, pair_chances)
    models = Models(counts, scales, pair_chances)

    # The rates around a winner in each column, for every row that it reaches, as in the map.
    reach = min(len(bell), rows) - 1
    band = max(2 * reach + 1, 0) * columns
    around = np.zeros((columns, band + 2 * LANES), np.float32)
    for column in range(columns):
        for other in range(max(column - len(bell) + 1, 0), min(column + len(bell), columns)):
            for row in range(2 * reach + 1):
                pull = bell[abs(row - reach)] * bell[abs(other - column)]
                around[column, LANES + row * columns + other] = rate * pull * (pull >= FAINTEST)

    word, pairs = np.empty(2 * k, np.int64), aligned(2 * LANES)
    shares, winners = aligned(stride), np.empty(len(starts), np.uint16)
    period = due = int(_MOST_SHRINKAGE / max(rate, 1e-9))
    for index, start in enumerate(starts):
        _describe(text, start, stride, word, pairs)
        winners[index] = winner = _compete(word, models, rows * columns, shares)
        if not len(bell):
            continue
        column = winner % columns
        corner = winner - column - reach * columns
        lowest = max(winner - reach * columns - min(column, len(bell) - 1), 0)
        highest = min(corner + band, winner + reach * columns + len(bell), stride)
        for node in range(lowest // LANES * LANES, highest, LANES):
            rates = load(around, column * around.shape[1] + LANES + node - corner)
            _learn(word, pairs, models, node, rates, load(shares, node))
        if index == due:
            due += period
            _rescale(counts[: matrices.size], scales, counts)
    if len(bell):
        _rescale(counts[: matrices.size], scales, matrices)
        _rescale(pair_chances[: chains.size], scales, chains)
    return winners
