"""The GPUs that this process was given, and how cells share them."""

import os
import subprocess
from contextlib import suppress

from somcore.errors import InputError

VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible_devices() -> list[str]:
    """As a scheduler or the user has listed them, or else all that the machine has."""
    if (listed := os.environ.get(VARIABLE)) is not None:
        names = [name.strip() for name in listed.split(",")]
        # SLURM writes NoDevFiles, and people write -1, for none.
        return [name for name in names if name not in ("", "-1", "NoDevFiles")]
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        return subprocess.check_output(command, text=True, timeout=60).split()
    return []


def shares(devices: list[str], gpus: float, where: str = "this machine") -> list[str]:
    """For each cell that can run at once with so many ``gpus``, the value of its `VARIABLE`."""
    if gpus > len(devices):
        raise InputError(
            f"[limits] asks for {gpus:g} GPU{'s' * (gpus > 1)} a cell, but {where} has "
            f"{len(devices) or 'none'}, going by {VARIABLE} or else nvidia-smi"
        )
    if gpus < 1:
        return devices * int(1 / gpus + 1e-9)
    size = int(gpus)
    return [",".join(devices[at : at + size]) for at in range(0, len(devices) - size + 1, size)]
