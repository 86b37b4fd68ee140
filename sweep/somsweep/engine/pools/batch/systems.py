"""Each kind of batch scheduler: what its job script needs, and how its jobs are followed by id.

dask-jobqueue writes the scripts. It cannot list jobs, and it drops LSF's error messages and the
cluster in SLURM's ids, so the commands are run from here.
"""

import getpass
import math
import os
import re
import subprocess
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dask_jobqueue.lsf import LSFJob, lsf_detect_units
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob

if TYPE_CHECKING:
    from somsweep.engine.pools.batch.profile import Profile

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
    options: tuple[str, ...] = ()  # What a command needs besides the number to find the job.


class Listed(NamedTuple):
    """A job that has not ended."""

    reason: str = ""  # Why it waits, in the scheduler's words.
    hopeless: bool = False  # Whether it would wait for ever.


class BatchSystem:
    job_class: ClassVar[Any]
    submit_options: ClassVar[tuple[str, ...]] = ()
    id_pattern: ClassVar[str]

    def __init__(self, profile: "Profile") -> None:
        self.profile = profile
        self.environment = dict(os.environ)

    def job_options(self) -> dict[str, Any]:
        """Keywords for ``job_class``."""
        minutes, seconds = divmod(self.profile.walltime, 60)
        quiet = ["-o /dev/null", "-e /dev/null"]  # The script keeps its own log.
        return {
            "walltime": f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}",
            "job_extra_directives": quiet + self.profile.directives,
        }

    def submit(self, script: str) -> JobId:
        printed = self._run([self.job_class.submit_command, *self.submit_options], script)
        if not (match := re.search(self.id_pattern, printed, re.MULTILINE)):
            raise CommandFailed(_one_line(printed) or "it printed no job id")
        return self._id(match)

    def unfinished(self, jobs: Collection[JobId]) -> dict[JobId, Listed]:
        listed: dict[JobId, Listed] = {}
        for options, numbers in _by_options(jobs).items():
            found = self._list(numbers, options)
            listed |= {JobId(n, options): found[n] for n in numbers if n in found}
        return listed

    def cancel(self, jobs: Collection[JobId]) -> None:
        for options, numbers in _by_options(jobs).items():
            self._run([*self.cancel_command(options), *numbers], harmless=_ALREADY_GONE)

    def cancel_command(self, options: Sequence[str]) -> list[str]:
        return [self.job_class.cancel_command, *options]

    def _id(self, match: re.Match[str]) -> JobId:
        return JobId(match[1])

    def _list(self, numbers: list[str], options: Sequence[str]) -> dict[str, Listed]:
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

    def __init__(self, profile: "Profile") -> None:
        super().__init__(profile)
        # SLURM's variables outrank a script's directives, and filter what is listed or cancelled.
        # Those that only supply a site's defaults stay.
        overruled = ["SQUEUE_", "SCANCEL_", "SBATCH_TIMELIMIT", "SBATCH_MEM_PER_", "SBATCH_ARRAY"]
        overruled += ["SBATCH_WAIT"]
        if profile.queue or self._has_directive("(-p|--partition)"):
            overruled.append("SBATCH_PARTITION")
        if profile.account or self._has_directive("(-A|--account)"):
            overruled.append("SBATCH_ACCOUNT")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith((*overruled,))
        }

    def job_options(self) -> dict[str, Any]:
        return super().job_options() | {
            "account": self.profile.account,
            "job_mem": _binary_size(self.profile.memory),
            "job_directives_skip": ["--mem="] * self._has_directive(r"--mem(-per-\w+)?[= ]"),
        }

    def _id(self, match: re.Match[str]) -> JobId:
        return JobId(match[1], (f"--clusters={match[2]}",) if match[2] else ())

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

    def job_options(self) -> dict[str, Any]:
        size = f"select=1:ncpus={self.profile.cores}:mem={_binary_size(self.profile.memory)}B"
        return super().job_options() | {
            "account": self.profile.account,
            "resource_spec": size,
            "job_directives_skip": ["select="] * self._has_directive(r"-l\s*(select|nodes)="),
        }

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

    def job_options(self) -> dict[str, Any]:
        options, profile = super().job_options(), self.profile
        options["job_extra_directives"][:0] = ["-S /bin/bash"]
        if profile.cores > 1:
            options["job_extra_directives"][:0] = [" ".join(self._parallel_environment())]
        return options | {
            "project": profile.account,
            "resource_spec": f"mem_free={_binary_size(profile.memory / profile.cores)}",
        }

    def _parallel_environment(self) -> list[str]:
        return ["-pe", self.profile.parallel_environment, str(self.profile.cores)]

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
        command = ["qsub", "-w", "v", "-l", f"h_rt={profile.walltime}"]
        command += self._parallel_environment() if profile.cores > 1 else []
        for option, value in {"-q": profile.queue, "-P": profile.account}.items():
            command += [option, value] if value else []
        try:
            return "no suitable queues" in self._run(command, "true")
        except CommandFailed as refusal:
            return "no suitable queues" in str(refusal)


class Lsf(BatchSystem):
    job_class = LSFJob
    id_pattern = r"Job <(\d+)> is submitted"

    def job_options(self) -> dict[str, Any]:
        # LSF's units are binary, and dask-jobqueue takes them for decimal.
        units = lsf_detect_units()
        power = 1 + "kmgtpe".index(units[0])
        return super().job_options() | {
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
