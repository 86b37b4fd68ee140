"""Checks what a motif finder returned, since anyone may write one."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.bed import STRANDS
from somcore.motifs.candidates import SITE, Candidate, Findings, Sites
from somcore.motifs.sites import site_matrix
from somsweep.problems.dataset import Dataset

MAX_CANDIDATES = 1000
_STRANDS: dict[Any, int] = STRANDS | {1: 1, -1: -1, 0: 0, None: 0}
_SITE_FORM = "(sequence, start, end, strand), such as (0, 12, 20, '+')"


class FindingsChecker:
    """Checks a finder's output against its dataset, and converts it to the standard form."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.lengths = np.array([len(letters) for letters in dataset.sequences])

    def check(self, output: object) -> Findings:
        """The candidates, best first, each with an array of sites and a matrix."""
        if isinstance(output, Candidate):
            output = [output]
        if isinstance(output, Iterable) and not isinstance(output, str | Mapping):
            output = Findings(output)
        if not isinstance(output, Findings):
            raise InputError(
                f"a motif finder returns a list of somsweep.Candidate, not {type(output).__name__}"
            )
        candidates = []
        for number, candidate in enumerate(output.candidates):
            if number == MAX_CANDIDATES:
                raise InputError(f"a motif finder returns at most {MAX_CANDIDATES:,} candidates")
            with located(f"candidate {number}"):
                candidates.append(self._candidate(candidate))
        return Findings(sorted(candidates, key=lambda candidate: -candidate.score), output.map)

    def _candidate(self, candidate: object) -> Candidate:
        if not isinstance(candidate, Candidate):
            raise InputError(f"it should be a somsweep.Candidate, not {type(candidate).__name__}")
        if not isinstance(candidate.score, Real) or math.isnan(candidate.score):
            raise InputError(f"its score should be a number, not {candidate.score!r}")
        sites = self._sites(candidate.sites)
        if candidate.matrix is None:
            matrix = site_matrix(sites, self.dataset.sequences)
        else:
            matrix = _frequencies(candidate.matrix)
        return Candidate(sites, float(candidate.score), matrix, candidate.node)

    def _sites(self, sites: Any) -> Sites:
        if not isinstance(sites, Iterable):
            raise InputError(f"its sites should be a list of {_SITE_FORM}")
        if not (isinstance(sites, np.ndarray) and sites.dtype == SITE):
            return np.array([self._site(site) for site in sites], SITE)
        row, start, end = sites["sequence"], sites["start"], sites["end"]
        wrong = (row < 0) | (row >= len(self.lengths)) | (start < 0) | (start >= end)
        wrong |= (end > self.lengths.take(row, mode="clip")) | (abs(sites["strand"]) > 1)
        if wrong.any():
            self._site(sites[wrong][0].item())  # Raises, with the cause.
        return sites

    def _site(self, site: Any) -> tuple[int, int, int, int]:
        try:
            row, start, end, strand = site if len(site) == 4 else (*site, 0)
            strand = _STRANDS[strand]
        except (TypeError, ValueError, KeyError):
            raise InputError(f"site {site!r} should be {_SITE_FORM}") from None
        row = self._rows.get(row) if isinstance(row, str) else row
        if not (isinstance(row, Integral) and 0 <= int(row) < len(self.lengths)):
            raise InputError(f"site {site!r} should start with one of dataset.ids, or its index")
        length = self.lengths[int(row)]
        whole = isinstance(start, Integral) and isinstance(end, Integral)
        if not (whole and 0 <= start < end <= length):
            raise InputError(f"site {site!r} needs whole numbers with 0 <= start < end <= {length}")
        return int(row), start, end, strand

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.dataset.ids)}


def _frequencies(matrix: Any) -> NDArray[np.float64]:
    try:
        matrix = np.asarray(matrix, float)
    except (TypeError, ValueError):
        raise InputError("its matrix should be an array of numbers") from None
    if matrix.shape[1:] != (4,) or not matrix.size:
        raise InputError(f"its matrix should have shape (width, 4), not {matrix.shape}")
    totals = matrix.sum(1, keepdims=True)
    if not (matrix.min() >= 0 and 0 < totals.min() <= totals.max() < math.inf):
        raise InputError("its matrix should hold frequencies or counts, some in every row")
    return matrix / totals
