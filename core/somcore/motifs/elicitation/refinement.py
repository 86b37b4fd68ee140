"""From a node's k-mers to a motif's sites: the neighbour merge, and Algorithms 1 and 2."""

from typing import Any, NamedTuple

import numpy as np

from somcore.jit import kernel, subroutine
from somcore.motifs.elicitation.miscore import (
    Measure,
    Tally,
    count,
    drift,
    fit_model,
    look_ahead,
    mms_with,
    new_model,
    new_tally,
    score_window,
)
from somcore.motifs.elicitation.scope import (
    Geometry,
    best_free,
    best_window,
    cover,
    forward,
    hold,
    new_scope,
    pack,
    release,
    sequence_of,
    worst_held,
)

FEWEST_SITES = 2  # A lone site matches its own matrix perfectly, and is no motif.


@kernel("i4[::1](Measure, Geometry, i4[::1], i4[::1])")
def merge_neighbours(measure: Measure, geometry: Geometry, sites: Any, neighbours: Any) -> Any:
    """Add sites from the k-mers of neighbouring nodes (section IV-B).

    For each of those k-mers that is far from every site, the best window around it becomes a site,
    unless that raises the MMS.
    """
    k, end = measure.k, geometry.offsets[-1]
    merged, size = np.empty(len(sites) + len(neighbours), np.int32), len(sites)
    covered, scores = np.zeros(end, np.bool_), np.empty(len(measure.text), np.float32)
    for index in range(size):
        merged[index] = sites[index]
        cover(geometry, np.int64(sites[index]), k, covered)
    tally, model = new_tally(measure, sites), new_model(measure)
    mms = fit_model(measure, tally, model)
    for index in range(len(neighbours)):
        look_ahead(measure, neighbours, index)
        place = forward(geometry, np.int64(neighbours[index]))
        if covered[place]:
            continue
        span = max(place - k, 0), min(place + k + 1, end - k)
        _, best = best_window(measure, geometry, model, span, sites[:0], scores)
        if mms_with(measure, tally, mms, best) <= mms:
            count(measure, tally, best, 1.0)
            mms, merged[size] = fit_model(measure, tally, model), best
            size += 1
            cover(geometry, best, k, covered)
    return merged[:size]


@kernel("f4[::1](Measure, i4[::1])")
def score_sites(measure: Measure, sites: Any) -> Any:
    """Each site's score against the matrix of them all."""
    model, scores = new_model(measure), np.empty(len(sites), np.float32)
    fit_model(measure, new_tally(measure, sites), model)
    for index in range(len(sites)):
        look_ahead(measure, sites, index)
        scores[index] = score_window(measure, model, np.int64(sites[index]))
    return scores


@kernel("i4[::1](Measure, Geometry, i4[::1], i8, i8)")
def limit_scope(measure: Measure, geometry: Geometry, sites: Any, fewest: int, most: int) -> Any:
    """Algorithm 1: give each sequence ``fewest`` to ``most`` sites. ``sites`` come best first."""
    k, model = measure.k, new_model(measure)
    fit_model(measure, new_tally(measure, sites), model)
    scope, scores = new_scope(geometry, k), np.empty(len(measure.text), np.float32)
    covered, filled = np.zeros(geometry.offsets[-1], np.bool_), scope.filled
    for index in range(len(sites)):
        site = np.int64(sites[index])
        sequence = sequence_of(geometry, site)
        if filled[sequence] < most and not covered[forward(geometry, site)]:
            hold(scope, sequence, site)
            cover(geometry, site, k - 1, covered)
    for sequence in range(len(filled)):
        while filled[sequence] < fewest:
            _, best = best_free(measure, geometry, model, scope, sequence, scores)
            if best < 0:
                break
            hold(scope, sequence, best)
    return scope.slots[: pack(scope)]


class SiteQueue(NamedTuple):
    """Finds the best free window, or the worst site, without looking at every sequence again.

    Algorithm 2 asks for both after every change, which would take quadratic time. But one site
    moves the model little, and the *drift* adds up how far it can have moved any score. A
    sequence's key is its last answer plus the drift up to then. Less the drift up to now, that is a
    lower bound on its present answer, so only the sequence with the least key is looked at again.
    """

    keys: Any
    sites: Any  # Each sequence's last answer,
    ages: Any  # and the number of the model that it was found for.
    tournament: Any  # A binary tree, from index 1, of the sequence with the least key below a node.


