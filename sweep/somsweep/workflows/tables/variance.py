"""Variance shares as a table."""

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.analysis.runs import with_picks
from somsweep.analysis.variance import UNATTRIBUTED, variance_shares
from somsweep.engine.selection import Selection
from somsweep.render.annotated_table import NOT_APPLICABLE, ResultTable
from somsweep.render.columns import INCOMPLETE


def variance_table(
    cube: Source, metric: str | None = None, *, pick: str = "top", sel: Selection | None = None
) -> ResultTable:
    """Lay out `variance_shares` as a table.

    Parameters
    ----------
    cube, metric, pick, sel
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
    return tabulate_shares(variance_shares(cube, metric, pick=pick, sel=sel))


def tabulate_shares(result: xr.Dataset) -> ResultTable:
    metric, pick = result.attrs["metric"], result.attrs["pick"]
    sampled = UNATTRIBUTED in result["term"]
    shown = {"source": [*result["term"].values, "cells"]}
    for name in result["algorithm"].values:
        method = result.sel(algorithm=name)
        used, planned = int(method["cells"]), int(method["planned"])
        mark = INCOMPLETE if used < planned else ""
        shares = [
            NOT_APPLICABLE if np.isnan(x) else f"{x:.1%}{mark}" for x in method["share"].values
        ]
        shown[name] = [*shares, f"{used}/{planned}{mark}" if mark else str(used)]
        if sampled:
            totals = ["" if np.isnan(x) else f"{x:.1%}{mark}" for x in method["total"].values]
            shown[f"{name}, total" if result.sizes["algorithm"] > 1 else "total"] = [*totals, ""]
    notes = [
        "Each axis's share is net of seed noise. The seed's share is the variance between seeds "
        "at fixed settings. n/a: the term does not vary for that method.",
    ]
    if sampled:
        notes.append(
            "Total: a parameter's own share and those of all its interactions. Not attributed: "
            "what no smooth function of the parameters explains; more points lessen it."
        )
    notes += result.attrs["notes"]
    if pick:
        notes.append(f"{pick} is picked at each k, so that k has a share too.")
    if (result["cells"] < result["planned"]).any():
        notes.append(
            f"{INCOMPLETE} Incomplete: used/planned. Shares need a value for every "
            "combination of labels, so labels with gaps are left out."
        )
    data = result.to_dataframe(["algorithm", "term"]).dropna(subset="share").reset_index()
    data.insert(2, "variable", metric)
    if pick:
        data.insert(3, "pick", pick)
    title = f"Shares of the variance of {with_picks(metric, [pick])}"
    return ResultTable(data, pd.DataFrame(shown), title, notes)
