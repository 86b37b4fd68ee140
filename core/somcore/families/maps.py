"""What every self-organizing map of HMMs shares, whatever its neurons are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from somcore.errors import InputError, Refused
from somcore.families.encoded import Encoded
from somcore.families.neurons import MAX_NEURONS, Floats, Indices, Neurons
from somcore.families.patterns import Patterns
from somcore.lattice import Lattice
from somcore.sequences import Sequences, settle_alphabet
from somcore.settings import Estimator, MapSize, Seed, map_shape
from somcore.threads import Mapper, Threads, threaded

MOST_GROUPED = 5000  # Grouping compares every pair of sequences.


class Step(NamedTuple):
    """How far training is, from 0 to 1, and the neurons if an epoch has just ended."""

    done: float
    neurons: Neurons | None = None


class Sample(NamedTuple):
    """Some or all of the training sequences, and what training found out about them.

    Attributes
    ----------
    indices
        Which they are, in ascending order.
    sequences
        As `Neurons.prepare` gives them.
    patterns
        What clusters are read from.
    scores
        (sequences, neurons): log-odds; for profiles, by those estimated without the sequence.
    """

    indices: Indices
    sequences: Encoded
    patterns: Patterns
    scores: Floats


@dataclass(kw_only=True)
class MapOfHMMs(Estimator):
    """A lattice of HMMs. A sequence's neuron is the one under which it is likeliest.

    Parameters
    ----------
    map_size
        Rows x columns of neurons.
    lattice
        Whether a neuron has six neighbours or eight.
    seed
        Decides every random choice.
    threads
        By default, as many as numba would use. Results do not depend on it.
    strand
        Whether DNA is read on ``"both"`` strands, or only on the ``"given"`` one.

    Attributes
    ----------
    lattice_, neurons_
        The trained map.
    faintest_
        The log-odds under which a sequence belongs to nothing on it.
    sample_
        A `Sample` of the training sequences.
    """

    map_size: MapSize = "6x8"
    lattice: Literal["hexagonal", "rectangular"] = "hexagonal"
    seed: Seed = 0
    threads: Threads = None
    strand: Literal["both", "given"] = "both"

    def check(self) -> None:
        super().check()
        if np.prod(map_shape(self.map_size)) > MAX_NEURONS:
            raise InputError(f"map_size = {self.map_size!r}: the limit is {MAX_NEURONS:,} neurons")

    @property
    def lattice_(self) -> Lattice:
        return Lattice(*map_shape(self.map_size), hexagonal=self.lattice == "hexagonal")

    def fit(
        self,
        sequences: Sequence[str],
        *,
        letters: str | None = None,
        watch: Callable[[Step], object] = lambda step: None,
    ) -> Self:
        """Train on unaligned sequences, calling ``watch`` along the way.

        Parameters
        ----------
        sequences
            Two or more.
        letters
            The alphabet, needed only if that is neither DNA, RNA nor protein.
        watch
            Gets a `Step` now and then.

        Returns
        -------
        Self
        """
        self.check()
        if len(sequences) < 2:
            raise Refused("a map needs two sequences or more to train on")
        encoded = Encoded.of(sequences, _alphabet_of(sequences, letters), self.strand == "both")
        if not (encoded.codes < len(encoded.letters)).any():
            raise InputError(f"the sequences have none of {encoded.letters}; give their `letters`")
        with threaded(self.threads) as mapper:
            for step in self._train(encoded, np.random.default_rng(self.seed), mapper):
                watch(step)
        return self

    def score_samples(self, sequences: Sequence[str]) -> Floats:
        """Score sequences with every neuron.

        Parameters
        ----------
        sequences
            In the alphabet that the map was trained on.

        Returns
        -------
        numpy.ndarray
            (sequences, neurons): natural log-likelihoods.
        """
        encoded = Encoded.of(sequences, self.neurons_.letters, self.strand == "both")
        with threaded(self.threads) as mapper:
            encoded = self.neurons_.prepare(encoded, mapper)
            log_odds = self.neurons_.log_odds(encoded, mapper)
        return log_odds + encoded.sums(np.log(self.neurons_.background))[:, None]

    def predict(self, sequences: Sequence[str]) -> Indices:
        """Find each sequence's likeliest neuron.

        Parameters
        ----------
        sequences
            In the alphabet that the map was trained on.

        Returns
        -------
        numpy.ndarray
            (sequences,): neurons, counted row by row from 0.
        """
        return self.score_samples(sequences).argmax(axis=1)

    def _train(
        self, sequences: Encoded, random: np.random.Generator, mapper: Mapper
    ) -> Iterator[Step]:
        """Train, and end with `_keep`."""
        raise NotImplementedError

    def _keep(self, neurons: Neurons, faintest: float, sample: Sample) -> Step:
        self.neurons_, self.faintest_, self.sample_ = neurons, faintest, sample
        return Step(1.0, neurons)


def _alphabet_of(sequences: Sequence[str], letters: str | None) -> str:
    if letters is None:
        sample = "".join(sequence[:200] for sequence in sequences[:: 1 + len(sequences) // 1000])
        return Sequences((), (), settle_alphabet("the sequences", sample, "auto")).letters
    letters = letters.upper()
    if not (letters.isascii() and 0 < len(set(letters)) == len(letters)):
        raise InputError(f"letters = {letters!r}: it should be ASCII characters, each once")
    return letters
