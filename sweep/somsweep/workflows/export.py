"""A cube as tidy frames: a row per observation, and each computed cell in them once."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import (
    Source,
    as_frame,
    cells_by_method,
    is_planned,
    select,
    tables_of,
)
from somsweep.analysis.metrics import measures
from somsweep.analysis.problems import has_results, methods_solving
from somsweep.analysis.runs import PICKS, Runs
from somsweep.engine.plan import CELL_VARIABLES
from somsweep.engine.selection import Selection
from somsweep.engine.store.cube import cell_axes, table_rows
from somsweep.engine.store.packing import Status
from somsweep.render.annotated_table import listing, planned_rows

logger = logging.getLogger(__name__)

_STRANDS = np.array([".", "+", "-"], object)


def _joined(cube: xr.Dataset, frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The methods' rows under one header, with a blank where a method lacks an axis."""
    exact = {"i": "Int64", "b": "boolean"}  # A blank would turn these labels into floats.
    kinds = {a: exact[cube[a].dtype.kind] for a in cell_axes(cube) if cube[a].dtype.kind in exact}
    frame = pd.concat(
        [
            own.assign(algorithm=method).astype({a: kinds[a] for a in kinds if a in own})
            for method, own in frames.items()
        ],
        ignore_index=True,
    )
    first = []
    for axis in (axis for axis in cell_axes(cube) if axis in frame):
        companions = {n: c for n, c in cube.coords.items() if c.dims == (axis,) and n != axis}
        frame = frame.assign(
            **{str(n): frame[axis].map(c.to_series()) for n, c in companions.items()}
        )
        first += [axis, *companions]
    return frame[first + [column for column in frame if column not in first]]


def _cells(cube: xr.Dataset) -> pd.DataFrame:
    axes = set(cell_axes(cube))
    bookkeeping = {f"{table}_{part}" for table in tables_of(cube) for part in ("offset", "count")}
    own = [str(n) for n, v in cube.items() if axes <= set(v.dims) and n not in bookkeeping]
    own.sort(key=lambda name: (name not in CELL_VARIABLES, name))
    if arrays := [name for name in own if cube[name].ndim > len(axes)]:
        command = "export candidates" if has_results(cube, "motifs") else "query"
        logger.info(
            "%s: several values per cell, so see `somsweep %s`", listing(arrays, 10), command
        )
    frames = {
        method: as_frame(cells, cells.dims)[is_planned(cells).values.ravel()]
        for method, cells in cells_by_method(cube, [n for n in own if n not in arrays]).items()
    }
    frame = _joined(cube, frames)
    words = {int(status): status.name.lower() for status in Status}
    frame["status"] = frame["status"].map(words).mask(frame.pop("refused"), "refused")
    return frame


def _candidate_variables(cube: xr.Dataset) -> list[str]:
    if not has_results(cube, "motifs"):
        raise InputError("no finished cell has motif candidates; try `somsweep export cells`")
    return [name for name in measures(cube) if "candidate" in cube[name].dims]


