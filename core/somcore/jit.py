"""The one place that sets numba's options, and decides when and where kernels are compiled.

A kernel is compiled, or loaded from `somcore.kernel_cache`, when it is first called. Numba's own
cache is not used: it goes stale when a callee in another file changes, and mixes entries up when
processes race on it.

Numba compiles on one core, so a first run shares the work between processes. One that needs a
kernel which another is compiling takes another module's kernels meanwhile, and one that has cores
to spare starts helpers that do the same.
"""

import atexit
import contextlib
import functools
import hashlib
import importlib
import logging
import os
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding

from somcore import kernel_cache, numba_internals
from somcore.fingerprint import fingerprint
from somcore.numba_internals import NO_CFUNC_WRAPPER, NO_REFERENCE_COUNTS, NO_WRAPPERS, still_known

logger = logging.getLogger(__name__)

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# The modules that shape code without being named in it. They are read now, as they were imported.
_COMPILER = [
    Path(__file__).with_name(name).read_bytes()
    for name in ("jit.py", "numba_internals.py", "simd.py")
]
_IDLE_SETTINGS = ("NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_DISABLE_JIT")  # Code is the same.
# A helper takes about as long to start as a few small kernels take to compile.
_KERNELS_A_HELPER = 3
_MOST_HELPERS = 7
_IDLE_SECONDS = 1.0  # A helper waits this long to hear of more kernels.
_HELPER = "from somcore.jit import _help; _help()"

_config: Any = numba.config
_declared: list["Kernel"] = []
_offered_to_helpers: set["Kernel"] = set()
_helpers: list[Any] = []
_compiled_modules: set[str] = set()
_one_at_a_time = threading.RLock()


