"""A profile map's start: which sequences each neuron begins with, and which gives it its columns.

Baum-Welch only refines what it starts from. So, as a map of vectors starts from their principal
components, this one starts from those of each sequence's scores against a few hundred others.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, significant_score
from somcore.families.patterns import unit_rows
from somcore.families.profile.profiles import Prior, ProfileNeurons
from somcore.lattice import Lattice
from somcore.threads import Mapper

_DRAWS = 4
_CANDIDATES = 8
_JUDGES = 32


def landmark_scores(
    sequences: Encoded, prior: Prior, landmarks: int, random: np.random.Generator, mapper: Mapper
) -> Floats:
    """(sequences, landmarks). Later landmarks come mostly from families that have none yet."""
    count, draws = len(sequences), []
    chances, landmarks = np.ones(count), min(landmarks, count)
    for draw in np.array_split(np.arange(landmarks), min(_DRAWS, landmarks)):
        chosen = random.choice(count, len(draw), replace=False, p=chances / chances.sum())
        profiles = tuple(prior.around(sequences[one]) for one in chosen)
        neurons = ProfileNeurons(sequences.letters, prior.background, profiles)
        scores = neurons.log_odds(sequences, mapper)
        covered = (scores > significant_score(1)).any(axis=1)
        chances[covered] = chances[covered].clip(max=0.1)
        chances[chosen] = 0
        scores[chosen, np.arange(len(chosen))] = np.nan
        draws.append(scores)
    # A landmark's score against itself would dwarf all others, so its next best stands in.
    scores = np.hstack(draws)
    return np.where(np.isnan(scores), np.nanmax(scores, axis=1, keepdims=True), scores)


def spread_over(
    lattice: Lattice, points: Floats, members: NDArray[np.bool_], random: np.random.Generator
) -> Indices:
    """Each point's neuron: Ward's clusters of the ``members``, with like ones side by side."""
    groups = np.zeros(len(points), np.int64)
    if members.sum() > 1:
        groups[members] = fcluster(ward(pdist(points[members])), len(lattice), "maxclust") - 1
    centres = np.zeros((len(lattice), points.shape[1]))
    np.add.at(centres, groups[members], points[members])
    centres, places = unit_rows(centres), random.permutation(len(lattice))
    groups[~members] = (points[~members] @ centres.T).argmax(axis=1)
    # A batch map in which every node must take exactly one centre.
    for sigma in np.geomspace(max(lattice.rows, lattice.columns) / 2, 0.6, 30):
        smoothed = unit_rows(lattice.neighbourhood(sigma)[:, places] @ centres)
        _, places = linear_sum_assignment(centres @ smoothed.T, maximize=True)
    likeness = np.exp(6 * centres @ centres.T)  # Steep, so that close kin count most.
    return _swapped(places, likeness, lattice.neighbourhood(0.8))[groups]


def _swapped(places: Indices, likeness: Floats, nearness: Floats) -> Indices:
    """Swap two places while that brings like centres nearer, which undoes the map's folds."""
    np.fill_diagonal(likeness, 0)
    nearness = nearness[np.ix_(places, places)] - np.eye(len(places))
    worth = likeness @ nearness  # Of each centre, in each centre's place.
    while True:
        gains = worth - worth.diagonal()[:, None] + likeness * nearness
        gains += gains.T
        one, other = pair = list(np.unravel_index(gains.argmax(), gains.shape))
        if gains[one, other] < 1e-6:
            return places
        worth += np.outer(likeness[other] - likeness[one], nearness[one] - nearness[other])
        for table in (places, nearness, nearness.T, worth.T):
            table[pair] = table[pair[::-1]]


def founder(sequences: Encoded, members: Indices, points: Floats, prior: Prior) -> int:
    """Of the central members, the one that best explains the others, so rarely a fragment."""
    central = members[np.argsort(-points[members] @ points[members].mean(axis=0), kind="stable")]
    judges = central[:: 1 + len(central) // _JUDGES]

    def merit(candidate: int) -> float:
        scores = prior.around(sequences[candidate]).log_odds(sequences, judges[judges != candidate])
        return scores.sum() / max(len(scores), 1)

    return max(central[:_CANDIDATES], key=merit)
