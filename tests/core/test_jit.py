import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import somcore
from support.sweeping import write

KERNEL = """
    from somcore.callee import step
    from somcore.jit import kernel

    @kernel("i8(i8)")
    def advance(x):
        return step(x)
"""
CALLEE = "from somcore.jit import subroutine\n@subroutine()\ndef step(x): return x + {}"


@pytest.fixture(autouse=True)
def small_somcore(here):
    write("somcore/__init__.py", "")
    for module in ("jit.py", "numba_internals.py"):
        shutil.copy(Path(somcore.__file__).with_name(module), "somcore")
    write("somcore/caller.py", KERNEL)
    write("somcore/callee.py", CALLEE.format(1))


def together(processes, cache="cache", **environment):
    """Each one's answer, and how many of them compiled."""
    code = "from somcore.caller import advance as f; print(f(1), len(f.stats.cache_misses))"
    started = [
        subprocess.Popen(
            [sys.executable, "-B", "-c", code],
            env=os.environ | {"SOMSWEEP_CACHE": cache} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for _ in range(processes)
    ]
    outputs, messages = zip(*(process.communicate() for process in started), strict=True)
    answers, compiled = zip(*(map(int, output.split()) for output in outputs), strict=True)
    return set(answers), sum(compiled), "".join(messages).count("Compiling")


def test_workers_that_start_together_compile_once_and_say_so():
    assert together(3) == ({2}, 1, 1)
    write("somcore/callee.py", CALLEE.format(5))
    assert together(1) == ({6}, 1, 1), "an edit in another file is noticed"
    assert together(1, NUMBA_CPU_NAME="generic")[:2] == ({6}, 1), "another CPU gets its own code"
    assert together(1) == ({6}, 0, 0)
    assert not Path("somcore/__pycache__").exists()


def test_with_nowhere_to_write_it_still_runs():
    assert together(1, cache=str(write("a file", "") / "cache"))[0] == {2}
