"""A results folder: its log, and the files that are made from it."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from somcore.errors import InputError
from somsweep.engine.errors import Stopped
from somsweep.engine.plan import Plan
from somsweep.engine.store.history import History
from somsweep.engine.store.log import Record, Writer, frame
from somsweep.outputs import check_outputs, replace_file

if TYPE_CHECKING:
    import xarray as xr

Append = Callable[[Iterable[Record]], None]

_CHUNK_VALUES = 250_000
_README = """\
# Results of a parameter sweep

somsweep wrote this folder, in format version {version}, and rewrites this file on every run.

| file | holds |
|---|---|
| `cube.zarr` | the results; open it with `xarray.open_zarr("cube.zarr")`, which needs no somsweep |
| `spec.resolved.json` | the spec, every setting, the inputs' hashes, versions and CPU types |
| `cells.somlog` | every cell ever finished here, from which the other files are made: keep it |

Missing values are NaN. A method that lacks an axis ran once, and is repeated along it; the
resolved spec lists the axes that each takes. A table `T` is stored flat: one cell's rows are the
`T_count` rows from `T_offset` of each variable along the dimension `T`.

| variable | dimensions | description |
|---|---|---|
{variables}
"""


class Folder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.log, self.cube = self.path / "cells.somlog", self.path / "cube.zarr"
        self._readme, self._spec = self.path / "README.md", self.path / "spec.resolved.json"
        self._new_cube, self._old_cube = self.path / ".cube-new", self.path / ".cube-old"
        self.outputs = [self.log, self.cube, self._readme, self._spec]

    def check_writable(self) -> None:
        """Refuse a folder in which a run would replace somebody's files."""
        names = [file.name for file in (self.cube, self._readme, self._spec)]
        check_outputs(self.path, names, made_from=self.log)

    def read(self, *, values: bool = True) -> tuple[Plan, History]:
        history = History.read(self.log, values=values)
        if (plan := history.plan) is None:
            raise InputError(
                f"{self.path} holds no sweep; make one with `somsweep run SPEC -o {self.path}`"
            )
        return plan, history

    @contextmanager
    def appending(self, history: History) -> Iterator[Append]:
        """A function that puts records in the log, durably, after those of ``history``."""

        def append(records: Iterable[Record]) -> None:
            with self._writing():
                writer.append(map(frame, records))

        with self._writing():
            writer = Writer(self.log, history.end)
        with closing(writer):
            if history.new_damage:  # So that it is reported once.
                append([{"kind": "damage", "spans": history.new_damage}])
            yield append

    def withdraw(self) -> None:
        """Take the cube away. It is renamed first, so that half a cube never looks like one."""
        shutil.rmtree(self._old_cube, ignore_errors=True)
        with suppress(FileNotFoundError):
            self.cube.rename(self._old_cube)
        shutil.rmtree(self._old_cube, ignore_errors=True)

    def publish(self, cube: "xr.Dataset") -> None:
        """Build the cube aside, and swap it in."""
        chunks = {
            name: {"chunks": _chunks(own.shape)} for name, own in cube.variables.items() if own.ndim
        }
        with self._writing():
            try:
                shutil.rmtree(self._new_cube, ignore_errors=True)
                with warnings.catch_warnings():
                    # Readers warn without consolidated metadata, and the writer warns with it.
                    warnings.filterwarnings("ignore", "Consolidated metadata")
                    cube.to_zarr(self._new_cube, zarr_format=3, consolidated=True, encoding=chunks)
                self.withdraw()
                self._new_cube.rename(self.cube)
            finally:
                shutil.rmtree(self._new_cube, ignore_errors=True)
            resolved = {name: json.loads(str(value)) for name, value in cube.attrs.items()}
            replace_file(self._spec, json.dumps(resolved, indent=1, ensure_ascii=False) + "\n")
            variables = "\n".join(
                f"| `{name}` | {', '.join(map(str, own.dims))} | {own.attrs['description']} |"
                for name, own in cube.data_vars.items()
            )
            replace_file(
                self._readme,
                _README.format(version=resolved["format_version"], variables=variables),
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Stopped(
                f"cannot write to {self.path}: {error.strerror or error}. Finished cells are "
                "kept; run the same command again once that is mended"
            ) from None


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Whole trailing dimensions, as many as fit, so that a cell's results share a chunk."""
    chunks, room = [], _CHUNK_VALUES
    for size in reversed(shape):
        chunks.append(max(1, min(size, room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))
