"""Scaled forward-backward and gradient steps for fully connected HMMs, a neuron in each lane.

A block of `LANES` neurons is one flat array of vectors: with N states and M letters, N rows of N
transitions, a row of N initial probabilities, then N rows of M + 1 emissions. The last emission is
that of an unknown letter: 1, and never learned. Logits, probabilities and counts share the layout.
"""

import math
from typing import Any

import numpy as np

from somcore.jit import kernel, subroutine
from somcore.simd import LANES, add_to, aligned, exp2, inline, load, log2, splat, store, where

# The forward pass is kept a segment at a time, so memory stays in cache for any length.
SEGMENT = 512
# No probability falls further than this below its row's largest, so no product of three underflows.
LOWEST_LOGIT = -25.0
_NEGLIGIBLE_PULL = 1e-6
_FLOAT32_TERMS = 32  # Summing more logarithms in float32 would let its rounding show.


@inline
def _emission(states: int, letters: int, state: int) -> int:
    return ((states + 1) * states + state * (letters + 1)) * LANES


@inline
def _row(states: int, letters: int, row: int) -> tuple[int, int]:
    """Where one of the 2N + 1 distributions starts and stops."""
    if row <= states:
        return row * states * LANES, (row + 1) * states * LANES
    start = _emission(states, letters, row - states - 1)
    return start, start + letters * LANES


@subroutine()
def _softmax(logits: Any, model: Any, states: int, letters: int) -> None:
    for row in range(2 * states + 1):
        start, stop = _row(states, letters, row)
        largest, mass = load(logits, start), splat(0)
        for at in range(start, stop, LANES):
            largest = where(load(logits, at) > largest, load(logits, at), largest)
        for at in range(start, stop, LANES):
            gap = load(logits, at) - largest
            power = exp2(where(gap < LOWEST_LOGIT, LOWEST_LOGIT, gap) * (1 / math.log(2)))
            store(model, at, power)
            mass += power
        scale = splat(1) / mass
        for at in range(start, stop, LANES):
            store(model, at, load(model, at) * scale)
        if row > states:
            store(model, stop, splat(1))


@subroutine()
def _models(logits: Any, states: int, letters: int) -> Any:
    models = aligned(logits.size)[: logits.size].reshape(logits.shape)
    for block in range(len(logits)):
        _softmax(logits[block], models[block], states, letters)
    return models


@subroutine(allocates=False)
def _forward(
    model: Any, states: int, letters: int, segment: Any, prior: Any, alphas: Any, scales: Any
) -> None:
    """Fill ``alphas`` and ``scales``, and advance ``prior``, the next state's distribution."""
    width = states * LANES
    for t in range(len(segment)):
        row, mass = t * width, splat(0)
        for j in range(states):
            emission = load(model, _emission(states, letters, j) + segment[t] * LANES)
            alpha = load(prior, j * LANES) * emission
            store(alphas, row + j * LANES, alpha)
            mass += alpha
        store(scales, t * LANES, mass)
        scale = splat(1) / mass
        for j in range(0, width, 2 * LANES):  # Two states at once share their loads of alpha.
            k = min(j + LANES, width - LANES)
            to_j, to_k = splat(0), splat(0)
            for i in range(states):
                alpha = load(alphas, row + i * LANES)
                to_j += alpha * load(model, i * width + j)
                to_k += alpha * load(model, i * width + k)
            store(prior, j, to_j * scale)
            store(prior, k, to_k * scale)


@subroutine(allocates=False)
def _backward(
    model: Any, states: int, letters: int, segment: Any, alphas: Any, scales: Any, later: Any,
    betas: Any, counts: Any,
) -> None:  # fmt: skip
    """Add a segment's expected counts, those of transitions still lacking their factor a_ij.

    ``later`` holds b_j(o) beta(j) / scale of the letter after the segment, and then of its first.
    """
    width = states * LANES
    for t in range(len(segment) - 1, -1, -1):
        scale = splat(1) / load(scales, t * LANES)
        for i in range(states):
            alpha, beta = load(alphas, t * width + i * LANES) * scale, splat(0)
            for j in range(states):
                at, onward = i * width + j * LANES, load(later, j * LANES)
                beta += load(model, at) * onward
                add_to(counts, at, alpha * onward)
            beta = where(beta == 0, 1, beta)  # Nothing follows the sequence's last letter.
            at = _emission(states, letters, i) + segment[t] * LANES
            add_to(counts, at, alpha * beta)
            store(betas, i * LANES, beta * scale * load(model, at))
        for j in range(states):
            store(later, j * LANES, load(betas, j * LANES))


