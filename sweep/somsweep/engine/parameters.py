"""Giving each method the axes and settings that it takes, checked against its annotations."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PydanticUserError

from somcore.errors import InputError, located, suggest
from somcore.settings import AddedLater, DefaultFrom, annotations_of, check_setting
from somsweep.engine.axes import SpecAxis, refuse_repeats
from somsweep.engine.labels import Named, as_value, typed_identity, untyped_identity
from somsweep.engine.methods import REQUIRED, Method
from somsweep.engine.plan import CELL_VARIABLES, Columns, Mask, MethodPlan, Plan, check_combinations
from somsweep.methods.registry import METHODS

# Keywords of xarray's ``isel``, where an axis of that name would select nothing.
_XARRAY_KEYWORDS = ("indexers", "drop", "missing_dims")


class BoundMethod:
    """One label of the ``algorithm`` axis: a method, with what the spec gives it.

    Its values are read on first use, which is after the rules of axes have become labels.
    """

    def __init__(
        self,
        label: str,
        method: Method,
        axes: dict[str, SpecAxis],
        fixed: dict[str, Any],
        folder: Path,
    ) -> None:
        self.label, self.method, self.fixed = label, method, fixed
        self._spec_axes, self._folder = axes, folder
        self.dataset_keys: list[str] = []
        given = [*swept_names(axes), *fixed]
        with located(label):
            self.function_parameters = method.parameters_among(given, fixed)
        self.parameters = method.problem_parameters | self.function_parameters
        # Where the spec's datasets are plain labels, ``dataset`` is a parameter like any other.
        self.uses_data = method.declaration.problem != "plain" or (
            "dataset" in self.parameters and "dataset" not in given
        )
        if self.uses_data:
            self.parameters.pop("dataset", None)
        self.defaults = {
            name: p.default for name, p in self.parameters.items() if name not in given
        }

    @property
    def watches_code(self) -> bool:
        """Whether an edit to its code counts. One that declares a version answers for that."""
        return self.method.declaration.version is None

    def is_annotated(self, name: str) -> bool:
        return self.parameters[name].annotation not in (REQUIRED, Any, object)

    def check(self, name: str, values: list[Any]) -> list[Any]:
        """Values as the function will get them; the same list if its annotation says nothing."""
        if self.is_annotated(name):
            with suppress(PydanticUserError), located(self.label):  # It cannot judge every type.
                return [self._converted(name, value) for value in values]
        return values

    def _converted(self, name: str, value: Any) -> Any:
        if type(value) is Named and not self.method.built_in:
            return value
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        value = check_setting(name, value, self.parameters[name].annotation)
        return (self._folder / value).absolute() if isinstance(value, Path) else value

    @cached_property
    def _settings(self) -> dict[str, Any]:
        settings = {n: self.check(n, [v])[0] for n, v in self.fixed.items() if n in self.parameters}
        for name, default in self.defaults.items():
            if default is REQUIRED:
                raise InputError(
                    f"{self.label}: it needs {name!r}; give that under [axes] or [settings], or, "
                    "if it stands for the data, name it 'dataset'"
                )
            if name in self.method.problem_parameters:
                settings[name] = default
        return settings

    @cached_property
    def _axes(self) -> Columns:
        taken = self.parameters.keys() - self.fixed.keys()
        axes = {name: axis for name, axis in self._spec_axes.items() if taken & axis.columns.keys()}
        check_combinations(map(len, axes.values()))  # Before the labels are checked one by one.
        return {
            name: {n: self.check(n, values) for n, values in axis.columns.items() if n in taken}
            for name, axis in axes.items()
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The fixed values that it is called with."""
        return {name: _unnamed([value])[0] for name, value in self._settings.items()}

    @cached_property
    def axes(self) -> Columns:
        """The values that it is called with along each axis that it takes, except loaded data."""
        return {
            axis: {name: _unnamed(values) for name, values in columns.items()}
            for axis, columns in self._axes.items()
        }

    @property
    def named(self) -> dict[tuple[str, str], Any]:
        """By parameter and label, the objects that its cells' identities hold by name alone."""
        return _objects([self._settings], self._axes.values())

    def identity(self, name: str, value: Any, *, typed: bool) -> Any:
        if not typed:
            return untyped_identity(value)
        return typed_identity(value, files_by_content=self.is_annotated(name))

    def identities(self, identify: Callable[[str, Any], Any]) -> tuple[dict[str, Any], Columns]:
        """Its settings, defaults included, and its axes, as its cells' identities hold them."""
        settings, axes = _identifying(self.parameters, self.defaults | self._settings, self._axes)
        columns: Columns = {"dataset": {"dataset": self.dataset_keys}} if self.uses_data else {}
        for axis, parameters in axes.items():
            columns[axis] = {
                n: [identify(n, v) for v in values] for n, values in parameters.items()
            }
        return {name: identify(name, settings[name]) for name in sorted(settings)}, columns

    def plan(self) -> MethodPlan:
        method, declaration = self.method, self.method.declaration
        version = declaration.version
        typed = not method.built_in or declaration.takes is not None
        settings, axes = self.identities(lambda name, v: self.identity(name, v, typed=typed))
        return MethodPlan(
            reference=method.reference,
            problem=declaration.problem,
            problem_version=method.problem.version,
            # An outside program has yet to be asked for its version.
            version="" if callable(version) else "unversioned" if version is None else str(version),
            settings=settings,
            axes=axes,
            typed=typed,
            needs=method.needs,
        )

    def conditions(self, plan: Plan) -> dict[str, dict[str, Mask]]:
        """For each conditional parameter and each axis that it depends on, where it is passed."""
        return {name: plan.where_passed(name) for name in plan.conditions if name not in self.fixed}

    def check_combinations(self, plan: Plan) -> None:
        """Let an estimator refuse settings that are each right but wrong together."""
        if not (estimator := self.method.declaration.settings):
            return
        known = annotations_of(estimator).keys()
        axes = [axis for axis, columns in self.axes.items() if columns.keys() & known - {"seed"}]
        others = tuple(number for number, axis in enumerate(plan.axes) if axis not in axes)
        conditions = self.conditions(plan)
        for where in np.argwhere(plan.planned(self.label).any(axis=others)):
            values = dict(self.settings)
            for axis, position in zip(axes, where, strict=True):
                values |= {name: column[position] for name, column in self.axes[axis].items()}
            for name, masks in conditions.items():
                if not all(masks[a][at] for a, at in zip(axes, where, strict=True) if a in masks):
                    values.pop(name, None)
            with located(self.label):
                estimator(**{name: values[name] for name in values.keys() & known}).check()


