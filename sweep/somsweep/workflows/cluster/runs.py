"""The sweep of ``cluster``: maps of several sizes and seeds, and which size to save."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from somcore.families.clusters.consensus import size_for
from somcore.settings import map_shape
from somsweep.engine.api import is_complete, run
from somsweep.engine.cell_record import show
from somsweep.engine.errors import Stopped

logger = logging.getLogger(__name__)

_FULL = 0.7  # With more families than this a neuron, unrelated ones are bound to share neurons.
_MOST_GROWN = 200  # Families that a map grows for unasked.
_MEASURES = ["log_odds", "topographic_error", "neurons_used", "families", "clusters"]


@dataclass(frozen=True)
class Runs:
    """``table`` has a row for each map size and seed, the smallest size first.

    ``patterns`` has the file of each run whose map had room for the families, or else was largest.
    """

    table: pd.DataFrame
    patterns: list[bytes]

    @classmethod
    def sweep(
        cls, spec: dict[str, Any], out: Path, may_grow: bool, placement: Mapping[str, Any]
    ) -> Self:
        """Run ``spec``. If its maps turn out too small, add larger ones or say so."""
        sizes, seeds = spec["axes"]["map_size"], spec["axes"]["seed"]
        while True:
            run_whole(spec, out, placement)
            cells = {
                (size, seed): show(out, {"map_size": size, "seed": seed})
                for size in sizes
                for seed in seeds
            }
            table = pd.DataFrame([cell.results for cell in cells.values()], columns=_MEASURES)
            table.index = pd.MultiIndex.from_tuples(cells, names=["map_size", "seed"])
            families = table["families"][sizes[-1]].mean()
            if families <= max(_FULL * neurons_of(sizes[-1]), 1):
                break
            larger = size_for(min(round(2 * families), _MOST_GROWN))
            if not may_grow or neurons_of(larger) <= neurons_of(sizes[-1]):
                logger.warning(
                    "A %s map is too small for %d families or more, so unrelated ones may share a "
                    "cluster. Try --map-size %s.",
                    *(sizes[-1], families, size_for(round(2 * families))),
                )
                break
            logger.info("There are %d families or more, so the map grows to %s.", families, larger)
            sizes.append(larger)
        least = min(families / _FULL, neurons_of(sizes[-1]))
        table["counted"] = [neurons_of(size) >= least for size, _ in cells]
        return cls(
            table, [cells[key].files["patterns"].read() for key in table.index[table["counted"]]]
        )

    def recommended(self) -> tuple[str, str]:
        """The smallest size that explains sequences as well as the best does, and why."""
        counted = self.table[self.table["counted"]]
        fits = counted["log_odds"].unstack("map_size", sort=False)
        shortfalls = fits.rsub(fits[fits.mean().idxmax()], axis="index")
        good = shortfalls.mean() <= 2 * shortfalls.sem().fillna(0)
        size = str(good.idxmax())
        if len(good) == 1:
            return size, "No other size tried has room for the families."
        if size == good.index[-1]:
            return size, "It explains the sequences best; a larger map may do better still."
        return size, "No larger map tried explains the sequences clearly better."


def run_whole(spec: dict[str, Any], out: Path, placement: Mapping[str, Any]) -> None:
    if not is_complete(run(spec, out, fail_fast=True, **placement), {}):
        raise Stopped(f"not every cell is done; see `somsweep status {out}`")


def neurons_of(size: str | Sequence[int]) -> int:
    return int(np.prod(map_shape(size)))
