"""The best setting and its rivals as a table, followed by each dataset's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.analysis.choice.best import best
from somsweep.analysis.spread import CONFIDENCE, margin
from somsweep.render.columns import Column, decimals_for, format_number
from somsweep.render.table import ResultTable
from somsweep.render.wording import counted, label_text, listing
from somsweep.workflows.tables.parts import (
    cells_column,
    mark_notes,
    statistic,
    statistic_table,
    unknown_direction,
)

_FEWEST_ROWS, _MOST_ROWS = 10, 40  # In the terminal.
_HEADINGS = {"rank", "verdict", "mean", "repeats", "failed", "cells"}
_RECORDED = [
    *("rank", "mean", "standard_error", "tied", "regret", "worst_regret", "repeats"),
    *("cells", "missing", "refused", "estimate", "tolerance", "safest", "failed", "verdict"),
]


def best_table(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    decimals: int | None = None,
    **options: Any,
) -> ResultTable:
    """Lay out `best` as a table, best setting first.

    Parameters
    ----------
    cube, metric, over, **options
        As for `best`.
    decimals
        How many decimals the figures have.

    Returns
    -------
    ResultTable
        The leading settings over all datasets, ``followed_by`` each dataset's best. Its ``data``
        has every setting, over all datasets and then on each.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": (depth - 2) ** 2 + seed * depth % 3 / 100}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 5}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.best_table(cube).data["depth"].tolist()
    [2, 3, 1]
    """
    result = best(cube, metric, over, **options)
    ranking = Ranking(result, result["setting"].values.item, decimals)
    rows, verdicts = ranking.rows, [unknown_direction(result.attrs["metric"])]
    if result.attrs["direction"]:
        rows = rows[
            rows["verdict"].isin(["tied", "failed"]) | (np.arange(len(rows)) < _FEWEST_ROWS)
        ]
        winner = [f"Best: {ranking.name(place)}." for place in ranking.ranked.index[:1]]
        verdicts = [*winner, ranking.certainty() * len(winner), ranking.failures()]
    table, total = ranking.table(rows[:_MOST_ROWS]), len(ranking.rows)
    cut = f"{len(table)} of the {total:,} settings are shown; `--format csv` has them all."
    return replace(
        table,
        notes=[*verdicts, cut * (len(table) < total), *table.notes],
        records=pd.concat([ranking.overall, *ranking.each], ignore_index=True),
        followed_by=ranking.by_problem(),
    )


class Ranking:
    """What `best` found, as the tables and sentences that the terminal and the report share.

    ``name`` gives a setting's name from its place in the ``result``, which indexes the frames.

    Attributes
    ----------
    overall, each
        All settings in order of rank: over all datasets, and on each if there are several.
    rows, ranked
        Those of ``overall`` that have a mean or have failed; and only those that have a mean.
    """

    def __init__(
        self, result: xr.Dataset, name: Callable[[int], str], decimals: int | None = None
    ) -> None:
        self.result, self.name, self.over = result, name, result.attrs["over"]
        self.parameters = [str(x) for x in result["setting"].coords if x not in result.dims]
        scopes = [result.isel({self.over: n}) for n in range(result.sizes.get(self.over, 0))]
        *self.each, self.overall = map(self._settings_in, scopes or [result])
        self.rows = self.overall[self.overall["mean"].notna() | (self.overall["failed"] > 0)]
        self.ranked = self.rows.dropna(subset="mean")
        self.is_repeated = bool((self.ranked["repeats"] > 1).any())
        leading = self.ranked["mean"][:_FEWEST_ROWS].median()  # Others may have diverged.
        self.decimals = decimals_for(leading) if decimals is None else decimals

    def _settings_in(self, scope: xr.Dataset) -> pd.DataFrame:
        columns = [name for name in (self.over, *self.parameters, *_RECORDED) if name in scope]
        frame = pd.DataFrame({name: scope[name].values[()] for name in columns})
        if "rank" not in frame:
            return frame
        frame.loc[frame["rank"] != 1, ["estimate", "tolerance"]] = np.nan
        is_safest = scope["setting"].values == scope.attrs["safest"]
        frame.insert(frame.columns.get_loc("failed"), "safest", is_safest)
        return frame.astype({"rank": "Int64"}).sort_values("rank", kind="stable")

    def number(self, value: float) -> str:
        return format_number(float(value), self.decimals)

    def table(self, rows: pd.DataFrame) -> ResultTable:
        """Of some of the ``rows``."""
        about, columns, notes = self.result.attrs, self._columns(rows), []
        subject = f"{about['metric']} {{picks}}"
        where = f", over {self.overall[self.over].iloc[0]}" if self.each else ""
        title = f"Mean {subject} of each setting{where}"
        if about["direction"]:
            title = f"Best settings by {subject}{where}; {about['direction']} is better"
            verdicts = rows["verdict"].where(self.is_repeated | (rows["verdict"] != "tied"), "")
            columns[:0] = [Column("rank", rows["rank"]), Column("verdict", verdicts)]
            notes += [
                f"Expect {self.number(x)} from the best: its mean, less the luck of coming first."
                for x in rows["estimate"].dropna()
            ]
            notes += ["Tied: the repeats cannot tell it from the best."] * any(verdicts == "tied")
            notes += [
                f"The safest setting is {self.name(place)}. Its worst regret, the most by which it "
                f"trails the best on any {self.over}, is the least: {self.number(regret)}."
                for place, regret in self.rows.query("safest").get("worst_regret", {}).items()
            ]
        if "worst_regret" in rows:
            columns.append(statistic("worst regret", rows["worst_regret"], self.decimals))
        if about["raced"]:
            columns.append(Column("repeats", rows["repeats"]))
        if rows["failed"].any():
            columns.append(Column("failed", rows["failed"]))
            notes.append("Failed: runs that crashed or diverged. A mean is of the other runs.")
        if lacking := len(self.overall) - len(self.rows):
            notes.append(f"Left out, for lack of runs: {counted(lacking, 'setting')}.")
        if about["averaged"]:
            notes.append(f"Each repeat is a mean over {listing(about['averaged'])}.")
        columns.append(cells_column(rows))
        return statistic_table(title, columns, notes + mark_notes(rows), rows, self.result)

    def _columns(self, rows: pd.DataFrame) -> list[Column]:
        """The parameters, the mean and its standard error."""
        errors = rows["standard_error"]
        first = rows["verdict"] == "best" if "verdict" in rows else None
        return [
            *(Column(self._heading(name), rows[name], label_text) for name in self.parameters),
            Column(
                "mean",
                rows["mean"],
                self.decimals,
                margins=margin(errors, rows["repeats"]),
                best=first,
            ),
            *[statistic("standard error", errors, self.decimals)] * self.is_repeated,
        ]

    def _heading(self, parameter: str) -> str:
        """The user's name for it, without the result's underscore unless a column has that name."""
        given = parameter.removesuffix("_")
        return given if given in self.result and given not in _HEADINGS else parameter

    def by_problem(self) -> list[ResultTable]:
        """A table of each dataset's own best setting, if there are several and a direction."""
        if not (self.each and self.result.attrs["direction"]):
            return []
        rows = pd.concat(frame[:1].assign(tied=frame["tied"].sum() - 1) for frame in self.each)
        rows = rows.dropna(subset="mean").drop(columns="verdict")
        columns = [Column(self.over, rows[self.over], label_text), *self._columns(rows)]
        if self.is_repeated:
            columns += [statistic("expect", rows["estimate"], self.decimals)]
            columns += [Column("tied with", rows["tied"])]
        title = f"The best setting for each {self.over}"
        return [ResultTable(title, [*columns, cells_column(rows)], mark_notes(rows))]

    def certainty(self) -> str:
        others = self.ranked[1:]
        rivals = others.index[others["tied"]]
        if not self.is_repeated:
            return "No setting has been repeated, so its lead may be luck."
        if not len(rivals):
            worse = f"Every other setting is worse, with {CONFIDENCE:.0%} confidence."
            return worse if len(others) else "It is the only setting with a value."
        named = f"{len(rivals):,} of the {len(others):,} others"
        named = self.name(rivals[0]) if len(rivals) == 1 else named
        tolerance = self.ranked["tolerance"].iloc[0]
        bound = f", and is at most {self.number(tolerance)} better" * bool(np.isfinite(tolerance))
        return (
            f"The repeats cannot tell this setting from {named}. With {CONFIDENCE:.0%} confidence "
            f"the truly best is one of these {len(rivals) + 1:,}{bound}."
        )

    def failures(self) -> str:
        """How often settings failed, for the one of them whose other runs look best."""
        failing = self.rows[self.rows["failed"] > 0].sort_values("regret", kind="stable")
        if failing.empty:
            return ""
        failed, finished = failing[["failed", "cells"]].iloc[0]
        others = f", and {counted(len(failing) - 1, 'more setting')} had failures"
        return (
            f"Failures count against a setting: {self.name(failing.index[0])} failed in {failed:,} "
            f"of {counted(failed + finished, 'run')}{others * (len(failing) > 1)}."
        )
