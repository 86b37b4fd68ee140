"""A trained map put to use: sequences are placed on it, and get a cluster and a label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.clusters.labelling import Labeller
from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons, significant_score
from somcore.lattice import Lattice
from somcore.threads import Mapper, threaded

BATCH = 4096  # Sequences whose scores on every neuron are held at once.


class Belongs(IntEnum):
    NO = 0
    MAYBE = 1  # Not above chance, but neither were some of the training sequences.
    YES = 2


class Places(NamedTuple):
    """Where sequences lie on a map. Each field has an entry for each sequence.

    Attributes
    ----------
    neurons, runners_up
        The two best neurons.
    log_likelihoods
        In nats, under the best.
    bits
        The evidence of kinship: the log-odds against background, less the neurons' `Neurons.bias`.
    on_other_strand
        Whether it is the reverse complement that reads as the family does.
    classes, confidences
        The number of the label in `FamilyMap.names`, and the chance that it is right. That is NaN
        if the map has no examples, or the sequence was not judged.
    """

    neurons: Indices
    runners_up: Indices
    log_likelihoods: Floats
    bits: Floats
    on_other_strand: NDArray[np.bool_]
    classes: Indices
    confidences: Floats

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class FamilyMap:
    """Neurons with a cluster each, and what it takes to label a sequence.

    Attributes
    ----------
    lattice, neurons
        Where the neurons lie, and their models.
    faintest
        The score, in nats, under which a sequence belongs to nothing.
    distances
        (neurons, neurons): from 0 for two that like the same sequences, to 2.
    clusters
        (neurons,): each one's cluster.
    both_strands
        Whether a sequence is also read as its reverse complement.
    reversed_neurons
        (neurons,): which model their family's other strand.
    labels
        Each neuron's commonest label, or None if there were none.
    labeller
        The labelled examples; without labels, their classes are the clusters.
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
    labels: tuple[str, ...] | None
    labeller: Labeller | None
    names: tuple[str, ...]
    settings: Mapping[str, Any]

    def place(
        self, sequences: Sequence[str], threads: int | None = None, least_bits: float | None = None
    ) -> Places:
        """Place and label sequences.

        Parameters
        ----------
        sequences
            In the map's alphabet.
        threads
            By default, one a core.
        least_bits
            The score under which a sequence is not judged. By default, the map's own threshold.

        Returns
        -------
        Places
        """
        batches = []
        with threaded(threads) as mapper:
            for start in range(0, len(sequences) or 1, BATCH):
                texts = sequences[start : start + BATCH]
                places, prepared, scores = self._locate(texts, mapper)
                least = self.thresholds[0] if least_bits is None else least_bits
                self._judge(places, prepared, scores, np.flatnonzero(places.bits >= least), mapper)
                batches.append(places)
        return Places.joined(batches)

    @property
    def thresholds(self) -> tuple[float, float]:
        """The bits from which a sequence may belong, and from which it does."""
        return self.faintest / math.log(2), significant_score(len(self.neurons)) / math.log(2)

    def belongs(self, places: Places) -> Indices:
        """Say whether placed sequences belong to the map.

        Parameters
        ----------
        places
            From `place`.

        Returns
        -------
        numpy.ndarray
            (sequences,): 0 for no, 1 for maybe and 2 for yes.
        """
        return np.digitize(places.bits, self.thresholds)

    def emissions(self, neuron: int) -> Floats:
        """What a neuron's columns or states emit, on the strand that its family is read on.

        Parameters
        ----------
        neuron
            Counted row by row from 0.

        Returns
        -------
        numpy.ndarray
            (columns or states, letters): chances.
        """
        emissions = self.neurons.emissions(neuron)
        return emissions[::-1, ::-1] if self.reversed_neurons[neuron] else emissions

    def _locate(
        self, sequences: Sequence[str], mapper: Mapper, allowed: NDArray[np.bool_] | None = None,
        prepared: Encoded | None = None,
    ) -> tuple[Places, Encoded, Floats]:  # fmt: skip
        """Places with their neurons' labels, the ``prepared`` sequences, and their scores.

        ``allowed`` (sequences, neurons) limits the choice of the best neuron.
        """
        models = self.neurons
        encoded = Encoded.of(sequences, models.letters, self.both_strands)
        prepared = prepared or models.prepare(encoded, mapper)
        flips = prepared.differs_from(encoded)
        scores = models.scores(prepared, mapper).ranked
        left = scores.copy() if allowed is None else np.where(allowed, scores, -np.inf)
        winners, best = left.argmax(axis=1), left.max(axis=1)
        left[np.arange(len(left)), winners] = -np.inf
        if self.both_strands:
            flips ^= models.on_other_strand(prepared, winners) ^ self.reversed_neurons[winners]
        numbers = {name: number for number, name in enumerate(self.names)}
        classes = (
            np.array([numbers[label] for label in self.labels]) if self.labels else self.clusters
        )
        places = Places(
            winners,
            left.argmax(axis=1),
            best + prepared.sums(np.log(models.background)),
            (best - models.bias(prepared, winners)) / math.log(2),
            flips,
            classes[winners],
            np.full(len(winners), np.nan),
        )
        return places, prepared, scores

    def _judge(
        self, places: Places, prepared: Encoded, scores: Floats, which: Indices, mapper: Mapper
    ) -> None:
        """Fill in the classes and confidences of the places ``which``."""
        if self.labeller is not None and len(which):
            proposed = None if self.labels else places.classes[which]
            verdicts = self.labeller.judge(prepared.take(which), scores[which], proposed, mapper)
            places.classes[which], places.confidences[which] = verdicts


def cluster_names(count: int) -> tuple[str, ...]:
    return tuple(f"cluster_{number}" for number in range(count))
