"""From the patterns of several maps to one map of the clusters that they agree on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.families import measures
from somcore.families.clusters.grouping import Grouping, Run, by_size, group_together
from somcore.families.clusters.labelling import Labeller, by_turns
from somcore.families.encoded import Encoded
from somcore.families.family_map import Belongs, FamilyMap, Places, cluster_names
from somcore.families.maps import MapOfHMMs
from somcore.families.neurons import MAX_NEURONS, Floats, Indices, significant_score
from somcore.families.patterns import neuron_distances
from somcore.families.profile.neurons import ProfileNeurons
from somcore.settings import map_shape
from somcore.threads import Mapper

_MOST_EXAMPLES = 10_000
_DECOYS, _DECOY_LETTERS = 48, 200
_NEURONS_PER_CLUSTER = 1.5


class Levels(NamedTuple):
    """For each sequence, its groups, and how well its company in each holds over the runs."""

    families: Indices
    subfamilies: Indices
    clusters: Indices
    family_stability: Floats
    subfamily_stability: Floats
    stability: Floats


class Consensus(NamedTuple):
    """``grouping`` is of the sample. The other arrays have an entry for every sequence.

    An example's label and confidence in ``places`` are those that it gets from the other examples.
    """

    family_map: FamilyMap
    grouping: Grouping
    places: Places
    belongs: Indices
    levels: Levels


def size_for(clusters: int) -> str:
    """A map with room for so many clusters, if there is one."""
    neurons = min(_NEURONS_PER_CLUSTER * clusters, MAX_NEURONS)
    rows = max(round(math.sqrt(neurons * 3 / 4)), 1)
    return f"{rows}x{min(math.ceil(neurons / rows), MAX_NEURONS // rows)}"


def consensus(
    estimator: MapOfHMMs, sequences: Sequence[str], letters: str, sampled: Indices,
    runs: Sequence[Run], labels: Sequence[str | None], n_clusters: int | None, may_grow: bool,
    mapper: Mapper = map,
) -> Consensus:  # fmt: skip
    """Train ``estimator`` on the clusters that ``runs`` found among the ``sampled`` sequences.

    ``labels`` name things afterwards, and have no part in clusters or neurons.
    """
    patterns, grouping = [run.patterns for run in runs], group_together(runs, n_clusters)
    roomy = size_for(grouping.clusters.max() + 1)
    if may_grow and np.prod(map_shape(roomy)) > np.prod(map_shape(estimator.map_size)):
        estimator.map_size = roomy
    encoded = estimator._begin([sequences[index] for index in sampled], letters)
    homes = estimator._fit_to_clusters(
        encoded, patterns, grouping.clusters, grouping.points, mapper
    )
    family_map, grouping = unlabelled_map(estimator, grouping, homes)

    names, classes = measures.number_labels(labels)
    if not names:
        classes[sampled] = grouping.clusters
    examples = np.sort(by_turns(classes)[:_MOST_EXAMPLES])
    core = np.union1d(sampled, examples)
    trained, members = core.searchsorted(sampled), grouping.clusters >= 0
    allowed = np.ones((len(core), len(family_map.neurons)), bool)
    allowed[trained[members]] = grouping.clusters[members, None] == family_map.clusters
    texts, prepared = [sequences[index] for index in core], estimator.sample_.sequences
    is_whole = len(prepared.codes) == sum(map(len, texts))  # Else some were left out, or cut.
    places, prepared, scores = family_map._locate(
        texts, mapper, allowed, prepared if is_whole else None
    )
    scores[trained] = estimator.sample_.scores
    family_map = _oriented(family_map, places)

    # A sequence may score well only because its neuron has learned it by heart.
    belongs = family_map.belongs(places)
    significant = estimator.sample_.patterns.significant[members]
    belongs[trained[members]] = np.where(significant, Belongs.YES, Belongs.MAYBE)
    known = np.flatnonzero(np.isin(core, examples))
    if (belongs[known] > Belongs.NO).any():
        known = known[belongs[known] > Belongs.NO]
    family_map = _labelled(
        family_map, names, places, prepared, scores, known, classes[core[known]], mapper
    )
    unknown = np.setdiff1d(np.flatnonzero(belongs), known)
    family_map._judge(places, prepared, scores, unknown, mapper)

    if (rest := np.setdiff1d(np.arange(len(sequences)), core)).size:
        further = family_map.place([sequences[index] for index in rest], estimator.threads)
        order = np.argsort(np.r_[core, rest])
        places = Places._make(field[order] for field in Places.joined([places, further]))
        belongs = np.r_[belongs, family_map.belongs(further)][order]
    levels = _levels(grouping, runs, sampled, places.neurons, belongs > Belongs.NO, family_map)
    return Consensus(family_map, grouping, places, belongs, levels)


def unlabelled_map(
    fitted: MapOfHMMs, grouping: Grouping, homes: Indices
) -> tuple[FamilyMap, Grouping]:
    """``homes`` are the sample's neurons. A cluster that leads on none joins those that do."""
    distances, clusters = neuron_distances(fitted.sample_.scores), grouping.clusters
    nearest = fitted.lattice_.squared_distances + distances / 4  # Likeness breaks the ties.
    of_neurons = measures.label_neurons(homes, clusters, nearest)
    clusters = np.where(np.isin(clusters, [-1, *of_neurons]), clusters, of_neurons[homes])
    numbers, renumbered = np.zeros(clusters.max() + 1, np.int64), by_size(clusters)
    numbers[clusters[clusters >= 0]] = renumbered[clusters >= 0]
    family_map = FamilyMap(
        lattice=fitted.lattice_,
        neurons=fitted.neurons_,
        faintest=fitted.faintest_,
        distances=distances,
        clusters=numbers[of_neurons],
        both_strands=fitted.sample_.sequences.both_strands,
        reversed_neurons=np.zeros(len(distances), bool),
        labels=None,
        labeller=None,
        names=cluster_names(renumbered.max() + 1),
        settings={name: value for name, value in fitted.get_params().items() if name != "threads"},
    )
    changed: dict[str, Any] = {"clusters": renumbered, grouping.lead: renumbered}
    return family_map, grouping._replace(**changed)


