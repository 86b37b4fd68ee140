"""The numbers that were fitted to data, each by the script in experiments/ that is named."""

from typing import NamedTuple


class Gumbel(NamedTuple):
    """A distribution whose ``location`` is given as the weights of some terms."""

    scale: float
    location: tuple[float, ...]


# fit_null.py: the best statistic that a search finds in sequences without a motif.
BOUND_NULL = Gumbel(1.97, (0.38, -4.83, -0.03))
COUNT_NULL = Gumbel(2.65, (8.18, -0.16, -0.17, 1.56, -12.58))

# fit_ranking.py: motifs in few sequences are ranked by a weighted sum, since the bound is harsh on
# weak motifs and the leave-one-out fit is kind to chance ones. Of two that are close, the one that
# is spread evenly over more of the input is more often the one that is sought.
MERIT_WEIGHTS = {
    "bound": 0.75,
    "fit": 0.2,
    "log sites": 2.0,
    "log occupancy": 4.5,
    "log further": -2.0,
}
# Against a control, the rank is the bound plus this much of the evidence of the count.
COUNT_WEIGHT = 0.5
