"""Motifs as users name them, which includes the copy of JASPAR CORE that pyjaspar installs."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from os import PathLike
from typing import Any

import numpy as np

from somcore.errors import InputError, suggest
from somcore.formats.text import Source
from somcore.motifs.files import Motif, read_motifs

MotifSource = Source | Motif | Iterable[Any]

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
    """Motifs from a file, from ``jaspar`` or ``jaspar:GROUP``, or from somcore's or Biopython's."""
    if isinstance(source, str | PathLike):
        database, _, taxon = str(source).lower().partition(":")
        return jaspar_motifs(taxon) if database == "jaspar" else read_motifs(source)
    motifs: list[Any] = (
        [source] if isinstance(source, Motif) or hasattr(source, "counts") else [*source]
    )
    if not motifs:
        raise InputError("the list of motifs is empty")
    return [
        motif if isinstance(motif, Motif) else Motif.from_biopython(motif, f"motif_{number}")
        for number, motif in enumerate(motifs, 1)
    ]


def jaspar_motifs(taxon: str = "") -> list[Motif]:
    """The latest version of each matrix, for one of JASPAR's taxonomic groups or for all."""
    try:
        from pyjaspar import jaspardb
    except ImportError:
        raise InputError("JASPAR is an optional extra: pip install pyjaspar") from None
    with closing(jaspardb().conn) as database:
        rows = database.execute(_LATEST_CORE).fetchall()
    if taxon and taxon not in (taxa := {row[2] for row in rows}):
        raise InputError(f"JASPAR has no group {taxon!r}; {suggest(taxon, taxa)}")
    return [
        replace(
            Motif.from_counts(name, np.reshape([row[3] for row in counts], (-1, 4)), alias),
            taxon=group,
        )
        for (name, alias, group), counts in groupby(rows, lambda row: row[:3])
        if taxon in ("", group)
    ]
