"""Possible copies in the class report, and the answers as files."""

import ast
import re
import time

import pytest

from collatelab.classroom.copies.alike import alike_cases
from collatelab.classroom.copies.authors import Author, solution_of
from collatelab.classroom.copies.pasted import pasted_cases
from collatelab.classroom.copies.statements import read_code
from collatelab.classroom.folder import ClassFolder
from collatelab.core.errors import UserError
from collatelab.core.result import ExerciseResult
from collatelab.course import catalog
from collatelab.course.picks import Selection, picked_assignment
from support.browser import browser_tab, needs_chromium
from support.classes import LESSON, ONE_TOO_MANY, as_bytes, change, new_class, run, scores
from support.handins import write_files
from support.notebooks import answered, cell, read

PADDING = catalog.find_lesson(LESSON)
COMMON = """\
def pad_batch(sequences, pad_value=0):
    padded = pad_sequence(sequences, batch_first=True, padding_value=pad_value)
    return padded, torch.tensor([len(s) for s in sequences])
"""
RARE = """\
def pad_batch(sequences, pad_value=0):
    sizes = torch.as_tensor(list(map(len, sequences)))
    tallest = sizes.max().item()
    pile = []
    for one in sequences:
        spare = one.new_full((tallest - one.size(0),) + tuple(one.shape[1:]), pad_value)
        pile.append(torch.cat((one, spare.to(one.dtype)), dim=0).unsqueeze(0))
    return torch.cat(pile, dim=0), sizes
"""
RENAMED = re.sub(r"\b(sizes|tallest|pile|one|spare)\b", r"my_\1", RARE).replace(
    ", dim=0), my_sizes", ",\n        dim=0,  # mine\n    ), my_sizes"
)
MISSPELT = (
    ONE_TOO_MANY + "    # compair every colum with its lenght </div><script>alert(1)</script>\n"
)


def author(student, assignment=PADDING, group="", mistakes=(), **answers):
    codes = {name: read_code(text) for name, text in answers.items()}
    verdicts = {n: ExerciseResult(n, "failed", 0, 1, "", m) for n, m in dict(mistakes).items()}
    return Author((student,), student, assignment, codes, verdicts, group)


def listed(*authors):
    others = [author(f"s{number}", pad_batch=COMMON) for number in range(100, 130)]
    return [case.students for case in alike_cases([*authors, *others], PADDING)]


def test_rare_code_is_found_under_other_names_and_in_another_layout():
    texts = {"s001": RARE, "s002": RENAMED}
    authors = [author(student, pad_batch=text) for student, text in texts.items()]
    assert listed(*authors) == [["s001", "s002"]]
    [comparison] = alike_cases(authors, PADDING)[0].comparisons
    assert [max(panel.marked) for panel in comparison.panels] == [8, 10]


def test_a_ring_is_one_case_and_what_many_wrote_is_none():
    many = [author(f"s{number:03}", pad_batch=RARE) for number in range(1, 11)]
    assert listed(*many[:3]) == [["s001", "s002", "s003"]]
    assert listed(*many) == []


def test_a_short_answer_is_not_enough_without_a_rare_comment():
    def pair(text):
        bug = {"lengths_to_mask": "one-too-many"}
        return [author(student, mistakes=bug, lengths_to_mask=text) for student in ("s001", "s002")]

    assert listed(*pair(ONE_TOO_MANY)) == []
    assert listed(*pair(MISSPELT)) == [["s001", "s002"]]
    from_the_contract = PADDING.text_before(PADDING.cell("answer", "lengths_to_mask")).source
    assert listed(*pair(f"{ONE_TOO_MANY}# {' '.join(from_the_contract.split()[-20:])}")) == []


def test_identical_notebooks_need_only_a_short_comment():
    work = {"pad_batch": COMMON, "lengths_to_mask": f"{ONE_TOO_MANY}    # dont forget the devise"}
    assert listed(author("s001", **work), author("s002", **work)) == [["s001", "s002"]]


def test_group_mates_are_not_compared_with_each_other():
    mates = [author(student, group="Team 1", pad_batch=RARE) for student in ("s001", "s002")]
    assert listed(*mates) == []
    assert listed(mates[0], author("s003", group="Team 2", pad_batch=RARE)) == [["s001", "s003"]]


@pytest.mark.parametrize("exercise", ["text_collate", "repaired_collate_a"])
def test_what_the_handout_shows_ties_nobody(exercise):
    """The first has ready-made exercises, and the second a long starter."""
    assignment = picked_assignment(Selection("hw", {exercise: 1}))
    shown = "\n".join(each.source for each in assignment.cells if each.role in ("setup", "answer"))
    pair = [author(student, assignment, **{exercise: shown}) for student in ("s001", "s002")]
    assert alike_cases(pair, assignment) == []


def test_a_pasted_solution_is_listed_only_where_it_is_distinctive():
    def pasted(lesson, **answers):
        cases = pasted_cases([author("s001", lesson, **answers)], lesson)
        return [case.comparisons[0].exercise for case in cases]

    solutions = {name: solution_of(PADDING, name).text for name in PADDING.points}
    assert pasted(PADDING, pad_batch=solutions["pad_batch"]) == []  # the hints nearly give it
    assert pasted(PADDING, **solutions) == list(solutions)
    published = PADDING.cell("answer", "masked_mean").source
    assert pasted(PADDING, masked_mean=published, pad_batch=COMMON) == ["masked_mean"]
    loader = catalog.lesson_of("MiniLoader")
    assert pasted(loader, MiniLoader=solution_of(loader, "MiniLoader").text) == ["MiniLoader"]
    assert listed(author("s001", **solutions), author("s002", **solutions)) == []


