"""How readily one amino acid replaces another."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from somcore.sequences import PROTEIN


@cache
def blosum62() -> NDArray[np.float64]:
    """(20, 20), in half bits and in the order of `PROTEIN`."""
    from Bio.Align import substitution_matrices

    return np.array(substitution_matrices.load("BLOSUM62").select(PROTEIN))
