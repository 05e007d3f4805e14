"""A file in a folder or a zip, read only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from collatelab.notebook.limits import Refused, megabytes


@dataclass(frozen=True)
class Entry:
    """A file, or a folder if `load` is None. `read` raises Refused when it cannot be used."""

    parts: tuple[str, ...]
    size: int = 0
    load: Callable[[], bytes] | None = None
    # Set when the entry is refused without being opened.
    problem: str = ""

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.parts[-1]).suffix.lower()

    @property
    def is_folder(self) -> bool:
        return self.load is None and not self.problem

    def at(self, *parts: str) -> "Entry":
        return replace(self, parts=parts)

    def read(self, limit: int) -> bytes:
        if self.problem or self.load is None:
            raise Refused(self.problem or "It is a folder.")
        if self.size > limit:
            raise Refused(f"It is {megabytes(self.size)}, and the limit is {megabytes(limit)}.")
        try:
            return self.load()
        except OSError as error:
            raise Refused(f"It could not be read: {error.strerror}.") from error
