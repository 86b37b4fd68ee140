"""Finding the cells that format version 1 stored for users' functions, under the keys it gave them.

Those keys confused 1 with 1.0, and a tuple with the list that the function got in its place. The
log still has every spec as it was written, which tells what each old cell really got.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from somcore.errors import InputError
from somsweep.engine.history import History
from somsweep.engine.packing import Status
from somsweep.engine.plan import Indices, Keys, Plan
from somsweep.engine.planning.axes import read_axis
from somsweep.engine.planning.parameters import BoundMethod
from somsweep.engine.planning.prepare import Sweep

_NO_SUCH_VALUE = {"ambiguous": None}


class OldCells(NamedTuple):
    label: str
    cells: Indices  # Of the plan.
    keys: Keys  # Their old ones, sorted.


def unobserved_cells(sweep: Sweep, history: History) -> Iterator[OldCells]:
    """Per method, the cells of the plan that have no row yet, but a result under their old key."""
    plan, finished = sweep.plan, history.totals()
    for number, (label, method) in enumerate(plan.methods.items()):
        prefix = f"{method.reference} "
        untyped = {name for name in finished if name.startswith(prefix) and name[-6:] != " typed"}
        if not method.typed or not untyped:
            continue
        bound = sweep.methods[label]
        old_methods = [
            (old_plan, old_label, old)
            for old_plan in map(Plan.from_record, history.plans)
            for old_label, old in old_plan.methods.items()
            if old.identity in untyped and (bound.watches_code or old.version == method.version)
        ]
        if not old_methods:
            continue
        got = _values_got(bound, [(old_plan, name) for old_plan, name, _ in old_methods])

        def old_identity(name: str, value: Any, bound: BoundMethod = bound, got: Any = got) -> Any:
            untyped, typed = (bound.identity(name, value, typed=flag) for flag in (False, True))
            meanings = got.get((name, json.dumps(untyped, sort_keys=True)), {json.dumps(untyped)})
            return untyped if meanings == {json.dumps(typed)} else _NO_SUCH_VALUE

        settings, axes = bound.identities(old_identity)
        version = old_methods[-1][2].version
        old = replace(method, version=version, typed=False, settings=settings, axes=axes)
        is_new = history.state(plan.cells.keys).status == Status.PENDING
        cells = np.flatnonzero(is_new & (plan.along("algorithm", plan.cells.places) == number))
        keys = replace(plan, methods=plan.methods | {label: old}).keys(plan.cells.places[cells])
        keys, first = np.unique(keys, return_index=True)
        if len(keys) and (found := ~history.state(keys).missing).any():
            yield OldCells(label, cells[first][found], keys[found])


def _values_got(
    bound: BoundMethod, old_methods: list[tuple[Plan, str]]
) -> dict[tuple[str, str], set[str]]:
    """By a parameter and a value's old identity, the typed identities of what the function got."""
    got = defaultdict(set)
    for plan, label in old_methods:
        written: dict[str, list[Any]] = {}
        for axis, values in plan.spec["axes"].items():
            if axis != "algorithm":
                written |= read_axis(axis, values).columns
        settings = plan.spec["settings"]
        method_table = settings[label] if isinstance(settings.get(label), dict) else {}
        written |= {name: [value] for name, value in (settings | method_table).items()}
        for name, parameter in bound.parameters.items():
            for value in written.get(name, [parameter.default]):
                with suppress(InputError):  # The annotation has changed since.
                    value = bound.check(name, [value])[0] if name in written else value
                    untyped, typed = (bound.identity(name, value, typed=f) for f in (False, True))
                    got[name, json.dumps(untyped, sort_keys=True)].add(json.dumps(typed))
    return got
