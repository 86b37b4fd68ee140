"""Sampled axes: points that are drawn from each parameter's distribution, the same every time."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, suggest
from somsweep.engine.labels import plain
from somsweep.engine.plan import check_cells

DESIGNS = ("sobol", "latin_hypercube", "random")
OPTIONS = ("sample", "design", "design_seed")
_KINDS = ("uniform", "log_uniform", "integers", "choice", "distribution")
_BITS = 30
# Rounded, a value can be typed, and its cell's identity does not hang on a library's last bit.
_DIGITS = 6


def checked_count(key: str, written: Any) -> int:
    if type(count := plain(written)) is not int or count < 1:
        raise InputError(f"{key} = {count!r}: it should be a whole number, 1 or more")
    check_cells(count)
    return count


def checked_ends(key: str, written: Any, *, whole: bool = False) -> list[Any]:
    ends, kinds = plain(written), (int,) if whole else (int, float)
    is_pair = isinstance(ends, list) and len(ends) == 2
    if not (is_pair and all(type(end) in kinds and math.isfinite(end) for end in ends)):
        raise InputError(f"{key} = {ends!r}: it should be two {'whole ' * whole}numbers")
    return ends


def described(distribution: Mapping[str, Any]) -> dict[str, Any]:
    """A distribution as plain data. One of SciPy's is named, with its parameters."""
    data = plain(distribution)
    if (frozen := distribution.get("distribution")) is not None and hasattr(frozen, "dist"):
        arguments = [*map(str, frozen.args), *(f"{k}={v}" for k, v in frozen.kwds.items())]
        data["distribution"] = f"{frozen.dist.name}({', '.join(arguments)})"
    return data


def unit_points(
    names: list[str], sample: Any, design: Any = DESIGNS[0], design_seed: Any = 0
) -> dict[str, NDArray]:
    """Points strictly inside the unit cube. Except in a Latin hypercube, more extend fewer."""
    size = checked_count("sample", sample)
    if design not in DESIGNS:
        raise InputError(f"design = {design!r}: {suggest(str(design), DESIGNS)}")
    if not names:
        raise InputError("it needs a parameter to sample, such as rate = { uniform = [0, 1] }")
    digests = (hashlib.blake2b(f"{design_seed} {name}".encode(), digest_size=8) for name in names)
    seeds = [int.from_bytes(digest.digest()) for digest in digests]
    if design == "sobol":
        from scipy.stats import qmc

        # The sequence is randomised by a digital shift. SciPy's own scrambling may change between
        # its releases, and would then move every point.
        sequence = qmc.Sobol(len(names), scramble=False, bits=_BITS)
        points = sequence.random_base2(math.ceil(math.log2(size)))[:size].T
        steps = (points * 2**_BITS).astype(np.int64) ^ [[each % 2**_BITS] for each in seeds]
    else:
        steps = np.array([np.random.PCG64(each).random_raw(size) >> 64 - _BITS for each in seeds])
    units = (steps + 0.5) / 2**_BITS
    if design == "latin_hypercube":  # The ranks give the strata, and the low bits a place in each.
        units = (units.argsort().argsort() + units * 2**10 % 1) / size
    return dict(zip(names, units, strict=True))


def quantiles(distribution: Mapping[str, Any], units: NDArray) -> list[Any]:
    """A parameter's value at each point, given the points' coordinates from 0 to 1."""
    for key in distribution.keys() - set(_KINDS):
        raise InputError(f"unknown key {key!r}; {suggest(key, [*_KINDS[:-1], 'when'])}")
    if len(distribution) != 1:
        raise InputError(f"give exactly one of {', '.join(_KINDS[:-1])}")
    ((kind, given),) = distribution.items()
    if kind == "distribution":
        return _from_scipy(given, units)
    if kind == "choice":
        if not isinstance(given, list) or not given:
            raise InputError('choice should be a list, such as ["rbf", "linear"]')
        return [given[position] for position in (units * len(given)).astype(int)]
    low, high = ends = checked_ends(kind, given, whole=kind == "integers")
    if low >= high:
        raise InputError(f"{kind} = {ends!r}: write the lower first")
    if kind == "integers":
        return [low + int(unit * (high - low + 1)) for unit in units.tolist()]
    if kind == "uniform":
        values = low + units * (high - low)
    elif low > 0:
        values = np.exp(math.log(low) + units * (math.log(high) - math.log(low)))
    else:
        raise InputError(f"log_uniform = {ends!r}: both ends should be more than 0")
    return np.clip(_rounded(values, low, high), low, high).tolist()


def _from_scipy(distribution: Any, units: NDArray) -> list[Any]:
    quantile = getattr(distribution, "ppf", None) or getattr(distribution, "icdf", None)
    try:
        values, quartiles = quantile(units), quantile([0.25, 0.75])  # type: ignore[misc]
    except TypeError:
        raise InputError(
            "write a table such as { uniform = [0, 1] } or, in Python, a SciPy distribution with "
            "its parameters, such as scipy.stats.beta(2, 5)"
        ) from None
    if not np.isfinite(values).all():
        raise InputError("the distribution gives values that are not finite; check its parameters")
    if np.all(np.append(values, quartiles) % 1 == 0):
        return values.astype(int).tolist()
    return _rounded(values, *quartiles)


def _rounded(values: NDArray, low: float, high: float) -> list[float]:
    """To enough digits that a narrow range, such as 0.9999 to 0.99999, stays finely divided."""
    narrowness = max(abs(low), abs(high)) / (high - low) if high > low else 1
    digits = _DIGITS + max(0, round(math.log10(narrowness)))
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
