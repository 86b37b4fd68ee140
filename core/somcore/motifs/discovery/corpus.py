"""Sequences laid out for the search, in an order that depends on their letters alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.candidates import Sites, make_sites
from somcore.motifs.discovery.duplicates import find_copies
from somcore.motifs.discovery.settings import MANY_SEQUENCES
from somcore.motifs.enrichment.contrast import (
    Contrast,
    Stretches,
    letter_counts,
    letters_at,
    random_rows,
)
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.enrichment.shuffles import cut_evenly
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

FLANK = 12  # How far past its ends a motif looks for more columns, and so the gap between records.
SEARCHED_BASES = 3_000_000  # The search reads a sample of a larger input. Sites are given in all.
SEGMENT = 4000  # A longer record counts as several.
# Stretches are copies if they agree on this much more than the widest site could, and than chance.
COPY_MARGIN, SHORTEST_COPY = 6, 30
# Among many sites of a long motif, many pairs agree on 30 letters. Short reads keep that limit.
SHORTEST_AMONG_MANY = 40
SHUFFLED_BASES, MOST_SHUFFLES = 200_000, 20  # A small input is shuffled often, for steady shares.
# A letter is constant if this share of at least so many records have it, so far from their ends.
CONSTANT, FEWEST_CONSTANT, LONGEST_CONSTANT = 0.9, 10, 200


@dataclass(frozen=True, eq=False)
class Corpus:
    """The letters that a search may use.

    A window is known by its code: twice its start in ``letters``, plus one on the reverse strand.

    Attributes
    ----------
    letters
        All records end to end, as 0 to 3, with `GAP` between them and for unknown letters.
    hidden
        Where no site may lie: gaps, copies, and the sites of motifs already reported.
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

    # These take a pass over all the letters, and a part of the corpus can share them.
    _OF_LETTERS: ClassVar[set[str]] = {"visible", "composition"}

    @cached_property
    def segments(self) -> Integers:
        """``bounds``, with each one's number of usable letters as a third column."""
        usable = np.diff(self.bounds - np.flatnonzero(self.hidden).searchsorted(self.bounds))
        return np.column_stack([self.bounds, usable])

    @cached_property
    def visible(self) -> Letters:
        """``letters``, with a gap for each hidden one."""
        return np.where(self.hidden, np.uint8(GAP), self.letters)

    @cached_property
    def in_sight(self) -> bytes:
        """A digest of which letters are hidden and which segments are in use."""
        return hashlib.sha256(self.hidden.tobytes() + self.bounds.tobytes()).digest()

    @cached_property
    def bases(self) -> int:
        return int(self.segments[:, 2].sum())

    @cached_property
    def composition(self) -> NDArray[np.float64]:
        counts = np.array([np.count_nonzero(self.visible == letter) + 1.0 for letter in range(GAP)])
        if self.both_strands:
            counts = counts + counts[::-1]
        return counts / counts.sum()

    @property
    def lengths(self) -> Integers:
        """Of the records, in the input's order."""
        return (np.diff(self.offsets) - FLANK)[self._ranks]

    def sample(self, bases: int, rng: np.random.Generator) -> Self:
        """Randomly chosen segments that hold about this many bases, or all if there are fewer."""
        if bases >= self.bases:
            return self
        return self.part(random_rows(self.segments[:, 2], bases, rng))

    def part(self, chosen: Integers) -> Self:
        """Only these segments."""
        part = replace(self, bounds=self.bounds[chosen])
        vars(part).update({name: vars(self)[name] for name in self._OF_LETTERS & vars(self).keys()})
        vars(part)["segments"] = self.segments[chosen]
        return part

    def cut(self, segment: int) -> Self:
        """With every segment in parts of at most this many letters."""
        return replace(self, bounds=_bounds(self.bounds[:, 0], self.bounds[:, 1], segment))

    def stretches(self) -> Stretches:
        """The segments that have a usable letter, with gaps for the hidden ones."""
        return Stretches(self.visible, self.bounds[self.segments[:, 2] > 0])

    def records(self) -> Stretches:
        """Every record whole, with nothing hidden."""
        return Stretches(
            self.letters, np.column_stack([self.offsets[:-1], self.offsets[1:] - FLANK])
        )

    def hiding(self, codes: Integers, width: int) -> Self:
        hidden = self.hidden.copy()
        hidden[(codes[:, None] >> 1) + np.arange(width)] = True
        return replace(self, hidden=hidden)

    def with_copies(self) -> Self:
        """This corpus with its duplicated stretches visible again, and only gaps hidden."""
        return replace(self, hidden=self.letters == GAP)

    def positions(self) -> Integers:
        """Those of the segments in use, and of the gap after each one that ends a record."""
        begins, ends = self.bounds.T
        lengths = ends - begins + (self.letters[ends] == GAP) * (ends != np.append(begins[1:], 0))
        return np.arange(lengths.sum()) + np.repeat(begins - lengths.cumsum() + lengths, lengths)

    def sites(self, codes: Integers, width: int) -> Sites:
        """Windows as sites in the input's sequences."""
        record = self.offsets.searchsorted(codes >> 1, side="right") - 1
        start = (codes >> 1) - self.offsets[record]
        return make_sites(self.order[record], start, start + width, 1 - 2 * (codes & 1))

    def frequencies(self, codes: Integers, width: int) -> Floats:
        """(width, 4): those of ACGT in some windows."""
        counts = letter_counts(letters_at(self.letters, codes, width))
        counts[counts.sum(axis=1) == 0] = 1  # A column of N alone says nothing.
        return counts / counts.sum(axis=1, keepdims=True)

    def codes(self, sites: Sites, width: int) -> Integers:
        """The windows of this width that share the sites' middles, in order and each once."""
        offsets = self.offsets[self._ranks[sites["sequence"]]]
        reverse = (sites["strand"] < 0) & self.both_strands
        starts = offsets + (sites["start"] + sites["end"] - width + reverse) // 2
        codes = np.sort(2 * starts + reverse)
        return codes[np.diff(codes, prepend=codes[:1] - 1) > 0]  # Quicker than `np.unique`.

    @cached_property
    def _ranks(self) -> Integers:
        """Where each of the input's records comes in ``letters``."""
        return np.argsort(self.order)


