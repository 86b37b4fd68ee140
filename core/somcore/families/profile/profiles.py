"""Profile HMMs: estimating one from expected counts, and scoring sequences with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices
from somcore.families.profile import kernels
from somcore.families.profile.screen import GAP_EXTEND, GAP_OPEN
from somcore.families.substitutions import blosum62
from somcore.sequences import PROTEIN

MAX_COLUMNS = 2000
LONGEST = 4000  # Counting keeps a cell for each letter and column, so training reads no further.
# The transitions that leave a match, an insert and a delete state, in the kernels' order.
_SAME_SOURCE = np.equal.outer(*[[0, 0, 0, 1, 1, 2, 2]] * 2).astype(np.float64)
TRANSITIONS = len(_SAME_SOURCE)
# With so few partial passes, windows of a profile's length are read letter for column.
GAPLESS = 1e-6
_RARE_FLANK = 1e-6  # So that no chance match in a flank counts as a further pass.

# The prior's constants were chosen by hand for held-out accuracy on simulated families and SCOP.
_MOST_PSEUDOCOUNTS_PER_LETTER = 1.5  # For the most diverse families, and those of one sequence.
_DIVERSITY_PSEUDOCOUNTS = 3.5  # How fast pseudocounts rise as a family gets more diverse.
_TIGHT_PSEUDOCOUNT_SHARE = 0.6  # Of the counts, in a family of identical sequences.
_BACKGROUND_COUNTS = 0.1  # Makes the pseudocounts of an unvisited column those of background.
_TRANSITION_PSEUDOCOUNTS = 10.0


@dataclass(frozen=True)
class Profile:
    """``odds`` (columns, letters) are emissions over background; the kernels explain the rest.

    If the columns are those of a ``guide``, sequences aligned to that guide keep their alignment.
    """

    odds: Floats
    transitions: Floats
    flank: float
    partial: float
    guide: int | None = None

    def __len__(self) -> int:
        return len(self.odds)

    @cached_property
    def log_parameters(self) -> NDArray[np.float32]:
        """Flat, in the order of `Alignments.counts`."""
        return np.log(np.hstack([self.odds, self.transitions], dtype=np.float32)).ravel()

    def local_cost(self, lengths: Indices) -> Floats:
        """The log chance of one pass that starts and stops anywhere, in sequences this long."""
        return self.unmatched(lengths) + 2 * np.log(self.partial / len(self))

    def unmatched(self, lengths: Indices) -> Floats:
        """The log-odds of no pass at all, under which no score falls."""
        return np.log(np.minimum(self.flank, 1 / lengths))

    def log_odds(self, sequences: Encoded, which: Indices | None = None) -> Floats:
        """On the better strand."""
        which = np.arange(len(sequences)) if which is None else which
        return self.by_strand(sequences, which).max(axis=0)

    def by_strand(self, sequences: Encoded, which: Indices) -> Floats:
        """(strands, sequences): log-odds summed over all alignments."""
        scores, strands = np.empty((len(sequences.strands), len(which))), sequences.strands
        for row, strand in zip(scores, strands, strict=True):
            if (places := self._gapless_places(strand, which)) is not None:
                row[:] = self._letter_scores.take(places).sum(axis=1)
            elif len(which):
                row[:] = kernels.log_odds_and_ends(*self._on(strand), which)[0]
        return scores

    def spans(self, sequences: Encoded) -> Indices:
        """(sequences, 2): the slice of each, on the strand given, from its first match to its last.

        A match starts where it would end if the sequence and the profile were read backwards.
        All chances are squared, so that many poor alignments cannot outweigh the best one.
        """
        odds, transitions, everyone = self.odds**2, self.transitions**2, np.arange(len(sequences))
        forwards = Profile(odds, transitions, _RARE_FLANK, self.partial / len(self))
        backwards = replace(
            forwards, odds=odds[::-1].copy(), transitions=np.roll(transitions[::-1], -1, 0)
        )
        _, ends = kernels.log_odds_and_ends(*forwards._on(sequences), everyone)
        matched = sequences.pieces(everyone, 0, ends).reversed()
        _, lengths = kernels.log_odds_and_ends(*backwards._on(matched), everyone)
        return np.column_stack([ends - lengths, ends])

    def counts(self, sequences: Encoded, which: Indices, weights: Floats) -> Floats:
        """(columns, letters + `TRANSITIONS`): Baum-Welch's expected counts."""
        counts = np.zeros((len(self), self.odds.shape[1] + TRANSITIONS))
        sides = np.zeros(len(which))
        if sequences.both_strands:
            sides = self.by_strand(sequences, which).argmax(axis=0)
        for side, strand in enumerate(sequences.strands):
            chosen, shares = which[sides == side], weights[sides == side]
            if (places := self._gapless_places(strand, chosen)) is not None:
                size = self.odds.size + len(self)
                emitted = np.bincount(places.ravel(), shares.repeat(len(self)), size)
                counts[:, :-TRANSITIONS] += emitted.reshape(len(self), -1)[:, :-1]
            elif len(chosen):
                letters = self.odds.shape[1]
                counts += kernels.expected_counts(*self._on(strand), chosen, shares, letters)
        return counts

    @cached_property
    def _table(self) -> NDArray[np.float32]:
        return kernels.striped_table(self.odds, self.transitions)

    @cached_property
    def _letter_scores(self) -> Floats:
        return np.column_stack([np.log(self.odds), np.zeros(len(self))])

    def _gapless_places(self, sequences: Encoded, which: Indices) -> Indices | None:
        """(sequences, columns) into the odds with a place for unknown letters, if no gap can be."""
        if self.partial > GAPLESS or (sequences.lengths[which] != len(self)).any():
            return None
        columns = np.arange(len(self))
        codes = sequences.codes[sequences.starts[which, None] + columns]
        return codes + columns * (self.odds.shape[1] + 1)

    def _on(self, sequences: Encoded) -> tuple[object, ...]:
        return self._table, len(self), self.flank, self.partial, sequences.codes, sequences.starts


