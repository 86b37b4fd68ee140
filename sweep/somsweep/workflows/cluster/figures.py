"""The map of a ``cluster`` run."""

from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from somcore.lattice import Lattice
from somsweep.render.colours import FAINT, GREY, RED, nth_colour
from somsweep.render.map_figures import MapDrawing, adjacent_pairs

_MOST_LABEL_COLOURS = 20


def cluster_colour(cluster: int) -> str:
    return nth_colour(cluster) if cluster >= 0 else GREY


class Maps:
    """Views of one map. All have the clusters' borders, and any number on a tile is its cluster."""

    def __init__(self, lattice: Lattice, nodes: pd.DataFrame) -> None:
        self._lattice, self._nodes = lattice, nodes
        self._used = (nodes["sequences"] > 0).to_numpy()
        self._clusters = nodes["cluster"].to_numpy()
        self._tips = [
            f"node {node.neuron}: cluster {node.cluster}, {node.sequences:,} sequences"
            for node in nodes.itertuples()
        ]

    def by_cluster(self) -> MapDrawing:
        return self._coloured("Clusters", list(map(cluster_colour, self._clusters)))

    def by_label(self) -> tuple[MapDrawing, dict[str, str]]:
        """The map, and each label's colour: that of its largest cluster, where that is free."""
        used = self._nodes[self._used]
        sizes = used.groupby("label")["sequences"].sum()
        names = sizes.sort_values(ascending=False, kind="stable").index
        shared = used.groupby(["label", "cluster"])["sequences"].sum()
        numbers: dict[str, int] = {}
        for label, cluster in shared.sort_values(ascending=False, kind="stable").index:
            if cluster not in numbers.values():
                numbers.setdefault(label, cluster)
        spare = count(self._clusters.max() + 1)
        legend = {
            str(label): cluster_colour(numbers[label] if label in numbers else next(spare))
            for label in names[:_MOST_LABEL_COLOURS]
        }
        colours = [legend.get(label, GREY) for label in self._nodes["label"]]
        if others := len(names) - len(legend):
            legend[f"{others:,} other labels"] = GREY
        return self._coloured("Your labels", colours), legend

    def by_count(self) -> MapDrawing:
        return self._shaded("Sequences on each node", self._nodes["sequences"].to_numpy())

    def by_distance(self, distances: NDArray[np.float64]) -> MapDrawing:
        """The U-matrix: each node's mean distance from those next to it."""
        pairs = adjacent_pairs(self._lattice)
        totals = np.bincount(pairs.ravel(), distances[tuple(pairs.T)].repeat(2), len(self._lattice))
        neighbours = np.bincount(pairs.ravel(), minlength=len(self._lattice))
        return self._shaded("Difference from neighbouring nodes", totals / neighbours.clip(1))

    def _coloured(self, title: str, colours: list[str]) -> MapDrawing:
        drawing = MapDrawing(self._lattice, title)
        fills = np.where(self._used, colours, FAINT).tolist()
        drawing.fill(fills, self._tips)
        drawing.outline_groups(self._clusters)
        used = np.flatnonzero(self._used).tolist()
        drawing.write({node: str(self._clusters[node]) for node in used}, fills)
        return drawing

    def _shaded(self, title: str, values: np.ndarray) -> MapDrawing:
        drawing = MapDrawing(self._lattice, title)
        drawing.fill_by_value(values, self._tips)
        drawing.outline_groups(self._clusters, RED)  # It shows on any shade, in either theme.
        return drawing
