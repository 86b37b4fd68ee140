"""A runner: the process in which cells run, so that a crash or a hang takes nothing else with it.

It answers the pickled requests of `somsweep.engine.worker.supervisor`.
"""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from somsweep.engine.scheduling.batches import Answer, cpu_type
from somsweep.engine.usercode.contents import module_file
from somsweep.engine.usercode.libraries import is_library_module
from somsweep.engine.worker.cell_calls import Computer, describe
from somsweep.engine.worker.recording import RunnerOutput


def warm_up() -> None:
    """Fill, once in the launcher, the caches that each of its runners would have to."""
    cpu_type()
    for name, module in list(sys.modules.items()):
        is_library_module(name, module_file(module))


def serve(reading: int, writing: int, scratch: str) -> NoReturn:
    """Converse on two file descriptors, with ``scratch`` as the temporary folder."""
    os.environ["SOMSWEEP_SCRATCH"] = os.environ["TMPDIR"] = tempfile.tempdir = scratch
    output = RunnerOutput(scratch)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Or all runners forked from one launcher would draw alike.
    requests, answers = os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # The supervisor has gone.
        for answer in _answers(lambda: pickle.load(requests), output):
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)


def _answers(receive: Callable[[], Any], output: RunnerOutput) -> Iterator[Any]:
    """First why the work cannot be loaded, or None; then the answer to each request for cells."""
    search_path, pickled_work = receive()
    sys.path += [folder for folder in search_path if folder not in sys.path]
    work = pickle.loads(pickled_work)
    try:
        computer = Computer(work, output=output)  # Never closed: it lasts as long as this process.
        if work.seconds and (jit := sys.modules.get("somcore.jit")):
            jit.prepare_imported()  # Compiling must not count against a cell's time limit.
    except Exception as error:
        yield describe(error)
        return
    yield None
    while True:
        datasets, dropped, places, budget = receive()
        for key in dropped:
            del computer.datasets[key]
        while datasets:
            key, pickled = datasets.popitem()
            computer.datasets[key] = pickle.loads(pickled)
        outcomes = computer.compute(places, budget or 0.0)
        yield outcomes[0] if budget is None else Answer.of(outcomes)


def _serve_without_launcher(supervisor: int, scratch: str) -> None:
    """On Windows a runner is its supervisor's child, and cleans up after itself."""
    import psutil

    def follow() -> None:
        with suppress(psutil.Error):
            psutil.Process(supervisor).wait()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=follow, daemon=True).start()
    reading, writing = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(reading, writing, scratch)


if __name__ == "__main__":
    _serve_without_launcher(int(sys.argv[1]), sys.argv[2])
