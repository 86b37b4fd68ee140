"""A finished sweep of any motif finders, whose cells ``discover`` combines."""

import json
import logging
import os
from pathlib import Path

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somcore.formats.text import some_of
from somcore.sequences import Sequences
from somsweep.analysis.cells import Source, as_frame, cells_by_method, select
from somsweep.analysis.problems import has_results
from somsweep.digests import file_digest
from somsweep.engine.cube import cell_axes, rows, table_rows
from somsweep.engine.packing import Status, is_unfinished
from somsweep.engine.selection import Selection
from somsweep.workflows.discover.cells import SITE_COLUMNS, Cells, stored_candidates
from somsweep.workflows.discover.inputs import Input

logger = logging.getLogger(__name__)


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

    def cells(self, records: Sequences, source: Input) -> Cells:
        """Those that were run on these records, which were read from ``source``."""
        return _finished_cells(self._cube.sel(dataset=[self._dataset_of(records, source)]))

    def _dataset_of(self, records: Sequences, source: Input) -> str:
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


def _finished_cells(cube: xr.Dataset) -> Cells:
    found, unfinished = Cells([], []), 0
    for algorithm, cells in cells_by_method(cube, ["score", "site_offset", "site_count"]).items():
        unfinished += int(is_unfinished(cells["status"]).sum())
        frame = as_frame(cells[["status"]], cell_axes(cube)).drop(columns="status")
        labels = frame.assign(algorithm=algorithm).to_dict("records")
        scores = cells["score"].values.reshape(len(labels), -1)
        table = table_rows(cube, cells, "site", SITE_COLUMNS)
        for cell in np.flatnonzero(cells["status"].values == Status.DONE).tolist():
            own = table.iloc[slice(*table.index.searchsorted([cell, cell + 1]))]
            columns = {name: own[name].to_numpy() for name in SITE_COLUMNS}
            found.labels.append(labels[cell])
            found.candidates.append(stored_candidates(columns, scores[cell]))
    if found.labels and unfinished:
        logger.warning("Left out %s cells that are pending or failed.", f"{unfinished:,}")
    return found
