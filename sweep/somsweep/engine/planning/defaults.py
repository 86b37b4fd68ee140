"""How settings that are left at their defaults enter a cell's identity."""

from collections.abc import Mapping
from inspect import Parameter
from typing import Any

from somcore.settings import AddedLater, DefaultFrom
from somsweep.engine.plan import Columns


def identifying(
    parameters: Mapping[str, Parameter], settings: Mapping[str, Any], axes: Columns
) -> tuple[dict[str, Any], Columns]:
    """A method's fixed settings and axes, as its cells' identities hold them.

    A default that follows another setting becomes the value that it stands for, along that
    setting's axis if it has one. A setting that was added later is left out while at its default.
    """
    fixed, swept = dict(settings), {axis: dict(columns) for axis, columns in axes.items()}
    for name, value in settings.items():
        for mark in getattr(parameters[name].annotation, "__metadata__", ()):
            if isinstance(mark, AddedLater | DefaultFrom) and value == parameters[name].default:
                del fixed[name]
            if isinstance(mark, DefaultFrom) and name not in fixed:
                if mark.setting in settings:
                    fixed[name] = mark.rule(settings[mark.setting])
                for columns in swept.values():
                    if mark.setting in columns:
                        columns[name] = list(map(mark.rule, columns[mark.setting]))
    return fixed, swept
