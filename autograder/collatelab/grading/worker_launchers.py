"""A Dask worker's warm processes, which outlive a task. Each hides the folders of one run."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from collatelab.grading.local import start_launcher
from collatelab.sandbox.launcher import Launcher

_Settings = tuple[bool, tuple[Path, ...]]

_lock = threading.Lock()
_launchers: dict[_Settings, Launcher] = {}
_borrowers: Counter[_Settings] = Counter()


@contextlib.contextmanager
def borrowed_launcher(sandbox: bool, hidden: tuple[Path, ...]) -> Iterator[Launcher]:
    """Starting one closes those that no task is using."""
    settings = sandbox, hidden
    with _lock:
        if settings not in _launchers:
            for idle in [other for other in _launchers if not _borrowers[other]]:
                _launchers.pop(idle).close()
            _launchers[settings] = start_launcher(sandbox, hidden)
        launcher = _launchers[settings]
        _borrowers[settings] += 1
    try:
        yield launcher
    finally:
        with _lock:
            _borrowers[settings] -= 1
