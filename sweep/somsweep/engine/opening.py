"""Reading results: a folder, also while a run writes to it, or a cube.zarr at any URL."""

import json
from os import PathLike, fspath

import xarray as xr

from somcore.errors import InputError
from somsweep.engine.cube import as_dataset, loaded_if_small
from somsweep.engine.folder import Folder
from somsweep.engine.log import FORMAT_VERSION
from somsweep.engine.names import ORIGINAL_NAMES
from somsweep.engine.view import View
from somsweep.outputs import is_url


def open(out: str | PathLike[str]) -> xr.Dataset:
    """The cube of a results folder, with every cell that has finished so far.

    It is read from the log, so it is right even if ``cube.zarr`` is old, damaged or gone, and no
    later run changes it. Values are read when they are used, so select before you compute.

    Parameters
    ----------
    out
        A results folder. Or a ``cube.zarr`` that was copied without its log, or the folder that
        holds one, as a path or as a URL that fsspec can open, such as ``s3://bucket/cube.zarr``.

    Returns
    -------
    xarray.Dataset
        A variable for each result, over the spec's axes and any dimensions of the result's own.

    Examples
    --------
    >>> import somsweep
    >>> def double(*, n):
    ...     return {"twice": 2 * n}
    >>> _ = somsweep.run({"axes": {"algorithm": [double], "n": [1, 2]}}, "out", workers=0)
    >>> somsweep.open("out").twice.sel(n=2).item()
    4.0
    """
    if is_url(out):
        url = fspath(out).rstrip("/")
        return _stored(url if url.endswith(".zarr") else f"{url}/cube.zarr")
    folder = Folder(out)
    if folder.path.name == folder.cube.name:
        folder = Folder(folder.path.parent)
    if not folder.log.exists():
        for cube in (folder.cube, folder.path / "zarr.json"):
            if cube.exists():
                return _stored(fspath(cube if cube.is_dir() else folder.path))
    return as_dataset(View(*folder.read()))


def _stored(location: str) -> xr.Dataset:
    """A cube as it stands in a Zarr store, with the names that its methods gave."""
    try:
        cube = loaded_if_small(xr.open_dataset(location, engine="zarr", zarr_format=3))
    except Exception as error:
        raise InputError(f"{location} cannot be read as a cube, and has no log: {error}") from None
    if cube.attrs.get("format_version", FORMAT_VERSION + 1) > FORMAT_VERSION:
        raise InputError(f"{location} is not a cube that this version of somsweep can read")
    return cube.rename(json.loads(cube.attrs.pop(ORIGINAL_NAMES, "{}")))
