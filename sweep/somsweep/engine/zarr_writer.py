"""Write a view as a Zarr version 3 group, one chunk at a time, as xarray would have written it.

The format is written directly. That lets a chunk whose content is known to exist already, in the
previous cube or as a repeat, be linked to its file without being read.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd

from somsweep.engine.log import packed
from somsweep.engine.names import portable_names, renaming
from somsweep.engine.variables import Chosen, Variable, positions_of
from somsweep.engine.view import View

# Inside an array's folder, where Zarr looks only for chunks: the cube's files by fingerprint.
_FILE_LIST = Path("status", "somsweep-files.json")
_KEY_STYLE_LIST = Path("status", "somsweep-keys.json")
_LEVEL = 1
# Zarr's ways to name a chunk's file: the encoding, its separator, and what precedes the numbers.
_KEY_STYLES = [("default", "/", ["c"]), ("default", ".", ["c"]), ("v2", ".", [])]


def time_attributes(dtype: np.dtype) -> dict[str, str]:
    """What tells xarray that whole numbers are times of this type, by the CF conventions."""
    dates = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
    durations = {"units": "nanoseconds", "dtype": "timedelta64[ns]"}
    return {"M": dates, "m": durations}.get(dtype.kind, {})


def stored_names(view: View) -> dict[str, str]:
    variables = view.coordinates | view.variables
    dimensions = (name for variable in variables.values() for name in variable.dims)
    return portable_names([*view.coordinates, *dimensions, *view.variables])


def write_zarr(view: View, folder: Path, previous: Path) -> None:
    """Make ``folder``, taking what chunks it can from the cube at ``previous``, if there is one."""
    names, files = stored_names(view), _Files(folder, previous)
    variables, styles = view.coordinates | view.variables, _KeyStyles(view, previous)
    companions = [name for name, labels in view.coordinates.items() if labels.dims != (name,)]
    sides = {name: set(variables[name].dims) for name in [*companions, *view.side_coordinates]}
    arrays = {}
    for name, variable in variables.items():
        attributes = variable.attrs | time_attributes(variable.dtype)
        beside = [names[other] for other, dims in sides.items() if dims <= set(variable.dims)]
        if beside and name in view.variables and name not in sides:
            attributes["coordinates"] = " ".join(beside)
        encoding, separator, start = styles.choose(names[name], variable)
        arrays[names[name]] = _metadata(variable) | {
            "dimension_names": [names[dimension] for dimension in variable.dims],
            "chunk_key_encoding": {"name": encoding, "configuration": {"separator": separator}},
            "attributes": attributes,
        }
        files.write_json(f"{names[name]}/zarr.json", arrays[names[name]])
        for chunk in variable.chunks():
            key = f"{names[name]}/{separator.join([*start, *map(str, chunk)])}"
            files.write_chunk(key, variable, positions_of(variable, chunk))
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    group = {"zarr_format": 3, "node_type": "group", "attributes": view.attrs | renaming(names)}
    files.write_json("zarr.json", group | {"consolidated_metadata": consolidated})
    (folder / _FILE_LIST).write_text(json.dumps(files.listed), "ascii")
    (folder / _KEY_STYLE_LIST).write_text(json.dumps(styles.listed), "ascii")


class _KeyStyles:
    """Renames an array's chunks whenever a reader of the previous cube would misread them.

    Such a reader has the old labels and type, and looks for chunks by name. Under new names it
    finds none, rather than another label's values. Zarr has only three styles, so they recur.
    """

    def __init__(self, view: View, previous: Path) -> None:
        self._labels = {name: at.values for name, at in view.coordinates.items()}
        self._digest = cache(self._digest_of_labels)
        self.listed = _read_json(previous / _KEY_STYLE_LIST)  # Each array's style, shape, meaning.
        self._unlisted = int(previous.exists() and not self.listed), (), None

    def choose(self, name: str, variable: Variable) -> tuple[str, str, list[str]]:
        style, shape, meaning = self.listed.get(name, self._unlisted)
        if meaning and meaning != self._meaning(variable, shape):
            style = (style + 1) % len(_KEY_STYLES)
        self.listed[name] = style, variable.shape, self._meaning(variable, variable.shape)
        return _KEY_STYLES[style]

    def _meaning(self, variable: Variable, shape: Sequence[int]) -> str:
        """All by which a reader places the values of the part that has this shape."""
        labels = list(map(self._digest, variable.dims, shape))
        return _digest(packed([variable.dims, variable.dtype.str, variable.chunk_shape, labels]))

    def _digest_of_labels(self, dimension: str, count: int) -> str:
        labels = self._labels.get(dimension, np.empty(0))[:count]
        return _digest(packed(labels.tolist() if labels.dtype == object else labels))


class _Files:
    """Writes a cube's files, or links them to files that are known to hold the same."""

    def __init__(self, folder: Path, previous: Path) -> None:
        self._folder, self._previous = folder, previous
        self.listed: dict[str, list[Any]] = {}  # The key, size and time of each fingerprint's file.
        self._earlier = _read_json(previous / _FILE_LIST)

    def write_chunk(self, key: str, variable: Variable, chosen: Chosen) -> None:
        sizes = list(map(len, chosen))
        form = packed([variable.dtype.str, str(variable.fill), variable.chunk_shape, sizes])
        self._write(key, form + variable.fingerprint(chosen), lambda: _encoded(variable, chosen))

    def write_json(self, key: str, content: Any) -> None:
        text = json.dumps(content).encode()
        self._write(key, key.encode() + text, lambda: text)

    def _write(self, key: str, fingerprint: bytes, content: Callable[[], bytes]) -> None:
        digest, path = _digest(fingerprint), self._folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        if source := self._existing(digest):
            try:
                os.link(source, path)
            except OSError:  # The file system has no hard links, or this file has too many.
                shutil.copyfile(source, path)
        else:
            path.write_bytes(content())
        self.listed[digest] = [key, *_size_and_time(path)]

    def _existing(self, digest: str) -> Path | None:
        if digest in self.listed:
            return self._folder / self.listed[digest][0]
        with suppress(KeyError, OSError):
            key, *then = self._earlier[digest]
            if ".." not in key and _size_and_time(path := self._previous / f"./{key}") == then:
                return path
        return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _read_json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def _size_and_time(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _encoded(variable: Variable, chosen: Chosen) -> bytes:
    chunk = block = variable.read(chosen)
    if block.shape != variable.chunk_shape:  # It repeats, or lies at the array's edge.
        chunk = np.full(variable.chunk_shape, variable.fill, variable.dtype)
        chunk[tuple(slice(len(positions)) for positions in chosen)] = block
    if chunk.dtype == object:
        return Zstd(_LEVEL).encode(VLenUTF8().encode(chunk.ravel()))
    little_endian = chunk.astype(chunk.dtype.newbyteorder("<"), copy=False)
    return Zstd(_LEVEL).encode(little_endian.ravel().view(np.uint8))


def _metadata(variable: Variable) -> dict[str, Any]:
    kind = variable.dtype.kind
    stored_type = np.dtype(np.int64) if kind in "Mm" else variable.dtype
    as_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
    fills = {"O": "", "f": "NaN", "c": ["NaN", 0.0]}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": variable.shape,
        "data_type": "string" if kind == "O" else stored_type.name,
        "fill_value": fills.get(kind, np.array(variable.fill).astype(stored_type).item()),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": variable.chunk_shape}},
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if kind == "O" else as_bytes,
            {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": False}},
        ],
    }
