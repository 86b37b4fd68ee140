"""The words, whole or with a spacer, that are commoner in the input than in the control."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel
from somcore.motifs.discovery.seeds import Shape, mirror_words, word_seed
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.files import MAX_WIDTH
from somcore.motifs.kmers import GAP
from somcore.simd import inline
from somcore.threads import threaded

FEWEST = 4  # A word that occurs less often in the input is passed over.
NOTABLE = 3.0  # The log likelihood ratio from which a word's occurrences are shown to the maps,
PLACES = 2  # at most this many times the number of sequences.
APART = 32  # So that the many words of one common motif leave places for rarer ones.
GAPPED = 4**4  # A half of a word is this or more if it has a gap.
THREADED_LETTERS = 500_000  # With fewer, starting threads costs more.

Halves = NDArray[np.uint16]
Result = TypeVar("Result")


class _Enriched(NamedTuple):
    """The enriched words of one shape, in order, and each one's log likelihood ratio."""

    words: Integers
    surprises: Floats


class _Peaks(NamedTuple):
    """In each stretch of `APART` letters, the most surprising occurrence of one shape."""

    middles: NDArray[np.int32]
    surprises: NDArray[np.float32]


class Words:
    """Counts each shape of word once, for all the cells that ask."""

    def __init__(self, contrast: Contrast) -> None:
        self._contrast, self._halves = contrast, _halves(contrast.letters)
        self._enriched: dict[Shape, _Enriched] = {}
        self._peaks: dict[Shape, _Peaks] = {}
        self._places: dict[tuple[Shape, ...], Integers] = {}

    def seeds(self, shapes: Sequence[Shape], count: int) -> list[Floats]:
        """Matrices for the best ``count`` words of each shape."""
        enriched = self._of_each(shapes, self._count, self._enriched)
        return [
            word_seed(word, shape, self._contrast.composition)
            for shape, (words, surprises) in zip(shapes, enriched, strict=True)
            for word in words[_largest(surprises, count)]
        ]

    def windows(
        self, shapes: tuple[Shape, ...], k: int, count: int, rng: np.random.Generator
    ) -> Letters:
        """A sample of the ``k``-mers around enriched words, with a gap after each."""
        if shapes not in self._places:
            self._places[shapes] = self._find_places(shapes)
        middles = rng.permutation(self._places[shapes])[:count]
        windows = self._contrast.letters.take(
            middles[:, None] + np.arange(k + 1) - k // 2, mode="clip"
        )
        windows[:, -1] = GAP
        return windows.ravel()

    def _find_places(self, shapes: tuple[Shape, ...]) -> Integers:
        """The most surprising occurrences, but only one in each stretch of `APART` letters."""
        self._of_each(shapes, self._count, self._enriched)
        peaks = self._of_each(shapes, self._find_peaks, self._peaks)
        middles, surprises = map(np.array, zip(*peaks, strict=True))
        stretches = np.flatnonzero(surprises.max(axis=0) > NOTABLE)
        shape = surprises[:, stretches].argmax(axis=0)
        best = np.lexsort((shape, -surprises[shape, stretches]))[: PLACES * self._contrast.size]
        return middles[shape[best], stretches[best]].astype(np.int64)

    def _of_each(
        self, shapes: Sequence[Shape], work: Callable[[Shape], Result], done: dict[Shape, Result]
    ) -> list[Result]:
        if new := [shape for shape in dict.fromkeys(shapes) if shape not in done]:
            with threaded(None if len(self._contrast.letters) > THREADED_LETTERS else 1) as mapper:
                done.update(zip(new, mapper(work, new), strict=True))
        return [done[shape] for shape in shapes]

    def _count(self, shape: Shape) -> _Enriched:
        contrast, half = self._contrast, shape.half
        in_input, in_control = np.zeros((2, 16**half + 1), np.int32)
        firsts, seconds = self._halves_of(shape)
        _count_words(firsts[: contrast.boundary], seconds, half, in_input)
        _count_words(firsts[contrast.boundary :], seconds[contrast.boundary :], half, in_control)
        in_input, in_control = in_input[:-1], in_control[:-1]
        ratio = contrast.allowance * (in_input.sum() + 1) / (in_control.sum() + 1)
        words, mirrors = _distinct_words(2 * shape.half, contrast.both_strands)
        common = np.flatnonzero(in_input[words] + in_input[mirrors] >= FEWEST)
        words, mirrors = words[common], mirrors[common]
        seen, usual = (
            each[words] + each[mirrors] * (mirrors != words) for each in (in_input, in_control)
        )
        commoner = np.flatnonzero(seen > ratio * (usual + 0.5))

        # The log likelihood ratio of how the word's occurrences split between input and control.
        seen, usual = seen[commoner], usual[commoner] + 0.5
        per_control = (seen + usual) / (1 + ratio)
        surprise = seen * np.log(seen / (ratio * per_control)) + usual * np.log(usual / per_control)
        return _Enriched(words[commoner][surprise > 0], surprise[surprise > 0])

    def _find_peaks(self, shape: Shape) -> _Peaks:
        contrast, (words, surprises) = self._contrast, self._enriched[shape]
        by_word = np.zeros(16**shape.half + 1, np.float32)
        by_word[words] = surprises
        if contrast.both_strands:
            by_word[mirror_words(2 * shape.half)[words]] = surprises
        stretches = (contrast.boundary + MAX_WIDTH) // APART + 1
        peaks = _Peaks(np.zeros(stretches, np.int32), np.full(stretches, NOTABLE, np.float32))
        firsts, seconds = self._halves_of(shape)
        _find_peaks(firsts[: contrast.boundary], seconds, *shape, by_word, *peaks)
        return peaks

    def _halves_of(self, shape: Shape) -> tuple[Halves, Halves]:
        """The first and the second half of the word at each position."""
        halves, lag = self._halves[shape.half], shape.span - shape.half
        return halves[: len(halves) - lag], halves[lag:]


