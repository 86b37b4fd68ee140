"""``somsweep cluster``: find the families of some sequences, and save a map of them."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt
from threadpoolctl import threadpool_limits

from somcore.errors import InputError, suggest
from somcore.families.clusters.alignments import ALPHABETS, LONGEST_ALIGNED, missing_libraries
from somcore.families.clusters.consensus import size_for
from somcore.families.maps import MOST_GROUPED, MapOfHMMs
from somcore.families.profile.profiles import LONGEST
from somcore.families.profile.training_set import affordable_sample
from somcore.families.profile_map import CompositeHMM
from somcore.families.search import Hits
from somcore.formats.labels import read_labels
from somcore.formats.records import SequenceSource
from somcore.formats.text import Source
from somcore.sequences import Sequences, read_fasta, write_fasta
from somcore.settings import MapSize, check_setting
from somcore.threads import threaded
from somsweep.engine.cell_record import CellRecord, show
from somsweep.engine.janitor import scratch_folder
from somsweep.methods.families.consensus import pack, unpack
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.outputs import check_outputs, write_outputs
from somsweep.workflows.cluster.distinct import Distinct
from somsweep.workflows.cluster.page import family_page
from somsweep.workflows.cluster.result import FILES, GROUP_FILES, Clustering
from somsweep.workflows.cluster.runs import SweptMaps, neurons_of, run_whole

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

# From so many sequences on. The larger maps fill whole vectors of sixteen profiles.
_SIZES_FROM = {
    5000: ["6x8", "8x12"],
    150: ["4x8", "6x8"],
    50: ["3x4", "4x6"],
    16: ["2x4", "3x4"],
    6: ["2x2", "2x3"],
    0: ["1x2"],
}
# Several brief maps find more together than one long one does in the same time.
_BRIEF_TRAINING = {"landmarks": 128, "restarts": 1, "epochs": 1}
_LETTERS_FOR_WORKERS = 50_000  # With fewer, the sweep is over before workers would have paid off.


def cluster(
    fasta: SequenceSource,
    out: str | PathLike[str],
    *,
    labels: Source | Mapping[str, Any] | None = None,
    map_size: str | Sequence[str] | None = None,
    method: str | None = None,
    n_clusters: int | None = None,
    seed: int = 0,
    seeds: int | None = None,
    alphabet: str = "auto",
    strand: Literal["both", "given"] = "both",
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Sort unaligned sequences into families, and save a map on which to `classify` others.

    Parameters
    ----------
    fasta
        DNA, RNA or protein: a file, or in memory as texts, records or a mapping from ids.
    out
        The folder to write to. Run again with the same one, it computes only what is missing.
    labels
        A table or a mapping of ids and classes. They are examples for `classify`, name the
        subfamilies, and change no cluster.
    map_size
        One or several, such as ``"6x8"``. By default, as large as the families need.
        With this, ``method``, ``seeds`` or ``settings``, maps are swept even for clear families.
    method
        ``sohmmm_profile``, ``composite_hmm`` or ``sohmmm``. By default, by the sequences' lengths.
    n_clusters
        How many clusters to make. By default, as many as hold across resamples.
    seed
        The first seed.
    seeds
        Runs at each size: by default 2, or 3 if ``map_size`` is given.
    alphabet
        ``dna``, ``rna``, ``protein`` or ``any``, if it is not evident.
    strand
        Whether DNA is read on ``"both"`` strands, or only on the ``"given"`` one.
    settings
        Of the method, such as ``{"epochs": 5}``.
    client, workers, cluster, scheduler
        Where all training runs, as in `run`.
    progress
        Whether to show it.

    Returns
    -------
    pandas.DataFrame
        The rows of ``assignments.tsv``, one for each sequence.

    Examples
    --------
    >>> import somsweep
    >>> proteins = ["MKVLAAGIVGLCAHEW", "PDNRYQTSFDNPRYQW"] * 3
    >>> somsweep.cluster(proteins, "out")["cluster"].tolist()
    [0, 1, 0, 1, 0, 1]
    """
    start, out = time.monotonic(), Path(out).expanduser()
    n_clusters = check_setting("n_clusters", n_clusters, PositiveInt | None)
    seeds = check_setting("seeds", seeds, Annotated[int, Field(ge=1, le=1000)] | None)
    workers = check_setting("workers", workers, NonNegativeInt | None)
    check_outputs(out, [*FILES, "report.html", *_group_files(out)])
    records = read_fasta(fasta, alphabet=alphabet)
    if len(records) < 2:
        raise InputError(f"{records.source}: a map needs two sequences or more")
    given = None
    if labels is not None:
        quirks = {"skipped": records.skipped, "repeated": records.repeated}
        given = read_labels(labels, records.ids, copies=records.copies, **quirks)
    maps_asked = any((map_size, method, seeds, settings))
    method, distinct = _method(method, records), Distinct.of(records, strand=strand)
    sizes = _sizes(map_size, len(distinct.sequences))
    estimator = _estimator(method, settings or {}, size=sizes[-1], seed=seed, strand=strand)
    where = {"client": client, "workers": workers, "cluster": cluster, "scheduler": scheduler}

    # On matrices this small, BLAS's threads only spin, so they get one here as on a worker.
    with scratch_folder() as scratch, threadpool_limits(1):
        steps = _Steps(records, distinct, method, estimator, out, scratch, where, progress)
        hits, needs_maps = steps.search()
        runs, size, reason, may_grow = None, sizes[-1], "", map_size is None
        if (maps_asked or needs_maps) and len(distinct.sequences) > 1:
            repeats = range(seed, seed + (seeds or (2 if may_grow else 3)))
            runs = steps.sweep(sizes, repeats, may_grow=may_grow)
            size, reason = (runs.table.index[-1][0], "") if may_grow else runs.recommended()
        # A map with enough neurons is the same whatever number of clusters is asked for.
        made = steps.consensus(hits, runs, size=size, may_grow=may_grow)
        if may_grow and n_clusters and n_clusters > made.results["neurons"]:
            size = size_for(min(n_clusters, len(distinct.sequences)))
            made = steps.consensus(hits, runs, size=size, may_grow=True)
        with threaded(workers or None) as mapper:
            result = Clustering.of(
                records, distinct, made.files["results"].read(), hits=hits, given=given,
                n_clusters=n_clusters, mapper=mapper,
            )  # fmt: skip
    _warn_of_doubts(result, n_clusters)
    write_outputs(out, files := result.files())
    for stale in {*FILES, *_group_files(out)} - set(files):
        check_outputs(out, [stale])
        (out / stale).unlink(missing_ok=True)
    page = family_page(result, out, method=method, runs=runs and runs.table, size_reason=reason)
    report = page.write(out / "report.html")
    logger.info("Done in %.0f s; see %s", time.monotonic() - start, report)
    return result.assignments


