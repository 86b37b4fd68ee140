"""A finished sweep of any motif finders, from whose candidates ``discover`` starts."""

import json
import logging
import os
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.formats.text import some_of
from somcore.motifs.candidates import make_sites
from somcore.motifs.likeness import Floats, variants_of
from somcore.motifs.sites import site_matrix
from somcore.sequences import Sequences
from somsweep.analysis.cells import Source, as_frame, cells_by_method, has_results, select
from somsweep.digests import file_digest
from somsweep.engine.cube import cell_axes, rows, table_rows
from somsweep.engine.packing import Status, is_unfinished
from somsweep.engine.selection import Selection

logger = logging.getLogger(__name__)

SITE_COLUMNS = ("candidate", "sequence", "start", "end", "strand")
MOST_STARTS = 2000


class SweepCells(NamedTuple):
    """For each cell, its label along each axis, and its candidates' matrices, best first."""

    labels: list[dict[str, Any]]
    matrices: list[list[Floats]]

    def best_matrices(self) -> list[Floats]:
        """Every cell's first, then every cell's second, and so on."""
        ranked = [each for rank in zip_longest(*self.matrices) for each in rank if each is not None]
        return ranked[:MOST_STARTS]

    def found(self, matrix: Floats, both_strands: bool) -> NDArray[np.bool_]:
        """For each cell, whether this motif is among its candidates."""
        return np.array([variants_of(matrix, own, both_strands).any() for own in self.matrices])


class FinishedSweep:
    def __init__(self, sweep: Source, sel: Selection | None) -> None:
        self._cube = cube = select(sweep, sel)
        if not has_results(cube, "motifs"):
            raise InputError("that sweep has no finished cell of a motif finder")
        names = cube["dataset"].values.tolist()
        self._inputs = {name: rows(cube.sel(dataset=name), "input") for name in names}

    def was_stranded(self) -> bool:
        """Whether it read peaks on their strands, as the names of its sequences show."""
        return any(table["id"].str.endswith("(-)").any() for table in self._inputs.values())

    def cells(self, records: Sequences, source: object) -> SweepCells:
        """Those that were run on these records, which were read from ``source``."""
        return _finished_cells(self._cube.sel(dataset=[self._dataset_of(records, source)]), records)

    def _dataset_of(self, records: Sequences, source: object) -> str:
        names = self._datasets_like(records)
        if isinstance(source, str | os.PathLike) and Path(source).is_file():
            digest, inputs = file_digest(Path(source)), json.loads(self._cube.attrs["inputs"])
            if same := [name for name in names if inputs[name]["sequences"]["sha256"] == digest]:
                return same[0]
            if len(names) == 1:
                logger.warning("%s is not the file that %s was read from.", source, names[0])
        if len(names) > 1:
            raise InputError(
                f"{records.source} could be any of {some_of(names)}; select one dataset"
            )
        return names[0]

    def _datasets_like(self, records: Sequences) -> list[str]:
        """Those that have these ids and lengths, in this order."""
        wanted = list(zip(records.ids, map(len, records.sequences), strict=True))
        alike = [
            name
            for name, table in self._inputs.items()
            if list(zip(table["id"], table["length"], strict=True)) == wanted
        ]
        if not alike:
            raise InputError(
                f"{records.source} does not have the ids and lengths of the sweep's "
                f"{some_of(self._inputs)}"
            )
        return alike


def _finished_cells(cube: xr.Dataset, records: Sequences) -> SweepCells:
    found, unfinished = SweepCells([], []), 0
    for algorithm, cells in cells_by_method(cube, ["site_offset", "site_count"]).items():
        unfinished += int(is_unfinished(cells["status"]).sum())
        frame = as_frame(cells[["status"]], cell_axes(cube)).drop(columns="status")
        labels = frame.assign(algorithm=algorithm).to_dict("records")
        table = table_rows(cube, cells, "site", SITE_COLUMNS)
        for cell in np.flatnonzero(cells["status"].values == Status.DONE).tolist():
            own = table.iloc[slice(*table.index.searchsorted([cell, cell + 1]))]
            ranks, *columns = (own[name].to_numpy() for name in SITE_COLUMNS)
            candidates = (make_sites(*columns)[ranks == rank] for rank in np.unique(ranks))
            matrices = (site_matrix(sites, records.sequences) for sites in candidates)
            found.labels.append(labels[cell])
            found.matrices.append([matrix for matrix in matrices if len(matrix) > 1])
    if not found.labels:
        raise InputError("none of these cells is finished; see `somsweep status`")
    if unfinished:
        logger.warning("Left out %s cells that are pending or failed.", f"{unfinished:,}")
    return found
