"""The parts that the statistics' tables share: columns of means, marks, notes and advice."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source, as_frame
from somsweep.analysis.runs import COUNTS, MARGIN, Runs
from somsweep.problems.directions import how_to_declare
from somsweep.render.columns import INCOMPLETE, NOT_APPLICABLE, REFUSED, Column
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing

IS_AVERAGE = "is average"  # No parameter has a space in its name.
_AVERAGED = {"mean", "sd", "seed_noise", "range", "worst"}


def planned_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows that stand for at least one cell, whether done, missing or refused."""
    return frame[frame["cells"] + frame["missing"] + frame["refused"] > 0].reset_index(drop=True)


def marks(counts: pd.DataFrame) -> np.ndarray:
    """For each row, the signs that some of its cells are missing or were refused."""
    incomplete = np.where(counts["missing"] > 0, INCOMPLETE, "").astype(object)
    return incomplete + np.where(counts["refused"] > 0, REFUSED, "")


def mark_notes(counts: pd.DataFrame, refused_runs: str = "are left out") -> list[str]:
    notes = {
        "missing": f"{INCOMPLETE} Incomplete: used/planned. The others failed, have "
        "not been run or gave no finite value.",
        "refused": f"{REFUSED} The method refused the input. Such runs {refused_runs}.",
    }
    return [note for count, note in notes.items() if counts[count].any()]


def _counted_marks(counts: pd.DataFrame, form: str) -> np.ndarray:
    """`marks`, after the cells used and planned in the rows that lack some."""
    pairs = zip(counts["cells"], counts["missing"], strict=True)
    written = [form.format(used=n, planned=n + missing) if missing else "" for n, missing in pairs]
    return np.array(written, object) + marks(counts)


def cells_column(counts: pd.DataFrame) -> Column:
    """Each row's number of cells, as ``70`` or, where some are missing, ``63/70*``."""
    return Column("cells", counts["cells"], marks=_counted_marks(counts, "/{planned}"))


def statistic(heading: str, values: Any, decimals: int, **how: Any) -> Column:
    """A column in which a lacking value is one that cannot be computed."""
    return Column(heading, values, decimals, blank=NOT_APPLICABLE, **how)


def mean_columns(
    means: pd.DataFrame, across: str, decimals: int, lower_is_better: bool | None, group: str = ""
) -> list[Column]:
    """A column of means for each label of an axis. If cells lack: ``0.771 (63/70)*``."""
    parts = dict(iter(means.groupby(across, sort=False, dropna=False)))
    best = (np.fmin if lower_is_better else np.fmax).reduce([x["mean"] for x in parts.values()])
    return [
        Column(
            str(label),
            rows["mean"],
            decimals,
            group=group,
            marks=_counted_marks(rows, " ({used}/{planned})"),
            margins=rows[MARGIN],
            best=(rows["mean"] == best) & (lower_is_better is not None),
        )
        for label, rows in parts.items()
    ]


def side_by_side(column: Column, picks: int) -> Column:
    """Join neighbouring rows, which differ in their pick, as ``0.77 / 0.81``."""
    if picks == 1:
        return column
    texts = np.reshape(replace(column, marks=None).texts, (-1, picks))
    joined = [" / ".join(each) if set(each) != {column.blank} else None for each in texts]
    return replace(column.take(slice(None, None, picks)), values=joined, format=None, margins=None)


def interleaved(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The same rows under each pick, as one frame in which they are neighbours."""
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def with_averages(
    rows: pd.DataFrame, result: xr.Dataset, shared: xr.DataArray, runs: Runs
) -> pd.DataFrame:
    """Below one pick's rows, the ``result``'s average over two or more ``shared`` datasets."""
    rows = rows.assign(**{IS_AVERAGE: False})
    if shared.sum() > 1:
        (axis,) = map(str, shared.dims)
        keep = [str(dim) for dim in result["cells"].dims if dim != axis]
        kept = result.isel({axis: shared.values})
        average = kept[list(_AVERAGED & {*kept})].mean(axis).merge(kept[COUNTS].sum(axis))
        if "mean" in average and shared.all():
            average[MARGIN] = keep, runs.margins(keep)
        labels = {axis: f"mean of {int(shared.sum())}", IS_AVERAGE: True}
        rows = pd.concat([rows, as_frame(average, keep).assign(**labels)])
    return rows.reset_index(drop=True).assign(pick=runs.pick)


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
        "This sweep was a race: the cells that it dropped are not missing. A mean over several "
        f"settings uses only the first {abouts[0]['unraced_repeats']} repeats, which all have."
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
