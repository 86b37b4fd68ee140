"""Races and `table best` against known truth, beside other ways to spend as many cells.

python experiments/benchmarks/race_simulation.py [RESULTS]

RESULTS is the finished sweep of experiments/read-choice.toml. Its means are then taken as the
truth, and its seeds are resampled.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import optuna
import pandas as pd
from numpy.typing import NDArray

import somsweep
from somsweep.analysis.choice.best import verdict
from somsweep.analysis.choice.settings import Settings
from somsweep.engine import contenders
from somsweep.render.table_formats import format_table

REPEATS, SWEEPS, SWEEPS_FOR_PRUNER, SWEEPS_FOR_TPE = 30, 400, 100, 30
TOLERANCES = {"many close": 1, "READ, mean of 4 sets": 0.1}
Array = NDArray[np.float64]
# The true means as a grid, and the runs of its flattened settings, (settings, repeats).
Draw = Callable[[], tuple[Array, Array]]
rng = np.random.default_rng(1)
optuna.logging.set_verbosity(optuna.logging.ERROR)


def bowl(depth: float, shape: tuple[int, ...] = (4, 6)) -> Array:
    """Means, in noise deviations, that fall by ``depth`` a step from a random peak."""
    steps = [
        index - rng.uniform(0, size - 1)
        for index, size in zip(np.indices(shape), shape, strict=True)
    ]
    return -depth * np.linalg.norm(steps, axis=0)


def normal(means: Array, scale: Array | float = 1) -> tuple[Array, Array]:
    return means, means.reshape(-1, 1) + scale * rng.normal(size=(means.size, REPEATS))


def noisy_best(means: Array) -> tuple[Array, Array]:
    return normal(means, np.where(means == means.max(), 3, 1).reshape(-1, 1))


def hit_or_miss(chances: Array) -> tuple[Array, Array]:
    return chances, 1.0 * (rng.random((chances.size, REPEATS)) < chances.reshape(-1, 1))


def resampled(runs: Array) -> Draw:
    truth = runs.mean(axis=1).reshape(3, 4, 3)
    return lambda: (truth, runs[:, rng.integers(runs.shape[1], size=REPEATS)])


def scenarios() -> Iterator[tuple[str, Draw]]:
    yield "few close", lambda: normal(bowl(1.5))
    yield "few close, 96 settings", lambda: normal(bowl(1, (4, 4, 6)))
    yield "unequal noise", lambda: normal(bowl(1.5), np.exp(rng.normal(0, 0.5, (24, 1))))
    yield "hit or miss", lambda: hit_or_miss(np.exp(bowl(0.7)))
    yield "many close", lambda: normal(bowl(0.4))
    yield "all equal", lambda: normal(bowl(1e-9))
    yield "all equal, best 3 times as noisy", lambda: noisy_best(bowl(1e-9))
    for folder in sys.argv[1:]:
        values = Settings.of(somsweep.open(folder), "f_measure", None, "top").values[:, 0]
        yield "READ, mean of 4 sets", resampled(values.mean(axis=0))
        yield "READ, Fur", resampled(values[0])


def tpe(truth: Array, runs: Array, cells: int) -> tuple[int, int]:
    """Optuna's best trial, and the setting that it tried most, which ignores one lucky run."""
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=cells)
    )
    tried: list[int] = []
    for _ in range(cells):
        trial = study.ask()
        labels = [
            trial.suggest_int(str(axis), 0, size - 1) for axis, size in enumerate(truth.shape)
        ]
        tried.append(setting := int(np.ravel_multi_index(labels, truth.shape)))
        study.tell(trial, runs[setting, (tried.count(setting) - 1) % REPEATS])
    return tried[study.best_trial.number], int(np.bincount(tried).argmax())


def pruner(runs: Array, cells: int) -> int:
    """Optuna's successive halving over the grid, each trial reporting its mean so far."""
    halving = optuna.pruners.SuccessiveHalvingPruner(min_resource=2, reduction_factor=3)
    study, tried = optuna.create_study(direction="maximize", pruner=halving), []
    means = runs.cumsum(axis=1) / np.arange(1, REPEATS + 1)
    for setting in rng.permutation(len(runs)):
        trial = study.ask()
        for repeats in range(1, REPEATS + 1):
            trial.report(means[setting, repeats - 1], repeats)
            if (cells := cells - 1) == 0 or trial.should_prune():
                break
        tried.append((repeats, means[setting, repeats - 1], setting))
        if cells == 0:
            break
    return max(tried)[2]


