"""Exam answers that were written for another contract, as far as the stored verdicts tell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from collatelab.classroom.copies.authors import Author
from collatelab.classroom.copies.case import Comparison, Panel
from collatelab.classroom.copies.statements import VARIABLE, Tokens
from collatelab.course.exams.family import Family

_FEWEST_OPTIONS = 2  # one is a misread line


def for_other_contracts(
    authors: Sequence[Author], family: Family
) -> Iterator[tuple[Author, Comparison]]:
    name = family.exercise
    forms = {author: _form(author, family) for author in authors if name in author.answers}
    passed = defaultdict(list)
    for author, form in forms.items():
        if author.verdicts[name].passed:
            passed[form].append(author)
    options = {each.mistake_name(option) for each in family.parameters for option in each.options}
    for author, form in forms.items():
        if author.verdicts[name].passed:
            continue
        others = [a for a in passed[form] if _contract(a, name) != _contract(author, name)]
        followed = [each for each in author.verdicts[name].mistakes if each in options]
        if others:
            remark = (
                "It fails its own contract. But for names, it is the code that passes the contract "
                f"of {' and of '.join(other.ids[0] for other in others)}."
            )
        elif len(followed) >= _FEWEST_OPTIONS:
            remark = (
                f"It follows options of other contracts: {', '.join(followed)}. No classmate's "
                "right answer is the same code. Misreading, or a drill, could explain it."
            )
        else:
            continue
        panels = [Panel(each.label, each.answers[name].text) for each in (author, *others)]
        yield author, Comparison(name, remark, panels)


def _form(author: Author, family: Family) -> frozenset[Tokens]:
    """Without the names of variables or of the result's keys, which a copier changes first."""
    keys = {f'"{key}"' for names in family.key_names for key in names}
    return frozenset(
        tuple(VARIABLE if token in keys else token for token in each.shape)
        for each in author.answers[family.exercise].statements
    )


def _contract(author: Author, exercise: str) -> str:
    return author.assignment.exercises[exercise].fingerprint()
