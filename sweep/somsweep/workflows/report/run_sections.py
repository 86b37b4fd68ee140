"""A report's sections on the runs themselves: their number, failures, time and provenance."""

import json
from dataclasses import replace

import pandas as pd
import xarray as xr

from somsweep.analysis.cells import cells_by_method, has_results, repeats_of, varying_axes
from somsweep.analysis.parameters import sampled_axes
from somsweep.engine.cell_record import show
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.packing import Status, kind_of
from somsweep.engine.progress import duration
from somsweep.render.drawing import shorten
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.report.figures import add_profiles
from somsweep.workflows.report.study import Study, setting_name
from somsweep.workflows.tables.parts import changed_inputs, command

_MOST_LABELS = 4
_MOST_SESSIONS = 200
_LEAST_SECONDS_DRAWN = 0.005  # The times of quicker runs are mostly noise.
_OUTCOMES = {
    "done": "done",
    "failed": "failed",
    "pending": "still to do",
    "refused": "refused by the method",
    "dropped": "dropped by the race",
}
_METHODS = {
    "read": "READ, a motif finder on a fuzzy self-organizing map",
    "read_s": "READ on a standard (crisp) self-organizing map",
    "read_f": "READ with fuzzy c-means clustering in place of a map",
    "sombrero": "a reconstruction of the motif finder SOMBRERO",
    "somea": "a reconstruction of the motif finder SOMEA",
    "discover_cell": "the search of `somsweep discover`, seeded by one map",
    "sohmmm": "a self-organizing map of hidden Markov models",
    "sohmmm_profile": "a self-organizing map of profile hidden Markov models",
    "composite_hmm": "competing profile hidden Markov models, without a map's neighbourhood",
}
_TERMS = {
    "method, algorithm": "A function or program that the sweep runs.",
    "setting": "A method with one value of each of its parameters.",
    "run, cell": "One setting, run once on one dataset.",
    "repeats": "Runs that differ only in their seed. They show how much is down to chance.",
}
_MOTIF_TERMS = {
    "F-measure": "How well a motif's sites match the known sites, from 0 to 1: the harmonic mean "
    "of precision (the share that are known) and recall (the share of the known ones found).",
    "k": "The width of the motif that a run looks for; w is the known motif's width.",
}
_MOST_CAUSES = 20  # Of one method.
_MOST_RECORDS = 5
_CAUSE_COLUMNS = ["cells", "reason", "outcome", "algorithm", "where"]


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
        parts.append(f"{axis}: {text}")
    return "  \N{MIDDLE DOT}  ".join(parts)


def add_overview(page: Page, study: Study) -> None:
    cube, done = study.cube, study.count("done")
    if done and (missing := study.count("failed", "pending")):
        page.notice(
            f"This sweep is incomplete: {missing:,} of its {missing + done:,} runs have no result, "
            "so the answer may change. Figures that lack runs are marked."
        )
    if changed := changed_inputs(cube):
        page.notice(changed)
    counts = {words: study.count(outcome) for outcome, words in _OUTCOMES.items()}
    facts = {f"runs {words}": f"{n:,}" for words, n in counts.items() if n or words == "done"}
    nouns = {"dataset": "datasets", "algorithm": "methods", repeats_of(cube): "repeats"}
    facts |= {nouns[axis]: f"{cube.sizes[axis]:,}" for axis in varying_axes(cube) if axis in nouns}
    seconds = study.tally["total seconds"].sum()
    page.facts(facts | {"of computing": duration(seconds) if seconds > 1 else "under 1 s"})
    page.definitions({x: _METHODS[x] for x in cube["algorithm"].values if x in _METHODS})
    with page.folded("What the words on this page mean"):
        page.definitions(_TERMS | _MOTIF_TERMS if has_results(cube, "motifs") else _TERMS)


