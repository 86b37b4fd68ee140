"""Each kind of batch scheduler: what its job script needs, and how its jobs are followed by id.

dask-jobqueue writes the scripts. It cannot list jobs, and it drops LSF's error messages and the
cluster in SLURM's ids, so the commands are run from here.
"""

import getpass
import math
import os
import re
import shlex
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import dask
from dask_jobqueue.lsf import LSFJob
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob

from somsweep.engine.job_profile import JobProfile

_COMMAND_SECONDS = 120
_MIB = 2**20
# What the schedulers say of a job that they have forgotten.
_ALREADY_GONE = (
    "Invalid job id|Unknown Job Id|Job has finished|does not exist|is not found|already finished"
    "|No matching job|already completing"
)


class CommandFailed(Exception):
    """A scheduler's command failed. The message is what it printed."""


class JobId(NamedTuple):
    number: str
    options: tuple[str, ...] = ()  # What a command needs to find it, in SLURM's federations.


class Listed(NamedTuple):
    """A job that has not ended."""

    reason: str = ""  # Why it waits, in the scheduler's words.
    hopeless: bool = False  # Whether it would wait for ever.


class BatchSystem:
    job_class: ClassVar[Any]
    submit_options: ClassVar[tuple[str, ...]] = ()
    id_pattern: ClassVar[str]

    def __init__(self, profile: JobProfile) -> None:
        self.profile = profile
        self.environment = dict(os.environ)

    def job_script(self, name: str, address: str, keys: Path, log: Path) -> str:
        """The script of a job that runs one worker. Nothing but the profile decides it."""
        profile = self.profile
        arguments = ["--keys", keys, "--version", version("somsweep")]
        if ports := profile.worker_port:
            arguments += ["--port", f"{ports[0]}:{ports[-1]}" if ports[1:] else ports[0]]
        minutes, seconds = divmod(profile.walltime, 60)
        own = self._job_options()
        quiet = ["-o /dev/null", "-e /dev/null"]  # The script keeps its own log.
        options = {
            "scheduler": address,
            "name": name,
            "job_name": "somsweep",
            "queue": profile.queue,
            "cores": profile.cores,
            "processes": 1,
            "memory": str(profile.memory),
            "walltime": f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}",
            "interface": profile.interface,
            "python": f"{profile.python} -P",
            "worker_command": "somsweep.engine.job_worker",
            "worker_extra_args": [
                *(shlex.quote(str(argument)) for argument in arguments),
                f'--until "$((job_start + {int(profile.working_seconds)}))"',
            ],
            "job_extra_directives": [*own.pop("directives"), *quiet, *profile.directives],
            "job_script_prologue": [
                "job_start=$(date +%s)",
                f"exec >{shlex.quote(str(log))} 2>&1",
                *profile.setup,
            ],
            "shebang": "#!/bin/bash -l" if profile.setup else "#!/bin/bash",
        }
        # dask-jobqueue would fill every gap from the user's jobqueue.yaml.
        with dask.config.set(jobqueue=dask.config.merge(*dask.config.defaults)["jobqueue"]):
            return self.job_class(**options | own).job_script()

    def _job_options(self) -> dict[str, Any]:
        """Further keywords for ``job_class``, and under "directives" the lines it cannot write."""
        raise NotImplementedError

    def submit(self, script: str) -> JobId:
        printed = self._run([self.job_class.submit_command, *self.submit_options], script)
        if not (match := re.search(self.id_pattern, printed, re.MULTILINE)):
            raise CommandFailed(_one_line(printed) or "it printed no job id")
        return JobId(match[1], tuple(f"--clusters={name}" for name in match.groups()[1:] if name))

    def unfinished(self, jobs: Collection[JobId]) -> dict[JobId, Listed]:
        return {
            JobId(number, options): listed
            for options, numbers in _by_options(jobs).items()
            for number, listed in self._list(numbers, options).items()
        }

    def cancel(self, jobs: Collection[JobId]) -> None:
        for command in self.cancel_commands(jobs):
            self._run(command, harmless=_ALREADY_GONE)

    def cancel_commands(self, jobs: Collection[JobId]) -> list[list[str]]:
        groups = _by_options(jobs).items()
        return [[self.job_class.cancel_command, *options, *numbers] for options, numbers in groups]

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
        """Those of these jobs that have not ended."""
        raise NotImplementedError

    def _has_directive(self, pattern: str) -> bool:
        return any(re.search(rf"(^|\s){pattern}", line) for line in self.profile.directives)

    def _run(self, command: list[str], script: str = "", harmless: str | None = None) -> str:
        """What a command prints. A failure whose message matches ``harmless`` is none."""
        try:
            done = subprocess.run(
                command,
                input=script,
                capture_output=True,
                text=True,
                errors="replace",
                env=self.environment,
                timeout=_COMMAND_SECONDS,
                process_group=0,  # Ctrl-C must not cut a submission short of its id.
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CommandFailed(str(error)) from None
        if done.returncode and not (harmless and re.search(harmless, done.stderr + done.stdout)):
            message = _one_line(done.stderr + done.stdout)
            raise CommandFailed(message or f"{command[0]} exited with status {done.returncode}")
        return done.stdout


class Slurm(BatchSystem):
    job_class = SLURMJob
    submit_options = ("--parsable",)
    id_pattern = r"^(\d+)(?:;(\S+))?\s*$"

    # From "Job reason codes" and "Job state codes" in SLURM's squeue(1).
    _HOPELESS = re.compile(
        r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|DependencyNeverSatisfied"
        r"|MaxMemPerLimit|(Account|QOS)NotAllowed|(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
    )
    _ENDED = re.compile(
        "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
    )

    def __init__(self, profile: JobProfile) -> None:
        super().__init__(profile)
        # SLURM's variables outrank a script's directives, and filter what is listed or cancelled.
        # Those that only supply a site's defaults stay.
        overruled = ["SQUEUE_", "SCANCEL_", "SBATCH_TIMELIMIT", "SBATCH_MEM_PER_", "SBATCH_ARRAY"]
        overruled += ["SBATCH_WAIT"]
        if profile.queue or self._has_directive("(-p|--partition)"):
            overruled.append("SBATCH_PARTITION")
        if profile.account or self._has_directive("(-A|--account)"):
            overruled.append("SBATCH_ACCOUNT")
        if profile.gpus:
            overruled += ["SBATCH_GRES", "SBATCH_GPUS"]
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith((*overruled,))
        }

    def _job_options(self) -> dict[str, Any]:
        asks = self.profile.gpus and not self._has_directive(r"(-G|--gpus|--gres[= ]\S*gpu)")
        # A second --gres would replace the first.
        option = "--gpus-per-node=" if self._has_directive("--gres[= ]") else "--gres=gpu:"
        return {
            "account": self.profile.account,
            "job_mem": _binary_size(self.profile.memory),
            "job_directives_skip": ["--mem="] * self._has_directive(r"--mem(-per-\w+)?[= ]"),
            "directives": [f"{option}{self.profile.gpus}"] if asks else [],
        }

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
        command = ["squeue", *options, "--noheader", "--all", "--states=all"]
        command += [f"--jobs={','.join(numbers)}", "--format=%i|%T|%P|%r"]
        listed = {}
        rows = re.findall(r"(?m)^(\d+)\|(\w+)\|(.*?)\|(.*)", self._run(command, "", _ALREADY_GONE))
        for number, state, partitions, reason in rows:
            if state == "PENDING" and reason != "None":
                # With several partitions, the reason is that of only one of them.
                hopeless = bool(self._HOPELESS.fullmatch(reason)) and "," not in partitions
                listed[number] = Listed(reason, hopeless)
            elif not self._ENDED.fullmatch(state):
                listed[number] = Listed()
        return listed


