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
from somsweep.engine.history import History
from somsweep.engine.lock import claim
from somsweep.engine.log import BEGIN, END, Record, framed, packed
from somsweep.engine.plan import Columns, Indices, Mask, Plan, check_combinations, without_repeats

logger = logging.getLogger(__name__)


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
        history, agreement = target.checked_history(), _Agreement()
        known = {identity for identity, _ in _records(history)}
        if current := history.plan:
            agreement.add(current, history)
            plans.insert(0, current)
        if (plan := _united(plans)) is None:
            plan = plans[0]
            logger.warning(
                "These specs differ in more than their labels, so the cube shows the first alone. "
                "Every cell is kept: run another spec with -o %s to see its cells.",
                out,
            )

        def blocks() -> Iterator[bytes]:
            yield from framed([BEGIN])
            for source, its_plan in zip(sources, plans[-len(sources) :], strict=True):
                # While it is being written to, the target looks as it did before.
                incoming = History.read(source.log, check_bodies=True)
                agreement.add(its_plan, incoming)
                held.check()
                for identity, record in _records(incoming):
                    if identity not in known:
                        known.add(identity)
                        yield from record
            plan.outdated = agreement.outdated()
            yield from framed([plan.to_record(), END])

        with target.writer(history) as writer, target.writing():
            writer.append(blocks())
        held.check()
        target.withdraw()
        return as_dataset(target.publish(plan))


class _Agreement:
    """Takes in folders one by one, so that the cube mixes no results of different code or data.

    Where they disagree, the earlier one's cells stay in sight.
    """

    def __init__(self) -> None:
        # By method and dependency: for each id in sight, the states in which its cells hold.
        self._required: defaultdict[tuple[str, str], set[frozenset[str]]] = defaultdict(set)
        self._all: set[int] = set()
        self._in_sight: set[int] = set()
        self._disputed: set[str] = set()

    def add(self, plan: Plan, history: History) -> None:
        self._all |= {*history.dependencies, *plan.outdated}
        current = {n: history.dependencies[n] for n in history.dependencies.keys() - plan.outdated}
        disputed = set()
        for number, states in current.items():
            if number not in self._in_sight and all(found := list(map(self._differences, states))):
                disputed.add(number)
                self._disputed |= found[-1]
        for number, states in current.items():
            if disputed.isdisjoint([number, *states[0]["includes"]]):
                self._in_sight.add(number)
                for name in {name for state in states for name in state["digests"]}:
                    held = (state["digests"][name] for state in states if name in state["digests"])
                    self._required[_method_of(states[0]), name].add(frozenset(held))

    def outdated(self) -> list[int]:
        """The dependencies whose cells the merged cube leaves out. It says why."""
        if self._disputed:
            logger.warning(
                "These folders were computed with different code or data (%s), so the cube leaves "
                "out the cells that disagree with the first. Every cell is kept in the log.",
                ", ".join(sorted(name.partition(" ")[2] for name in self._disputed)),
            )
        return sorted(self._all - self._in_sight)

    def _differences(self, state: Record) -> set[str]:
        method = _method_of(state)
        return {
            name
            for name, digest in state["digests"].items()
            if not all(digest in held for held in self._required.get((method, name), ()))
        }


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
