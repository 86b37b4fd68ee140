"""Motifs as users name them: a file, an IUPAC word, or the JASPAR CORE that pyjaspar installs."""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values

from somcore.errors import InputError, suggest
from somcore.formats.text import Source
from somcore.motifs.files import Motif, read_motifs, uniquely_named
from somcore.sequences import DNA

MotifSource = Source | Motif | Iterable[Any]

_WORDS = re.compile(r"[ACGTURYSWKMBDHVN]{2,}(,[ACGTURYSWKMBDHVN]{2,})*", re.IGNORECASE)

# One query takes a tenth of the time of pyjaspar's `fetch_motifs`, which makes several a motif.
_LATEST_CORE = """
    SELECT base_id || '.' || version, name, taxon.val, counts.val
    FROM matrix
    JOIN (SELECT base_id, MAX(version) AS version FROM matrix GROUP BY base_id)
        USING (base_id, version)
    JOIN matrix_annotation AS taxon ON taxon.id = matrix.id AND taxon.tag = 'tax_group'
    JOIN matrix_data AS counts ON counts.id = matrix.id
    WHERE collection = 'CORE'
    ORDER BY base_id, counts.col, counts.row
"""


def load_motifs(source: MotifSource) -> list[Motif]:
    """Motifs from a file, ``jaspar[:CHOICE]`` or IUPAC words; or a list of those and of motifs."""
    if isinstance(source, str | PathLike):
        database, _, choice = str(source).partition(":")
        if database.lower() == "jaspar":
            return jaspar_motifs(choice)
        if isinstance(source, str) and _WORDS.fullmatch(source) and not Path(source).is_file():
            return [_word_motif(word) for word in dict.fromkeys(source.upper().split(","))]
        return read_motifs(source)
    motifs: list[Motif] = []
    is_many = isinstance(source, Iterable) and not hasattr(source, "counts")
    for each in cast(Iterable[Any], source if is_many else [source]):
        if isinstance(each, str | PathLike):
            motifs += load_motifs(each)
        elif hasattr(each, "counts"):
            motifs.append(Motif.from_biopython(each, f"motif_{len(motifs) + 1}"))
        elif isinstance(each, Motif):
            motifs.append(each)
        else:
            raise InputError(f"{type(each).__name__} is no motif; make one with Motif.from_counts")
    if not motifs:
        raise InputError("the list of motifs is empty")
    return uniquely_named(motifs, "the motifs")


def jaspar_motifs(choice: str = "") -> list[Motif]:
    """The latest version of each matrix: all, or these groups, factors or ids, with commas."""
    try:
        from pyjaspar import jaspardb
    except ImportError:
        raise InputError("JASPAR is an optional extra: pip install pyjaspar") from None
    with closing(jaspardb().conn) as database:
        rows = database.execute(_LATEST_CORE).fetchall()
    wanted, spellings, motifs = set(choice.lower().split(",")) - {""}, set[str](), []
    for (name, alias, taxon), cells in groupby(rows, lambda row: row[:3]):
        spellings |= (
            known_as := {each.lower() for each in (name, name.split(".")[0], alias, taxon)}
        )
        if not wanted or wanted & known_as:
            motif = Motif.from_counts(name, np.reshape([row[3] for row in cells], (-1, 4)), alias)
            motifs.append(replace(motif, taxon=taxon))
    if unknown := min(wanted - spellings, default=None):
        raise InputError(
            f"JASPAR has no group, factor or id {unknown!r}; {suggest(unknown, spellings)}"
        )
    return motifs


def _word_motif(word: str) -> Motif:
    """A motif whose threshold lets just the word's spellings through. With U, it is RNA."""
    allowed = [ambiguous_dna_values[letter] for letter in word.replace("U", "T")]
    motif = Motif.from_counts(
        word, [[(base in each) / len(each) for base in DNA] for each in allowed]
    )
    best = float(motif.log_odds().max(axis=1).sum())
    return replace(motif, threshold=best - 1, alphabet="rna" if "U" in word else "dna")
