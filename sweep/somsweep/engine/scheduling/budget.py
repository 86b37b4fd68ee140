"""A budget of wall time, as people write it."""

import math
import re
from datetime import timedelta

from somcore.errors import InputError

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d*\.?\d+)\s*(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)


def seconds_of(budget: float | str | timedelta | None) -> float:
    """From seconds, a `timedelta`, or text such as ``30m`` or ``1h30m``. None has no end."""
    if budget is None:
        return math.inf
    text = str(budget.total_seconds() if isinstance(budget, timedelta) else budget).strip().lower()
    try:
        seconds = float(text)
    except ValueError:
        parts = [] if _PART.sub("", text) else _PART.findall(text)
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in parts)
    if not seconds > 0:
        raise InputError(f"budget = {budget!r}: write a time such as 90s, 30m, 1h30m or 2d")
    return seconds
