"""The MEME suite's motifs: its text formats, and the XML of MEME, STREME and DREME.

Biopython's readers round frequencies to whole counts, need parts that are optional, and do not
know STREME.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import takewhile
from typing import Any
from xml.etree import ElementTree

import numpy as np

from somcore.errors import InputError
from somcore.formats.matrices import Matrix, WrittenMotif, from_log_odds, matrix_of
from somcore.formats.tables import MISSING, Cells, floats

_BACKGROUND = "Background letter frequencies"
_ROW = re.compile(r"-?[.\d]|(\S+)( -?\.?\d\S*){3}$")  # Also one whose first number is spoilt.


def parse_meme_text(text: str) -> Iterator[WrittenMotif]:
    """The motifs of a file with single spaces and no blank line, or of several that were joined."""
    if other := re.search(r"^(P[O0] [Aa] |[Aa] ?\[|>.*\n[-.\d]).*", text, re.MULTILINE):
        raise InputError(f"it mixes MEME's format with another, at {other[0][:40]!r}")
    header, *blocks = re.split(r"^MOTIF ", text, flags=re.MULTILINE)
    stated: dict[str, Any] = {}
    for block in blocks:
        # What follows one motif may be the header of the next file.
        if re.search(r"^(MEME version|ALPHABET)", header, re.MULTILINE):
            said = re.findall(r'^ALPHABET(?: ?= ?(\S+)|.*(?:RNA-LIKE|"RNA"))', header, re.MULTILINE)
            stated = _alphabet((said[-1] or "ACGU") if said else "ACGT")
        if _BACKGROUND in header:
            frequencies = header.rpartition(_BACKGROUND)[2]
            stated["background"] = parse_background(frequencies)
            stated |= _alphabet("ACGU") if re.search(r" U [.\d]", frequencies[:500]) else {}
        title, _, body = block.partition("\n")
        words = list(takewhile(lambda word: not word.startswith("width"), title.split()))
        name, alias = [*(words or [title]), ""][:2]
        yield name, partial(_text_motif, body, stated | {"alias": alias})
        header = block


def parse_meme_xml(text: str) -> Iterator[WrittenMotif]:
    """The motifs of meme.xml, streme.xml or dreme.xml, named as in the text output beside it."""
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"it is not whole XML ({error}); is it cut off?") from None
    if root.tag.upper() not in ("MEME", "STREME", "DREME"):
        raise InputError(f"this is the XML of {root.tag[:40]}, not of MEME, STREME or DREME")
    letters = (each for each in root.iterfind(".//alphabet/letter") if not each.get("equals"))
    stated = _alphabet("".join(letter.get("symbol", "") for letter in letters) or "ACGT")
    for given in root.findall("model/background") + root.findall("model/background_frequencies"):
        stated["background"] = _background(_by_letter(given))
    for number, motif in enumerate(root.iterfind("motifs/motif"), 1):
        name = _first(motif.attrib, "name", "seq", "id") or f"motif_{number}"
        yield name, partial(_xml_motif, motif, stated)


def parse_background(text: str) -> Matrix:
    """Frequencies of ACGT from text such as ``A 0.3 C 0.2 G 0.2 T 0.3``."""
    pairs = re.findall(r"(?<!\S)([ACGTU])\s+(\d*\.?\d+(?:E-?\d+)?)(?!\S)", text.upper())
    stated = {letter.replace("U", "T"): float(value) for letter, value in pairs[:4]}
    frequencies = np.array([stated.get(letter, 0) for letter in "ACGT"])
    if not frequencies.all():
        raise InputError("its background needs a frequency above 0 for each of A, C, G and T")
    return frequencies / frequencies.sum()


def _background(values: Cells) -> Matrix:
    return parse_background(" ".join(map(" ".join, zip("ACGT", values, strict=False))))


def _alphabet(letters: str) -> dict[str, Any]:
    if letters.upper() not in ("ACGT", "ACGU"):
        raise InputError(f"its alphabet is {letters}, but DNA or RNA motifs are needed")
    return {"alphabet": "rna" if "U" in letters.upper() else "dna"}


def _text_motif(body: str, stated: dict[str, Any]) -> tuple[Matrix, dict[str, Any]]:
    kind = "letter-probability" if "letter-probability matrix" in body else "log-odds"
    _, *matrices = re.split(rf"^{kind} matrix", body, flags=re.MULTILINE)
    if not matrices:
        raise InputError("it has no letter-probability matrix; is the file cut off?")
    if len(matrices) > 1:
        raise InputError("the matrix after it lacks its own line 'MOTIF name'")
    first_line, *lines = matrices[0].split("\n")
    attributes = dict(re.findall(r"(\w+) ?= ?(\S+)", first_line))
    if (letters := attributes.get("alength", "4")) != "4":
        raise InputError(f"it has {letters} letters, but DNA or RNA motifs are needed")
    counts = _matrix([line.split() for line in takewhile(_ROW.match, lines)])
    if (width := _number(attributes, "w")) not in (None, len(counts)):
        raise InputError(f"w= {width:g}, but it has {len(counts)} rows; is it cut off?")
    stated |= {
        "sites": _number(attributes, "nsites"),
        "evalue": _number(attributes, "E"),
        "threshold": _number(attributes, "threshold"),
        "one_strand": attributes.get("strand") == "+",
        "guess": attributes.get("guess") == "yes",
    }
    if attributes.get("alphabet") == "rna":
        stated["alphabet"] = "rna"
    if "bg" in attributes:
        stated["background"] = _background(attributes["bg"].split(","))
    if kind == "log-odds":
        counts = from_log_odds(counts, stated.get("background", 0.25))
    return counts, stated


def _xml_motif(motif: ElementTree.Element, stated: dict[str, Any]) -> tuple[Matrix, dict[str, Any]]:
    positions = [*motif.iterfind("pos"), *motif.iterfind("probabilities/*/alphabet_array")]
    parts = [_number(motif.attrib, f"{part}_pos_count") or 0 for part in ("train", "test")]
    return _matrix(list(map(_by_letter, positions))), stated | {
        "alias": motif.get("alt", ""),
        "sites": _number(motif.attrib, "sites", "nsites", "total_sites") or sum(parts),
        "evalue": _number(motif.attrib, "e_value", "evalue", "test_evalue"),
    }


def _matrix(rows: list[Cells]) -> Matrix:
    if wrong := next((row for row in rows if len(row) != 4 or not all(row)), None):
        raise InputError(f"each row needs four numbers, unlike {' '.join(wrong)[:60]!r}")
    return matrix_of(rows)


def _number(attributes: Mapping[str, str], *keys: str) -> float | None:
    written = _first(attributes, *keys)
    return None if written in MISSING or written.lower() == "inf" else floats([written]).item()


def _by_letter(element: ElementTree.Element) -> Cells:
    """The values for A, C, G and T or U, which are attributes or else ``value`` elements."""
    values = dict(element.attrib)
    for value in element.iter("value"):
        values[value.get("letter_id", "").removeprefix("letter_")] = value.text or ""
    return [_first(values, *letters) for letters in ("A", "C", "G", "TU")]


def _first(values: Mapping[str, str], *keys: str) -> str:
    return next((values[key] for key in keys if key in values), "")
