"""Rough matrices to start from: a map's nodes, and words."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.kmers import GAP, Kmers
from somcore.motifs.maps import KmerMap
from somcore.settings import map_shape

EPOCHS, SIGMA = 12, 1.5  # Seeds need not be final, so the map is trained briefly.
WORD_WEIGHT, MATRIX_WEIGHT = 0.8, 0.9  # The rest of a seed is the composition.

MapTrainer = Callable[[Letters], list[Floats]]  # From letters to the nodes of a map of them.


class Shape(NamedTuple):
    """A word of ``span`` letters, of which only ``half`` at each end count. They may overlap."""

    half: int
    span: int


def whole_shapes(widths: range) -> tuple[Shape, ...]:
    """Words of six to eight letters, or as near as ``widths`` allows."""
    return tuple(Shape(4, span) for span in sorted({nearest(span, widths) for span in (6, 7, 8)}))


def spaced_shapes(k: int, widths: range) -> tuple[Shape, ...]:
    """Two words of three or four letters, with a spacer that makes them about ``k`` wide."""
    spans = range(nearest(k - 2, widths), nearest(k + 1, widths) + 1)
    return tuple(Shape(half, span) for span in spans for half in (3, 4) if 2 * half <= span)


def nearest(width: int, widths: range) -> int:
    return min(max(width, widths[0]), widths[-1])


def word_seed(word: int, shape: Shape, composition: Floats) -> Floats:
    """The matrix of a word, whose two halves are given as one number in base 4."""
    letters = np.eye(4)[word >> 2 * np.arange(2 * shape.half)[::-1] & 3]
    matrix = np.tile(composition, (shape.span, 1))
    matrix[: shape.half], matrix[-shape.half :] = letters[: shape.half], letters[shape.half :]
    return softened(matrix, composition, WORD_WEIGHT)


@cache
def mirror_words(length: int) -> Integers:
    """The reverse complement of each word of this length, as numbers in base 4."""
    return np.arange(4**length)[::-1].reshape([4] * length).T.ravel()


def from_map(
    letters: Letters,
    k: int,
    map_size: str,
    priors: Sequence[Floats],
    *,
    both_strands: bool,
    rng: np.random.Generator,
) -> Floats:
    """The nodes of a map of the letters' k-mers, up to half of which start as the ``priors``."""
    if np.diff(np.flatnonzero(np.r_[True, letters == GAP, True])).max() <= k:
        return np.empty((0, k, 4))
    text = np.frombuffer(b"ACGTN", np.uint8)[letters].tobytes().decode()
    nodes = rng.permutation(int(np.prod(map_shape(map_size)))).tolist()
    initial = {node: resized(prior, k) for node, prior in zip(nodes[::2], priors, strict=False)}
    trained = KmerMap(
        k=k,
        map_size=map_size,
        seed=int(rng.integers(2**63)),
        epochs=EPOCHS,
        sigma=SIGMA,
        fuzziness=1.025 if k <= 22 else 1.005,  # Wide nodes blur together unless it is lower.
        both_strands=both_strands,
        threads=1,
    ).fit(Kmers([text], k, both_strands=both_strands), initial=initial)
    return trained.matrices_[trained.hits_ > 0]


def softened(matrix: Floats, composition: Floats, weight: float = MATRIX_WEIGHT) -> Floats:
    return weight * matrix + (1 - weight) * composition


def resized(matrix: Floats, k: int) -> Floats:
    """A matrix at width k: its sharpest k columns, or all of them with flat ones around."""
    spare = max(k - len(matrix), 0)
    matrix = np.pad(matrix, [(spare // 2, spare - spare // 2), (0, 0)], constant_values=0.25)
    first = np.convolve((matrix**2).sum(axis=1), np.ones(k), "valid").argmax()
    return matrix[first : first + k]
