"""How a student's code ends when it neither returns nor raises."""

from collatelab.core.result import ExerciseStatus


class Stopped(Exception):
    """The code met a limit, or its process died. `position` is the statement or input it was at."""

    def __init__(self, status: ExerciseStatus, reason: str, position: int | None = None) -> None:
        super().__init__(reason)
        self.status, self.position = status, position
