"""A map's neurons as profile HMMs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons
from somcore.families.profile.guides import align_to_guides
from somcore.families.profile.profiles import TRANSITIONS, Profile
from somcore.families.profile.scoring import exact_scores, rough_scores
from somcore.threads import Mapper

_SHORTLIST = 3


@dataclass(frozen=True)
class ProfileNeurons(Neurons):
    """Each neuron has its guide's columns or its own, so one map can hold unrelated families."""

    kind: ClassVar[str] = "profile"
    profiles: tuple[Profile, ...]
    guides: tuple[Profile, ...] = ()

    def __len__(self) -> int:
        return len(self.profiles)

    def prepare(self, sequences: Encoded, mapper: Mapper = map) -> Encoded:
        return align_to_guides(sequences.canonical(), self.guides, mapper)

    def log_odds(self, sequences: Encoded, mapper: Mapper = map) -> Floats:
        everything = np.ones((len(sequences), len(self)), bool)
        return exact_scores(self.profiles, sequences, everything, mapper)

    def scores(self, sequences: Encoded, mapper: Mapper = map) -> Floats:
        """Exact for each sequence's few best neurons, and below those rough for the rest."""
        rough = rough_scores(self.profiles, sequences, mapper)
        listed = np.argsort(-rough, axis=1, kind="stable").argsort(axis=1) < _SHORTLIST
        exact = exact_scores(self.profiles, sequences, listed, mapper)
        last = exact.min(axis=1, keepdims=True, where=listed, initial=np.inf)
        return np.where(listed, exact, np.minimum(rough, last - 1e-6))

    def bias(self, sequences: Encoded, winners: Indices) -> Floats:
        """What the sequence scores backwards: the same length and composition, but no homology.

        One that is aligned to a guide has none, since guides are made only of unbiased families.
        """
        backwards, bias = sequences.reversed(), np.zeros(len(sequences))
        for neuron in np.unique(winners):
            won = np.flatnonzero((winners == neuron) & (sequences.guide < 0))
            bias[won] = self.profiles[neuron].log_odds(backwards, won)
        return np.maximum(bias, 0)

    def under_winners(
        self, sequences: Encoded, winners: Indices, mapper: Mapper = map
    ) -> tuple[Floats, NDArray[np.bool_]]:
        scores = np.zeros((len(sequences.strands), len(sequences)))

        def score(neuron: int) -> None:
            won = np.flatnonzero(winners == neuron)
            scores[:, won] = self.profiles[neuron].by_strand(sequences, won)

        list(mapper(score, np.unique(winners[winners >= 0])))
        return scores.max(axis=0), scores.argmax(axis=0) == 1

    def emissions(self, neuron: int) -> Floats:
        return self.profiles[neuron].odds * self.background

    def arrays(self) -> dict[str, NDArray[Any]]:
        every = self.profiles + self.guides
        return {
            "columns": np.array([len(profile) for profile in every]),
            "odds": np.vstack([profile.odds for profile in every]),
            "transitions": np.vstack([profile.transitions for profile in every]),
            "ends": np.array([(profile.flank, profile.partial) for profile in every]),
            "guide": np.array([-1 if one.guide is None else one.guide for one in self.profiles]),
        }

    @classmethod
    def from_arrays(cls, letters: str, background: Floats, arrays: Mapping[str, Floats]) -> Self:
        columns, guide_of = arrays["columns"].astype(int), arrays["guide"].astype(int)
        tables = [np.ascontiguousarray(arrays[name]) for name in ("odds", "transitions")]
        shapes = [(columns.sum(), len(letters)), (columns.sum(), TRANSITIONS)]
        if [table.shape for table in tables] != shapes or columns.min() < 1:
            raise ValueError("columns, odds and transitions do not fit together")
        split = [np.split(table, columns.cumsum()[:-1]) for table in tables]
        every = [Profile(*parts) for parts in zip(*split, *arrays["ends"].T, strict=True)]
        guides = tuple(every[len(guide_of) :])
        profiles = every[: len(guide_of)]
        for number in np.flatnonzero(guide_of >= 0):
            if len(guides[guide_of[number]]) != len(profiles[number]):
                raise ValueError("a profile does not fit its guide")
            profiles[number] = replace(profiles[number], guide=guide_of[number])
        return cls(letters, background, tuple(profiles), guides)
