"""Schedulers that cannot be run here, as scripts that print what their manuals describe."""

import os
import socket
import time
from contextlib import closing

import pytest

import somsweep
from somsweep.engine.janitor import Janitor
from somsweep.engine.job_profile import JobProfile
from somsweep.engine.job_systems import SYSTEMS, CommandFailed, JobId, Listed
from somsweep.engine.jobs import Fleet
from support.sweeping import write

PBS_LISTING = """\
Job Id: 7.server.example.org
    job_state = Q
    comment = Can Never Run: Insufficient amount of resource: ncpus (R: 8 A: 4
\t T: 4)

Job Id: 8.server.example.org
    job_state = R
    comment = Job run at Mon

Job Id: 9.server.example.org
    job_state = C
"""


@pytest.fixture
def mock(here, monkeypatch):
    """Puts a command on the PATH. It notes its arguments in NAME.called."""
    monkeypatch.setenv("PATH", f"{here}:{os.environ['PATH']}")

    def command(name, prints="", complains="", status=0):
        (here / f"{name}.out").write_text(prints)
        (here / f"{name}.err").write_text(complains)
        body = 'echo "$@" >>"$0.called"; cat "$0.out"; cat "$0.err" >&2'
        write(name, f"#!/bin/sh\n{body}; exit {status}").chmod(0o755)
        return here / f"{name}.called"

    return command


def system(scheduler):
    return SYSTEMS[scheduler](
        JobProfile(scheduler=scheduler, cores=8, memory="16G", walltime="01:00:00")
    )


def test_a_slurm_job_on_another_cluster_is_listed_and_cancelled_there(mock):
    slurm = system("slurm")
    mock("sbatch", "sbatch: 3 hours of your budget are left\n41;gpu\n")
    job = slurm.submit("script")
    listing = mock("squeue", "CLUSTER: gpu\n41|PENDING|short|Priority\n")
    assert slurm.unfinished([job]) == {job: Listed("Priority")}
    cancelling = mock("scancel")
    slurm.cancel([job])
    assert "--clusters=gpu" in listing.read_text()
    assert cancelling.read_text() == "--clusters=gpu 41\n"


@pytest.mark.parametrize(
    ("partitions", "reason", "hopeless"),
    [
        ("short", "QOSMaxWallDurationPerJobLimit", True),
        ("short", "QOSMaxJobsPerUserLimit", False),
        ("short", "ReqNodeNotAvail, Reserved for maintenance", False),
        ("short,long", "PartitionTimeLimit", False),
    ],
)
def test_only_a_limit_on_one_job_is_permanent(mock, partitions, reason, hopeless):
    mock("squeue", f"5|PENDING|{partitions}|{reason}\n")
    assert system("slurm").unfinished([JobId("5")]) == {JobId("5"): Listed(reason, hopeless)}


def test_a_scheduler_that_is_down_is_not_taken_for_an_empty_queue(mock):
    mock("squeue", complains="slurm_load_jobs error: Unable to contact slurm controller", status=1)
    with pytest.raises(CommandFailed, match="Unable to contact"):
        system("slurm").unfinished([JobId("5")])
    mock("squeue", complains="slurm_load_jobs error: Invalid job id specified", status=1)
    assert system("slurm").unfinished([JobId("5")]) == {}


def test_pbs(mock):
    pbs = system("pbs")
    mock("qsub", "7.server\n")
    jobs = [pbs.submit("script"), *(JobId(f"{number}.server") for number in (8, 9, 10))]
    mock("qstat", PBS_LISTING, "qstat: Unknown Job Id 10.server", 153)
    listed = pbs.unfinished(jobs)
    assert list(listed) == jobs[:2] and listed[jobs[1]] == Listed()
    assert listed[jobs[0]].hopeless and listed[jobs[0]].reason.endswith("(R: 8 A: 4 T: 4)")


def test_lsf(mock):
    lsf = system("lsf")
    mock("bsub", complains="RUNLIMIT: Cannot exceed queue's hard limit(s).", status=255)
    with pytest.raises(CommandFailed, match="Cannot exceed queue's hard limit"):
        lsf.submit("script")
    mock("bsub", "Using 8 slots.\nJob <3> is submitted to queue <normal>.\n")
    jobs = [lsf.submit("script"), JobId("4"), JobId("5"), JobId("6")]
    mock(
        "bjobs", "3 PEND Job slot limit reached;\n4 RUN -\n5 EXIT -\n", "Job <6> is not found", 255
    )
    assert lsf.unfinished(jobs) == {jobs[0]: Listed("Job slot limit reached"), jobs[1]: Listed()}


def test_a_port_that_is_taken_stops_the_run_before_any_job(mock):
    submitting = mock("sbatch", "5\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        profile = f"""
            scheduler = "slurm"
            cores = 1
            memory = "1G"
            walltime = "01:00:00"
            host = "127.0.0.1"
            port = {taken.getsockname()[1]}
        """
        with pytest.raises(somsweep.Stopped, match="already in use"):
            somsweep.run(
                {"axes": {"algorithm": lambda: 1}}, "out", cluster=write("p.toml", profile)
            )
    assert not submitting.exists()


def test_a_queued_job_outlasts_a_dip_in_the_estimate_but_not_a_lasting_one(mock, here, monkeypatch):
    mock("sbatch", "5\n")
    mock("squeue", "5|PENDING|short|Priority\n")
    cancelling, now = mock("scancel"), time.monotonic()
    with closing(Janitor(here, dict(os.environ))) as janitor:
        fleet = Fleet(system("slurm"), "tls://driver:1", here / "keys", here, janitor)
        fleet.adjust(3, {})
        assert "3 waiting" in fleet.adjust(1, {}) and not cancelling.exists()
        with monkeypatch.context() as later:
            later.setattr("time.monotonic", lambda: now + 60)
            assert "1 waiting" in fleet.adjust(1, {}) and cancelling.exists()
