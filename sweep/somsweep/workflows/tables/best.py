"""The best setting and its rivals as a table, followed by each dataset's own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source, select
from somsweep.analysis.choice.best import best
from somsweep.analysis.spread import CONFIDENCE
from somsweep.engine.selection import Selection
from somsweep.render.columns import Column, decimals_for, format_number
from somsweep.render.table import ResultTable
from somsweep.render.wording import counted, label_text, listing
from somsweep.workflows.tables.counts import cells_column, margin, mark_notes, statistic
from somsweep.workflows.tables.notes import changed_inputs, unknown_direction, with_picks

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
    pick: str = "top",
    sel: Selection | None = None,
    mean: str | Iterable[str] = (),
    pool_k: bool = False,
    candidates: int | None = None,
    lower_is_better: bool | None = None,
    decimals: int | None = None,
) -> ResultTable:
    """Lay out `best` as a table, best setting first.

    Parameters
    ----------
    cube, metric, over, pick, sel, mean, pool_k, candidates, lower_is_better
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
    cube = select(cube, sel)
    result = best(
        cube,
        metric,
        over,
        pick=pick,
        mean=mean,
        pool_k=pool_k,
        candidates=candidates,
        lower_is_better=lower_is_better,
    )
    ranking = Ranking(result, result["setting"].values.item, decimals)
    rows, direction = ranking.rows, result.attrs["direction"]
    shown, verdicts = rows[:_MOST_ROWS], [unknown_direction(result.attrs["metric"])]
    if direction:
        notable = rows["verdict"].isin(["tied", "failed"]) | (np.arange(len(rows)) < _FEWEST_ROWS)
        shown, verdicts = rows[notable][:_MOST_ROWS], [ranking.failures()]
    if direction and len(ranking.ranked):
        winner = f"Best: {ranking.overall['best'].item()}. {ranking.luck()}".strip()
        verdicts = [winner, ranking.certainty(), ranking.failures(), ranking.safest()]
    table = ranking.table(shown)
    cut = f"{len(shown)} of the {len(rows):,} settings are shown; `--format csv` has them all."
    return replace(
        table,
        notes=[*verdicts, cut * (len(shown) < len(rows)), *table.notes],
        records=pd.concat(map(_settings_in, [ranking.overall, *ranking.each]), ignore_index=True),
        warning=changed_inputs(cube),
        followed_by=ranking.by_problem(),
    )


def _parameters(result: xr.Dataset) -> list[str]:
    return [str(n) for n, c in result.coords.items() if c.dims == ("setting",) and n != "setting"]


def _settings_in(scope: xr.Dataset) -> pd.DataFrame:
    """The settings on one dataset, or over all, in order of rank and indexed by their places."""
    if is_ranked := "rank" in scope:
        is_best = scope["rank"] == 1
        scope = scope.assign(
            estimate=scope["estimate"].where(is_best),
            tolerance=scope["tolerance"].where(is_best),
            safest=scope["setting"] == scope.attrs["safest"],
        )
    columns = [scope.attrs["over"], *_parameters(scope), *_RECORDED]
    frame = pd.DataFrame({name: scope[name].values[()] for name in columns if name in scope})
    return (
        frame.astype({"rank": "Int64"}).sort_values("rank", kind="stable") if is_ranked else frame
    )


