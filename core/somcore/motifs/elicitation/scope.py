"""Where a motif's sites lie: on which sequence and strand, and which windows they leave free.

A site is a window's start in the text of a `Kmers`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from somcore.jit import subroutine
from somcore.motifs.elicitation.miscore import Measure, Model, lowest, score_window, score_windows


class Geometry(NamedTuple):
    """Where the sequences and their strands lie in the text of a `Kmers`."""

    offsets: Annotated[Any, "i8[::1]"]  # Each sequence's start, then the forward strand's end.
    mirror: Annotated[int, "i8"]  # The sum of the starts of a window and its reverse complement.
    strands: Annotated[int, "i8"]


class HeldSites(NamedTuple):
    """A motif's sites, by sequence. They never overlap, so a slot for every k letters is enough."""

    slots: Any
    firsts: Any  # Each sequence's first slot.
    filled: Any  # How many of its slots each sequence has filled.


@subroutine(allocates=False)
def forward(geometry: Geometry, start: int) -> int:
    """Where a window, on either strand, starts on the forward one."""
    return min(start, geometry.mirror - start)


@subroutine(allocates=False)
def sequence_of(geometry: Geometry, start: int) -> int:
    offsets, position = geometry.offsets, forward(geometry, start)
    low, size = 0, len(offsets)
    while size > 1:
        low += size // 2 * (offsets[low + size // 2] <= position)
        size -= size // 2
    return low


@subroutine(allocates=False)
def _on_strand(geometry: Geometry, strand: int, first: int, stop: int) -> tuple[int, int]:
    """Where the windows that start from ``first`` to ``stop`` lie on the given strand."""
    end = geometry.mirror + 1
    return (end - stop, end - first) if strand else (first, stop)


@subroutine(allocates=False)
def best_window(
    measure: Measure, geometry: Geometry, model: Model, span: Any, taken: Any, scores: Any
) -> tuple[float, int]:
    """The best window, on either strand, that starts in ``span`` and overlaps none ``taken``."""
    k, best, best_start = measure.k, np.inf, -1
    for strand in range(geometry.strands):
        first, stop = _on_strand(geometry, strand, *span)
        score_windows(measure, model, first, stop, scores)
        for site in taken:
            place = forward(geometry, np.int64(site))
            left, right = _on_strand(geometry, strand, place - k + 1, place + k)
            for start in range(max(left, first), min(right, stop)):
                scores[start] = np.inf
        score, start = lowest(scores, first, stop)
        if score < best:
            best, best_start = score, start
    return best, best_start


@subroutine(allocates=False)
def cover(geometry: Geometry, site: int, reach: int, flags: Any) -> None:
    """Flag the forward strand's starts that are within ``reach`` of a site's."""
    place = forward(geometry, site)
    for position in range(max(place - reach, 0), place + reach + 1):
        flags[position] = True


@subroutine()
def new_scope(geometry: Geometry, k: int) -> HeldSites:
    offsets = geometry.offsets
    firsts = np.empty(len(offsets), np.int64)
    for sequence in range(len(offsets)):
        firsts[sequence] = offsets[sequence] // k
    return HeldSites(np.empty(firsts[-1], np.int32), firsts, np.zeros(len(offsets) - 1, np.int64))


@subroutine(allocates=False)
def _filled(scope: HeldSites, sequence: int) -> slice:
    _, firsts, filled = scope
    return slice(firsts[sequence], firsts[sequence] + filled[sequence])


@subroutine(allocates=False)
def hold(scope: HeldSites, sequence: int, site: int) -> None:
    slots, firsts, filled = scope
    slots[firsts[sequence] + filled[sequence]] = site
    filled[sequence] += 1


@subroutine(allocates=False)
def release(scope: HeldSites, sequence: int, site: int) -> None:
    held = scope.slots[_filled(scope, sequence)]
    for index in range(len(held)):
        if held[index] == site:
            held[index] = held[-1]
    scope.filled[sequence] -= 1


@subroutine(allocates=False)
def pack(scope: HeldSites) -> int:
    """Move all sites to the first slots, which ends the scope's use, and return their number."""
    size = 0
    for sequence in range(len(scope.filled)):
        for site in scope.slots[_filled(scope, sequence)]:
            scope.slots[size] = site
            size += 1
    return size


@subroutine(allocates=False)
def best_free(
    measure: Measure, geometry: Geometry, model: Model, scope: HeldSites, sequence: int, scores: Any
) -> tuple[float, int]:
    """The score and start of a sequence's best window that overlaps no site; -1 if none."""
    span = geometry.offsets[sequence], geometry.offsets[sequence + 1] - measure.k
    return best_window(
        measure, geometry, model, span, scope.slots[_filled(scope, sequence)], scores
    )


@subroutine(allocates=False)
def worst_held(
    measure: Measure, model: Model, scope: HeldSites, sequence: int
) -> tuple[float, int]:
    """The score and start of a sequence's worst site; -1 if it has none."""
    worst, worst_site = -np.inf, -1
    for site in scope.slots[_filled(scope, sequence)]:
        score = score_window(measure, model, np.int64(site))
        if score > worst or (score == worst and site < worst_site):
            worst, worst_site = score, site
    return worst, worst_site
