"""The HTML of a page's tables, figures and downloads. All text is escaped here."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import compress
from typing import Any

import pandas as pd

from somsweep.render.drawing import Drawing, Figure
from somsweep.render.escaping import visible
from somsweep.render.figure_files import figure_file, svg_element
from somsweep.render.table_formats import Layout, format_delimited, format_latex, split_marks

_SMALLEST_SCALE = 0.78  # A panel shrinks this far, to text of 10 pixels, and then scrolls.
_ROWS_WITHOUT_SEARCH = 8
_ROWS_WITHOUT_SCROLLING = 20
_MOST_LATEX_ROWS = 500
_MOST_PRINTED_ROWS = 1000  # As in the style sheet.
_PRINTED_CHARACTERS = 94  # Bold ones across a sheet of A4, at the size at which tables print.
_LONGEST_UNBROKEN = 24  # Characters. Longer text wraps on paper.


@dataclass(frozen=True, eq=False)
class Rich:
    """What a table's cell holds if not plain text. ``text`` stands for it in saved tables."""

    html: str
    text: str
    characters: float = _LONGEST_UNBROKEN  # The width that it needs.

    def __html__(self) -> str:
        return self.html


def text_html(text: object) -> str:
    """Text for the page, in which a command or an option in backticks is set as code."""
    return re.sub(
        r"`((?:somsweep |--)[^`]+)`", r"<code>\1</code>", escape(visible(text), quote=False)
    )


def picture(drawing: Drawing, text: str = "", *, id_prefix: str = "") -> Rich:
    """A drawing for a table's cell."""
    attributes = f'width="{drawing.width:.0f}"' + (f' aria-label="{escape(text)}"' if text else "")
    return Rich(svg_element(drawing, attributes, id_prefix=id_prefix), text, drawing.width / 7)


def coloured(text: object, colour: str) -> Rich:
    """A name behind the colour that stands for it in figures."""
    name = visible(text)
    return Rich(
        f'<i class="swatch" style="background:{colour}"></i>{escape(name)}', name, len(name) + 2
    )


def lines(texts: Sequence[str]) -> Rich:
    """Texts one under another, each unbroken on a screen."""
    html = "<br>".join(escape(visible(text)) for text in texts)
    return Rich(html and f"<div class=lines>{html}</div>", "; ".join(texts))


def legend_html(legend: Mapping[str, str]) -> str:
    entries = "".join(f"<li>{coloured(*entry).html}</li>" for entry in legend.items())
    return f'<ul class="legend">{entries}</ul>' if legend else ""


def file_stem(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower(), flags=re.ASCII).strip("-")[:80] or "untitled"


def download_link(label: str, name: str, content: str | bytes) -> str:
    """The file lies in the link itself, so that saving it needs no script and no other file."""
    data = base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
    target = f"data:application/octet-stream;base64,{data}"
    return f'<a download="{escape(name)}" href="{target}">{escape(label)}</a>'


def _notes_html(notes: Iterable[str]) -> str:
    return "".join(f'<p class="note">{text_html(note)}</p>' for note in notes if note)


def figure_html(figure: Figure, name: str, caption: str, id_prefix: str) -> str:
    def panel_html(number: int, panel: Drawing) -> str:
        widths = f"--least:{_SMALLEST_SCALE * panel.width:.0f}px;--most:{panel.width:.0f}px"
        attributes = f'role="img" aria-label="{escape(visible(name))}" style="{widths}"'
        return svg_element(panel, attributes, id_prefix=f"{id_prefix}p{number}")

    panels = "".join(panel_html(*numbered) for numbered in enumerate(figure.panels))
    link = download_link("SVG", f"{file_stem(name)}.svg", figure_file(figure, "svg"))
    return (
        f'<figure class="picture">{legend_html(figure.legend)}'
        f'<div class="scroll"><div class="panels">{panels}</div></div>'
        f'<figcaption class="note">{text_html(caption)} <span class="save">Save as {link}</span>'
        "</figcaption></figure>"
    )


