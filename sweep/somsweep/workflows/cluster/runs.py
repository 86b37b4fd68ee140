"""The sweep of ``cluster``: maps of several sizes and seeds, and which size to save."""

import logging
import shlex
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

_NEURONS_PER_FAMILY = 1.4  # With fewer, unrelated families are bound to share neurons.
_MOST_GROWN = 300  # Neurons that a map grows to unasked.
_MEASURES = ["log_odds", "topographic_error", "neurons_used", "families", "clusters"]


@dataclass(frozen=True)
class SweptMaps:
    """``table`` has a row for each map size and seed, the smallest size first.

    ``patterns`` has the file of each run that is ``counted``, since it had room for the families.
    """

    table: pd.DataFrame
    patterns: list[bytes]

    @classmethod
    def sweep(
        cls, spec: Mapping[str, Any], out: Path, *, may_grow: bool, placement: Mapping[str, Any]
    ) -> Self:
        """Run ``spec``. If its maps turn out too small, add larger ones or say so."""
        run_whole(spec, out, placement)
        axes = spec["axes"]
        cells = {
            (size, seed): show(out, {"map_size": size, "seed": seed})
            for size in axes["map_size"]
            for seed in axes["seed"]
        }
        table = pd.DataFrame([cell.results for cell in cells.values()], columns=_MEASURES)
        table.index = pd.MultiIndex.from_tuples(cells, names=["map_size", "seed"])
        families = table["families"][largest := axes["map_size"][-1]].mean()
        least = families * _NEURONS_PER_FAMILY * (families > 1)
        if least > neurons_of(largest):
            larger = size_for(min(round(2 * least), _MOST_GROWN))
            if may_grow and neurons_of(larger) > neurons_of(largest):
                logger.info("There are %d families, so the map grows to %s.", families, larger)
                grown = {**spec, "axes": axes | {"map_size": [*axes["map_size"], larger]}}
                return cls.sweep(grown, out, may_grow=True, placement=placement)
            logger.warning(
                "A %s map is too small for %d families, so remote relatives may be missed. "
                "Try --map-size %s.",
                *(largest, families, size_for(round(2 * least))),
            )
            if axes["algorithm"] == "sohmmm":  # It has no search to fall back on.
                least = neurons_of(largest)
        table["counted"] = [neurons_of(size) >= least for size, _ in cells]
        counted = table.index[table["counted"]]
        return cls(table, [cells[key].files["patterns"].read() for key in counted])

    def recommended(self) -> tuple[str, str]:
        """The smallest size that explains sequences as well as the best does, and why."""
        fits = self.table["log_odds"][self.table["counted"]]
        if fits.index.get_level_values("map_size").nunique() < 2:
            return self.table.index[-1][0], "No smaller size tried has room for the families."
        fits = fits.unstack("map_size", sort=False)
        shortfalls = fits.rsub(fits[fits.mean().idxmax()], axis="index")
        good = shortfalls.mean() <= 2 * shortfalls.sem().fillna(0)
        if (size := str(good.idxmax())) == good.index[-1]:
            return size, "It explains the sequences best; a larger map may do better still."
        return size, "No larger map tried explains the sequences clearly better."


def run_whole(spec: Mapping[str, Any], out: Path, placement: Mapping[str, Any]) -> None:
    if not is_complete(run(dict(spec), out, fail_fast=True, **placement)):
        raise Stopped(f"not every cell is done; see `somsweep status {shlex.quote(str(out))}`")


def neurons_of(size: str | Sequence[int]) -> int:
    return int(np.prod(map_shape(size)))
