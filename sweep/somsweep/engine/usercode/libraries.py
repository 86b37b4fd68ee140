"""Telling installed libraries from the user's own code, wherever they live, and their versions."""

import hashlib
import os
import sys
import sysconfig
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path

import somcore
import somsweep

_LIBRARY_FOLDER_NAMES = {"site-packages", "dist-packages"}


def is_library_module(name: str, file: str | None) -> bool:
    """Whether workers have this module too, as opposed to the user's work in progress."""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return True
    return name != "__main__" and file is not None and is_library_file(file)


@cache
def is_library_file(file: str) -> bool:
    """Whether an installer put it there. An editable install leaves its files to the user."""
    folder, name = os.path.split(file)
    path = Path(file)
    if name in ("", ".", "..") or not path.is_absolute() or path.is_symlink():
        return _is_installed(Path(os.path.realpath(file)))
    return _is_installed(_real_folder(folder) / name)


@cache
def _real_folder(folder: str) -> Path:
    """Resolved once for all its files: on a cluster, each step of a path asks a file server."""
    return Path(os.path.realpath(folder))


def library_version(file: str) -> str:
    """The version of the library that a top-level module's file belongs to."""
    path = Path(os.path.realpath(file))
    top = path.parent if path.stem == "__init__" else path
    versions = sorted(map(_version, _distributions_of(top)))
    # Without metadata, as for a file that was copied there by hand, its content has to do.
    return ", ".join(versions) or _short_hash(path.read_bytes() if path.is_file() else b"")


@cache
def _is_installed(path: Path) -> bool:
    if path.name in _LIBRARY_FOLDER_NAMES or path.suffix == ".egg" or path in _known_libraries():
        return True
    if path.parent == path:
        return False
    # `pip install --target` and `module load` put libraries in folders of any name.
    return _is_installed(path.parent) or path.name in _installed_names(path.parent)


@cache
def _known_libraries() -> set[Path]:
    packages = [Path(package.__path__[0]) for package in (somcore, somsweep)]
    return {path.resolve() for path in (Path(sysconfig.get_path("stdlib")), *packages)}


@cache
def _installed_names(folder: Path) -> set[str]:
    return {name for metadata in folder.glob("*.dist-info") for name in _top_level(metadata)}


def _top_level(metadata: Path) -> set[str]:
    """The files and folders that a distribution put beside its metadata."""
    read = Distribution.at(metadata).read_text
    if record := read("RECORD"):
        return {line.partition(",")[0].partition("/")[0] for line in record.splitlines()}
    names = (read("top_level.txt") or metadata.name.partition("-")[0]).split()
    return {*names, *(f"{name}.py" for name in names)}


def _distributions_of(top: Path) -> list[Path]:
    if top.resolve() in _known_libraries():
        return []
    everything = [*top.parent.glob("*.dist-info"), *top.parent.glob("*.egg-info")]
    # Most are named for their module, which saves reading every list of files.
    name = top.name.partition(".")[0].lower()
    namesakes = [path for path in everything if path.stem.partition("-")[0].lower() == name]
    return namesakes or [path for path in everything if top.name in _top_level(path)]


def _version(metadata: Path) -> str:
    distribution = Distribution.at(metadata)
    if not distribution.read_text("direct_url.json"):
        return distribution.version
    # Built from a folder or a repository, whose code changes while its version stays.
    lines = (distribution.read_text("RECORD") or "").splitlines()
    files = [x for x in lines if "=" in x and not x.startswith(("..", metadata.name))]
    return f"{distribution.version}+{_short_hash(repr(sorted(files)).encode())}"


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