def _with_factor_names(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Name each row's factor, and drop the rows that only pad a dataset with fewer of them."""
    if "factor" not in frame or "factor_name" not in cube:
        return frame
    names = (
        cube["factor_name"]
        .to_series()
        .reindex(pd.MultiIndex.from_frame(frame[["dataset", "factor"]]))
    )
    frame.insert(frame.columns.get_loc("factor") + 1, "factor_name", names.to_numpy())
    return frame[(frame["factor_name"] != "") | (frame["factor"] == frame["factor"].min())]


def _candidates(cube: xr.Dataset) -> pd.DataFrame:
    frames = {}
    for method, cells in cells_by_method(cube, _candidate_variables(cube)).items():
        frame = as_frame(cells, [*cell_axes(cube), "candidate", "factor"])
        found = (frame["status"] == Status.DONE) & frame["sites"].notna()
        frames[method] = frame[found].drop(columns=["status", "refused"])
    return _with_factor_names(cube, _joined(cube, frames))


def _pooled(cube: xr.Dataset, pick: str | None, candidates: int | None) -> pd.DataFrame:
    names = _candidate_variables(cube)
    picks = [pick] if pick else PICKS[: 1 + ("f_measure" in cube)]
    frames = []
    for own in picks:
        pooled = {name: Runs.of(cube, name, own, candidates=candidates) for name in names}
        by_method = {}
        for method, counted in pooled["sites"].methods.items():
            values = xr.Dataset(
                {name: runs.methods[method]["value"] for name, runs in pooled.items()}
            )
            values = values.merge(counted.drop_vars("value").astype(int))
            by_method[method] = planned_rows(as_frame(values, values.dims))
        frame = _joined(cube, by_method)
        frame.insert(frame.columns.get_loc(names[0]), "pick", own)
        frames.append(frame)
    return _with_factor_names(cube, pd.concat(frames, ignore_index=True))


def _picked(cube: xr.Dataset, pick: str, candidates: int | None) -> dict[str, np.ndarray]:
    """For each method, its runs' chosen candidates, as `_candidate_codes`."""
    codes = _candidate_codes(cube["site_offset"].where(cube["site_count"] > 0), cube["candidate"])
    runs = Runs.of(cube.assign({"its code": codes}), "its code", pick, candidates=candidates)
    return {method: own["value"].values.ravel() for method, own in runs.methods.items()}


def _candidate_codes(offset: Any, candidate: Any) -> Any:
    """A number that tells a candidate from every other in the cube."""
    return offset + candidate / 2**16


def _table(cube: xr.Dataset, table: str, pick: str | None, candidates: int | None) -> pd.DataFrame:
    where = [f"{table}_offset", f"{table}_count"]

    def labelled(cells: xr.Dataset) -> pd.DataFrame:
        rows = table_rows(cube, cells, table)
        leading = [name for name in ("candidate", "id", "sequence", "start", "end") if name in rows]
        rows = rows[leading + [name for name in rows if name not in leading]]
        labels = as_frame(cells[where], cells[where[0]].dims).iloc[rows.index]
        return pd.concat([labels.drop(columns=where[1]), rows], axis=1)

    if "algorithm" not in cube[where[0]].dims:
        frame = labelled(cube[where].reset_coords(drop=True))
    else:
        frames = {method: labelled(own) for method, own in cells_by_method(cube, where).items()}
        if pick and table in ("site", "matrix") and has_results(cube, "motifs"):
            for method, chosen in _picked(cube, pick, candidates).items():
                own = frames[method]
                frames[method] = own[_candidate_codes(own[where[0]], own["candidate"]).isin(chosen)]
        frame = _joined(cube, frames)
    if table in ("site", "key") and methods_solving(cube, "motifs"):
        first = frame["dataset"].map(cube["input_offset"].to_series()).to_numpy(int)
        frame["sequence"] = cube["input_id"].values[first + frame["sequence"].to_numpy()]
        frame["strand"] = _STRANDS[frame["strand"]]
    if table == "item" and methods_solving(cube, "families"):
        # A cell's items are its dataset's, in order.
        first = frame["dataset"].map(cube["member_offset"].to_series()).to_numpy(int)
        cell = [axis for axis in cell_axes(cube) if axis in frame]
        row = first + frame.groupby(cell, dropna=False).cumcount().to_numpy()
        frame = frame.assign(
            id=cube["member_id"].values[row], label=cube["member_label"].values[row]
        )
    return frame.drop(columns=where[0])


def export(
    cube: Source,
    what: str = "cells",
    *,
    sel: Selection | None = None,
    pick: str | None = None,
    candidates: int | None = None,
) -> pd.DataFrame:
    """``cells``, ``candidates``, ``pooled`` runs, ``sites``, or any other table of the cube.

    ``pooled`` has both picks unless ``pick`` names one; ``sites`` then has that pick's sites alone.
    """
    cube = select(cube, sel)
    renamed = {"site": "sites"} if methods_solving(cube, "motifs") else {}
    tables = {renamed.get(table, table): table for table in tables_of(cube)}
    if what == "cells":
        frame = _cells(cube)
    elif what == "candidates":
        frame = _candidates(cube)
    elif what == "pooled":
        frame = _pooled(cube, pick, candidates)
    elif what in tables:
        frame = _table(cube, tables[what], pick, candidates)
    else:
        of_motifs = ["candidates", "pooled"] if has_results(cube, "motifs") else []
        choices = ["cells", *tables, *of_motifs]
        raise InputError(f"this sweep has no {what!r} to export; {suggest(what, choices)}")
    return frame.reset_index(drop=True)
