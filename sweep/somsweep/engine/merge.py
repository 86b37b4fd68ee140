"""Uniting the finished cells of several results folders."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somsweep.engine.cube import as_dataset
from somsweep.engine.folder import Folder
from somsweep.engine.history import History, find_keys
from somsweep.engine.lock import claim
from somsweep.engine.log import BEGIN, END, Log, Record, framed, packed
from somsweep.engine.packing import Status
from somsweep.engine.plan import (
    KEY,
    Columns,
    Indices,
    Mask,
    Plan,
    check_combinations,
    first_halves,
    without_repeats,
)
from somsweep.engine.provenance import holds, is_comparable, records_of, subject_of

logger = logging.getLogger(__name__)

# By method and dependency, the states in which each set of cells in sight holds.
_Required = defaultdict[tuple[str, str], set[frozenset[str]]]


def merge(folders: Iterable[str | PathLike[str]], out: str | PathLike[str]) -> xr.Dataset:
    """Copy the cells of several results folders into one.

    The cube spans the labels of all their specs. Where those disagree on a setting or an input it
    shows the first spec, and running any of the others there finds its cells done. Of two
    results of one cell the later counts. A merge that is interrupted has no effect.

    Parameters
    ----------
    folders
        The results folders to read. They are not changed.
    out
        The folder to write, which may be new, or one of ``folders``.

    Returns
    -------
    xarray.Dataset
        The united cube, as `somsweep.open` gives it.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> for n in (1, 2):
    ...     _ = somsweep.run({"axes": {"algorithm": [double], "n": n}}, f"part{n}", workers=0)
    >>> somsweep.merge(["part1", "part2"], "all").twice.values.tolist()
    [[2.0, 4.0]]
    """
    target, sources = Folder(out), [Folder(path) for path in folders]
    target.check_writable()
    plans = [source.read()[0] for source in sources]
    if not plans:
        raise InputError("give at least one results folder to merge")
    with claim(target.path) as held:
        history = target.checked_history()
        plans = [current, *plans] if (current := history.plan) else plans
        if (plan := _united(plans)) is None:
            plan = plans[0]
            logger.warning(
                "These specs differ in more than their labels, so the cube shows the first alone. "
                "Every cell is kept: run another spec with -o %s to see its cells.",
                out,
            )

        in_sight = [history.dependencies.keys() - current.outdated] if current else []
        known = {identity for identity, _ in _records(history)}

        def news() -> Iterator[bytes]:
            for source in sources:  # If the target is among them, it looks as it did before.
                its_plan, incoming = source.read(check_bodies=True)
                in_sight.append(incoming.dependencies.keys() - its_plan.outdated)
                held.check()
                for identity, blocks in _records(incoming):
                    if identity not in known:
                        known.add(identity)
                        yield from blocks

        with target.writer(history) as writer, target.writing():
            writer.append(chain(framed([BEGIN]), news()))
            hidden = {number for each in plans for number in each.outdated}
            plan.outdated = _left_out(plan, History.of(Log(target.log)), in_sight, hidden)
            held.check()
            writer.add([plan.to_record(), END])
        target.withdraw()
        return as_dataset(target.publish(plan))


def _left_out(plan: Plan, merged: History, in_sight: list[set[int]], hidden: set[int]) -> list[int]:
    """The dependencies whose cells the merged cube leaves out, so that it mixes no results.

    ``in_sight`` has those that each folder shows, and ``hidden`` those that some folder does not.
    Where folders disagree, the earlier one's cells stay, unless all of them have been replaced.
    """
    records = merged.dependencies
    in_use = {states[0]["id"] for states in records_of(records, _in_use(plan, merged))}
    required: _Required = defaultdict(set)
    agreed, disputes = set[int](), set[str]()
    for numbers in in_sight:
        disputed = set()
        for number in numbers - agreed:
            if all(found := [_differences(state, required) for state in records[number]]):
                disputed.add(number)
                disputes |= found[-1] if number in in_use else set()
        news = {n for n in numbers - agreed if disputed.isdisjoint([n, *records[n][0]["includes"]])}
        agreed |= news
        for states in (records[number] for number in news & in_use):
            for name in {name for state in states for name in state["digests"]}:
                held = (state["digests"][name] for state in states if name in state["digests"])
                required[_method_of(states[0]), name].add(frozenset(held))
    if disputes:
        logger.warning(
            "These folders were computed with different code or data (%s), so the cube leaves "
            "out the cells that disagree with the first. Every cell is kept in the log.",
            ", ".join(sorted(set(map(subject_of, disputes)))),
        )
    outdated = (hidden | records.keys()) - agreed
    while more := _of_other_stage_results(merged, outdated):
        outdated |= more
    return sorted(outdated)


def _in_use(plan: Plan, history: History) -> set[int]:
    """The dependencies of the plan's results that nothing has replaced."""
    keys, used = plan.cells.keys, set()
    for rows in history.rows():
        found, _ = find_keys(keys, first_halves(keys), rows.keys)
        used.update(
            np.unique(rows.dependencies[found[rows.status[found] != Status.FAILED]]).tolist()
        )
    return used


