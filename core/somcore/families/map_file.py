"""A `FamilyMap` as a file: NumPy's ``.npz`` of plain arrays, with a JSON header and no pickles."""

import io
import json
import zlib
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, PositiveInt

from somcore.errors import InputError
from somcore.families.clusters.labelling import Labeller
from somcore.families.dense.sohmmm import DenseNeurons
from somcore.families.family_map import FamilyMap, cluster_names
from somcore.families.profile.neurons import ProfileNeurons
from somcore.lattice import Lattice
from somcore.sequences import DNA

FORMAT_VERSION = 2
_KINDS = {kind.kind: kind for kind in (DenseNeurons, ProfileNeurons)}


class _Header(BaseModel):
    format: Literal["somsweep map"]
    format_version: int
    neurons: str
    letters: str
    rows: PositiveInt
    columns: PositiveInt
    hexagonal: bool
    faintest: FiniteFloat
    both_strands: bool
    labels: tuple[str, ...] | None
    names: tuple[str, ...]
    settings: dict[str, Any]


def format_map(family_map: FamilyMap) -> bytes:
    lattice, neurons, file = family_map.lattice, family_map.neurons, io.BytesIO()
    header = _Header(
        format="somsweep map",
        format_version=FORMAT_VERSION,
        neurons=neurons.kind,
        letters=neurons.letters,
        rows=lattice.rows,
        columns=lattice.columns,
        hexagonal=lattice.hexagonal,
        faintest=family_map.faintest,
        both_strands=family_map.both_strands,
        labels=family_map.labels,
        names=family_map.names,
        settings=dict(family_map.settings),
    )
    arrays: dict[str, Any] = {
        "header": header.model_dump_json(),
        "background": neurons.background,
        "distances": family_map.distances,
        "clusters": family_map.clusters,
        "reversed": family_map.reversed_neurons,
        **neurons.arrays(),
        **(family_map.labeller.arrays() if family_map.labeller else {}),
    }
    np.savez(file, **arrays)
    return file.getvalue()


def read_map(path: str | PathLike[str]) -> FamilyMap:
    r"""Open a map that ``cluster`` saved, of this format version or an earlier one.

    Parameters
    ----------
    path
        Its ``map.npz``.

    Returns
    -------
    FamilyMap
        Whose ``place`` method classifies sequences.

    Examples
    --------
    >>> import pathlib, somcore, somsweep
    >>> _ = pathlib.Path("in.fa").write_text(">a\nMKVLAAGIVGLCAHEW\n>b\nMKVLSAGIVGLCAHEW\n")
    >>> _ = somsweep.cluster("in.fa", "out", seeds=1, workers=0)
    >>> family_map = somcore.read_map("out/map.npz")
    >>> family_map.clusters[family_map.place(["MKVLAAGIVGLCSHEW"]).neurons].tolist()
    [0]
    """
    try:
        return parse_map(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def parse_map(content: bytes, path: str) -> FamilyMap:
    """Undo `format_map`. ``path`` is for messages."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            header = json.loads(file["header"].item())
            if (version := header["format_version"]) not in (1, FORMAT_VERSION):
                raise InputError(
                    f"{path}: this map has format version {version!r}, and this somsweep reads "
                    f"versions up to {FORMAT_VERSION}; upgrade somsweep, or make the map again"
                )
            arrays = {name: _numbers(file[name]) for name in file if name != "header"}
        if version == 1:
            _upgrade(header, arrays)
        return _assemble(_Header.model_validate(header), arrays)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, EOFError, BadZipFile, zlib.error):
        raise InputError(f"{path}: it is damaged, or no map that somsweep saved") from None


def _numbers(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.dtype == np.uint8 else array.astype(np.float64)


def _upgrade(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """From version 1, which had no guides, no examples and no record of strands."""
    names = sorted(set(header["labels"] or ())) or cluster_names(int(arrays["clusters"].max()) + 1)
    # Fully connected neurons hardly tell the strands apart, so the other one would only add noise.
    both_strands = header["letters"] == DNA and header["neurons"] == ProfileNeurons.kind
    header.update(names=names, both_strands=both_strands)
    arrays.update(
        reversed=np.zeros_like(arrays["clusters"]), guide=-np.ones_like(arrays["clusters"])
    )


def _assemble(header: _Header, arrays: dict[str, Any]) -> FamilyMap:
    background, distances, clusters = (arrays[n] for n in ("background", "distances", "clusters"))
    neurons = _KINDS[header.neurons].from_arrays(header.letters, background, arrays)
    lattice, labeller = Lattice(header.rows, header.columns, header.hexagonal), None
    if "examples" in arrays:
        labeller = Labeller.from_arrays(neurons, header.both_strands, arrays)
    per_neuron = (neurons, distances, clusters, arrays["reversed"], header.labels or neurons)
    if not (
        all(np.isfinite(array).all() for array in arrays.values())
        and all(len(part) == len(lattice) for part in per_neuron)
        and background.shape == (len(header.letters),)
        and (header.letters == DNA or not header.both_strands)
        and (
            set(header.labels) <= {*header.names}
            if header.labels
            else clusters.max() < len(header.names)
        )
        and (labeller is None or len(labeller.typical) <= len(header.names))
    ):
        raise ValueError("the arrays do not fit the header")
    return FamilyMap(
        lattice=lattice,
        neurons=neurons,
        faintest=header.faintest,
        distances=distances,
        clusters=clusters.astype(np.int64),
        both_strands=header.both_strands,
        reversed_neurons=arrays["reversed"].astype(bool),
        labels=header.labels,
        labeller=labeller,
        names=header.names,
        settings=header.settings,
    )
