import re
import shutil
from dataclasses import replace

import pytest

from collatelab.grading.store import ResultStore
from support.classes import LESSON, ONE_TOO_MANY, as_bytes, change, hand_in, run, worth
from support.handins import write_files
from support.notebooks import answered, cell

ROSTER = """\
id,first name,last name,email
s01,Ann,"Ng, Jr.",s01@example.edu
s02,=1+1,<script>alert(2)</script>,s02@example.edu
s03,Zoë,Three,s03@example.edu
s04,Sent,Pdf,s04@example.edu
s05,Sent,Nothing,s05@example.edu
"""


@pytest.fixture(scope="session")
def _graded(tmp_path_factory):
    top = write_files(tmp_path_factory.mktemp("graded"), {"people.csv": ROSTER})
    folder = top / "class"
    run("init", folder, "--lesson", "4", "--roster", top / "people.csv", "--time-zone", "UTC")
    change(folder, due="2020-03-02 23:59")

    careful = worth(10)
    cell(careful, "question").source = "The divisor counts filler. <img src=x onerror=alert(1)>"
    hostile = ONE_TOO_MANY + "# </pre><script>alert(3)</script>\n"
    mistaken = answered(lengths_to_mask=hostile, text_collate="", masked_mean="")
    name = f"{LESSON}.ipynb"
    hand_in(folder, "s01", {name: as_bytes(careful)}, "2020-03-02 23:59:40")
    hand_in(folder, "s02", {name: as_bytes(mistaken)}, "2020-03-01 10:00:00")
    hand_in(folder, "s03", {name: as_bytes(worth(8))}, "2020-03-04 02:00:00")
    hand_in(folder, "s04", {"work.pdf": b"%PDF-1.7\n"}, "2020-03-01 10:00:00")
    run("grade", folder)
    return folder


@pytest.fixture
def graded(_graded, tmp_path):
    """s01 has 10, s02 a named mistake, s03 has 8 and is late, s04 sent a PDF, and s05 nothing."""
    return shutil.copytree(_graded, tmp_path / "class")


@pytest.fixture
def quick_class(_graded, tmp_path, monkeypatch):
    """Makes classes in which `grade` runs no code, for tests of whose work is whose.

    Work is `scored(10)` or `scored(8)`, and gets the real verdicts of one who earned that.
    """
    real = ResultStore(_graded / "records" / LESSON / "results")
    verdicts = {"10": real.get("s01"), "8": real.get("s03")}

    def grade_pending(batch, options, store, *_):
        for each in batch:
            place = store.folder.parents[2] / "submitted" / each.name / LESSON
            text = " ".join(path.read_text(encoding="utf-8") for path in place.iterdir())
            verdict = verdicts[re.search(r"worth (\d+)", text)[1]]
            store.put(each.name, replace(verdict, submission=each.inputs.submission))
        return {}

    monkeypatch.setattr("collatelab.classroom.grade.grade_pending", grade_pending)

    def make(roster=None, top=tmp_path, **settings):
        folder = write_files(
            top / "class", {"roster.csv": roster} if roster else {"submitted/": ""}
        )
        for name in ("class.toml", "gradebook.db"):
            shutil.copy(empty / name, folder)
        change(folder, nothing_sent="zero", **settings)
        return folder

    empty = tmp_path / "empty"
    run("init", empty, "--lesson", LESSON, "--time-zone", "UTC")
    shutil.copy(_graded / "class.toml", empty)  # for its seed
    return make
