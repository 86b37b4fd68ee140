"""Writing results as files for other tools: CSV, Parquet and NetCDF, a part at a time."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import Source, blocks_of, select
from somsweep.engine.grids import fitted
from somsweep.engine.names import portable_names, renaming
from somsweep.engine.selection import Selection
from somsweep.engine.variables import GAP_VALUE
from somsweep.engine.zarr_writer import time_attributes
from somsweep.outputs import writing_output
from somsweep.render.table_formats import SEPARATORS, format_delimited
from somsweep.workflows.export import tidy_frames

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".nc": "netcdf"}
_PACKAGES = {"parquet": ["pyarrow"], "netcdf": ["h5netcdf", "h5py"]}
_NETCDF_CHUNK_BYTES = 4 << 20
_MOST_NETCDF_PLACES = 1_000_000_000


def export_file(
    cube: Source,
    path: str | PathLike[str],
    what: str | None = None,
    *,
    format: str | None = None,
    sel: Selection | None = None,
    pick: str | None = None,
    candidates: int | None = None,
) -> Path:
    """Write a sweep's results to a file, without holding them all in memory.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    path
        The file. One that somsweep did not write is never replaced.
    what
        For the formats that hold one table, as in `somsweep.export`; by default ``"cells"``.
        NetCDF holds the whole cube, which may be asked for as ``"cube"``.
    format
        ``"csv"``, ``"tsv"``, ``"parquet"`` or ``"netcdf"``. By default the file's suffix says:
        ``.csv``, ``.tsv``, ``.parquet`` or ``.nc``. The last two need ``somsweep[export]``.
    sel, pick, candidates
        As in `somsweep.export`.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> cube = somsweep.run({"axes": {"algorithm": [double], "n": [1, 2]}}, "out", workers=0)
    >>> somsweep.export_file(cube, "cells.csv").read_text().splitlines()[0]
    'algorithm,n,status,reason,seconds,twice'
    """
    path = Path(path).expanduser()
    format = format or _FORMATS.get(path.suffix.lower())
    if format is None:
        raise InputError(f"{path}: give a format, or end the name in {', '.join(_FORMATS)}")
    if format not in _FORMATS.values():
        raise InputError(f"format = {format!r}: {suggest(format, _FORMATS.values())}")
    if not all(map(find_spec, _PACKAGES.get(format, []))):
        raise InputError(f"writing {format} needs more packages: pip install 'somsweep[export]'")
    if what not in (None, "cube") if format == "netcdf" else what == "cube":
        raise InputError("NetCDF holds the whole `cube`, and the other formats one table of it")
    cube = select(cube, sel)
    with writing_output(path) as partial:
        if format == "netcdf":
            _write_netcdf(cube, partial)
            return path
        frames = tidy_frames(cube, what or "cells", pick, candidates)
        if format == "parquet":
            _write_parquet(frames, partial)
        else:
            with partial.open("w", encoding="utf-8", newline="") as file:
                file.writelines(delimited(frames, format))
    return path


def delimited(frames: Iterator[pd.DataFrame], format: str) -> Iterator[str]:
    """The parts of a table as CSV or TSV, under one header."""
    for number, frame in enumerate(frames):
        yield format_delimited(frame, SEPARATORS[format], header=not number)


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def as_table(frame: pd.DataFrame, schema: Any = None) -> Any:
        for name in [name for name in frame if frame[name].dtype.kind == "c"]:  # Parquet has none.
            numbers = frame[name].to_numpy()
            parts = {f"{name}/real": numbers.real, f"{name}/imag": numbers.imag}
            frame = frame.drop(columns=name).assign(**parts)
        # Text that is all blank in the first part would be of no type.
        texts = {name: "string" for name in frame if frame[name].dtype.kind == "O"}
        return pa.Table.from_pandas(frame.astype(texts), schema, preserve_index=False)

    first = as_table(next(frames))
    with ParquetWriter(path, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(as_table(frame, first.schema))


def _write_netcdf(cube: xr.Dataset, path: Path) -> None:
    import h5netcdf

    if cube["status"].size > _MOST_NETCDF_PLACES:
        raise InputError(
            f"the methods' axes together span {cube['status'].size:,} places, and the limit for "
            f"NetCDF is {_MOST_NETCDF_PLACES:,}; Parquet holds each cell only once"
        )
    names = portable_names(map(str, [*cube.coords, *cube.dims, *cube.data_vars]))
    cube = cube.rename({name: stored for name, stored in names.items() if stored != name})
    with h5netcdf.File(path, "w") as file:
        file.attrs.update(cube.attrs | renaming(names))
        file.dimensions = dict(cube.sizes)
        for name in cube.variables:
            _write_netcdf_variable(file, cube, str(name))


def _write_netcdf_variable(file: Any, cube: xr.Dataset, name: str) -> None:
    import h5py

    variable, gap = cube.variables[name], cube[name].attrs.get(GAP_VALUE)
    # NetCDF has no flags, half floats or times. xarray restores them from the attributes.
    stand_ins = {"bool": "i1", "float16": "f4", "datetime64[ns]": "i8", "timedelta64[ns]": "i8"}
    dtype = np.dtype(stand_ins.get(variable.dtype.name, variable.dtype))
    dtype = dtype if gap is None else np.min_scalar_type(gap)
    is_text, room = dtype.kind in "OTU", _NETCDF_CHUNK_BYTES // dtype.itemsize
    options: dict[str, Any] = {"fillvalue": np.nan} if dtype.kind == "f" else {}
    if variable.ndim and variable.size and not is_text:
        options |= {"chunks": fitted(variable.shape, room), "compression": "gzip"}
        options |= {"compression_opts": 1, "shuffle": True}
    stored_type = h5py.string_dtype() if is_text else dtype
    stored = file.create_variable(name, variable.dims, stored_type, **options)
    stored.attrs.update(_netcdf_attributes(cube, name))
    for block in blocks_of(variable.sizes, room):
        values = variable.isel(block).values
        if gap is not None:
            values = np.where(pd.isna(values), np.array(gap, object), values)
        if is_text and any("\0" in text for text in values.flat):
            raise InputError(f"NetCDF has no text with a NUL character, as in {name}; try Parquet")
        if "fillvalue" not in options or not np.isnan(values).all():
            stored[tuple(block.values())] = values.astype(object if is_text else dtype)


def _netcdf_attributes(cube: xr.Dataset, name: str) -> dict[str, Any]:
    """Those that NetCDF has no type for are JSON text."""
    keys = portable_names(cube[name].attrs)
    attributes = {
        keys[key]: value if _suits_netcdf(value) else json.dumps(value)
        for key, value in cube[name].attrs.items()
    } | time_attributes(cube[name].dtype)
    if cube[name].dtype == bool:
        attributes["dtype"] = "bool"
    if name == "status":
        attributes["flag_values"] = np.array(attributes["flag_values"], cube[name].dtype)
    beside = [str(other) for other in cube[name].coords if other not in cube.dims]
    return attributes | (
        {"coordinates": " ".join(beside)} if beside and name in cube.data_vars else {}
    )


def _suits_netcdf(attribute: Any) -> bool:
    items = attribute if isinstance(attribute, list) else [attribute]
    is_text = isinstance(attribute, str) and "\0" not in attribute
    return is_text or set(map(type, items)) in ({int}, {float})
