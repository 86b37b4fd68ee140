"""Rough matrices to start from: enriched words, the nodes of maps, and matrices that were given."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from somcore.jit import kernel
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Integers
from somcore.motifs.kmers import GAP, Kmers
from somcore.motifs.maps import KmerMap

WORD_WEIGHT, MATRIX_WEIGHT = 0.8, 0.9  # The rest of a seed is the background.
WORDS = 3  # Of each shape.
APART = 32  # A word that recurs sooner counts once, or else tandem repeats would lead.
GAPPED = 4**4  # A half of a word is this or more if it has a gap.
EPOCHS, SIGMA = 12, 1.5  # Seeds need not be final, so a map is trained briefly,
MAP_BASES = 15_000  # and on a sample of its own.
MATRICES_AT_ONCE = 256


class Shape(NamedTuple):
    """A word of ``span`` letters, of which only ``half`` at each end count. They may overlap."""

    half: int
    span: int


def shapes(widths: range) -> list[Shape]:
    """Words of six to eight letters, and pairs of three letters with every spacer that fits."""
    whole = sorted({min(max(span, widths[0]), widths[-1]) for span in (6, 7, 8)})
    return [Shape(4, span) for span in whole] + [Shape(3, span) for span in widths if span > 6]


def from_words(contrast: Contrast, shapes: Sequence[Shape], number: int) -> list[Floats]:
    """Matrices for so many of the most enriched words, but for only a few of any one shape."""
    singles = (contrast.letters == GAP) * np.uint16(GAPPED) + contrast.letters
    pairs = 4 * singles[:-1] + singles[1:]
    halves = {3: 4 * pairs[:-1] + singles[2:], 4: 16 * pairs[:-2] + pairs[2:]}
    strata, found = contrast.strata, []
    sizes = strata.effective_sizes
    ratios = strata.null_factors([shape.span for shape in shapes]) * sizes[0] / sizes[1]
    for shape, ratio in zip(shapes, ratios.tolist(), strict=True):
        counts = np.zeros((2, 16**shape.half + 1), np.float32)
        _count_words(
            halves[shape.half],
            *shape,
            contrast.bounds,
            contrast.size,
            strata.sequence_weights,
            counts,
        )
        words, gains = np.zeros(WORDS, np.int64), np.zeros(WORDS)
        _best_words(
            counts, _other_strand(2 * shape.half, contrast.both_strands), ratio, words, gains
        )
        found += [(gain, word, shape) for gain, word in zip(gains, words, strict=True) if gain]
    best = sorted(found, reverse=True)[:number]
    return [_word_matrix(int(word), shape, contrast.background) for _, word, shape in best]


def from_map(corpus: Corpus, *, map_size: str, k: int, seed: int) -> list[Floats]:
    """The nodes of one of READ's maps of the corpus's k-mers."""
    rng = np.random.default_rng([seed, k])
    letters = corpus.sample(MAP_BASES, rng).stretches.packed().letters
    if np.diff(np.flatnonzero(letters == GAP)).max() <= k:
        return []
    text = np.frombuffer(b"ACGTN", np.uint8)[letters].tobytes().decode()
    trained = KmerMap(
        k=k,
        map_size=map_size,
        seed=int(rng.integers(2**63)),
        epochs=EPOCHS,
        sigma=SIGMA,
        fuzziness=1.025 if k <= 22 else 1.005,  # Wide nodes blur together unless it is lower.
        both_strands=corpus.both_strands,
        threads=1,
    ).fit(Kmers([text], k, both_strands=corpus.both_strands))
    return list(softened(trained.matrices_[trained.hits_ > 0], corpus.frequencies))


def from_given(
    matrices: Sequence[Any], contrast: Contrast, widths: range, number: int
) -> list[Floats]:
    """So many of some matrices of counts, those that are most enriched, at allowed widths."""
    seeds, gains = [], []
    for rows in matrices:
        counts = np.array(rows) + 1e-9
        matrix = _resized(counts / counts.sum(axis=1, keepdims=True), widths)
        seeds.append(softened(matrix, contrast.background))
    for first in range(0, len(seeds), MATRICES_AT_ONCE):
        weights = list(map(contrast.weights, seeds[first : first + MATRICES_AT_ONCE]))
        scores = contrast.scorer.best(weights).scores
        gains += contrast.cuts(scores, list(map(len, weights))).gains.tolist()
    return [seeds[index] for index in np.argsort(gains)[::-1][:number]]


def softened(matrix: Floats, background: Floats, weight: float = MATRIX_WEIGHT) -> Floats:
    return weight * matrix + (1 - weight) * background


def best_columns(worths: Floats, widths: range) -> slice:
    """The neighbouring columns that are worth most together, as many as one of the ``widths``."""
    sums = np.append(0, worths.cumsum())
    ends = np.arange(len(worths))[:, None] + np.arange(widths.start, widths.stop)
    totals = np.where(ends < len(sums), sums.take(ends, mode="clip") - sums[:-1, None], -np.inf)
    first, choice = divmod(int(totals.argmax()), len(widths))
    return slice(first, first + widths[choice])


def _resized(matrix: Floats, widths: range) -> Floats:
    """A matrix's sharpest columns if it is too wide, or with flat ones around if too narrow."""
    spare = max(widths[0] - len(matrix), 0)
    matrix = np.pad(matrix, [(spare // 2, spare - spare // 2), (0, 0)], constant_values=0.25)
    return matrix[best_columns((matrix**2).sum(axis=1), widths)]


def _word_matrix(word: int, shape: Shape, background: Floats) -> Floats:
    """The word's two halves are given as one number in base 4."""
    letters = np.eye(4)[word >> 2 * np.arange(2 * shape.half)[::-1] & 3]
    matrix = np.tile(background, (shape.span, 1))
    matrix[: shape.half], matrix[-shape.half :] = letters[: shape.half], letters[shape.half :]
    return softened(matrix, background, WORD_WEIGHT)


@cache
def _other_strand(length: int, both_strands: bool) -> Integers:
    """For each word of this length, the word that counts as the same."""
    words = np.arange(4**length)
    return words[::-1].reshape([4] * length).T.ravel() if both_strands else words


@kernel("void(u2[::1], i8, i8, i8[:, ::1], i8, f8[::1], f4[:, ::1])")
def _count_words(
    halves: Any, half: int, span: int, bounds: Any, size: int, weights: Any, counts: Any
) -> None:
    """Count each word in the input and in the control, by the weights of their sequences.

    One more word, after the last, stands for all that have a gap.
    """
    last_seen = np.full(counts.shape[1], -APART, np.int32)
    for row in range(len(bounds)):
        weight, tally = np.float32(weights[row]), counts[np.int64(row >= size)]
        firsts, seconds = halves[bounds[row, 0] :], halves[bounds[row, 0] + span - half :]
        for start in range(bounds[row, 1] - bounds[row, 0] - span + 1):
            first, second = np.int64(firsts[start]), np.int64(seconds[start])
            word = np.uint64(
                first << 2 * half | second if first | second < GAPPED else 1 << 4 * half
            )
            place = bounds[row, 0] + start
            tally[word] += weight * np.float32(place - last_seen[word] >= APART)
            last_seen[word] = place


@kernel("void(f4[:, ::1], i8[::1], f8, i8[::1], f8[::1])")
def _best_words(counts: Any, mirrors: Any, ratio: float, words: Any, gains: Any) -> None:
    """Keep the words that gain most by being over ``ratio`` times as common in the input.

    The gain is the log likelihood ratio of how a word's count splits between input and control.
    """
    worst = 0
    for word, mirror in enumerate(mirrors):
        if not counts[0, word]:
            continue
        twice = mirror != word
        seen = counts[0, word] + twice * counts[0, mirror]
        usual = counts[1, word] + twice * counts[1, mirror] + 0.5
        excess = seen - ratio * usual
        # The chi-squared statistic bounds the gain, and spares most words the logarithms.
        if excess <= 0 or excess**2 <= gains[worst] * ratio * (seen + usual):
            continue
        even = (seen + usual) / (1 + ratio)
        gain = seen * math.log(seen / (ratio * even)) + usual * math.log(usual / even)
        if gain > gains[worst] and (word <= mirror or not counts[0, mirror]):
            words[worst], gains[worst] = word, gain
            worst = gains.argmin()
