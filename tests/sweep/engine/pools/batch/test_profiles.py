import subprocess
from pathlib import Path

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
        ("slurm", ["-p short", "-A my-project", "--cpus-per-task=8", "--mem=16G", "-t 02:00:00"]),
        (
            "pbs",
            ["-q workq", "-A my-project", "-l select=1:ncpus=8:mem=16GB", "-l walltime=02:00:00"],
        ),
        ("sge", ["-q all.q", "-P my-project", "-pe smp 8", "-l h_rt=02:00:00"]),
        ("lsf", ["-q normal", '-P "my-project"', "-n 8", "-W 120"]),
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
