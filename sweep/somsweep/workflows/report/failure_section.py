"""A report's section on the runs that failed or were refused."""

import pandas as pd

from somsweep.analysis.cells import cells_by_method
from somsweep.engine.cell_record import show
from somsweep.engine.cube import cell_axes
from somsweep.engine.packing import Status, kind_of
from somsweep.render.drawing import shorten
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.report.study import Study, setting_name
from somsweep.workflows.tables.notes import command

_MOST_CAUSES = 20  # Of one method.
_MOST_RECORDS = 5
_COLUMNS = ["cells", "reason", "outcome", "algorithm", "where"]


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
    frame = pd.DataFrame(causes, columns=[*_COLUMNS, "example"])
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
    page.table(ResultTable.of(causes[_COLUMNS], "Why runs have no result", notes))
    if study.log_folder:
        for example in causes.query("outcome == 'failed'")["example"][:_MOST_RECORDS]:
            with page.folded(f"A failed run in full: {setting_name(example)}"):
                page.code(str(show(study.log_folder, {axis: [x] for axis, x in example.items()})))
