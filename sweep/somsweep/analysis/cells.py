"""Getting at a cube's cells: a selection of them, and each computed one exactly once."""

import json
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.parameters import parameters_of
from somsweep.engine import cube as results
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.grids import fitted
from somsweep.engine.packing import Status
from somsweep.engine.selection import Selection, axis_name, positions

# A cube, or the results folder that holds one.
Source = xr.Dataset | str | PathLike[str]
Axes = str | Iterable[str]

# How many of a variable's values are held at a time, where they are too many to hold at once.
BLOCK_VALUES = 4_000_000
_GLANCE_VALUES = 100_000  # The same, where the first block usually settles the matter.


def tables_of(cube: xr.Dataset) -> list[str]:
    """The dimensions that hold the rows of tables, such as ``site``."""
    return [str(name) for name in cube.dims if f"{name}_offset" in cube]


def select(source: Source, sel: Selection | None = None) -> xr.Dataset:
    """The cube, narrowed to ``sel``, with labels on every dimension but those of its tables."""
    cube = source if isinstance(source, xr.Dataset) else results.open(source)
    if "status" not in cube or "methods" not in cube.attrs:
        raise InputError("this is not a sweep's cube; pass what somsweep.open returns")
    # Dask's arrays, as `xarray.open_zarr` gives, lack some of numpy's methods. Large ones are only
    # ever read through `cells_by_method` and `table_rows`.
    cube = read_if_small(cube, [name for name, each in cube.variables.items() if each.chunks])
    tables = tables_of(cube)
    for axis in ("algorithm", "dataset"):  # It is no dimension after cube.sel(algorithm="read").
        if axis in cube.coords and axis not in cube.dims:
            cube = _with_axis(cube, axis, tables)
    dims = [str(name) for name in cube.dims if name not in tables]
    cube = cube.assign_coords(
        {d: pd.RangeIndex(cube.sizes[d]) for d in dims if d not in cube.coords}
    )
    labels = {name: cube.indexes[name] for name in dims}
    parameters: dict[str, dict[str, np.ndarray]] = {}
    for name, axis in parameters_of(cube).items():
        parameters.setdefault(axis, {})[name] = cube[name].values
    return cube.isel(positions(labels, sel or {}, parameters))


def read_if_small(cube: xr.Dataset, names: Collection[Hashable]) -> xr.Dataset:
    """The cube, with those of these variables in memory that fit in one block."""
    small = [name for name in cube.data_vars if name in names and cube[name].size <= BLOCK_VALUES]
    return cube.assign({name: cube.variables[name].compute() for name in small})


def _with_axis(cube: xr.Dataset, axis: str, tables: list[str]) -> xr.Dataset:
    """Restore an axis of which one label was selected, without reading a large variable."""
    flat = cube.drop_dims(tables)
    large = {name: flat[name].chunk("auto") for name in flat if flat[name].size > BLOCK_VALUES}
    return cube.drop_vars(list(flat.variables)).merge(flat.assign(large).expand_dims(axis))


def checked_axes(names: Axes, known: Iterable[object]) -> list[str]:
    """Axis names as the cube spells them, each once."""
    choices = list(map(str, known))
    written = [names] if isinstance(names, str) else names
    axes = list(dict.fromkeys(axis_name(name, choices) for name in written))
    for axis in axes:
        if axis not in choices:
            raise InputError(f"there is no axis {axis!r}; {suggest(axis, choices)}")
    return axes


def repeats_of(cube: xr.Dataset) -> str:
    """The axis along which a setting is run again. The cube need not have it."""
    return cube.attrs.get("repeats", "seed")


def race_options(cube: xr.Dataset) -> dict[str, Any]:
    """The ``metric``, ``over``, ``mean`` and ``tolerance`` of the latest run, if it was a race."""
    return json.loads(cube.attrs.get("race_options", "{}"))


def problems_axis(cube: xr.Dataset) -> str | None:
    """The axis whose labels are problems to solve, not choices, if there is one.

    It is the attribute ``problems``, or else the axis that a race was over, or else ``dataset``.
    """
    axes = (cube.attrs.get("problems"), race_options(cube).get("over"), "dataset")
    return next((axis for axis in axes if axis in cube.dims), None)


