"""Filter system calls: the rules that namespaces and Landlock share, and their compiler."""

import ctypes
import errno
import socket
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from collatelab.sandbox import linux
from collatelab.sandbox.syscalls import ARCHITECTURE, LAST_REVIEWED, NUMBERS

ALLOW = 0x7FFF0000
ASK_KEEPER = 0x7FC00000
PRETEND = 0x00050000  # do nothing, and report success
REFUSE = PRETEND | errno.EPERM
ABSENT = PRETEND | errno.ENOSYS  # libraries then fall back on an older call

_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_MODE_FILTER = 1
_CLONE_NEWUSER = 0x10000000
_AT_FDCWD = -100 & 0xFFFFFFFF
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820


@dataclass(frozen=True)
class Condition:
    """Holds when the masked low 32 bits of an argument equal a value."""

    index: int
    value: int
    mask: int = 0xFFFFFFFF


@dataclass(frozen=True)
class Rule:
    """What happens to these calls, separated by spaces, when every condition holds."""

    calls: str
    action: int
    conditions: Sequence[Condition] = ()


def has_flag(index: int, flag: int) -> Condition:
    return Condition(index, flag, flag)


COMMON_RULES = (
    # Other processes, and kernel facilities that all namespaces share.
    Rule("ptrace process_vm_readv process_vm_writev perf_event_open bpf userfaultfd", REFUSE),
    Rule("add_key keyctl request_key syslog fanotify_init inotify_init inotify_init1", REFUSE),
    Rule("prlimit64", REFUSE, [Condition(0, 1)]),  # in a namespace, process 1 is the keeper
    # A user namespace would give back the right to mount.
    Rule("unshare setns", REFUSE),
    Rule("clone", REFUSE, [has_flag(0, _CLONE_NEWUSER)]),
    # These keep their arguments where a filter cannot see them.
    Rule("clone3 openat2 io_uring_setup", ABSENT),
    # Memory that would belong to no process, and so escape the limit.
    Rule("memfd_create memfd_secret mq_open mq_unlink shmget shmat shmctl", ABSENT),
    Rule("msgget msgsnd msgrcv msgctl semget semop semtimedop semctl", ABSENT),
    # Landlock does not guard a file's attributes, and /proc/self/exe leads past a read-only mount.
    # Copying a file sets them, so they must seem to work.
    Rule("chmod fchmod fchmodat chown fchown lchown fchownat", PRETEND),
    Rule("utime utimes futimesat", PRETEND),
    # Path.touch() takes success to mean that the file exists. So the call fails when it asks for
    # the present time (no times given), and the file is then opened instead.
    Rule("utimensat", REFUSE, [Condition(2, 0), Condition(3, 0), Condition(0, _AT_FDCWD)]),
    Rule("utimensat", PRETEND),
    Rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", PRETEND),
    Rule("ioctl", REFUSE, [Condition(1, _FS_IOC_SETFLAGS)]),
    Rule("ioctl", REFUSE, [Condition(1, _FS_IOC_FSSETXATTR)]),
    Rule("socket socketpair", ALLOW, [Condition(0, socket.AF_UNIX)]),
    Rule("socket", ALLOW, [Condition(0, socket.AF_INET)]),
    Rule("socket", ALLOW, [Condition(0, socket.AF_INET6)]),
    Rule("socket", ALLOW, [Condition(0, socket.AF_NETLINK), Condition(2, socket.NETLINK_ROUTE)]),
    Rule("socket socketpair", PRETEND | errno.EAFNOSUPPORT),
)


def compile_rules(rules: Iterable[Rule]) -> bytes:
    """A BPF program in which the first rule that fits a call decides. Other calls are allowed."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, ARCHITECTURE),
        (_RETURN, 0, 0, ABSENT),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_GREATER, 0, 1, LAST_REVIEWED),
        (_RETURN, 0, 0, ABSENT),
    ]
    for rule in rules:
        # A failed test lands just past the return, where the call's number is loaded again.
        body = [(_RETURN, 0, 0, rule.action)]
        for test in rule.conditions:
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * test.index)
            body[:0] = [load, (_AND, 0, 0, test.mask), (_IF_EQUAL, 0, len(body), test.value)]
        if rule.conditions:
            body.append((_LOAD, 0, 0, _NUMBER_AT))
        for name in rule.calls.split():
            if (number := NUMBERS[name]) is not None:
                program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def install(program: bytes, flags: int = 0) -> int:
    """Filter this process and all that it starts, for good."""
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    return linux.call("seccomp", _SET_MODE_FILTER, flags, header)
