"""What is reported of a pick: one matrix and one threshold, and the sites and shares they give."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.candidates import Sites
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.search import Pick, Reason
from somcore.motifs.discovery.seeds import best_columns
from somcore.motifs.discovery.significance import LEAST_EVIDENCE
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import ROUNDING, Floats, without_overlaps
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.files import Motif

# A logo's ends are trimmed where they are lower, on average, than so many bits, and than a column
# of its number of sites is by chance.
FLAT, CHANCE_BITS = 0.12, 2.2
RECOUNTS = 2
# How far a fitted frequency may lie from that in the sites: towards a quarter, and away from it.
SOFTER, SHARPER = 0.15, 0.05


@dataclass(frozen=True, eq=False)
class Discovered:
    """A motif that a search found, or an enriched pattern that it set aside.

    Attributes
    ----------
    motif
        Its matrix, threshold and strand, from which its sites and shares come.
    sites, confidence
        Where it lies, and the probability that each is a site if the motif is real.
    evidence
        Minus the natural log of the p-value, without that one's limits.
    input_share, control_share, fold
        The share of the input's sequences with a site; the share of like sequences of the control,
        or else of shuffles; and their ratio.
    reason
        Why it was set aside, or None.
    found_by
        For each part of the sequences, whether a search of that part alone finds it.
    """

    motif: Motif
    sites: Sites
    confidence: Floats
    evidence: float
    input_share: float
    control_share: float
    fold: float
    reason: Reason | None = None
    found_by: NDArray[np.bool_] | None = None

    @property
    def matrix(self) -> Floats:
        """(width, 4): the frequencies of ACGT in its sites."""
        return self.motif.matrix

    @property
    def p_value(self) -> float:
        """The chance of so good a motif, from the whole search, in sequences that have none."""
        return statistics.p_value(self.evidence)

    @property
    def significant(self) -> bool:
        """Whether the p-value is below 0.05."""
        return self.evidence > LEAST_EVIDENCE

    @property
    def support(self) -> float:
        """The share of the searches of parts that found it; NaN if there were none."""
        return math.nan if self.found_by is None else float(self.found_by.mean())

    @property
    def sequences(self) -> int:
        """How many sequences have a site."""
        return len(np.unique(self.sites["sequence"]))


def describe(pick: Pick, corpus: Corpus, contrast: Contrast, min_width: int) -> Discovered | None:
    """The matrix is counted in the sites, and the threshold lets about as many through again."""
    sites, number, fitted = pick.sites, len(pick.sites), pick.fitted
    if number < 2:
        return None
    motif = Motif(
        "motif",
        np.empty((0, 4)),
        evalue=statistics.p_value(pick.evidence),
        background=contrast.background if fitted is None else np.full(4, 0.25),
        one_strand=not corpus.both_strands,
        guess=pick.evidence <= LEAST_EVIDENCE,
    )
    for _ in range(RECOUNTS):
        matrix = _matrix(Windows.certain(sites.codes, sites.width), corpus)
        if fitted is not None:
            matrix = _held_to(fitted, matrix)
        bits = (matrix * np.log2(4 * matrix + 1e-12)).sum(axis=1)
        # A column of N has some height by chance, or by the sequences' composition. Only in RNA's
        # fitted matrices does it help to tell bound sequences from others.
        if fitted is None or corpus.both_strands:
            bits *= [letter != "N" for letter in replace(motif, matrix=matrix).consensus]
        widths = range(min(min_width, len(bits)), len(bits) + 1)
        kept = best_columns(bits - FLAT - CHANCE_BITS / number, widths)
        sites = sites.reframed(kept.start, kept.stop - kept.start)
        fitted = None if fitted is None else fitted[kept]
        motif = replace(motif, matrix=matrix[kept], sites=len(sites)).rounded()
        motif, sites = _with_threshold(motif, sites, number, contrast)
    if motif.sites != len(sites):  # It is stated in the file, and bears a little on the scores.
        motif = replace(motif, sites=len(sites))
        motif, sites = _with_threshold(motif, sites, len(sites), contrast)

    # The best site takes the highest of the pick's probabilities, and so on.
    ranks = np.sort(sites.weights).searchsorted(sites.weights, "right")
    confidence = np.sort(pick.sites.weights)[(ranks * number - 1) // len(sites)]
    assert motif.threshold is not None
    has_site = contrast.scorer.best([motif.log_odds()]).scores >= motif.threshold
    share, control_share, fold = np.ravel(contrast.strata.shares(has_site, [sites.width])).tolist()
    placed = corpus.sites(sites)
    order = np.lexsort((placed["start"], placed["sequence"]))
    return Discovered(
        motif,
        placed[order],
        confidence[order],
        float(pick.evidence),
        share,
        control_share,
        fold,
        reason=pick.reason,
    )


def _matrix(sites: Windows, corpus: Corpus) -> Floats:
    counts = sites.counts(corpus.letters)
    counts[counts.sum(axis=1) == 0] = 1  # A column of N alone says nothing.
    return counts / counts.sum(axis=1, keepdims=True)


def _held_to(fitted: Floats, counted: Floats) -> Floats:
    """A fitted matrix, made to describe its sites: it may be a little softer, but no sharper."""
    softest = counted + (0.25 - counted).clip(-SOFTER, SOFTER)
    low, high = np.minimum(counted, softest) - SHARPER, np.maximum(counted, softest) + SHARPER
    for _ in range(20):
        fitted = fitted.clip(low, high)
        fitted /= fitted.sum(axis=1, keepdims=True)
    return fitted


def _with_threshold(
    motif: Motif, known: Windows, number: int, contrast: Contrast
) -> tuple[Motif, Windows]:
    """With the threshold that gives about so many sites; and those, weighted by their scores.

    It lies in the middle of a gap between scores, so that no rounding can move a site across it.
    """
    weights, letters = motif.log_odds(), contrast.letters
    floor = known.scores(letters, weights).min() - 2
    scorer = contrast.scorer.part(contrast.bounds[: contrast.size])
    windows = Windows.certain(scorer.above(weights, floor)[0], known.width)
    windows = replace(windows, weights=windows.scores(letters, weights))
    windows = windows.where(without_overlaps(windows.starts, windows.weights, windows.width))
    scores = np.append(np.sort(windows.weights)[::-1], floor)
    gaps = np.flatnonzero(scores[:-1] - scores[1:] > ROUNDING)
    last = gaps[np.abs(np.log((gaps + 1) / number)).argmin()]
    threshold = round(float(scores[last] + scores[last + 1]) / 2, 4)
    return replace(motif, threshold=threshold), windows.where(windows.weights >= threshold)
