"""A table of results, and the marks on those of its figures that lack some cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from somsweep.render.columns import INCOMPLETE, MISSING, REFUSED, format_number
from somsweep.render.table_formats import SEPARATORS, format_table
from somsweep.render.wording import listing as listing

NOT_APPLICABLE = "n/a"


@dataclass(frozen=True, repr=False)
class ResultTable:
    """A table of results, which prints as text and shows as a table in a notebook.

    Attributes
    ----------
    data
        The numbers at full precision, with a column for each count of cells.
    shown
        What a reader sees: rounded figures, marked where cells are missing.
    title, notes
        The text above and below it.
    followed_by
        Further tables that are printed with it.
    """

    data: pd.DataFrame
    shown: pd.DataFrame
    title: str
    notes: Sequence[str] = ()
    followed_by: Sequence["ResultTable"] = ()

    def format(self, format: str = "text") -> str:
        """As ``text``, ``markdown`` or ``latex``; or its ``data`` alone, as ``csv`` or ``tsv``."""
        if format in SEPARATORS:
            return format_table(self.data, format)
        return "\n".join(
            format_table(table.shown, format, title=table.title, notes=table.notes)
            for table in (self, *self.followed_by)
        )

    def __repr__(self) -> str:
        return self.format().rstrip()

    def _repr_markdown_(self) -> str:
        return self.format("markdown")


def planned_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows that stand for at least one cell, whether done, missing or refused."""
    return frame[frame["cells"] + frame["missing"] + frame["refused"] > 0].reset_index(drop=True)


def with_decimals(values: Iterable[float], decimals: int) -> list[str]:
    return [NOT_APPLICABLE if math.isnan(x) else format_number(x, decimals) for x in values]


def marks(counts: pd.DataFrame) -> np.ndarray:
    """For each row, the signs that some of its cells are missing or were refused."""
    incomplete = np.where(counts["missing"] > 0, INCOMPLETE, "").astype(object)
    return incomplete + np.where(counts["refused"] > 0, REFUSED, "")


def cell_counts(counts: pd.DataFrame) -> np.ndarray:
    """Each row's number of cells, as ``70`` or, where some are missing, ``63/70*``."""
    done, planned = counts["cells"].astype(str), (counts["cells"] + counts["missing"]).astype(str)
    return np.where(done == planned, done, done + "/" + planned) + marks(counts)


def annotated(texts: Iterable[str], counts: pd.DataFrame) -> list[str]:
    """Figures with their marks. An incomplete one gives its count: ``0.771 (63/70)*``."""
    return [
        f"{MISSING if text == NOT_APPLICABLE else text} ({cells}/{cells + missing}){mark}"
        if missing
        else text + mark
        for text, cells, missing, mark in zip(
            texts, counts["cells"], counts["missing"], marks(counts), strict=True
        )
    ]


def mark_notes(counts: pd.DataFrame, refused_runs: str = "are left out") -> list[str]:
    notes = {
        "missing": f"{INCOMPLETE} Incomplete: used/planned. The others failed, have "
        "not been run or gave no finite value.",
        "refused": f"{REFUSED} The method refused the input. Such runs {refused_runs}.",
    }
    return [note for count, note in notes.items() if counts[count].any()]


def runs_note(counts: pd.DataFrame) -> list[str]:
    """A table's note on how many runs of each method its complete figures average."""
    complete = counts[(counts["missing"] == 0) & (counts["runs"] > 0)]
    sizes = {
        name: " to ".join(map(str, dict.fromkeys([runs.min(), runs.max()])))
        for name, runs in complete.groupby("algorithm", sort=False)["runs"]
    }
    if len(set(sizes.values())) == 1 and len(sizes) == counts["algorithm"].nunique():
        return [f"Values in each complete mean: {next(iter(sizes.values()))}."]
    listed = ", ".join(f"{name} {size}" for name, size in sizes.items())
    return [f"Values in each complete mean: {listed}."] if sizes else []


def side_by_side(texts: Sequence[Sequence[str]]) -> list[str]:
    """The same figures under ``top`` and ``best``, as ``0.77 / 0.81``."""
    return [
        picks[0] if set(picks) <= {NOT_APPLICABLE} else " / ".join(picks)
        for picks in zip(*texts, strict=True)
    ]
