"""The values that one method's cells get, and the files and folders that those values name."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from somsweep.engine.plan import Columns

PathOrText = str | os.PathLike[str]


@dataclass
class Arguments:
    settings: dict[str, Any]
    axes: Columns
    defaults: list[PathOrText]  # Those that could name a file. The function has them itself.
    hashed: dict[str, str]  # The digests, by path, that stand in its cells' identities.


def paths_in(values: Iterable[Any]) -> Iterator[PathOrText]:
    """The texts and paths among values, also inside lists and tables."""
    for value in values:
        if type(value) in (int, float):
            continue
        if isinstance(value, str | os.PathLike):
            yield value
        elif isinstance(value, list | tuple | set | frozenset):
            yield from paths_in(value)
        elif isinstance(value, Mapping):
            yield from paths_in(value.values())


def named_by(values: Iterable[Any], spec_folder: Path) -> list[str]:
    """What exists of the files that text names, and of the files and folders that paths name."""
    found = []
    for value in paths_in(values):
        exists = os.path.isfile if isinstance(value, str) else os.path.exists
        places = (os.path.expanduser(value), os.path.join(spec_folder, value))
        if path := next(filter(exists, places), None):
            found.append(path if ".." in path else os.path.normpath(path))
    return found
