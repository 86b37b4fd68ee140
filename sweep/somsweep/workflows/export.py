"""A cube as tidy frames: a row per observation, and each computed cell in them once."""

import logging
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import (
    Source,
    as_frame,
    blocks_of,
    cells_by_method,
    has_results,
    is_planned,
    lazy_cells_by_method,
    methods_solving,
    select,
    tables_of,
)
from somsweep.analysis.metrics import measures
from somsweep.analysis.parameters import conditions_of
from somsweep.analysis.runs import PICKS, Runs
from somsweep.engine.cube import cell_axes, table_rows
from somsweep.engine.packing import Status
from somsweep.engine.plan import CELL_VARIABLES
from somsweep.engine.selection import Selection
from somsweep.engine.variables import GAP_VALUE
from somsweep.render.wording import listing
from somsweep.workflows.tables.counts import planned_rows

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 200_000
_STRANDS = np.array([".", "+", "-"], object)


def _joined(cube: xr.Dataset, frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The methods' rows under one header, with a blank where a method lacks an axis."""
    exact = {"i": "Int64", "b": "boolean"}  # A blank would turn these labels into floats.
    kinds = {a: exact[cube[a].dtype.kind] for a in cell_axes(cube) if cube[a].dtype.kind in exact}
    frame = pd.concat(
        [
            rows.assign(algorithm=method).astype({a: kinds[a] for a in kinds if a in rows})
            for method, rows in frames.items()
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
    frame = _as_passed(cube, frame)
    return frame[first + [column for column in frame if column not in first]]


def _as_passed(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Blank a conditional parameter where it was not passed, and drop the repeats of that cell."""
    for name, conditions in conditions_of(cube).items():
        if name in frame and conditions.keys() <= set(frame):
            given = [frame[other].isin(values) for other, values in conditions.items()]
            passed = np.all(given, axis=0) | frame[name].isna()
            once = passed | frame[name].isin(cube[name].values[:1]) | (name not in cube.dims)
            frame = frame.assign(**{name: frame[name].where(passed)})[once]
    return frame


def _cells(cube: xr.Dataset) -> pd.DataFrame:
    axes = set(cell_axes(cube))
    bookkeeping = {f"{table}_{part}" for table in tables_of(cube) for part in ("offset", "count")}
    names = [str(n) for n, v in cube.items() if axes <= set(v.dims) and n not in bookkeeping]
    names.sort(key=lambda name: (name not in CELL_VARIABLES, name))
    if arrays := [name for name in names if cube[name].ndim > len(axes)]:
        command = "export candidates" if has_results(cube, "motifs") else "export NAME"
        logger.info(
            "%s: several values per cell, so see `somsweep %s`", listing(arrays, 10), command
        )
    frames = {
        method: as_frame(cells, cells.dims)[is_planned(cells).values.ravel()]
        for method, cells in cells_by_method(cube, [n for n in names if n not in arrays]).items()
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
    for chosen in picks:
        pooled = {
            name: Runs.of(cube, name, chosen, candidates=candidates, every_repeat=True)
            for name in names
        }
        by_method = {}
        for method, counted in pooled["sites"].methods.items():
            values = xr.Dataset(
                {name: runs.methods[method]["value"] for name, runs in pooled.items()}
            )
            values = values.merge(counted.drop_vars(["value", "failed"]).astype(int))
            by_method[method] = planned_rows(as_frame(values, values.dims))
        frame = _joined(cube, by_method)
        frame.insert(frame.columns.get_loc(names[0]), "pick", chosen)
        frames.append(frame)
    return _with_factor_names(cube, pd.concat(frames, ignore_index=True))


def _picked(cube: xr.Dataset, pick: str, candidates: int | None) -> dict[str, np.ndarray]:
    """For each method, its runs' chosen candidates, as `_candidate_codes`."""
    codes = _candidate_codes(cube["site_offset"].where(cube["site_count"] > 0), cube["candidate"])
    runs = Runs.of(
        cube.assign({"its code": codes}), "its code", pick, candidates=candidates, every_repeat=True
    )
    return {method: found["value"].values.ravel() for method, found in runs.methods.items()}


def _candidate_codes(offset: Any, candidate: Any) -> Any:
    """A number that tells a candidate from every other in the cube."""
    return offset + candidate / 2**16


def _table(
    cube: xr.Dataset, table: str, pick: str | None, candidates: int | None
) -> Iterator[pd.DataFrame]:
    offset, count = f"{table}_offset", f"{table}_count"
    of_motifs = bool(methods_solving(cube, "motifs"))
    by_cell = "algorithm" in cube[offset].dims
    if by_cell:
        owners = cells_by_method(cube, [offset, count])
    else:
        owners = {"": cube[[offset, count]].reset_coords(drop=True)}
    labels = {key: as_frame(at[[offset, count]], at[offset].dims) for key, at in owners.items()}
    taken = {name for name, at in cube.coords.items() if set(at.dims) <= set(cell_axes(cube))}
    picked = None
    if pick and table in ("site", "matrix") and has_results(cube, "motifs"):
        picked = _picked(cube, pick, candidates)

    def labelled(cells: pd.DataFrame) -> pd.DataFrame:
        rows = table_rows(cube, xr.Dataset(cells[[offset, count]]), table)
        leading = [name for name in ("candidate", "id", "sequence", "start", "end") if name in rows]
        rows = rows[leading + [name for name in rows if name not in leading]]
        rows = rows.rename(columns={name: f"{table}_{name}" for name in rows if name in taken})
        parts = cells.iloc[rows.index].drop(columns=count), rows
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    # Every block has the columns of all methods.
    empty = {method: labelled(cells[:0]) for method, cells in labels.items()}
    for method, cells in labels.items():
        for block in _blocks(cells[count].to_numpy()):
            frame = labelled(cells[block])
            if picked:
                frame = frame[
                    _candidate_codes(frame[offset], frame["candidate"]).isin(picked[method])
                ]
            frame = _joined(cube, empty | {method: frame}) if by_cell else frame
            if table in ("site", "key") and of_motifs:
                frame = _with_sequence_ids(cube, frame)
            if table == "item" and methods_solving(cube, "families"):
                frame = _with_members(cube, frame)
            yield frame.drop(columns=offset)


def _blocks(rows: np.ndarray) -> Iterator[slice]:
    """Runs of cells that have about as many rows together as are held at a time."""
    starts = np.flatnonzero(np.diff((np.cumsum(rows) - rows) // _ROWS_AT_A_TIME)) + 1
    return starmap(slice, pairwise([0, *starts.tolist(), len(rows)]))


def _with_sequence_ids(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    first = frame["dataset"].map(cube["input_offset"].to_series()).to_numpy(int)
    ids = cube["input_id"].values[first + frame["sequence"].to_numpy(int)]
    return frame.assign(sequence=ids, strand=_STRANDS[frame["strand"].to_numpy(int)])


def _with_members(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """A cell's items are its dataset's, in order."""
    first = frame["dataset"].map(cube["member_offset"].to_series()).to_numpy(int)
    cell = [axis for axis in cell_axes(cube) if axis in frame]
    row = first + frame.groupby(cell, dropna=False).cumcount().to_numpy()
    return frame.assign(id=cube["member_id"].values[row], label=cube["member_label"].values[row])


def _array(cube: xr.Dataset, name: str) -> Iterator[pd.DataFrame]:
    """A row for each value of a variable, with its labels, without those that only pad it."""
    inner = [axis for axis in cube[name].dims if axis not in cell_axes(cube)]
    room = max(1, _ROWS_AT_A_TIME // max(1, math.prod(cube.sizes[axis] for axis in inner)))
    beside = [str(n) for n, at in cube[name].coords.items() if n != name and at.ndim > 1]
    cube, names = cube.reset_coords([n for n in cube.coords if cube[n].ndim > 1]), [*beside, name]

    def labelled(cells: xr.Dataset) -> pd.DataFrame:
        frame = as_frame(cells[names], cells[name].dims)
        return frame[frame[name].notna() & (frame[name] != "")]

    methods = lazy_cells_by_method(cube, names)
    nothing = {inner[0]: slice(0)}
    empty = {method: labelled(cells.isel(nothing)) for method, cells in methods.items()}
    for method, cells in methods.items():
        for block in blocks_of(cells["status"].sizes, room):
            yield _joined(cube, empty | {method: labelled(cells.isel(block))})


def tidy_frames(
    cube: xr.Dataset, what: str, pick: str | None = None, candidates: int | None = None
) -> Iterator[pd.DataFrame]:
    """What `export` returns, in one or more parts with the same columns."""
    # Whole numbers that are too large for floats, and have gaps, get pandas's type for that.
    types = {
        variable.attrs.get("column", name): "Int64" if gap < 0 else "UInt64"
        for name, variable in cube.variables.items()
        if (gap := variable.attrs.get(GAP_VALUE)) is not None
    }
    for frame in _frames(cube, what, pick, candidates):
        yield frame.astype(
            {name: types[name] for name in types if name in frame and frame[name].dtype == object}
        )


def _frames(
    cube: xr.Dataset, what: str, pick: str | None, candidates: int | None
) -> Iterator[pd.DataFrame]:
    renamed = {"site": "sites"} if methods_solving(cube, "motifs") else {}
    tables = {renamed.get(table, table): table for table in tables_of(cube)}
    axes = set(cell_axes(cube))
    arrays = [str(name) for name, variable in cube.variables.items() if set(variable.dims) > axes]
    if what == "cells":
        return iter([_cells(cube)])
    if what in tables:
        return _table(cube, tables[what], pick, candidates)
    if what == "candidates" and (renamed or what not in arrays):
        return iter([_candidates(cube)])
    if what == "pooled" and (renamed or what not in arrays):
        return iter([_pooled(cube, pick, candidates)])
    if what in arrays:
        return _array(cube, what)
    of_motifs = ["candidates", "pooled"] if has_results(cube, "motifs") else []
    choices = ["cells", *tables, *of_motifs, *arrays]
    raise InputError(f"this sweep has no {what!r} to export; {suggest(what, choices)}")


def export(
    cube: Source,
    what: str = "cells",
    *,
    sel: Selection | None = None,
    pick: str | None = None,
    candidates: int | None = None,
) -> pd.DataFrame:
    """A sweep's results as a tidy frame, in which each computed cell stands once.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    what
        What a row stands for: ``"cells"``; for motif methods ``"candidates"``, ``"pooled"`` runs or
        ``"sites"``; or the name of any other table or array of the cube.
    sel
        Only these labels, as in ``{"seed": [0, 1]}``.
    pick
        ``"top"`` or ``"best"``. ``pooled`` has both picks unless this names one; ``sites`` then
        has that pick's sites alone.
    candidates
        How many of the pooled candidates ``best`` sees. By default, as many as a cell holds.

    Returns
    -------
    pandas.DataFrame
        The axes' labels, blank where a method lacks an axis, and then the results.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> cube = somsweep.run({"axes": {"algorithm": [double], "n": [1, 2]}}, "out", workers=0)
    >>> somsweep.export(cube)[["n", "status", "twice"]]
       n status  twice
    0  1   done    2.0
    1  2   done    4.0
    """
    return pd.concat(tidy_frames(select(cube, sel), what, pick, candidates), ignore_index=True)
