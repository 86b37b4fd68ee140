"""If one of these fails after an upgrade, numba changed a name in `somcore.numba_internals`."""

import re
import subprocess
import sys
from types import FunctionType

import numba
import numpy as np
import pytest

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


def test_options_are_still_found_by_name():
    options = internals.NO_WRAPPERS | internals.NO_REFERENCE_COUNTS
    assert internals.still_known(options | {"gone": True}) == options


def test_compiled_code_still_loads_in_another_process_without_the_compiler(tmp_path):
    def ones(n):
        if n < 0:
            raise ValueError("negative")
        return np.ones(n)

    ones = FunctionType(ones.__code__, {"__name__": "numpy", "np": np})  # Importable anywhere.
    (tmp_path / "code").write_bytes(internals.dump_code(numba.njit("f8[::1](i8)")(ones)))
    program = """if True:
        import sys, numba, pytest
        from somcore.numba_internals import load_code
        ones = load_code(numba.njit(lambda n: None), open("code", "rb").read())
        assert ones(2).tolist() == [1, 1] and "numba.cpython.charseq" not in sys.modules
        pytest.raises(ValueError, ones, -1)
        pytest.raises(TypeError, ones, "no such signature")
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_symbols_still_take_their_serial_numbers_from_function_identity():
    with internals.unique_symbols():
        dispatcher = numba.njit("i8(i8)")(doubled)
    assert re.search(r"doubledB\d+v\d{8}", dispatcher.inspect_llvm(dispatcher.signatures[0]))
