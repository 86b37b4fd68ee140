"""Comparing like with like: sequences are grouped by their GC content, CpG content and length.

An input that is richer in GC than its control has more sites of every GC-rich motif. So a logistic
regression gives each sequence its odds of being the input's from its composition alone. Sequences
of about equal odds form a stratum, in which input and control have the same composition (Rosenbaum
and Rubin 1983), and sites are compared only within strata.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.jit import kernel
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.scorer import ROUNDING, RULED_OUT, Floats, Integers, Letters
from somcore.motifs.kmers import GAP

Flags = NDArray[np.bool_]
Scores = NDArray[np.float32]

DIFFERENT = 2.3  # Standard errors. If nothing differs by so many, all sequences form one stratum.
NOTABLE = 0.2  # Standard deviations. A smaller difference is allowed for, but not reported.
LEAST_SPREAD = (0.01, 0.001, 0.05)  # Of GC, CpG and log length. Less than this is no variation.
NARROWEST, STRATA_PER_ROOT = 0.2, 0.25  # A stratum's range of log odds; fewer sequences need more.
RIDGE, NEWTON_STEPS = 1.0, 8
LADDER = 0.5 ** np.arange(1, 10.5, 0.5)  # A given matrix's thresholds let through these shares.
COMMONEST = 0.25  # What more of the control than this has is not a site.
FAR_BEHIND = 6.0  # Nats.
LIKE_LENGTHS = 0.1  # Shares are not adjusted for a smaller difference in length than this.


class Shares(NamedTuple):
    """For each motif, the shares of the input's and the control's sequences that have a site.

    The control's is what it would be with the input's composition and length. In the ``fold``, a
    control without any site counts as having half of one.
    """

    input: Floats
    control: Floats
    fold: Floats


@dataclass(frozen=True, eq=False)
class Strata:
    """The sequences of an input and a control, each in a stratum of like ones.

    Attributes
    ----------
    features, in_input, stratum
        Each sequence's `composition`, whether it is the input's, and its stratum's number.
    allowance
        The factor by which the input's sites may outnumber the control's without being enriched.
    """

    features: Floats
    in_input: Flags
    stratum: Integers
    allowance: float = 1.0

    @classmethod
    def of(cls, features: Floats, in_input: Flags, allowance: float = 1.0) -> Self:
        """Fit the strata. Every sequence that is not the input's is the control's."""
        stratum = np.zeros(len(features), np.int64)
        fewer = min(np.count_nonzero(in_input), np.count_nonzero(~in_input))
        if fewer and _differs(terms := _terms(features, in_input), in_input).any():
            width = max(NARROWEST, 1 / (STRATA_PER_ROOT * math.sqrt(fewer)))
            log_odds = _log_odds(terms, in_input)
            steps = np.rint((log_odds - np.median(log_odds[in_input])) / width)
            stratum = np.unique(steps, return_inverse=True)[1]
        return cls(features, in_input, stratum, allowance)

    def part(self, rows: Integers) -> Self:
        """Only these sequences, in the strata that they have."""
        return type(self)(
            self.features[rows], self.in_input[rows], self.stratum[rows], self.allowance
        )

    @cached_property
    def sizes(self) -> Integers:
        """(2, strata): the numbers of the input's and of the control's sequences."""
        return np.bincount(self._groups, minlength=2 * self._count).reshape(2, -1)

    @cached_property
    def weights(self) -> Floats:
        """(2, strata): a sequence's weight in the input and the control, which make them alike.

        These are Mantel and Haenszel's. Each group's add up to its effective number of sequences.
        """
        weights = self.sizes[::-1] / np.maximum(self.sizes.sum(axis=0), 1)
        totals, squares = ((self.sizes * weights**power).sum(axis=1) for power in (1, 2))
        return weights * (totals / np.maximum(squares, 1e-300))[:, None]

    @cached_property
    def effective_sizes(self) -> Floats:
        """What the input and the control are worth once weighted, in sequences."""
        return np.maximum((self.sizes * self.weights).sum(axis=1), 1e-9)

    @cached_property
    def sequence_weights(self) -> Floats:
        return self.weights.ravel()[self._groups]

    @property
    def differences(self) -> list[str]:
        """In words, what differs notably between input and control."""
        if not self.sizes.sum(axis=1).all():
            return []
        values = _standardised(self.features)
        gaps = values[self.in_input].mean(axis=0) - values[~self.in_input].mean(axis=0)
        (gc, cpg, length), (their_gc, their_cpg, their_length) = (
            self.features[rows].mean(axis=0) for rows in (self.in_input, ~self.in_input)
        )
        worded = [
            f"GC content ({gc:.0%} against {their_gc:.0%})",
            f"CpG content ({100 * cpg:.1f} against {100 * their_cpg:.1f} in 100 bases)",
            f"length ({length:,.0f} against {their_length:,.0f} bases)",
        ]
        notable = _differs(values, self.in_input) & (np.abs(gaps) > NOTABLE)
        return [worded[feature] for feature in np.flatnonzero(notable)]

    def sample(self, bases: float, rng: np.random.Generator) -> Integers:
        """Rows of the control that hold about so many bases, as like the input as they can be."""
        rows = rng.permutation(np.flatnonzero(~self.in_input))
        rows = rows[np.argsort(self.stratum[rows], kind="stable")]
        inputs, controls = self.sizes
        turn = np.arange(len(rows)) - (controls.cumsum() - controls)[self.stratum[rows]]
        rows = rows[np.argsort((turn + 0.5) / (inputs[self.stratum[rows]] + 1e-3), kind="stable")]
        return np.sort(rows[: self.features[rows, 2].cumsum().searchsorted(bases) + 1])

    def hits(self, scores: ArrayLike, thresholds: ArrayLike) -> Floats:
        """(motifs, thresholds, 2, strata): the sequences that reach each of a motif's thresholds.

        ``scores`` is (motifs, sequences), and each row of ``thresholds`` rises.
        """
        scores, thresholds = (np.ascontiguousarray(x, np.float32) for x in (scores, thresholds))
        hits = np.zeros((*thresholds.shape, 2 * self._count))
        _count_hits(scores, thresholds, self._groups, hits)
        return hits.reshape(*thresholds.shape, 2, -1)

    def gains(self, hits: Floats, widths: ArrayLike) -> Floats:
        """A quick stand-in for `evidence`: the log likelihood ratio of the weighted `hits`."""
        size, control_size = self.effective_sizes
        in_input, in_control = np.moveaxis((hits * self.weights).sum(axis=-1), -1, 0)
        usual = (in_control + 0.5) / (control_size + 1)
        expected = control_size * statistics.scaled_share(usual, self.null_factors(widths)[:, None])
        return statistics.separation(in_input, size, expected, control_size)

    def evidence(self, has_site: Flags, widths: ArrayLike) -> Floats:
        """For each row: minus the log p-value of the input's having no more sites than allowed."""
        hits = self._marked(has_site)
        return statistics.fisher_evidence(hits, self.sizes, self.null_factors(widths))

    def enrichment(self, scores: Scores, widths: ArrayLike) -> tuple[Scores, Floats]:
        """For matrices that were not fitted to these sequences, as `over_thresholds`."""

        def evidence_at(thresholds: Scores) -> Floats:
            hits, evidence = self.hits(scores, thresholds), np.zeros(thresholds.shape)
            gains = self.gains(hits, widths)
            # The test is slow, and a threshold that is far behind the best would add nothing.
            best = gains.max(axis=1, keepdims=True)
            matters = (gains >= best.clip(max=1)) & (gains > best - FAR_BEHIND)
            factors = self.null_factors(widths)[matters.nonzero()[0]]
            evidence[matters] = statistics.fisher_evidence(hits[matters], self.sizes, factors)
            return evidence

        return over_thresholds(scores, evidence_at, float(self.in_input.mean()))

    def shares(self, has_site: Flags, widths: ArrayLike) -> Shares:
        hits, ratios = self._marked(has_site), self.length_ratios(widths)
        share = hits[:, 0].sum(axis=1) / self.sizes[0].sum()
        # Where no sequence has a like one in the other group, all count alike.
        weights = self.weights if self.weights[self.sizes > 0].any() else np.ones(self.sizes.shape)
        size, control_size = np.maximum((self.sizes * weights).sum(axis=1), 1e-9)
        in_input, in_control = (hits * weights).sum(axis=2).T
        control, floored = statistics.scaled_share(
            np.minimum([in_control / control_size, np.maximum(in_control, 0.5) / control_size], 1),
            np.where(np.abs(ratios - 1) > LIKE_LENGTHS, ratios, 1),
        )
        # From the weighted input's scale to the whole input's.
        scale = np.divide(share * size, in_input, out=np.ones(len(share)), where=in_input > 0)
        return Shares(share, (scale * control).clip(0, 1), share / (scale * floored).clip(0, 1))

    def length_ratios(self, widths: ArrayLike) -> Floats:
        """How many times a control sequence's windows an input sequence has, once weighted."""
        windows = np.maximum(self._lengths[:, None] + 1 - np.asarray(widths), 1)
        return windows[0] / windows[1]

    def null_factors(self, widths: ArrayLike) -> Floats:
        """How many times a control sequence's sites an input sequence may have by chance."""
        # Sites are not quite scattered at random, so a slightly shorter input gets no credit.
        ratios = self.length_ratios(widths)
        return self.allowance * np.where((ratios > 1 - 2 * LIKE_LENGTHS) & (ratios < 1), 1, ratios)

    def _marked(self, has_site: Flags) -> Floats:
        return self.hits(has_site, np.ones((len(has_site), 1)))[:, 0]

    @cached_property
    def _count(self) -> int:
        return int(self.stratum.max(initial=0)) + 1

    @cached_property
    def _groups(self) -> Integers:
        """Each sequence's place in `sizes`, counted row by row."""
        return self.stratum + self._count * ~self.in_input

    @cached_property
    def _lengths(self) -> Floats:
        letters = np.bincount(~self.in_input, self.sequence_weights * self.features[:, 2], 2)
        return letters / self.effective_sizes


