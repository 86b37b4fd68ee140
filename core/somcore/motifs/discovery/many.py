"""The search in many sequences: for the matrix whose sites best tell the input from the control.

Each round of the polish takes every sequence's best window, sets the threshold that separates best,
and counts a new matrix from the input's windows above it. Many matrices share each pass over the
letters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from somcore.motifs.discovery import repeats, seeds, significance
from somcore.motifs.discovery.corpus import FLANK
from somcore.motifs.discovery.refine import refine
from somcore.motifs.discovery.search import Pick, Reason, Search
from somcore.motifs.discovery.significance import estimated
from somcore.motifs.enrichment.centrality import centrality
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.windows import Windows

SMALL_CONTROL = 200  # Sequences. Shuffles guide the search if the control is worth fewer.
# The search shuffles its input until it has so many bases, and the test anew, at most four times.
GUIDE_BASES, TEST_BASES, MOST_SHUFFLES = 100_000, 2_000_000, 4
BESIDE_CONTROL_BASES = 500_000  # Fewer will do for the test, where a large control decides.
REFINED_BASES = 400_000  # The most that the refinement reads of the input, and of the control.
FIRST_BATCH = 5  # So many picks are refined together, which takes no longer than one.
WORDS, POLISHED, ROUNDS = 24, 8, 4  # For each pick.
AROUND_PSEUDO_LETTERS = 50  # The background is added by this much to the letters around the sites.
# A column is part of a motif if its letters differ from those around the sites by this many nats:
# in all, which chance gives one column in twenty, and for each site.
COLUMN_COST, COLUMN_COST_PER_SITE = 4.0, 0.02
OVERFIT = 1.5  # Nats. What a column's three free numbers gain by chance, as in Akaike's criterion.
CENTRAL = 1e-4  # Sites that gather at the centre with this p-value vouch for a run or a repeat.


@dataclass(frozen=True, eq=False)
class Cut:
    """A matrix, its threshold, and the best window of each input sequence that reaches it.

    ``gain`` is the log likelihood ratio of the shares of input and control that have a site, less
    `OVERFIT` for each column.
    """

    matrix: Floats
    threshold: float
    gain: float
    sites: Windows


class _Tested(NamedTuple):
    """A best matrix, what was left to search when it was found, and the result of its test."""

    matrix: Floats
    left: Contrast
    evidence: float
    is_in_control: bool


def matrices(search: Search) -> Iterator[Floats]:
    """Those of the patterns that `picks` gives, without their tests."""
    guide = _guide(search, _against_control(search))
    return (best.matrix for best, _ in _best_in_turn(guide, search))


def picks(search: Search) -> Iterator[Pick]:
    """The best pattern, then the best once its sites are hidden, and so on."""
    control = _against_control(search)
    guide, rng = _guide(search, control), np.random.default_rng(search.seed)
    others = search.control.sample(REFINED_BASES, rng) if search.control else None
    sample = search.corpus.sample(REFINED_BASES, rng)
    fitting = sample.against(others if guide is control else None, search.seed, packed=True)
    tested, size = _tested(search, guide, control), FIRST_BATCH
    explained = np.zeros(len(fitting.bounds))
    while batch := list(islice(tested, size)):
        counted, size = [each.matrix for each in batch], 1
        fitted, explained = refine(fitting, counted, search.widths[-1], explained)
        yield from (_pick(*each, search) for each in zip(batch, fitted, strict=True))


def polished(contrast: Contrast, given: Sequence[Floats], search: Search) -> list[Cut]:
    """The most promising of some matrices and of the enriched words, each at its best round."""
    shapes = seeds.shapes(search.widths)
    if not (starts := [*given, *seeds.from_words(contrast, shapes, round(WORDS * search.starts))]):
        return []
    ranked = sorted(cut(contrast, starts), key=lambda each: -each.gain)
    rounds = [ranked[: round(POLISHED * search.starts)]]
    for _ in range(ROUNDS):
        recounted = [_recount(each.sites, contrast, search.widths) for each in rounds[-1]]
        rounds.append(cut(contrast, recounted))
    # The start itself does not count, as it may be a mere word.
    return [max(tried, key=lambda each: each.gain) for tried in zip(*rounds[1:], strict=True)]


def cut(contrast: Contrast, matrices: Sequence[Floats]) -> list[Cut]:
    """Each matrix at its best threshold."""
    best = contrast.scorer.best(list(map(contrast.weights, matrices)))
    thresholds, gains = contrast.cuts(best.scores, list(map(len, matrices)))
    cuts = []
    for number, matrix in enumerate(matrices):
        rows = np.flatnonzero(best.scores[number, : contrast.size] >= thresholds[number])
        sites = Windows.certain(best.codes(number, rows), len(matrix))
        cuts.append(Cut(matrix, thresholds[number], gains[number] - OVERFIT * len(matrix), sites))
    return cuts


def _against_control(search: Search) -> Contrast | None:
    return search.corpus.against(search.control, packed=True) if search.control else None


def _against_shuffles(search: Search, bases: int, seed: int) -> Contrast:
    corpus = search.corpus
    copies = min(max(bases // corpus.bases, 1), MOST_SHUFFLES)
    return Contrast.of_shuffles(corpus.stretches.packed(), copies, corpus.both_strands, seed)


def _guide(search: Search, control: Contrast | None) -> Contrast:
    """What the search tells the input from."""
    if control and control.strata.effective_sizes[1] >= min(SMALL_CONTROL, control.size / 2):
        return control
    shuffles = _against_shuffles(search, GUIDE_BASES, search.seed)
    # Only the test asks for a margin over the shuffles: it would steer the search to rare words.
    return replace(shuffles, strata=replace(shuffles.strata, allowance=1.0))


def _best_in_turn(contrast: Contrast, search: Search) -> Iterator[tuple[Cut, Contrast]]:
    """Each best matrix, with what was left of the contrast when it was found."""
    kept = list(search.given)
    while cuts := polished(contrast, kept, search):
        best = max(cuts, key=lambda each: each.gain)
        yield best, contrast
        kept = [*search.given, *(each.matrix for each in cuts if each is not best)]
        contrast = contrast.without(contrast.weights(best.matrix), best.threshold)


def _tested(search: Search, guide: Contrast, control: Contrast | None) -> Iterator[_Tested]:
    """Shuffles that did not guide the search test it. Any control then has the last word."""
    bases = BESIDE_CONTROL_BASES if guide is control else TEST_BASES
    shuffles = _against_shuffles(search, bases, search.seed + 1)
    for best, left in _best_in_turn(guide, search):
        weights, is_in_control = left.weights(best.matrix), False
        (count,) = significance.count(shuffles, [best.sites])
        evidence = significance.of_count(count.evidence, shuffles)
        shuffles = shuffles.without(weights, best.threshold)
        if control:
            (count,) = significance.count(control, [best.sites])
            evidence, is_in_control = significance.against_control(evidence, count, control)
            control = control.without(weights, best.threshold)
        yield _Tested(best.matrix, left, evidence, is_in_control)


def _pick(tested: _Tested, fitted: Floats, search: Search) -> Pick:
    corpus, left, reason = search.corpus, tested.left, None
    weights = np.log(4 * fitted)
    (threshold,), _ = left.cuts(left.scorer.best([weights]).scores, [len(weights)])
    sites = significance.sites(weights, threshold, left, corpus)
    if repeats.is_periodic(tested.matrix - corpus.frequencies):
        reason = None if search.control else Reason.RUN
    elif repeats.has_related_flanks(sites, corpus):
        reason = Reason.REPEAT
    if reason and centrality(corpus.sites(sites), corpus.lengths).p_value < CENTRAL:
        reason = None
    return Pick(
        sites, tested.evidence, Reason.IN_CONTROL if tested.is_in_control else reason, fitted
    )


def _recount(sites: Windows, contrast: Contrast, widths: range) -> Floats:
    """The matrix of some sites, over the columns that differ from the letters around them."""
    counts = sites.counts(contrast.letters, FLANK)
    around = counts[: FLANK // 2].sum(axis=0) + counts[-FLANK // 2 :].sum(axis=0)
    around = around + AROUND_PSEUDO_LETTERS * contrast.background
    expected = np.outer(counts.sum(axis=1), around / around.sum())
    information = (counts * np.log((counts + 1e-9) / (expected + 1e-9))).sum(axis=1)
    worths = information - COLUMN_COST - COLUMN_COST_PER_SITE * len(sites)
    return estimated(counts[seeds.best_columns(worths, widths)], contrast.background)
