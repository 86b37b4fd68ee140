"""The share of a metric's variance that is due to each axis, their interactions and the seed."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source, problems_axis
from somsweep.analysis.parameters import conditions_of, is_passed, sampled_axes
from somsweep.analysis.polynomial_chaos import Factor, Term, split_variance
from somsweep.analysis.question import Question
from somsweep.analysis.runs import free_name
from somsweep.analysis.spread import seed_errors
from somsweep.engine.cube import cell_axes
from somsweep.engine.moments import mean_of_known
from somsweep.engine.plan import NEVER_SETTINGS
from somsweep.engine.selection import Selection

TIMES = " \N{MULTIPLICATION SIGN} "
HIGHER, UNATTRIBUTED, ALL_METHODS = "higher interactions", "not attributed", "all methods"
_MOST_GAPS = 0.2  # The share of a grid that may be filled in from the rest.
_FITTING_ROUNDS = 20


class VarianceShares(NamedTuple):
    """Shares of a variance: of each term, and of each axis with all its interactions."""

    terms: dict[str, float]
    totals: dict[str, float]


def _with_few_gaps(values: xr.DataArray, repeats: str) -> xr.DataArray:
    """Drop the emptiest label until most combinations, and all labels, have a value."""
    present = values.notnull().any(repeats)
    while present.any() and not present.all():
        filled = {a: present.mean([b for b in present.dims if b != a]).values for a in present.dims}
        axis = min(filled, key=lambda axis: filled[axis].min())
        if filled[axis].min() and present.mean() >= 1 - _MOST_GAPS:
            break
        # An axis on which every label is as bad as the worst loses only one of them.
        worst = filled[axis] == filled[axis].min()
        kept = np.arange(len(worst)) > 0 if worst.all() else ~worst
        values, present = values.isel({axis: kept}), present.isel({axis: kept})
    return values


def _filled(values: xr.DataArray, repeats: str) -> xr.DataArray:
    """Give each combination without a value one run: what the axes' own effects add up to there."""
    values = values.transpose(..., repeats).copy()
    residuals = mean_of_known(values.values)
    if (gaps := np.isnan(residuals)).any():
        fit, axes = np.zeros(gaps.shape), range(gaps.ndim)
        for axis in [*axes] * _FITTING_ROUNDS:
            fit += mean_of_known(residuals - fit, tuple({*axes} - {axis}), keepdims=True)
        values.values[gaps, 0] = fit[gaps]
    return values


def decompose(
    values: xr.DataArray,
    repeats: str = "seed",
    sampled: Mapping[str, Mapping[str, Factor]] | None = None,
) -> VarianceShares:
    """Shares of the variance of a run drawn from a full grid of ``values``, with a new seed.

    Each term's sum of squares is less what the finite number of seeds adds to it, so an axis with
    no effect gets next to nothing however noisy the runs are. The terms of an axis that is
    ``sampled`` are then divided among its parameters.
    """
    values = values.transpose(..., repeats)
    values = values.squeeze([axis for axis in values.dims[:-1] if values.sizes[axis] == 1])
    axes, seeds = list(map(str, values.dims[:-1])), values.count(repeats).values
    sampled = {axis: factors for axis, factors in (sampled or {}).items() if axis in axes}
    _, exponent = np.frexp(np.nanmax(np.abs(values.values)))  # Unscaled, squares may overflow.
    means, errors = seed_errors(np.ldexp(values.values, -exponent))
    stacked = np.concatenate([means[..., None], errors], axis=-1)

    def margin(kept: Term) -> np.ndarray:
        return stacked.mean(tuple(i for i, a in enumerate(axes) if a not in kept), keepdims=True)

    def variance(effects: np.ndarray) -> float:
        squares = np.square(effects.reshape(-1, effects.shape[-1])).mean(axis=0)
        return max(squares[0] - squares[1:].sum(), 0)

    def by_parameter(axis: str, effects: np.ndarray) -> dict[Term, float]:
        by_point = np.moveaxis(effects[..., 0], axes.index(axis), 0)
        noise = np.square(by_point).mean() - variance(effects)
        fractions = split_variance(sampled[axis], by_point.reshape(len(by_point), -1), noise)
        return {term: fraction * variance(effects) for term, fraction in fractions.items()}

    effects = {frozenset[str](): margin(frozenset())}
    for term in map(frozenset, [*combinations(axes, 1), *combinations(axes, 2)]):
        effects[term] = margin(term) - sum(e for lower, e in effects.items() if lower < term)
    names = [name for axis in axes for name in sampled.get(axis, [axis])]
    parts = defaultdict(float, dict.fromkeys(names, 0.0))
    totals = dict.fromkeys(names, 0.0)
    for term, effect in list(effects.items())[1:]:
        pieces = {term: variance(effect)}
        if len(split := term & sampled.keys()) == 1:
            found = by_parameter(min(split), effect)
            pieces = {inner and inner | (term - split): part for inner, part in found.items()}
        for piece, part in pieces.items():
            named = [name for name in names if name in piece]
            parts[
                UNATTRIBUTED if not named else HIGHER if len(named) > 2 else TIMES.join(named)
            ] += part
            for name in piece.difference(axes):
                totals[name] += part
    if len(axes) > 2:
        parts[HIGHER] += variance(stacked - sum(effects.values()))
    for axis in axes:
        involving = stacked - margin(frozenset(axes) - {axis})
        if axis not in sampled:
            totals[axis] = variance(involving)
        elif len(axes) > 2:
            higher = involving - sum(e for term, e in effects.items() if axis in term)
            for term, part in by_parameter(axis, higher).items():
                for name in term:
                    totals[name] += part
    if (seeds > 1).any():
        parts[repeats] = (np.square(errors).sum(axis=-1) * seeds)[seeds > 1].mean()
    whole = sum(parts.values())
    whole = whole if whole > (1e-12 * np.abs(means).max()) ** 2 else np.nan
    return VarianceShares(
        *({name: part / whole for name, part in each.items()} for each in (parts, totals))
    )


