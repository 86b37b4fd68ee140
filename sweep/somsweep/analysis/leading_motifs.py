"""The motifs that most often come first in a sweep's cells, found without an answer key."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from somcore.sequences import DNA
from somsweep.analysis.site_agreement import FirstMotifs
from somsweep.engine.cube import table_rows
from somsweep.engine.packing import Status

_MOST_GROUPS = 30
_LEAST_SHARE = 0.1  # Of the cells, for any motif but the commonest.


@dataclass(frozen=True)
class Leader:
    """A motif that comes first in ``count`` of ``done`` cells, as the best-scoring one has it.

    ``labels`` are that cell's, on the axes that the method takes.
    """

    dataset: str
    method: str
    labels: dict[str, Any]
    sites: pd.DataFrame
    matrix: np.ndarray
    f_measure: float | None  # Against the factor that it matches best, where there are several.
    count: int
    done: int

    @classmethod
    def of(cls, cube: xr.Dataset, motifs: FirstMotifs, best: int, count: int) -> Self:
        status = motifs.cells.variables["status"]
        place = dict(zip(map(str, status.dims), np.unravel_index(best, status.shape), strict=True))
        cell = motifs.cells.isel(place)
        sites, matrix = (table_rows(cube, cell, table) for table in ("site", "matrix"))
        sites = sites[sites["candidate"].to_numpy() == 0]
        shares = np.column_stack([matrix[base] for base in DNA])[matrix["candidate"] == 0]
        # A motif on both strands is read from its purine-rich one, so that its logos look alike.
        a, c, g, t = np.square(shares).sum(axis=0)
        if c + t > a + g and (sites["strand"] < 0).any():
            sites, shares = sites.assign(strand=-sites["strand"]), shares[::-1, ::-1]
        f_measure = None
        if "f_measure" in cell:
            f_measure = np.fmax.reduce(cell.variables["f_measure"].isel(candidate=0).values, None)
        labels = {axis: cell.variables[axis].values.item() for axis in place}
        done = int((status.values == Status.DONE).sum())
        return cls(motifs.dataset, motifs.method, labels, sites, shares, f_measure, count, done)

    @property
    def consensus(self) -> str:
        """Each position's commonest base, in lower case if under half the sites have it."""
        return "".join(
            DNA[shares.argmax()] if shares.max() >= 0.5 else DNA[shares.argmax()].lower()
            for shares in self.matrix
        )


def _groups(motifs: FirstMotifs, most: int) -> list[tuple[int, int]]:
    """The largest groups of first motifs around best-scoring ones, as (that one's cell, size)."""
    scores = motifs.cells.variables["score"].isel(candidate=0).values.ravel()
    free = (motifs.cells["status"].values.ravel() == Status.DONE) & ~np.isnan(scores)
    groups: list[tuple[int, int]] = []
    while free.any() and len(groups) < _MOST_GROUPS:
        best = int(np.flatnonzero(free)[scores[free].argmax()])
        free[best] = False
        # Wide sites in short sequences overlap by chance, so a match is halfway from that to all.
        chance = motifs.scattered.shared_with(best)[free].sum() / max(free.sum(), 1)
        members = free & (motifs.shared_with(best) >= (1 + chance) / 2)
        groups.append((best, 1 + int(members.sum())))
        free &= ~members
        groups.sort(key=lambda group: -group[1])
        if len(groups) >= most and free.sum() <= groups[most - 1][1]:  # No larger one is left.
            break
    return groups[:most]


def leader_variables(cube: xr.Dataset) -> list[str]:
    """What `leaders` needs `first_motifs` to read."""
    return ["matrix_offset", "matrix_count", *({"f_measure"} & set(map(str, cube)))]


def leaders(cube: xr.Dataset, motifs: FirstMotifs, most: int) -> list[Leader]:
    """The motifs of one method on one dataset, commonest first."""
    groups = _groups(motifs, most)
    least = _LEAST_SHARE * (motifs.cells["status"].values == Status.DONE).sum()
    common = groups[:1] + [(best, count) for best, count in groups[1:] if count >= least]
    return [Leader.of(cube, motifs, *group) for group in common]
