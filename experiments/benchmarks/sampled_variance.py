"""Variance shares on sampled axes against exact values, beside SALib's from as many evaluations.

python experiments/benchmarks/sampled_variance.py
"""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from SALib.analyze import sobol as sobol_analysis
from SALib.sample import sobol as saltelli_design
from SALib.test_functions import Ishigami, Sobol_G
from scipy.stats import qmc

from somsweep.analysis.polynomial_chaos import Factor
from somsweep.analysis.variance import decompose
from somsweep.render.table import ResultTable

DESIGNS = 20
Array = NDArray[np.float64]
G_WEIGHTS = np.array([0, 1, 4.5, 9, 99, 99])


def ishigami_indices(a: float = 7, b: float = 0.1) -> Array:
    first, second = (1 + b * np.pi**4 / 5) ** 2 / 2, a**2 / 8
    both = 8 * b**2 * np.pi**8 / 225
    return np.array([[first, second, 0], [first + both, second, both]]) / (first + second + both)


def product_indices(variances: Array) -> Array:
    """Of a product of independent factors, each with mean 1."""
    whole = np.prod(1 + variances)
    return np.array([variances, variances * whole / (1 + variances)]) / (whole - 1)


FUNCTIONS = {
    "Ishigami": (Ishigami.evaluate, (-np.pi, np.pi), ishigami_indices()),
    "Sobol's g (kinks)": (
        lambda points: Sobol_G.evaluate(points, G_WEIGHTS),
        (0, 1),
        product_indices(1 / (3 * (1 + G_WEIGHTS) ** 2)),
    ),
    "steps": (
        lambda points: np.prod(
            1 + [1, 0.5, 0.25] * np.where(points > 0.4, 0.7, -0.3) / 0.21**0.5, axis=1
        ),
        (-1, 1),
        product_indices(np.square([1, 0.5, 0.25])),
    ),
}


def ours(points: Array, results: Array) -> Array:
    everywhere = np.ones(len(points), bool)
    factors = {
        f"x{number}": Factor.of(column, {"uniform": []}, everywhere, frozenset())
        for number, column in enumerate(points.T)
    }
    shares = decompose(
        xr.DataArray(results[:, None], dims=["trial", "seed"]), "seed", {"trial": factors}
    )
    return np.array([[each[name] for name in factors] for each in shares])


def errors() -> pd.DataFrame:
    rows = []
    for name, (function, bounds, exact) in FUNCTIONS.items():
        count = exact.shape[1]
        problem = {"num_vars": count, "names": list("abcdef"[:count]), "bounds": [bounds] * count}
        for base in (16, 64, 256):
            size, worst = base * (count + 2), []
            for seed in range(DESIGNS):
                unit = qmc.Sobol(count, rng=seed).random_base2(int(np.ceil(np.log2(size))))[:size]
                points = bounds[0] + unit * (bounds[1] - bounds[0])
                design = saltelli_design.sample(problem, base, calc_second_order=False, seed=seed)
                theirs = sobol_analysis.analyze(
                    problem, function(design), calc_second_order=False, num_resamples=2
                )
                found = [ours(points, function(points)), [theirs["S1"], theirs["ST"]]]
                worst.append(np.abs(np.array(found) - exact).max(axis=(1, 2)))
            somsweep, salib = (f"{error:.4f}" for error in np.mean(worst, axis=0))
            rows.append(
                {"function": name, "evaluations": size, "somsweep": somsweep, "SALib": salib}
            )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(
        ResultTable.of(errors(), "Largest error of an index, mean over designs").format("markdown")
    )
