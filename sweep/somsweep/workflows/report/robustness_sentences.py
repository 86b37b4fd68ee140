"""In sentences: which settings matter, and which method they matter least to."""

import numpy as np
import xarray as xr

from somsweep.analysis.robustness import Robustness
from somsweep.analysis.spread import CONFIDENCE
from somsweep.render.annotated_table import listing
from somsweep.workflows.report.study import MOST_MISSING, Study

_MOST_NAMED = 6


def _by_row(statistics: xr.Dataset, name: str) -> np.ndarray:
    """(datasets, methods), with NaN where too many runs are missing for a verdict."""
    cells, missing = (
        statistics.variables[count].values.sum(axis=-1) for count in ("cells", "missing")
    )
    values = np.where(
        missing <= MOST_MISSING * (cells + missing), statistics.variables[name].values, np.nan
    )
    return values.reshape(-1, statistics.sizes["algorithm"])


def steadiest(question: Robustness, statistics: xr.Dataset) -> tuple[str, bool] | None:
    """The method with the least mean spread, and whether its intervals are below all others'."""
    compared = question.runs.takes(question.over).values
    sd, low, high = (_by_row(statistics, name)[:, compared] for name in ("sd", "sd_low", "sd_high"))
    whole = np.isfinite(sd).all(axis=1)
    if compared.sum() < 2 or not whole.any():
        return None
    spreads = sd[whole].mean(axis=0)
    first = spreads.argmin()
    if np.isclose(spreads, spreads[first], atol=0).sum() > 1:
        return None
    is_clear = high[whole, first].mean() < np.delete(low[whole], first, axis=1).mean(axis=0).min()
    return statistics["algorithm"].values[compared][first], bool(is_clear)


def most_robust(study: Study) -> str:
    """A sentence on the first setting that several methods have, or nothing."""
    for question, statistics in study.robustness:
        if found := steadiest(question, statistics):
            method, is_clear = found
            doubt = "" if is_clear else ", though not clearly so"
            return f"The method most robust to {question.over} is {method}{doubt}."
    return ""


def effect(study: Study, question: Robustness, statistics: xr.Dataset) -> str:
    """How far one setting moves the metric, and where that is more than chance."""
    over = question.over
    if not np.isfinite(statistics["sd"].values).any():
        return ""
    ranges, p_values = _by_row(statistics, "range"), _by_row(statistics, "p_value")
    if np.isnan(ranges).all():
        return f"Too many runs are missing to judge the effect of {over}."
    extent = study.number(np.nanmean(ranges))
    on_average = ", on average" if np.isfinite(ranges).sum() > 1 else ""
    sentence = f"Changing {over} moves the mean over a range of {extent}{on_average}."
    tested, beyond = np.isfinite(p_values), p_values <= 1 - CONFIDENCE
    if not tested.any():
        return sentence + (
            " Telling that from chance takes more repeats." * (over != question.runs.repeats)
        )
    if not beyond.any():
        return f"{sentence} The repeats cannot tell that from chance."
    if beyond.sum() == tested.sum():
        always = " in every case" if tested.sum() > 1 else ""
        return f"{sentence} That is more than chance{always} (p < 0.05)."
    methods = statistics["algorithm"].values
    datasets = statistics["dataset"].values if "dataset" in question.rows else [""]
    names = [
        " on ".join([methods[column]] * (len(methods) > 1) + [datasets[row]] * (len(datasets) > 1))
        for row, column in np.argwhere(beyond)
    ]
    return (
        f"{sentence} That is more than chance (p < 0.05) for {listing(names, _MOST_NAMED)}: "
        f"{beyond.sum()} of {tested.sum()} cases, where chance alone would give 1 in 20."
    )