def _oriented(family_map: FamilyMap, places: Places) -> FamilyMap:
    """Make related neurons read one way, that of most of their sequences. Amends ``places``."""
    models, count = family_map.neurons, len(family_map.neurons)
    if not family_map.both_strands:
        return family_map
    anchors, is_reversed = np.arange(count), np.zeros(count, bool)
    if isinstance(models, ProfileNeurons):
        likeliest = [profile.odds.argmax(axis=1) for profile in models.profiles]
        consensus_sequences = Encoded.joined(likeliest, models.letters, both_strands=True)
        left = np.argsort(-np.bincount(places.neurons, minlength=count), kind="stable")
        while len(left):
            scores = models.profiles[left[0]].by_strand(consensus_sequences, left)
            kin = family_map.clusters[left] == family_map.clusters[left[0]]
            kin |= scores.max(axis=0) > 2 * significant_score(count)
            anchors[left[kin]], is_reversed[left[kin]] = left[0], scores.argmax(axis=0)[kin]
            left = left[~kin]
    signs = np.where(places.on_other_strand ^ is_reversed[places.neurons], 1, -1)
    is_reversed ^= np.bincount(anchors[places.neurons], signs, count)[anchors] > 0
    places.on_other_strand[:] ^= is_reversed[places.neurons]
    return replace(family_map, reversed_neurons=is_reversed)


def _labelled(
    family_map: FamilyMap, names: tuple[str, ...], places: Places, prepared: Encoded,
    scores: Floats, known: Indices, classes: Indices, mapper: Mapper,
) -> FamilyMap:  # fmt: skip
    """The map with its examples, ``known``, whose verdicts go into ``places``."""
    models, neurons = family_map.neurons, places.neurons[known]
    random = np.random.default_rng(0)
    shuffled = [
        random.permutation(prepared[i][:_DECOY_LETTERS]) for i in random.choice(known, _DECOYS)
    ]
    decoys = models.prepare(Encoded.joined(shuffled, models.letters, family_map.both_strands))
    if names:
        numbers = measures.label_neurons(neurons, classes, family_map.lattice.squared_distances)
        family_map = replace(family_map, labels=tuple(names[n] for n in numbers), names=names)
        places.classes[:] = numbers[places.neurons]
    labeller, verdicts = Labeller.fit(
        models, prepared.take(known), scores[known], neurons, classes,
        (decoys, models.scores(decoys).ranked), None if names else classes, mapper,
    )  # fmt: skip
    places.classes[known], places.confidences[known] = verdicts
    return replace(family_map, labeller=labeller)


def _levels(
    grouping: Grouping, runs: Sequence[Run], sampled: Indices, neurons: Indices,
    belongs: NDArray[np.bool_], family_map: FamilyMap,
) -> Levels:  # fmt: skip
    """A sequence that was not grouped takes after the sampled ones of its neuron."""
    members = grouping.clusters >= 0
    homes, count = neurons[sampled[members]], len(family_map.neurons)
    # From a neuron that won none of them, the nearest one of its cluster that did.
    apart = family_map.distances + 10 * (family_map.clusters[:, None] != family_map.clusters)
    used = np.unique(homes)
    stand_ins = used[(apart - np.eye(count))[:, used].argmin(axis=1)][neurons]
    groups, stabilities = [], []
    for level in ("families", "subfamilies", grouping.lead):
        found = grouping.clusters if level == grouping.lead else getattr(grouping, level)
        stability = measures.stability(found, [getattr(run, level) for run in runs])[members]
        commonest = measures.label_neurons(homes, found[members], apart)
        means = np.bincount(homes, stability, count) / np.bincount(homes, None, count).clip(min=1)
        groups.append(np.where(belongs, commonest[stand_ins], -1))
        stabilities.append(np.where(belongs, means[stand_ins], np.nan))
        groups[-1][sampled[members]], stabilities[-1][sampled[members]] = found[members], stability
    return Levels(*groups, *stabilities)
