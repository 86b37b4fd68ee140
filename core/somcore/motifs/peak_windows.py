"""From peaks and a genome to sequences to search and a control, and from sites back again."""

import logging
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.errors import InputError
from somcore.formats.bed import Interval
from somcore.formats.genomes import Chromosome, chromosomes
from somcore.formats.peaks import Peak, read_peak_file
from somcore.formats.text import Source, name_of, some_of
from somcore.motifs.candidates import Sites
from somcore.sequences import IN_MEMORY, Sequences, encode
from somcore.settings import check_setting

logger = logging.getLogger(__name__)

CONTROL_REACH = 25  # Windows' lengths to either side, in which a control is sought.

WindowWidth = Annotated[int, Field(ge=20, le=100_000)]
PeakCount = Annotated[int, Field(ge=1)]


class Window(NamedTuple):
    """A stretch of genome around one or more summits. Rank 0 holds the strongest peak."""

    rank: int
    chromosome: str
    start: int
    end: int
    summits: tuple[int, ...]


@dataclass(frozen=True)
class Peaks:
    """``records`` has the letters of ``windows``, strongest first, named as in ``chr1:100-300``.

    ``control`` is genomic sequence of the same lengths and GC content, if there was room for it.
    """

    records: Sequences
    windows: tuple[Window, ...]
    control: tuple[str, ...] | None

    def in_genome(self, sites: Sites) -> list[tuple[str, int, int, int]]:
        """Each site as (chromosome, start, end, strand)."""
        placed = [(self.windows[row], *rest) for row, *rest in sites.tolist()]
        return [
            (window.chromosome, window.start + start, window.start + end, strand)
            for window, start, end, strand in placed
        ]

    def summit_distances(self, sites: Sites) -> NDArray[np.float64]:
        """From the nearest summit to each site's middle; positive means higher coordinates."""
        distances = []
        for row, start, end, _ in sites.tolist():
            window = self.windows[row]
            middle = window.start + (start + end - 1) / 2
            distances.append(min((middle - summit for summit in window.summits), key=abs))
        return np.array(distances)

    def in_windows(self, rows: Sequence[Interval]) -> list[Interval]:
        """Those of the genome's intervals that lie within a window, in its coordinates."""
        named = sorted(zip((each[1:4] for each in self.windows), self.records.ids, strict=True))
        starts = [place[:2] for place, _ in named]
        inside = []
        for row in rows:
            (chromosome, start, end), name = named[bisect_right(starts, row[:2]) - 1]
            if chromosome == row.sequence and start <= row.start and row.end <= end:
                inside.append(Interval(name, row.start - start, row.end - start, *row[3:]))
        if rows and not inside:
            raise InputError(
                f"{rows[0].place}: neither this site nor any other lies in a peak's window, such "
                f"as {self.records.ids[0]}; a key for peaks is in genome coordinates"
            )
        return inside


def read_peaks(
    source: Source,
    genome: Source,
    *,
    window: int | None = None,
    strongest: int | None = None,
    mask_lower_case: bool = False,
) -> Peaks:
    """Cut windows around the peaks of a BED or narrowPeak file, and merge those that overlap.

    Parameters
    ----------
    window
        Bases around each summit, or else around the peak's middle. By default 200, but a peak
        without a summit is kept whole, up to 1,000.
    strongest
        Use only this many peaks.
    """
    window = check_setting("window", window, WindowWidth | None)
    strongest = check_setting("strongest", strongest, PeakCount | None)
    name = name_of(source)
    peaks = read_peak_file(source, window)
    ranked = defaultdict(list)
    for rank, peak in enumerate(peaks):
        ranked[peak.row.sequence].append((rank, peak))

    found: list[tuple[Window, str, str | None]] = []
    names, size = set(), 0
    for chromosome in chromosomes(genome, mask_lower_case=mask_lower_case):
        names.add(chromosome.name)
        here = ranked.get(chromosome.name, [])
        _check_ends([peak.row for _, peak in here], chromosome)
        windows = _merged(
            chromosome, [each for each in here if each[0] < (strongest or len(peaks))]
        )
        if (size := size + sum(each.end - each.start for each in windows)) > IN_MEMORY.size:
            raise InputError(f"{name}: its windows are over the limit of {IN_MEMORY.size:,} bases")
        found += _cut(chromosome, windows, [peak for _, peak in here])
    _check_names([peak.row for peak in peaks], names, name_of(genome))
    return _assemble(name, len(peaks), sorted(found))


