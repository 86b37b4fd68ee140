"""Profile HMMs: estimating one from expected counts, and scoring sequences with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons
from somcore.families.profile import kernels as profile_kernels
from somcore.sequences import PROTEIN
from somcore.threads import Mapper

MAX_COLUMNS = 2000
LONGEST = 4000  # Counting keeps a cell for each letter and column, so training reads no further.
# The transitions that leave a match, an insert and a delete state, in the kernels' order.
_SAME_SOURCE = np.equal.outer(*[[0, 0, 0, 1, 1, 2, 2]] * 2).astype(np.float64)
TRANSITIONS = len(_SAME_SOURCE)
_MOST_PSEUDOCOUNTS_PER_LETTER = 1.5
_TRANSITION_PSEUDOCOUNTS = 10.0


@dataclass(frozen=True)
class Profile:
    """``odds`` (columns, letters) are emissions over background; the kernels explain the rest."""

    odds: Floats
    transitions: Floats
    flank: float
    partial: float

    def __len__(self) -> int:
        return len(self.odds)

    def log_odds(self, sequences: Encoded, which: Indices | None = None) -> Floats:
        which = np.arange(len(sequences)) if which is None else which
        return profile_kernels.log_odds(*self._arguments(sequences), which)

    def counts(self, sequences: Encoded, which: Indices, weights: Floats) -> Floats:
        """(columns, letters + `TRANSITIONS`): Baum-Welch's expected counts."""
        return profile_kernels.expected_counts(*self._arguments(sequences), which, weights)

    def _arguments(self, sequences: Encoded) -> tuple[object, ...]:
        model = self.odds, self.transitions, self.flank, self.partial
        return *model, sequences.codes, sequences.starts


@dataclass(frozen=True)
class ProfileNeurons(Neurons):
    """Each neuron has columns of its own, so one map can hold unrelated families."""

    kind: ClassVar[str] = "profile"
    profiles: tuple[Profile, ...]

    def __len__(self) -> int:
        return len(self.profiles)

    def bias(self, sequences: Encoded, winners: Indices) -> Floats:
        """What the sequence scores backwards: the same length and composition, but no homology."""
        backwards, bias = sequences.reversed(), np.zeros(len(sequences))
        for neuron in np.unique(winners):
            won = np.flatnonzero(winners == neuron)
            bias[won] = self.profiles[neuron].log_odds(backwards, len(sequences) - 1 - won)
        return np.maximum(bias, 0)

    def without_neighbours(self, sequences: Encoded, winners: Indices, mapper: Mapper) -> Self:
        prior = Prior.of(sequences, self.background)

        def alone(neuron: int) -> Profile:
            won = np.flatnonzero(winners == neuron)
            return prior.estimate(self.profiles[neuron].counts(sequences, won, np.ones(len(won))))

        return replace(self, profiles=tuple(mapper(alone, range(len(self)))))

    def emissions(self, neuron: int) -> Floats:
        return self.profiles[neuron].odds * self.background

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "columns": np.array([len(profile) for profile in self.profiles]),
            "odds": np.vstack([profile.odds for profile in self.profiles]),
            "transitions": np.vstack([profile.transitions for profile in self.profiles]),
            "ends": np.array([(profile.flank, profile.partial) for profile in self.profiles]),
        }

    @classmethod
    def from_arrays(cls, letters: str, background: Floats, arrays: Mapping[str, Floats]) -> Self:
        columns = arrays["columns"].astype(int)
        tables = [np.ascontiguousarray(arrays[name]) for name in ("odds", "transitions")]
        shapes = [(columns.sum(), len(letters)), (columns.sum(), TRANSITIONS)]
        if [table.shape for table in tables] != shapes or columns.min() < 1:
            raise ValueError("columns, odds and transitions do not fit together")
        split = [np.split(table, columns.cumsum()[:-1]) for table in tables]
        profiles = (Profile(*parts) for parts in zip(*split, *arrays["ends"].T, strict=True))
        return cls(letters, background, tuple(profiles))

    def _log_odds(self, sequences: Encoded, mapper: Mapper) -> Floats:
        return np.column_stack(list(mapper(lambda one: one.log_odds(sequences), self.profiles)))


@dataclass(frozen=True)
class Prior:
    """What is expected of a family before any of it is seen.

    ``substitutions[a, b]`` is the chance of ``b`` in a relative of a sequence that has ``a``.
    """

    background: Floats
    substitutions: Floats
    transitions: Floats
    flank: float
    partial: float

    @classmethod
    def of(cls, sequences: Encoded, background: Floats) -> Self:
        # Sequences of one length were cut around something. Faint signals at fixed places, such as
        # splice sites, show only if shifts are dear; real homology still pays for its gaps.
        in_register = np.bincount(sequences.lengths).max() >= 0.9 * len(sequences)
        gap, flank, partial = (1e-4, 1e-4, 1e-3) if in_register else (0.015, 3e-3, 0.5)
        if sequences.letters == PROTEIN:
            substitutions = background * 2 ** (_blosum62() / 2)
            substitutions /= substitutions.sum(axis=1, keepdims=True)
        else:
            kept = 0.15 if in_register else 0.4
            substitutions = kept * np.eye(len(background)) + (1 - kept) * background
        transitions = np.array([1 - 2 * gap, gap, gap, 0.35, 0.65, 0.35, 0.65])
        return cls(background, substitutions, transitions, flank, partial)

    def around(self, sequence: NDArray[np.uint8]) -> Profile:
        """The profile of one sequence's relatives, with a column for each of its letters."""
        emissions = np.vstack([self.substitutions, self.background])[sequence[:MAX_COLUMNS]]
        return self._profile(emissions, np.tile(self.transitions, (len(emissions), 1)))

    def estimate(self, counts: Floats) -> Profile:
        """Counts plus pseudocounts, which favour letters like those seen (Altschul et al. 1997)."""
        emitted, moved = counts[:, :-TRANSITIONS], counts[:, -TRANSITIONS:]
        alike = emitted @ self.substitutions + 0.1 * self.background
        pseudocounts = self._pseudocounts(emitted)
        emissions = emitted + pseudocounts * alike / alike.sum(axis=1, keepdims=True)
        emissions /= emissions.sum(axis=1, keepdims=True)
        transitions = moved + _TRANSITION_PSEUDOCOUNTS * self.transitions
        return self._profile(emissions, transitions / (transitions @ _SAME_SOURCE))

    def _pseudocounts(self, emitted: Floats) -> float:
        """A fixed number for a diverse family, and a fixed share of the counts for a tight one.

        Tight families differ so little that the one with the most counts, being the sharpest, would
        otherwise win all their sequences.
        """
        depths, most = emitted.sum(axis=1), _MOST_PSEUDOCOUNTS_PER_LETTER * len(self.background)
        pairs = (depths**2).sum() - depths.sum()
        if pairs <= len(depths):
            return most
        # How often two members agree in a column, from 0 (by chance) to 1 (always).
        agreeing, chance = (emitted**2).sum() - depths.sum(), self.background @ self.background
        tightness = np.clip((agreeing / pairs - chance) / max(1 - chance, 1e-6), 1e-6, 1)
        fixed = min(0.01 + 3.5 * (1 - tightness) ** 3 / tightness, most)
        return fixed + 0.6 * tightness * depths.max()

    def _profile(self, emissions: Floats, transitions: Floats) -> Profile:
        return Profile(emissions / self.background, transitions, self.flank, self.partial)


def _blosum62() -> Floats:
    """In half bits."""
    from Bio.Align import substitution_matrices

    return np.array(substitution_matrices.load("BLOSUM62").select(PROTEIN))
