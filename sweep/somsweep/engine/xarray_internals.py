"""Keeps xarray from importing Dask's arrays, and SciPy too, to learn that an array is not one.

That import doubles the start-up of every command that opens a cube. No Dask array can exist before
Dask is imported, so xarray's answers stay the same. This uses names that xarray does not promise to
keep: without them it does nothing, and tests/sweep/engine/store/test_xarray_internals.py fails.
"""

import sys
from contextlib import suppress
from functools import cached_property
from typing import Any


def import_dask_only_when_used() -> None:
    with suppress(ImportError, AttributeError):
        from xarray.namedarray import pycompat, utils

        describe, is_collection = pycompat.DuckArrayModule, utils.is_dask_collection

        class DaskOnceImported:
            @cached_property
            def _described(self) -> Any:
                return describe("dask")

            def __getattr__(self, name: str) -> Any:
                if name == "type" and "dask.array" not in sys.modules:
                    return ()
                return getattr(self._described, name)

        modules: Any = pycompat._cached_duck_array_modules
        modules.setdefault("dask", DaskOnceImported())
        setattr(utils, "is_dask_collection", lambda x: "dask" in sys.modules and is_collection(x))  # noqa: B010
