"""One cell of the sweep that ``somsweep discover`` runs, and that whole command as one cell."""

from typing import Any

from somcore.motifs.candidates import Candidate
from somcore.motifs.discovery.finder import Discover
from somcore.motifs.discovery.search import Search
from somcore.motifs.discovery.settings import CellSettings
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method


@method("motifs", version=3, settings=CellSettings)
def discover_cell(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """One map's nodes and some enriched words, polished into motifs of any width."""
    cell = CellSettings(**settings)
    key = Search, repr(cell.search_params())
    search = dataset.shared(key, lambda: Search.shared(dataset.sequences, dataset.background, cell))
    return search.cell(cell)


@method("motifs", version=3, settings=Discover)
def discover(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """The consensus of a grid of maps. A motif's score is minus its rank."""
    motifs = Discover(**settings).fit(dataset.sequences, dataset.background).motifs_
    return [Candidate(motif.sites, -rank, motif.matrix) for rank, motif in enumerate(motifs, 1)]
