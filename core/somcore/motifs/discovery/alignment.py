"""From a rough guess to the nearest good motif in few sequences.

Each round predicts the matrix from the expected sites, scores every window, and takes the exact
posterior over layouts of sites. Its measure is a variational lower bound on the log Bayes factor
of "some motif" against "background alone", so it holds however the sites were come by.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from somcore.motifs.discovery import columns, posterior
from somcore.motifs.discovery.background import Modelled
from somcore.motifs.discovery.corpus import FLANK
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.kmers import GAP
from somcore.motifs.likeness import overlaps

OCCUPIED, EMPTY = 3.0, 1.0  # The beta prior on the share of sequences that have a site.
FURTHER, FURTHER_WEIGHT = 0.3, 4.0  # The gamma prior on further sites in those: mean and rate.
NEGLIGIBLE = 2e-3  # A window is dropped below this probability of being a site.
# The share of a site's own letters that is left out of the matrix that scores it. With none, chance
# sites hold themselves in place; with all, weak motifs fade away.
LEFT_OUT = 0.3
USUAL_WIDTHS = 19  # P-values are fitted to searches of so many, so fewer must not raise a bound.
PALINDROMES = 0.25  # Their prior share of motifs.
MIRRORED = 0.3  # A matrix this much like its reverse complement is tried as a palindrome.
SETTLED, SETTLED_SHARE = 0.05, 2e-3  # A change in bound that ends a polish: nats, and share.
FRAMES, ROUNDS = 8, 3  # A polish moves the ends at most so often, with so many rounds after each.
PSEUDO_SITES = 3.0  # The weight of the background in a screened seed's second round.
GREED = 2.0  # A seed's scores count so many times, as a rough matrix underrates its sites.


@dataclass(frozen=True, eq=False)
class Alignment(Windows):
    """A motif as the windows that may be its sites, each with its probability.

    Attributes
    ----------
    palindrome
        Whether the matrix equals its reverse complement. If so, only forward windows are listed.
    occupancy, further
        The share of sequences with a site, and the mean number of further sites in those.
    bound
        A lower bound on the log Bayes factor of there being a motif.
    """

    palindrome: bool = False
    occupancy: float = OCCUPIED / (OCCUPIED + EMPTY)
    further: float = FURTHER
    bound: float = -math.inf

    def moved(self, first: int, width: int, *, palindrome: bool) -> Self:
        """As `reframed`, in order again, and with the windows that now coincide joined."""
        moved = self.reframed(first, width)
        codes, which = np.unique(2 * moved.starts if palindrome else moved.codes, False, True)
        weights = np.bincount(which, self.weights, len(codes)).astype(float)
        return replace(moved, codes=codes, weights=weights, palindrome=palindrome)

    def unfolded(self) -> Windows:
        """With a palindrome's windows listed on both strands."""
        if not self.palindrome:
            return self
        codes = np.column_stack([self.codes, self.flipped().codes]).ravel()
        return Windows(codes, self.weights.repeat(2), self.width)


