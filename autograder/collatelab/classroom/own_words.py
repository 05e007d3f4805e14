"""The parts of a submission that only a person can judge."""

import re

from collatelab.notebook.plan import Run, make_plan
from collatelab.notebook.submission.choose import Work
from collatelab.notebook.written import find_written_answer

_LONGEST = 20_000
_GUESS = re.compile(r"^predict\(", re.MULTILINE)


def written_answer(work: Work) -> str | None:
    found = find_written_answer(work)
    return found and _shortened(found)


def other_code(work: Work) -> str:
    given = {cell.source.strip() for cell in work.lesson.cells}
    runs = [step for step in make_plan(work.document, work.lesson).steps if isinstance(step, Run)]
    own = [run for run in runs if not run.answers and run.source.strip() not in given]
    own = [run for run in own if run.needed or not _GUESS.search(run.source)]
    return _shortened("\n\n".join(f"# Cell {run.number}\n{run.source}" for run in own))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n[The rest is in submitted/.]"
