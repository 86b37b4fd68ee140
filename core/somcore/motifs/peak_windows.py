"""From peaks and a genome to sequences to search and a control, and from sites back again."""

import logging
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.errors import InputError
from somcore.formats.genomes import Chromosome, chromosomes
from somcore.formats.intervals import Interval
from somcore.formats.peaks import Peak, read_peak_file
from somcore.formats.text import Source, name_of, some_of
from somcore.motifs.candidates import Sites
from somcore.sequences import IN_MEMORY, Sequences, encode, report_masking, reverse_complement
from somcore.settings import check_setting

logger = logging.getLogger(__name__)

DEFAULT_WIDTH, NARROWEST = 200, 20
WIDEST_WITHOUT_SUMMIT = 1000
CONTROL_REACH = 25  # How many window lengths to either side are searched for a control.
MAX_GC_CORRECTION = 0.05  # How far one control may stray in GC content, to make up for others.
# Peak callers extend reads by a fragment's length without knowing where the chromosome ends.
# A longer overhang means that peaks and genome are of different assemblies.
MAX_OVERHANG = 1000
MAX_SHARE_ON_ABSENT_CONTIGS = 0.1  # Genome files often leave out the unplaced contigs.

WindowWidth = Annotated[int, Field(ge=NARROWEST, le=100_000)]
PeakCount = Annotated[int, Field(ge=1)]


class Window(NamedTuple):
    """A stretch of genome around one or more summits. Rank 0 holds the strongest peak.

    If ``strand`` is -1, the window's sequence is the reverse complement of the genome's. ``peaks``
    are those that it was cut for.
    """

    rank: int
    chromosome: str
    start: int
    end: int
    summits: tuple[int, ...]
    strand: int = 1
    peaks: tuple[Peak, ...] = ()

    @property
    def id(self) -> str:
        """The id of its sequence, such as ``chr1:100-300`` or ``chr1:100-300(-)``."""
        return f"{self.chromosome}:{self.start}-{self.end}{'(-)' if self.strand < 0 else ''}"

    def to_genome(self, start: int, end: int) -> tuple[int, int]:
        """An interval of the window's sequence in genome coordinates."""
        if self.strand < 0:
            return self.end - end, self.end - start
        return self.start + start, self.start + end

    def from_genome(self, start: int, end: int) -> tuple[int, int]:
        """The inverse of `to_genome`."""
        if self.strand < 0:
            return self.end - end, self.end - start
        return start - self.start, end - self.start


@dataclass(frozen=True)
class Peaks:
    """The sequences around a file's peaks, as `read_peaks` returns them.

    Attributes
    ----------
    records : Sequences
        The letters of each window, strongest first.
    windows : tuple of Window
        Where each record lies in the genome.
    control : tuple of str or None
        Genomic sequence of the same lengths and GC content, if there was room for it.
    """

    records: Sequences
    windows: tuple[Window, ...]
    control: tuple[str, ...] | None

    def in_genome(self, sites: Sites) -> list[tuple[str, int, int, int]]:
        """Each site as (chromosome, start, end, strand)."""
        placed = [(self.windows[row], *rest) for row, *rest in sites.tolist()]
        return [
            (window.chromosome, *window.to_genome(start, end), strand * window.strand)
            for window, start, end, strand in placed
        ]

    def summit_distances(self, sites: Sites) -> NDArray[np.float64]:
        """From the nearest summit to each site's middle; positive is towards the window's end."""
        distances = []
        for row, start, end, _ in sites.tolist():
            window = self.windows[row]
            middle = (sum(window.to_genome(start, end)) - 1) / 2
            nearest = min((middle - summit for summit in window.summits), key=abs)
            distances.append(nearest * window.strand)
        return np.array(distances)

    def in_windows(self, rows: Sequence[Interval]) -> list[Interval]:
        """Those of the genome's intervals that lie within a window, in its coordinates."""
        position, inside = attrgetter("strand", "chromosome", "start"), []
        windows = sorted(self.windows, key=position)
        # The windows of one strand never overlap, so a row lies in one of them at most.
        for strand, row in product((1, -1), rows):
            window = windows[bisect_right(windows, (strand, *row[:2]), key=position) - 1]
            is_within = window.start <= row.start and row.end <= window.end
            if (window.strand, window.chromosome) == (strand, row.sequence) and is_within:
                start, end = window.from_genome(row.start, row.end)
                place = window.id, start, end
                inside.append(Interval(*place, row.name, row.score, row.strand * strand, row.place))
        if rows and not inside:
            raise InputError(
                f"{rows[0].place}: neither this site nor any other lies in a peak's window, such "
                f"as {self.records.ids[0]}; a key for peaks is in genome coordinates"
            )
        return inside


