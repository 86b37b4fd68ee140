"""An input beside its control, and the number of sequences in each that have a site."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.scorer import RULED_OUT, Best, Floats, Integers, Letters, Scorer
from somcore.motifs.enrichment.shuffles import shuffled
from somcore.motifs.enrichment.strata import Strata, composition
from somcore.motifs.files import MAX_WIDTH
from somcore.motifs.kmers import GAP

# Shuffles lack the genome's taste for some longer words, and over thousands of sequences any such
# word is significant. So the input must beat this many times their number of sites.
WORD_BIAS = 1.5
MARGIN = 16  # Gaps at either end of the letters, so that any site's flanks can be read.
THRESHOLDS = 64  # How many are tried for a matrix.
# Nats. Without it, a matrix that is not enriched would do best by letting every sequence through.
BREADTH_COST = 5.0
LADDER = 0.5 ** np.arange(1, 9)  # For a given matrix, these shares of all sequences are tried.
ROUNDING = 1e-3  # Scores are float32, so a threshold lies this far under the score it stands for.
LIKE_LENGTHS = 0.1  # Shares are not adjusted for a smaller difference in length than this.


class Stretches(NamedTuple):
    """Some sequences: the (sequences, 2) ``bounds`` of their stretches of ``letters``."""

    letters: Letters
    bounds: Integers


class Cuts(NamedTuple):
    """For each matrix, the score that best tells input from control, and its `Contrast.gains`."""

    thresholds: NDArray[np.float32]
    gains: Floats


class Enrichment(NamedTuple):
    """A threshold, and minus the log of its p-value times the number of thresholds tried."""

    threshold: float
    evidence: float


@dataclass(frozen=True)
class Shares:
    """The shares of the input's and the control's sequences that have a site.

    The control's is adjusted to the input's length, if they differ by more than a tenth. In the
    ``fold``, a control without any site counts as having half of one.
    """

    input: float
    control: float
    fold: float


@dataclass(frozen=True, eq=False)
class Contrast:
    """The input's sequences and then the control's, end to end with a gap after each.

    Attributes
    ----------
    letters, bounds
        The letters, and each sequence's begin and end in them.
    size
        How many of the sequences are the input's.
    origins
        Where each of the input's began in the letters that it was taken from.
    allowance
        The factor by which the input's sites may outnumber the control's without being enriched.
    """

    letters: Letters
    bounds: Integers
    size: int
    origins: Integers
    both_strands: bool
    allowance: float

    @classmethod
    def of(cls, sequences: Stretches, control: Stretches, both_strands: bool) -> Self:
        """Against a control that the user gave."""
        letters, bounds = _end_to_end(sequences, control)
        size = len(sequences.bounds)
        return cls(letters, bounds, size, sequences.bounds[:, 0], both_strands, 1.0)

    @classmethod
    def of_shuffles(cls, sequences: Stretches, copies: int, both_strands: bool) -> Self:
        """Against this many shuffles of each sequence, which are the same every time."""
        letters, bounds = _end_to_end(*[sequences] * (1 + copies))
        size = len(sequences.bounds)
        first = bounds[size, 0]
        letters[first:] = shuffled(letters[first:], np.random.default_rng(copies))
        return cls(letters, bounds, size, sequences.bounds[:, 0], both_strands, WORD_BIAS)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.letters, self.bounds, self.both_strands)

    @cached_property
    def strata(self) -> Strata:
        in_input = np.arange(len(self.bounds)) < self.size
        return Strata.of(composition(self.letters, self.bounds), in_input, self.allowance)

    @property
    def control_size(self) -> int:
        return len(self.bounds) - self.size

    @cached_property
    def boundary(self) -> int:
        """Where the control's letters begin."""
        return int(self.bounds[self.size - 1, 1]) + 1

    @cached_property
    def composition(self) -> Floats:
        """The control's letter frequencies."""
        control = self.letters[self.boundary :]
        counts = np.array([np.count_nonzero(control == letter) + 1.0 for letter in range(GAP)])
        counts = counts + counts[::-1] if self.both_strands else counts
        return counts / counts.sum()

    def weights(self, matrix: Floats) -> Floats:
        """The log odds of a matrix without zeros against the control's composition."""
        return np.log(matrix / self.composition)

    def best(self, matrices: Sequence[Floats]) -> Best:
        return self.scorer.best([self.weights(matrix) for matrix in matrices])

    def length_ratio(self, width: int) -> float:
        """How many times as many windows an input sequence has as a control sequence."""
        return float(self.windows[0, width] / self.windows[1, width])

    def cuts(self, scores: NDArray[np.float32], widths: Sequence[int]) -> Cuts:
        """The best threshold for each matrix, from its row of the sequences' best ``scores``."""
        of_input, of_control = np.sort(scores[:, : self.size]), np.sort(scores[:, self.size :])
        tried = np.maximum(of_input[:, -self._ranks] - ROUNDING, RULED_OUT + 1)
        hits, control_hits = (
            rows.shape[1] - np.array(list(map(np.ndarray.searchsorted, rows, tried)))
            for rows in (of_input, of_control)
        )
        gains = self.gains(hits, control_hits, [[self.null_factor(width)] for width in widths])
        chosen = np.arange(len(tried)), (gains - BREADTH_COST * hits / self.size).argmax(axis=1)
        return Cuts(tried[chosen], gains[chosen])

    def gains(self, hits: Integers, control_hits: Integers, factor: ArrayLike) -> Floats:
        """The log likelihood ratio of the input's having more than ``factor`` times the sites."""
        size = self.control_size
        expected = size * statistics.scaled_share((control_hits + 0.5) / (size + 1), factor)
        return statistics.separation(hits.astype(float), self.size, expected, size)

    def enrichment(self, scores: NDArray[np.float32], width: int) -> Enrichment:
        """For a matrix that was not fitted to these sequences: its best of a few thresholds.

        They let through fixed shares of input and control together. So they do not depend on which
        sequences are the input's, and Fisher's test stays exact.
        """
        ranks = np.unique(np.ceil(len(scores) * LADDER).astype(np.int64))
        thresholds = np.maximum(np.sort(scores)[-ranks] - ROUNDING, RULED_OUT + 1)
        evidences = [self.evidence(scores >= threshold, width) for threshold in thresholds]
        best = int(np.argmax(evidences))
        return Enrichment(float(thresholds[best]), evidences[best] - math.log(len(ranks)))

    def evidence(self, has_site: NDArray[np.bool_], width: int) -> float:
        """Minus the log p-value of the input's having no more sites than the control allows."""
        return float(self.strata.evidence(has_site[None], [width])[0])

    def shares(self, has_site: NDArray[np.bool_], width: int) -> Shares:
        hits, control_hits = self.hits(has_site)
        ratio = self.length_ratio(width)
        control, floored = statistics.scaled_share(
            np.array([control_hits, max(control_hits, 0.5)]) / max(self.control_size, 1),
            ratio if abs(ratio - 1) > LIKE_LENGTHS else 1.0,
        ).tolist()
        return Shares(hits / self.size, control, hits / self.size / floored)

    def hits(self, has_site: NDArray[np.bool_]) -> tuple[int, int]:
        """How many of the input's and of the control's sequences are marked."""
        return int(has_site[: self.size].sum()), int(has_site[self.size :].sum())

    def without(self, weights: Floats, threshold: float) -> Self:
        """The same with a gap over every site of a matrix, in input and control alike."""
        starts = self.scorer.above(weights, threshold)[0] >> 1
        letters = self.letters.copy()
        for column in range(len(weights)):
            letters[starts + column] = GAP
        rest = replace(self, letters=letters)
        # Thresholds keep their meaning, and an input with more hidden gets no credit for that.
        vars(rest).update(composition=self.composition, windows=self.windows)
        return rest

    def sample(self, bases: int, rng: np.random.Generator) -> Self:
        """Random sequences that hold about this many bases, of the input and of the control.

        They stay where they lie in ``letters``. A sequence with one shuffle keeps it.
        """
        lengths = np.diff(self.bounds).ravel()
        inputs = random_rows(lengths[: self.size], bases, rng)
        if np.array_equal(lengths[: self.size], lengths[self.size :]):
            controls = inputs
        else:
            controls = random_rows(lengths[self.size :], bases, rng)
        bounds = self.bounds[np.append(inputs, self.size + controls)]
        part = replace(self, bounds=bounds, size=len(inputs), origins=self.origins[inputs])
        vars(part).update(
            composition=self.composition, windows=self.windows, scorer=self.scorer.part(bounds)
        )
        return part

    def sequence_of(self, codes: Integers) -> Integers:
        return self.bounds[:, 0].searchsorted(codes >> 1, side="right") - 1

    def to_origin(self, codes: Integers) -> Integers:
        """The input's windows, as codes in the letters that its sequences were taken from."""
        return codes + 2 * (self.origins - self.bounds[: self.size, 0])[self.sequence_of(codes)]

    def from_origin(self, codes: Integers, width: int) -> Integers:
        """The reverse of `to_origin`, for those windows that lie within the input's sequences."""
        sequence = self.origins.searchsorted(codes >> 1, side="right") - 1
        codes = codes - 2 * (self.origins - self.bounds[: self.size, 0])[sequence]
        return codes[(sequence >= 0) & ((codes >> 1) + width <= self.bounds[sequence, 1])]

    def null_factor(self, width: int) -> float:
        """How many times a control sequence's sites an input sequence may have by chance."""
        # Sites are not quite scattered at random, so a slightly shorter input gets no credit.
        ratio = self.length_ratio(width)
        return self.allowance * (1.0 if 1 - 2 * LIKE_LENGTHS < ratio < 1 else ratio)

    @cached_property
    def _ranks(self) -> Integers:
        """The numbers of input sequences that thresholds let through: closer where they are few."""
        ranks = np.linspace(min(3, self.size) ** (1 / 3), self.size ** (1 / 3), THRESHOLDS) ** 3
        return ranks.round().astype(np.int64)

    @cached_property
    def windows(self) -> Floats:
        """(2, widths): the mean number of windows in a sequence of the input and of the control."""
        edges = np.flatnonzero(np.diff(self.letters == GAP))
        lengths, in_input = np.diff(edges)[::2], edges[::2] < self.boundary - 1
        per_sequence = []
        for part, size in (in_input, self.size), (~in_input, self.control_size):
            runs, counts = np.unique(lengths[part], return_counts=True)
            windows = np.maximum(runs + 1 - np.arange(MAX_WIDTH + 1)[:, None], 0) @ counts
            per_sequence.append(np.maximum(windows, 1) / max(size, 1))
        return np.array(per_sequence)


