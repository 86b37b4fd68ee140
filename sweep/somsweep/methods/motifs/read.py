"""READ, and the two variants that its paper compares it with."""

from typing import Any

from somcore.motifs.candidates import Findings
from somcore.motifs.read import READ
from somsweep.methods.motifs.maps import find
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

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
