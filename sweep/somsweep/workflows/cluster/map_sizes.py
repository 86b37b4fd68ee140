"""Choosing a map's size from a sweep over sizes and seeds, without labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from somcore.families.measures import adjusted_rand
from somsweep.engine.store.cube import rows


@dataclass(frozen=True)
class SizeSweep:
    """``runs`` has a row for each size and seed, and ``clusters`` that run's partition."""

    runs: pd.DataFrame
    clusters: list[NDArray[np.integer]]
    recommended: str
    reason: str

    @classmethod
    def of(cls, cube: xr.Dataset) -> Self:
        """Recommend the smallest map that predicts held-out sequences as well as the best does.

        ``cube`` has one cell for each seed and size, the smallest first.
        """
        cube = cube.squeeze([axis for axis in ("dataset", "algorithm") if axis in cube.dims])
        measures = ["log_likelihood", "topographic_error", "neurons_used"]
        runs = cube[measures].reset_coords(drop=True).to_dataframe(["map_size", "seed"])
        clusters = [
            rows(cube.sel(map_size=size, seed=seed), "item")["cluster"].to_numpy()
            for size, seed in runs.index
        ]
        runs["clusters"] = [len(set(partition.tolist()) - {-1}) for partition in clusters]
        # A seed holds out the same sequences at every size, so the differences are paired.
        fits = cube["log_likelihood"].transpose("seed", "map_size").to_pandas()
        shortfalls = fits.rsub(fits[fits.mean().idxmax()], axis="index")
        good = shortfalls.mean() <= 2 * shortfalls.sem().fillna(0)
        size = str(good.idxmax())
        if len(good) == 1:
            reason = "It is the only size tried."
        elif size == good.index[-1]:
            reason = "It predicts held-out sequences best; a larger map may do better still."
        else:
            reason = "No larger map tried predicts held-out sequences clearly better."
        return cls(runs, clusters, size, reason)

    def table(self, final_clusters: NDArray[np.integer]) -> pd.DataFrame:
        """Means over seeds, with each size's agreement with the clusters of the saved map."""
        agreement = [adjusted_rand(final_clusters, partition) for partition in self.clusters]
        runs = self.runs.assign(agreement=agreement)
        return runs.groupby("map_size", sort=False).mean().reset_index()
