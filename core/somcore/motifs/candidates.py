"""What every motif finder returns: candidates, each a set of sites with a score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# ``sequence`` counts the input's sequences from 0. A site is 0-based and half-open, in forward
# coordinates whatever its ``strand``, which is 1, -1, or 0 where unknown.
SITE = np.dtype([("sequence", "i4"), ("start", "i4"), ("end", "i4"), ("strand", "i1")])
Sites = NDArray[np.void]


def make_sites(sequence: ArrayLike, start: ArrayLike, end: ArrayLike, strand: ArrayLike) -> Sites:
    """Sites from their columns."""
    sites = np.empty(np.size(sequence), SITE)
    sites["sequence"], sites["start"], sites["end"], sites["strand"] = sequence, start, end, strand
    return sites


def join_sites(parts: Sequence[Sites]) -> Sites:
    """As `numpy.concatenate`, which is slower since it compares the fields' names for each part."""
    return np.frombuffer(
        bytearray().join([np.asarray(part, SITE).tobytes() for part in parts]), SITE
    )


@dataclass(frozen=True)
class Candidate:
    """One motif that a finder proposes.

    Parameters
    ----------
    sites : structured array, or iterable of (sequence, start, end, strand)
        Where it occurs. ``sequence`` counts the input's sequences from 0; a method in a sweep may
        give the id instead. Positions are 0-based, half-open and on the forward strand. ``strand``
        is 1 or "+", -1 or "-", or 0 where unknown.
    score
        Higher is better. It ranks the candidates of one method on one dataset.
    matrix : (width, 4) array or None
        The frequencies of ACGT at each position. If it is None, a sweep counts them in the sites.
    node
        The node of the map that it came from, counted row by row, if there is a map.

    Examples
    --------
    >>> from somcore import Candidate
    >>> Candidate([(0, 12, 20, "+"), (1, 3, 11, "-")], score=7.5).score
    7.5
    """

    sites: Sites
    score: float
    matrix: NDArray[np.floating] | None = None
    node: int | None = None


@dataclass(frozen=True)
class TrainedMap:
    """What a sweep stores of a motif finder's map.

    Parameters
    ----------
    hits : (rows, columns) array
        How many k-mers each node wins.
    score : (rows, columns) array
        Each node's score; higher is better.
    epochs_run
        How many epochs it was trained for.
    matrices : (nodes, k, 4) array or None
        Each node's frequencies of ACGT, with the nodes counted row by row.

    Examples
    --------
    >>> import numpy as np
    >>> from somcore import TrainedMap
    >>> TrainedMap(np.array([[40, 2]]), np.array([[0.1, 0.9]]), epochs_run=70).hits.shape
    (1, 2)
    """

    hits: NDArray[np.number]
    score: NDArray[np.floating]
    epochs_run: int
    matrices: NDArray[np.floating] | None = None


@dataclass(frozen=True)
class Findings:
    """A motif finder's candidates, with the map that they came from.

    A method that has no map may return a plain list of candidates instead.

    Parameters
    ----------
    candidates
        The motifs. A sweep sorts them by score.
    map
        The trained map, which the report draws.

    Examples
    --------
    >>> from somcore import Candidate, Findings, TrainedMap
    >>> motif = Candidate([(0, 12, 20, "+")], score=0.9, node=1)
    >>> findings = Findings([motif], TrainedMap([[40, 2]], [[0.1, 0.9]], epochs_run=70))
    >>> findings.map.epochs_run
    70
    """

    candidates: Iterable[Candidate]
    map: TrainedMap | None = None