def halving(runs: Array, cells: int) -> int:
    """Karnin, Koren and Somekh's sequential halving, which is told the budget in advance."""
    left, repeats = np.arange(len(runs)), 0
    for rounds in range(int(np.ceil(np.log2(len(runs)))), 0, -1):
        more = min(max(cells // (rounds * len(left)), repeats == 0), REPEATS - repeats)
        repeats, cells = repeats + more, cells - more * len(left)
        left = left[np.argsort(-runs[left, :repeats].mean(axis=1))[: -(-len(left) // 2)]]
    return int(left[0])


def with_error(values: list[float]) -> str:
    return f"{np.mean(values):z.3f} ({np.std(values, ddof=1) / len(values) ** 0.5:.3f})"


def races(name: str, draw: Draw, allowed: float = 0) -> tuple[dict[str, object], dict[str, object]]:
    rows, regrets = [], dict[str, list[float]]()
    for number in range(SWEEPS):
        grid, runs = draw()
        truth, dropped = grid.ravel(), contenders.race(runs[None], tolerance=allowed)
        spent = np.where(dropped, dropped, REPEATS)
        seen = np.where(np.arange(REPEATS) < spent[:, None], runs, np.nan)
        rank, tied, estimate, tolerance = verdict(seen[None], raced=True)
        winner, cells = int(rank.argmin()), int(spent.sum())
        rows.append(
            {
                "cells": cells / runs.size,
                "best kept": tied[truth.argmax()],
                "best picked": truth[winner] == truth.max(),
                "within tolerance": truth.max() - truth[winner] <= (allowed or tolerance),
                "tolerance": allowed or tolerance,
                "error": estimate - truth[winner],
            }
        )
        picks = {"race": winner, "sequential halving": halving(runs, cells)}
        if "all equal" not in name and not allowed and number < SWEEPS_FOR_PRUNER:
            picks["Optuna's halving"] = pruner(runs, cells)
        if (
            name in ("few close", "hit or miss", "many close", "READ, mean of 4 sets")
            and number < SWEEPS_FOR_TPE
        ):
            picks["TPE, best trial"], picks["TPE, most tried"] = tpe(grid, runs, cells)
        for who, pick in picks.items():
            regrets.setdefault(who, []).append(truth.max() - truth[pick])
    frame = pd.DataFrame(rows)
    summary = frame.drop(columns="error").mean().to_dict()
    return (
        {"settings": name, **summary, "estimate's error": with_error(list(frame["error"]))},
        {"settings": name} | {who: with_error(regret) for who, regret in regrets.items()},
    )


def full_grids() -> pd.DataFrame:
    rows = []
    for (name, draw), repeats in product(scenarios(), (3, 10)):
        held, sizes, naive, honest = [], [], [], []
        for _ in range(SWEEPS):
            grid, runs = draw()
            truth, runs = grid.ravel(), runs[:, :repeats]
            rank, tied, estimate, _ = verdict(runs[None])
            held.append(tied[truth.argmax()])
            sizes.append(tied.sum())
            naive.append(runs[rank.argmin()].mean() - truth[rank.argmin()])
            honest.append(estimate - truth[rank.argmin()])
        rows.append(
            {"settings": name, "repeats": repeats, "best among the tied": np.mean(held)}
            | {"tied": f"{np.mean(sizes):.1f}", "mean's error": with_error(naive)}
            | {"estimate's error": with_error(honest)}
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(format_table(full_grids(), "markdown", title="table best on full grids"), flush=True)
    found = []
    for name, draw in scenarios():
        found.append(races(name, draw))
        if name in TOLERANCES:
            found.append(races(f"{name}, with a tolerance", draw, TOLERANCES[name]))
    outcomes, regrets = zip(*found, strict=True)
    print(format_table(pd.DataFrame(outcomes), "markdown", title="Races"))
    print(format_table(pd.DataFrame(regrets), "markdown", title="Mean regret (standard error)"))
