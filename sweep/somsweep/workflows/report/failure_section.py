"""A report's section on the runs that failed or were refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from somsweep.analysis.cells import as_frame, cells_by_method
from somsweep.engine.cell_record import show
from somsweep.engine.cube import cell_axes
from somsweep.engine.packing import Status, kind_of
from somsweep.render.columns import Column
from somsweep.render.drawing import shorten
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.report.study import Study, setting_name
from somsweep.workflows.tables.notes import command

_MOST_CAUSES = 20  # Of one method.
_MOST_RECORDS = 5


@dataclass(frozen=True)
class Cause:
    """One method's runs that stopped in one way. The reason and ``example`` are the first's."""

    outcome: str
    reason: str
    runs: int
    where: str
    example: dict[str, Any]


def causes_of(study: Study) -> list[Cause]:
    """Failures before refusals, and the commonest first."""
    if not (study.count("failed") or study.count("refused")):
        return []
    return sorted(_causes(study.cube), key=lambda cause: (cause.outcome, -cause.runs))


def _causes(cube: xr.Dataset) -> Iterator[Cause]:
    for method, cells in cells_by_method(cube, ["reason"]).items():
        stopped = ((cells["status"] == Status.FAILED) | cells["refused"]).values.ravel()
        if not stopped.any():
            continue
        axes = list(cell_axes(cells))
        frame = as_frame(cells, axes)[stopped]
        groups = frame.groupby(["refused", frame["reason"].map(kind_of)], sort=False)
        for refused, kind in groups.size().nlargest(_MOST_CAUSES).index:
            group = groups.get_group((refused, kind))
            labels = {axis: group[axis].unique().tolist() for axis in axes}
            yield Cause(
                "refused" if refused else "failed",
                shorten(group["reason"].iloc[0], 400),
                len(group),
                "; ".join(
                    f"{axis} = {listing(map(label_text, at), 3)}"
                    for axis, at in labels.items()
                    if len(at) < cells.sizes[axis]
                )
                or "throughout",
                {"algorithm": method} | {axis: at[0] for axis, at in labels.items()},
            )


def add_failures(page: Page, study: Study, causes: list[Cause], log_folder: Path | None) -> None:
    """With the folder that has the sweep's log, also the record of a run of each cause."""
    if not causes:
        return
    page.section("Failures")
    columns = [
        Column("cells", [cause.runs for cause in causes]),
        Column("reason", [cause.reason for cause in causes]),
        Column("outcome", [cause.outcome for cause in causes]),
        Column("algorithm", [cause.example["algorithm"] for cause in causes]),
        Column("where", [cause.where for cause in causes]),
    ]
    notes = ["Reasons that differ only in their numbers share a row."]
    if study.count("refused"):
        notes.append("Refused: the method said that it cannot take this input.")
    if sum(cause.runs for cause in causes) < study.count("failed") + study.count("refused"):
        every = command("export cells", study.source)
        notes.append(f"These are a method's {_MOST_CAUSES} commonest reasons; {every} has all.")
    page.table(ResultTable("Why runs have no result", columns, notes))
    if not log_folder:
        return
    for cause in [cause for cause in causes if cause.outcome == "failed"][:_MOST_RECORDS]:
        with page.folded(f"A failed run in full: {setting_name(cause.example)}"):
            page.code(str(show(log_folder, {axis: [x] for axis, x in cause.example.items()})))
