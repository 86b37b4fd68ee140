"""From a cell's stored values back to what it returned.

This runs in the process of a user's cell too, so pandas and xarray are imported only for a value
that was theirs.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from somsweep.engine.names import portable_names
from somsweep.engine.packing import BYTES, Form, Layout, Role, Values, decode
from somsweep.protocol import Table


def restore(values: Values, folder: Path) -> dict[Any, Any]:
    """What the cell returned, but with dataclasses as dicts. Files are written under ``folder``."""
    cell = _StoredCell(values)
    return _nested(
        (cell.forms[name].get("path", [name]), cell.as_returned(name, folder / subfolder))
        for name, subfolder in portable_names(cell.forms).items()
    )


def labelled(values: Values) -> dict[str, Any]:
    """The results by their names in the cube, with arrays as DataArrays and tables as frames."""
    cell, results = _StoredCell(values), {}
    for name, how in cell.forms.items():
        if name in cell.tables:
            results[name] = cell.frame(name)
        elif array := cell.arrays.get(name):
            is_single = not array.layout.dimensions and "coordinates" not in how
            results[name] = array.items()[0] if is_single else cell.data_array(name)
    return results


def differences(stored: Values, fresh: Values) -> list[str]:
    """The names of the results that are not exactly equal. A file counts by its content alone."""
    before, after = _StoredCell(stored).contents(), _StoredCell(fresh).contents()
    keys = before.keys() | after.keys()
    return sorted({key[0] for key in keys if not _are_equal(before.get(key), after.get(key))})


class _StoredArray(NamedTuple):
    layout: Layout
    values: np.ndarray

    def zoned(self) -> Any:
        return _zoned(self.values, self.layout.attrs())

    def items(self) -> list[Any]:
        """The values as Python's own, unless those are too coarse for its times."""
        flat, attrs = self.values.ravel(), self.layout.attrs()
        if flat.dtype.kind not in "Mm":
            return flat.tolist()
        unit = "D" if attrs.get("resolution") == "day" else "us"
        if not np.array_equal(coarse := flat.astype(f"{flat.dtype.kind}8[{unit}]"), flat, True):
            return list(_zoned(flat, attrs))
        return [t.replace(tzinfo=UTC) if t and "time_zone" in attrs else t for t in coarse.tolist()]


