"""If this fails after an upgrade, xarray changed a name in `store.xarray_internals`."""

import subprocess
import sys

PROGRAM = """
import sys, somsweep
cube = somsweep.run({"axes": {"algorithm": {"f": lambda *, a: a}, "a": [1, 2]}}, "out", workers=0)
assert cube.value.sum() == 3 and "dask.array" not in sys.modules
chunked = cube.value.chunk()
assert "dask.array<" in repr(chunked) and chunked.sum().compute() == 3
"""


def test_a_cube_needs_no_dask_array_until_one_is_asked_for(here):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
