"""The log as seen through a plan: which variables its cube has, and what they are called.

Nothing here imports xarray, so a run can write cube.zarr without it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from somsweep.engine.grids import CellGrid, Grid
from somsweep.engine.history import History
from somsweep.engine.log import FORMAT_VERSION
from somsweep.engine.packing import TEXT, Layout, Role, Status
from somsweep.engine.plan import CELL_VARIABLES, Plan
from somsweep.engine.values import Index
from somsweep.engine.variables import (
    Aligned,
    LabelColumn,
    Labels,
    PerOwner,
    Rows,
    TableColumn,
    Variable,
)

# Series whose labels differ from cell to cell would be nearly all padding if aligned. Past
# this many values, and this many for each real one, they are shown as a table.
_MOST_ALIGNED_VALUES = 20_000_000
_MOST_PADDING = 20


class View:
    """The variables of a plan's cube. Cells that the plan does not ask for stay out of sight."""

    def __init__(self, plan: Plan, history: History) -> None:
        self.plan, self.history = plan, history
        self.state = state = history.state(plan.cells.keys, plan.outdated)
        history.mark_dropped(plan.cells.keys, state)
        self.cells = cells = CellGrid(plan, history, state)
        self.coordinates: dict[str, Labels] = {
            name: Labels(axis, labels)
            for axis, axis_labels in plan.axes.items()
            for name, labels in {axis: axis_labels, **plan.companions.get(axis, {})}.items()
        }
        self.variables: dict[str, Variable] = {
            "status": PerOwner(cells, state.status, np.int8(Status.NOT_APPLICABLE)),
            "seconds": PerOwner(cells, state.seconds, np.nan),
            "refused": PerOwner(cells, state.status == Status.NOT_APPLICABLE, False),
            "reason": PerOwner(cells, state.reason, ""),
        }
        self._taken = {*self.coordinates, *self.variables}
        self._add_results([self._datasets(), cells])
        self._describe()
        self.resolved = {"format_version": FORMAT_VERSION, "repeats": plan.repeats}
        provenance = self._provenance()
        if np.any(self.state.status == Status.DROPPED):
            provenance["race"] = self.history.races[-1]["metric"]
        self.attrs = self.resolved | {name: json.dumps(part) for name, part in provenance.items()}
        self.resolved |= provenance

    def _datasets(self) -> Grid:
        records = [
            (self.history.datasets[key], number)
            for number, dataset in enumerate(self.plan.datasets.values())
            for key in dataset["keys"]
            if key in self.history.datasets
        ]
        rows = np.arange(len(self.plan.datasets))
        return Grid({"dataset": len(rows)}, Index(self.history.log, records, rows))

    def _add_results(self, grids: list[Grid]) -> None:
        """Name and lay out the results, in a way that does not depend on the log's order."""
        arrays = {grid: _grouped(grid.index, grid.index.in_use(Role.ARRAY)) for grid in grids}
        scattered = {grid: _take_scattered(grid.index, arrays[grid]) for grid in grids}
        places = _places({grid.index: arrays[grid] for grid in grids})
        names = {dimension: self._claim(dimension) for dimension in places}
        for dimension, labels in places.items():
            if not isinstance(labels, range):
                self.coordinates[names[dimension]] = Labels(names[dimension], list(labels))
        for grid in grids:
            for layouts in arrays[grid]:
                inner = {names[d]: places[d] for d in layouts[0].dimensions}
                self._add(layouts[0].name, Aligned(grid, layouts, inner))
            tables = defaultdict(list)
            for layout in grid.index.in_use(Role.COLUMN):
                tables[layout.dimensions[0]].append(layout)
            for table, layouts in sorted(tables.items()):
                rows = self._add_table(grid, table, layouts)
                for column in _grouped(grid.index, _without_empty(grid.index, layouts)):
                    self._add_column(column[0].name, TableColumn(rows, column))
            for layouts in scattered[grid]:
                rows = self._add_table(grid, layouts[0].name, layouts)
                self._add_column("label", LabelColumn(rows, layouts))
                self._add_column("value", TableColumn(rows, layouts))

    def _add_table(self, grid: Grid, name: str, layouts: list[Layout]) -> Rows:
        rows = Rows(grid, table := self._claim(name, "_offset", "_count"), layouts)
        for role, values, text in [
            ("offset", rows.offsets, "Where the rows start"),
            ("count", rows.counts, "How many rows there are"),
        ]:
            self.variables[f"{table}_{role}"] = variable = PerOwner(grid, values, np.int64(0))
            variable.attrs["description"] = f"{text} along the dimension {table}"
        return rows

    def _add_column(self, name: str, column: Variable) -> None:
        column.attrs["column"] = name
        self._add(f"{column.dims[0]}_{name}", column)

    def _add(self, name: str, variable: Variable) -> None:
        self.variables[self._claim(name)] = variable

    def _claim(self, name: str, *suffixes: str) -> str:
        """The name, numbered if something else has it already, or has it with a suffix."""
        for number in count(1):
            free = name if number == 1 else f"{name}_{number}"
            if self._taken.isdisjoint(wanted := [free + suffix for suffix in ("", *suffixes)]):
                break
        self._taken.update(wanted)
        return free

    def _describe(self) -> None:
        descriptions = self.plan.descriptions | CELL_VARIABLES
        for variables, fallback in [
            (self.coordinates, "Labels of this dimension"),
            (self.variables, "As the method returned it"),
        ]:
            for name, variable in variables.items():  # type: ignore[attr-defined]
                text = variable.attrs.get("description", fallback)
                variable.attrs["description"] = descriptions.get(name, text)
        for name in {layout.name for layout in self.cells.index.in_use(Role.FILE)}:
            if name in self.variables:
                text = "The name of a file that the method returned; `somsweep show` saves it"
                self.variables[name].attrs["description"] = text
        self.variables["status"].attrs |= {
            "flag_values": [int(status) for status in Status],
            "flag_meanings": " ".join(status.name.lower() for status in Status),
        }

    def _provenance(self) -> dict[str, Any]:
        plan, cpu_types = self.plan, defaultdict(set)
        for number in np.flatnonzero(np.bincount(self.state.batch + 1)[1:]):
            cpu_types[self.history.batches[number].run].add(self.history.batches[number].cpu)
        return {
            "spec": plan.spec,
            "methods": {
                name: {
                    "reference": method.reference,
                    "problem": method.problem,
                    "version": method.version,
                    "axes": [axis for axis in plan.axes if axis in method.axes],
                    "parameters": [name for columns in method.axes.values() for name in columns],
                    "settings": method.settings,
                }
                for name, method in plan.methods.items()
            },
            "inputs": {name: dataset["files"] for name, dataset in plan.datasets.items()},
            "runs": [
                {"started": run["started"], "versions": run["versions"], "cpu_types": sorted(cpus)}
                for run in self.history.runs
                if (cpus := cpu_types[run["id"]])
            ],
            "conditions": plan.conditions,
            "excluded_along": [
                a for a, n in zip(plan.axes, plan.applicable.shape, strict=True) if n > 1
            ],
            "directions": plan.directions,
            "sampled": plan.sampled,
        }


