"""The log as seen through a plan: which variables its cube has, and what they are called."""

import json
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np

from somsweep.engine.exact_arrays import LARGEST_EXACT
from somsweep.engine.grids import CellGrid, Grid
from somsweep.engine.history import History
from somsweep.engine.log import FORMAT_VERSION
from somsweep.engine.packing import Layout, Role, Status
from somsweep.engine.plan import CELL_VARIABLES, Plan
from somsweep.engine.provenance import used_by
from somsweep.engine.values import Index
from somsweep.engine.variables import (
    GAP_VALUE,
    Aligned,
    Labels,
    PerOwner,
    Places,
    Rows,
    TableColumn,
    Variable,
    label_key,
)

# Series whose labels differ from cell to cell would be nearly all padding if aligned. Past
# this many values, and this many for each real one, they are shown as a table.
_MOST_ALIGNED_VALUES = 20_000_000
_MOST_PADDING = 20
# Labels of these types follow numbers.
_SORTED_APART = {np.datetime64: 1, np.timedelta64: 2, str: 3, type(None): 4}
# Readers of a stored cube would change its values by these attributes. The values are already as
# the cell meant them, so such an attribute is shown as "returned_scale_factor" and so on.
_ENCODINGS = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "_Encoding"}
_ENCODINGS |= {"dtype", "calendar", "coordinates", "bounds", "column", GAP_VALUE}
_OF_A_RESULT = "As the method returned it"
_OF_A_FILE = "The name of a file that the method returned; `somsweep show` saves it"