def bind_methods(
    methods: Mapping[str, Method], axes: dict[str, SpecAxis], settings: dict[str, Any], folder: Path
) -> dict[str, BoundMethod]:
    """Share out a spec's axes and settings, and refuse names that no method takes."""

    def is_method_table(key: str) -> bool:  # One for a method that is dropped for now may stay.
        return isinstance(settings[key], dict) and (key in methods or key in METHODS or ":" in key)

    tables = {key: _as_values(settings[key]) for key in filter(is_method_table, settings)}
    shared = _as_values({key: value for key, value in settings.items() if key not in tables})
    _objects([shared, *tables.values()], (axis.columns for axis in axes.values()))
    bound = {
        label: BoundMethod(label, method, axes, shared | tables.get(label, {}), folder)
        for label, method in methods.items()
    }
    taken = {name for method in bound.values() for name in method.parameters}
    with located("[axes]"):
        _check_axis_names(axes, methods, taken)
    for name in shared:
        if name in swept_names(axes):
            raise InputError(f"{name!r} is both an axis and a setting")
        if name not in taken:
            hint = suggest(name, [*taken, *methods])
            raise InputError(f"[settings]: no method takes {name!r}; {hint}")
    for label, method in bound.items():
        for name in method.fixed.keys() - shared.keys() - method.parameters.keys():
            hint = suggest(name, method.parameters)
            raise InputError(f"[settings.{label}]: it takes no {name!r}; {hint}")
    return bound


def _as_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: as_value(value) for name, value in settings.items()}


def _unnamed(values: list[Any]) -> list[Any]:
    """Values as a function gets them; the same list if none is `Named`."""
    if Named not in map(type, values):
        return values
    return [value.value if type(value) is Named else value for value in values]


def _objects(
    settings: Iterable[dict[str, Any]], columns: Iterable[dict[str, list[Any]]]
) -> dict[tuple[str, str], Any]:
    """By parameter and label. Two under one name are refused, since they would make one cell."""
    swept = ((name, v) for table in columns for name, values in table.items() for v in values)
    objects: dict[tuple[str, str], Any] = {}
    for name, v in chain(swept, *(table.items() for table in settings)):
        if type(v) is Named and objects.setdefault((name, v.name), v.value) is not v.value:
            raise InputError(
                f"{name} has two values called {v.name}; name them, as the labels of an axis "
                f'such as "{name}": {{"first": one, "second": other}}'
            )
    return objects


def swept_names(axes: Mapping[str, SpecAxis]) -> list[str]:
    return [name for axis in axes.values() for name in axis.columns]


def _check_axis_names(
    axes: dict[str, SpecAxis], methods: Mapping[str, Method], taken: set[str]
) -> None:
    results = (name for method in methods.values() for name in method.problem.variables)
    reserved = {"algorithm", "spec_folder", *CELL_VARIABLES, *results, *_XARRAY_KEYWORDS}
    names = [*(name for name, axis in axes.items() if axis.together), *swept_names(axes)]
    refuse_repeats(names)
    if "dataset" in names and "dataset" not in axes:
        raise InputError("the datasets are the problems, so give `dataset` an axis of its own")
    for name in names:
        if name in reserved or not re.fullmatch(r"(?!__)\w+", name):
            raise InputError(
                f"{name!r} cannot name an axis: xarray or the results use that name, or "
                "it has characters other than letters, digits and _"
            )
    for name in swept_names(axes):
        if name not in taken:
            raise InputError(f"no method takes {name!r}; {suggest(name, taken)}")


def _identifying(
    parameters: Mapping[str, inspect.Parameter], settings: Mapping[str, Any], axes: Columns
) -> tuple[dict[str, Any], Columns]:
    """A method's fixed settings and axes, as its cells' identities hold them.

    A default that follows another setting becomes the value that it stands for, along that
    setting's axis if it has one. A setting that was added later is left out while at its default.
    """
    fixed, swept = dict(settings), {axis: dict(columns) for axis, columns in axes.items()}
    for name, value in settings.items():
        for mark in getattr(parameters[name].annotation, "__metadata__", ()):
            if isinstance(mark, AddedLater | DefaultFrom) and value == parameters[name].default:
                del fixed[name]
            if isinstance(mark, DefaultFrom) and name not in fixed:
                if mark.setting in settings:
                    fixed[name] = mark.rule(settings[mark.setting])
                for columns in swept.values():
                    if mark.setting in columns:
                        columns[name] = list(map(mark.rule, columns[mark.setting]))
    return fixed, swept
