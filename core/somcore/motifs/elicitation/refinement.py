"""From a node's k-mers to a motif's sites: the neighbour merge, and Algorithms 1 and 2."""

from typing import Any

import numpy as np

from somcore.jit import kernel, subroutine
from somcore.motifs.elicitation.miscore import (
    MEASURE,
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
    GEOMETRY,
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

_COMMON = f"{MEASURE}, {GEOMETRY}, i4[::1]"


@kernel(f"i4[::1]({_COMMON}, i4[::1])")
def merge_neighbours(measure: Any, geometry: Any, sites: Any, neighbours: Any) -> Any:
    """Add sites from the k-mers of neighbouring nodes (section IV-B).

    For each of those k-mers that is far from every site, the best window around it becomes a site,
    unless that raises the MMS.
    """
    k, end = measure[3], geometry[0][-1]
    merged, size = np.empty(len(sites) + len(neighbours), np.int32), len(sites)
    covered, scores = np.zeros(end, np.bool_), np.empty(len(measure[0]), np.float32)
    for index in range(size):
        merged[index] = sites[index]
        cover(geometry, sites[index], k, covered)
    tally, model = new_tally(measure, sites), new_model(measure)
    mms = fit_model(measure, tally, model)
    for index in range(len(neighbours)):
        look_ahead(measure, neighbours, index)
        place = forward(geometry, neighbours[index])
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


@kernel(f"f4[::1]({MEASURE}, i4[::1])")
def score_sites(measure: Any, sites: Any) -> Any:
    """Each site's score against the matrix of them all."""
    model, scores = new_model(measure), np.empty(len(sites), np.float32)
    fit_model(measure, new_tally(measure, sites), model)
    for index in range(len(sites)):
        look_ahead(measure, sites, index)
        scores[index] = score_window(measure, model, sites[index])
    return scores


@kernel(f"i4[::1]({_COMMON}, i8, i8)")
def limit_scope(measure: Any, geometry: Any, sites: Any, fewest: int, most: int) -> Any:
    """Algorithm 1: give each sequence ``fewest`` to ``most`` sites. ``sites`` come best first."""
    k, model = measure[3], new_model(measure)
    fit_model(measure, new_tally(measure, sites), model)
    scope, scores = new_scope(geometry, k), np.empty(len(measure[0]), np.float32)
    covered, filled = np.zeros(geometry[0][-1], np.bool_), scope[2]
    for site in sites:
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
    return scope[0][: pack(scope)]


# Algorithm 2 asks for the best free window and the worst site after every change, which would be
# quadratic. But one site moves the model little. So a *queue* keeps each sequence's last answer,
# plus the drift up to then: less the drift up to now, that bounds today's answer from below. Only
# a sequence whose bound is the least is looked at again. It is (keys, sites, ages, tournament).


@subroutine()
def _new_queue(sequences: int) -> Any:
    leaves = 1
    while leaves < sequences:
        leaves *= 2
    keys, tournament = np.empty(leaves), np.empty(2 * leaves, np.int64)
    for sequence in range(leaves):
        keys[sequence] = -np.inf if sequence < sequences else np.inf
        tournament[leaves + sequence] = sequence
    for match in range(leaves - 1, 0, -1):
        tournament[match] = tournament[2 * match]
    return keys, np.empty(leaves, np.int64), np.zeros(leaves, np.int64), tournament


@subroutine(allocates=False)
def _requeue(queue: Any, sequence: int, key: float, site: int, age: int) -> None:
    keys, sites, ages, tournament = queue
    keys[sequence], sites[sequence], ages[sequence] = key, site, age
    match = (len(keys) + sequence) // 2
    while match:
        left, right = tournament[2 * match], tournament[2 * match + 1]
        tournament[match] = left if keys[left] <= keys[right] else right
        match //= 2


@subroutine(allocates=False)
def _is_stale(queue: Any, age: int) -> bool:
    """Whether the answer at the front of the queue was found for an older model."""
    _, _, ages, tournament = queue
    return ages[tournament[1]] != age


@subroutine(allocates=False)
def _front(queue: Any) -> tuple[int, int]:
    """The sequence with the least key, and its site."""
    _, sites, _, tournament = queue
    return tournament[1], sites[tournament[1]]


@subroutine(allocates=False)
def _exchange(measure: Any, tally: Any, entering: int, leaving: int) -> None:
    if entering >= 0:
        count(measure, tally, entering, 1.0)
    if leaving >= 0:
        count(measure, tally, leaving, -1.0)


@kernel(f"Tuple((i4[::1], f8))({_COMMON}, i8, i8)")
def refine(measure: Any, geometry: Any, sites: Any, fewest: int, most: int) -> Any:
    """Algorithm 2, on the output of Algorithm 1. Returns the sites and their localized MMS."""
    _, _, composition, k, w = measure
    scope, scores = new_scope(geometry, k), np.empty(len(measure[0]), np.float32)
    for site in sites:
        hold(scope, sequence_of(geometry, site), site)
    filled, size = scope[2], len(sites)
    tally, model, trial = new_tally(measure, sites), new_model(measure), new_model(measure)
    score = fit_model(measure, tally, model)
    free, held = _new_queue(len(filled)), _new_queue(len(filled))
    rarest = 1 / (1 - max(composition[0], composition[1], composition[2], composition[3]))
    drifted, age, before = 0.0, 1, np.inf

    while score < before:
        before = score
        for task in range(2):
            entering = leaving = -1
            if task == 0:  # Acquire the best free window, in place of a full sequence's worst site.
                while _is_stale(free, age):
                    sequence, _ = _front(free)
                    best, site = best_free(measure, geometry, model, scope, sequence, scores)
                    _requeue(free, sequence, drifted + best, site, age)
                sequence, entering = _front(free)
                if entering >= 0 and filled[sequence] >= most:
                    worst, leaving = worst_held(measure, model, scope, sequence)
                    if worst <= score_window(measure, model, entering):
                        continue
            else:  # Eliminate the worst site, if its sequence can spare it.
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
    return scope[0][: pack(scope)], score
