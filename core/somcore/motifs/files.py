"""Motif files: MEME, JASPAR and TRANSFAC in, MEME out."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.errors import InputError, located
from somcore.formats.text import Source, name_of, read_lines, some_of
from somcore.sequences import DNA

logger = logging.getLogger(__name__)

MAX_MOTIFS = 20_000
MAX_WIDTH = 300
MAX_FILE_SIZE = 100_000_000
DEFAULT_SITES = 20  # What the MEME format assumes where a file gives no count.


@dataclass(frozen=True, eq=False)
class Motif:
    """A named matrix: (width, 4) frequencies of ACGT, estimated from ``sites`` sites.

    ``alias`` is a second name, usually the factor's. ``background`` is that of the motif's file.
    ``alphabet`` is "rna" if the file says so; such a motif has no reverse strand.
    """

    name: str
    matrix: NDArray[np.float64]
    sites: float = DEFAULT_SITES
    alias: str = ""
    evalue: float | None = None
    background: NDArray[np.float64] | None = None
    alphabet: Literal["dna", "rna"] = "dna"
    taxon: str = ""

    @classmethod
    def from_counts(cls, name: str, counts: ArrayLike, alias: str = "") -> Self:
        """From (width, 4) counts or frequencies, which are checked."""
        counts = np.asarray(counts, float)
        if counts.shape[1:] != (4,) or not 2 <= len(counts) <= MAX_WIDTH:
            raise InputError(f"motif {name}: it needs 2 to {MAX_WIDTH} positions of four numbers")
        totals = counts.sum(1, keepdims=True)
        if not (counts.min() >= 0 and 0 < totals.min() <= totals.max() < np.inf):
            raise InputError(f"motif {name}: each position needs counts or frequencies, not scores")
        sites = float(totals.mean())
        return cls(name, counts / totals, sites if sites > 1.1 else DEFAULT_SITES, alias)

    @classmethod
    def from_biopython(cls, motif: Any, name: str = "motif") -> Self:
        """From a ``Bio.motifs.Motif``; ``name`` serves if it has none."""
        fields = motif if isinstance(motif, dict) else {}  # TRANSFAC's are dictionaries.
        written = [*map(fields.get, ["AC", "ID", "NA"]), getattr(motif, "matrix_id", None)]
        names = list(dict.fromkeys(filter(None, [*written, motif.name]))) or [name]
        counts = np.transpose([motif.counts[letter] for letter in sorted(motif.alphabet)])
        return cls.from_counts(_one_word(names[0]), counts, "".join(names[1:2]))

    def to_biopython(self) -> Any:
        """As a ``Bio.motifs.Motif``."""
        from Bio import motifs

        counts = (self.matrix * self.sites).T.tolist()
        motif = motifs.Motif(counts=dict(zip(DNA, counts, strict=True)))
        motif.name = self.name
        return motif


def read_motifs(source: Source) -> list[Motif]:
    """The DNA or RNA motifs of a MEME, JASPAR or TRANSFAC file, under names that are unique."""
    name = name_of(source)
    lines = [" ".join(line.split()) for line in read_lines(source, MAX_FILE_SIZE)]
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    with located(name):
        if text.count("\n>") + text.count("\n//") + text.count("\nMOTIF") > MAX_MOTIFS:
            raise InputError(f"it is over the limit of {MAX_MOTIFS:,} motifs")
        motifs = list(_parse(text, Path(name)))
    if not motifs:
        raise InputError(f"{name}: it holds no motif")
    return _uniquely_named(motifs, name)


def parse_meme(text: str) -> list[Motif]:
    """The motifs in MEME's text formats, minimal or full.

    Biopython's reader rounds frequencies to whole counts and needs parts that are optional.
    """
    head, *blocks = re.split(r"^MOTIF[ \t]+", text, flags=re.MULTILINE)
    alphabet = re.search(r"^ALPHABET\s*=\s*(\S+)", head, re.MULTILINE)
    if alphabet and alphabet[1].upper() not in ("ACGT", "ACGU"):
        raise InputError(f"its alphabet is {alphabet[1]}, but DNA or RNA motifs are needed")
    _, stated, frequencies = head.partition("Background letter frequencies")
    background = parse_background(frequencies) if stated else None
    kind: Any = "rna" if alphabet and alphabet[1].upper() == "ACGU" else "dna"
    return [replace(_meme_motif(block), background=background, alphabet=kind) for block in blocks]


def parse_background(text: str) -> NDArray[np.float64]:
    """Frequencies of ACGT from text such as ``A 0.3 C 0.2 G 0.2 T 0.3``."""
    pairs = re.findall(r"(?<!\S)([ACGTU])\s+(\d*\.?\d+(?:E-?\d+)?)(?!\S)", text.upper())
    stated = {letter.replace("U", "T"): float(value) for letter, value in pairs[:4]}
    frequencies = np.array([stated.get(letter, 0) for letter in DNA])
    if not frequencies.all():
        raise InputError("its background needs a frequency above 0 for each of A, C, G and T")
    return frequencies / frequencies.sum()


def format_meme(
    motifs: Iterable[Motif], background: ArrayLike | None = None, *, both_strands: bool = True
) -> str:
    """A file in MEME's minimal format. Motifs without positions or sites are left out."""
    frequencies = _decimals(np.full(4, 0.25) if background is None else np.asarray(background))
    lines = [
        "MEME version 4\n\nALPHABET= ACGT\n",
        "strands: + -\n" if both_strands else "strands: +\n",
        "Background letter frequencies",
        " ".join(map(" ".join, zip(DNA, frequencies, strict=True))),
    ]
    for motif in motifs:
        if len(motif.matrix) and motif.sites > 0:
            evalue = "" if motif.evalue is None else f" E= {motif.evalue:.2e}"
            lines += [
                f"\nMOTIF {_one_word(motif.name)} {_one_word(motif.alias)}".rstrip(),
                f"letter-probability matrix: alength= 4 w= {len(motif.matrix)} "
                f"nsites= {max(1, round(motif.sites))}{evalue}",
                *(" " + " ".join(_decimals(row)) for row in motif.matrix),
            ]
    return "\n".join(lines) + "\n\n"


