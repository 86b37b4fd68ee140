"""A drawing as SVG for a page, or as a signed SVG, PDF or PNG file."""

import io
import re
import warnings
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from somcore.errors import InputError, suggest
from somsweep.outputs import SIGNATURE
from somsweep.render import glyphs
from somsweep.render.drawing import FONT_SIZE, Dot, Drawing, Figure, Inset, Letter, Outline, Text
from somsweep.render.escaping import visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.path import Path

FORMATS = ("svg", "pdf", "png")

_FONT = f'font-family="Helvetica,Arial,sans-serif" font-size="{FONT_SIZE}"'
# Drawing programs still want xlink:href, where browsers take a plain href.
_NAMESPACES = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
_BASELINE = 0.35 * FONT_SIZE  # Below the middle of a line of text.
_PIXELS_PER_INCH, _PNG_DOTS_PER_INCH = 100, 200
_POINTS_PER_PIXEL = 72 / _PIXELS_PER_INCH


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise InputError(f"no figure format {format!r}; {suggest(format, FORMATS)}")


def figure_file(figure: Figure, format: str) -> bytes:
    """The figure as an ``svg``, ``pdf`` or ``png`` file."""
    check_format(format)
    sheet = figure.on_one_sheet()
    if format != "svg":
        return _through_matplotlib(sheet, format)
    size = f'width="{sheet.width:.0f}" height="{sheet.height:.0f}"'
    element = svg_element(sheet, f"{_NAMESPACES} {size}")
    return f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {SIGNATURE} -->\n{element}\n'.encode()


def svg_element(drawing: Drawing, attributes: str, *, id_prefix: str = "") -> str:
    """``id_prefix`` keeps the ids of several drawings in one page apart."""
    letters: set[str] = set()
    body = "".join(_svg_items(drawing, id_prefix, letters))
    if letters:
        outlines = (
            f'<path id="{id_prefix}g{ord(letter)}" d="{glyphs.outline(letter)}"/>'
            for letter in sorted(letters)
        )
        body = f"<defs>{''.join(outlines)}</defs>{body}"
    font = f" {_FONT}" if "<text" in body else ""
    view = f"0 0 {drawing.width:.0f} {drawing.height:.0f}"
    return f'<svg {attributes} viewBox="{view}"{font}>{body}</svg>'


def _svg_items(drawing: Drawing, id_prefix: str, letters: set[str]) -> Iterator[str]:
    for item in drawing.items:
        match item:
            case Letter(letter, x, y, width, height, colour):
                letters.add(letter)
                scale = f"{width / glyphs.SIZE:.3f} 0 0 {height / glyphs.SIZE:.3f}"
                yield (
                    f'<use xlink:href="#{id_prefix}g{ord(letter)}" fill="{colour}" '
                    f'transform="matrix({scale} {x:.1f} {y:.1f})"/>'
                )
            case Outline(path, fill, stroke, width, dashed, opacity, tip):
                style = f'fill="{fill or "none"}"'
                style += f' stroke="{stroke}"' if stroke else ""
                style += f' stroke-width="{width:g}" stroke-linecap="round"' if width != 1 else ""
                style += ' stroke-dasharray="5 4"' if dashed else ""
                style += f' opacity="{opacity:g}"' if opacity < 1 else ""
                yield _with_tip("path", f'd="{path}" {style}', tip)
            case Dot(x, y, radius, fill, stroke, tip):
                place = f'cx="{x:.1f}" cy="{y:.1f}" r="{radius:.3g}"'
                yield _with_tip("circle", f'{place} fill="{fill}" stroke="{stroke}"', tip)
            case Text(x, y, text, anchor, colour, bold, angle):
                style = f'fill="{colour}" text-anchor="{anchor}"'
                style += ' font-weight="bold"' if bold else ""
                style += f' transform="rotate({-angle:g} {x:.1f} {y:.1f})"' if angle else ""
                place = f'x="{x:.1f}" y="{y + _BASELINE:.1f}"'
                yield f"<text {place} {style}>{escape(visible(text))}</text>"
            case Inset(x, y, inner):
                yield f'<g transform="translate({x:.1f} {y:.1f})">'
                yield from _svg_items(inner, id_prefix, letters)
                yield "</g>"


def _with_tip(tag: str, attributes: str, tip: str) -> str:
    if not tip:
        return f"<{tag} {attributes}/>"
    return f"<{tag} {attributes}><title>{escape(visible(tip))}</title></{tag}>"


def _through_matplotlib(sheet: Drawing, format: str) -> bytes:
    import matplotlib.figure
    import matplotlib.style

    metadata = {"pdf": {"Creator": SIGNATURE, "CreationDate": None}, "png": {"Software": SIGNATURE}}
    # Type 42 fonts keep a PDF's text editable. A name such as "$x_1$" is the user's text.
    style = {"pdf.fonttype": 42, "text.parse_math": False}
    with matplotlib.style.context(style, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        inches = sheet.width / _PIXELS_PER_INCH, sheet.height / _PIXELS_PER_INCH
        figure = matplotlib.figure.Figure(inches)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, sheet.width), ylim=(sheet.height, 0))
        axes.set_axis_off()
        _paint(axes, sheet, 0, 0)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=format, dpi=_PNG_DOTS_PER_INCH, metadata=metadata[format])
    return buffer.getvalue()


def _paint(axes: "Axes", drawing: Drawing, left: float, top: float) -> None:
    from matplotlib.patches import Circle, PathPatch
    from matplotlib.transforms import Affine2D

    moved = Affine2D().translate(left, top) + axes.transData
    for item in drawing.items:
        match item:
            case Letter(letter, x, y, width, height, colour):
                stretch = Affine2D().scale(width / glyphs.SIZE, height / glyphs.SIZE)
                placed = _parsed(glyphs.outline(letter)).transformed(stretch.translate(x, y))
                axes.add_artist(PathPatch(placed, fc=colour, lw=0, transform=moved))
            case Outline(path, fill, stroke, width, dashed, opacity):
                patch = PathPatch(_parsed(path), fc=fill or "none", ec=stroke or "none")
                patch.set(lw=width * _POINTS_PER_PIXEL, ls="--" if dashed else "-", alpha=opacity)
                patch.set(capstyle="round", transform=moved)
                axes.add_artist(patch)
            case Dot(x, y, radius, fill, stroke):
                dot = Circle((x, y), radius, fc=fill, ec=stroke, lw=_POINTS_PER_PIXEL)
                dot.set_transform(moved)
                axes.add_artist(dot)
            case Text(x, y, text, anchor, colour, bold, angle):
                written = axes.text(left + x, top + y, visible(text), color=colour, rotation=angle)
                written.set(size=FONT_SIZE * _POINTS_PER_PIXEL, weight="bold" if bold else "normal")
                align = {"start": "left", "middle": "center", "end": "right"}[anchor]
                written.set(ha=align, va="center_baseline", rotation_mode="anchor")
            case Inset(x, y, inner):
                _paint(axes, inner, left + x, top + y)


def _parsed(path: str) -> "Path":
    from matplotlib.path import Path

    code_of = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3, "Z": Path.CLOSEPOLY}
    points, codes = [], []
    for command, text in re.findall(r"([MLQZ])([^MLQZ]*)", path):
        numbers = [float(number) for number in text.split()] or [0, 0]
        points += list(zip(numbers[::2], numbers[1::2], strict=True))
        codes += [code_of[command]] * (len(numbers) // 2)
    return Path(points, codes)
