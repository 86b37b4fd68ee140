"""From sequences, peaks or genes to their motifs, and to the files that report them."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from somcore.errors import InputError
from somcore.formats.text import Source
from somcore.motifs.discovery.discover import Discover
from somcore.motifs.discovery.reporting import Discovered
from somcore.motifs.files import Motif
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somsweep.outputs import check_outputs, write_outputs
from somsweep.workflows.discover.page import discovery_page
from somsweep.workflows.discover.result import Discovery
from somsweep.workflows.inputs import Inputs, Names, Reader
from somsweep.workflows.known import KNOWN, compare_known
from somsweep.workflows.set_page import REPORT, write_page

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from somsweep.engine.selection import Selection
    from somsweep.workflows.discover.finished_sweep import SweepCells
    from somsweep.workflows.many_sets import SetDiscovery

logger = logging.getLogger(__name__)

OUTPUTS = ("motifs.meme", "motifs.tsv", "sites.bed", "sites.tsv", "set_aside.tsv")


def discover(
    sequences: Any,
    out: Source | None = None,
    *,
    control: Any = None,
    sets: Names | None = None,
    column: str | None = None,
    genome: Source | None = None,
    annotation: Source | None = None,
    window: int | None = None,
    strongest: int | None = None,
    both_strands: bool | None = None,
    mask_lower_case: bool = False,
    prior: MotifSource | None = None,
    known: MotifSource | None = None,
    sweep: "Source | xr.Dataset | None" = None,
    sel: "Selection | None" = None,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: Source | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> "Discovery | SetDiscovery":
    """Find the motifs in some sequences, and write them with a report into ``out``, if given.

    Parameters
    ----------
    sequences : path, mapping or list
        A FASTA file, a mapping of ids to sequences, or a list of strings or ``SeqRecord``. With a
        ``genome``, a file of peaks; with an ``annotation``, genes' names or a file of them. For
        several sets, a list of files or a mapping of each set's name to any of these.
    out : path, optional
        The folder for the results. Without one, nothing is kept on disk.
    control : path, mapping or list, optional
        Sequences, peaks or genes that lack the motif, in the same forms.
    sets, column, genome, annotation, window, strongest : optional
        As for `enrich`.
    both_strands : bool, optional
        By default both, unless the sequences are written with U.
    mask_lower_case : bool
        Put no site on lower-case letters.
    prior, known : path, str or list, optional
        Motifs that the search also starts from; and motifs to name the results by, whose own
        enrichment is counted too. A file, ``"jaspar"``, or ``Bio.motifs`` objects.
    sweep : path or xarray.Dataset, optional
        A finished motif sweep of the same sequences. The search also starts from its candidates,
        and a motif's support is the share of its cells that found it.
    sel : dict, optional
        Use only these labels of ``sweep``.
    client, workers, cluster, scheduler, progress : optional
        As for `run`, where each of several sets is a cell. One set is searched in this process.
    **settings
        ``min_width``, ``max_width``, ``motifs``, ``effort`` and ``seed``, as `Discover` takes them.

    Returns
    -------
    Discovery or SetDiscovery
        The motifs with their sites and p-values; or, for several sets, their shares in each.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> found = somsweep.discover(planted.sequences)
    >>> best = found.table.iloc[0]
    >>> print(best["motif"], best["significant"], best["input_share"] > 0.7)
    motif_1 True True
    """
    search = Discover().set_params(**settings)
    if prior is not None:
        search.priors = tuple(motif.matrix.tolist() for motif in load_motifs(prior))
    search.check()
    if sweep is None and sel:
        raise InputError("sel chooses among the cells of a finished sweep; name that sweep too")
    if out is not None:
        check_outputs(Path(out), [*OUTPUTS, REPORT, *[KNOWN] * (known is not None)])
    known_motifs = None if known is None else load_motifs(known)
    finished = None
    if sweep is not None:
        from somsweep.workflows.discover.finished_sweep import FinishedSweep

        finished = FinishedSweep(sweep, sel)

    reading: dict[str, Any] = {"genome": genome, "annotation": annotation, "column": column}
    reading |= {"window": window, "strongest": strongest, "mask_lower_case": mask_lower_case}
    stranded = finished.was_stranded() if finished else both_strands is False
    inputs = Reader(stranded=stranded, **reading).read(sequences, control, sets=sets)
    search.both_strands = not inputs.records.is_rna if both_strands is None else both_strands
    if search.both_strands and any(motif.alphabet == "rna" for motif in known_motifs or ()):
        logger.warning(
            "RNA motifs match only as written, so search one strand to name yours by them."
        )
    given = {"sequences": sequences, "control": control, "sets": sets, "known": known} | reading
    given |= search.get_params() | {"priors": prior, "sweep": sweep}

    result: Discovery | SetDiscovery
    if inputs.sets:
        from somsweep.workflows.many_sets import discover_sets

        if finished:
            raise InputError("a finished sweep can be used for one set only")
        placement = {"client": client, "workers": workers, "cluster": cluster}
        placement |= {"scheduler": scheduler, "progress": progress}
        result = discover_sets(
            inputs, out, search, known=known_motifs, placement=placement, given=given
        )
    else:
        if client or cluster or scheduler:
            logger.warning("One set is one search of seconds, so it runs in this process.")
        cells = finished.cells(inputs.records, sequences) if finished else None
        result = _discover_one(inputs, search, cells, known_motifs)
        if out is not None:
            write_outputs(Path(out), files := result.files())
            page = discovery_page(result, files, control, Path(out))
            write_page(page, Path(out), "discover", given)
    if out is not None:
        written = {"by_set.tsv", *OUTPUTS[:2]} if inputs.sets else set(OUTPUTS)
        _remove_stale(Path(out), {"by_set.tsv", *OUTPUTS, *[KNOWN] * (known is None)} - written)
    return result


def _discover_one(
    inputs: Inputs, search: Discover, cells: "SweepCells | None", known: list[Motif] | None
) -> Discovery:
    if cells:
        search.priors += tuple(matrix.tolist() for matrix in cells.best_matrices())
    search.fit(inputs.records.sequences, inputs.control, support=not cells)
    is_rna = inputs.records.is_rna and not search.both_strands

    def named(each: Discovered, name: str) -> Discovered:
        motif = replace(each.motif, name=name, alphabet="rna" if is_rna else "dna")
        found_by = cells.found(each.matrix, search.both_strands) if cells else each.found_by
        return replace(each, motif=replace(motif, alias=motif.consensus), found_by=found_by)

    motifs = [named(each, f"motif_{number}") for number, each in enumerate(search.motifs_, 1)]
    found = {each.motif.name: each.motif for each in motifs}
    return Discovery(
        found=dict(zip(found, motifs, strict=True)),
        patterns=[named(each, "set_aside") for each in search.set_aside_],
        cells=pd.DataFrame(cells.labels if cells else search.cells_, dtype=object),
        inputs=inputs,
        search=search,
        compared=None if known is None else compare_known(known, search.contrast_, found),
    )


def _remove_stale(folder: Path, names: set[str]) -> None:
    """An earlier run's tables would mislead. A user's own files of those names stay."""
    for name in names:
        with suppress(InputError):
            check_outputs(folder, [name])
            (folder / name).unlink(missing_ok=True)
