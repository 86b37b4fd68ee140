"""Sweeps through a real SLURM. `test_real_schedulers` runs them in deploy/with-slurm."""

import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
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
    cores = 1
    memory = "2GB"
"""
ON_THE_HEAD = 'host = "127.0.0.1"\nshared_folder = "shared folder"'
CLUSTER = Path(os.environ["CLUSTER_FOLDER"])
# Each step of the training leaves a checkpoint, and the result depends on every one of them.
STEPS = """
    import json, os, socket, time
    import somsweep

    def train(dataset, *, seed, steps):
        saved = somsweep.checkpoint_folder() / "state.json"
        state = json.loads(saved.read_text()) if saved.exists() else {"path": [seed], "hosts": []}
        host = socket.gethostname()
        while len(state["path"]) < steps:
            time.sleep(0.2 * (host != "head"))
            state["path"].append((31 * state["path"][-1] + len(dataset.file.read_text())) % 1009)
            state["hosts"].append(host)
            saved.with_name(host).write_text(json.dumps(state))
            os.replace(saved.with_name(host), saved)
        return {"path": state["path"], "hosts": " ".join(dict.fromkeys(state["hosts"]))}

    @somsweep.method(needs={"model": train})
    def evaluate(*, model, cutoff):
        return {"above": sum(value > cutoff for value in model["path"])}
"""
LONG = """
    import os, time
    import somsweep

    def saving():
        folder = somsweep.checkpoint_folder()
        for step in range(len(list(folder.iterdir())), 10):
            time.sleep(1)
            (folder / f"{step}.{os.environ['SLURM_JOB_ID']}").touch()
        jobs = {file.suffix for file in folder.iterdir()}
        return {"jobs": len(jobs), "gpu": os.environ["CUDA_VISIBLE_DEVICES"]}

    def endless():
        time.sleep(600)
"""
NAP = "import time\ndef nap(*, length):\n    time.sleep(length)\n    return length"


def start(walltime="00:10:00", more="", most=2, where=ON_THE_HEAD, **environment):
    write("slurm.toml", f'{PROFILE}max_jobs = {most}\nwalltime = "{walltime}"\n{where}\n{more}')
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


def processes_of(node):
    first = psutil.Process(int((CLUSTER / f"{node}.pid").read_text()))
    return [first, *first.children(recursive=True)]


def plug(node, state):
    subprocess.run(["ip", "link", "set", node, state], check=True)


def is_training(node):
    with suppress(OSError):
        return any(
            f'"{node}"]' in saved.read_text() for saved in CLUSTER.glob("shared/**/state.json")
        )


@contextmanager
def slowed(node):
    """It gets a thin cable, and stands still half of the time."""
    subprocess.run(
        f"tc qdisc add dev {node} root tbf rate 1mbit burst 32k latency 1s".split(), check=True
    )

    def stutter():
        while not over.wait(0.3):
            processes = processes_of(node)
            for action in (psutil.Process.suspend, psutil.Process.resume):
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        action(process)
                time.sleep(0.3 * (action is psutil.Process.suspend))

    over = threading.Event()
    with ThreadPoolExecutor() as threads:
        stuttering = threads.submit(stutter)
        try:
            yield
        finally:
            over.set()
    stuttering.result()


def test_one_node_dies_one_is_cut_off_and_one_is_slow():
    # The full trial keeps Dask's own patience of 30 s: SOMSWEEP_TEST_OUTAGE=60.
    outage = int(os.environ.get("SOMSWEEP_TEST_OUTAGE", "6"))
    hurry = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"} if outage < 30 else {}
    plant(markov_sequences(12, 100), {"a": random_matrix(10)}).write(Path("a.fa"), Path("a.bed"))
    write("steps.py", STEPS)
    write(
        "spec.toml",
        f"""
        [datasets.a]
        sequences = "a.fa"
        sites = "a.bed"
        file = "a.bed"
        [axes]
        algorithm = ["read", "steps:evaluate"]
        k = [8, 10]
        cutoff = [100, 500]
        seed = {{ count = {max(8, outage // 3)} }}
        [settings]
        map_size = "6x6"
        steps = {max(12, outage // 2)}
        """,
    )
    somsweep.run("spec.toml", "local", workers=0)  # First, so that no job has to compile.
    seeing = ["srun", "-p", "nodes", "-N3", "test", "!", "-e", Path("a.fa").absolute()]
    subprocess.run(seeing, check=True, cwd="/")
    driver = start(most=3, where=f'queue = "nodes"\nshared_folder = "{CLUSTER}/shared"', **hurry)
    with slowed("node3"):
        until(lambda: is_training("node1") or driver.poll() is not None)
        assert driver.poll() is None, driver.stderr.read()
        (keys,) = CLUSTER.glob("shared/*/keys.pem")
        assert keys.stat().st_mode & 0o077 == keys.parent.stat().st_mode & 0o077 == 0
        plug("node1", "down")  # As in a power cut, it closes no connection.
        processes_of("node1")[0].kill()
        until(lambda: is_training("node2"))
        plug("node2", "down")
        time.sleep(outage)
        plug("node2", "up")
        messages = driver.communicate()[1]
    subprocess.run(["scontrol", "update", "node=node1", "state=down", "reason=dead"], check=True)
    assert driver.returncode == 0 and "Traceback" not in messages, messages
    cube, local = stored("out"), stored("local")
    assert_same_values(cube.drop_vars("hosts"), local.drop_vars("hosts"))
    assert any(hosts.startswith("node1 node") for hosts in cube.hosts.values.flat), "it resumed"
    assert not list(CLUSTER.glob("shared/**/state.json"))


def test_cluster_trains_every_map_in_jobs(three_families):
    write_fasta(Path("in.fa"), enumerate(three_families[1]))
    write("slurm.toml", f'{PROFILE}max_jobs = 1\nwalltime = "00:10:00"\n{ON_THE_HEAD}')
    here = somsweep.cluster("in.fa", "here", seeds=1, workers=0)
    before = len(jobs("--states=all"))
    assert somsweep.cluster("in.fa", "sent", seeds=1, cluster="slurm.toml").equals(here)
    assert len(jobs("--states=all")) >= before + 2, "the sweep and the saved map each take a job"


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


def test_a_cell_longer_than_the_walltime_fails_once_unless_it_keeps_checkpoints():
    write("long.py", LONG)
    write("spec.toml", '[axes]\nalgorithm = ["long:saving", "long:endless"]\n[limits]\ngpus = 1')
    messages = start("00:00:15", more="gpus = 1").communicate()[1]
    assert messages.count("longer than a job's walltime") == 1, messages
    cube = stored("out")
    assert cube.status.values.tolist() == [1, 2]
    assert cube.jobs[0] > 1 and cube.gpu[0].item() in ("0", "1")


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
