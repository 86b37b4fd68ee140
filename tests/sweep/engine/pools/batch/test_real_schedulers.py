import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[5] / "deploy"


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("name", "daemon"), [("slurm", "slurmctld"), ("gridengine", "sge_qmaster")]
)
def test_sweeps_through_a_real_scheduler(name, daemon):
    if not shutil.which(daemon) or os.geteuid() != 0:
        pytest.skip(f"a one-node cluster needs {daemon} and root")
    scenarios = Path(__file__).with_name(f"{name}_scenarios.py")
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", scenarios]
    done = subprocess.run([DEPLOY / f"with-{name}", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
