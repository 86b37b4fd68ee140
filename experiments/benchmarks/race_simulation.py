"""Races and `table best` against known truth, beside other ways to spend as many cells.

python experiments/benchmarks/race_simulation.py [RESULTS] [--only grids|races] [--without-optuna]

RESULTS is the finished sweep of experiments/read-choice.toml. Its means are then taken as the
truth, and its seeds are resampled.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product

import numpy as np
import optuna
import pandas as pd
from numpy.typing import NDArray

from somsweep.analysis.choice.best import verdict
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.question import Question
from somsweep.engine import contenders
from somsweep.render.table import ResultTable

REPEATS, GRIDS, RACES, RACES_FOR_PRUNER, RACES_FOR_TPE = 30, 1000, 200, 100, 30
TOLERANCES = {"many close": 1, "READ, mean of 4 sets": 0.1}
WITH_OPTUNA = ("few close", "hit or miss", "many close", "READ, mean of 4 sets")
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


def failing(means: Array, chances: Array | float, true_means: Array) -> tuple[Array, Array]:
    runs = normal(means)[1]
    return true_means, np.where(rng.random(runs.shape) < chances, np.inf, runs)


def unstable_peak(means: Array) -> tuple[Array, Array]:
    """The three highest settings diverge in 3 runs of 10, which makes them the worst."""
    unstable = means >= np.sort(means, axis=None)[-3]
    return failing(means, 0.3 * unstable.reshape(-1, 1), np.where(unstable, means.min(), means))


def blown_up_peak(means: Array) -> tuple[Array, Array]:
    """The same, but a run that diverges ends at a huge finite value."""
    true_means, runs = unstable_peak(means)
    return true_means, np.where(np.isinf(runs), -(10 ** rng.uniform(3, 30, runs.shape)), runs)


def resampled(runs: Array) -> Draw:
    truth = runs.mean(axis=1).reshape(3, 4, 3)
    return lambda: (truth, runs[:, rng.integers(runs.shape[1], size=REPEATS)])


def scenarios(results: str | None) -> Iterator[tuple[str, Draw]]:
    yield "few close", lambda: normal(bowl(1.5))
    yield "few close, 96 settings", lambda: normal(bowl(1, (4, 4, 6)))
    yield "unequal noise", lambda: normal(bowl(1.5), np.exp(rng.normal(0, 0.5, (24, 1))))
    yield "hit or miss", lambda: hit_or_miss(np.exp(bowl(0.7)))
    yield "many close", lambda: normal(bowl(0.4))
    yield "no pattern", lambda: normal(rng.permutation(bowl(1.5).ravel()).reshape(4, 6))
    yield "plateau", lambda: normal(np.minimum(bowl(1.5), -2.5) + bowl(1e-9))
    yield "failing at random", lambda: failing(means := bowl(1.5), 0.05, means)
    yield "unstable peak", lambda: unstable_peak(bowl(1.5))
    yield "unstable peak, finite", lambda: blown_up_peak(bowl(1.5))
    yield "all equal", lambda: normal(bowl(1e-9))
    yield "all equal, best 3 times as noisy", lambda: noisy_best(bowl(1e-9))
    if results:
        values = Settings.of(Question.of(results, "f_measure")).values[:, 0]
        yield "READ, mean of 4 sets", resampled(values.mean(axis=0))
        yield "READ, Fur", resampled(values[0])


def has_failures(scenario: str) -> bool:
    """The peers have no rule for those."""
    return scenario.startswith(("failing", "unstable"))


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


def with_error(values: list[float] | pd.Series) -> str:
    return f"{np.mean(values):z.3f} ({np.std(values, ddof=1) / len(values) ** 0.5:.3f})"


def races(
    name: str, draw: Draw, allowed: float, with_optuna: bool
) -> tuple[dict[str, object], dict[str, object]]:
    rows, regrets = [], dict[str, list[float]]()
    for number in range(RACES):
        grid, runs = draw()
        truth, spent = grid.ravel(), contenders.Standings.replayed(runs[None], allowed).repeats
        seen = np.where(np.arange(REPEATS) < spent[:, None], runs, np.nan)
        rank, tied, estimate, tolerance = verdict(contenders.Scores.of(seen[None]), raced=True)
        winner, cells = int(np.nanargmin(rank)), int(spent.sum())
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
        picks = {"race": winner}
        if "all equal" not in name and not has_failures(name):
            picks["sequential halving"] = halving(runs, cells)
        if with_optuna and name in WITH_OPTUNA and number < RACES_FOR_PRUNER:
            picks["Optuna's halving"] = pruner(runs, cells)
            if number < RACES_FOR_TPE:
                picks["TPE, best trial"], picks["TPE, most tried"] = tpe(grid, runs, cells)
        for who, pick in picks.items():
            regrets.setdefault(who, []).append(truth.max() - truth[pick])
    frame = pd.DataFrame(rows)
    summary = frame.drop(columns="error").mean().to_dict()
    return (
        {"settings": name, **summary, "estimate's error": with_error(frame["error"].dropna())},
        {"settings": name} | {who: with_error(regret) for who, regret in regrets.items()},
    )


@cache
def dunnett(settings: int, degrees: int) -> float:
    """How many standard errors of a mean the first may lead the truly best by, 95 times in 100."""
    means = rng.normal(size=(100_000, settings))
    scale = np.sqrt(rng.chisquare(degrees, len(means)) / degrees)
    return float(np.quantile((means[:, 1:].max(axis=1) - means[:, 0]) / scale, 0.95))


def hsu(runs: Array) -> NDArray[np.bool_]:
    """Which settings Hsu's comparisons with the best keep. They take all to be equally noisy."""
    settings, repeats = runs.shape
    means, degrees = runs.mean(axis=1), (settings - 1) * (repeats - 1)
    squares = np.square(runs - means[:, None] - runs.mean(axis=0) + runs.mean()).sum()
    return means.max() - means <= dunnett(settings, degrees) * np.sqrt(squares / degrees / repeats)


