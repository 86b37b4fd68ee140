"""The one table from which the terminal, a notebook, a page and every file format draw."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from html import escape
from typing import Any, Self

import pandas as pd

from somcore.errors import InputError, suggest
from somsweep.render.columns import Column, columns_of
from somsweep.render.table_formats import SEPARATORS, WRITERS, format_delimited, html_rows


@dataclass(frozen=True, repr=False, eq=False)
class ResultTable:
    """A table of results, which prints as text and shows as a table in a notebook.

    Attributes
    ----------
    title, notes
        The text above and below it.
    columns
        The values, and how each is rounded for a reader.
    records
        For programs: the tidy frame from which the columns were laid out, if it differs from them.
    warning
        What no reader may miss. It precedes the notes, and stays when they are left out.
    followed_by
        Further tables that are printed with it.
    """

    title: str
    columns: Sequence[Column]
    notes: Sequence[str] = ()
    _: KW_ONLY
    records: pd.DataFrame | None = None
    warning: str = ""
    followed_by: Sequence["ResultTable"] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, title: str = "", notes: Sequence[str] = ()) -> Self:
        """A frame's columns as they are, without its index."""
        return cls(title, columns_of(frame), notes)

    def __len__(self) -> int:
        return len(self.columns[0].series) if self.columns else 0

    def take(self, rows: Any) -> Self:
        """Only these rows, given as a slice, a mask or their positions."""
        return replace(self, columns=[column.take(rows) for column in self.columns], records=None)

    @property
    def data(self) -> pd.DataFrame:
        """The numbers at full precision, which CSV and TSV hold."""
        if self.records is not None:
            return self.records
        columns = [column for column in self.columns if not column.is_picture]
        values = [(c.series.map(str) if c.is_rich else c.series).rename(c.name) for c in columns]
        values += [
            pd.Series(list(column.marks), name=f"{column.name} mark").str.strip()
            for column in columns
            if column.marks is not None and any(column.marks)
        ]
        return pd.concat(values, axis="columns")

    @property
    def shown(self) -> pd.DataFrame:
        """What a reader sees: rounded figures with their marks."""
        grouped = any(column.group for column in self.columns)
        return pd.DataFrame(
            {(c.group, c.heading) if grouped else c.heading: c.texts for c in self.columns}
        )

    def format(
        self,
        format: str = "text",
        *,
        caption: str | None = None,
        notes: bool = True,
        intervals: bool = False,
        bold_best: bool = False,
    ) -> str:
        """Write the table, and those that follow it.

        Parameters
        ----------
        format
            ``text``, ``markdown`` or ``latex``; or ``csv`` or ``tsv``, which hold `data` alone.
        caption
            Replaces the title.
        notes
            Whether the notes are written.
        intervals
            Write each mean with its 95% interval, as ``0.92 ± 0.01``.
        bold_best
            Set the best means in bold, in Markdown and LaTeX.
        """
        if format in SEPARATORS:
            return format_delimited(self.data, SEPARATORS[format])
        if format not in WRITERS:
            raise InputError(f"no format {format!r}; {suggest(format, [*WRITERS, *SEPARATORS])}")
        if intervals and not any(column.has_margins for column in self.columns):
            raise InputError("this table has no intervals; they need repeats, and one pick")
        written = []
        for table in (self if caption is None else replace(self, title=caption), *self.followed_by):
            columns = [column for column in table.columns if not column.is_picture]
            explained = list(table.notes)
            if intervals and any(column.has_margins for column in columns):
                columns = [column.with_margins() for column in columns]
                explained.append("\xb1: the mean's 95% interval over the repeats (Student's t).")
            if not bold_best:
                columns = [c if c.best is None else replace(c, best=None) for c in columns]
            below = list(filter(None, [table.warning, *(explained if notes else [])]))
            written.append(WRITERS[format](columns, table.title, below))
        return "\n".join(written)

    def __repr__(self) -> str:
        return self.format().rstrip()

    def _repr_html_(self) -> str:
        return "".join(
            f"<p><b>{escape(table.title)}</b></p><table>{html_rows(table.columns)}</table>"
            + "".join(
                f"<p><small>{escape(note)}</small></p>"
                for note in (table.warning, *table.notes)
                if note
            )
            for table in (self, *self.followed_by)
        )
