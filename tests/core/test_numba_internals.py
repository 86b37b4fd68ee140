"""If one of these fails after an upgrade, numba changed a name in `somcore.numba_internals`."""

import os
import re
import subprocess
import sys
from types import FunctionType

import numba
import numpy as np
import pytest
from llvmlite import binding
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


def test_compiled_code_still_loads_in_another_process_without_the_compiler(tmp_path):
    def ones(n):
        if n < 0:
            raise ValueError("negative")
        return np.ones(n)

    ones = FunctionType(ones.__code__, {"__name__": "numpy", "np": np})  # Importable anywhere.
    (tmp_path / "code").write_bytes(internals.compile_code(numba.njit(ones), "f8[::1](i8)"))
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
    dispatcher = numba.njit(doubled)
    internals.compile_code(dispatcher, "i8(i8)")
    assert re.search(r"doubledB\d+v\d{8}", dispatcher.inspect_llvm(dispatcher.signatures[0]))


def test_the_code_generator_still_names_its_target():
    triple, cpu, _ = internals.target()
    assert (triple, cpu) == (binding.get_process_triple(), binding.get_host_cpu_name())


def test_the_context_still_casts_and_finds_an_arrays_data():
    @extending.intrinsic
    def first_as_float(_, array):
        def emit(context, builder, signature, values):
            item = builder.load(internals.data_pointer(context, builder, values[0], array))
            return internals.cast(context, builder, item, array.dtype, types.float64)

        return types.float64(array), emit

    assert numba.njit(lambda array: first_as_float(array))(np.arange(9)[4:]) == 4.0
