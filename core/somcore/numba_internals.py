"""Every use of a name that numba does not promise to keep.

A new release of numba may change any of these. tests/core/test_numba_internals.py checks each one
alone, so that such a change fails there by name, and not somewhere inside a kernel.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba

# Compiler options. Without reference counts, passing an array to a function is free, but the
# function cannot allocate. Without wrappers it compiles faster, but Python cannot call it.
NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}
NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_config: Any = numba.config


def default_threads() -> int:
    """How many threads numba would use. Its `get_num_threads` would start a thread pool."""
    return _config.NUMBA_NUM_THREADS


@contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    """Functions that are decorated inside this block keep their compiled code in ``folder``."""
    users_choice, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        _config.CACHE_DIR = users_choice


def is_cached(folder: Path, function_name: str) -> bool:
    """Whether ``folder`` holds an index of compiled code for a function of this name."""
    return any(folder.glob(f"*/*.{function_name}-*.nbi"))


def cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Inside an intrinsic: convert an LLVM value from one numba type to another."""
    return context.cast(builder, value, source, target)


def data_pointer(context: Any, builder: Any, array: Any, array_type: Any) -> Any:
    """Inside an intrinsic: the LLVM pointer to an array's first item."""
    return context.make_array(array_type)(context, builder, array).data
