"""Columns of means, with the marks and notes that say which cells lie behind them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from somsweep.analysis.robustness import by_seed
from somsweep.analysis.runs import Runs
from somsweep.analysis.spread import CONFIDENCE
from somsweep.engine.moments import Moments
from somsweep.render.columns import INCOMPLETE, NOT_APPLICABLE, REFUSED, Column

MARGIN, IS_BEST = "half width", "is best"  # No parameter has a space in its name.


def planned_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows that stand for at least one cell, whether done, missing or refused."""
    return frame[frame["cells"] + frame["missing"] + frame["refused"] > 0].reset_index(drop=True)


def marks(counts: pd.DataFrame) -> np.ndarray:
    """For each row, the signs that some of its cells are missing or were refused."""
    incomplete = np.where(counts["missing"] > 0, INCOMPLETE, "").astype(object)
    return incomplete + np.where(counts["refused"] > 0, REFUSED, "")


def cells_column(counts: pd.DataFrame) -> Column:
    """Each row's number of cells, as ``70`` or, where some are missing, ``63/70*``."""
    planned = "/" + (counts["cells"] + counts["missing"]).astype(str)
    after = np.where(counts["missing"] > 0, planned, "") + marks(counts)
    return Column("cells", counts["cells"], marks=after)


def mean_column(heading: str, means: pd.DataFrame, decimals: int, *, group: str) -> Column:
    """From counts, ``mean``, `MARGIN` and `IS_BEST`. If cells lack: ``0.771 (63/70)*``."""
    used = [
        f" ({cells:.0f}/{cells + missing:.0f})" if missing > 0 else ""
        for cells, missing in zip(means["cells"], means["missing"], strict=True)
    ]
    return Column(
        heading,
        means["mean"],
        decimals,
        group=group,
        marks=np.array(used, object) + marks(means),
        margins=means[MARGIN],
        best=means[IS_BEST],
    )


def margin(standard_error: Any, repeats: Any) -> Any:
    """Half the width of Student's 95% interval of a mean."""
    return standard_error * stdtrit(repeats - 1, (1 + CONFIDENCE) / 2)


def margins(runs: Runs, keep: list[str]) -> xr.DataArray:
    """The `margin` of each mean over all axes but ``keep``."""
    moments = Moments.of(by_seed(runs, keep))
    labels = [(axis, runs.labels[axis]) for axis in keep]
    return xr.DataArray(margin(moments.standard_error, moments.size), labels)


def is_best(values: xr.DataArray, along: str, lower_is_better: bool | None) -> xr.DataArray:
    """Without a direction, no value is."""
    best = values.min(along) if lower_is_better else values.max(along)
    return (values == best) & (lower_is_better is not None)


def side_by_side(picks: Sequence[Column]) -> Column:
    """The same figures under ``top`` and ``best``, as ``0.77 / 0.81``, with the first's marks."""
    if len(picks) == 1:
        return picks[0]
    texts = zip(*(replace(column, marks=None).texts for column in picks), strict=True)
    joined = [" / ".join(each) if set(each) != {picks[0].blank} else None for each in texts]
    return replace(picks[0], values=joined, format=None, margins=None)


def statistic(heading: str, values: Any, decimals: int, **how: Any) -> Column:
    """A column in which a lacking value is one that cannot be computed."""
    return Column(heading, values, decimals, blank=NOT_APPLICABLE, **how)


def mark_notes(counts: pd.DataFrame, refused_runs: str = "are left out") -> list[str]:
    notes = {
        "missing": f"{INCOMPLETE} Incomplete: used/planned. The others failed, have "
        "not been run or gave no finite value.",
        "refused": f"{REFUSED} The method refused the input. Such runs {refused_runs}.",
    }
    return [note for count, note in notes.items() if counts[count].any()]
