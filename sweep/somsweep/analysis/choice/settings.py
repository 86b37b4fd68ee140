"""A sweep as a list of whole settings, each with its value in every repeat on every dataset."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Axes, checked_axes, problems_axis, race_options
from somsweep.analysis.parameters import is_passed, parameters_of
from somsweep.analysis.question import Question
from somsweep.analysis.runs import TALLIES, Runs, free_name
from somsweep.engine import contenders
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.moments import Moments, Values
from somsweep.engine.plan import NEVER_SETTINGS


@dataclass(frozen=True)
class Settings:
    """Each distinct setting once, however often the cube repeats it."""

    runs: Runs
    over: str | None  # The axis of datasets, or of whatever stands for them.
    averaged: list[str]
    methods: np.ndarray  # Of each setting.
    parameters: pd.DataFrame  # A row for each setting, with None where it lacks a parameter.
    # (labels of ``over``, combinations of ``averaged``, settings, repeats), infinite where failed.
    values: Values
    counts: dict[str, np.ndarray]  # (labels of ``over``, settings)

    @classmethod
    def of(
        cls, question: Question, over: str | None = None, mean: Axes = (), pool_k: bool = False
    ) -> Self:
        question = question.on_equal_terms()
        cube = question.cube
        axis_of, problems = parameters_of(cube), problems_axis(cube)
        # What a race averaged over is no choice. The datasets still have each their own best.
        raced = {*race_options(cube).get("mean", ())} & {*cube.dims} - {over, problems}
        named = checked_axes(mean or sorted(raced), [*cube.dims, *axis_of])
        runs = question.runs(keep=named + ["k"] * (not pool_k), every_repeat=True)
        named = runs.axes([axis_of.get(name, name) for name in named])
        axes = [axis for axis in map(free_name, cell_axes(cube)) if axis in runs.labels]
        if over is not None:
            (over,) = runs.axes(over)
        elif free_name(problems) in {*axes} - {*named}:
            over = free_name(problems)
        if {over, *named} & {"algorithm"} or over == runs.repeats:
            raise InputError("the methods are choices, and the repeats are always averaged")
        others = [axis for axis in axes if axis not in (over, runs.repeats, "algorithm")]
        averaged = [axis for axis in others if axis in (*NEVER_SETTINGS, *named)]

        datasets, repeats = [over] if over else [], [runs.repeats] if runs.repeats in axes else []
        frames, values, counts = [], [], []
        for name, method in runs.methods.items():
            choices = [axis for axis in others if axis not in averaged and axis in method.dims]
            frames.append(_parameters(cube, name, choices))
            of_method, layout = runs.of_method(name), [datasets, averaged, choices, repeats]
            keep = [axis for part in layout for axis in part]
            counted, means = of_method.counts([*datasets, *choices]), of_method.values(keep)
            if counted["failed"].any():
                failed = np.isnan(means) & (of_method.counts(keep)["failed"] > 0)
                means = np.where(failed, np.inf, means)
            shape = [math.prod(len(runs.labels[axis]) for axis in part) for part in layout]
            values.append(means.reshape(shape))
            counts.append([count.reshape(shape[0], -1) for count in counted.values()])
        frame = pd.concat(frames, ignore_index=True)
        tallies = np.concatenate(counts, axis=-1)
        kept = tallies.sum(axis=(0, 1)) > 0
        kept[kept] = ~frame[kept].astype(str).duplicated()
        if not tallies[0].any():
            raise InputError(f"none of these cells has a value of {runs.metric}")
        frame = frame[kept].reset_index(drop=True)
        varying = [name for name in frame if frame[name].nunique(dropna=False) > 1]
        return cls(
            runs,
            over,
            averaged,
            frame["algorithm"].to_numpy(),
            frame[varying or ["algorithm"]],
            np.concatenate(values, axis=2)[:, :, kept],
            dict(zip(TALLIES, tallies[:, :, kept], strict=True)),
        )

    def _names(self) -> np.ndarray:
        """Each setting in words, such as ``algorithm=read map_size=10x10``."""
        names = np.full(len(self.parameters), "", object)
        for name, column in self.parameters.items():
            codes, labels = pd.factorize(column)
            names += np.array([*(f"{name}={label} " for label in labels), ""], object)[codes]
        return np.array([name[:-1] for name in names], object)

    def summary(self) -> xr.Dataset:
        """Each setting's mean and counts, on each dataset and over all of them."""
        scopes = contenders.scopes(self.values)
        moments = Moments.of(np.stack([contenders.average(groups) for groups in scopes]))
        means, errors, repeats = moments.mean, moments.standard_error, moments.size
        errors[errors < 1e-12 * np.abs(means)] = 0  # Equal repeats, but for rounding.
        scope, counts = self.over or "dataset", self.counts
        labels = list(self.runs.labels.get(self.over or "", [""]))
        if len(means) > len(labels):
            labels.append("all datasets" if scope == "dataset" else f"every {scope}")
            counts = {name: np.vstack([rows, rows.sum(axis=0)]) for name, rows in counts.items()}
        variables = {"mean": means, "standard_error": errors, "repeats": repeats, **counts}
        coordinates: dict[Any, Any] = {scope: np.array(labels, object), "setting": self._names()}
        for name, column in self.parameters.items():
            coordinates[free_name(name)] = ("setting", column.infer_objects().to_numpy())
        averaged = [axis for axis in self.averaged if len(self.runs.labels[axis]) > 1]
        about = {"over": self.over or "", "averaged": averaged}
        arrays = {name: ((scope, "setting"), array) for name, array in variables.items()}
        return xr.Dataset(arrays, coordinates, self.runs.about | about)


def _parameters(cube: xr.Dataset, algorithm: str, choices: list[str]) -> pd.DataFrame:
    """A row for each combination of the ``choices``' labels, with the parameters that they set."""
    axes = {free_name(axis): axis for axis in cell_axes(cube) if free_name(axis) in choices}
    sizes = {axis: cube.sizes[axis] for axis in axes.values()}
    axis_of, cube = parameters_of(cube), cube[["status"]].sel(algorithm=algorithm)
    declared, methods = methods_of(cube), [algorithm]
    for method in methods:  # Its stages' parameters are part of a method's setting, and theirs too.
        methods += declared[method].get("needs", {}).values()
    taken = dict.fromkeys(p for name in methods for p in declared[name].get("parameters", axis_of))
    columns = {"algorithm": np.full(math.prod(sizes.values()), algorithm, object)}
    for axis in sizes:
        for name in [name for name in taken if axis_of.get(name) == axis] or [axis]:
            passed = is_passed(cube, name, sizes)
            values = cube[name].values.tolist()
            if cube[name].isnull().any():  # Its gaps have made whole numbers floats.
                values = [int(x) if isinstance(x, float) and x.is_integer() else x for x in values]
            labels = xr.Variable(axis, np.array(values, object)).set_dims(sizes).values
            labels = labels.flatten()
            labels[~passed.variable.set_dims(sizes).values.ravel()] = None
            columns[name] = labels
    return pd.DataFrame(columns, dtype=object)
