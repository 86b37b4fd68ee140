"""A spec's datasets, each read and checked by every problem that its methods belong to."""

import hashlib
import pickle
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from somcore.errors import InputError
from somsweep.engine.planning.spec import validated
from somsweep.engine.store.log import Record, frame
from somsweep.engine.store.packing import pack, standardise
from somsweep.engine.usercode.methods import file_digest, problem_named
from somsweep.problems.registry import PROBLEMS


@dataclass
class Loaded:
    """One dataset as one problem reads it."""

    problem: str
    data: Any
    key: str
    files: dict[str, Path]

    @cached_property
    def record(self) -> Record:
        """What the log keeps of it, so that a results folder needs no input file.

        Its key is its own, because a description can change while no cell does.
        """
        pieces = pack([standardise(problem_named(self.problem).describe(self.data), ())])
        key = hashlib.sha256(frame({"pieces": pieces})).hexdigest()
        return {"kind": "dataset", "key": key, "pieces": pieces}

    def pickled(self) -> bytes:
        return pickle.dumps(self.data, pickle.HIGHEST_PROTOCOL)


def load_dataset(
    entry: dict[str, Any], problems: Collection[str], folder: Path
) -> dict[str, Loaded]:
    loaded = {}
    for name in problems:
        problem = problem_named(name)
        own = {key: value for key, value in entry.items() if not _is_for_others(key, name)}
        checked = validated(problem.Entry, own, folder=folder)
        try:
            data = problem.load(checked)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        files = {key: value for key, value in checked if isinstance(value, Path)}
        loaded[name] = Loaded(name, data, f"{name} {problem.digest(data)}", files)
    return loaded


def provenance(loaded: Collection[Loaded]) -> dict[str, Any]:
    files = {key: path for own in loaded for key, path in own.files.items()}
    return {
        "keys": [own.record["key"] for own in loaded],
        # A pipe has been read already, and cannot be again.
        "files": {
            key: {"name": path.name, "sha256": file_digest(path) if path.is_file() else None}
            for key, path in files.items()
        },
    }


def _is_for_others(key: str, problem: str) -> bool:
    """Whether only other problems read this key, as a plain method has no use for ``sites``."""
    return key not in problem_named(problem).Entry.model_fields and any(
        key in problem_named(other).Entry.model_fields for other in PROBLEMS
    )
