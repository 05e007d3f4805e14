"""What a submission may use, and the error for a process that could not be started."""

from dataclasses import dataclass

MB = 2**20


@dataclass(frozen=True)
class Limits:
    """Each limit covers a child together with every process that it starts."""

    memory_bytes: int = 2048 * MB
    processes: int = 32
    threads: int = 256
    scratch_bytes: int = 256 * MB
    scratch_files: int = 5000
    message_bytes: int = 64 * MB
    wall_factor: float = 5
    wall_extra_seconds: float = 20

    def wall_seconds(self, cpu_seconds: float) -> float:
        """How long to wait for code that is allowed this much CPU time."""
        return cpu_seconds * self.wall_factor + self.wall_extra_seconds


class LaunchError(Exception):
    """The grader's own fault, which is never blamed on a student."""


class KilledFromOutside(LaunchError):
    """The warm process or a keeper has gone, as when the system runs out of memory."""


def megabytes(size: int) -> str:
    return f"{size / MB:g} MB"


def seconds(duration: float) -> str:
    return "1 second" if duration == 1 else f"{duration:g} seconds"
