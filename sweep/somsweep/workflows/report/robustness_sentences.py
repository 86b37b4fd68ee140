"""In sentences: which settings matter, and which method they matter least to."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from somsweep.analysis.robustness import Robustness
from somsweep.analysis.spread import CONFIDENCE
from somsweep.render.annotated_table import listing
from somsweep.workflows.report.study import MOST_MISSING, Study

_MOST_NAMED = 6


class Steadiest(NamedTuple):
    """The method with the least mean spread, and the one after it.

    It ``is_clear`` if its intervals are below all others'.
    """

    method: str
    spread: float
    next_method: str
    next_spread: float
    is_clear: bool


def _by_row(statistics: xr.Dataset, name: str) -> np.ndarray:
    """(datasets, methods), with NaN where too many runs are missing for a verdict."""
    cells, missing = (
        statistics.variables[count].values.sum(axis=-1) for count in ("cells", "missing")
    )
    values = np.where(
        missing <= MOST_MISSING * (cells + missing), statistics.variables[name].values, np.nan
    )
    return values.reshape(-1, statistics.sizes["algorithm"])


def steadiest(question: Robustness, statistics: xr.Dataset) -> Steadiest | None:
    compared = question.runs.takes(question.over).values
    sd, low, high = (_by_row(statistics, name)[:, compared] for name in ("sd", "sd_low", "sd_high"))
    whole = np.isfinite(sd).all(axis=1)
    if compared.sum() < 2 or not whole.any():
        return None
    spreads = sd[whole].mean(axis=0)
    first, second = spreads.argsort()[:2]
    if np.isclose(spreads, spreads[first], atol=0).sum() > 1:
        return None
    is_clear = high[whole, first].mean() < np.delete(low[whole], first, axis=1).mean(axis=0).min()
    names = statistics["algorithm"].values[compared]
    return Steadiest(names[first], spreads[first], names[second], spreads[second], bool(is_clear))


def most_robust(study: Study) -> str:
    """A sentence on the first setting that several methods have, or nothing."""
    for question, statistics in study.robustness:
        if found := steadiest(question, statistics):
            doubt = "" if found.is_clear else ", though not clearly so"
            return f"The method most robust to {question.over} is {found.method}{doubt}."
    return ""


def robustness_order(study: Study, question: Robustness, statistics: xr.Dataset) -> str:
    """The evidence for `most_robust`."""
    if not (found := steadiest(question, statistics)):
        return ""
    return (
        f"The most robust is {found.method}: its means have a standard deviation of "
        f"{study.number(found.spread)}, against {study.number(found.next_spread)} for "
        f"{found.next_method}{'' if found.is_clear else ', a lead that may be chance'}."
    )


def effect(study: Study, question: Robustness, statistics: xr.Dataset) -> str:
    """How far one setting moves the metric, and where that is more than chance."""
    over = question.over
    if not np.isfinite(statistics["sd"].values).any():
        return ""
    ranges = _by_row(statistics, "range")
    if np.isnan(ranges).all():
        return f"Too many runs are missing to judge the effect of {over}."
    extent = study.number(np.nanmean(ranges))
    on_average = ", on average" if np.isfinite(ranges).sum() > 1 else ""
    sentence = f"Changing {over} moves the mean {study.label} over a range of {extent}{on_average}."
    return f"{sentence} {_against_chance(study, question, statistics)}".strip()


def _against_chance(study: Study, question: Robustness, statistics: xr.Dataset) -> str:
    p_values = _by_row(statistics, "p_value")
    tested, beyond = np.isfinite(p_values), p_values <= 1 - CONFIDENCE
    if not tested.any():
        return "Telling that from chance takes more repeats." * (
            question.over != question.runs.repeats
        )
    if not beyond.any():
        if question.over in study.sampled:
            return "The other parameters, which vary with it, could account for that."
        return "The repeats cannot tell that from chance."
    if beyond.sum() == tested.sum():
        return f"That is more than chance{' in every case' * int(tested.sum() > 1)} (p < 0.05)."
    methods = statistics["algorithm"].values
    datasets = statistics["dataset"].values if "dataset" in question.rows else [""]
    mostly = 2 * beyond.sum() > tested.sum()
    names = [
        " on ".join([methods[column]] * (len(methods) > 1) + [datasets[row]] * (len(datasets) > 1))
        for row, column in np.argwhere(tested & ~beyond if mostly else beyond)
    ]
    cases = f"That is more than chance (p < 0.05) in {beyond.sum()} of {tested.sum()} cases"
    if mostly:
        return f"{cases}: all but {listing(names, _MOST_NAMED)}."
    return f"{cases}: {listing(names, _MOST_NAMED)}. Chance alone would give 1 case in 20."
