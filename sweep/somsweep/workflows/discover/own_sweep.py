"""The sweep that ``discover`` runs itself. It is read back without xarray, which loads slowly."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from somcore.motifs.discovery.settings import LARGE, MANY_BASES, MANY_SEQUENCES, DiscoverSettings
from somcore.sequences import Sequences, write_fasta
from somsweep.engine.driver import RunOptions
from somsweep.engine.errors import Stopped
from somsweep.engine.packing import Status
from somsweep.engine.view import View
from somsweep.workflows.discover.cells import SITE_COLUMNS, Cells, stored_candidates
from somsweep.workflows.discover.inputs import File, Inputs

CELL = "discover_cell"


def run_cells(
    inputs: Inputs, settings: DiscoverSettings, options: RunOptions, out: File, scratch: Path
) -> Cells:
    """Compute the cells that ``out`` lacks, and give them all."""
    from somsweep.engine.driver import compute

    view, failed, pending = compute(_spec(inputs, settings, scratch), out, options)
    if failed or pending:
        reason = max(_values(view, "reason").ravel().tolist(), key=len).strip().rpartition("\n")[2]
        raise Stopped(f"not every cell is done, so no motif is reported: {reason}")
    return _cells(view)


def is_short(records: Sequences, settings: DiscoverSettings) -> bool:
    """Whether the search is so short that starting workers would not pay.

    Cells that count sites are quick at any size, and spread their scoring over threads.
    """
    bases = sum(map(len, records.sequences))
    if settings.effort == "thorough":
        return bases < LARGE / 5
    return bases <= LARGE or bases >= MANY_BASES or len(records) >= MANY_SEQUENCES


def _spec(inputs: Inputs, settings: DiscoverSettings, scratch: Path) -> dict[str, Any]:
    """The sweep's spec, on copies of the inputs: a pipe reads only once, and a genome is slow."""
    records, _, control = inputs
    named = zip(records.ids, records.sequences, strict=True)
    entry = {"sequences": str(write_fasta(scratch / "searched.fa", named))}
    if control:
        entry["background"] = str(write_fasta(scratch / "control.fa", enumerate(control)))
    return {
        "datasets": {"input": entry},
        "axes": {"algorithm": [CELL], **settings.axes(sum(map(len, records.sequences)))},
        "settings": settings.cell_params(),
    }


def _cells(view: View) -> Cells:
    axes = view.variables["status"].dims
    grid = list(product(*(view.coordinates[axis].values.tolist() for axis in axes)))
    done = np.flatnonzero(_values(view, "status") == Status.DONE).tolist()
    if not done:
        return Cells([], [])
    offsets, counts = (_values(view, f"site_{part}").ravel() for part in ("offset", "count"))
    scores = _values(view, "score").reshape(len(grid), -1)
    table = {name: _values(view, f"site_{name}") for name in SITE_COLUMNS}
    cells = Cells([], [])
    for cell in done:
        rows = slice(offsets[cell], offsets[cell] + counts[cell])
        cells.labels.append(dict(zip(axes, grid[cell], strict=True)))
        cells.candidates.append(
            stored_candidates({name: column[rows] for name, column in table.items()}, scores[cell])
        )
    return cells


def _values(view: View, name: str) -> np.ndarray:
    variable = view.variables[name]
    if not all(variable.shape):
        return np.empty(variable.shape, variable.dtype)
    return np.broadcast_to(variable.read([range(size) for size in variable.shape]), variable.shape)
