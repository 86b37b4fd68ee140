"""A column of a table: its values at full precision, and how a reader sees them."""

import math
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from somsweep.render.escaping import visible

MISSING, NOT_APPLICABLE = "-", "n/a"
INCOMPLETE, REFUSED = "*", "\N{DAGGER}"
BEYOND_NOISE = "\N{DOUBLE DAGGER}"
MARKS = INCOMPLETE + REFUSED + BEYOND_NOISE  # Set to the right of aligned digits.
# A cell such as "0.77 / 0.81 (63/70)*", "[0.00, 0.05]", "3 of 20" or "n/a".
_NUMBER = re.compile(rf"(?:[-+<>\d.,%/\[\]()\xb1 ]|(?<=\d)(?:e| of | to )|inf|n/a)*[{MARKS}]*")
_ROW_FIELDS = ("values", "marks", "margins", "best")


def decimals_for(values: Any) -> int:
    """How many decimals show these numbers to three or four digits."""
    sizes = np.abs(np.asarray(values, float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if largest == 0 or 0.1 <= largest < 10:
        return 3
    return max(0, (2 if largest < 1 else 3) - math.floor(math.log10(largest)))


def format_number(value: float, decimals: int) -> str:
    if math.isnan(value):
        return MISSING
    if decimals > 6 or abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{value:.1e}" if 0 < abs(value) < 0.5 * 10.0**-decimals else f"{value:z.{decimals}f}"


def split_marks(cell: str) -> tuple[str, str]:
    number = cell.rstrip(MARKS)
    return number, cell[len(number) :]


@dataclass(frozen=True, eq=False)
class Rich:
    """A value that a page shows as ``html``, such as a logo. Other formats show its ``text``."""

    html: str
    text: str
    characters: float = 24  # The width that it needs.

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Column:
    """Every format shows the same ``values``: CSV as they are, and the others rounded.

    Attributes
    ----------
    heading
        What the values are. For positions, it says how they count.
    values
        One for each row: numbers, text or `Rich` values.
    format
        A number of decimals, a format such as ``","``, or a function from a value to its text.
        The default gives three or four digits.
    group
        An upper heading, which neighbouring columns share.
    blank
        What stands for a missing value.
    marks
        For each row, a text to follow the value, which the table's notes explain.
    margins
        For each row, half the width of the value's 95% interval.
    best
        For each row, whether the value is the best of its rivals, which can be set in bold.
    """

    heading: str
    values: Any
    format: int | str | Callable[[Any], str] | None = None
    _: KW_ONLY
    group: str = ""
    blank: str = MISSING
    marks: Any = None
    margins: Any = None
    best: Any = None

    @property
    def name(self) -> str:
        """Both headings in one line."""
        return f"{self.group} {self.heading}".strip()

    @cached_property
    def series(self) -> pd.Series:
        return pd.Series(self.values).reset_index(drop=True)

    @cached_property
    def is_rich(self) -> bool:
        return self.series.dtype == object and any(isinstance(x, Rich) for x in self.series)

    @cached_property
    def texts(self) -> list[str]:
        """What a reader sees in each row."""
        codes, distinct = self.series.factorize()
        written = [visible(text) for text in map(self._writer(), distinct.tolist())]
        texts = np.array([*written, self.blank], object)[codes]
        return (texts if self.marks is None else texts + np.asarray(self.marks, object)).tolist()

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it is aligned to the right, and sorted by value."""
        return not self.is_rich and all(map(_NUMBER.fullmatch, set(self.texts)))

    @property
    def is_picture(self) -> bool:
        """Whether only a page can show it."""
        return self.is_rich and not any(self.texts)

    def _writer(self) -> Callable[[Any], str]:
        how = self.format
        if how is None and self.series.dtype.kind == "f":
            numbers = self.series.dropna()
            how = 0 if (numbers == numbers.round()).all() else decimals_for(numbers)
        if isinstance(how, int):
            return lambda value: format_number(value, how)
        return (lambda value: format(value, how)) if isinstance(how, str) else how or str

    def take(self, rows: Any) -> Self:
        """Only these rows, given as a slice, a mask or their positions."""
        given = {name: getattr(self, name) for name in _ROW_FIELDS}
        kept = {name: pd.Series(x).iloc[rows] for name, x in given.items() if x is not None}
        return replace(self, format=self._writer(), **kept)

    @property
    def has_margins(self) -> bool:
        return self.margins is not None and bool(pd.notna(self.margins).any())

    def with_margins(self) -> Self:
        """With each value followed by its margin, as ``0.92 ± 0.01``."""
        if not self.has_margins:
            return self
        write = self._writer()
        after = np.array([f" \xb1 {write(x)}" if x >= 0 else "" for x in self.margins], object)
        marks = "" if self.marks is None else np.asarray(self.marks, object)
        return replace(self, marks=after + marks)


def columns_of(frame: pd.DataFrame) -> list[Column]:
    """If the frame's columns have two levels, the first gives their groups."""
    return [
        Column(str(name[-1]), values, group=str(name[0]))
        if isinstance(name, tuple)
        else Column(str(name), values)
        for name, values in frame.items()
    ]
