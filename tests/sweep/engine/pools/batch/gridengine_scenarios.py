"""Sweeps through a real Grid Engine. `test_real_schedulers` runs them in deploy/with-gridengine."""

import re
import subprocess
import threading

import pytest

import somsweep
from support.sweeping import some_done, until, write

PROFILE = """
    scheduler = "sge"
    cores = 2
    memory = "1G"
    max_jobs = 1
    shared_folder = "shared folder"
"""


def nap(*, seed):
    import os
    import time

    time.sleep(0.3)
    return {"job": int(os.environ["JOB_ID"]), "twice": 2 * seed}


def sweep(more):
    axes = {"algorithm": [nap], "seed": {"count": 20}}
    return somsweep.run({"axes": axes}, "out", cluster=write("sge.toml", f"{PROFILE}    {more}"))


def jobs():
    return re.findall(r"(?m)^\s*(\d+) ", subprocess.check_output(["qstat"], text=True))


@pytest.fixture(autouse=True)
def nothing_is_left(here):
    yield
    until(lambda: not jobs() and not list(here.glob("shared folder/*")))


def test_a_sweep_outlives_a_deleted_job():
    threading.Thread(target=lambda: until(some_done) and subprocess.run(["qdel", *jobs()])).start()
    cube = sweep('walltime = "00:10:00"\n    directives = ["-N mine"]')
    assert (cube.twice == 2 * cube.seed).all()
    assert len(set(cube.job.values.flat)) == 2


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('walltime = "02:00:00"', r"never start job \d+: cannot run in queue"),
        ('walltime = "00:10:00"\n    directives = ["-wd /nowhere"]', "can't chdir to /nowhere"),
        ('walltime = "00:10:00"\n    queue = "nowhere"', 'refused the job: .*queue "nowhere"'),
    ],
)
def test_a_job_that_cannot_start_stops_the_run(more, message):
    with pytest.raises(somsweep.Stopped, match=message):
        sweep(more)
