"""From a spec to a plan and the work that it stands for. All checking happens here, up front."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import InputError, located, suggest
from somcore.settings import annotations_of
from somsweep.engine.plan import CELL_VARIABLES, MethodPlan, Plan, check_combinations
from somsweep.engine.planning.axes import (
    Axis,
    as_one_kind,
    plain,
    read_axis,
    refuse_repeats,
    split_algorithms,
)
from somsweep.engine.planning.datasets import Loaded, load_dataset, provenance
from somsweep.engine.planning.defaults import identifying
from somsweep.engine.planning.spec import Spec, SpecSource, read_spec
from somsweep.engine.usercode.methods import PROVIDED, REQUIRED, Method, canonical, load_methods
from somsweep.engine.worker.cell_calls import Call, Work
from somsweep.engine.worker.processes import import_ahead
from somsweep.methods.registry import METHODS

# The keywords of xarray's ``sel`` and ``isel``, where an axis of that name would select nothing.
_XARRAY_KEYWORDS = ("indexers", "tolerance", "drop", "missing_dims")


@dataclass
class Sweep:
    plan: Plan
    work: Work
    datasets: list[Loaded]


def prepare(source: SpecSource, paths: Mapping[str, Any]) -> Sweep:
    """Read and check a spec and all its inputs."""
    with located("spec" if isinstance(source, Mapping) else source):
        return _Planner(*read_spec(source, paths)).sweep()


class _Planner:
    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec, self.folder = spec, folder
        with located("[axes]"):
            self.targets, self.written = split_algorithms(spec.axes)
            self.axes: dict[str, Axis] = {}
            for name, written in self.written.items():
                with located(name):
                    self.axes[name] = read_axis(name, written)
            built_in = [METHODS.get(t, "") for t in self.targets.values() if isinstance(t, str)]
            import_ahead(name.partition(":")[0] for name in built_in)
            self.methods, self.sources = load_methods(self.targets, folder)
        with located("[settings]"):
            self.settings = plain(spec.settings)
        self.shared = {k: v for k, v in self.settings.items() if not self._is_method_table(k, v)}
        self.swept = [name for axis in self.axes.values() for name in axis.columns]
        self.descriptions = {
            name: text
            for method in self.methods.values()
            for name, text in method.problem.variables.items()
        }
        self.parameters = {label: self._parameters(label) for label in self.methods}
        self._check_names()
        for label in self.methods:  # Before the labels are checked one by one.
            taken = [a for a in self.axes.values() if a.columns.keys() & self._taken(label).keys()]
            check_combinations(len(a) for a in taken if a.columns.keys() - self._fixed(label))

    def sweep(self) -> Sweep:
        self.datasets = self._load_datasets()
        allowed = {name: self._apply_rule(name) for name, axis in self.axes.items() if axis.rule}
        labels: dict[str, list[Any]] = {"dataset": list(self.datasets)} if self.datasets else {}
        labels["algorithm"] = list(self.methods)
        labels |= {name: self._labels(name) for name in self.axes}
        calls = {label: self._call(label) for label in self.methods}
        plan = Plan(
            axes=labels,
            applicable=np.ones([1] * len(labels), bool),
            methods={label: self._method_plan(label, call) for label, call in calls.items()},
            companions={
                name: {key: as_one_kind(values) for key, values in axis.columns.items()}
                for name, axis in self.axes.items()
                if axis.together
            },
            datasets={name: provenance(own.values()) for name, own in self.datasets.items()},
            descriptions=self.descriptions,
            spec=self._resolved_spec(),
        )
        self._exclude(plan, allowed)
        with located("[axes]"):
            plan.check_size()
        for label, call in calls.items():
            self._check_combinations(plan, label, call)
        work = Work(
            axes=dict(zip(labels, plan.shape, strict=True)),
            calls=list(calls.values()),
            sources=self.sources,
            folder=self.folder.absolute(),
            reserved=frozenset([*labels, *self.swept, *CELL_VARIABLES]),
            seconds=self.spec.limits.seconds,
            memory=self.spec.limits.memory,
            cores=self.spec.limits.cores,
        )
        loaded = [one for own in self.datasets.values() for one in own.values()]
        return Sweep(plan, work, loaded)

    def _is_method_table(self, key: str, value: Any) -> bool:
        """A table for a method that the spec has dropped for now may stay."""
        return isinstance(value, dict) and (key in self.methods or key in METHODS or ":" in key)

    def _fixed(self, label: str) -> dict[str, Any]:
        own = self.settings.get(label)
        return self.shared | (own if isinstance(own, dict) else {})

    def _parameters(self, label: str) -> dict[str, inspect.Parameter]:
        """The function's parameters, with those that only the spec can tell."""
        method, fixed = self.methods[label], self._fixed(label)
        further = [*self.swept, *fixed] if method.takes_any else []
        if method.declaration.takes:
            with located(label):
                further = list(method.declaration.takes(fixed))
        kind = inspect.Parameter.KEYWORD_ONLY
        blank = {name: inspect.Parameter("any", kind) for name in further}
        return blank | method.parameters

    def _taken(self, label: str) -> dict[str, inspect.Parameter]:
        return self.methods[label].problem_parameters | self.parameters[label]

    def _check_names(self) -> None:
        taken = {name for label in self.methods for name in self._taken(label)}
        reserved = {*PROVIDED, *CELL_VARIABLES, *self.descriptions, *_XARRAY_KEYWORDS}
        groups = [name for name, axis in self.axes.items() if axis.together]
        with located("[axes]"):
            refuse_repeats([*groups, *self.swept])
            for name in (*groups, *self.swept):
                if name in reserved or name == "algorithm" or not re.fullmatch(r"(?!__)\w+", name):
                    raise InputError(
                        f"{name!r} cannot name an axis: xarray or the results use that name, or "
                        "it has characters other than letters, digits and _"
                    )
            for name in self.swept:
                if name not in taken:
                    raise InputError(f"no method takes {name!r}; {suggest(name, taken)}")
        for name in self.shared:
            if name in self.swept:
                raise InputError(f"{name!r} is both an axis and a setting")
            if name not in taken:
                hint = suggest(name, [*taken, *self.methods])
                raise InputError(f"[settings]: no method takes {name!r}; {hint}")
        for label in self.methods:
            own = self._taken(label)
            for name in self._fixed(label).keys() - self.shared.keys() - own.keys():
                raise InputError(f"[settings.{label}]: it takes no {name!r}; {suggest(name, own)}")

    def _uses_data(self, method: Method) -> bool:
        return "dataset" in method.provided or method.declaration.problem != "plain"

    def _load_datasets(self) -> dict[str, dict[str, Loaded]]:
        users = {label: own for label, own in self.methods.items() if self._uses_data(own)}
        if users and not self.spec.datasets:
            raise InputError(
                f"{next(iter(users))} needs a dataset: add a table such as [datasets.mine] "
                'with sequences = "mine.fa"'
            )
        problems = sorted({method.declaration.problem for method in users.values()})
        datasets = {}
        for name, entry in self.spec.datasets.items():
            with located(f"dataset {name}"):
                datasets[name] = load_dataset(entry, problems or ["plain"], self.folder)
        return datasets

    def _apply_rule(self, name: str) -> dict[str, list[Any]]:
        """Give an axis the union of its datasets' labels, and return each dataset's own."""
        axis = self.axes[name]
        takers = (own for label, own in self.methods.items() if name in self._taken(label))
        method = max(takers, key=lambda method: method.declaration.problem != "plain")
        if method.declaration.problem == "plain":
            raise InputError(f"[axes]: {name}: write a list of labels, or {{ count = N }}")
        allowed = {}
        for dataset, loaded in self.datasets.items():
            with located(f"dataset {dataset}"):
                data = loaded[method.declaration.problem].data
                allowed[dataset] = list(method.problem.labels(name, axis.rule, data))
        axis.columns[name] = sorted({label for own in allowed.values() for label in own})
        return allowed

    def _labels(self, name: str) -> list[Any]:
        """An axis's labels, spelt as the methods that take it spell them: 10X10 as 10x10."""
        axis = self.axes[name]
        with located("[axes]"):
            for parameter, values in axis.columns.items():
                for label, method in self.methods.items():
                    if own := self._taken(label).get(parameter):
                        checked = method.check(own, values, self.folder)
                        if checked is not values and set(map(type, checked)) <= {int, float, str}:
                            axis.columns[parameter] = checked
                            break
            with located(name):
                refuse_repeats(labels := axis.labels())
        return labels

    def _call(self, label: str) -> Call:
        method, taken, fixed = self.methods[label], self._taken(label), self._fixed(label)
        with located(label):
            settings = {
                name: method.check(taken[name], [value], self.folder)[0]
                for name, value in fixed.items()
                if name in taken
            }
            axes = {}
            if self._uses_data(method):
                keys = [own[method.declaration.problem].key for own in self.datasets.values()]
                axes["dataset"] = {"dataset": keys}
            for name, axis in self.axes.items():
                if columns := {
                    parameter: method.check(taken[parameter], values, self.folder)
                    for parameter, values in axis.columns.items()
                    if parameter in taken and parameter not in fixed
                }:
                    axes[name] = columns
            for name in taken.keys() - {*self.swept, *fixed}:
                if taken[name].default is REQUIRED:
                    raise InputError(
                        f"it needs {name!r}; give that under [axes] or [settings], or, if it "
                        "stands for the sequences, name it 'dataset'"
                    )
                if name in method.problem_parameters:
                    settings[name] = taken[name].default
        return Call(
            function=method.shipped,
            problem=method.declaration.problem,
            settings=settings,
            axes=axes,
            for_function=frozenset(self.parameters[label]) | method.provided,
            for_problem=frozenset(method.problem_parameters),
        )

    def _method_plan(self, label: str, call: Call) -> MethodPlan:
        method = self.methods[label]
        defaults = {k: own.default for k, own in self._taken(label).items() if k not in self.swept}
        settings, axes = identifying(self._taken(label), defaults | call.settings, call.axes)
        version = method.declaration.version
        return MethodPlan(
            reference=method.reference,
            problem=call.problem,
            problem_version=method.problem.version,
            version="" if callable(version) else method.source or str(version),
            source=method.source,
            settings=canonical(dict(sorted(settings.items()))),
            axes=canonical(axes),
        )

    def _exclude(self, plan: Plan, allowed: dict[str, dict[str, list[Any]]]) -> None:
        for axis, by_dataset in allowed.items():
            shape = [-1 if other == axis else 1 for other in list(plan.axes)[1:]]
            masks = [np.isin(plan.axes[axis], own).reshape(shape) for own in by_dataset.values()]
            plan.applicable = plan.applicable & np.stack(masks)
        with located("[[exclude]]"):
            for exclusion in self.spec.exclude:
                plan.exclude(exclusion)
            if not plan.applicable.any():
                raise InputError("that leaves no cell to run")

    def _check_combinations(self, plan: Plan, label: str, call: Call) -> None:
        """Let an estimator refuse settings that are each right but wrong together."""
        if not (estimator := self.methods[label].declaration.settings):
            return
        known = annotations_of(estimator)
        axes = [axis for axis, own in call.axes.items() if own.keys() & known.keys() - {"seed"}]
        others = tuple(number for number, axis in enumerate(plan.axes) if axis not in axes)
        used = plan.planned(label).any(axis=others)
        for where in np.argwhere(used):
            values = dict(call.settings)
            for axis, position in zip(axes, where, strict=True):
                values |= {name: column[position] for name, column in call.axes[axis].items()}
            with located(label):
                estimator(**{name: values[name] for name in values.keys() & known.keys()}).check()

    def _resolved_spec(self) -> dict[str, Any]:
        algorithms = {label: method.reference for label, method in self.methods.items()}
        renamed = any(label != reference for label, reference in algorithms.items())
        return plain(
            self.spec.model_dump(exclude={"axes", "paths"}, exclude_none=True)
            | {"axes": {"algorithm": algorithms if renamed else list(algorithms), **self.written}}
        )
