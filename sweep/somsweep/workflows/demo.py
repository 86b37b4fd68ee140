"""The demo: plant motifs in generated sequences, sweep READ over them, and write the report."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somsweep.engine.api import run
from somsweep.engine.folder import Folder
from somsweep.outputs import write_outputs
from somsweep.workflows.report import report

_WIDTH, _SEQUENCES, _LENGTH = 12, 20, 150
# How often each position has its commonest base.
_CONSERVATION = {"strong": 0.92, "weak": 0.85}
_SPEC = """\
# Edit this spec, then: somsweep run spec.toml -o .
[datasets.strong]
sequences = "data/strong.fa"
sites = "data/strong.sites.bed"

[datasets.weak]
sequences = "data/weak.fa"
sites = "data/weak.sites.bed"

[axes]
algorithm = ["read", "read_s", "read_f"]
map_size = ["6x6", "10x10", "15x15"]
k = { around_known_width = 1 }
seed = { count = 5 }
"""


def demo(out: str | PathLike[str] = "somsweep-demo", **options: Any) -> xr.Dataset:
    """Plant a strong and a weak motif in generated sequences, sweep READ over them, and report.

    Parameters
    ----------
    out
        The folder for the data, ``spec.toml``, the results and ``report.html``. Nothing is written
        if one of those files is there already and was edited.
    **options
        Passed on to `run`, such as ``workers`` or ``sel``. Unless they place the cells elsewhere,
        those run on a Dask cluster on this machine.

    Returns
    -------
    xarray.Dataset
        The cube, over dataset, algorithm, map_size, k and seed.

    Examples
    --------
    >>> import somsweep
    >>> few = {"algorithm": "read", "map_size": "6x6", "k": 12, "seed": 0}
    >>> cube = somsweep.demo("demo", sel=few, workers=0, progress=False)
    >>> int(cube["f_measure"].isel(candidate=0).count())
    2
    """
    folder = Folder(out)
    folder.check_writable()
    write_outputs(folder.path, {"spec.toml": _SPEC, **_datasets()})
    elsewhere = any(options.get(name) for name in ("client", "cluster", "scheduler"))
    if not (elsewhere or options.get("workers") == 0):
        options["cluster"] = "local"
    cube = run(folder.path / "spec.toml", out, **options)
    report(out)
    return cube


def _datasets() -> dict[str, bytes]:
    """The FASTA and BED file of each dataset, by their paths in the spec."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for seed, (name, conservation) in enumerate(_CONSERVATION.items()):
            motif = {name: random_matrix(_WIDTH, conservation, seed=seed + 10)}
            background = markov_sequences(_SEQUENCES, _LENGTH, seed=seed)
            planted = plant(background, motif, seed=seed + 20)
            planted.write(scratch / f"{name}.fa", scratch / f"{name}.sites.bed")
        return {f"data/{file.name}": file.read_bytes() for file in scratch.iterdir()}
