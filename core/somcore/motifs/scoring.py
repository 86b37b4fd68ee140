"""Predicted sites against known ones, by the rule of Wang and Tapan (2013), section V."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.errors import InputError, suggest
from somcore.formats.bed import read_bed
from somcore.formats.ids import check_names
from somcore.formats.intervals import Interval
from somcore.formats.text import Source, name_of
from somcore.motifs.candidates import SITE, Sites, join_sites
from somcore.motifs.peak_windows import Peaks
from somcore.sequences import Sequences

logger = logging.getLogger(__name__)

Positions = NDArray[np.int64]

# The paper's rule: the bases by which a predicted site must overlap a known one to find it.
MIN_OVERLAP = 4
MIN_OVERLAP_IF_SHORT = 2
SHORT_SITE = 6  # The longest mean length at which known sites count as short.


@dataclass(frozen=True)
class Key:
    """Known sites in order of position, and the factor of each ("" where the file names none)."""

    sites: Sites
    factors: tuple[str, ...]

    @property
    def width(self) -> int | None:
        """The median site length, rounded down."""
        return int(np.median(self.sites["end"] - self.sites["start"])) if self.factors else None

    def by_factor(self) -> dict[str, Sites]:
        """Each factor's sites, in alphabetical order of the factors."""
        factors = np.array(self.factors)
        return {name: self.sites[factors == name] for name in sorted(set(self.factors))}


