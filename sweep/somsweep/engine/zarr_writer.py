"""Write a view as a Zarr version 3 group, one chunk at a time, as xarray would have written it.

The format is written directly. That spares each run the import of xarray and zarr, and lets a chunk
whose content is known to exist already, in the previous cube or as a repeat, be linked to its file.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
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
_LEVEL = 1


def stored_names(view: View) -> dict[str, str]:
    variables = view.coordinates | view.variables
    dimensions = (name for variable in variables.values() for name in variable.dims)
    return portable_names([*view.coordinates, *dimensions, *view.variables])


def write_zarr(view: View, folder: Path, previous: Path) -> None:
    """Make ``folder``, taking what chunks it can from the cube at ``previous``, if there is one."""
    names, files = stored_names(view), _Files(folder, previous)
    companions = {
        n: coordinate.dims[0]
        for n, coordinate in view.coordinates.items()
        if coordinate.dims != (n,)
    }
    arrays = {}
    for name, variable in (view.coordinates | view.variables).items():
        attributes = dict(variable.attrs)
        beside = [names[other] for other, axis in companions.items() if axis in variable.dims]
        if beside and name in view.variables:
            attributes["coordinates"] = " ".join(beside)
        arrays[names[name]] = _metadata(variable, [names[d] for d in variable.dims], attributes)
        files.write_json(f"{names[name]}/zarr.json", arrays[names[name]])
        for chunk in variable.chunks():
            key = "/".join([names[name], "c", *map(str, chunk)])
            files.write_chunk(key, variable, positions_of(variable, chunk))
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    group = {"zarr_format": 3, "node_type": "group", "attributes": view.attrs | renaming(names)}
    files.write_json("zarr.json", group | {"consolidated_metadata": consolidated})
    (folder / _FILE_LIST).write_text(json.dumps(files.listed), "ascii")


class _Files:
    """Writes a cube's files, or links them to files that are known to hold the same."""

    def __init__(self, folder: Path, previous: Path) -> None:
        self._folder, self._previous = folder, previous
        self.listed: dict[str, list[Any]] = {}  # The key, size and time of each fingerprint's file.
        self._earlier: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError):
            self._earlier = json.loads((previous / _FILE_LIST).read_bytes())

    def write_chunk(self, key: str, variable: Variable, chosen: Chosen) -> None:
        sizes = list(map(len, chosen))
        form = packed([variable.dtype.str, str(variable.fill), variable.chunk_shape, sizes])
        self._write(key, form + variable.fingerprint(chosen), lambda: _encoded(variable, chosen))

    def write_json(self, key: str, content: Any) -> None:
        text = json.dumps(content).encode()
        self._write(key, key.encode() + text, lambda: text)

    def _write(self, key: str, fingerprint: bytes, content: Callable[[], bytes]) -> None:
        digest, path = hashlib.sha256(fingerprint).hexdigest()[:32], self._folder / key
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
    return Zstd(_LEVEL).encode(chunk.astype(chunk.dtype.newbyteorder("<"), copy=False).ravel())


def _metadata(variable: Variable, dimensions: list[str], attributes: Any) -> dict[str, Any]:
    kind = variable.dtype.kind
    as_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
    fills = {"O": "", "f": "NaN", "c": ["NaN", 0.0]}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": variable.shape,
        "dimension_names": dimensions,
        "data_type": "string" if kind == "O" else variable.dtype.name,
        "fill_value": fills[kind] if kind in fills else np.array(variable.fill).item(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": variable.chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if kind == "O" else as_bytes,
            {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": False}},
        ],
        "attributes": attributes,
    }
