"""The cells of ``somsweep cluster`` that come before and after its sweep of maps.

Each reads its job from a file that `pack` made. The sequences are distinct, and in random order.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import msgpack
import numpy as np

from somcore.families.clusters.alignments import align_groups
from somcore.families.clusters.consensus import consensus_map, size_for
from somcore.families.clusters.grouping import FAMILY, SUBFAMILY, families_of, group, memberships
from somcore.families.clusters.similarity import needs_maps
from somcore.families.encoded import Encoded
from somcore.families.family_map import cluster_names
from somcore.families.map_file import format_map
from somcore.families.patterns import Patterns
from somcore.families.search import Hits, WordIndex
from somcore.sequences import reverse_complement
from somcore.threads import threaded
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.protocol import method


@method(version=2)
def cluster_search(dataset: Any) -> dict[str, Any]:
    """Search the sequences against each other, and say whether that leaves work for maps."""
    job = unpack(dataset.file.read_bytes())
    sequences = Encoded.of(job.sequences[: job.searched], job.letters, job.both_strands)
    with threaded(None) as mapper:
        hits = WordIndex(sequences, sequences.composition()).search_itself(mapper)
    families = families_of(hits, job.copies[: job.searched])
    found_nothing = not len(hits.queries) and job.copies.max() == 1
    return {
        "hits": pack(hits=hits),
        "needs_maps": found_nothing or needs_maps(sequences, hits, families),
    }


@method(version=3)
def cluster_consensus(dataset: Any) -> dict[str, Any]:
    """Group the sequences, train the map that is saved, place all on it, and align the groups.

    Labels and a wish for some number of clusters come later, so that changing them costs little.
    """
    job = unpack(dataset.file.read_bytes())
    runs = [Patterns(**np.load(io.BytesIO(file))) for file in job.runs]
    hits = Hits(*job.hits).among(np.arange(job.grouped))
    estimator = ESTIMATORS[job.method](**job.settings)
    grouping = group(hits, runs, job.copies[: job.grouped], seed=estimator.seed)
    needed = grouping.levels[SUBFAMILY].max() + 1
    if job.may_grow and needed > len(estimator.lattice_):
        estimator = replace(estimator, map_size=size_for(needed))
    with threaded(None) as mapper:
        family_map, atlas, places = consensus_map(
            job.sequences, grouping, letters=job.letters, hits=hits, runs=runs,
            estimator=estimator, strand_votes=job.strand_votes, mapper=mapper,
        )  # fmt: skip
        levels = np.where(places.belongs, atlas.levels[1:, places.clusters], -1)
        groups = [members for level in levels for members in memberships(level) if members]
        alignments = align_groups(
            on_family_strands(job.sequences, places.on_other_strand), groups if job.align else [],
            letters=job.letters, hits=Hits(*job.hits), mapper=mapper,
        )  # fmt: skip
    results = pack(
        family_map=format_map(replace(family_map, names=cluster_names(len(atlas.distances)))),
        atlas=atlas,
        places=places,
        members=np.flatnonzero(grouping.levels[FAMILY] >= 0),
        resamples=grouping.resamples,
        alignments=list(alignments.items()),
    )
    return {"neurons": len(family_map.neurons), "results": results}


def on_family_strands(sequences: Sequence[str], on_other_strand: Any) -> list[str]:
    pairs = zip(sequences, on_other_strand, strict=True)
    return [reverse_complement(text) if is_reversed else text for text, is_reversed in pairs]


def pack(**values: Any) -> bytes:
    """Plain data and arrays. The same values give the same bytes, so they can identify a cell."""

    def pack_array(array: Any) -> msgpack.ExtType:
        np.save(file := io.BytesIO(), array, allow_pickle=False)
        return msgpack.ExtType(0, file.getvalue())

    return msgpack.packb(values, default=pack_array)


def unpack(content: bytes) -> SimpleNamespace:
    """Undo `pack`. Lists and named tuples come back as plain tuples."""

    def unpack_array(code: int, data: bytes) -> Any:
        return np.load(io.BytesIO(data))

    return SimpleNamespace(**msgpack.unpackb(content, use_list=False, ext_hook=unpack_array))
