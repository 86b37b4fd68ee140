"""The repeats that a wanted precision will need, as a table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from somsweep.analysis.cells import Source, as_frame
from somsweep.analysis.choice.repeats import repeats_needed
from somsweep.analysis.runs import with_picks
from somsweep.engine.progress import duration
from somsweep.engine.selection import Selection
from somsweep.render.annotated_table import NOT_APPLICABLE, ResultTable, with_decimals
from somsweep.render.columns import decimals_for


def repeats_table(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    precision: float | None = None,
    pick: str = "top",
    sel: Selection | None = None,
    mean: str | Iterable[str] = (),
    lower_is_better: bool | None = None,
) -> ResultTable:
    """Lay out `repeats_needed` as a table.

    Parameters
    ----------
    cube, metric, over, precision, pick, sel, mean, lower_is_better
        As for `repeats_needed`.

    Returns
    -------
    ResultTable
        A row for each dataset, and one for the mean over all.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.repeats_table(cube, precision=0.2).title
    'Repeats needed to know each mean loss to within 0.2'
    """
    result = repeats_needed(
        cube,
        metric,
        over,
        precision=precision,
        pick=pick,
        sel=sel,
        mean=mean,
        lower_is_better=lower_is_better,
    )
    about, data = result.attrs, as_frame(result, result.dims)
    decimals = decimals_for(data["sd"])
    shown = {("", axis): data[axis].astype(str) for axis in result.dims} | {
        ("so far", "sd"): with_decimals(data["sd"], decimals),
        ("so far", "repeats"): data["repeats"],
        ("so far", "within"): with_decimals(data["half_width"], decimals),
        ("repeats", "needed"): with_decimals(data["needed"], 0),
        ("repeats", "at most"): with_decimals(data["enough"], 0),
        ("still to run", "cells"): with_decimals(data["further_cells"], 0),
        ("still to run", "on one core"): [
            NOT_APPLICABLE if np.isnan(seconds) else duration(seconds)
            for seconds in data["seconds"]
        ],
    }
    notes = [
        "Within: half the width of a mean's 95% interval. sd: between the repeats of one setting, "
        "among the better half of the settings if the metric's direction is known. At most: with "
        "95% confidence, since that sd is itself an estimate.",
        "Cells and time are for giving every setting the repeats needed. `run --race` takes fewer.",
    ]
    subject = with_picks(about["metric"], [about["pick"]])
    title = f"Repeats needed to know each mean {subject} to within {about['precision']:g}"
    return ResultTable(data.assign(precision=about["precision"]), pd.DataFrame(shown), title, notes)
