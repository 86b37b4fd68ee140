"""Every use of a name that numba does not promise to keep.

A new release of numba may change any of these. tests/core/test_numba_internals.py checks each one
alone, so that such a change fails there by name, and not somewhere inside a kernel.
"""

import io
import itertools
import pickle
import uuid
from typing import Any

import numba
from llvmlite import binding
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# Compiler options. Without reference counts, passing an array to a function is free, but the
# function cannot allocate. Without wrappers it compiles faster, but Python cannot call it.
NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}
NO_CFUNC_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}
NO_WRAPPERS: dict[str, Any] = NO_CFUNC_WRAPPER | {"no_cpython_wrapper": True}

_config: Any = numba.config


def default_threads() -> int:
    """How many threads numba would use. Its `get_num_threads` would start a thread pool."""
    return _config.NUMBA_NUM_THREADS


def target() -> tuple[str, str, str]:
    """The platform, the CPU's name and the CPU's features that code is compiled for."""
    return _context().codegen().magic_tuple()


def compile_code(dispatcher: Any, signature: Any) -> bytes | None:
    """Compile a dispatcher for this signature alone, and return what `load_code` needs.

    Code that holds addresses, as of a large global array, is of no use to another process.
    """
    with global_compiler_lock:
        # Symbols are told apart by a serial number, which other processes' code must not repeat.
        FunctionIdentity._unique_ids = itertools.count(uuid.uuid4().int >> 80)
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    (result,) = dispatcher.overloads.values()
    if result.library.has_dynamic_globals:
        return None
    # Beside the machine code, numba keeps bitcode for other functions to link, and parsing that is
    # most of the time to load. No kernel is linked, so it need only name the way in from Python.
    (name, kind, (machine_code, _)), *rest = result._reduce()
    entry = f'define void @"{result.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}'
    library = name, kind, (machine_code, binding.parse_assembly(entry).as_bitcode())
    return serialize.dumps((library, *rest))


def load_code(dispatcher: Any, code: bytes) -> Any:
    """Give a new dispatcher the code from `compile_code`, and return it.

    Numba's own loader first imports all that the compiler needs, SciPy included, which takes longer
    than loading every kernel of a job.
    """
    with global_compiler_lock:
        rtsys.initialize(_context())
        if b"_numba_hashsecret" in code:  # The one symbol that only those imports define.
            _context().refresh()
        parts = _CodeUnpickler(io.BytesIO(code)).load()
        dispatcher.add_overload(CompileResult._rebuild(_context(), *parts))
    dispatcher.disable_compile()
    return dispatcher


class _CodeUnpickler(pickle.Unpickler):
    """Does not import each callee's module for its globals, which only object mode would use."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) == ("numba.core.environment", "_rebuild_env"):
            return lambda _, *rest: found("builtins", *rest)
        return found


def _context() -> Any:
    return cpu_target.target_context


def cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Inside an intrinsic: convert an LLVM value from one numba type to another."""
    return context.cast(builder, value, source, target)


def data_pointer(context: Any, builder: Any, array: Any, array_type: Any) -> Any:
    """Inside an intrinsic: the LLVM pointer to an array's first item."""
    return context.make_array(array_type)(context, builder, array).data
