"""Inside Gradescope's container: grade /autograder/submission, and write results.json."""

import json
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from collatelab.classroom.gradescope.setting import Setting
from collatelab.classroom.policy import under_policy
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.core.result import SubmissionResult
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.grading.local import start_launcher
from collatelab.judge.defaults import DEFAULT_TIMEOUT
from collatelab.learn.cards.text import exercise_text, printable
from collatelab.notebook.submission.choose import Flagged, Work, choose
from collatelab.notebook.submission.read import read_folder
from collatelab.sandbox.launcher import FORCE_VARIABLE, Launcher

Results = dict[str, Any]

# Gradescope ends a run after 10 minutes, unless told otherwise, and then reads no results.
GRADING_SECONDS = 510

_UNREADABLE = (
    "Your submission was NOT GRADED, because it could not be read as {lesson}.\n\n{cause}.\n\n"
    "Hand in the notebook {lesson}.ipynb again. The score of 0 stands only until you do."
)
_UNGRADED = (
    "Your submission was NOT GRADED, because the autograder failed. That is not your fault, "
    "and the 0 is not a mark for your work. Please tell your instructor."
)


def main(folder: Path) -> int:
    started = time.monotonic()
    try:
        results = _grade(folder, started + GRADING_SECONDS)
    except Exception:
        traceback.print_exc()  # only staff see what is printed
        results = _no_grade("ungraded", _UNGRADED)
    results |= {"output_format": "text", "test_output_format": "text", "test_name_format": "text"}
    results |= {"stdout_visibility": "hidden", "execution_time": round(time.monotonic() - started)}
    write_whole(folder / "results" / "results.json", json.dumps(results, indent=1))
    return int(results["extra_data"]["status"] == "ungraded")


def _grade(folder: Path, deadline: float) -> Results:
    setting = Setting.read(folder / "source")
    for course in sorted(folder.glob("source/courses/*")):
        catalog.use_course(course)
    lesson = setting.assignment(folder / "submission_metadata.json")
    others = [each for each in catalog.lessons().values() if each.name != lesson.name]
    [work] = choose(read_folder("submission", folder / "submission"), others, lesson)
    if isinstance(work, Flagged):
        return _no_grade("unreadable", _UNREADABLE.format(lesson=lesson.name, cause=work.cause))

    with _launcher(folder) as launcher:
        # Imported here, so that the grader and the warm process load torch side by side.
        from collatelab.grading.grader import grade_work

        result = grade_work(work, launcher, setting.seed, DEFAULT_TIMEOUT, deadline)
    print(f"Isolation: {launcher.isolation}")
    if result.status != "graded":
        raise RuntimeError(result.cause)
    for reason in result.review:
        print(f"Review: {reason}")
    details = {"status": "graded", "isolation": launcher.isolation, "review": list(result.review)}
    scored = under_policy(result, lesson, setting.credit, setting.mistakes)
    return _graded(scored, work, setting.visibility) | {"extra_data": details}


def _launcher(folder: Path) -> Launcher:
    try:
        return start_launcher(sandbox=True, hidden=[folder])
    except UserError:  # the container allows neither namespaces nor Landlock
        os.environ[FORCE_VARIABLE] = "user"
        return start_launcher(sandbox=True, hidden=[folder])


def _graded(result: SubmissionResult, work: Work[Assignment], visibility: str) -> Results:
    """What comes from reading the file is shown at once. What comes from running it may wait."""
    reading, bonus = work.notes, work.lesson.bonus
    tests: list[dict[str, Any]] = [
        {
            "name": f"{exercise.id} (bonus)" if exercise.id in bonus else exercise.id,
            "number": str(number),
            "score": exercise.score,
            "max_score": 0 if exercise.id in bonus else exercise.max_score,
            "status": "passed" if exercise.passed else "failed",
            "output": exercise_text(exercise),
            "visibility": visibility,
            "extra_data": {"status": exercise.status, "mistake": exercise.mistake},
        }
        for number, exercise in enumerate(result.exercises, 1)
    ]
    if running := [note for note in result.notes if note not in reading]:
        output = printable("\n".join(running))
        tests.append({"name": "Notes on your cells", "output": output, "visibility": visibility})
    if result.review:
        output = printable("\n".join([*result.review, "Ask your instructor to look at this."]))
        tests.append({"name": "Needs a person", "output": output, "visibility": visibility})

    lines = [f"Read {result.file} as {result.lesson}.", *reading]
    if missing := [e.id for e in result.exercises if e.status == "missing" and not e.code]:
        lines.append(f"There is no answer to {', '.join(missing)}. Did you save the notebook?")
    return {"score": result.score, "output": printable("\n".join(lines)), "tests": tests}


def _no_grade(status: str, message: str) -> Results:
    """Gradescope's contract has no blank score, so the text has to say what this 0 is."""
    return {"score": 0, "output": printable(message), "extra_data": {"status": status}}


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
