"""The process in which cells run, so that a crash or a hang takes nothing else with it.

It answers pickled requests on its standard input; `somsweep.engine.worker.supervisor` makes them.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import psutil

from somsweep.engine.garbage_collection import collecting_seldom
from somsweep.engine.worker.cell_calls import Computer, describe


@collecting_seldom()
def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=_follow, args=(int(sys.argv[1]),), daemon=True).start()
    # Methods may print, or read: neither may touch the conversation.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # A method's child must not keep a dead runner's pipe open.
        os.register_at_fork(after_in_child=answers.close)

    with suppress(EOFError, OSError, pickle.UnpicklingError):  # The supervisor has gone.
        for answer in _answers(lambda: pickle.load(requests)):
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    _leave()


def _answers(receive: Callable[[], Any]) -> Iterator[Any]:
    """First why the work cannot be loaded, or None; then the outcomes of each batch."""
    search_path, pickled_work = receive()
    sys.path += [folder for folder in search_path if folder not in sys.path]
    work = pickle.loads(pickled_work)
    sys.path.append(str(work.folder))
    with work.sources.installed():
        try:
            computer = Computer(work)
            if work.seconds and (jit := sys.modules.get("somcore.jit")):
                jit.prepare_imported()  # Compiling must not count against a cell's time limit.
        except Exception as error:
            yield describe(error)
            return
        yield None
        while True:
            datasets, places, budget = receive()
            computer.datasets |= {key: pickle.loads(data) for key, data in datasets.items()}
            yield [tuple(outcome) for outcome in computer.compute(places, budget)]


def _follow(parent: int) -> None:
    """Never outlive the supervisor, even if it is killed in the middle of a long cell."""
    with suppress(psutil.Error):
        supervisor = psutil.Process(parent)
        while supervisor.is_running() and supervisor.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    _leave()


def _leave() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    shutil.rmtree(os.environ["SOMSWEEP_SCRATCH"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
