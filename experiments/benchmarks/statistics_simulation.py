"""How often the intervals cover a known spread, and how well variance shares are recovered.

python experiments/benchmarks/statistics_simulation.py
"""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import stats

from somsweep.analysis.spread import spread, unseen_reach
from somsweep.analysis.variance import TIMES, decompose
from somsweep.render.table import ResultTable

TRIALS = 1000
SEEDS = (2, 3, 5, 10)
SPREADS = (0, 0.3, 1, 3)  # In standard deviations of one run.
rng = np.random.default_rng(1)


def effects(labels: int, size: float) -> NDArray[np.float64]:
    steps = np.arange(labels) - (labels - 1) / 2
    return (size * steps / steps.std(ddof=1))[:, None]


def draw(noise: str, size: float, seeds: int) -> tuple[NDArray[np.float64], float]:
    """Runs as (labels, seeds), and the true spread of the labels' means."""
    if noise == "hit or miss":  # As F is: a run finds the motif, or something else.
        hits = rng.random((3, seeds)) < 0.5 + effects(3, 0.12 * size)
        return 0.6 * hits + rng.normal(0, 0.05, (3, seeds)), 0.6 * 0.12 * size
    labels = 7 if noise == "normal, 7 labels" else 3
    scale = np.array([[0.2], [0.5], [1.65]]) if noise == "unequal" else 1
    shared = rng.normal(size=seeds)  # What a seed adds at every label, such as an easy split.
    return effects(labels, size) + scale * rng.normal(size=(labels, seeds)) + shared, size


def percentile_covers(runs: NDArray[np.float64], true: float) -> bool:
    """The usual bootstrap, as a baseline."""
    resamples = rng.integers(runs.shape[1], size=(400, runs.shape[1]))
    low, high = np.quantile(runs[:, resamples].mean(axis=2).std(axis=0, ddof=1), [0.025, 0.975])
    return bool(low <= true <= high)


def coverage() -> pd.DataFrame:
    rows = []
    for noise in ("normal", "normal, 7 labels", "unequal", "hit or miss"):
        for seeds in SEEDS:
            row: dict[str, object] = {"noise": noise, "seeds": seeds}
            baseline = []
            for size in SPREADS:
                trials = [draw(noise, size, seeds) for _ in range(TRIALS)]
                found = [(spread(runs), true) for runs, true in trials]
                row[f"spread {size}"] = np.mean([s.sd_low <= t <= s.sd_high for s, t in found])
                baseline.append(np.mean([percentile_covers(*trial) for trial in trials[:200]]))
            rows.append(
                row | {"percentile bootstrap": f"{min(baseline):.2f} to {max(baseline):.2f}"}
            )
    return pd.DataFrame(rows)


def mean_coverage() -> pd.DataFrame:
    """Of each label's mean, for three labels whose runs score 0.6 or 0."""
    rows = []
    for seeds in SEEDS[1:]:
        chances = np.array([0.14, 0.5, 0.86])
        runs = 0.6 * (rng.random((TRIALS, 3, seeds)) < chances[:, None])
        runs += rng.normal(0, 0.05, runs.shape)
        student = stats.t.ppf(0.975, seeds - 1) * stats.sem(runs, axis=-1)
        unseen, off = np.array(list(map(unseen_reach, runs))), 0.6 * chances - runs.mean(axis=-1)
        ours = (-np.maximum(student, -unseen) <= off) & (off <= np.maximum(student, unseen))
        rows.append(
            {"seeds": seeds, "somsweep": ours.mean(), "Student": (abs(off) <= student).mean()}
        )
    return pd.DataFrame(rows)


def recovery() -> pd.DataFrame:
    """A 4 x 2 x 3 grid in which a, its interaction with b, and the seed share the variance."""
    true = {"a": 0.4, "b": 0.0, "c": 0.0, f"a{TIMES}b": 0.2, "seed": 0.4}
    a, b = np.array([-1, 1, -1, 1])[:, None, None, None], np.array([-1, 1])[:, None, None]
    signal = true["a"] ** 0.5 * a + true[f"a{TIMES}b"] ** 0.5 * a * b
    rows: list[dict[str, object]] = [{"seeds": "true"} | {t: f"{s:.2f}" for t, s in true.items()}]
    for seeds in SEEDS:
        grids = signal + rng.normal(0, true["seed"] ** 0.5, (TRIALS // 4, 4, 2, 3, seeds))
        shares = pd.DataFrame(
            decompose(xr.DataArray(g, dims=["a", "b", "c", "seed"])).terms for g in grids
        )
        found = {term: f"{shares[term].mean():.2f} ({shares[term].std():.2f})" for term in true}
        rows.append({"seeds": seeds, **found})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(ResultTable.of(coverage(), "Coverage of the 95% interval").format("markdown"))
    print(ResultTable.of(mean_coverage(), "Coverage of a hit-or-miss mean").format("markdown"))
    print(ResultTable.of(recovery(), "Mean (standard deviation) of each share").format("markdown"))
