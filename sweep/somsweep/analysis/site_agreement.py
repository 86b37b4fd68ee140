"""Motifs without an answer key: how far cells agree on their first one, and which are commonest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.motifs.files import Motif
from somcore.motifs.scoring import Cover
from somcore.sequences import DNA
from somsweep.analysis.cells import (
    Source,
    cells_by_method,
    has_results,
    methods_solving,
    repeats_of,
    select,
    varying_axes,
)
from somsweep.engine.cube import table_rows
from somsweep.engine.packing import Status, is_unfinished
from somsweep.engine.selection import Selection

Pair = tuple[str, str]  # A dataset and a method.

MIN_OVERLAP = 4
_PLACE = ("sequence", "start", "end")
_MOST_PARTNERS = 20  # Labels that a cell is compared with, which keeps long axes linear in time.
_MOST_GROUPS = 30
_LEAST_SHARE = 0.1  # Of the cells, for any motif but the commonest.


@dataclass(frozen=True)
class FirstMotifs:
    """The sites of each cell's first motif, for one method on one dataset."""

    dataset: str
    method: str
    cells: xr.Dataset
    lengths: NDArray[np.int64]
    cell: NDArray[np.intp]  # For each site, its cell's flat position.
    sequence: NDArray[np.intp]
    start: NDArray[np.intp]
    end: NDArray[np.intp]

    @cached_property
    def scattered(self) -> Self:
        """The same sites, each at a random place in its own sequence."""
        widths = self.end - self.start
        start = np.random.default_rng(0).integers(self.lengths[self.sequence] - widths + 1)
        return replace(self, start=start, end=start + widths)

    @cached_property
    def _cores(self) -> NDArray[np.int64]:
        """(2, sites): starts and ends on one line, which meet if the sites overlap enough."""
        origin = (self.lengths.cumsum() - self.lengths)[self.sequence]
        end = np.maximum(self.end - MIN_OVERLAP + 1, self.start + 1)
        return origin + np.stack([self.start, end])

    @cached_property
    def _site_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.cell, minlength=self.cells["status"].size)

    def _shares(self, hit: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(self.cell, hit, len(self._site_counts)) / self._site_counts.clip(1)

    def shared_with(self, cell: int) -> NDArray[np.float64]:
        """For each cell, the share of its sites that overlap a site of this one."""
        start, end = self._cores
        of_cell = self.cell == cell
        return self._shares(Cover(start[of_cell], end[of_cell]).within(start, end) > 0)

    def agreement(self, axis: str) -> float:
        """The mean share of common sites between finished cells that differ only in ``axis``."""
        status = self.cells["status"]
        if axis not in status.dims:
            return np.nan
        done = status.values.ravel() == Status.DONE
        stride = int(np.prod(status.shape[status.dims.index(axis) + 1 :]))
        label = np.arange(status.size) // stride % status.sizes[axis]
        group = np.arange(status.size) - label * stride
        start, end = self._cores + group[self.cell] * self.lengths.sum()  # Groups never meet.
        labels = np.unique(label[done])
        total, pairs = 0.0, 0
        for partner in labels[:: max(1, -(-len(labels) // _MOST_PARTNERS))]:
            of_partner = label[self.cell] == partner
            shares = self._shares(Cover(start[of_partner], end[of_partner]).within(start, end) > 0)
            paired = done & done[group + partner * stride] & (label != partner)
            total, pairs = total + shares[paired].sum(), pairs + paired.sum()
        return total / pairs if pairs else np.nan


def _first_motifs(cube: xr.Dataset, variables: list[str]) -> Iterator[FirstMotifs]:
    """Those of each dataset, and within it of each method, which must be a motif finder.

    Their ``cells`` have the score, and these ``variables`` too.
    """
    methods = cells_by_method(cube, ["site_offset", "site_count", "score", *variables])
    inputs = cube[["input_offset", "input_count"]]
    for position, dataset in enumerate(cube["dataset"].values):
        sequences = table_rows(cube, inputs.isel(dataset=position), "input", ["length"])
        lengths = sequences["length"].to_numpy(np.int64)
        for method, cells in methods.items():
            of_dataset = cells.isel(dataset=position, drop=True, missing_dims="ignore")
            sites = table_rows(cube, of_dataset, "site", ["candidate", *_PLACE])
            first = sites["candidate"].to_numpy() == 0
            places = (sites[column].to_numpy(np.int64)[first] for column in _PLACE)
            cell = sites.index.to_numpy()[first]
            yield FirstMotifs(dataset, method, of_dataset, lengths, cell, *places)


def site_agreement(cube: Source, *, sel: Selection | None = None) -> xr.Dataset:
    """Measure how far the first motif's sites agree between cells that differ in one axis alone.

    Parameters
    ----------
    cube
        A results folder, or a cube, of motif finders. It needs no known sites.
    sel
        Use only these labels, as in ``{"k": [8, 10]}``.

    Returns
    -------
    xarray.Dataset
        For each dataset, method and axis (``between``): the ``agreement``, which is the mean share
        of one cell's sites that overlap the other's by four bases, and what ``chance`` would give.

    Examples
    --------
    >>> import pathlib, somsweep
    >>> _ = pathlib.Path("one.fa").write_text(">a\\nACGTTGACGTCATTGCA\\n>b\\nTTTGACGTCAGGCATCC\\n")
    >>> @somsweep.method("motifs")
    ... def finder(dataset, *, seed):
    ...     return [somsweep.Candidate([(0, 4, 12, 1), (1, 2, 10, 1)], score=1.0)]
    >>> spec = {"datasets": {"one": {"sequences": "one.fa"}}}
    >>> spec["axes"] = {"algorithm": [finder], "seed": [0, 1]}
    >>> cube = somsweep.run(spec, "results", workers=0, progress=False)
    >>> somsweep.site_agreement(cube)["agreement"].item()
    1.0
    """
    cube = select(cube, sel)
    if not has_results(cube, "motifs"):
        raise InputError("no finished cell has sites, so there is no agreement between sites")
    return agreement_and_leaders(cube, {})[0]


def agreement_and_leaders(
    cube: xr.Dataset, most: Mapping[Pair, int]
) -> tuple[xr.Dataset, dict[Pair, list["Leader"]]]:
    """`site_agreement`, and the ``most`` common motifs of some pairs of dataset and method.

    A large sweep's sites are slow to read and too many to keep, so one pass gives both.
    """
    cube = cube.sel(algorithm=methods_solving(cube, "motifs"))
    axes = [axis for axis in varying_axes(cube) if axis not in ("dataset", "algorithm")]
    axes.sort(key=lambda axis: axis != repeats_of(cube))
    for_leaders = [name for name in ("matrix_offset", "matrix_count", "f_measure") if name in cube]
    shares, counts, leaders = [], [], {}
    for motifs in _first_motifs(cube, for_leaders if most else []):
        shares += [(motifs.agreement(axis), motifs.scattered.agreement(axis)) for axis in axes]
        status, refused = motifs.cells["status"].values, motifs.cells["refused"].values
        counts.append([(status == Status.DONE).sum(), is_unfinished(status).sum(), refused.sum()])
        if (pair := (motifs.dataset, motifs.method)) in most:
            groups = _groups(motifs, most[pair])
            leaders[pair] = [Leader.of(cube, motifs, *group) for group in groups]
    labels = {axis: cube[axis].values for axis in ("dataset", "algorithm")}
    result = xr.Dataset(coords=labels | {"between": np.array(axes, object)})
    result.attrs["unsteady"] = cube.attrs.get("unsteady", "[]")
    dims, shape = list(result.sizes), list(result.sizes.values())
    for number, name in enumerate(["agreement", "chance"]):
        result[name] = dims, np.reshape([pair[number] for pair in shares], shape)
    for name, tally in zip(["cells", "missing", "refused"], np.transpose(counts), strict=True):
        result[name] = dims[:2], tally.reshape(shape[:2])
    return result, leaders


@dataclass(frozen=True)
class Leader:
    """A motif that comes first in ``count`` of ``done`` cells, as the best-scoring one has it.

    ``labels`` are that cell's, on the axes that the method takes.
    """

    dataset: str
    method: str
    labels: dict[str, Any]
    sites: pd.DataFrame
    motif: Motif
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
        motif = Motif("", shares, len(sites))
        return cls(motifs.dataset, motifs.method, labels, sites, motif, f_measure, count, done)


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
    least = _LEAST_SHARE * (motifs.cells["status"].values == Status.DONE).sum()
    return groups[:1] + [(best, count) for best, count in groups[1:most] if count >= least]
