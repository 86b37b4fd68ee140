"""What a report opens with: the finding, how sure it is, and what to do next."""

import math
import re

import numpy as np
import pandas as pd

from somsweep.analysis.cells import has_results
from somsweep.analysis.parameters import parameters_of
from somsweep.analysis.site_agreement import Leader
from somsweep.analysis.spread import margin
from somsweep.engine.status import command_to_continue
from somsweep.render.drawing import shorten
from somsweep.render.page import Opening
from somsweep.render.wording import counted, label_text, listing
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.variance import matters_most

_FEWEST_FOR_AN_EDGE = 3  # Of two values, both are at an edge.


def answer(
    study: Study, leaders: list[Leader], causes: pd.DataFrame, effects: pd.DataFrame
) -> Opening:
    if not study.count("done"):
        found = Opening("No run has a result.")
    elif not study.is_comparable:
        found = _leading_motif(study, leaders)
    elif study.ranking.ranked.empty:
        found = Opening(f"No setting has a value of {study.label} on every dataset yet.")
    elif len(study.settings.methods) == 1:
        found = _only_setting(study)
    elif study.question.lower_is_better is None:
        found = _unranked(study)
    else:
        found = _best_setting(study, effects)
    return found._replace(next_step=_what_is_left(study, causes) or found.next_step)


def _what_is_left(study: Study, causes: pd.DataFrame) -> str:
    """Missing runs come before any other advice."""
    steps, folder = [], study.log_folder
    if len(causes) and (study.count("failed") or not study.count("done", "pending")):
        runs, reason = causes[["cells", "reason"]].iloc[0]
        steps.append(
            f"Mend what is listed under Failures. {counted(runs, 'run')} ended with: "
            f"{shorten(reason, 160).rstrip('.')}."
        )
    if study.count("failed", "pending"):
        how = f"`{command_to_continue(folder)}`" if folder else "run the sweep again."
        steps.append(f"To compute only what is missing: {how}")
    return " ".join(steps)


def _more_repeats(study: Study) -> str:
    return f"Add repeats under [axes], such as {study.runs.repeats} = {{ count = 5 }}."


def _only_setting(study: Study) -> Opening:
    ranking, only = study.ranking, study.ranking.ranked.iloc[0]
    finding = f"The mean {study.label} is {ranking.number(only['mean'])}{study.scope}."
    if not ranking.is_repeated:
        return Opening(finding, "Without repeats, chance cannot be judged.", _more_repeats(study))
    reach = ranking.number(margin(only["standard_error"], only["repeats"]))
    return Opening(finding, f"Its 95% interval over the repeats is \xb1 {reach}.")


def _unranked(study: Study) -> Opening:
    ends = study.ranking.ranked["mean"].sort_values(kind="stable").iloc[[0, -1]]
    low, high = (f"{study.ranking.number(x)} ({study.ranking.name(at)})" for at, x in ends.items())
    return Opening(
        f"The mean {study.label} runs from {low} to {high}. No setting is called the best, since "
        "it is not known whether lower or higher is better.",
        next_step=f"To rank the settings, run {study.command('report', lower_is_better=True)}, or "
        "the same with `--higher-is-better`.",
    )


def _best_setting(study: Study, effects: pd.DataFrame) -> Opening:
    ranking, first = study.ranking, study.ranking.ranked.iloc[0]
    verb = "So far, the best setting is" if study.is_provisional else "Use"
    name = ranking.name(first.name)
    name += " (w being the known width)" * ("k = w" in name and has_results(study.cube, "motifs"))
    value = f"its mean {study.label} is {ranking.number(first['mean'])}"
    if np.isfinite(first["estimate"]):
        value = f"expect a mean {study.label} of about {ranking.number(first['estimate'])}"
    findings = [f"{verb} {name}: {value}{study.scope}."]
    if len(study.parameters) > 1 and not study.is_provisional:
        findings.append(matters_most(study.shares))
    for parameter, method in effects.get("most robust", pd.Series()).dropna()[:1].items():
        findings.append(f"The method most robust to {parameter} is {method}.")
    steps = _beyond_the_edge(study)
    if not ranking.is_repeated:
        steps += _more_repeats(study)
    elif ranking.ranked["tied"].sum() > 1:
        how_many = study.command("table repeats")
        steps += f"To tell the tied settings apart, add repeats. For how many: {how_many}"
    return Opening(
        " ".join(findings),
        f"{ranking.certainty()} {ranking.failures()}",
        steps or "More repeats are not needed to choose.",
    )


def _beyond_the_edge(study: Study) -> str:
    """Advice if the best setting has the smallest or largest of a number's values."""
    parameters, edges = study.settings.parameters, []
    for name, value in parameters.iloc[study.ranking.ranked.index[0]].items():
        sizes = np.array([_size(label) for label in parameters[name].dropna().unique()])
        side = {sizes.min(): "below", sizes.max(): "above"}.get(_size(value))
        is_listed = len(sizes) >= _FEWEST_FOR_AN_EDGE and name not in parameters_of(study.cube)
        if side and is_listed and value != 0:  # Most parameters cannot go beyond 0.
            edges.append(f"{name} {side} {label_text(value)}")
    return f"The best is at the edge of what was tried, so try {listing(edges)} too. " * bool(edges)


def _size(label: object) -> float:
    """A number itself, the nodes of a map such as 10x10, or the offset of a width such as w+1."""
    if sides := re.fullmatch(r"(\d+)x(\d+)", text := str(label)):
        return int(sides[1]) * int(sides[2])
    if re.fullmatch(r"w([-+]\d+)?", text):
        return int(text[1:] or 0)
    return label if isinstance(label, int | float) else math.nan


def _leading_motif(study: Study, leaders: list[Leader]) -> Opening:
    if not leaders:
        has_motifs = has_results(study.cube, "motifs")
        return Opening("No run found a motif." if has_motifs else "No run gave a finite number.")
    leader = max(leaders, key=lambda leader: leader.count / leader.done)
    where = f", in the dataset {leader.dataset}" if study.cube.sizes["dataset"] > 1 else ""
    return Opening(
        f"The motif found most reliably is {leader.motif.consensus}{where}: {leader.method} ranks "
        f"it first in {leader.count:,} of {counted(leader.done, 'run')}.",
        "There are no known sites to check it against, and chance patterns can recur too. The "
        "section Motifs says how far runs agree on their sites.",
        "For a p-value, use the command discover. To rank the settings, give each dataset its "
        "known sites in the spec.",
    )
