"""One self-contained HTML page, built block by block. It runs no script and fetches nothing."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from somsweep.outputs import SIGNATURE, write_outputs
from somsweep.render.figure_style import render
from somsweep.render.table_formats import Layout, split_marks

_PIXELS_PER_INCH = 100
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("somsweep.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["split_marks"] = split_marks


@dataclass(frozen=True, eq=False)
class Image:
    """An element for a table's cell. It is no string, which pandas could store as plain text."""

    element: Markup

    def __html__(self) -> Markup:
        return self.element


class Page:
    """Add blocks in reading order, then `write`. All text is escaped."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self.figures: dict[str, Figure] = {}
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def section(self, title: str) -> None:
        """A heading, which the page's contents list too."""
        self._add("section", text=title, anchor=f"section-{len(self._blocks)}")

    def heading(self, title: str) -> None:
        self._add("heading", text=title)

    def text(self, text: str) -> None:
        self._add("text", text=text)

    def notice(self, text: str) -> None:
        """Something that the reader must not miss."""
        self._add("notice", text=text)

    def findings(self, sentences: Sequence[str]) -> None:
        """What the page shows, in a few large sentences."""
        self._add("findings", sentences=sentences)

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline values, each over its label."""
        self._add("facts", facts=facts)

    def code(self, text: str) -> None:
        self._add("code", text=text)

    def table(self, frame: pd.DataFrame, *, title: str = "", notes: Sequence[str] = ()) -> None:
        """A frame's columns, as `format_table` lays them out. A cell may hold an `image`."""
        self._add("table", table=Layout.of(frame), title=title, notes=notes)

    def image(self, figure: Figure, name: str, *, raster: bool = False) -> Image:
        """A figure as an element, to put in a table's cell. It is saved under ``name``.

        Use ``raster`` where a figure has many thousands of shapes.
        """
        stem = re.sub(r"[\W_]+", "-", name.lower(), flags=re.ASCII).strip("-")[:80]
        self.figures[f"{len(self.figures) + 1:02}-{stem}"] = figure
        format, media_type = ("png", "image/png") if raster else ("svg", "image/svg+xml")
        data = base64.b64encode(render(figure, format)).decode()
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        element = Markup('<img alt="{}" width="{}" src="data:{};base64,{}">')
        return Image(element.format(name, width, media_type, data))

    def figure(self, figure: Figure, name: str, caption: str = "", *, raster: bool = False) -> None:
        self._add("figure", image=self.image(figure, name, raster=raster), caption=caption)

    @contextmanager
    def _inside(self, kind: str, **content: Any) -> Iterator[None]:
        outer, self._blocks = self._blocks, []
        yield
        inner, self._blocks = self._blocks, outer
        self._add(kind, blocks=inner, **content)

    def row(self) -> AbstractContextManager[None]:
        """Blocks added inside ``with page.row():`` stand side by side where there is room."""
        return self._inside("row")

    def folded(self, summary: str) -> AbstractContextManager[None]:
        """Blocks added inside ``with page.folded(...):`` show when the summary is clicked."""
        return self._inside("folded", text=summary)

    def html(self) -> str:
        return _TEMPLATES.get_template("page.html").render(
            page=self, blocks=self._blocks, signature=SIGNATURE, version=version("somsweep")
        )

    def write(self, path: Path, *, figures: str | None = None) -> Path:
        """Write the page, and with ``figures`` (svg, pdf or png) each figure in a folder beside it.

        Nothing is written if any of the files exists and is not one that somsweep wrote.
        """
        files = {path.name: self.html().encode()}
        if figures:
            for name, figure in self.figures.items():
                files[f"{path.stem}-figures/{name}.{figures}"] = render(figure, figures)
        write_outputs(path.parent, files)
        return path
