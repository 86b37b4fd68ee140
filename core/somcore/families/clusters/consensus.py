"""From the groups that were found to the one map that is saved, with every sequence on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from somcore.families import measures
from somcore.families.clusters.grouping import (
    FAMILY,
    SUBFAMILY,
    Atlas,
    Grouping,
    split_further,
    within,
)
from somcore.families.clusters.labelling import Votes
from somcore.families.encoded import Encoded
from somcore.families.family_map import Belongs, Examples, FamilyMap, Places
from somcore.families.maps import MapOfHMMs
from somcore.families.neurons import MAX_NEURONS, Floats, Indices, Neurons, significant_score
from somcore.families.patterns import Patterns
from somcore.families.profile import seeding
from somcore.families.profile.neurons import ProfileNeurons
from somcore.families.profile.profiles import LONGEST, Prior, Profile
from somcore.families.profile_map import CompositeHMM
from somcore.families.search import Hits
from somcore.lattice import Lattice
from somcore.sequences import DNA
from somcore.threads import Mapper

_BAND_ROWS = 3
_TRAINED_ON = 6  # Members of a clear family that refine its neuron.
_MOST_TRIED = 100_000  # Columns in all, above which a stranger would cost a hundred times a member.


def size_for(neurons: int) -> str:
    """A map with so many neurons or a few more, if there is one."""
    neurons = min(neurons, MAX_NEURONS)
    rows = max(round(math.sqrt(neurons * 3 / 4)), 1)
    return f"{rows}x{min(math.ceil(neurons / rows), MAX_NEURONS // rows)}"


def consensus_map(
    sequences: Sequence[str], grouping: Grouping, *, letters: str, hits: Hits,
    runs: Sequence[Patterns], estimator: MapOfHMMs, strand_votes: Indices, mapper: Mapper = map,
) -> tuple[FamilyMap, Atlas, Places]:  # fmt: skip
    """Train a map with the settings of ``estimator`` on the groups, and place all ``sequences``.

    The first sequences are those that were grouped, by their ``hits`` and any ``runs``.
    ``strand_votes`` say how many more copies of each were given as it is here than reversed.
    The map has no labels yet, and its "clusters" are the small groups of the atlas.
    """
    is_member = grouping.levels[FAMILY] >= 0
    grouped, members = sequences[: len(is_member)], np.flatnonzero(is_member)
    encoded = Encoded.of(grouped, letters, estimator.strand == "both")
    has_kin, nats = grouping.graph.diagonal() > 0, np.zeros(len(grouped))
    has_kin[hits.queries] = True
    np.maximum.at(nats, hits.queries, hits.scores)
    if runs:
        has_kin |= np.mean([run.significant for run in runs], axis=0) >= 0.5
    if isinstance(estimator, CompositeHMM):
        family_map, atlas, scores = _map_of_groups(
            encoded, grouping, has_kin, bool(runs), estimator, mapper
        )
    else:
        fitted = replace(estimator).fit(grouped, letters=letters)
        (family_map, atlas), scores = map_as_trained(fitted, grouping), None

    own = np.arange(len(members))  # A member is its own closest example.
    closest = Hits(own, own, nats[members], np.ones(len(members)))
    places = family_map.locate(encoded.take(members), closest, mapper)
    # A member may score well only because its neuron has learned it by heart.
    places.belongs[:] = np.where(has_kin[members], Belongs.YES, Belongs.MAYBE)
    if scores is not None:  # For the same reason, neurons vote as they were without the member.
        places.voters[:], places.vote_scores[:] = Votes.of(scores[members])
    if (rest := np.setdiff1d(np.arange(len(sequences)), members)).size:
        further = family_map.place([sequences[item] for item in rest], estimator.threads)
        places = Places.joined([places, further]).take(np.argsort(np.r_[members, rest]))
    if family_map.both_strands:
        families = atlas.levels[FAMILY, family_map.clusters]
        turned = _turned_neurons(family_map.neurons, families, places, strand_votes)
        family_map = replace(family_map, reversed_neurons=turned)
        places.on_other_strand[:] ^= np.append(turned, False)[places.neurons]
        _orient_those_without_neurons(family_map.encode(sequences), atlas, places, strand_votes)
    return family_map, atlas, places


def map_as_trained(fitted: MapOfHMMs, grouping: Grouping) -> tuple[FamilyMap, Atlas]:
    """A trained map, on which the sample's sequences of each neuron are a group."""
    is_member, winners = grouping.levels[FAMILY] >= 0, fitted.sample_.scores.argmax(axis=1)
    groups = np.full(len(winners), -1)
    groups[is_member] = np.unique(winners[is_member], return_inverse=True)[1]
    atlas = Atlas.of(grouping, groups)
    on_map = measures.label_neurons(winners, groups, fitted.lattice_.squared_distances)
    return _map(fitted, fitted.neurons_, atlas, on_map, faintest=fitted.faintest_), atlas


