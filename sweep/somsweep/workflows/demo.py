"""The demo: plant motifs in generated sequences, sweep READ over them, and write the report."""

import filecmp
import shutil
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from somcore.errors import InputError
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somsweep.engine.driver import run
from somsweep.engine.store.folder import Folder
from somsweep.workflows.report import report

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
    """Write the demo's data, spec, results and report into ``out``. Options go to `run`."""
    folder = Folder(out)
    folder.check_writable()
    with tempfile.TemporaryDirectory() as scratch:
        _generate(Path(scratch))
        _copy_without_replacing(Path(scratch), folder.path)
    cube = run(folder.path / "spec.toml", out, **options)
    report(out)
    return cube


def _generate(folder: Path) -> None:
    (folder / "spec.toml").write_text(_SPEC, "utf-8")
    (data := folder / "data").mkdir()
    for seed, (name, conservation) in enumerate(_CONSERVATION.items()):
        motif = {name: random_matrix(12, conservation, seed=seed + 10)}
        planted = plant(markov_sequences(20, 150, seed=seed), motif, seed=seed + 20)
        planted.write(data / f"{name}.fa", data / f"{name}.sites.bed")


def _copy_without_replacing(source: Path, target: Path) -> None:
    copies = {file: target / file.relative_to(source) for file in source.rglob("*.*")}
    for file, copy in copies.items():
        if copy.exists() and not filecmp.cmp(file, copy, shallow=False):
            raise InputError(f"{copy} is not the demo's, or was edited; give -o another folder")
    try:
        for file, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror}") from None