@dataclass(frozen=True)
class Prior:
    """The prior on a profile's emissions and transitions.

    ``substitutions[a, b]`` is the chance of ``b`` in a relative of a sequence that has ``a``.
    """

    background: Floats
    substitutions: Floats
    transitions: Floats
    flank: float
    partial: float

    @classmethod
    def of(cls, letters: str, background: Floats, in_register: bool = False) -> Self:
        """``in_register`` is for windows around a site, whose signal is too faint for gaps."""
        gap, flank, partial = (1e-4, 1e-4, GAPLESS) if in_register else (GAP_OPEN, 3e-3, 0.5)
        if letters == PROTEIN:
            substitutions = background * 2 ** (blosum62() / 2)
            substitutions /= substitutions.sum(axis=1, keepdims=True)
        else:
            conserved = 0.15 if in_register else 0.4
            substitutions = conserved * np.eye(len(background)) + (1 - conserved) * background
        transitions = np.array([1 - 2 * gap, gap, gap, *[1 - GAP_EXTEND, GAP_EXTEND] * 2])
        return cls(background, substitutions, transitions, flank, partial)

    def around(self, sequences: Encoded, index: int) -> Profile:
        """The profile of one sequence's relatives: with its guide's columns, else one a letter."""
        codes, guide = _aligned_row(sequences, index), sequences.guide[index]
        emissions = np.vstack([self.substitutions, self.background])[codes]
        transitions = np.tile(self.transitions, (len(codes), 1))
        return self._profile(emissions, transitions, guide if guide >= 0 else None)

    def estimate(self, counts: Floats, guide: int | None = None) -> Profile:
        """Counts plus pseudocounts, which favour letters like those seen (Altschul et al. 1997)."""
        emitted, moved = counts[:, :-TRANSITIONS], counts[:, -TRANSITIONS:]
        alike = emitted @ self.substitutions + _BACKGROUND_COUNTS * self.background
        pseudocounts = self._pseudocounts(emitted)
        emissions = emitted + pseudocounts * alike / alike.sum(axis=1, keepdims=True)
        emissions /= emissions.sum(axis=1, keepdims=True)
        transitions = moved + _TRANSITION_PSEUDOCOUNTS * self.transitions
        return self._profile(emissions, transitions / (transitions @ _SAME_SOURCE), guide)

    def refined(self, profile: Profile, sequences: Encoded, members: Indices) -> Profile:
        """The profile after one step of Baum-Welch on ``members``."""
        return self.estimate(profile.counts(sequences, members, np.ones(len(members))))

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
        tightness = min(max((agreeing / pairs - chance) / max(1 - chance, 1e-6), 1e-6), 1)
        fixed = min(0.01 + _DIVERSITY_PSEUDOCOUNTS * (1 - tightness) ** 3 / tightness, most)
        return fixed + _TIGHT_PSEUDOCOUNT_SHARE * tightness * depths.max()

    def _profile(self, emissions: Floats, transitions: Floats, guide: int | None) -> Profile:
        return Profile(emissions / self.background, transitions, self.flank, self.partial, guide)


def consensus_of(profiles: Sequence[Profile], like: Encoded) -> Encoded:
    """Each profile's likeliest letters, with the alphabet and strands of ``like``."""
    likeliest = [profile.odds.argmax(axis=1) for profile in profiles]
    return Encoded.joined(likeliest, like.letters, like.both_strands)


def _aligned_row(sequences: Encoded, index: int) -> NDArray[np.integer]:
    """A sequence's letter in each column of its guide, unknown for a gap; or, unguided, itself."""
    if sequences.alignments is None or (guide := sequences.guide[index]) < 0:
        return sequences[index][:MAX_COLUMNS]
    counts, unknown = sequences.alignments.counts[[index]].toarray(), len(sequences.letters)
    columns = sequences.alignments.consensus.lengths[guide]
    emitted = counts.reshape(-1, unknown + TRANSITIONS)[:columns, :unknown]
    return np.where(emitted.any(axis=1), emitted.argmax(axis=1), unknown)
