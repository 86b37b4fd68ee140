"""A query as a table."""

from typing import Any

from somsweep.analysis.cells import Source, as_frame, checked_axes, select
from somsweep.analysis.parameters import parameters_of
from somsweep.analysis.query import query_with_runs
from somsweep.analysis.runs import COUNTS, free_name
from somsweep.engine.cube import cell_axes
from somsweep.engine.selection import Selection
from somsweep.render.columns import columns_of, decimals_for
from somsweep.render.table import ResultTable
from somsweep.workflows.tables.counts import cells_column, mark_notes, planned_rows, statistic
from somsweep.workflows.tables.notes import changed_inputs, pick_note, race_note, with_picks


def query_table(
    cube: Source, variable: str, *, sel: Selection | None = None, **how: Any
) -> ResultTable:
    """`query` as a table, without the rows that the spec does not ask for."""
    cube = select(cube, sel)
    result, runs = query_with_runs(cube, variable, **how)
    mean, std = how.get("mean", ()), how.get("std", ())
    names = [str(name) for name in result if name not in COUNTS or runs is None]
    frame = as_frame(result, result[names[0]].dims)
    frame = frame[[*(column for column in frame if column not in result.data_vars), *result]]
    if runs is None:
        return ResultTable(variable, columns_of(frame), warning=changed_inputs(cube))
    frame = planned_rows(frame)
    axes = set(map(free_name, cell_axes(cube)))
    if ragged := [axis for axis in runs.labels if axis in result.dims and axis not in axes]:
        # An array is padded to the longest, and there is nothing to say of the padding.
        frame = frame[(frame["runs"] > 0) | (frame[ragged[0]] == runs.labels[ragged[0]][0])]
    columns = columns_of(frame.drop(columns=COUNTS))
    if std:
        columns[-1] = statistic(names[-1], frame[names[-1]], decimals_for(frame[names[-1]]))
    if mean or std or frame["runs"].max() > 1:
        columns += columns_of(frame[["runs"]])
    if frame["missing"].any() or frame["refused"].any() or runs.pooled_k:
        columns.append(cells_column(frame))
    axis_of = parameters_of(cube)
    by = checked_axes(how.get("by", ()), [*cube.dims, *axis_of])
    mean = [*runs.axes(mean), *(axis_of[name] for name in by if name in axis_of)]
    steps = {"mean over": mean, "standard deviation (ddof 1) over": std}
    title = [with_picks(runs.metric, [runs.pick])] + [
        f"{step} {', '.join(runs.axes(axes))}" for step, axes in steps.items() if axes
    ]
    if runs.pick:
        frame.insert(frame.columns.get_loc(names[0]), "pick", runs.pick)
    notes = [pick_note(runs), *mark_notes(frame)]
    if len(runs.labels.get(runs.repeats, ())) == runs.unraced_repeats:
        notes.append(race_note(runs.unraced_repeats))
    elif runs.unraced_repeats is not None:
        notes.append("Cells that a race dropped are left out, and are not counted as missing.")
    return ResultTable(
        "; ".join(title), columns, notes, records=frame, warning=changed_inputs(cube)
    )
