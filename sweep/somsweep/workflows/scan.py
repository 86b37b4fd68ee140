"""Scanning a FASTA file for known motifs."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.bed import STRAND_SIGNS
from somcore.formats.meme import parse_background
from somcore.formats.text import MAX_LINE, Source, name_of, read_blocks
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somcore.motifs.scanning.scanner import Hits, Outcomes, Scanner
from somcore.sequences import encode, stream_fasta

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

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
    fasta: Source,
    *,
    p_value: float = 1e-4,
    q_value: float = 1.0,
    background: Source | None = None,
    both_strands: bool | None = None,
    mask_lower_case: bool = False,
) -> "pd.DataFrame":
    r"""Find the sites of known motifs in sequences or a genome.

    Parameters
    ----------
    motifs : path, str or motifs
        A motif file, ``"jaspar"`` or such as ``"jaspar:plants"``, or motifs of somcore or of
        Biopython.
    fasta : path
        FASTA or FASTQ, of any size.
    p_value, q_value : float
        The most that a site may have. Q-values are computed motif by motif.
    background : path or "uniform", optional
        The null model's letter frequencies: a FASTA file or a MEME background file. By default,
        the frequencies in the motif file, or else uniform ones.
    both_strands : bool, optional
        Whether to scan the reverse strand too. By default, for all motifs but those of RNA.
    mask_lower_case : bool
        Put no site on lower-case letters.

    Returns
    -------
    pandas.DataFrame
        A row for each site, in order of position: ``sequence``, ``start`` (from 0), ``end``
        (exclusive), ``motif``, ``strand``, ``p_value``, ``q_value``, ``score`` in bits, and the
        site's ``letters`` on its strand.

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
    import pandas as pd

    job = Scan(motifs, p_value, q_value, background, both_strands)
    names, signs = np.array(job.names, object), np.array(list(STRAND_SIGNS), object)
    frames = []
    for hits in job.hits(fasta, mask_lower_case):
        shared = {name: column[hits.outcome] for name, column in job.outcomes._asdict().items()}
        readable = {"motif": names[shared["motif"]], "strand": signs[hits.strand]}
        frames.append(pd.DataFrame(hits._asdict() | shared | readable, columns=list(_COLUMNS)))
    if not frames:
        return pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
    return pd.concat(frames, ignore_index=True)


class Scan:
    """A scan's settings, checked, with its motifs ready to search for."""

    def __init__(
        self,
        motifs: MotifSource,
        p_value: float,
        q_value: float,
        background: Source | None,
        both_strands: bool | None,
    ) -> None:
        for name, value in [("p-value", p_value), ("q-value", q_value)]:
            if not 0 < value <= 1:
                raise InputError(f"the {name} limit, {value}, should be above 0 and at most 1")
        loaded = load_motifs(motifs)
        self.names = [motif.name for motif in loaded]
        self._q_value = q_value
        self._scanner = Scanner(
            loaded, p_value=p_value, background=_frequencies(background), both_strands=both_strands
        )

    @property
    def outcomes(self) -> Outcomes:
        return self._scanner.outcomes

    def hits(self, fasta: Source, mask_lower_case: bool) -> Iterator[Hits]:
        """The sites within the limit on q, in order of position."""
        pieces = stream_fasta(fasta, mask_lower_case=mask_lower_case)
        size = Path(fasta).stat().st_size if Path(fasta).is_file() else 0
        for hits in self._scanner.scan(pieces, size):
            kept = self.outcomes.q_value[hits.outcome] <= self._q_value
            if kept.all():
                yield hits
            elif kept.any():
                sequence, *numbers, letters = hits
                texts = [np.array(column, object)[kept].tolist() for column in (sequence, letters)]
                yield Hits._make([texts[0], *(column[kept] for column in numbers), texts[1]])

    def write_bed(self, fasta: Source, mask_lower_case: bool, details: bool, out: TextIO) -> None:
        """BED6; with ``details``, then each site's p-value, q-value, score in bits and letters."""
        total = 0
        middles: dict[int, str] = {}  # Few sites differ here, so each text is formatted once.
        for hits in self.hits(fasta, mask_lower_case):
            kinds = (2 * hits.outcome + (hits.strand < 0)).tolist()
            middles.update(self._middles(np.fromiter(set(kinds).difference(middles), int), details))
            rows = zip(
                hits.sequence,
                hits.start.tolist(),
                hits.end.tolist(),
                kinds,
                hits.letters if details else [""] * len(kinds),
                strict=True,
            )
            out.write(
                "".join(
                    f"{sequence}\t{start}\t{end}\t{middles[kind]}{letters}\n"
                    for sequence, start, end, kind, letters in rows
                )
            )
            total += len(kinds)
        logger.info("Found %s site%s.", f"{total:,}", "s" * (total != 1))

    def _middles(self, kinds: NDArray[np.int64], details: bool) -> Iterator[tuple[int, str]]:
        """The text between a site's end and its letters, for each kind of site.

        A kind is twice the row of `outcomes`, plus 1 on the reverse strand.
        """
        columns = [column[kinds // 2].tolist() for column in self.outcomes]
        for kind, motif, bits, p_value, q_value in zip(kinds.tolist(), *columns, strict=True):
            shade = round(-10 * math.log10(max(p_value, 1e-100)))  # Browsers want 0 to 1000.
            bed = f"{self.names[motif]}\t{shade}\t{'+-'[kind % 2]}"
            yield kind, f"{bed}\t{p_value:.4g}\t{q_value:.4g}\t{bits:.3f}\t" if details else bed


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
