"""A sweep on one page: the answer, then the evidence, then the details."""

from os import PathLike
from pathlib import Path

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, checked_axes, select
from somsweep.engine.cube import cell_axes
from somsweep.engine.folder import Folder
from somsweep.engine.selection import Selection
from somsweep.outputs import check_outputs, is_url
from somsweep.render.figure_files import check_format
from somsweep.render.page import Page
from somsweep.workflows.report import choice_sections, robustness_sections, run_sections
from somsweep.workflows.report.answer import answer
from somsweep.workflows.report.map_sections import add_maps, chosen_cell
from somsweep.workflows.report.motif_sections import FoundMotifs, add_motifs
from somsweep.workflows.report.study import Study

_TITLE = "Sweep"


def _place_in(folder: Path) -> Path:
    """``report.html``, unless that is the page which `discover` left beside its own sweep."""
    path = folder / "report.html"
    check_outputs(folder, [path.name])
    taken = path.exists() and f"<title>{_TITLE}".encode() not in path.read_bytes()
    return folder / "sweep-report.html" if taken else path


def report(
    cube: Source,
    path: str | PathLike[str] | None = None,
    *,
    metric: str | None = None,
    over: str | None = None,
    pick: str = "top",
    sel: Selection | None = None,
    cell: Selection | None = None,
    lower_is_better: bool | None = None,
    figures: str | None = None,
) -> Path:
    """Write a sweep's report: one HTML file that names the setting to use and shows the evidence.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    path
        The page, or its folder. By default ``report.html`` in the results folder or, for a cube
        or a URL, in the current one.
    metric, over, pick, sel, lower_is_better
        As for `best`.
    cell
        Labels that narrow down the cell whose trained map, and whose dataset's sites, are shown.
    figures
        ``"svg"``, ``"pdf"`` or ``"png"``: also save each figure, in a folder beside the page.

    Returns
    -------
    pathlib.Path
        The page.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": (depth - 2) ** 2 + seed * depth % 3 / 100}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 5}}
    >>> _ = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> "Use depth = 2" in somsweep.report("results").read_text("utf-8")
    True
    """
    if figures:
        check_format(figures)
    source, folder, name, log_folder = cube, Path(), "", None
    if not isinstance(cube, xr.Dataset) and not is_url(cube):
        folder = Path(cube).expanduser()
        source = folder.resolve()  # The page's commands may be pasted anywhere.
        folder = folder.parent if folder.suffix == ".zarr" else folder
        name = folder.resolve().name
        log_folder = folder.resolve() if Folder(folder).log.exists() else None
    path = folder if path is None else Path(path).expanduser()
    cube = select(cube, sel)
    if over:
        cube = cube.assign_attrs(problems=checked_axes(over, cell_axes(cube))[0])
    if path.is_dir():
        path = _place_in(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html")
    check_outputs(path.parent, [path.name])
    chosen = chosen_cell(select(cube, cell) if cell else cube)

    options = {"metric": metric, "pick": pick, "sel": sel, "lower_is_better": lower_is_better}
    study = Study(cube, source, log_folder, over, options)
    motifs, causes = FoundMotifs.of(cube, chosen), run_sections.causes_of(study)
    effects = robustness_sections.effects_of(study)
    page = Page(f"{_TITLE}: {name}" if name else _TITLE, run_sections.grid(cube))
    page.answer(answer(study, motifs.listed, causes, effects))
    run_sections.add_overview(page, study)
    choice_sections.add_best(page, study)
    run_sections.add_failures(page, study, causes)
    robustness_sections.add_robustness(page, study, effects)
    choice_sections.add_comparison(page, study)
    robustness_sections.add_curves(page, study)
    add_motifs(page, study, motifs)
    add_maps(page, study, chosen)
    run_sections.add_time(page, study)
    run_sections.add_provenance(page, cube)
    return page.write(path, figures=figures)
