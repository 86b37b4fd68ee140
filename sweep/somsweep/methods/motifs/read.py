"""READ, and the two variants that its paper compares it with."""

from functools import lru_cache, partial
from typing import Any

from somcore.motifs.candidates import Findings
from somcore.motifs.elicitation.map_finder import MapFinder
from somcore.motifs.kmers import Kmers
from somcore.motifs.read import READ
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

_KEPT_BASES = 4_000_000  # A worker keeps a dataset's k-mers for as many widths as fit in this.
_FIXED = ("trainer", "threads")
_OF_FUZZINESS = ("fuzziness", "stop_change", "stop_partition")
_OF_THE_LATTICE = ("sigma", "stop_sigma", "merge")


@method("motifs", version=1, settings=READ, without=_FIXED)
def read(dataset: Dataset, **settings: Any) -> Findings:
    """READ, with a fuzzy self-organizing map."""
    return find(READ(trainer="fuzzy", **settings), dataset)


@method("motifs", version=1, settings=READ, without=_FIXED + _OF_FUZZINESS)
def read_s(dataset: Dataset, **settings: Any) -> Findings:
    """READ, with a crisp self-organizing map."""
    return find(READ(trainer="crisp", **settings), dataset)


@method("motifs", version=1, settings=READ, without=_FIXED + _OF_THE_LATTICE)
def read_f(dataset: Dataset, **settings: Any) -> Findings:
    """READ, with fuzzy c-means in place of a map."""
    return find(READ(trainer="c_means", **settings), dataset)


def find(finder: MapFinder, dataset: Dataset) -> Findings:
    """Fit a finder on the dataset's shared k-mers, on one thread: other cells use the cores."""

    def cutter() -> Any:
        widths = 1 + _KEPT_BASES // (1 + sum(map(len, dataset.sequences)))
        return lru_cache(widths)(partial(Kmers, dataset.sequences, background=dataset.background))

    finder.threads, cut = 1, dataset.shared(Kmers, cutter)
    return finder.fit(cut(finder.k, both_strands=finder.both_strands)).findings_
