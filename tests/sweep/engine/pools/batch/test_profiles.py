import re
import subprocess
from pathlib import Path

import dask
import pytest

from support.sweeping import write

DEPLOY = Path(__file__).parents[5] / "deploy"
PROFILE = 'scheduler = "slurm"\ncores = 2\nmemory = "4GB"\nwalltime = "01:00:00"\n'


@pytest.fixture
def dry_run(here, cli):
    write("mine.py", "def f(): return 1")
    write("spec.toml", '[axes]\nalgorithm = "mine:f"')
    return lambda text: cli(
        "run", "spec.toml", "-o", "out", "--dry-run", "--cluster", write("profile.toml", text)
    )


@pytest.mark.parametrize(
    ("scheduler", "lines"),
    [
        (
            "slurm",
            [
                "-p short",
                "-A my-project",
                "--cpus-per-task=8",
                "--mem=16G",
                "--gres=gpu:2",
                "-t 02:00:00",
            ],
        ),
        (
            "pbs",
            [
                "-q workq",
                "-A my-project",
                "-l select=1:ncpus=8:mem=16GB:ngpus=2",
                "-l walltime=02:00:00",
            ],
        ),
        ("sge", ["-q all.q", "-P my-project", "-pe smp 8", "-l gpu=2", "-l h_rt=02:00:00"]),
        ("lsf", ["-q normal", '-P "my-project"', "-n 8", '-gpu "num=2"', "-W 120"]),
    ],
)
def test_each_profile_with_every_line_in_use_gives_a_sound_script(dry_run, scheduler, lines):
    text = (DEPLOY / f"{scheduler}.toml").read_text()
    uncommented = [
        line.removeprefix("# ") if " = " in line else line for line in text.splitlines()[2:]
    ]
    script = dry_run("\n".join(uncommented)).stdout.partition("this script:\n\n")[2]
    directives = [line.partition(" ")[2] for line in script.splitlines() if line.startswith("#")]
    assert set(lines) <= set(directives)
    assert script.index("module load") < script.index("--interface ib0")
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert not Path("out").exists()


def test_paths_stay_text_in_the_script(dry_run, here):
    folder = here / "a b; touch injected; $(touch injected)"
    (folder / "RUN").mkdir(parents=True)
    script = dry_run(f"{PROFILE}shared_folder = '{folder}'\npython = 'echo'").stdout
    subprocess.run(["bash"], input=script.partition("this script:\n\n")[2], text=True, check=True)
    assert f"--keys {folder}/RUN/keys.pem" in (folder / "RUN/job-1.log").read_text()
    assert not (here / "injected").exists()


@pytest.mark.parametrize(
    ("change", "present", "absent"),
    [
        ('memory = "16G"', "--mem=16G", "15G"),
        ('memory = "1.5 GiB"', "--mem=1536M", "--mem=2G"),
        ('memory = "4G"\ndirectives = ["--mem-per-cpu=2G"]', "--mem-per-cpu=2G", "--mem="),
        ('memory = "4G"\npython = "apptainer exec x.sif python"', "\napptainer exec x.sif", "'app"),
        ('memory = "4G"\nworker_port = "9000-9000"', "--port 9000 ", "9000:"),
        ('memory = "4G"\npython = "a $(b)"', "\na '$(b)' -P", "a $(b)"),
    ],
)
def test_the_script_says_what_the_profile_means(dry_run, change, present, absent):
    script = dry_run(PROFILE.replace('memory = "4GB"\n', "") + change).stdout
    assert present in script and absent not in script


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROFILE + 'queue = "a\\nrm -r x"', "one word"),
        (PROFILE + "port = 70000", "up to 65535"),
        (PROFILE + 'python = "it\'s"', "no closing quotation"),
        (PROFILE + "partition = 1", "unknown key 'partition'"),
        (PROFILE.replace("01:00:00", "1:30"), "hours:minutes:seconds"),
        (PROFILE.replace('"4GB"', "4"), "give a unit"),
        (PROFILE.replace("slurm", "condor"), "'slurm', 'pbs', 'sge' or 'lsf'"),
    ],
)
def test_a_bad_profile_names_its_fault(dry_run, text, message):
    result = dry_run(text)
    assert result.exit_code == 2 and "profile.toml: " in result.stderr and message in result.stderr


@pytest.mark.parametrize("scheduler", ["slurm", "pbs", "sge", "lsf"])
def test_a_users_jobqueue_yaml_never_alters_the_job(dry_run, scheduler):
    profile = PROFILE.replace("slurm", scheduler)
    script = dry_run(profile).stdout.partition("this script:")[2]
    mine = {
        "job-cpu": 1,
        "ncpus": 1,
        "queue": "q",
        "account": "a",
        "project": "p",
        "interface": "i",
    }
    mine |= {"log-directory": "logs", "job-directives-skip": ["-"], "local-directory": "/mine"}
    with dask.config.set({f"jobqueue.{scheduler}.{key}": value for key, value in mine.items()}):
        assert script and dry_run(profile).stdout.endswith(script)
        assert dask.config.get(f"jobqueue.{scheduler}.queue") == "q"
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("scheduler", "directive", "ours"),
    [
        ("pbs", "-l place=pack", ["-l select=1:ncpus=2:mem=4GB:ngpus=1"]),
        ("pbs", "-l select=1:ncpus=2:mem=9GB", []),
        ("pbs", "-l ncpus=2", ["-l mem=4GB", "-l ngpus=1"]),
        ("pbs", "-q long -lsoftware=x,mem=9GB", ["-l ncpus=2", "-l ngpus=1"]),
        ("pbs", "-l nodes=1:ppn=2:gpus=1", ["-l mem=4GB"]),
        ("slurm", "--gres=gpu:a100:1", ["--mem=4G"]),
        ("slurm", "--gres=scratch:9", ["--mem=4G", "--gpus-per-node=1"]),
        ("slurm", "--partition=gpu", ["--mem=4G", "--gres=gpu:1"]),
        ("sge", "-l gpu_card=1", ["-l mem_free=2G"]),
        ("lsf", '-gpu "num=1:mode=shared"', []),
    ],
)
def test_a_directive_replaces_what_it_asks_for(dry_run, scheduler, directive, ours):
    profile = f"{PROFILE.replace('slurm', scheduler)}gpus = 1\ndirectives = ['{directive}']"
    lines = re.findall(r"(?m)^#\S+ (.*)", dry_run(profile).stdout)
    lines.remove(directive)
    assert [line for line in lines if re.search("ncpus|mem|gpu", line)] == ours


@pytest.mark.parametrize(("unit", "limit"), [("GB", 4), ('"MB"', 4096), (" 'g' # big", 4)])
def test_lsfs_unit_of_memory(dry_run, here, monkeypatch, unit, limit):
    monkeypatch.setenv("LSF_ENVDIR", str(here))
    write("lsf.conf", f"LSF_UNIT_FOR_LIMITS=KB\nLSF_UNIT_FOR_LIMITS={unit}\n#LSF_UNIT_FOR_LIMITS=T")
    assert f"#BSUB -M {limit}\n" in dry_run(PROFILE.replace("slurm", "lsf")).stdout


def test_more_gpus_for_a_cell_than_for_a_job_are_refused(dry_run):
    write("spec.toml", '[axes]\nalgorithm = "mine:f"\n[limits]\ngpus = 0.5')
    assert "asks for 0.5 gpus a cell, but the profile's jobs have 0" in dry_run(PROFILE).stderr