def unraced_repeats(cube: xr.Dataset) -> int | None:
    """How many repeats every setting got before a race dropped any, or None if none is dropped."""
    if (axis := repeats_of(cube)) not in cube.dims or "race" not in cube.attrs:
        return None
    dropped = cube["status"] == Status.DROPPED
    repeats = np.flatnonzero(dropped.any([other for other in dropped.dims if other != axis]))
    return int(repeats[0]) if len(repeats) else None


def varying_axes(cube: xr.Dataset) -> list[str]:
    return [axis for axis in cell_axes(cube) if cube.sizes[axis] > 1]


def is_planned(cells: xr.Dataset) -> xr.DataArray:
    """Where the spec asks for a cell, including the cells that a method refused."""
    return (cells["status"] != Status.NOT_APPLICABLE) | cells["refused"]


def cells_by_method(cube: xr.Dataset, variables: Iterable[str] = ()) -> dict[str, xr.Dataset]:
    """Each method's cells, over only the axes that it takes, so that no cell is repeated."""
    return {name: cells.compute() for name, cells in lazy_cells_by_method(cube, variables).items()}


def lazy_cells_by_method(cube: xr.Dataset, variables: Iterable[str] = ()) -> dict[str, xr.Dataset]:
    """`cells_by_method`, with the ``variables`` still on the disk, to be read a block at a time."""
    wanted = cube[list(dict.fromkeys(["status", "refused", *variables]))].reset_coords(drop=True)
    methods, by_method = methods_of(cube), {}
    for position, algorithm in enumerate(cube["algorithm"].values):
        cells = wanted.isel(algorithm=position, drop=True)
        lacked = [axis for axis in cell_axes(cells) if axis not in methods[algorithm]["axes"]]
        if cells["status"].size > BLOCK_VALUES:  # Other methods' axes may multiply it past reading.
            uneven = json.loads(cube.attrs.get("excluded_along", json.dumps(lacked)))
            cells = cells.isel({axis: 0 for axis in lacked if axis not in uneven}, drop=True)
        cells = cells.assign(cells[["status", "refused"]].compute().data_vars.variables)
        for axis in lacked:
            if axis in cells.dims:
                cells = _at_first_planned(cells, axis)
        if tuple(cells.dims)[: cells["status"].ndim] != cell_axes(cells):
            cells = cells.transpose(*cell_axes(cube), ..., missing_dims="ignore")
        by_method[algorithm] = cells
    return by_method


def _at_first_planned(cells: xr.Dataset, axis: str) -> xr.Dataset:
    planned = is_planned(cells)
    first = planned.argmax(axis)
    used = np.unique(first.values[planned.any(axis).values])
    if len(used) <= 1:
        return cells.isel({axis: used.sum()}, drop=True)
    among = first.copy(data=np.searchsorted(used, first.values))
    return cells.isel({axis: used}).compute().isel({axis: among}).drop_vars(axis)


def measures(cube: xr.Dataset) -> list[str]:
    """The variables that hold numbers for each cell."""
    axes = cube.variables["status"].ndim
    # Single numbers are all floats, which tells them from the status and from tables' offsets.
    return sorted(
        str(name)
        for name, variable in cube.data_vars.variables.items()
        if "algorithm" in variable.dims
        and variable.dtype.kind in ("biuf" if variable.ndim > axes else "f")
    )


def inner_dims(cube: xr.Dataset, variable: str) -> list[str]:
    """The dimensions that a result has within one cell, such as ``epoch``."""
    return [str(dim) for dim in cube[variable].dims if dim not in cell_axes(cube)]


def is_large(cube: xr.Dataset, variable: str) -> bool:
    """Whether it is an array in each cell, and these together are too large to read at once."""
    inner = [cube.sizes[dim] for dim in inner_dims(cube, variable) if dim != "candidate"]
    methods = methods_of(cube)
    cells = sum(
        math.prod(cube.sizes.get(axis, 1) for axis in methods[name]["axes"])
        for name in cube["algorithm"].values
    )
    return bool(inner) and cells * math.prod(inner) > BLOCK_VALUES


