"""Parameters that are not dimensions of the cube, and parameters that are only sometimes passed."""

import json
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.packing import Status

_MOST_VALUES = 8  # A sampled number with more distinct values is grouped into ranges.
_RANGES = 4


def sampled_axes(cube: xr.Dataset) -> dict[str, dict[str, dict[str, Any]]]:
    """For each sampled axis, the distribution of each of its parameters, as the spec gives it."""
    return json.loads(cube.attrs.get("sampled", "{}"))


def parameters_of(cube: xr.Dataset) -> dict[str, str]:
    """The parameters of axes that are sampled or that move together, each with its axis."""
    axes = set(cell_axes(cube))
    return {
        str(name): str(coordinate.dims[0])
        for name, coordinate in cube.coords.items()
        if name not in cube.dims and coordinate.ndim == 1 and coordinate.dims[0] in axes
    }


def conditions_of(cube: xr.Dataset) -> dict[str, dict[str, list[Any]]]:
    """For each conditional parameter, the values of other parameters at which it is passed."""
    return json.loads(cube.attrs.get("conditions", "{}"))


def is_passed(
    cube: xr.Dataset, parameter: str, along: Collection[Hashable] | None = None
) -> xr.DataArray:
    """Where a parameter's conditions hold. Elsewhere the cube repeats one cell along its axis.

    With ``along``, the result has only those axes, and is true if they hold anywhere on the others.
    """
    passed = xr.DataArray(True)
    for other, values in conditions_of(cube).get(parameter, {}).items():
        passed = passed & cube[other].isin(values).reset_coords(drop=True)
    return passed if along is None else passed.any({*passed.dims} - {*along})


def _only_where(cube: xr.Dataset, planned: xr.DataArray) -> xr.Dataset:
    return cube.assign(
        status=cube["status"].where(planned, int(Status.NOT_APPLICABLE)),
        refused=cube["refused"] & planned,
    )


def where_passed(cube: xr.Dataset, parameters: Iterable[str]) -> xr.Dataset:
    """The cube, with only those cells planned that were given all of these parameters."""
    for parameter in {*parameters} & conditions_of(cube).keys():
        cube = _only_where(cube, is_passed(cube, parameter))
    return cube


def each_cell_once(cube: xr.Dataset) -> xr.Dataset:
    """The cube for counting: a cell that lacks a conditional axis is at its first label only."""
    for axis in conditions_of(cube).keys() & set(cell_axes(cube)):
        is_first = xr.DataArray(np.arange(cube.sizes[axis]) == 0, dims=axis)
        cube = _only_where(cube, is_passed(cube, axis) | is_first)
    return cube


def as_axes(cube: xr.Dataset, names: Iterable[str]) -> xr.Dataset:
    """The cube, with those of ``names`` that are parameters of an axis made axes themselves.

    The points of that axis are sorted into groups by the parameters, and the axis then numbers
    the points within a group. Smaller groups are padded with cells that are not applicable.
    """
    axis_of = parameters_of(cube)
    named = [name for name in dict.fromkeys(names) if name in axis_of]
    for axis in dict.fromkeys(axis_of[name] for name in named):
        cube = _regrouped(cube, axis, [name for name in named if axis_of[name] == axis])
    return cube


def _regrouped(cube: xr.Dataset, axis: str, names: list[str]) -> xr.Dataset:
    distributions = sampled_axes(cube).get(axis, {})
    groups, labels = {}, {}
    for name in names:
        passed = np.broadcast_to(is_passed(cube, name, [axis]), cube.sizes[axis])
        values = cube[name].to_series().where(passed)
        groups[name], labels[name] = _groups(values, distributions.get(name))
    points = pd.DataFrame(groups)
    points = points[(points >= 0).all(axis=1)]
    within = points.groupby(names).cumcount().to_numpy()
    positions = np.full([*map(len, labels.values()), within.max(initial=0) + 1], -1)
    positions[(*points.to_numpy().T, within)] = points.index
    position = xr.DataArray(positions, dims=[*names, "point in group"])

    order = [new for old in cell_axes(cube) for new in ([*names, axis] if old == axis else [old])]
    methods = methods_of(cube)
    for method in methods.values():
        method["axes"] += names if axis in method["axes"] else []
    picked = cube.drop_vars([axis, *names]).isel({axis: position.clip(0)})
    return (
        _only_where(picked, position >= 0)
        .rename({"point in group": axis})
        .assign_coords(labels | {axis: np.arange(positions.shape[-1])})
        .transpose(*order, ...)
        .assign_attrs(methods=json.dumps(methods))
    )


def _groups(values: pd.Series, distribution: dict[str, Any] | None) -> tuple[np.ndarray, Any]:
    """Each point's group, or -1 if it has no value, and the groups' labels."""
    if distribution is None or "choice" in distribution or values.nunique() <= _MOST_VALUES:
        groups, labels = pd.factorize(values, sort=distribution is not None)
        if distribution and "integers" in distribution:
            labels = labels.astype(int)
        return groups, np.asarray(labels)
    quantiles = pd.qcut(values, _RANGES, labels=False, duplicates="drop")
    ends = values.groupby(quantiles).agg(["min", "max"]).to_numpy()
    digits = next(
        n for n in range(3, 18) if len({f"{x:.{n}g}" for x in ends.flat}) == len({*ends.flat})
    )
    digits = 16 if "integers" in distribution else digits
    labels = np.array([f"{low:.{digits}g}..{high:.{digits}g}" for low, high in ends], object)
    return pd.factorize(quantiles, sort=True)[0], labels
