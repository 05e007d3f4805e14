"""Share an assignment's submissions out, and write each marker's sheet."""

import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.markers.dealt import DealtAnswer, DealtSheet, Shown, dealt_sheets
from collatelab.classroom.markers.page import answer_key, marking_page
from collatelab.classroom.markers.piles import needs_reading
from collatelab.classroom.sheet import Sheet, SheetRow
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole

NO_SECTION = "no section"

# Those who share one submission, and so one mark.
Authors = list[SheetRow]


@dataclass(frozen=True)
class Written:
    marker: str
    path: Path
    submissions: int
    to_read: int  # wrong and written answers


def submissions_to_mark(folder: ClassFolder, sheet: Sheet, only_new: bool) -> list[Authors]:
    """`only_new` leaves out whatever an earlier sheet shows as it now is."""
    earlier = dealt_sheets(folder, sheet.settings).values() if only_new else ()
    shown = {
        (student, answer.part, answer.shown)
        for each in earlier
        for answer in each.answers.values()
        for student in answer.students
    }
    together = defaultdict(list)
    for row in sheet.having("graded"):
        if row.hand_in and row.stored and row.stored.result.status == "graded":
            views = tuple((part.name, Shown.of(row, part)) for part in row.parts)
            if any((row.student.id, *view) not in shown for view in views):
                group = row.hand_in.group
                together[group, "" if group else row.student.id, views].append(row)
    # The page shows the first one's marks, so a member who was overruled does not come first.
    return [sorted(authors, key=_entries_by_hand) for authors in together.values()]


def _entries_by_hand(row: SheetRow) -> int:
    return sum(part.mark.is_by_hand + bool(part.comment) for part in row.parts)


def evenly(submissions: Sequence[Authors], markers: Sequence[str]) -> dict[str, list[Authors]]:
    """The same number each, within one, and the longest of each round to whoever has least."""
    names = [marker.strip() for marker in markers]
    if "" in names or len({name.casefold() for name in names}) < len(names):
        raise UserError("Give each --marker a name of their own.")
    shares: dict[str, list[Authors]] = {name: [] for name in names}
    loads = dict.fromkeys(names, 0)
    for authors in sorted(submissions, key=_to_read, reverse=True):
        name = min(names, key=lambda name: (len(shares[name]), loads[name]))
        shares[name].append(authors)
        loads[name] += _to_read(authors)
    return shares


def by_section(
    submissions: Sequence[Authors], sections: Mapping[str, str]
) -> dict[str, list[Authors]]:
    shares = defaultdict(list)
    for authors in submissions:
        known = (sections[row.student.id] for row in authors if row.student.id in sections)
        shares[next(known, NO_SECTION)].append(authors)
    return dict(sorted(shares.items()))


def write_sheet(
    folder: ClassFolder,
    sheet: Sheet,
    marker: str,
    share: Sequence[Authors],
    is_anonymous: bool,
    out: Path,
) -> Written:
    share = sorted(share, key=lambda authors: authors[0].student.id)
    if is_anonymous:  # or the order would tell
        secrets.SystemRandom().shuffle(share)
    taken = [each.name for each in dealt_sheets(folder, sheet.settings).values()]
    taken += [path.stem for path in out.glob("*.html")]
    name = _free_name(f"{sheet.settings.name}-{marker}", {each.casefold() for each in taken})
    answers = {
        answer_key(number, part): DealtAnswer(
            tuple(row.student.id for row in authors),
            part.name,
            Shown.of(authors[0], part),
            part.mark.manual,
            part.comment,
        )
        for number, authors in enumerate(share, 1)
        for part in authors[0].parts
    }
    dealt, path = DealtSheet(name, secrets.token_hex(16), answers), out / f"{name}.html"
    write_whole(path, marking_page(sheet, dealt, marker, share, is_anonymous))
    try:
        dealt.keep(folder, sheet.settings)
    except OSError:
        path.unlink()  # its marks could never be taken back
        raise
    return Written(marker, path, len(share), sum(map(_to_read, share)))


def _to_read(authors: Authors) -> int:
    return sum(map(needs_reading, authors[0].parts))


def _free_name(wanted: str, taken: Collection[str]) -> str:
    stem = re.sub(r"\W+", "-", wanted)[:60].strip("-")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name.casefold() not in taken)
