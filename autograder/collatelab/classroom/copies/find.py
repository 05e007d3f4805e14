"""Every possible copy in one assignment."""

from collections import defaultdict

from collatelab.classroom.copies.alike import alike_cases
from collatelab.classroom.copies.authors import authors_of
from collatelab.classroom.copies.case import Case
from collatelab.classroom.copies.other_contract import for_other_contracts
from collatelab.classroom.copies.other_notebook import other_notebook_cases
from collatelab.classroom.copies.pasted import pasted_cases
from collatelab.classroom.sheet import Sheet
from collatelab.course.exams.family import find_family

_MISFIT = "may have answered another contract"


def possible_copies(sheet: Sheet) -> list[Case]:
    authors = authors_of(sheet)
    misfits = defaultdict(list)
    for family in map(find_family, sheet.settings.families):
        for author, comparison in for_other_contracts(authors, family):
            misfits[author].append(comparison)
    return [
        *other_notebook_cases(sheet),
        *(Case(list(author.ids), _MISFIT, found) for author, found in misfits.items()),
        *alike_cases(authors, sheet.assignment),
        *pasted_cases(authors, sheet.assignment),
    ]
