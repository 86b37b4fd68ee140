"""What a sweep's motif finders found, from one reading of their sites."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from somsweep.analysis.cells import has_results, methods_solving
from somsweep.analysis.site_agreement import (
    FirstMotifs,
    Leader,
    agreement_of,
    first_motifs,
    leader_variables,
    leaders,
)

MOST_LOGOS = 60
_MOST_LEADERS = 3  # Of one method on one dataset.
_MOST_PAIRS_IN_FULL = 4  # With more pairs of dataset and method, each lists one motif.
_MOST_SITE_TABLES = 2


class Findings(NamedTuple):
    """``leaders`` are the motifs that most often come first, for the first datasets and methods.

    ``with_sites`` has them for each dataset whose sites are shown.
    """

    leaders: list[Leader]
    with_sites: list[list[Leader]]
    agreement: xr.Dataset | None

    @classmethod
    def of(cls, cube: xr.Dataset, chosen: xr.Dataset | None) -> Self:
        """Sites are shown for the ``chosen`` cell's method, and first for its dataset."""
        if not has_results(cube, "motifs"):
            return cls([], [], None)
        cube = cube.sel(algorithm=methods_solving(cube, "motifs"))
        pairs = cube.sizes["dataset"] * cube.sizes["algorithm"]
        each = _MOST_LEADERS if pairs <= _MOST_PAIRS_IN_FULL else 1
        listed: list[Leader] = []
        shown: dict[tuple[str, str], list[Leader]] = {}
        if chosen is not None and has_results(chosen, "motifs"):
            datasets = list(dict.fromkeys([chosen["dataset"].item(), *cube["dataset"].values]))
            method = chosen["algorithm"].item()
            shown = {(dataset, method): [] for dataset in datasets[:_MOST_SITE_TABLES]}

        def noting_leaders() -> Iterator[FirstMotifs]:
            """A large sweep's sites are too many to keep, so they are used as they pass."""
            for number, motifs in enumerate(first_motifs(cube, leader_variables(cube))):
                wanted = each * (number < MOST_LOGOS)
                if (pair := (motifs.dataset, motifs.method)) in shown:
                    shown[pair] = leaders(cube, motifs, _MOST_LEADERS)
                    listed.extend(shown[pair][:wanted])
                elif wanted:
                    listed.extend(leaders(cube, motifs, wanted))
                yield motifs

        agreement = agreement_of(cube, noting_leaders())
        is_known = np.isfinite(agreement["agreement"].values).any()
        return cls(listed, list(filter(None, shown.values())), agreement if is_known else None)
