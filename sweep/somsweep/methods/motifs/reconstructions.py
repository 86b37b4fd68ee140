"""The two earlier maps that READ's paper compares it with, rebuilt from their outlines."""

from typing import Any

from somcore.motifs.candidates import Findings
from somcore.motifs.sombrero import SOMBRERO
from somcore.motifs.somea import SOMEA
from somsweep.methods.motifs.read import find
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method


@method("motifs", version=1, settings=SOMBRERO, without=["threads"])
def sombrero(dataset: Dataset, **settings: Any) -> Findings:
    """A reconstruction of SOMBRERO."""
    return find(SOMBRERO(**settings), dataset)


@method("motifs", version=1, settings=SOMEA, without=["threads"])
def somea(dataset: Dataset, **settings: Any) -> Findings:
    """A reconstruction of SOMEA."""
    return find(SOMEA(**settings), dataset)
