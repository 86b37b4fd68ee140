"""Where a motif's sites lie: on which sequence and strand, and which windows they leave free.

A site is a window's start in the text of a `Kmers`. A *geometry* is its offsets, its mirror and
its number of strands. A *scope* holds sites that do not overlap, by sequence: the slots, each
sequence's first slot, and how many it has filled. It has a slot for every k letters.
"""

from typing import Any

import numpy as np

from somcore.jit import subroutine
from somcore.motifs.elicitation.miscore import lowest, score_window, score_windows

GEOMETRY = "Tuple((i8[::1], i8, i8))"


@subroutine(allocates=False)
def forward(geometry: Any, start: int) -> int:
    return min(start, geometry[1] - start)


@subroutine(allocates=False)
def sequence_of(geometry: Any, start: int) -> int:
    offsets, position = geometry[0], forward(geometry, start)
    low, size = 0, len(offsets)
    while size > 1:
        low += size // 2 * (offsets[low + size // 2] <= position)
        size -= size // 2
    return low


@subroutine(allocates=False)
def _on_strand(geometry: Any, strand: int, first: int, stop: int) -> tuple[int, int]:
    """Where the windows that start from ``first`` to ``stop`` lie on the given strand."""
    return (geometry[1] + 1 - stop, geometry[1] + 1 - first) if strand else (first, stop)


@subroutine(allocates=False)
def best_window(
    measure: Any, geometry: Any, model: Any, span: Any, taken: Any, scores: Any
) -> tuple[float, int]:
    """The best window, on either strand, that starts in ``span`` and overlaps none ``taken``."""
    k, best, best_start = measure[3], np.inf, -1
    for strand in range(geometry[2]):
        first, stop = _on_strand(geometry, strand, span[0], span[1])
        score_windows(measure, model, first, stop, scores)
        for site in taken:
            place = forward(geometry, site)
            left, right = _on_strand(geometry, strand, place - k + 1, place + k)
            for start in range(max(left, first), min(right, stop)):
                scores[start] = np.inf
        score, start = lowest(scores, first, stop)
        if score < best:
            best, best_start = score, start
    return best, best_start


@subroutine(allocates=False)
def cover(geometry: Any, site: int, reach: int, flags: Any) -> None:
    place = forward(geometry, site)
    for position in range(max(place - reach, 0), place + reach + 1):
        flags[position] = True


@subroutine()
def new_scope(geometry: Any, k: int) -> Any:
    offsets = geometry[0]
    firsts = np.empty(len(offsets), np.int64)
    for sequence in range(len(offsets)):
        firsts[sequence] = offsets[sequence] // k
    return np.empty(firsts[-1], np.int32), firsts, np.zeros(len(offsets) - 1, np.int64)


@subroutine(allocates=False)
def _filled(scope: Any, sequence: int) -> slice:
    _, firsts, filled = scope
    return slice(firsts[sequence], firsts[sequence] + filled[sequence])


@subroutine(allocates=False)
def hold(scope: Any, sequence: int, site: int) -> None:
    slots, firsts, filled = scope
    slots[firsts[sequence] + filled[sequence]] = site
    filled[sequence] += 1


@subroutine(allocates=False)
def release(scope: Any, sequence: int, site: int) -> None:
    held = scope[0][_filled(scope, sequence)]
    for index in range(len(held)):
        if held[index] == site:
            held[index] = held[-1]
    scope[2][sequence] -= 1


@subroutine(allocates=False)
def pack(scope: Any) -> int:
    """Move all sites to the first slots, which ends the scope's use, and return their number."""
    size = 0
    for sequence in range(len(scope[2])):
        for site in scope[0][_filled(scope, sequence)]:
            scope[0][size] = site
            size += 1
    return size


@subroutine(allocates=False)
def best_free(
    measure: Any, geometry: Any, model: Any, scope: Any, sequence: int, scores: Any
) -> tuple[float, int]:
    span = geometry[0][sequence], geometry[0][sequence + 1] - measure[3]
    return best_window(measure, geometry, model, span, scope[0][_filled(scope, sequence)], scores)


@subroutine(allocates=False)
def worst_held(measure: Any, model: Any, scope: Any, sequence: int) -> tuple[float, int]:
    worst, worst_site = -np.inf, -1
    for site in scope[0][_filled(scope, sequence)]:
        score = score_window(measure, model, site)
        if score > worst or (score == worst and site < worst_site):
            worst, worst_site = score, site
    return worst, worst_site
