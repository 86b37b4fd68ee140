"""Which known motif is this? The statistics are Tomtom's (Gupta et al. 2007; Tanaka et al. 2011).

Two columns score minus their Euclidean distance, less the query column's median score, so that a
position left unaligned counts as an ordinary one. Under the null hypothesis a known motif is made
of columns drawn at random from all the known ones. Unlike in Tomtom, a faint column of the query
counts less: otherwise a motif that is mostly N matches any known one that has a long spacer.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.motifs.files import Motif

LEVELS = 100
FEW_COLUMNS = 500
# A name is remembered without its E-value, so none is given that chance would often give.
MAX_E_VALUE = 0.1
MAX_P_VALUE = 0.01
FULL_WEIGHT = 0.4  # Bits. A column of the query with less counts in proportion.
SHARED_BITS = 5.0  # A match must pair up this much information: more than two certain letters.


@dataclass(frozen=True)
class Match:
    """``known``, read on ``strand``, begins ``offset`` positions after the query does.

    The p-value allows for every offset and strand, and the E-value for every known motif. An RNA
    motif has only the strand that it is written on.
    """

    known: Motif
    offset: int
    strand: int
    p_value: float
    e_value: float

    @property
    def matrix(self) -> NDArray[np.float64]:
        """The known matrix on the query's strand."""
        return self.known.matrix[:: self.strand, :: self.strand]

    @property
    def label(self) -> str:
        """Such as ``pho (MA1460.1, insects)``."""
        name, *details = filter(None, [self.known.alias, self.known.name, self.known.taxon])
        return f"{name} ({', '.join(details)})" if details else name


class KnownMotifs:
    """A collection to search, in which the factors of ``taxon`` are preferred."""

    def __init__(self, motifs: Sequence[Motif], taxon: str = "") -> None:
        self.motifs, self.taxon = motifs, taxon
        matrices = [motif.matrix[::step, ::step] for motif in motifs for step in (1, -1)]
        self._columns = np.concatenate(matrices)
        self._widths = np.array([len(matrix) for matrix in matrices])
        self._strands = np.array([1 if motif.alphabet == "rna" else 2 for motif in motifs])
        # A handful of motifs says too little about chance, so their letters are relabelled too.
        orders = list(permutations(range(4))) if len(self._columns) < FEW_COLUMNS else [range(4)]
        self._null = self._columns[:, np.array(orders)].reshape(-1, 4)

    def matches(
        self, matrix: ArrayLike, *, top: int = 3, enriched: Collection[Motif] = ()
    ) -> list[Match]:
        """The significant matches to a (width, 4) matrix of counts or frequencies.

        The few motifs that are ``enriched`` in the same sequences are likelier matches than the
        rest, so their E-values count only their own number. The best match comes first, or one of
        the preferred taxon that is nearly as good.
        """
        query = Motif.from_counts("to match", matrix).matrix
        null = _similarities(query, self._null)
        medians = np.median(null, axis=1).astype(int)
        scores, offsets = self._align(_similarities(query, self._columns) - medians[:, None])
        reverse = scores.reshape(-1, 2).argmax(1) * (self._strands - 1)
        best = 2 * np.arange(len(self.motifs)) + reverse
        p_values = _p_values(null, medians, scores[best], self._widths[best], self._strands)
        e_values = p_values * [len(enriched if x in enriched else self.motifs) for x in self.motifs]
        candidates = (
            Match(
                self.motifs[index],
                int(offsets[best[index]]),
                -1 if reverse[index] else 1,
                float(p_values[index]),
                float(e_values[index]),
            )
            for index in np.lexsort((-scores[best], e_values))
            if p_values[index] <= MAX_P_VALUE and e_values[index] <= MAX_E_VALUE
        )
        found = [match for match in candidates if _shares_enough(query, match)]
        good = min((match.p_value for match in found), default=0) ** 0.5
        found.sort(key=lambda match: match.known.taxon != self.taxon or match.p_value > good)
        return found[:top]

    def _align(self, scores: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each known matrix's best summed score against the query, and its offset."""
        width = len(scores)
        # The matrices lie in a row, with gaps that keep the query from reaching two at once.
        gaps = np.arange(1, len(self._widths) + 1) * (width - 1)
        starts = gaps + self._widths.cumsum() - self._widths
        places = np.arange(len(self._columns)) + gaps.repeat(self._widths)
        totals = np.zeros(places[-1] + 1, np.int64)
        for position, row in enumerate(scores):
            totals[places - position] += row
        # With its place as the low digits, one maximum gives both the score and the place.
        marked = totals * len(totals) + np.arange(len(totals))
        best, place = np.divmod(np.maximum.reduceat(marked, starts - (width - 1)), len(totals))
        return best, starts - place


def _bits(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum((matrix * np.log2(4 * matrix + 1e-12)).sum(axis=1), 0)


def _shares_enough(query: NDArray[np.float64], match: Match) -> bool:
    query_bits, known_bits = (
        _bits(query)[max(match.offset, 0) :],
        _bits(match.matrix)[max(-match.offset, 0) :],
    )
    return bool(sum(map(min, query_bits, known_bits)) >= SHARED_BITS)


def _similarities(query: NDArray[np.float64], columns: NDArray[np.float64]) -> NDArray[np.int64]:
    """Every pair of columns, from 0 (as far apart as can be) to at most `LEVELS` (equal)."""
    levels = LEVELS * np.minimum(_bits(query) / FULL_WEIGHT, 1)[:, None]
    squared = (query**2).sum(1)[:, None] + (columns**2).sum(1) - 2 * query @ columns.T
    return np.rint(levels * (1 - np.sqrt(np.clip(squared / 2, 0, 1)))).astype(np.int64)


def _p_values(
    null: NDArray[np.int64],
    medians: NDArray[np.int64],
    scores: NDArray[np.int64],
    widths: NDArray[np.int64],
    strands: NDArray[np.int64],
) -> NDArray[np.float64]:
    """The chance that a random motif of each width scores as much in one of its alignments."""
    chances = [np.bincount(row, minlength=LEVELS + 1) / len(row) for row in null]
    width = len(chances)
    log_all_lower = np.zeros(len(scores))
    for first in range(width):
        total = np.ones(1)
        for end in range(first + 1, min(width, first + widths.max()) + 1):
            total = np.convolve(total, chances[end - 1])
            at_least = np.append(total[::-1].cumsum()[::-1], 0).clip(max=1 - 1e-16)
            tails = at_least.take(scores + medians[first:end].sum(), mode="clip")
            # How many alignments cover just these query positions: the known motif may stick out
            # only where they reach the query's end.
            spare, open_ends = widths - (end - first), (first == 0) + (end == width)
            alignments = (spare == 0, spare >= 0, np.maximum(spare + 1, 0))[open_ends]
            log_all_lower += strands * alignments * np.log1p(-tails)
    return -np.expm1(log_all_lower)