def _merged(chromosome: Chromosome, ranked: Iterable[tuple[int, Peak]]) -> list[Window]:
    groups: list[list[tuple[int, Peak]]] = []
    reached = 0
    for rank, peak in sorted(ranked, key=lambda each: each[1].start):
        if peak.start >= reached:
            groups.append([])
        groups[-1].append((rank, peak))
        reached = max(reached, peak.end)
    return [
        Window(
            min(rank for rank, _ in group),
            chromosome.name,
            group[0][1].start,
            min(max(peak.end for _, peak in group), chromosome.length),
            tuple(peak.summit for _, peak in group),
        )
        for group in groups
    ]


def _cut(
    chromosome: Chromosome, windows: Sequence[Window], peaks: Sequence[Peak]
) -> Iterator[tuple[Window, str, str | None]]:
    """Each window's letters, and those of the free stretch nearby that is closest in GC content."""
    if not windows:
        return
    taken = np.zeros(chromosome.length, bool)
    for peak in peaks:
        taken[min(peak.start, peak.row.start) : max(peak.end, peak.row.end)] = True
    shortfall = 0.0  # Made up for by later choices, so that the GC content matches in total too.
    for window in sorted(windows):
        width = window.end - window.start
        before = min(CONTROL_REACH, window.start // width)
        after = min(CONTROL_REACH, (chromosome.length - window.end) // width)
        start, end = window.start - before * width, window.end + after * width
        letters = chromosome.fetch(start, end)
        tiles = encode(letters).reshape(-1, width)
        known = np.count_nonzero(tiles < 4, axis=1)
        if not known[before]:  # Wholly masked, or in a gap of the assembly.
            continue
        gc = np.count_nonzero((tiles == 1) | (tiles == 2), axis=1) / np.maximum(known, 1)
        free = ~taken[start:end].reshape(-1, width).any(1) & (2 * known > known[before])
        wanted = gc[before] + min(max(shortfall, -0.05), 0.05)
        chosen, control = int(np.where(free, abs(gc - wanted), 2).argmin()), None
        if free[chosen]:
            shortfall += gc[before] - gc[chosen]
            control = letters[chosen * width : (chosen + 1) * width]
            taken[start + chosen * width : start + (chosen + 1) * width] = True
        yield window, letters[before * width : (before + 1) * width], control


def _assemble(name: str, total: int, found: Sequence[tuple[Window, str, str | None]]) -> Peaks:
    if not found:
        raise InputError(f"{name}: the genome has no known letter at any of these peaks")
    windows, sequences, controls = zip(*found, strict=True)
    ids = tuple(f"{each.chromosome}:{each.start}-{each.end}" for each in windows)
    control = tuple(filter(None, controls))
    used = sum(len(each.summits) for each in windows)
    logger.info("%s: %d of %d peaks give %d windows.", name, used, total, len(windows))
    if not (has_room := 2 * len(control) >= len(windows)):
        logger.warning("%s: the genome has too little room between the peaks for a control", name)
    return Peaks(Sequences(ids, sequences, source=name), windows, control if has_room else None)


def _check_ends(rows: Iterable[Interval], chromosome: Chromosome) -> None:
    for row in rows:
        if row.end > chromosome.length or row.start == chromosome.length:
            raise InputError(
                f"{row.place}: the peak ends at {row.end:,}, but {chromosome.name} has "
                f"{chromosome.length:,} bases; are peaks and genome of the same assembly?"
            )


def _check_names(rows: Sequence[Interval], names: set[str], genome: str) -> None:
    """Refuse peaks that the genome lacks, but for a few: it may leave out unplaced contigs."""
    missing = [row for row in rows if row.sequence not in names]
    spellings = {_bare(name): name for name in names} if missing else {}
    for row in missing:
        if spelling := spellings.get(_bare(row.sequence)):
            raise InputError(
                f"{row.place}: the peaks say {row.sequence!r} where {genome} says {spelling!r}, "
                "as when one is from UCSC and one from Ensembl; rename the chromosomes in either"
            )
    if len(missing) > 0.1 * len(rows):
        raise InputError(
            f"{missing[0].place}: {genome} has no {missing[0].sequence!r}, only "
            f"{some_of(sorted(names))}; are peaks and genome of the same assembly?"
        )
    if missing:
        absent = some_of(dict.fromkeys(row.sequence for row in missing))
        logger.warning("%s has no %s: left out %d peaks", genome, absent, len(missing))


def _bare(chromosome: str) -> str:
    name = re.sub(r"^chr|\.\d+$", "", chromosome.lower())
    return "m" if name == "mt" else name
