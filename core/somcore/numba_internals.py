"""Every use of a name that numba does not promise to keep.

A new release of numba may change any of these, and that must cost time, never a result. So each is
looked up when it is needed, and `somcore.jit` takes any exception from here to mean "no cache".
tests/core/test_numba_internals.py checks each one alone, so that such a change is noticed.
"""

import io
import itertools
import pickle
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding

# Compiler options. Without reference counts, passing an array to a function is free, but the
# function cannot allocate. Without wrappers it compiles faster, but Python cannot call it.
NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}
NO_CFUNC_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}
NO_WRAPPERS: dict[str, Any] = NO_CFUNC_WRAPPER | {"no_cpython_wrapper": True}


def still_known(options: dict[str, Any]) -> dict[str, Any]:
    """Those of the options above that this numba has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


@contextmanager
def unique_symbols() -> Iterator[None]:
    """Give the code compiled in this block symbols that no other process's code has.

    Numba tells functions of one name apart by a serial number, which every process starts at 1.
    """
    from numba.core.bytecode import FunctionIdentity

    usual = FunctionIdentity._unique_ids
    FunctionIdentity._unique_ids = itertools.count(uuid.uuid4().int >> 80)
    try:
        yield
    finally:
        FunctionIdentity._unique_ids = usual


def dump_code(dispatcher: Any) -> bytes:
    """What `load_code` needs of a dispatcher that was compiled for one signature."""
    from numba.core import serialize

    (result,) = dispatcher.overloads.values()
    if result.library.has_dynamic_globals:
        raise ValueError("its code holds an address, as of a large global array")
    (name, kind, (machine_code, bitcode)), *rest = result._reduce()
    module = binding.parse_bitcode(bitcode)
    declared = [
        item.name for item in [*module.functions, *module.global_variables] if item.is_declaration
    ]
    outside = [symbol for symbol in declared if binding.address_of_symbol(symbol)]
    # Numba keeps the bitcode for other functions to link, and parsing it is most of the time to
    # load. No kernel is linked, so it need only name the way in from Python.
    entry = f'define void @"{result.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}'
    library = name, kind, (machine_code, binding.parse_assembly(entry).as_bitcode())
    return serialize.dumps((outside, library, *rest))


def load_code(dispatcher: Any, code: bytes) -> Any:
    """Give a new dispatcher the code from `dump_code`, and return it.

    Numba's own loader first readies the whole compiler, which takes over half a second in every
    process. That is done here only for code that uses a symbol which is not yet defined.
    """
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.runtime import rtsys

    with global_compiler_lock:
        context = dispatcher.targetctx
        rtsys.initialize(context)
        outside, *parts = _CodeUnpickler(io.BytesIO(code)).load()
        if not all(map(binding.address_of_symbol, outside)):
            context.refresh()
        dispatcher.add_overload(CompileResult._rebuild(context, *parts))
    dispatcher.disable_compile()
    return dispatcher


class _CodeUnpickler(pickle.Unpickler):
    """Leaves out each callee's globals, which only object mode uses, and so their imports."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) == ("numba.core.environment", "_rebuild_env"):
            return lambda _, *rest: found("builtins", *rest)
        return found
