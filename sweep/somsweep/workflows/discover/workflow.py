"""From sequences or peaks to the motifs that survive a sweep."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from somcore.errors import InputError
from somcore.motifs.discovery.settings import DiscoverSettings, check_size
from somcore.motifs.files import Motif
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somsweep.engine.driver import RunOptions
from somsweep.engine.folder import Folder
from somsweep.engine.janitor import scratch_folder
from somsweep.engine.selection import Selection
from somsweep.outputs import check_outputs, write_outputs
from somsweep.workflows.discover.cells import Cells
from somsweep.workflows.discover.inputs import File, Input, Inputs, Reader
from somsweep.workflows.discover.own_sweep import CELL, is_short, run_cells

if TYPE_CHECKING:
    from distributed import Client

    from somcore.motifs.discovery.search import Search
    from somsweep.analysis.cells import Source
    from somsweep.workflows.discover.result import Discovery

logger = logging.getLogger(__name__)

REPORT = "report.html"
OUTPUTS = ("motifs.meme", "motifs.tsv", "sites.bed", "sites.tsv", "set_aside.tsv")
KNOWN = "known.tsv"


def discover(
    sequences: Input,
    out: File | None = None,
    *,
    control: Input | None = None,
    mask_lower_case: bool = False,
    prior: MotifSource | None = None,
    known: MotifSource | None = None,
    genome: File | None = None,
    window: int | None = None,
    strongest: int | None = None,
    sweep: "Source | None" = None,
    sel: Selection | None = None,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: File | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> "Discovery":
    """Find the motifs in some sequences, and write them with a report into ``out``, if given.

    Parameters
    ----------
    sequences : path, mapping or list
        A FASTA file, a mapping of ids to sequences, or a list of strings or ``SeqRecord``. With a
        ``genome``, a BED or narrowPeak file.
    out : path, optional
        The folder for the results and the sweep. Without one, nothing is kept on disk.
    control : path, mapping or list, optional
        Sequences that lack the motif, in the same forms; with a ``genome``, FASTA or peaks.
    mask_lower_case : bool
        Put no site on lower-case letters.
    prior, known : path, str or list, optional
        Motifs that the search also starts from; and motifs to name the results by, whose own
        enrichment is counted too. A file, ``"jaspar"``, or ``Bio.motifs`` objects.
    genome : path, optional
        The FASTA file that the peaks lie in.
    window, strongest : int, optional
        The bases to take around each summit, and how many of the input's peaks to use.
    sweep : path or xarray.Dataset, optional
        Run no cell, but combine those of this finished motif sweep of the same sequences.
    sel : dict, optional
        Combine only these labels of ``sweep``.
    client, workers, cluster, scheduler : optional
        As for `run`, but by default a short sweep stays in this process.
    progress : bool
        Whether to show the sweep's progress.
    **settings
        ``min_width``, ``max_width``, ``motifs``, ``both_strands``, ``effort`` and ``seed``, as
        `Discover` takes them.

    Returns
    -------
    Discovery
        The motifs with their sites and evidence.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> found = somsweep.discover(planted.sequences, effort="quick", progress=False)
    >>> found.table.loc[0, ["motif", "sequences", "significant"]].tolist()
    ['motif_1', np.int64(14), np.True_]
    """
    options = DiscoverSettings().set_params(**settings)
    if prior is not None:
        options.priors = tuple(motif.matrix.tolist() for motif in load_motifs(prior))
    options.check()
    if sweep is None and sel:
        raise InputError("sel chooses among the cells of a finished sweep; name that sweep too")
    if sweep is not None and prior is not None:
        raise InputError("prior motifs seed new maps, so they cannot apply to a finished sweep")
    folder = None if out is None else Folder(out)
    if folder:
        _check_folder(folder, runs=sweep is None, with_known=known is not None)
    known_motifs = None if known is None else load_motifs(known)
    if options.both_strands and any(motif.alphabet == "rna" for motif in known_motifs or ()):
        logger.warning(
            "RNA motifs match only as written, so search one strand to name yours by them."
        )

    finished = None
    if sweep is not None:
        from somsweep.workflows.discover.finished_sweep import FinishedSweep

        finished = FinishedSweep(sweep, sel)
    reader = Reader(
        genome=genome,
        window=window,
        strongest=strongest,
        stranded=not options.both_strands if finished is None else finished.was_stranded(),
        mask_lower_case=mask_lower_case,
    )

    with scratch_folder() as scratch:
        inputs = reader.read(sequences, control, scratch)
        records = inputs.records
        check_size(records.sequences, inputs.control)
        placement = RunOptions(client=client, workers=workers, cluster=cluster, scheduler=scheduler)
        if finished or (placement == RunOptions() and is_short(records, options)):
            placement = RunOptions(workers=0)
        from somcore.motifs.discovery.search import Search

        search = Search.shared(records.sequences, inputs.control, options)
        if finished:
            cells = finished.cells(records, sequences)
        else:
            placement = replace(placement, progress=progress)
            cells = run_cells(inputs, options, placement, out or scratch / "sweep", scratch)

    discovery = _combine(search, cells, inputs, options, known_motifs)
    if folder:
        from somsweep.workflows.discover.page import discovery_page

        write_outputs(folder.path, files := discovery.files())
        if known is None:
            with suppress(InputError):  # An earlier run's table would mislead; a user's own stays.
                check_outputs(folder.path, [KNOWN])
                (folder.path / KNOWN).unlink(missing_ok=True)
        given: dict[str, object] = {"sequences": sequences, "control": control}
        given |= {"known": known, "sweep": sweep}
        given |= {"genome": genome, "window": window, "strongest": strongest}
        given |= options.get_params() | {"priors": prior, "mask_lower_case": mask_lower_case}
        discovery_page(discovery, files, given).write(folder.path / REPORT)
    return discovery


def _check_folder(folder: Folder, *, runs: bool, with_known: bool) -> None:
    if runs:
        folder.check_writable()
        if folder.cube.exists() and list(folder.read()[0].methods) != [CELL]:
            raise InputError(
                f"{folder.path} holds another sweep; choose a new folder, or name it as the "
                "sweep to combine"
            )
    check_outputs(folder.path, [*OUTPUTS, REPORT, *[KNOWN] * with_known])


def _combine(
    search: "Search",
    cells: Cells,
    inputs: Inputs,
    options: DiscoverSettings,
    known: list[Motif] | None,
) -> "Discovery":
    # Imported here, where the garbage collector is held back.
    import pandas as pd

    from somcore.motifs.discovery.consensus import combine
    from somsweep.workflows.discover.result import Discovery

    if not cells.labels:
        raise InputError("none of these cells is finished; see `somsweep status`")
    motifs, patterns = combine(search, cells.candidates, options.motifs)
    found = {f"motif_{number}": motif for number, motif in enumerate(motifs, 1)}
    matches = enriched = None
    if known is not None:
        from somcore.motifs.known.enrichment import known_enrichment
        from somcore.motifs.known.matching import KnownMotifs

        collection = KnownMotifs(known)
        matches = {name: collection.matches(motif.matrix) for name, motif in found.items()}
        enriched = known_enrichment(known, search.contrast)
    return Discovery(
        found=found,
        patterns=patterns,
        asked=options.motifs,
        cells=pd.DataFrame(cells.labels, dtype=object),
        records=inputs.records,
        composition=search.corpus.composition,
        both_strands=options.both_strands,
        controlled=bool(inputs.control),
        held_out=search.holds_out,
        peaks=inputs.peaks,
        matches=matches,
        enriched=enriched,
    )
