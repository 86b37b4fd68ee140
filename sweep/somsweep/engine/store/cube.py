"""The cube: the log as seen through a plan, and the ways to read its parts."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.engine.plan import CELL_VARIABLES, Indices, Plan
from somsweep.engine.store.history import History, State
from somsweep.engine.store.log import FORMAT_VERSION, Record
from somsweep.engine.store.packing import Status
from somsweep.engine.store.unpacking import Grid, as_labels, gather, unpack


def cell_axes(cube: xr.Dataset) -> tuple[str, ...]:
    """The dimensions along which cells lie, as opposed to those of their results."""
    return tuple(map(str, cube["status"].dims))


def methods_of(cube: xr.Dataset) -> dict[str, dict[str, Any]]:
    """Per algorithm: its ``problem``, ``version``, fixed ``settings`` and the ``axes`` it takes."""
    return json.loads(cube.attrs["methods"])


def rows(cell: xr.Dataset, table: str) -> pd.DataFrame:
    """The rows of a table, such as ``site``, that belong to one cell or one dataset."""
    if cell[f"{table}_offset"].size != 1:
        raise InputError(f"select one label of each of {cell[f'{table}_offset'].dims} first")
    return table_rows(cell, cell, table).reset_index(drop=True)


def table_rows(cube: xr.Dataset, cells: xr.Dataset, table: str) -> pd.DataFrame:
    """The rows of a table that belong to these ``cells``, indexed by each cell's flat position."""
    offsets, counts = (cells[f"{table}_{part}"].values.ravel() for part in ("offset", "count"))
    rows = np.repeat(offsets - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    columns = {
        str(name).removeprefix(f"{table}_"): variable.values[rows]
        for name, variable in cube.variables.items()
        if variable.dims == (table,)
    }
    return pd.DataFrame(columns, np.repeat(np.arange(len(counts)), counts))


def view(plan: Plan, history: History) -> xr.Dataset:
    """The cube of a plan. Cells of the log that the plan does not ask for stay out of sight."""
    cells, axes = plan.cells, tuple(plan.axes)
    state = history.state(cells.keys, plan.outdated)
    cube = _frame(plan, state)
    batches = _batches_in_sight(history, state)
    results = gather((batch["pieces"], own) for batch, own in batches)
    descriptions = gather(
        (history.datasets[key]["pieces"], np.array([number]))
        for number, dataset in enumerate(plan.datasets.values())
        for key in dataset["keys"]
        if key in history.datasets
    )
    datasets = len(plan.datasets)
    grids = [
        Grid(("dataset",), np.arange(datasets), datasets, descriptions),
        Grid(axes, _at(plan), len(cells), results),
    ]
    cube.update(unpack(grids, taken=list(map(str, cube.variables))))
    _describe(cube, plan)
    cube.attrs = {
        "format_version": FORMAT_VERSION,
        "spec": json.dumps(plan.spec),
        "methods": json.dumps(_methods(plan)),
        "inputs": json.dumps({name: own["files"] for name, own in plan.datasets.items()}),
        "runs": json.dumps(_runs(history, [batch for batch, _ in batches])),
    }
    return cube


def _at(plan: Plan) -> np.ndarray:
    return np.broadcast_to(plan.cells_at(list(map(np.arange, plan.shape))), plan.shape)


def _frame(plan: Plan, state: State) -> xr.Dataset:
    """The labels, and what every cell has whatever its method."""
    # The appended value is what a place shows that has no cell.
    per_cell = {
        "status": np.append(state.status, np.int8(Status.NOT_APPLICABLE)),
        "seconds": np.append(state.seconds, np.nan),
        "refused": np.append(state.status == Status.NOT_APPLICABLE, False),
        "reason": np.append(state.reason, np.array([""], object)),
    }
    coordinates = {
        name: (axis, as_labels(labels))
        for axis, own in plan.axes.items()
        for name, labels in {axis: own, **plan.companions.get(axis, {})}.items()
    }
    variables = {name: (tuple(plan.axes), own[_at(plan)]) for name, own in per_cell.items()}
    return xr.Dataset(variables, coordinates)


def _batches_in_sight(history: History, state: State) -> list[tuple[Record, Indices]]:
    """The batches that hold some cell of the plan, with the cell of each row, or -1."""
    ends = np.cumsum([0, *(len(batch["keys"]) for batch in history.batches)])
    cell_of_row = np.full(ends[-1] + 1, -1)
    cell_of_row[state.row] = np.arange(len(state.row))
    batches = zip(history.batches, np.split(cell_of_row, ends[1:]), strict=False)
    return [(batch, cells) for batch, cells in batches if cells.max() >= 0]


def _runs(history: History, batches: list[Record]) -> list[dict[str, Any]]:
    cpu_types = defaultdict(set)
    for batch in batches:
        cpu_types[batch["run"]].add(batch["cpu"])
    return [
        {"started": run["started"], "versions": run["versions"], "cpu_types": sorted(own)}
        for run in history.runs
        if (own := cpu_types[run["id"]])
    ]


def _methods(plan: Plan) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "reference": method.reference,
            "problem": method.problem,
            "version": method.version,
            "axes": [axis for axis in plan.axes if axis in method.axes],
            "settings": method.settings,
        }
        for name, method in plan.methods.items()
    }


def _describe(cube: xr.Dataset, plan: Plan) -> None:
    descriptions = {}
    for table in cube.dims:
        descriptions[f"{table}_offset"] = f"Where the rows start along the dimension {table}"
        descriptions[f"{table}_count"] = f"How many rows there are along the dimension {table}"
    descriptions = descriptions | plan.descriptions | CELL_VARIABLES
    for name, variable in cube.variables.items():
        fallback = (
            "Labels of this dimension" if name in cube.coords else "As the method returned it"
        )
        variable.attrs["description"] = descriptions.get(str(name), fallback)
    cube["status"].attrs["flag_values"] = [int(status) for status in Status]
    cube["status"].attrs["flag_meanings"] = " ".join(status.name.lower() for status in Status)
