"""Whether two matrices describe the same sites."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Half of a motif has a cosine of 0.71 with the whole, and is taken for a motif in its own right.
VARIANTS = 0.75


def overlaps(first: Floats, second: Floats) -> Floats:
    """The inner product of two (width, 4) matrices at each offset at which they overlap."""
    return np.correlate(first.ravel(), second.ravel(), "full")[3::4]


def variants_of(matrix: Floats, others: Sequence[Floats], both_strands: bool) -> NDArray[np.bool_]:
    """Which of the ``others``, as wholes, depart from even letters as ``matrix`` does."""
    if not len(others):
        return np.zeros(0, bool)
    # The others lie in a row, with gaps that keep the matrix from reaching two at once.
    excess, gap = matrix - 0.25, np.full((len(matrix) - 1, 4), 0.25)
    row = np.concatenate([part for other in others for part in (other, gap)]) - 0.25
    firsts = np.cumsum([0, *(len(other) + len(gap) for other in others[:-1])])
    strands = [excess, excess[::-1, ::-1]] if both_strands else [excess]
    products = np.maximum.reduceat(
        np.max([overlaps(row, each) for each in strands], axis=0), firsts
    )
    lengths = np.sqrt(np.add.reduceat((row**2).sum(axis=1), firsts)) * np.linalg.norm(excess)
    return products > VARIANTS * lengths
