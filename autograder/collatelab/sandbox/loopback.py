"""A private loopback without a network namespace.

The keeper makes each of the child's sockets and keeps a copy, on which it binds and connects for
the child. So the address that it checked is the address that is used. Every address is rewritten
to one of the child's own, and a connection can only reach a socket that the child listens on.
"""

import errno
import hashlib
import os
import signal
import socket
import struct
from contextlib import suppress

from collatelab.sandbox import linux, procfs
from collatelab.sandbox.paused_call import PausedCall

_KINDS = {
    (socket.AF_UNIX, socket.SOCK_STREAM, 0),
    (socket.AF_INET, socket.SOCK_STREAM, 0),
    (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP),
    (socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE),  # gloo lists the interfaces
}
_FLAGS = socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC
_FAMILY = struct.Struct("H")
_CONNECT_WAIT = 5

Address = bytes | tuple[str, int]


class Loopback:
    CALLS = ("socket", "bind", "listen", "connect")

    def __init__(self) -> None:
        self._sockets: dict[int, socket.socket] = {}  # by inode, until they are connected
        # All of 127.0.0.0/8 is loopback. With a host each, two children can use the same port.
        self._host = socket.inet_ntoa((0x7F400000 + os.getpid()).to_bytes(4))
        self._prefix = b"\0collatelab-" + os.urandom(8).hex().encode()

    def answer(self, call: PausedCall) -> None:
        self._forget_closed()
        if call.name == "socket":
            return self._create(call)
        inode = os.stat(f"/proc/{call.pid}/fd/{call.integer(0)}").st_ino
        if inode not in self._sockets:
            raise _error(errno.EISCONN)
        ours = self._sockets[inode]
        if call.name == "listen":
            if ours.family == socket.AF_INET and ours.getsockname()[0] != self._host:
                ours.bind((self._host, 0))  # or the kernel would listen on every interface
            ours.listen(call.integer(1))
        elif ours.family == socket.AF_NETLINK and call.name == "bind":
            ours.bind((0, 0))
        elif call.name == "bind":
            ours.bind(self._private_address(ours, call))
        else:
            self._connect(inode, self._private_address(ours, call))
        call.succeed()

    def _create(self, call: PausedCall) -> None:
        family, kind, protocol = map(call.integer, range(3))
        if (family, kind & ~_FLAGS, protocol) not in _KINDS:
            raise _error(errno.EAFNOSUPPORT)
        ours = socket.socket(family, kind, protocol)
        self._sockets[os.fstat(ours.fileno()).st_ino] = ours
        call.give(ours.fileno(), kind)

    def _private_address(self, ours: socket.socket, call: PausedCall) -> Address:
        raw = call.memory(1, max(0, min(call.integer(2), 128)))
        if ours.family == socket.AF_UNIX:
            name = raw[2:] if raw[2:3] == b"\0" else raw[2:].partition(b"\0")[0]
            if name.startswith(self._prefix):
                return name
            return self._prefix + hashlib.sha256(name or os.urandom(8)).hexdigest().encode()
        if ours.family == socket.AF_INET and len(raw) >= 8 and (raw[4] == 127 or not any(raw[4:8])):
            return self._host, int.from_bytes(raw[2:4])
        raise _error(errno.EADDRNOTAVAIL if call.name == "bind" else errno.ENETUNREACH)

    def _connect(self, inode: int, address: Address) -> None:
        if not any(_listens_on(other, address) for other in self._sockets.values()):
            raise _error(errno.ECONNREFUSED)
        if isinstance(address, bytes):
            raw = _FAMILY.pack(socket.AF_UNIX) + address
        else:
            host, port = socket.inet_aton(address[0]), address[1].to_bytes(2)
            raw = _FAMILY.pack(socket.AF_INET) + port + host + bytes(8)
        # A listener that never accepts would block the keeper, so an alarm ends the wait.
        # SIGCHLD is blocked, or else it would end the wait early.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        signal.alarm(_CONNECT_WAIT)
        try:
            linux.call("connect", self._sockets[inode].fileno(), raw, len(raw))
        except OSError as error:
            if error.errno == errno.EINPROGRESS:
                self._sockets.pop(inode).close()
            raise _error(errno.ETIMEDOUT) if error.errno == errno.EINTR else error from None
        finally:
            signal.alarm(0)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        self._sockets.pop(inode).close()  # our copy would keep the connection open

    def _forget_closed(self) -> None:
        if self._sockets:
            held = {
                inode for pid in procfs.descendants(os.getpid()) for inode in procfs.sockets(pid)
            }
            for inode in self._sockets.keys() - held:
                self._sockets.pop(inode).close()


def _listens_on(candidate: socket.socket, address: Address) -> bool:
    with suppress(OSError):
        listening = candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        return bool(listening) and candidate.getsockname() == address
    return False


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))
