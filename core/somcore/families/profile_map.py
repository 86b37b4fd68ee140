"""Maps whose neurons are profile HMMs, trained by Baum-Welch on unaligned sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.families.encoded import Encoded
from somcore.families.maps import MapOfHMMs, Sample, Step
from somcore.families.neurons import Floats, Indices, significant_score
from somcore.families.patterns import Patterns, embed
from somcore.families.profile import seeding
from somcore.families.profile.baum_welch import BaumWelch
from somcore.families.profile.training_set import TrainingSet, affordable_sample
from somcore.threads import Mapper

# A neighbour pulls with a fifth of the winner's weight, or with three fifths for a faint signal.
_RADIUS, _FAINT_RADIUS = 0.55, 1.0
# The neurons' say in a restart, if no sequence has a guide and if all have. Among close relatives
# the landmarks are sharp already, and what the parts of the cross-validation differ by is noise.
_NEURON_SHARES = 0.5, 0.1
_LANDMARK_EPOCHS = 3  # How long scoring the landmarks takes, in epochs.


@dataclass(kw_only=True)
class CompositeHMM(MapOfHMMs):
    """Krogh's composite HMM: profiles that compete for the sequences, with no neighbourhood.

    Parameters
    ----------
    epochs
        Passes of Baum-Welch after the last start.
    restarts
        How often the map starts afresh from what an epoch has learned. Profiles see remoter
        relatives than single sequences do, so each start is better than the one before.
    landmarks
        How many sequences all the others are compared with for the first start; more if they keep
        turning up new families.
    sample
        The most sequences to train on. By default 5,000, or as few as 500 if they are long.

    Examples
    --------
    >>> from somcore import CompositeHMM
    >>> proteins = ["MKVLAAGIVGLCAHEW", "MKVLSAGIVGLCAHEW", "PDNRYQTSFDNPRYQ", "PDNRYETSFDNPRYQ"]
    >>> CompositeHMM(map_size="1x2").fit(proteins).score_samples(proteins).shape
    (4, 2)
    """

    epochs: Annotated[int, Field(ge=1, le=1000)] = 3
    restarts: Annotated[int, Field(ge=0, le=100)] = 2
    landmarks: Annotated[int, Field(ge=2, le=5000)] = 256
    sample: Annotated[int, Field(ge=2, le=20_000)] | None = None

    def _radius(self, is_faint: bool) -> float:
        return 0.0

    def _train(
        self, sequences: Encoded, random: np.random.Generator, mapper: Mapper
    ) -> Iterator[Step]:
        size = self.sample or affordable_sample(sequences.lengths)
        indices = np.sort(random.permutation(len(sequences))[:size])
        sequences, prior, _, is_faint = corpus = TrainingSet.of(sequences.take(indices), mapper)
        # Maps of one seed but different sizes should not see through the same landmarks.
        random = np.random.default_rng([self.seed, len(lattice := self.lattice_)])
        landmarks = seeding.landmark_scores(sequences, prior, self.landmarks, random, mapper)
        has_kin = landmarks.max(axis=1) >= significant_score(landmarks.shape[1])
        training = BaumWelch(corpus, has_kin, lattice, random, mapper)
        points, after_starts = embed(landmarks, len(lattice)), list[Floats]()
        steps = _LANDMARK_EPOCHS + self.restarts + self.epochs
        progress = iter(np.linspace(0, 1, steps + 1)[_LANDMARK_EPOCHS:])
        yield Step(next(progress))

        def start() -> None:
            winners = seeding.spread_over(lattice, points, training.belongs, random)
            centres = np.zeros((len(lattice), points.shape[1]))
            np.add.at(centres, winners[training.belongs], points[training.belongs])
            centrality = np.sum(points * centres[winners], axis=1)
            training.start(winners, centrality, self._radius(is_faint))

        for restart in range(1, self.restarts + 1):
            start()
            scores = training.epoch()
            if restart == self.restarts:  # No sooner, so that remote families have their chance.
                training.set_strangers_aside(scores)
            after_starts.append(scores)
            share = np.interp(np.mean(sequences.guide >= 0), [0, 1], _NEURON_SHARES)
            learned = embed(scores, len(lattice))
            points = np.hstack([points * np.sqrt(1 - share), learned * np.sqrt(share)])
            yield Step(next(progress))
        start()
        for epoch in range(1, self.epochs + 1):
            training.set_strangers_aside(scores := training.epoch())
            if epoch < self.epochs:
                yield Step(next(progress), training.neurons())
        # A lone neuron learns all families, and so would make them seem one.
        neurons = np.hstack([*after_starts, scores]) if len(lattice) > 1 else scores[:, :0]
        patterns = Patterns(
            landmarks, neurons, training.belongs, training.significant, not is_faint
        )
        sample = Sample(indices, sequences, patterns, scores)
        yield self._keep(training.neurons(), training.faintest, sample)

    def _train_in_place(
        self, sequences: Encoded, homes: Indices, centrality: Floats, has_kin: NDArray[np.bool_],
        mapper: Mapper,
    ) -> tuple[BaumWelch, Floats]:  # fmt: skip
        """Train neurons that keep the sequences whose ``homes`` they are; -1 is none.

        The cross-validated scores are returned too.
        """
        corpus, random = TrainingSet.of(sequences, mapper), np.random.default_rng(self.seed)
        training = BaumWelch(corpus, has_kin, self.lattice_, random, mapper)
        training.belongs = homes >= 0
        training.start(homes.clip(min=0), centrality, self._radius(corpus.in_register))
        for _ in range(self.epochs):
            scores = training.epoch(reassign=False)
        training.set_strangers_aside(scores)
        return training, scores


@dataclass(kw_only=True)
class ProfileSOHMMM(CompositeHMM):
    """A self-organizing map of profile HMMs: each also learns from its neighbours' sequences.

    Parameters
    ----------
    sigma
        The neighbourhood's radius. By default 0.55, or 1 for windows whose signal is too faint for
        a neuron to learn from its own sequences alone.

    Examples
    --------
    >>> from somcore import ProfileSOHMMM
    >>> proteins = ["MKVLAAGIVGLCAHEW", "MKVLSAGIVGLCAHEW", "PDNRYQTSFDNPRYQ", "PDNRYETSFDNPRYQ"]
    >>> neurons = ProfileSOHMMM(map_size="1x2").fit(proteins).predict(proteins)
    >>> (neurons == neurons[0]).tolist()
    [True, True, False, False]
    """

    sigma: Annotated[float, Field(ge=0, le=1000)] | None = None

    def _radius(self, is_faint: bool) -> float:
        return (_FAINT_RADIUS if is_faint else _RADIUS) if self.sigma is None else self.sigma
