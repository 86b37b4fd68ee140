"""The part of a dataset that a method may see: never its name or its answer key."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from somcore.sequences import write_fasta
from somsweep.problems.file_tree import FileTree

Shared = TypeVar("Shared")


@dataclass(eq=False)
class Dataset:
    """The sequences or the file that a method is given, as its parameter ``dataset``.

    Attributes
    ----------
    ids : tuple of str
        Each sequence's id. There are none if the spec gives only ``file``.
    sequences : tuple of str
        Their letters, in upper case.
    background : tuple of str or None
        The background's sequences, if the spec names any or the dataset is of peaks.

    Examples
    --------
    >>> import somsweep
    >>> dataset = somsweep.Dataset(("a", "b"), ("ACGT", "TTGACA"))
    >>> dataset.shared("letters", lambda: sum(map(len, dataset.sequences)))
    10
    """

    ids: tuple[str, ...]
    sequences: tuple[str, ...]
    background: tuple[str, ...] | None = None
    tree: FileTree | None = field(default=None, init=False, repr=False)
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def file(self) -> Path:
        """This worker's read-only copy of the spec's ``file``; without that key, `fasta`."""
        return self.tree.path if self.tree else self.fasta

    @cached_property
    def fasta(self) -> Path:
        """The sequences as a file on this worker, for outside programs."""
        path = Path(tempfile.mkdtemp(), "sequences.fa")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        return write_fasta(path, zip(self.ids, self.sequences, strict=True))

    def shared(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """Compute something once on each worker, for all the cells of this dataset that need it.

        Parameters
        ----------
        key : hashable
            Names the value. It must include every setting that the value depends on.
        compute : callable
            Takes no arguments, and is called only if this worker has no value for ``key`` yet.

        Returns
        -------
        object
            What ``compute`` returned. Later cells get the same object, so do not change it.
        """
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]
