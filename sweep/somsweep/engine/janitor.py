"""A private folder, and batch jobs, that are removed however their owner ends, even by ``kill -9``.

A small companion process does it. It reads a pipe from the owner, which the system closes when the
owner dies. This file is that process's program, so it imports only the standard library.
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path


class Janitor:
    """Makes a folder that only this user can enter, under ``parent`` or the temporary folder.

    `close`, or the death of this process, deletes it and runs the commands that were last given to
    `run_at_end`, in ``environment``.
    """

    def __init__(
        self, parent: Path | None = None, environment: dict[str, str] | None = None
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="somsweep-", dir=parent))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=environment,
            text=True,
            start_new_session=True,  # Out of reach of a signal to the owner's process group.
        )

    def run_at_end(self, commands: list[list[str]]) -> None:
        with suppress(OSError, ValueError):
            print(json.dumps(commands), file=self._process.stdin, flush=True)

    def close(self) -> None:
        # An empty line, since a process forked from this one may hold the pipe open.
        with suppress(subprocess.TimeoutExpired):  # It will go on cancelling without us.
            self._process.communicate("\n", timeout=10)
        shutil.rmtree(self.folder, ignore_errors=True)  # In case the janitor was killed.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that is deleted even if this process is killed."""
    with closing(Janitor()) as janitor:
        yield janitor.folder


def _serve(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A batch scheduler signals all of a job.
    commands = []
    with suppress(ValueError):  # At the empty line, or where the pipe ends.
        while True:
            commands = json.loads(sys.stdin.readline())
    # Keys go first: a cancel command hangs while the batch scheduler is down.
    shutil.rmtree(folder, ignore_errors=True)
    for command in commands:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, capture_output=True, check=False, timeout=120)
    shutil.rmtree(folder, ignore_errors=True)  # A job may have been opening its log.


if __name__ == "__main__":
    _serve(sys.argv[1])
