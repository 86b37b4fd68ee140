"""From a spec to a plan. All checking happens here, up front."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somcore.settings import check_setting
from somsweep.engine.axes import SpecAxis, read_axis, refuse_repeats, split_algorithms
from somsweep.engine.conditions import add_conditions
from somsweep.engine.inputs import Loaded, load_datasets, provenance
from somsweep.engine.labels import Named, as_labels, plain
from somsweep.engine.methods import Loader
from somsweep.engine.parameters import BoundMethod, bind_methods, swept_names
from somsweep.engine.plan import CELL_VARIABLES, Columns, Plan
from somsweep.engine.shipping import ShippedModules
from somsweep.engine.spec import Limits, Spec, SpecSource, read_spec
from somsweep.methods.registry import METHODS, METHODS_WITHOUT_SEQUENCES
from somsweep.problems.directions import Direction


@dataclass
class Sweep:
    plan: Plan  # What the log keeps.
    datasets: list[Loaded]
    methods: dict[str, BoundMethod]
    labels_by_dataset: dict[str, list[list[Any]]]  # Of the axes that are written as rules.
    limits: Limits
    shipped: ShippedModules
    reserved: frozenset[str]  # The names that no result may have.

    def fetch(self, key: str) -> bytes:
        """A pickled dataset for a worker or, for ``KEY#NUMBER``, a piece of that dataset's file."""
        key, _, piece = key.partition("#")
        data = self._datasets_by_key[key].data
        return data.tree.piece(int(piece)) if piece else pickle.dumps(data, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def _datasets_by_key(self) -> dict[str, Loaded]:
        return {dataset.key: dataset for dataset in self.datasets}


def prepare(source: SpecSource, paths: Mapping[str, Any]) -> Sweep:
    """Read and check a spec and all its inputs."""
    with located("spec" if isinstance(source, Mapping) else source):
        return _prepare(*read_spec(source, paths))


def _prepare(spec: Spec, folder: Path) -> Sweep:
    shipped, axes = ShippedModules(folder), {}
    has_sequences = any("sequences" in entry for entry in spec.datasets.values())
    loader = Loader(shipped, METHODS if has_sequences else METHODS_WITHOUT_SEQUENCES)
    with located("[axes]"):
        targets, written = split_algorithms(spec.axes)
        functions = loader.methods(targets)
        parameters = {name for function in functions.values() for name in function.keywords}
        for name in written:
            with located(name):
                axes[name] = read_axis(name, written[name], parameters)
    if spec.datasets and "dataset" in {*axes, *spec.settings}:
        raise InputError("give either [datasets] tables or plain labels under `dataset`, not both")
    methods = bind_methods(functions, axes, spec.settings, folder)
    datasets = load_datasets(spec.datasets, methods, folder)
    allowed = _apply_rules(axes, methods, datasets)
    labels, companions = _label_axes(axes, methods)
    problems = labels.pop("dataset", list(datasets))
    labels = ({"dataset": problems} if problems else {}) | {"algorithm": list(methods)} | labels
    plan = Plan(
        axes=labels,
        applicable=np.ones([1] * len(labels), bool),
        methods={label: method.plan() for label, method in methods.items()},
        companions=companions,
        datasets={name: provenance(loaded.values()) for name, loaded in datasets.items()},
        descriptions={
            n: text for f in functions.values() for n, text in f.problem.variables.items()
        },
        spec=_recorded(spec, axes, {label: functions[label].reference for label in targets}),
        repeats=_repeats(axes),
        directions=_directions(spec, methods),
        sampled={name: axis.sampled for name, axis in axes.items() if axis.sampled},
    )
    with located("[axes]"):
        add_conditions(plan, axes, methods)
    plan.link_stages(named=targets)
    _exclude(plan, allowed, spec.exclude)
    with located("[axes]"):
        plan.check_size()
    for method in methods.values():
        method.check_combinations(plan)
    reserved = frozenset([*labels, *swept_names(axes), *CELL_VARIABLES])
    loaded = [dataset for by_problem in datasets.values() for dataset in by_problem.values()]
    return Sweep(plan, loaded, methods, allowed, spec.limits, shipped, reserved)


def _repeats(axes: Mapping[str, SpecAxis]) -> str:
    declared = [name for name, axis in axes.items() if axis.replicate]
    if len(declared) > 1:
        raise InputError(f"only one axis can be the repeats, but {' and '.join(declared)} say so")
    return declared[0] if declared else "seed"


def _directions(spec: Spec, methods: Mapping[str, BoundMethod]) -> dict[str, str]:
    """Which way each metric is better, as the spec declares, or else as its methods do."""
    directions: dict[str, str] = dict(spec.metrics)
    for label, bound in methods.items():
        for metric, direction in bound.method.declaration.metrics.items():
            with located(label), located("metrics"):
                check_setting(metric, direction, Direction)
            if directions.setdefault(metric, direction) != direction and metric not in spec.metrics:
                raise InputError(f"methods disagree on which way {metric} is better; add [metrics]")
    return directions


def _exclude(
    plan: Plan, allowed: dict[str, list[list[Any]]], exclusions: list[dict[str, Any]]
) -> None:
    for axis, by_dataset in allowed.items():
        shape = [-1 if other == axis else 1 for other in list(plan.axes)[1:]]
        masks = [np.isin(plan.axes[axis], labels).reshape(shape) for labels in by_dataset]
        plan.applicable = plan.applicable & np.stack(masks)
    with located("[[exclude]]"):
        for exclusion in exclusions:
            plan.exclude(exclusion)
        plan.exclude_loose_stages()
        if not plan.applicable.any():
            raise InputError("that leaves no cell to run")


def _recorded(
    spec: Spec, axes: Mapping[str, SpecAxis], references: dict[str, str]
) -> dict[str, Any]:
    """The spec as plain data. ``references`` are those of the methods that it names, by label."""
    is_renamed = list(references) != list(references.values())
    written = {name: axis.written for name, axis in axes.items()}
    written = {"algorithm": references if is_renamed else list(references)} | written
    others = spec.model_dump(exclude={"axes", "paths", "settings", "exclude"}, exclude_none=True)
    return plain(others | {"exclude": spec.exclude, "settings": spec.settings, "axes": written})


def _apply_rules(
    axes: Mapping[str, SpecAxis],
    methods: Mapping[str, BoundMethod],
    datasets: Mapping[str, Mapping[str, Loaded]],
) -> dict[str, list[list[Any]]]:
    """Give each axis with a rule the union of its datasets' labels. Return each dataset's."""
    allowed: dict[str, list[list[Any]]] = {}
    for name, axis in axes.items():
        if not axis.rule:
            continue
        takers = (bound.method for bound in methods.values() if name in bound.parameters)
        method = next((m for m in takers if m.declaration.problem != "plain"), None)
        if method is None:
            raise InputError(
                f"[axes]: {name}: write a list of labels, {{ count = N }}, {{ linspace = [0, 1], "
                "count = N } or, to name the labels, { values = { low = 1, high = 9 } }"
            )
        allowed[name] = []
        for dataset, loaded in datasets.items():
            with located(f"dataset {dataset}"):
                data = loaded[method.declaration.problem].data
                allowed[name].append(list(method.problem.labels(name, axis.rule, data)))
        axis.columns[name] = sorted({label for labels in allowed[name] for label in labels})
    return allowed


def _label_axes(
    axes: Mapping[str, SpecAxis], methods: Mapping[str, BoundMethod]
) -> tuple[dict[str, list[Any]], Columns]:
    """Each axis's labels, and those of each parameter of the axes that set several."""
    labels: dict[str, list[Any]] = {}
    companions: Columns = {}
    for name, axis in axes.items():
        columns = {
            parameter: as_labels(_spelt(name, parameter, values, methods))
            for parameter, values in axis.columns.items()
        }
        if axis.sampled:
            companions[name], labels[name] = columns, list(range(len(axis)))
        elif axis.together:
            companions[name] = columns
            labels[name] = [
                " ".join(f"{key}={value}" for key, value in zip(columns, row, strict=True))
                for row in zip(*columns.values(), strict=True)
            ]
        else:
            labels[name] = axis.names or columns[name]
        with located("[axes]"), located(name):
            refuse_repeats(labels[name])
    return labels, companions


def _spelt(
    axis: str, name: str, values: list[Any], methods: Mapping[str, BoundMethod]
) -> list[Any]:
    """Values as the first method with an opinion spells them: 10X10 as 10x10."""
    for method in methods.values():
        checked = method.axes.get(axis, {}).get(name, values)
        is_converted = checked is not values and Named not in map(type, values)
        if is_converted and set(map(type, checked)) <= {int, float, str}:
            return checked
    return values
