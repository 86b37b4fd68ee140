"""Write a view as a Zarr version 3 group, one chunk at a time, as xarray would have written it.

The format is written directly. That lets a chunk whose content is known to exist already, in the
previous cube or as a repeat, be linked to its file without being read.
"""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd

from somsweep.engine.log import packed
from somsweep.engine.names import portable_names, renaming
from somsweep.engine.variables import Chosen, Variable, positions_of
from somsweep.engine.view import View

# Inside an array's folder, where Zarr looks only for chunks: what the next writer needs to know.
_NOTES = Path("status", "somsweep-notes.json")
_LEVEL = 1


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
    notes = _notes_of(previous)
    names, files = stored_names(view), _Files(folder, previous, notes["files"])
    variables, labels = view.coordinates | view.variables, cache(partial(_labels_digest, view))
    companions = [name for name, at in view.coordinates.items() if at.dims != (name,)]
    sides = {name: set(variables[name].dims) for name in [*companions, *view.side_coordinates]}
    arrays = {}
    for name, variable in variables.items():
        attributes = variable.attrs | time_attributes(variable.dtype)
        beside = [names[other] for other, dims in sides.items() if dims <= set(variable.dims)]
        if beside and name in view.variables and name not in sides:
            attributes["coordinates"] = " ".join(beside)
        _fit_chunks(variable, labels, notes["meanings"].setdefault(names[name], {}))
        arrays[names[name]] = _metadata(variable, names) | {"attributes": attributes}
        files.write_json(f"{names[name]}/zarr.json", arrays[names[name]])
        for chunk in variable.chunks():
            key = "/".join([names[name], "c", *map(str, chunk)])
            files.write_chunk(key, variable, positions_of(variable, chunk))
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    group = {"zarr_format": 3, "node_type": "group", "attributes": view.attrs | renaming(names)}
    files.write_json("zarr.json", group | {"consolidated_metadata": consolidated})
    (folder / _NOTES).write_text(json.dumps(notes | {"files": files.listed}), "ascii")


def _notes_of(cube: Path) -> dict[str, Any]:
    """A cube's files and chunk sizes. Without notes, the labels that it has had are unknown."""
    with suppress(OSError, ValueError):
        return json.loads((cube / _NOTES).read_bytes())
    meanings: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        for file in cube.glob("*/zarr.json"):
            array = json.loads(file.read_bytes())
            items = math.prod(array["chunk_grid"]["configuration"]["chunk_shape"])
            meanings[file.parent.name] = {str(items * size): [[]] for size in (1, 2, 4, 8, 16)}
    return {"files": {}, "meanings": meanings}


def _fit_chunks(
    variable: Variable, labels: Callable[[str, int], str], meanings: dict[str, Any]
) -> None:
    """Lengthen an array's chunks until no reader of an earlier cube would misread them.

    Such a reader has the old labels and finds chunks by name, but raises an error at one of another
    size. So a size is used again only if the labels and the type of its last use still hold.
    ``meanings`` has those, for every size that the array's chunks have had.
    """

    def meaning(shape: Sequence[int]) -> list[Any]:
        placed_by = [variable.dims, variable.dtype.str, chunk, [*map(labels, variable.dims, shape)]]
        return [shape, _digest(packed(placed_by))]

    chunk = list(variable.chunk_shape)
    while True:
        size = str(math.prod(chunk) * variable.dtype.itemsize)
        if size not in meanings or meanings[size] == meaning(meanings[size][0]):
            break
        chunk[np.argmax(chunk)] += 1
    variable.chunk_shape, meanings[size] = tuple(chunk), meaning(variable.shape)


def _labels_digest(view: View, dimension: str, count: int) -> str:
    """Of what the first places along a dimension stand for."""
    if dimension in view.tables:
        return _digest(view.tables[dimension].fingerprint(count))
    if not (labels := view.coordinates.get(dimension)):
        return ""
    # These two may keep their labels while a setting or an input changes.
    about: dict[str, Any] = {
        "algorithm": view.resolved["methods"],
        "dataset": view.resolved["inputs"],
    }
    described = ascii([*about.get(dimension, {}).values()][:count]).encode()
    return _digest(labels.fingerprint([range(min(count, len(labels.values)))]) + described)


class _Files:
    """Writes a cube's files, or links them to files that are known to hold the same."""

    def __init__(self, folder: Path, previous: Path, earlier: dict[str, list[Any]]) -> None:
        self._folder, self._previous, self._earlier = folder, previous, earlier
        self.listed: dict[str, list[Any]] = {}  # The key, size and time of each fingerprint's file.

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


def _metadata(variable: Variable, names: dict[str, str]) -> dict[str, Any]:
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
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "dimension_names": [names[dimension] for dimension in variable.dims],
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if kind == "O" else as_bytes,
            {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": False}},
        ],
    }
