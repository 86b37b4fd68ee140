"""The cube as an xarray Dataset, from a log or from a cube.zarr, and ways to get at its parts."""

import copy
import json
from collections.abc import Collection
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from somcore.errors import InputError, suggest
from somsweep.engine.folder import Folder
from somsweep.engine.log import FORMAT_VERSION
from somsweep.engine.names import ORIGINAL_NAMES
from somsweep.engine.values import ranges
from somsweep.engine.variables import GAP_VALUE, Positions, Variable
from somsweep.engine.view import View
from somsweep.outputs import is_url

# A cube up to this size is read at once, so that printing it shows its values.
_SMALL_CUBE_BYTES = 1 << 20


def open(out: str | PathLike[str]) -> xr.Dataset:
    """The cube of a results folder, with every cell that has finished so far.

    It is read from the log, so it is right even if ``cube.zarr`` is old, damaged or gone, and no
    later run changes it. Values are read when they are used, so select before you compute.

    Parameters
    ----------
    out
        A results folder. Or a ``cube.zarr`` that was copied without its log, or the folder that
        holds one, as a path or as a URL that fsspec can open, such as ``s3://bucket/cube.zarr``.

    Returns
    -------
    xarray.Dataset
        A variable for each result, over the spec's axes and any dimensions of the result's own.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> _ = somsweep.run({"axes": {"algorithm": [double], "n": [1, 2]}}, "out", workers=0)
    >>> somsweep.open("out").twice.sel(n=2).item()
    4.0
    """
    if is_url(out):
        url = fspath(out).rstrip("/")
        return _stored(url if url.endswith(".zarr") else f"{url}/cube.zarr")
    folder = Folder(out)
    if folder.path.name == folder.cube.name:
        folder = Folder(folder.path.parent)
    if not folder.log.exists():
        for cube in (folder.cube, folder.path / "zarr.json"):
            if cube.exists():
                return _stored(fspath(cube if cube.is_dir() else folder.path))
    return as_dataset(View(*folder.read()))


def _stored(location: str) -> xr.Dataset:
    """A cube as it stands in a Zarr store, with the names that its methods gave."""
    try:
        cube = _loaded_if_small(xr.open_dataset(location, engine="zarr", zarr_format=3))
    except Exception as error:
        raise InputError(f"{location} cannot be read as a cube, and has no log: {error}") from None
    if cube.attrs.get("format_version", FORMAT_VERSION + 1) > FORMAT_VERSION:
        raise InputError(f"{location} is not a cube that this version of somsweep can read")
    for variable in cube.variables.values():
        if (gap := variable.attrs.get(GAP_VALUE)) is not None:
            variable.data = np.where(variable == gap, np.nan, variable.values.astype(object))
    return cube.rename(json.loads(cube.attrs.pop(ORIGINAL_NAMES, "{}")))


def as_dataset(view: View) -> xr.Dataset:
    cube = xr.open_dataset(view, engine=_Backend)  # type: ignore[arg-type]
    cube.encoding["source"] = fspath(view.history.log.path.parent)  # For advice that names it.
    return _loaded_if_small(cube)


def _loaded_if_small(cube: xr.Dataset) -> xr.Dataset:
    return cube.load() if cube.nbytes <= _SMALL_CUBE_BYTES else cube


class _Backend(BackendEntrypoint):
    def open_dataset(self, view: Any, *, drop_variables: Any = None) -> xr.Dataset:
        def lazy(variable: Variable) -> xr.Variable:
            if GAP_VALUE in variable.attrs:  # Among Python's whole numbers, a gap can be NaN.
                variable = copy.copy(variable)
                variable.dtype, variable.fill = np.dtype(object), np.nan
            data = indexing.LazilyIndexedArray(_LazyArray(variable))
            return xr.Variable(variable.dims, data, variable.attrs)

        return xr.Dataset(
            {name: lazy(variable) for name, variable in view.variables.items()},
            {name: (at.dims, at.values, at.attrs) for name, at in view.coordinates.items()},
            view.attrs,
        ).set_coords(view.side_coordinates)


class _LazyArray(BackendArray):
    def __init__(self, variable: Variable) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def __deepcopy__(self, memo: object) -> "_LazyArray":
        return self  # It never changes; xarray copies its values before anything is assigned.

    def _read(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        chosen = list(map(_positions, key, self.shape))
        shape = tuple(map(len, chosen))
        block = self._variable.read(chosen) if all(shape) else np.empty(shape, self.dtype)
        if block.shape != shape:
            block = np.broadcast_to(block, shape).copy()
        single = (axis for axis, part in enumerate(key) if isinstance(part, int | np.integer))
        return block.squeeze(tuple(single))


def _positions(key: int | slice | np.ndarray, size: int) -> Positions:
    if not isinstance(key, slice):
        return np.ravel(key) % size
    return range(size)[key] if key.step in (None, 1) else np.arange(*key.indices(size))


def cell_axes(cube: xr.Dataset) -> tuple[str, ...]:
    """The dimensions along which cells lie, as opposed to those of their results."""
    return tuple(map(str, cube["status"].dims))


def methods_of(cube: xr.Dataset) -> dict[str, dict[str, Any]]:
    """Per algorithm: its ``problem``, ``version``, fixed ``settings`` and the ``axes`` it takes."""
    return json.loads(cube.attrs["methods"])


def rows(cell: xr.Dataset, table: str) -> pd.DataFrame:
    """The rows of a table that belong to one cell or one dataset.

    Parameters
    ----------
    cell
        A cube in which one label of each axis is selected.
    table
        The table's name, such as ``"site"``.

    Returns
    -------
    pandas.DataFrame
        The rows and columns that the method returned. Only these are read from the disk.

    Examples
    --------
    >>> import somsweep
    >>> def squares(*, n):
    ...     return {"square": somsweep.Table({"of": range(n), "is": [i * i for i in range(n)]})}
    >>> cube = somsweep.run({"axes": {"algorithm": [squares], "n": [2, 3]}}, "out", workers=0)
    >>> somsweep.rows(cube.sel(n=3), "square")["is"].tolist()
    [0, 1, 4]
    """
    if f"{table}_offset" not in cell:
        tables = [str(name) for name in cell.dims if f"{name}_offset" in cell]
        raise InputError(f"there is no table {table!r}; {suggest(table, tables)}")
    if cell[f"{table}_offset"].size != 1:
        raise InputError(f"select one label of each of {cell[f'{table}_offset'].dims} first")
    return table_rows(cell, cell, table).reset_index(drop=True)


def table_rows(
    cube: xr.Dataset, cells: xr.Dataset, table: str, columns: Collection[str] | None = None
) -> pd.DataFrame:
    """The rows of a table that belong to these ``cells``, indexed by each cell's flat position."""
    offsets, counts = (cells[f"{table}_{part}"].values.ravel() for part in ("offset", "count"))
    wanted = ranges(offsets, counts)
    read = {}
    for name, variable in cube.variables.items():
        column = variable.attrs.get("column", str(name).removeprefix(f"{table}_"))
        if variable.dims == (table,) and (columns is None or column in columns):
            read[name if column in read else column] = variable[wanted].values
    return pd.DataFrame(read, np.repeat(np.arange(len(counts)), counts), copy=False)
