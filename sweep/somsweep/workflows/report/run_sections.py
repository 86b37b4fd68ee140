"""A report's sections on the run itself: its size, time, failures and provenance."""

import json

import pandas as pd
import xarray as xr

from somsweep.analysis.cells import as_frame, cells_by_method, centre_k, varying_axes
from somsweep.analysis.robustness import setting_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.engine.progress import duration
from somsweep.engine.store.cube import cell_axes, methods_of
from somsweep.engine.store.packing import Status
from somsweep.render.annotated_table import listing
from somsweep.render.drawing import shorten
from somsweep.render.page import Page
from somsweep.workflows.report.metric_sections import MOST_ROWS, show_profiles
from somsweep.workflows.report.study import MOST_AXES

_MOST_CAUSES = 20
_MOST_SPEC_CHARACTERS = 50_000


def grid(cube: xr.Dataset) -> str:
    """The axes in a line, by their labels where those are few."""
    parts = []
    for axis in cell_axes(cube):
        labels = cube[axis].values
        text = ", ".join(map(shorten, labels[:4]))
        if len(labels) > 4 or len(text) > 50:
            numbers = labels.dtype.kind in "if"
            text = f"{labels.min():g} to {labels.max():g}" if numbers else f"{len(labels):,} in all"
        parts.append(f"{axis}: {text}")
    return "  \N{MIDDLE DOT}  ".join(parts)


def _tally(cube: xr.Dataset) -> pd.DataFrame:
    tally = {}
    for method, cells in cells_by_method(cube, ["seconds"]).items():
        status = cells["status"].values
        seconds = pd.Series(cells["seconds"].values[status == Status.DONE])
        tally[method] = {
            **{
                own.name.lower(): (status == own).sum()
                for own in (Status.DONE, Status.FAILED, Status.PENDING)
            },
            "refused": cells["refused"].values.sum(),
            "median s": seconds.median(),
            "longest s": seconds.max(),
            "total s": seconds.sum(),
        }
    return pd.DataFrame.from_dict(tally, orient="index").rename_axis("algorithm")


def overview(page: Page, cube: xr.Dataset) -> None:
    total = _tally(cube).sum()
    counts = {kind: int(total[kind]) for kind in ("done", "failed", "pending", "refused")}
    facts = {f"cells {kind}": f"{n:,}" for kind, n in counts.items() if n or kind == "done"}
    nouns = {"dataset": "datasets", "algorithm": "methods", "seed": "seeds"}
    facts |= {nouns[axis]: f"{cube.sizes[axis]:,}" for axis in varying_axes(cube) if axis in nouns}
    seconds = total["total s"]
    page.facts(facts | {"of computing": duration(seconds) if seconds > 1 else f"{seconds:.2g} s"})
    if missing := counts["failed"] + counts["pending"]:
        page.notice(
            f"This sweep is incomplete: {missing:,} of its {missing + counts['done']:,} cells have "
            "no result. Figures that lack cells are marked."
        )


def add(page: Page, cube: xr.Dataset) -> None:
    page.section("Time")
    if (cube["status"] == Status.DONE).any() and (axes := setting_axes(cube)[:MOST_AXES]):
        runs = Runs.of(centre_k(cube), "seconds")
        show_profiles(page, dict.fromkeys(map(free_name, axes), runs), "seconds per cell")
    note = "A cell that the cube repeats along an axis counts once. Times are of the cells done."
    page.table(_tally(cube).reset_index(), title="Cells and their time", notes=[note])
    _failures(page, cube)
    _provenance(page, cube)


def _failures(page: Page, cube: xr.Dataset) -> None:
    causes = []
    for method, cells in cells_by_method(cube, ["reason"]).items():
        stopped = ((cells["status"] == Status.FAILED) | cells["refused"]).values.ravel()
        if not stopped.any():
            continue
        axes = list(cell_axes(cells))
        groups = as_frame(cells, axes)[stopped].groupby(["refused", "reason"], sort=False)
        for refused, reason in groups.size().nlargest(_MOST_CAUSES).index:
            group = groups.get_group((refused, reason))
            where = [
                f"{a} {listing(group[a].unique(), 3)}"
                for a in axes
                if group[a].nunique() < cells.sizes[a]
            ]
            causes.append(
                {
                    "algorithm": method,
                    "outcome": "refused" if refused else "failed",
                    "cells": len(group),
                    "reason": shorten(reason, 400),
                    "only at": "; ".join(where),
                }
            )
    if causes:
        page.section("Failures")
        note = f"Up to {_MOST_CAUSES} reasons a method; `somsweep export cells` has every cell's."
        page.table(pd.DataFrame(causes), "Failures", notes=[note])


def _provenance(page: Page, cube: xr.Dataset) -> None:
    page.section("Provenance")
    methods = [
        {
            "algorithm": name,
            "version": own["version"],
            "axes": ", ".join(own["axes"]),
            "settings": shorten(", ".join(f"{k} = {v}" for k, v in own["settings"].items()), 2000),
        }
        for name, own in methods_of(cube).items()
        if name in cube.indexes["algorithm"]
    ]
    page.table(pd.DataFrame(methods), title="Methods")
    runs = [
        {
            "started": run["started"],
            "software": ", ".join(f"{name} {own}" for name, own in run["versions"].items()),
            "CPU": listing(run["cpu_types"]),
        }
        for run in json.loads(cube.attrs["runs"])[-MOST_ROWS:]
    ]
    if runs:
        page.table(pd.DataFrame(runs), title="Runs that computed these cells")
    files = [
        {"dataset": dataset, "role": role, "file": file["name"], "SHA-256": file["sha256"]}
        for dataset, own in json.loads(cube.attrs["inputs"]).items()
        if dataset in cube.indexes.get("dataset", ())
        for role, file in own.items()
    ]
    if files:
        with page.folded("Input files"):
            page.table(pd.DataFrame(files[: 10 * MOST_ROWS]), "Input files")
    with page.folded("The spec, as resolved"):
        spec = json.dumps(json.loads(cube.attrs["spec"]), indent=2, ensure_ascii=False)
        page.code(
            spec if len(spec) <= _MOST_SPEC_CHARACTERS else f"{spec[:_MOST_SPEC_CHARACTERS]}\n..."
        )
