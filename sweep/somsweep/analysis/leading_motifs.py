"""The motifs that most often come first in a sweep's cells, found without an answer key."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from somcore.sequences import DNA
from somsweep.analysis.site_agreement import FirstMotifs, first_motifs
from somsweep.engine.store.cube import cell_axes, rows
from somsweep.engine.store.packing import Status

_MOST_GROUPS = 30
_MOST_LEADERS = 3
_LEAST_SHARE = 0.1  # Of the cells, for any motif but the commonest.


@dataclass(frozen=True)
class Leader:
    """A motif that comes first in ``count`` of ``done`` cells, and its best-scoring cell."""

    cell: xr.Dataset
    sites: pd.DataFrame
    matrix: np.ndarray
    count: int
    done: int

    @classmethod
    def of(cls, cell: xr.Dataset, count: int, done: int) -> Self:
        sites, matrix = (rows(cell, table).query("candidate == 0") for table in ("site", "matrix"))
        shares = matrix[list(DNA)].to_numpy()
        # A motif on both strands is read from its purine-rich one, so that its logos look alike.
        a, c, g, t = np.square(shares).sum(axis=0)
        if c + t > a + g and (sites["strand"] < 0).any():
            sites, shares = sites.assign(strand=-sites["strand"]), shares[::-1, ::-1]
        return cls(cell, sites, shares, count, done)

    @property
    def consensus(self) -> str:
        """Each position's commonest base, in lower case if under half the sites have it."""
        return "".join(
            DNA[shares.argmax()] if shares.max() >= 0.5 else DNA[shares.argmax()].lower()
            for shares in self.matrix
        )


def _groups(motifs: FirstMotifs) -> list[tuple[int, int]]:
    """First motifs grouped around the best-scoring ones, as (that one's cell, size), by size."""
    scores = motifs.cells["score"].isel(candidate=0).values.ravel()
    free = (motifs.cells["status"].values.ravel() == Status.DONE) & ~np.isnan(scores)
    scattered = motifs.scattered()
    groups: list[tuple[int, int]] = []
    while free.any() and len(groups) < _MOST_GROUPS:
        best = int(np.flatnonzero(free)[scores[free].argmax()])
        free[best] = False
        # Wide sites in short sequences overlap by chance, so a match is halfway from that to all.
        chance = scattered.shared_with(best)[free].sum() / max(free.sum(), 1)
        members = free & (motifs.shared_with(best) >= (1 + chance) / 2)
        groups.append((best, 1 + int(members.sum())))
        free &= ~members
    return sorted(groups, key=lambda group: -group[1])


def leaders(cube: xr.Dataset, dataset: str, method: str, most: int = _MOST_LEADERS) -> list[Leader]:
    """One method's leading motifs on one dataset, commonest first."""
    pair = cube.sel(dataset=[dataset], algorithm=[method])
    (motifs,) = first_motifs(pair)
    status = motifs.cells["status"]
    done = int((status == Status.DONE).sum())
    found: list[Leader] = []
    for best, count in _groups(motifs)[:most]:
        if found and count < _LEAST_SHARE * done:
            break
        alike = pair.isel(dict(zip(status.dims, np.unravel_index(best, status.shape), strict=True)))
        # Along an axis that the method lacks, any place where the cell is done will do.
        place = np.argwhere(alike["status"].values == Status.DONE)[0]
        cell = alike.isel(dict(zip(cell_axes(alike), place, strict=True)))
        found.append(Leader.of(cell, count, done))
    return found
