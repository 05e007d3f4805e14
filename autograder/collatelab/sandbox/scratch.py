"""Measure and remove a folder whose contents, depth and permissions a submission chose."""

import os
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path

_LONG_PATH = 300


def measure(folder: Path, most_files: int) -> tuple[int, int, bool]:
    """Bytes and entries under the folder, and whether a part of it could not be read.

    Counting stops once it is past `most_files`.
    """
    size = count = 0
    pending = [str(folder)]
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    count += 1
                    if count > most_files:
                        return size, count, False
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        with suppress(OSError):
                            size += entry.stat(follow_symlinks=False).st_size
        except (FileNotFoundError, NotADirectoryError):
            continue  # removed meanwhile
        except OSError:
            if os.name != "nt":  # Windows also refuses a folder that is being removed
                return size, count, True
    return size, count, False


def remove(folder: Path) -> None:
    """Like shutil.rmtree, but at any depth and whatever the permissions. It never raises."""
    pending, emptied = [str(folder)], []
    while pending:
        emptied.append(current := pending.pop())
        with suppress(OSError):
            for entry in list(os.scandir(current)):
                with suppress(OSError):
                    if not _is_real_folder(entry):
                        os.unlink(entry.path)
                        continue
                    os.chmod(path := entry.path, stat.S_IRWXU)
                    if (
                        len(path) > len(str(folder)) + _LONG_PATH
                    ):  # too long a path cannot be opened
                        path = os.path.join(folder, uuid.uuid4().hex)
                        os.rename(entry.path, path)
                    pending.append(path)
    for path in reversed(emptied):
        with suppress(OSError):
            os.rmdir(path)


def _is_real_folder(entry: os.DirEntry[str]) -> bool:
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_reparse_tag:
        return False  # a junction, which is a kind of link
    return entry.is_dir(follow_symlinks=False)