def _factors(cube: xr.Dataset, values: xr.DataArray) -> dict[str, dict[str, Factor]]:
    """The parameters of each sampled axis, at the points that ``values`` has."""
    sampled: dict[str, dict[str, Factor]] = {}
    for axis, distributions in sampled_axes(cube).items():
        if (dimension := free_name(axis)) not in values.dims:
            continue
        points, sampled[dimension] = cube.sel({axis: values[dimension].values}), {}
        for name, distribution in distributions.items():
            passed = np.broadcast_to(is_passed(points, name, [axis]), points.sizes[axis])
            conditions = frozenset(conditions_of(cube).get(name, {}).keys() & distributions.keys())
            factor = Factor.of(points[name].values, distribution, passed, conditions)
            sampled[dimension][name] = factor
    return sampled


def variance_shares(
    cube: Source, metric: str | None = None, *, pick: str = "top", sel: Selection | None = None
) -> xr.Dataset:
    """Split a metric's variance among the axes, sampled parameters, interactions and seeds.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    metric, pick, sel
        As for `best`.

    Returns
    -------
    xarray.Dataset
        For each method (``algorithm``) and ``term``: its ``share``, which for a single axis or
        parameter is Sobol's first-order index, and the ``total`` with all its interactions. For
        each method, the ``cells`` used of those ``planned``, and the parameter that
        ``matters_most``, by its total, unless noise could account for that.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, width):
    ...     return {"loss": 2 * depth + width}
    >>> axes = {"algorithm": [train], "depth": [1, 2], "width": [1, 2]}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.variance_shares(cube)["share"].sel(term="depth").item()
    0.8
    """
    return shares_of(Question.of(cube, metric, pick, sel))


def shares_of(question: Question) -> xr.Dataset:
    """What `variance_shares` returns, for a question whose k is centred."""
    cube, runs = question.cube, question.runs(keep=["k"])
    axes, repeats = [free_name(axis) for axis in cell_axes(cube)], runs.repeats
    grids = {
        name: runs.of_method(name).mean([axis for axis in axes if axis in taken.dims])
        for name, taken in runs.methods.items()
    }
    if len(grids) > 1 and all(runs.takes(axis).all() for axis in axes):
        grids[ALL_METHODS] = runs.mean(axes)
    shares, used, planned, leading = {}, [], [], []
    no_choices = {*NEVER_SETTINGS, free_name(problems_axis(cube))}
    for name, grid in grids.items():
        values = grid["mean"] if repeats in grid.dims else grid["mean"].expand_dims(repeats)
        values = _with_few_gaps(values, repeats)
        used.append(int(values.count()))
        planned.append(int((grid["cells"] + grid["missing"]).sum()))
        shares[name] = found = VarianceShares({}, {})
        if used[-1]:
            shares[name] = found = decompose(
                _filled(values, repeats), repeats, _factors(cube, values)
            )
        # About two standard errors of the total of an axis that has no effect.
        by_chance = 2 * found.terms.get(repeats, 0) / np.sqrt(values.size * values.sizes[repeats])
        choices = {x: t for x, t in found.totals.items() if t > by_chance and x not in no_choices}
        leading.append(max(choices, key=choices.__getitem__, default=""))
    terms, totals = (
        pd.DataFrame(dict(zip(shares, part, strict=True)), dtype=float)
        for part in zip(*shares.values(), strict=True)
    )
    order = sorted(
        terms.index, key=lambda t: (t == repeats, t == UNATTRIBUTED, t == HIGHER, TIMES in t)
    )
    return xr.Dataset(
        {
            "share": (("term", "algorithm"), terms.loc[order].to_numpy()),
            "total": (("term", "algorithm"), totals.reindex(order).to_numpy()),
            "cells": ("algorithm", used),
            "planned": ("algorithm", planned),
            "matters_most": ("algorithm", np.array(leading, object)),
        },
        {"term": np.array(order, object), "algorithm": np.array(list(grids), object)},
        runs.about,
    )
