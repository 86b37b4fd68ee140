"""Variance shares as a table."""

from typing import Any

import numpy as np
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.analysis.runs import given_name
from somsweep.analysis.variance import ALL_METHODS, UNATTRIBUTED, variance_shares
from somsweep.render.columns import INCOMPLETE, NOT_APPLICABLE, Column
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing
from somsweep.workflows.tables.parts import statistic_table


def variance_table(cube: Source, metric: str | None = None, **options: Any) -> ResultTable:
    """Lay out `variance_shares` as a table.

    Parameters
    ----------
    cube, metric, **options
        As for `variance_shares`.

    Returns
    -------
    ResultTable
        A row for each term and a column for each method.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.variance_table(cube).title
    'Shares of the variance of loss'
    """
    return tabulate_shares(variance_shares(cube, metric, **options))


def matters_most(result: xr.Dataset) -> str:
    """A sentence that names the parameter with the largest total share."""
    if ALL_METHODS in result.indexes["algorithm"]:
        result = result.sel(algorithm=[ALL_METHODS])
    leading = result["matters_most"].to_series()
    methods = leading[leading != ""].groupby(leading, sort=False).groups
    named = ", and ".join(
        given_name(parameter) + f" for {listing(names)}" * (len(names) < len(leading))
        for parameter, names in methods.items()
    )
    if not named:
        return "No parameter's share of the variance is clearly beyond chance."
    return f"The parameter that matters most is {named}."


def tabulate_shares(result: xr.Dataset) -> ResultTable:
    metric, pick = result.attrs["metric"], result.attrs["pick"]
    sampled = UNATTRIBUTED in result["term"]
    columns, used = [Column("source", result["term"].values)], []
    for name in result["algorithm"].values:
        method = result.sel(algorithm=name)
        cells, planned = int(method["cells"]), int(method["planned"])
        marks = np.where(method["share"].notnull() & (cells < planned), INCOMPLETE, "")
        columns.append(Column(name, method["share"], ".1%", blank=NOT_APPLICABLE, marks=marks))
        if sampled:
            heading = f"{name}, total" if result.sizes["algorithm"] > 1 else "total"
            columns.append(Column(heading, method["total"], ".1%", blank=""))
        used.append(f"{name} {cells:,}" + f"/{planned:,}{INCOMPLETE}" * (cells < planned))
    notes = [
        matters_most(result),
        "Each axis's share is net of seed noise. The seed's share is the variance between seeds "
        "at fixed settings. n/a: the term does not vary for that method.",
        "Total: a parameter's own share and those of all its interactions. Not attributed: "
        "what no smooth function of the parameters explains; more points lessen it." * sampled,
        f"Cells used: {', '.join(used)}.",
        f"{INCOMPLETE} Incomplete: used/planned. A few combinations without a value are filled in "
        "from the axes' own effects; with more, their labels are left out."
        * bool((result["cells"] < result["planned"]).any()),
    ]
    records = result.drop_vars("matters_most").to_dataframe(["algorithm", "term"])
    records = records.dropna(subset="share").reset_index()
    records.insert(2, "variable", metric)
    if pick:
        records.insert(3, "pick", pick)
    title = f"Shares of the variance of {metric} {{picks}}"
    return statistic_table(title, columns, notes, records, result)