@dataclass
class Ranking:
    """What `best` found, as the tables and sentences that the terminal and the report share.

    ``name`` gives a setting's name from its place in the ``result``.
    """

    result: xr.Dataset
    name: Callable[[int], str]
    chosen_decimals: int | None = None

    @cached_property
    def overall(self) -> xr.Dataset:
        over = self.result.attrs["over"]
        return self.result.isel({over: -1}) if over else self.result

    @cached_property
    def each(self) -> list[xr.Dataset]:
        """The result on each dataset, if there are several."""
        over = self.result.attrs["over"]
        return [self.result.isel({over: n}) for n in range(self.result.sizes.get(over, 1) - 1)]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The settings that have a mean over all datasets, and then those that only failed."""
        settings = _settings_in(self.overall)
        return settings[settings["mean"].notna() | (settings["failed"] > 0)]

    @cached_property
    def ranked(self) -> pd.DataFrame:
        return self.rows.dropna(subset="mean")

    @cached_property
    def decimals(self) -> int:
        """Enough for the leading means. Others may have diverged."""
        if self.chosen_decimals is not None:
            return self.chosen_decimals
        return decimals_for(self.ranked["mean"][:_FEWEST_ROWS].median())

    @cached_property
    def is_repeated(self) -> bool:
        return bool((self.ranked["repeats"] > 1).any())

    def number(self, value: float) -> str:
        return format_number(float(value), self.decimals)

    def table(self, rows: pd.DataFrame) -> ResultTable:
        """Of some of the `rows`."""
        about, columns, notes = self.result.attrs, self._columns(rows), []
        subject = with_picks(about["metric"], [about["pick"]])
        where = f", over {self.overall[about['over']].item()}" if self.each else ""
        title = f"Mean {subject} of each setting{where}"
        if about["direction"]:
            title = f"Best settings by {subject}{where}; {about['direction']} is better"
            verdicts = rows["verdict"].where(self.is_repeated | (rows["verdict"] != "tied"), "")
            columns[:0] = [Column("rank", rows["rank"]), Column("verdict", verdicts)]
            notes = [
                "Tied: the repeats cannot tell it from the best." * any(verdicts == "tied"),
                "Failed: runs that crashed or gave no finite value. They count against a setting's "
                "rank, though its mean is that of its other runs." * any(rows["failed"]),
            ]
        if "worst_regret" in rows:
            columns.append(statistic("worst regret", rows["worst_regret"], self.decimals))
            notes.append(
                f"Worst regret: the most by which it trails the best on any {about['over']}."
            )
        if about["raced"]:
            columns.append(Column("repeats", rows["repeats"]))
            notes.append(
                "A race dropped the settings with fewer repeats; the verdicts allow for it."
            )
        if rows["failed"].any():
            columns.append(Column("failed", rows["failed"]))
        if lacking := self.result.sizes["setting"] - len(self.rows):
            notes.append(f"Left out, for lack of runs: {counted(lacking, 'setting')}.")
        if about["averaged"]:
            notes.append(f"Each repeat is a mean over {listing(about['averaged'])}.")
        return ResultTable(title, [*columns, cells_column(rows)], notes + mark_notes(rows))

    def _columns(self, rows: pd.DataFrame) -> list[Column]:
        """The parameters, the mean and its standard error."""
        errors = rows["standard_error"]
        margins = margin(errors, rows["repeats"])
        first = rows["verdict"] == "best" if "verdict" in rows else None
        return [
            *(Column(self._heading(x), rows[x], label_text) for x in _parameters(self.result)),
            Column("mean", rows["mean"], self.decimals, margins=margins, best=first),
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
        over = self.result.attrs["over"]
        firsts = (_settings_in(x)[:1].assign(tied=int(x["tied"].sum()) - 1) for x in self.each)
        rows = pd.concat(firsts).dropna(subset="mean").drop(columns="verdict")
        columns, notes = [Column(over, rows[over], label_text), *self._columns(rows)], []
        if self.is_repeated:
            columns += [statistic("expect", rows["estimate"], self.decimals)]
            columns += [Column("tied with", rows["tied"])]
            notes = ["Expect: the mean, less the luck of coming first."]
        title = f"The best setting for each {over}"
        return [ResultTable(title, [*columns, cells_column(rows)], notes + mark_notes(rows))]

    def luck(self) -> str:
        mean, estimate = self.ranked.iloc[0][["mean", "estimate"]]
        if np.isnan(estimate):
            return ""
        expect = f"Expect {self.number(estimate)} from the best setting"
        if self.number(mean) == self.number(estimate):
            return f"{expect}."
        return f"{expect}: its mean of {self.number(mean)} includes the luck that put it first."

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
        tolerance = float(self.overall["tolerance"])
        bound = f", and is at most {self.number(tolerance)} better" * bool(np.isfinite(tolerance))
        return (
            f"The repeats cannot tell this setting from {named}. With {CONFIDENCE:.0%} confidence "
            f"the truly best is one of these {len(rivals) + 1:,}{bound}."
        )

    def failures(self) -> str:
        """How often settings failed, starting with the best and those whose means look better."""
        failing = self.rows[self.rows["failed"] > 0].sort_values("regret", kind="stable")
        parts = [
            f"{self.name(row.Index)} failed in {row.failed:,} of "
            f"{counted(row.failed + row.cells, 'run')}"
            for row in failing[["failed", "cells"]][:2].itertuples()
        ]
        if len(failing) > len(parts):
            parts.append(f"{counted(len(failing) - len(parts), 'more setting')} had failures")
        return f"Failures count against a setting: {'; '.join(parts)}." * bool(parts)

    def safest(self) -> str:
        if not self.rows["safest"].any():
            return ""
        place = self.rows["safest"].idxmax()
        which = "also the best" if place == self.ranked.index[0] else self.name(place)
        regret = self.number(self.rows["worst_regret"][place])
        return f"The safest setting is {which}: it has the least worst regret, {regret}."
