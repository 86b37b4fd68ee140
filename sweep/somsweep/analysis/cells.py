"""Getting at a cube's cells: a selection of them, and each computed one exactly once."""

import json
import re
from collections.abc import Iterable
from os import PathLike

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.parameters import parameters_of
from somsweep.engine.selection import Selection, axis_name, positions
from somsweep.engine.store import opening as results
from somsweep.engine.store.cube import cell_axes, methods_of
from somsweep.engine.store.packing import Status

# A cube, or the results folder that holds one.
Source = xr.Dataset | str | PathLike[str]


def tables_of(cube: xr.Dataset) -> list[str]:
    """The dimensions that hold the rows of tables, such as ``site``."""
    return [str(name) for name in cube.dims if f"{name}_offset" in cube]


def select(source: Source, sel: Selection | None = None) -> xr.Dataset:
    """The cube, narrowed to ``sel``, with labels on every dimension but those of its tables."""
    cube = source.compute() if isinstance(source, xr.Dataset) else results.open(source)
    if "status" not in cube or "methods" not in cube.attrs:
        raise InputError("this is not a sweep's cube; pass what somsweep.open returns")
    tables = tables_of(cube)
    for axis in ("algorithm", "dataset"):
        if (
            axis in cube.coords and axis not in cube.dims
        ):  # As after ``cube.sel(algorithm="read")``.
            flat = cube.drop_dims(tables)
            cube = cube.drop_vars(list(flat.variables)).merge(flat.expand_dims(axis))
    labels = {str(name): cube[name].values for name in cube.dims if name not in tables}
    cube = cube.assign_coords(
        {name: values for name, values in labels.items() if name not in cube.coords}
    )
    parameters: dict[str, dict[str, np.ndarray]] = {}
    for name, axis in parameters_of(cube).items():
        parameters.setdefault(axis, {})[name] = cube[name].values
    return cube.isel(positions(labels, sel or {}, parameters))


def checked_axes(names: str | Iterable[str], known: Iterable[object]) -> list[str]:
    """Axis names as the cube spells them, each once."""
    choices = list(map(str, known))
    axes = list(dict.fromkeys(map(axis_name, [names] if isinstance(names, str) else names)))
    for axis in axes:
        if axis not in choices:
            raise InputError(f"there is no axis {axis!r}; {suggest(axis, choices)}")
    return axes


def repeats_of(cube: xr.Dataset) -> str:
    """The axis along which a setting is run again. The cube need not have it."""
    return cube.attrs.get("repeats", "seed")


def unraced_repeats(cube: xr.Dataset) -> int | None:
    """How many repeats every setting got before a race dropped any, or None if none is dropped."""
    if (axis := repeats_of(cube)) not in cube.dims:
        return None
    dropped = cube["status"] == Status.DROPPED
    dropped = dropped.any([other for other in dropped.dims if other != axis]).values
    return int(dropped.argmax()) if dropped.any() else None


def varying_axes(cube: xr.Dataset) -> list[str]:
    return [axis for axis in cell_axes(cube) if cube.sizes[axis] > 1]


def is_planned(cells: xr.Dataset) -> xr.DataArray:
    """Where the spec asks for a cell. One that its method refused was still asked for."""
    return (cells["status"] != Status.NOT_APPLICABLE) | cells["refused"]


def cells_by_method(cube: xr.Dataset, variables: Iterable[str] = ()) -> dict[str, xr.Dataset]:
    """Each method's cells, over only the axes that it takes, so that none is there twice."""
    wanted = cube[list(dict.fromkeys(["status", "refused", *variables]))].reset_coords(drop=True)
    methods, by_method = methods_of(cube), {}
    for position, algorithm in enumerate(cube["algorithm"].values):
        cells = wanted.isel(algorithm=position, drop=True)
        for axis in cell_axes(cells):
            if axis not in methods[algorithm]["axes"]:
                cells = cells.isel({axis: is_planned(cells).argmax(axis)}).drop_vars(axis)
        by_method[algorithm] = cells.transpose(*cell_axes(cube), ..., missing_dims="ignore")
    return by_method


def as_frame(data: xr.Dataset, order: Iterable[object]) -> pd.DataFrame:
    """One row per combination of labels, with the dimensions in this ``order`` as first columns."""
    if dimensions := [name for name in order if name in data.dims]:
        return data.to_dataframe(dimensions).reset_index()
    return pd.DataFrame({name: [variable.item()] for name, variable in data.items()})


def width_note(labels: Iterable[object]) -> list[str]:
    """What to say if these labels of k come from `centre_k`."""
    centred = any(re.fullmatch(r"w([-+]\d+)?", str(label)) for label in labels)
    return ["w is the dataset's known width."] if centred else []


def k_follows_width(cube: xr.Dataset) -> bool:
    rule = json.loads(cube.attrs["spec"]).get("axes", {}).get("k")
    return isinstance(rule, dict) and "around_known_width" in rule


def centre_k(cube: xr.Dataset) -> xr.Dataset:
    """Where datasets have different k around their known widths w, relabel k as w-1, w, w+1, ..."""
    if not ({"dataset", "k"} <= set(cube.dims) and k_follows_width(cube)):
        return cube
    widths = cube["known_width"].astype(int)
    offsets, planned = xr.broadcast(cube["k"] - widths, is_planned(cube))
    if widths.min() == widths.max() or not planned.any():
        return cube
    # A method that takes no k is planned at every k, and so says nothing of the offsets in use.
    takes_k = [name for name in cube["algorithm"].values if "k" in methods_of(cube)[name]["axes"]]
    used = np.unique(offsets.values[(planned & cube["algorithm"].isin(takes_k)).values])
    if not used.size:
        return cube
    wanted = (widths + xr.DataArray(used, dims="k offset")).reset_coords(drop=True)
    places = cube.indexes["k"].get_indexer(wanted.values.ravel()).reshape(wanted.shape)
    place = wanted.copy(data=places)
    centred = cube.drop_vars("k").isel(k=place)
    centred["status"] = centred["status"].where(place >= 0, int(Status.NOT_APPLICABLE))
    centred["refused"] = centred["refused"] & (place >= 0)
    labels = np.array([f"w{offset:+}" if offset else "w" for offset in used], object)
    return (
        centred.rename({"k offset": "k"}).assign_coords(k=labels).transpose(*cell_axes(cube), ...)
    )