@subroutine()
def _new_queue(sequences: int) -> SiteQueue:
    leaves = 1
    while leaves < sequences:
        leaves *= 2
    keys, tournament = np.empty(leaves), np.empty(2 * leaves, np.int64)
    for sequence in range(leaves):
        keys[sequence] = -np.inf if sequence < sequences else np.inf
        tournament[leaves + sequence] = sequence
    for match in range(leaves - 1, 0, -1):
        tournament[match] = tournament[2 * match]
    return SiteQueue(keys, np.empty(leaves, np.int64), np.zeros(leaves, np.int64), tournament)


@subroutine(allocates=False)
def _requeue(queue: SiteQueue, sequence: int, key: float, site: int, age: int) -> None:
    keys, sites, ages, tournament = queue
    keys[sequence], sites[sequence], ages[sequence] = key, site, age
    match = (len(keys) + sequence) // 2
    while match:
        left, right = tournament[2 * match], tournament[2 * match + 1]
        tournament[match] = left if keys[left] <= keys[right] else right
        match //= 2


@subroutine(allocates=False)
def _is_stale(queue: SiteQueue, age: int) -> bool:
    """Whether the answer at the front of the queue was found for an older model."""
    return queue.ages[queue.tournament[1]] != age


@subroutine(allocates=False)
def _front(queue: SiteQueue) -> tuple[int, int]:
    """The sequence with the least key, and its site."""
    return queue.tournament[1], queue.sites[queue.tournament[1]]


@subroutine(allocates=False)
def _exchange(measure: Measure, tally: Tally, entering: int, leaving: int) -> None:
    if entering >= 0:
        count(measure, tally, entering, 1.0)
    if leaving >= 0:
        count(measure, tally, leaving, -1.0)


@kernel("Tuple((i4[::1], f8))(Measure, Geometry, i4[::1], i8, i8)")
def refine(measure: Measure, geometry: Geometry, sites: Any, fewest: int, most: int) -> Any:
    """Algorithm 2, on the output of Algorithm 1. Returns the sites and their localized MMS."""
    _, _, composition, k, w = measure
    scope, scores = new_scope(geometry, k), np.empty(len(measure.text), np.float32)
    for index in range(len(sites)):
        site = np.int64(sites[index])
        hold(scope, sequence_of(geometry, site), site)
    filled, size = scope.filled, len(sites)
    tally, model, trial = new_tally(measure, sites), new_model(measure), new_model(measure)
    score = fit_model(measure, tally, model)
    free, held = _new_queue(len(filled)), _new_queue(len(filled))
    rarest = 1 / (1 - max(composition[0], composition[1], composition[2], composition[3]))
    drifted, age, before = 0.0, 1, np.inf

    while score < before:
        before = score
        for adding in (True, False):
            entering = leaving = -1
            if adding:  # Add the best free window, in place of a full sequence's worst site.
                while _is_stale(free, age):
                    sequence, _ = _front(free)
                    best, site = best_free(measure, geometry, model, scope, sequence, scores)
                    _requeue(free, sequence, drifted + best, site, age)
                sequence, entering = _front(free)
                if entering >= 0 and filled[sequence] >= most:
                    worst, leaving = worst_held(measure, model, scope, sequence)
                    if worst <= score_window(measure, model, entering):
                        continue
            else:  # Remove the worst site, if its sequence can spare it.
                while _is_stale(held, age):
                    sequence, _ = _front(held)
                    worst, site = worst_held(measure, model, scope, sequence)
                    _requeue(held, sequence, drifted - worst, site, age)
                sequence, site = _front(held)
                if filled[sequence] > fewest and size > FEWEST_SITES:
                    leaving = site
            if entering < 0 and leaving < 0:
                continue

            _exchange(measure, tally, entering, leaving)
            new_score = fit_model(measure, tally, trial)
            if new_score > score:
                _exchange(measure, tally, leaving, entering)
                continue
            if leaving >= 0:
                release(scope, sequence, leaving)
                size -= 1
            if entering >= 0:
                hold(scope, sequence, entering)
                size += 1
            drifted += rarest * drift(model, trial, w)
            score, model, trial, age = new_score, trial, model, age + 1
            _requeue(free, sequence, -np.inf, -1, 0)
            _requeue(held, sequence, -np.inf, -1, 0)
    return scope.slots[: pack(scope)], score
