"""The last cell of ``somsweep cluster``: the map that is saved, and all that is read from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from somcore.families.clusters.alignments import align_cluster
from somcore.families.clusters.consensus import Consensus, consensus
from somcore.families.clusters.grouping import Run, newick
from somcore.families.family_map import cluster_names
from somcore.families.map_file import format_map
from somcore.families.patterns import Patterns
from somcore.families.profile import hmmer
from somcore.sequences import reverse_complement
from somcore.threads import threaded
from somsweep.methods.families.exchange import pack, unpack
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.protocol import method


@method("bundle", version=1)
def cluster_consensus(dataset: bytes) -> dict[str, Any]:
    """The bundle has the sequences, their labels, the settings, and each run's ``patterns``."""
    arrays, job = unpack(dataset)
    runs = [unpack_run(arrays[f"run_{number}"].tobytes()) for number in range(len(arrays) - 1)]
    with threaded(None) as mapper:
        found = consensus(
            ESTIMATORS[job["method"]](**job["settings"]), job["sequences"], job["letters"],
            arrays["sampled"], runs, job["labels"], job["n_clusters"], job["may_grow"], mapper,
        )  # fmt: skip
    rows, profiles = _alignments(found, job["sequences"])
    results = pack(
        found.places._asdict() | found.levels._asdict() | {"belongs": found.belongs},
        lead=found.grouping.lead,
        tree=newick(found.grouping, cluster_names(found.grouping.clusters.max() + 1)),
        aligned=rows,
        profiles=profiles,
    )
    return {"map": format_map(found.family_map), "results": results}


def unpack_run(content: bytes) -> Run:
    """From the file ``patterns`` of a cell of the sweep."""
    arrays, facts = unpack(content)
    groups = [arrays.pop(level) for level in Run._fields[1:]]
    return Run(Patterns(**arrays, shows_homology=facts["shows_homology"]), *groups)


def _alignments(found: Consensus, sequences: Sequence[str]) -> tuple[list[str] | None, str | None]:
    """Each sequence's row in its cluster's alignment, and the clusters' profiles for HMMER."""
    family_map, places, clusters = found.family_map, found.places, found.levels.clusters
    models = family_map.neurons
    if models.kind != "profile":
        return None, None
    rows, records = [""] * len(sequences), []
    for number, name in enumerate(cluster_names(clusters.max() + 1)):
        members = np.flatnonzero(clusters == number)
        texts = [
            reverse_complement(sequences[item]) if places.on_other_strand[item] else sequences[item]
            for item in members.tolist()
        ]
        profile, aligned, supplements = align_cluster(family_map, texts, places.neurons[members])
        for item, row in zip(members, aligned, strict=True):
            rows[item] = row
        if models.letters in hmmer.ALPHABETS:
            named = {name: profile} | {f"{name}.{n}": part for n, part in supplements.items()}
            records += [
                hmmer.format_hmm(*part, models.letters, models.background) for part in named.items()
            ]
    return rows, "".join(records) or None
