"""``somsweep classify``: place new sequences on a saved map."""

import logging
import shlex
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from somcore.errors import InputError
from somcore.families.family_map import FamilyMap
from somcore.families.map_file import read_map
from somcore.formats.records import SequenceSource
from somcore.sequences import DNA, PROTEIN, stream_records
from somcore.settings import check_setting
from somcore.threads import Threads
from somsweep.workflows.cluster.tables import placed_table

logger = logging.getLogger(__name__)

MAP_FILE = "map.npz"
_BATCH_LETTERS = 500_000


def classify(
    results: str | PathLike[str],
    fasta: SequenceSource,
    *,
    rank: bool = False,
    top: int | None = None,
    min_score: float | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Place sequences on a map that `cluster` saved, and label them.

    Parameters
    ----------
    results
        A folder that `cluster` wrote, or its ``map.npz``.
    fasta
        A file, or sequences in memory as for `cluster`. DNA is read on both strands, unless the map
        was made on the given one.
    rank, top
        Best score first; and only so many, for which the rest are never held in memory.
    min_score
        The bits under which a sequence belongs to nothing, in place of the map's own threshold.
    threads
        By default, one a core.

    Returns
    -------
    pandas.DataFrame
        A row for each sequence: ``id``, ``neuron``, ``label``, ``score``, ``belongs``, ``cluster``,
        ``confidence``, for DNA ``strand``, and the match's ``start`` and ``end``, counted from 1.

    Examples
    --------
    >>> import somsweep
    >>> _ = somsweep.cluster(["MKVLAAGIVGLCAHEW", "PDNRYQTSFDNPRYQW"] * 3, "out")
    >>> somsweep.classify("out", {"new": "PDNRYETSFDNPRYQW"})["label"].tolist()
    ['cluster_1']
    """
    tables = classify_in_batches(
        results, fasta, rank=rank, top=top, min_score=min_score, threads=threads
    )
    return pd.concat(tables, ignore_index=True)


def classify_in_batches(
    results: str | PathLike[str], fasta: SequenceSource, *, rank: bool, top: int | None,
    min_score: float | None, threads: int | None,
) -> Iterator[pd.DataFrame]:  # fmt: skip
    """The rows of `classify`, as soon as they are known."""
    top = check_setting("top", top, PositiveInt | None)
    min_score = check_setting("min_score", min_score, Annotated[float, Field(le=1e9)] | None)
    threads = check_setting("threads", threads, Threads)
    family_map = _open_map(Path(results).expanduser())
    alphabet = {DNA: "dna", PROTEIN: "protein"}.get(family_map.neurons.letters, "any")
    if min_score is not None:
        family_map = replace(family_map, faintest=min_score * np.log(2))
    kept: list[pd.DataFrame] = []
    count = strangers = 0
    for ids, sequences in _batches(stream_records(fasta, alphabet=alphabet)):
        places = family_map.place(sequences, threads)
        table = placed_table(family_map, ids, places)
        if "strand" in table:  # Only a neuron can tell it.
            table.loc[table["neuron"] < 0, "strand"] = "."
        starts, ends = family_map.matched_spans(sequences, places, threads).T
        table[["start", "end"]] = pd.DataFrame(np.c_[starts + 1, ends], dtype="Int64")[ends > 0]
        count, strangers = count + len(table), strangers + np.sum(places.belongs == 0)
        if top:
            kept = [_ranked([*kept, table]).head(top)]
        elif rank:
            kept.append(table)
        else:
            yield table
    if kept:
        yield _ranked(kept)
    logger.info("%s of %s sequences belong to nothing on the map.", f"{strangers:,}", f"{count:,}")


def _open_map(path: Path) -> FamilyMap:
    if path.is_dir() and not (path := path / MAP_FILE).exists():
        command = shlex.join(["somsweep", "cluster", "FASTA", "-o", str(path.parent)])
        raise InputError(f"{path.parent} holds no map; make one with `{command}`")
    return read_map(path)


def _batches(records: Iterator[tuple[str, str]]) -> Iterator[tuple[list[str], list[str]]]:
    ids, sequences, letters = [], [], 0
    for record, sequence in records:
        ids.append(record)
        sequences.append(sequence)
        if (letters := letters + len(sequence)) >= _BATCH_LETTERS:
            yield ids, sequences
            ids, sequences, letters = [], [], 0
    if ids:
        yield ids, sequences


def _ranked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_values("score", ascending=False, kind="stable", ignore_index=True)
