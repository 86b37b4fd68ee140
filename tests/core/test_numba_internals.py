"""If one of these fails after an upgrade, numba changed a name in `somcore.numba_internals`."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba import extending, types

from somcore import numba_internals as internals


def doubled(x):
    return 2 * x


def test_option_nrt_still_turns_reference_counts_off():
    with pytest.raises(Exception, match="NRT"):
        numba.njit("i8()", **internals.NO_REFERENCE_COUNTS)(lambda: len(np.empty(3)))


def test_options_no_wrapper_still_leave_the_wrappers_out():
    def wrappers(**options):
        code = numba.njit(**options)(doubled)
        numba.njit("i8(i8)")(lambda x: code(x))
        text = code.inspect_llvm(code.signatures[0])
        return "@_ZN7cpython" in text, "@cfunc." in text

    assert wrappers() == (True, True)
    assert wrappers(**internals.NO_WRAPPERS) == (False, False)


def test_config_still_has_the_number_of_threads():
    code = "from somcore.numba_internals import default_threads as n; print(n())"
    environment = os.environ | {"NUMBA_NUM_THREADS": "7"}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 7


def test_config_still_moves_the_cache_whose_index_files_keep_their_names(tmp_path):
    before = numba.config.CACHE_DIR
    assert not internals.is_cached(tmp_path, "doubled")
    with internals.caching_in(tmp_path):
        numba.njit("i8(i8)", cache=True)(doubled)
    assert internals.is_cached(tmp_path, "doubled")
    assert before == numba.config.CACHE_DIR


def test_the_context_still_casts_and_finds_an_arrays_data():
    @extending.intrinsic
    def first_as_float(_, array):
        def emit(context, builder, signature, values):
            item = builder.load(internals.data_pointer(context, builder, values[0], array))
            return internals.cast(context, builder, item, array.dtype, types.float64)

        return types.float64(array), emit

    assert numba.njit(lambda array: first_as_float(array))(np.arange(9)[4:]) == 4.0
