"""The search of one set among many, as a cell."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from somcore import Discover
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method


@method(version=1, settings=Discover)
def discover_set(dataset: Dataset, **settings: Any) -> dict[str, str]:
    """Its first motif and any other significant ones, as JSON: each one's fields and evidence."""
    search = Discover(**settings)
    search.fit(dataset.sequences, dataset.background, support=False, guesses=False)
    kept = [each for rank, each in enumerate(search.motifs_) if each.significant or not rank]
    found = [(asdict(each.motif), each.evidence) for each in kept]
    return {"found": json.dumps(found, default=lambda array: np.asarray(array).tolist())}