class View:
    """The variables of a plan's cube. Cells that the plan does not ask for stay out of sight."""

    def __init__(self, plan: Plan, history: History) -> None:
        self.plan, self.history = plan, history
        self.state = state = history.shown(plan)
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
        # The variables that label an array's values, as the side coordinates of a DataArray do.
        self.side_coordinates: list[str] = []
        self._taken = {*self.coordinates, *self.variables}
        self.tables: dict[str, Rows] = {}
        self._results: dict[str, tuple[Grid, list[Layout]]] = {}  # What each variable is made of.
        self._add_results([self._datasets(), cells])
        for name, (grid, layouts) in self._results.items():
            self._add_attributes(name, grid, layouts)
        self._describe()
        plain = {"format_version": FORMAT_VERSION, "repeats": plan.repeats}
        self.resolved = plain | (provenance := self._provenance())
        self.attrs = plain | {name: json.dumps(part) for name, part in provenance.items()}

    def _datasets(self) -> Grid:
        frames = self.history.datasets
        keys = [[key for key in at["keys"] if key in frames] for at in self.plan.datasets.values()]
        records = [(frames[key], number) for number, some in enumerate(keys) for key in some]
        index = Index(self.history.log, records, np.arange(len(keys)))
        return Grid({"dataset": len(keys)}, index, list(map(" ".join, keys)))

    def _add_results(self, grids: list[Grid]) -> None:
        """Name and lay out the results, in a way that does not depend on the log's order."""
        arrays = {g: _grouped(g.index, g.index.in_use(Role.ARRAY, Role.COORDINATE)) for g in grids}
        scattered = {grid: _take_scattered(grid.index, arrays[grid]) for grid in grids}
        aligned = [(grid.index, at) for grid in grids for group in arrays[grid] for at in group]
        places, described = _places(aligned), {at.details: at for _, at in aligned}.values()
        names = {dimension: self._claim(dimension) for dimension in places}
        for dimension, labels in places.items():
            if not isinstance(labels, range):
                self.coordinates[names[dimension]] = at = Labels(names[dimension], list(labels))
                _add_shared(at, [attrs for each in described if (attrs := each.attrs(dimension))])
        for grid in grids:
            for layouts in arrays[grid]:
                inner = {dimension: places[dimension] for dimension in _dimensions(grid, layouts)}
                name = self._add(layouts[0].name, Aligned(grid, layouts, inner, names))
                self._results[name] = grid, layouts
                if inner and all(layout.role == Role.COORDINATE for layout in layouts):
                    self.side_coordinates.append(name)
            columns = grid.index.in_use(Role.COLUMN)
            for table in sorted({layout.dimensions[0] for layout in columns}):
                layouts = [layout for layout in columns if layout.dimensions[0] == table]
                rows = self._add_table(grid, table, layouts)
                for column in _grouped(grid.index, layouts):
                    name = self._add_column(column[0].name, TableColumn(rows, column))
                    self._results[name] = grid, column
            for layouts in scattered[grid]:
                self._add_series_as_table(grid, layouts)

    def _add_series_as_table(self, grid: Grid, layouts: list[Layout]) -> None:
        rows = self._add_table(grid, layouts[0].name, layouts)
        of_owners = grid.index.column(layouts).layout_numbers()[grid.table_order]
        series = (grid.index.layouts[number] for number in of_owners[of_owners >= 0])
        labels = [label for layout in series for label in layout.labels[0] or ()]
        self._add_column("label", Labels(rows.table, labels))
        self._results[self._add_column("value", TableColumn(rows, layouts))] = grid, layouts

    def _add_table(self, grid: Grid, name: str, layouts: list[Layout]) -> Rows:
        table = self._claim(name, "_offset", "_count")
        self.tables[table] = rows = Rows(grid, table, layouts)
        for role, values, text in [
            ("offset", rows.offsets, "Where the rows start"),
            ("count", rows.counts, "How many rows there are"),
        ]:
            self.variables[f"{table}_{role}"] = variable = PerOwner(grid, values, np.int64(0))
            variable.attrs["description"] = f"{text} along the dimension {table}"
        return rows

    def _add_column(self, name: str, column: Variable) -> str:
        column.attrs["column"] = name
        return self._add(f"{column.dims[0]}_{name}", column)

    def _add(self, name: str, variable: Variable) -> str:
        self.variables[name := self._claim(name)] = variable
        return name

    def _add_attributes(self, name: str, grid: Grid, layouts: list[Layout]) -> None:
        """An attribute on which the cells differ becomes a variable, such as ``speed/units``."""
        attrs = {layout: layout.attrs() for layout in layouts}
        for key in _add_shared(self.variables[name], attrs.values()):
            found = [*(attrs.get(layout, {}).get(key) for layout in grid.index.layouts), None]
            is_number = all(map(_suits_a_float, found))
            values = np.array(found, float) if is_number else np.array([*map(_as_text, found)], "O")
            by_owner = values[grid.index.column(layouts).layout_numbers()]
            self._add(f"{name}/{key}", PerOwner(grid, by_owner, values[-1]))

    def _claim(self, name: str, *suffixes: str) -> str:
        """The name, numbered if something else has it already, or has it with a suffix."""
        for number in count(1):
            free = name if number == 1 else f"{name}_{number}"
            if self._taken.isdisjoint(wanted := [free + suffix for suffix in ("", *suffixes)]):
                break
        self._taken.update(wanted)
        return free

    def _describe(self) -> None:
        files = [layout.name for layout in self.cells.index.in_use(Role.FILE)]
        texts = self.plan.descriptions | CELL_VARIABLES | dict.fromkeys(files, _OF_A_FILE)
        for name, variable in (self.coordinates | self.variables).items():
            usual = "Labels of this dimension" if name in self.coordinates else _OF_A_RESULT
            own = variable.attrs.get("description", usual)
            variable.attrs["description"] = texts.get(name, own)
        self.variables["status"].attrs |= {
            "flag_values": [int(status) for status in Status],
            "flag_meanings": " ".join(status.name.lower() for status in Status),
        }

    def _provenance(self) -> dict[str, Any]:
        plan, history, cpu_types = self.plan, self.history, defaultdict(set)
        for number in np.flatnonzero(np.bincount(self.state.batch + 1)[1:]):
            cpu_types[history.batches[number].run].add(history.batches[number].cpu)
        race = Status.DROPPED in self.state.status and history.races[-1]["metric"]
        if_any = {"race": race, "race_options": plan.race, "unsteady": plan.unsteady}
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
                    "needs": method.needs,
                    "only_stage": method.only_stage,
                }
                for name, method in plan.methods.items()
            },
            "inputs": {name: dataset["files"] for name, dataset in plan.datasets.items()},
            "runs": [
                {name: run.get(name) for name in ("started", "versions", "commit")}
                | {"cpu_types": sorted(cpus)}
                for run in history.runs
                if (cpus := cpu_types[run["id"]])
            ],
            "conditions": plan.conditions,
            "excluded_along": [
                a for a, n in zip(plan.axes, plan.applicable.shape, strict=True) if n > 1
            ],
            "directions": plan.directions,
            "sampled": plan.sampled,
            "used": used_by(history.dependencies, np.unique(self.state.dependencies).tolist()),
        } | {name: part for name, part in if_any.items() if part}


