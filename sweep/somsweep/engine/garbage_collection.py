"""Python's garbage collector, held back while it would only get in the way."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 500_000  # More than importing NumPy, numba, pandas and xarray makes.
_MODULES = 100  # Fewer than any of those has.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Importing NumPy and its like makes many objects, which each collection would walk again."""
    usual, modules = gc.get_threshold(), len(sys.modules)
    gc.set_threshold(_OBJECTS)
    try:
        yield
    finally:
        # After imports, make every object old, or the very next collection would walk them all.
        # Only then: were it done at every call, no garbage of these calls would ever be collected.
        if len(sys.modules) - modules > _MODULES and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*usual)