class Kernel:
    """A function for one signature, which is compiled or loaded when it is first called."""

    def __init__(self, function: Any, signature: str, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._signature, self._options = function, signature, options
        self._module: str = function.__module__
        function.numba_options = options  # For `fingerprint`.
        self._ready: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._ready or self.prepare())(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__qualname__  # Pickled by name, as a function is.

    def prepare(self) -> Any:
        """Load or compile it now, and return numba's dispatcher for it."""
        with _compiler_enabled(), kernel_cache.preparing():
            if not (self._ready or self._load()):
                _announce_compilation()
                _start_helpers()
                self._compile_or_await()
        return self._ready

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Lets another kernel call this one, as a subroutine."""
        self._callee = subroutine(**self._options)(self._function)  # Its type refers to it weakly.
        return numba.typeof(self._callee)

    @functools.cached_property
    def _entry(self) -> Path:
        tuples = _named_tuples(self._signature, self._function.__globals__)
        digest = fingerprint(self._function, self._module, self._signature, list(tuples))
        return _folder() / f"{self._function.__name__}-{digest[:24]}.kernel"

    def _jit(self, *signature: Any) -> Any:
        options = _OPTIONS | still_known(NO_CFUNC_WRAPPER) | self._options
        return numba.njit(*signature, **options)(self._function)

    def _load(self) -> bool:
        if code := kernel_cache.read(self._entry):
            with _or_no_cache():
                self._ready = numba_internals.load_code(self._jit(), code)
        return bool(self._ready)

    def _compile(self) -> None:
        signature = _parse_types(self._signature, self._function.__globals__)
        is_shareable = False
        with contextlib.ExitStack() as stack:
            with _or_no_cache():
                stack.enter_context(numba_internals.unique_symbols())
                is_shareable = True
            self._ready = self._jit(signature)
        _compiled_modules.add(self._module)
        if is_shareable:
            with _or_no_cache():
                kernel_cache.write(self._entry, numba_internals.dump_code(self._ready))

    def _compile_unless_taken(self) -> bool:
        if not kernel_cache.mark(self._entry):
            return False
        try:
            if not self._load():  # Another process may have finished it a moment ago.
                self._compile()
        finally:
            kernel_cache.unmark(self._entry)
        return True

    def _compile_or_await(self) -> None:
        deadline = time.monotonic() + kernel_cache.PATIENCE_SECONDS
        while not (self._load() or self._compile_unless_taken()):
            if time.monotonic() > deadline:
                logger.warning("Another process is slow to compile a kernel; compiling it here.")
                self._compile()
                return
            # With helpers, this process is the only one that runs the job, and soon returns to it.
            if not _compile_another_module(whole=not _helpers):
                time.sleep(0.02)


def kernel(signature: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Mark a function that Python calls. It is compiled, for one signature, at its first call.

    Besides numba's types, the signature may name a `NamedTuple` that the function's module can see.
    Each of its fields carries a numba type, as in ``text: Annotated[Any, "u1[::1]"]``.
    """

    def declare(function: Callable[..., Any]) -> Kernel:
        _declared.append(Kernel(function, signature, options))
        return _declared[-1]

    return declare


def subroutine(*, allocates: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Mark a function that only kernels call. It is compiled and cached as part of them.

    One that makes no new array should say ``allocates=False``, which makes calling it cheaper.
    """
    options |= still_known(NO_WRAPPERS | ({} if allocates else NO_REFERENCE_COUNTS))

    def declare(function: Any) -> Any:
        vars(function).setdefault("numba_options", options)  # For `fingerprint`.
        with _compiler_enabled():
            return numba.njit(**_OPTIONS | options)(function)

    return declare


@contextlib.contextmanager
def _compiler_enabled() -> Iterator[None]:
    """Compile even under ``NUMBA_DISABLE_JIT=1``, which then holds for the user's code alone.

    Python cannot run a kernel: it has no vectors, and NumPy's small integers would overflow.
    """
    with _one_at_a_time:
        before, _config.DISABLE_JIT = _config.DISABLE_JIT, False
        try:
            yield
        finally:
            _config.DISABLE_JIT = before


@contextlib.contextmanager
def _or_no_cache() -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.debug("A kernel could not be saved or loaded.", exc_info=True)
        _announce_no_cache()


def _named_tuples(text: str, visible: dict[str, Any]) -> Iterator[tuple[Any, list[str]]]:
    """Each named tuple in a signature, with its fields' types; the innermost come first."""
    for name in re.findall(r"\w+", text):
        if hasattr(kind := visible.get(name), "_fields"):
            fields = [hint.__metadata__[0] for hint in kind.__annotations__.values()]
            yield from _named_tuples(" ".join(fields), visible)
            yield kind, fields


def _parse_types(text: str, visible: dict[str, Any]) -> Any:
    """Evaluate a signature as numba does, but with the named tuples among ``visible`` as types."""
    known = dict(vars(numba.types))
    for kind, fields in _named_tuples(text, visible):
        types = [eval(field, known) for field in fields]
        known[kind.__name__] = numba.types.BaseTuple.from_types(types, kind)
    return eval(text, known)


def default_threads() -> int:
    """How many threads numba would use. Its `get_num_threads` would start a thread pool."""
    return _config.NUMBA_NUM_THREADS


def prepare_imported() -> None:
    """Load or compile every kernel imported so far, so that no timed call has to."""
    for declared in list(_declared):
        declared.prepare()


@functools.cache
def _folder() -> Path:
    """Where code for this CPU, and from this compiler with these settings, is kept."""
    cpu, features = binding.get_host_cpu_name(), ""
    with contextlib.suppress(RuntimeError):  # LLVM cannot tell them on every platform.
        features = binding.get_host_cpu_features().flatten()
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and name not in _IDLE_SETTINGS
    )
    target = [binding.get_process_triple(), features, _config.CPU_NAME, _config.CPU_FEATURES]
    versions = [library.__version__ for library in (numba, llvmlite, np)]
    compiler = f"{target} {sys.implementation.cache_tag} {versions} {settings} {_COMPILER}"
    digest = hashlib.sha256(compiler.encode()).hexdigest()
    return kernel_cache.cache_root().absolute() / f"{cpu}-{digest[:12]}"


@functools.cache
def _announce_no_cache() -> None:
    logger.warning("Kernels cannot be cached with numba %s; runs start slowly.", numba.__version__)


@functools.cache
def _announce_compilation() -> None:
    if kernel_cache.mark(_folder() / "announcement"):  # Once for workers that start together.
        logger.warning("Compiling kernels for this CPU; later runs reuse them.")


def _missing() -> list[Kernel]:
    return [k for k in _declared if not (k._ready or os.access(k._entry, os.F_OK))]


def _compile_another_module(*, whole: bool = True) -> bool:
    """Compile the imported kernels of one module that nobody has begun, or the first of them."""
    missing = _missing()
    # A module's kernels share subroutines, which a process compiles only once. So it finishes its
    # modules, and leaves those of other processes to the last.
    taken = {k._module for k in missing if kernel_cache.is_marked(k._entry)}
    missing.sort(key=lambda k: (k._module not in _compiled_modules, k._module in taken))
    first = next((k for k in missing if k._compile_unless_taken()), None)
    if whole and first and first._module not in taken:
        for sibling in missing:
            if sibling._module == first._module and not sibling._ready:
                sibling._compile_unless_taken()
    return first is not None


def _start_helpers() -> None:
    # Only somcore's modules are known to be safe to import again.
    fresh = [k for k in _missing() if k._module.startswith("somcore.")]
    fresh = [k for k in fresh if k not in _offered_to_helpers]
    running = [helper for helper in _helpers if helper.returncode is None]
    spare_cores = default_threads() - 1
    wanted = min(spare_cores, len(fresh) // _KERNELS_A_HELPER, _MOST_HELPERS)
    if not (running or wanted) or not os.access(_folder(), os.W_OK):
        return
    _offered_to_helpers.update(fresh)
    running += [_new_helper() for _ in range(wanted - len(running))]
    names = "".join(f"{module}\n" for module in dict.fromkeys(k._module for k in fresh))
    for helper in running:
        with contextlib.suppress(OSError):  # It has just run out of work.
            helper.stdin.write(names.encode())


def _new_helper() -> Any:
    helper: Any = subprocess.Popen(
        [sys.executable, "-P", "-c", _HELPER],
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # What fails there fails here too, if it is ever called.
    )
    _helpers.append(helper)
    threading.Thread(target=helper.wait, daemon=True).start()
    atexit.register(helper.kill)
    atexit.register(helper.stdin.close)
    return helper


def _help() -> None:
    """Compile the kernels of the modules that standard input names, now or while there is work."""
    parent, named = os.getppid(), queue.SimpleQueue[str]()
    threading.Thread(target=lambda: list(map(named.put, sys.stdin)), daemon=True).start()
    with contextlib.suppress(queue.Empty):
        while os.getppid() == parent:
            if not (named.empty() and _compile_another_module()):
                importlib.import_module(named.get(timeout=_IDLE_SECONDS).strip())
    os._exit(0)  # An orderly exit would wait for the thread that reads.