def _grouped(index: Index, layouts: list[Layout]) -> list[list[Layout]]:
    """Layouts by variable, widest first. Those of one name share it, if one type holds them all.

    The order of their dimensions does not matter, and an array joins one with more at the end.
    """
    groups: dict[str, list[list[Layout]]] = defaultdict(list)
    kinds: dict[Layout, set[str]] = {}  # By a group's first layout, the types that hold all of it.
    for layout in sorted(_without_empty(index, layouts), key=_choosiest_first):
        dimensions, rank = set(layout.dimensions), len(layout.dimensions)
        for group in groups[layout.name]:
            shared = kinds[group[0]] & layout.kinds
            if shared and set(group[0].dimensions[: rank or None]) == dimensions:
                kinds[group[0]] = shared
                group.append(layout)
                break
        else:
            kinds[layout] = layout.kinds
            groups[layout.name].append([layout])

    def precedence(group: list[Layout]) -> tuple[int, int]:
        return -len(group[0].dimensions), int(index.column(group).present().argmax())

    return [
        group
        for _, namesakes in sorted(groups.items())
        for group in (sorted(namesakes, key=precedence) if namesakes[1:] else namesakes)
    ]


def _choosiest_first(layout: Layout) -> tuple[Any, ...]:
    return -len(layout.dimensions), "f" in layout.kinds, sorted(layout.kinds), layout.dimensions


def _without_empty(index: Index, layouts: list[Layout]) -> list[Layout]:
    """An empty list has no type or shape of its own, so it yields to what other cells return."""
    filled = {layout for layout in layouts if index.lengths(layout).any()}
    names = {layout.name for layout in filled}
    tables = {layout.dimensions[0] for layout in index.in_use(Role.COLUMN)}
    return [
        at
        for at in layouts
        if at in filled or not (at.name in names or (at.role == Role.ARRAY and at.name in tables))
    ]


def _dimensions(grid: Grid, layouts: list[Layout]) -> tuple[str, ...]:
    """A result's dimensions, in the order that the first cell to have them all gave."""
    orders = defaultdict(list)
    for layout in layouts:
        if len(layout.dimensions) == len(layouts[0].dimensions):
            orders[layout.dimensions].append(layout)

    def first_cell(order: tuple[str, ...]) -> int:
        return int(grid.index.column(orders[order]).present()[grid.table_order].argmax())

    return min(orders, key=first_cell) if len(orders) > 1 else layouts[0].dimensions


def _add_shared(variable: Variable, attrs: Collection[dict[str, Any]]) -> list[str]:
    """Give a variable the attributes that all of these have alike, and return the others' names."""
    differing = []
    for key in sorted({key for each in attrs for key in each}):
        if len({json.dumps(each.get(key)) for each in attrs}) > 1:
            differing.append(key)
            continue
        value = next(iter(attrs)).get(key)
        is_of_time = key == "units" and (variable.dtype.kind in "Mm" or "since" in str(value))
        variable.attrs[f"returned_{key}" if key in _ENCODINGS or is_of_time else key] = value
    return differing


def _suits_a_float(value: Any) -> bool:
    is_small = isinstance(value, int) and abs(value) <= LARGEST_EXACT
    return is_small or isinstance(value, float | None)


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _take_scattered(index: Index, arrays: list[list[Layout]]) -> list[list[Layout]]:
    """Remove the series whose labels have too little in common to be aligned, and return them."""
    scattered = []
    for layouts in list(arrays):
        if layouts[1:] and all(len(at.labels) == 1 and at.labels != (None,) for at in layouts):
            column = index.column(layouts)
            labels = {label for layout in layouts for label in layout.labels[0] or ()}
            most = max(_MOST_ALIGNED_VALUES, _MOST_PADDING * column.total_length())
            if column.count() * len(labels) > most:
                arrays.remove(layouts)
                scattered.append(layouts)
    return scattered


def _places(layouts: list[tuple[Index, Layout]]) -> dict[str, Places]:
    """Per dimension, the position of every label that some array has. Unlabelled is 0, 1, ..."""
    labelled, unlabelled = defaultdict(set), defaultdict[str, int](int)
    for index, layout in layouts:
        shape = layout.shape(index.lengths(layout).max())
        for name, size, labels in zip(layout.dimensions, shape, layout.labels, strict=True):
            if labels is None:
                unlabelled[name] = max(unlabelled[name], int(size))
            else:
                labelled[name].add(labels)
    places: dict[str, Places] = {}
    for name in sorted({*labelled, *unlabelled}):
        if not any(labelled[name]):
            places[name] = range(unlabelled[name])
            continue
        lists = labelled[name] | ({tuple(range(unlabelled[name]))} - {()})
        union = list(dict.fromkeys(label_key(label) for labels in lists for label in labels))
        if len(lists) > 1:
            union.sort(key=lambda label: (_SORTED_APART.get(type(label), 0), label))
        places[name] = {label: place for place, label in enumerate(union)}
    return places
