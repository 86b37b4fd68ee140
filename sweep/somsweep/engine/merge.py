"""Uniting the finished cells of several results folders."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from somcore.errors import InputError
from somsweep.engine.dependencies.agreement import Agreement
from somsweep.engine.folder import Folder
from somsweep.engine.history import History
from somsweep.engine.lock import claim
from somsweep.engine.log import framed, packed
from somsweep.engine.plan import Columns, Indices, Mask, Plan, check_combinations, without_repeats

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger(__name__)


def merge(folders: Iterable[str | PathLike[str]], out: str | PathLike[str]) -> "xr.Dataset":
    """Copy the cells of several results folders into one.

    The cube spans the labels of all their specs. Where those disagree on a setting or an input it
    shows the first spec, and running any of the others there finds its cells done.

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
    from somsweep.engine.cube import as_dataset

    target, sources = Folder(out), [Folder(path) for path in folders]
    target.check_writable()
    plans = [source.read()[0] for source in sources]
    if not plans:
        raise InputError("give at least one results folder to merge")
    with claim(target.path) as held:
        history = History.read(target.log)
        plans = [current, *plans] if (current := history.plan) else plans
        if (plan := _united(plans)) is None:
            plan = plans[0]
            logger.warning(
                "These specs differ in more than their labels, so the cube shows the first alone. "
                "Every cell is kept: run another spec with -o %s to see its cells.",
                out,
            )
        agreement = Agreement()
        if current:
            agreement.add(current, history)
        known = {identity for identity, _ in _records(history)}
        with target.writer(history) as writer, target.writing():
            target.withdraw()
            for source, its_plan in zip(sources, plans[-len(sources) :], strict=True):
                held.check()
                incoming = History.read(source.log, check_bodies=True)
                agreement.add(its_plan, incoming)
                writer.append(_news(incoming, known))
            plan = replace(plan, outdated=agreement.outdated())
            writer.append(framed([plan.to_record()]))
        held.check()
        return as_dataset(target.publish(plan))


def _news(source: History, known: set[bytes]) -> Iterator[bytes]:
    """The bytes of the records that are not ``known`` yet, which they then are."""
    for identity, blocks in _records(source):
        if identity not in known:
            known.add(identity)
            yield from blocks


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
                for name, values in parameters.items():
                    if name not in columns.setdefault(axis, {}):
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
        methods[label] = replace(owners[0].methods[label], axes=columns)
    datasets = {name: dataset for plan in plans for name, dataset in plan.datasets.items()}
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
