"""Build the read-only file system that submissions see, and move into it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from collatelab.sandbox import linux
from collatelab.sandbox.file_view import DEVICES, FileView

SCRATCH, SHARED_MEMORY, PROC = Path("/scratch"), Path("/dev/shm"), Path("/proc")

_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 32, 4096, 16384, 1 << 18
_DETACH = 2
_OWN_FILES = {
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/nsswitch.conf": "hosts: files\npasswd: files\ngroup: files\n",
    "etc/passwd": f"student:x:1000:1000::{SCRATCH}:/bin/sh\n",
    "etc/group": "student:x:1000:\n",
}
_OWN_LINKS = (
    (Path("/dev/fd"), "/proc/self/fd"),
    (Path("/dev/stdin"), "/proc/self/fd/0"),
    (Path("/dev/stdout"), "/proc/self/fd/1"),
    (Path("/dev/stderr"), "/proc/self/fd/2"),
)


def enter_view(view: FileView, root: Path) -> None:
    """Needs a mount namespace of its own. Afterwards nothing leads back to the real root."""
    _mount(None, Path("/"), None, _RECURSIVE | _PRIVATE)
    mount_memory(root)

    def inside(path: Path) -> Path:
        return root / path.relative_to("/")

    for place in sorted({*view.shown, *view.hidden, *DEVICES}):  # parents first
        target = inside(place)
        if place in view.hidden:
            mount_memory(target)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if place.is_dir():
            target.mkdir(exist_ok=True)
        elif not target.exists():
            target.touch()
        _mount(place, target, None, _BIND | _RECURSIVE)

    for place in (SCRATCH, SHARED_MEMORY, PROC, Path("/etc")):
        inside(place).mkdir(parents=True, exist_ok=True)
    mount_proc(inside(PROC))
    os.chdir(root)
    linux.call("pivot_root", b".", b".")
    linux.call("umount2", b".", _DETACH)
    os.chdir("/")

    for link, destination in (*view.links, *_OWN_LINKS):
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            os.symlink(destination, link)
    for name, text in _OWN_FILES.items():
        with suppress(FileExistsError), open(name, "x", encoding="utf-8") as file:
            file.write(text)
    for point in _mount_points():
        if point != PROC and os.path.exists(point):
            make_read_only(point)


def mount_memory(target: Path, size: int = 2**20, files: int = 10_000) -> None:
    options = f"mode=700,size={size},nr_inodes={files}".encode()
    _mount(None, target, b"tmpfs", _NO_SUID | _NO_DEVICES, options)


def mount_proc(target: Path) -> None:
    _mount(None, target, b"proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)


def make_read_only(point: Path) -> None:
    # The kernel refuses a remount that would lift one of the flags set outside.
    kept = os.statvfs(point).f_flag & (_NO_DEVICES | _NO_EXEC)
    _mount(None, point, None, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | kept)


def _mount_points() -> list[Path]:
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (row.split()[4] for row in rows)
    names = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), n) for n in escaped)
    return [Path(os.fsdecode(name)) for name in names]


def _mount(
    source: Path | None, target: Path, kind: bytes | None, flags: int, options: bytes | None = None
) -> None:
    try:
        origin = os.fsencode(source) if source else kind
        linux.call("mount", origin, os.fsencode(target), kind, flags, options)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
