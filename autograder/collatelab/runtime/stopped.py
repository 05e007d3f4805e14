"""How a student's code ends when it neither returns nor raises."""

from collatelab.core.result import ExerciseStatus


class Stopped(Exception):
    """The code met a limit, or its process died. `position` is the statement or input it was at.

    `may_be_ours` if something other than the code may have ended it, as the system does when it
    runs out of memory.
    """

    def __init__(
        self,
        status: ExerciseStatus,
        reason: str,
        position: int | None = None,
        may_be_ours: bool = False,
    ) -> None:
        super().__init__(reason)
        self.status, self.position, self.may_be_ours = status, position, may_be_ours


class TimeIsUp(Exception):
    """The deadline for grading the whole submission has passed, so no more code is run."""
