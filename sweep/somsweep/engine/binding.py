"""Giving a method's function the values of one cell after another."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType, NoneType
from typing import Any

import numpy as np

from somsweep.engine.plan import Indices, Mask
from somsweep.engine.provenance import States
from somsweep.engine.work import Arguments, Call
from somsweep.problems.registry import problem_named
from somsweep.protocol import declaration_of

Rows = list[dict[str, Any]]

_IMMUTABLE = {int, float, str, bool, NoneType}


class BoundFunction:
    """A method's function, bound to one cell's values at a time: what its problem calls.

    ``names_files`` says that a file which a setting names counts as read, heard or not.
    """

    def __init__(
        self,
        call: Call,
        function: Callable[..., Any],
        arguments: Arguments,
        spec_folder: Path,
        *,
        names_files: bool,
    ) -> None:
        self.call, self._function, self._folder = call, function, spec_folder
        self.__somsweep__ = declaration_of(self._function)
        self._problem = problem_named(call.problem)
        self._settings = arguments.settings | {"spec_folder": self._folder}
        self._columns = [
            (axis, name, values)
            for axis, parameters in arguments.axes.items()
            for name, values in parameters.items()
        ]
        self._fixed = [*arguments.settings.values(), *arguments.defaults]
        columns = [self._fixed, *(values for _, _, values in self._columns)]
        kinds = {kind for values in columns for kind in set(map(type, values))}
        self._mutable = any(not issubclass(kind, np.generic | Path) for kind in kinds - _IMMUTABLE)
        swept = {name for _, name, _ in self._columns}
        self._only_function = not (self._mutable or call.for_problem or swept - call.for_function)
        self._passed = {n: value for n, value in self._settings.items() if n in call.for_function}
        self._fingerprints = {id(thing): states for thing, states in arguments.named}
        self._names_files = names_files and any(map(self._existing, columns))
        self.inputs = ["dataset"] * bool(call.datasets) + call.needs
        self.needs_preparing = bool(self.inputs or self._fingerprints or self._names_files)
        if call.datasets:
            self._columns.append(("dataset", "dataset", call.datasets))

    def rows(self, where: dict[str, Indices], needs: np.ndarray, mine: Mask) -> Rows:
        """The swept values of its cells in a batch, the last first, with keys for their inputs."""
        rows: Rows = [{} for _ in range(np.count_nonzero(mine))]
        for axis, name, column in self._columns:
            for row, position in zip(rows, where[axis][mine].tolist(), strict=True):
                row[name] = column[position]
        for name, stage_cells in zip(self.call.needs, needs[mine].T.tolist(), strict=False):
            for row, cell in zip(rows, stage_cells, strict=True):
                row[name] = f"stage {cell}"
        for name, masks in self.call.conditions.items():
            for axis, passed in masks.items():
                for cell in np.flatnonzero(~np.asarray(passed)[where[axis][mine]]).tolist():
                    rows[cell].pop(name, None)
        return rows[::-1]

    def fingerprints_of(self, values: dict[str, Any]) -> States:
        """Of the objects among a cell's values that its identity holds by their names alone."""
        given = (*self._fixed, *values.values()) if self._fingerprints else ()
        found = (self._fingerprints.get(id(value), {}) for value in given)
        return {name: state for states in found for name, state in states.items()}

    def paths_of(self, values: dict[str, Any]) -> list[str]:
        swept = (value for name, value in values.items() if name not in self.inputs)
        return self._existing([*self._fixed, *swept]) if self._names_files else []

    def _existing(self, values: Iterable[Any]) -> list[str]:
        """What exists of the files that texts name, and of the folders too that paths name."""
        found = []
        for value in paths_in(values):
            exists = os.path.isfile if isinstance(value, str) else os.path.exists
            places = (os.path.expanduser(value), os.path.join(self._folder, value))
            found += list(filter(exists, places))[:1]
        return found

    def run(self, values: dict[str, Any]) -> Any:
        data = values.pop("dataset") if self.call.datasets else None
        if self._only_function:  # The usual case: nothing to copy, or to keep for the problem.
            self._keywords = self._passed | values
            return self._problem.run(self, data)
        stages = {name: values.pop(name) for name in self.call.needs}
        values = self._settings | values
        if self._mutable:  # A function that changes its list must not change the next cell's.
            modules = {id(v): v for v in values.values() if isinstance(v, ModuleType)}
            values = copy.deepcopy(values, memo=modules)  # These cannot be copied.
        self._keywords = {n: values[n] for n in values if n in self.call.for_function} | stages
        return self._problem.run(self, data, **{n: values[n] for n in self.call.for_problem})

    def __call__(self, dataset: Any) -> Any:
        if self.call.datasets and "dataset" in self.call.for_function:
            self._keywords["dataset"] = dataset
        if self.call.dataset_by_position:
            keywords = dict(self._keywords)
            return self._function(keywords.pop("dataset"), **keywords)
        return self._function(**self._keywords)


def paths_in(values: Iterable[Any]) -> Iterator[str | os.PathLike[str]]:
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
