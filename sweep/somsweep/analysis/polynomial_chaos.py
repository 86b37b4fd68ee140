"""Sobol's variance shares from any sample of points, by a sparse polynomial chaos expansion.

The results are fitted by products of polynomials that are orthonormal under the parameters'
distributions. Each product's squared coefficient is then the variance that it contributes (Sudret
2008), so no points need be laid out for the purpose, as they must for Saltelli's estimators.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]
Term = frozenset[str]  # The parameters that act together. With none, what the fit leaves over.

_MOST_DEGREE = 30  # Smooth functions need about 10; a step gains from more.
_MOST_PRODUCTS = 1000  # Those of lowest degree, from which the fit chooses.
_MOST_CHOSEN = 150
_PATIENCE = 10  # Products that are tried beyond the best fit so far.
# On the log of a product's place in the list. At 2, noise gives idle parameters a few percent.
_PENALTY = 3
_MOST_POINTS = 4096
_MOST_COMPONENTS = 4


@dataclass(frozen=True)
class Factor:
    """A parameter's orthonormal functions at the points, which are 0 where it is not passed."""

    functions: Array  # (points, functions)
    costs: Array  # How complex each function is. A product's cost is the sum of its functions'.
    passed: NDArray[np.bool_]
    conditions: Term  # The other parameters that decide where it is passed.

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        distribution: Mapping[str, Any],
        passed: np.ndarray,
        conditions: Term,
    ) -> Self:
        values = values[passed]
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        if "choice" in distribution or len(distinct) < 2:
            basis = np.eye(len(distinct))[codes]
            basis[:, :1] = 1
            costs = np.full(len(distinct), np.log(max(len(distinct), 1)))[1:]
        else:
            if "log_uniform" in distribution:
                values = np.log(values)
            elif not {"uniform", "integers"} & distribution.keys():  # Its tails may be long.
                values = pd.Series(values).rank().to_numpy()
            degree = min(len(distinct) - 1, _MOST_DEGREE, round(1.5 * len(values) ** 0.5))
            scaled = 2 * (values - values.min()) / np.ptp(values) - 1
            basis = np.polynomial.legendre.legvander(scaled, degree)
            costs = np.log(np.arange(degree) + 2)
        functions = np.zeros((len(passed), len(costs)))
        if len(costs):
            functions[passed] = np.linalg.qr(basis)[0][:, 1:] * len(values) ** 0.5
        return cls(functions, costs, passed, conditions)


def split_variance(
    factors: Mapping[str, Factor], results: Array, noise: float = 0.0
) -> dict[Term, float]:
    """The fractions of the variance down the columns of ``results`` that each term explains.

    ``results`` is (points, columns), and ``noise`` is the part of its mean variance due to seeds.
    """
    products = _products(factors)
    terms = [frozenset(name for name, _ in product) for product in products]
    results = results[:_MOST_POINTS]
    design = np.ones((len(results), len(products)))
    for column, product in enumerate(products):
        for name, function in product:
            design[:, column] *= factors[name].functions[:_MOST_POINTS, function]
    results = (results - results.mean(axis=0)) / results.shape[1] ** 0.5
    left, sizes, _ = np.linalg.svd(results, full_matrices=False)
    components = (left * sizes).T

    parts = defaultdict[Term, float](float)
    unexplained = np.square(components[_MOST_COMPONENTS:]).sum() / len(results)
    for component in components[:_MOST_COMPONENTS]:
        chosen, variances, residual = _fit(design, component)
        unexplained += residual
        for column, variance in zip(chosen, variances, strict=True):
            # An effect that exists at only some points is in part one of the conditions' too.
            term = terms[column]
            passed = np.all([factors[name].passed for name in term], axis=0).mean()
            parts[term] += variance * passed**2
            together = term.union(*(factors[name].conditions for name in term))
            parts[together] += variance * passed * (1 - passed)
    parts[frozenset()] = max(unexplained - noise, 0)
    total = sum(parts.values())
    return {term: part / total for term, part in parts.items()} if total else {frozenset(): 1.0}


def _products(factors: Mapping[str, Factor]) -> list[tuple[tuple[str, int], ...]]:
    """The simplest products of one function each of some parameters, simplest first."""
    products: list[tuple[float, tuple[tuple[str, int], ...]]] = [(0.0, ())]
    for name, factor in factors.items():
        related = factor.conditions | {key for key in factors if name in factors[key].conditions}
        products += [
            (cost + more, (*product, (name, function)))
            for cost, product in products
            if related.isdisjoint(other for other, _ in product)
            for function, more in enumerate(factor.costs.tolist())
        ]
        products = sorted(products, key=lambda entry: entry[0])[: _MOST_PRODUCTS + 1]
    return [product for _, product in products[1:]]


def _fit(design: Array, target: Array) -> tuple[list[int], Array, float]:
    """Forward selection: the chosen columns, their squared coefficients, the residual variance.

    Among so many columns some fit by chance, so a column costs more the later it is listed, as in
    the extended Bayesian information criterion.
    """
    points = len(target)
    penalties = 2 + _PENALTY * np.log(np.arange(design.shape[1]) + 2)
    centred = design - design.mean(axis=0)
    full_norms = np.square(centred).sum(axis=0)
    norms, residual = full_norms.copy(), target.copy()
    basis, path = np.empty((points, 0)), list[int]()
    criteria, floor = [0.0], 1e-12 * (target @ target)
    while (
        len(path) < min((points - 1) // 2, _MOST_CHOSEN)
        and len(path) < np.argmin(criteria) + _PATIENCE
    ):
        usable = norms > np.maximum(0.01 * full_norms, 1e-9)  # The others are as good as chosen.
        if (squares := residual @ residual) <= floor or not usable.any():
            break
        gains = np.square(residual @ centred) / np.where(usable, norms, np.inf)
        freedom = points - len(path) - 1
        changes = freedom * np.log(np.maximum(squares - gains, floor) / squares) + penalties
        path.append(column := int(np.where(usable, changes, np.inf).argmin()))
        criteria.append(criteria[-1] + changes[column])
        direction = centred[:, column] - basis @ (centred[:, column] @ basis)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        residual -= direction * (direction @ residual)
        norms -= np.square(direction @ centred)
    chosen = path[: np.argmin(criteria)]
    inverse = np.linalg.pinv(centred[:, chosen])
    coefficients = inverse @ target
    error = np.square(target - centred[:, chosen] @ coefficients).sum() / (points - len(chosen) - 1)
    # A squared coefficient is too large by its own sampling variance.
    return chosen, (coefficients**2 - error * np.square(inverse).sum(axis=1)).clip(0), error
