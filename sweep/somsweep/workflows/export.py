"""A cube as tidy frames: a row per observation, and each computed cell in them once."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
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
    inner_dims,
    lazy_cells_by_method,
    measures,
    methods_solving,
    select,
    tables_of,
)
from somsweep.analysis.parameters import conditions_of
from somsweep.analysis.runs import PICKS, Runs
from somsweep.engine.cube import cell_axes, table_rows
from somsweep.engine.packing import Status
from somsweep.engine.plan import CELL_VARIABLES
from somsweep.engine.selection import Selection
from somsweep.engine.variables import GAP_VALUE
from somsweep.render.wording import listing
from somsweep.workflows.tables.parts import planned_rows

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 200_000
_STRANDS = np.array([".", "+", "-"], object)

Frames = Iterable[pd.DataFrame]  # The parts of one table.


def _by_method(
    cube: xr.Dataset, methods: Mapping[str, xr.Dataset], rows_of: Callable[[xr.Dataset], Frames]
) -> Frames:
    """The rows of each method's cells under one header, with a blank where it lacks an axis."""
    taken = {"algorithm", *(axis for cells in methods.values() for axis in cells.dims)}
    coordinates = [
        coordinate.to_series()
        for axis in cell_axes(cube)
        for coordinate in {axis: cube[axis], **cube.coords}.values()
        if axis in taken and coordinate.dims == (axis,)
    ]
    for method, cells in methods.items():
        for rows in rows_of(cells):
            rows = rows.assign(algorithm=method).reset_index(drop=True)
            labels = {each.name: _labels_of(rows, each) for each in coordinates}
            rows = rows.assign(**labels)[[*labels, *(name for name in rows if name not in labels)]]
            yield _as_passed(cube, rows)


def _labels_of(rows: pd.DataFrame, coordinate: pd.Series) -> pd.Series:
    """In a type that has room for blanks, which would turn whole numbers and flags into floats."""
    labels = coordinate.convert_dtypes() if coordinate.dtype.kind in "iub" else coordinate
    if (axis := labels.index.name) not in rows:
        return pd.Series(dtype=labels.dtype)
    return rows[axis].astype(labels.dtype) if axis == labels.name else rows[axis].map(labels)