class Polisher:
    """Improves alignments on one corpus, within a range of widths."""

    def __init__(self, corpus: Modelled, widths: range) -> None:
        self.corpus, self.widths = corpus, widths
        self.prior = columns.column_prior(corpus.frequencies)
        self._width_prior = np.full(widths.stop + 2 * FLANK, -np.inf)
        self._width_prior[widths] = -math.log(max(len(widths), USUAL_WIDTHS))

    def screen(self, seeds: Sequence[Floats]) -> list[tuple[Floats, Alignment]]:
        """Many seeds at once, each with its sites and roughly their bound, the best first."""
        screened: list[tuple[Floats, Alignment]] = []
        for width in sorted({len(seed) for seed in seeds}):
            alike = np.array([seed for seed in seeds if len(seed) == width])
            screened += zip(alike, self._screen(alike), strict=True)
        return sorted(screened, key=lambda each: -each[1].bound)

    def settle(self, motif: Alignment, frames: int = FRAMES) -> Alignment:
        """Refit the motif and move its ends, in turn, until its bound no longer changes."""
        for _ in range(frames):
            before, motif = motif.bound, self._best_frame(motif)
            for _ in range(ROUNDS):
                motif = self.located(motif, self.predict(motif))
            motif = replace(motif, bound=motif.bound + self._bound_of_letters(motif))
            if abs(motif.bound - before) < SETTLED + SETTLED_SHARE * abs(motif.bound):
                break
        return motif

    def polish(self, start: Alignment, frames: int = FRAMES) -> Alignment:
        """The better of the motif settled freely and, if it looks like one, as a palindrome."""
        start = self._inside(start)
        free = self.settle(start, frames)
        if self.corpus.both_strands and (folded := self._folded(start) or self._folded(free)):
            return max(free, self.settle(folded, frames), key=lambda each: each.bound)
        return free

    def counts(self, motif: Alignment, flank: int = 0) -> tuple[Floats, Floats]:
        """Letter counts and background log probability by column; a palindrome's are doubled."""
        corpus = self.corpus
        counts, background = posterior.tally(
            corpus.letters, corpus.cumulative, motif.codes, motif.weights, motif.width, flank
        )
        if motif.palindrome:
            return counts + counts[::-1, ::-1], background + background[::-1]
        return counts, background

    def excess(self, motif: Alignment) -> Floats:
        """The motif's frequencies less the composition."""
        counts = self.counts(motif)[0] + 1e-6 * self.corpus.frequencies
        return counts / counts.sum(axis=1, keepdims=True) - self.corpus.frequencies

    def predict(self, motif: Alignment) -> Floats:
        counts, _ = self.counts(motif)
        return columns.predict(counts, columns.marginals(counts, self.prior)[0], self.prior)

    def located(self, motif: Alignment, prediction: Floats) -> Alignment:
        """With the sites that a matrix gives, and the part of the bound for their places."""
        corpus = self.corpus
        strands = 2 if corpus.both_strands and not motif.palindrome else 1
        codes, ratios = posterior.scan(
            corpus.quads, corpus.cumulative, corpus.segments, prediction[0], strands
        )
        counted = LEFT_OUT * motif.weights
        posterior.leave_out(corpus.letters, codes, ratios, motif.codes, counted, prediction)
        rate = _rate(motif.further)
        weights, fit, occupied, eligible = posterior.layouts(
            codes, ratios, corpus.segments, motif.width, strands, motif.occupancy, rate
        )
        extra, empty = max(weights.sum() - occupied, 0.0), max(eligible - occupied, 0.0)
        occupancy = (OCCUPIED + occupied) / (OCCUPIED + EMPTY + eligible)
        further = (FURTHER * FURTHER_WEIGHT + extra) / (FURTHER_WEIGHT + occupied)
        kept = weights > NEGLIGIBLE
        # The layouts' expected log prior plus their entropy, at the occupancy and rate just used;
        bound = fit - float(weights[kept] @ ratios[kept])
        # then with the occupancy integrated out exactly,
        bound -= occupied * math.log(motif.occupancy) + empty * math.log1p(-motif.occupancy)
        bound += _log_beta(OCCUPIED + occupied, EMPTY + empty) - _log_beta(OCCUPIED, EMPTY)
        # and the rate by Laplace's method.
        bound += _log_further(_rate(further), occupied, extra) - _log_further(rate, occupied, extra)
        shape, relative = FURTHER * FURTHER_WEIGHT, further / FURTHER
        bound += shape * (math.log(relative) - relative + 1) - math.log1p(extra / shape) / 2
        return Alignment(
            codes[kept], weights[kept], motif.width, motif.palindrome, occupancy, further, bound
        )

    def _screen(self, matrices: Floats) -> list[Alignment]:
        """Two rounds, which each take the best window of every segment."""
        corpus, (count, width, _) = self.corpus, matrices.shape
        surprises = np.zeros(len(corpus.cumulative), np.float32)
        surprises[:-width] = corpus.cumulative[:-width] - corpus.cumulative[width:]
        log_windows = np.log(corpus.scorer.strands * np.maximum(corpus.usable - width + 1, 1))
        for _ in range(2):
            best = corpus.scorer.best(list(np.log(matrices)), surprises)
            codes = best.codes(slice(None), slice(None))
            log_odds = GREED * best.scores - log_windows + np.log(OCCUPIED / EMPTY)
            weights = (1 + np.tanh(log_odds / 2)) / 2
            windows = Windows.certain(codes.ravel(), width)
            letters = windows.read(corpus.letters).reshape(count, -1, width)
            counts = np.stack([(weights[:, None] @ (letters == x))[:, 0] for x in range(GAP)], -1)
            sites = weights.sum(axis=1)
            matrices = counts + PSEUDO_SITES * corpus.frequencies
            matrices /= sites[:, None, None] + PSEUDO_SITES

        # As in the polish: the letters' part of the bound, less the cost of saying where sites lie.
        _, by_kind, scale = columns.marginals(counts.reshape(-1, 4), self.prior)
        by_seed = zip(by_kind.reshape(count, width, -1), scale.reshape(count, width), strict=True)
        bounds = np.array([columns.stretches(*each, 1)[0, -1] for each in by_seed])
        bounds += (weights * (surprises[windows.starts].reshape(count, -1) - log_windows)).sum(1)
        shares = (OCCUPIED + sites) / (OCCUPIED + EMPTY + len(corpus.bounds))
        bounds += sites * np.log(shares) + (len(corpus.bounds) - sites) * np.log1p(-shares)
        return [
            Alignment(codes[row, kept], weights[row, kept], width, False, share, bound=bounds[row])
            for row, (kept, share) in enumerate(zip(weights > NEGLIGIBLE, shares, strict=True))
        ]

    def _bound_of_letters(self, motif: Alignment) -> float:
        counts, background = self.counts(motif)
        _, by_kind, scale = columns.marginals(counts, self.prior)
        bound = columns.stretches(by_kind, scale - background, 1)[0, -1]
        if motif.palindrome:
            bound = bound / 2 + math.log(PALINDROMES)
        elif self.corpus.both_strands:
            bound += math.log(2 * (1 - PALINDROMES))  # Its reverse complement does as well.
        return float(bound + self._width_prior[motif.width])

    def _best_frame(self, motif: Alignment) -> Alignment:
        counts, background = self.counts(motif, FLANK)
        _, by_kind, scale = columns.marginals(counts, self.prior)
        span = len(counts)
        frames = columns.stretches(by_kind, scale - background, span)
        frames += self._width_prior[: span + 1]
        if motif.palindrome:
            firsts = np.arange(span // 2)
            first = int(frames[firsts, span - 2 * firsts].argmax())
            width = span - 2 * first
        else:
            first, width = divmod(int(frames.argmax()), span + 1)
        if (first, width) == (FLANK, motif.width):
            return motif
        return self._inside(motif.moved(first - FLANK, width, palindrome=motif.palindrome))

    def _folded(self, motif: Alignment) -> Alignment | None:
        """The motif as a palindrome about the centre where it best matches its other strand."""
        excess = self.excess(motif)
        matches = overlaps(excess, excess[::-1, ::-1])
        mirror = int(matches.argmax())  # Column c faces column mirror - c.
        width = max(mirror + 1, 2 * motif.width - 1 - mirror)
        width -= max(width - self.widths[-1] + 1, 0) // 2 * 2
        if matches[mirror] <= MIRRORED * (excess**2).sum() or width < self.widths[0]:
            return None
        return self._inside(motif.moved((mirror + 1 - width) // 2, width, palindrome=True))

    def _inside(self, motif: Alignment) -> Alignment:
        """The motif without the sites whose flanks lie beyond the ends of the corpus."""
        starts, last = motif.starts, len(self.corpus.letters) - motif.width - FLANK
        return motif.where((starts >= FLANK) & (starts <= last))


def _rate(further: float) -> float:
    """About the Poisson rate at which a sequence with a site averages ``further`` more."""
    return min(further * (1 + 1 / (1 + 2 * further / 3)), 200.0)


def _log_further(rate: float, occupied: float, extra: float) -> float:
    return extra * math.log(rate) - occupied * math.log(math.expm1(rate) / rate)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
