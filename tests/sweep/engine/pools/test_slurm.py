import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[4]


@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid() != 0,
    reason="a one-node SLURM needs slurmctld and root",
)
@pytest.mark.timeout(900)
def test_sweeps_through_a_real_slurm():
    scenarios = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n0",
        "-p",
        "no:cacheprovider",
        Path(__file__).with_name("scenarios.py"),
    ]
    done = subprocess.run([ROOT / "deploy/with-slurm", *scenarios], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
