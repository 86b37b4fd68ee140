"""A map's neurons as profile HMMs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons, Scores
from somcore.families.profile.guides import align_to_guides
from somcore.families.profile.profiles import TRANSITIONS, Profile
from somcore.families.profile.scoring import rough_scores, shortlisted
from somcore.threads import Mapper

_MOST_ALIGNED = 10_000  # Letters. An alignment keeps a byte for each letter and column.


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

    def scores(self, sequences: Encoded, mapper: Mapper = map) -> Scores:
        rough = rough_scores(self.profiles, sequences, mapper)
        return Scores(rough, shortlisted(self.profiles, sequences, rough, mapper))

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

    def matched_spans(self, sequences: Encoded, winners: Indices, mapper: Mapper = map) -> Indices:
        """(sequences, 2): the start and end of each one's best alignment to its winner.

        The sequences must be on the strand that their winners read.
        """

        def span(index: int) -> tuple[int, int]:
            profile, offset = self.profiles[winners[index]], 0
            if sequences.lengths[index] > _MOST_ALIGNED:  # Only its best stretch is aligned.
                offsets = np.arange(0, sequences.lengths[index], _MOST_ALIGNED // 2)
                stretches = sequences.pieces(np.full(len(offsets), index), offsets, _MOST_ALIGNED)
                offset = offsets[profile.log_odds(stretches).argmax()]
            columns = profile.aligner.columns(sequences[index][offset : offset + _MOST_ALIGNED])
            matched = offset + np.flatnonzero(columns >= 0)
            return matched[0], matched[-1] + 1

        return np.array(list(mapper(span, range(len(sequences)))))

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
        columns, guide_of = arrays["columns"].astype(int), arrays["guide"].astype(int).tolist()
        tables = [np.ascontiguousarray(arrays[name]) for name in ("odds", "transitions")]
        shapes = [(columns.sum(), len(letters)), (columns.sum(), TRANSITIONS)]
        if [table.shape for table in tables] != shapes or columns.min() < 1:
            raise ValueError("columns, odds and transitions do not fit together")
        split = [np.split(table, columns.cumsum()[:-1]) for table in tables]
        every = [Profile(*parts) for parts in zip(*split, *arrays["ends"].T, strict=True)]
        guides = tuple(every[len(guide_of) :])
        profiles = (_with_guide(*pair, guides) for pair in zip(every, guide_of, strict=False))
        return cls(letters, background, tuple(profiles), guides)

    def _log_odds(self, sequences: Encoded, mapper: Mapper) -> Floats:
        return np.column_stack(
            list(mapper(lambda profile: profile.log_odds(sequences), self.profiles))
        )


def _with_guide(profile: Profile, guide: int, guides: Sequence[Profile]) -> Profile:
    if guide < 0:
        return profile
    if guide >= len(guides) or len(guides[guide]) != len(profile):
        raise ValueError("a profile does not fit its guide")
    return replace(profile, guide=guide)
