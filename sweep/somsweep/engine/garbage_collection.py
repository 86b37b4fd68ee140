"""Python's garbage collector, held back while it would only get in the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 500_000  # More than importing NumPy, numba, pandas and xarray makes.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Importing NumPy and its like makes many objects, which each collection would walk again."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS)
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This makes every object old. Otherwise the very next collection would walk them all.
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*usual)
