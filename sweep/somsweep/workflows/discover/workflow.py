"""From sequences or peaks to the motifs that survive a sweep."""

import json
import logging
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from somcore.errors import InputError
from somcore.formats.text import some_of
from somcore.motifs.discovery.settings import LARGE, DiscoverSettings, check_size
from somcore.motifs.files import Motif
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somcore.motifs.peak_windows import Peaks, read_peaks
from somcore.sequences import Sequences, read_fasta, write_fasta
from somsweep.analysis.cells import Source, select
from somsweep.engine.dependencies.digests import file_digest
from somsweep.engine.driver import is_complete, run
from somsweep.engine.errors import Stopped
from somsweep.engine.selection import Selection
from somsweep.engine.store.folder import Folder
from somsweep.outputs import check_outputs, write_outputs
from somsweep.problems.motifs import MIN_WIDTH
from somsweep.workflows.discover.result import Discovery
from somsweep.workflows.discover.sweep_candidates import candidates_of, datasets_like

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

File = str | os.PathLike[str]
Input = File | Mapping[str, Any] | Iterable[Any]

CELL = "discover_cell"
REPORT = "report.html"
OUTPUTS = ("motifs.meme", "motifs.tsv", "sites.bed", "sites.tsv")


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
    sweep: Source | None = None,
    sel: Selection | None = None,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: File | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Discovery:
    """Find the motifs in some sequences, and write them with a report into ``out``, if given.

    Parameters
    ----------
    sequences, control
        A FASTA file, a mapping of ids to sequences, or a list of strings or ``SeqRecord``.
    prior, known
        Motifs that the search also starts from, and motifs to name the results by: a file,
        ``"jaspar"``, or ``Bio.motifs`` objects.
    genome, window, strongest
        With a genome, ``sequences`` is a file of peaks.
    sweep, sel
        Combine these cells of a finished motif sweep of the same sequences, and run none.
    client, workers, cluster, scheduler
        As for `run`, but by default a short sweep stays in this process.
    settings
        ``min_width``, ``max_width``, ``motifs``, ``both_strands``, ``effort`` and ``seed``.
    """
    options = DiscoverSettings().set_params(**settings)
    if prior is not None:
        options.priors = tuple(motif.matrix.tolist() for motif in load_motifs(prior))
    options.check()
    placement = {"client": client, "workers": workers, "cluster": cluster, "scheduler": scheduler}
    if genome is None and (window or strongest):
        raise InputError("window and strongest apply to peaks, which need a genome")
    if sweep is None and sel:
        raise InputError("sel chooses among the cells of a finished sweep; name that sweep too")
    if sweep is not None and prior is not None:
        raise InputError("prior motifs seed new maps, so they cannot apply to a finished sweep")
    folder = None if out is None else Folder(out)
    if folder:
        _check_folder(folder, runs=sweep is None)
    known_motifs = None if known is None else load_motifs(known)

    with tempfile.TemporaryDirectory(prefix="somsweep-") as temporary:
        scratch = Path(temporary)
        peaks: Peaks | None = None
        if genome is None:
            records = _read(sequences, scratch, mask_lower_case)
        elif isinstance(sequences, str | os.PathLike):
            peaks = read_peaks(
                sequences,
                genome,
                window=window,
                strongest=strongest,
                stranded=not options.both_strands,
                mask_lower_case=mask_lower_case,
            )
            records = peaks.records
        else:
            raise InputError("with a genome, give the path of a BED or narrowPeak file")
        background = peaks.control if peaks else None
        if control is not None:
            background = _read(control, scratch, mask_lower_case).sequences
        check_size(records.sequences, background)
        if sweep is None:
            spec = _spec(records, background, options, scratch)
            if all(place is None for place in placement.values()) and _is_short(records, options):
                placement["workers"] = 0
            cube = _run(spec, out or scratch / "sweep", progress=progress, **placement)
        else:
            cube = _dataset_of(select(sweep, sel), records, sequences)

    discovery = _combine(cube, records, peaks, background, options, known_motifs)
    if folder:
        from somsweep.workflows.discover.page import write_report

        write_outputs(folder.path, discovery.files())
        write_report(discovery, folder.path / REPORT)
    return discovery