class _StoredCell:
    """One cell's values, decoded, and in ``forms`` how each result was returned."""

    def __init__(self, values: Values) -> None:
        self.arrays: dict[str, _StoredArray] = {}
        self.tables: dict[str, dict[str, _StoredArray]] = defaultdict(dict)
        self.files: dict[str, bytes] = {}
        noted = {}
        for layout, (length, content) in values.items():
            assert isinstance(layout, Layout), "the log has a layout for every value"
            if layout.role == Role.FORMS:
                noted = json.loads(layout.details)
            elif layout.dtype == BYTES:
                self.files[layout.name] = content
            elif layout.role != Role.NOTE:
                array = decode(layout.dtype, content).reshape(layout.shape(length)).copy()
                is_column = layout.role == Role.COLUMN
                group = self.tables[layout.dimensions[0]] if is_column else self.arrays
                group[layout.name] = _StoredArray(layout, array)
        # Without a note, as before format version 3, a result has the plainest form that holds it.
        self.forms: dict[str, dict[str, Any]] = {
            name: {"form": Form.DATA_ARRAY} if _has_named_dimensions(layout) else {}
            for name, (layout, _) in self.arrays.items()
            if layout.role == Role.ARRAY
        }
        self.forms |= {name: {"form": Form.PATH} for name in self.files}
        for name, columns in self.tables.items():
            self.forms[name] = {"form": Form.FRAME, "keys": {key: key for key in columns}}
        self.forms |= noted

    def as_returned(self, name: str, folder: Path) -> Any:
        how, columns = self.forms[name], self.tables.get(name, {})
        keys = {column: _key(key) for column, key in how.get("keys", {}).items()}
        match how.get("form"):
            case Form.NONE:
                return None
            case Form.MAPPING:
                return {}
            case Form.BYTES:
                return self.files[name]
            case Form.PATH:
                (file_name,) = portable_names(self.arrays[name].items()).values()
                folder.mkdir(parents=True, exist_ok=True)
                (folder / file_name).write_bytes(self.files[name])
                return folder / file_name
            case Form.TABLE:
                return Table({key: columns[column].values for column, key in keys.items()})
            case Form.RECORDS:
                rows = zip(*(columns[column].items() for column in keys), strict=True)
                return [_nested(zip(keys.values(), row, strict=True)) for row in rows]
            case Form.FRAME:
                frame = self.frame(name)
                if levels := list(keys)[: how.get("levels", 0)]:
                    frame = frame.set_index(levels).rename_axis(index={"index": None})
                return frame.set_axis(frame.columns.map(keys.get), axis="columns")
            case Form.DATA_ARRAY:
                return self.data_array(name)
            case Form.SERIES:
                return self._series(name)
        layout, values = array = self.arrays[name]
        if how.get("form") == Form.NAMED:
            return layout.dimensions if values.ndim > 1 else layout.dimensions[0], values
        if how.get("form") == Form.LIST or not values.ndim:
            return np.array(array.items(), object).reshape(values.shape).tolist()
        return values

    def data_array(self, name: str) -> Any:
        import xarray as xr

        layout, values = self.arrays[name]
        coordinates: dict[str, Any] = {
            dimension: (dimension, list(labels), layout.attrs(dimension))
            for dimension, labels in zip(layout.dimensions, layout.labels, strict=True)
            if labels is not None
        }
        for key, (beside, labels) in self._coordinates(name).items():
            coordinates[key] = beside.dimensions, labels, beside.attrs()
        return xr.DataArray(values, coordinates, layout.dimensions, name, layout.attrs())

    def frame(self, name: str) -> Any:
        import pandas as pd

        return pd.DataFrame(
            {key: self.tables[name][key].zoned() for key in self.forms[name]["keys"]}
        )

    def _series(self, name: str) -> Any:
        import pandas as pd

        layout = self.arrays[name].layout
        if levels := self._coordinates(name):
            index = pd.MultiIndex.from_arrays([at.zoned() for at in levels.values()], names=levels)
        else:
            (dimension,), (labels,) = layout.dimensions, layout.labels
            given = None if dimension == f"{name}_index" else dimension
            index = pd.Index(_zoned(list(labels or ()), layout.attrs(dimension)), name=given)
        return pd.Series(self.arrays[name].zoned(), index)

    def _coordinates(self, name: str) -> dict[str, _StoredArray]:
        return {key: self.arrays[at] for key, at in self.forms[name].get("coordinates", {}).items()}

    def contents(self) -> dict[tuple[Any, ...], np.ndarray]:
        """The values by their result's name and all else that places them."""
        results = {name: [array] for name, array in self.arrays.items() if name not in self.files}
        results |= {name: list(columns.values()) for name, columns in self.tables.items()}
        return {(name,): np.frombuffer(data, np.uint8) for name, data in self.files.items()} | {
            (name, layout.name, layout.dimensions, repr(layout.labels)): values
            for name, arrays in results.items()
            for layout, values in arrays
        }


def _has_named_dimensions(layout: Layout) -> bool:
    return layout.dimensions[:1] not in [(), (f"{layout.name}_dim_0",)]


def _key(stored: Any) -> Any:
    """JSON has made a list of a tuple."""
    return tuple(map(_key, stored)) if isinstance(stored, list) else stored


def _nested(items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Values under their paths of keys."""
    top: dict[Any, Any] = {}
    for path, value in items:
        mapping, (*outer, last) = top, _key(path)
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


def _are_equal(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whatever their types of number, since earlier formats stored single ones as floats."""
    if first is None or second is None:
        return False
    kinds = {"f" if (kind := array.dtype.kind) in "biuc" else kind for array in (first, second)}
    return len(kinds) == 1 and np.array_equal(first, second, equal_nan=kinds != {"O"})
