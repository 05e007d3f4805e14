"""False alarms of the report's possible copies, what it finds of planted ones, and its speed.

    python benchmarks/copies.py [--show]

Each lesson is a small class. A student is one source's first answer to each exercise, or its
second, and so on. The sources were written by models that did not see each other's work, so any
pair from two sources that is listed is a false alarm.
"""

import argparse
import ast
import inspect
import re
import sys
import textwrap
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from made_up_class import LESSON, answers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from collatelab.classroom.copies.alike import alike_cases
from collatelab.classroom.copies.authors import Author, solution_of
from collatelab.classroom.copies.pasted import FEWEST_TOKENS, pasted_cases, unshown_statements
from collatelab.classroom.copies.statements import read_code
from collatelab.core.result import ExerciseResult
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.course.exams.paper import drill_lesson
from support.wrong_answers import FOLDER, answers_in, verdict

TESTS = Path(__file__).parents[1] / "tests"
Answer = tuple[str, str]  # an exercise, and code


def right_by_a_model(lesson: Assignment) -> Iterator[Answer]:
    text = (TESTS / "lessons" / "model_written" / f"{lesson.name}.py").read_text(encoding="utf-8")
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in lesson.points:
            yield node.name, ast.get_source_segment(text, node) or ""


def right_in_the_key(lesson: Assignment) -> Iterator[Answer]:
    for name in lesson.points:
        exercise = lesson.exercise(name)
        for answer in (exercise.reference, *exercise.right_answers):
            if inspect.isfunction(answer) or inspect.isclass(answer):
                yield name, textwrap.dedent(inspect.getsource(answer))


def students_of(lesson: Assignment) -> list[Author]:
    """Each one's label is their source."""
    sources = {"right": right_by_a_model(lesson), "key": right_in_the_key(lesson)}
    for half in ("tuned", "held_out"):
        listed = answers_in(FOLDER / half / f"{lesson.name}.toml")
        sources[half] = ((each["exercise"], each["code"]) for each in listed)
    students = []
    for source, found in sources.items():
        seen, work = Counter[str](), defaultdict(dict)
        for name, code in found:
            work[seen[name]][name] = code
            seen[name] += 1
        for number, own in work.items():
            wrong = own if source in ("tuned", "held_out") else {}
            verdicts = {name: verdict(name, code) for name, code in wrong.items()}
            students.append(author(f"{source}-{number}", source, lesson, own, verdicts))
    return students


def author(
    student: str,
    source: str,
    lesson: Assignment,
    work: Mapping[str, str],
    verdicts: Mapping[str, ExerciseResult],
) -> Author:
    return Author((student,), source, lesson, {n: read_code(c) for n, c in work.items()}, verdicts)


def disguised(code: str) -> str:
    """With every variable renamed, no comment, and another layout."""
    tree = ast.parse(code)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = sorted({node.id for node in names if isinstance(node.ctx, ast.Store)})
    for node in names:
        node.id = f"v{bound.index(node.id)}" if node.id in bound else node.id
    return re.sub(r'(?s)""".*?"""', "", ast.unparse(tree))


def is_found(original: Author, others: list[Author], change: Callable[[str], str]) -> bool:
    work = {name: change(code.text) for name, code in original.answers.items()}
    copier = author("copier", "copier", original.assignment, work, original.verdicts)
    cases = alike_cases([*others, original, copier], original.assignment)
    return any({"copier", *original.ids} <= set(case.students) for case in cases)


def measure(lesson: Assignment, show: bool) -> Iterator[tuple[str, bool]]:
    students = students_of(lesson)
    cases = alike_cases(students, lesson)
    for pair in combinations(students, 2):
        is_listed = any({a.ids[0] for a in pair} <= set(case.students) for case in cases)
        kind = "two sources" if pair[0].label != pair[1].label else "one source"
        yield f"Pairs from {kind}, listed", is_listed
    pasted = list(pasted_cases(students, lesson))
    listed = {(who, case.comparisons[0].exercise) for case in pasted for who in case.students}
    for student in students:
        for name in student.answers:
            yield "Answers taken for the solution", (student.ids[0], name) in listed
        others = [each for each in students if each is not student]
        first = replace(student, answers=dict([*student.answers.items()][:1]))
        for what, original in (("three or more answers", student), ("one answer", first)):
            if original is first or len(student.answers) >= 3:
                yield f"Copies of {what}, found", is_found(original, others, str)
                yield f"Disguised copies of {what}, found", is_found(original, others, disguised)
    for name in lesson.points:
        telling = unshown_statements(solution_of(lesson, name), lesson)
        is_long = sum(map(len, telling)) >= FEWEST_TOKENS
        yield "Solutions that are long enough to tell by", is_long
        if is_long:
            quoted = re.findall("`(.*?)`", " ".join(lesson.exercise(name).hints))
            hinted = [" ".join(s.tokens) for text in quoted for s in read_code(text).statements]
            yield (
                "Solutions to tell by, half spelt out in the hints",
                is_hinted(telling, " ".join(hinted)),
            )
    for case in [*cases, *pasted] if show else ():
        print(lesson.name, case.students, [(c.exercise, c.remark) for c in case.comparisons])


def is_hinted(statements: set[tuple[str, ...]], hints: str) -> bool:
    """Whether the hints quote half of it, if only the right-hand sides."""
    values = {
        each: " ".join(each).removeprefix("return ").split(" = ", 1)[-1] for each in statements
    }
    quoted = sum(len(each) for each, value in values.items() if value in hints)
    return 2 * quoted >= sum(map(len, statements))


def is_exam_answer_listed(path: Path) -> bool:
    """Each family has one, so there is no pair to compare."""
    family, seed = path.stem.split("_")
    drill = drill_lesson(family, int(seed))
    work = dict.fromkeys(drill.points, path.read_text(encoding="utf-8"))
    return any(pasted_cases([author("exam", "exam", drill, work, {})], drill))


def seconds_for(size: int) -> float:
    lesson, work = catalog.find_lesson(LESSON), [answers(number) for number in range(size)]
    start = time.process_time()
    students = [author(str(number), "", lesson, own, {}) for number, own in enumerate(work)]
    alike_cases(students, lesson), list(pasted_cases(students, lesson))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--show", action="store_true", help="print each case")
    options = parser.parse_args()
    print(f"300 students of {LESSON}: {seconds_for(300):.2f} s of CPU")
    outcomes = defaultdict(list)
    for path in sorted((FOLDER / "tuned").glob("*.toml")):
        for title, holds in measure(catalog.find_lesson(path.stem), options.show):
            outcomes[title].append(holds)
    exam_answers = (TESTS / "exam" / "model_written").glob("*.py")
    outcomes["Answers taken for the solution"] += map(is_exam_answer_listed, exam_answers)
    for title, found in sorted(outcomes.items()):
        print(f"{title:52}{sum(found):4} of {len(found):4} {sum(found) / len(found):7.1%}")


if __name__ == "__main__":
    main()
