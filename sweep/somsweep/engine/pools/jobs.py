"""Workers in the jobs of a batch cluster, as many as the waiting cells can use."""

import logging
import math
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import psutil
from dask_jobqueue.core import Job
from distributed import Client, Security

from somcore.errors import InputError, suggest
from somsweep.engine.errors import Stopped
from somsweep.engine.janitor import Janitor
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.clients import DaskPool
from somsweep.engine.pools.dask_internals import busy_by_name
from somsweep.engine.pools.private import private_client
from somsweep.engine.pools.profile import Profile

logger = logging.getLogger(__name__)

_TEND_SECONDS = 0.5
_LEAST_WORK_SECONDS = 5.0  # For each core, to be worth a job.
_MOST_FAILED_STARTS = 3
_SUBMISSIONS_AT_ONCE = 10
_REFUSAL_PAUSE_SECONDS = 60.0
_LOG_LINES = 15


@dataclass
class _Submitted:
    job: Job
    log: Path
    connected: bool = False


class Jobs(DaskPool):
    def __init__(self, sweep: Sweep, profile: Profile, *, dashboard: bool) -> None:
        super().__init__(sweep)
        self._profile, self._dashboard = profile, dashboard
        self._jobs: dict[str, _Submitted] = {}
        self._numbers = count(1)
        self._failed_starts = 0
        self._start = time.monotonic()
        self._tend_due = self._list_due = self._submit_due = 0.0
        self._note = ""

    @property
    def capacity(self) -> int:
        return self._profile.max_jobs * self._profile.cores

    def job_script(self) -> str:
        folder = self._profile.shared_folder.expanduser() / "RUN"
        job = self._profile.job(
            "job-1", "tls://DRIVER:PORT", folder / "keys.pem", folder / "job-1.log"
        )
        return job.job_script()

    def check(self) -> None:
        profile = self._profile
        if not shutil.which(submit := profile.job_class.submit_command):
            raise InputError(f"{submit} is not on the PATH; run this where {profile.scheduler} is")
        if (
            profile.interface
            and not profile.host
            and profile.interface not in (own := psutil.net_if_addrs())
        ):
            hint = suggest(profile.interface, own)
            raise InputError(f"this machine has no interface {profile.interface!r}; {hint}")

    def connect(self) -> Client:
        profile, security = self._profile, Security.temporary()
        where: dict[str, Any] = {"host": profile.host or socket.gethostname()}
        if profile.interface and not profile.host:
            where = {"interface": profile.interface}
        try:
            client = self.enter_context(
                private_client(security, dashboard=self._dashboard, **where)
            )
            shared = profile.shared_folder.expanduser().absolute()
            shared.mkdir(parents=True, exist_ok=True)
            self._janitor = Janitor(shared, shlex.split(profile.job_class.cancel_command))
            self.callback(self._janitor.close)
            folder = self._janitor.folder
            self._keys, self._logs = folder / "keys.pem", folder
            self._keys.touch(0o600)
            self._keys.write_text(security.tls_worker_cert + security.tls_worker_key, "ascii")
            if profile.logs:
                (logs := profile.logs.expanduser().absolute()).mkdir(parents=True, exist_ok=True)
                self._logs = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M-"), dir=logs))
        except (OSError, RuntimeError) as error:
            raise Stopped(f"cannot start the cluster: {error}") from None
        return client

    def tend(self, cells: int, seconds: float | None) -> str:
        if time.monotonic() < self._tend_due:
            return self._note
        self._tend_due = time.monotonic() + _TEND_SECONDS
        busy: dict[str, bool] = self.client.run_on_scheduler(busy_by_name)
        self._follow(busy)
        cores = self._profile.cores
        worth = math.inf if seconds is None else seconds / (cores * _LEAST_WORK_SECONDS)
        wanted = max(1, math.ceil(min(self._profile.max_jobs, cells / cores, worth)))
        # Those that still wait go first. A busy worker is never interrupted.
        spare = sorted((name for name in self._jobs if not busy.get(name)), key=busy.__contains__)
        for name in spare[: max(0, len(self._jobs) - wanted)]:
            self._release(name)
        for _ in range(min(wanted - len(self._jobs), _SUBMISSIONS_AT_ONCE)):
            if self._failed_starts < _MOST_FAILED_STARTS and time.monotonic() > self._submit_due:
                self._request_job()
        if not self._jobs and self._failed_starts >= _MOST_FAILED_STARTS:
            raise Stopped(
                f"{self._failed_starts} jobs in a row ended before their workers connected"
            )
        running = sum(own.connected for own in self._jobs.values())
        self._note = f"jobs: {running} running, {len(self._jobs) - running} waiting in the queue"
        return self._note

    def _withdraw(self) -> None:
        """The workers end with their jobs."""

    def _follow(self, connected: dict[str, bool]) -> None:
        for name, own in list(self._jobs.items()):
            if name in connected and not own.connected:
                own.connected, self._failed_starts = True, 0
            elif own.connected and name not in connected:
                self._release(name)
        waiting = {name: own for name, own in self._jobs.items() if not own.connected}
        if not waiting or (now := time.monotonic()) < self._list_due:
            return
        # Asked less often as time passes, to spare the batch scheduler.
        self._list_due = now + min(30.0, 1.0 + (now - self._start) / 10)
        listing = subprocess.run(
            self._profile.list_command, capture_output=True, text=True, check=False
        )
        if listing.returncode and "No unfinished job" not in listing.stderr:
            return
        listed = set(re.findall(r"^\s*(\d+)", listing.stdout, re.MULTILINE))
        for name, own in waiting.items():
            if own.job.job_id not in listed:
                self._failed_starts += 1
                if self._failed_starts == 1:
                    logger.warning(
                        "Job %s ended before its worker connected. %s",
                        own.job.job_id,
                        _tail(own.log),
                    )
                self._release(name)

    def _request_job(self) -> None:
        name = f"job-{next(self._numbers)}"
        log = self._logs / f"{name}.log"

        async def submit() -> Job:
            return await self._profile.job(name, self.client.scheduler.address, self._keys, log)

        try:
            job = self.client.sync(submit)
        except (RuntimeError, ValueError) as error:
            reason = " ".join(str(error).rpartition("stderr:")[2].split())
            if not self._jobs:
                raise Stopped(f"{self._profile.scheduler} refused the job: {reason}") from None
            logger.warning(
                "Going on with %d jobs, as one more was refused: %s", len(self._jobs), reason
            )
            self._submit_due = time.monotonic() + _REFUSAL_PAUSE_SECONDS
        else:
            self._janitor.watch(job.job_id)
            self._jobs[name] = _Submitted(job, log)

    def _release(self, name: str) -> None:
        job = self._jobs.pop(name).job
        self.client.sync(job.close)
        self._janitor.forget(job.job_id)


def _tail(log: Path) -> str:
    if not log.exists():
        return (
            f"It left no log, so it was cancelled in the queue, or its node cannot write to "
            f"{log.parent.parent}; see shared_folder in the profile."
        )
    lines = log.read_text("utf-8", errors="replace").splitlines()[-_LOG_LINES:]
    return "\n    ".join(["Its log ends:", *lines]) if lines else "Its log is empty."