def _halves(letters: Letters) -> dict[int, Halves]:
    """For three and four letters: the word at each position."""
    singles = (letters == GAP) * np.uint16(GAPPED) + letters
    pairs = 4 * singles[:-1] + singles[1:]
    return {3: 4 * pairs[:-1] + singles[2:], 4: 16 * pairs[:-2] + pairs[2:]}


def _largest(values: Floats, count: int) -> Integers:
    """The first ``count`` of a stable sort from the largest down, without sorting them all."""
    least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    contenders = np.flatnonzero(values >= least)
    return contenders[np.argsort(-values[contenders], kind="stable")[:count]]


@cache
def _distinct_words(length: int, both_strands: bool) -> tuple[Integers, Integers]:
    """Every word, or one of each pair of reverse complements; and what the other strand reads."""
    words = np.arange(4**length)
    mirrors = mirror_words(length) if both_strands else words
    return words[words <= mirrors], mirrors[words <= mirrors]


@inline
def _word(first: int, second: int, half: int) -> Any:
    """As a number in base 4. One more word, after the last, stands for all with a gap."""
    return np.uint64(first << 2 * half | second if first | second < GAPPED else 1 << 4 * half)


@kernel("void(u2[::1], u2[::1], i8, i4[::1])")
def _count_words(firsts: Any, seconds: Any, half: int, counts: Any) -> None:
    for start in range(len(firsts)):
        counts[_word(firsts[start], seconds[start], half)] += 1


@kernel("void(u2[::1], u2[::1], i8, i8, f4[::1], i4[::1], f4[::1])")
def _find_peaks(
    firsts: Any, seconds: Any, half: int, span: int, by_word: Any, middles: Any, surprises: Any
) -> None:
    for start in range(len(firsts)):
        surprise = by_word[_word(firsts[start], seconds[start], half)]
        middle = start + span // 2
        stretch = np.uint64(middle // APART)
        if surprise > surprises[stretch]:
            middles[stretch], surprises[stretch] = middle, surprise
