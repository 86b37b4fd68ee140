"""A first spec for a user's files, checked before it is written."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from somcore.errors import InputError
from somcore.sequences import read_fasta
from somsweep.engine.prepare import prepare

_COMPANIONS = {"sites": (".bed",), "labels": (".tsv", ".csv")}
_HEAD = """\
# Run it:      somsweep run {spec} -o results      (add --dry-run for its size and time)
# Then:        somsweep table robustness results, and somsweep report results
# Edit it and run it again at any time: only new cells are computed.

# Paths are relative to this file. A pattern such as "data/*.fa" gives a dataset for each file.
"""
_MOTIF_AXES = """\
# Every combination is a cell. Any setting may be an axis.
[axes]
algorithm = ["read", "read_s", "read_f"]  # your own: "mymodule:train", from beside this file
map_size = ["10x10", "15x15", "20x20"]
{k}
seed = {{ count = 5 }}

# Fixed values. Use [settings.read] for one method alone.
[settings]
# min_sites = 1  # per sequence
# max_sites = 3
"""
_FAMILY_AXES = """\
# Every combination is a cell. Any setting may be an axis.
[axes]
algorithm = ["sohmmm", "sohmmm_profile"]  # your own: "mymodule:train", from beside this file
map_size = ["4x4", "6x8"]
seed = { count = 3 }
# fold = { count = 10 }  # without it, the first tenth alone is held out

# Fixed values. Use [settings.sohmmm] for one method alone.
[settings]
# epochs = 5
"""


def init(files: Iterable[str | PathLike[str]], out: str | PathLike[str] = "spec.toml") -> str:
    r"""Write a commented spec for some files, ready to run and to edit.

    Parameters
    ----------
    files : iterable of paths
        FASTA or FASTQ files. A BED file is taken as known sites and a TSV or CSV file as labels,
        for the file of sequences whose name starts the same way. Proteins, and sequences with
        labels, get a sweep of families; other sequences get one of motifs.
    out : path
        Where to write the spec. An existing file is never replaced.

    Returns
    -------
    str
        The spec's text.

    Examples
    --------
    >>> from pathlib import Path
    >>> import somsweep
    >>> _ = Path("promoters.fa").write_text(">a\nTTGACAGCTAGCTCAGTCCTAGGTATAATGCTAGC\n")
    >>> "[datasets.promoters]" in somsweep.init(["promoters.fa"], "spec.toml")
    True
    """
    spec, datasets = Path(out), _datasets(list(map(Path, files)))
    if spec.exists() and spec.stat().st_size:
        raise InputError(f"{spec} exists already; choose another name with -o")
    are_families = {
        "labels" in paths or read_fasta(paths["sequences"], alphabet="auto").alphabet != "dna"
        for paths in datasets.values()
    }
    if len(are_families) > 1:
        raise InputError("some files are for motifs (DNA), some for families; make a spec for each")
    (is_families,) = are_families
    text = _HEAD.format(spec=spec.name)
    for name, paths in datasets.items():
        title = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
        text += f"[datasets.{title}]\n"
        for key, path in paths.items():
            text += f"{key} = {_quoted(Path(os.path.relpath(path, spec.parent)).as_posix())}\n"
        if len(paths) == 1:
            key, suffix = ("labels", "labels.tsv") if is_families else ("sites", "sites.bed")
            example = _quoted(f"{name}.{suffix}")
            text += f"# {key} = {example}  # the right answers, to score against\n"
        text += "\n"
    if is_families:
        text += _FAMILY_AXES
    elif all("sites" in paths for paths in datasets.values()):
        text += _MOTIF_AXES.format(k="k = { around_known_width = 1 }  # motif widths; or a list")
    else:
        text += _MOTIF_AXES.format(k="k = [8, 12, 16]  # motif widths")
    prepare(tomllib.loads(text) | {"datasets": datasets}, {})
    try:
        spec.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {spec}: {error.strerror}") from None
    return text


def _datasets(files: list[Path]) -> dict[str, dict[str, Path]]:
    """Each FASTA file under its name, with its key or labels."""
    roles = {file: _role(file) for file in files}
    datasets: dict[str, dict[str, Path]] = {}
    for file in (file for file in files if roles[file] == "sequences"):
        name = _uncompressed(file).stem
        datasets[file.as_posix() if name in datasets else name] = {"sequences": file}
    if not datasets:
        raise InputError("give at least one FASTA file")
    for file in (file for file in files if roles[file] != "sequences"):
        matching = [name for name in datasets if len(datasets) == 1 or file.name.startswith(name)]
        if not matching:
            raise InputError(f"{file}: its name should start with that of its FASTA file")
        if (other := datasets[max(matching, key=len)].setdefault(roles[file], file)) != file:
            raise InputError(f"{file} and {other} are both {roles[file]} of one FASTA file")
    return datasets


def _role(file: Path) -> str:
    suffix = _uncompressed(file).suffix.lower()
    return next((role for role, suffixes in _COMPANIONS.items() if suffix in suffixes), "sequences")


def _uncompressed(file: Path) -> Path:
    return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", file.name))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
