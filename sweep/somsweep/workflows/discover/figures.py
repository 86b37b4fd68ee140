"""Where a motif's sites lie."""

import math

import numpy as np
from numpy.typing import ArrayLike

from somsweep.render.charts import Axis, Chart, histogram

_LEAST_REACH = 50  # Bases on each side of the summit.
_MANY_SITES = 300  # These fill twice as many bars.
_NUDGE = 0.01  # Bases. It keeps a site's middle off the edge between two bars.


def _bins(sites: int) -> int:
    """An odd number, so that one bar lies at the centre."""
    return 41 if sites >= _MANY_SITES else 21


def distance_histogram(distances: ArrayLike, landmark: str) -> Chart:
    """Sites by their distance from a summit or from a gene's start."""
    distances = np.asarray(distances)
    bins = _bins(len(distances))
    # Bars of a whole number of bases. Otherwise some would hold one position more, and stand out.
    reach = math.ceil(2 * max(np.abs(distances).max(initial=0), _LEAST_REACH) / bins) * bins / 2
    across = Axis.of_numbers(f"distance from {landmark} (bases)", -reach, reach, whole=True)
    chart = histogram(distances + _NUDGE, bins, across, "sites", title="Where it lies")
    chart.mark_x(0)
    return chart


def position_histogram(sites: np.ndarray, lengths: np.ndarray) -> Chart:
    """Sites by the position of their middles: in bases if all sequences are equally long."""
    middles, bins = (sites["start"] + sites["end"]) / 2 - _NUDGE, _bins(len(sites))
    if lengths.min() == lengths.max():
        bases = math.ceil(lengths[0] / bins)  # In each bar.
        bins = math.ceil(lengths[0] / bases)
        across = Axis.of_numbers("position in the sequence (bases)", 0, bins * bases, whole=True)
    else:
        across = Axis.of_numbers("position along the sequence", 0, 1, percent=True)
        middles = middles / lengths[sites["sequence"]]
    return histogram(middles, bins, across, "sites", title="Where it lies")
