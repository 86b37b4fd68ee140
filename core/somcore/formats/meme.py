"""The MEME suite's motifs: its text formats, and the XML of MEME, STREME and DREME.

Biopython's readers round frequencies to whole counts, need parts that are optional, and do not
know STREME.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.matrices import WrittenMotif

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_BACKGROUND = "Background letter frequencies"
_NUCLEOTIDES = ("ACGT", "ACGU")


def parse_meme_text(text: str) -> Iterator[WrittenMotif]:
    """The motifs of a minimal or full file, or of several that were joined."""
    if other := re.search(r"^(P[O0] [Aa] |[Aa] ?\[|>.*\n[-.\d]).*", text, re.MULTILINE):
        raise InputError(f"it mixes MEME's format with another, at {other[0][:40]!r}")
    header, *blocks = re.split(r"^MOTIF ", text, flags=re.MULTILINE)
    background, is_rna = None, False
    for block in blocks:
        # What follows one motif may be the header of the next file.
        if re.search(r"^(MEME version|ALPHABET)", header, re.MULTILINE):
            background, is_rna = None, _says_rna(header)
        if _BACKGROUND in header:
            frequencies = header.rpartition(_BACKGROUND)[2]
            background = parse_background(frequencies)
            is_rna |= bool(re.search(r" U [.\d]", frequencies[:500]))
        yield _text_motif(block, background, is_rna)
        header = block


def parse_background(text: str) -> NDArray[np.float64]:
    """Frequencies of ACGT from text such as ``A 0.3 C 0.2 G 0.2 T 0.3``."""
    pairs = re.findall(r"(?<!\S)([ACGTU])\s+(\d*\.?\d+(?:E-?\d+)?)(?!\S)", text.upper())
    stated = {letter.replace("U", "T"): float(value) for letter, value in pairs[:4]}
    frequencies = np.array([stated.get(letter, 0) for letter in "ACGT"])
    if not frequencies.all():
        raise InputError("its background needs a frequency above 0 for each of A, C, G and T")
    return frequencies / frequencies.sum()


def parse_meme_xml(text: str) -> Iterator[WrittenMotif]:
    """The motifs of meme.xml, streme.xml or dreme.xml, named as in the text output beside it."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"it is not whole XML ({error}); is it cut off?") from None
    if root.tag.upper() not in ("MEME", "STREME", "DREME"):
        raise InputError(f"this is the XML of {root.tag[:40]}, not of MEME, STREME or DREME")
    alphabet = "".join(
        letter.get("symbol", "")
        for letter in root.iterfind(".//alphabet/letter")
        if "equals" not in letter.attrib
    )
    _check_alphabet(alphabet or "ACGT")
    stated = [*root.iterfind("model/background_frequencies"), *root.iterfind("model/background")]
    background = None
    if stated:
        pairs = zip("ACGT", _by_letter(stated[0]), strict=True)
        background = parse_background(" ".join(map(" ".join, pairs)))
    for number, motif in enumerate(root.iterfind("motifs/motif"), 1):
        name = _first(motif.attrib, "name", "seq", "id") or f"motif_{number}"
        with located(f"motif {name}"):
            yield _xml_motif(name, motif)._replace(background=background, is_rna="U" in alphabet)


def _says_rna(header: str) -> bool:
    if listed := re.findall(r"^ALPHABET ?= ?(\S+)", header, re.MULTILINE):
        _check_alphabet(listed[-1])
        return listed[-1].upper() == "ACGU"
    return bool(re.search(r'^ALPHABET .*(RNA-LIKE|"RNA")', header, re.MULTILINE))


def _check_alphabet(letters: str) -> None:
    if letters.upper() not in _NUCLEOTIDES:
        raise InputError(f"its alphabet is {letters}, but DNA or RNA motifs are needed")


def _text_motif(block: str, background: NDArray[np.float64] | None, is_rna: bool) -> WrittenMotif:
    title, _, body = block.partition("\n")
    name, alias = [*takewhile(lambda word: not word.startswith("width"), title.split()), "", ""][:2]
    name = name or title.strip()
    found = re.search(r"^letter-probability matrix(.*)\n", body, re.MULTILINE)
    if not found:
        raise InputError(f"motif {name}: it has no letter-probability matrix; is the file cut off?")
    if body.count("letter-probability matrix") > 1:
        raise InputError(f"motif {name}: the matrix after it lacks its own line 'MOTIF name'")
    stated = dict(re.findall(r"(\w+) ?= ?(\S+)", found[1]))
    if (letters := stated.get("alength", "4")) != "4":
        raise InputError(
            f"motif {name}: it has {letters} letters, but DNA or RNA motifs are needed"
        )
    lines = body[found.end() :].split("\n")
    rows = [line.split() for line in takewhile(lambda line: re.match(r"-?[.\d]", line), lines)]
    try:
        counts = [(float(a), float(c), float(g), float(t)) for a, c, g, t in rows]
        width, sites = int(stated.get("w", len(rows))), float(stated.get("nsites", 0))
        evalue = float(stated["E"]) if "E" in stated else None
        threshold = float(stated["threshold"]) if "threshold" in stated else None
        if "bg" in stated:
            pairs = zip("ACGT", stated["bg"].split(","), strict=True)
            background = parse_background(" ".join(map(" ".join, pairs)))
    except ValueError:
        raise InputError(f"motif {name}: each row needs four numbers, as in 0.25") from None
    if width != len(rows):
        raise InputError(f"motif {name}: w= {width}, but it has {len(rows)} rows; is it cut off?")
    is_rna |= stated.get("alphabet") == "rna"
    one_strand, guess = stated.get("strand") == "+", stated.get("guess") == "yes"
    return WrittenMotif(
        name, alias, counts, is_rna, sites, evalue, background, threshold, one_strand, guess
    )


def _xml_motif(name: str, motif: "Element") -> WrittenMotif:
    stated = motif.attrib
    positions = [*motif.iterfind("pos"), *motif.iterfind("probabilities/*/alphabet_array")]
    try:
        counts = [list(map(float, _by_letter(position))) for position in positions]
        sites = float(_first(stated, "sites", "nsites", "total_sites") or 0)
        sites = sites or sum(
            float(stated.get(f"{part}_pos_count", 0)) for part in ("train", "test")
        )
        evalue = _first(stated, "e_value", "evalue", "test_evalue")
        alias = stated.get("alt", "")
        return WrittenMotif(name, alias, counts, False, sites, float(evalue) if evalue else None)
    except ValueError:
        raise InputError("each position needs a number for each letter, as in 0.25") from None


def _by_letter(element: "Element") -> list[str]:
    """The values for A, C, G and T or U, which are attributes or else ``value`` elements."""
    values = dict(element.attrib)
    for value in element.iter("value"):
        values[value.get("letter_id", "").removeprefix("letter_")] = value.text or ""
    return [_first(values, *letters) for letters in ("A", "C", "G", "TU")]


def _first(values: Mapping[str, str], *keys: str) -> str:
    return next((values[key] for key in keys if key in values), "")
