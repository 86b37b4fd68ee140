"""A command's files in its results folder. A list of hashes tells them from the user's own."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from somcore.errors import InputError
from somsweep.render.overwriting import write_whole

_HASHES = ".somsweep-files"
_FORMAT = "somsweep files, format version 1"


def check_outputs(folder: Path, names: Iterable[str]) -> None:
    """Refuse, before long work, a folder where any of these files is not as somsweep left it."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{existing} is not a folder that can be written to")
        for path in (folder / name for name in names):
            if path.exists() and _hash(path.read_bytes()) not in _known(folder):
                raise InputError(
                    f"{path}: somsweep did not write this file, or it was edited; "
                    "move it or choose another folder"
                )
    except OSError as error:
        raise InputError(f"cannot write to {error.filename}: {error.strerror}") from None


def write_outputs(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write each file whole. Hashes go first, so that a kill leaves no file that looks foreign."""
    check_outputs(folder, files)
    contents = {n: own.encode() if isinstance(own, str) else own for n, own in files.items()}
    hashes = sorted({*_known(folder), *map(_hash, contents.values())})
    write_whole(folder / _HASHES, "\n".join([_FORMAT, *hashes, ""]).encode())
    for name, content in contents.items():
        write_whole(folder / name, content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _known(folder: Path) -> list[str]:
    path = folder / _HASHES
    return path.read_text("ascii", "replace").splitlines()[1:] if path.exists() else []
