"""The settings of a search, and the grid of cells that suits an input. This loads no kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from somcore.errors import InputError, Refused
from somcore.settings import Estimator, MapSize, Seed

SIGNIFICANT = 0.05
MAX_BASES = 100_000_000
SMALL, LARGE = 2_000, 50_000  # Bases. Beyond the second, each cell works on a sample.
# From either of these on, some sequences are held out and motifs are tested by counting in them.
MANY_SEQUENCES, MANY_BASES = 200, 100_000
SEEDS = {"quick": 1, "normal": 2, "thorough": 8}

Width = Annotated[int, Field(ge=4, le=64)]
Column = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=4, max_length=4)]
Matrix = Annotated[list[Column], Field(min_length=2)]


@dataclass(kw_only=True)
class SearchSettings(Estimator):
    """What a cell and a whole search share.

    Parameters
    ----------
    min_width, max_width : int
        The range of a motif's width.
    both_strands : bool
        False for RNA.
    priors : sequence of arrays of shape (width, 4)
        Matrices, as rows of ACGT, that the search also starts from. They gain no other favour.
    """

    min_width: Width = 6
    max_width: Width = 24
    both_strands: bool = True
    priors: tuple[Matrix, ...] = ()

    def check(self) -> None:
        super().check()
        if self.min_width > self.max_width:
            raise InputError(f"min_width = {self.min_width} is above max_width = {self.max_width}")

    def search_params(self) -> dict[str, Any]:
        """Give the settings that a search and all its cells share.

        Returns
        -------
        dict
            By name.
        """
        return {name: getattr(self, name) for name in SearchSettings().get_params()}


@dataclass(kw_only=True)
class CellSettings(SearchSettings):
    """One map of ``k``-mers, which gives at most ``top`` candidates."""

    k: Width = 12
    map_size: MapSize = "9x9"
    seed: Seed = 0
    top: Annotated[int, Field(ge=1, le=100)] = 6


@dataclass(kw_only=True)
class DiscoverSettings(SearchSettings):
    """A sweep of cells, combined into a few motifs.

    Parameters
    ----------
    motifs : int
        The most to report.
    effort : {"quick", "normal", "thorough"}
        A sweep of 12, 24 or 96 maps.
    seed : int
        Decides the maps' starts and samples.
    """

    motifs: Annotated[int, Field(ge=1, le=50)] = 5
    effort: Literal["quick", "normal", "thorough"] = "normal"
    seed: Annotated[int, Field(ge=0, lt=2**56)] = 0

    def axes(self, bases: int) -> dict[str, list[Any]]:
        """Give the grid of cells. More effort adds cells to those of less.

        Parameters
        ----------
        bases : int
            The size of the input, which decides the sizes of the maps.

        Returns
        -------
        dict
            The labels of ``map_size``, ``k`` and ``seed``.
        """
        sides = (4, 7, 10) if bases <= SMALL else (6, 9, 12) if bases <= LARGE else (8, 10, 12)
        widths = np.interp([1 / 9, 3 / 9, 5 / 9, 7 / 9], [0, 1], [self.min_width, self.max_width])
        return {
            "map_size": [f"{side}x{side}" for side in sides],
            "k": sorted({round(width) for width in widths.tolist()}),
            "seed": [100 * self.seed + number for number in range(SEEDS[self.effort])],
        }

    def cell_params(self) -> dict[str, Any]:
        """Give the settings of every cell, besides its labels.

        Returns
        -------
        dict
            By name.
        """
        return self.search_params() | {"top": max(self.motifs + 1, CellSettings.top)}


def check_size(sequences: Sequence[str], control: Sequence[str] | None) -> None:
    for name, group in ("input", sequences), ("control", control or ()):
        if isinstance(group, str):
            raise InputError(f"give the {name} as a list of sequences, not one string")
        if (bases := sum(map(len, group))) > MAX_BASES:
            raise Refused(f"the {name} has {bases:,} bases, over the limit of {MAX_BASES:,}")
    if not any(sequences):
        raise Refused("there is no sequence to search")