@dataclass(frozen=True)
class _Steps:
    """The steps of one job that the engine runs, each in a results folder of its own."""

    records: Sequences
    distinct: Distinct
    method: str
    estimator: MapOfHMMs
    out: Path
    scratch: Path
    where: Mapping[str, Any]
    progress: bool

    def search(self) -> tuple[Hits, bool]:
        """The sequences' hits on each other, and whether those leave work for maps."""
        if not isinstance(self.estimator, CompositeHMM):
            return Hits.none(), True
        searched = self.distinct.searched
        logger.info("Searching %s distinct sequences for relatives.", f"{searched:,}")
        cell = self._run_one("search", searched=searched)
        return Hits(*unpack(cell.files["hits"].read()).hits), cell.results["needs_maps"]

    def sweep(self, sizes: Sequence[str], seeds: Sequence[int], *, may_grow: bool) -> SweptMaps:
        sequences = self.distinct.sequences[: self._sample]
        first_records = np.unique(self.distinct.of_record, return_index=True)[1]
        named = zip((self.records.ids[first] for first in first_records), sequences, strict=False)
        fasta = write_fasta(self.scratch / "in.fa", named)
        spec = {
            "datasets": {"input": {"sequences": str(fasta), "alphabet": self.records.alphabet}},
            "axes": {"algorithm": self.method, "map_size": list(sizes), "seed": list(seeds)},
            "settings": self._settings | {"folds": 1, "track_epochs": False, "keep_patterns": True},
        }
        counts = len(sizes) * len(seeds), self.method, f"{len(sequences):,}"
        logger.info("Training %d maps (%s) on %s sequences.", *counts)
        placement = self._placement(sum(map(len, sequences)) >= _LETTERS_FOR_WORKERS)
        return SweptMaps.sweep(spec, self.out / "sweep", may_grow=may_grow, placement=placement)

    def consensus(
        self, hits: Hits, runs: SweptMaps | None, *, size: str, may_grow: bool
    ) -> CellRecord:
        patterns = runs.patterns if runs else []
        logger.info("Making the map, alignments and profiles of the groups.")
        can_align = isinstance(self.estimator, CompositeHMM) and self.records.letters in ALPHABETS
        if missing := can_align and missing_libraries():
            logger.warning(
                "There will be no alignments or profiles, which need %s. They install with pip on "
                "Linux and macOS; on Windows, use WSL.",
                " and ".join(missing),
            )
        elif can_align and max(map(len, self.records.sequences)) > LONGEST_ALIGNED:
            logger.warning(
                "Alignments leave out sequences of over %s letters.", f"{LONGEST_ALIGNED:,}"
            )
        return self._run_one(
            "consensus",
            hits=hits,
            runs=patterns,
            strand_votes=self.distinct.strand_votes,
            grouped=self._sample if patterns else self.distinct.searched,
            method=self.method,
            settings=self._settings | {"map_size": size, "seed": self.estimator.seed},
            may_grow=may_grow,
            align=can_align and not missing,
        )

    @property
    def _sample(self) -> int:
        """How many sequences the maps of the sweep train on."""
        size, sequences = MOST_GROUPED, self.distinct.sequences
        if isinstance(self.estimator, CompositeHMM):
            size = self.estimator.sample or affordable_sample(np.array(list(map(len, sequences))))
        return min(size, self.distinct.searched)

    @property
    def _settings(self) -> dict[str, Any]:
        """Those that all maps share."""
        settings = self.estimator.get_params() | {"map_size": None, "seed": None, "threads": None}
        if "sample" in settings:
            settings["sample"] = max(self._sample, 2)
        return {name: value for name, value in settings.items() if value is not None}

    def _placement(self, repays_workers: bool) -> dict[str, Any]:
        is_placed = repays_workers or any(value is not None for value in self.where.values())
        return {**(self.where if is_placed else {"workers": 0}), "progress": self.progress}

    def _run_one(self, step: str, **job: Any) -> CellRecord:
        """Run the one cell of a step, which spreads its work over threads."""
        job |= {"sequences": self.distinct.sequences, "copies": self.distinct.copies}
        job |= {"letters": self.records.letters, "both_strands": self.distinct.both_strands}
        (file := self.scratch / step).write_bytes(pack(**job))
        spec = {
            "datasets": {"input": {"file": str(file)}},
            "axes": {"algorithm": f"cluster_{step}"},
            **({"limits": {"cores": self.where["workers"]}} if self.where["workers"] else {}),
        }
        run_whole(spec, self.out / step, self._placement(repays_workers=False))
        return show(self.out / step)


