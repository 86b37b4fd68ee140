"""A cluster profile, and the job that it makes of a worker on each kind of batch scheduler."""

import math
import re
import shlex
import sys
from datetime import time
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from dask_jobqueue.core import Job
from dask_jobqueue.lsf import LSFJob
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob
from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, field_validator

from somcore.errors import InputError, located
from somsweep.engine.planning.spec import read_toml, validated

JOB_NAME = "somsweep"
_JOBS: dict[str, Any] = {"slurm": SLURMJob, "pbs": PBSJob, "sge": SGEJob, "lsf": LSFJob}
# Each lists the user's unfinished jobs, a line each, with the id first.
_LIST_COMMANDS = {
    "slurm": ["squeue", "--noheader", "--format=%i", f"--name={JOB_NAME}"],
    "pbs": ["qstat"],
    "sge": ["qstat"],
    "lsf": ["bjobs", "-w"],
}
_LEAST_MEMORY = 200_000_000


def _matching(pattern: str, expected: str) -> BeforeValidator:
    def check(value: object) -> str:
        if not isinstance(value, str | int) or not re.fullmatch(pattern, str(value)):
            raise InputError(f"{value!r} should be {expected}")
        return str(value)

    return BeforeValidator(check)


# dask-jobqueue quotes nothing, so whatever it puts in a script must be harmless as it stands.
Word = Annotated[str, _matching(r"[\w@.,:/+-]+", "one word of letters, digits and @ . , : / + - _")]
Line = Annotated[str, _matching(r"[^\r\n]+", "one line")]


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scheduler: Annotated[
        Literal["slurm", "pbs", "sge", "lsf"], BeforeValidator(lambda name: str(name).lower())
    ]
    cores: Annotated[int, Field(ge=1, le=1024)]
    memory: ByteSize
    walltime: int  # In seconds.
    max_jobs: Annotated[int, Field(ge=1, le=10_000)] = 10
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    host: Word | None = None
    parallel_environment: Word = "smp"
    setup: list[str] = []
    directives: list[Line] = []
    python: Line = sys.executable
    shared_folder: Path = platformdirs.user_cache_path("somsweep") / "jobs"
    logs: Path | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        with located(path):
            return validated(cls, read_toml(path))

    @field_validator("walltime", mode="before")
    @classmethod
    def _walltime(cls, value: object) -> int:
        # Schedulers disagree on what "1:30" means, so it is not guessed at.
        text = value.isoformat() if isinstance(value, time) else str(value)
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text)):
            raise InputError(f'{value!r} should be hours:minutes:seconds, such as "02:00:00"')
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        if (total := ((days * 24 + hours) * 60 + minutes) * 60 + seconds) < 15:
            raise InputError("a job needs at least 15 seconds")
        return total

    @field_validator("memory")
    @classmethod
    def _memory(cls, value: ByteSize) -> ByteSize:
        if value < _LEAST_MEMORY:
            raise InputError('a job needs more than that; give a unit, as in "16GB"')
        return value

    @property
    def job_class(self) -> Any:
        return _JOBS[self.scheduler]

    @property
    def list_command(self) -> list[str]:
        return _LIST_COMMANDS[self.scheduler]

    @property
    def working_seconds(self) -> float:
        """The walltime, less the time that a worker needs to hand in its results and leave."""
        return self.walltime - min(120, max(5, 0.05 * self.walltime))

    def job(self, name: str, address: str, keys: Path, log: Path) -> Job:
        arguments = ["--keys", keys, "--version", version("somsweep")]
        return self.job_class(
            scheduler=address,
            name=name,
            job_name=JOB_NAME,
            queue=self.queue,
            cores=self.cores,
            processes=1,
            memory=str(int(self.memory)),
            interface=self.interface,
            python=f"{shlex.quote(self.python)} -P",
            worker_command="somsweep.engine.pools.job_worker",
            worker_extra_args=[
                *(shlex.quote(str(argument)) for argument in arguments),
                f'--until "$((job_start + {int(self.working_seconds)}))"',
            ],
            job_script_prologue=[
                "job_start=$(date +%s)",
                f"exec >{shlex.quote(str(log))} 2>&1",
                *self.setup,
            ],
            shebang="#!/bin/bash -l" if self.setup else "#!/bin/bash",
            **self._dialect(),
        )

    def _dialect(self) -> dict[str, Any]:
        minutes, seconds = divmod(self.walltime, 60)
        walltime = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        directives = ["-o /dev/null", "-e /dev/null"]  # The script keeps its own log.
        own: dict[str, Any] = {
            "account" if self.scheduler in ("slurm", "pbs") else "project": self.account
        }
        if self.scheduler == "lsf":
            walltime = str(math.ceil(self.walltime / 60))
        elif self.scheduler == "sge":
            directives.append("-S /bin/bash")
            if self.cores > 1:
                directives.append(f"-pe {self.parallel_environment} {self.cores}")
            own["resource_spec"] = f"mem_free={math.ceil(self.memory / self.cores / 2**20)}M"
        return own | {"walltime": walltime, "job_extra_directives": directives + self.directives}
