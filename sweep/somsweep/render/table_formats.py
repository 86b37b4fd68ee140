"""The one writer of tables. Whatever a user named a thing, it stays text in every format."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

from somcore.errors import InputError, suggest
from somsweep.render.escaping import for_latex, for_markdown, for_spreadsheet, visible

MISSING = "-"
INCOMPLETE, REFUSED = "*", "\N{DAGGER}"
BEYOND_NOISE = "\N{DOUBLE DAGGER}"
MARKS = INCOMPLETE + REFUSED + BEYOND_NOISE  # Set to the right of aligned digits.
# A cell such as "0.77 / 0.81 (63/70)*", "[0.00, 0.05]", "3 of 20" or "n/a".
_NUMBER = re.compile(rf"(?:[-+<>\d.,%/\[\]() ]|(?<=\d)(?:e| of | to )|inf|n/a)*[{MARKS}]*")
_PAGE_ROWS, _PAGE_CHARACTERS = 38, 66  # What fits on a page of a plain LaTeX article.


def decimals_for(values: Any) -> int:
    """How many decimals show these numbers to three or four digits."""
    sizes = np.abs(np.asarray(values, float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if largest == 0 or 0.1 <= largest < 10:
        return 3
    return max(0, (2 if largest < 1 else 3) - math.floor(math.log10(largest)))


def format_number(value: float, decimals: int) -> str:
    if math.isnan(value):
        return MISSING
    if decimals > 6 or abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{value:.1e}" if 0 < abs(value) < 0.5 * 10.0**-decimals else f"{value:z.{decimals}f}"


@dataclass(frozen=True)
class Layout:
    """A table as cells to print, with the headings that span its columns."""

    spanning: list[str]  # The upper heading of each column, if the frame has two levels of them.
    header: list[str]
    columns: list[list[Any]]
    numeric: list[bool]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Layout":
        columns = [_cells(column) for _, column in frame.items()]
        names = frame.columns.tolist() if frame.columns.nlevels > 1 else list(zip(frame.columns))
        return cls(
            spanning=[visible(name[0]) for name in names if len(name) > 1],
            header=[visible(name[-1]) for name in names],
            columns=[cells for cells, _ in columns],
            numeric=[numeric for _, numeric in columns],
        )

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*self.columns, strict=True))

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each spanning heading, with its number of columns."""
        return [(name, len(list(run))) for name, run in groupby(self.spanning)]

    @property
    def flat_header(self) -> list[str]:
        pairs = zip_longest(self.spanning, self.header, fillvalue="")
        return [f"{upper} {lower}".strip() for upper, lower in pairs]


def _cells(column: pd.Series) -> tuple[list[Any], bool]:
    """A column's cells to print, and whether they are all numbers."""
    codes, values = pd.factorize(column.array)
    if column.dtype.kind == "f":
        values = np.asarray(values, float)
        decimals = 0 if (values == np.round(values)).all() else decimals_for(values)
        cells = [format_number(value, decimals) for value in values]
    else:
        # What is already HTML, such as a logo in a page's table, passes through.
        cells = [
            value if hasattr(value, "__html__") else visible(value) for value in values.tolist()
        ]
    numeric = all(isinstance(cell, str) and _NUMBER.fullmatch(cell) for cell in cells)
    return np.array([*cells, MISSING], object)[codes].tolist(), numeric


def split_marks(cell: str) -> tuple[str, str]:
    number = cell.rstrip(MARKS)
    return number, cell[len(number) :]


def _flat_header(frame: pd.DataFrame) -> list[str]:
    names = frame.columns if frame.columns.nlevels > 1 else zip(frame.columns)
    return [" ".join(map(str, name)).strip() for name in names]


def format_delimited(frame: pd.DataFrame, separator: str = ",", *, header: bool = True) -> str:
    """CSV or TSV at full precision. Text that a spreadsheet would run gets a leading ``'``."""
    body = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position, column in body.items():
        if column.dtype.kind == "O":
            codes, values = pd.factorize(column)
            if (safe := list(map(for_spreadsheet, values.tolist()))) != values.tolist():
                body[position] = np.array([*safe, None], object)[codes]
    titles = header and [for_spreadsheet(name) for name in _flat_header(frame)]
    return body.to_csv(sep=separator, index=False, header=titles, lineterminator="\n")


