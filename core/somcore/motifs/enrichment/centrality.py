"""Whether a motif's sites gather at the centre of their sequences, as a bound factor's do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from somcore.motifs.candidates import Sites
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.scorer import Integers

CENTRE = 1 / 3  # The share of a typical sequence that counts as its centre.


class Centrality(NamedTuple):
    """The share of sites at the centre, and its p-value if sites lay anywhere alike."""

    share: float
    p_value: float


def centrality(
    sites: Sites, lengths: Integers, summits: Sequence[Sequence[float]] | None = None
) -> Centrality:
    """Test one site of each sequence, drawn at random, since a sequence's sites come in clusters.

    ``summits`` has each sequence's centres, as positions in it. By default that is its middle.
    """
    sites = np.random.default_rng(0).permutation(sites)
    sites = sites[np.unique(sites["sequence"], return_index=True)[1]]
    if not len(sites):
        return Centrality(np.nan, 1.0)
    rows, widths = sites["sequence"], sites["end"] - sites["start"]
    places = lengths[rows] - widths + 1
    span = max(round(CENTRE * float(np.median(places))), 1)
    if summits is None:
        counts, centres = np.ones(len(rows), np.int64), (lengths[rows] - 1) / 2
    else:
        own = [summits[row] for row in rows.tolist()]
        counts, centres = np.array(list(map(len, own))), np.concatenate(own)
    site = np.arange(len(sites)).repeat(counts)
    # The first start of the `span` in a row whose sites' middles are nearest to each centre.
    offsets = sites["start"][site] - np.rint(centres - (widths[site] - 1) / 2 - (span - 1) / 2)
    central = int(np.count_nonzero(np.bincount(site[(offsets >= 0) & (offsets < span)])))
    chance = float(np.minimum(span * counts / places, 1).mean())
    p_value = statistics.binomial_p_value(central, len(sites), chance)
    return Centrality(central / len(sites), p_value)
