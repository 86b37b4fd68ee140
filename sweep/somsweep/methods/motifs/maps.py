"""What the methods that train a map of k-mers share."""

from functools import lru_cache, partial
from typing import Any

from somcore.motifs.candidates import Findings
from somcore.motifs.elicitation.map_finder import MapFinder
from somcore.motifs.kmers import Kmers
from somsweep.problems.dataset import Dataset

_KEPT_BASES = 4_000_000  # A worker keeps a dataset's k-mers for as many widths as fit in this.


def find(finder: MapFinder, dataset: Dataset) -> Findings:
    """Fit a finder on the dataset's shared k-mers, on one thread: other cells use the cores."""
    cut = dataset.shared(Kmers, lambda: _cutter(dataset))
    finder.threads = 1
    return finder.fit(cut(finder.k, both_strands=finder.both_strands)).findings_


def _cutter(dataset: Dataset) -> Any:
    widths = 1 + _KEPT_BASES // (1 + sum(map(len, dataset.sequences)))
    return lru_cache(widths)(partial(Kmers, dataset.sequences, background=dataset.background))
