"""A profile map's start: which sequences each neuron begins with, and which gives it its columns.

Baum-Welch only refines what it starts from. So, as a map of vectors starts from their principal
components, this one starts from those of each sequence's scores against a few hundred others.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, significant_score
from somcore.families.patterns import unit_rows
from somcore.families.profile.profiles import Prior
from somcore.families.profile.scoring import rough_scores
from somcore.lattice import Lattice
from somcore.threads import Mapper

_DRAWS = 2
_MOST_LANDMARKS = 1024
# Drawing goes on if this share of the landmarks from new ground matches another with so many nats.
_FRUITFUL_SHARE, _CLEAR_SCORE = 0.5, 30.0
_COVERED_CHANCE = 0.1  # Of being drawn, against 1, for a sequence that a landmark already matches.
_ORDERING_STEPS, _FINAL_RADIUS = 30, 0.6
_SWAP_RADIUS = 0.8  # Little beyond the nearest neighbours.
_STEEPNESS = 6  # So that close relatives decide the places.
_CANDIDATES = 5


def landmark_scores(
    sequences: Encoded, prior: Prior, landmarks: int, random: np.random.Generator, mapper: Mapper
) -> Floats:
    """(sequences, landmarks). Later landmarks come mostly from families that have none yet.

    More than ``landmarks`` are drawn for as long as they keep turning up clear families.
    """
    count, draws = len(sequences), list[Floats]()
    chances, covered = np.ones(count), np.zeros(count, bool)
    size, drawn, is_fruitful = -(-min(landmarks, count) // _DRAWS), 0, False
    while drawn < min(count, _MOST_LANDMARKS if is_fruitful else landmarks):
        chosen = random.choice(count, min(size, count - drawn), False, chances / chances.sum())
        scores = rough_scores(
            [prior.around(sequences, member) for member in chosen], sequences, mapper
        )
        scores[chosen, np.arange(len(chosen))] = np.nan
        is_new = (scores[~covered] > _CLEAR_SCORE).any(axis=0) & ~covered[chosen]
        is_fruitful = is_new.sum() > _FRUITFUL_SHARE * np.sum(~covered[chosen]) > 0
        covered |= (scores > significant_score(1)).any(axis=1)
        covered[chosen], drawn = True, drawn + len(chosen)
        least_chance = _COVERED_CHANCE if drawn < landmarks else 1e-9
        chances[covered] = chances[covered].clip(max=least_chance)
        chances[chosen] = 0
        draws.append(scores)
    # A landmark's score against itself would dwarf all others, so its next best stands in.
    scores = np.hstack(draws)
    return np.where(np.isnan(scores), np.nanmax(scores, axis=1, keepdims=True), scores)


def spread_over(
    lattice: Lattice, points: Floats, members: NDArray[np.bool_], random: np.random.Generator
) -> Indices:
    """Each point's neuron: Ward's groups of the ``members``, with like ones side by side.

    The other points have no say, and go to the nearest group.
    """
    groups = np.zeros(len(points), np.int64)
    if members.sum() > 1:
        single = points[members].astype(np.float32)
        products = single @ single.T  # Much faster than SciPy's distances.
        squares = products.diagonal()[:, None] - products
        distances = np.sqrt(squareform(squares + squares.T, checks=False).clip(min=0))
        groups[members] = fcluster(ward(distances), len(lattice), "maxclust") - 1
    centres = np.zeros((len(lattice), points.shape[1]))
    np.add.at(centres, groups[members], points[members])
    centres, places = unit_rows(centres), random.permutation(len(lattice))
    groups[~members] = (points[~members] @ centres.T).argmax(axis=1)
    # A batch map in which every node must take exactly one centre.
    for sigma in np.geomspace(
        max(lattice.rows, lattice.columns) / 2, _FINAL_RADIUS, _ORDERING_STEPS
    ):
        smoothed = unit_rows(lattice.neighbourhood(sigma)[:, places] @ centres)
        _, places = linear_sum_assignment(centres @ smoothed.T, maximize=True)
    likeness = np.exp(_STEEPNESS * centres @ centres.T)
    return _swapped(places, likeness, lattice.neighbourhood(_SWAP_RADIUS))[groups]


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


def founder(sequences: Encoded, members: Indices, centrality: Floats) -> int:
    """The member that gives a neuron its columns: a central one, and of a usual length.

    It has the guide that most members have. Aligned afresh, they would score higher than on the
    neurons that share their guide, and this neuron would take those neurons' sequences too.
    """
    guides = sequences.guide[members]
    members = members[guides == np.bincount(guides + 1).argmax() - 1]
    central = members[np.argsort(-centrality[members], kind="stable")[:_CANDIDATES]]
    return central[sequences.lengths[central].argsort(kind="stable")[len(central) // 2]]
