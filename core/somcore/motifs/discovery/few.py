"""The search in few sequences, where counts say little: for the best Bayes factor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from somcore.motifs.discovery import many, repeats, seeds, significance
from somcore.motifs.discovery.alignment import Alignment, Polisher
from somcore.motifs.discovery.background import Modelled
from somcore.motifs.discovery.search import Pick, Reason, Search
from somcore.motifs.discovery.significance import LEAST_EVIDENCE, Count
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, without_overlaps
from somcore.motifs.enrichment.windows import Windows

TRIED, POLISHED = 40, 12  # So many starts get a first round of polish, and so many of those all.
VARIANTS = 2  # So many of them may lead to the same sites.
WORDS = 100
RESCREENED = 100  # Once a strong motif is hidden, so many of the seeds try again.
# Without a control, the motif that is sought is more often in most sequences than crowded into
# some. So it is ranked with the logs of its occupancy and its further sites, by these weights.
OCCUPANCY_WEIGHT, FURTHER_WEIGHT = 6.0, 2.0
STRONG = 10.0  # Most starts slide towards a motif whose bound is above this.
SAME = 0.5  # Alignments that have this share of their sites in common are one motif.
HIDDEN_FROM = 0.2  # The probability from which a picked motif's window is hidden.
# No background is exact, and over many thousands of sites even blank columns gain from its errors.
# So each letter that the sites cover, beyond the first few thousand, pays this many nats.
MISFIT, FREE_LETTERS = 0.005, 5000
TOUCH = 4  # A site is called rightly if it shares this many bases with a true one.
# Few sites seldom have related flanks by chance, so a lower score makes a repeat. But in this share
# of the records, they rather mean a wider motif.
RELATED_SCORE, WIDESPREAD = 10, 0.6


@dataclass(frozen=True, eq=False)
class Ranked:
    """A polished motif, with what ranks it.

    Attributes
    ----------
    evidence, reason
        As in a `Pick`.
    count
        Its count against the control, if there is one.
    """

    motif: Alignment
    evidence: float
    reason: Reason | None
    count: Count | None

    @property
    def merit(self) -> float:
        return self.motif.bound + self.count.evidence if self.count else _merit(self.motif)


def _merit(motif: Alignment) -> float:
    spread = OCCUPANCY_WEIGHT * math.log(motif.occupancy) - FURTHER_WEIGHT * math.log(motif.further)
    return motif.bound + spread


def matrices(search: Search) -> Iterator[Floats]:
    """Those of the patterns that `picks` gives, without their sites."""
    for best, polisher, _ in _best_in_turn(search):
        yield polisher.excess(best.motif) + polisher.corpus.frequencies


def picks(search: Search) -> Iterator[Pick]:
    """The best pattern, then the best once its sites are hidden, and so on."""
    longest = int(np.diff(search.corpus.bounds).max())
    left = search.corpus.with_copies()  # Sites are called in the copies too.
    for best, polisher, contrast in _best_in_turn(search):
        motif, count, reason = best.motif, best.count, best.reason
        if count and not reason:
            sites = significance.sites(count.weights, count.threshold, contrast, search.corpus)
        else:
            whole = replace(polisher.corpus.with_copies().cut(longest), hidden=left.hidden)
            scanner = Polisher(whole, search.widths)
            sites = call_sites(scanner.located(motif, polisher.predict(motif)))
            left = left.hiding(sites)
        is_related = repeats.has_related_flanks(motif, polisher.corpus, RELATED_SCORE)
        if is_related and motif.occupancy < WIDESPREAD:
            reason = Reason.REPEAT
        yield Pick(sites, best.evidence, reason)


def call_sites(windows: Windows) -> Windows:
    """Those without overlaps that give the best expected F-measure.

    Each comes with the probability that it touches a site.
    """
    sites = windows.where(without_overlaps(windows.starts, windows.weights, windows.width))
    if not len(sites):
        return sites
    # Each window gives its probability to the nearest site, if it touches that one.
    nearest = ((sites.starts[1:] + sites.starts[:-1]) / 2).searchsorted(windows.starts)
    touches = np.abs(sites.starts[nearest] - windows.starts) <= max(windows.width - TOUCH, 0)
    confidence = np.bincount(nearest, windows.weights * touches, len(sites)).clip(0, 1)
    ranked = np.sort(confidence)[::-1]
    f_measures = ranked.cumsum() / (np.arange(1, len(ranked) + 1) + windows.weights.sum())
    return replace(sites, weights=confidence).where(confidence >= ranked[f_measures.argmax()])


def _best_in_turn(search: Search) -> Iterator[tuple[Ranked, Polisher, Contrast]]:
    """Each best motif, with the polisher and the contrast of what was left when it was found."""
    corpus, widths = Modelled.of_corpus(search.corpus, search.control), search.widths
    polisher, contrast = Polisher(corpus, widths), corpus.against(search.control, search.seed)
    nodes = [node for settings in search.maps for node in seeds.from_map(corpus, **settings)]
    matrices, pool = [*search.given, *nodes], list[Alignment]()
    while True:
        if not pool:
            words = seeds.from_words(contrast, seeds.shapes(widths), round(WORDS * search.starts))
            screened = polisher.screen(matrices + words)
            pool = _polish([start for _, start in screened], polisher, search.starts)
            pool += _from_counts(contrast, polisher, search)
        ranked = _ranked(pool, polisher, contrast if search.control else None)
        if not ranked:
            return
        best = max(ranked, key=lambda each: (each.evidence > LEAST_EVIDENCE, each.merit))
        yield best, polisher, contrast

        motif = best.motif
        corpus = corpus.hiding(motif.where(motif.weights > HIDDEN_FROM))
        count = best.count or significance.count(contrast, [motif.unfolded()])[0]
        contrast = contrast.without(count.weights, count.threshold)
        pool = [each for each in pool if each.share_near(motif) < SAME and each is not motif]
        if motif.bound > STRONG or not pool:
            # A strong motif's sites have also bent the background.
            corpus = Modelled.of_corpus(corpus, search.control)
            starts = [seed for seed, start in screened if start.share_near(motif) < SAME]
            matrices, pool = starts[:RESCREENED], []
        polisher = Polisher(corpus, widths)
        pool = [polisher.settle(x, frames=1) if x.share_near(motif) else x for x in pool]


def _polish(starts: list[Alignment], polisher: Polisher, effort: float) -> list[Alignment]:
    """Try the most promising starts that lead to different sites, and finish the best of them."""
    seen, tried = list[Alignment](), list[Alignment]()
    for start in starts:
        if len(tried) >= TRIED * effort:
            break
        if sum(start.share_near(other) >= SAME for other in seen) < VARIANTS:
            tried.append(polisher.polish(start, frames=1))
            seen.append(tried[-1] if tried[-1].share_near(start) >= SAME else start)
    tried.sort(key=_merit, reverse=True)
    # Only the best run goes on, as runs would crowd out all else.
    runs = [each for each in tried if repeats.is_periodic(polisher.excess(each))]
    tried = [each for each in tried if each not in runs[1:]]
    return [polisher.polish(each) for each in tried[: round(POLISHED * effort)]]


def _from_counts(contrast: Contrast, polisher: Polisher, search: Search) -> list[Alignment]:
    """What counting finds, polished: motifs that few sequences have, or that one has often."""
    starts = {
        each.sites.codes.tobytes(): each.sites for each in many.polished(contrast, [], search)
    }
    return [
        polisher.polish(
            Alignment(x.codes, x.weights, x.width, occupancy=(len(x) + 1) / (contrast.size + 2))
        )
        for x in starts.values()
    ]


def _ranked(motifs: list[Alignment], polisher: Polisher, control: Contrast | None) -> list[Ranked]:
    """Those that have sites, but runs only if they are significant."""
    corpus, motifs = polisher.corpus, [motif for motif in motifs if motif.weights.sum() > 1]
    counts: Sequence[Count | None] = [None] * len(motifs)
    if control and motifs:
        counts = significance.count(control, [motif.unfolded() for motif in motifs])
    ranked = []
    for motif, count in zip(motifs, counts, strict=True):
        is_run = repeats.is_periodic(polisher.excess(motif))
        bound = motif.bound - MISFIT * max(motif.weights.sum() * motif.width - FREE_LETTERS, 0)
        evidence = significance.of_bound(bound, len(corpus.bounds), corpus.bases)
        reason = Reason.RUN if is_run else None
        if control and count:
            alone = 0.0 if is_run else evidence  # Every genome has runs that are beyond doubt.
            evidence, is_in_control = significance.against_control(alone, count, control)
            reason = Reason.IN_CONTROL if is_in_control else None
        if evidence > LEAST_EVIDENCE or not is_run:
            ranked.append(Ranked(motif, evidence, reason, count))
    return ranked