def over_thresholds(
    scores: Scores, evidence_at: Callable[[Scores], Floats], input_share: float = 0.0
) -> tuple[Scores, Floats]:
    """For each row of best ``scores``: its best threshold, and the evidence of all that were tried.

    They let through fixed shares of input and control together, and so do not depend on which
    sequences are the input's. Their p-values are combined by a harmonic mean in which the laxer
    weigh more, since a factor's motif is in many of its targets and a chance one often in a few.
    """
    shares = LADDER[COMMONEST + input_share >= LADDER]
    ranks = np.unique(np.ceil(scores.shape[1] * shares).astype(np.int64))[::-1]
    thresholds = np.maximum(np.sort(scores)[:, -ranks] - ROUNDING, RULED_OUT + 1)
    evidence = evidence_at(thresholds)
    best = thresholds[np.arange(len(scores)), evidence.argmax(axis=1)]
    weights = np.sqrt(ranks) / np.sqrt(ranks).sum()
    return best, np.logaddexp.reduce(evidence + np.log(weights), axis=1)


@kernel("f8[:, ::1](u1[::1], i8[:, ::1])")
def composition(letters: Letters, bounds: Integers) -> Any:
    """(sequences, 3): the share of G and C, the CpG per letter, and the number of known letters."""
    features = np.empty((len(bounds), 3))
    for row in range(len(bounds)):
        known = strong = cpg = 0
        previous = GAP
        for letter in letters[bounds[row, 0] : bounds[row, 1]]:
            known += letter != GAP
            strong += (letter == 1) | (letter == 2)
            cpg += (previous == 1) & (letter == 2)
            previous = letter
        features[row, 0], features[row, 1] = strong / max(known, 1), cpg / max(known, 1)
        features[row, 2] = known
    return features


