"""A report's sections on maps: whether seeds group items alike, and one cell's trained map."""

import numpy as np
import xarray as xr

from somcore.lattice import Lattice
from somsweep.analysis.cells import cells_by_method, has_results, methods_solving
from somsweep.analysis.robustness import setting_axes
from somsweep.engine.cube import cell_axes, methods_of, table_rows
from somsweep.engine.packing import Status
from somsweep.render.drawing import Figure
from somsweep.render.map_figures import MapDrawing
from somsweep.render.page import Page
from somsweep.render.wording import label_text
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.parts import command
from somsweep.workflows.tables.query import query_table

_MOST_SEEDS = 20  # Agreement compares every pair of them.
_MOST_RINGS = 10
_MAP_VARIABLES = [
    *("score", "node", "map_rows", "map_columns"),
    *("neuron_offset", "neuron_count", "item_offset", "item_count"),
]


def chosen_cell(cube: xr.Dataset) -> xr.Dataset | None:
    """The cell whose map and sites are shown, with the variables that these need.

    It is the best-scoring one of the first method that has a map, or else motifs, on its first
    dataset.
    """
    if not (methods := methods_solving(cube, "motifs") + methods_solving(cube, "families")):
        return None
    variables = [name for name in _MAP_VARIABLES if name in cube]
    by_method = cells_by_method(cube.sel(algorithm=methods), variables)
    for method, cells in sorted(by_method.items(), key=lambda each: not _has_map(each[1])):
        if (done := cells["status"] == Status.DONE).any():
            score = cells["score"].isel(candidate=0) if "candidate" in cells.dims else 0 * done
            score = score.fillna(np.finfo(float).min).where(done)
            first = {"dataset": int(done.any({*done.dims} - {"dataset"}).argmax("dataset"))}
            best = np.unravel_index(np.nanargmax(score := score.isel(first)), score.shape)
            place = first | dict(zip(map(str, score.dims), map(int, best), strict=True))
            return cells.isel(place).assign_coords(algorithm=method)
    return None


def _has_map(cells: xr.Dataset) -> bool:
    return "map_rows" in cells and bool(cells["map_rows"].notnull().any())


def add_maps(page: Page, study: Study, cell: xr.Dataset | None) -> None:
    cube = study.cube
    if has_results(cube, "families") and cube.sizes.get("seed", 1) > 1:
        _seed_agreement(page, study)
    if cell is not None and _has_map(cell):
        _trained_map(page, cube, cell)


def _seed_agreement(page: Page, study: Study) -> None:
    cube = study.cube.isel(seed=slice(_MOST_SEEDS))
    page.section("Agreement")
    page.text(
        f"Do {cube.sizes['seed']} seeds put the same items together on the map's nodes? The figure "
        "is the mean adjusted Rand index: 1 if they do, and 0 by chance. No labels are used."
    )
    kept = ["dataset", "algorithm", *setting_axes(cube)[:1]]
    mean = [axis for axis in cell_axes(cube) if axis not in kept]
    how = command("query", study.source, "agreement", sel=study.options["sel"], mean=mean)
    study.show(page, query_table(cube, "agreement", mean=mean), "Agreement between seeds", how)


def _trained_map(page: Page, cube: xr.Dataset, cell: xr.Dataset) -> None:
    shape, method = (int(cell["map_rows"]), int(cell["map_columns"])), cell["algorithm"].item()
    declared = methods_of(cell)[method]
    labels = [f"{a} = {label_text(cell[a].item())}" for a in cell.coords if a in declared["axes"]]
    caption = f"The run of {method} with {', '.join(labels)}; `--cell` chooses another."
    if has_results(cell, "motifs"):
        nodes = table_rows(cube, cell, "neuron", ["hits", "score"])
        titles = {"hits": "Words on each node", "score": "Each node's score as a motif"}
        panels = [MapDrawing(Lattice(*shape), title) for title in titles.values()]
        ranked = cell["node"].to_series().dropna()[:_MOST_RINGS][::-1]  # The best is drawn last.
        for panel, column in zip(panels, titles, strict=True):
            panel.fill_by_value(nodes[column])
            panel.ring({int(node): str(rank + 1) for rank, node in ranked.items()})
        caption += " Rings mark the nodes that gave its motifs, by rank."
    else:
        kind = cell.coords.get("lattice", declared["settings"].get("lattice"))
        lattice = Lattice(*shape, hexagonal=bool(kind != "rectangular"))
        nodes = table_rows(cube, cell, "item", ["neuron"])
        hits = np.bincount(nodes["neuron"], minlength=len(lattice))
        panels = [MapDrawing(lattice, "Items on each node")]
        panels[0].fill_by_value(hits, tips=list(map(str, hits)))
    page.section("Trained map")
    page.text("Each tile is a node: one model, which stands for the part of the input nearest it.")
    page.figure(Figure(panels), "trained map", caption)
