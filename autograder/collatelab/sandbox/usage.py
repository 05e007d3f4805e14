"""What a child's processes are using, and which limit that breaks."""

from dataclasses import dataclass

from collatelab.runtime.stopped import Stopped
from collatelab.sandbox.limits import Limits, megabytes


@dataclass
class Usage:
    cpu_seconds: float = 0
    memory_bytes: int = 0
    processes: int = 0
    threads: int = 0
    scratch_bytes: int = 0
    scratch_files: int = 0
    scratch_unreadable: bool = False  # such a folder could hold any amount

    def fault(self, limits: Limits) -> Stopped | None:
        """The first limit broken. CPU time has a budget of its own."""
        if self.processes > limits.processes:
            reason = f"it started more than {limits.processes} processes"
        elif self.threads > limits.threads:
            reason = f"it started more than {limits.threads} threads"
        elif self.scratch_files > limits.scratch_files:
            reason = f"it made more than {limits.scratch_files} files"
        elif self.scratch_bytes > limits.scratch_bytes:
            reason = f"it wrote more than {megabytes(limits.scratch_bytes)} of files"
        elif self.scratch_unreadable:
            reason = "it made a folder that is locked, or nested too deep to be read"
        elif self.memory_bytes > limits.memory_bytes:
            reason = f"it used more than {megabytes(limits.memory_bytes)} of memory"
        else:
            return None
        return Stopped("crashed", reason)


class CpuClock:
    """The CPU time of a changing set of processes. It never runs backwards.

    A process's time passes to the parent that waits for it. If none does, the last reading is all
    that is left of it.
    """

    def __init__(self) -> None:
        self._own: dict[object, float] = {}
        self._total = 0.0

    def read(self, own: dict[object, float], waited_for: float) -> float:
        self._own.update(own)
        self._total = max(self._total, sum(own.values()) + waited_for, sum(self._own.values()))
        return self._total
