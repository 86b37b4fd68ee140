"""Hearing, on Linux, of every file that a process or its descendants open, run or look at.

The process installs a seccomp filter, which needs no privilege. The kernel then holds each such
system call until a listener has read its path and let it continue. The listener must be an
ancestor, to be allowed to read that path from the caller's memory, and must outlive the callers.
The price is that setuid programs lose their rights. See seccomp(2) and seccomp_unotify(2).
"""

import ctypes
import os
import platform
import re
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from somsweep.engine.accesses import Action, action_of_open


class _Call(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: Action | None  # None where the flags after the path tell.
    paths: tuple[int, ...]  # Which of its arguments they are.
    at: bool = True  # Whether a descriptor of its folder comes before each.
    flags: int | None = None  # The argument that may say that only the descriptor is meant.


_CALLS = {
    "open": _Call(2, None, None, (0,), at=False),
    "openat": _Call(257, 56, None, (1,)),
    "openat2": _Call(437, 437, None, (1,)),
    "execve": _Call(59, 221, Action.RUN, (0,), at=False),
    "execveat": _Call(322, 281, Action.RUN, (1,)),
    "getdents64": _Call(217, 61, Action.LIST, ()),
    "stat": _Call(4, None, Action.LOOK, (0,), at=False),
    "lstat": _Call(6, None, Action.LOOK, (0,), at=False),
    "access": _Call(21, None, Action.LOOK, (0,), at=False),
    "readlink": _Call(89, None, Action.LOOK, (0,), at=False),
    "newfstatat": _Call(262, 79, Action.LOOK, (1,), flags=3),
    "statx": _Call(332, 291, Action.LOOK, (1,), flags=2),
    "faccessat": _Call(269, 48, Action.LOOK, (1,)),
    "faccessat2": _Call(439, 439, Action.LOOK, (1,)),
    "readlinkat": _Call(267, 78, Action.LOOK, (1,)),
    "creat": _Call(85, None, Action.WRITE, (0,), at=False),
    "mkdir": _Call(83, None, Action.WRITE, (0,), at=False),
    "mkdirat": _Call(258, 34, Action.WRITE, (1,)),
    "unlink": _Call(87, None, Action.WRITE, (0,), at=False),
    "unlinkat": _Call(263, 35, Action.WRITE, (1,)),
    "rename": _Call(82, None, Action.WRITE, (0, 1), at=False),
    "renameat": _Call(264, 38, Action.WRITE, (1, 3)),
    "renameat2": _Call(316, 276, Action.WRITE, (1, 3)),
    "symlink": _Call(88, None, Action.WRITE, (1,), at=False),
    "symlinkat": _Call(266, 36, Action.WRITE, (2,)),
    "link": _Call(86, None, Action.WRITE, (0, 1), at=False),
    "linkat": _Call(265, 37, Action.WRITE, (1, 3)),
}
# Of each architecture, its number in <linux/audit.h> and the number of the call ``seccomp``.
_ARCHITECTURES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}

# From <linux/seccomp.h>, <linux/bpf_common.h>, <linux/prctl.h> and <linux/fcntl.h>.
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1, 4, 8, 32
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_PR_SET_NO_NEW_PRIVS, _AT_FDCWD, _AT_EMPTY_PATH = 38, -100, 0x1000
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_PATH_MAX = 4096


def can_listen_to(pid: int) -> bool:
    """Whether this system has all that is needed, and lets us read that process's memory."""
    if sys.platform != "linux" or platform.machine() not in _ARCHITECTURES:
        return False
    with suppress(OSError), open(f"/proc/{pid}/mem", "rb"):
        return tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (5, 5)
    return False


def install_filter() -> int | None:
    """For this thread and all that it starts. Give the listener's descriptor, if it is allowed."""
    architecture, seccomp = _ARCHITECTURES[platform.machine()]
    # Offsets are into ``struct seccomp_data``. A jump skips so many steps if true, and if false.
    steps = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _ALLOW)]
    steps.append((_LOAD, 0, 0, 0))
    for number, (_, call) in _calls_by_number().items():
        test = []
        if call.flags is not None:
            test = [(_LOAD, 0, 0, 16 + 8 * call.flags), (_JUMP_IF_SET, 0, 1, _AT_EMPTY_PATH)]
            test.append((_RETURN, 0, 0, _ALLOW))
        steps += [(_JUMP_IF_EQUAL, 0, len(test) + 1, number), *test, (_RETURN, 0, 0, _NOTIFY)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program, libc = struct.pack("HP", len(steps), ctypes.addressof(code)), ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for newer in (_WAIT_KILLABLE, 0):  # From Linux 5.19, a signal need not interrupt a held call.
        flags = _NEW_LISTENER | _SPEC_ALLOW | newer
        descriptor = libc.syscall(*map(ctypes.c_long, (seccomp, _SET_MODE_FILTER, flags)), program)
        if descriptor >= 0:
            return descriptor
    return None


class Listener:
    """Tells ``hear`` of each call: the action, the path, the folder it starts from, the thread."""

    def __init__(self, descriptor: int, hear: Callable[[Action, str, str, int], None]) -> None:
        import fcntl  # Windows has none.

        self._descriptor, self._hear, self._ioctl = descriptor, hear, fcntl.ioctl
        self._calls = _calls_by_number()
        with suppress(OSError):  # From Linux 6.6, caller and listener can take turns on one core.
            self._ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)

    def answer(self) -> None:
        """Hear the call that is waiting, and let it continue."""
        notification = bytearray(_NOTIFICATION.size)
        with suppress(OSError):  # Its process has been killed meanwhile.
            self._ioctl(self._descriptor, _RECEIVE, notification)
            ticket, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            try:
                for access in _accesses(*self._calls[number], thread, arguments):
                    self._hear(*access, thread)
            except (OSError, OverflowError):  # The call will fail on its bad argument too.
                pass
            self._ioctl(self._descriptor, _SEND, _RESPONSE.pack(ticket, 0, 0, _CONTINUE))


def _calls_by_number() -> dict[int, tuple[str, _Call]]:
    calls = {getattr(call, platform.machine()): (name, call) for name, call in _CALLS.items()}
    return {number: call for number, call in calls.items() if number is not None}


def _accesses(
    name: str, call: _Call, thread: int, arguments: list[int]
) -> Iterator[tuple[Action, str, str]]:
    if call.action is Action.LIST:
        yield Action.LIST, _folder(thread, arguments[0]), ""
    for at in call.paths:
        action = call.action
        if name.startswith("link") and at == call.paths[0]:
            action = Action.READ  # Under its new name, the file could be read unheard.
        elif name == "openat2":
            action = action_of_open(int.from_bytes(_memory(thread, arguments[2], 4), sys.byteorder))
        elif action is None:
            action = action_of_open(arguments[at + 1])
        text = os.fsdecode(_memory(thread, arguments[at], _PATH_MAX).partition(b"\0")[0])
        if action and text:
            start = arguments[at - 1] if call.at else _AT_FDCWD
            yield action, text, "" if text.startswith("/") else _folder(thread, start)


def _memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def _folder(thread: int, descriptor: int) -> str:
    number = ctypes.c_int(descriptor).value
    return os.readlink(f"/proc/{thread}/{'cwd' if number == _AT_FDCWD else f'fd/{number}'}")
