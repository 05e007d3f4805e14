"""An exam's handouts: one zip of helpers for the class, and a notebook for each student."""

from dataclasses import dataclass
from pathlib import Path

from collatelab.classroom.exams.issued import contracts_of, load_issued, save_issued
from collatelab.classroom.folder import ROSTER, SETTINGS, ClassFolder, write_if_changed
from collatelab.classroom.handout.contents import data_credits, handout_files
from collatelab.classroom.handout.notebook import student_notebook
from collatelab.classroom.handout.release import Handout, write_files
from collatelab.classroom.settings import AssignmentSettings
from collatelab.classroom.source import source_notebook, write_source
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.course.assignment import Assignment
from collatelab.course.contracts import contract_id
from collatelab.course.hosted import hosted_handout
from collatelab.notebook.builder import new_cell, notebook_text
from collatelab.report.spreadsheet import csv_text

_README = """\
# {name}

This folder holds the exam's helpers. Your instructor sends you your own notebook, `{name}.ipynb`.
Save it in this folder, beside this file. You need Python 3.11 or later. In this folder, run:

```
python -m pip install -r requirements.txt
python -m jupyterlab {name}.ipynb
```

## Handing in

Save the notebook, then run this. It runs your answers as grading will, but only on their examples.
It gives no grade.

```
python check_before_handing_in.py
```

Hand in `{name}.ipynb`. If it imports files of your own, zip the whole folder instead.
"""

_NOTE = """\
> **Keep this notebook in the `{name}` folder of helpers** that your instructor has posted.
> Each exercise has an example to run. Passing it is only a start, since the hidden tests cover
> everything in the contract, and run after you hand the notebook in.
>
> When you have finished, save, and run `python check_before_handing_in.py` in that folder.
> In a hosted notebook, such as Colab, start with the cell at the top, and finish by downloading
> the notebook as `.ipynb`."""


@dataclass(frozen=True)
class ExamHandouts:
    helpers: Handout
    notebooks: Path  # a folder for each student
    mailing_list: Path
    redrawn: list[str]  # students whose earlier notebook is now out of date


def issue_exam(folder: ClassFolder, exam: AssignmentSettings) -> ExamHandouts:
    """The caller holds the folder. The same settings always give the same notebooks."""
    require_roster(folder)
    before = load_issued(folder, exam)
    now = {student.id: contracts_of(exam, student.id) for student in folder.roster}
    redrawn = [student for student in now if before.get(student, now[student]) != now[student]]
    if redrawn and folder.senders(exam):
        raise UserError(
            f"Work has been collected for {exam.name}, and its contracts would change. Restore "
            f"its contract_seed and families in {SETTINGS}, or set a new exam under another name."
        )

    common = folder.assignment_for(exam)
    files = handout_files(write_source(folder, exam), common, hints=0)
    del files[f"{exam.name}.ipynb"]
    files["README.md"] = (_README.format(name=exam.name) + data_credits(files)).encode()
    helpers = write_files(files, folder.root / "release" / exam.name, folder.root / "replaced")

    # Not in release/, all of which nbgrader's exchange would send to everyone.
    notebooks = folder.root / "exams" / exam.name
    rows = [["id", "name", "email", "notebook"]]
    for student in folder.roster:
        path = notebooks / student.id / f"{exam.name}.ipynb"
        write_if_changed(path, _notebook(exam, folder.assignment_for(exam, student.id)))
        rows.append([student.id, student.name, student.email, str(path)])
    mailing_list = notebooks.with_name(f"{exam.name}.csv")
    write_whole(mailing_list, csv_text(rows))
    save_issued(folder, exam, before | now)
    return ExamHandouts(helpers, notebooks, mailing_list, redrawn)


def require_roster(folder: ClassFolder) -> None:
    if not folder.roster:
        raise UserError(
            "An exam is drawn for each student, and the class has no roster. "
            f"Save your gradebook export as {folder.root / ROSTER}."
        )


def _notebook(exam: AssignmentSettings, lesson: Assignment) -> str:
    notebook = student_notebook(source_notebook(exam, lesson), _NOTE.format(name=exam.name))
    cells = notebook["cells"]
    ids = [cell["id"] for cell in cells]
    # Hints follow the contract, so they cannot be among the helpers that everyone shares.
    for name in reversed(lesson.points if exam.hints else {}):
        folded = [
            f"<details><summary>Hint {number}</summary>\n\n{hint}\n\n</details>"
            for number, hint in enumerate(lesson.exercise(name).hints[: exam.hints], 1)
        ]
        cell = new_cell(f"text-hints-{name}", "markdown", "\n\n".join(folded))
        cells.insert(ids.index(contract_id(name)) + 1, cell)
    return notebook_text(hosted_handout(notebook, exam.name, exam.zip_address))
