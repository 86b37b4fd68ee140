"""A `FamilyMap` as a file: NumPy's ``.npz`` of plain arrays, with a JSON header and no pickles."""

import io
import json
import zlib
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, PositiveInt

from somcore.errors import InputError
from somcore.families.clusters.labelling import FEATURES, Labeller
from somcore.families.dense.sohmmm import DenseNeurons
from somcore.families.encoded import Encoded
from somcore.families.family_map import Examples, FamilyMap, cluster_names
from somcore.families.profile.neurons import ProfileNeurons
from somcore.lattice import Lattice
from somcore.sequences import DNA

FORMAT_VERSION = 3
_KINDS = {kind.kind: kind for kind in (DenseNeurons, ProfileNeurons)}


class _MapFields(BaseModel):
    """Those of `FamilyMap` that the header holds as they are."""

    faintest: FiniteFloat
    both_strands: bool
    tries_all: bool = True
    labels: tuple[str, ...] | None
    names: tuple[str, ...]
    settings: dict[str, Any]


class _Header(_MapFields):
    format: Literal["somsweep map"]
    format_version: int
    neurons: str
    letters: str
    rows: PositiveInt
    columns: PositiveInt
    hexagonal: bool


def format_map(family_map: FamilyMap) -> bytes:
    neurons, file = family_map.neurons, io.BytesIO()
    header = _Header(
        format="somsweep map",
        format_version=FORMAT_VERSION,
        neurons=neurons.kind,
        letters=neurons.letters,
        **asdict(family_map.lattice),
        **{name: getattr(family_map, name) for name in _MapFields.model_fields},
    )
    arrays: dict[str, Any] = {
        "header": header.model_dump_json(),
        "background": neurons.background,
        "distances": family_map.distances,
        "clusters": family_map.clusters,
        "reversed": family_map.reversed_neurons,
        **neurons.arrays(),
    }
    if examples := family_map.examples:
        arrays |= {
            "example_codes": examples.sequences.codes,
            "example_starts": examples.sequences.starts,
            "example_neurons": examples.neurons,
            **({} if examples.clusters is None else {"example_clusters": examples.clusters}),
        }
    if labeller := family_map.labeller:
        arrays |= {
            "example_neurons": labeller.neurons,
            "example_classes": labeller.classes,
            "typical": labeller.typical,
            "confidence_weights": labeller.weights,
        }
    np.savez(file, **arrays)
    return file.getvalue()


def read_map(path: str | PathLike[str]) -> FamilyMap:
    """Open a map that ``cluster`` saved, of this format version or an earlier one.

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
    >>> import somcore, somsweep
    >>> _ = somsweep.cluster(["MKVLAAGIVGLCAHEW", "MKVLSAGIVGLCAHEW"], "out")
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
            if (version := header["format_version"]) not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"{path}: this map has format version {version!r}, and this somsweep reads "
                    f"versions up to {FORMAT_VERSION}; upgrade somsweep, or make the map again"
                )
            arrays = {name: _numbers(file[name]) for name in file if name != "header"}
        if version == 1:
            _from_version_1(header, arrays)
        if version == 2 and "examples" in arrays:  # They were a table: guide, neuron and class.
            _, arrays["example_neurons"], arrays["example_classes"] = arrays["examples"].T
        return _assemble(_Header.model_validate(header), arrays)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, EOFError, BadZipFile, zlib.error):
        raise InputError(f"{path}: it is damaged, or no map that somsweep saved") from None


def _numbers(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.dtype == np.uint8 else array.astype(np.float64)


def _from_version_1(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """It had no guides, no examples and no record of strands."""
    names = sorted(set(header["labels"] or ())) or cluster_names(int(arrays["clusters"].max()) + 1)
    # Fully connected neurons hardly tell the strands apart, so the other one would only add noise.
    both_strands = header["letters"] == DNA and header["neurons"] == ProfileNeurons.kind
    header.update(names=names, both_strands=both_strands)
    arrays.update(
        reversed=np.zeros_like(arrays["clusters"]), guide=-np.ones_like(arrays["clusters"])
    )


def _assemble(header: _Header, arrays: dict[str, Any]) -> FamilyMap:
    """Kernels check no bounds, so whatever does not fit raises `ValueError` here."""
    lattice = Lattice(header.rows, header.columns, header.hexagonal)
    background, count = arrays["background"], len(lattice)
    neurons = _KINDS[header.neurons].from_arrays(header.letters, background, arrays)
    per_neuron = neurons, arrays["distances"], arrays["reversed"], header.labels or neurons
    _require(all(np.isfinite(array).all() for array in arrays.values()))
    _require(all(len(part) == count for part in per_neuron))
    _require(background.shape == (len(header.letters),) and background.min() > 0)
    _require(header.letters == DNA or not header.both_strands)
    _require(set(header.labels or ()) <= set(header.names))

    def indices(name: str, length: int, bound: float) -> Any:
        """The array, if there is one. It has numbers from -1 to under ``bound``."""
        if (array := arrays.get(name)) is not None:
            _require(array.shape == (length,) and array.min() >= -1 and array.max() < bound)
            return array.astype(np.int64)
        return None

    cluster_bound = np.inf if header.labels else len(header.names)
    kept, examples, labeller = len(arrays.get("example_neurons", ())), None, None
    homes = indices("example_neurons", kept, count)
    if "example_codes" in arrays:
        codes = arrays["example_codes"].astype(np.uint8).ravel()
        starts = indices("example_starts", kept + 1, len(codes) + 1)
        _require(starts[0] == 0 < np.diff(starts).min() and starts[-1] == len(codes))
        _require(codes.max() <= len(header.letters))
        sequences = Encoded(header.letters, codes, starts, header.both_strands)
        examples = Examples(sequences, homes, indices("example_clusters", kept, cluster_bound))
    if "example_classes" in arrays:
        typical, weights = arrays["typical"], arrays["confidence_weights"]
        _require(len(typical) <= len(header.names) and weights.shape == (FEATURES,))
        labeller = Labeller(homes, indices("example_classes", kept, len(typical)), typical, weights)
    _require("clusters" in arrays)
    return FamilyMap(
        lattice=lattice,
        neurons=neurons,
        distances=arrays["distances"],
        clusters=indices("clusters", count, cluster_bound),
        reversed_neurons=arrays["reversed"].astype(bool),
        examples=examples,
        labeller=labeller,
        **header.model_dump(include=set(_MapFields.model_fields)),
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the arrays do not fit together")
