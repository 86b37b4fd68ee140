"""The commands' tables, on a page."""

import pandas as pd

from somsweep.render.annotated_table import ResultTable
from somsweep.render.page import Page
from somsweep.workflows.report.words import in_plain_words, with_plain_headings

MOST_TABLE_ROWS = 1000
_ROWS_AT_A_GLANCE = 20


def show(page: Page, table: ResultTable, command: str, title: str = "", total: int = 0) -> None:
    """Add a table without those that follow it. ``command`` prints all its rows.

    ``total`` is their number, if the table has only the first.
    """
    shown = table.shown
    if shown.columns.nlevels == 1:  # A page judges one pick throughout.
        shown = shown.drop(columns="pick", errors="ignore")
    if len(shown) > _ROWS_AT_A_GLANCE:  # The averages come last, where they would be out of sight.
        average = shown.iloc[:, 0].astype(str).str.fullmatch(r"mean of \d+").to_numpy()
        shown = pd.concat([shown[average], shown[~average]])
    page.table(
        with_plain_headings(shown.iloc[:MOST_TABLE_ROWS]),
        title or in_plain_words(table.title),
        notes=table.notes,
        data=table.data if len(table.data) <= 10 * MOST_TABLE_ROWS else None,
        rest=f"`somsweep {command} --format csv` has them all.",
        total=total or len(shown),
    )
