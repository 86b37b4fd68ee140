"""All that ``cluster`` found, and the files that it makes of that."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from somcore.families.clusters.alignments import GroupAlignment, align_groups
from somcore.families.clusters.examples import labelled_map
from somcore.families.clusters.grouping import (
    CLUSTER,
    FAMILY,
    SUBFAMILY,
    Atlas,
    by_size,
    memberships,
    stability,
)
from somcore.families.family_map import FamilyMap, Places, cluster_names
from somcore.families.map_file import format_map, parse_map
from somcore.families.neurons import Floats, Indices
from somcore.families.search import Hits
from somcore.sequences import Sequences
from somcore.threads import Mapper
from somsweep.methods.families.consensus import on_family_strands, unpack
from somsweep.render.table_formats import format_delimited
from somsweep.workflows.classify import MAP_FILE
from somsweep.workflows.cluster import tables
from somsweep.workflows.cluster.distinct import Distinct

FILES = (
    *(MAP_FILE, "assignments.tsv", "neurons.tsv", "levels.tsv", "clusters.nwk"),
    *("families.hmm", "subfamilies.hmm"),
)
# The other files that a run may write.
GROUP_FILES = re.compile(
    r"clusters/(cluster_\d+\.a?fa|unclassified\.fa)|subfamilies/subfamily_\d+(_.*)?\.afa"
)


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """The clusters of one input.

    Attributes
    ----------
    assignments, neurons, levels
        The rows of the files of those names.
    tree
        Of the clusters, in Newick.
    alignments
        Of each cluster and subfamily, by the distinct sequences that it has. There may be none.
    """

    records: Sequences
    distinct: Distinct
    family_map: FamilyMap
    assignments: pd.DataFrame
    neurons: pd.DataFrame
    levels: pd.DataFrame
    tree: str
    alignments: Mapping[tuple[int, ...], GroupAlignment]

    @classmethod
    def of(
        cls, records: Sequences, distinct: Distinct, made: bytes, *, hits: Hits,
        given: Sequence[str | None] | None, n_clusters: int | None, mapper: Mapper,
    ) -> Self:  # fmt: skip
        """From the file that the last cell ``made``."""
        found, of_record = unpack(made), distinct.of_record
        atlas, places = Atlas(*found.atlas), Places(*found.places)
        groups = np.where(places.belongs, places.clusters, -1)
        of_group = atlas.levels[FAMILY], atlas.clusters(n_clusters), atlas.levels[SUBFAMILY]
        numbers = np.array([_numbered_by_size(level, groups[of_record]) for level in of_group])
        levels = np.where(groups >= 0, numbers[:, groups], -1)
        compared = found.resamples[:, [FAMILY, SUBFAMILY if n_clusters else CLUSTER, SUBFAMILY]]
        stabilities = np.array([_stability(levels, n, groups, compared) for n in range(3)])

        family_map = parse_map(found.family_map, MAP_FILE)
        labels = pd.Series(given or [None] * len(records), dtype=object).groupby(of_record).first()
        family_map, places = labelled_map(
            replace(family_map, clusters=numbers[CLUSTER, family_map.clusters]),
            distinct.sequences, places._replace(clusters=levels[CLUSTER]), copies=distinct.copies,
            labels=[label if isinstance(label, str) else None for label in labels],
            members=found.members, hits=hits, searched=distinct.searched, mapper=mapper,
        )  # fmt: skip
        alignments = {members: GroupAlignment(*both) for members, both in found.alignments}
        if alignments:  # A number of clusters that was asked for makes new groups.
            alignments |= align_groups(
                on_family_strands(distinct.sequences, places.on_other_strand),
                [members for members in memberships(levels[CLUSTER]) if members not in alignments],
                letters=records.letters, hits=hits, mapper=mapper,
            )  # fmt: skip

        places = places.take(of_record)
        places = places._replace(on_other_strand=places.on_other_strand ^ distinct.is_reversed)
        assignments = tables.placed_table(family_map, records.ids, places)
        if given:
            assignments["given_label"] = given
        assignments["stability"] = stabilities[CLUSTER, of_record].round(3)
        assignments["family"], _, assignments["subfamily"] = levels[:, of_record]
        return cls(
            records=records,
            distinct=distinct,
            family_map=family_map,
            assignments=assignments,
            neurons=tables.neuron_table(family_map, assignments),
            levels=tables.level_table(assignments, stabilities[:, of_record]),
            tree=atlas.newick(numbers[CLUSTER], cluster_names(numbers[CLUSTER].max() + 1)),
            alignments=alignments,
        )

    def files(self) -> dict[str, str | bytes]:
        """By their names in the results folder."""
        frames = (self.assignments, self.neurons, self.levels)
        contents = [format_map(self.family_map), *(format_delimited(one, "\t") for one in frames)]
        files: dict[str, Any] = dict(zip(FILES, [*contents, self.tree], strict=False))
        is_reversed = self.assignments.get("strand", np.zeros(len(self.records))) == "-"
        sequences = on_family_strands(self.records.sequences, is_reversed)
        for number, members in self.assignments.groupby("cluster").indices.items():
            stem = f"cluster_{number}" if number >= 0 else tables.UNCLASSIFIED
            files[f"clusters/{stem}.fa"] = self._fasta(members, (sequences[n] for n in members))
        if self.alignments:
            files |= self._aligned("cluster", "clusters", "families.hmm")
            files |= self._aligned("subfamily", "subfamilies", "subfamilies.hmm")
        return files

    def _aligned(self, level: str, folder: str, profiles_file: str) -> dict[str, str]:
        """The alignments of one level's groups, and the file of their profiles."""
        files, profiles = {}, []
        names = self.levels[self.levels["level"] == "subfamily"]["name"].tolist()
        for number, records in enumerate(memberships(self.assignments[level].to_numpy())):
            members, rows = np.unique(self.distinct.of_record[list(records)], return_inverse=True)
            alignment, stem = self.alignments[tuple(members.tolist())], f"{level}_{number}"
            name = names[number] if level == "subfamily" else stem
            description = f"{len(records)} sequences"
            if "given_label" in self.assignments:
                description += (
                    f": {tables.commonest(self.assignments['given_label'].take(records))}"
                )
            profiles.append(alignment.profile_named(name, accession=stem, description=description))
            path = f"{folder}/{stem}.afa" if name == stem else f"{folder}/{stem}_{name}.afa"
            if any(alignment.rows):
                files[path] = self._fasta(records, (alignment.rows[row] for row in rows))
        return files | {profiles_file: "".join(profiles)}

    def _fasta(self, records: Iterable[int], texts: Iterable[str]) -> str:
        pairs = zip(records, texts, strict=True)
        return "".join(f">{self.records.ids[record]}\n{text}\n" for record, text in pairs if text)


def _numbered_by_size(of_group: Indices, groups: Indices) -> Indices:
    """Renumber the sets that groups combine into, by how many records are in the ``groups``."""
    sets, numbers = of_group[groups[groups >= 0]], np.zeros(of_group.max() + 1, np.int64)
    numbers[sets] = by_size(sets)
    return numbers[of_group]


def _stability(levels: Indices, level: int, groups: Indices, resamples: Indices) -> Floats:
    """A sequence that was placed afterwards has the mean of its group."""
    known = pd.Series(stability(levels[level, : resamples.shape[-1]], resamples, level))
    known = known.reindex(range(len(groups)))
    return known.fillna(known.groupby(groups).transform("mean")).to_numpy()
