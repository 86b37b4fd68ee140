"""The figures' colours, as ``#rrggbb``."""

import colorsys
from collections.abc import Iterable

# The page's style sheet swaps these four for others in its dark theme.
INK, MUTED, FAINT, PAPER = "#1f2933", "#66717e", "#dfe3e8", "#ffffff"
GREY = "#a9b1bb"

# Okabe and Ito's colours, which colour-blind readers can tell apart, then four more.
_DISTINCT = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#8a63c2", "#8c6d31", "#99b83b", "#c2255c"),
)
BLUE, RED = _DISTINCT[0], _DISTINCT[4]
_GOLDEN_TURN = 0.381966  # Hues this far apart never repeat, and stay evenly spread.
_PALEST, _DEEPEST = (232, 241, 250), (8, 69, 148)


def nth_colour(number: int) -> str:
    """A colour for each of any number of series."""
    if number < len(_DISTINCT):
        return _DISTINCT[number]
    lightness = (0.72, 0.42, 0.58)[number % 3]
    return _hex(
        255 * part for part in colorsys.hls_to_rgb(number * _GOLDEN_TURN % 1, lightness, 0.55)
    )


def colours_of(names: Iterable[object]) -> dict[str, str]:
    return {str(name): nth_colour(number) for number, name in enumerate(names)}


def shade(level: float) -> str:
    """From pale blue at 0 to deep blue at 1."""
    return _hex(pale + level * (deep - pale) for pale, deep in zip(_PALEST, _DEEPEST, strict=True))


def legible_on(fill: str) -> str:
    """Black or white, whatever the theme."""
    red, green, blue = bytes.fromhex(fill[1:])
    return "#000000" if 0.3 * red + 0.59 * green + 0.11 * blue > 125 else "#fefefe"


def _hex(parts: Iterable[float]) -> str:
    return "#" + bytes(round(part) for part in parts).hex()
