"""A system call that seccomp has paused until the keeper answers it."""

import ctypes
import fcntl
import os
import struct

from collatelab.sandbox.syscalls import NUMBERS

_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_NOTICE = struct.Struct("QIIiIQ6Q")
_CONTINUE, _ADD_AND_ANSWER = 1, 2
_NAMES = {number: name for name, number in NUMBERS.items()}


class PausedCall:
    def __init__(self, listener: int) -> None:
        self._listener = listener
        notice = bytearray(_NOTICE.size)
        fcntl.ioctl(listener, _RECEIVE, notice)
        self._id, self.pid, _, number, _, _, *self._arguments = _NOTICE.unpack(notice)
        self.name = _NAMES[number]

    def integer(self, index: int) -> int:
        return ctypes.c_int(self._arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        """Up to `size` bytes that an argument points to. The caller can still change them."""
        fd = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(fd, size, self._arguments[index] % 2**63)
        finally:
            os.close(fd)

    def proceed(self) -> None:
        """Let the kernel run the call. Never allow it because of `memory`, which can change."""
        self._answer(0, _CONTINUE)

    def succeed(self) -> None:
        self._answer(0, 0)

    def fail(self, code: int) -> None:
        self._answer(-code, 0)

    def give(self, fd: int, flags: int) -> None:
        """Answer with a copy of our descriptor."""
        reply = struct.pack("QIIII", self._id, _ADD_AND_ANSWER, fd, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_FD, bytearray(reply))

    def _answer(self, error: int, flags: int) -> None:
        reply = struct.pack("QqiI", self._id, 0, error, flags)
        fcntl.ioctl(self._listener, _SEND, bytearray(reply))
