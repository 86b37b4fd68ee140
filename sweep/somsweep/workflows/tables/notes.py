"""What the titles and notes of several tables say, and commands that a reader can paste."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.analysis.runs import Runs, free_name
from somsweep.problems.directions import how_to_declare
from somsweep.render.wording import listing


def command(name: str, source: Source, *arguments: str, **options: Any) -> str:
    """A command in backticks, from the arguments of its Python twin."""
    folder = source.encoding.get("source", "DIR") if isinstance(source, xr.Dataset) else source
    words = ["somsweep", *name.split(), str(folder), *arguments]
    for option, given in options.items():
        flag = f"--{option.replace('_', '-')}"
        if isinstance(given, bool):
            words += [flag] if given else ["--higher-is-better"] * (option == "lower_is_better")
        elif isinstance(given, Mapping):
            pairs = (f"{axis}={x}" for axis, labels in given.items() for x in _each(labels))
            words += [word for pair in pairs for word in (flag, pair)]
        elif given is not None and (option, given) != ("pick", "top"):
            words += [word for value in _each(given) for word in (flag, str(value))]
    return f"`{shlex.join(words)}`"


def _each(values: object) -> np.ndarray:
    return np.asarray(values, object).ravel()


def given_name(axis: str) -> str:
    """The user's name for an axis, which results write with an underscore if they use it too."""
    return axis[:-1] if free_name(axis[:-1]) == axis else axis


def changed_inputs(cube: xr.Dataset) -> str:
    """The warning that goes with every table of a cube whose inputs changed under its cells."""
    changes = json.loads(cube.attrs.get("unsteady", "[]"))
    return f"Some cells rest on inputs that have changed: {listing(changes)}." * bool(changes)


def with_picks(metric: str, picks: Iterable[str | None]) -> str:
    """A metric with its pooling, as ``f_measure (top / best)``."""
    named = " / ".join(filter(None, picks))
    return f"{metric} ({named})" if named else metric


def pick_note(runs: Runs) -> str:
    pool = "at all k" if runs.pooled_k else "at one k"
    notes = {
        "top": f"top: of a method's motifs {pool}, the one that it scores highest. The known "
        "sites play no part in that.",
        "best": f"best: of the {runs.candidates} motifs that a method scores highest {pool}, "
        "the closest to the known sites, by F.",
    }
    return notes.get(runs.pick or "", "")


def race_note(unraced_repeats: int | None) -> str:
    return (
        "A race gave further repeats to the leading settings alone, so this uses only the "
        f"first {unraced_repeats}, which every setting has."
    ) * bool(unraced_repeats)


def width_note(labels: Iterable[object]) -> str:
    """On the meaning of w, if these labels of k come from `centre_k`."""
    centred = any(re.fullmatch(r"w([-+]\d+)?", str(label)) for label in labels)
    return "w is the dataset's known width." * centred


def averaging_note(axes: list[str], counts: pd.DataFrame) -> str:
    """Over which axes, and how many runs, the complete means are taken."""
    runs = counts["runs"][(counts["missing"] == 0) & (counts["runs"] > 0)]
    sizes = " to ".join(map(str, dict.fromkeys([runs.min(), runs.max()])))
    over = f"Each mean is over {listing(axes)}. " * bool(axes)
    return over + f"Values in each complete mean: {sizes}." * (not runs.empty)


def unknown_direction(metric: str) -> str:
    return (
        f"Nothing is ranked. {how_to_declare(metric)} (nothing is recomputed), or give "
        "`--lower-is-better` or `--higher-is-better`."
    )
