"""Who is who from one roster to the next.

A student's work, marks and exam are filed under their id. So once anything is, they keep that id
for as long as any of their stable ids holds, whatever a later roster calls them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from collatelab.classroom.lms import Student, read_roster
from collatelab.classroom.lms.roster import safe_id
from collatelab.classroom.lms.student import (
    identifies,
    is_ruled_out,
    match,
    names_agree,
    names_differ,
)
from collatelab.core.errors import UserError
from collatelab.grading.versioned import read_versioned, write_versioned

FORMAT = 1

# The least likely to change first.
_KEYS = ("canvas_id", "number", "email", "login", "id")


@dataclass(frozen=True)
class Enrolment:
    student: Student  # as last listed
    rosters: list[int]  # those that listed them, numbered in the order that they were saved

    def could_be(self, other: "Enrolment") -> bool:
        """Two who were on one roster are two people."""
        if set(self.rosters) & set(other.rosters):
            return False
        clashes = _compare(self.student, other.student)[1] & {"canvas_id", "number"}
        return not clashes and not names_differ(self.student.name, other.student.name)


@dataclass(frozen=True)
class _Register:
    enrolments: list[Enrolment] = field(default_factory=list)


def stable_roster(path: Path) -> list[Student]:
    """The roster at `path`, in a class's folder, with the ids that the class knows them by."""
    if not path.exists():
        return []
    root, listed = path.parent, read_roster(path)
    known = list(enrolments(root).values())
    same = _pair([each.student for each in known], listed)
    left = [each for n, each in enumerate(known) if n not in same.values()]
    is_exam_out = any(root.glob("records/*/issued.json"))
    fixed = {
        each.student.id
        for each in known
        if is_exam_out
        or any((root / step / each.student.id).exists() for step in ("submitted", "replaced"))
    }
    taken = {student_id.casefold() for student_id in fixed}
    latest = max((each.rosters[-1] for each in known), default=0)
    before = {n for n, each in enumerate(known) if latest in each.rosters}
    number = latest + (len(same) < len(listed) or before != set(same.values()))

    present = []
    for n, student in enumerate(listed):
        earlier = known[same[n]] if n in same else Enrolment(student, [])
        if n in same and earlier.student.id in fixed:
            own_id = earlier.student.id
        else:
            own_id = next(each for each in _ids_like(student.id) if each.casefold() not in taken)
        taken.add(own_id.casefold())
        if own_id != student.id:
            student = replace(student, id=own_id, listed_as=student.id)
        present.append(Enrolment(student, sorted({*earlier.rosters, number})))
    present.sort(key=lambda each: each.student.id)
    ids = {each.student.id.casefold() for each in present}
    now = present + [each for each in left if each.student.id.casefold() not in ids]
    if now != known:
        write_versioned(_path(root), FORMAT, _Register(now))
    return [each.student for each in present]


def enrolments(root: Path) -> dict[str, Enrolment]:
    """Everyone who has been on the class's roster, by id."""
    try:
        found = read_versioned(_path(root), {FORMAT: _Register}).enrolments
    except FileNotFoundError:
        return {}
    except ValueError:
        raise UserError(
            f"{_path(root)} is damaged. Restore it from a backup, or delete it: students whose "
            "usernames have changed must then be matched to their work again."
        ) from None
    return {each.student.id: each for each in found}


def _pair(known: Sequence[Student], listed: Sequence[Student]) -> dict[int, int]:
    """From a place in `listed` to the same person's place in `known`. The most alike go first."""
    holders = defaultdict(list)
    for n, student in enumerate(known):
        for item in _keys(student).items():
            holders[item].append(n)
    uses = Counter(item for student in listed for item in _keys(student).items())
    likely = {
        (new, old)
        for new, student in enumerate(listed)
        for item in _keys(student).items()
        # A value that several share at once, such as 0 or TBA, is a placeholder.
        if uses[item] == 1
        for old in holders[item]
    }
    ranked = [(_likeness(known[old], listed[new]), -old, new) for new, old in likely]
    same: dict[int, int] = {}
    paired = set()
    for likeness, old, new in sorted(ranked, reverse=True):
        if likeness and new not in same and -old not in paired:
            same[new] = -old
            paired.add(-old)

    # Another system's export may hold the same ids under other headings.
    rest = {student.id: n for n, student in enumerate(known) if n not in paired}
    newcomers = {n: student for n, student in enumerate(listed) if n not in same}
    for new, found in match([known[n] for n in rest.values()], newcomers).items():
        if found.student:
            both = known[rest[found.student]], listed[new]
            is_sure = not found.by_name or any(each.id == safe_id(each.name) for each in both)
            if is_sure and not is_ruled_out(*both):
                same[new] = rest[found.student]
    return same


def _likeness(one: Student, other: Student) -> tuple[int, ...]:
    """Empty for two people, as when a username has passed to someone else."""
    agreed, clashes = _compare(one, other)
    surer = set(_KEYS[: min(map(_KEYS.index, agreed))])
    if {"canvas_id", "number"} <= clashes or (
        clashes & surer and names_differ(one.name, other.name)
    ):
        return ()
    votes = len(agreed - {"id"}) or 1  # the id is often made from one of the others
    return votes + names_agree(one.name, other.name), *(key in agreed for key in _KEYS)


def _compare(one: Student, other: Student) -> tuple[set[str], set[str]]:
    """The keys on which they agree, and those on which they clash."""
    ours, theirs = _keys(one), _keys(other)
    agreed = {key for key in ours if ours[key] == theirs.get(key)}
    return agreed, (ours.keys() & theirs.keys()) - agreed


def _keys(student: Student) -> dict[str, str]:
    values = {key: getattr(student, key) for key in _KEYS} | {"id": student.listed_as or student.id}
    return {key: value.casefold() for key, value in values.items() if identifies(value.casefold())}


def _ids_like(wanted: str) -> Iterator[str]:
    yield wanted
    yield from (f"{wanted}-{n}" for n in count(2))


def _path(root: Path) -> Path:
    return root / "records" / "students.json"
