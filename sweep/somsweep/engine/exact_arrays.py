"""Turning what a cell returns into arrays of a type that a cube has, without changing a value.

Those types are numpy's numbers and flags, dates and durations in nanoseconds, and text as objects.
A missing value becomes NaN, NaT or empty text, as in xarray and pandas.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, timedelta
from typing import Any

import numpy as np

LARGEST_EXACT = 2**53  # Above it, not every whole number is a 64-bit float.
MISSING = {
    "O": "",
    "f": np.nan,
    "c": np.nan,
    "M": np.datetime64("NaT", "ns"),
    "m": np.timedelta64("NaT", "ns"),
}

_WIDEST = {"f": np.dtype("f8"), "c": np.dtype("c16")}  # Zarr has no type for anything wider.
_EXACT_ALREADY = "?efdFD" + np.typecodes["AllInteger"]
_WHOLE = int | np.integer | np.bool_
_TIMES = date | timedelta | np.datetime64 | np.timedelta64


class Unstorable(ValueError):
    """No array holds this value exactly. The message goes on from "the result NAME"."""


def exact_array(value: Any, attrs: dict[str, Any]) -> np.ndarray:
    """The value as an array. What an array has no room for, a unit or a zone, goes in ``attrs``."""
    if type(value) is np.ndarray and value.dtype.char in _EXACT_ALREADY:
        return value
    if isinstance(value, str | bytes):  # numpy's own text would drop final NULs.
        return _from_items([value], attrs).reshape(())
    if isinstance(value, Sequence):
        return _from_sequence(value, attrs)
    if isinstance(value, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(value)
        return _with_gaps(exact_array(np.ma.getdata(value)[~gaps], attrs), gaps)
    if hasattr(value, "notna") and not isinstance(value.dtype, np.dtype):  # A type of pandas's.
        gaps = ~np.asarray(value.notna())
        return _with_gaps(exact_array(value[~gaps].to_numpy(), attrs), gaps)
    if hasattr(type(value), "to") and (unit := getattr(value, "units", getattr(value, "unit", 0))):
        attrs["units"], value = str(unit), getattr(value, "magnitude", value)  # pint or astropy.
    array = np.asarray(value)
    if hasattr(value, "null_count") and array.dtype.kind == "f" and np.isnan(array).any():
        # Arrow and Polars make floats of whole numbers that have a gap.
        return _from_items(value.to_pylist() if hasattr(value, "to_pylist") else [*value], attrs)
    if array.dtype.kind in "Mm":
        return _in_nanoseconds(array)
    if array.dtype.kind not in "biufc":
        return _from_items(array.ravel().tolist(), attrs).reshape(array.shape)
    if array.dtype.itemsize > (widest := _WIDEST.get(array.dtype.kind, array.dtype)).itemsize:
        if not np.array_equal(array.astype(widest), array, equal_nan=True):
            raise Unstorable("has more digits than a 64-bit float; round it with astype(float)")
        return array.astype(widest)
    return array


def holding_kinds(array: np.ndarray) -> str:
    """The kinds of 64-bit type, by numpy's letters, that hold every value of an array exactly."""
    if (kind := array.dtype.kind) not in "biu":
        return "f" if kind == "c" else kind
    low, high = (int(array.min()), int(array.max())) if array.size else (0, 0)
    holds = {"f": max(high, -low) <= LARGEST_EXACT, "i": high < 2**63, "u": low >= 0}
    return "".join(kind for kind, is_held in holds.items() if is_held)


