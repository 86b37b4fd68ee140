"""Which problem each of a cube's methods solves, as the cube records it.

A variable's name says nothing of this: a plain method is free to return a table named ``site``.
"""

import numpy as np
import xarray as xr

from somsweep.analysis.cells import any_done
from somsweep.engine.cube import methods_of


def methods_solving(cube: xr.Dataset, problem: str) -> list[str]:
    """Those of the cube's methods, or of a single cell's, that solve this problem."""
    declared = methods_of(cube)
    names = np.atleast_1d(cube["algorithm"].values).tolist()
    return [name for name in names if declared[name]["problem"] == problem]


def has_results(cube: xr.Dataset, problem: str) -> bool:
    """Whether a method of this problem has finished a cell, so that its variables exist."""
    if not (names := methods_solving(cube, problem)):
        return False
    cells = cube[["status", "refused"]]
    return any_done(cells.sel(algorithm=names) if "algorithm" in cube.dims else cells)
