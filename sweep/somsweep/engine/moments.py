"""Means and variances of the values that are not NaN. Unlike NumPy's, these never warn."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def as_values(results: np.ndarray) -> Values:
    """Numbers of any type as floats, and durations in seconds."""
    return results / np.timedelta64(1, "s") if results.dtype.kind == "m" else results.astype(float)


def mean_of_known(
    values: np.ndarray, axes: int | tuple[int, ...] = -1, *, keepdims: bool = False
) -> Values:
    with np.errstate(invalid="ignore"):
        if values.size and not np.isnan(values.min()):  # One pass, where masks take four.
            return values.mean(axes, float, keepdims=keepdims)
        known = ~np.isnan(values)
        total = np.where(known, values, 0).sum(axes, float, keepdims=keepdims)
        return total / known.sum(axes, keepdims=keepdims)


class Moments(NamedTuple):
    """Along the last axis. The variance is a sample's, so that of fewer than two values is NaN."""

    mean: Values
    variance: Values
    size: NDArray[np.int64]

    @classmethod
    def of(cls, values: Values) -> Self:
        mean, size = mean_of_known(values), np.isfinite(values).sum(axis=-1)
        with np.errstate(over="ignore"):
            squares = np.nansum((values - mean[..., None]) ** 2, axis=-1)
        return cls(mean, squares / np.where(size > 1, size - 1, np.nan), size)

    @property
    def standard_error(self) -> Values:
        return np.sqrt(self.variance / self.size.clip(1))
