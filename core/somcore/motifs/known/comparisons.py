"""Sets of sequences, each beside its control, laid out so that a motif is scored once for all."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr

from somcore.motifs.discovery.copies import find_copies
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.enrichment.strata import Flags, Strata, composition
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

# A set's control has about so many sequences, or so many times the set's, if that is more. A larger
# one would add little to a test, and the work would grow as the sets times all the sequences.
CONTROL_SIZE, CONTROL_RATIO = 6000, 4
EXTREME = 0.1  # With a number for each sequence, shares are given for this part at either end.
LEAST_SKEW = 0.5
SHORTEST_COPY = 40  # Bases. Sites of a long motif may agree on fewer.


class Trend(NamedTuple):
    """Tests whether sequences with a site have higher numbers than their composition predicts."""

    residuals: Floats

    @classmethod
    def of(cls, features: Floats, values: Floats) -> Self:
        """Only ranks count, as Savage's scores, which give most weight to the highest few."""
        scores = -np.log1p(-_ranks(values))
        terms = [np.ones(len(values)), *(_ranks(column) - 0.5 for column in features.T)]
        cubic = np.prod(list(combinations_with_replacement(terms, 3)), axis=1).T
        coefficients, _, rank, _ = np.linalg.lstsq(cubic, scores, rcond=1e-6)
        residuals = scores - cubic @ coefficients
        return cls(residuals / np.sqrt((residuals @ residuals + 1e-9) / (len(values) - rank)))

    def evidence(self, has_site: Flags, widths: ArrayLike) -> Floats:
        """The sum over the sites' sequences is skewed, so its tail is a gamma distribution's."""
        hits = has_site.sum(axis=1).clip(0.5, len(self.residuals) - 0.5)
        z = has_site @ self.residuals / np.sqrt(hits * (1 - hits / len(self.residuals)))
        shape = 4 * hits / max(float(np.mean(self.residuals**3)), LEAST_SKEW) ** 2
        excess = np.maximum(z / np.sqrt(shape), -0.99)
        root = np.sign(z) * np.sqrt(2 * shape * np.maximum(excess - np.log1p(excess), 0))
        return -log_ndtr(-root - 1 / (3 * np.sqrt(shape)))


class Comparison(NamedTuple):
    """A set and its control.

    Attributes
    ----------
    rows, strata
        Their sequences, and the strata by which those are counted.
    distinct, test
        Which of the ``rows`` give evidence, and the test on those. Tandem genes, and genes that
        share a promoter, often enter a set together, so a copy of another member gives none.
    """

    rows: Integers
    strata: Strata
    distinct: Integers
    test: Strata | Trend


@dataclass(frozen=True, eq=False)
class Comparisons:
    """All the sequences, as the ``bounds`` of their ``letters``, and each set's comparison."""

    letters: Letters
    bounds: Integers
    both_strands: bool
    by_set: Mapping[str, Comparison]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of sequences in each set."""
        return {name: int(each.strata.in_input.sum()) for name, each in self.by_set.items()}

    @classmethod
    def of_contrast(cls, contrast: Contrast) -> Self:
        """One set, which has no name."""
        letters, bounds = contrast.letters, contrast.bounds
        only = _comparison(letters, bounds, np.arange(len(bounds)), contrast.strata)
        return cls(letters, bounds, contrast.both_strands, {"": only})

    @classmethod
    def of_sets(
        cls, sequences: Sequence[str], sets: Mapping[str, Sequence[Integers]], both_strands: bool
    ) -> Self:
        """``sets`` has the rows of each one's members, and of those to choose its control from."""
        letters, bounds = end_to_end(sequences)
        features, by_set = composition(letters, bounds), {}
        for name, (members, others) in sets.items():
            rows = np.append(members, others)
            strata = Strata.of(features[rows], np.arange(len(rows)) < len(members))
            bases = int(
                features[members, 2].mean() * max(CONTROL_SIZE, CONTROL_RATIO * len(members))
            )
            control = strata.sample(bases, np.random.default_rng(0))
            kept = np.append(np.arange(len(members)), control)
            by_set[name] = _comparison(letters, bounds, rows[kept], strata.part(kept))
        return cls(letters, bounds, both_strands, by_set)

    @classmethod
    def of_values(cls, sequences: Sequence[str], values: Floats, both_strands: bool) -> Self:
        """The two directions of a number for each sequence, as the sets ``high`` and ``low``."""
        letters, bounds = end_to_end(sequences)
        features, by_set = composition(letters, bounds), {}
        rows, distinct = np.arange(len(values)), np.flatnonzero(~_are_copies(letters, bounds))
        for name, signed in {"high": values, "low": -values}.items():
            is_extreme = (signed >= np.quantile(signed, 1 - EXTREME)) & (signed > signed.min())
            trend = Trend.of(features[distinct], signed[distinct])
            by_set[name] = Comparison(rows, Strata.of(features, is_extreme), distinct, trend)
        return cls(letters, bounds, both_strands, by_set)


def end_to_end(sequences: Sequence[str]) -> tuple[Letters, Integers]:
    """The letters with a gap around each sequence, and each one's begin and end in them."""
    return _laid_out(encode("N".join(["", *sequences, ""])), sequences)


def gathered(letters: Letters, bounds: Integers) -> tuple[Letters, Integers]:
    """A copy of only these sequences, as `end_to_end` would give them."""
    pieces = [letters.data[begin:end] for begin, end in bounds.tolist()]
    return _laid_out(np.frombuffer(bytearray([GAP]).join([b"", *pieces, b""]), np.uint8), pieces)


def _laid_out(letters: Letters, pieces: Iterable[Sized]) -> tuple[Letters, Integers]:
    lengths = np.array([len(each) for each in pieces])
    ends = (lengths + 1).cumsum()
    return letters, np.column_stack([ends - lengths, ends])


def _comparison(letters: Letters, bounds: Integers, rows: Integers, strata: Strata) -> Comparison:
    is_copy = np.zeros(len(rows), bool)
    is_copy[strata.in_input] = _are_copies(letters, bounds[rows[strata.in_input]])
    distinct = np.flatnonzero(~is_copy)
    test = Strata.of(strata.features[distinct], strata.in_input[distinct], strata.allowance)
    return Comparison(rows, strata, distinct, test)


def _are_copies(letters: Letters, bounds: Integers) -> Flags:
    """Which of these sequences mostly repeat a longer one, on either strand."""
    gc, cpg, length = composition(letters, bounds).T
    order = np.lexsort((cpg, gc, -length))  # So that the order of the records does not matter.
    own, places = gathered(letters, bounds[order])
    copied = np.add.reduceat(find_copies(own, SHORTEST_COPY, True), places[:, 0], dtype=np.int32)
    return copied[order.argsort()] > length / 2


def _ranks(values: Floats) -> Floats:
    """Between 0 and 1; equal values share the middle one."""
    ordered = np.sort(values)
    below, up_to = (ordered.searchsorted(values, side) for side in ("left", "right"))
    return (below + up_to) / (2 * len(values))