class Pbs(BatchSystem):
    job_class = PBSJob
    id_pattern = r"^(\d+\S*)\s*$"

    # OpenPBS refuses ``select`` beside a request for any of these, which is the older style.
    _OF_A_NODE = frozenset({"nodes", "ncpus", "ngpus", "mem", "vmem", "host", "arch"})

    def _job_options(self) -> dict[str, Any]:
        account, requests = self.profile.account, [f"-l {each}" for each in self._requests()]
        return {"account": account, "job_directives_skip": ["select="], "directives": requests}

    def _requests(self) -> list[str]:
        """For the cores, memory and GPUs that the profile's directives do not ask for."""
        profile, memory = self.profile, f"{_binary_size(self.profile.memory)}B"
        sizes = {"ncpus": profile.cores, "mem": memory, "ngpus": profile.gpus}
        wanted = {name: f"{name}={size}" for name, size in sizes.items() if size}
        lists = re.findall(r"(?:^|\s)-l\s*(\S+)", " ".join(profile.directives))
        given = set(re.findall(r"(\w+)=", ",".join(lists)))
        if "select" in given:
            return []
        if not given & self._OF_A_NODE:
            return [f"select=1:{':'.join(wanted.values())}"]
        if "nodes" in given:  # It counts the cores and the GPUs too.
            given |= {"ncpus", "ngpus"}
        return [request for name, request in wanted.items() if name not in given]

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
        printed = self._run(["qstat", "-f", *numbers], harmless=_ALREADY_GONE).replace("\n\t", "")
        # A listing may name the server in another way than the submission did.
        submitted = {number.partition(".")[0]: number for number in numbers}
        listed = {}
        for number, text in re.findall(r"(?s)Job Id: (\d+)(.*?)(?=Job Id: |\Z)", printed):
            fields = dict(re.findall(r"(?m)^\s+(\w+) = (.*)", text))
            if (state := fields.get("job_state")) not in ("C", "F") and number in submitted:
                reason = fields.get("comment", "") if state in ("Q", "H", "W") else ""
                listed[submitted[number]] = Listed(reason, reason.startswith("Can Never Run"))
        return listed


