"""A sweep on one page, led by what it shows."""

from os import PathLike
from pathlib import Path

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, select
from somsweep.engine.selection import Selection
from somsweep.outputs import check_outputs
from somsweep.render.page import Page
from somsweep.workflows.report import (
    findings,
    map_sections,
    metric_sections,
    motif_sections,
    run_sections,
)
from somsweep.workflows.report.study import Study

_TITLE = "Sweep"


def _place_in(folder: Path) -> Path:
    """``report.html``, unless that is the page which `discover` left beside its own sweep."""
    path = folder / "report.html"
    check_outputs(path.parent, [path.name])
    taken = path.exists() and f"<title>{_TITLE}".encode() not in path.read_bytes()
    return folder / "sweep-report.html" if taken else path


def report(
    cube: Source,
    path: str | PathLike[str] | None = None,
    *,
    metric: str | None = None,
    pick: str = "top",
    sel: Selection | None = None,
    cell: Selection | None = None,
    lower_is_better: bool | None = None,
    figures: str | None = None,
) -> Path:
    """Write a sweep's report, one HTML file that works offline, and return its path.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    path
        By default ``report.html`` in the results folder or, for a cube, in the current one.
    cell
        Labels that narrow down the cell whose trained map, and whose dataset's sites, are shown.
    figures
        ``svg``, ``pdf`` or ``png``: also save each figure, in a folder beside the page.
    """
    folder = Path() if isinstance(cube, xr.Dataset) else Path(cube)
    folder = folder.parent if folder.suffix == ".zarr" else folder
    name = "" if isinstance(cube, xr.Dataset) else folder.resolve().name
    path = folder if path is None else Path(path)
    cube = select(cube, sel)
    if path.is_dir():
        path = _place_in(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html")
    check_outputs(path.parent, [path.name])
    chosen = map_sections.chosen_cell(select(cube, cell))

    study = Study.of(cube, metric, pick, lower_is_better)
    page = Page(f"{_TITLE}: {name}" if name else _TITLE, run_sections.grid(cube))
    run_sections.overview(page, cube)
    if sentences := findings.sentences(study):
        page.answer(sentences[0], " ".join(sentences[1:]))
    metric_sections.add(page, study)
    motif_sections.add(page, study, chosen)
    map_sections.add(page, cube, chosen)
    run_sections.add(page, cube)
    return page.write(path, figures=figures)