def _as_passed(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Blank a conditional parameter where it was not passed, and drop the repeats of that cell."""
    for name, conditions in conditions_of(cube).items():
        if name in frame and conditions.keys() <= set(frame):
            given = [frame[other].isin(values) for other, values in conditions.items()]
            passed = np.all(given, axis=0) | frame[name].isna()
            once = passed | frame[name].isin(cube[name].values[:1]) | (name not in cube.dims)
            frame = frame.assign(**{name: frame[name].where(passed)})[once]
    return frame


def _variables(cube: xr.Dataset, names: list[str], inner: Sequence[Hashable] = ()) -> Frames:
    """A row for each planned cell, and within it for each place along the ``inner`` dimensions."""
    room = max(1, _ROWS_AT_A_TIME // max(1, math.prod(cube.sizes[axis] for axis in inner)))

    def rows_of(cells: xr.Dataset) -> Frames:
        for block in blocks_of(cells["status"].sizes, room):
            rows = as_frame(cells.isel(block), [*cell_axes(cube), *inner])
            yield rows[(rows["status"] != Status.NOT_APPLICABLE) | rows["refused"]]

    return _by_method(cube, lazy_cells_by_method(cube, names), rows_of)


def _cells(cube: xr.Dataset) -> Frames:
    axes = set(cell_axes(cube))
    bookkeeping = {f"{table}_{part}" for table in tables_of(cube) for part in ("offset", "count")}
    names = [str(n) for n, v in cube.items() if axes <= set(v.dims) and n not in bookkeeping]
    names.sort(key=lambda name: (name not in CELL_VARIABLES, name))
    if arrays := [name for name in names if cube[name].ndim > len(axes)]:
        command = "export candidates" if has_results(cube, "motifs") else "export NAME"
        message = "%s: several values per cell, so see `somsweep %s`"
        logger.info(message, listing(arrays, 10), command)
    words = {int(status): status.name.lower() for status in Status}
    for rows in _variables(cube, [name for name in names if name not in arrays]):
        status = rows["status"].map(words).mask(rows["refused"], "refused")
        yield rows.assign(status=status).drop(columns="refused")


def _array(cube: xr.Dataset, name: str) -> Frames:
    """A row for each value of a variable, with its labels, without those that only pad it."""
    beside = [str(n) for n, at in cube[name].coords.items() if n != name and at.ndim > 1]
    cube = cube.reset_coords([n for n in cube.coords if cube[n].ndim > 1])
    for rows in _variables(cube, [*beside, name], inner_dims(cube, name)):
        yield rows[rows[name].notna() & (rows[name] != "")].drop(columns=["status", "refused"])


def _candidate_variables(cube: xr.Dataset) -> list[str]:
    if not has_results(cube, "motifs"):
        raise InputError("no finished cell has motif candidates; try `somsweep export cells`")
    return [name for name in measures(cube) if "candidate" in cube[name].dims]


def _with_factor_names(cube: xr.Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Name each row's factor, and drop the rows that only pad a dataset with fewer of them."""
    if "factor" not in frame or "factor_name" not in cube:
        return frame
    wanted = pd.MultiIndex.from_frame(frame[["dataset", "factor"]])
    names = cube["factor_name"].to_series().reindex(wanted)
    frame.insert(frame.columns.get_loc("factor") + 1, "factor_name", names.to_numpy())
    return frame[(frame["factor_name"] != "") | (frame["factor"] == cube["factor"].values.min())]


def _candidates(cube: xr.Dataset) -> Frames:
    names = _candidate_variables(cube)
    inner = [axis for axis in ("candidate", "factor") if axis in cube[names].dims]
    for rows in _variables(cube, names, inner):
        found = rows[(rows["status"] == Status.DONE) & rows["sites"].notna()]
        yield _with_factor_names(cube, found.drop(columns=["status", "refused"]))


def _pooled(cube: xr.Dataset, pick: str | None, candidates: int | None) -> Frames:
    names = _candidate_variables(cube)
    for chosen in [pick] if pick else PICKS[: 1 + ("f_measure" in cube)]:
        pooled = {
            name: Runs.of(cube, name, chosen, candidates=candidates, every_repeat=True)
            for name in names
        }
        by_method = {}
        for method, counted in pooled["sites"].methods.items():
            values = {name: runs.methods[method]["value"] for name, runs in pooled.items()}
            counts = counted.drop_vars(["value", "failed"]).astype(int)
            by_method[method] = xr.Dataset(values).merge(counts)
        for rows in _by_method(cube, by_method, lambda r: [planned_rows(as_frame(r, r.dims))]):
            rows.insert(rows.columns.get_loc(names[0]), "pick", chosen)
            yield _with_factor_names(cube, rows)


def _picked(cube: xr.Dataset, table: str, pick: str, candidates: int | None) -> np.ndarray:
    """All runs' chosen candidates, as `_candidate_codes`."""
    offsets = cube[f"{table}_offset"].where(cube[f"{table}_count"] > 0)
    codes = _candidate_codes(offsets, cube["candidate"])
    runs = Runs.of(
        cube.assign({"its code": codes}), "its code", pick, candidates=candidates, every_repeat=True
    )
    return np.concatenate([found["value"].values.ravel() for found in runs.methods.values()])


def _candidate_codes(offset: Any, candidate: Any) -> Any:
    """A number that tells a candidate from every other in the cube."""
    return offset + candidate / 2**16


def _table(cube: xr.Dataset, table: str, pick: str | None, candidates: int | None) -> Frames:
    offset, count = f"{table}_offset", f"{table}_count"
    taken = {name for name, at in cube.coords.items() if set(at.dims) <= set(cell_axes(cube))}
    is_picked = pick and table in ("site", "matrix") and has_results(cube, "motifs")
    picked = _picked(cube, table, pick, candidates) if pick and is_picked else None

    def rows_of(owners: xr.Dataset) -> Frames:
        labels = as_frame(owners[[offset, count]], owners[offset].dims)
        for block in _blocks(labels[count].to_numpy()):
            rows = table_rows(cube, xr.Dataset(labels[block][[offset, count]]), table)
            leading = [n for n in ("candidate", "id", "sequence", "start", "end") if n in rows]
            rows = rows[leading + [name for name in rows if name not in leading]]
            rows = rows.rename(columns={name: f"{table}_{name}" for name in rows if name in taken})
            rows = pd.concat([labels[block].iloc[rows.index].set_axis(rows.index), rows], axis=1)
            if picked is not None:
                rows = rows[_candidate_codes(rows[offset], rows["candidate"]).isin(picked)]
            yield rows.drop(columns=[offset, count])

    if "algorithm" in cube[offset].dims:
        frames = _by_method(cube, cells_by_method(cube, [offset, count]), rows_of)
    else:
        frames = rows_of(cube[[offset, count]].reset_coords(drop=True))
    if table in ("site", "key") and methods_solving(cube, "motifs"):
        return (_with_sequence_ids(cube, frame) for frame in frames)
    if table == "item" and methods_solving(cube, "families"):
        return (_with_members(cube, frame) for frame in frames)
    return frames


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
        yield frame.astype({n: types[n] for n in types if n in frame and frame[n].dtype == object})


def _frames(cube: xr.Dataset, what: str, pick: str | None, candidates: int | None) -> Frames:
    renamed = {"site": "sites"} if methods_solving(cube, "motifs") else {}
    tables = {renamed.get(table, table): table for table in tables_of(cube)}
    axes = set(cell_axes(cube))
    arrays = [str(name) for name, variable in cube.variables.items() if set(variable.dims) > axes]
    if what == "cells":
        return _cells(cube)
    if what in tables:
        return _table(cube, tables[what], pick, candidates)
    if what in ("candidates", "pooled") and (renamed or what not in arrays):
        return _candidates(cube) if what == "candidates" else _pooled(cube, pick, candidates)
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
