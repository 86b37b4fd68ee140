"""Sets of sequences, each beside its control, laid out so that a motif is scored once for all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr

from somcore.motifs.discovery.copies import find_copies
from somcore.motifs.enrichment.contrast import Contrast, Stretches
from somcore.motifs.enrichment.scorer import Floats, Integers
from somcore.motifs.enrichment.strata import Flags, Scores, Strata, composition, over_thresholds

# A set's control has about so many sequences, or so many times the set's, if that is more. A larger
# one would add little to a test, and the work would grow as the sets times all the sequences.
CONTROL_SIZE, CONTROL_RATIO = 6000, 4
MOST_CANDIDATES = 50_000  # It is chosen from so many sequences.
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

    def enrichment(self, scores: Scores, widths: ArrayLike) -> tuple[Scores, Floats]:
        """As `Strata.enrichment`."""

        def evidence_at(thresholds: Scores) -> Floats:
            return np.transpose([self.evidence(scores >= x[:, None], widths) for x in thresholds.T])

        return over_thresholds(scores, evidence_at)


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

    @classmethod
    def of(cls, stretches: Stretches, rows: Integers, strata: Strata) -> Self:
        is_copy = np.zeros(len(rows), bool)
        is_copy[strata.in_input] = _are_copies(stretches.take(rows[strata.in_input]))
        distinct = np.flatnonzero(~is_copy)
        test = Strata.of(strata.features[distinct], strata.in_input[distinct], strata.allowance)
        return cls(rows, strata, distinct, test)

    @property
    def members(self) -> Integers:
        """The rows of the set itself."""
        return self.rows[self.strata.in_input]


@dataclass(frozen=True, eq=False)
class Comparisons:
    """All the sequences, and each set's comparison."""

    stretches: Stretches
    both_strands: bool
    by_set: Mapping[str, Comparison]

    @classmethod
    def of_contrast(cls, contrast: Contrast) -> Self:
        """One set, which has no name."""
        stretches = Stretches(contrast.letters, contrast.bounds)
        only = Comparison.of(stretches, np.arange(len(contrast.bounds)), contrast.strata)
        return cls(stretches, contrast.both_strands, {"": only})

    @classmethod
    def of_sets(
        cls,
        sequences: Sequence[str],
        sets: Iterable[tuple[str, Integers, Integers]],
        both_strands: bool,
    ) -> Self:
        """Each set has a name, its members' rows, and the rows to choose its control from."""
        stretches = Stretches.of(sequences)
        features, by_set = composition(*stretches), {}
        for name, members, others in sets:
            rng = np.random.default_rng(0)
            rows = np.append(members, rng.permutation(others)[:MOST_CANDIDATES])
            strata = Strata.of(features[rows], np.arange(len(rows)) < len(members))
            size = max(CONTROL_SIZE, CONTROL_RATIO * len(members))
            control = strata.sample(size * features[members, 2].mean(), rng)
            kept = np.append(np.arange(len(members)), control)
            by_set[name] = Comparison.of(stretches, rows[kept], strata.part(kept))
        return cls(stretches, both_strands, by_set)

    @classmethod
    def of_values(cls, sequences: Sequence[str], values: Floats, both_strands: bool) -> Self:
        """The two directions of a number for each sequence, as the sets ``high`` and ``low``."""
        stretches = Stretches.of(sequences)
        features, by_set = composition(*stretches), {}
        rows, distinct = np.arange(len(values)), np.flatnonzero(~_are_copies(stretches))
        for name, signed in {"high": values, "low": -values}.items():
            is_extreme = (signed >= np.quantile(signed, 1 - EXTREME)) & (signed > signed.min())
            trend = Trend.of(features[distinct], signed[distinct])
            by_set[name] = Comparison(rows, Strata.of(features, is_extreme), distinct, trend)
        return cls(stretches, both_strands, by_set)


def _are_copies(stretches: Stretches) -> Flags:
    """Which of these sequences mostly repeat a longer one, on either strand."""
    gc, cpg, length = composition(*stretches).T
    order = np.lexsort((cpg, gc, -length))  # So that the order of the records does not matter.
    letters, bounds = stretches.take(order).packed()
    is_copied = find_copies(letters, SHORTEST_COPY, True)
    return np.add.reduceat(is_copied, bounds[:, 0], dtype=np.int32)[order.argsort()] > length / 2


def _ranks(values: Floats) -> Floats:
    """Between 0 and 1; equal values share the middle one."""
    ordered = np.sort(values)
    below, up_to = (ordered.searchsorted(values, side) for side in ("left", "right"))
    return (below + up_to) / (2 * len(values))
