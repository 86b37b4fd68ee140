"""The search for motifs in many sequences, with some held out to test them on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from somcore.motifs.discovery import repeats, seeds
from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.corpus import SEARCHED_BASES, Corpus
from somcore.motifs.discovery.counting import polish
from somcore.motifs.discovery.counting.calls import call_sites
from somcore.motifs.discovery.counting.polish import Counted
from somcore.motifs.discovery.counting.refine import explained, refine
from somcore.motifs.discovery.counting.words import Words
from somcore.motifs.discovery.outcome import Outcome, Reason
from somcore.motifs.discovery.settings import MANY_SEQUENCES
from somcore.motifs.enrichment.centrality import centrality
from somcore.motifs.enrichment.contrast import Contrast, letter_counts, letters_at
from somcore.motifs.enrichment.scorer import Floats, Scorer
from somcore.motifs.likeness import variants_of

SEGMENT = 1000  # Long records are cut up, so that even a few of them give enough to hold out.
HELD_OUT = 4  # One sequence in so many.
TEST_SHUFFLES = 4  # Without a control, each of those is shuffled so often.
# The most bases of the input, and as many of the control, that a cell and the refinement read.
CELL_BASES, REFINE_BASES = 640_000, 400_000
MAP_WINDOWS = 1000
POOL = 32  # So many of the cells' candidates are kept from one pick to the next.
POLISHED, ROUNDS = 8, 4  # Before each pick, so many of them are polished for so many rounds.
FRESH_WORDS = 3  # Of each length, counted anew once the last pick's sites are hidden.
FAILURES = 3  # The picking ends after so many picks that fail the test,
SPARE_PICKS = 6  # or once it has made so many more picks than there are motifs to report.
CENTRAL = 1e-4  # Sites that gather at the centre with this p-value vouch for a run or a repeat.


class Counting:
    """Judges by how many sequences have a site, against the control or else against shuffles.

    Its final matrices are frequencies against even letters: the control's composition is taken out.
    """

    def __init__(self, corpus: Corpus, control: Corpus | None, widths: range) -> None:
        corpus, control = corpus.cut(SEGMENT), control and control.cut(SEGMENT)
        self._corpus, self._control, self._widths = corpus, control, widths
        self._searched, self._held = _split(corpus)
        # A small control is kept whole for the test, and shuffles guide the search.
        self._guide, self._held_control = None, control
        if control and len(control.stretches().bounds) >= MANY_SEQUENCES:
            self._guide, self._held_control = _split(control)

    def cell(
        self,
        k: int,
        trained_map: seeds.MapTrainer,
        priors: list[Floats],
        top: int,
        rng: np.random.Generator,
    ) -> list[tuple[Alignment, float]]:
        """The map learns from the windows around enriched words. Its nodes are then counted."""
        shapes = seeds.whole_shapes(self._widths) + seeds.spaced_shapes(k, self._widths)
        nodes = trained_map(self._words.windows(shapes, k, MAP_WINDOWS, rng))
        matrices = [*priors, *nodes, *self._words.seeds(shapes, 1)]
        if not matrices:
            return []
        contrast = self._contrast
        if self._searched.bases > CELL_BASES:
            contrast = contrast.sample(CELL_BASES, rng)
        best = polish.distinct(contrast, polish.count(contrast, matrices), top)
        return [(_alignment(contrast, motif), motif.gain) for motif in best]

    def ranked(self, matrices: list[Floats]) -> list[Floats]:
        counted = polish.count(self._contrast, matrices)
        return [each.matrix for each in sorted(counted, key=lambda each: -each.gain)]

    def consensus(self, starts: Sequence[Alignment], count: int) -> list[Outcome]:
        motifs: list[Outcome] = []
        set_aside, failures = [], 0
        for number, (matrix, evidence) in enumerate(self._picks(starts), 1):
            # Tests in a fixed order that end at the n-th failure can wrongly pass only if one of
            # the first n true nulls does, so that is the number to correct for.
            pick = self._outcome(matrix, evidence - math.log(FAILURES))
            if reason := self._objection(pick, motifs):
                set_aside += [replace(pick, reason=reason)] * pick.significant
            else:
                motifs.append(pick)
            failures += not pick.significant
            found = sum(motif.significant for motif in motifs)
            if found == count or failures == FAILURES or number == count + SPARE_PICKS:
                break
        motifs = sorted(motifs, key=lambda motif: not motif.significant)[:count]
        return (self._refined(motifs) if motifs else []) + set_aside

    def _picks(self, starts: Sequence[Alignment]) -> Iterator[tuple[Floats, float]]:
        """Each time, polish the best candidates, test the winner, and hide its sites.

        Gives the winner's matrix and minus the log of its p-value in the held-out sequences.
        """
        contrast, words = self._contrast, self._words
        held = _contrast(self._held, self._held_control, SEARCHED_BASES, TEST_SHUFFLES)
        pool = [
            polish.matrix_of(contrast, codes, start.width)
            for start in starts
            if len(codes := contrast.from_origin(start.codes, start.width))
        ]
        while pool := pool + words.seeds(seeds.whole_shapes(self._widths), FRESH_WORDS):
            # Half are the best, though alike, and half are the best of those that differ.
            ranked = polish.distinct(contrast, polish.count(contrast, pool), POOL)
            leading = sorted(ranked, key=lambda each: -each.gain)[: POLISHED // 2]
            leading += [each for each in ranked if each not in leading][: POLISHED // 2]
            polished = polish.polish(contrast, leading, self._widths, ROUNDS)
            best = max(polished, key=lambda each: each.gain)
            pool = [each.matrix for each in polished + ranked if each not in [best, *leading]]

            weights = contrast.weights(best.matrix)
            has_site = held.scorer.best([weights]).scores[0] >= best.threshold
            yield (
                self._whole_matrix(_alignment(contrast, best)),
                held.evidence(has_site, best.width),
            )
            contrast, held = (each.without(weights, best.threshold) for each in (contrast, held))
            words = Words(contrast)

    def _whole_matrix(self, sites: Alignment) -> Floats:
        """Counted again with nothing hidden, so that it can take in a partner found before it."""
        letters = letters_at(self._corpus.letters, sites.codes, sites.width, polish.LOOK)
        matrix = polish.framed(letter_counts(letters), self._everything, self._widths)
        odds = matrix / self._everything.composition
        return odds / odds.sum(axis=1, keepdims=True)

    def _outcome(self, matrix: Floats, evidence: float) -> Outcome:
        weights = np.log(4 * matrix)
        return Outcome(
            call_sites(weights, self._scorer, self._everything), matrix, weights, evidence
        )

    def _objection(self, pick: Outcome, earlier: list[Outcome]) -> Reason | None:
        corpus, sites = self._corpus, pick.sites
        if self._is_variant(pick.matrix, [motif.matrix for motif in earlier]):
            return Reason.VARIANT
        if repeats.is_periodic(pick.matrix - 0.25):
            reason = None if self._control else Reason.RUN
        else:
            reason = Reason.REPEAT if repeats.lies_in_long_repeats(sites, corpus) else None
        if (
            reason
            and centrality(corpus.sites(sites.codes, sites.width), corpus.lengths).p_value < CENTRAL
        ):
            return None
        return reason

    def _refined(self, motifs: list[Outcome]) -> list[Outcome]:
        """With their final matrices, those that best explain the input first."""
        counted = [motif.matrix for motif in motifs]
        first, *later = refine(self._everything, counted, self._widths)
        matrices = [first]
        # A later motif can drift towards an earlier one, whose sites are no longer hidden.
        for before, after in zip(counted[1:], later, strict=True):
            stayed = self._is_variant(after, [before]) and not self._is_variant(after, matrices)
            matrices.append(after if stayed else before)
        gains = explained(self._everything, matrices)
        order = np.lexsort((-gains, np.array([not motif.significant for motif in motifs])))
        return [self._outcome(matrices[index], motifs[index].evidence) for index in order]

    def _is_variant(self, matrix: Floats, others: Sequence[Floats]) -> bool:
        return bool(variants_of(matrix, others, self._corpus.both_strands).any())

    @cached_property
    def _contrast(self) -> Contrast:
        return _contrast(self._searched, self._guide, SEARCHED_BASES)

    @cached_property
    def _words(self) -> Words:
        return Words(self._contrast)

    @cached_property
    def _everything(self) -> Contrast:
        """With the held-out sequences and the copies, for the final matrices."""
        control = self._control.with_copies() if self._guide and self._control else None
        return _contrast(self._corpus.with_copies(), control, REFINE_BASES)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(*self._corpus.records(), self._corpus.both_strands)


def _split(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The segments to search and those to hold out. The seed of the sweep has no say in this."""
    usable = np.random.default_rng(0).permutation(np.flatnonzero(corpus.segments[:, 2]))
    held, searched = np.split(usable, [len(usable) // HELD_OUT])
    return corpus.part(np.sort(searched)), corpus.part(np.sort(held))


def _contrast(corpus: Corpus, control: Corpus | None, bases: int, shuffles: int = 1) -> Contrast:
    """Samples of at most ``bases`` of the corpus and of the control, or else of its shuffles."""
    rng = np.random.default_rng(0)
    sequences = corpus.sample(bases, rng).stretches()
    if control:
        return Contrast.of(sequences, control.sample(bases, rng).stretches(), corpus.both_strands)
    return Contrast.of_shuffles(sequences, shuffles, corpus.both_strands)


def _alignment(contrast: Contrast, motif: Counted) -> Alignment:
    codes = contrast.to_origin(motif.codes[motif.codes < 2 * contrast.boundary])
    return Alignment(codes, np.ones(len(codes)), motif.width)
