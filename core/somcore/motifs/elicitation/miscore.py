"""MISCORE and localized MISCORE of a set of sites that changes one site at a time (eq. 1 to 8).

The two are one formula. Localized MISCORE is a weighted mean, over blocks of w letters, of a
block's distance from the motif times its *rarity*, 1 / its distance from the reference model. Plain
MISCORE is the case of a single block, w = k, whose rarity also counts its complexity.

A set of sites is kept as a *tally*: its letter counts, and the same counts within each block,
weighted by rarity. The set's mean score follows from those alone, however many sites there are.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from somcore.jit import subroutine
from somcore.simd import (
    LANES,
    inline,
    lane_numbers,
    load,
    minimum,
    prefetch_ahead,
    smallest,
    splat,
    store,
    where,
)


class Measure(NamedTuple):
    """What MISCORE needs to know of the input. The arrays are those of a `Kmers`."""

    text: Annotated[Any, "u1[::1]"]
    rarity: Annotated[Any, "f4[::1]"]  # Of the block that starts at each position.
    composition: Annotated[Any, "f8[::1]"]
    k: Annotated[int, "i8"]
    w: Annotated[int, "i8"]  # The width of a block.


class Tally(NamedTuple):
    """The letter counts of a set of sites."""

    counts: Any  # (k, 4)
    weighted: Any  # (blocks, w, 4): each site counts by the rarity of its block.


class Model(NamedTuple):
    """A motif, as windows are scored against it."""

    mismatches: Any  # (k, 4): what each letter adds to a block's distance.
    weights: Any  # (blocks,): eq. 6.
    purities: Any  # (k,): working space for `fit_model`.


@inline
def look_ahead(measure: Measure, starts: Any, index: int) -> None:
    """Prefetch what scoring a later window will read: a node's windows lie all over the text."""
    prefetch_ahead(measure.text, starts, index)
    prefetch_ahead(measure.rarity, starts, index)


@subroutine()
def new_tally(measure: Measure, starts: Any) -> Tally:
    """The tally of the windows at ``starts``."""
    k, w = measure.k, measure.w
    tally = Tally(np.zeros((k, 4)), np.zeros((k - w + 1, w, 4)))
    for index in range(len(starts)):
        look_ahead(measure, starts, index)
        count(measure, tally, np.int64(starts[index]), 1.0)
    return tally


@subroutine()
def new_model(measure: Measure) -> Model:
    """An uninitialised model, for `fit_model` to fill."""
    k, w = measure.k, measure.w
    return Model(np.empty((k, 4), np.float32), np.empty(k - w + 1, np.float32), np.empty(k))


@subroutine(allocates=False)
def count(measure: Measure, tally: Tally, start: int, sign: float) -> None:
    """Add a window to the tally or, if ``sign`` is -1, take it out."""
    text, rarity, _, k, w = measure
    counts, weighted = tally
    for position in range(k):
        counts[position, text[start + position]] += sign
    for block in range(k - w + 1):
        weight = sign * rarity[start + block]
        for offset in range(w):
            weighted[block, offset, text[start + block + offset]] += weight


@inline
def _column_sum(counts: Any) -> float:
    return counts[0, 0] + counts[0, 1] + counts[0, 2] + counts[0, 3]


@subroutine(allocates=False, fastmath={"reassoc", "arcp"})
def fit_model(measure: Measure, tally: Tally, model: Model) -> float:
    """Write the set's motif to ``model``, and return its MMS (eq. 4) or localized MMS (eq. 8)."""
    _, _, composition, k, w = measure
    counts, weighted = tally
    mismatches, weights, purities = model
    sites = _column_sum(counts)
    rarities = 1 / composition[0], 1 / composition[1], 1 / composition[2], 1 / composition[3]
    for position in range(k):
        purity = 0.0
        for letter in range(4):
            mismatches[position, letter] = (sites - counts[position, letter]) / (sites * w)
            purity += (counts[position, letter] * rarities[letter]) ** 2
        purities[position] = purity
    score = all_purity = 0.0
    for block in range(k - w + 1):
        purity = distance = 0.0  # Eq. 7, but for a factor that eq. 6 cancels.
        for offset in range(w):
            purity += purities[block + offset]
            for letter in range(4):
                others = sites - counts[block + offset, letter]
                distance += weighted[block, offset, letter] * others
        weights[block] = purity
        all_purity += purity
        score += purity * distance
    for block in range(k - w + 1):
        weights[block] /= all_purity
    return score / (all_purity * sites * sites * w)


@inline
def mms_with(measure: Measure, tally: Tally, mms: float, start: int) -> float:
    """What a plain MMS would be with one more window, without changing the tally."""
    text, rarity, _, k, _ = measure
    counts, weighted = tally
    sites, rarities = _column_sum(counts), _column_sum(weighted[0])
    mismatches = mms * k * sites * sites  # Between all pairs of sites, weighted by rarity.
    for position in range(k):
        letter = text[start + position]
        mismatches += rarities - weighted[0, position, letter]
        mismatches += rarity[start] * (sites - counts[position, letter])
    return mismatches / (k * (sites + 1) * (sites + 1))


@subroutine(allocates=False)
def drift(before: Model, after: Model, w: int) -> float:
    """The most that a window's score can differ between two models, per unit of rarity."""
    most = np.float64(0)
    for block in range(len(before.weights)):
        old, new = before.weights[block], after.weights[block]
        for position in range(block, block + w):
            change = np.float32(0)
            for letter in range(4):
                was, now = before.mismatches[position, letter], after.mismatches[position, letter]
                difference = new * now - old * was
                change = max(change, abs(difference))
            most += change
    return most


@inline
def _score_lanes(measure: Measure, model: Model, start: int) -> Any:
    text, rarity, _, k, w = measure
    mismatches, weights, _ = model
    score = weight = splat(0)
    for position in range(k):
        # A letter counts by the weights of the blocks that cover it, which slide along with it.
        entering = splat(0)
        if position <= k - w:
            entering = load(rarity, start + position) * weights[position]
        if position >= w:
            entering -= load(rarity, start + position - w) * weights[position - w]
        weight += entering
        letter = load(text, start + position)
        low = where(letter < 1, mismatches[position, 0], mismatches[position, 1])
        high = where(letter < 3, mismatches[position, 2], mismatches[position, 3])
        score += where(letter < 2, low, high) * weight
    return score


@inline
def score_windows(measure: Measure, model: Model, first: int, stop: int, scores: Any) -> None:
    """Fill ``scores[first:stop]`` (eq. 1 or 5) in whole vectors. NaN where no window starts."""
    for start in range(first, stop, LANES):
        store(scores, start, _score_lanes(measure, model, start))


@subroutine(allocates=False)
def score_window(measure: Measure, model: Model, start: int) -> float:
    """One window's score, rounded exactly as in `score_windows`, so that the two compare."""
    return smallest(where(lane_numbers() == 0, _score_lanes(measure, model, start), np.inf))


@inline
def lowest(scores: Any, first: int, stop: int) -> tuple[float, int]:
    """The least of ``scores[first:stop]`` and its first place, or infinity if all are NaN."""
    least, places = splat(np.inf), splat(0)
    for start in range(first, stop, LANES):
        lanes = where(lane_numbers() < stop - start, load(scores, start), np.inf)
        places = where(lanes < least, start - first, places)
        least = minimum(lanes, least)
    value = smallest(least)
    places = where(least == value, places, np.inf)
    vector = smallest(places)  # A multiple of LANES, so exact in a float32 up to 2^28.
    lane = smallest(where(places == vector, lane_numbers(), LANES))
    return value, first + int(vector) + int(lane)
