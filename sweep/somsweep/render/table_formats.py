"""The writers of tables. Whatever a user named a thing, it stays text in every format."""

import re
import textwrap
from collections.abc import Callable, Sequence
from html import escape
from itertools import groupby

import numpy as np
import pandas as pd
from rich.cells import cell_len

from somsweep.render.columns import Column, Rich, columns_of, split_marks
from somsweep.render.escaping import for_latex, for_markdown, for_spreadsheet, visible

LONGEST_UNBROKEN = 24  # Characters. Longer text may wrap on a page.
_PAGE_ROWS, _PAGE_CHARACTERS = 38, 66  # What fits on a page of a plain LaTeX article.


def format_delimited(frame: pd.DataFrame, separator: str = ",", *, header: bool = True) -> str:
    """CSV or TSV at full precision. Text that a spreadsheet would run gets a leading ``'``."""
    body = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position, column in body.items():
        if column.dtype.kind == "O":
            codes, values = pd.factorize(column)
            if (safe := list(map(for_spreadsheet, values.tolist()))) != values.tolist():
                body[position] = np.array([*safe, None], object)[codes]
    titles = header and [for_spreadsheet(column.name) for column in columns_of(frame)]
    return body.to_csv(sep=separator, index=False, header=titles, lineterminator="\n")


def _groups(columns: Sequence[Column]) -> list[tuple[str, int]]:
    """Each upper heading with its number of columns; nothing if no column has one."""
    names = [visible(column.group) for column in columns]
    return [(name, len(list(run))) for name, run in groupby(names)] if any(names) else []


def _is_best(column: Column) -> list[bool]:
    return [False] * len(column.texts) if column.best is None else list(column.best)


def _pad(text: str, width: int, right: bool = False) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _wrapped(note: str) -> str:
    """A command in backticks stays on one line, so that it can be pasted."""
    joined = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), note)
    lines = textwrap.fill(joined, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def _text(columns: Sequence[Column], title: str, notes: Sequence[str]) -> str:
    texts = [[visible(column.heading), *column.texts] for column in columns]
    numeric = [column.is_numeric for column in columns]
    for cells, is_numeric in zip(texts, numeric, strict=True):
        if is_numeric and (hang := max(len(split_marks(cell)[1]) for cell in cells)):
            cells[:] = [cell + " " * (hang - len(split_marks(cell)[1])) for cell in cells]
    widths = [max(map(cell_len, cells)) for cells in texts]
    spans, first = [], 0
    for name, count in _groups(columns):
        room = sum(widths[first : first + count]) + 2 * (count - 1)
        widths[first] += max(0, cell_len(name) - room)
        spans.append((name, max(room, cell_len(name))))
        first += count
    lines = [visible(title), ""] if title else []
    if spans:
        lines.append("  ".join(_pad(name, room) for name, room in spans))
        lines.append("  ".join(("-" if name else " ") * room for name, room in spans))
    header, *rows = ("  ".join(map(_pad, row, widths, numeric)) for row in zip(*texts, strict=True))
    lines += [header, "  ".join("-" * width for width in widths), *rows]
    if notes:
        lines += ["", *(_wrapped(visible(note)) for note in notes)]
    return "".join(line.rstrip() + "\n" for line in lines)


def _markdown(columns: Sequence[Column], title: str, notes: Sequence[str]) -> str:
    def cell(text: str, bold: bool) -> str:
        return f"**{for_markdown(text)}**" if bold else for_markdown(text)

    cells = [[for_markdown(c.name), *map(cell, c.texts, _is_best(c))] for c in columns]
    header, *rows = (f"| {' | '.join(row)} |" for row in zip(*cells, strict=True))
    rule = "|" + "".join("--:|" if column.is_numeric else "---|" for column in columns)
    blocks = [cell(title, bold=True)] if title else []
    blocks += ["\n".join([header, rule, *rows]), *map(for_markdown, notes)]
    return "\n\n".join(blocks) + "\n"


def _latex_cells(column: Column) -> list[str]:
    def cell(text: str, bold: bool) -> str:
        number, marks = split_marks(text) if column.is_numeric else (text, "")
        raised = rf"\rlap{{\textsuperscript{{{for_latex(marks)}}}}}" if marks else ""
        return (rf"\textbf{{{for_latex(number)}}}" if bold else for_latex(number)) + raised

    return [for_latex(column.heading), *map(cell, column.texts, _is_best(column))]


def _latex(columns: Sequence[Column], title: str, notes: Sequence[str]) -> str:
    head, rules, first = [r"\toprule"], "", 1
    for name, count in (groups := _groups(columns)):
        if name:
            rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}"
        first += count
    if groups:
        spans = (rf"\multicolumn{{{n}}}{{c}}{{{for_latex(name)}}}" for name, n in groups)
        head += [" & ".join(spans) + r" \\", rules]
    header, *rows = (
        " & ".join(row) + r" \\" for row in zip(*map(_latex_cells, columns), strict=True)
    )
    head += [header, r"\midrule"]
    body = [*rows, r"\bottomrule"]
    sides = "".join("r" if column.is_numeric else "l" for column in columns)
    caption = [rf"\caption{{{for_latex(title)}}}"] if title else []
    foot = [rf"{{\par\smallskip\footnotesize\raggedright {for_latex(note)}\par}}" for note in notes]
    width = len(max(_text(columns, "", ()).splitlines(), key=len)) + 2
    scale = min(1, _PAGE_CHARACTERS / width)
    if len(rows) * scale > _PAGE_ROWS:  # It must break across pages, so it cannot be a box.
        points = max(5, int(10 * scale))
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{\fontsize{{{points}}}{{{points + 2}}}\selectfont\setlength{{\tabcolsep}}{{0.3em}}",
            rf"\begin{{longtable}}{{{sides}}}",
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
            *[rf"\begin{{tabular}}{{{sides}}}", *head, *body, r"\end{tabular}}"],
            *foot,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _html_cells(column: Column) -> list[str]:
    def cell(value: object, text: str, bold: bool) -> str:
        if column.is_numeric:
            number, marks = split_marks(text)
            number = f"<strong>{escape(number)}</strong>" if bold else escape(number)
            return f"<td class=n>{number}" + f"<sup>{marks}</sup>" * bool(marks)
        html = value.html if isinstance(value, Rich) else escape(text, quote=False)
        return ("<td class=long>" if len(text) > LONGEST_UNBROKEN else "<td>") + html

    return list(map(cell, column.series, column.texts, _is_best(column)))


def html_rows(columns: Sequence[Column]) -> str:
    """A table's head and body, without the optional end tags: they would be a third of it."""
    groups = "".join(
        f'<th colspan="{count}" class="{"group" * bool(name)}">{escape(name)}</th>'
        for name, count in _groups(columns)
    )
    headings = "".join(
        f'<th class="{"n" * column.is_numeric}">{escape(visible(column.heading))}</th>'
        for column in columns
    )
    rows = "".join(f"<tr>{''.join(row)}\n" for row in zip(*map(_html_cells, columns), strict=True))
    head = (f"<tr>{groups}</tr>" if groups else "") + f"<tr>{headings}</tr>"
    return f"<thead>{head}</thead><tbody>\n{rows}</tbody>"


SEPARATORS = {"csv": ",", "tsv": "\t"}
WRITERS: dict[str, Callable[[Sequence[Column], str, Sequence[str]], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}
