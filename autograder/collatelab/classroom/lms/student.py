"""A student, and how to tell that two records are the same person."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import permutations
from typing import TypeVar

Key = TypeVar("Key")

_KEYS = ("canvas_id", "id", "login", "number", "email")
# What a match rests on, from the surest down.
_SAME_FIELD, _OTHER_FIELD, _WITHOUT_ZEROS, _NAME = range(4)


@dataclass(frozen=True)
class Student:
    """In a roster, `id` is unique and safe as a folder's name. Any other field may be ""."""

    id: str
    name: str = ""
    first_name: str = ""
    last_name: str = ""
    login: str = ""
    # The institution's number: Canvas's SIS User ID, Blackboard's Student ID, Moodle's ID number.
    number: str = ""
    email: str = ""
    canvas_id: str = ""
    section: str = field(default="", compare=False)
    # The id that the roster gives them now, where the class still knows them by an earlier one.
    listed_as: str = ""

    @property
    def aliases(self) -> frozenset[str]:
        """What a file may call the student. Canvas's id is left out: it may be another's number."""
        return _aliases(self.id, self.listed_as, self.login, self.number, self.email)

    @property
    def label(self) -> str:
        key = self.id or self.login or self.email or self.number or self.canvas_id
        return f"{self.name} ({key})" if self.name and key else self.name or key


def students_named(name: str, students: Sequence[Student]) -> list[str]:
    """By id, username, email or number."""
    ids = [s.id for s in students if s.id == name]
    return ids or [s.id for s in students if name.strip().casefold() in s.aliases]


@dataclass(frozen=True)
class Match:
    """The student, if there is no doubt; otherwise the ids of those whom it might be."""

    student: str | None
    candidates: tuple[str, ...] = ()
    by_name: bool = False


def match(roster: Sequence[Student], people: Mapping[Key, Student]) -> dict[Key, Match]:
    """Find each person in the roster. No two different people are given the same student."""
    index: dict[tuple[int, str], set[Student]] = defaultdict(set)
    for student in roster:
        for clue in _clues(student):
            index[clue].add(student)
    found = {key: _candidates(index, person) for key, person in people.items()}
    claims: dict[Student, list[tuple[int, Student]]] = defaultdict(list)
    for key, (basis, students) in found.items():
        if len(students) == 1:
            claims[students[0]].append((basis, people[key]))
    matches = {}
    for key, (basis, students) in found.items():
        rivals = [
            person for other, person in (claims[students[0]] if students else []) if other <= basis
        ]
        # The same record twice is one person, as for two sections; the same name twice is not.
        alone = len(rivals) == 1 or (basis < _NAME and set(rivals) == {people[key]})
        ids = tuple(sorted(student.id for student in students))
        is_sure = len(students) == 1 and alone
        matches[key] = Match(ids[0], ids, basis == _NAME) if is_sure else Match(None, ids)
    return matches


def names_differ(one: str, other: str) -> bool:
    """True when both are known and have no word in common."""
    words, others = _words(one), _words(other)
    if not words or not others:
        return False
    return set(words).isdisjoint(others) and _spellings(one).isdisjoint(_spellings(other))


def names_agree(one: str, other: str) -> bool:
    """True when both are known and are the same, but for order, accents or a middle name."""
    fewer, more = sorted((set(_words(one)), set(_words(other))), key=len)
    return (len(fewer) > 1 and fewer <= more) or not _spellings(one).isdisjoint(_spellings(other))


def is_ruled_out(student: Student, person: Student) -> bool:
    """Whether they are surely two people. A username or an email may have changed."""
    clashes = _clashes(student, person)
    if clashes & {"canvas_id", "number"}:
        return True
    return bool(clashes) and names_differ(student.name, person.name)


@cache
def _aliases(*ids_and_email: str) -> frozenset[str]:
    found = (*ids_and_email, ids_and_email[-1].partition("@")[0])
    return frozenset(alias.casefold() for alias in found if alias)


def _candidates(
    index: Mapping[tuple[int, str], set[Student]], person: Student
) -> tuple[int, list[Student]]:
    clues = list(_clues(person))
    for basis in (_SAME_FIELD, _OTHER_FIELD, _WITHOUT_ZEROS, _NAME):
        students = {s for clue in clues if clue[0] == basis for s in index.get(clue, ())}
        if basis > _SAME_FIELD:
            students = {s for s in students if not _contradicts(s, person)}
            if basis == _WITHOUT_ZEROS and person.name:
                # 429 may be what a spreadsheet made of 00429, or it may be someone else.
                students = {s for s in students if not s.name or names_agree(s.name, person.name)}
        else:
            # A plain file's id may be no more than a row number, so alone it proves little.
            sure = set(_same_field_clues(replace(person, id="")))
            students = {
                s
                for s in students
                if sure & set(_same_field_clues(s)) or not _contradicts(s, person)
            }
        if len(students) > 1 and basis == _SAME_FIELD:
            # Two students may share a placeholder such as "n/a" in one column.
            agreed = {
                s: len(set(_clues(s)).intersection(_same_field_clues(person))) for s in students
            }
            students = {s for s in students if agreed[s] == max(agreed.values())}
        if students:
            return basis, list(students)
    return _NAME, []


def _contradicts(student: Student, person: Student) -> bool:
    return names_differ(student.name, person.name) or bool(_clashes(student, person))


def _clashes(student: Student, person: Student) -> set[str]:
    pairs = {key: (getattr(student, key), getattr(person, key)) for key in _KEYS if key != "id"}
    return {
        key
        for key, (ours, theirs) in pairs.items()
        if ours and theirs and ours.casefold().lstrip("0") != theirs.casefold().lstrip("0")
    }


def _same_field_clues(person: Student) -> list[tuple[int, str]]:
    values = ((key, getattr(person, key).casefold()) for key in _KEYS)
    return [(_SAME_FIELD, f"{key}:{value}") for key, value in values if identifies(value)]


def _clues(person: Student) -> Iterable[tuple[int, str]]:
    yield from _same_field_clues(person)
    for alias in filter(identifies, person.aliases):
        yield _OTHER_FIELD, alias
        if alias.isdigit():
            yield _WITHOUT_ZEROS, alias.lstrip("0")
    yield from ((_NAME, spelling) for spelling in _spellings(person.name))


def identifies(value: str) -> bool:
    """Not a placeholder, nor a long number that a spreadsheet has rounded to 1.23E+11."""
    return re.fullmatch(r"\W*|n/a|none|null|nan|\d[.,]\d+e\+\d+", value) is None


@cache
def _words(name: str) -> list[str]:
    bare = unicodedata.normalize("NFKD", name.casefold())
    words = (re.sub(r"\W", "", word) for word in re.split(r"[\s,_]+", bare))
    return [word for word in words if word]


@cache
def _spellings(name: str) -> set[str]:
    """The words run together in each order, since Canvas writes "Last, First" as "lastfirst"."""
    words = _words(name)
    rotations = (words[n:] + words[:n] for n in range(len(words)))
    orders = permutations(words) if len(words) < 5 else rotations
    return {"".join(order) for order in orders if order}
