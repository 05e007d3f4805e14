"""Isolation by file permissions alone, for root in a container that allows nothing better.

Each child becomes a user that has no account and owns nothing but its scratch folder.
"""

import os
import pwd
import stat
from collections.abc import Iterable
from pathlib import Path

from collatelab.sandbox import linux
from collatelab.sandbox.jail import Jail

# Containers often have only the first 65,536 ids.
_FIRST_ID, _IDS = 40_000, 20_000


def exposed(secrets: Iterable[Path]) -> list[Path]:
    """The places that are not inside a folder which root alone may enter."""

    def is_root_only(folder: Path) -> bool:
        info = folder.stat()
        return stat.S_ISDIR(info.st_mode) and info.st_uid == 0 and not info.st_mode & 0o011

    real = (path.resolve() for path in secrets)
    return [p for p in real if not any(is_root_only(f) for f in (p, *p.parents) if f.exists())]


class AccountJail(Jail):
    def prepare(self) -> None:
        if os.geteuid() != 0:
            raise OSError("only root can run a submission as another user")
        self._taken = {user.pw_uid for user in pwd.getpwall()}
        self.settings.folder.chmod(0o711)

    def build(self) -> Path:
        # From the keeper's PID, so that submissions which run side by side are different users.
        self._id = _FIRST_ID + os.getpid() % _IDS
        while self._id in self._taken:
            self._id += 1
        folder = super().build()
        folder.chmod(0o711)
        (folder / "scratch").chmod(0o700)
        os.chown(folder / "scratch", self._id, self._id)
        return folder

    def confine(self, folder: Path) -> list[int]:
        self.limit_tasks()
        os.setgroups([])
        os.setresgid(self._id, self._id, self._id)
        os.setresuid(self._id, self._id, self._id)
        os.umask(0o077)
        linux.drop_privileges()
        # A change of user undoes both of these.
        linux.die_with_parent()
        linux.allow_inspection()
        for path in (os.__file__, __file__):
            if not os.access(path, os.R_OK):
                raise OSError(f"other users cannot read {path}")
        return []
