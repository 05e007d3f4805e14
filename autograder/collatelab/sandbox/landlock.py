"""Isolation without namespaces: Landlock guards the files, and seccomp all the rest.

The same rules apply under every version of Landlock. What a newer one can guard by itself, it
guards as well.
"""

import errno
import os
import signal
import socket
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox import linux, seccomp
from collatelab.sandbox.broker import Broker
from collatelab.sandbox.file_view import DEVICES, FileView
from collatelab.sandbox.jail import Jail
from collatelab.sandbox.seccomp import ABSENT, ALLOW, ASK_KEEPER, PRETEND, REFUSE, Condition, Rule

_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICE = (1 << 6) | (1 << 11)
_FILE_RIGHTS = _EXECUTE | _WRITE | _READ | _TRUNCATE
_RIGHTS_IN_ABI = {1: 13, 2: 14, 3: 15}  # how many kinds of file access each version knows
_TCP_ABI, _TCP_BIND_AND_CONNECT = 4, 3
_SCOPE_ABI, _SCOPE_SOCKETS_AND_SIGNALS = 6, 3
_QUERY_VERSION = _PATH_BENEATH = 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
# Not all of /proc, which shows the grader's command line to anyone.
_ALSO_READABLE = (
    *("/proc/self/", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat"),
    *("/etc/hosts", "/etc/nsswitch.conf"),
)
_PCI = Path("/sys/bus/pci/devices")  # gloo stops if it sees this and cannot look for network cards

_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902
_ROUTING_OPTIONS = ((0, 4), (0, 50), (1, 25), (1, 62))  # IP options, and the choice of interface
_IS_A_STREAM = Condition(1, socket.SOCK_STREAM, mask=0xF)  # the other bits are flags
_TAKES_A_PID = (
    "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo prlimit64 migrate_pages move_pages "
    "sched_setaffinity sched_setattr sched_setparam sched_setscheduler"
)
_RULES = (
    # Other processes. The child's own must stay in one group: that is how the keeper knows them.
    Rule("setsid setpgid setpriority ioprio_set", PRETEND),
    Rule(_TAKES_A_PID, ALLOW, [Condition(0, 0)]),
    Rule(_TAKES_A_PID, ASK_KEEPER),
    Rule("pidfd_open pidfd_send_signal", ABSENT),
    *(Rule("fcntl", REFUSE, [Condition(1, command)]) for command in (_F_SETOWN, _F_SETOWN_EX)),
    *(Rule("ioctl", REFUSE, [Condition(1, command)]) for command in (_FIOSETOWN, _SIOCSPGRP)),
    # The network. A datagram, or TCP's fast open, can be sent anywhere without connect().
    Rule("socket bind listen connect", ASK_KEEPER),
    Rule("socketpair", ALLOW, [Condition(0, socket.AF_UNIX), _IS_A_STREAM]),
    Rule("socketpair", REFUSE),
    Rule("sendto sendmmsg", REFUSE, [seccomp.has_flag(3, socket.MSG_FASTOPEN)]),
    Rule("sendmsg", REFUSE, [seccomp.has_flag(2, socket.MSG_FASTOPEN)]),
    *(Rule("setsockopt", REFUSE, [Condition(1, a), Condition(2, b)]) for a, b in _ROUTING_OPTIONS),
    # Files. The first two versions of Landlock let anyone empty a file.
    Rule("truncate", REFUSE),
    *(
        rule
        for call, flags in (("open", 1), ("openat", 2))
        for rule in (
            Rule(call, REFUSE, [Condition(flags, os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)]),
            Rule(call, REFUSE, [seccomp.has_flag(flags, os.O_ACCMODE)]),
            # Shared memory is opened in this mode, and the keeper redirects /dev/shm.
            Rule(call, ASK_KEEPER, [Condition(flags, os.O_RDWR, os.O_ACCMODE)]),
        )
    ),
    Rule("link linkat unlink unlinkat", ASK_KEEPER),
    Rule("fallocate", PRETEND | errno.EOPNOTSUPP),  # it could fill the disk between two checks
)


class LandlockJail(Jail):
    def prepare(self) -> None:
        self._abi = linux.call("landlock_create_ruleset", None, 0, _QUERY_VERSION)
        if self.settings.landlock_abi is not None:
            self._abi = min(self._abi, self.settings.landlock_abi)
        if self._abi < 1:
            raise OSError("this kernel has no Landlock")
        self._known = (1 << _RIGHTS_IN_ABI[min(self._abi, 3)]) - 1
        self._filter = seccomp.compile_rules((*_RULES, *seccomp.COMMON_RULES))
        # A child gets only what two sets of rules both allow. The shared set leaves out each
        # secret and is slow to make, so it is made once. A child's own set shuts out the others.
        view, folder = self.settings.view, self.settings.folder
        for_any_child = [("/proc", _READ | _LIST), (str(folder), ~_MAKE_DEVICE)]
        for_any_child += [(str(_PCI), _LIST), *((str(p), _READ) for p in _PCI.glob("*/class"))]
        self._shared_rules = self._ruleset([*_grants(view, view.hidden), *for_any_child])
        self._own_grants = [*_grants(view, [folder]), ("/sys", _READ | _LIST)]

    def build(self) -> Path:
        linux.drop_privileges()  # the keeper acts for the child, so it must have no more rights
        folder = super().build()
        self._broker = Broker(folder / "shm")
        return folder

    def confine(self, folder: Path) -> list[int]:
        own_rules = self._ruleset([*self._own_grants, (str(folder / "scratch"), ~_MAKE_DEVICE)])
        for ruleset in (self._shared_rules, own_rules):
            linux.call("landlock_restrict_self", ruleset, 0)
            os.close(ruleset)
        # A DataLoader worker's exit would interrupt a call that is waiting for the keeper.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:
            return [seccomp.install(self._filter, _NEW_LISTENER | _WAIT_KILLABLE)]
        except OSError:  # before Linux 5.19
            return [seccomp.install(self._filter, _NEW_LISTENER)]

    def answer(self, fd: int) -> None:
        self._broker.answer(fd)

    def _ruleset(self, grants: Sequence[tuple[str, int]]) -> int:
        tcp = _TCP_BIND_AND_CONNECT if self._abi >= _TCP_ABI else 0
        scopes = _SCOPE_SOCKETS_AND_SIGNALS if self._abi >= _SCOPE_ABI else 0
        handled = struct.pack("QQQ", self._known, tcp, scopes)
        ruleset = linux.call("landlock_create_ruleset", handled, len(handled), 0)
        for path, rights in grants:
            with suppress(FileNotFoundError, PermissionError):
                _grant(ruleset, path, rights & self._known)
        return ruleset


def _grants(view: FileView, hidden: Sequence[Path]) -> Iterator[tuple[str, int]]:
    for place in view.shown:
        yield from _grants_around(hidden, place)
    # Python lists a folder to import from it. That right covers subfolders, but opens no file.
    yield from ((os.path.realpath(entry), _LIST) for entry in view.import_path)
    yield from ((path, _READ | _LIST) for path in _ALSO_READABLE)
    yield from ((str(device), _READ | _WRITE | _TRUNCATE) for device in DEVICES)


def _grants_around(hidden: Sequence[Path], place: Path) -> Iterator[tuple[str, int]]:
    """Landlock can only add rights, so a folder with a secret in it is granted entry by entry."""
    inside = [secret for secret in hidden if secret.is_relative_to(place)]
    if place in inside or place.is_symlink():
        return
    if inside:
        yield str(place), _LIST
        for entry in place.iterdir():
            yield from _grants_around(inside, entry)
    else:
        yield str(place), _EXECUTE | _READ | _LIST


def _grant(ruleset: int, path: str, rights: int) -> None:
    fd = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= _FILE_RIGHTS
        if rights:
            linux.call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, fd))
    finally:
        os.close(fd)