class GridEngine(BatchSystem):
    job_class = SGEJob
    submit_options = ("-terse",)
    id_pattern = r"^(\d+)\s*$"

    def _job_options(self) -> dict[str, Any]:
        profile, directives = self.profile, ["-S /bin/bash", *self._parallel_environment()]
        if profile.gpus and not self._has_directive(r"-l\s*\S*gpu\w*=\d"):
            directives.append(f"-l gpu={profile.gpus}")
        memory = f"mem_free={_binary_size(profile.memory / profile.cores)}"
        return {"project": profile.account, "resource_spec": memory, "directives": directives}

    def _parallel_environment(self) -> list[str]:
        profile = self.profile
        return [f"-pe {profile.parallel_environment} {profile.cores}"] * (profile.cores > 1)

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
        # These options overrule a user's default filters, in ~/.sge_qstat.
        printed = self._run(["qstat", "-u", getpass.getuser(), "-s", "prs"])
        states = dict(re.findall(r"(?m)^\s*(\d+)\s.*\s([A-Za-z]+)\s+\d\d/\d\d/\d{4} ", printed))
        listed = {n: Listed() for n in re.findall(r"(?m)^\s*(\d+)\s", printed) if n in numbers}
        # The jobs are all alike, so one of each state is asked about.
        for state, number in {states.get(number, ""): number for number in listed}.items():
            if "E" in state:
                details = self._run(["qstat", "-j", number], harmless="do not exist")
                error = re.search(r"(?m)^error reason.*?\]: (.*)", details)
                listed[number] = Listed(error[1] if error else "in error state", hopeless=True)
            elif state == "qw":
                listed[number] = self._why_waiting(number)
        return listed

    def _why_waiting(self, number: str) -> Listed:
        verdict = self._run(["qalter", "-w", "p", number], harmless=".")
        if "no suitable queues" not in verdict:
            return Listed()
        reason = re.sub(r"^Job \d+ (\(.*?\) )?", "", verdict.splitlines()[0])
        return Listed(reason, hopeless=self._fits_no_queue())

    def _fits_no_queue(self) -> bool:
        """Whether an empty cluster would refuse the job. Nothing is submitted.

        That test wrongly fails any request for a measured resource, such as free memory. So it is
        made without memory, and not at all if the profile has directives.
        """
        profile = self.profile
        if profile.directives:
            return False
        requests = {"-l": f"h_rt={profile.walltime}", "-q": profile.queue, "-P": profile.account}
        words = [f"{option} {value}" for option, value in requests.items() if value]
        command = " ".join(["qsub -w v", *words, *self._parallel_environment()]).split()
        try:
            return "no suitable queues" in self._run(command, "true")
        except CommandFailed as refusal:
            return "no suitable queues" in str(refusal)


class Lsf(BatchSystem):
    job_class = LSFJob
    id_pattern = r"Job <(\d+)> is submitted"

    def _job_options(self) -> dict[str, Any]:
        # LSF's units are binary, and dask-jobqueue takes them for decimal.
        units = _lsf_units()
        power = 1 + "kmgtpe".index(units)
        asks = self.profile.gpus and not self._has_directive("-gpu")
        return {
            "directives": [f'-gpu "num={self.profile.gpus}"'] if asks else [],
            "project": self.profile.account,
            "walltime": str(math.ceil(self.profile.walltime / 60)),
            "mem": math.ceil(self.profile.memory / 1024**power) * 1000**power,
            "lsf_units": units,
            "job_directives_skip": ["#BSUB -M"] * self._has_directive("-M"),
        }

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
        command = ["bjobs", "-noheader", "-o", "jobid stat pend_reason", *numbers]
        rows = re.findall(r"(?m)^\s*(\d+) +(\w+) *(.*)", self._run(command, "", _ALREADY_GONE))
        return {
            number: Listed(reason.strip("-; ") if state == "PEND" else "")
            for number, state, reason in rows
            if state not in ("DONE", "EXIT")
        }


SYSTEMS: dict[str, type[BatchSystem]] = {"slurm": Slurm, "pbs": Pbs, "sge": GridEngine, "lsf": Lsf}


def _lsf_units() -> str:
    """The first letter of the site's unit of memory. dask-jobqueue misreads one in quotes."""
    folder = os.environ.get("LSF_ENVDIR") or os.environ.get("LSF_CONFDIR") or "/etc"
    with suppress(OSError, IndexError):
        text = Path(folder, "lsf.conf").read_text(errors="replace").lower()
        return re.findall(r"""(?m)^\s*lsf_unit_for_limits\s*=[ \t"']*([kmgtpe])""", text)[-1]
    return "k"


def _by_options(jobs: Collection[JobId]) -> dict[tuple[str, ...], list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for job in jobs:
        groups.setdefault(job.options, []).append(job.number)
    return groups


def _binary_size(size: float) -> str:
    mebibytes = math.ceil(size / _MIB)
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"


def _one_line(text: str) -> str:
    return " ".join(text.split())
