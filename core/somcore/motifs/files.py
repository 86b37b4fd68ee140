"""Motifs, read from the files of any common program or database, and written in MEME's format."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.errors import InputError, located
from somcore.formats.matrices import HIGHER_ORDER, WrittenMotif, parse_matrices
from somcore.formats.meme import parse_meme_text, parse_meme_xml
from somcore.formats.text import Source, name_of, read_lines, some_of
from somcore.sequences import DNA, encode

logger = logging.getLogger(__name__)

MAX_MOTIFS = 20_000
MAX_WIDTH = 300
MAX_FILE_SIZE = 100_000_000
DEFAULT_SITES = 20  # What the MEME format assumes where a file gives no count.
PSEUDOCOUNT = 0.1  # FIMO's, so that the two give a site the same score.
_MOST_FOR_FREQUENCIES = 1.1  # Positions that add up to more than this, on average, hold counts.
# How files that are no matrices of DNA or RNA begin, or what else gives them away.
_NOT_READ = {
    r"(?i)\A<(!DOCTYPE )?html": "a web page, not a motif file; MEME writes .txt and .xml beside it",
    r"\A(HMMER\d|INFERNAL)": "a profile HMM or covariance model, which is not read",
    r"\A(<\?xml.*\n)?(<!DOCTYPE.*\n)?<mixture": "a TFFM, a kind of HMM, which is not read",
    r"\AGLAM2": "a gapped motif of GLAM2, which is not read",
    r'\A[\[\s]*\{\s*"': "JSON, which is not read; download JASPAR's or MEME's format",
    r"^AA\W.*\nAC\W.*\nAG\W|\bAA\W+AC\W+AG\W": f"{HIGHER_ORDER}, which is not read",
    r"(?i)^(\w*\W+)?A\W+C\W+D\W+E\W|^C\W.*\nD\W.*\nE\W": "protein, but DNA or RNA is needed",
    r"(^([ACGTU.]{6,}\s+){1,2}[-.\d].*\n){3}": "a table of words' scores, not of matrices",
}


@dataclass(frozen=True, eq=False)
class Motif:
    """A named matrix of letter frequencies.

    Attributes
    ----------
    name : str
        Its identifier, such as ``MA0139.2``.
    matrix : ndarray of shape (width, 4)
        Frequencies of A, C, G and T (or U). Each row adds up to 1.
    sites : float
        The number of sites that the frequencies were counted in.
    alias : str
        A second name, usually the factor's.
    evalue : float or None
        Its E-value, if its file gives one.
    background : ndarray of shape (4,) or None
        The background frequencies, if its file gives them.
    alphabet : {"dna", "rna"}
        "rna" if its file has U for T. Such a motif is sought on one strand only.
    taxon : str
        JASPAR's taxonomic group, such as "insects", where it is known.
    threshold : float or None
        The least score of a site, in bits: the sum of `log_odds` over the site's letters.
    one_strand : bool
        Whether it was found on the given strand alone, and so is sought only there.
    guess : bool
        Whether the search that found it judged it not significant.

    Examples
    --------
    >>> from somcore import Motif
    >>> motif = Motif.from_counts("mine", [[8, 0, 1, 1], [0, 10, 0, 0]])
    >>> motif.matrix.tolist(), motif.sites
    ([[0.8, 0.0, 0.1, 0.1], [0.0, 1.0, 0.0, 0.0]], 10.0)
    """

    name: str
    matrix: NDArray[np.float64]
    sites: float = DEFAULT_SITES
    alias: str = ""
    evalue: float | None = None
    background: NDArray[np.float64] | None = None
    alphabet: Literal["dna", "rna"] = "dna"
    taxon: str = ""
    threshold: float | None = None
    one_strand: bool = False
    guess: bool = False

    @property
    def both_strands(self) -> bool:
        """Whether it is sought on both strands: it is DNA, and not ``one_strand``."""
        return self.alphabet == "dna" and not self.one_strand

    @property
    def consensus(self) -> str:
        """Its IUPAC letters, by Biopython's rules; with U for RNA."""
        letters = str(self.to_biopython().degenerate_consensus)
        return letters.replace("T", "U") if self.alphabet == "rna" else letters

    def log_odds(self) -> NDArray[np.float64]:
        """The scores to which ``threshold`` applies.

        Returns
        -------
        ndarray of shape (width, 4)
            Bits against ``background``, or else against uniform letters, with FIMO's pseudocount.
            For a motif of both strands, the background is averaged with its complement.
        """
        stated = np.ones(4) if self.background is None else self.background
        background = stated + self.both_strands * stated[::-1]
        background = background / background.sum()
        counts = self.matrix * self.sites + PSEUDOCOUNT * background
        return np.log2(counts / (self.sites + PSEUDOCOUNT) / background)

    def rounded(self) -> Self:
        """Round it as `format_meme` does, so that a threshold chosen now holds for its file too.

        Returns
        -------
        Motif
            With frequencies of six decimals, and a whole number of sites.
        """
        return replace(
            self,
            matrix=_six_decimals(self.matrix),
            sites=max(1, round(self.sites)),
            background=None if self.background is None else _six_decimals(self.background),
        )

    @classmethod
    def from_counts(cls, name: str, counts: ArrayLike, alias: str = "") -> Self:
        """Make a motif from counts or frequencies, which are checked.

        Parameters
        ----------
        name, alias : str
            Its two names.
        counts : array of shape (width, 4)
            In the order ACGT. Positions that are all zero are dropped from either end, where
            they pad aligned motifs, and elsewhere allow any letter.

        Returns
        -------
        Motif
            With ``sites`` the mean count of a position, or 20 for frequencies.
        """
        counts = np.asarray(counts, float)
        wrong_shape = InputError(
            f"motif {name}: it needs 2 to {MAX_WIDTH} positions of four numbers"
        )
        if counts.shape[1:] != (4,):
            raise wrong_shape
        if not ((counts >= 0) & (counts < np.inf)).all():
            raise InputError(f"motif {name}: each position needs counts or frequencies, not scores")
        filled = np.flatnonzero(counts.any(1))
        if len(filled) < 2 or filled[-1] - filled[0] >= MAX_WIDTH:
            raise wrong_shape
        sites = float(counts[filled].sum(1).mean())
        counts = counts[filled[0] : filled[-1] + 1]
        counts = np.where(counts.any(1, keepdims=True), counts, 1)
        matrix = counts / counts.sum(1, keepdims=True)
        return cls(name, matrix, sites if sites > _MOST_FOR_FREQUENCIES else DEFAULT_SITES, alias)

    @classmethod
    def from_biopython(cls, motif: Any, name: str = "motif") -> Self:
        """Convert one of Biopython's motifs.

        Parameters
        ----------
        motif : Bio.motifs.Motif
            Of DNA or RNA.
        name : str
            The name to use if it has none.

        Returns
        -------
        Motif
            With the same counts.
        """
        fields = motif if isinstance(motif, dict) else {}  # TRANSFAC's are dictionaries.
        written = [*map(fields.get, ["AC", "ID", "NA"]), getattr(motif, "matrix_id", None)]
        names = list(dict.fromkeys(filter(None, [*written, motif.name]))) or [name]
        counts = np.transpose([motif.counts[letter] for letter in sorted(motif.alphabet)])
        converted = cls.from_counts(_one_word(names[0]), counts, "".join(names[1:2]))
        return replace(converted, alphabet="rna" if "U" in motif.alphabet else "dna")

    def to_biopython(self) -> Any:
        """Convert to Biopython's kind of motif.

        Returns
        -------
        Bio.motifs.Motif
            With the letters ACGT, which are those that Biopython can search with.
        """
        from Bio import motifs

        counts = (self.matrix * self.sites).T.tolist()
        motif = motifs.Motif(counts=dict(zip(DNA, counts, strict=True)))
        motif.name = self.name
        return motif


