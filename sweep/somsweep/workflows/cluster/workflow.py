"""``somsweep cluster``: train a map on a FASTA file, and save it with its tables and report."""

import logging
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from rich import progress as progress_bars
from rich.console import Console

from somcore.errors import InputError, suggest
from somcore.families import measures
from somcore.families.family_map import FamilyMap
from somcore.families.map_file import format_map
from somcore.families.maps import MapOfHMMs, Sample, Step
from somcore.families.profile.profiles import LONGEST
from somcore.formats.labels import read_labels
from somcore.formats.text import Source
from somcore.sequences import Sequences, read_fasta, write_fasta
from somcore.settings import MapSize, check_setting, map_shape
from somsweep.engine.errors import Stopped
from somsweep.engine.progress import can_draw_bar
from somsweep.methods.families.sohmmm import ESTIMATORS
from somsweep.outputs import check_outputs, write_outputs
from somsweep.render.table_formats import format_delimited
from somsweep.workflows.classify import MAP_FILE
from somsweep.workflows.cluster import page as family_report
from somsweep.workflows.cluster import tables as family_tables
from somsweep.workflows.cluster.map_sizes import SizeSweep

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

_SIZE_FROM = {5000: "8x12", 150: "6x8", 50: "4x6", 16: "3x4", 6: "2x3", 0: "1x2"}
_FOLDS = 5
_FILES = (MAP_FILE, "assignments.tsv", "neurons.tsv")
_SECONDS_BETWEEN_LINES = 3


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
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Train a map, write it to the folder ``out``, and return the rows of ``assignments.tsv``.

    Parameters
    ----------
    labels
        A table of ids and classes. They name the neurons, and training never sees them.
    map_size
        Several are swept, and the recommended one is saved. By default, by the number of sequences.
    method
        ``sohmmm_profile``, ``composite_hmm`` or ``sohmmm``. By default, by the sequences' lengths.
    n_clusters
        How many groups of neurons to make. By default, as many as stand out.
    seeds
        Runs at each size, which give each sequence's ``stability``: by default 3 for several sizes.
    settings
        Of the method, such as ``{"epochs": 5}``.
    client, workers, cluster, scheduler
        Where those runs go, as in `run`. ``workers`` also limits the threads of the final training.
    """
    start, out = time.monotonic(), Path(out).expanduser()
    n_clusters = check_setting("n_clusters", n_clusters, PositiveInt | None)
    seeds = check_setting("seeds", seeds, Annotated[int, Field(ge=1, le=1000)] | None)
    check_outputs(out, [*_FILES, "report.html"])
    records = read_fasta(fasta, alphabet=alphabet)
    if len(records) < 2:
        raise InputError(f"{records.source}: a map needs two sequences or more")
    given = None
    if labels is not None:
        given = read_labels(
            labels,
            records.ids,
            skipped=records.skipped,
            repeated=records.repeated,
            copies=records.copies,
        )
    method, sizes = _method(method, records), _sizes(map_size, len(records))
    threads = None if workers is None else max(workers, 1)
    estimator = _estimator(method, settings or {}, sizes, seed, threads)

    sweep = None
    if len(sizes) > 1 or seeds:
        axes = {"algorithm": method, "map_size": sizes, "seed": [*range(seed, seed + (seeds or 3))]}
        fixed = {name: getattr(estimator, name) for name in settings or {}}
        fixed |= {"n_clusters": n_clusters} if n_clusters else {}
        where = {"client": client, "workers": workers, "cluster": cluster, "scheduler": scheduler}
        sweep = _sweep(records, axes, fixed, out / "sweep", progress=progress, **where)
        estimator.map_size = sweep.recommended
        logger.info("Recommended map size: %s. %s", sweep.recommended, sweep.reason)

    logger.info(
        "Training a %s map (%s) on %s sequences.", estimator.map_size, method, f"{len(records):,}"
    )
    _fit(estimator, records, progress)
    family_map = FamilyMap.of(estimator, n_clusters)
    if n_clusters and (made := family_map.clusters.max() + 1) < n_clusters:
        logger.warning("There are only %d clusters, one for each neuron that is in use.", made)
    places = family_map.place(records.sequences, threads)
    if given:
        family_map = family_map.labelled(places, given)
    assignments = family_tables.placed_table(family_map, records.ids, places)
    _admit_doubts(assignments, estimator.sample_)
    if given:
        assignments["given_label"] = given
    if sweep:
        stability = measures.stability(assignments["cluster"].to_numpy(), sweep.clusters)
        assignments["stability"] = stability.round(3)
    neurons = family_tables.neuron_table(family_map, assignments)
    page = family_report.family_page(records, method, family_map, assignments, neurons, sweep)

    tables = (format_delimited(table, "\t").encode() for table in (assignments, neurons))
    write_outputs(out, dict(zip(_FILES, (format_map(family_map), *tables), strict=True)))
    report = page.write(out / "report.html")
    logger.info("Done in %.0f s; see %s", time.monotonic() - start, report)
    return assignments


def _fit(estimator: MapOfHMMs, records: Sequences, shown: bool) -> None:
    columns = progress_bars.BarColumn(24), progress_bars.TaskProgressColumn()
    console = Console(stderr=True)
    live = shown and can_draw_bar()
    with progress_bars.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task, last_line = bar.add_task("", total=1), time.monotonic()

        def watch(step: Step) -> None:
            nonlocal last_line
            bar.update(task, completed=step.done)
            if shown and not live and time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
                logger.info("%.0f%% trained", 100 * step.done)
                last_line = time.monotonic()

        estimator.fit(records.sequences, letters=records.letters, watch=watch)


def _admit_doubts(assignments: pd.DataFrame, sample: Sample) -> None:
    """A sequence may score well only because its neuron has learned it by heart."""
    doubted = assignments.index.isin(sample.indices[~sample.significant])
    assignments.loc[doubted & (assignments["belongs"] == "yes"), "belongs"] = "maybe"
    if (share := (assignments["belongs"] == "yes").mean()) < 0.5:
        logger.warning(
            "Only %.0f%% of the sequences match their neuron better than chance would, so the "
            "clusters may not be families. See whether they are stable, with --seeds 3.",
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
        return [next(size for least, size in _SIZE_FROM.items() if sequences >= least)]
    is_pair = isinstance(asked, tuple) and all(isinstance(side, int) for side in asked)
    listed = [asked] if is_pair or not isinstance(asked, list | tuple) else asked
    written = [own.split(",") if isinstance(own, str) else [own] for own in listed]
    sizes = {check_setting("map_size", size, MapSize) for size in chain(*written)}
    if not sizes:
        raise InputError("map_size lists no size")
    return sorted(sizes, key=lambda size: (np.prod(map_shape(size)), size))


def _estimator(
    method: str, settings: Mapping[str, Any], sizes: list[str], seed: int, threads: int | None
) -> MapOfHMMs:
    if own := sorted({"map_size", "seed", "threads"} & set(settings)):
        raise InputError(f"{own[0]} is no setting of the method; it has an option of its own")
    estimator = ESTIMATORS[method](map_size=sizes[-1], seed=seed, threads=threads)
    estimator.set_params(**settings).check()
    return estimator


def _sweep(
    records: Sequences, axes: dict[str, Any], fixed: dict[str, Any], out: Path, **where: Any
) -> SizeSweep:
    """Train at each size and seed on four fifths of the sequences. Labels play no part."""
    from somsweep.engine.driver import is_complete, run

    if len(records) < _FOLDS:
        raise InputError(f"{records.source}: a sweep needs {_FOLDS} sequences or more")
    with tempfile.TemporaryDirectory() as scratch:  # A copy, as the input may have been a pipe.
        named = zip(records.ids, records.sequences, strict=True)
        copy = write_fasta(Path(scratch, "sequences.fa"), named)
        spec = {
            "datasets": {"input": {"sequences": str(copy), "alphabet": records.alphabet}},
            "axes": axes,
            "settings": fixed | {"folds": _FOLDS, "track_epochs": False},
        }
        cube = run(spec, out, fail_fast=True, **where)
    if not is_complete(cube, {}):
        raise Stopped(f"the sweep did not finish; see `somsweep status {out}`")
    return SizeSweep.of(cube)