def _check_folder(folder: Folder, *, runs: bool) -> None:
    if runs:
        folder.check_writable()
        if folder.cube.exists() and list(folder.read()[0].methods) != [CELL]:
            raise InputError(
                f"{folder.path} holds another sweep; choose a new folder, or name it as the "
                "sweep to combine"
            )
    check_outputs(folder.path, [*OUTPUTS, REPORT])


def _read(source: Input, scratch: Path, mask_lower_case: bool) -> Sequences:
    """Sequences in memory go through a file too, and so get the same checks."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Mapping):
            named = source.items()
        else:
            named = ((getattr(each, "id", f"seq{n}"), each) for n, each in enumerate(source, 1))  # type: ignore[assignment]
        texts = ((name, getattr(each, "seq", each)) for name, each in named)
        source = write_fasta(scratch / "sequences", texts)
    return read_fasta(source, min_length=MIN_WIDTH, mask_lower_case=mask_lower_case)


def _spec(
    records: Sequences, control: Sequence[str] | None, options: DiscoverSettings, scratch: Path
) -> dict[str, Any]:
    """The engine reads copies, because a pipe can be read only once and a genome takes long."""
    named = zip(records.ids, records.sequences, strict=True)
    entry = {"sequences": str(write_fasta(scratch / "searched.fa", named))}
    if control:
        entry["background"] = str(write_fasta(scratch / "control.fa", enumerate(control)))
    return {
        "datasets": {"input": entry},
        "axes": {
            "algorithm": [CELL],
            **options.axes(sum(map(len, records.sequences))),
        },
        "settings": options.cell_params(),
    }


def _is_short(records: Sequences, options: DiscoverSettings) -> bool:
    """Whether the cells take less time than workers would save."""
    return options.effort != "thorough" or sum(map(len, records.sequences)) < LARGE / 5


def _run(spec: dict[str, Any], out: File, **placement: Any) -> xr.Dataset:
    cube = run(spec, out, **placement)
    if not is_complete(cube, {}):
        reason = max(cube["reason"].values.ravel().tolist(), key=len).strip().rpartition("\n")[2]
        raise Stopped(f"not every cell is done, so no motif is reported: {reason}")
    return cube


def _dataset_of(cube: xr.Dataset, records: Sequences, source: Input) -> xr.Dataset:
    """The part of a sweep that was run on these sequences."""
    names = datasets_like(cube, records)
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        digest, inputs = file_digest(Path(source)), json.loads(cube.attrs["inputs"])
        if same := [name for name in names if inputs[name]["sequences"]["sha256"] == digest]:
            names = same[:1]
        elif len(names) == 1:
            logger.warning("%s is not the file that %s was read from.", source, names[0])
    if len(names) > 1:
        raise InputError(f"{records.source} could be any of {some_of(names)}; select one dataset")
    return cube.sel(dataset=names)


def _combine(
    cube: xr.Dataset,
    records: Sequences,
    peaks: Peaks | None,
    control: Sequence[str] | None,
    options: DiscoverSettings,
    known: list[Motif] | None,
) -> Discovery:
    # Imported late, so that bad input is refused before any kernel is loaded.
    from somcore.motifs.discovery.consensus import combine
    from somcore.motifs.discovery.search import Search

    labels, cells = candidates_of(cube)
    search = Search(records.sequences, control, options)
    motifs = combine(search, cells, options.motifs)
    found = {f"motif_{number}": motif for number, motif in enumerate(motifs, 1)}
    matches = None
    if known is not None:
        from somcore.motifs.known.matching import KnownMotifs

        collection = KnownMotifs(known)
        matches = {name: collection.matches(motif.matrix) for name, motif in found.items()}
    corpus = search.polisher.corpus
    return Discovery(
        found,
        labels,
        records,
        corpus.composition,
        corpus.both_strands,
        bool(control),
        peaks,
        matches,
    )