def read_motifs(source: Source) -> list[Motif]:
    r"""Read the DNA or RNA motifs of a file, whose format is recognised from its content.

    Parameters
    ----------
    source : path
        The text or XML of MEME, STREME or DREME; or the matrices of JASPAR, TRANSFAC, HOMER,
        HOCOMOCO, CIS-BP, RSAT and the like.

    Returns
    -------
    list of Motif
        In the file's order. Where it repeats a name, the second ``a`` is ``a#2``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import read_motifs
    >>> _ = Path("m.jaspar").write_text(">M1 Abc\nA 9 0 0\nC 0 0 9\nG 0 9 0\nT 0 0 0\n")
    >>> (motif,) = read_motifs("m.jaspar")
    >>> motif.name, motif.alias, motif.matrix.shape
    ('M1', 'Abc', (3, 4))
    """
    name = name_of(source)
    lines = [" ".join(line.split()) for line in read_lines(source, MAX_FILE_SIZE)]
    motifs, doubts = [], []
    with located(name):
        kind, parsed = _parse(lines, Path(name))
        for written, read in parsed:
            try:
                counts, stated = read()
                motif = Motif.from_counts(_one_word(written), counts)
            except InputError as error:  # One doubtful motif is no reason to refuse a database.
                doubts.append(f"motif {written}: {str(error).removeprefix(f'motif {written}: ')}")
                continue
            if not 0 < (stated.get("sites") or 0) < np.inf:
                stated["sites"] = motif.sites
            motifs.append(replace(motif, **stated))
            if len(motifs) > MAX_MOTIFS:
                raise InputError(f"it is over the limit of {MAX_MOTIFS:,} motifs")
        if len(doubts) > 2 * len(motifs):  # Then the few that pass are doubtful too.
            raise InputError(doubts[0])
        if not motifs:
            raise InputError("it holds no motif in a format such as MEME's, JASPAR's or HOMER's")
    logger.info("%s: read as %s; motifs: %d.", name, kind, len(motifs))
    if doubts:
        share = f"{len(doubts)} of {len(doubts) + len(motifs)}"
        logger.warning("%s: left out %s motifs: %s", name, share, some_of(doubts))
    return uniquely_named(motifs, name)


