"""The search of ``somsweep discover`` as one cell."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from somcore.motifs.candidates import Candidate
from somcore.motifs.discovery.discover import Discover, Width
from somcore.settings import MapSize
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method


@dataclass(kw_only=True)
class OneMap(Discover):
    """A search with a single map of ``k``-mers, which gives at most ``top`` candidates."""

    k: Width = 12
    map_size: MapSize = "9x9"
    top: Annotated[int, Field(ge=1, le=50)] = 6

    def axes(self, bases: int) -> dict[str, list[Any]]:
        return {"map_size": [self.map_size], "k": [self.k], "seed": [self.seed]}


@method("motifs", version=4, settings=Discover)
def discover(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """A whole search. A motif's score is minus its rank."""
    return _candidates(Discover(**settings), dataset)


@method("motifs", version=4, settings=OneMap)
def discover_cell(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """The same with one chosen map, to measure what the map's size and k do to the result."""
    search = OneMap(**settings)
    return _candidates(search.set_params(motifs=search.top), dataset)


def _candidates(search: Discover, dataset: Dataset) -> list[Candidate]:
    motifs = search.fit(dataset.sequences, dataset.background, support=False).motifs_
    return [Candidate(motif.sites, -rank, motif.matrix) for rank, motif in enumerate(motifs, 1)]
