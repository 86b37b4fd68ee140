"""`run`, the engine's front door."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import timedelta
from os import PathLike
from typing import Any

import xarray as xr

from somsweep.engine.cube import as_dataset
from somsweep.engine.driver import RunOptions, compute, note_stale_report
from somsweep.engine.edits import Edited
from somsweep.engine.packing import is_unfinished
from somsweep.engine.selection import Selection
from somsweep.engine.spec import SpecSource


def run(
    spec: SpecSource,
    out: str | PathLike[str],
    client: Any = None,
    *,
    workers: int | None = None,
    cluster: Any = None,
    scheduler: str | None = None,
    sel: Selection | None = None,
    paths: Mapping[str, str | PathLike[str]] | None = None,
    edited: Edited | None = None,
    recompute: bool = False,
    budget: float | str | timedelta | None = None,
    race: str | None = None,
    race_over: str | None = None,
    race_mean: str | Iterable[str] = (),
    race_tolerance: float = 0,
    fail_fast: bool = False,
    dashboard: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Compute the cells of a spec that the folder ``out`` lacks, and return the cube.

    A cell that fails raises nothing: see the cube's ``status`` and ``reason``.

    Parameters
    ----------
    spec
        A TOML file, or the same as a dictionary, in which an algorithm may be a function.
    out
        The results folder. It is made if need be.
    client, workers, cluster, scheduler
        Where cells run, at most one of: a Dask client or cluster object; this many processes on
        this machine (the default, one a core; 0 is this process itself); the profile of a batch
        cluster, or ``"local"`` for a new Dask cluster on this machine, which takes ``workers`` too;
        the address of a running scheduler.
    sel
        Compute only these labels, as in ``{"seed": [0, 1]}``.
    paths
        Other values for the spec's ``[paths]``.
    edited
        What to do with the cells whose code, files or packages have changed since they were
        computed: ``"keep"`` the selected ones, or ``"recompute"``. Without it, the run stops.
    recompute
        Compute the selected cells again. An old result stays until its replacement is stored, and
        the same call goes on where an unfinished one stopped.
    budget
        Start no cell after this much wall time: seconds, or text such as ``"30m"``. Cells run one
        repeat of everything at a time, so what is done by then is balanced.
    race
        A metric. Further repeats go only to the settings that may still be the best by it, on
        some dataset or on average. The truly best is dropped in at most 5 races of 100.
    race_over, race_mean
        The axis that stands for datasets, and axes to average over, as for `best`.
        ``race_mean="dataset"`` races for the best mean alone, which drops more.
    race_tolerance
        Also drop the settings that cannot beat the leader by this much.
    fail_fast
        Stop at the first failed cell. With ``workers=0`` its exception is raised, for a debugger.
    dashboard
        Serve Dask's dashboard, on loopback.
    progress
        Show progress on standard error.

    Returns
    -------
    xarray.Dataset
        The cube, as `somsweep.open` gives it.

    Raises
    ------
    InputError
        If the spec or an input is wrong, or an edit is not settled. Nothing has changed.
    Stopped
        If the run cannot go on. Finished cells are kept.

    Examples
    --------
    >>> import somsweep
    >>> def parabola(*, x):
    ...     return {"y": (x - 1) ** 2}
    >>> cube = somsweep.run({"axes": {"algorithm": [parabola], "x": range(4)}}, "results")
    >>> cube.y.values.tolist()
    [[1.0, 0.0, 1.0, 4.0]]
    """
    given = locals()
    options = RunOptions(**{option.name: given[option.name] for option in fields(RunOptions)})
    view = compute(spec, out, options).view
    note_stale_report(out)
    return as_dataset(view)


def is_complete(cube: xr.Dataset) -> bool:
    """Whether no cell is pending or failed."""
    return not is_unfinished(cube["status"]).any()
