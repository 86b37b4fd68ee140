"""Numbers and lists as parts of sentences."""

from collections.abc import Iterable

_SMALLEST_P = 1e-300  # Smaller p-values are stored as this one.


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as ``1 site`` or ``1,204 sites``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Rounded, but never to 0% or 100% unless it is that."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def p_value(p: float) -> str:
    return f"<{_SMALLEST_P:g}" if p <= _SMALLEST_P else f"{p:.2g}" if p > 1e-3 else f"{p:.0e}"


def p_equals(p: float) -> str:
    return f"p < {_SMALLEST_P:g}" if p <= _SMALLEST_P else f"p = {p_value(p)}"


def label_text(label: object) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)


def listing(names: Iterable[object], limit: int = 6) -> str:
    """Names as part of a sentence: ``a, b and c``."""
    words = list(map(str, names))
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)
