"""One style for every figure, and figures as SVG, PDF or PNG. Nothing here touches pyplot."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure

from somcore.errors import InputError, suggest
from somsweep.outputs import SIGNATURE
from somsweep.render.escaping import visible

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

INK, MUTED, FAINT = "#1f2933", "#66717e", "#dfe3e8"
# Okabe and Ito's colours, which colour-blind readers can tell apart, then four more.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#6a4c93", "#8c6d31", "#99b83b", "#444444"),
)
PAGE_WIDTH = 10.0  # Inches that fill a page's column.

_STYLE = {
    "text.parse_math": False,  # A name such as "$x_1$" is the user's text.
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Spares measuring every tick label to place a title.
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "image.cmap": "Blues",
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "somsweep",
    "pdf.fonttype": 42,
}
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Creator": SIGNATURE, "Date": None},
    "pdf": {"Creator": SIGNATURE, "CreationDate": None},
    "png": {"Software": SIGNATURE},
}


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function that draws in our style, whatever the user's own matplotlib settings."""

    @wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has its own fonts.
            return draw(*args, **kwargs)

    return in_style


def shorten(label: object, limit: int = 28) -> str:
    """A label that fits in a figure. Its middle goes, since names tend to differ at the ends."""
    text, half = visible(label), (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


@styled
def render(figure: Figure, format: str) -> bytes:
    """The figure as a signed ``svg``, ``pdf`` or ``png`` file."""
    if format not in _METADATA:
        raise InputError(f"no figure format {format!r}; {suggest(format, _METADATA)}")
    buffer = io.BytesIO()
    # Saving would give the style's layout engine to a figure that has none on purpose.
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.savefig(buffer, format=format, metadata=_METADATA[format])
    return buffer.getvalue()
