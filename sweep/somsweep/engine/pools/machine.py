"""The cores and memory that this process may use, in a container or a batch job too.

Dask knows these as well, but importing it takes longer than a small sweep.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_RUNNERS_SHARE = 0.9  # The rest of the memory is left to the driver and the system.


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _control_groups("cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory() -> int:
    """The bytes that local runners may share."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return int(_RUNNERS_SHARE * min(limits))


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's Linux control groups, of version 1 or 2, with all those above them."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (_CGROUPS / controllers / part for part in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in these files; none if one is missing, or says ``max``."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in (group / file).read_text("ascii").split()]
    return []