def _grouped(index: Index, layouts: Iterable[Layout]) -> list[list[Layout]]:
    """Layouts by variable, widest first. An array joins one that has further last dimensions."""
    groups: dict[str, list[list[Layout]]] = defaultdict(list)
    for layout in sorted(layouts, key=lambda layout: -len(layout.dimensions)):
        rank = len(layout.dimensions)
        for group in groups[layout.name]:
            fits = group[0].dimensions[: rank or None] == layout.dimensions
            if fits and (group[0].dtype == TEXT) == (layout.dtype == TEXT):
                group.append(layout)
                break
        else:
            groups[layout.name].append([layout])

    def precedence(group: list[Layout]) -> tuple[int, int]:
        return -len(group[0].dimensions), int(index.column(group).present().argmax())

    return [
        group
        for _, namesakes in sorted(groups.items())
        for group in (sorted(namesakes, key=precedence) if namesakes[1:] else namesakes)
    ]


def _without_empty(index: Index, layouts: list[Layout]) -> list[Layout]:
    """An empty list is of floats, which must not decide the type of other cells' column."""
    filled = {layout.name for layout in layouts if index.longest(layout)}
    return [layout for layout in layouts if index.longest(layout) or layout.name not in filled]


def _take_scattered(index: Index, arrays: list[list[Layout]]) -> list[list[Layout]]:
    """Remove the series whose labels have too little in common to be aligned, and return them."""

    def is_scattered(layouts: list[Layout]) -> bool:
        if len(layouts) == 1 or any(
            len(layout.labels) != 1 or layout.labels == (None,) for layout in layouts
        ):
            return False
        column = index.column(layouts)
        aligned = column.count() * len(
            {label for layout in layouts for label in layout.labels[0] or ()}
        )
        real = index.count_owners(column.spans) @ column.spans["length"]
        return aligned > max(_MOST_ALIGNED_VALUES, _MOST_PADDING * real)

    scattered = list(filter(is_scattered, arrays))
    for layouts in scattered:
        arrays.remove(layouts)
    return scattered


def _places(arrays: dict[Index, list[list[Layout]]]) -> dict[str, range | dict[Any, int]]:
    """Per dimension, the position of every label that some array has. Unlabelled is 0, 1, ..."""
    labelled, unlabelled = defaultdict(set), defaultdict[str, int](int)
    for index, groups in arrays.items():
        for layout in (layout for group in groups for layout in group):
            shape = layout.shape(index.longest(layout))
            for name, size, labels in zip(layout.dimensions, shape, layout.labels, strict=True):
                if labels is None:
                    unlabelled[name] = max(unlabelled[name], size)
                else:
                    labelled[name].add(labels)
    places: dict[str, range | dict[Any, int]] = {}
    for name in sorted({*labelled, *unlabelled}):
        if not any(labelled[name]):
            places[name] = range(unlabelled[name])
            continue
        lists = labelled[name] | ({tuple(range(unlabelled[name]))} - {()})
        union = list(dict.fromkeys(label for labels in lists for label in labels))
        if len(lists) > 1:
            union.sort(key=lambda label: (isinstance(label, str), label))
        places[name] = {label: place for place, label in enumerate(union)}
    return places
