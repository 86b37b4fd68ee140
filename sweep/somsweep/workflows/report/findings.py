"""What a sweep shows, in a few sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.leading_motifs import leaders
from somsweep.analysis.problems import methods_solving
from somsweep.analysis.robustness import Robustness, mean_with_interval
from somsweep.analysis.runs import Runs
from somsweep.analysis.spread import CONFIDENCE
from somsweep.problems.directions import how_to_declare
from somsweep.render.annotated_table import listing
from somsweep.render.table_formats import decimals_for, format_number
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.best import best_table

_LEVEL = 1 - CONFIDENCE
# Cells finish in no random order, so what lacks more than this share of them gets no verdict.
_MOST_MISSING = 0.1
_FEWEST_PAIRS = 6  # With fewer, no signed-rank test reaches that level.


def sentences(study: Study) -> list[str]:
    found: list[str] = []
    if study.metric and any(own["value"].notnull().any() for own in study.runs.methods.values()):
        overall = mean_with_interval(study.runs, ["algorithm"])
        decimals = decimals_for(overall["mean"])
        if (
            study.axes
            and study.lower_is_better is not None
            and not (study.has_sites and study.metric == "score")
        ):
            table = best_table(
                study.cube, study.metric, pick=study.pick, lower_is_better=study.lower_is_better
            )
            found.append(" ".join(table.notes[:2]))
        found += _level(study, overall, decimals)
        for question, statistics in study.robustness:
            found += _dependence(question, statistics, decimals)
        found += _variance(study.variance)
    if study.has_sites and study.cube.sizes["dataset"] == 1:
        found += _leading_motif(study.cube)
    if study.agreement:
        found += _agreement(study.agreement)
    return found


def _is_sound(counts: xr.Dataset) -> xr.DataArray:
    return counts["missing"] <= _MOST_MISSING * (counts["cells"] + counts["missing"])


def _level(study: Study, overall: xr.Dataset, decimals: int) -> Iterator[str]:
    def number(value: xr.DataArray) -> str:
        return format_number(float(value.item()), decimals)

    name = study.runs.description()
    if study.cube.sizes["algorithm"] == 1:
        sentence = f"The mean {name} is {number(overall['mean'])}"
        if overall["mean_low"].notnull():
            low, high = number(overall["mean_low"]), number(overall["mean_high"])
            sentence += f" (95% interval over seeds: {low} to {high})"
        sentence += "."
        if study.runs.pick == "top" and study.metric == "f_measure":
            best = Runs.of(study.cube, "f_measure", "best").mean([])["value"]
            sentence += f" With the answer key choosing the candidate (best), it is {number(best)}."
        yield sentence
    elif study.lower_is_better is None:
        means = [f"{mean['algorithm'].item()} {number(mean)}" for mean in overall["mean"]]
        yield f"Mean {name}: {listing(means)}. {how_to_declare(study.runs.metric)}."
    elif study.comparison and (count := int(study.comparison["paired"].sum())):
        ranked = study.comparison.dropna("algorithm", subset=["mean_rank"])
        first, *others = (
            ranked.isel(algorithm=i) for i in np.argsort(ranked["mean_rank"].values, kind="stable")
        )
        best_first = ranked["overall_mean"].sortby(
            lambda own: own, ascending=bool(study.lower_is_better)
        )
        means = [f"{own['algorithm'].item()} {number(own)}" for own in best_first]
        scope = f" over {count} datasets" if count > 1 else ""
        sentence = f"Mean {name}{scope}: {listing(means)}."
        if (study.comparison["paired"] & (study.comparison["refused"] > 0)).any():
            sentence += " That includes refused inputs, as the comparison's notes say."
        counts = study.comparison[["cells", "missing"]].where(study.comparison["paired"]).sum()
        if others and count > 1 and _is_sound(counts):
            sentence += " " + _lead(first, others[0], count)
        yield sentence


def _lead(first: xr.Dataset, second: xr.Dataset, datasets: int) -> str:
    leader, rival = first["algorithm"].item(), second["algorithm"].item()
    if datasets < _FEWEST_PAIRS:
        return "A test of that order needs more datasets."
    if first["mean_rank"] == second["mean_rank"]:
        return f"By mean rank, {leader} and {rival} tie."
    sentence = f"By mean rank the first is {leader}, which wins on {int(first['wins'])}"
    p_value = float(first["p_holm"].sel(versus=rival))
    verdict = "significant" if p_value < _LEVEL else "not significant"
    return f"{sentence}; its lead over {rival} is {verdict} (corrected p = {p_value:.2g})."


def _dependence(question: Robustness, statistics: xr.Dataset, decimals: int) -> Iterator[str]:
    if statistics["sd"].isnull().all():
        return
    sound = _is_sound(statistics[["cells", "missing"]].sum(question.over))
    sd, p_values = statistics["sd"].where(sound), statistics["p_value"].where(sound)
    if sd.isnull().all():
        yield f"Too many cells are missing to judge the effect of {question.over}."
        return
    count, above = int(p_values.count()), int((p_values < _LEVEL).sum())

    def typical(name: str) -> str:
        among = p_values if count else sd
        return format_number(float(statistics[name].where(among.notnull()).mean()), decimals)

    on_average = " on average" if sd.count() > 1 else ""
    sentence = (
        f"Across {question.over}, the mean has a standard deviation of {typical('sd')}{on_average}"
    )
    noise = f", where seeds alone would give {typical('seed_noise')}"
    if count == 1:
        verdict = "That is beyond noise" if above else "These seeds cannot tell that from noise"
        sentence += f"{noise}. {verdict} (p = {float(p_values.min()):.2g})."
    elif count:
        cases = {"dataset": "datasets", "algorithm": "methods"}
        varied = [cases[axis] for axis in question.rows if statistics.sizes[axis] > 1]
        noun = varied[0] if len(varied) == 1 else "pairs of dataset and method"
        sentence += (
            f"{noise}. It exceeds that noise (p < 0.05) for {above or 'none'} of {count} {noun}"
        )
        sentence += f"; chance would give about {count * _LEVEL:.0f}." if count >= 20 else "."
    else:
        sentence += (
            "." if question.over == "seed" else ". Telling that from noise takes more seeds."
        )
    yield sentence


def _variance(variance: xr.Dataset) -> Iterator[str]:
    sound = variance["cells"] >= (1 - _MOST_MISSING) * variance["planned"]
    shares = pd.DataFrame(variance["share"].where(sound).to_pandas()).dropna(
        axis="columns", how="all"
    )
    if shares.empty:
        return
    method = shares.count().idxmax()  # That of all methods together, where there is one.
    largest = shares[method].dropna().sort_values(ascending=False)
    if len(largest) > 1:
        parts = [f"{term} ({share:.0%})" for term, share in largest[:3].items() if share >= 0.05]
        whose = f" of {method}" if variance.sizes["algorithm"] > 1 else ""
        yield f"The variance between cells{whose} comes mostly from {listing(parts)}."


def _leading_motif(cube: xr.Dataset) -> Iterator[str]:
    method = methods_solving(cube, "motifs")[0]
    for leader in leaders(cube, cube["dataset"].item(), method, 1):
        yield (
            f"The motif that {method} most often ranks first is {leader.consensus}, in "
            f"{leader.count:,} of {leader.done:,} cells."
        )


def _agreement(agreement: xr.Dataset) -> Iterator[str]:
    means = agreement["agreement"].mean(["dataset", "algorithm"]).to_series().dropna()
    parts = [f"{share:.0%} across {axis}" for axis, share in means.items()]
    yield (
        f"Needing no key: the first motif's sites agree {listing(parts)}; "
        f"chance would give {float(agreement['chance'].mean()):.0%}."
    )
