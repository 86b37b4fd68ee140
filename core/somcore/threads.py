"""Spreading kernels, which release the GIL, over threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field

from somcore.jit import default_threads

Threads = Annotated[int, Field(ge=1, le=1024)] | None
Mapper = Callable[..., Iterator[Any]]


@contextmanager
def threaded(threads: int | None) -> Iterator[Mapper]:
    """A `map` that runs on ``threads`` threads: by default, as many as numba would use."""
    threads = threads or default_threads()
    if threads == 1:
        yield map
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield pool.map
