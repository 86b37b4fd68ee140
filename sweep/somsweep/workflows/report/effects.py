"""A verdict on one parameter: whether it matters, and to which method it matters least."""

import math
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from somsweep.analysis.cells import as_frame
from somsweep.analysis.robustness import Robustness
from somsweep.render.wording import listing
from somsweep.workflows.tables.robustness import row_names

# Runs finish in no random order, so no verdict is given while more than this share is pending.
MOST_PENDING = 0.1
_MOST_NAMED = 2


class Effect(NamedTuple):
    """How far one parameter moves the metric, and the method that it moves least, if any."""

    range: float
    beyond_chance: str
    most_robust: str | None = None
    sd: float = np.nan
    next_sd: float = np.nan

    @classmethod
    def of(cls, question: Robustness, statistics: xr.Dataset) -> Self:
        rows = as_frame(statistics.drop_dims(question.over), question.rows)
        for count in ("cells", "missing", "failed"):
            rows[count] = statistics[count].values.sum(axis=-1).ravel()
        rows = rows.dropna(subset="sd")
        pending = rows["missing"] - rows["failed"]
        rows = rows[pending <= MOST_PENDING * (rows["cells"] + rows["missing"])]
        if rows.empty:
            return cls(np.nan, "too few runs to tell")
        tested, beyond = rows["p_value"].count(), rows["beyond_noise"].sum()
        verdict = "yes" if beyond else "no" if tested else "needs repeats"
        if 0 < beyond < tested:
            named = listing(row_names(question, rows)[rows["beyond_noise"]])
            verdict = f"in {beyond} of {tested} cases" + f": {named}" * int(beyond <= _MOST_NAMED)
        effect = cls(rows["range"].mean(), verdict)

        # Methods are compared on the datasets on which all have a spread.
        problems = [rows[axis] for axis in question.rows if axis != "algorithm"] or rows.index * 0
        whole = rows.groupby(problems)["sd"].transform("size") == rows["algorithm"].nunique()
        spreads = rows[whole].assign(failing=rows["failed"] / (rows["cells"] + rows["failed"]))
        spreads = spreads.groupby("algorithm")[["sd", "sd_low", "sd_high", "failing"]].mean()
        spreads = spreads.sort_values("sd")
        if len(spreads) < 2 or math.isclose(*spreads["sd"][:2], rel_tol=1e-5):
            return effect
        method, first = spreads.index[0], spreads.iloc[0]
        if first["failing"] > spreads["failing"].min():
            method += ", where it does not fail"
        elif not first["sd_high"] < spreads["sd_low"][1:].min():
            method += ", though not clearly so"
        return cls(effect.range, verdict, method, *spreads["sd"][:2])
