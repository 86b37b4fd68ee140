"""Write output files whole, and never over a file that the user made or edited.

An existing file may be replaced only if there is proof that somsweep can make it again:

- A page or figure is signed. These can be written anywhere, so the proof travels inside them.
- A table or other data file, whose format has no room for a signature, has its hash listed in
  a hidden file of the output folder.
- A cube and its descriptions are made from the log of cells, so that log must lie beside them.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from somcore.errors import InputError

SIGNATURE = "Made by somsweep"

_PAGE_START = f"<!doctype html>\n<!-- {SIGNATURE} -->".encode()
_FIGURE_SUFFIXES = (".svg", ".pdf", ".png")
_HASH_LIST = ".somsweep-files"
_HASH_LIST_HEADER = "somsweep files, format version 1"


def is_url(path: str | os.PathLike[str]) -> bool:
    """Whether this is a URL, even if ``pathlib`` has made ``s3:/bucket`` of ``s3://bucket``."""
    return bool(re.match(r"([a-z][a-z0-9+-]+::?)+[/\\]", os.fspath(path)))


def check_outputs(folder: Path, names: Iterable[str], *, made_from: Path | None = None) -> None:
    """Refuse, before long work, a folder in which these files cannot safely be written.

    ``made_from`` is the log from which they can all be made again, if they are made from one.
    """
    if is_url(folder):
        raise InputError(
            "somsweep writes to a file system, not to a URL; copy the files there after"
        )
    with _refusing_os_errors(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a folder that can be written to")
        for path in (folder / name for name in names):
            if path.exists() and (doubt := _why_not_replaceable(path, folder, made_from)):
                raise InputError(
                    f"{path} would be replaced, but {doubt}; move it, or write somewhere else"
                )


def write_outputs(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write files, named relative to ``folder``. If any is refused, none is written."""
    contents = {name: _encoded(content) for name, content in files.items()}
    with _refusing_os_errors(folder):
        changed = [name for name in contents if not _holds(folder / name, contents[name])]
        check_outputs(folder, changed)
        folder.mkdir(parents=True, exist_ok=True)
        # Hashes go first, so that a kill leaves no file that looks like the user's.
        if hashes := {_hash(data) for name, data in contents.items() if not _is_signed(name, data)}:
            _list_hashes(folder, hashes)
        for name in changed:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            replace_file(folder / name, contents[name])


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """For a file too large for memory: a path to write to, which then takes the place of this."""
    check_outputs(folder := path.parent, [path.name])
    with _refusing_os_errors(folder), _replacing(path) as partial:
        folder.mkdir(parents=True, exist_ok=True)
        yield partial
        _list_hashes(folder, {_file_hash(partial)})


def replace_file(path: Path, content: str | bytes) -> None:
    """Write a file, unchecked, so that no reader and no kill ever finds half of it."""
    with _replacing(path) as partial:
        partial.write_bytes(_encoded(content))


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _why_not_replaceable(path: Path, folder: Path, made_from: Path | None) -> str | None:
    if made_from is not None:
        if made_from.exists():
            return None
        return f"there is no {made_from.name} beside it from which somsweep can make it again"
    with path.open("rb") as file:
        start = file.read(-1 if path.name.lower().endswith(_FIGURE_SUFFIXES) else len(_PAGE_START))
    if _is_signed(path.name, start) or _file_hash(path) in _listed_hashes(folder):
        return None
    return "somsweep did not write this file, or it was edited"


def _is_signed(name: str, content: bytes) -> bool:
    if name.lower().endswith(_FIGURE_SUFFIXES):
        return SIGNATURE.encode() in content
    # A user's own page may well have one of our figures inside it, signature and all.
    return content.startswith(_PAGE_START)


def _listed_hashes(folder: Path) -> set[str]:
    path = folder / _HASH_LIST
    return set(path.read_text("ascii", "replace").splitlines()[1:] if path.exists() else ())


def _list_hashes(folder: Path, hashes: set[str]) -> None:
    lines = [_HASH_LIST_HEADER, *sorted(hashes | _listed_hashes(folder)), ""]
    replace_file(folder / _HASH_LIST, "\n".join(lines))


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def _refusing_os_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or folder}: {error.strerror}") from None