Placement = Callable[[Peak, int, Chromosome], Iterable[Window]]  # From a peak and its rank.


class _Cut(NamedTuple):
    window: Window
    letters: str
    control: str | None


def read_peaks(
    source: Source,
    genome: Source,
    *,
    window: int | None = None,
    strongest: int | None = None,
    stranded: bool | None = False,
    mask_lower_case: bool = False,
) -> Peaks:
    r"""Cut windows of a genome around the peaks of a file, and merge those that overlap.

    Parameters
    ----------
    source : path
        BED, narrowPeak, broadPeak, or the table of a peak caller, R or pandas.
    genome : path
        A FASTA file. With a ``.fai`` index beside it, only the peaks' surroundings are read.
    window : int, optional
        Bases around each summit, or else around the peak's middle. By default 200, but a peak
        without a summit is kept whole, up to 1,000. A spliced peak of BED12 has a window within
        each of its blocks.
    strongest : int, optional
        Use only this many peaks.
    stranded : bool or None
        Read each peak on its own strand, as CLIP peaks need; windows on opposite strands are
        then not merged. True warns of peaks that have no strand, and None does not.
    mask_lower_case : bool
        Read the genome's lower-case letters as unknown ones.

    Returns
    -------
    Peaks
        The windows' sequences, their places, and a control of matching GC content.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import read_peaks
    >>> _ = Path("genome.fa").write_text(">chr1\n" + "AAAC" * 100)
    >>> _ = Path("peaks.bed").write_text("chr1 100 120 first 50 -\n")
    >>> peaks = read_peaks("peaks.bed", "genome.fa", window=20, stranded=True)
    >>> peaks.records.ids, peaks.records.sequences
    (('chr1:100-120(-)',), ('GTTTGTTTGTTTGTTTGTTT',))
    """
    strongest = check_setting("strongest", strongest, PeakCount | None)
    name, peaks = name_of(source), read_peak_file(source, strongest=strongest)
    around = placement(peaks, name, window=window, stranded=stranded)
    options: dict[str, Any] = {"with_control": True, "mask_lower_case": mask_lower_case}
    return cut_windows({name: peaks}, genome, around, strongest=strongest, **options)[name]


def placement(
    peaks: Iterable[Peak],
    name: str,
    *,
    window: int | None,
    stranded: bool | None,
    whole: bool = False,
) -> Placement:
    """Where these peaks' windows lie, as for `read_peaks`, or else over the ``whole`` peak."""
    window = check_setting("window", window, WindowWidth | None)
    if stranded and (unstranded := sum(not peak.strand for peak in peaks)):
        logger.warning(
            "%s: %d peaks have no strand and are read on +, where a motif of RNA may appear as its "
            "antisense; give each its strand, or search both strands",
            *(name, unstranded),
        )

    def around(peak: Peak, rank: int, chromosome: Chromosome) -> Iterator[Window]:
        """The window of a single peak, or one within each of its blocks."""
        strand = -1 if stranded is not False and peak.strand < 0 else 1
        for first, last in peak.blocks or [(peak.start, peak.end)]:
            first, last = max(first, 0), min(last, chromosome.length)
            summit, size = (first + last) // 2, last - first
            if not whole or window or size < NARROWEST:  # A narrower peak marks a summit.
                if peak.summit is not None and not peak.blocks:
                    summit, size = min(max(peak.summit, 0), chromosome.length - 1), DEFAULT_WIDTH
                size = window or min(max(size, DEFAULT_WIDTH), WIDEST_WITHOUT_SUMMIT)
            lowest, highest = (first, last) if peak.blocks else (0, chromosome.length)
            start = summit - size // 2
            start, end = max(start, lowest), min(start + size, highest)
            if start < end:
                yield Window(rank, chromosome.name, start, end, (summit,), strand, (peak,))

    return around


