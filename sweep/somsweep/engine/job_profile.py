"""A cluster profile: the size of one batch job, and what a site needs to run it."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, Field, PlainValidator

from somcore.errors import InputError, located
from somcore.settings import check_setting
from somsweep.engine.gpus import shares
from somsweep.engine.spec import Limits, read_toml, validated

_LEAST_MEMORY = 200_000_000


def _matching(pattern: str, expected: str) -> BeforeValidator:
    def check(value: object) -> str:
        if not isinstance(value, str | int) or not re.fullmatch(pattern, str(value)):
            raise InputError(f"{value!r} should be {expected}")
        return str(value)

    return BeforeValidator(check)


def _seconds(walltime: object) -> int:
    # Schedulers disagree on what "1:30" means, so it is not guessed at.
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", str(walltime))):
        raise InputError(f'{walltime!r} should be hours:minutes:seconds, such as "02:00:00"')
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    if (total := ((days * 24 + hours) * 60 + minutes) * 60 + seconds) < 15:
        raise InputError("a job needs at least 15 seconds")
    return total


def _bytes(memory: object) -> int:
    """To a scheduler, 16G and 16GB are both 16 GiB."""
    binary = re.sub(r"(?i)(?<=[\d ])([KMGT])B?\s*$", r"\1iB", str(memory))
    if (size := check_setting("size", binary, ByteSize)) < _LEAST_MEMORY:
        raise InputError('a job needs more than that; give a unit, as in "16GB"')
    return size


def _ports(written: object) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", str(written))
    if not match or not 0 < int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise InputError('it should be a port up to 65535, or a range such as "8780-8799"')
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _command(python: str) -> str:
    """A file's path, or a command that is split into words as a shell would."""
    try:
        words = [python] if os.access(python, os.X_OK) else shlex.split(python)
    except ValueError as error:
        raise InputError(f"{python!r} is not a command: {str(error).lower()}") from None
    return shlex.join(map(os.path.expanduser, words))


# dask-jobqueue quotes nothing, so whatever it puts in a script must be harmless as it stands.
Word = Annotated[str, _matching(r"[\w@.,:/+-]+", "one word of letters, digits and @ . , : / + - _")]
Line = Annotated[str, _matching(r"[^\r\n]+", "one line")]
Ports = Annotated[Sequence[int], PlainValidator(_ports)]
Absolute = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class JobProfile(BaseModel, extra="forbid"):
    scheduler: Annotated[
        Literal["slurm", "pbs", "sge", "lsf"], BeforeValidator(lambda name: str(name).lower())
    ]
    cores: Annotated[int, Field(ge=1, le=1024)]
    memory: Annotated[int, PlainValidator(_bytes)]
    gpus: Annotated[int, Field(ge=0, le=1024, strict=True)] = 0
    walltime: Annotated[int, PlainValidator(_seconds)]
    max_jobs: Annotated[int, Field(ge=1, le=10_000)] = 10
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    host: Word | None = None
    port: Ports = (0,)  # Any that is free.
    worker_port: Ports = ()
    parallel_environment: Word = "smp"
    setup: list[str] = []
    directives: list[Line] = []
    python: Annotated[Line, AfterValidator(_command)] = shlex.quote(sys.executable)
    shared_folder: Absolute = platformdirs.user_cache_path("somsweep") / "jobs"
    logs: Absolute | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        with located(path):
            return validated(cls, read_toml(path))

    def cells_at_once(self, limits: Limits) -> int:
        """How many cells one job has the cores and GPUs for."""
        sizes = {"cores": (limits.cores, self.cores), "gpus": (limits.gpus, self.gpus)}
        for name, (a_cell, a_job) in sizes.items():
            if a_cell > a_job:
                raise InputError(
                    f"[limits] asks for {a_cell} {name} a cell, but the profile's jobs have {a_job}"
                )
        by_cores = self.cores // limits.cores
        if not limits.gpus:
            return by_cores
        return min(by_cores, len(shares(list(map(str, range(self.gpus))), limits.gpus)))

    @property
    def working_seconds(self) -> float:
        """The walltime, less the time that a worker needs to hand in its results and leave."""
        return self.walltime - min(120, max(5, 0.05 * self.walltime))
