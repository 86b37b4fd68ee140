"""Workers in the jobs of a batch cluster, as many as the waiting cells can use."""

import logging
import math
import shutil
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil
from distributed import Client, Security

from somcore.errors import InputError, suggest
from somsweep.engine.dask_internals import busy_by_name
from somsweep.engine.dask_pool import FAREWELL_SECONDS, DaskPool
from somsweep.engine.dask_servers import private_client, write_keys
from somsweep.engine.errors import Stopped
from somsweep.engine.janitor import Janitor
from somsweep.engine.job_profile import JobProfile
from somsweep.engine.job_systems import SYSTEMS, BatchSystem, CommandFailed, JobId, Listed
from somsweep.engine.prepare import Sweep

logger = logging.getLogger(__name__)

_MOST_FAILED_STARTS = 3
_SUBMISSIONS_AT_ONCE = 10
_REFUSAL_PAUSE_SECONDS = 60.0
_LONGEST_LISTING_PAUSE = 30.0
# A job is released only once it has been spare for this long. Early estimates of the work swing
# widely, and a job that is submitted again starts at the back of the queue.
_SPARE_SECONDS = 20.0
_LOG_LINES = 15
_TEND_SECONDS = 0.5
_LEAST_WORK_SECONDS = 5.0  # For each slot, to be worth a job.


class Jobs(DaskPool):
    def __init__(self, sweep: Sweep, profile: JobProfile, *, dashboard: bool) -> None:
        super().__init__(sweep)
        self._profile, self._dashboard = profile, dashboard
        self._system = SYSTEMS[profile.scheduler](profile)
        self._slots_a_job = profile.cells_at_once(sweep.limits)
        self.shared_folder = profile.shared_folder
        self._adjusting: Future[str] | None = None
        self._tend_due = 0.0
        self._note = ""

    @property
    def capacity(self) -> int:
        return self._profile.max_jobs * self._slots_a_job

    def job_script(self) -> str:
        folder = self._profile.shared_folder / "RUN"
        return self._system.job_script(
            "job-1", "tls://DRIVER:PORT", folder / "keys.pem", folder / "job-1.log"
        )

    def check(self) -> None:
        profile, interfaces = self._profile, psutil.net_if_addrs()
        if not shutil.which(submit := self._system.job_class.submit_command):
            raise InputError(f"{submit} is not on the PATH; run this where {profile.scheduler} is")
        if profile.interface and not profile.host and profile.interface not in interfaces:
            hint = suggest(profile.interface, interfaces)
            raise InputError(f"this machine has no interface {profile.interface!r}; {hint}")

    def connect(self) -> Client:
        profile, security = self._profile, Security.temporary()
        try:
            client = self._listen(security)
            profile.shared_folder.mkdir(parents=True, exist_ok=True)
            janitor = Janitor(profile.shared_folder, self._system.environment)
            self.callback(janitor.close)
            keys, logs = write_keys(security, janitor.folder), janitor.folder
            if profile.logs:
                profile.logs.mkdir(parents=True, exist_ok=True)
                logs = Path(tempfile.mkdtemp(None, time.strftime("%Y%m%d-%H%M-"), profile.logs))
        except (OSError, RuntimeError) as error:
            cause: BaseException = error
            while cause.__cause__:  # Dask's own errors only say that its scheduler failed.
                cause = cause.__cause__
            raise Stopped(f"cannot start the cluster: {cause}") from None
        self._fleet = Fleet(self._system, client.scheduler.address, keys, logs, janitor)
        self.callback(self._stop_adjusting)
        return client

    def tend(self, cells: int, seconds: float | None) -> str:
        if self._adjusting and self._adjusting.done():
            self._note, self._adjusting = self._adjusting.result(), None
        if not self._adjusting and time.monotonic() > self._tend_due:
            self._tend_due = time.monotonic() + _TEND_SECONDS
            slots = self._slots_a_job
            worth = math.inf if seconds is None else seconds / (slots * _LEAST_WORK_SECONDS)
            wanted = max(1, math.ceil(min(self._profile.max_jobs, cells / slots, worth)))
            busy = self.ask(lambda: self.client.run_on_scheduler(busy_by_name))
            # Aside, so that workers are fed while the batch scheduler takes its time.
            self._adjusting = _in_daemon_thread(self._fleet.adjust, wanted, busy)
        return self._note

    def _listen(self, security: Security) -> Client:
        """Start a scheduler, on the first of the profile's ports that is free."""
        profile = self._profile
        where: dict[str, Any] = {"host": profile.host or socket.gethostname()}
        if profile.interface and not profile.host:
            where = {"interface": profile.interface}
        start = partial(private_client, security, dashboard=self._dashboard, **where)
        *firsts, last = profile.port
        for port in firsts:
            with suppress(OSError, RuntimeError):
                return self.enter_context(start(port=port))
        return self.enter_context(start(port=last))

    def _stop_adjusting(self) -> None:
        """Let a submission finish, so that the janitor learns of its job."""
        self._fleet.closing = True
        if self._adjusting:
            wait([self._adjusting], FAREWELL_SECONDS)

    def _withdraw(self) -> None:
        """Do nothing: the workers end with their jobs, so they need no cleaning up."""


@dataclass
class _Job:
    id: JobId
    log: Path
    connected: bool = False
    listed: Listed | None = None


