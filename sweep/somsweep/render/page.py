"""One HTML file that can be sent on alone: it fetches nothing, and reads without its script."""

import base64
import hashlib
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from html import escape
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import NamedTuple

import click

from somsweep.outputs import SIGNATURE, write_outputs
from somsweep.render.columns import Rich
from somsweep.render.drawing import Drawing, Figure
from somsweep.render.escaping import visible
from somsweep.render.figure_files import figure_file
from somsweep.render.page_parts import (
    download_link,
    figure_html,
    file_stem,
    picture,
    table_html,
    text_html,
)
from somsweep.render.table import ResultTable

MOST_BYTES = 5_000_000  # Small enough to mail.
MOST_ROWS = 20_000  # Of one table; a browser is slow to sort more.
_CODE_AT_EACH_END = 10_000  # Characters.
_TEMPLATES = Path(__file__).with_name("templates")

# HTML, or a function that gives it from the bytes that it may take.
_Block = str | Callable[[int], str]


class Opening(NamedTuple):
    """What a page opens with: the finding, how sure it is, and what to do next."""

    finding: str
    certainty: str = ""
    next_step: str = ""


class Page:
    """Add blocks in reading order, then `write`. All text is escaped."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self.figures: dict[str, Figure] = {}
        self._blocks: list[_Block] = []
        self._sections: list[str] = []

    def answer(self, answer: Opening) -> None:
        paragraphs = f'<p class="finding">{text_html(answer.finding)}</p>'
        for label, text in {"How sure": answer.certainty, "Next": answer.next_step}.items():
            paragraphs += f"<p><strong>{label}:</strong> {text_html(text)}</p>" if text else ""
        self._blocks.append(f'<div class="answer">{paragraphs}</div>')

    def section(self, title: str) -> None:
        """A heading, which the page's contents list too."""
        self._sections.append(title)
        self._blocks.append(f'<h2 id="section-{len(self._sections)}">{text_html(title)}</h2>')

    def heading(self, title: str) -> None:
        self._blocks.append(f"<h3>{text_html(title)}</h3>")

    def text(self, *sentences: str) -> None:
        if paragraph := " ".join(filter(None, sentences)):
            self._blocks.append(f"<p>{text_html(paragraph)}</p>")

    def notice(self, text: str) -> None:
        """Something that the reader must not miss."""
        self._blocks.append(f'<p class="notice">{text_html(text)}</p>')

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline values, each over its label."""
        self._pairs("facts", facts)

    def definitions(self, meanings: Mapping[str, object]) -> None:
        """Terms or settings, each beside its meaning or value."""
        self._pairs("definitions", meanings)

    def _pairs(self, style: str, pairs: Mapping[str, object]) -> None:
        entries = "".join(
            f"<div><dt>{text_html(name)}</dt><dd>{text_html(value)}</dd></div>"
            for name, value in pairs.items()
        )
        self._blocks.append(f'<dl class="{style}">{entries}</dl>')

    def code(self, text: str) -> None:
        """Preformatted text. If it is long, its middle is left out."""
        if len(text) > 2 * _CODE_AT_EACH_END:
            text = f"{text[:_CODE_AT_EACH_END]}\n... (left out) ...\n{text[-_CODE_AT_EACH_END:]}"
        lines = (escape(visible(line)) for line in text.splitlines())
        self._blocks.append(f"<pre>{'<br>'.join(lines)}</pre>")

    def command(self, function: str) -> None:
        """The command line that is being carried out or, from Python, the ``function``'s name."""
        context = click.get_current_context(silent=True)
        if context and (arguments := context.meta.get("somsweep.arguments")):
            self.code(shlex.join(["somsweep", *arguments]))
        else:
            self.code(f"somsweep.{function}(...)  # Called from Python.")

    def table(
        self,
        table: ResultTable,
        *,
        rest: str = "",
        total: int | None = None,
        legend: Mapping[str, str] | None = None,
        printed: bool = True,
    ) -> None:
        """A table to search, sort and save. An empty one is left out.

        ``rest`` is a sentence that says where all rows are, should the page have no room for
        them; and ``total`` is their number, if the table has only the first. A long list to look
        things up in is better not ``printed``.
        """
        if not len(table):
            return

        @cache
        def html(rows: int) -> str:
            first = table if rows == len(table) else table.take(slice(rows))
            return table_html(first, total or len(table), rest, legend or {}, printed=printed)

        most = min(len(table), MOST_ROWS)
        self._blocks.append(lambda room: html(min(most, 1 + most * room // len(html(most)))))

    def figure(self, figure: Figure, name: str, caption: str = "") -> None:
        html = figure_html(figure, name, caption, self._keep(figure, name))
        note = f'<p class="note">Too large for this page: the figure of {text_html(name)}.</p>'
        self._blocks.append(lambda room: html if len(html) <= room else note)

    def logo(self, drawing: Drawing, name: str, consensus: str) -> Rich:
        """A logo for a table's cell, which `write` saves with the figures."""
        return picture(drawing, consensus, id_prefix=self._keep(Figure([drawing]), name))

    def _keep(self, figure: Figure, name: str) -> str:
        """Keep a figure for `write`, and return a prefix for its ids."""
        number = len(self.figures) + 1
        self.figures[f"{number:02}-{file_stem(name)}"] = figure
        return f"f{number}"

    def downloads(self, files: Iterable[tuple[str, str, str]], rest: str = "") -> None:
        """Links that save files, from (label, file name, text). ``rest`` is as for `table`."""
        links = {file[0]: download_link(*file) for file in files}

        def html(room: int) -> str:
            fitting = " ".join(link for link in links.values() if len(link) <= room)
            left_out = ", ".join(label for label, link in links.items() if len(link) > room)
            note = f" Too large for this page: {left_out}. {rest}" if left_out else ""
            return f'<p class="save">{"Save " * bool(fitting)}{fitting}{text_html(note)}</p>'

        self._blocks.append(html)

    @contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """Blocks added inside ``with page.folded(...):`` show on a click, and always on paper."""
        self._blocks.append(f"<details><summary>{text_html(summary)}</summary>")
        yield
        self._blocks.append("</details>")

    def html(self) -> bytes:
        """The page, with its largest tables, files and figures cut to fit in `MOST_BYTES`."""
        room = MOST_BYTES
        while len(content := self._filled(room).encode()) > MOST_BYTES and room:
            room = int(0.85 * room * MOST_BYTES / len(content))
        return content

    def _filled(self, room: int) -> str:
        skeleton, style, script = (
            (_TEMPLATES / f"page.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
        )
        return Template(skeleton).substitute(
            signature=SIGNATURE,
            title=escape(visible(self.title)),
            subtitle=text_html(self.subtitle),
            contents="".join(
                f'<a href="#section-{number}">{text_html(title)}</a>'
                for number, title in enumerate(self._sections, start=1)
            ),
            blocks="\n".join(b if isinstance(b, str) else b(room) for b in self._blocks),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=version("somsweep"),
            date=time.strftime("%Y-%m-%d %H:%M %Z"),
        )

    def write(self, path: Path, *, figures: str | None = None) -> Path:
        """Write the page, and with ``figures`` (svg, pdf or png) each figure in a folder beside it.

        Nothing is written if any of the files exists and is not one that somsweep wrote.
        """
        files = {path.name: self.html()}
        if figures:
            for name, figure in self.figures.items():
                files[f"{path.stem}-figures/{name}.{figures}"] = figure_file(figure, figures)
        write_outputs(path.parent, files)
        return path
