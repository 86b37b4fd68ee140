"""What the columns of real motifs look like, as a prior whose parameters are integrated out.

A column's frequencies come from a mixture of Dirichlet distributions. Their kinds (conserved,
partly conserved, flat) follow a Markov chain along the motif, because like columns come in runs.
The numbers are a rounded compromise between fits to half of JASPAR CORE as published and as
weakened by noise. experiments/fit_column_prior.py makes both.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel

KINDS = 3
TRANSITIONS = np.array([[0.62, 0.30, 0.08], [0.36, 0.37, 0.27], [0.10, 0.26, 0.64]])
FIRST = np.array([0.38, 0.34, 0.28])

# Each component gives each letter one of these Dirichlet parameters; the last is for flat columns.
PARAMETERS = [30.0, 0.7, 12.0, 1.5, 5.0, 0.75]
FLAT_STRENGTH = 24.0
_ONE = np.eye(4, dtype=np.int64)
_TWO = _ONE[[0, 1, 0, 1, 0, 2]] + _ONE[[2, 3, 3, 2, 1, 3]]  # AG and CT, then the transversions.
LEVEL = np.vstack([1 - _ONE, 3 - _ONE, 5 - _TWO, np.full((1, 4), 6)])
KIND = np.repeat([0, 1, 2], [4, 10, 1])
SHARE = np.repeat([0.25, 0.15, 0.12, 0.04, 1.0], [4, 4, 2, 4, 1])  # Within its kind.


def column_prior(composition: NDArray[np.float64]) -> NDArray[np.float64]:
    """(2, levels, 4): the Dirichlet parameters for sequences like these, and their log gammas."""
    levels = np.vstack([np.outer(PARAMETERS, np.ones(4)), FLAT_STRENGTH * composition])
    return np.array([levels, np.vectorize(math.lgamma)(levels)])


@kernel("Tuple((f8[:, ::1], f8[:, ::1], f8[::1]))(f8[:, ::1], f8[:, :, ::1])")
def marginals(counts: Any, prior: Any) -> Any:
    """The probability of each column's letters under each component, and under each kind.

    Both are relative to the exponential of the third result, which keeps them in range.
    """
    by_component, by_kind = np.empty((len(counts), len(KIND))), np.zeros((len(counts), KINDS))
    scale, rising = np.empty(len(counts)), np.empty((prior.shape[1], 4))
    for column in range(len(counts)):
        total = counts[column, 0] + counts[column, 1] + counts[column, 2] + counts[column, 3]
        for level in range(len(rising)):
            for letter in range(4):
                after = math.lgamma(prior[0, level, letter] + counts[column, letter])
                rising[level, letter] = after - prior[1, level, letter]
        largest, previous, normaliser = -np.inf, 0.0, 0.0
        for component in range(len(KIND)):
            strength = value = 0.0
            for letter in range(4):
                strength += prior[0, LEVEL[component, letter], letter]
                value += rising[LEVEL[component, letter], letter]
            if abs(strength - previous) > 1e-9:
                previous = strength
                normaliser = math.lgamma(strength + total) - math.lgamma(strength)
            by_component[column, component] = value - normaliser
            largest = max(largest, value - normaliser)
        for component in range(len(KIND)):
            relative = math.exp(max(by_component[column, component] - largest, -200))
            by_component[column, component] = SHARE[component] * relative
            by_kind[column, KIND[component]] += SHARE[component] * relative
        scale[column] = largest
    return by_component, by_kind, scale


@kernel("f8[:, ::1](f8[:, ::1], f8[::1], i8)")
def stretches(by_kind: Any, scale: Any, starts: int) -> Any:
    """[first, n]: the log probability of the n columns from ``first`` on, for some ``starts``."""
    result = np.full((starts, len(scale) + 1), -np.inf)
    belief, joint = np.empty(KINDS), np.empty(KINDS)
    for first in range(starts):
        result[first, 0] = total = 0.0
        for kind in range(KINDS):
            belief[kind] = FIRST[kind]
        for column in range(first, len(scale)):
            chance = 0.0
            for kind in range(KINDS):
                joint[kind] = belief[kind] * by_kind[column, kind]
                chance += joint[kind]
            total += math.log(chance) + scale[column]
            result[first, column - first + 1] = total
            for kind in range(KINDS):
                belief[kind] = 0.0
                for before in range(KINDS):
                    belief[kind] += joint[before] / chance * TRANSITIONS[before, kind]
    return result


@kernel("f8[:, :, ::1](f8[:, ::1], f8[:, ::1], f8[:, :, ::1])")
def predict(counts: Any, by_component: Any, prior: Any) -> Any:
    """The chance of each letter in a further site, as (2, width, 4).

    The second half is how much less it would be had one site with that letter not been counted.
    """
    result = np.zeros((2, len(counts), 4))
    for column in range(len(counts)):
        total = counts[column, 0] + counts[column, 1] + counts[column, 2] + counts[column, 3]
        chance = 0.0
        for component in range(len(KIND)):
            chance += FIRST[KIND[component]] * by_component[column, component]
        for component in range(len(KIND)):
            weight = FIRST[KIND[component]] * by_component[column, component] / chance
            strength = total
            for letter in range(4):
                strength += prior[0, LEVEL[component, letter], letter]
            for letter in range(4):
                seen = counts[column, letter] + prior[0, LEVEL[component, letter], letter]
                left_out = min(counts[column, letter], 1.0)
                result[0, column, letter] += weight * seen / strength
                result[1, column, letter] += weight * (strength - left_out) / (seen - left_out)
        for letter in range(4):
            drop = max(result[0, column, letter] - 1 / result[1, column, letter], 0.0)
            result[1, column, letter] = drop / min(max(counts[column, letter], 1e-3), 1.0)
    return result