def _parse(text: str, file: Path) -> Iterator[Motif]:
    stem = _one_word(Path(file.name.removesuffix(".gz")).stem)
    if re.search(r"^(MOTIF\s|MEME version)", text, re.MULTILINE):
        yield from parse_meme(text)
    elif re.search(r"^P[O0]\s", text, re.MULTILINE):
        for number, record in enumerate(re.split(r"^//.*", text, flags=re.MULTILINE), 1):
            if matrices := len(re.findall(r"^P[O0]\s", record, re.MULTILINE)):
                if matrices > 1:
                    raise InputError(f"record {number} has several matrices; end each with '//'")
                yield _by_biopython(
                    record.strip() + "\n//", "transfac", f"{stem}_{number}", strict=False
                )
    elif re.match(r">.*\n[A-Za-z]{4}", text):
        if ".sites" not in file.suffixes:  # Only its name tells JASPAR's list of sites from FASTA.
            raise InputError("these are sequences, not motifs; the motif file comes first")
        yield _by_biopython(text, "sites", stem)
    elif re.match(r">|[Aa]?[\s\[|:]*[.\d]", text):
        for record in filter(None, re.split(r"^>", text, flags=re.MULTILINE)):
            yield _jaspar_motif(record if text.startswith(">") else f"{stem}\n{record}")
    elif text:
        raise InputError("this is not a motif file in MEME, JASPAR or TRANSFAC format")


def _meme_motif(block: str) -> Motif:
    title, _, body = block.partition("\n")
    name, alias = [*takewhile(lambda word: not word.startswith("width"), title.split()), "", ""][:2]
    name = name or title.strip()
    found = re.search(r"^\s*letter-probability matrix(.*)\n", body, re.MULTILINE)
    if not found:
        raise InputError(f"motif {name}: it has no letter-probability matrix; is the file cut off?")
    if body.count("letter-probability matrix") > 1:
        raise InputError(f"motif {name}: the matrix after it lacks its own line 'MOTIF name'")
    stated = dict(re.findall(r"(\w+)\s*=\s*(\S+)", found[1]))
    lines = filter(None, map(str.strip, body[found.end() :].split("\n")))
    rows = [line.split() for line in takewhile(lambda line: re.match(r"-?[.\d]", line), lines)]
    try:
        counts = [(float(a), float(c), float(g), float(t)) for a, c, g, t in rows]
        width, sites = int(stated.get("w", len(rows))), float(stated.get("nsites", 0))
        evalue = float(stated["E"]) if "E" in stated else None
    except ValueError:
        raise InputError(f"motif {name}: each row needs four numbers, as in 0.25") from None
    if width != len(rows):
        raise InputError(f"motif {name}: w= {width}, but it has {len(rows)} rows; is it cut off?")
    motif = Motif.from_counts(name, counts, alias)
    return replace(motif, sites=sites if 0 < sites < np.inf else motif.sites, evalue=evalue)


def _jaspar_motif(record: str) -> Motif:
    """Biopython would drop a motif that is cut off, and ignore row letters without brackets."""
    title, *rows = record.strip("\n").split("\n")
    name = next(iter(title.split()), "")
    if len(rows) != 4 or not name:
        raise InputError(f"motif {name}: a JASPAR matrix has a name and four rows, not {len(rows)}")
    rows = [re.sub(r"[\[\]|:]", " ", row).upper().replace("U", "T").strip() for row in rows]
    if sorted(row[:1] for row in rows) == list(DNA):
        rows = [row[1:] for row in sorted(rows)]
    return _by_biopython("\n".join([f">{title}", *rows]), "jaspar", name)


def _by_biopython(text: str, kind: str, name: str, **options: bool) -> Motif:
    from Bio import motifs

    try:
        (motif,) = motifs.parse(io.StringIO(text), kind, **options)
    except Exception as error:  # Its parsers raise whatever a malformed line happens to cause.
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"motif {name}: it is not valid in {kind} format: {cause}") from None
    return Motif.from_biopython(motif, name)


def _uniquely_named(motifs: list[Motif], source: str) -> list[Motif]:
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


def _decimals(frequencies: NDArray[np.floating]) -> list[str]:
    """Six decimals that sum to exactly 1."""
    millionths = np.rint(frequencies / frequencies.sum() * 1e6)
    millionths[millionths.argmax()] += 1e6 - millionths.sum()
    return [f"{value / 1e6:.6f}" for value in millionths]
