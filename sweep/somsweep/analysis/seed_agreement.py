"""Whether a families sweep's seeds put the same items together. It needs no labels."""

from itertools import combinations

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.families.measures import adjusted_rand
from somsweep.analysis.cells import repeats_of


def seed_agreement(cube: xr.Dataset) -> xr.DataArray:
    """Each cell's mean adjusted Rand index with the cells that differ from it only in seed."""
    if cube.sizes.get(repeats := repeats_of(cube), 1) < 2:
        raise InputError(
            f"agreement is between seeds, so it needs a `{repeats}` axis with two or more"
        )
    neurons = cube.variables["item_neuron"]

    def across_seeds(offsets: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
        sums, pairs = np.zeros((2, len(offsets)))
        held = [
            neurons[start : start + count].values
            for start, count in zip(offsets, counts, strict=True)
        ]
        for pair in combinations(np.flatnonzero(counts > 0), 2):
            if offsets[pair[0]] == offsets[pair[1]]:  # One cell, repeated: its method has no seed.
                continue
            partitions = (held[seed] for seed in pair)
            sums[list(pair)] += adjusted_rand(*partitions)
            pairs[list(pair)] += 1
        return sums / np.where(pairs > 0, pairs, np.nan)

    agreement = xr.apply_ufunc(
        across_seeds,
        cube["item_offset"],
        cube["item_count"],
        input_core_dims=[[repeats], [repeats]],
        output_core_dims=[[repeats]],
        vectorize=True,
    )
    agreement.attrs = {"description": "Mean adjusted Rand index with the other seeds' neurons"}
    return agreement.rename("agreement")