@dataclass(frozen=True)
class Table:
    """See `Page.table`."""

    shown: pd.DataFrame
    title: str
    notes: Sequence[str]
    data: pd.DataFrame | None
    rest: str
    total: int
    legend: Mapping[str, str] = field(default_factory=dict)

    def html(self, most_rows: int) -> str:
        shown, notes = self.shown.iloc[:most_rows], list(self.notes)
        if whole := len(shown) == self.total:
            count = f"{self.total:,} rows"
        else:
            count = f"{len(shown):,} of {self.total:,} rows"
            notes.insert(0, f"The first {count} are here, to keep the page small. {self.rest}")
        layout, tools = Layout.of(shown), ""
        if len(shown) > _ROWS_WITHOUT_SEARCH:
            tools = (
                '<input type="search" placeholder="Search" aria-label="Search this table" hidden>'
                f"<output>{count}</output>"
            )
        links = " ".join(self._downloads(layout, notes, whole))
        tall = " tall" if len(shown) > _ROWS_WITHOUT_SCROLLING else ""
        on_paper = ""
        if len(shown) > _MOST_PRINTED_ROWS:
            on_paper = f'<p class="note on-paper">Only {_MOST_PRINTED_ROWS:,} rows are printed.</p>'
        return (
            f'<figure class="table"><figcaption>{text_html(self.title)}</figcaption>'
            f'<div class="tools">{tools}<span class="save">Save as {links}</span></div>'
            f'{on_paper}{legend_html(self.legend)}<div class="scroll{tall}" tabindex="0">'
            f'<table style="--on-paper:{_print_scale(layout):.2f}">'
            f"<thead>{_head(layout)}</thead><tbody>\n{_body(layout)}</tbody></table></div>"
            f"{_notes_html(notes)}</figure>"
        )

    def _downloads(self, layout: Layout, notes: list[str], whole: bool) -> Iterator[str]:
        stem = file_stem(self.title) + ("" if whole else "-first-rows")
        if whole and self.data is not None:
            exact = self.data
        else:
            plain = _without_pictures(layout)
            exact = pd.DataFrame(plain.rows, columns=plain.flat_header, dtype=object)
        yield download_link("CSV", f"{stem}.csv", format_delimited(exact))
        if len(layout.columns[0]) <= _MOST_LATEX_ROWS:
            latex = format_latex(_without_pictures(layout), self.title, notes)
            yield download_link("LaTeX", f"{stem}.tex", latex)


def _without_pictures(layout: Layout) -> Layout:
    """With text in place of each picture, and without the columns that are then empty."""
    texts = [
        [cell.text if isinstance(cell, Rich) else cell for cell in cells]
        for cells in layout.columns
    ]
    kept = [any(cells) for cells in texts]
    parts = (layout.spanning, layout.header, texts, layout.numeric)
    return Layout(*(list(compress(part, kept)) for part in parts))  # type: ignore[arg-type]


def _head(layout: Layout) -> str:
    groups = "".join(
        f'<th colspan="{count}" class="{"group" * bool(name)}">{escape(name)}</th>'
        for name, count in layout.groups
    )
    names = "".join(
        f'<th class="{"n" * numeric}">{escape(name)}</th>'
        for name, numeric in zip(layout.header, layout.numeric, strict=True)
    )
    return (f"<tr>{groups}</tr>" if groups else "") + f"<tr>{names}</tr>"


def _number_cell(cell: str) -> str:
    number, marks = split_marks(cell)
    return f"<td class=n>{escape(number)}" + (f"<sup>{marks}</sup>" if marks else "")


def _text_cell(cell: Any) -> str:
    html, text = (cell.html, cell.text) if isinstance(cell, Rich) else (escape(cell, False), cell)
    return ("<td class=long>" if len(text) > _LONGEST_UNBROKEN else "<td>") + html


def _body(layout: Layout) -> str:
    """Without the optional end tags, which would be a third of a long table."""
    columns = [
        map(_number_cell if numeric else _text_cell, column)
        for column, numeric in zip(layout.columns, layout.numeric, strict=True)
    ]
    return "".join(f"<tr>{''.join(row)}\n" for row in zip(*columns, strict=True))


def _print_scale(layout: Layout) -> float:
    """How far the table must shrink for every column to be on the paper."""

    def needed(cell: Any, numeric: bool) -> float:
        if isinstance(cell, Rich):
            return cell.characters
        return len(cell) if numeric else min(len(cell), _LONGEST_UNBROKEN)

    widths = [
        max([*map(len, name.split()), *(needed(cell, numeric) for cell in set(column))], default=0)
        for name, column, numeric in zip(layout.header, layout.columns, layout.numeric, strict=True)
    ]
    return min(1, _PRINTED_CHARACTERS / (sum(widths) + 2 * len(widths)))