def blocks_of(sizes: Mapping[Hashable, int], room: int) -> Iterator[dict[Hashable, slice]]:
    """Indexers that cover an array in order, with at most ``room`` of its items in each."""
    shape = list(sizes.values())
    along = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, fitted(shape, room), strict=True)
    )
    return (dict(zip(sizes, block, strict=True)) for block in product(*along))


def has_value(cube: xr.Dataset, variable: str) -> bool:
    """Whether any cell has a number for it. Reading stops at the first that does."""
    return any(
        cells[variable].isel(block).notnull().any()
        for cells in lazy_cells_by_method(cube, [variable]).values()
        for block in blocks_of(cells[variable].sizes, _GLANCE_VALUES)
    )


def any_done(cube: xr.Dataset) -> bool:
    """Whether any cell of a cube, or of a selection from one, has finished."""
    if cube["status"].size <= BLOCK_VALUES or "algorithm" not in cube.dims:
        return bool((cube["status"].values == Status.DONE).any())
    return any(map(any_done, cells_by_method(cube).values()))


def methods_solving(cube: xr.Dataset, problem: str) -> list[str]:
    """Those of the cube's methods, or of a single cell's, that solve this problem.

    A variable's name says nothing of this: a plain method is free to return a table named ``site``.
    """
    declared = methods_of(cube)
    names = np.atleast_1d(cube["algorithm"].values).tolist()
    return [name for name in names if declared[name]["problem"] == problem]


def has_results(cube: xr.Dataset, problem: str) -> bool:
    """Whether a method of this problem has finished a cell, so that its variables exist."""
    if not (names := methods_solving(cube, problem)):
        return False
    cells = cube[["status", "refused"]]
    return any_done(cells.sel(algorithm=names) if "algorithm" in cube.dims else cells)


def as_frame(data: xr.Dataset, order: Iterable[object]) -> pd.DataFrame:
    """One row per combination of labels, with the dimensions in this ``order`` as first columns."""
    if dimensions := [name for name in order if name in data.dims]:
        return data.to_dataframe(dimensions).reset_index()
    return pd.DataFrame({name: [variable.item()] for name, variable in data.items()})


def k_follows_width(cube: xr.Dataset) -> bool:
    rule = json.loads(cube.attrs["spec"]).get("axes", {}).get("k")
    return isinstance(rule, dict) and "around_known_width" in rule


def centre_k(cube: xr.Dataset) -> xr.Dataset:
    """Where datasets have different k around their known widths w, relabel k as w-1, w, w+1, ..."""
    if not ({"dataset", "k"} <= set(cube.dims) and k_follows_width(cube)):
        return cube
    widths = cube["known_width"].astype(int)
    offsets, planned = xr.broadcast(cube["k"] - widths, is_planned(cube))
    # A method that takes no k is planned at every k, and so says nothing of the offsets in use.
    takes_k = [name for name in cube["algorithm"].values if "k" in methods_of(cube)[name]["axes"]]
    used = np.unique(offsets.values[(planned & cube["algorithm"].isin(takes_k)).values])
    if widths.min() == widths.max() or not used.size:
        return cube
    wanted = (widths + xr.DataArray(used, dims="k offset")).reset_coords(drop=True)
    places = cube.indexes["k"].get_indexer(wanted.values.ravel()).reshape(wanted.shape)
    place = wanted.copy(data=places)
    centred = cube.drop_vars("k").isel(k=place)
    centred["status"] = centred["status"].where(place >= 0, int(Status.NOT_APPLICABLE))
    centred["refused"] = centred["refused"] & (place >= 0)
    labels = np.array([f"w{offset:+}" if offset else "w" for offset in used], object)
    centred = centred.rename({"k offset": "k"}).assign_coords(k=labels)
    return centred.transpose(*cell_axes(cube), ...)
