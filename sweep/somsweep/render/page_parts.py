"""The HTML of a page's tables, figures and downloads. All text is escaped here."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape

from somsweep.render.columns import Column, Rich
from somsweep.render.drawing import Drawing, Figure
from somsweep.render.escaping import visible
from somsweep.render.figure_files import figure_file, svg_element
from somsweep.render.table import ResultTable
from somsweep.render.table_formats import LONGEST_UNBROKEN, html_rows

_SMALLEST_SCALE = 0.78  # A panel shrinks this far, to text of 10 pixels, and then scrolls.
_ROWS_WITHOUT_SEARCH = 8
_ROWS_WITHOUT_SCROLLING = 20
_MOST_LATEX_ROWS = 500
_MOST_PRINTED_ROWS = 100  # As in the style sheet.
_PRINTED_CHARACTERS = 94  # Bold ones across a sheet of A4, at the size at which tables print.


def text_html(text: object) -> str:
    """Text for the page, in which a command or an option in backticks is set as code."""
    return re.sub(
        r"`((?:somsweep[ .]|--)[^`]+)`", r"<code>\1</code>", escape(visible(text), quote=False)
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
        f'<figure class="picture"><div class="scroll"><div class="panels">{panels}</div></div>'
        f"{legend_html(figure.legend)}"
        f'<figcaption class="note">{text_html(caption)} <span class="save">Save as {link}</span>'
        "</figcaption></figure>"
    )


def table_html(
    table: ResultTable, total: int, rest: str, legend: Mapping[str, str], *, printed: bool
) -> str:
    """The table, with links that save exactly its rows and columns. See `Page.table`."""
    stem, count = file_stem(table.title), f"{total:,} rows"
    table = replace(table, records=None, followed_by=())
    if len(table) < total:
        stem, count = f"{stem}-first-rows", f"{len(table):,} of {count}"
        cut = f"The first {count} are here, to keep the page small. {rest}"
        table = replace(table, notes=[cut, *table.notes])
    links = download_link("CSV", f"{stem}.csv", table.format("csv"))
    if len(table) <= _MOST_LATEX_ROWS:
        links += " " + download_link("LaTeX", f"{stem}.tex", table.format("latex"))
    search = ""
    if len(table) > _ROWS_WITHOUT_SEARCH:
        search = (
            '<input type="search" placeholder="Search" aria-label="Search this table" hidden>'
            f"<output>{count}</output>"
        )
    is_tall = len(table) > _ROWS_WITHOUT_SCROLLING
    kind, on_paper = "table", ""
    if is_tall and not printed:
        kind, on_paper = "table unprinted", "This list is not printed."
    elif len(table) > _MOST_PRINTED_ROWS:
        on_paper = f"The first {_MOST_PRINTED_ROWS} rows are printed."
    if on_paper:
        on_paper = f'<p class="note on-paper">{on_paper} Search it to print the rows found.</p>'
    scale = min(1, _PRINTED_CHARACTERS / sum(map(_printed_width, table.columns)))
    return (
        f'<figure class="{kind}"><figcaption>{text_html(table.title)}</figcaption>'
        f'<div class="tools">{search}<span class="save">Save as {links}</span></div>'
        f'{on_paper}{legend_html(legend)}<div class="scroll{" tall" * is_tall}" tabindex="0">'
        f'<table style="--on-paper:{scale:.2f}">{html_rows(table.columns)}</table></div>'
        f"{_notes_html(table.notes)}</figure>"
    )


def _printed_width(column: Column) -> float:
    """The characters that a column needs on paper, where headings and long texts wrap."""
    if column.is_rich:
        widest = max(value.characters for value in column.series if isinstance(value, Rich))
    else:
        widest = max(map(len, column.texts))
        widest = widest if column.is_numeric else min(widest, LONGEST_UNBROKEN)
    return 2 + max([widest, *map(len, column.heading.split())])