def format_meme(
    motifs: Iterable[Motif], background: ArrayLike | None = None, *, both_strands: bool = True
) -> str:
    """Write motifs in MEME's minimal format.

    Parameters
    ----------
    motifs : iterable of Motif
        Those without positions or sites are left out. If all are RNA, so is the file.
    background : array of shape (4,), optional
        Frequencies of ACGT; uniform by default.
    both_strands : bool
        Whether the file says that the motifs were sought on both strands. RNA has only one.

    Returns
    -------
    str
        The text of the file, in which each position adds up to exactly 1. What the format has no
        place for follows ``nsites=`` and ``E=``, where other programs pass over it: ``threshold=``
        with its background ``bg=``, ``strand= +``, ``guess= yes`` and ``alphabet= rna``.

    Examples
    --------
    >>> from somcore import Motif, format_meme
    >>> text = format_meme([Motif.from_counts("mine", [[8, 0, 1, 1], [0, 10, 0, 0]])])
    >>> print(text[text.index("MOTIF") :].strip())
    MOTIF mine
    letter-probability matrix: alength= 4 w= 2 nsites= 10
     0.800000 0.000000 0.100000 0.100000
     0.000000 1.000000 0.000000 0.000000
    """
    motifs = [motif.rounded() for motif in motifs if len(motif.matrix) and motif.sites > 0]
    is_rna = {motif.alphabet for motif in motifs} == {"rna"}
    letters = "ACGU" if is_rna else DNA
    both_strands &= not motifs or any(motif.both_strands for motif in motifs)
    lines = [
        f"MEME version 4\n\nALPHABET= {letters}\n",
        "strands: + -\n" if both_strands else "strands: +\n",
        "Background letter frequencies",
        " ".join(map(" ".join, zip(letters, _decimals(background), strict=True))),
    ]
    for motif in motifs:
        lines += [
            f"\nMOTIF {_one_word(motif.name)} {_one_word(motif.alias)}".rstrip(),
            "letter-probability matrix: " + " ".join(_attributes(motif, is_rna)),
            *(" " + " ".join(_decimals(row)) for row in motif.matrix),
        ]
    return "\n".join(lines) + "\n\n"