def cut_windows(
    groups: Mapping[str, Sequence[Peak]],
    genome: Source,
    around: Placement,
    *,
    noun: str = "peak",
    strongest: int | None = None,
    merge: bool = True,
    with_control: bool = False,
    mask_lower_case: bool = False,
) -> dict[str, Peaks]:
    """The windows ``around`` each group's peaks, in their order, from one pass over the genome."""
    ranked: dict[str, dict[str, list[tuple[int, Peak]]]] = defaultdict(lambda: defaultdict(list))
    for name, peaks in groups.items():
        for rank, peak in enumerate(peaks):
            ranked[peak.chromosome][name].append((rank, peak))
    cuts: dict[str, list[_Cut]] = {name: [] for name in groups}
    overhanging: list[Peak] = []
    names, size = set(), 0
    for chromosome in chromosomes(genome, mask_lower_case=mask_lower_case):
        names.add(chromosome.name)
        for name, here in ranked[chromosome.name].items():
            overhanging += [peak for _, peak in here if _overhangs(peak, chromosome, noun)]
            placed = [each for rank, peak in here for each in around(peak, rank, chromosome)]
            windows = [each for each in placed if not strongest or each.rank < strongest]
            windows = _merged(windows) if merge else windows
            if (size := size + sum(each.end - each.start for each in windows)) > IN_MEMORY.size:
                raise InputError(
                    f"{name}: its windows are over the limit of {IN_MEMORY.size:,} bases"
                )
            if with_control:
                cuts[name] += _cut(chromosome, windows, [*placed, *(peak for _, peak in here)])
            else:
                cuts[name] += _cut_alone(chromosome, windows)
    for peaks in groups.values():
        _check_names(peaks, names, name_of(genome), noun)
    if overhanging:
        shown = some_of(f"{peak.chromosome}:{peak.start}-{peak.end}" for peak in overhanging)
        logger.warning(
            "%s: clipped %ss that run past a chromosome's end: %s", some_of(groups), noun, shown
        )
    known = sum(len(cut.letters) - cut.letters.count("N") for each in cuts.values() for cut in each)
    report_masking(f"The windows of {some_of(groups)}", size - known, size, mask_lower_case)
    for name, peaks in groups.items():
        used = min(strongest or len(peaks), len(peaks))
        logger.info("%s: %d %ss give %d windows.", name, used, noun, len(cuts[name]))
    return {name: _assemble(name, sorted(each), noun, with_control) for name, each in cuts.items()}


def _overhangs(peak: Peak, chromosome: Chromosome, noun: str) -> bool:
    """Whether a peak needs clipping. One that lies far outside its chromosome is refused."""
    if peak.start >= chromosome.length or peak.end > chromosome.length + MAX_OVERHANG:
        raise InputError(
            f"{peak.place}: the {noun} ends at {peak.end:,}, but {chromosome.name} has "
            f"{chromosome.length:,} bases; are {noun}s and genome of the same assembly?"
        )
    return peak.start < 0 or peak.end > chromosome.length


