import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from collatelab.classroom.own_words import other_code, written_answers
from collatelab.course import catalog
from collatelab.notebook.submission.choose import choose
from collatelab.notebook.submission.read import read_submission
from support.classes import LESSON, as_bytes, worth
from support.notebooks import cell


def work_of(notebook):
    submission = read_submission("s01", {"lab.ipynb": as_bytes(notebook)})
    return choose(submission, [catalog.find_lesson(LESSON)])[0]


@pytest.mark.parametrize("keeps_ids", [True, False])
@pytest.mark.parametrize("place", ["home", "after the prompt", "new cell", "comment", "top", None])
def test_the_answer_is_found_wherever_it_was_typed(place, keeps_ids):
    notebook, answer = worth(10), "# It divides by the padded length."
    home = cell(notebook, "question")
    if place == "home":
        home.source = answer
    elif place == "after the prompt":
        home.source += f"\n\n{answer}"
    elif place:
        new = new_code_cell(answer) if place == "comment" else new_markdown_cell(answer)
        notebook.cells.insert(0 if place == "top" else notebook.cells.index(home) + 1, new)
    for each in [] if keeps_ids else notebook.cells:
        each.metadata = {}
        del each["id"]
    assert written_answers(work_of(notebook)) == {"question": answer if place else ""}


def test_a_deleted_cell_is_not_taken_for_a_blank_answer():
    notebook = worth(10)
    notebook.cells.remove(cell(notebook, "question"))
    assert written_answers(work_of(notebook)) == {}


def test_a_marker_sees_helpers_from_added_cells():
    notebook = worth(10)
    notebook.cells.insert(2, new_code_cell("def helper(): ..."))
    assert other_code(work_of(notebook)) == "# Cell 3\ndef helper(): ..."


@pytest.mark.parametrize("form", ["# {}", '"""{}"""', "print('{}')"])
def test_words_in_a_code_cell_after_the_lessons_last_words_go_to_a_marker(form):
    notebook, answer = worth(10), form.format("It divides by the padded length.")
    notebook.cells.append(new_code_cell(answer))
    assert written_answers(work_of(notebook)) == {"question": answer}


def test_code_added_after_the_lessons_last_words_is_no_answer():
    notebook = worth(10)
    notebook.cells += map(new_code_cell, ["!pip list", "%reset -f", "print(1)"])
    assert written_answers(work_of(notebook)) == {"question": ""}
    notebook.cells.append(new_code_cell("It divides by the padded length."))
    assert written_answers(work_of(notebook)) == {"question": "It divides by the padded length."}
