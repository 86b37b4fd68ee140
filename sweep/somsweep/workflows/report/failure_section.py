"""A report's section on the runs that failed or were refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from rich.filesize import decimal

from somsweep.analysis.cells import as_frame, cells_by_method
from somsweep.engine.store.cell_record import show
from somsweep.engine.store.cube import cell_axes
from somsweep.engine.store.packing import Status
from somsweep.render.annotated_table import listing
from somsweep.render.drawing import shorten
from somsweep.render.page import Page
from somsweep.workflows.report.study import Study
from somsweep.workflows.report.words import setting_name

_MOST_CAUSES = 20  # Of one method.
_MOST_RECORDS = 5
_MOST_CHARACTERS = 6000  # Of a traceback or of printed output. The end says most.


@dataclass(frozen=True)
class _Cause:
    """One method's runs that stopped for one reason. ``example`` has the labels of the first."""

    outcome: str
    reason: str
    runs: int
    only_at: str
    example: dict[str, Any]


def _causes(cube: xr.Dataset) -> Iterator[_Cause]:
    for method, cells in cells_by_method(cube, ["reason"]).items():
        stopped = ((cells["status"] == Status.FAILED) | cells["refused"]).values.ravel()
        if not stopped.any():
            continue
        axes = list(cell_axes(cells))
        groups = as_frame(cells, axes)[stopped].groupby(["refused", "reason"], sort=False)
        for refused, reason in groups.size().nlargest(_MOST_CAUSES).index:
            group = groups.get_group((refused, reason))
            narrowed = [axis for axis in axes if group[axis].nunique() < cells.sizes[axis]]
            yield _Cause(
                "refused" if refused else "failed",
                shorten(reason, 400),
                len(group),
                "; ".join(f"{axis} {listing(group[axis].unique(), 3)}" for axis in narrowed),
                {"algorithm": method} | {axis: group[axis].tolist()[0] for axis in axes},
            )


def add_failures(page: Page, study: Study, log_folder: Path | None) -> None:
    """With the folder that has the sweep's log, also the record of a run of each cause."""
    if not (study.count("failed") or study.count("refused")):
        return
    page.section("Failures")
    causes = list(_causes(study.cube))
    rows = [
        (cause.example["algorithm"], cause.outcome, cause.runs, cause.reason, cause.only_at)
        for cause in causes
    ]
    notes = ["Refused: the method said that it cannot take this input."] * bool(
        study.count("refused")
    )
    if sum(cause.runs for cause in causes) < study.count("failed") + study.count("refused"):
        notes.append(
            f"A method's {_MOST_CAUSES} commonest reasons; `somsweep export cells` has all."
        )
    table = pd.DataFrame(rows, columns=["method", "outcome", "runs", "reason", "only at"])
    page.table(table, "Why runs have no result", notes=notes)
    if log_folder:
        failures = sorted((c for c in causes if c.outcome == "failed"), key=lambda c: -c.runs)
        for cause in failures[:_MOST_RECORDS]:
            _add_record(page, cause, log_folder)


def _add_record(page: Page, cause: _Cause, folder: Path) -> None:
    record = show(folder, {axis: [label] for axis, label in cause.example.items()})
    with page.folded(f"A failed run in full: {setting_name(cause.example)}"):
        memory = record.peak_memory and decimal(record.peak_memory)
        seconds = record.seconds and f"{record.seconds:.3g} s"
        facts = {
            "Reason": cause.reason,
            "Time": seconds,
            "Peak memory": memory,
            "Host": record.host,
        }
        page.definitions({name: value for name, value in facts.items() if value})
        texts = {
            "Traceback": record.traceback,
            "Warnings": record.warnings,
            "Printed": record.output,
        }
        for title, text in texts.items():
            if text:
                page.text(f"{title}:")
                page.code("..." * (len(text) > _MOST_CHARACTERS) + text[-_MOST_CHARACTERS:])
        page.text("To run it again under a debugger:")
        page.code(record.debug_command)
