"""The words, whole or with a spacer, that are commoner in the input than in the control."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.discovery.seeds import Shape, mirror_words, word_seed
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.kmers import GAP

FEWEST = 4  # A word that occurs less often in the input is passed over.
NOTABLE = 3.0  # The log likelihood ratio from which a word's occurrences are shown to the maps,
PLACES = 2  # at most this many times the number of sequences.
APART = 32  # So that the many words of one common motif leave places for rarer ones.


class _Enriched(NamedTuple):
    """The words of one shape, best first, and the middle and surprise of their occurrences."""

    words: Integers
    middles: Integers
    surprises: Floats


class Words:
    """Counts each shape of word once, for all the cells that ask."""

    def __init__(self, contrast: Contrast) -> None:
        self._contrast = contrast
        self._enriched = cache(self._count)
        self._places = cache(self._find_places)

    def seeds(self, shapes: Iterable[Shape], count: int) -> list[Floats]:
        """Matrices for the best ``count`` words of each shape."""
        return [
            word_seed(word, shape, self._contrast.composition)
            for shape in shapes
            for word in self._enriched(shape).words[:count]
        ]

    def windows(
        self, shapes: tuple[Shape, ...], k: int, count: int, rng: np.random.Generator
    ) -> Letters:
        """A sample of the ``k``-mers around enriched words, with a gap after each."""
        middles = rng.permutation(self._places(shapes))[:count]
        windows = self._contrast.letters.take(
            middles[:, None] + np.arange(k + 1) - k // 2, mode="clip"
        )
        windows[:, -1] = GAP
        return windows.ravel()

    def _find_places(self, shapes: tuple[Shape, ...]) -> Integers:
        """The most surprising occurrences, but only one in each stretch of `APART` letters."""
        middles = np.concatenate([self._enriched(shape).middles for shape in shapes])
        surprises = np.concatenate([self._enriched(shape).surprises for shape in shapes])
        middles = middles[np.argsort(-surprises, kind="stable")]
        firsts = np.sort(np.unique(middles // APART, return_index=True)[1])
        return middles[firsts[: PLACES * self._contrast.size]]

    def _count(self, shape: Shape) -> _Enriched:
        contrast, half = self._contrast, shape.half
        halves, has_gap = self._halves[half]
        lag, boundary = shape.span - half, contrast.boundary
        words = halves[: -lag or None] << 2 * half | halves[lag:]
        unknown = 16**half  # One more word, which stands for all with a gap.
        words[has_gap[: -lag or None] | has_gap[lag:]] = unknown
        in_input, in_control = (
            np.bincount(part, minlength=unknown + 1)[:-1] for part in np.split(words, [boundary])
        )
        ratio = contrast.allowance * (in_input.sum() + 1) / (in_control.sum() + 1)
        mirrors = mirror_words(2 * half) if contrast.both_strands else np.arange(unknown)
        common = np.flatnonzero(in_input + in_input[mirrors] >= FEWEST)
        mirrors = mirrors[common]
        seen, usual = (
            each[common] + each[mirrors] * (mirrors != common) for each in (in_input, in_control)
        )

        # The log likelihood ratio of how the word's occurrences split between input and control.
        seen, usual = np.maximum(seen, 0.5), usual + 0.5
        per_control = (seen + usual) / (1 + ratio)
        surprise = seen * np.log(seen / (ratio * per_control)) + usual * np.log(usual / per_control)
        surprise[seen <= ratio * usual] = 0
        ranked = np.flatnonzero((surprise > 0) & (common <= mirrors))
        ranked = ranked[np.argsort(-surprise[ranked], kind="stable")]

        by_word = np.zeros(unknown + 1, np.float32)
        by_word[common] = surprise
        at_starts = by_word[words[:boundary]]
        starts = np.flatnonzero(at_starts > NOTABLE)
        return _Enriched(common[ranked], starts + shape.span // 2, at_starts[starts])

    @cached_property
    def _halves(self) -> dict[int, tuple[NDArray[np.int32], NDArray[np.bool_]]]:
        """For two to four letters: the word at each position, and whether it has a gap."""
        letters = self._contrast.letters
        words, has_gap, halves = (letters & 3).astype(np.int32), letters == GAP, {}
        for length in range(2, 5):
            last = letters[length - 1 :]
            words, has_gap = words[:-1] << 2 | last & 3, has_gap[:-1] | (last == GAP)
            halves[length] = words, has_gap
        return halves