def full_grid(name: str, draw: Draw, repeats: int) -> dict[str, object]:
    rows = []
    for _ in range(GRIDS):
        grid, runs = draw()
        truth, runs = grid.ravel(), runs[:, :repeats]
        scores = contenders.Scores.of(runs[None])
        rank, tied, estimate, _ = verdict(scores, np.indices(grid.shape).reshape(grid.ndim, -1))
        winner = np.nanargmin(rank)
        row = {"best among the tied": tied[truth.argmax()], "tied": tied.sum()}
        if not has_failures(name):
            row |= {"Hsu: best kept": hsu(runs)[truth.argmax()], "Hsu: tied": hsu(runs).sum()}
        row["mean's error"] = np.nanmean(scores.finished[winner]) - truth[winner]
        rows.append(row | {"estimate's error": estimate - truth[winner]})
    found = pd.DataFrame(rows).astype(float)
    errors = {column: with_error(found[column].dropna()) for column in found if "error" in column}
    return {"settings": name, "repeats": repeats} | found.mean().to_dict() | errors


def show(rows: Iterable[dict[str, object]], title: str) -> None:
    print(ResultTable.of(pd.DataFrame(rows), title).format("markdown"), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?")
    parser.add_argument("--only", choices=["grids", "races"])
    parser.add_argument("--without-optuna", action="store_true")
    options = parser.parse_args()
    draws = dict(scenarios(options.results))
    if options.only != "races":
        show((full_grid(*each, n) for each, n in product(draws.items(), (3, 10))), "Full grids")
    if options.only != "grids":
        found = []
        for name, draw in draws.items():
            found.append(races(name, draw, 0, not options.without_optuna))
            if name in TOLERANCES:
                found.append(races(f"{name}, with a tolerance", draw, TOLERANCES[name], False))
        outcomes, regrets = zip(*found, strict=True)
        show(outcomes, "Races")
        show(regrets, "Mean regret (standard error)")
