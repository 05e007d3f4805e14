"""Answers that are the lesson's own solution, where nobody would write that by chance."""

from collections.abc import Iterator, Sequence

from collatelab.classroom.copies.authors import Author, given_in, solution_of
from collatelab.classroom.copies.case import Case, Comparison, Panel
from collatelab.classroom.copies.statements import Code, Tokens
from collatelab.course.assignment import Assignment
from collatelab.notebook.solutions import has_solution

# A shorter solution is what an honest student writes too, or can put together from the hints.
FEWEST_TOKENS = 80
_FEWEST_IN_SEVERAL = 160
_LEAST_SHARE = 0.9


def pasted_cases(authors: Sequence[Author], assignment: Assignment) -> Iterator[Case]:
    """One for each exercise, however many pasted it."""
    pasted = {author: _pasted_lines(author, assignment) for author in authors}
    for name in assignment.points:
        found = {author: lines[name] for author, lines in pasted.items() if name in lines}
        if not found:
            continue
        first = next(iter(found))
        title = f"The solution for {first.ids[0]}" if assignment.is_exam else "The solution"
        panels = [Panel(title, solution_of(first.assignment, name).text)]
        panels += [Panel(a.label, a.answers[name].text, lines) for a, lines in found.items()]
        remark = "The marked lines are the solution's, with its names."
        students = [student for author in found for student in author.ids]
        finding = f"matches the solution to `{name}`"
        yield Case(students, finding, [Comparison(name, remark, panels)])


def unshown_statements(solution: Code, assignment: Assignment) -> set[Tokens]:
    shown = given_in(assignment).shapes
    return {each.tokens for each in solution.statements if each.shape not in shown}


def _pasted_lines(author: Author, assignment: Assignment) -> dict[str, frozenset[int]]:
    sizes, lines = {}, {}
    for name, code in author.answers.items():
        unshown = unshown_statements(solution_of(author.assignment, name), assignment)
        same = [each for each in code.statements if each.tokens in unshown]
        size = sum(map(len, {each.tokens for each in same}))
        if same and size >= _LEAST_SHARE * sum(map(len, unshown)):
            sizes[name], lines[name] = size, frozenset(n for each in same for n in each.lines)
    if sum(sizes.values()) >= _FEWEST_IN_SEVERAL:
        return lines
    # No handout has the `BEGIN SOLUTION` line of the published notebooks.
    return {
        name: found
        for name, found in lines.items()
        if sizes[name] >= FEWEST_TOKENS or has_solution(author.answers[name].text)
    }