@pytest.mark.parametrize("piece", ["(", ")", '"', "'''", '"""\n', "\\", "#\n", "'\\", "\0"])
def test_code_that_does_not_parse_is_read_quickly(piece):
    start = time.process_time()
    code = read_code(f"x = 1\n{piece * 20_001}")
    assert code.statements[0].tokens == ("x", "=", "1") and time.process_time() - start < 1


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """s001 is copied by s002, in a .py file. s003 and s004 are a pair, who paste the solution."""
    top = tmp_path_factory.mktemp("copied")
    folder = new_class(top, ["s001", "s002", "s003", "s004", "s005"])
    write_files(folder, {"pairs.csv": "member 1,member 2\ns003,s004\n"})
    change(folder, groups="pairs.csv")
    blank = {"text_collate": "", "masked_mean": ""}
    original = answered(pad_batch=f"%precision 3\n{RARE}", lengths_to_mask=MISSPELT, **blank)
    files = {
        "s001.ipynb": as_bytes(original),
        "s002.py": f"import torch\n\n{RENAMED}\n{MISSPELT}",
        "s003.ipynb": as_bytes(answered(**blank)),
        "s005.pdf": b"%PDF-1.7\n",
    }
    run("collect", folder, LESSON, write_files(top / "download", files))
    run("grade", folder)
    run("report", folder)
    return folder


def findings(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    found = re.findall(r'(?s)class="copy".*?<summary>(.*?)</summary>(.*?)</details>', page)
    return {re.sub("<.*?>", "", title): body for title, body in found}


def test_the_report_lists_copies_and_nobody_pays(copied):
    found = findings(copied)
    assert list(found) == [
        "s001, s002: share what is rare in this class",
        "s003, s004: matches the solution to pad_batch",
        "s003, s004: matches the solution to lengths_to_mask",
    ]
    shared = next(iter(found.values()))
    assert "a mistake (one-too-many)" in shared and shared.count("&lt;script&gt;") == 2
    assert "<script>" not in shared
    earned = scores(copied)
    assert [earned[student] for student in ("s001", "s002", "s003")] == ["3.8", "3.8", "5"]


def test_answers_are_written_once_for_each_submission_as_python(copied, tmp_path):
    printed = run("answers", copied, LESSON, "--out", tmp_path)
    assert "No score for s005 (unreadable)" in printed
    files = {p.relative_to(tmp_path).as_posix(): p.read_text() for p in tmp_path.rglob("*.py")}
    assert {name.split("/")[1] for name in files} == {"starter.py", "s001", "s002", "s003"}
    assert files["students/s002/lengths_to_mask.py"] == MISSPELT
    assert "def pad_batch" in files["base/starter.py"]
    assert "first.new_full" not in files["base/starter.py"]
    for text in files.values():
        ast.parse(text)


def test_answers_overwrites_nothing_and_needs_graded_work(copied, tmp_path):
    write_files(tmp_path, {"old/s009/pad_batch.py": ""})
    for out, cause in [(tmp_path / "old", "not empty"), (copied / "submitted/x", "of the class")]:
        with pytest.raises(UserError, match=cause):
            run("answers", copied, LESSON, "--out", out)
    with pytest.raises(UserError, match="no graded answer"):
        run("answers", new_class(tmp_path), LESSON, "--out", tmp_path / "new")


@pytest.mark.full
def test_exam_work_for_another_contract_is_listed(tmp_path):
    students = ["s001", "s002", "s003", "s004", "s005", "s006"]
    folder = new_class(tmp_path, students)
    change(folder, seed=3141592653589793)
    run("exam", folder, "--family", "text")
    opened = ClassFolder.open(folder)

    def right_for(student):
        assignment = opened.assignment_for(opened.settings_of("exam"), student)
        return solution_of(assignment, "collate_texts").text

    def sent(issued_to, code):
        notebook = read(folder / "exams" / "exam" / issued_to / "exam.ipynb")
        cell(notebook, "answer-collate_texts").source = code
        return as_bytes(notebook)

    def misread(student, *lines):
        """With another pad id, and another label for a missing one."""
        code = right_for(student)
        changes = [
            (r"\[([01])\] \* ", lambda found: f"[{1 - int(found[1])}] * "),
            (r"-100\b|-1(?= if)", lambda found: "-1" if found[0] == "-100" else "-100"),
        ]
        for line in lines:
            code, count = re.subn(*changes[line], code)
            assert count == 1
        return code

    files = {
        "s001.ipynb": sent("s001", right_for("s001")),
        "s002.ipynb": sent("s002", right_for("s001").replace("longest", "widest")),
        "s003.ipynb": sent("s006", ""),
        "s004.ipynb": sent("s004", misread("s004", 0)),
        "s005.ipynb": sent("s005", misread("s005", 0, 1)),
    }
    run("collect", folder, "exam", write_files(tmp_path / "download", files))
    run("grade", folder)
    run("report", folder)
    found = {title: body for title, body in findings(folder).items() if "solution" not in title}
    assert list(found) == [
        "s003: handed in the notebook that was issued to s006",
        "s002: may have answered another contract",
        "s005: may have answered another contract",
    ]
    assert "passes the contract of s001." in found["s002: may have answered another contract"]
    assert "other-pad-id" in found["s005: may have answered another contract"]


@pytest.mark.full
@needs_chromium
@pytest.mark.parametrize(("width", "is_beside"), [(1280, True), (390, False)])
def test_copies_are_side_by_side_where_there_is_room(copied, width, is_beside):
    with browser_tab("file:") as tab:
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto((copied / "report.html").as_uri())
        first, second = (tab.locator(".code").nth(n).bounding_box() for n in (0, 1))
        assert (first["y"] == second["y"]) == is_beside
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert "<script>alert(1)</script>" in tab.locator(".copy").first.inner_text()