def _group_files(out: Path) -> list[str]:
    """Those of an earlier run, or of the user's, with names that this run may need."""
    paths = chain(out.glob("clusters/*"), out.glob("subfamilies/*"))
    return list(filter(GROUP_FILES.fullmatch, (path.relative_to(out).as_posix() for path in paths)))


def _warn_of_doubts(result: Clustering, n_clusters: int | None) -> None:
    assignments = result.assignments
    placed = assignments[assignments["cluster"] >= 0]
    if n_clusters and (made := placed["cluster"].nunique()) < n_clusters:
        logger.warning("Only %d clusters could be made: each needs a neuron and a sequence.", made)
    if homeless := placed["subfamily"][placed["neuron"] < 0].nunique():
        logger.warning("The map has no neuron for the %s smallest subfamilies.", f"{homeless:,}")
    if (share := (placed["belongs"] == "yes").sum() / max(len(placed), 1)) < 0.5:
        logger.warning(
            "Only %.0f%% of the sequences match their neuron better than chance would, so the "
            "clusters may not be families. See their stability.",
            100 * share,
        )


def _method(asked: str | None, records: Sequences) -> str:
    if asked is None:
        is_long = np.median([len(sequence) for sequence in records.sequences]) > LONGEST
        return "sohmmm" if is_long else "sohmmm_profile"
    if asked not in ESTIMATORS:
        raise InputError(f"no method {asked!r}; {suggest(asked, ESTIMATORS)}")
    return asked


def _sizes(asked: str | Sequence[str] | None, sequences: int) -> list[str]:
    """Each size once, the smallest first."""
    if asked is None:
        return next(list(sizes) for least, sizes in _SIZES_FROM.items() if sequences >= least)
    is_pair = isinstance(asked, tuple) and all(isinstance(side, int) for side in asked)
    listed = [asked] if is_pair or not isinstance(asked, list | tuple) else asked
    written = [item.split(",") if isinstance(item, str) else [item] for item in listed]
    sizes = {check_setting("map_size", size, MapSize) for size in chain(*written)}
    if not sizes:
        raise InputError("map_size lists no size")
    return sorted(sizes, key=lambda size: (neurons_of(size), size))


def _estimator(
    method: str, settings: Mapping[str, Any], *, size: str, seed: int, strand: Any
) -> MapOfHMMs:
    """With its settings checked."""
    if options := sorted({"map_size", "seed", "strand", "threads"} & set(settings)):
        raise InputError(f"{options[0]} is no setting of the method; it has an option of its own")
    estimator = ESTIMATORS[method](map_size=size, seed=seed, strand=strand)
    brief = _BRIEF_TRAINING if hasattr(estimator, "landmarks") else {}
    estimator.set_params(**{**brief, **settings}).check()
    return estimator