def random_rows(lengths: Integers, total: int, rng: np.random.Generator) -> Integers:
    """In order, just enough of them for their ``lengths`` to reach ``total``, or else all."""
    rows = rng.permutation(len(lengths))
    return np.sort(rows[: lengths[rows].cumsum().searchsorted(total) + 1])


def letters_at(letters: Letters, codes: Integers, width: int, flank: int = 0) -> Letters:
    """(sites, columns): windows and ``flank`` more letters a side, as read on their strand."""
    starts, reverse = codes >> 1, (codes & 1).astype(bool)
    read = letters.take(starts[:, None] + np.arange(-flank, width + flank), mode="clip")
    read[reverse] = np.array([3, 2, 1, 0, GAP], np.uint8).take(read[reverse, ::-1])
    return read


def letter_counts(sites: Letters) -> Floats:
    """(columns, 4), from (sites, columns) letters."""
    cells = sites + (GAP + 1) * np.arange(sites.shape[1])
    counts = np.bincount(cells.ravel(), minlength=(GAP + 1) * sites.shape[1])
    return counts.reshape(-1, GAP + 1)[:, :GAP].astype(float)


def _end_to_end(*groups: Stretches) -> Stretches:
    lengths = np.diff(np.concatenate([group.bounds for group in groups])).ravel()
    begins = MARGIN + (lengths + 1).cumsum() - lengths - 1
    pieces = [
        letters.data[begin:end] for letters, bounds in groups for begin, end in bounds.tolist()
    ]
    margin = bytearray([GAP] * MARGIN)
    letters = np.frombuffer(margin + bytes([GAP]).join(pieces) + margin, np.uint8)
    return Stretches(letters, np.column_stack([begins, begins + lengths]))
