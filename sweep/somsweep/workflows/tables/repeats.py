"""The repeats that a wanted precision will need, as a table."""

from typing import Any

from somsweep.analysis.cells import Source, as_frame
from somsweep.analysis.choice.repeats import repeats_needed
from somsweep.engine.progress import duration
from somsweep.render.columns import Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.workflows.tables.parts import statistic, statistic_table


def repeats_table(
    cube: Source, metric: str | None = None, over: str | None = None, **options: Any
) -> ResultTable:
    """Lay out `repeats_needed` as a table.

    Parameters
    ----------
    cube, metric, over, **options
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
    result = repeats_needed(cube, metric, over, **options)
    about, rows = result.attrs, as_frame(result, result.dims)
    decimals = decimals_for(rows["sd"])
    columns = [
        *(Column(str(axis), rows[axis], str) for axis in result.dims),
        statistic("sd", rows["sd"], decimals, group="so far"),
        Column("repeats", rows["repeats"], group="so far"),
        statistic("within", rows["half_width"], decimals, group="so far"),
        statistic("needed", rows["needed"], 0, group="repeats"),
        statistic("at most", rows["enough"], 0, group="repeats"),
        statistic("cells", rows["further_cells"], 0, group="still to run"),
        Column("on one core", rows["seconds"], duration, group="still to run"),
    ]
    notes = [
        "Within: half the width of a mean's 95% interval. sd: between the repeats of one setting, "
        "among the better half of the settings if the metric's direction is known. At most: with "
        "95% confidence, since that sd is itself an estimate.",
        "Cells and time are for giving every setting the repeats needed. A race takes fewer.",
    ]
    subject = f"each mean {about['metric']} {{picks}} to within {about['precision']:g}"
    records = rows.assign(precision=about["precision"])
    return statistic_table(f"Repeats needed to know {subject}", columns, notes, records, result)
