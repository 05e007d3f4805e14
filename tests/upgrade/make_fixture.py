"""Keep what a release stores, and what it exports from that, as made_by/VERSION.tar.xz.

    python tests/upgrade/make_fixture.py CHECKOUT

Run it on a clean checkout of each release that changes a stored format. Everything is written
by that release's own code. The tests in this folder open every archive in made_by/.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

PADDING, OWN, EXAM = "04_padding", "cutting", "midterm"
ROSTER = "id,name\n" + "".join(f"s0{n},Student {n}\n" for n in range(1, 7))
SETTINGS = """\
format = 1
seed = 3141592653589793
time_zone = "Europe/London"
nothing_sent = "zero"
courses = ["../own"]

[late]
percent_per_day = 10

[assignments.04_padding]
due = "2020-03-02 23:59"
question_points = 2
handed_in.s01 = "2020-03-01 10:00"
handed_in.s02 = "2020-03-04 10:00"

[assignments.cutting]
"""

FROM_THE_END = ("sequence[:shortest]", "sequence[len(sequence) - shortest :]")
ONE_TOO_MANY = """\
def lengths_to_mask(lengths, max_len=None):
    width = int(lengths.max()) if max_len is None else max_len
    return torch.arange(width) <= lengths[:, None]
"""


def run(module, *arguments, cwd="."):
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], cwd=cwd, check=True)


def collatelab(*arguments, cwd="."):
    run("collatelab", *arguments, cwd=cwd)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def read(path):
    return Path(path).read_text(encoding="utf-8")


def answers_in(solved):
    cells = json.loads(read(solved))["cells"]
    return {c["id"]: "".join(c["source"]) for c in cells if c["id"].startswith("answer-")}


def answered(blank, sources):
    notebook = json.loads(read(blank))
    for cell in notebook["cells"]:
        cell["source"] = sources.get(cell["id"], cell["source"])
    return json.dumps(notebook)


def make_own_course():
    """Three exercises, of which the last two share a helper."""
    collatelab("new", "own", "--name", OWN, "--exercise", "cut")
    source, key = Path("own/solutions/src/cutting.py"), Path("own/key/lesson_cutting")
    text = read(source)
    start = text.index("# %% [markdown]\n# ### Exercise 1")
    end = text.index("# %% [markdown]\n# Now the batch stacks")
    more = [re.sub(r"\bcut\b(?=[`\"(])", name, text[start:end]) for name in ("trim", "crop")]
    write(source, text[:end] + "".join(more) + text[end:])
    write(key / "_shared.py", "LARGEST = 100\n")
    for name in ("trim", "crop"):
        code = read(key / "cut.py").replace('"cut"', f'"{name}"').replace("(100)", "(LARGEST)")
        write(
            key / f"{name}.py",
            code.replace("\n\n\ndef", "\n\nfrom ._shared import LARGEST\n\n\ndef", 1),
        )
    collatelab("build", cwd="own")


def hand_in(checkout):
    right = answers_in(checkout / f"solutions/{PADDING}.ipynb")
    blank = f"class/release/{PADDING}/{PADDING}.ipynb"
    # s01 sends the whole handout, s04 a PDF, s05 an untouched notebook, and s06 nothing.
    shutil.copytree(Path(blank).parent, f"sent/{PADDING}/s01")
    for student, sources in {
        "s01": right | {"question": "The divisor would count the padding."},
        "s02": right | {"answer-lengths_to_mask": ONE_TOO_MANY},
        "s03": right | {"answer-masked_mean": "def masked_mean(x, mask):\n    return 1 / 0"},
        "s05": {},
    }.items():
        write(f"sent/{PADDING}/{student}/{PADDING}.ipynb", answered(blank, sources))
    write(f"sent/{PADDING}/s04/work.pdf", "%PDF-1.7\n")

    right = answers_in(f"own/solutions/{OWN}.ipynb")
    wrong = {cell: source.replace(*FROM_THE_END) for cell, source in right.items()}
    for student, sources in {"s01": right, "s02": wrong}.items():
        write(f"sent/{OWN}/{student}.ipynb", answered(f"own/course/{OWN}.ipynb", sources))

    # s02 hands in s01's answer, which is to another contract.
    model = (
        "import json, pathlib; from collatelab.classroom.folder import ClassFolder\n"
        "folder = ClassFolder.open(pathlib.Path('class'))\n"
        "find = getattr(folder, 'assignment_for', None) or folder.lesson_for\n"
        f"cells = find(folder.settings.assignments['{EXAM}'], 's01').cells\n"
        "print(json.dumps({cell.id: cell.source for cell in cells if cell.role == 'answer'}))"
    )
    right = json.loads(subprocess.check_output([sys.executable, "-c", model]))
    for student in ("s01", "s02"):
        blank = f"class/exams/{EXAM}/{student}/{EXAM}.ipynb"
        write(f"sent/{EXAM}/{student}.ipynb", answered(blank, right))


def mark_by_hand():
    from nbgrader.api import Gradebook

    with Gradebook("sqlite:///class/gradebook.db", "class") as book:

        def mark(student, cell, points, extra=None):
            grade = book.find_grade(cell, PADDING, PADDING, student)
            grade.manual_score, grade.extra_credit, grade.needs_manual_grade = points, extra, False

        mark("s01", "question", 1.5, extra=0.25)
        mark("s03", "check-masked_mean", 1)
        for name in ("pad_batch", "lengths_to_mask", "text_collate", "masked_mean"):
            mark("s04", f"check-{name}", 1)
        comment = book.find_comment("answer-masked_mean", PADDING, PADDING, "s03")
        comment.manual_comment = "Divide by the number of real tokens."
        book.db.commit()


def make_class(checkout):
    write("roster.csv", ROSTER)
    collatelab("class", "init", "class", "--lesson", PADDING, "--roster", "roster.csv")
    write("class/class.toml", SETTINGS)
    collatelab("class", "release", "class", PADDING)
    collatelab("class", "exam", "class", "--name", EXAM, "--family", "text")
    hand_in(checkout)
    for name in (PADDING, OWN, EXAM):
        collatelab("class", "collect", "class", name, f"sent/{name}")
    collatelab("class", "grade", "class")
    mark_by_hand()

    for name in (PADDING, OWN, EXAM):
        collatelab("class", "export", "class", name, "--out", f"expected/{name}.csv")
        collatelab("class", "return", "class", name, "--out", "feedback.zip")
        with zipfile.ZipFile("feedback.zip") as packed:
            packed.extractall(f"expected/{name}")
    collatelab("class", "report", "class", "--out", "expected/report.html")
    run("nbgrader", "export", "--to", "../expected/nbgrader.csv", cwd="class")


def make_others():
    shutil.move(f"class/release/{PADDING}", "handout")
    shutil.rmtree("class/release")  # the same files again, for the exam and in zips

    for student in ("s02", "s03"):
        write(f"hand_in/{student}.ipynb", read(f"sent/{PADDING}/{student}/{PADDING}.ipynb"))
    collatelab("grade", "hand_in", "--out", "out")

    collatelab("start", "workspace", "--no-lab")
    notebook = Path(f"workspace/{PADDING}.ipynb")
    for path in set(notebook.parent.iterdir()) - {notebook}:
        path.unlink()  # one lesson is enough
    write(notebook, answered(notebook, answers_in("hand_in/s02.ipynb")))
    command = [sys.executable, "-m", "collatelab", "progress", "workspace"]
    write("expected/progress.txt", subprocess.check_output(command, encoding="utf-8"))


def pack(archive, private):
    mailing_list = Path(f"class/exams/{EXAM}.csv")
    mailing_list.write_bytes(mailing_list.read_bytes().replace(bytes(Path.cwd()) + b"/", b""))
    with sqlite3.connect("class/gradebook.db") as gradebook:
        gradebook.execute("VACUUM")
    kept = ("class", "own", "handout", "hand_in", "out", "workspace", "expected")
    files = [path for top in kept for path in Path(top).rglob("*") if path.is_file()]
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(files):
            assert not any(bytes(place) in path.read_bytes() for place in private), path
            entry = tarfile.TarInfo(path.as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as content:
                packed.addfile(entry, content)


def main(checkout):
    version = tomllib.loads(read(checkout / "pyproject.toml"))["project"]["version"]
    archive = Path(__file__).resolve().with_name("made_by") / f"{version}.tar.xz"
    os.environ |= {"PYTHONPATH": str(checkout / "autograder"), "PYTHONDONTWRITEBYTECODE": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make_own_course()
        make_class(checkout)
        make_others()
        pack(archive, private=[Path.cwd(), checkout, Path(sys.prefix)])
        os.chdir(checkout)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
