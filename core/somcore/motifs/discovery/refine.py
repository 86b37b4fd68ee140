"""Refining matrices so that they tell input sequences from control sequences.

A matrix counted from the sites above a threshold is too sharp, since only good matches are counted.
So it is fitted once more, by logistic regression: the
odds that a sequence is the input's are ``a (1 + b R)``, where R is the mean likelihood ratio of its
windows. That is the model of at most one site in a sequence, with the control as its background.
Each earlier motif multiplies those odds by its own factor, so a later one gains nothing from it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats

# Adam's steps, the first one's size in nats, and its memory of gradients and of their squares.
STEPS, STEP_SIZE, MOMENTUM, SQUARE_MOMENTUM = 14, 0.25, 0.6, 0.9
# The precision of a Gaussian prior around the counted weights. With less, logos get ragged for
# little gain on unseen sequences; with more, the gain goes.
PULL = 2.0
# Flat columns are added at each end, if a sequence has so many windows. In a shorter one, a wider
# matrix would lose too many sites off its ends.
PADDING, ROOM = 2, 20
NEWTON_STEPS = 8


class _Link(NamedTuple):
    """For each matrix: log a and log b; and in each sequence, log(1 + b R) and the slope by R."""

    parameters: Floats
    terms: Floats
    slopes: Floats


def refine(
    contrast: Contrast, matrices: Sequence[Floats], widest: int, explained: Floats
) -> tuple[list[Floats], Floats]:
    """The matrices as frequencies against even letters.

    ``explained`` is the log odds that earlier motifs give each sequence. It is returned with those
    of these motifs added.
    """
    padded = [_padded(np.log(4 * matrix), contrast, widest) for matrix in matrices]
    start, ends = np.concatenate(padded), np.cumsum([len(each) for each in padded])[:-1]
    weights, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    link = _fit_link(
        contrast, padded, explained, np.tile([-1.0, 0], (len(padded), 1)), NEWTON_STEPS
    )
    for step in range(1, STEPS + 1):
        by_matrix = contrast.scorer.expected_letters(np.split(weights, ends), link.slopes)
        gradient = np.concatenate(by_matrix) - PULL * (weights - start)
        gradient -= gradient.mean(axis=1, keepdims=True)
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - SQUARE_MOMENTUM) * (gradient**2 - square)
        spread = np.sqrt(square / (1 - SQUARE_MOMENTUM**step)) + 1
        weights += STEP_SIZE * (1 - (step - 1) / STEPS) * mean / (1 - MOMENTUM**step) / spread
        weights -= np.log(np.exp(weights).mean(axis=1, keepdims=True))
        link = _fit_link(contrast, np.split(weights, ends), explained, link.parameters, 1)
    return np.split(np.exp(weights) / 4, ends), explained + link.terms.sum(axis=0)


def _fit_link(
    contrast: Contrast, weights: Sequence[Floats], explained: Floats, parameters: Floats, steps: int
) -> _Link:
    """So many steps of Newton's method for log a and log b."""
    is_input = contrast.strata.in_input
    importance = np.where(is_input, 1, contrast.size / np.count_nonzero(~is_input))
    windows = np.diff(contrast.bounds).ravel() * contrast.scorer.strands
    ratios = contrast.scorer.odds(weights) / windows
    for steps_left in range(steps, -1, -1):
        log_a, b = parameters[:, :1], np.exp(parameters[:, 1:])
        terms = np.log1p(b * ratios)
        chances = (1 + np.tanh((log_a + explained + terms.cumsum(axis=0)) / 2)) / 2
        residuals = importance * (is_input - chances)
        if steps_left:
            jacobian = np.stack([np.ones_like(ratios), b * ratios / (1 + b * ratios)], axis=1)
            weighted = jacobian * (importance * chances * (1 - chances))[:, None]
            curvature = weighted @ jacobian.transpose(0, 2, 1) + np.eye(2)
            step = np.linalg.solve(curvature, jacobian @ residuals[..., None])[..., 0]
            parameters = parameters + step / np.abs(step).max(axis=1, keepdims=True, initial=1)
    return _Link(parameters, terms, residuals * b / (1 + b * ratios) / windows)


def _padded(weights: Floats, contrast: Contrast, widest: int) -> Floats:
    roomy = contrast.strata.features[: contrast.size, 2].mean() - len(weights) >= ROOM
    spare = min(widest - len(weights), 2 * PADDING * roomy)
    return np.pad(weights, [(spare // 2, spare - spare // 2), (0, 0)])
