"""A results folder: its log, and the files that are made from it."""

import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from somcore.errors import InputError
from somsweep.engine.errors import Stopped
from somsweep.engine.history import History
from somsweep.engine.log import BEGIN, END, FORMAT_VERSION, Damaged, Frame, Record, append
from somsweep.engine.plan import Plan
from somsweep.engine.view import View
from somsweep.engine.zarr_writer import stored_names, write_zarr
from somsweep.outputs import check_outputs, is_url, replace_file

logger = logging.getLogger(__name__)

Append = Callable[[Iterable[Record]], list[Frame]]

# A run checks every value in a log of up to this size, and in a larger one that has been touched.
_ALWAYS_CHECKED_BYTES = 1 << 30

_README = """\
# Results of a parameter sweep

somsweep wrote this folder, in format version {version}, and rewrites this file on every run.

| file | holds |
|---|---|
| `cube.zarr` | the results; open it with `xarray.open_zarr("cube.zarr")`, which needs no somsweep |
| `spec.resolved.json` | the spec, every setting, the inputs' hashes, versions and CPU types |
| `cells.somlog` | every cell ever finished here, from which the other files are made: keep it |

The log also holds the source code that the cells ran, and what they printed. To share the results
without those, give `cube.zarr` alone. Reading it needs zarr 3.

Missing values are NaN. A method that lacks an axis ran once, and is repeated along it; the
resolved spec lists the axes that each takes. A table `T` is stored flat: one cell's rows are the
`T_count` rows from `T_offset` of each variable along the dimension `T`.

| variable | dimensions | description |
|---|---|---|
{variables}
"""


class Folder:
    def __init__(self, path: str | PathLike[str]) -> None:
        if is_url(path):
            raise InputError(
                f"{path} is a URL, but this needs a folder on a file system. Work in a folder, and "
                "copy its cube.zarr to the URL afterwards: the analysis commands read it there"
            )
        self.path = Path(path).expanduser()
        self.log, self.cube = self.path / "cells.somlog", self.path / "cube.zarr"
        self.new_log = self.path / ".cells-new"  # What a compaction writes.
        self._readme, self._spec = self.path / "README.md", self.path / "spec.resolved.json"
        self._new_cube, self._old_cube = self.path / ".cube-new", self.path / ".cube-old"
        self.checkpoints = self.path / ".checkpoints"
        self.outputs = [self.log, self.cube, self._readme, self._spec]

    def check_writable(self) -> None:
        """Refuse a folder in which a run would replace somebody's files."""
        names = [file.name for file in (self.cube, self._readme, self._spec)]
        check_outputs(self.path, names, made_from=self.log)

    def read(self, *, check_bodies: bool = False) -> tuple[Plan, History]:
        history = History.read(self.log, check_bodies=check_bodies)
        if (plan := history.plan) is None:
            raise InputError(
                f"{self.path} holds no sweep; make one with `somsweep run SPEC -o {self.path}`"
            )
        return plan, history

    def checked_history(self) -> History:
        """The history for a run, which must not count a cell as done if its values are damaged."""
        with suppress(OSError):
            log = self.log.stat()
            # Whatever writes to the log writes the resolved spec after it.
            if log.st_size > _ALWAYS_CHECKED_BYTES:
                changed = max(log.st_mtime_ns, log.st_ctime_ns)
                if changed <= self._spec.stat().st_mtime_ns:
                    return History.read(self.log)
        return History.read(self.log, check_bodies=True)

    def appending(self, history: History) -> Append:
        """A function that puts records in the log, durably, after those of ``history``.

        A plan and the records that come with it take effect together, even across a kill.
        """

        def add(records: Iterable[Record]) -> list[Frame]:
            stamped = list(map(history.stamped, records))
            with self.writing():
                if any(record["kind"] == "plan" for record in stamped):
                    return append(self.log, [BEGIN, *stamped, END])[1:-1]
                return append(self.log, stamped)

        self.mend(history)
        return add

    def mend(self, history: History) -> None:
        """Remove what a killed command left unfinished, and log damage so that it is told once."""
        with self.writing():
            self.new_log.unlink(missing_ok=True)
            with self.log.open("ab") as file:  # It is made if need be.
                if file.tell() > history.end:
                    logger.info("%s ends in an unfinished record, whose cells run again.", self.log)
                    file.truncate(history.end)
            if history.new_damage:
                append(self.log, [{"kind": "damage", "spans": history.new_damage}])

    def withdraw(self) -> None:
        """Put the cube out of sight. It is kept until the next one has taken what it can use."""
        if self.cube.exists():
            shutil.rmtree(self._old_cube, ignore_errors=True)
            with self.writing():
                self.cube.rename(self._old_cube)

    def publish(self, plan: Plan) -> View:
        """Make the cube and its descriptions show the log as it is now."""
        try:
            view = self._write_cube(plan, History.read(self.log))
        except Damaged:
            self.mend(history := History.read(self.log, check_bodies=True))
            view = self._write_cube(plan, history)
        if view.cells.drops_repeats:
            logger.warning(
                "The methods' axes span so large a grid that %s holds a method's cells only at the "
                "first label of the axes that it lacks. `somsweep.open` shows them at every label.",
                self.cube,
            )
        return view

    def snapshot(self, plan: Plan) -> None:
        """`publish` during a run, which writes to the log itself and so leaves damage for later."""
        with suppress(Damaged):
            self._write_cube(plan, History.read(self.log))

    def _write_cube(self, plan: Plan, history: History) -> View:
        """Build the cube aside and swap it in, so that half a cube never looks like one."""
        view = View(plan, history)
        with self.writing():
            try:
                shutil.rmtree(self._new_cube, ignore_errors=True)
                previous = self.cube if self.cube.exists() else self._old_cube
                write_zarr(view, self._new_cube, previous)
                self.withdraw()
                self._new_cube.rename(self.cube)
            finally:
                shutil.rmtree(self._new_cube, ignore_errors=True)
            shutil.rmtree(self._old_cube, ignore_errors=True)
            replace_file(self._spec, json.dumps(view.resolved, indent=1, ensure_ascii=False) + "\n")
            names = stored_names(view)
            variables = "\n".join(
                f"| `{names[name]}` | {', '.join(map(names.__getitem__, variable.dims))} "
                f"| {variable.attrs['description']} |"
                for name, variable in view.variables.items()
            )
            replace_file(self._readme, _README.format(version=FORMAT_VERSION, variables=variables))
        return view

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn a full disk, and the like, into a message that says what to do."""
        try:
            yield
        except OSError as error:
            raise Stopped(
                f"cannot write to {self.path}: {error.strerror or error}. Finished cells are "
                "kept; run the same command again once that is mended"
            ) from None
