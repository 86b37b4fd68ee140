"""``somsweep cluster``: sweep maps over a FASTA file, and save the clusters that they agree on."""

import logging
import time
from collections.abc import Mapping, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from threadpoolctl import threadpool_limits

from somcore.errors import InputError, suggest
from somcore.families.maps import MOST_GROUPED, MapOfHMMs
from somcore.families.profile.corpus import affordable_sample
from somcore.families.profile.profiles import LONGEST
from somcore.formats.labels import read_labels
from somcore.formats.text import Source
from somcore.sequences import Sequences, read_fasta, write_fasta
from somcore.settings import MapSize, check_setting
from somsweep.engine.cell_record import show
from somsweep.engine.janitor import scratch_folder
from somsweep.methods.families.exchange import pack
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.outputs import check_outputs, write_outputs
from somsweep.workflows.cluster.page import family_page
from somsweep.workflows.cluster.result import CLUSTERS_FOLDER, FILES, Clustering
from somsweep.workflows.cluster.runs import Runs, neurons_of, run_whole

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
    fasta: Source,
    out: str | PathLike[str],
    *,
    labels: Source | None = None,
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
    r"""Sort unaligned sequences into families, and save a map on which to `classify` others.

    Parameters
    ----------
    fasta
        DNA, RNA or protein sequences.
    out
        The folder to write to. Run again with the same one, it computes only what is missing.
    labels
        A table of ids and classes. They are examples for `classify`, and change no cluster.
    map_size
        One or several, such as ``"6x8"``. By default two, which grow if the families need more.
    method
        ``sohmmm_profile``, ``composite_hmm`` or ``sohmmm``. By default, by the sequences' lengths.
    n_clusters
        How many clusters to make. By default, the families or subfamilies that the data have.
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
    >>> import pathlib, somsweep
    >>> proteins = ["MKVLAAGIVGLCAHEW", "PDNRYQTSFDNPRYQW"] * 3
    >>> text = "".join(f">p{n}\n{protein}\n" for n, protein in enumerate(proteins))
    >>> _ = pathlib.Path("in.fa").write_text(text)
    >>> somsweep.cluster("in.fa", "out")["cluster"].tolist()
    [0, 1, 0, 1, 0, 1]
    """
    start, out = time.monotonic(), Path(out).expanduser()
    n_clusters = check_setting("n_clusters", n_clusters, PositiveInt | None)
    seeds = check_setting("seeds", seeds, Annotated[int, Field(ge=1, le=1000)] | None)
    check_outputs(out, [*FILES, "report.html", *_cluster_files(out)])
    records = read_fasta(fasta, alphabet=alphabet)
    if len(records) < 2:
        raise InputError(f"{records.source}: a map needs two sequences or more")
    given = None
    if labels is not None:
        quirks = {"skipped": records.skipped, "repeated": records.repeated}
        given = read_labels(labels, records.ids, copies=records.copies, **quirks)
    method, sizes = _method(method, records), _sizes(map_size, len(records))
    estimator = _estimator(method, settings or {}, sizes[-1], seed, strand)
    sampled = _sample(records, estimator)
    fixed = {
        name: value
        for name, value in estimator.get_params().items()
        if name not in ("map_size", "seed", "threads") and value is not None
    }
    where = {"client": client, "workers": workers, "cluster": cluster, "scheduler": scheduler}
    is_placed = any(value is not None for value in where.values())
    is_small = sum(map(len, records.sequences)) < _LETTERS_FOR_WORKERS
    where["progress"], here = progress, {"workers": 0, "progress": progress}

    # The input is copied, as it may have been a pipe. On matrices this small, BLAS's threads only
    # spin, so cells that run here get one, as they do on a worker.
    with scratch_folder() as scratch, threadpool_limits(1):
        named = ((records.ids[item], records.sequences[item]) for item in sampled)
        entry = {
            "sequences": str(write_fasta(scratch / "in.fa", named)),
            "alphabet": records.alphabet,
        }
        repeats = list(range(seed, seed + (seeds or (2 if map_size is None else 3))))
        spec: dict[str, Any] = {
            "datasets": {"input": entry},
            "axes": {"algorithm": method, "map_size": sizes, "seed": repeats},
            "settings": fixed | {"folds": 1, "track_epochs": False, "keep_patterns": True},
        }
        spec["settings"] |= {"n_clusters": n_clusters} if n_clusters else {}
        logger.info(
            "Training %d maps (%s) on %s sequences.",
            *(len(sizes) * len(repeats), method, f"{len(sampled):,}"),
        )
        placement = here if is_small and not is_placed else where
        runs = Runs.sweep(spec, out / "sweep", map_size is None, placement)

        size, reason = (sizes[-1], "") if map_size is None else runs.recommended()
        logger.info("Training the map of the clusters that they agree on.")
        patterns = {
            f"run_{n}": np.frombuffer(pattern, np.uint8) for n, pattern in enumerate(runs.patterns)
        }
        bundle = pack(
            patterns | {"sampled": sampled},
            sequences=records.sequences,
            letters=records.letters,
            labels=given or [None] * len(records),
            method=method,
            settings=fixed | {"map_size": size, "seed": seed},
            n_clusters=n_clusters,
            may_grow=map_size is None,
        )
        (scratch / "bundle.npz").write_bytes(bundle)
        spec = {
            "datasets": {"input": {"bundle": str(scratch / "bundle.npz")}},
            "axes": {"algorithm": "cluster_consensus"},
            **({"limits": {"cores": workers}} if workers else {}),
        }
        run_whole(spec, out / "consensus", where if is_placed else here)

    made = show(out / "consensus").files
    result = Clustering.of(
        records, given, method, runs.table, reason, made["map"].read(), made["results"].read()
    )
    _warn_of_doubts(result, n_clusters)
    files = result.files()
    write_outputs(out, files)
    for stale in {*FILES, *_cluster_files(out)} - set(files):
        check_outputs(out, [stale])
        (out / stale).unlink(missing_ok=True)
    report = family_page(result).write(out / "report.html")
    logger.info("Done in %.0f s; see %s", time.monotonic() - start, report)
    return result.assignments


