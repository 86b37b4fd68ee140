"""A cell runs as it would in plain Python, and each starts as the first did."""

import decimal
import gc
import locale
import logging
import math
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import somsweep
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")


def sweep(function, count, workers=1):
    cube = somsweep.run(
        {"axes": {"algorithm": [function], "x": range(count)}}, "out", workers=workers
    )
    assert set(cube.reason.values.flat) == {""}
    return cube.value.values.ravel().tolist()


def process_state():
    os.umask(umask := os.umask(0))
    return repr(
        [
            *(
                Path.cwd(),
                umask,
                sorted(os.environ.items()),
                sys.path,
                sys.argv,
                sys.getrecursionlimit(),
            ),
            *(
                gc.isenabled(),
                [f for f in warnings.filters if f[1] and f[1].match("7")],
                np.geterr(),
                decimal.getcontext().prec,
            ),
            *(logging.root.level, logging.root.handlers, signal.getsignal(signal.SIGTERM)),
            sys.stdout is None,
            *(locale.setlocale(locale.LC_ALL), socket.getdefaulttimeout(), time.tzname),
            logging.root.manager.disable,
        ]
    )


@pytest.mark.parametrize(
    "statement",
    [
        "sys.stdout.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 1)",
    ],
)
def test_a_cell_that_closes_its_output_leaves_the_next_one_open(statement):
    write("mine.py", f"import io, os, sys\ndef f(x): print('hello'); {statement}; return x")
    assert sweep("mine:f", 3) == [0, 1, 2]
    assert {somsweep.show("out", sel={"x": x}).output for x in range(3)} == {"hello\n"}


def test_a_module_may_be_a_label_beside_values_that_are_copied():
    axes = {"algorithm": [lambda library, x: library.sqrt(x.pop())], "library": [np, math]}
    cube = somsweep.run({"axes": axes, "settings": {"x": [9]}}, "out", workers=0)
    assert cube.value.values.ravel().tolist() == [3, 3]


@pytest.mark.parametrize("workers", [0, 1])
def test_nothing_that_a_cell_sets_in_its_process_reaches_the_next(workers):
    def meddle(*, x):
        found = process_state()
        Path("below").mkdir(exist_ok=True)
        os.chdir("below")
        os.umask(0o77)
        os.environ["LEFT_BEHIND"] = os.environ.pop("PATH")
        sys.path.append("more")
        sys.argv.append("more")
        sys.setrecursionlimit(5000)
        gc.disable()
        warnings.filterwarnings("error", "7")
        np.seterr(all="raise")
        decimal.getcontext().prec = 3
        logging.root.addHandler(logging.NullHandler())
        logging.root.setLevel(1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        locale.setlocale(locale.LC_ALL, "C")
        socket.setdefaulttimeout(7)
        logging.disable()
        os.environ["TZ"] = "EST5"
        time.tzset()
        sys.stdout = None
        return {"value": found}

    before = process_state()
    first, *later = (state.split(", ") for state in sweep(meddle, 4, workers))
    assert later == [first] * 3 and process_state() == before


def test_what_a_module_sets_as_it_is_imported_stays():
    write("tool.py", "import os\nos.environ['TOOL_HOME'] = '7'")
    write(
        "mine.py", "import os\ndef f(x):\n    import tool\n    return int(os.environ['TOOL_HOME'])"
    )
    assert sweep("mine:f", 3) == [7, 7, 7]


def test_each_cell_imports_from_the_folder_that_it_adds_to_the_path():
    for number in range(3):
        write(f"version{number}/model.py", f"X = {number}")
    text = "import sys\ndef f(x):\n    sys.path.insert(0, f'version{x}')\n    import model\n"
    write("mine.py", f"{text}    return model.X")
    assert sweep("mine:f", 3) == [0, 1, 2]


def test_an_alarm_that_one_cell_leaves_does_not_kill_another():
    assert sweep(lambda x: signal.alarm(30), 3) == [0, 0, 0]


@pytest.mark.parametrize("ending", ["exits", "raises", "returns"])
def test_a_forked_child_ends_as_in_a_script_and_never_answers(ending):
    def forks(*, x):
        if child := os.fork():
            time.sleep(0.02)
            return 10 * x + os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if ending == "returns":
            return -1
        raise SystemExit(3) if ending == "exits" else ValueError

    status = {"exits": 3, "raises": 1, "returns": 0}[ending]
    assert sweep(forks, 6) == [10 * x + status for x in range(6)]


def test_the_interpreter_is_plain():
    def looks(*, x):
        pickle.dumps(os.path.exists)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found = pool.map(os.path.exists, ["."])
        return {"value": repr([found, gc.isenabled(), gc.get_threshold(), __import__])}

    assert sweep(looks, 1) == [looks(x=0)["value"]]
