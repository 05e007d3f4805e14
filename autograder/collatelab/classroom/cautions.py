"""What may be a slip in who is who. It changes no score, and is pointed out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from collatelab.classroom.folder import SETTINGS, ClassFolder
from collatelab.classroom.lms.student import students_named
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.sheet import SheetRow
from collatelab.learn.cards.words import points


def unknown_names(settings: AssignmentSettings, rows: Sequence[SheetRow]) -> Iterator[str]:
    """With a roster they are errors. Without one, the student may be still to hand in."""
    students = [row.student for row in rows]
    for kind, times in (("extension", settings.extensions), ("time", settings.handed_in)):
        for name in times:
            if len(students_named(name, students)) != 1:
                yield f"The {kind} for {name} applies to nobody: no submission has that name."


def unlisted_assignments(folder: ClassFolder) -> Iterator[str]:
    for results in sorted(folder.root.glob("records/*/results")):
        name = results.parent.name
        if name not in folder.settings.assignments and any(folder.root.glob(f"submitted/*/{name}")):
            yield (
                f"Work was graded for {name}, which {SETTINGS} no longer lists. It is left out, "
                "and spends no slip days."
            )


def unequal_groups(rows: Sequence[SheetRow]) -> Iterator[str]:
    teams = defaultdict(list)
    for row in rows:
        if row.hand_in and row.hand_in.group and row.score is not None:
            teams[row.hand_in.group].append(row)
    for name, members in teams.items():
        if len({row.score for row in members}) > 1:
            scores = ", ".join(f"{row.student.id} {points(row.score)}" for row in members)
            yield f"The members of {name} have different scores: {scores}."