@subroutine()
def _workspace(blocks: int, states: int, starts: Any) -> Any:
    """Per block: the prior at each segment's start, and the last segment's alphas and scales."""
    longest, width = 0, states * LANES
    for index in range(len(starts) - 1):
        longest = max(longest, starts[index + 1] - starts[index])
    kept = min(longest, SEGMENT)
    return (
        _rows(blocks, (longest // SEGMENT + 2) * width),
        _rows(blocks, kept * width),
        _rows(blocks, kept * LANES),
    )


@subroutine()
def _rows(rows: int, columns: int) -> Any:
    return aligned(rows * columns)[: rows * columns].reshape(rows, columns)


@subroutine()
def _score(models: Any, states: int, letters: int, sequence: Any, work: Any, scores: Any) -> None:
    """Each neuron's log-likelihood of one sequence."""
    width, bits = states * LANES, np.empty(LANES, np.float32)
    for block in range(len(models)):
        priors, alphas, scales = work[0][block], work[1][block], work[2][block]
        for at in range(0, width, LANES):
            store(priors, at, load(models[block], states * width + at))
        for lane in range(LANES):
            scores[block * LANES + lane] = 0
        for first in range(0, len(sequence), SEGMENT):
            segment, kept = sequence[first : first + SEGMENT], first // SEGMENT * width
            for at in range(kept, kept + width, LANES):
                store(priors, at + width, load(priors, at))
            _forward(
                models[block], states, letters, segment, priors[kept + width :], alphas, scales
            )
            for t in range(0, len(segment), _FLOAT32_TERMS):
                summed = splat(0)
                for at in range(t * LANES, min(t + _FLOAT32_TERMS, len(segment)) * LANES, LANES):
                    scale = load(scales, at)
                    summed += log2(scale) + scale * 0  # The product carries a NaN through.
                store(bits, 0, summed)
                for lane in range(LANES):
                    scores[block * LANES + lane] += bits[lane] * math.log(2)


@subroutine()
def _gradient(
    model: Any, states: int, letters: int, sequence: Any, priors: Any, alphas: Any, scales: Any,
    counts: Any,
) -> None:  # fmt: skip
    """Put in ``counts`` the log-likelihood's gradient for the sequence that was just scored."""
    width, last = states * LANES, (len(sequence) - 1) // SEGMENT
    later, betas = _rows(2, width)
    later[:] = 0
    counts[:] = 0
    for number in range(last, -1, -1):
        segment = sequence[number * SEGMENT : (number + 1) * SEGMENT]
        if number < last:
            _forward(model, states, letters, segment, priors[number * width :], alphas, scales)
        _backward(model, states, letters, segment, alphas, scales, later, betas, counts)
    for at in range(0, width, LANES):
        store(counts, states * width + at, load(later, at))
    for at in range(0, (states + 1) * width, LANES):
        store(counts, at, load(counts, at) * load(model, at))
    for row in range(2 * states + 1):
        start, stop = _row(states, letters, row)
        visits = splat(0)
        for at in range(start, stop, LANES):
            visits += load(counts, at)
        for at in range(start, stop, LANES):
            store(counts, at, load(counts, at) - load(model, at) * visits)
        if row > states:
            store(counts, stop, splat(0))


@kernel("f8[:, ::1](f4[:, ::1], i8, i8, u1[::1], i8[::1])")
def log_likelihoods(logits: Any, states: int, letters: int, codes: Any, starts: Any) -> Any:
    """(sequences, blocks * LANES), where sequence i is ``codes[starts[i]:starts[i + 1]]``."""
    models, work = _models(logits, states, letters), _workspace(len(logits), states, starts)
    scores = np.empty((len(starts) - 1, len(logits) * LANES))
    for index in range(len(scores)):
        sequence = codes[starts[index] : starts[index + 1]]
        _score(models, states, letters, sequence, work, scores[index])
    return scores


@kernel(
    "b1(f4[:, ::1], i8, i8, u1[::1], i8[::1], i8[::1], f8[::1], f8[::1], f8[::1], f8[:, ::1],"
    " f8, b1, f4[:, ::1], f4[::1])"
)
def present(
    logits: Any, states: int, letters: int, codes: Any, starts: Any, order: Any, rates: Any,
    sigmas: Any, reaches: Any, squared_distances: Any, momentum: float, online: bool, steps: Any,
    shares: Any,
) -> bool:  # fmt: skip
    """Present the sequences ``order``, each with its rate, sigma and squared reach on the lattice.

    Online, ``steps`` is the momentum term and ``logits`` move after every sequence. Otherwise
    ``steps`` sums the moves and ``shares`` the neighbourhood weights.

    Returns False at a score that is not finite.
    """
    neurons, size = len(squared_distances), logits.shape[1]
    models, work = _models(logits, states, letters), _workspace(len(logits), states, starts)
    scores, pulls = np.empty(len(logits) * LANES), np.zeros(len(logits) * LANES, np.float32)
    gradient, kept = aligned(size), momentum if online else 1.0
    gradient[:] = 0
    for step, index in enumerate(order):
        sequence = codes[starts[index] : starts[index + 1]]
        _score(models, states, letters, sequence, work, scores)
        winner = 0
        for neuron in range(neurons):
            if not math.isfinite(scores[neuron]):
                return False
            if scores[neuron] > scores[winner]:
                winner = neuron
        for neuron, squared in enumerate(squared_distances[winner]):
            pull = math.exp(squared / (-2 * sigmas[step] ** 2))
            pulls[neuron] = pull if squared <= reaches[step] and pull > _NEGLIGIBLE_PULL else 0
            shares[neuron] += pulls[neuron]
        for block in range(len(logits)):
            pulled = False
            for lane in range(LANES):
                pulled |= pulls[block * LANES + lane] > 0
            if pulled:
                _gradient(
                    models[block], states, letters, sequence, work[0][block], work[1][block],
                    work[2][block], gradient,
                )  # fmt: skip
            elif not (online and momentum):
                continue
            rate = load(pulls, block * LANES) * rates[step]
            for at in range(0, size, LANES):
                move = load(steps, block * size + at) * kept + load(gradient, at) * rate
                store(steps, block * size + at, move)
                if online:
                    add_to(logits, block * size + at, move)
            if online:
                _softmax(logits[block], models[block], states, letters)
    return True
