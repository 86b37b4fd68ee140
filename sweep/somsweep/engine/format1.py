"""All that is particular to format version 1: its records, and the keys that it gave to cells."""

import json
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from somcore.errors import InputError
from somsweep.engine.axes import read_axis
from somsweep.engine.log import Frame, Log, Record
from somsweep.engine.packing import TEXT, Layout, Role, Status, encode_text, find_spans
from somsweep.engine.parameters import BoundMethod
from somsweep.engine.plan import Indices, Keys, Plan

if TYPE_CHECKING:
    from somsweep.engine.history import History

_NO_SUCH_VALUE = {"ambiguous": None}


def upgraded(record: Record) -> Record:
    """A record with the fields that later versions have.

    What it lacks shows its version: merging and compacting have put such records in new frames.
    """
    if record["kind"] == "plan" and "shape" not in record:
        fields = json.loads(zlib.decompress(record["plan"]))
        for method in fields["methods"].values():
            method.pop("source", None)  # A fingerprint of the code.
        shape = list(map(len, fields["axes"].values()))
        return record | {"plan": zlib.compress(json.dumps(fields).encode(), 1), "shape": shape}
    if record["kind"] == "batch" and "host" not in record:
        zeros = np.zeros(len(record["keys"]), np.int64)
        record.pop("pieces", None)  # Its values, which `spans` finds.
        return {"dependencies": zeros, "peak_memory": zeros, "host": None} | record
    return record


def spans(log: Log, frame: Frame, number: Callable[[Layout], int]) -> Iterator[tuple[int, ...]]:
    """Rows of `SPAN` for a record, given the ``number`` of each layout.

    It has no body, but the same bytes lie end to end inside the record itself.
    """
    payload, found = log.read(frame.map, frame.body - frame.map), 0
    for piece in log.record(frame)["pieces"]:
        name, dimensions, labels, is_text, is_column = piece["layout"]
        data = encode_text(piece["data"]) if is_text else piece["data"].tobytes()
        start = frame.map + (found := payload.index(data, found))
        layout = Layout(
            name.removeprefix(f"{dimensions[0]}_") if is_column else name,
            Role.COLUMN if is_column else Role.ARRAY,
            TEXT if is_text else piece["data"].dtype.str,
            tuple(dimensions),
            labels=tuple(None if along is None else tuple(along) for along in labels),
        )
        rows, shapes = piece["rows"].tolist(), piece["shapes"].tolist()
        if not (dimensions or is_text):
            extents = [(1, piece["data"].itemsize)] * len(rows)
            yield from find_spans(number(layout), rows, extents, data, start)
            continue
        item = offset = 0
        for row, shape in zip(rows, shapes, strict=True):
            items = piece["data"][item : (item := item + math.prod(shape))]
            value = encode_text(items) if is_text else items.tobytes()
            shaped = layout._replace(trailing=tuple(shape[1:])) if shape[1:] else layout
            extent = shape[0] if shape else 1, len(value)
            yield number(shaped), zlib.crc32(value), row, 1, *extent, start + offset
            offset += len(value)


class OldCells(NamedTuple):
    label: str
    cells: Indices  # Of the plan.
    keys: Keys  # Their old ones, sorted.


def unobserved_cells(
    plan: Plan, methods: Mapping[str, BoundMethod], history: "History"
) -> Iterator[OldCells]:
    """Per method, the cells of the plan that have no row yet, but a result under their old key.

    Those keys confused 1 with 1.0, and a tuple with the list that the function got in its place.
    The log still has every spec as it was written, which tells what each old cell really got.
    """
    for number, (label, method) in enumerate(plan.methods.items()):
        prefix = f"{method.reference} "
        untyped = {n for n in history.totals if n.startswith(prefix) and not n.endswith(" typed")}
        if not method.typed or not untyped:
            continue
        bound = methods[label]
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
