"""A report's sections on maps: whether seeds group items alike, and one cell's trained map."""

import numpy as np
import xarray as xr

from somcore.lattice import Lattice
from somsweep.analysis.problems import has_results, methods_solving
from somsweep.analysis.robustness import setting_axes
from somsweep.engine.store.cube import cell_axes, methods_of, rows
from somsweep.engine.store.packing import Status
from somsweep.render.drawing import Figure
from somsweep.render.map_figures import MapDrawing
from somsweep.render.page import Page
from somsweep.workflows.report.metric_sections import show
from somsweep.workflows.tables.query import query_table

_MOST_SEEDS = 20  # Agreement compares every pair of them.


def cell_name(cell: xr.Dataset, without: tuple[str, ...] = ()) -> str:
    taken = {"algorithm", *methods_of(cell)[cell["algorithm"].item()]["axes"]} - set(without)
    return ", ".join(
        f"{axis} {cell[axis].item()}" for axis in map(str, cell.coords) if axis in taken
    )


def chosen_cell(cube: xr.Dataset) -> xr.Dataset | None:
    """Of the first dataset and method with a map, or else with a result, the best-scoring cell."""
    done = cube["status"] == Status.DONE
    mappers = methods_solving(cube, "motifs") + methods_solving(cube, "families")
    if (of_mappers := done & cube["algorithm"].isin(mappers)).any():
        done = of_mappers
        if "map_rows" in cube and (mapped := done & cube["map_rows"].notnull()).any():
            done = mapped
    if not done.any():
        return None
    axes = cell_axes(cube)
    place = dict(zip(axes, np.argwhere(done.values)[0], strict=True))
    if has_results(cube.isel(place), "motifs"):
        whose = {axis: place[axis] for axis in ("dataset", "algorithm") if axis in place}
        scores = cube["score"].isel(candidate=0).fillna(-1e300).where(done).isel(whose)
        best = np.unravel_index(np.nanargmax(scores.values), scores.shape)
        place |= dict(zip(map(str, scores.dims), best, strict=True))
    return cube.isel(place)


def add(page: Page, cube: xr.Dataset, cell: xr.Dataset | None) -> None:
    if has_results(cube, "families") and cube.sizes.get("seed", 1) > 1:
        _seed_agreement(page, cube.isel(seed=slice(_MOST_SEEDS)))
    mapped = cell and (has_results(cell, "motifs") or has_results(cell, "families"))
    if cell and mapped and "map_rows" in cell and cell["map_rows"].notnull():
        _trained_map(page, cell)


def _seed_agreement(page: Page, cube: xr.Dataset) -> None:
    page.section("Agreement")
    page.text(
        f"The mean adjusted Rand index between {cube.sizes['seed']} seeds' assignments of items to "
        "neurons: 1 if they group the items alike, and 0 by chance. No labels are used."
    )
    kept = ["dataset", "algorithm", *setting_axes(cube)[:1]]
    show(page, query_table(cube, "agreement", mean=[a for a in cell_axes(cube) if a not in kept]))


def _trained_map(page: Page, cell: xr.Dataset) -> None:
    shape = int(cell["map_rows"]), int(cell["map_columns"])
    caption = f"The cell with {cell_name(cell)}; --cell chooses another."
    if has_results(cell, "motifs"):
        nodes = rows(cell, "neuron")
        titles = {"hits": "k-mers per node", "score": "node's score"}
        panels = [MapDrawing(Lattice(*shape), title) for title in titles.values()]
        ranked = cell["node"].to_series().dropna()[:10][::-1]  # The best is drawn last.
        for panel, column in zip(panels, titles, strict=True):
            panel.fill_by_value(nodes[column])
            panel.ring({int(node): str(rank + 1) for rank, node in ranked.items()})
        caption += " Circles give the ranks of the candidates, from 1."
    elif has_results(cell, "families"):
        settings = methods_of(cell)[cell["algorithm"].item()]["settings"]
        kind = cell["lattice"].item() if "lattice" in cell.coords else settings.get("lattice")
        lattice = Lattice(*shape, hexagonal=kind != "rectangular")
        hits = np.bincount(rows(cell, "item")["neuron"], minlength=len(lattice))
        panels = [MapDrawing(lattice, "Items on each node")]
        panels[0].write(dict(enumerate(map(str, hits))), panels[0].fill_by_value(hits))
    else:
        return
    page.section("Trained map")
    page.figure(Figure(panels), "trained map", caption)
