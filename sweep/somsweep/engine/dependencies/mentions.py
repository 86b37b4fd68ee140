"""The files whose names stand in the user's code.

Python does not hear of a file that a child process or a compiled library opens. Where a cell uses
either, these files count as read.
"""

import os
from pathlib import Path, PurePath
from types import ModuleType

from somsweep.digests import Stamp, stamp_of
from somsweep.engine.usercode.contents import Contents

UNHEARD_READERS = frozenset(
    (
        *("anndata", "cv2", "cyvcf2", "duckdb", "h5py", "netCDF4", "polars", "pyBigWig"),
        *("pyarrow", "pysam", "rasterio", "safetensors", "scanpy", "tables", "xarray"),
    )
)


class MentionedFiles:
    """Code is searched only when the answer is first needed."""

    def __init__(self, spec_folder: Path) -> None:
        self._spec_folder = str(spec_folder)
        self._unsearched: list[object] = []
        self._sources: list[bytes] = []
        self._stamps: dict[str, Stamp | None] = {}
        self._outputs: set[str] = set()

    def add(self, thing: object) -> None:
        self._unsearched.append(thing)

    def add_module(self, module: ModuleType, source: bytes) -> None:
        self._sources.append(source)
        values = (value for name, value in vars(module).items() if not name.startswith("__"))
        self.add([value for value in values if isinstance(value, str | PurePath)])

    def discard(self, absolute_path: str) -> None:
        """A cell writes this file."""
        if absolute_path not in self._outputs:
            self._outputs.add(absolute_path)
            self._stamps = {p: s for p, s in self._stamps.items() if self._is_input(p)}

    @property
    def stamps(self) -> dict[str, Stamp | None]:
        """Each file, as it was when it was found."""
        things = [*self._unsearched, *(compile(text, "", "exec") for text in self._sources)]
        self._unsearched, self._sources = [], []
        for text in Contents(things).file_names if things else ():
            for path in (text, os.path.join(self._spec_folder, text)):
                if os.path.isfile(path):
                    if self._is_input(path):
                        self._stamps.setdefault(os.path.normpath(path), stamp_of(path))
                    break
        return self._stamps

    def _is_input(self, path: str) -> bool:
        return os.path.abspath(path) not in self._outputs
