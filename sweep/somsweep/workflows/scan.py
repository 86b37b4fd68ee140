"""Scanning sequences, peaks, promoters or a genome for known motifs."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.meme import parse_background
from somcore.formats.peaks import read_peak_file
from somcore.formats.records import Piece, SequenceSource
from somcore.formats.sets import is_path, listed
from somcore.formats.text import MAX_LINE, Source, name_of, read_blocks, some_of
from somcore.motifs.enrichment.scorer import RULED_OUT
from somcore.motifs.files import Motif
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somcore.motifs.peak_windows import Window, cut_windows, placement
from somcore.motifs.promoters import read_promoters
from somcore.motifs.scanning import BATCH, Scanner, SiteColumns, as_sought
from somcore.sequences import encode, stream_fasta, stream_records

if TYPE_CHECKING:
    import pandas as pd  # Slow to load, as is all that only tables need; BED is written without.

logger = logging.getLogger(__name__)

# As bedtools, samtools and HOMER name records, after any name of the peak's own.
_REGION = re.compile(r"(?:.*::)?(.+):(\d+)-(\d+)(?:\(([-+.]?)\))?(?:#\d+)?")
_COLUMNS = {
    "sequence": str,
    "start": int,
    "end": int,
    "motif": str,
    "strand": str,
    "p_value": float,
    "q_value": float,
    "score": float,
    "letters": str,
}


def scan(
    motifs: MotifSource,
    fasta: SequenceSource,
    *,
    p_value: float | None = None,
    q_value: float = 1.0,
    background: Source | None = None,
    both_strands: bool | None = None,
    guesses: bool = False,
    genome: Source | None = None,
    annotation: Source | None = None,
    window: int | None = None,
    genome_coordinates: bool = False,
    best: bool = False,
    mask_lower_case: bool = False,
) -> "pd.DataFrame":
    r"""Find the sites of known motifs in sequences, peaks, promoters or a genome.

    Parameters
    ----------
    motifs : path, str or motifs
        A motif file; ``"jaspar"``, or such as ``"jaspar:plants"`` or ``"jaspar:CTCF"``; an IUPAC
        word such as ``"TGASTCA"``; or motifs of somcore or of Biopython.
    fasta : path, mapping or list
        FASTA or FASTQ of any size, a mapping of ids to sequences, or a list of strings or
        ``SeqRecord``. With a ``genome``, a file of peaks; with an ``annotation``, genes.
    p_value : float, optional
        The most that a site may have. By default a motif of `discover` has its own threshold, a
        word must match exactly, and the limit for other motifs is 1e-4.
    q_value : float
        The most that a site may have. Q-values are computed motif by motif.
    background : path or "uniform", optional
        The null model's letter frequencies: a FASTA file or a MEME background file. By default,
        the frequencies in the motif file, or else uniform ones.
    both_strands : bool, optional
        Whether to scan the reverse strand too. By default, for all motifs but those of RNA and
        those that `discover` found on one strand.
    guesses : bool
        Also seek the motifs that `discover` judged not significant.
    genome, annotation : path, optional
        The FASTA file that the peaks or genes lie in, and its genes as GTF or GFF3.
    window : int, optional
        The bases around each summit, in place of the whole peak; or those before each gene.
    genome_coordinates : bool
        Place sites in the genome, by records' names such as ``chr1:100-300``.
    best : bool
        Give each sequence's best score for each motif, in place of sites.
    mask_lower_case : bool
        Put no site on lower-case letters.

    Returns
    -------
    pandas.DataFrame
        A row for each site, in order of position: ``sequence``, ``start`` (from 0), ``end``
        (exclusive), ``motif``, ``strand``, ``p_value``, ``q_value``, ``score`` in bits, and the
        site's ``letters`` on its strand. With ``best``, bits by sequence (the index) and motif.

    Examples
    --------
    >>> from pathlib import Path
    >>> import somsweep
    >>> _ = Path("m.jaspar").write_text(">M1\nA 0 9 0\nC 0 0 0\nG 9 0 0\nT 0 0 9\n")
    >>> _ = Path("a.fa").write_text(">a\nCCGATCC\n")
    >>> somsweep.scan("m.jaspar", "a.fa", p_value=0.02)[["start", "end", "strand", "letters"]]
       start  end strand letters
    0      2    5      +     GAT
    1      3    6      -     GAT
    """
    job = Scan(**locals())
    import pandas as pd

    if best:
        return pd.concat(job.best_scores())
    names, frames = np.array(job.names, object), [pd.DataFrame(columns=list(_COLUMNS))]
    for hits in job.hits():
        frame = pd.DataFrame(job.scanner.outcomes[hits.outcome]).assign(**hits._asdict())
        signs, letters = np.where(hits.strand > 0, "+", "-"), hits.letters.astype(str)
        frames.append(frame.assign(motif=names[frame["motif"]], strand=signs, letters=letters))
    return pd.concat([x[list(_COLUMNS)].astype(_COLUMNS) for x in frames], ignore_index=True)


@dataclass(kw_only=True)
class Scan:
    """The arguments of `scan`, checked, with the motifs loaded."""

    motifs: MotifSource
    fasta: Any
    p_value: float | None
    q_value: float
    background: Source | None
    both_strands: bool | None
    guesses: bool
    genome: Source | None
    annotation: Source | None
    window: int | None
    genome_coordinates: bool
    best: bool
    mask_lower_case: bool

    def __post_init__(self) -> None:
        for name, value in [("p-value", self.p_value), ("q-value", self.q_value)]:
            if value is not None and not 0 < value <= 1:
                raise InputError(f"the {name} limit, {value}, should be above 0 and at most 1")
        if self.genome is None and (self.window or self.annotation):
            raise InputError("window and annotation apply to peaks or genes, which need a genome")
        if self.best and (self.p_value or self.q_value < 1):
            raise InputError("best gives every sequence's score, so no limit on p or q applies")
        loaded = load_motifs(self.motifs)
        self._motifs = [motif for motif in loaded if self.guesses or not motif.guess]
        if left_out := some_of(motif.name for motif in loaded if motif not in self._motifs):
            logger.warning("Left out guesses, which --guesses would seek too: %s", left_out)
        self.names = [motif.name for motif in self._motifs]
        self._frequencies = _frequencies(self.background)
        self._sought = [as_sought(x, self._frequencies, self.both_strands) for x in self._motifs]
        self._one_strand = some_of(motif.name for motif in self._sought if motif.one_strand)
        if self._one_strand and self.both_strands is None:
            logger.info("Sought on the given strand only: %s", self._one_strand)

    @cached_property
    def scanner(self) -> Scanner:
        background, both = self._frequencies, self.both_strands
        return Scanner(self._motifs, p_value=self.p_value, background=background, both_strands=both)

    def hits(self) -> Iterator[SiteColumns]:
        """The sites, in order of position."""
        places: dict[str, Window] = {}
        if self.genome:
            cut = sorted(self._windows(self.genome), key=lambda x: (x[1].chromosome, x[1].start))
            places = {window.id: window for _, window, _ in cut}
            pieces: Iterable[Piece] = {x.id: Piece(x.id, 0, text) for _, x, text in cut}.values()
        else:
            pieces = stream_fasta(self.fasta, mask_lower_case=self.mask_lower_case)
            pieces = _noting_places(pieces, places) if self.genome_coordinates else pieces
        seen: set[tuple[Any, ...]] = set()
        for hits in self.scanner.scan(pieces, self.q_value) if self._motifs else ():
            placed = _in_genome(hits, places) if places else hits
            yield _unseen(placed, seen) if self.annotation else placed

    def best_scores(self) -> Iterator["pd.DataFrame"]:
        """Parts of the table of sequences by motifs. A sequence too short for a motif has NaN."""
        import pandas as pd

        from somcore.motifs.enrichment.contrast import Stretches
        from somcore.motifs.known.counts import scores_of

        if self.genome:
            records = iter([(name, letters) for name, _, letters in self._windows(self.genome)])
        else:
            records = stream_records(self.fasta, mask_lower_case=self.mask_lower_case)
        # The blocks of a spliced peak share a name, and so a row.
        joined = (
            (name, "N".join(text for _, text in same))
            for name, same in groupby(records, itemgetter(0))
        )
        for ids, sequences in _batches(joined):
            scores = scores_of(self._sought, Stretches.of(sequences), weights=Motif.log_odds).T
            scores = np.where(scores > RULED_OUT, scores.astype(float).round(3), np.nan)
            yield pd.DataFrame(scores, pd.Index(ids, name="sequence"), self.names)

    def write_best(self, out: TextIO) -> None:
        from somsweep.render.table_formats import format_delimited

        for number, part in enumerate(self.best_scores()):
            out.write(format_delimited(part.reset_index(), "\t", header=not number))

    def write_bed(self, details: bool, out: TextIO) -> None:
        """BED6; with ``details``, then each site's p-value, q-value, score in bits and letters."""

        @cache  # Few sites differ in the text between their end and their letters.
        def middle(kind: int) -> str:
            motif, bits, p_value, q_value = self.scanner.outcomes.item(kind // 2)
            shade = round(-10 * math.log10(max(p_value, 1e-100)))  # Browsers want 0 to 1000.
            bed = f"{self.names[motif]}\t{shade}\t{'+-'[kind % 2]}"
            return f"{bed}\t{p_value:.4g}\t{q_value:.4g}\t{bits:z.3f}\t" if details else bed

        total = 0
        for hits in self.hits():
            middles = map(middle, (2 * hits.outcome + (hits.strand < 0)).tolist())
            letters = map(bytes.decode, hits.letters.tolist()) if details else repeat("")
            places = (column.tolist() for column in (hits.sequence, hits.start, hits.end))
            rows = zip(*places, middles, letters, strict=False)
            out.write("".join([f"{name}\t{a}\t{b}\t{x}{y}\n" for name, a, b, x, y in rows]))
            total += len(hits.start)
        logger.info("Found %s site%s.", f"{total:,}", "s" * (total != 1))

    def _windows(self, genome: Source) -> list[tuple[str, Window, str]]:
        """The name, place and letters of each gene's or peak's window, in the input's order."""
        masking: dict[str, Any] = {"mask_lower_case": self.mask_lower_case}
        if self.annotation:
            cut, directory = read_promoters(self.annotation, genome, window=self.window, **masking)
            rows = listed(self.fasta, directory)
            return [(cut.records.ids[n], cut.windows[n], cut.records.sequences[n]) for n in rows]
        if not is_path(self.fasta):
            raise InputError("with a genome, give the path of a BED or narrowPeak file")
        peaks = sorted(read_peak_file(self.fasta), key=attrgetter("number"))
        file, stranded = name_of(self.fasta), bool(self._one_strand)
        around = placement(peaks, file, window=self.window, stranded=stranded, whole=True)
        # Sites are listed once, so for them windows that overlap are merged.
        cut = cut_windows({file: peaks}, genome, around, merge=not self.best, **masking)[file]
        names = [peak.name for peak in peaks]
        if not all(names) or len(set(names)) < len(names):
            names = [f"{peak.chromosome}:{peak.start}-{peak.end}" for peak in peaks]
        pairs = zip(cut.windows, cut.records.sequences, strict=True)
        return [(names[window.rank], window, letters) for window, letters in pairs]


def _noting_places(pieces: Iterable[Piece], places: dict[str, Window]) -> Iterator[Piece]:
    """Pass the pieces on, and note in ``places`` where each record's name says that it lies.

    A record's length tells whether its name counts from 0, as bedtools does, or from 1.
    """
    for name, own in groupby(pieces, attrgetter("id")):
        for piece in own:
            yield piece
        length, region = piece.start + len(piece.letters), _REGION.fullmatch(name)
        if not region or int(region[3]) - int(region[2]) not in (length, length - 1):
            raise InputError(
                f"record {name}: its name is not the place of its {length:,} bases, such as "
                f"chr1:100-{100 + length}"
            )
        end, strand = int(region[3]), -1 if region[4] == "-" else 1
        places[name] = Window(0, region[1], end - length, end, (), strand)


def _in_genome(hits: SiteColumns, places: dict[str, Window]) -> SiteColumns:
    windows = [places[name] for name in hits.sequence]
    placed = map(Window.to_genome, windows, hits.start.tolist(), hits.end.tolist())
    start, end = np.array(list(placed), np.int64).reshape(-1, 2).T
    strand = hits.strand * np.array([window.strand for window in windows], np.int64)
    chromosomes = np.array([window.chromosome for window in windows], object)
    return hits._replace(sequence=chromosomes, start=start, end=end, strand=strand)


def _unseen(hits: SiteColumns, seen: set[tuple[Any, ...]]) -> SiteColumns:
    """Those not in ``seen``, which gains them: two genes may share a promoter and its sites."""
    columns = hits.sequence, hits.start, hits.strand, hits.outcome
    rows = {site: row for row, site in enumerate(zip(*(x.tolist() for x in columns), strict=True))}
    new = sorted(row for site, row in rows.items() if site not in seen)
    seen.update(rows)
    return SiteColumns._make(column[new] for column in hits)


def _batches(records: Iterable[tuple[str, str]]) -> Iterator[tuple[list[str], list[str]]]:
    """Ids and sequences, about `BATCH` letters at a time."""
    ids, sequences, size = [], [], 0
    for name, letters in records:
        ids.append(name)
        sequences.append(letters)
        if (size := size + len(letters)) >= BATCH:
            yield ids, sequences
            ids, sequences, size = [], [], 0
    if ids:
        yield ids, sequences


def _frequencies(source: Source | None) -> NDArray[np.float64] | None:
    if source is None or source == "uniform":
        return None if source is None else np.ones(4)
    if not Path(source).is_file():  # It is opened twice, which a pipe does not allow.
        raise InputError(f"the background should be 'uniform' or a file, not {name_of(source)}")
    with closing(read_blocks(source, 2 * MAX_LINE, 2 * MAX_LINE)) as blocks:
        start = next(blocks, "")
    if ">" in start:
        counts = np.ones(5)
        for piece in stream_fasta(source):
            counts += np.bincount(encode(piece.letters), minlength=5)
        return counts[:4]
    with located(name_of(source)):
        return parse_background(start)