def _cluster_files(out: Path) -> list[str]:
    """Those of an earlier run, or of the user's, with names that this run may need."""
    patterns = ("cluster_*.fa", "cluster_*.afa", "unclassified.fa")
    found = chain.from_iterable(map((out / CLUSTERS_FOLDER).glob, patterns))
    clashing = (
        file
        for file in found
        if file.stem.removeprefix("cluster_").isdigit() or file.stem[0] == "u"
    )
    return [f"{CLUSTERS_FOLDER}/{path.name}" for path in clashing]


def _warn_of_doubts(result: Clustering, n_clusters: int | None) -> None:
    assignments, lattice = result.assignments, result.family_map.lattice
    made = assignments["cluster"].max() + 1
    if made == len(lattice) and made != n_clusters:
        logger.warning(
            "Each neuron of the %dx%d map is a cluster, so a larger map may find more.",
            *(lattice.rows, lattice.columns),
        )
    elif n_clusters and made < n_clusters:
        logger.warning("Only %d clusters could be made.", made)
    if (share := (assignments["belongs"] == "yes").mean()) < 0.5:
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
    method: str, settings: Mapping[str, Any], size: str, seed: int, strand: Any
) -> MapOfHMMs:
    """With its settings checked."""
    if options := sorted({"map_size", "seed", "strand", "threads"} & set(settings)):
        raise InputError(f"{options[0]} is no setting of the method; it has an option of its own")
    estimator = ESTIMATORS[method](map_size=size, seed=seed, strand=strand)
    brief = _BRIEF_TRAINING if hasattr(estimator, "landmarks") else {}
    estimator.set_params(**{**brief, **settings}).check()
    return estimator


def _sample(records: Sequences, estimator: MapOfHMMs) -> np.ndarray:
    """The sequences that every map of the sweep trains on."""
    size = MOST_GROUPED
    if hasattr(estimator, "sample"):
        lengths = np.array([len(sequence) for sequence in records.sequences])
        size = estimator.sample = min(estimator.sample or affordable_sample(lengths), len(records))
    return np.sort(np.random.default_rng(estimator.seed).permutation(len(records))[:size])