def lay_out(
    sequences: Sequence[str],
    control: Sequence[str] | None,
    *,
    max_width: int,
    both_strands: bool,
) -> tuple[Corpus, Corpus | None]:
    """The sequences and the control, each cut down to a sample if large, and with copies hidden."""
    texts = [_join(group) for group in (sequences, control) if group]
    if len(texts) == 2:
        _blank_constant_ends([(letters, offsets) for letters, _, offsets in texts])
    corpora, shortest = [], SHORTEST_COPY
    if len(sequences) >= MANY_SEQUENCES:
        most_of_one = int(0.8 * np.median([len(text) for text in sequences]))
        shortest = max(min(most_of_one, SHORTEST_AMONG_MANY), SHORTEST_COPY)
    min_score = max(max_width + COPY_MARGIN, shortest)
    for letters, order, offsets in texts:
        bounds = _bounds(offsets[:-1], offsets[1:] - FLANK, SEGMENT)
        whole = Corpus(letters, letters == GAP, bounds, order, offsets, both_strands)
        sample = whole.sample(SEARCHED_BASES, np.random.default_rng(0))
        # Copies are sought in the sample alone, between two gaps.
        positions, hidden = np.r_[0, sample.positions(), 0], whole.hidden.copy()
        hidden[positions] |= find_copies(letters[positions], min_score, both_strands)
        corpora.append(replace(sample, hidden=hidden))
    return corpora[0], corpora[1] if control else None


def contrast_of(
    sequences: Sequence[str], control: Sequence[str] | None, *, both_strands: bool
) -> Contrast:
    """Some sequences beside their control, or else beside their shuffles."""
    return whole_contrast(*lay_out(sequences, control, max_width=24, both_strands=both_strands))


def whole_contrast(corpus: Corpus, control: Corpus | None) -> Contrast:
    """All the records, whole, beside all of the control's or else beside their shuffles."""
    if control:
        return Contrast.of(corpus.records(), control.records(), corpus.both_strands)
    copies = min(max(SHUFFLED_BASES // len(corpus.letters), 1), MOST_SHUFFLES)
    return Contrast.of_shuffles(corpus.records(), copies, corpus.both_strands)


def _blank_constant_ends(groups: list[tuple[Letters, Integers]]) -> None:
    """Make gaps of the letters that the records of input and control all begin or end with.

    Such are the adapters of untrimmed SELEX reads. A motif would take them in wherever its sites
    favour one place in the read.
    """
    if min(len(offsets) for _, offsets in groups) <= FEWEST_CONSTANT:
        return
    shortest = min(np.diff(offsets).min() for _, offsets in groups) - FLANK
    for from_start in (True, False):
        for depth in range(min(shortest, LONGEST_CONSTANT)):
            columns = [
                (letters, offsets[:-1] + depth if from_start else offsets[1:] - FLANK - 1 - depth)
                for letters, offsets in groups
            ]
            shares = [
                np.bincount(letters[at], minlength=GAP + 1) / len(at) for letters, at in columns
            ]
            if np.minimum(*shares).max() < CONSTANT:
                break
            for letters, at in columns:
                letters[at] = GAP


def _join(sequences: Sequence[str]) -> tuple[Letters, Integers, Integers]:
    texts = [sequence.upper().replace("U", "T") for sequence in sequences]
    # The longest come first, so that of two copies it is the fragment that gets hidden.
    order = sorted(range(len(texts)), key=lambda index: (-len(texts[index]), texts[index]))
    letters = encode(("-" * FLANK).join(["", *(texts[index] for index in order), ""]))
    offsets = np.cumsum([FLANK, *(len(texts[index]) + FLANK for index in order)])
    return letters, np.array(order), offsets


def _bounds(begins: Integers, ends: Integers, segment: int) -> Integers:
    """(segments, 2): each stretch in equal parts of at most ``segment`` letters."""
    return cut_evenly(begins, ends, -((begins - ends) // segment))
