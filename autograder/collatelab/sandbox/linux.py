"""The few Linux calls that Python's os module lacks."""

import ctypes
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from collatelab.sandbox.syscalls import NUMBERS, SUPPORTED

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_PR_SET_DUMPABLE = 4
_MADV_COLLAPSE, _HUGE_PAGE = 25, 2**21
_CAPABILITY_VERSION_3 = 0x20080522

_Argument = int | bytes | ctypes.Array[ctypes.c_char] | None


def call(name: str, *arguments: _Argument) -> int:
    """Make a system call by name, or raise OSError."""
    number = NUMBERS[name]
    if number is None or not SUPPORTED:
        raise OSError("the sandbox needs a 64-bit Python on x86 or ARM")
    padded = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    padded += [None] * (6 - len(padded))
    result = _libc.syscall(ctypes.c_long(number), *padded)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def allow_inspection() -> None:
    """Let this process's own user read its entries in /proc."""
    _prctl(_PR_SET_DUMPABLE, 1)


@contextmanager
def reading_as(user: int, group: int) -> Iterator[None]:
    """For root: this thread opens files as another user. For anyone else, nothing changes."""
    old_group, old_user = _libc.setfsgid(group), _libc.setfsuid(user)
    try:
        yield
    finally:
        _libc.setfsuid(old_user)
        _libc.setfsgid(old_group)


def forbid_new_privileges() -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def drop_privileges() -> None:
    """Give up every capability, and the means of regaining one by running a program."""
    forbid_new_privileges()
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def use_huge_pages() -> None:
    """Gather this process's heap into 2 MB pages, where the kernel is able (Linux 6.1).

    A fork copies one entry for each page, so it then takes a fraction of the time.
    """
    with open("/proc/self/maps", "rb") as maps:
        regions = [row.split() for row in maps]
    for span, access, _, _, _, *name in regions:
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                _libc.madvise(ctypes.c_void_p(page), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")
