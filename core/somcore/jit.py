"""The one place that sets numba's options and looks after its disk cache.

Numba's own cache goes stale when a callee in another file changes, and mixes entries up when
processes race on it. So each module gets a folder named for the CPU type and for the source of
everything that the module imports from somcore, and compiles under a lock.
"""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock
from llvmlite import binding

from somcore.numba_internals import NO_REFERENCE_COUNTS, NO_WRAPPERS, caching_in, is_cached

logger = logging.getLogger(__name__)

_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"^from somcore([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(signature: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls, for one signature, when its module is imported.

    Besides numba's types, the signature may name a `NamedTuple` that the function's module can see.
    Each of its fields carries a numba type, as in ``text: Annotated[Any, "u1[::1]"]``.
    """

    def compile_kernel(function: Callable[..., Any]) -> Any:
        folder = _cache_folder(Path(function.__code__.co_filename))
        with FileLock(folder / "lock"), caching_in(folder):
            if not is_cached(folder, function.__name__):
                _announce_compilation()
            parsed = _parse_types(signature, function.__globals__)
            return numba.njit(parsed, cache=True, **_OPTIONS | options)(function)

    return compile_kernel


def subroutine(*, allocates: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Mark a function that only kernels call. It is compiled and cached as part of them.

    One that makes no new array should say ``allocates=False``, which makes calling it cheaper.
    """
    return numba.njit(
        **_OPTIONS | NO_WRAPPERS | ({} if allocates else NO_REFERENCE_COUNTS) | options
    )


def _parse_types(text: str, visible: dict[str, Any]) -> Any:
    """Evaluate a signature as numba does, but with the named tuples among ``visible`` as types."""
    tuples = {}
    for name in re.findall(r"\w+", text):
        if hasattr(kind := visible.get(name), "_fields"):
            fields = [hint.__metadata__[0] for hint in kind.__annotations__.values()]
            types = [_parse_types(field, visible) for field in fields]
            tuples[name] = numba.types.BaseTuple.from_types(types, kind)
    return eval(text, vars(numba.types) | tuples)


@cache
def _announce_compilation() -> None:
    logger.warning("Compiling kernels for this CPU; later runs reuse them.")


@cache
def _cache_folder(module: Path) -> Path:
    digest = hashlib.sha256(
        f"{numba.__version__} {binding.get_host_cpu_features().flatten()}".encode()
    )
    for source in sorted(_with_imports(module, set())):
        digest.update(source.read_bytes())
    folder = (
        _cache_root() / binding.get_host_cpu_name() / f"{module.stem}-{digest.hexdigest()[:16]}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _with_imports(module: Path, found: set[Path]) -> set[Path]:
    if module not in found and module.is_file():
        found.add(module)
        for package, names in _IMPORT.findall(module.read_text(encoding="utf-8")):
            base = _ROOT.joinpath(*package.split("."))
            for path in (base, *(base / name for name in re.findall(r"\w+", names))):
                _with_imports(path.with_suffix(".py"), found)
    return found


@cache
def _cache_root() -> Path:
    root = Path(os.environ.get("SOMSWEEP_CACHE") or platformdirs.user_cache_dir("somsweep"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # Compute nodes may have no writable home. The cache is code, so it is never shared.
        return Path(_private_folder().name)
    return root


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="somsweep-")
