"""The cells of ``somsweep cluster`` that come before and after its sweep of maps.

Each reads a file that `pack` made. Its sequences are distinct, and in random order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from somcore.families.clusters.alignments import Alignment, align_groups
from somcore.families.clusters.consensus import consensus_map, size_for
from somcore.families.clusters.grouping import FAMILY, SUBFAMILY, families_of, group, memberships
from somcore.families.clusters.similarity import needs_maps
from somcore.families.encoded import Encoded
from somcore.families.family_map import cluster_names
from somcore.families.map_file import format_map
from somcore.families.patterns import Patterns
from somcore.families.search import Hits, WordIndex
from somcore.sequences import reverse_complement
from somcore.settings import map_shape
from somcore.threads import threaded
from somsweep.methods.families.exchange import fields_of, pack, unpack
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.protocol import method


@method(version=1)
def cluster_search(dataset: Any) -> dict[str, Any]:
    """Search the sequences against each other, and say whether that leaves work for maps."""
    arrays, job = unpack(dataset.file.read_bytes())
    sequences, copies = (
        Encoded.of(job["sequences"], job["letters"], job["both_strands"]),
        arrays["copies"],
    )
    with threaded(None) as mapper:
        hits = WordIndex(sequences, sequences.composition()).search_itself(mapper)
    families = families_of(hits, copies)
    found_nothing = not len(hits.queries) and copies.max() == 1
    return {
        "hits": pack(hits._asdict()),
        "needs_maps": found_nothing or needs_maps(sequences, hits, families),
    }


@method(version=2)
def cluster_consensus(dataset: Any) -> dict[str, Any]:
    """Group the sequences, train the map that is saved, place all on it, and align the groups.

    Labels and a wish for some number of clusters come later, so that changing them costs little.
    """
    arrays, job = unpack(dataset.file.read_bytes())
    sequences, letters, all_hits = job["sequences"], job["letters"], fields_of(Hits, arrays)
    runs = [_patterns(arrays[f"run_{number}"].tobytes()) for number in range(job["runs"])]
    hits, estimator = (
        all_hits.among(np.arange(job["grouped"])),
        ESTIMATORS[job["method"]](**job["settings"]),
    )
    grouping = group(hits, runs, arrays["copies"][: job["grouped"]], seed=estimator.seed)
    if job["may_grow"] and (needed := grouping.levels[SUBFAMILY].max() + 1) > np.prod(
        map_shape(estimator.map_size)
    ):
        estimator = replace(estimator, map_size=size_for(needed))
    with threaded(None) as mapper:
        family_map, atlas, places, belongs, votes = consensus_map(
            sequences, grouping, letters=letters, hits=hits, runs=runs, estimator=estimator,
            strand_votes=arrays["strand_votes"], mapper=mapper,
        )  # fmt: skip
        alignments: Mapping[tuple[int, ...], Alignment] = {}
        if job["align"]:
            levels = np.where(belongs > 0, atlas.levels[:, places.clusters], -1)
            groups = [members for level in levels[1:] for members in memberships(level) if members]
            texts = on_family_strands(sequences, places.on_other_strand)
            alignments = align_groups(texts, groups, letters=letters, hits=all_hits, mapper=mapper)
    results = places._asdict() | atlas._asdict() | {
        "belongs": belongs,
        "voters": votes.neurons,
        "vote_scores": votes.scores,
        "members": np.flatnonzero(grouping.levels[FAMILY] >= 0),
        "resamples": grouping.resamples,
    }  # fmt: skip
    return {
        "neurons": len(family_map.neurons),
        "map": format_map(replace(family_map, names=cluster_names(len(atlas.distances)))),
        "results": pack(results, alignments=list(alignments.items())),
    }


def on_family_strands(sequences: Sequence[str], on_other_strand: Any) -> list[str]:
    pairs = zip(sequences, on_other_strand, strict=True)
    return [reverse_complement(text) if is_reversed else text for text, is_reversed in pairs]


def _patterns(content: bytes) -> Patterns:
    """From the file ``patterns`` of a cell of the sweep."""
    arrays, _ = unpack(content)
    return fields_of(Patterns, arrays)
