"""Datasets and stages' results on a worker: fetched when cells need them, dropped once old."""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Generic, TypeVar

# Gives the first few of these inputs, pickled: at least one, and about `FETCH_BYTES` at most.
Fetch = Callable[[list[str]], dict[str, bytes]]
Value = TypeVar("Value")

FETCH_BYTES = 8_000_000
RUNNER_BYTES = 12_000_000  # What a runner keeps, unless its present cells need more.
WORKER_BYTES = 32_000_000  # What a Dask worker keeps for all its runners.


def first_few(keys: Iterable[str], pickled: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """As many of the first ``keys`` as one fetch carries, up to one that ``pickled`` lacks."""
    found, size = {}, 0
    for key in keys:
        if size >= FETCH_BYTES or (data := pickled(key)) is None:
            break
        found[key] = data
        size += len(data)
    return found


class Recent(Generic[Value]):
    """Values with their sizes, of which the least recently used go first."""

    def __init__(self, most_bytes: int) -> None:
        self._most, self._held = most_bytes, dict[str, tuple[Value, int]]()

    def __contains__(self, key: str) -> bool:
        return key in self._held

    def get(self, key: str) -> Value | None:
        if key not in self._held:
            return None
        self._held[key] = self._held.pop(key)
        return self._held[key][0]

    def add(self, key: str, value: Value, size: int) -> None:
        self._held[key] = value, size

    def trim(self, keeping: Collection[str]) -> None:
        excess, keeping = sum(size for _, size in self._held.values()) - self._most, set(keeping)
        for key in [key for key in self._held if key not in keeping]:
            if excess > 0:
                excess -= self._held.pop(key)[1]


class CachedFetch:
    """A `Fetch` that spares the driver from sending an input again for each runner."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._held, self._lock = fetch, Recent[bytes](WORKER_BYTES), threading.Lock()

    def __call__(self, keys: list[str]) -> dict[str, bytes]:
        with self._lock:
            held, fetched = self._held, {}
            if keys[0] not in held:
                fetched = self._fetch([key for key in keys if key not in held])
            for key, pickled in fetched.items():
                held.add(key, pickled, len(pickled))
            found = first_few(keys, held.get)
            held.trim(keeping=fetched | found)
            return found