def _merged(windows: Iterable[Window]) -> list[Window]:
    """One window for each run of windows that overlap on the same strand."""
    runs: list[list[Window]] = []
    strand, reached = 0, 0
    for window in sorted(windows, key=attrgetter("strand", "start")):
        if window.strand != strand or window.start >= reached:
            runs.append([])
            strand, reached = window.strand, 0
        runs[-1].append(window)
        reached = max(reached, window.end)
    return [
        run[0]._replace(
            rank=min(window.rank for window in run),
            end=max(window.end for window in run),
            summits=tuple(window.summits[0] for window in run),
            peaks=tuple(window.peaks[0] for window in run),
        )
        for run in runs
    ]


def _cut_alone(chromosome: Chromosome, windows: Iterable[Window]) -> Iterator[_Cut]:
    for window in windows:
        if (letters := chromosome.fetch(window.start, window.end)).strip("N"):
            yield _Cut(window, reverse_complement(letters) if window.strand < 0 else letters, None)


def _cut(
    chromosome: Chromosome, windows: Sequence[Window], avoided: Iterable[Window | Peak]
) -> Iterator[_Cut]:
    """Each window's letters, and those of the free stretch nearby that is closest in GC content."""
    if not windows:
        return
    taken = np.zeros(chromosome.length, bool)
    for stretch in avoided:
        taken[max(stretch.start, 0) : stretch.end] = True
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
        wanted = gc[before] + min(max(shortfall, -MAX_GC_CORRECTION), MAX_GC_CORRECTION)
        chosen, control = int(np.where(free, abs(gc - wanted), np.inf).argmin()), None
        on_strand = reverse_complement if window.strand < 0 else str
        if free[chosen]:
            shortfall += gc[before] - gc[chosen]
            control = on_strand(letters[chosen * width : (chosen + 1) * width])
            taken[start + chosen * width : start + (chosen + 1) * width] = True
        yield _Cut(window, on_strand(letters[before * width : (before + 1) * width]), control)


def _assemble(name: str, cuts: Sequence[_Cut], noun: str, with_control: bool) -> Peaks:
    if not cuts:
        raise InputError(f"{name}: the genome has no known letter at any of these {noun}s")
    windows, sequences, controls = zip(*cuts, strict=True)
    control = tuple(filter(None, controls))
    if not (has_room := 2 * len(control) >= len(windows)) and with_control:
        logger.warning("%s: the genome has too little room between the peaks for a control", name)
    records = Sequences(tuple(window.id for window in windows), sequences, source=name)
    return Peaks(records, windows, control if has_room else None)


def _check_names(peaks: Sequence[Peak], names: set[str], genome: str, noun: str) -> None:
    """Refuse peaks on chromosomes that the genome lacks, unless they are few."""
    missing = [peak for peak in peaks if peak.chromosome not in names]
    spellings = {_bare(name): name for name in names} if missing else {}
    for peak in missing:
        if spelling := spellings.get(_bare(peak.chromosome)):
            raise InputError(
                f"{peak.place}: the {noun}s say {peak.chromosome!r} where {genome} says "
                f"{spelling!r}, as when one is from UCSC and one from Ensembl; rename the "
                "chromosomes in either"
            )
    if len(missing) > MAX_SHARE_ON_ABSENT_CONTIGS * len(peaks):
        raise InputError(
            f"{missing[0].place}: {genome} has no {missing[0].chromosome!r}, only "
            f"{some_of(sorted(names))}; are {noun}s and genome of the same assembly?"
        )
    if missing:
        absent = some_of(dict.fromkeys(peak.chromosome for peak in missing))
        logger.warning("%s has no %s: left out %d %ss", genome, absent, len(missing), noun)


def _bare(chromosome: str) -> str:
    """The name without what differs between UCSC, Ensembl and NCBI."""
    name = re.sub(r"^chr|\.\d+$", "", chromosome.lower())
    return "m" if name == "mt" else name
