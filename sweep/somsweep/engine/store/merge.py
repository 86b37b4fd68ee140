"""Uniting the finished cells of several results folders."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somsweep.engine.plan import Columns, Indices, Mask, Plan, check_combinations, without_repeats
from somsweep.engine.store.cube import view
from somsweep.engine.store.folder import Folder
from somsweep.engine.store.history import History
from somsweep.engine.store.lock import claim
from somsweep.engine.store.log import Record, frame

logger = logging.getLogger(__name__)


def merge(folders: Iterable[str | PathLike[str]], out: str | PathLike[str]) -> xr.Dataset:
    """Copy the cells of ``folders`` into ``out``, which may be new or one of them.

    The cube spans the labels of all their specs. Where those disagree on a setting or an input it
    shows the first spec, and running any of the others there finds its cells done.
    """
    target, sources = Folder(out), [Folder(path) for path in folders]
    target.check_writable()
    plans = [source.read(values=False)[0] for source in sources]
    if not plans:
        raise InputError("give at least one results folder to merge")
    with claim(target.path):
        history = History.read(target.log, values=False)
        plans = [own, *plans] if (own := history.plan) else plans
        if (plan := _united(plans)) is None:
            plan = plans[0]
            logger.warning(
                "These specs differ in more than their labels, so the cube shows the first alone. "
                "Every cell is kept: run another spec with -o %s to see its cells.",
                out,
            )
        with target.appending(history) as append:
            target.withdraw()
            for source in sources:
                append(_news(History.read(source.log), History.read(target.log, values=False)))
            append([plan.to_record()])
        cube = view(*target.read())
        target.publish(cube)
    return cube


def _news(source: History, target: History) -> list[Record]:
    """The records that tell the target something."""
    # Not by key alone: rows of one cell may rest on different states of the user's code.
    known = {(batch["run"], batch["keys"].tobytes()) for batch in target.batches}
    moves = set(map(frame, target.moves))

    return [
        *(plan for plan in source.plans if plan not in target.plans),
        *(run for run in source.runs if run not in target.runs),
        *(record for key, record in source.datasets.items() if key not in target.datasets),
        *(
            state
            for number, states in source.dependencies.items()
            for state in states
            if state not in target.dependencies.get(number, [])
        ),
        *(
            batch
            for batch in source.batches
            if (batch["run"], batch["keys"].tobytes()) not in known
        ),
        *(move for move in source.moves if frame(move) not in moves),
    ]


def _united(plans: Sequence[Plan]) -> Plan | None:
    """One plan that has every plan's cells at their labels, if there can be one."""
    first = plans[0]
    if any(plan.axes.keys() != first.axes.keys() for plan in plans):
        return None
    axes = {axis: _union([plan.axes[axis] for plan in plans]) for axis in first.axes}
    places = {axis: {label: at for at, label in enumerate(own)} for axis, own in axes.items()}

    def spread(owners: Iterable[tuple[Plan, Columns]]) -> Columns:
        columns: Columns = {}
        for plan, own in owners:
            for axis, parameters in own.items():
                for name, values in parameters.items():
                    column = columns.setdefault(axis, {}).setdefault(name, [None] * len(axes[axis]))
                    for label, value in zip(plan.axes[axis], values, strict=True):
                        if value is not None:
                            column[places[axis][label]] = value
        return columns

    methods = {}
    for label in axes["algorithm"]:
        owners = [plan for plan in plans if label in plan.methods]
        columns = spread((plan, plan.methods[label].axes) for plan in owners)
        methods[label] = replace(owners[0].methods[label], axes=columns)
    datasets = {name: own for plan in plans for name, own in plan.datasets.items()}
    united = replace(
        first,
        axes=axes,
        applicable=_applicable(plans, places),
        methods=methods,
        companions=spread((plan, plan.companions) for plan in plans),
        datasets={name: datasets[name] for name in axes.get("dataset", [])},
        descriptions={name: text for plan in plans for name, text in plan.descriptions.items()},
    )
    united.check_size()
    # Each plan's cells must keep their identities where the united plan puts them.
    theirs, moved = [], []
    for plan in plans:
        planned = [plan.places(n, plan.planned(label)) for n, label in enumerate(plan.methods)]
        theirs.append(plan.keys(old := np.concatenate(planned)))
        new = [_positions(plan, axis, places)[plan.along(axis, old)] for axis in axes]
        moved.append(np.ravel_multi_index(new, united.shape))
    same = np.array_equal(united.keys(np.concatenate(moved)), np.concatenate(theirs))
    return united if same else None


def _positions(plan: Plan, axis: str, places: dict[str, dict[Any, int]]) -> Indices:
    """Where a plan's labels lie along the united axis."""
    return np.array([places[axis][label] for label in plan.axes[axis]], np.intp)


def _applicable(plans: Sequence[Plan], places: dict[str, dict[Any, int]]) -> Mask:
    """The places that some plan asks for."""
    masks = [
        plan.applicable.transpose([list(plan.axes).index(axis) for axis in places])
        for plan in plans
    ]
    varies = {
        axis: any(mask.shape[number] > 1 for mask in masks)
        or any(len(plan.axes[axis]) < len(labels) for plan in plans)
        for number, (axis, labels) in enumerate(places.items())
    }
    check_combinations(shape := [len(places[axis]) if varies[axis] else 1 for axis in places])
    united = np.zeros(shape, bool)
    for plan, mask in zip(plans, masks, strict=True):
        block = (_positions(plan, axis, places) if varies[axis] else [0] for axis in places)
        united[np.ix_(*block)] |= mask
    return without_repeats(united)


def _union(lists: list[list[Any]]) -> list[Any]:
    labels = list(dict.fromkeys(label for own in lists for label in own))
    grew = len(labels) > len(lists[0])
    return sorted(labels) if grew and not any(isinstance(x, str) for x in labels) else labels
