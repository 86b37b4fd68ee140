"""The agreement of motifs' sites as a table."""

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, as_frame
from somsweep.analysis.site_agreement import MIN_OVERLAP, site_agreement
from somsweep.engine.selection import Selection
from somsweep.render.columns import Column
from somsweep.render.table import ResultTable
from somsweep.workflows.tables.parts import (
    cells_column,
    changed_inputs,
    mark_notes,
    planned_rows,
    statistic,
)


def agreement_table(cube: Source, *, sel: Selection | None = None) -> ResultTable:
    """Lay out `site_agreement` as a table.

    Parameters
    ----------
    cube, sel
        As for `site_agreement`.

    Returns
    -------
    ResultTable
        A row for each dataset and method, and a column for each axis.

    Examples
    --------
    >>> import pathlib, somsweep
    >>> _ = pathlib.Path("one.fa").write_text(">a\\nACGTTGACGTCATTGCA\\n>b\\nTTTGACGTCAGGCATCC\\n")
    >>> @somsweep.method("motifs")
    ... def finder(dataset, *, seed):
    ...     return [somsweep.Candidate([(0, 4, 12, 1), (1, 2, 10, 1)], score=1.0)]
    >>> spec = {"datasets": {"one": {"sequences": "one.fa"}}}
    >>> spec["axes"] = {"algorithm": [finder], "seed": [0, 1]}
    >>> cube = somsweep.run(spec, "results", workers=0, progress=False)
    >>> somsweep.agreement_table(cube).data["seed"].tolist()
    [1.0]
    """
    return tabulate_agreement(site_agreement(cube, sel=sel))


def tabulate_agreement(result: xr.Dataset) -> ResultTable:
    if not result.sizes["between"]:
        raise InputError("agreement needs an axis with several labels, such as seed")
    shares = result["agreement"].to_dataset("between")
    groups = dict.fromkeys(map(str, shares), "between labels of") | {"by chance": ""}
    shares = shares.assign({"by chance": result["chance"].mean("between")})
    labels = ["dataset", "algorithm"]
    rows = planned_rows(as_frame(shares.merge(result.drop_dims("between")), labels))
    columns = [
        *(Column(axis, rows[axis]) for axis in labels),
        *(statistic(x, rows[x], 2, group=group) for x, group in groups.items()),
        cells_column(rows),
    ]
    notes = [
        "Of two results that differ in that axis alone: the mean share of one's first-motif sites "
        f"that overlap the other's by {MIN_OVERLAP} bases. Known sites are not used. By chance: "
        "the same with each site moved to a random place in its sequence.",
        *mark_notes(rows),
    ]
    title = "Agreement of the first motif's sites"
    return ResultTable(title, columns, notes, records=rows, warning=changed_inputs(result))
