"""What the titles and notes of several tables say, and commands that a reader can paste."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.problems.directions import how_to_declare
from somsweep.render.columns import Column
from somsweep.render.table import ResultTable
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


def changed_inputs(result: xr.Dataset) -> str:
    """The warning for a cube, or a statistic of one, whose inputs changed under its cells."""
    changes = json.loads(result.attrs.get("unsteady", "[]"))
    return f"Some cells rest on inputs that have changed: {listing(changes)}." * bool(changes)


def statistic_table(
    title: str,
    columns: Sequence[Column],
    notes: Sequence[str],
    records: pd.DataFrame,
    *picks: xr.Dataset,
) -> ResultTable:
    """A statistic's table, from its result under each pick, which says how its runs were formed.

    In the ``title``, ``{picks}`` stands for a text such as ``(top / best)``.
    """
    abouts = [result.attrs for result in picks]
    named = " / ".join(filter(None, (about["pick"] for about in abouts)))
    race = (
        "Cells that a race dropped are not missing. A mean over several settings uses only the "
        f"first {abouts[0]['unraced_repeats']} repeats, which all of them have."
    )
    return ResultTable(
        title.replace(" {picks}", f" ({named})" * bool(named)),
        columns,
        [*notes, *map(_pick_note, abouts), race * bool(abouts[0]["unraced_repeats"])],
        records=records,
        warning=changed_inputs(picks[0]),
    )


def _pick_note(about: Mapping[str, Any]) -> str:
    pool = "at all k" if about["pooled_k"] else "at one k"
    notes = {
        "top": f"top: of a method's motifs {pool}, the one that it scores highest. The known "
        "sites play no part in that.",
        "best": f"best: of the {about['candidates']} motifs that a method scores highest {pool}, "
        "the closest to the known sites, by F.",
    }
    return notes.get(about["pick"], "")


def width_note(labels: Iterable[object]) -> str:
    """On the meaning of w, if these labels of k come from `centre_k`."""
    centred = any(re.fullmatch(r"w([-+]\d+)?", str(label)) for label in labels)
    return "w is the dataset's known width." * centred


def averaging_note(axes: list[str]) -> str:
    return f"Each mean is over {listing(axes)}." * bool(axes)


def unknown_direction(metric: str) -> str:
    return (
        f"Nothing is ranked. {how_to_declare(metric)} (nothing is recomputed), or give "
        "`--lower-is-better` or `--higher-is-better`."
    )
