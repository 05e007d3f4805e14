"""The parts of a submission that only a person can judge."""

import re

from collatelab.notebook.plan import Run, make_plan
from collatelab.notebook.submission.choose import Work
from collatelab.notebook.written import find_written_answers

_CUT = "[The rest is in submitted/.]"
_NOT_SHOWN = "[A picture that cannot be shown here. It is in the notebook that was handed in.]"
_LONGEST = 20_000
_MOST_PICTURE_TEXT = 3_000_000  # of base64, in one answer
_GUESS = re.compile(r"^predict\(", re.MULTILINE)
_PICTURE = re.compile(
    r"(?:!\[[^]\n]{0,200}]\()?(data:image/[\w+.-]{1,20};base64,[A-Za-z0-9+/=]+)\)?"
)
# An SVG picture can hold a script.
_SHOWN = tuple(f"data:image/{kind};" for kind in ("png", "jpeg", "gif", "webp"))


def written_answers(work: Work) -> dict[str, str]:
    return {cell: _bounded(text) for cell, text in find_written_answers(work).items()}


def words_and_pictures(answer: str) -> list[tuple[str, str]]:
    """Each run of text, and the data URL of the picture that follows it, if one does."""
    pieces = _PICTURE.split(answer)
    return [
        (text, url) if not url or url.startswith(_SHOWN) else (text + _NOT_SHOWN, "")
        for text, url in zip(pieces[::2], [*pieces[1::2], ""])
    ]


def _bounded(answer: str) -> str:
    kept, words, room = "", 0, _MOST_PICTURE_TEXT
    for text, url in words_and_pictures(answer):
        if words + len(text) > _LONGEST:
            return f"{kept}{text[: max(_LONGEST - words, 0)]}\n{_CUT}"
        kept += text
        words += len(text) + len(_NOT_SHOWN)
        if len(url) > room:
            kept += _NOT_SHOWN
        elif url:
            kept, room = f"{kept}![]({url})", room - len(url)
    return kept


def other_code(work: Work) -> str:
    given = {cell.source.strip() for cell in work.lesson.cells}
    runs = [step for step in make_plan(work.document, work.lesson).steps if isinstance(step, Run)]
    own = [run for run in runs if not run.answers and run.source.strip() not in given]
    own = [run for run in own if run.needed or not _GUESS.search(run.source)]
    return _shortened("\n\n".join(f"# Cell {run.number}\n{run.source}" for run in own))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n{_CUT}"
