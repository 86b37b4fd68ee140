"""The cube as an xarray Dataset that reads from the log on demand, and ways to get at its parts."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from somcore.errors import InputError, suggest
from somsweep.engine.variables import Variable, ranges
from somsweep.engine.view import View
from somsweep.engine.xarray_internals import import_dask_only_when_used

# A cube up to this size is read at once, so that printing it shows its values.
_SMALL_CUBE_BYTES = 1 << 20

import_dask_only_when_used()


def as_dataset(view: View) -> xr.Dataset:
    return loaded_if_small(xr.open_dataset(view, engine=_Backend))  # type: ignore[arg-type]


def loaded_if_small(cube: xr.Dataset) -> xr.Dataset:
    return cube.load() if cube.nbytes <= _SMALL_CUBE_BYTES else cube


class _Backend(BackendEntrypoint):
    def open_dataset(self, view: Any, *, drop_variables: Any = None) -> xr.Dataset:
        def lazy(variable: Variable) -> xr.Variable:
            data = indexing.LazilyIndexedArray(_LazyArray(variable))
            return xr.Variable(variable.dims, data, variable.attrs)

        return xr.Dataset(
            {name: lazy(variable) for name, variable in view.variables.items()},
            {name: (at.dims, at.values, at.attrs) for name, at in view.coordinates.items()},
            view.attrs,
        )


class _LazyArray(BackendArray):
    def __init__(self, variable: Variable) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def __deepcopy__(self, memo: object) -> "_LazyArray":
        return self  # It never changes; xarray copies its values before anything is assigned.

    def _read(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        chosen = [
            range(size)[part] if isinstance(part, slice) else np.ravel(part) % size
            for part, size in zip(key, self.shape, strict=True)
        ]
        shape = tuple(map(len, chosen))
        block = self._variable.read(chosen) if all(shape) else np.empty(shape, self.dtype)
        if block.shape != shape:
            block = np.broadcast_to(block, shape).copy()
        single = (axis for axis, part in enumerate(key) if isinstance(part, int | np.integer))
        return block.squeeze(tuple(single))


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
