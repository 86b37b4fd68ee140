"""A trained map put to use: sequences are placed on it, and get a cluster and a label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.clusters.labelling import UNRELATED, Labeller, Votes
from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons, significant_score
from somcore.families.profile.neurons import ProfileNeurons
from somcore.families.profile.profiles import Prior
from somcore.families.profile.scoring import rough_scores
from somcore.families.search import Hits, WordIndex
from somcore.lattice import Lattice
from somcore.threads import Mapper, threaded

_BATCH = 4096  # Sequences whose scores on every neuron are held at once.
_STRANGER_SCORE = -5.0  # About the rough score, in nats, of an unrelated example.
_COMPARED_LETTERS = 250_000  # Of the examples that a sequence with no clear relative meets.


class Belongs(IntEnum):
    NO = 0
    MAYBE = 1  # Not above chance, but neither were some of the training sequences.
    YES = 2


class Places(NamedTuple):
    """Where sequences lie on a map. Each field has an entry for each sequence.

    Attributes
    ----------
    neurons, clusters
        Those of the closest example, or else the best neuron and its cluster. -1 is none.
    log_likelihoods
        In nats, under that neuron.
    bits, belongs
        The evidence of kinship, which is the log-odds against background less `Neurons.bias`; and
        which of `Belongs` that makes it.
    on_other_strand
        Whether it is the reverse complement that reads as the family does.
    voters, vote_scores
        The fields of its `Votes`.
    classes, confidences
        The number of the label in `FamilyMap.names`, and the chance that it is right. That is NaN
        if the map has no examples.
    """

    neurons: Indices
    clusters: Indices
    log_likelihoods: Floats
    bits: Floats
    belongs: Indices
    on_other_strand: NDArray[np.bool_]
    voters: Indices
    vote_scores: Floats
    classes: Indices
    confidences: Floats

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def take(self, which: Indices) -> "Places":
        return Places._make(field[which] for field in self)

    @property
    def votes(self) -> Votes:
        return Votes(self.voters, self.vote_scores)

    @property
    def runners_up(self) -> Indices:
        """Each one's second best neuron, or its own if no other was tried."""
        return np.where(self.voters[:, 1] < 0, self.neurons, self.voters[:, 1])


class Examples(NamedTuple):
    """Sequences that a map keeps, for new ones to be compared with.

    Attributes
    ----------
    sequences, neurons
        Each one's letters and neuron. The neuron is -1 if the map had no room for its subfamily.
    clusters
        Each one's cluster. None in a map of format version 2, whose examples give only labels.
    """

    sequences: Encoded
    neurons: Indices
    clusters: Indices | None


