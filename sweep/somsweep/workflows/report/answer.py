"""What a report opens with: the finding, how sure it is, and what to do next."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from somsweep.analysis.cells import repeats_of
from somsweep.analysis.parameters import parameters_of
from somsweep.engine.status import command_to_continue
from somsweep.render.drawing import shorten
from somsweep.render.page import Answer
from somsweep.render.wording import counted, label_text, listing
from somsweep.workflows.report.failure_section import Cause
from somsweep.workflows.report.findings import Findings
from somsweep.workflows.report.robustness_sections import what_matters
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.counts import margin

_FEWEST_FOR_AN_EDGE = 3  # Of two values, both are at an edge.


def answer(
    study: Study, findings: Findings, causes: list[Cause], log_folder: Path | None
) -> Answer:
    if not study.count("done"):
        verbs = {"failed": "failed", "refused": "refused their input", "pending": "are still to do"}
        parts = [f"{n:,} {verb}" for outcome, verb in verbs.items() if (n := study.count(outcome))]
        found = Answer(f"No run has a result: {listing(parts)}.")
    elif not study.is_comparable:
        found = _leading_motif(study, findings)
    elif study.ranking.ranked.empty:
        found = Answer(f"No setting has a value of {study.label} on every dataset yet.")
    elif len(study.settings.methods) == 1:
        found = _only_setting(study)
    elif study.lower_is_better is None:
        found = _unranked(study)
    else:
        found = _best_setting(study)
    return found._replace(next_step=_what_is_left(study, causes, log_folder) or found.next_step)


def _what_is_left(study: Study, causes: list[Cause], log_folder: Path | None) -> str:
    """Missing runs come before any other advice."""
    steps = []
    if causes and (study.count("failed") or not (study.count("done") or study.count("pending"))):
        steps.append(
            f"Mend what is listed under Failures. {counted(causes[0].runs, 'run')} ended with: "
            f"{shorten(causes[0].reason, 160).rstrip('.')}."
        )
    if study.count("failed") or study.count("pending"):
        how = f"`{command_to_continue(log_folder)}`" if log_folder else "run the sweep again."
        steps.append(f"To compute only what is missing: {how}")
    return " ".join(steps)


def _more_repeats(study: Study) -> str:
    return (
        f"Add repeats to the spec, such as {repeats_of(study.cube)} = {{ count = 5 }} under "
        "[axes], and run it again."
    )


def _only_setting(study: Study) -> Answer:
    only = study.ranking.ranked.iloc[0]
    finding = f"The mean {study.label} is {study.ranking.number(only['mean'])}{study.scope}."
    if not study.ranking.is_repeated:
        return Answer(finding, "Without repeats, chance cannot be judged.", _more_repeats(study))
    reach = study.ranking.number(margin(only["standard_error"], only["repeats"]))
    return Answer(
        finding,
        f"Its 95% interval over the repeats is \xb1 {reach}.",
        "There is only one setting. To choose among several, list them under [axes] in the spec.",
    )


def _unranked(study: Study) -> Answer:
    ends = study.ranking.ranked["mean"].sort_values(kind="stable").iloc[[0, -1]]
    low, high = (f"{study.ranking.number(x)} ({study.ranking.name(at)})" for at, x in ends.items())
    return Answer(
        f"The mean {study.label} runs from {low} to {high}. No setting is called the best, since "
        "it is not known whether lower or higher is better.",
        next_step=f"To rank the settings, run {study.command('report', lower_is_better=True)}, or "
        "the same with `--higher-is-better`.",
    )


def _best_setting(study: Study) -> Answer:
    ranking = study.ranking
    first = ranking.ranked.iloc[0]
    name = ranking.name(first.name)
    finding = f"So far, the best setting is {name}" if study.is_provisional else f"Use {name}"
    finding += " (w being the known width)" * ("k = w" in name and study.has_motifs)
    if np.isfinite(first["estimate"]):
        finding += (
            f": expect a mean {study.label} of about {study.ranking.number(first['estimate'])}"
        )
    else:
        finding += f": its mean {study.label} is {study.ranking.number(first['mean'])}"
    findings = [f"{finding}{study.scope}.", *what_matters(study)]
    steps = [_beyond_the_edge(study)]
    if not ranking.is_repeated:
        steps = [_more_repeats(study)]
    elif ranking.ranked["tied"].sum() > 1:
        how_many = study.command("table repeats")
        steps.append(f"To tell the tied settings apart, add repeats. For how many: {how_many}")
    return Answer(
        " ".join(filter(None, findings)),
        f"{ranking.certainty()} {ranking.failures()}".strip(),
        " ".join(filter(None, steps)) or "More repeats are not needed to choose.",
    )


def _beyond_the_edge(study: Study) -> str:
    """Advice if the best setting has the smallest or largest of a number's values."""
    parameters, edges = study.settings.parameters, []
    first = study.ranking.ranked.index[0]
    for name in parameters.columns.difference(
        ["algorithm", *parameters_of(study.cube)], sort=False
    ):
        value, tried = parameters[name].iloc[first], parameters[name].dropna().unique()
        sizes = [_size(label) for label in tried]
        if pd.isna(value) or None in sizes or len(tried) < _FEWEST_FOR_AN_EDGE:
            continue
        ends = {min(sizes): "below", max(sizes): "above"}  # type: ignore[type-var]
        if side := ends.get(_size(value)):
            edges.append(f"{name} {side} {label_text(value)}")
    return f"The best is at the edge of what was tried, so try {listing(edges)} too." * bool(edges)


def _size(label: object) -> float | None:
    """A number itself, the nodes of a map such as 10x10, or the offset of a width such as w+1."""
    if isinstance(label, str):
        if sides := re.fullmatch(r"(\d+)x(\d+)", label):
            return int(sides[1]) * int(sides[2])
        return int(label[1:] or 0) if re.fullmatch(r"w([-+]\d+)?", label) else None
    return label if isinstance(label, int | float) and not isinstance(label, bool) else None


def _leading_motif(study: Study, findings: Findings) -> Answer:
    if not findings.leaders:
        return Answer(
            "No run found a motif." if study.has_motifs else "No run gave a finite number."
        )
    leader = max(findings.leaders, key=lambda leader: leader.count / leader.done)
    where = f", in the dataset {leader.dataset}" if study.cube.sizes["dataset"] > 1 else ""
    finding = (
        f"The motif found most reliably is {leader.consensus}{where}: {leader.method} ranks it "
        f"first in {leader.count:,} of {counted(leader.done, 'run')}."
    )
    return Answer(
        finding,
        "There are no known sites to check it against, and chance patterns can recur too. The "
        "section Motifs says how far runs agree on their sites.",
        "For a p-value, use the command discover. To rank the settings, give each dataset its "
        "known sites in the spec.",
    )