class Fleet:
    """A run's jobs: submitted, followed, replaced and released, by commands that can be slow."""

    def __init__(
        self, system: BatchSystem, address: str, keys: Path, logs: Path, janitor: Janitor
    ) -> None:
        self._profile, self._system, self._janitor = system.profile, system, janitor
        self._address, self._keys, self._logs = address, keys, logs
        self._jobs: dict[str, _Job] = {}  # By the name of the job's worker.
        self._uncancelled: set[JobId] = set()
        self._numbers = count(1)
        self._failed_starts = 0
        self._any_connected = self._listing_failed = self._was_hopeless = False
        self._start = time.monotonic()
        self._list_due = self._submit_due = self._release_due = 0.0
        self.closing = False

    def adjust(self, wanted: int, busy: Mapping[str, bool]) -> str:
        """Move toward ``wanted`` jobs, given which connected workers are ``busy``; describe them.

        Raises `Stopped` if no job will ever run.
        """
        self._follow_workers(busy)
        if time.monotonic() > self._list_due:
            self._follow_waiting_jobs()
        if wanted >= len(self._jobs):
            self._release_due = time.monotonic() + _SPARE_SECONDS
        elif time.monotonic() > self._release_due:
            # Those that still wait go first. A busy worker is never interrupted.
            idle = sorted(
                (name for name in self._jobs if not busy.get(name)), key=busy.__contains__
            )
            self._release(idle[: len(self._jobs) - wanted])
        for _ in range(min(wanted - len(self._jobs), _SUBMISSIONS_AT_ONCE)):
            given_up = self.closing or self._failed_starts >= _MOST_FAILED_STARTS
            if not given_up and time.monotonic() > self._submit_due:
                self._submit()
        if not self._jobs and self._failed_starts >= _MOST_FAILED_STARTS:
            raise Stopped(
                f"{self._failed_starts} jobs in a row ended before their workers connected"
            )
        return self._description()

    def _description(self) -> str:
        waiting = [job for job in self._jobs.values() if not job.connected]
        text = (
            f"jobs: {len(self._jobs) - len(waiting)} running, {len(waiting)} waiting in the queue"
        )
        reasons = Counter(job.listed.reason for job in waiting if job.listed and job.listed.reason)
        return f"{text} ({reasons.most_common(1)[0][0]})" if reasons else text

    def _follow_workers(self, connected: Mapping[str, bool]) -> None:
        for name, job in self._jobs.items():
            if name in connected and not job.connected:
                job.connected, self._any_connected, self._failed_starts = True, True, 0
        self._release([n for n, job in self._jobs.items() if job.connected and n not in connected])

    def _follow_waiting_jobs(self) -> None:
        if not (waiting := {name: job for name, job in self._jobs.items() if not job.connected}):
            return
        # Asked less often as time passes, to spare the batch scheduler.
        now = time.monotonic()
        self._list_due = now + min(_LONGEST_LISTING_PAUSE, 1.0 + (now - self._start) / 10)
        try:
            listed = self._system.unfinished([job.id for job in waiting.values()])
        except CommandFailed as error:
            if not self._listing_failed:
                logger.warning("Cannot list the jobs, and will keep trying: %s", error)
            self._listing_failed = True
            return
        for job in waiting.values():
            job.listed = listed.get(job.id)
            if job.listed is None:
                self._failed_starts += 1
                if self._failed_starts == 1:
                    message = "Job %s ended before its worker connected. %s"
                    logger.warning(message, job.id.number, _end_of(job.log))
        self._release([name for name, job in waiting.items() if job.listed is None])
        self._stop_if_hopeless(listed, working=any(job.connected for job in self._jobs.values()))

    def _stop_if_hopeless(self, listed: Mapping[JobId, Listed], *, working: bool) -> None:
        """Stop at the second such listing in a row, as a reason can be out of date."""
        hopeless = [] if working else [item for item in listed.items() if item[1].hopeless]
        if hopeless and self._was_hopeless:
            job, entry = hopeless[0]
            raise Stopped(
                f"{self._profile.scheduler} will never start job {job.number}: {entry.reason}. "
                "Compare the profile's walltime, cores, memory and queue with the site's limits"
            )
        self._was_hopeless = bool(hopeless)

    def _submit(self) -> None:
        name = f"job-{next(self._numbers)}"
        log = self._logs / f"{name}.log"
        try:
            job = self._system.submit(self._system.job_script(name, self._address, self._keys, log))
        except CommandFailed as refusal:
            if not (self._jobs or self._any_connected):
                raise Stopped(f"{self._profile.scheduler} refused the job: {refusal}") from None
            logger.warning(
                "Going on with %d jobs, as one more was refused: %s", len(self._jobs), refusal
            )
            self._failed_starts += not self._jobs
            self._submit_due = time.monotonic() + _REFUSAL_PAUSE_SECONDS
        else:
            self._uncancelled.add(job)
            self._janitor.run_at_end(self._system.cancel_commands(self._uncancelled))
            self._jobs[name] = _Job(job, log)

    def _release(self, names: list[str]) -> None:
        jobs = [self._jobs.pop(name).id for name in names]
        if jobs:
            with suppress(CommandFailed):  # The janitor tries again at the end.
                self._system.cancel(jobs)
                self._uncancelled -= {*jobs}
                self._janitor.run_at_end(self._system.cancel_commands(self._uncancelled))


def _end_of(log: Path) -> str:
    if not log.exists():
        return (
            f"It left no log, so it was cancelled in the queue, or its node cannot write to "
            f"{log.parent.parent}; see shared_folder in the profile."
        )
    lines = log.read_text("utf-8", errors="replace").splitlines()[-_LOG_LINES:]
    return "\n    ".join(["Its log ends:", *lines]) if lines else "Its log is empty."


def _in_daemon_thread(function: Callable[..., str], *arguments: Any) -> Future[str]:
    """Unlike an executor's threads, it does not hold up the program's exit."""
    future: Future[str] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