class SiteScores(NamedTuple):
    """One value per candidate. ``correlation`` is over bases, as in Tompa et al. (2005)."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f_measure: NDArray[np.float64]
    correlation: NDArray[np.float64]


def read_key(source: Source, sequences: Sequences | Peaks, *, factors: bool = False) -> Key:
    r"""Read the known sites that predictions are scored against.

    Parameters
    ----------
    source : path
        A BED file, or a table with the headings ``chr``, ``start`` and ``end``.
    sequences : Sequences or Peaks
        What the sites lie in. A key for `Peaks` is in genome coordinates, and only its sites
        within their windows count.
    factors : bool
        Require each row to name its factor, in BED's fourth column.

    Returns
    -------
    Key
        ``sites``, an array with the fields ``sequence``, ``start``, ``end`` and ``strand``; and
        ``factors``, a name for each.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import Sequences, read_key
    >>> _ = Path("key.bed").write_text("b 1 5 CRP 0 -\n")
    >>> key = read_key("key.bed", Sequences(("a", "b"), ("ACGT", "TTGACA")))
    >>> key.sites.tolist(), key.factors
    ([(1, 1, 5, -1)], ('CRP',))
    """
    if isinstance(sequences, Peaks):
        intervals: Iterable[Interval] = sequences.in_windows(list(read_bed(source)))
        sequences = sequences.records
    else:
        intervals = read_bed(source, {*sequences.ids, *sequences.skipped})
    index = {name: [number] for number, name in enumerate(sequences.ids)}
    for copy, original in sequences.copies.items():  # A site lies in every copy of its record.
        index[original] += index[copy]
    lengths = dict(zip(sequences.ids, map(len, sequences.sequences), strict=True))
    lengths |= {name: skipped.length for name, skipped in sequences.skipped.items()}
    rows, left_out = [], 0
    for name, start, end, factor, _, strand, place in intervals:
        if name not in lengths:
            raise InputError(f"{place}: {sequences.source} has no {name!r}; {suggest(name, index)}")
        if name in sequences.repeated:
            raise InputError(f"{place}: {sequences.source} has several records named {name!r}")
        if end > lengths[name]:
            raise InputError(
                f"{place}: the site ends at {end}, but {name} has {lengths[name]} bases"
            )
        if start == end:
            raise InputError(f"{place}: the site is empty; BED counts from 0 and excludes the end")
        if factors and factor in ("", "."):
            raise InputError(f"{place}: the fourth column should name the site's factor")
        if name in index:
            rows += [(number, start, end, strand, factor) for number in index[name]]
        else:
            left_out += 1
    if left_out:
        logger.warning("%s: left out %d sites in skipped records", name_of(source), left_out)
    if factors:
        check_names(name_of(source), (row[4] for row in rows))
    rows.sort()
    return Key(np.array([row[:4] for row in rows], SITE), tuple(row[4] for row in rows))


class SiteScorer:
    """Scores candidates against ``known`` sites in sequences of these ``lengths``.

    A known site is found if a predicted site overlaps it by 4 bases (2 if the known sites average
    6 or less), on either strand. With no known site, only precision is defined.
    """

    def __init__(self, known: Sites, lengths: ArrayLike) -> None:
        # The sequences are laid end to end, so that a site is an interval on one line.
        self._offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        self._total = int(self._offsets[-1])
        self._start, self._end = self._on_line(known)
        is_short = (self._end - self._start).sum() <= SHORT_SITE * len(known)
        # Two intervals overlap by m bases if they still overlap without their last m - 1, which
        # leaves their "cores".
        self._trim = (MIN_OVERLAP_IF_SHORT if is_short else MIN_OVERLAP) - 1
        self._bases = Cover(self._start, self._end)
        self._cores = Cover(self._start, self._end - self._trim)

    def score(self, candidates: Sequence[Sites]) -> SiteScores:
        count, known = len(candidates), len(self._start)
        if not known or not count:
            return SiteScores(np.zeros(count), *np.full((3, count), np.nan))
        start, end = self._on_line(join_sites(candidates))
        candidate = np.repeat(np.arange(count), [len(sites) for sites in candidates])
        false = np.bincount(candidate, self._cores.within(start, end - self._trim) <= 0, count)

        # Each candidate gets a copy of the line, so that all are scored at once.
        copies = np.arange(count)[:, None] * self._total
        start, end = start + candidate * self._total, end + candidate * self._total
        cores = Cover(start, end - self._trim)
        found = (cores.within(copies + self._start, copies + self._end - self._trim) > 0).sum(1)
        return SiteScores(
            precision=found / np.maximum(found + false, 1),
            recall=found / known,
            f_measure=2 * found / (found + false + known),
            correlation=self._correlation(Cover(start, end), copies),
        )

    def _correlation(self, bases: "Cover", copies: Positions) -> NDArray[np.float64]:
        total, known = self._total, self._bases.size
        predicted = bases.within(copies, copies + total)[:, 0]
        both = bases.within(copies + self._bases.start, copies + self._bases.end).sum(1)
        spread = np.sqrt(predicted * (total - predicted) * known * (total - known))
        return (both * total - predicted * known) / np.maximum(spread, 1)

    def _on_line(self, sites: Sites) -> tuple[Positions, Positions]:
        offsets = self._offsets[sites["sequence"]]
        return offsets + sites["start"], offsets + sites["end"]


class Cover:
    """The union of some intervals, as disjoint ones from ``start`` to ``end``."""

    def __init__(self, start: Positions, end: Positions) -> None:
        order = np.argsort(start, kind="stable")
        # A running maximum over start, end, start, end, ... removes the overlaps. The first pair
        # is an empty interval at 0, which keeps the arrays from being empty.
        edges = np.zeros((len(order) + 1, 2))
        edges[1:, 0], edges[1:, 1] = start[order], end[order]
        self._edges = np.maximum.accumulate(edges.ravel())
        self.start, self.end = self._edges[::2], self._edges[1::2]
        steps = np.zeros(len(self._edges))
        steps[1::2] = self.end - self.start
        self._covered = steps.cumsum()
        self.size = self._covered[-1]

    def within(self, start: ArrayLike, end: ArrayLike) -> NDArray[np.float64]:
        """How many positions of each interval are covered."""
        return self._before(end) - self._before(start)

    def _before(self, position: Any) -> NDArray[np.float64]:
        return np.interp(position, self._edges, self._covered)
