"""From a cell's stored values back to what it returned.

This runs in the process of a user's cell too, so pandas and xarray are imported only for a value
that was theirs.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np

from somsweep.engine.names import portable_names
from somsweep.engine.packing import BYTES, Form, Layout, Role, Values, decode
from somsweep.protocol import Table

Arrays = dict[Layout, Any]  # Each value as an array, or as bytes.


def restore(values: Values, folder: Path) -> dict[Any, Any]:
    """What the cell returned, but with dataclasses as dicts. Files are written under ``folder``."""
    stored = _Stored(values)
    subfolders = portable_names(stored.results)
    paths = (parts[0].detail("path", [name]) for name, parts in stored.results.items())
    returned = (stored.as_returned(name, folder / subfolders[name]) for name in stored.results)
    return _nested(zip(paths, returned, strict=True))


def labelled(values: Values) -> dict[str, Any]:
    """The results by their names in the cube, with arrays as DataArrays and tables as frames."""
    stored, results = _Stored(values), {}
    for name, (layout, *_) in stored.results.items():
        if layout.role == Role.COLUMN:
            results[name] = stored.frame(name)
        elif layout.role == Role.ARRAY:
            is_plain = not layout.dimensions and layout.form != Form.DATA_ARRAY
            results[name] = stored.items(layout)[0] if is_plain else stored.data_array(layout)
    return results


def differences(stored: Values, fresh: Values) -> list[str]:
    """The names of the results that are not exactly equal. A file counts by its content alone."""
    before, after = (_comparable(_decoded(values)) for values in (stored, fresh))
    keys = before.keys() | after.keys()
    return sorted({key[0] for key in keys if not _are_equal(before.get(key), after.get(key))})


class _Stored:
    """One cell's values, decoded and gathered by result."""

    def __init__(self, values: Values) -> None:
        self._arrays = _decoded(values)
        self._named = {at.name: at for at in self._arrays if at.role == Role.ARRAY}
        parts = defaultdict(list)
        for layout in self._arrays:
            if layout.role != Role.NOTE and layout.form != Form.COORDINATE:
                parts[_result_name(layout)].append(layout)
        # A file comes before its name, and columns are in their order.
        self.results = {
            name: sorted(found, key=lambda at: (at.role != Role.FILE, at.detail("position", 0)))
            for name, found in parts.items()
        }

    def as_returned(self, name: str, folder: Path) -> Any:
        layout = self.results[name][0]
        array = self._arrays[layout]
        match layout.form:
            case Form.NONE:
                return None
            case Form.MAPPING:
                return {}
            case Form.PATH:
                file_name = self._arrays[self._named[name]].item()
                path = folder / portable_names([file_name])[file_name]
                folder.mkdir(parents=True, exist_ok=True)
                path.write_bytes(array)
                return path
            case Form.SINGLE:
                return self.items(layout)[0]
            case Form.LIST:
                return np.array(self.items(layout), object).reshape(array.shape).tolist()
            case Form.NAMED:
                return layout.dimensions if array.ndim > 1 else layout.dimensions[0], array
            case Form.DATA_ARRAY:
                return self.data_array(layout)
            case Form.SERIES:
                return self._series(layout)
            case Form.TABLE:
                return Table({_key(at): self._arrays[at] for at in self._columns(name)})
            case Form.RECORDS:
                paths = list(map(_key, self._columns(name)))
                rows = zip(*map(self.items, self._columns(name)), strict=True)
                return [_nested(zip(paths, row, strict=True)) for row in rows]
            case Form.FRAME:
                return self._indexed_frame(name)
        return array

    def items(self, layout: Layout) -> list[Any]:
        """An array's values as Python's own, unless those are too coarse for its times."""
        flat = self._arrays[layout].ravel()
        if flat.dtype.kind not in "Mm":
            return flat.tolist()
        unit = "D" if layout.attrs.get("resolution") == "day" else "us"
        if not np.array_equal(coarse := flat.astype(f"{flat.dtype.kind}8[{unit}]"), flat, True):
            return list(_zoned(flat, layout.attrs))
        is_zoned = "time_zone" in layout.attrs
        return [at.replace(tzinfo=UTC) if at and is_zoned else at for at in coarse.tolist()]

    def data_array(self, layout: Layout) -> Any:
        import xarray as xr

        coordinates: dict[str, Any] = {
            name: (name, list(labels), layout.detail("label_attrs", {}).get(name))
            for name, labels in zip(layout.dimensions, layout.labels, strict=True)
            if labels is not None
        }
        for name, beside in self._coordinates(layout).items():
            coordinates[name] = beside.dimensions, self._arrays[beside], beside.attrs
        array = self._arrays[layout]
        return xr.DataArray(array, coordinates, layout.dimensions, layout.name, layout.attrs)

    def frame(self, name: str) -> Any:
        import pandas as pd

        columns = self._columns(name)
        return pd.DataFrame({at.name: _zoned(self._arrays[at], at.attrs) for at in columns})

    def _indexed_frame(self, name: str) -> Any:
        frame, columns = self.frame(name), self._columns(name)
        if levels := [at.name for at in columns if at.detail("is_index")]:
            frame = frame.set_index(levels).rename_axis(index={"index": None})
        keys = frame.columns.map({at.name: _key(at) for at in columns}.get)
        return frame.set_axis(keys, axis="columns")

    def _series(self, layout: Layout) -> Any:
        import pandas as pd

        (dimension,), (labels,) = layout.dimensions, layout.labels
        if levels := self._coordinates(layout):
            arrays = [_zoned(self._arrays[level], level.attrs) for level in levels.values()]
            index = pd.MultiIndex.from_arrays(arrays, names=list(levels))
        else:
            attrs = layout.detail("label_attrs", {}).get(dimension, {})
            name = None if dimension == f"{layout.name}_index" else dimension
            index = pd.Index(_zoned(list(labels or ()), attrs), name=name)
        return pd.Series(_zoned(self._arrays[layout], layout.attrs), index)

    def _columns(self, name: str) -> list[Layout]:
        return [layout for layout in self.results[name] if layout.role == Role.COLUMN]

    def _coordinates(self, layout: Layout) -> dict[str, Layout]:
        return {name: self._named[at] for name, at in layout.detail("coordinates", {}).items()}