def _from_sequence(items: Sequence[Any], attrs: dict[str, Any]) -> np.ndarray:
    types = set(map(type, items))
    if types <= {float} or types == {str}:
        return np.array(items, object if str in types else float)
    if not any(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in types):
        return _from_items(items, attrs)
    if any(map(_has_labels, items)):
        raise Unstorable("is a list whose parts have labels; join them with concat")
    parts = [exact_array(item, attrs) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise Unstorable("has parts of different lengths; return a table, or a dict of them")
    if len({part.dtype for part in parts}) == 1:
        return np.stack(parts)
    flat = _from_items([item for part in parts for item in part.flat], attrs)
    return flat.reshape(len(parts), *parts[0].shape)


def _has_labels(item: Any) -> bool:
    if hasattr(item, "to_xarray"):
        return item.ndim > 1 or item.index.tolist() != list(range(len(item)))
    return bool(getattr(item, "indexes", None))


def _from_items(items: Sequence[Any], attrs: dict[str, Any]) -> np.ndarray:
    types = set(map(type, items))
    gaps = np.zeros(len(items), bool)
    if not types <= {str, int, bool}:
        gaps[:] = list(map(_is_missing, items))
        items = [item for item, is_gap in zip(items, gaps, strict=True) if not is_gap]
        types = set(map(type, items))
    if not items:
        array = np.empty(0)
    elif all(issubclass(kind, str) for kind in types):
        array = np.array(list(map(str.__str__, items)), object)
    elif len({issubclass(kind, timedelta | np.timedelta64) for kind in types}) > 1:
        raise Unstorable("mixes durations with other values")
    elif all(issubclass(kind, _TIMES) for kind in types):
        array = _times(items, attrs)
    elif all(issubclass(kind, _WHOLE | float | complex | np.inexact) for kind in types):
        array = _numbers(items, types)
    else:
        names = " and ".join(sorted(kind.__name__ for kind in types))
        raise Unstorable(
            f"holds {names}, not numbers, text or times alone; convert it, or return it as bytes"
        )
    return _with_gaps(array, gaps)


def _is_missing(item: Any) -> bool:
    if isinstance(item, float | np.floating | _TIMES):
        return bool(item != item)
    return item is None or item is np.ma.masked or type(item).__name__ == "NAType"


def _numbers(items: Sequence[Any], types: set[type]) -> np.ndarray:
    if types == {bool} or (len(types) == 1 and not isinstance(items[0], int)):
        return exact_array(np.array(items), {})
    if all(issubclass(kind, _WHOLE) for kind in types):
        for dtype in (np.int64, np.uint64):
            with suppress(OverflowError):
                return np.array(list(map(int, items)), dtype)
    for whole in (int(item) for item in items if isinstance(item, _WHOLE)):
        if whole.bit_length() > 1023 or float(whole) != whole:
            raise Unstorable(
                f"has a whole number of {whole.bit_length()} bits, which only a float could hold "
                "here, rounded; convert it with float() or str()"
            )
    inexact = [float(item) if isinstance(item, _WHOLE) else item for item in items]
    return exact_array(np.array(inexact), {})


def _times(items: Sequence[Any], attrs: dict[str, Any]) -> np.ndarray:
    zoned = {getattr(item, "tzinfo", None) is not None for item in items}
    if len(zoned) > 1:
        raise Unstorable("mixes times with and without a time zone")
    if True in zoned:
        attrs["time_zone"] = "UTC"
        items = [item.astimezone(UTC).replace(tzinfo=None) for item in items]
    if set(map(type, items)) == {date}:
        attrs["resolution"] = "day"
    kind = np.timedelta64 if isinstance(items[0], timedelta | np.timedelta64) else np.datetime64
    # Only their own conversion keeps the nanoseconds of pandas's times.
    times = (item.to_numpy() if hasattr(item, "to_numpy") else kind(item) for item in items)
    return np.array([_in_nanoseconds(np.asarray(time)) for time in times])


def _in_nanoseconds(times: np.ndarray) -> np.ndarray:
    if times.dtype.kind == "m" and np.datetime_data(times.dtype)[0] in ("Y", "M"):
        raise Unstorable("counts months or years, whose length varies; count days")
    with suppress(OverflowError):
        converted = times.astype(f"{times.dtype.kind}8[ns]")
        if np.array_equal(converted.astype(times.dtype), times, equal_nan=True):
            return converted
    raise Unstorable(
        "does not fit in nanoseconds, which hold the years 1678 to 2261 and durations of up to "
        "292 years; return numbers or text"
    )


def _with_gaps(present: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The ``present`` values in the shape of ``gaps``, with a missing value at each gap."""
    if not gaps.any():
        return present.reshape(gaps.shape)
    dtype = present.dtype
    if dtype.kind in "biu":
        if "f" not in holding_kinds(present):
            raise Unstorable("has missing values among whole numbers above 2**53; fill them in")
        dtype = np.result_type(dtype, np.float32)
    array = np.full(gaps.shape, MISSING[dtype.kind], dtype)
    array[~gaps] = present
    return array
