"""An exercise's contract as text: cut from its lesson's prose, and headed for another notebook."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from collatelab.notebook.outline import POINT, WEIGHTED_POINT, Outline

_HEADING = re.compile(r"^#+ Exercise\b.*\n?", re.MULTILINE)
_POINTS = re.compile(r"^(#+ Exercise\b.*\()[\d.]+ points?", re.MULTILINE)
_PASSAGE = re.compile(r"<!--\s*for ([\w\s,]+?)\s*-->(.*?)<!--\s*end\s*-->", re.DOTALL)
_EARLIER = re.compile(r"your\s+(?:\w+\s+)?earlier\s+answers?")
_LESSON_LINK = re.compile(r"\[([^\]]+)\]\((?:\w+\.ipynb|README\.md)[^)]*\)")
_ALLOWS_CALLS = re.compile(r"\b(may call|may use|[Uu]se your)\b")


@dataclass(frozen=True)
class ContractText:
    body: str
    minutes: int | None
    passages: tuple[str, ...]  # of the lesson's other prose, which it relies on

    @property
    def mentions(self) -> set[str]:
        return _quoted_names(" ".join([*self.passages, self.body]))

    @property
    def allows(self) -> set[str]:
        """The names that it says an answer may call."""
        sentences = re.split(r"(?<=\.)\s+", " ".join(self.body.split()))
        return _quoted_names(" ".join(filter(_ALLOWS_CALLS.search, sentences)))

    @property
    def description(self) -> str:
        """For a reader who is not asked to write it: with no point."""
        body = self.body.partition(WEIGHTED_POINT)[0].partition(POINT)[0]
        return re.sub(r"(?m)^Write ", "This is ", body, count=1).strip()


def contract_of(lesson: Outline, exercise: str) -> ContractText:
    """From its heading to its answer. What leads up to the heading belongs to the lesson."""
    texts: list[str] = []
    for cell in lesson.cells[: lesson.cells.index(lesson.cell("answer", exercise))]:
        if cell.role == "check":
            texts = []
        elif cell.role == "text":
            texts.append(cell.source)
    text = "\n\n".join(texts)
    headings = list(_HEADING.finditer(text))
    body = text[headings[-1].end() :] if headings else "".join(texts[-1:])
    minutes = re.search(r"(\d+) minutes?", headings[-1][0]) if headings else None
    prose = "\n".join(cell.source for cell in lesson.cells if cell.role == "text")
    passages = [
        _alone(passage)
        for names, passage in _PASSAGE.findall(prose)
        if exercise in re.findall(r"\w+", names)
    ]
    body = _alone(_PASSAGE.sub(r"\2", body))
    others = tuple(passage for passage in passages if passage not in body)
    return ContractText(body, int(minutes[1]) if minutes else None, others)


def contract_id(exercise: str) -> str:
    return f"text-contract-{exercise}"


def heading(number: int, exercise: str, worth: str, minutes: int | None) -> str:
    time = f", about {minutes} minutes" if minutes else ""
    return f"### Exercise {number}: `{exercise}` ({worth}{time})"


def without_heading(text: str) -> str:
    return _HEADING.sub("", text)


def with_worth(text: str, worth: str) -> str:
    return _POINTS.sub(lambda found: found[1] + worth, text)


def with_callees(text: str, callees: Sequence[str], ready: Collection[str]) -> str:
    """Say what may be called in words that hold when the other exercises are not the lesson's."""
    if callees:
        text = _EARLIER.sub(" and ".join(f"your `{name}`" for name in callees), text)
    else:
        text = re.sub(rf"\s*You\s+may\s+(call|use)\s+{_EARLIER.pattern}\.", "", text)
    for name in callees if set(callees) & set(ready) else ():
        text = re.sub(rf"(\byour\s+`\w+`\s+and\s+)(?=`{name}`)", r"\1your ", text)
    for name in ready:
        text = re.sub(rf"\byour\s+(?=`{name}\b)", "the ready-made ", text)
        text = re.sub(rf"\bYour\s+(?=`{name}\b)", "The ready-made ", text)
    return text


def worth_of(points: float, is_bonus: bool = False) -> str:
    return f"{points:g} {'bonus ' if is_bonus else ''}point{'' if points == 1 else 's'}"


def _alone(text: str) -> str:
    """Its lesson's other exercises, and the other lessons, are not beside it now."""
    text = _LESSON_LINK.sub(r"\1", text)
    return re.sub(r",\s+here\s+and\s+in\s+every\s+exercise", "", text).strip()


def _quoted_names(text: str) -> set[str]:
    return set(re.findall(r"`(\w+)[`(]", text))
