"""The MEME suite's motifs: its text formats, and the XML of MEME, STREME and DREME.

Biopython's readers round frequencies to whole counts, need parts that are optional, and do not
know STREME.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.formats.matrices import Doubts, WrittenMotif, floats, from_log_odds
from somcore.formats.text import MISSING

_BACKGROUND = "Background letter frequencies"
_ROW = re.compile(r"-?[.\d]|(\S+)( -?\.?\d\S*){3}$")  # Also one whose first number is spoilt.


def parse_meme_text(text: str, doubts: Doubts) -> Iterator[WrittenMotif]:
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
        title, _, body = block.partition("\n")
        words = list(takewhile(lambda word: not word.startswith("width"), title.split()))
        name, alias = [*(words or [title]), ""][:2]
        stated = {"alias": alias, "background": background, "alphabet": "rna" if is_rna else "dna"}
        with doubts.about(name):
            yield _text_motif(name, body, stated)
        header = block


def parse_background(text: str) -> NDArray[np.float64]:
    """Frequencies of ACGT from text such as ``A 0.3 C 0.2 G 0.2 T 0.3``."""
    pairs = re.findall(r"(?<!\S)([ACGTU])\s+(\d*\.?\d+(?:E-?\d+)?)(?!\S)", text.upper())
    stated = {letter.replace("U", "T"): float(value) for letter, value in pairs[:4]}
    frequencies = np.array([stated.get(letter, 0) for letter in "ACGT"])
    if not frequencies.all():
        raise InputError("its background needs a frequency above 0 for each of A, C, G and T")
    return frequencies / frequencies.sum()


def parse_meme_xml(text: str, doubts: Doubts) -> Iterator[WrittenMotif]:
    """The motifs of meme.xml, streme.xml or dreme.xml, named as in the text output beside it."""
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
    given = [*root.iterfind("model/background_frequencies"), *root.iterfind("model/background")]
    background = _background(_by_letter(given[0])) if given else None
    for number, motif in enumerate(root.iterfind("motifs/motif"), 1):
        attributes = motif.attrib
        name = _first(attributes, "name", "seq", "id") or f"motif_{number}"
        positions = [*motif.iterfind("pos"), *motif.iterfind("probabilities/*/alphabet_array")]
        with doubts.about(name):
            parts = [_number(attributes, f"{part}_pos_count") or 0 for part in ("train", "test")]
            stated = {
                "alias": attributes.get("alt", ""),
                "background": background,
                "alphabet": "rna" if "U" in alphabet else "dna",
                "sites": _number(attributes, "sites", "nsites", "total_sites") or sum(parts),
                "evalue": _number(attributes, "e_value", "evalue", "test_evalue"),
            }
            yield WrittenMotif(name, _matrix(list(map(_by_letter, positions))), stated)


def _background(values: list[str]) -> NDArray[np.float64]:
    return parse_background(" ".join(map(" ".join, zip("ACGT", values, strict=False))))


def _says_rna(header: str) -> bool:
    if listed := re.findall(r"^ALPHABET ?= ?(\S+)", header, re.MULTILINE):
        _check_alphabet(listed[-1])
        return listed[-1].upper() == "ACGU"
    return bool(re.search(r'^ALPHABET .*(RNA-LIKE|"RNA")', header, re.MULTILINE))


def _check_alphabet(letters: str) -> None:
    if letters.upper() not in ("ACGT", "ACGU"):
        raise InputError(f"its alphabet is {letters}, but DNA or RNA motifs are needed")


def _text_motif(name: str, body: str, stated: dict[str, Any]) -> WrittenMotif:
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
        background = stated["background"]
        counts = from_log_odds(counts, 0.25 if background is None else background)
    return WrittenMotif(name, counts, stated)


def _matrix(rows: list[list[str]]) -> NDArray[np.float64]:
    if not rows:
        raise InputError("its matrix has no rows; is the file cut off?")
    if wrong := next((row for row in rows if len(row) != 4 or not all(row)), None):
        raise InputError(f"each row needs four numbers, unlike {' '.join(wrong)[:60]!r}")
    return floats(rows)


def _number(attributes: Mapping[str, str], *keys: str) -> float | None:
    written = _first(attributes, *keys)
    return None if written in MISSING or written.lower() == "inf" else floats([[written]]).item()


def _by_letter(element: ElementTree.Element) -> list[str]:
    """The values for A, C, G and T or U, which are attributes or else ``value`` elements."""
    values = dict(element.attrib)
    for value in element.iter("value"):
        values[value.get("letter_id", "").removeprefix("letter_")] = value.text or ""
    return [_first(values, *letters) for letters in ("A", "C", "G", "TU")]


def _first(values: Mapping[str, str], *keys: str) -> str:
    return next((values[key] for key in keys if key in values), "")
