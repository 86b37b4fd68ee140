"""The part of a dataset that a method may see: never its name or its answer key."""

import tempfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from somcore.sequences import write_fasta

Shared = TypeVar("Shared")


@dataclass(eq=False)
class Dataset:
    """Upper-case sequences with their ids, and the background's sequences if the spec has any."""

    ids: tuple[str, ...]
    sequences: tuple[str, ...]
    background: tuple[str, ...] | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def fasta(self) -> Path:
        """The sequences as a file on this worker, for outside programs."""
        path = Path(tempfile.mkdtemp(), "sequences.fa")  # A worker's temporary folder goes with it.
        return write_fasta(path, zip(self.ids, self.sequences, strict=True))

    def shared(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """``compute()``, done once per worker for all the cells that ask with this ``key``."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]
