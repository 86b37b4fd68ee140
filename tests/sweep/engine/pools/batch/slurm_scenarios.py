"""Sweeps through a real SLURM. `test_real_schedulers` runs them in deploy/with-slurm."""

import os
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

import somsweep
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.sequences import write_fasta
from support.listening import assert_private
from support.sweeping import SOMSWEEP, assert_same_values, some_done, stored, until, write

PROFILE = """
    scheduler = "slurm"
    host = "127.0.0.1"
    cores = 1
    memory = "2GB"
    shared_folder = "shared folder"
"""
# READ, slowed down by a module that only the driver can see, so that jobs last to their walltime.
PACED = """
    import time
    import somsweep
    from somsweep.methods.motifs.read import read

    @somsweep.method("motifs")
    def paced(dataset, *, k, seed):
        time.sleep(0.5)
        return read(dataset, k=k, seed=seed, map_size="6x6")
"""
NAP = "import time\ndef nap(*, length):\n    time.sleep(length)\n    return length"


def start(walltime="00:10:00", more="", most=2, **environment):
    write("slurm.toml", f'{PROFILE}    max_jobs = {most}\n    walltime = "{walltime}"\n    {more}')
    command = [*SOMSWEEP, "run", "spec.toml", "-o", "out", "--cluster", "slurm.toml"]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def jobs(*options):
    listing = subprocess.run(
        ["squeue", "-ah", "-o", "%i", *options], capture_output=True, text=True
    )
    return listing.stdout.split()


def naps(*seconds):
    write("naps.py", NAP)
    write("spec.toml", f'[axes]\nalgorithm = "naps:nap"\nlength = {list(seconds)}')


@pytest.fixture(autouse=True)
def nothing_is_left(here):
    yield
    for driver in psutil.Process().children():
        driver.kill()
    until(lambda: not jobs() and not list(here.glob("shared folder/*")))


def test_read_outlives_a_cancelled_job_and_a_walltime(monkeypatch):
    # With 150, SLURM itself kills jobs, at a limit that their workers know nothing of.
    seeds = int(os.environ.get("SOMSWEEP_TEST_SLURM_SEEDS", "22"))
    plant(markov_sequences(12, 100), {"a": random_matrix(10)}).write(Path("a.fa"), Path("a.bed"))
    write("paced.py", PACED)
    write(
        "spec.toml",
        '[datasets.a]\nsequences = "a.fa"\nsites = "a.bed"\n'
        f'[axes]\nalgorithm = "paced:paced"\nk = [8, 9, 10]\nseed = {{ count = {seeds} }}',
    )
    with monkeypatch.context() as hurried:  # First, so that no short job has to compile.
        hurried.setattr("time.sleep", lambda seconds: None)
        somsweep.run("spec.toml", "local", workers=0)
    driver = start("00:00:18") if seeds < 150 else start(more='directives = ["--time=1"]')
    until(some_done)
    (keys,) = Path("shared folder").glob("*/keys.pem")
    assert keys.stat().st_mode & 0o077 == keys.parent.stat().st_mode & 0o077 == 0
    subprocess.run(["scancel", cancelled := jobs("-t", "running")[0]], check=True)
    messages = driver.communicate()[1]
    assert driver.returncode == 0, messages
    assert "waiting in the queue" in messages

    history = subprocess.run(
        ["scontrol", "-o", "show", "job"], capture_output=True, text=True
    ).stdout
    assert history.count("JobName=somsweep") >= 4, "the cancelled and the retired are replaced"
    assert any(f"JobId={cancelled} " in job and "CANCELLED" in job for job in history.splitlines())
    assert seeds < 150 or "JobState=TIMEOUT" in history
    assert_same_values(stored("out"), stored("local"))


def test_cluster_trains_every_map_in_jobs(three_families):
    write_fasta(Path("in.fa"), enumerate(three_families[1]))
    write("slurm.toml", f'{PROFILE}    max_jobs = 1\n    walltime = "00:10:00"')
    here = somsweep.cluster("in.fa", "here", seeds=1, workers=0)
    before = len(jobs("--states=all"))
    assert somsweep.cluster("in.fa", "sent", seeds=1, cluster="slurm.toml").equals(here)
    assert len(jobs("--states=all")) == before + 2, "one for the sweep, one for the saved map"


def test_only_key_holders_get_in_and_a_killed_driver_leaves_nothing():
    naps(*(2 + n / 1000 for n in range(100)))
    # None of these may hide the job from the driver while it sets up, or from the janitor.
    site = {"SQUEUE_STATES": "F", "SQUEUE_PARTITION": "debug", "SCANCEL_NAME": "another"}
    site |= {"SBATCH_PARTITION": "nowhere", "SBATCH_WAIT": "1", "SBATCH_MEM_PER_NODE": "1T"}
    more = f"""queue = "hidden"
    directives = ["--job-name=mine", "--mem-per-cpu=1G"]
    python = "env A=1 python"
    setup = ["sleep 2", "PATH={Path(SOMSWEEP[0]).parent}:$PATH"]
    port = "8786-8787"
    worker_port = 9000"""
    with socket.create_server(("127.0.0.1", 8786)):
        driver = start(more=more, most=1, **site)
        until(lambda: some_done() or driver.poll() is not None)
    listening = {c.laddr.port for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN}
    assert {8787, 9000} <= listening
    # Nothing else in this namespace listens but SLURM.
    owners = {connection.pid for connection in psutil.net_connections() if connection.pid}
    assert_private([pid for pid in owners if "somsweep" in str(psutil.Process(pid).cmdline())])
    driver.kill()
    assert "ended before" not in driver.communicate()[1]


def test_a_job_over_its_partitions_limit_stops_the_run():
    naps(0)
    driver = start("01:00:00", more='queue = "hidden"')
    assert "will never start job" in (messages := driver.communicate()[1])
    assert driver.returncode == 1 and "PartitionTimeLimit" in messages


def test_a_cell_longer_than_the_walltime_fails_once():
    naps(0, 600)
    messages = start("00:00:15").communicate()[1]
    assert messages.count("longer than a job's walltime") == 1
    assert stored("out").status.values.tolist() == [[1, 2]]


def test_jobs_that_die_at_start_are_reported_with_their_log():
    naps(0)
    driver = start(more='setup = ["echo no such module", "exit 1"]')
    messages = driver.communicate()[1]
    assert driver.returncode == 1
    assert "no such module" in messages and "3 jobs in a row" in messages


def test_a_refused_job_is_reported_in_slurms_words():
    naps(0)
    assert "invalid partition" in start(more='queue = "nowhere"').communicate()[1].lower()


def test_the_driver_as_a_job_requeues_itself_and_resumes():
    naps(*(1 + n / 1000 for n in range(6)))
    script = Path(__file__).parents[5] / "deploy/driver.sbatch"
    submit = [
        "sbatch",
        "--parsable",
        "--mem=1G",
        script,
        "spec.toml",
        "-o",
        "out",
        "--workers",
        "1",
    ]
    path = f"{Path(SOMSWEEP[0]).parent}:{os.environ['PATH']}"
    job = subprocess.check_output(submit, text=True, env=os.environ | {"PATH": path}).strip()
    until(some_done)
    subprocess.run(["scancel", "--batch", "--signal=USR1", job], check=True)
    until(lambda: job in jobs("-t", "pending"))
    assert somsweep.status("out").pending
    until(lambda: not jobs(), seconds=200)
    assert (stored("out").status == 1).all()
