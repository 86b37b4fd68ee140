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
_COMPARED = 32  # Examples of one neuron.
_FAINT_OFFSET = UNRELATED + 6  # An unrelated example's rough score is about -6 nats.


class Belongs(IntEnum):
    NO = 0
    MAYBE = 1  # Not above chance, but neither were some of the training sequences.
    YES = 2


class Places(NamedTuple):
    """Where sequences lie on a map. Each field has an entry for each sequence.

    Attributes
    ----------
    neurons, runners_up
        The two best neurons. Both are that of the closest example, for a sequence that has one,
        and -1 if no neuron was tried.
    clusters
        That of the closest example, or else of the best neuron.
    log_likelihoods
        In nats, under the best neuron.
    bits
        The evidence of kinship: the log-odds against background, less the neurons' `Neurons.bias`.
    on_other_strand
        Whether it is the reverse complement that reads as the family does.
    classes, confidences
        The number of the label in `FamilyMap.names`, and the chance that it is right. That is NaN
        if the map has no examples.
    """

    neurons: Indices
    runners_up: Indices
    clusters: Indices
    log_likelihoods: Floats
    bits: Floats
    on_other_strand: NDArray[np.bool_]
    classes: Indices
    confidences: Floats

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def take(self, which: Indices) -> "Places":
        return Places._make(field[which] for field in self)


class Examples(NamedTuple):
    """Sequences that a map keeps, for new ones to be compared with.

    Attributes
    ----------
    sequences, neurons
        Each one's letters and neuron. The neuron is -1 if the map had no room for its subfamily.
    clusters
        Each one's cluster; or None, if the examples give only labels and never places.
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
        The score, in nats, under which a sequence belongs to nothing.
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
                places, votes = self.locate(encoded, self._closest(hits), mapper)
                hits = Hits.joined(hits, self.faint_hits(encoded, hits, votes))
                batches.append(self._judged(places, hits, votes))
        return Places.joined(batches)

    def matched_spans(
        self, sequences: Sequence[str], places: Places, threads: int | None = None
    ) -> Indices:
        """(sequences, 2): the slice of each, as it is given, that aligns to its neuron.

        It is empty for a neuron of -1, and for neurons that are no profiles.
        """
        spans = np.zeros((len(sequences), 2), np.int64)
        if not isinstance(models := self.neurons, ProfileNeurons):
            return spans
        flips = places.on_other_strand ^ self.reversed_neurons[places.neurons]
        encoded = self.encode(sequences).flipped(flips := flips & (places.neurons >= 0))

        def match(neuron: int) -> None:
            won = np.flatnonzero(places.neurons == neuron)
            spans[won] = models.profiles[neuron].spans(encoded.take(won))

        with threaded(threads) as mapper:
            list(mapper(match, np.unique(places.neurons[places.neurons >= 0])))
        spans[flips] = encoded.lengths[flips, None] - spans[flips, ::-1]
        return spans

    @property
    def thresholds(self) -> tuple[float, float]:
        """The bits from which a sequence may belong, and from which it does."""
        return self.faintest / math.log(2), significant_score(len(self.neurons)) / math.log(2)

    def belongs(self, places: Places) -> Indices:
        """For each placed sequence, one of `Belongs`."""
        return np.digitize(places.bits, self.thresholds)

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

    def locate(self, sequences: Encoded, closest: Hits, mapper: Mapper) -> tuple[Places, Votes]:
        """Places without labels. A sequence takes after its ``closest`` example, if it has one."""
        models, count, sure = self.neurons, len(sequences), significant_score(len(self.neurons))
        votes = Votes.none(count)
        neurons, clusters = np.full((2, count), -1)
        (log_odds, nats), flips = np.zeros((2, count)), np.zeros(count, bool)
        if self.examples and self.examples.clusters is not None:
            related = closest.queries
            neurons[related] = votes.neurons[related, 0] = self.examples.neurons[closest.targets]
            clusters[related] = self.examples.clusters[closest.targets]
            log_odds, flips = models.under_winners(sequences, neurons, mapper)
            # The example is evidence enough, whatever the neuron says.
            nats[related] = votes.scores[related, 0] = np.where(
                neurons[related] < 0, closest.scores, log_odds[related]
            ).clip(min=sure + 1e-6)
        if self.tries_all and (rest := np.setdiff1d(np.arange(count), closest.queries)).size:
            prepared = models.prepare(sequences.take(rest), mapper)
            ranked = models.scores(prepared, mapper)
            votes.neurons[rest], votes.scores[rest] = Votes.of(ranked)
            neurons[rest], log_odds[rest] = votes.neurons[rest, 0], votes.scores[rest, 0]
            clusters[rest] = self.clusters[neurons[rest]]
            nats[rest] = log_odds[rest] - models.bias(prepared, neurons[rest])
            if self.both_strands:
                flips[rest] = models.under_winners(sequences.take(rest), neurons[rest], mapper)[1]
        places = Places(
            neurons=neurons,
            runners_up=np.where(votes.neurons[:, 1] < 0, neurons, votes.neurons[:, 1]),
            clusters=clusters,
            log_likelihoods=log_odds + sequences.sums(np.log(models.background)),
            bits=nats / math.log(2),
            on_other_strand=flips ^ np.append(self.reversed_neurons, False)[neurons],
            classes=clusters,
            confidences=np.full(count, np.nan),
        )
        return places, votes

    def faint_hits(self, sequences: Encoded, hits: Hits, votes: Votes) -> Hits:
        """For sequences with no ``hits``, full comparisons with the examples of their best neurons.

        They are made only on a map of remote relatives, and scored on the scale of `Labeller`.
        """
        if not self.examples or self.faintest >= significant_score(len(self.neurons)):
            return Hits.none()
        prior, found = Prior.of(sequences.letters, self.neurons.background), [Hits.none()]
        voters = np.where(
            np.isin(np.arange(len(sequences)), hits.queries)[:, None], -1, votes.neurons
        )
        for neuron in np.intersect1d(voters[voters >= 0], self.examples.neurons):
            queries = np.flatnonzero((voters == neuron).any(axis=1))
            targets = np.flatnonzero(self.examples.neurons == neuron)[:_COMPARED]
            profiles = [prior.around(sequences, query) for query in queries.tolist()]
            scores = rough_scores(profiles, self.examples.sequences.take(targets)) + _FAINT_OFFSET
            rows, columns = np.nonzero(scores > UNRELATED)
            closeness = np.zeros(len(rows))
            found.append(Hits(queries[columns], targets[rows], scores[rows, columns], closeness))
        return Hits.joined(*found)

    def _judged(self, places: Places, hits: Hits, votes: Votes) -> Places:
        """With their classes and confidences. ``hits`` are on the examples."""
        if self.labeller:
            proposed = None if self.labels else places.clusters
            classes, confidences = self.labeller.judge(hits, votes, proposed=proposed)
            return places._replace(classes=classes, confidences=confidences)
        if self.labels:
            classes = np.array([self.names.index(label) for label in self.labels])
            return places._replace(classes=classes[places.neurons])
        return places

    def _closest(self, hits: Hits) -> Hits:
        places_by_example = self.examples and self.examples.clusters is not None
        return hits.best() if places_by_example else Hits.none()


def cluster_names(count: int) -> tuple[str, ...]:
    return tuple(f"cluster_{number}" for number in range(count))
