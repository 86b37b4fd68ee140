"""The end of a batch epoch: spread each node's counts over the lattice, and make them its matrix.

Arrays are (4 k, padded nodes), as in `somcore.motifs.kmer_map.chunks`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel
from somcore.simd import LANES, aligned, inline, lane_numbers, load, splat, store, where

NO_WEIGHT = 1e-6  # Of one k-mer. A node that attracts less keeps its matrix.
FAR = 1e12  # What a letter costs at a lane that is only padding, so that no k-mer comes near it.
_SIGMAS = 8.3  # Beyond this many, the Gaussian is below 1e-15.


@inline
def _blur(
    source: Any, target: Any, shape: Any, places: Any, size: int, step: int, bell: Any
) -> None:
    """Convolve along one axis of the lattice, on which the nodes have ``places`` below ``size``.

    Both arrays start and end with a spare row, which the shifted loads may reach into.
    """
    letters, stride = shape
    reach = min(len(bell), size) - 1
    for node in range(0, stride, LANES):
        place = load(places, node)
        for at in range(stride + node, (letters + 1) * stride, 4 * stride):
            a = c = g = t = splat(0)
            for shift in range(-reach, reach + 1):
                inside = place < size - shift if shift > 0 else place > -1 - shift
                weight = where(inside, bell[abs(shift)], 0)
                other = at + shift * step
                a += load(source, other) * weight
                c += load(source, other + stride) * weight
                g += load(source, other + 2 * stride) * weight
                t += load(source, other + 3 * stride) * weight
            store(target, at, a)
            store(target, at + stride, c)
            store(target, at + 2 * stride, g)
            store(target, at + 3 * stride, t)


@kernel("void(f4[:, ::1], i8, i8, f8, f4[:, ::1])")
def update(counts: Any, rows: int, columns: int, sigma: float, matrices: Any) -> None:
    """Eq. 12, 15 or, if ``sigma`` is 0, eq. 20. The Gaussian is applied one axis at a time."""
    letters, stride = counts.shape
    size = (letters + 2) * stride
    spread, half = aligned(size), aligned(size)
    for at in range(0, size, LANES):
        inside = stride <= at < size - stride
        store(spread, at, load(counts, at - stride) if inside else splat(0))
        store(half, at, splat(0))

    bell = np.empty(int(min(_SIGMAS * sigma, max(rows, columns))) + 1, np.float32)
    if len(bell) > 1:
        for shift in range(len(bell)):
            bell[shift] = np.exp(-0.5 * (shift / sigma) * (shift / sigma))
        row, column = aligned(stride), aligned(stride)
        for node in range(stride):
            row[node], column[node] = node // columns, node % columns
        _blur(spread, half, counts.shape, column, columns, np.int64(1), bell)
        _blur(half, spread, counts.shape, row, rows, columns, bell)

    for position in range(0, counts.size, 4 * stride):
        for at in range(position, position + stride, LANES):
            weight = splat(0)
            for letter in range(4):
                weight += load(spread, at + (letter + 1) * stride)
            for letter in range(4):
                new = load(spread, at + (letter + 1) * stride) / weight
                old = load(matrices, at + letter * stride)
                store(matrices, at + letter * stride, where(weight > NO_WEIGHT, new, old))


@kernel("f4[::1](f4[:, ::1], i8)")
def _flat_costs(matrices: Any, nodes: int) -> Any:
    letters, stride = matrices.shape
    costs = aligned(matrices.size)
    for row in range(0, matrices.size, stride):
        for node in range(0, stride, LANES):
            cost = (splat(1) - load(matrices, row + node)) * (4 / letters)
            store(costs, row + node, where(lane_numbers() < nodes - node, cost, FAR))
    return costs


def mismatch_costs(matrices: NDArray[np.float32], nodes: int) -> NDArray[np.float32]:
    """What each letter adds to the distance of eq. 3."""
    return _flat_costs(matrices, nodes)[: matrices.size].reshape(matrices.shape)
