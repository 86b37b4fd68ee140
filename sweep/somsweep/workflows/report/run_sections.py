"""A report's sections on the sweep itself: its size, its time, and how it was made."""

import json
import re

import pandas as pd
import xarray as xr

from somsweep.analysis.cells import repeats_of, varying_axes
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.progress import duration
from somsweep.render.annotated_table import listing
from somsweep.render.drawing import shorten
from somsweep.render.invocation import invocation
from somsweep.render.page import Page
from somsweep.workflows.report.robustness_sections import show_profiles
from somsweep.workflows.report.study import Study
from somsweep.workflows.report.words import described_methods, glossary, label_text

_MOST_LABELS = 4
_MOST_SESSIONS = 200
_LEAST_SECONDS_DRAWN = 0.005  # The times of quicker runs are mostly noise.
_MOST_SPEC_CHARACTERS = 50_000
_OUTCOMES = {
    "done": "done",
    "failed": "failed",
    "pending": "still to do",
    "refused": "refused by the method",
    "dropped": "dropped by the race",
}


def grid(cube: xr.Dataset) -> str:
    """The sweep's axes in one line: their labels where few, else their range or number."""
    parts, sampled = [], sampled_axes(cube)
    for axis in cell_axes(cube):
        labels = cube[axis].values
        text = ", ".join(shorten(label_text(label)) for label in labels[:_MOST_LABELS])
        if axis in sampled:
            text = f"{len(labels):,} samples of {listing(sampled[axis])}"
        elif len(labels) > _MOST_LABELS or len(text) > 50:
            numbers = labels.dtype.kind in "if"
            text = f"{labels.min():g} to {labels.max():g}" if numbers else f"{len(labels):,} in all"
        parts.append(f"{'method' if axis == 'algorithm' else axis}: {text}")
    return "  \N{MIDDLE DOT}  ".join(parts)


def add_overview(page: Page, study: Study) -> None:
    cube, done = study.cube, study.count("done")
    if done and (missing := study.count("failed") + study.count("pending")):
        page.notice(
            f"This sweep is incomplete: {missing:,} of its {missing + done:,} runs have no result, "
            "so the answer may change. Figures that lack runs are marked."
        )
    counts = {words: study.count(outcome) for outcome, words in _OUTCOMES.items()}
    facts = {f"runs {words}": f"{n:,}" for words, n in counts.items() if n or words == "done"}
    nouns = {"dataset": "datasets", "algorithm": "methods", repeats_of(cube): "repeats"}
    facts |= {nouns[axis]: f"{cube.sizes[axis]:,}" for axis in varying_axes(cube) if axis in nouns}
    seconds = study.tally["total"].sum()
    page.facts(facts | {"of computing": duration(seconds) if seconds > 1 else "under 1 s"})
    page.definitions(described_methods(cube["algorithm"].values))
    with page.folded("What the words on this page mean"):
        page.definitions(glossary(study.metric, repeats_of(cube), study.has_motifs))


def add_time(page: Page, study: Study) -> None:
    if not study.count("done"):
        return
    page.section("Time")
    if study.plain_axes and study.tally["median"].max() >= _LEAST_SECONDS_DRAWN:
        runs = dict.fromkeys(map(free_name, study.plain_axes), Runs.of(study.centred, "seconds"))
        show_profiles(page, study, runs, "seconds per run")
    unseen = [outcome for outcome in _OUTCOMES if not study.count(outcome)]
    headings = _OUTCOMES | {name: f"{name} seconds" for name in ("median", "longest", "total")}
    page.table(
        study.tally.drop(columns=unseen).rename(columns=headings),
        "Runs and their time",
        data=study.tally,
    )


def add_provenance(page: Page, cube: xr.Dataset) -> None:
    page.section("How this was made")
    page.code(invocation("report"))
    methods = [
        {
            "method": name,
            "version": method["version"],
            "varied": ", ".join(method["axes"]),
            "fixed": shorten(", ".join(f"{k} = {v}" for k, v in method["settings"].items()), 2000),
        }
        for name, method in methods_of(cube).items()
        if name in cube.indexes["algorithm"]
    ]
    sessions = [
        {
            "started": re.sub(r"T([\d:]+)", r" \1 ", run["started"]),
            "software": ", ".join(f"{name} {version}" for name, version in run["versions"].items()),
            "CPU": listing(run["cpu_types"]),
        }
        for run in json.loads(cube.attrs["runs"])[-_MOST_SESSIONS:]
    ]
    files = [
        {"dataset": dataset, "role": role, "file": file["name"], "SHA-256": file["sha256"]}
        for dataset, by_role in json.loads(cube.attrs["inputs"]).items()
        if dataset in cube.indexes.get("dataset", ())
        for role, file in by_role.items()
    ]
    tables = {"Methods": methods, "Dates, software and hardware": sessions, "Input files": files}
    for title, rows in tables.items():
        if rows:
            with page.folded(title):
                page.table(pd.DataFrame(rows), title, rest="spec.resolved.json has them all.")
    with page.folded("The spec, with its defaults filled in"):
        spec = json.dumps(json.loads(cube.attrs["spec"]), indent=2, ensure_ascii=False)
        if len(spec) > _MOST_SPEC_CHARACTERS:
            spec = f"{spec[:_MOST_SPEC_CHARACTERS]}\n... The rest is in spec.resolved.json."
        page.code(spec)
