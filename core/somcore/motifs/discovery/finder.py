"""The whole search in one process: a grid of cells, and their consensus."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

from somcore.motifs.discovery.consensus import combine
from somcore.motifs.discovery.search import Search
from somcore.motifs.discovery.settings import CellSettings, DiscoverSettings


@dataclass(kw_only=True)
class Discover(DiscoverSettings):
    """Finds motifs with no width, map size or seed to choose.

    Attributes
    ----------
    motifs_ : list
        The motifs, best first, each with its ``matrix``, ``sites``, ``p_value`` and shares.
    set_aside_ : list
        The same for enriched patterns that are not called motifs, each with its ``reason``.
    cells_ : list of dict
        The labels of each cell, in the order of a motif's ``found_by``.

    Examples
    --------
    >>> from somcore import Discover, markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> best = Discover(effort="quick").fit(planted.sequences).motifs_[0]
    >>> best.significant, best.sequences
    (True, 14)
    """

    def fit(self, sequences: Sequence[str], control: Sequence[str] | None = None) -> Self:
        """Run every cell, and combine what they found.

        Parameters
        ----------
        sequences : sequence of str
            DNA or RNA.
        control : sequence of str, optional
            Sequences like them that lack the motif.

        Returns
        -------
        Discover
            Itself.
        """
        self.check()
        search = Search(sequences, control, self)
        axes, shared = self.axes(sum(map(len, sequences))), self.cell_params()
        self.cells_ = [dict(zip(axes, labels, strict=True)) for labels in product(*axes.values())]
        cells = [search.cell(CellSettings(**shared, **labels)) for labels in self.cells_]
        self.motifs_, self.set_aside_ = combine(search, cells, self.motifs)
        return self