def _attributes(motif: Motif, file_is_rna: bool) -> Iterator[str]:
    yield f"alength= 4 w= {len(motif.matrix)} nsites= {motif.sites}"
    if motif.evalue is not None:
        yield f"E= {motif.evalue:.2e}"
    if motif.threshold is not None:
        yield f"threshold= {float(motif.threshold)} bg= {','.join(_decimals(motif.background))}"
    if motif.one_strand:
        yield "strand= +"
    if motif.guess:
        yield "guess= yes"
    if motif.alphabet == "rna" and not file_is_rna:
        yield "alphabet= rna"


def _parse(lines: list[str], file: Path) -> tuple[str, Iterable[WrittenMotif]]:
    """What kind of file it is, and its motifs."""
    stem = _one_word(Path(file.name.removesuffix(".gz")).stem)
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    if max(text.count(mark) for mark in ("\n>", "\n//", "\nMOTIF")) > MAX_MOTIFS:
        raise InputError(f"it is over the limit of {MAX_MOTIFS:,} motifs")
    is_meme = re.search(r"^(MEME version|(letter-probability|log-odds) matrix)", text, re.MULTILINE)
    for pattern, kind in _NOT_READ.items():
        if (not is_meme or "\\A" in pattern) and re.search(pattern, text[:10_000], re.MULTILINE):
            raise InputError(f"this is {kind}")
    if text.startswith("<"):
        return "MEME's XML", parse_meme_xml(text)
    if is_meme:
        return "MEME's text", parse_meme_text(text)
    if re.match(r">.*\n[A-Za-z]{4,}(\n|$)", text):
        if ".sites" not in file.suffixes:  # Only its name tells JASPAR's list of sites from FASTA.
            raise InputError("these are sequences, not motifs; the motif file comes first")
        return "a list of sites", [(stem, partial(_from_sites, text))]
    return "plain matrices", parse_matrices(lines, stem)


def _from_sites(text: str) -> tuple[NDArray[np.float64], dict[str, Any]]:
    """JASPAR's list of sites has each in upper case, between flanks in lower case."""
    sites = [re.sub("[^A-Z]", "", record.partition("\n")[2]) for record in text.split("\n>")]
    if len(set(map(len, sites))) > 1:
        raise InputError("its sites, which are the upper-case letters, are not equally long")
    codes = encode("".join(sites)).reshape(len(sites), -1)
    alphabet = "rna" if "U" in "".join(sites) else "dna"
    return (codes[:, :, None] == range(4)).sum(0, float), {"alphabet": alphabet}


def uniquely_named(motifs: list[Motif], source: str) -> list[Motif]:
    seen: Counter[str] = Counter()
    named = []
    for motif in motifs:
        seen[motif.name] += 1
        count = seen[motif.name]
        named.append(replace(motif, name=f"{motif.name}#{count}") if count > 1 else motif)
    if repeated := some_of(name for name, count in seen.items() if count > 1):
        logger.warning("%s: repeated names are numbered, as in NAME#2: %s", source, repeated)
    return named


def _one_word(name: str) -> str:
    return "_".join(name.split())


def _six_decimals(frequencies: NDArray[np.floating]) -> NDArray[np.float64]:
    """The greatest of each four takes up the error of rounding, so that they add up to 1."""
    millionths = np.rint(frequencies / frequencies.sum(-1, np.float64, keepdims=True) * 1e6)
    is_greatest = millionths.argmax(-1, keepdims=True) == np.arange(4)
    return (millionths + is_greatest * (1e6 - millionths.sum(-1, keepdims=True))) / 1e6


def _decimals(frequencies: ArrayLike | None) -> list[str]:
    stated = np.ones(4) if frequencies is None else np.asarray(frequencies, float)
    return [f"{value:.6f}" for value in _six_decimals(stated)]
