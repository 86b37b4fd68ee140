"""Maps whose neurons are profile HMMs, trained by Baum-Welch on unaligned sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from somcore.families.encoded import Encoded
from somcore.families.maps import MapOfHMMs, Sample, Step
from somcore.families.neurons import significant_score
from somcore.families.patterns import embed
from somcore.families.profile import seeding
from somcore.families.profile.baum_welch import BaumWelch
from somcore.families.profile.profiles import LONGEST, MAX_COLUMNS, Prior
from somcore.threads import Mapper

_SAMPLE_CELLS = 500_000_000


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
        How many sequences all the others are compared with for the first start.
    sample
        The most sequences to train on. By default 5,000, or as few as 500 if they are long.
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
        indices = random.permutation(len(sequences))[: self.sample or _affordable(sequences)]
        sequences = sequences.take(indices, LONGEST)
        prior, neurons = Prior.of(sequences, sequences.composition()), len(self.lattice_)
        scores = seeding.landmark_scores(sequences, prior, self.landmarks, random, mapper)
        has_kin = scores.max(axis=1) >= significant_score(scores.shape[1])
        training = BaumWelch(sequences, prior, has_kin, self.lattice_, mapper)
        points = embed(scores, neurons)
        # The landmarks take about as long as three epochs.
        progress = iter(np.linspace(0, 1, self.restarts + self.epochs + 5)[3:])
        yield Step(next(progress))
        for restart in range(1, self.restarts + 1):
            training.start(points, self._radius(training.is_faint), random)
            scores = training.epoch()
            training.assess(scores)
            if restart == self.restarts:  # No sooner, so that remote families have their chance.
                training.set_strangers_aside(scores)
            points = np.hstack([points, embed(scores, neurons)]) / np.sqrt(2)
            yield Step(next(progress))
        training.start(points, self._radius(training.is_faint), random)
        for epoch in range(1, self.epochs + 1):
            training.set_strangers_aside(training.epoch())
            yield Step(next(progress), training.neurons() if epoch < self.epochs else None)
        sample = Sample(indices, sequences, points, training.significant)
        yield self._keep(training.finish(), training.faintest, sample)


@dataclass(kw_only=True)
class ProfileSOHMMM(CompositeHMM):
    """A self-organizing map of profile HMMs: each also learns from its neighbours' sequences.

    Parameters
    ----------
    sigma
        The neighbourhood's radius. By default 0.55, or 1 where most sequences match too faintly
        for a neuron to learn from its own alone.
    """

    sigma: Annotated[float, Field(ge=0, le=1000)] | None = None

    def _radius(self, is_faint: bool) -> float:
        return (1.0 if is_faint else 0.55) if self.sigma is None else self.sigma


def _affordable(sequences: Encoded) -> int:
    lengths = sequences.lengths
    cells = lengths.clip(max=LONGEST).mean() * lengths.clip(max=MAX_COLUMNS).mean()
    return int(np.clip(_SAMPLE_CELLS / cells, 500, 5000))
