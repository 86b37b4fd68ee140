"""Giving a map its clusters' numbers and its labels, which takes no training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from somcore.families import measures
from somcore.families.clusters.consensus import Consensus
from somcore.families.clusters.labelling import Labeller, Votes
from somcore.families.encoded import Encoded
from somcore.families.family_map import Examples, FamilyMap, Places, cluster_names
from somcore.families.neurons import Indices
from somcore.families.search import Hits
from somcore.threads import Mapper

_MOST_ADDED = 10_000  # Labelled sequences that become examples although they were not grouped.
_DECOYS, _DECOY_LETTERS = 48, 200
_COPY_SCORE = 1e4  # Nats: more than any relative gets.


def labelled_map(
    consensus: Consensus, sequences: Sequence[str], *, clusters: Indices,
    labels: Sequence[str | None], copies: Indices, members: Indices, hits: Hits, searched: int,
    mapper: Mapper = map,
) -> tuple[FamilyMap, Places]:  # fmt: skip
    """The finished map, and the sequences' places. An example gets its label from the others.

    ``clusters`` has the cluster of each group of the atlas. The ``members`` are the sequences that
    were grouped, and ``hits`` are those among the first ``searched``.
    """
    family_map, _, places, belongs, votes = consensus
    is_placed = belongs > 0
    places = places._replace(
        neurons=np.where(is_placed, places.neurons, -1),
        clusters=np.where(is_placed, clusters[places.clusters], -1),
    )
    names, classes = measures.number_labels(labels)
    added = _by_turns(np.where(np.isin(np.arange(len(classes)), members), -1, classes))
    kept = np.union1d(members, added[:_MOST_ADDED])
    neurons, classes = places.neurons[kept], classes[kept] if names else places.clusters[kept]
    family_map = replace(
        family_map,
        clusters=clusters[family_map.clusters],
        names=names or cluster_names(clusters.max() + 1),
    )
    if names:
        voting = np.where(neurons < 0, -1, classes)
        numbers = measures.label_neurons(neurons, voting, family_map.lattice.squared_distances)
        family_map = replace(family_map, labels=tuple(names[number] for number in numbers))
    encoded, votes = family_map.encode([sequences[item] for item in kept]), votes.take(kept)
    if family_map.examples:
        examples = Examples(encoded.canonical(), neurons, places.clusters[kept])
        family_map = replace(family_map, examples=examples)
    if family_map.index:
        hits = hits.among(kept) if kept[-1] < searched else family_map.index.search_itself(mapper)
        copied = np.flatnonzero(copies[kept] > 1)
        ones = np.ones(len(copied))
        hits = Hits.joined(hits, Hits(copied, copied, _COPY_SCORE * ones, ones))
        # As for a new sequence, only the closest example's neuron has a vote.
        closest = hits.best()
        votes.neurons[closest.queries] = -1
        votes.neurons[closest.queries, 0] = neurons[closest.targets]
        faint = family_map.faint_hits(encoded, hits, votes)
        hits = Hits.joined(hits, faint.take(faint.queries != faint.targets))
    proposed = None if names else classes
    labeller = Labeller.fit(
        neurons, classes, hits=hits, votes=votes, proposed=proposed,
        decoys=_decoys(family_map, encoded, mapper),
    )  # fmt: skip
    family_map = replace(family_map, labeller=labeller)

    found, confidences = places.clusters.copy(), np.full(len(sequences), np.nan)
    found[kept], confidences[kept] = labeller.judge(
        hits, votes, proposed=proposed, are_examples=True
    )
    if (rest := np.setdiff1d(np.flatnonzero(is_placed), kept)).size:
        further = family_map.place([sequences[item] for item in rest])
        found[rest], confidences[rest] = further.classes, further.confidences
    return family_map, places._replace(classes=found, confidences=confidences)


def _by_turns(classes: Indices) -> Indices:
    """The labelled items: the first of each class, then the second of each, and so on."""
    labelled = np.flatnonzero(classes >= 0)
    order = labelled[np.argsort(classes[labelled], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(ranks, kind="stable")]


def _decoys(family_map: FamilyMap, examples: Encoded, mapper: Mapper) -> tuple[Hits, Votes]:
    """What the map makes of shuffled examples."""
    random = np.random.default_rng(0)
    drawn = random.choice(len(examples), _DECOYS)
    shuffled = [random.permutation(examples[item][:_DECOY_LETTERS]) for item in drawn]
    decoys = Encoded.joined(shuffled, examples.letters, examples.both_strands)
    _, votes = family_map.locate(decoys, Hits.none(), mapper)
    return family_map.faint_hits(decoys, Hits.none(), votes), votes
