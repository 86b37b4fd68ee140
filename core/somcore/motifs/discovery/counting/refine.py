"""Refining matrices so that they tell input sequences from control sequences.

A matrix counted from the sites above a threshold is too sharp, since only good matches are counted,
and it includes whatever the control shares. So it is fitted once more, by logistic regression: the
odds that a sequence is the input's are ``a (1 + b R)``, where R is the mean likelihood ratio of its
windows. That is the model of at most one site in a sequence, with the control as its background.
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
PULL = 10.0
# Flat columns are added at each end, if a sequence has so many windows. In a shorter one, a wider
# matrix would lose too many sites off its ends.
PADDING, ROOM = 1, 20
FAINT = 0.02  # Bits. End columns below this are trimmed.
NEWTON_STEPS = 8


class _Link(NamedTuple):
    """For each matrix: log a and log b, the gradient by each sequence's R, and the gain."""

    parameters: Floats
    slopes: Floats
    gains: Floats


def refine(contrast: Contrast, matrices: Sequence[Floats], widths: range) -> list[Floats]:
    """Each matrix fitted by itself. They come and go as frequencies against even letters."""
    padded = [_padded(np.log(4 * matrix), contrast, widths[-1]) for matrix in matrices]
    start, ends = np.concatenate(padded), np.cumsum([len(each) for each in padded])[:-1]
    weights, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    link = None
    for step in range(1, STEPS + 1):
        current = np.split(weights, ends)
        link = _fit_link(contrast, current, link)
        gradient = np.concatenate(contrast.scorer.expected_letters(current, link.slopes))
        gradient -= PULL * (weights - start)
        gradient -= gradient.mean(axis=1, keepdims=True)
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - SQUARE_MOMENTUM) * (gradient**2 - square)
        spread = np.sqrt(square / (1 - SQUARE_MOMENTUM**step)) + 1
        weights += STEP_SIZE * (1 - (step - 1) / STEPS) * mean / (1 - MOMENTUM**step) / spread
        weights -= np.log(np.exp(weights).mean(axis=1, keepdims=True))
    return [_trimmed(np.exp(each) / 4, widths[0]) for each in np.split(weights, ends)]


def explained(contrast: Contrast, matrices: Sequence[Floats]) -> Floats:
    """The log likelihood that each matrix gains in telling input from control."""
    return _fit_link(contrast, [np.log(4 * matrix) for matrix in matrices]).gains


def _fit_link(contrast: Contrast, weights: Sequence[Floats], before: _Link | None = None) -> _Link:
    """Newton's method for a and b: one more step from ``before``, or else enough from scratch."""
    is_input = np.arange(len(contrast.bounds)) < contrast.size
    importance = np.where(is_input, 1, contrast.size / contrast.control_size)
    windows = np.diff(contrast.bounds).ravel() * contrast.scorer.strands
    ratios = contrast.scorer.odds(weights) / windows
    parameters = before.parameters if before else np.tile([-1.0, 0.0], (len(weights), 1))
    for steps_left in range(1 if before else NEWTON_STEPS, -1, -1):
        log_a, b = parameters[:, :1], np.exp(parameters[:, 1:])
        logits = log_a + np.log1p(b * ratios)
        chances = 1 / (1 + np.exp(-logits))
        residuals = importance * (is_input - chances)
        if steps_left:
            jacobian = np.stack([np.ones_like(ratios), b * ratios / (1 + b * ratios)], axis=1)
            weighted = jacobian * (importance * chances * (1 - chances))[:, None]
            curvature = weighted @ jacobian.transpose(0, 2, 1) + np.eye(2)
            step = np.linalg.solve(curvature, jacobian @ residuals[..., None])[..., 0]
            parameters = parameters + step / np.abs(step).max(axis=1, keepdims=True, initial=1)
    losses = np.logaddexp(0, np.where(is_input, -logits, logits))
    slopes = residuals * b / (1 + b * ratios) / windows
    return _Link(parameters, slopes, (np.log(2) - losses) @ importance)


def _padded(weights: Floats, contrast: Contrast, widest: int) -> Floats:
    roomy = contrast.windows[0, len(weights)] >= ROOM
    spare = min(widest - len(weights), 2 * PADDING * roomy)
    return np.pad(weights, [(spare // 2, spare - spare // 2), (0, 0)])


def _trimmed(matrix: Floats, narrowest: int) -> Floats:
    bits = (matrix * np.log2(4 * matrix)).sum(axis=1)
    first, last = 0, len(matrix) - 1
    while last - first >= narrowest and min(bits[first], bits[last]) < FAINT:
        first, last = (first + 1, last) if bits[first] < bits[last] else (first, last - 1)
    return matrix[first : last + 1]