@dataclass(frozen=True, kw_only=True)
class FamilyMap:
    """Neurons with a cluster each, and what it takes to label a sequence.

    Attributes
    ----------
    lattice, neurons
        Where the neurons lie, and their models.
    faintest
        The lowest score, in nats, with which a sequence may belong to a family.
    distances
        (neurons, neurons): how unlike each two are, from 0.
    clusters
        (neurons,): each one's cluster.
    both_strands
        Whether a sequence is also read as its reverse complement.
    reversed_neurons
        (neurons,): which model their family's other strand.
    examples
        Those of a map of profiles that ``cluster`` saved.
    tries_all
        Whether a sequence with no relative among the examples is scored with every neuron.
    labels
        Each neuron's commonest label, or None if there were none.
    labeller
        It knows the examples' classes. Without labels, those are the clusters.
    names
        Of the classes: the labels, or else ``cluster_0`` and so on.
    settings
        How the map was trained, for the record.
    """

    lattice: Lattice
    neurons: Neurons
    faintest: float
    distances: Floats
    clusters: Indices
    both_strands: bool
    reversed_neurons: NDArray[np.bool_]
    examples: Examples | None = None
    tries_all: bool = True
    labels: tuple[str, ...] | None = None
    labeller: Labeller | None = None
    names: tuple[str, ...] = ()
    settings: Mapping[str, Any]

    def place(self, sequences: Sequence[str], threads: int | None = None) -> Places:
        """Place and label sequences.

        Parameters
        ----------
        sequences
            In the map's alphabet.
        threads
            By default, one a core.

        Returns
        -------
        Places
        """
        batches = []
        with threaded(threads) as mapper:
            for start in range(0, len(sequences) or 1, _BATCH):
                encoded = self.encode(sequences[start : start + _BATCH])
                hits = self.index.search(encoded.canonical(), mapper) if self.index else Hits.none()
                places = self.locate(encoded, hits, mapper)
                batches.append(self._labelled(places, self.with_faint_hits(encoded, hits, mapper)))
        return Places.joined(batches)

    def matched_spans(
        self, sequences: Sequence[str], places: Places, threads: int | None = None
    ) -> Indices:
        """(sequences, 2): the slice of each, as it is given, that aligns to its neuron.

        It is empty for a sequence that belongs to nothing, and if the neurons are no profiles.
        """
        spans = np.zeros((len(sequences), 2), np.int64)
        if not isinstance(models := self.neurons, ProfileNeurons):
            return spans
        neurons = np.where(places.belongs, places.neurons, -1)
        flips = (places.on_other_strand ^ self.reversed_neurons[neurons]) & (neurons >= 0)
        encoded = self.encode(sequences).flipped(flips)

        def match(neuron: int) -> None:
            won = np.flatnonzero(neurons == neuron)
            spans[won] = models.profiles[neuron].spans(encoded.take(won))

        with threaded(threads) as mapper:
            list(mapper(match, np.unique(neurons[neurons >= 0])))
        spans[flips] = encoded.lengths[flips, None] - spans[flips, ::-1]
        return spans

    def emissions(self, neuron: int) -> Floats:
        """(columns or states, letters): a neuron's, on the strand that its family is read on."""
        emissions = self.neurons.emissions(neuron)
        return emissions[::-1, ::-1] if self.reversed_neurons[neuron] else emissions

    def encode(self, sequences: Sequence[str]) -> Encoded:
        return Encoded.of(sequences, self.neurons.letters, self.both_strands)

    @cached_property
    def index(self) -> WordIndex | None:
        """Of the examples."""
        return self.examples and WordIndex(self.examples.sequences, self.neurons.background)

    def locate(self, sequences: Encoded, hits: Hits, mapper: Mapper) -> Places:
        """Places without labels. A sequence with ``hits`` on examples takes after the closest."""
        models, count, sure = self.neurons, len(sequences), significant_score(len(self.neurons))
        (neurons, clusters), votes = np.full((2, count), -1), Votes.none(count)
        (log_odds, nats), flips = np.zeros((2, count)), np.zeros(count, bool)
        if self.examples and self.examples.clusters is not None:
            related, closest, scores, _ = hits.best()
            neurons[related] = self.examples.neurons[closest]
            clusters[related] = self.examples.clusters[closest]
            log_odds, flips = models.under_winners(sequences, neurons, mapper)
            # The example is evidence enough, whatever the neuron says.
            scores = np.where(neurons[related] < 0, scores, log_odds[related]).clip(min=sure)
            nats[related] = votes.scores[related, 0] = scores
        if self.tries_all and (rest := np.flatnonzero(clusters < 0)).size:
            prepared = models.prepare(sequences.take(rest), mapper)
            votes.neurons[rest], votes.scores[rest] = Votes.of(models.scores(prepared, mapper))
            neurons[rest], log_odds[rest] = votes.neurons[rest, 0], votes.scores[rest, 0]
            clusters[rest] = self.clusters[neurons[rest]]
            nats[rest] = log_odds[rest] - models.bias(prepared, neurons[rest])
            if self.both_strands:
                flips[rest] = models.under_winners(sequences.take(rest), neurons[rest], mapper)[1]
        was_scored = (neurons >= 0) | (nats > 0)
        return Places(
            neurons=neurons,
            clusters=clusters,
            log_likelihoods=log_odds + sequences.sums(np.log(models.background)),
            bits=nats / math.log(2),
            belongs=np.digitize(nats, [self.faintest, max(self.faintest, sure)]) * was_scored,
            on_other_strand=flips ^ np.append(self.reversed_neurons, False)[neurons],
            voters=votes.neurons,
            vote_scores=votes.scores,
            classes=clusters,
            confidences=np.full(count, np.nan),
        )

    def with_faint_hits(self, sequences: Encoded, hits: Hits, mapper: Mapper) -> Hits:
        """``hits``, and for sequences that have none, full comparisons with the examples.

        Those repay their cost only on a labelled map of remote relatives. Their closeness is 0.
        """
        is_remote = self.faintest < significant_score(len(self.neurons))
        if not (self.examples and self.labels and is_remote):
            return hits
        examples = self.examples.sequences
        prior = Prior.of(sequences.letters, self.neurons.background)
        compared = examples.take(np.flatnonzero(examples.starts[:-1] < _COMPARED_LETTERS))
        queries = np.setdiff1d(np.arange(len(sequences)), hits.queries)
        profiles = [prior.around(sequences, query) for query in queries.tolist()]
        excess = rough_scores(profiles, compared, mapper).T - _STRANGER_SCORE
        rows, targets = np.nonzero(excess > 0)
        faint = Hits(queries[rows], targets, UNRELATED + excess[rows, targets], np.zeros(len(rows)))
        return Hits.joined(hits, faint)

    def _labelled(self, places: Places, hits: Hits) -> Places:
        """With their classes and confidences. ``hits`` are on the examples."""
        if self.labeller:
            proposed = None if self.labels else places.clusters
            classes, confidences = self.labeller.judge(hits, places.votes, proposed=proposed)
            return places._replace(classes=classes, confidences=confidences)
        if self.labels:
            classes = np.array([self.names.index(label) for label in self.labels])
            return places._replace(classes=classes[places.neurons])
        return places


def cluster_names(count: int) -> tuple[str, ...]:
    return tuple(f"cluster_{number}" for number in range(count))
