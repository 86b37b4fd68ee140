"""What the consensus takes from a sweep: its finished cells, and their candidates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from somcore.motifs.candidates import Candidate, make_sites

SITE_COLUMNS = ("candidate", "sequence", "start", "end", "strand")


class Cells(NamedTuple):
    """For each cell, its label along each axis, and its candidates, best first."""

    labels: list[dict[str, Any]]
    candidates: list[list[Candidate]]


def stored_candidates(table: Mapping[str, np.ndarray], scores: np.ndarray) -> list[Candidate]:
    """Those with a site, from one cell's rows of the table of sites and its scores by rank."""
    ranks, *columns = (table[name] for name in SITE_COLUMNS)
    sites = make_sites(*columns)
    return [Candidate(sites[ranks == rank], scores[rank]) for rank in np.unique(ranks).tolist()]
