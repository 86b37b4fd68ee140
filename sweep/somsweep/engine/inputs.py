"""A spec's datasets, each read and checked by every problem that its methods belong to."""

import hashlib
import logging
import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from somcore.errors import InputError, located
from somsweep.digests import file_digest
from somsweep.engine.log import Record, packed
from somsweep.engine.packing import pack
from somsweep.engine.parameters import BoundMethod
from somsweep.engine.returns import standardise
from somsweep.engine.spec import validated
from somsweep.problems.registry import PROBLEMS, problem_named

logger = logging.getLogger(__name__)


@dataclass
class Loaded:
    """One dataset as one problem reads it."""

    problem: str
    data: Any
    key: str
    files: dict[str, Path]

    @cached_property
    def record(self) -> Record:
        """The dataset's record in the log, which lets a results folder open without its inputs.

        Its key is its own, because a description can change while no cell does.
        """
        values = pack([standardise(problem_named(self.problem).describe(self.data), ())])
        key = hashlib.sha256(packed(values)).hexdigest()
        return {"kind": "dataset", "key": key, **values}


def unpickled(key: str, pickled: bytes, fetch: Callable[[str], bytes], folder: Path) -> Any:
    """A dataset on a worker, its file copied into ``folder``. ``fetch`` calls `Sweep.fetch`."""
    data = pickle.loads(pickled)
    if tree := getattr(data, "tree", None):
        tree.place(folder, lambda number: fetch(f"{key}#{number}"))
    return data


def load_datasets(
    entries: Mapping[str, dict[str, Any]], methods: Mapping[str, BoundMethod], folder: Path
) -> dict[str, dict[str, Loaded]]:
    """Each dataset as each problem reads it. Every method learns the keys of those that it gets."""
    users = [method for method in methods.values() if method.uses_data]
    if users and not entries:
        raise InputError(
            f"{users[0].label} needs a dataset: add a table such as [datasets.mine] "
            'with sequences = "mine.fa" or, for a plain method, file = "mine.csv"'
        )
    problems = sorted({user.method.declaration.problem for user in users}) or ["plain"]
    datasets = {}
    for name, entry in entries.items():
        with located(f"dataset {name}"):
            datasets[name] = {problem: _load(entry, problem, folder) for problem in problems}
    for user in users:
        problem = user.method.declaration.problem
        user.dataset_keys = [loaded[problem].key for loaded in datasets.values()]
    for key in dict.fromkeys(key for entry in entries.values() for key in entry):
        if all(_is_for_others(key, problem) for problem in problems):
            readers = [name for name in PROBLEMS if key in problem_named(name).Entry.model_fields]
            logger.warning(
                "The dataset key %r has no effect: it is for %s methods, and this spec has none.",
                *(key, " and ".join(readers)),
            )
    return datasets


def _load(entry: dict[str, Any], problem_name: str, folder: Path) -> Loaded:
    problem = problem_named(problem_name)
    keys = {key: value for key, value in entry.items() if not _is_for_others(key, problem_name)}
    checked = validated(problem.Entry, keys, folder=folder)
    try:
        data = problem.load(checked)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    files = {key: value for key, value in checked if isinstance(value, Path)}
    return Loaded(problem_name, data, f"{problem_name} {problem.digest(data)}", files)


def provenance(loaded: Collection[Loaded]) -> dict[str, Any]:
    files = {key: path for dataset in loaded for key, path in dataset.files.items()}
    return {
        "keys": [dataset.record["key"] for dataset in loaded],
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
