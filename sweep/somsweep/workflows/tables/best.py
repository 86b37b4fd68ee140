"""The best setting and its rivals as a table, followed by each dataset's own."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source
from somsweep.analysis.choice.best import best
from somsweep.analysis.runs import with_picks
from somsweep.engine.contenders import ERROR_RATE
from somsweep.engine.selection import Selection
from somsweep.problems.directions import how_to_declare
from somsweep.render.annotated_table import (
    ResultTable,
    cell_counts,
    listing,
    mark_notes,
    with_decimals,
)
from somsweep.render.columns import MISSING, decimals_for, format_number

_FEWEST_ROWS, _MOST_ROWS = 10, 40
_CONFIDENCE = f"{1 - ERROR_RATE:.0%}"
_COLUMNS = ["rank", "mean", "standard_error", "tied", "regret", "worst_regret", "repeats"]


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
    result = best(
        cube,
        metric,
        over,
        pick=pick,
        sel=sel,
        mean=mean,
        pool_k=pool_k,
        candidates=candidates,
        lower_is_better=lower_is_better,
    )
    return tabulate_best(result, decimals)


def tabulate_best(
    result: xr.Dataset, decimals: int | None = None, *, page_rows: int = 0
) -> ResultTable:
    """A page shows up to ``page_rows`` settings, and states the verdict in its own words."""
    over = result.attrs["over"]
    scopes = [result.isel({over: i}) for i in range(result.sizes[over])] if over else [result]
    *each, overall = scopes
    frames = [_rows(scope) for scope in (overall, *each)]
    rows = frames[0][frames[0]["mean"].notna()]
    if decimals is None:
        decimals = decimals_for(
            pd.concat([frame["mean"][:_FEWEST_ROWS] for frame in frames]).median()
        )
    subject = with_picks(result.attrs["metric"], [result.attrs["pick"]])
    where = f", over {overall[over].item()}" if each else ""
    if result.attrs["direction"]:
        shown = rows[: np.clip(rows["tied"].sum() + 3, _FEWEST_ROWS, _MOST_ROWS)]
        title = f"Best settings by {subject}{where}; {result.attrs['direction']} is better"
        notes = (
            _verdict(overall, rows, decimals) if len(rows) else ["No setting has a value on all."]
        )
        following = [_by_dataset(each, decimals)] if each else []
    else:
        shown, title, following = rows[:_MOST_ROWS], f"Mean {subject} of each setting{where}", []
        notes = [unknown_direction(result.attrs["metric"])]
    if page_rows:
        shown, notes = rows[:page_rows], []
    elif len(shown) < len(rows):
        notes.append(f"The first {len(shown)} of {len(rows):,} settings; CSV has them all.")
    if lacking := len(frames[0]) - len(rows):
        notes.append(
            f"Settings left out, for lack of a value{' somewhere' if each else ''}: {lacking:,}."
        )
    if result.attrs["averaged"]:
        notes.append(f"Each repeat is a mean over {listing(result.attrs['averaged'])}.")
    notes += mark_notes(shown)
    data = pd.concat(frames, ignore_index=True)
    return ResultTable(data, _shown(overall, shown, decimals), title, notes, following)


def unknown_direction(metric: str) -> str:
    return (
        f"Nothing is ranked. {how_to_declare(metric)} (nothing is recomputed), or give "
        "--lower-is-better or --higher-is-better."
    )


def _parameters(result: xr.Dataset) -> list[str]:
    return [str(n) for n, c in result.coords.items() if c.dims == ("setting",) and n != "setting"]


def _rows(scope: xr.Dataset) -> pd.DataFrame:
    """The settings on one dataset, or over all, in order of rank."""
    over = [scope.attrs["over"]] if scope.attrs["over"] else []
    columns = [*over, *_parameters(scope), *_COLUMNS, "cells", "missing", "refused"]
    frame = pd.DataFrame({name: scope[name].values[()] for name in columns if name in scope})
    if "rank" not in frame:
        return frame
    is_best = scope["setting"].values == scope["best"].item()
    for name in ("estimate", "tolerance"):
        frame[name] = np.where(is_best, scope[name].item(), np.nan)
    frame["safest"] = scope["setting"].values == scope.attrs["safest"]
    return frame.astype({"rank": "Int64"}).sort_values("rank", kind="stable")


def _shown(scope: xr.Dataset, rows: pd.DataFrame, decimals: int) -> pd.DataFrame:
    shown = {"rank": rows["rank"].astype(str)} if "rank" in rows else {}
    for name in _parameters(scope):
        shown[name] = [
            MISSING if pd.isna(x) else f"{x:.6g}" if isinstance(x, float) else str(x)
            for x in rows[name]
        ]
    shown["mean"] = with_decimals(rows["mean"], decimals)
    if repeated := (rows["repeats"] > 1).any():
        shown["standard error"] = with_decimals(rows["standard_error"], decimals)
    if "tied" in rows and repeated:
        shown["verdict"] = np.select(
            [rows["rank"].to_numpy(int) == 1, rows["tied"]], ["best", "tied"], "worse"
        )
    if "worst_regret" in rows:
        shown["worst regret"] = with_decimals(rows["worst_regret"], decimals)
    if scope.attrs["raced"]:
        shown["repeats"] = rows["repeats"]
    shown["cells"] = cell_counts(rows)
    return pd.DataFrame({name: list(column) for name, column in shown.items()})


def _verdict(scope: xr.Dataset, rows: pd.DataFrame, decimals: int) -> list[str]:
    first, rivals = rows.iloc[0], int(rows["tied"].sum()) - 1
    mean, estimate, tolerance = (
        format_number(first[name], decimals) for name in ("mean", "estimate", "tolerance")
    )
    notes = [f"Best: {scope['best'].item()}."]
    if not (rows["repeats"] > 1).any():
        notes.append(
            f"Its lead may be luck. To tell, add an axis `{scope.attrs['repeats']}`, "
            "or one with `replicate = true`, with two or more finished repeats."
        )
    else:
        if np.isfinite(first["estimate"]):
            notes[0] += f" Expect {estimate} from it"
            notes[0] += (
                "."
                if estimate == mean
                else (f", not {mean}: winners do that well on repeats that did not pick them.")
            )
        if rivals:
            within = (
                f", and is at most {tolerance} better" if np.isfinite(first["tolerance"]) else ""
            )
            notes.append(
                f"The repeats cannot tell it from {rivals:,} more (tied). With "
                f"{_CONFIDENCE} confidence the truly best one is among these "
                f"{rivals + 1:,}{within}."
            )
        elif len(rows) > 1:
            notes.append(f"Every other setting is worse, with {_CONFIDENCE} confidence.")
    if safest := scope.attrs["safest"]:
        regret = format_number(scope["worst_regret"].sel(setting=safest).item(), decimals)
        over = scope.attrs["over"]
        notes.append(
            f"Safest: {safest}. On no {over} is it more than {regret} behind that {over}'s best "
            "(its worst regret)."
        )
    if scope.attrs["raced"]:
        notes.append(
            "Settings with fewer repeats were dropped by a race, which these figures allow for."
        )
    return notes


def _by_dataset(scopes: list[xr.Dataset], decimals: int) -> ResultTable:
    over = scopes[0].attrs["over"]
    firsts = [_rows(scope)[:1].assign(tied=scope["tied"].sum().item() - 1) for scope in scopes]
    data = pd.concat(firsts, ignore_index=True).dropna(subset="mean")
    shown = _shown(
        scopes[0], data.drop(columns=["rank", "tied", "worst_regret"], errors="ignore"), decimals
    )
    shown.insert(0, over, list(data[over].astype(str)))
    notes = []
    if (data["repeats"] > 1).any():
        shown.insert(
            shown.columns.get_loc("mean") + 1, "expect", with_decimals(data["estimate"], decimals)
        )
        shown.insert(shown.columns.get_loc("cells"), "tied with", list(data["tied"]))
        notes.append(
            f"Expect: the mean, less the luck of coming first. --sel {over}=NAME lists the ties."
        )
    return ResultTable(data, shown, f"The best setting for each {over}", notes + mark_notes(data))
