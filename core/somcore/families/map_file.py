"""A `FamilyMap` as a file: NumPy's ``.npz`` of plain arrays, with a JSON header and no pickles."""

import io
import json
import zlib
from os import PathLike
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, FiniteFloat, PositiveInt

from somcore.errors import InputError
from somcore.families.dense.sohmmm import DenseNeurons
from somcore.families.family_map import FamilyMap
from somcore.families.profile.profiles import ProfileNeurons
from somcore.lattice import Lattice

FORMAT_VERSION = 1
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
    labels: tuple[str, ...] | None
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
        labels=family_map.labels,
        settings=dict(family_map.settings),
    )
    arrays: dict[str, Any] = {
        "header": header.model_dump_json(),
        "background": neurons.background,
        "distances": family_map.distances,
        "clusters": family_map.clusters,
        **neurons.arrays(),
    }
    np.savez(file, **arrays)
    return file.getvalue()


def read_map(path: str | PathLike[str]) -> FamilyMap:
    try:
        with open(path, "rb") as stream, np.load(stream, allow_pickle=False) as file:  # noqa: PTH123
            header = json.loads(file["header"].item())
            if (version := header["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{path}: this map has format version {version!r}, and this somsweep reads "
                    f"version {FORMAT_VERSION}; upgrade somsweep, or make the map again"
                )
            arrays = {name: file[name].astype(np.float64) for name in file if name != "header"}
        return _assemble(_Header.model_validate(header), arrays)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, zlib.error):
        raise InputError(f"{path}: it is damaged, or no map that somsweep saved") from None


def _assemble(header: _Header, arrays: dict[str, Any]) -> FamilyMap:
    background, distances, clusters = (arrays[n] for n in ("background", "distances", "clusters"))
    neurons = _KINDS[header.neurons].from_arrays(header.letters, background, arrays)
    lattice = Lattice(header.rows, header.columns, header.hexagonal)
    per_neuron = (neurons, distances, clusters, header.labels or neurons)
    if not (
        all(np.isfinite(array).all() for array in arrays.values())
        and all(len(part) == len(lattice) for part in per_neuron)
        and background.shape == (len(header.letters),)
    ):
        raise ValueError("the arrays do not fit the header")
    return FamilyMap(
        lattice, neurons, header.faintest, distances, clusters.astype(np.int64), header.labels,
        header.settings,
    )  # fmt: skip
