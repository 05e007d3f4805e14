"""A student's result, stored with what it was graded from."""

from dataclasses import dataclass

from collatelab.classroom.folder import read_record, write_record
from collatelab.classroom.hand_ins import HandIn
from collatelab.core.result import SubmissionResult


@dataclass(frozen=True)
class Record:
    digest: str
    key: str
    timeout: float
    sandbox: bool
    isolation: str | None
    result: SubmissionResult
    written: str | None = None  # the written answer: "" if left blank, None if not found
    other_code: str = ""  # the student's own cells that are no exercise's answer

    @classmethod
    def load(cls, hand_in: HandIn) -> "Record | None":
        try:
            stored = read_record(hand_in.record)
            return cls(result=SubmissionResult.from_dict(stored.pop("result")), **stored)
        except (OSError, ValueError, KeyError, TypeError):
            return None  # grading it again loses nothing

    def save(self, hand_in: HandIn) -> None:
        write_record(hand_in.record, vars(self))

    def stale_because(self, hand_in: HandIn) -> str:
        """Empty while the record is current."""
        if self.digest != hand_in.digest:
            return "the submission has changed since it was graded"
        if self.key != hand_in.key:
            return "the lesson, its key, the seed or the grader has changed since it was graded"
        return ""
