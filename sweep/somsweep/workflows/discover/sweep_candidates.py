"""The candidates that a motif sweep stored, cell by cell."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somcore.formats.text import some_of
from somcore.motifs.candidates import Candidate, make_sites
from somcore.sequences import Sequences
from somsweep.analysis.cells import as_frame, cells_by_method
from somsweep.analysis.problems import has_results
from somsweep.engine.store.cube import cell_axes, rows, table_rows
from somsweep.engine.store.packing import Status, is_unfinished

logger = logging.getLogger(__name__)


def was_stranded(cube: xr.Dataset) -> bool:
    """Whether the sweep read peaks on their strands, as the names of its sequences show."""
    return any(table["id"].str.endswith("(-)").any() for table in _inputs(cube).values())


def datasets_like(cube: xr.Dataset, records: Sequences) -> list[str]:
    """Those of the cube's datasets that have these ids and lengths, in this order."""
    wanted = list(zip(records.ids, map(len, records.sequences), strict=True))
    tables = _inputs(cube)
    alike = [
        name
        for name, table in tables.items()
        if list(zip(table["id"], table["length"], strict=True)) == wanted
    ]
    if not alike:
        raise InputError(
            f"{records.source} does not have the ids and lengths of the sweep's {some_of(tables)}"
        )
    return alike


def _inputs(cube: xr.Dataset) -> dict[str, pd.DataFrame]:
    if not has_results(cube, "motifs"):
        raise InputError("that sweep has no finished cell of a motif finder")
    return {name: rows(cube.sel(dataset=name), "input") for name in cube["dataset"].values.tolist()}


def candidates_of(cube: xr.Dataset) -> tuple[pd.DataFrame, list[list[Candidate]]]:
    """The labels of one dataset's finished cells, and each one's candidates."""
    candidates: list[list[Candidate]] = []
    labels, unfinished = [], 0
    for algorithm, cells in cells_by_method(cube, ["score", "site_offset", "site_count"]).items():
        done = np.flatnonzero(cells["status"].values == Status.DONE)
        unfinished += int(is_unfinished(cells["status"]).sum())
        frame = as_frame(cells[["status"]], cell_axes(cube)).drop(columns="status")
        labels.append(frame.iloc[done].astype(object).assign(algorithm=algorithm))
        scores = cells["score"].values.reshape(len(frame), -1)
        by_cell: dict[int, list[Candidate]] = {cell: [] for cell in done.tolist()}
        table = table_rows(cube, cells, "site")
        for (cell, rank), sites in table.groupby([table.index, "candidate"]):
            columns = (sites[name] for name in ("sequence", "start", "end", "strand"))
            by_cell[cell].append(Candidate(make_sites(*columns), scores[cell, rank]))
        candidates += by_cell.values()
    if not candidates:
        raise InputError("none of these cells is finished; see `somsweep status`")
    if unfinished:
        logger.warning("Left out %s cells that are pending or failed.", f"{unfinished:,}")
    return pd.concat(labels, ignore_index=True), candidates