def _standardised(features: Floats) -> Floats:
    values = np.column_stack([features[:, :2], np.log1p(features[:, 2])])
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), LEAST_SPREAD)


def _terms(features: Floats, in_input: Flags) -> Floats:
    """The features and their products. Lengths that hardly overlap are left to `null_factors`."""
    values = _standardised(features).clip(-4, 4)
    low, middle, high = np.transpose(
        [np.quantile(values[rows, 2], [0.02, 0.5, 0.98]) for rows in (in_input, ~in_input)]
    )
    if not ((low <= middle[::-1]) & (middle[::-1] <= high)).all():
        values = values[:, :2]
    return np.column_stack([values, values**2, values[:, 0] * values[:, 1]])


def _differs(terms: Floats, in_input: Flags) -> Flags:
    ours, theirs = terms[in_input], terms[~in_input]
    error = terms.std(axis=0) * math.sqrt(1 / len(ours) + 1 / len(theirs)) + 1e-9
    return np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) > DIFFERENT * error


def _log_odds(terms: Floats, in_input: Flags) -> Floats:
    """Of being the input's, by ridge logistic regression in which both groups weigh the same."""
    terms = np.column_stack([terms, np.ones(len(terms))])
    sizes = np.bincount(in_input)
    weights = sizes.min() / sizes[in_input.astype(np.int64)]
    coefficients = np.zeros(terms.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = (1 + np.tanh(terms @ coefficients / 2)) / 2
        slope = terms.T @ (weights * (in_input - chances)) - RIDGE * coefficients
        curvature = (terms.T * weights * chances * (1 - chances)) @ terms
        coefficients += np.linalg.solve(curvature + RIDGE * np.eye(len(slope)), slope)
    return terms @ coefficients


@kernel("void(f4[:, ::1], f4[:, ::1], i8[::1], f8[:, :, ::1])")
def _count_hits(scores: Any, thresholds: Any, groups: Any, hits: Any) -> None:
    levels = thresholds.shape[1]
    for motif in range(len(scores)):
        for sequence in range(len(groups)):
            reached = 0
            for level in range(levels):
                reached += scores[motif, sequence] >= thresholds[motif, level]
            if reached:
                hits[motif, reached - 1, groups[sequence]] += 1
        for level in range(levels - 1, 0, -1):
            for group in range(hits.shape[2]):
                hits[motif, level - 1, group] += hits[motif, level, group]
