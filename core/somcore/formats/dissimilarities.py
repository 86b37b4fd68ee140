"""A square table of dissimilarities, as R, pandas, a spreadsheet or PHYLIP saves it."""

from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.tables import NUMBER, Cells, floats, split_table
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_lines

MAX_ITEMS = 10_000

_ROUNDING = 1e-4  # Of the largest entry: how far two that should be equal may differ.


def read_dissimilarities(source: Source) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    r"""Read a matrix of dissimilarities between items.

    Each row is an id and its dissimilarities, whole or up to the diagonal. Above them may stand
    the columns' ids, in any order and with or without a corner cell, or PHYLIP's count of rows.

    Parameters
    ----------
    source : path
        A table delimited by tabs, commas, semicolons or spaces.

    Returns
    -------
    ids : tuple of str
        The rows' ids.
    matrix : ndarray of shape (n, n)
        Symmetric, with a zero diagonal, and not squared.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import read_dissimilarities
    >>> _ = Path("distances.csv").write_text(",a,b\na,0,2.5\nb,2.5,0\n")
    >>> ids, matrix = read_dissimilarities("distances.csv")
    >>> ids, matrix.tolist()
    (('a', 'b'), [[0.0, 2.5], [2.5, 0.0]])
    """
    name = name_of(source)
    titles, header, lines = split_table(read_lines(source), _is_row, _is_header)
    top = list(islice(lines, 2))
    if any(cells[0].startswith(">") for _, cells in titles + top):
        raise InputError(f"{name}: this is FASTA, not a matrix; give it as `sequences`")
    if len(top) < 2:
        raise InputError(f"{name}: a matrix needs two rows or more")
    if _numbers_columns(top[0][1], top[1][1]):
        header = top.pop(0)[1]
    elif titles and len(top[0][1]) == 2 and any(cells[-1].strip("0.") for _, cells in top):
        top.insert(0, titles[-1])  # Without its diagonal, a lower half begins with an id alone.
    rows: dict[str, NDArray[np.float64]] = {}
    for number, (item, *cells) in chain(top, lines):
        place = f"{name}, line {number}"
        if len(cells) > MAX_ITEMS or len(rows) == MAX_ITEMS:
            raise InputError(f"{name}: it is over the limit of {MAX_ITEMS:,} items")
        if UNDECODED in item:
            raise InputError(f"{place}: {NOT_UTF8}")
        if item in rows:
            raise InputError(f"{place}: a second row begins {item!r}; each needs its own id")
        with located(place):
            rows[item] = floats(_trimmed(cells))

    ids, matrix = tuple(rows), _square(name, rows)
    columns = {heading: at for at, heading in enumerate(_trimmed(header)[-len(ids) :])}
    if columns.keys() == set(ids):
        matrix = matrix[:, [columns[item] for item in ids]]
    # Headings that share nothing with the ids, such as R's V1 and V2, leave the order as it is.
    elif len(columns) == len(ids) and any(columns.get(x, at) != at for at, x in enumerate(ids)):
        raise InputError(f"{name}: the header's ids are not the rows' ids")
    _check_entries(name, ids, matrix)
    np.fill_diagonal(matrix, 0)
    return ids, (matrix + matrix.T) / 2


def _is_row(cells: Cells) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells[1:5]) > 1


def _is_header(cells: Cells) -> bool:
    if len(cells) == 1:
        return cells[0].isdigit()  # PHYLIP's count.
    return any(cells[1:]) and not (cells[0] and any(map(NUMBER.fullmatch, cells[1:5])))


def _numbers_columns(first: Cells, second: Cells) -> bool:
    """Whether the first row is a header of ids that are numbers: the next has the diagonal's 0."""
    is_numbering = all(cell.isdigit() for cell in first[1:] if cell)
    return is_numbering and second[0] in first[:2] and "".join(second[1:2]).strip("0.") == ""


def _trimmed(cells: Cells) -> Cells:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _square(name: str, rows: dict[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    count, lengths = len(rows), np.array([len(row) for row in rows.values()])
    if (lengths == count).all():
        return np.array(list(rows.values()))
    if lengths[0] > 1 or (np.diff(lengths) != 1).any():
        wrong = (lengths != count).argmax()
        raise InputError(
            f"{name}: there are {count} rows, but row {list(rows)[wrong]} has {lengths[wrong]} "
            "numbers; each needs its own id first, and the matrix should be square or a lower half"
        )
    lower = np.zeros((count, count))
    for index, row in enumerate(rows.values()):
        lower[index, : len(row)] = row
    return lower + np.tril(lower, -1).T


def _check_entries(name: str, ids: tuple[str, ...], matrix: NDArray[np.float64]) -> None:
    def refuse(wrong: NDArray[np.bool_], cause: str) -> None:
        if wrong.any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            raise InputError(
                f"{name}: {ids[row]} to {ids[column]} is {matrix[row, column]:g}, {cause}"
            )

    refuse(~np.isfinite(matrix), "but every pair needs a finite number")
    tolerance = _ROUNDING * np.abs(matrix).max()
    refuse(np.diag(np.abs(matrix.diagonal()) > tolerance), "not 0; are these similarities?")
    refuse(matrix < -tolerance, "but a dissimilarity is never negative")
    refuse(np.abs(matrix - matrix.T) > tolerance, "but not the other way; it should be symmetric")
