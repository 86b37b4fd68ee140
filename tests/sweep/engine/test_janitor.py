import os
import signal
import subprocess
import sys
from pathlib import Path

from somsweep.engine.janitor import scratch_folder
from support.sweeping import until

OWNER = """
from somsweep.engine.janitor import scratch_folder
with scratch_folder() as folder:
    (folder / "patients.fa").write_text(">a\\nACGT")
    print(folder, flush=True)
    input()
"""


def test_a_scratch_folder_is_private_and_goes_with_its_block():
    with scratch_folder() as folder:
        (folder / "copy").touch()
        assert folder.stat().st_mode & 0o077 == 0
    assert not folder.exists()


def test_a_scratch_folder_goes_when_its_owners_process_group_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], start_new_session=True, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        assert (folder / "patients.fa").exists()
        os.killpg(owner.pid, signal.SIGKILL)
    until(lambda: not folder.exists())
