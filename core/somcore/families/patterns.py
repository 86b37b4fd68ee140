"""Sequences as points: two lie close if the same models score them high and low."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.families.neurons import Floats

_DIMENSIONS = 32
_LINEAR_WITHIN = 3.0  # Nats, beyond which a score counts by its logarithm.
# A median score beyond these, in nats, comes of a dominant family and not of noise. It is low if a
# model suits the family's fixed alignments badly.
_MODEL_NOISE, _SEQUENCE_NOISE = (-6.5, -4.0), (-2.0, 1.0)
_SHRINKAGE = 0.3  # Of the mean squared length, added to each point's before it is made a unit.


class Patterns(NamedTuple):
    """What one trained map has to say about which sequences go together.

    Attributes
    ----------
    landmarks, neurons
        (sequences, models): log-odds under the profiles of single sequences, and under the neurons
        after each start.
    belongs, significant
        (sequences,): which are no strangers, and which match a neuron better than chance would.
    shows_homology
        Whether high scores mean common descent, rather than like composition or a shared signal.
    """

    landmarks: Floats
    neurons: Floats
    belongs: NDArray[np.bool_]
    significant: NDArray[np.bool_]
    shows_homology: bool

    @property
    def is_of_windows(self) -> bool:
        """Whether it is a map of profiles, and of windows around a site."""
        return self.landmarks.size > 0 and not self.shows_homology


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def centred_patterns(scores: Floats) -> Floats:
    """Scores centred and scaled by row, so that a fragment resembles its full-length relatives."""
    patterns = unit_rows(scores - scores.mean(axis=1, keepdims=True))
    return patterns - patterns.mean(axis=0)


def above_noise(scores: Floats) -> Floats:
    """Log-odds less those that each model gives, and each sequence gets, without any kinship."""
    scores = scores - np.median(scores, axis=0).clip(*_MODEL_NOISE)
    return scores - np.median(scores, axis=1, keepdims=True).clip(*_SEQUENCE_NOISE)


def _principal_components(patterns: Floats, count: int) -> Floats:
    """The rows' coordinates along their ``count`` main axes."""
    return patterns @ np.linalg.eigh(patterns.T @ patterns)[1][:, -count:]


def embed(scores: Floats, neurons: int) -> Floats:
    """Points of length about 1, with enough dimensions to fill so many neurons.

    Half are from the plain scores, which tell close relatives apart. Half are from their
    logarithms, in which one close relative does not drown many remote ones.
    """
    halves = []
    for version in (scores, np.arcsinh(above_noise(scores) / _LINEAR_WITHIN)):
        points = _principal_components(centred_patterns(version), max(_DIMENSIONS, neurons // 2))
        # A family that dominates the input lies near the mean. Stretched to full length, its noise
        # would look like structure, and take the neurons that smaller families need.
        squares = (points**2).sum(axis=1, keepdims=True)
        points /= np.sqrt(squares + _SHRINKAGE * squares.mean() + 1e-24)
        halves.append(points / np.sqrt(2 * (points**2).sum(axis=1).mean() + 1e-24))
    return np.hstack(halves)
