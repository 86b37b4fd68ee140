"""Reading a results folder, also while a run writes to it."""

from os import PathLike

import xarray as xr

from somcore.errors import InputError
from somsweep.engine.store.cube import view
from somsweep.engine.store.folder import Folder
from somsweep.engine.store.log import FORMAT_VERSION


def open(out: str | PathLike[str]) -> xr.Dataset:
    """The cube of a results folder, in memory, with every cell that has finished so far.

    It is read from the log, so it is right even if ``cube.zarr`` is old, damaged or gone. A cube
    that was copied without its log is read as it is.
    """
    folder = Folder(out)
    if folder.path.name == folder.cube.name:
        folder = Folder(folder.path.parent)
    if folder.log.exists() or not folder.cube.exists():
        return view(*folder.read())
    try:
        cube = xr.load_dataset(folder.cube, engine="zarr")
    except Exception as error:
        raise InputError(f"{folder.cube} cannot be read, and has no log: {error}") from None
    if cube.attrs.get("format_version", FORMAT_VERSION + 1) > FORMAT_VERSION:
        raise InputError(f"{folder.cube} is not a cube that this version of somsweep can read")
    return cube