def _differences(state: Record, required: _Required) -> set[str]:
    method = _method_of(state)
    return {
        name
        for name, digest in state["digests"].items()
        if is_comparable(name) and not name.startswith("stage ")
        for held in required.get((method, name), ())
        if not any(holds(digest, other) or holds(other, digest) for other in held)
    }


def _of_other_stage_results(history: History, outdated: set[int]) -> set[int]:
    """The dependencies of cells that were computed from a stage's result that is not in sight."""
    needs = [
        (number, name, {state["digests"].get(name, "") for state in states})
        for number, states in history.dependencies.items()
        for name in states[0]["digests"]
        if name.startswith("stage ")
    ]
    if not needs:
        return set()
    names = sorted({name for _, name, _ in needs})
    keys = np.array([bytes.fromhex(name.removeprefix("stage ")) for name in names], KEY)
    state = history.state(keys, outdated)
    shown = {
        name: f"stage {history.batches[batch].run}"
        for name, batch, is_missing in zip(names, state.batch, state.missing, strict=True)
        if not is_missing
    }
    for _, name, held in needs:  # A cell that used the result in sight knows its content too.
        if name in shown:
            shown[name] = next((at for at in held if at.startswith(shown[name])), shown[name])
    return {
        number
        for number, name, held in needs
        if name in shown and not any(holds(at, shown[name]) for at in held)
    } - outdated


def _method_of(state: Record) -> str:
    return next(name for name in state["digests"] if name.startswith("method "))


def _records(history: History) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    """Each record that means something in another log: what identifies it, and its bytes."""
    small = chain(history.plans, history.runs, *history.dependencies.values())
    for record in chain(small, history.moves, history.races):
        yield _digest(record), framed([record])
    for request in history.recomputes.values():
        yield _digest(request["time"]), framed([request | {"cells": None}])
    for key, frame in (history.datasets | history.sources).items():
        yield _digest(key), history.log.blocks(frame.start, frame.end)
    for frame, _, run, *_ in history.batches:
        # Not by key alone: rows of one cell may rest on different states of the user's code.
        identity = _digest([run, history.log.record(frame)["keys"]])
        yield identity, history.log.blocks(frame.start, frame.end)


def _digest(content: Any) -> bytes:
    return hashlib.blake2b(packed(content), digest_size=16).digest()


def _united(plans: Sequence[Plan]) -> Plan | None:
    """A plan that contains the cells of all these, or None if their axes do not allow one."""
    first = plans[0]
    if any(plan.axes.keys() != first.axes.keys() for plan in plans):
        return None
    axes = {axis: _union([plan.axes[axis] for plan in plans]) for axis in first.axes}
    places = {axis: {label: at for at, label in enumerate(axes[axis])} for axis in axes}

    def spread(owners: Iterable[tuple[Plan, Columns]]) -> Columns:
        columns: Columns = {}
        for plan, plan_columns in owners:
            for axis, parameters in plan_columns.items():
                columns.setdefault(axis, {})  # An axis that only a method's stage takes has none.
                for name, values in parameters.items():
                    if name not in columns[axis]:
                        columns[axis][name] = [None] * len(axes[axis])
                    column = columns[axis][name]
                    for label, value in zip(plan.axes[axis], values, strict=True):
                        if value is not None:
                            column[places[axis][label]] = value
        return columns

    methods = {}
    for label in axes["algorithm"]:
        owners = [plan for plan in plans if label in plan.methods]
        columns = spread((plan, plan.methods[label].axes) for plan in owners)
        only_stage = all(plan.methods[label].only_stage for plan in owners)
        methods[label] = replace(owners[0].methods[label], axes=columns, only_stage=only_stage)
    datasets = {name: dataset for plan in plans for name, dataset in plan.datasets.items()}
    if datasets and not all(plan.datasets for plan in plans):  # Files here, and plain labels there.
        return None
    united = replace(
        first,
        axes=axes,
        applicable=_applicable(plans, places),
        methods=methods,
        companions=spread((plan, plan.companions) for plan in plans),
        datasets={name: datasets[name] for name in axes["dataset"]} if datasets else {},
        unsteady=list(dict.fromkeys(text for plan in plans for text in plan.unsteady)),
        descriptions={name: text for plan in plans for name, text in plan.descriptions.items()},
    )
    united.check_size()
    # Each plan's cells must keep their identities where the united plan puts them.
    old_keys, moved = [], []
    for plan in plans:
        planned = [plan.places(n, plan.planned(label)) for n, label in enumerate(plan.methods)]
        old_keys.append(plan.keys(old := np.concatenate(planned)))
        new = [_positions(plan, axis, places)[plan.along(axis, old)] for axis in axes]
        moved.append(np.ravel_multi_index(new, united.shape))
    same = np.array_equal(united.keys(np.concatenate(moved)), np.concatenate(old_keys))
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
    labels = list(dict.fromkeys(label for labels in lists for label in labels))
    grew = len(labels) > len(lists[0])
    return sorted(labels) if grew and not any(isinstance(x, str) for x in labels) else labels