def causes_of(study: Study) -> pd.DataFrame:
    """A row for each way in which a method's runs stopped, the commonest failures first.

    The reason, and the labels in ``example``, are those of the first such run.
    """
    causes = []
    stopped = study.tally.query("failed + refused > 0").index
    for method, cells in cells_by_method(study.cube.sel(algorithm=stopped), ["reason"]).items():
        frame = cells.expand_dims(algorithm=[method]).to_dataframe()
        frame = frame[(frame["status"] == Status.FAILED) | frame["refused"]].reset_index()
        groups = frame.groupby(["refused", frame["reason"].map(kind_of)], sort=False)
        for refused, kind in groups.size().nlargest(_MOST_CAUSES).index:
            group = groups.get_group((refused, kind))
            labels = {axis: group[axis].unique().tolist() for axis in cell_axes(cells)}
            some = {axis: at for axis, at in labels.items() if len(at) < cells.sizes[axis]}
            where = [f"{axis} = {listing(map(label_text, at), 3)}" for axis, at in some.items()]
            example = {"algorithm": method} | {axis: at[0] for axis, at in labels.items()}
            reason, outcome = shorten(group["reason"].iloc[0], 400), ["failed", "refused"][refused]
            causes.append(
                (len(group), reason, outcome, method, "; ".join(where) or "throughout", example)
            )
    frame = pd.DataFrame(causes, columns=[*_CAUSE_COLUMNS, "example"])
    return frame.sort_values(["outcome", "cells"], ascending=[True, False])


def add_failures(page: Page, study: Study, causes: pd.DataFrame) -> None:
    """If the sweep's log is at hand, also the record of a run of each cause."""
    if causes.empty:
        return
    page.section("Failures")
    notes = [
        "Reasons that differ only in their numbers share a row.",
        "Refused: the method said that it cannot take this input." * bool(study.count("refused")),
    ]
    if causes["cells"].sum() < study.count("failed", "refused"):
        every = command("export cells", study.source)
        notes.append(f"These are a method's {_MOST_CAUSES} commonest reasons; {every} has all.")
    page.table(ResultTable.of(causes[_CAUSE_COLUMNS], "Why runs have no result", notes))
    if study.log_folder:
        for example in causes.query("outcome == 'failed'")["example"][:_MOST_RECORDS]:
            with page.folded(f"A failed run in full: {setting_name(example)}"):
                page.code(str(show(study.log_folder, {axis: [x] for axis, x in example.items()})))


def add_time(page: Page, study: Study) -> None:
    if not study.count("done"):
        return
    page.section("Time")
    if study.plain_axes and study.tally["median seconds"].max() >= _LEAST_SECONDS_DRAWN:
        runs = replace(study.question, metric="seconds").runs()
        add_profiles(page, study.cube, dict.fromkeys(study.plain_axes, runs), "seconds per run")
    unseen = [outcome for outcome in _OUTCOMES if not study.count(outcome)]
    tally = study.tally.drop(columns=unseen).rename(columns=_OUTCOMES)
    page.table(ResultTable.of(tally.reset_index(names="algorithm"), "Runs and their time"))


def add_provenance(page: Page, cube: xr.Dataset) -> None:
    page.section("How this was made")
    page.command("report")
    methods = [
        {
            "algorithm": name,
            "version": method["version"],
            "varied": ", ".join(method["axes"]),
            "fixed": shorten(", ".join(f"{k} = {v}" for k, v in method["settings"].items()), 2000),
        }
        for name, method in methods_of(cube).items()
        if name in cube.indexes["algorithm"]
    ]
    sessions = [
        {
            "started": run["started"].replace("T", " "),
            "software": ", ".join(f"{name} {version}" for name, version in run["versions"].items()),
            "CPU": listing(run["cpu_types"]),
            "commit": run.get("commit"),
        }
        for run in json.loads(cube.attrs["runs"])[-_MOST_SESSIONS:]
    ]
    used = json.loads(cube.attrs.get("used", "{}"))
    inputs = [
        *(
            (f"{role} of {dataset}", file["name"], file["sha256"])
            for dataset, by_role in json.loads(cube.attrs["inputs"]).items()
            if dataset in cube.indexes.get("dataset", ())
            for role, file in by_role.items()
        ),
        *(("package", *package) for package in used.get("packages", {}).items()),
        *(("environment variable", name, "") for name in used.get("variables", ())),
        *(("file", *file) for file in used.get("files", {}).items()),
    ]
    tables = {
        "Methods": pd.DataFrame(methods),
        "Dates, software and hardware": pd.DataFrame(sessions),
        "Files and packages used": pd.DataFrame(
            inputs, columns=["what", "name", "SHA-256 or version"]
        ),
    }
    for title, rows in tables.items():
        if len(rows):
            with page.folded(title):
                page.table(ResultTable.of(rows, title), rest="See spec.resolved.json.")
    with page.folded("The spec, with its defaults filled in"):
        page.code(json.dumps(json.loads(cube.attrs["spec"]), indent=2, ensure_ascii=False))
