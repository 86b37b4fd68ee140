"""The search of one set among many, as a cell."""

from typing import Any

import numpy as np

from somcore import Discover, format_meme
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method


@method(version=1, settings=Discover)
def discover_set(dataset: Dataset, **settings: Any) -> dict[str, Any]:
    """Its first motif and any other significant ones, as a MEME file, and the evidence for each."""
    search = Discover(**settings).fit(dataset.sequences, dataset.background, support=False)
    kept = [each for rank, each in enumerate(search.motifs_) if each.significant or not rank]
    evidence = np.full(search.motifs, np.nan)
    evidence[: len(kept)] = [each.evidence for each in kept]
    return {"meme": format_meme(each.motif for each in kept), "evidence": (("rank",), evidence)}
