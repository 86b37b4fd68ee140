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
from somsweep.engine.history import History, SortedKeys
from somsweep.engine.lock import claim
from somsweep.engine.log import BEGIN, END, Log, Record, append, packed
from somsweep.engine.plan import KEY, Columns, Mask, Plan, check_combinations, without_repeats
from somsweep.engine.provenance import holds, is_comparable, records_of, subject_of

logger = logging.getLogger(__name__)

# By method and dependency, the states in which each set of cells in sight holds.
_Required = defaultdict[tuple[str, str], set[frozenset[str]]]
_Positions = dict[str, list[int]]  # By axis.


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
        known = {_identity(history.log.record(frame)) for frame in history.frames}
        target.mend(history)

        def news() -> Iterator[Record]:
            for source in sources:  # If the target is among them, it looks as it did before.
                its_plan, incoming = source.read(check_bodies=True)
                in_sight.append(incoming.dependencies.keys() - its_plan.outdated)
                held.check()
                for record in map(incoming.log.whole_record, incoming.frames):
                    if (identity := _identity(record)) not in known:
                        known.add(identity)
                        # Only its own folder goes on with an unfinished recompute.
                        yield record | {"cells": None} if "cells" in record else record

        with target.writing():
            append(target.log, chain([BEGIN], news()))
            hidden = {number for each in plans for number in each.outdated}
            plan.outdated = _left_out(plan, History.of(Log(target.log)), in_sight, hidden)
            held.check()
            append(target.log, [plan.to_record(), END])
        target.withdraw()
        return as_dataset(target.publish(plan))


def _identity(record: Record) -> bytes:
    """The same for all copies of a record. Its map says what its body holds."""
    fields = {name: value for name, value in record.items() if name not in ("body", "cells")}
    return hashlib.blake2b(packed(fields), digest_size=16).digest()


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
    planned, used = SortedKeys(plan.cells.keys), set()
    for keys, rows in history.rows():
        found, _ = planned.find(keys)
        used.update(np.unique(rows.dependencies[found[~rows.missing[found]]]).tolist())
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


def _united(plans: Sequence[Plan]) -> Plan | None:
    """A plan that contains the cells of all these, or None if they differ in more than labels."""
    first = plans[0]
    if len({(frozenset(plan.axes), bool(plan.datasets)) for plan in plans}) > 1:
        return None
    axes = {axis: _union([plan.axes[axis] for plan in plans]) for axis in first.axes}
    places = {axis: {label: at for at, label in enumerate(axes[axis])} for axis in axes}
    # Each plan, and where its labels lie along the united axes.
    parts = [(p, {a: [places[a][label] for label in p.axes[a]] for a in axes}) for p in plans]

    def spread(owners: Iterable[tuple[Columns, _Positions]]) -> Columns:
        united: Columns = {}
        for columns, positions in owners:
            for axis, parameters in columns.items():
                united.setdefault(axis, {})  # An axis that only a method's stage takes has none.
                for name, values in parameters.items():
                    if name not in united[axis]:
                        united[axis][name] = [None] * len(axes[axis])
                    for position, value in zip(positions[axis], values, strict=True):
                        if value is not None:
                            united[axis][name][position] = value
        return united

    methods = {}
    for label in axes["algorithm"]:
        owners = [(plan.methods[label], at) for plan, at in parts if label in plan.methods]
        columns = spread((method.axes, positions) for method, positions in owners)
        only_stage = all(method.only_stage for method, _ in owners)
        methods[label] = replace(owners[0][0], axes=columns, only_stage=only_stage)
    datasets = {name: dataset for plan in plans for name, dataset in plan.datasets.items()}
    united = replace(
        first,
        axes=axes,
        applicable=_applicable(parts, axes),
        methods=methods,
        companions=spread((plan.companions, positions) for plan, positions in parts),
        datasets={name: datasets[name] for name in axes["dataset"]} if datasets else {},
        unsteady=list(dict.fromkeys(text for plan in plans for text in plan.unsteady)),
        descriptions={name: text for plan in plans for name, text in plan.descriptions.items()},
    )
    united.check_size()
    # Each plan's cells must keep their identities where the united plan puts them.
    old_keys, moved = [], []
    for plan, positions in parts:
        planned = [plan.places(n, plan.planned(label)) for n, label in enumerate(plan.methods)]
        old_keys.append(plan.keys(old := np.concatenate(planned)))
        new = [np.take(positions[axis], plan.along(axis, old)) for axis in axes]
        moved.append(np.ravel_multi_index(new, united.shape))
    same = np.array_equal(united.keys(np.concatenate(moved)), np.concatenate(old_keys))
    return united if same else None


def _applicable(parts: list[tuple[Plan, _Positions]], axes: dict[str, list[Any]]) -> Mask:
    """The places that some plan asks for."""
    masks = [plan.applicable.transpose([*map([*plan.axes].index, axes)]) for plan, _ in parts]
    varies = {
        axis: any(mask.shape[number] > 1 for mask in masks)
        or any(len(positions[axis]) < len(labels) for _, positions in parts)
        for number, (axis, labels) in enumerate(axes.items())
    }
    check_combinations(shape := [len(axes[axis]) if varies[axis] else 1 for axis in axes])
    united = np.zeros(shape, bool)
    for (_, positions), mask in zip(parts, masks, strict=True):
        united[np.ix_(*(positions[axis] if varies[axis] else [0] for axis in axes))] |= mask
    return without_repeats(united)


def _union(lists: list[list[Any]]) -> list[Any]:
    labels = list(dict.fromkeys(label for labels in lists for label in labels))
    grew = len(labels) > len(lists[0])
    return sorted(labels) if grew and not any(isinstance(x, str) for x in labels) else labels