def _pad(text: str, width: int, right: bool = False) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _text(table: Layout, title: str, notes: Sequence[str]) -> str:
    columns = [[name, *cells] for name, cells in zip(table.header, table.columns, strict=True)]
    for column, numeric in zip(columns, table.numeric, strict=True):
        if numeric and (hang := max(len(split_marks(cell)[1]) for cell in column)):
            column[:] = [cell + " " * (hang - len(split_marks(cell)[1])) for cell in column]
    widths = [max(map(cell_len, column)) for column in columns]
    spans, first = [], 0
    for name, count in table.groups:
        room = sum(widths[first : first + count]) + 2 * (count - 1)
        widths[first] += max(0, cell_len(name) - room)
        spans.append((name, max(room, cell_len(name))))
        first += count
    lines = [visible(title), ""] if title else []
    if spans:
        lines.append("  ".join(_pad(name, room) for name, room in spans))
        lines.append("  ".join(("-" if name else " ") * room for name, room in spans))
    header, *rows = (
        "  ".join(map(_pad, row, widths, table.numeric)) for row in zip(*columns, strict=True)
    )
    lines += [header, "  ".join("-" * width for width in widths), *rows]
    if notes:
        lines += ["", *(textwrap.fill(visible(note), 100) for note in notes)]
    return "".join(line.rstrip() + "\n" for line in lines)


def _markdown(table: Layout, title: str, notes: Sequence[str]) -> str:
    header, *rows = (
        "| " + " | ".join(map(for_markdown, row)) + " |" for row in [table.flat_header, *table.rows]
    )
    rule = "|" + "".join("--:|" if numeric else "---|" for numeric in table.numeric)
    blocks = [f"**{for_markdown(title)}**"] if title else []
    blocks += ["\n".join([header, rule, *rows]), *map(for_markdown, notes)]
    return "\n\n".join(blocks) + "\n"


def _latex_row(cells: Sequence[str], numeric: Sequence[bool]) -> str:
    def written(cell: str, hang: bool) -> str:
        number, marks = split_marks(cell) if hang else (cell, "")
        raised = rf"\rlap{{\textsuperscript{{{for_latex(marks)}}}}}" if marks else ""
        return for_latex(number) + raised

    return " & ".join(map(written, cells, numeric)) + r" \\"


def format_latex(table: Layout, title: str, notes: Sequence[str]) -> str:
    head, rules, first = [r"\toprule"], "", 1
    for name, count in table.groups:
        if name:
            rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}"
        first += count
    if table.groups:
        spans = (rf"\multicolumn{{{n}}}{{c}}{{{for_latex(name)}}}" for name, n in table.groups)
        head += [" & ".join(spans) + r" \\", rules]
    head += [_latex_row(table.header, table.numeric), r"\midrule"]
    body = [*(_latex_row(row, table.numeric) for row in table.rows), r"\bottomrule"]
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    caption = [rf"\caption{{{for_latex(title)}}}"] if title else []
    foot = [rf"{{\par\smallskip\footnotesize\raggedright {for_latex(note)}\par}}" for note in notes]
    width = sum(2 + max(map(len, column)) for column in zip(table.header, *table.rows, strict=True))
    scale = min(1, _PAGE_CHARACTERS / width)
    if len(table.rows) * scale > _PAGE_ROWS:  # It must break across pages, so it cannot be a box.
        points = max(5, int(10 * scale))
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{\fontsize{{{points}}}{{{points + 2}}}\selectfont\setlength{{\tabcolsep}}{{0.3em}}",
            rf"\begin{{longtable}}{{{columns}}}",
            *(line + r" \\" for line in caption),
            *[*head, r"\endfirsthead", *head, r"\endhead", *body],
            r"\end{longtable}}",
            *foot,
        ]
    else:
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[htbp]\centering",
            *caption,
            r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *[rf"\begin{{tabular}}{{{columns}}}", *head, *body, r"\end{tabular}}"],
            *foot,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


_FOR_READERS: dict[str, Callable[[Layout, str, Sequence[str]], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": format_latex,
}
SEPARATORS = {"csv": ",", "tsv": "\t"}


def format_table(
    frame: pd.DataFrame, format: str = "text", *, title: str = "", notes: Sequence[str] = ()
) -> str:
    """Write a frame's columns as ``text``, ``csv``, ``tsv``, ``markdown`` or ``latex``.

    The index is left out. Columns with two levels get spanning headings. CSV and TSV hold the
    data alone, without ``title`` and ``notes``.
    """
    if format in SEPARATORS:
        return format_delimited(frame, SEPARATORS[format])
    if format not in _FOR_READERS:
        raise InputError(f"no format {format!r}; {suggest(format, [*_FOR_READERS, *SEPARATORS])}")
    return _FOR_READERS[format](Layout.of(frame), title, notes)
