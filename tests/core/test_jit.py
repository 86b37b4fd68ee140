import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import somcore
from somcore import kernel_cache
from support.sweeping import write

KERNELS = """
    from somcore import simd
    from somcore.callee import step
    from somcore.jit import kernel

    @kernel("i8(i8)")
    def advance(x):
        return step(x) + int(simd.total(simd.splat(0)))

    @kernel("i8(i8)")
    def twice(x):
        return advance(advance(x))
"""
CALLEE = "from somcore.jit import subroutine\nBY = {}\n@subroutine()\ndef step(x): return x + BY"
# Prints the answer, and how many kernels it compiled.
CALL = """
import fcntl, sys
del fcntl.flock
exec(sys.argv[2])
from somcore import caller
kernel = getattr(caller, sys.argv[1])
print(kernel(1), len(kernel.prepare().stats.cache_misses))
"""


@pytest.fixture(autouse=True)
def small_somcore(here):
    write("somcore/__init__.py", "")
    for module in ("jit", "fingerprint", "kernel_cache", "numba_internals", "simd"):
        shutil.copy(Path(somcore.__file__).with_name(f"{module}.py"), "somcore")
    write("somcore/caller.py", KERNELS)
    write("somcore/callee.py", CALLEE.format(1))


def together(processes, kernel="advance", cache="cache", first="", **environment):
    """Each one's answer, how many of them compiled, and how many said so."""
    started = [
        subprocess.Popen(
            [sys.executable, "-B", "-c", CALL, kernel, first],
            env=os.environ | {"SOMSWEEP_CACHE": cache} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for _ in range(processes)
    ]
    outputs, messages = zip(*(process.communicate() for process in started), strict=True)
    assert all(outputs), messages
    answers, compiled = zip(*(map(int, output.split()) for output in outputs), strict=True)
    return set(answers), sum(compiled), "".join(messages).count("Compiling")


def test_workers_that_start_together_compile_once_and_say_so():
    assert together(2) == ({2}, 1, 1)
    write("somcore/callee.py", CALLEE.format(5))
    assert together(1) == ({6}, 1, 1), "an edit in another file is noticed"
    assert together(1, NUMBA_CPU_NAME="generic")[:2] == ({6}, 1), "another CPU gets its own code"
    before = {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*")}
    write("somcore/callee.py", f"# A remark.\n{CALLEE.format(5)}\nUNUSED = 1")
    assert together(1) == ({6}, 0, 0)
    assert before == {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*")}


def test_only_what_is_called_is_compiled_and_an_entry_that_does_not_load_is_made_again():
    assert together(1, "twice") == ({3}, 1, 1)
    (entry,) = Path("cache").rglob("*.kernel")
    entry.write_bytes(entry.read_bytes()[:-9])
    entry.with_suffix(".marker").write_text("1 a-node-that-died")
    os.utime(entry.with_suffix(".marker"), (0, 0))
    assert together(1, "twice") == ({3}, 1, 1)
    changed = "from numba.core.compiler import CompileResult as r; del r._reduce, r._rebuild"
    assert together(1, "twice", first=changed) == ({3}, 1, 1), "a changed numba costs only time"


def test_a_helper_also_compiles_modules_that_are_imported_after_it_started():
    kernels = "".join(f"@kernel('i8(i8)')\ndef k{n}(x): return x + {n}\n" for n in range(4))
    for name in ("early", "late"):
        write(f"somcore/{name}.py", f"from somcore.jit import kernel\n{kernels}")
    program = """if True:
        from somcore import early, jit
        early.k0(1)
        from somcore import late
        late.k3(1)
        for helper in jit._helpers:
            helper.wait()
        assert not jit._missing() and late.k2(1) == 3 and not late.k2.prepare().stats.cache_misses
    """
    environment = os.environ | {"SOMSWEEP_CACHE": "cache", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-B", "-c", program], env=environment, check=True)


def test_a_marker_holds_only_while_its_process_lives(here):
    entry = here / "a.kernel"
    assert kernel_cache.mark(entry) and not kernel_cache.mark(entry)
    with subprocess.Popen(["true"]) as dead:
        entry.with_suffix(".marker").write_text(f"{dead.pid} {socket.gethostname()}")
    assert kernel_cache.mark(entry)


def test_it_runs_with_nowhere_to_write_and_with_the_users_own_kernels_turned_off():
    check = "import numba, somcore.caller as c; c.advance(1); assert numba.config.DISABLE_JIT"
    nowhere = str(write("a file", "") / "cache")
    assert together(1, cache=nowhere, first=check, NUMBA_DISABLE_JIT="1") == ({2}, 1, 1)


def test_every_kernel_has_the_same_entry_in_every_process():
    program = """if True:
        import somcore, somcore.jit
        [getattr(somcore, name) for name in somcore.__all__]
        print(*sorted(kernel._entry.name for kernel in somcore.jit._declared))
    """
    one, other = (
        subprocess.check_output(
            [sys.executable, "-P", "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert one == other and len(set(one)) == len(one) > 10
