"""A query as a table."""

from typing import Any

from somsweep.analysis.cells import Source, as_frame, inner_dims, select
from somsweep.analysis.query import query
from somsweep.analysis.runs import COUNTS, free_name
from somsweep.engine.selection import Selection
from somsweep.render.columns import columns_of, decimals_for
from somsweep.render.table import ResultTable
from somsweep.workflows.tables.parts import (
    cells_column,
    changed_inputs,
    mark_notes,
    planned_rows,
    statistic,
    statistic_table,
)


def query_table(
    cube: Source, variable: str, *, sel: Selection | None = None, **options: Any
) -> ResultTable:
    """`query` as a table, without the rows that the spec does not ask for."""
    result = query(cube := select(cube, sel), variable, **options)
    about, first = result.attrs, str(next(iter(result)))
    rows = as_frame(result, result[first].dims)
    rows = rows[[*(column for column in rows if column not in result.data_vars), *result]]
    if "metric" not in about:  # It is no number.
        return ResultTable(variable, columns_of(rows), warning=changed_inputs(cube))
    rows = planned_rows(rows)
    inner = map(free_name, inner_dims(cube, variable) if variable in cube else [])
    if ragged := next((dim for dim in inner if dim in result.dims), None):
        # An array is padded to the longest, and there is nothing to say of the padding.
        rows = rows[(rows["runs"] > 0) | rows[ragged].isin(result.indexes[ragged][:1])]
    columns = columns_of(rows.drop(columns=COUNTS))
    if about["std"]:
        spread = columns.pop()
        columns.append(statistic(spread.heading, spread.values, decimals_for(spread.values)))
    if about["mean"] or about["std"] or rows["runs"].max() > 1:
        columns += columns_of(rows[["runs"]])
    if rows["missing"].any() or rows["refused"].any() or about["pooled_k"]:
        columns.append(cells_column(rows))
    if about["pick"]:
        rows.insert(rows.columns.get_loc(first), "pick", about["pick"])
    steps = {"mean over": about["mean"], "standard deviation (ddof 1) over": about["std"]}
    how = "".join(f"; {step} {', '.join(axes)}" for step, axes in steps.items() if axes)
    return statistic_table(f"{variable} {{picks}}{how}", columns, mark_notes(rows), rows, result)
