"""Each result, kept with what it was graded from, and the rule for when it still holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from collatelab.core.result import ExerciseResult, SubmissionResult
from collatelab.course.assignment import Assignment
from collatelab.course.fingerprints import digest, release
from collatelab.grading.options import Options
from collatelab.grading.versioned import read_versioned, write_versioned
from collatelab.notebook.plan import make_plan
from collatelab.notebook.submission.choose import Work

FORMAT = 2


class Reuse(Enum):
    """Which stored verdicts stand, of those whose inputs have not changed."""

    ANY_RELEASE = auto()  # a grade that students may have seen
    THIS_RELEASE = auto()  # only what grading again would give
    NOTHING = auto()


@dataclass(frozen=True)
class ExerciseInputs:
    """What a user can change of an exercise. The engine and the built-in key are not in it."""

    seed: int
    fingerprint: str
    points: float


@dataclass(frozen=True)
class Inputs:
    submission: str  # a digest
    exercises: Mapping[str, ExerciseInputs]


def exercise_inputs(assignment: Assignment, seed: int) -> dict[str, ExerciseInputs]:
    return {
        name: ExerciseInputs(seed, exercise.fingerprint(), exercise.points)
        for name, exercise in assignment.exercises.items()
    }


def code_digest(work: Work) -> str:
    """Any change of code touches every exercise, since one cell can alter another."""
    code = [(n, cell.id, cell.source) for n, cell in enumerate(work.document.cells) if cell.is_code]
    answers = make_plan(work.document, work.lesson).code  # some are in Markdown cells
    return digest([code, dict(answers), dict(work.attachments)])


@dataclass(frozen=True)
class Origin:
    """How one exercise's verdict came about."""

    release: str
    inputs: ExerciseInputs
    timeout: float
    sandbox: bool


@dataclass(frozen=True)
class StoredResult:
    result: SubmissionResult
    submission: str  # a digest
    release: str  # that last read the submission
    code: str = ""  # its `code_digest`
    origins: dict[str, Origin] = field(default_factory=dict)  # by exercise
    isolation: str | None = None  # None when nothing was run
    # By question, without those not found. Earlier releases stored the one answer.
    written: dict[str, str] | str | None = None
    other_code: str = ""  # the student's own cells that are no exercise's answer
    # Where the grader failed, the result that this one was meant to replace.
    earlier: "StoredResult | None" = None

    @property
    def has_failed(self) -> bool:
        return self.result.status == "ungraded"

    @property
    def last_finished(self) -> "StoredResult | None":
        return self.earlier if self.has_failed else self

    @property
    def releases(self) -> set[str]:
        return {origin.release for origin in self.origins.values()} or {self.release}

    def stale_because(self, now: Inputs) -> str:
        """Empty while the result is current."""
        if self.submission != now.submission:
            return "the submission has changed since it was graded"
        if self.result.status != "graded":
            return ""
        if not self.origins:  # format 1, with a key that fits nothing here
            return "the seed, or a lesson or key of your own, has changed since it was graded"
        then = {name: origin.inputs for name, origin in self.origins.items()}
        if added := [name for name in now.exercises if name not in then]:
            return f"the assignment has gained {', '.join(added)} since it was graded"
        if removed := [name for name in then if name not in now.exercises]:
            return f"the assignment has lost {', '.join(removed)} since it was graded"
        if any(then[name].seed != inputs.seed for name, inputs in now.exercises.items()):
            return "the seed has changed since it was graded"
        if changed := [name for name, inputs in now.exercises.items() if then[name] != inputs]:
            return (
                f"the key, set-up, contract or points of {', '.join(changed)} "
                "changed after it was graded"
            )
        return ""

    def is_settled(self, now: Inputs, options: Options, reuse: Reuse) -> bool:
        """Whether there is nothing to grade."""
        if self.has_failed or reuse is Reuse.NOTHING or self.stale_because(now):
            return False
        if reuse is Reuse.THIS_RELEASE and self.release != release():
            return False
        return all(self._stands(each, now, options, reuse) for each in self.result.exercises)

    def replaced_by(
        self, fresh: "StoredResult", now: Inputs, options: Options, reuse: Reuse
    ) -> "StoredResult":
        """`fresh`, but with each verdict of this one that still stands."""
        if fresh.has_failed:
            return replace(fresh, earlier=self)
        is_same_code = self.submission == fresh.submission or self.code == fresh.code
        if not is_same_code or fresh.result.status != "graded":
            return fresh
        kept = {e.id: e for e in self.result.exercises if self._stands(e, now, options, reuse)}
        exercises = tuple(kept.get(each.id, each) for each in fresh.result.exercises)
        origins = fresh.origins | {name: self.origins[name] for name in kept}
        return replace(fresh, result=replace(fresh.result, exercises=exercises), origins=origins)

    def _stands(self, verdict: ExerciseResult, now: Inputs, options: Options, reuse: Reuse) -> bool:
        then = self.origins.get(verdict.id)
        if reuse is Reuse.NOTHING or then is None or then.inputs != now.exercises.get(verdict.id):
            return False
        if reuse is Reuse.THIS_RELEASE:
            return then == Origin(release(), then.inputs, options.timeout, options.sandbox)
        # Time that was once allowed is not taken away by a later run with the default.
        had_less_time = then.timeout < options.timeout
        if then.release != release():
            return not (had_less_time and verdict.status == "timeout")
        return not had_less_time and then.sandbox == options.sandbox


@dataclass(frozen=True)
class Format1Result:
    """As release 0.1.0 stored a class's results. `classroom/upgrade.py` works out the origins."""

    digest: str
    key: str  # one digest of the seed, the whole key and the engine
    timeout: float
    sandbox: bool
    isolation: str | None
    result: SubmissionResult
    written: str | None = None
    other_code: str = ""

    def without_origins(self) -> StoredResult:
        rest = self.isolation, self.written, self.other_code
        return StoredResult(self.result, self.digest, "0.1.0", "", {}, *rest)


@dataclass(frozen=True)
class ResultStore:
    """A file for each result, written as soon as it exists, so that a rerun carries on."""

    folder: Path

    def get(self, name: str) -> StoredResult | None:
        found = self.as_written(name)
        return found.without_origins() if isinstance(found, Format1Result) else found

    def as_written(self, name: str) -> StoredResult | Format1Result | None:
        formats: dict[int, type] = {1: Format1Result, FORMAT: StoredResult}
        try:
            return read_versioned(self.folder / f"{name}.json", formats)
        except (FileNotFoundError, ValueError):
            return None  # grading it again loses nothing

    def put(self, name: str, stored: StoredResult) -> None:
        write_versioned(self.folder / f"{name}.json", FORMAT, stored)

    def format_1_names(self) -> list[str]:
        """Told by their first bytes, since every command asks."""
        start = b'{"format": 1,'
        return [p.stem for p in self.folder.glob("*.json") if _head(p, len(start)) == start]


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
