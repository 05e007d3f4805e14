"""Isolation by Linux namespaces: each child has its own files, processes and network.

The warm process builds the read-only view once. Each keeper is process 1 of a new namespace, so
the kernel ends everything else there when the keeper goes.
"""

import fcntl
import os
import re
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox import linux, mounts, scratch, seccomp
from collatelab.sandbox.child_main import discard_standard_streams
from collatelab.sandbox.jail import Jail
from collatelab.sandbox.launch_settings import HOME_VARIABLES
from collatelab.sandbox.limits import MB

_MOUNT, _HOST_NAME, _IPC = 0x00020000, 0x04000000, 0x08000000
_USER, _PID, _NETWORK = 0x10000000, 0x20000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_STUDENT_ID = 1000


class NamespaceJail(Jail):
    def prepare(self) -> None:
        self._filter = seccomp.compile_rules(seccomp.COMMON_RULES)
        _enter_user_namespace(0, _PID | _HOST_NAME)
        socket.sethostname("localhost")
        if inner := os.fork():
            # Only a forked process enters the new PID namespace. Its parent stays outside,
            # where it can still see the launcher's folder and remove it.
            if os.waitpid(inner, 0)[1] == 0:  # after a failure, Landlock will need the folder
                scratch.remove(self.settings.folder)
            os._exit(0)
        linux.die_with_parent()
        linux.call("unshare", _MOUNT)
        mounts.enter_view(self.settings.view, self.settings.folder)
        # The old descriptors lead to /dev/null on a writable mount, so open them again.
        discard_standard_streams()
        # For the imports' own use. Each child has fresh ones mounted over these.
        mounts.mount_memory(mounts.SCRATCH, 64 * MB)
        mounts.mount_memory(mounts.SHARED_MEMORY, 64 * MB)
        os.environ.update(dict.fromkeys(HOME_VARIABLES, str(mounts.SCRATCH)))

    def fork_keeper(self) -> int:
        limits = self.settings.limits
        ours = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("pid", "mnt")]
        keeper = None
        try:
            linux.call("unshare", _PID | _MOUNT)
            # OpenMP may make a file in /dev/shm at the fork, named by PID. Every keeper is
            # process 1, so each needs its own /dev/shm before it is forked.
            mounts.mount_memory(mounts.SHARED_MEMORY, 2 * limits.memory_bytes)
            keeper = os.fork()
            return keeper
        finally:
            for fd in ours:
                if keeper != 0:
                    linux.call("setns", fd, 0)
                os.close(fd)

    def build(self) -> Path:
        limits = self.settings.limits
        # With room past the limits, so that the grader can see which one was broken.
        mounts.mount_memory(mounts.SCRATCH, 2 * limits.scratch_bytes, 2 * limits.scratch_files)
        mounts.mount_proc(mounts.PROC)
        _enter_user_namespace(_STUDENT_ID, _MOUNT | _NETWORK | _IPC)
        # Under a grader that is root, the submission would be the owner of /proc/sys.
        mounts.make_read_only(mounts.PROC)
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return mounts.SCRATCH.parent

    def confine(self, folder: Path) -> list[int]:
        if _counts_tasks_by_namespace():
            self.limit_tasks()
        # The keeper keeps its capabilities, so the child cannot inspect its memory or files.
        linux.drop_privileges()
        seccomp.install(self._filter)
        return []

    def kill_all(self, child: int) -> None:
        if os.getpid() == 1:  # where -1 means this namespace and nothing else
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
        super().kill_all(child)

    def tear_down(self, folder: Path) -> None:
        """The child's files are in memory, and go with its mount namespace."""

    def finish(self) -> None:
        """The process that stayed outside, in `prepare`, removes the launcher's folder."""


def _enter_user_namespace(new_id: int, namespaces: int) -> None:
    """Enter a new user namespace, with these others, as this user and group."""
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", _USER | namespaces)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{new_id} {user} 1"),
        ("gid_map", f"{new_id} {group} 1"),
    ):
        Path("/proc/self", name).write_bytes(text.encode())


def _counts_tasks_by_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC counted everything that the instructor had running."""
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]