def _decoded(values: Values) -> Arrays:
    arrays: Arrays = {}
    for layout, value in values.items():
        if isinstance(layout, str):
            arrays[Layout(layout)] = np.array(value)
        elif layout.dtype == BYTES:
            arrays[layout] = value[1]
        else:
            arrays[layout] = decode(layout.dtype, value[1]).reshape(layout.shape(value[0])).copy()
    return arrays


def _result_name(layout: Layout) -> str:
    return layout.dimensions[0] if layout.role == Role.COLUMN else layout.name


def _key(column: Layout) -> Any:
    key = column.detail("path_in_row", column.name)
    return tuple(key) if isinstance(key, list) else key


def _nested(items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Values under their paths of keys."""
    top: dict[Any, Any] = {}
    for path, value in items:
        *outer, last = (tuple(key) if isinstance(key, list) else key for key in path)
        mapping = top
        for key in outer:
            if not isinstance(mapping.get(key), dict):
                mapping[key] = {}
            mapping = mapping[key]
        mapping.setdefault(last, value)
    return top


def _zoned(times: Any, attrs: dict[str, Any]) -> Any:
    if "time_zone" not in attrs:
        return times
    import pandas as pd

    return pd.DatetimeIndex(times, tz=UTC)


def _comparable(arrays: Arrays) -> dict[tuple[Any, ...], Any]:
    """Values by all that places them, without what earlier formats did not store."""
    files = {layout.name for layout in arrays if layout.role == Role.FILE}
    return {
        (_result_name(at), at.name, at.role, at.dimensions, repr(at.labels)): array
        for at, array in arrays.items()
        if at.role in (Role.FILE, Role.COLUMN) or (at.role == Role.ARRAY and at.name not in files)
    }


def _are_equal(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return type(first) is type(second) and first == second
    kinds = {"f" if (kind := array.dtype.kind) in "biuc" else kind for array in (first, second)}
    return len(kinds) == 1 and np.array_equal(first, second, equal_nan=kinds != {"O"})