def _map_of_groups(
    sequences: Encoded, grouping: Grouping, has_kin: NDArray[np.bool_], is_remote: bool,
    estimator: CompositeHMM, mapper: Mapper,
) -> tuple[FamilyMap, Atlas, Floats | None]:  # fmt: skip
    """A neuron for each subfamily, and more for the large ones, with like ones side by side.

    Remote relatives need full training, which also gives their cross-validated scores.
    """
    lattice = estimator.lattice_
    groups = split_further(grouping.graph, grouping.levels[SUBFAMILY], len(lattice))
    atlas, members = Atlas.of(grouping, groups), np.flatnonzero(groups >= 0)
    # The smallest groups get no neuron if there are too few. Spare neurons repeat the largest.
    on_map = np.arange(len(lattice)) % len(atlas.distances)
    spots = _laid_out(atlas.distances[np.ix_(on_map, on_map)], lattice)
    homes = np.where((groups >= 0) & (groups < len(spots)), spots.take(groups, mode="clip"), -1)
    on_map = on_map[spots.argsort()]

    centrality = within(grouping.graph, groups).sum(axis=1)
    if is_remote:
        training, scores = estimator._train_in_place(sequences, homes, centrality, has_kin, mapper)
        neurons, faintest = training.neurons(), training.faintest
    else:
        subfamilies = grouping.levels[SUBFAMILY]
        neurons = _clear_neurons(sequences, groups, subfamilies, on_map, centrality, mapper)
        faintest, scores = significant_score(len(lattice)), None
    family_map = _map(
        estimator, neurons, atlas, on_map, faintest=faintest,
        examples=Examples(sequences.take(members).canonical(), homes[members], groups[members]),
        tries_all=is_remote or sum(map(len, neurons.profiles)) <= _MOST_TRIED,
    )  # fmt: skip
    return family_map, atlas, scores


def _laid_out(distances: Floats, lattice: Lattice) -> Indices:
    """A neuron for each item: their tree's leaves wind over the map, so a branch is one patch."""
    if len(lattice) == 1:
        return np.zeros(1, np.int64)
    rows, columns = np.divmod(np.arange(len(lattice)), lattice.columns)
    bands = rows // _BAND_ROWS
    path = np.lexsort((rows * (-1) ** columns, columns * (-1) ** bands, bands))
    return path[leaves_list(linkage(squareform(distances, checks=False), "average")).argsort()]


def _clear_neurons(
    sequences: Encoded, groups: Indices, subfamilies: Indices, on_map: Indices,
    centrality: Floats, mapper: Mapper,
) -> ProfileNeurons:  # fmt: skip
    """A profile for each of the groups ``on_map``: its central member, refined by others.

    A small group borrows those from its subfamily.
    """
    prior = Prior.of(sequences.letters, sequences.composition())
    sequences = sequences.pieces(np.arange(len(sequences)), 0, LONGEST)

    def train(number: int) -> Profile:
        members = np.flatnonzero(groups == number)
        founder = seeding.founder(sequences, members, centrality)
        others = np.flatnonzero((subfamilies == subfamilies[founder]) & (groups != number))
        trainers = np.r_[members, others][:_TRAINED_ON]
        return prior.refined(prior.around(sequences, founder), sequences, trainers)

    profiles = list(mapper(train, range(on_map.max() + 1)))
    return ProfileNeurons(sequences.letters, prior.background, tuple(profiles[n] for n in on_map))


def _map(
    estimator: MapOfHMMs, neurons: Neurons, atlas: Atlas, on_map: measures.Numbers, **fields: Any
) -> FamilyMap:
    """``on_map`` has each neuron's group of the ``atlas``."""
    settings = {name: value for name, value in estimator.get_params().items() if name != "threads"}
    return FamilyMap(
        lattice=estimator.lattice_,
        neurons=neurons,
        distances=atlas.distances[np.ix_(on_map, on_map)],
        clusters=on_map.astype(np.int64),
        both_strands=estimator.strand == "both" and neurons.letters == DNA,
        reversed_neurons=np.zeros(len(neurons), bool),
        settings=settings,
        **fields,
    )


def _turned_neurons(
    models: Neurons, families: Indices, places: Places, strand_votes: Indices
) -> NDArray[np.bool_]:
    """Which neurons to read backwards, so that a family reads one way: as most of it was given."""
    count, placed = len(models), (places.neurons >= 0) & (places.belongs > 0)
    winners = places.neurons[placed]
    anchors, is_turned = np.arange(count), np.zeros(count, bool)
    if isinstance(models, ProfileNeurons):
        likeliest = [profile.odds.argmax(axis=1) for profile in models.profiles]
        consensus_sequences = Encoded.joined(likeliest, models.letters, both_strands=True)
        fullest_first = np.argsort(-np.bincount(winners, minlength=count), kind="stable")
        for family in np.unique(families):
            kin = fullest_first[families[fullest_first] == family]
            scores = models.profiles[kin[0]].by_strand(consensus_sequences, kin)
            anchors[kin], is_turned[kin] = kin[0], scores.argmax(axis=0)
    against = np.where(places.on_other_strand[placed] ^ is_turned[winners], 1, -1)
    votes_against = np.bincount(anchors[winners], against * strand_votes[placed], count)
    return is_turned ^ (votes_against > 0)[anchors]


def _orient_those_without_neurons(
    sequences: Encoded, atlas: Atlas, places: Places, strand_votes: Indices
) -> None:
    """They follow one member of their family: on its neuron's strand, or else as it was given."""
    families = np.where(places.belongs, atlas.levels[FAMILY, places.clusters], -1)
    prior, has_neuron = Prior.of(DNA, sequences.composition()), places.neurons >= 0
    for family in np.setdiff1d(families[~has_neuron], -1):
        kin = np.flatnonzero(families == family)
        leader, lost = kin[has_neuron[kin].argmax()], kin[~has_neuron[kin]]
        is_turned = places.on_other_strand[leader] or (leader in lost and strand_votes[leader] < 0)
        sides = prior.around(sequences, leader).by_strand(sequences, lost).argmax(axis=0)
        places.on_other_strand[lost] = sides != is_turned
