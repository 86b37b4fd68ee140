"""The datasets that a worker holds: fetched when cells need them, and dropped once they are old."""

import threading
from collections.abc import Callable, Collection, Iterable

# Gives the first few of these datasets, pickled: at least one, and about `FETCH_BYTES` at most.
Fetch = Callable[[list[str]], dict[str, bytes]]

FETCH_BYTES = 8_000_000
RUNNER_BYTES = 12_000_000  # What a runner keeps, unless its present cells need more.
WORKER_BYTES = 32_000_000  # What a worker keeps for all its runners.


def first_few(keys: Iterable[str], pickled: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """As many of the first ``keys`` as one fetch carries, up to one that ``pickled`` lacks."""
    found, size = {}, 0
    for key in keys:
        if size >= FETCH_BYTES or (data := pickled(key)) is None:
            break
        found[key] = data
        size += len(data)
    return found


class Recency:
    """The sizes of the datasets that are held, least recently used first."""

    def __init__(self, most_bytes: int) -> None:
        self._most, self._sizes = most_bytes, dict[str, int]()

    def __contains__(self, key: str) -> bool:
        return key in self._sizes

    def use(self, keys: Collection[str], new: dict[str, bytes]) -> list[str]:
        """Note that ``keys`` are in use, some of them ``new``; return the old ones to drop."""
        for key in keys:
            self._sizes[key] = self._sizes.pop(key, 0) or len(new[key])
        excess, dropped = sum(self._sizes.values()) - self._most, []
        for key in list(self._sizes)[: len(self._sizes) - len(keys)]:
            if excess <= 0:
                break
            excess -= self._sizes.pop(key)
            dropped.append(key)
        return dropped


class DatasetCache:
    """A `Fetch` that spares the driver from sending a dataset again for each runner."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._held = fetch, dict[str, bytes]()
        self._recency = Recency(WORKER_BYTES)
        self._lock = threading.Lock()

    def __call__(self, keys: list[str]) -> dict[str, bytes]:
        with self._lock:
            fetched = {}
            if keys[0] not in self._held:
                fetched = self._fetch([key for key in keys if key not in self._held])
            self._held |= fetched
            found = first_few(keys, self._held.get)
            for key in self._recency.use(fetched | found, self._held):
                del self._held[key]
            return found
