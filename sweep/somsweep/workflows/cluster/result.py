"""All that ``cluster`` found, and the files that it makes of that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from somcore.families.clusters.consensus import Levels
from somcore.families.family_map import FamilyMap, Places
from somcore.families.map_file import parse_map
from somcore.sequences import Sequences, reverse_complement
from somsweep.methods.families.exchange import unpack
from somsweep.render.table_formats import format_delimited
from somsweep.workflows.classify import MAP_FILE
from somsweep.workflows.cluster import tables

FILES = (MAP_FILE, "assignments.tsv", "neurons.tsv", "levels.tsv", "clusters.nwk", "families.hmm")
CLUSTERS_FOLDER = "clusters"


@dataclass(frozen=True)
class Clustering:
    """The clusters of one input.

    Attributes
    ----------
    assignments, neurons, levels
        The rows of the files of those names.
    lead
        The level that the column ``cluster`` repeats; ``"clusters"`` if their number was given.
    runs
        A row for each size and seed of the sweep, and whether it ``counted``.
    size_reason
        Why the saved map has its size.
    tree
        Of the clusters, in Newick.
    aligned
        Each sequence's row in its cluster's alignment. None if the neurons are no profiles.
    profiles
        In HMMER's format. None also if the alphabet is neither DNA nor protein.
    """

    records: Sequences
    method: str
    family_map: FamilyMap
    map_file: bytes
    assignments: pd.DataFrame
    neurons: pd.DataFrame
    levels: pd.DataFrame
    lead: Literal["families", "subfamilies", "clusters"]
    runs: pd.DataFrame
    size_reason: str
    tree: str
    aligned: list[str] | None
    profiles: str | None

    @classmethod
    def of(
        cls, records: Sequences, given: Sequence[str | None] | None, method: str,
        runs: pd.DataFrame, size_reason: str, map_file: bytes, results: bytes,
    ) -> Self:  # fmt: skip
        """From the two files of the last cell."""
        family_map, (arrays, texts) = parse_map(map_file, MAP_FILE), unpack(results)
        places = Places._make(arrays[name] for name in Places._fields)
        levels = Levels._make(arrays[name] for name in Levels._fields)
        assignments = tables.placed_table(family_map, records.ids, places, arrays["belongs"])
        if given:
            assignments["given_label"] = given
        assignments["stability"] = levels.stability.round(3)
        assignments["family"], assignments["subfamily"] = levels.families, levels.subfamilies
        return cls(
            records=records,
            method=method,
            family_map=family_map,
            map_file=map_file,
            assignments=assignments,
            neurons=tables.neuron_table(family_map, assignments),
            levels=tables.level_table(levels),
            runs=runs.reset_index(),
            size_reason=size_reason,
            **texts,
        )

    def files(self) -> dict[str, str | bytes]:
        """By their names in the results folder."""
        frames = (self.assignments, self.neurons, self.levels)
        texts = [*(format_delimited(frame, "\t") for frame in frames), self.tree, self.profiles]
        files: dict[str, str | bytes] = {MAP_FILE: self.map_file}
        files |= {name: text for name, text in zip(FILES[1:], texts, strict=True) if text}
        ids, sequences = self.records.ids, list(self.records.sequences)
        if "strand" in self.assignments:
            for item in np.flatnonzero(self.assignments["strand"] == "-"):
                sequences[item] = reverse_complement(sequences[item])
        for number, members in self.assignments.groupby("cluster").indices.items():
            stem = (
                f"{CLUSTERS_FOLDER}/{f'cluster_{number}' if number >= 0 else tables.UNCLASSIFIED}"
            )
            files[f"{stem}.fa"] = _fasta((ids[item], sequences[item]) for item in members)
            if self.aligned and number >= 0:
                files[f"{stem}.afa"] = _fasta((ids[item], self.aligned[item]) for item in members)
        return files


def _fasta(records: Iterable[tuple[str, str]]) -> str:
    return "".join(f">{name}\n{letters}\n" for name, letters in records)
