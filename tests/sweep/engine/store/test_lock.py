"""The folder's lock, with `flock` mocked to behave as it does on clusters' file systems."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from somsweep import InputError, Stopped
from somsweep.engine import lock
from somsweep.engine.lock import claim, running

HOLDER = """
import fcntl, pathlib, socket, sys
from somsweep.engine import lock
fcntl.flock, lock._RENEWAL_SECONDS = (lambda *_: None), 0.02
if sys.argv[2] == "elsewhere":
    socket.gethostname = lambda: "node7"
with lock.claim(pathlib.Path(sys.argv[1])) as held:
    print(flush=True)
    input()
    held.check()
"""


@pytest.fixture(params=[524, 37, 38, None], ids=["unsupported", "nfs", "noflock", "localflock"])
def any_flock(request, monkeypatch):
    def flock(*_):
        if request.param:
            raise OSError(request.param, "no locks here")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(lock, "_RENEWAL_SECONDS", 0.02)


@pytest.fixture
def holder(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_RENEWAL_SECONDS", 0.02)
    with ExitStack() as stack:

        def start(where):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path, where], **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stdout.readline()
            return process

        yield start


def test_of_many_that_start_together_one_at_a_time_has_the_folder(any_flock, tmp_path):
    inside, company = set(), []

    def contend(number):
        with suppress(InputError), claim(tmp_path):
            inside.add(number)
            time.sleep(0.1)
            company.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(contend, range(8)))
    assert set(company) == {1}
    assert running(tmp_path) is None


def test_a_run_on_another_node_is_seen_and_waited_out_once_killed(
    holder, tmp_path, monkeypatch, caplog
):
    process = holder("elsewhere")
    assert running(tmp_path)["host"] == "node7"
    with pytest.raises(InputError, match=f"process {process.pid} on node7"), claim(tmp_path):
        pass
    process.kill()
    process.wait()
    monkeypatch.setattr(lock, "_RENEWAL_SECONDS", 1e-9)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.2)
    next(tmp_path.glob(".somsweep-run-*")).touch()
    with claim(tmp_path):
        assert "to be sure that it has ended" in caplog.text


def test_a_killed_run_on_this_node_is_not_waited_for(holder, tmp_path, caplog):
    process = holder("here")
    process.kill()
    process.wait()
    assert running(tmp_path) is None
    with claim(tmp_path):
        assert running(tmp_path)["pid"] == os.getpid()
    assert not caplog.text and not list(tmp_path.glob(".somsweep-run-*"))


def test_a_suspended_run_that_lost_the_folder_writes_no_more(holder, tmp_path, monkeypatch):
    process = holder("elsewhere")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.1)
    with claim(tmp_path) as held:
        process.send_signal(signal.SIGCONT)
        assert b"no longer holds" in process.communicate(b"\n")[1]
        held.check()
    with pytest.raises(Stopped):
        held.check()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_user_who_can_only_read_sees_the_run(here):
    here.chmod(0o755)
    with claim(folder := here.relative_to(here)):
        assert running(folder)
        os.seteuid(65534)
        try:
            assert running(folder)["pid"] == os.getpid()
        finally:
            os.seteuid(0)
