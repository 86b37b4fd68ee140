"""Giving a map its clusters' numbers and its labels, which takes no training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from somcore.families import measures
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
    family_map: FamilyMap, sequences: Sequence[str], places: Places, *,
    labels: Sequence[str | None], copies: Indices, members: Indices, hits: Hits, searched: int,
    mapper: Mapper = map,
) -> tuple[FamilyMap, Places]:  # fmt: skip
    """The finished map, and the sequences' places. An example gets its label from the others.

    The ``members`` are the sequences that were grouped, and ``hits`` are those among the first
    ``searched``.
    """
    names, classes = measures.number_labels(labels)
    kept = np.union1d(members, np.setdiff1d(np.flatnonzero(classes >= 0), members)[:_MOST_ADDED])
    own, encoded = places.take(kept), family_map.encode([sequences[item] for item in kept])
    neurons = np.where(own.belongs, own.neurons, -1)
    classes = classes[kept] if names else own.clusters
    family_map = replace(family_map, names=names or cluster_names(places.clusters.max() + 1))
    if names:
        voting = np.where(neurons < 0, -1, classes)
        numbers = measures.label_neurons(neurons, voting, family_map.lattice.squared_distances)
        family_map = replace(family_map, labels=tuple(names[number] for number in numbers))
    if family_map.examples:
        examples = Examples(encoded.canonical(), neurons, own.clusters)
        family_map = replace(family_map, examples=examples)
    if family_map.index:
        hits = hits.among(kept) if kept[-1] < searched else family_map.index.search_itself(mapper)
        copied = np.flatnonzero(copies[kept] > 1)
        ones = np.ones(len(copied))
        hits = Hits.joined(hits, Hits(copied, copied, _COPY_SCORE * ones, ones))
        hits = family_map.with_faint_hits(encoded, hits, mapper)
        hits = hits.take((hits.queries != hits.targets) | (hits.closeness > 0))
    proposed, decoys = None if names else classes, _decoys(family_map, encoded, mapper)
    labeller = Labeller.fit(
        neurons, classes, hits=hits, votes=own.votes, proposed=proposed, decoys=decoys
    )
    family_map = replace(family_map, labeller=labeller)

    found, confidences = places.clusters.copy(), np.full(len(sequences), np.nan)
    found[kept], confidences[kept] = labeller.judge(
        hits, own.votes, proposed=proposed, are_examples=True
    )
    if (rest := np.setdiff1d(np.flatnonzero(places.belongs), kept)).size:
        further = family_map.place([sequences[item] for item in rest])
        found[rest], confidences[rest] = further.classes, further.confidences
    return family_map, places._replace(classes=found, confidences=confidences)


def _decoys(family_map: FamilyMap, examples: Encoded, mapper: Mapper) -> tuple[Hits, Votes]:
    """What the map makes of shuffled examples."""
    random = np.random.default_rng(0)
    drawn = random.choice(len(examples), _DECOYS)
    shuffled = [random.permutation(examples[item][:_DECOY_LETTERS]) for item in drawn]
    decoys = Encoded.joined(shuffled, examples.letters, examples.both_strands)
    votes = family_map.locate(decoys, Hits.none(), mapper).votes
    return family_map.with_faint_hits(decoys, Hits.none(), mapper), votes
