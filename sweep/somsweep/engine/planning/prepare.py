"""From a spec to a plan and the work that it stands for. All checking happens here, up front."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from somcore.errors import InputError, located
from somcore.settings import check_setting
from somsweep.engine.dependencies.surroundings import as_dependencies
from somsweep.engine.packing import Dependencies
from somsweep.engine.plan import CELL_VARIABLES, Plan
from somsweep.engine.planning.axes import read_axes, repeats_axis, split_algorithms
from somsweep.engine.planning.calls import call_of, foreseen_names
from somsweep.engine.planning.conditions import add_conditions
from somsweep.engine.planning.datasets import Loaded, load_datasets, provenance
from somsweep.engine.planning.labels import apply_rules, label_axes
from somsweep.engine.planning.parameters import BoundMethod, bind_methods, swept_names
from somsweep.engine.planning.spec import Spec, SpecSource, read_spec
from somsweep.engine.planning.values import plain
from somsweep.engine.usercode.methods import load_methods
from somsweep.engine.usercode.shipped_modules import ShippedModules
from somsweep.engine.worker.cell_calls import Work
from somsweep.engine.worker.processes import import_ahead
from somsweep.methods.registry import METHODS
from somsweep.problems.directions import Direction


@dataclass
class Sweep:
    plan: Plan  # What the log keeps.
    work: Work  # What workers get.
    datasets: list[Loaded]
    methods: dict[str, BoundMethod]
    labels_by_dataset: dict[str, list[list[Any]]]  # Of the axes that are written as rules.

    def foreseen_dependencies(self, label: str) -> Dependencies:
        """What a method plainly needs, for cells that are kept without having been observed."""
        method = self.methods[label]
        states = self.work.states(foreseen_names(method.method))
        return as_dependencies(states.items(), method.watches_code)


def prepare(source: SpecSource, paths: Mapping[str, Any], outputs: Iterable[Path] = ()) -> Sweep:
    """Read and check a spec and all its inputs. ``outputs`` are what the run itself will write."""
    with located("spec" if isinstance(source, Mapping) else source):
        return _prepare(*read_spec(source, paths), outputs)


def _prepare(spec: Spec, folder: Path, outputs: Iterable[Path]) -> Sweep:
    shipped = ShippedModules(folder)
    with located("[axes]"):
        targets, written = split_algorithms(spec.axes)
        axes = read_axes(written)
        repeats = repeats_axis(axes)
        built_in = [METHODS[t] for t in targets.values() if isinstance(t, str) and t in METHODS]
        import_ahead(path.partition(":")[0] for path in built_in)
        functions = load_methods(targets, shipped)
    with located("[settings]"):
        plain(spec.settings)  # Refuses what cannot identify a cell.
    methods = bind_methods(functions, axes, spec.settings, folder)
    datasets = load_datasets(spec.datasets, methods, folder)
    allowed = apply_rules(axes, methods, datasets)
    labels, companions = label_axes(axes, methods)
    labels = (
        ({"dataset": list(datasets)} if datasets else {}) | {"algorithm": list(methods)} | labels
    )
    plan = Plan(
        axes=labels,
        applicable=np.ones([1] * len(labels), bool),
        methods={label: method.plan() for label, method in methods.items()},
        companions=companions,
        datasets={name: provenance(loaded.values()) for name, loaded in datasets.items()},
        descriptions={
            n: text for f in functions.values() for n, text in f.problem.variables.items()
        },
        spec=_resolved(spec, written, methods),
        repeats=repeats,
        directions=_directions(spec, methods),
        sampled={name: axis.sampled for name, axis in axes.items() if axis.sampled},
    )
    with located("[axes]"):
        add_conditions(plan, axes, methods)
    _exclude(plan, allowed, spec.exclude)
    with located("[axes]"):
        plan.check_size()
    for method in methods.values():
        method.check_combinations(plan)
    work = Work(
        axes=dict(zip(labels, plan.shape, strict=True)),
        calls=[call_of(method) for method in methods.values()],
        conditions=[method.conditions(plan) for method in methods.values()],
        shipped=shipped,
        live_functions={f.reference: f.contents.digest for f in functions.values() if f.contents},
        outputs=[path.absolute() for path in outputs],
        reserved=frozenset([*labels, *swept_names(axes), *CELL_VARIABLES]),
        seconds=spec.limits.seconds,
        memory=spec.limits.memory,
        cores=spec.limits.cores,
    )
    loaded = [dataset for by_problem in datasets.values() for dataset in by_problem.values()]
    return Sweep(plan, work, loaded, methods, allowed)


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
        if not plan.applicable.any():
            raise InputError("that leaves no cell to run")


def _resolved(
    spec: Spec, written: dict[str, Any], methods: Mapping[str, BoundMethod]
) -> dict[str, Any]:
    """The spec as plain data, for the record."""
    algorithms = {label: bound.method.reference for label, bound in methods.items()}
    renamed = any(label != reference for label, reference in algorithms.items())
    return plain(
        spec.model_dump(exclude={"axes", "paths"}, exclude_none=True)
        | {"axes": {"algorithm": algorithms if renamed else list(algorithms), **written}}
    )
