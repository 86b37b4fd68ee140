"""Telling installed libraries from the user's own code, wherever they live, and their versions."""

import hashlib
import os
import sys
import sysconfig
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

import somcore
import somsweep

_LIBRARY_FOLDER_NAMES = {"site-packages", "dist-packages"}


def module_file(module: object) -> str | None:
    """A module's file, or a namespace package's first folder. It wakes no lazy module."""
    if not issubclass(type(module), ModuleType):  # Libraries put all sorts into `sys.modules`.
        return None
    attributes = object.__getattribute__(module, "__dict__")
    file = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    return file if isinstance(file, str) else None


def is_library_module(name: str, file: str | None) -> bool:
    """Whether workers have this module too, as opposed to the user's work in progress."""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return True
    return name != "__main__" and file is not None and library_of(file) is not None


@cache
def process_objects() -> dict[int, str]:
    """By id, the names of objects of which each process has its own, so that a copy is wrong.

    Code holds them unawares, as after ``from random import choice`` or in a SciPy distribution.
    """
    names = "os:environ", "random:random.__self__", "numpy.random:random.__self__"
    return {id(resolve_name(name)): name for name in names}


@cache
def library_of(file: str) -> Path | None:
    """The top-level package or module that a file is part of, if an installer put it there.

    An editable install leaves its files to the user.
    """
    folder, name = os.path.split(file)
    path = Path(file)
    if name in ("", ".", "..") or not path.is_absolute() or path.is_symlink():
        return _installed_top(Path(os.path.realpath(file)))
    return _installed_top(_real_folder(folder) / name)


@cache
def _real_folder(folder: str) -> Path:
    """Resolved once for all its files: on a cluster, each step of a path asks a file server."""
    return Path(os.path.realpath(folder))


def library_version(top: Path) -> str:
    """The version of what `library_of` gives."""
    versions = sorted(map(_version, _distributions_of(top)))
    # Without metadata, as for a file that was copied there by hand, its content has to do.
    file = top / "__init__.py" if top.is_dir() else top
    return ", ".join(versions) or _short_hash(file.read_bytes() if file.is_file() else b"")


@cache
def _installed_top(path: Path) -> Path | None:
    if _holds_libraries(path) or _holds_libraries(path.parent) or path in _known_libraries():
        return path
    if path.parent == path:
        return None
    # `pip install --target` and `module load` put libraries in folders of any name.
    top = _installed_top(path.parent)
    return top or (path if path.name in _installed_names(path.parent) else None)


def _holds_libraries(folder: Path) -> bool:
    return folder.name in _LIBRARY_FOLDER_NAMES or folder.suffix == ".egg"


@cache
def _known_libraries() -> set[Path]:
    packages = [Path(package.__path__[0]) for package in (somcore, somsweep)]
    return {path.resolve() for path in (Path(sysconfig.get_path("stdlib")), *packages)}


@cache
def _installed_names(folder: Path) -> set[str]:
    return {name for metadata in folder.glob("*.dist-info") for name in _top_level(metadata)}


@cache
def _top_level(metadata: Path) -> set[str]:
    """The files and folders that a distribution put beside its metadata."""
    read = Distribution.at(metadata).read_text
    if record := read("RECORD"):
        return {line.partition(",")[0].partition("/")[0] for line in record.splitlines()}
    names = (read("top_level.txt") or metadata.name.partition("-")[0]).split()
    return {*names, *(f"{name}.py" for name in names)}


def _distributions_of(top: Path) -> list[Path]:
    if top in _known_libraries():
        return []
    everything = [n for n in os.listdir(top.parent) if n.endswith((".dist-info", ".egg-info"))]
    # Most are named for their module, which saves reading every list of files.
    module = top.name.partition(".")[0].lower()
    names = [n for n in everything if n.partition("-")[0].removesuffix(".egg").lower() == module]
    names = names or [name for name in everything if top.name in _top_level(top.parent / name)]
    return [top.parent / name for name in names]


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
