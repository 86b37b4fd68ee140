"""Sequences laid out for the search, in an order that depends on their letters alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.candidates import Sites, make_sites
from somcore.motifs.discovery.copies import find_copies
from somcore.motifs.enrichment.contrast import Contrast, Stretches, frequencies
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters, Scorer
from somcore.motifs.enrichment.shuffles import cut_evenly
from somcore.motifs.enrichment.strata import Strata, composition
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

FLANK = 12  # How far past its ends a motif looks for more columns, and so the gap between records.
SHUFFLED_BASES, MOST_SHUFFLES = 200_000, 20  # A small input is shuffled often, for steady counts.
# A letter is constant if this share of at least so many records have it, so far from their ends.
CONSTANT, FEWEST_CONSTANT, LONGEST_CONSTANT = 0.9, 10, 200


@dataclass(frozen=True, eq=False)
class Corpus:
    """The letters that a search may use.

    Attributes
    ----------
    letters
        All records end to end, as 0 to 3, with `GAP` between them and for unknown letters.
    hidden
        Where no site may lie: gaps, copies, and the sites of motifs already found.
    bounds
        (segments, 2): the stretches in use, each a record or a part of a long one.
    order, offsets
        Each record's number in the input, and where it starts in ``letters``.
    """

    letters: Letters
    hidden: NDArray[np.bool_]
    bounds: Integers
    order: Integers
    offsets: Integers
    both_strands: bool

    @classmethod
    def of(cls, sequences: Sequence[str], both_strands: bool) -> Self:
        """Every record whole, with nothing hidden but gaps."""
        texts = [sequence.upper().replace("U", "T") for sequence in sequences]
        # The longest come first, so that of two copies it is the fragment that gets hidden.
        order = sorted(range(len(texts)), key=lambda index: (-len(texts[index]), texts[index]))
        letters = encode(("-" * FLANK).join(["", *(texts[index] for index in order), ""]))
        offsets = np.cumsum([FLANK, *(len(texts[index]) + FLANK for index in order)])
        bounds = np.column_stack([offsets[:-1], offsets[1:] - FLANK])
        return cls(letters, letters == GAP, bounds, np.array(order), offsets, both_strands)

    @cached_property
    def usable(self) -> Integers:
        """Each segment's number of letters that are not hidden."""
        return np.diff(self.bounds - np.flatnonzero(self.hidden).searchsorted(self.bounds)).ravel()

    @property
    def bases(self) -> int:
        return int(self.usable.sum())

    @cached_property
    def stretches(self) -> Stretches:
        """The segments, with a gap for each hidden letter."""
        return Stretches(np.where(self.hidden, np.uint8(GAP), self.letters), self.bounds)

    @cached_property
    def frequencies(self) -> Floats:
        return frequencies(self.stretches.letters, self.both_strands)

    @cached_property
    def whole_scorer(self) -> Scorer:
        """Of every record, with nothing hidden."""
        return Scorer(self.letters, self.with_copies().bounds, self.both_strands)

    @property
    def lengths(self) -> Integers:
        """Of the records, in the input's order."""
        return (np.diff(self.offsets) - FLANK)[np.argsort(self.order)]

    def part(self, segments: Integers) -> Self:
        return replace(self, bounds=self.bounds[segments])

    def sample(self, bases: int, rng: np.random.Generator) -> Self:
        """Randomly chosen segments that hold about this many bases, or all if there are fewer."""
        rows = rng.permutation(len(self.bounds))
        return self.part(np.sort(rows[: self.usable[rows].cumsum().searchsorted(bases) + 1]))

    def sample_like(self, other: "Corpus", bases: int, rng: np.random.Generator) -> Self:
        """As `sample`, but those whose composition is most like the other's."""
        features = np.vstack([composition(each.letters, each.bounds) for each in (other, self)])
        strata = Strata.of(features, np.arange(len(features)) < len(other.bounds))
        return self.part(strata.sample(bases, rng) - len(other.bounds))

    def cut(self, longest: int) -> Self:
        """With every segment in equal parts of at most this many letters."""
        begins, ends = self.bounds.T
        return replace(self, bounds=cut_evenly(begins, ends, -((begins - ends) // longest)))

    def hiding(self, sites: Windows) -> Self:
        hidden = self.hidden.copy()
        hidden[sites.starts[:, None] + np.arange(sites.width)] = True
        return replace(self, hidden=hidden)

    def without_copies(self, shortest: int) -> Self:
        """With all but the first copy of each stretch hidden, and no segment that is left empty."""
        begins, ends = self.bounds.T
        # Each segment is followed by a gap, unless the next one continues it.
        lengths = ends - begins + (self.letters[ends] == GAP)
        places = np.arange(lengths.sum()) + np.repeat(begins - lengths.cumsum() + lengths, lengths)
        places, hidden = np.r_[0, places, 0], self.hidden.copy()
        hidden[places] |= find_copies(self.letters[places], shortest, self.both_strands)
        unique = replace(self, hidden=hidden)
        return unique.part(np.flatnonzero(unique.usable))

    def with_copies(self) -> Self:
        """With only the gaps hidden, in every record."""
        bounds = np.column_stack([self.offsets[:-1], self.offsets[1:] - FLANK])
        return replace(self, hidden=self.letters == GAP, bounds=bounds)

    def against(self, control: "Corpus | None", seed: int = 0, *, packed: bool = False) -> Contrast:
        """Its segments, in place unless ``packed``, beside the control's or their shuffles."""
        visible, whole = self.stretches, Stretches(self.letters, self.bounds)
        if packed:
            visible, whole = visible.packed(), whole.packed()
        if not control:
            copies = min(max(SHUFFLED_BASES // max(self.bases, 1), 1), MOST_SHUFFLES)
            return Contrast.of_shuffles(visible, copies, self.both_strands, seed)
        # Sequences are matched as they were given: hidden copies do not make one shorter.
        contrast = Contrast.of(whole, control.stretches, self.both_strands)
        contrast.letters[: len(visible.letters)] = visible.letters
        return contrast

    def sites(self, windows: Windows) -> Sites:
        """Windows as sites in the input's sequences."""
        record = windows.rows(self.offsets[:, None])
        start = windows.starts - self.offsets[record]
        strand = np.where(windows.is_reverse, -1, 1)
        return make_sites(self.order[record], start, start + windows.width, strand)


def lay_out(
    sequences: Sequence[str], control: Sequence[str] | None, *, both_strands: bool
) -> tuple[Corpus, Corpus | None]:
    """The sequences and the control, less the letters that all their records begin or end with."""
    if not control:
        return Corpus.of(sequences, both_strands), None
    corpora = Corpus.of(sequences, both_strands), Corpus.of(control, both_strands)
    if min(len(sequences), len(control)) >= FEWEST_CONSTANT:
        _blank_constant_ends(corpora)
    return corpora


def contrast_of(
    sequences: Sequence[str], control: Sequence[str] | None, *, both_strands: bool
) -> Contrast:
    """Some sequences beside their control, or else beside their shuffles."""
    corpus, other = lay_out(sequences, control, both_strands=both_strands)
    return corpus.against(other)


def _blank_constant_ends(corpora: Sequence[Corpus]) -> None:
    """Make gaps of such letters as the adapters of untrimmed SELEX reads.

    A motif would take them in wherever its sites favour one place in the read.
    """
    shortest = min(each.lengths.min() for each in corpora)
    for side, step in (0, 1), (1, -1):
        for depth in range(min(shortest, LONGEST_CONSTANT)):
            columns = [(each, each.bounds[:, side] - side + step * depth) for each in corpora]
            shares = [
                np.bincount(each.letters[at], minlength=GAP + 1) / len(at) for each, at in columns
            ]
            if np.minimum(*shares).max() < CONSTANT:
                break
            for each, at in columns:
                each.letters[at], each.hidden[at] = GAP, True
