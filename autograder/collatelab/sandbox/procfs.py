"""Read a tree of processes from Linux's /proc. This runs for every message; psutil is too slow."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox import linux, scratch
from collatelab.sandbox.limits import Limits
from collatelab.sandbox.usage import CpuClock, Usage

_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def descendants(root: int) -> Iterator[int]:
    if not _LISTS_CHILDREN:
        import psutil

        with suppress(psutil.Error):
            yield from (process.pid for process in psutil.Process(root).children(recursive=True))
        return
    pending, seen = [root], set()
    while pending:
        parent = pending.pop()
        for thread in _list(f"/proc/{parent}/task"):
            for pid in map(int, _read(f"/proc/{parent}/task/{thread}/children").split()):
                if pid not in seen:  # an orphan can move during the walk
                    seen.add(pid)
                    pending.append(pid)
                    yield pid


def sockets(pid: int) -> Iterator[int]:
    """The inodes of a process's sockets."""
    for _, target in _open_files(pid):
        if target.startswith("socket:["):
            yield int(target[8:-1])


class UsageMeter:
    """Measures all below a keeper. `mounted` says that its folders are file systems of its own."""

    def __init__(self, keeper: int, files: Path, shared: Path, limits: Limits, mounted: bool):
        self._keeper, self._files, self._shared = keeper, files, shared
        self._limits, self._mounted = limits, mounted
        self._clock = CpuClock()

    def read(self) -> Usage:
        usage, resident = Usage(), {}
        own: dict[object, float] = {}
        ticks = os.sysconf("SC_CLK_TCK")
        waited_for = sum(map(int, _status(self._keeper)[13:15]))
        for pid in descendants(self._keeper):
            if fields := _status(pid):
                own[pid, fields[19]] = (int(fields[11]) + int(fields[12])) / ticks
                waited_for += int(fields[13]) + int(fields[14])
                usage.threads += int(fields[17])
                resident[pid] = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
            usage.processes = len(resident)
            if usage.processes > self._limits.processes:
                break
        usage.cpu_seconds = self._clock.read(own, waited_for / ticks)

        if self._mounted:
            usage.scratch_bytes, usage.scratch_files = _file_system_use(self._files)
            shared, _ = _file_system_use(self._shared)
        else:
            most = self._limits.scratch_files
            files = scratch.measure(self._files, most)
            usage.scratch_bytes, usage.scratch_files, usage.scratch_unreadable = files
            shared, names, _ = scratch.measure(self._shared, most)  # it cannot hold a folder
            usage.scratch_files = max(usage.scratch_files, names)
            for pid in resident:
                usage.scratch_bytes += _unlinked_bytes(pid, self._files)
                shared += _unlinked_bytes(pid, self._shared)

        # Resident sizes are cheap to read, but count a shared page once for each process.
        # So the exact figure is needed only when their sum is over the limit.
        usage.memory_bytes = shared + sum(resident.values())
        if usage.memory_bytes > self._limits.memory_bytes:
            private, mapped = map(
                sum, zip((0, 0), *(_proportional_memory(*item) for item in resident.items()))
            )
            usage.memory_bytes = private + max(shared, mapped)
        return usage


def _proportional_memory(pid: int, resident: int) -> tuple[int, int]:
    """A process's fair share of ordinary and of shared memory, leaving out libraries."""
    try:
        # In a container, root may not look into another user's process except as that user.
        owner = os.stat(f"/proc/{pid}")
        path = f"/proc/{pid}/smaps_rollup"
        with linux.reading_as(owner.st_uid, owner.st_gid), open(path, "rb") as file:
            sizes = {row[0]: int(row[1]) * 1024 for row in map(bytes.split, file) if len(row) == 3}
    except PermissionError:
        return resident, 0
    except OSError:
        return (0, 0) if os.path.exists("/proc/self/smaps_rollup") else (resident, 0)
    return sizes.get(b"Pss_Anon:", sizes.get(b"Pss:", 0)), sizes.get(b"Pss_Shmem:", 0)


def _unlinked_bytes(pid: int, folder: Path) -> int:
    """Files that are open but have no name, such as a tempfile.TemporaryFile."""
    sizes = {}
    for link, target in _open_files(pid):
        if target.startswith(f"{folder}/"):
            with suppress(OSError):
                info = os.stat(link)
                if stat.S_ISREG(info.st_mode) and not info.st_nlink:
                    sizes[info.st_ino] = info.st_size
    return sum(sizes.values())


def _open_files(pid: int) -> Iterator[tuple[str, str]]:
    for fd in _list(f"/proc/{pid}/fd"):
        with suppress(OSError):
            yield (link := f"/proc/{pid}/fd/{fd}"), os.readlink(link)


def _file_system_use(folder: Path) -> tuple[int, int]:
    try:
        info = os.statvfs(folder)
    except OSError:
        return 0, 0
    return (info.f_blocks - info.f_bfree) * info.f_frsize, info.f_files - info.f_ffree - 1


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name; none once the process has gone."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _list(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []
