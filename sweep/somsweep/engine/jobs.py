"""Workers in the jobs of a batch cluster, as many as the waiting cells can use."""

import errno
import math
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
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
from somsweep.engine.job_fleet import Fleet
from somsweep.engine.job_profile import Profile, port_range
from somsweep.engine.job_systems import SYSTEMS
from somsweep.engine.prepare import Sweep

_TEND_SECONDS = 0.5
_LEAST_WORK_SECONDS = 5.0  # For each slot, to be worth a job.


class Jobs(DaskPool):
    def __init__(self, sweep: Sweep, profile: Profile, *, dashboard: bool) -> None:
        super().__init__(sweep)
        self._profile, self._dashboard = profile, dashboard
        self._system = SYSTEMS[profile.scheduler](profile)
        self._slots_a_job = profile.cells_at_once(sweep.limits)
        self.shared_folder = profile.shared_folder.expanduser().absolute()
        self._adjusting: Future[str] | None = None
        self._tend_due = 0.0
        self._note = ""

    @property
    def capacity(self) -> int:
        return self._profile.max_jobs * self._slots_a_job

    def job_script(self) -> str:
        folder = self._profile.shared_folder.expanduser() / "RUN"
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
            shared = profile.shared_folder.expanduser().absolute()
            shared.mkdir(parents=True, exist_ok=True)
            janitor = Janitor(shared, self._system.environment)
            self.callback(janitor.close)
            keys, logs = write_keys(security, janitor.folder), janitor.folder
            if profile.logs:
                (kept := profile.logs.expanduser().absolute()).mkdir(parents=True, exist_ok=True)
                logs = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M-"), dir=kept))
        except (OSError, RuntimeError) as error:
            raise Stopped(f"cannot start the cluster: {error}") from None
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
        for port in port_range(profile.port or "0"):
            try:
                return self.enter_context(
                    private_client(security, dashboard=self._dashboard, port=port, **where)
                )
            except (OSError, RuntimeError) as error:
                if not _is_address_in_use(error):
                    raise
        raise Stopped(f"port {profile.port} is in use; give the profile another, or a range")

    def _stop_adjusting(self) -> None:
        """Let a submission finish, so that the janitor learns of its job."""
        self._fleet.closing = True
        if self._adjusting:
            wait([self._adjusting], FAREWELL_SECONDS)

    def _withdraw(self) -> None:
        """Do nothing: the workers end with their jobs, so they need no cleaning up."""


def _is_address_in_use(error: BaseException | None) -> bool:
    if error is None or getattr(error, "errno", None) == errno.EADDRINUSE:
        return error is not None
    return _is_address_in_use(error.__cause__ or error.__context__)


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
