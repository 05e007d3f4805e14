import json
import os
import tracemalloc

import pytest

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.grading.find import find_submissions
from collatelab.notebook import limits
from collatelab.notebook.submission.read import read_folder
from support.handins import notebook_bytes, notebook_json, write_files, zip_bytes

LAB = notebook_bytes("x = 1")
CLASS = {
    "s01/04_padding.ipynb": LAB,
    "s01/utils.py": "x = 1",
    "s02.ipynb": LAB,
    "s03.py": "x = 1",
    "s04.zip": zip_bytes({"work/lab.ipynb": LAB}),
    "s05.zip": b"PK\x03\x04 cut off",
    "s06.pdf": "%PDF-",
    "s07/": "",
    "s08.ipynb.txt": LAB,
    "roster.csv": "id",
    "README.txt": "The class.",
    ".DS_Store": "x",
    "__MACOSX/._s02.ipynb": "x",
    "out/results.json": "{}",
    "out/grades.csv": "",
    "out/feedback/s01.html": "<html>",
}
FOUND = {
    "s01": ["s01/04_padding.ipynb", "s01/utils.py"],
    "s02": ["s02.ipynb"],
    "s03": ["s03.py"],
    "s04": ["s04.zip/work/lab.ipynb"],
    "s05": [],
    "s06": [],
    "s07": [],
    "s08": ["s08.ipynb.txt"],
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def files_by_student(*given):
    submissions = find_submissions(given)
    assert all(found.documents or found.unreadable for found in submissions)
    assert len({found.student.casefold() for found in submissions}) == len(submissions)
    return {found.student: [d.file for d in found.documents] for found in submissions}


def test_a_class_folder(tmp_path):
    found = files_by_student(write_files(tmp_path, CLASS))
    assert list(found.items()) == list(FOUND.items())


@pytest.mark.parametrize("wrapper", ["", "week 3/", "a/b/"])
def test_a_class_zip(tmp_path, wrapper):
    write_files(tmp_path, {"w3.zip": zip_bytes({wrapper + n: d for n, d in CLASS.items()})})
    assert files_by_student(tmp_path / "w3.zip") == FOUND


def test_the_shell_expanding_the_class_gives_the_same(tmp_path):
    assert files_by_student(*write_files(tmp_path, CLASS).glob("s0*")) == FOUND


def test_an_unpacked_zip_with_its_wrapping_folder(tmp_path):
    write_files(tmp_path / "submissions", CLASS)
    assert files_by_student(tmp_path) == FOUND


@pytest.mark.parametrize("zipped", [False, True])
def test_clutter_never_hides_a_student(tmp_path, zipped):
    files = {
        "s01/.ipynb_checkpoints/a.ipynb": LAB,
        "s02/a.ipynb": LAB,
        "s02/pyvenv.cfg": "",
        "s02/Scripts/activate_this.py": "x = 1",
        "tools/pyvenv.cfg": "",
        "tools/bin/activate_this.py": "x = 1",
    }
    write_files(tmp_path, {"c.zip": zip_bytes(files)} if zipped else files)
    found = files_by_student(tmp_path / "c.zip" if zipped else tmp_path)
    assert found == {"s01": [], "s02": ["s02/a.ipynb"]}


def test_a_class_of_one(tmp_path):
    files = {"s01/a.ipynb": LAB, "s01/b.ipynb": LAB}
    assert files_by_student(write_files(tmp_path / "c", files)) == {"s01": list(files)}
    write_files(tmp_path, {"class.zip": zip_bytes({"s01/a.ipynb": LAB})})
    assert files_by_student(tmp_path / "class.zip") == {"s01": ["s01/a.ipynb"]}


@pytest.mark.parametrize(
    "files",
    [
        {"lab.ipynb": LAB},
        {"hw/lab.ipynb": notebook_bytes("import mine"), "hw/mine.py": "x = 1", "hw/data/a": "1"},
        {"lab.ipynb": LAB, "lab (1).ipynb": LAB, "report.pdf": "%PDF-"},
        {"01_datasets.ipynb": LAB, "04_padding (1).ipynb": LAB, "other.py": "x = 1"},
    ],
)
def test_a_students_own_zip(tmp_path, files):
    write_files(tmp_path, {"s01.zip": zip_bytes(files)})
    assert list(files_by_student(tmp_path / "s01.zip")) == ["s01"]


def test_a_learners_folder_shares_its_modules(tmp_path):
    files = {"04_padding.ipynb": notebook_bytes("import mine"), "mine.py": "x = 1"}
    (found,) = find_submissions([write_files(tmp_path, files)])
    assert (found.student, list(found.attachments)) == ("04_padding", ["mine.py"])


def test_importing_a_classmate_does_not_fetch_their_work(tmp_path):
    files = {"s01.ipynb": notebook_bytes("import s02"), "s02.py": "x = 1", "s03.ipynb": LAB}
    found = find_submissions([write_files(tmp_path, files)])
    assert [list(each.attachments) for each in found] == [[], ["s02.py"], []]


def test_a_path_given_twice_counts_once(tmp_path, monkeypatch):
    write_files(tmp_path, CLASS)
    monkeypatch.chdir(tmp_path)
    relative = (tmp_path / "s02.ipynb").relative_to(tmp_path)
    assert list(files_by_student(relative, tmp_path / "s01/../s02.ipynb")) == ["s02"]
    assert files_by_student(tmp_path, tmp_path / "s01", relative, tmp_path) == FOUND


def test_a_shared_stem_never_merges_two_submissions(tmp_path):
    write_files(tmp_path, {"a/lab.ipynb": LAB, "b/lab.ipynb": LAB, "a-lab.ipynb": LAB})
    given = sorted(tmp_path.rglob("*.ipynb"))
    expected = {"a-lab": ["a-lab.ipynb"], "a-lab-2": ["a/lab.ipynb"], "b-lab": ["b/lab.ipynb"]}
    assert files_by_student(*given) == files_by_student(*reversed(given)) == expected


def test_names_that_differ_only_in_case(tmp_path):
    write_files(tmp_path, {"c.zip": zip_bytes({"S01.ipynb": LAB, "s01.ipynb": LAB})})
    assert files_by_student(tmp_path / "c.zip") == {"S01": ["S01.ipynb"], "s01-2": ["s01.ipynb"]}


def test_two_sections_with_the_same_ids(tmp_path):
    write_files(tmp_path, {f"{s}/{n}.ipynb": LAB for s in "ab" for n in ("s01", "s02")})
    found = files_by_student(tmp_path / "a", tmp_path / "b")
    assert list(found) == ["a-s01", "a-s02", "b-s01", "b-s02"]


def test_missing_and_empty_paths_are_named(tmp_path):
    with pytest.raises(UserError, match=r"no file or folder at .*absent"):
        find_submissions([tmp_path / "absent"])
    with pytest.raises(UserError, match="no notebooks or scripts in"):
        find_submissions([tmp_path])
    assert "could not be read" in read_folder("s01", tmp_path / "absent").unreadable[0].cause


@posix_only
def test_links_and_pipes_are_never_opened(tmp_path):
    write_files(tmp_path, {"key/solved.ipynb": LAB, "class/s01/": "", "class/s02/": ""})
    link = tmp_path / "class/s01/lab.ipynb"
    link.symlink_to(tmp_path / "key/solved.ipynb")
    (tmp_path / "class/s01/data").symlink_to(tmp_path / "key")
    (tmp_path / "class/s03").symlink_to(tmp_path / "key")
    os.mkfifo(tmp_path / "class/s02/lab.ipynb")
    assert files_by_student(tmp_path / "class") == {"s01": [], "s02": [], "s03": []}
    assert files_by_student(link) == {"lab": []}
    found = read_folder("s01", link.parent)
    assert ["never followed" in each.cause for each in found.unreadable] == [True, True]
    assert not found.attachments


def test_a_crowded_folder_costs_only_its_student(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STUDENT_FILES", 3)
    write_files(tmp_path, {"s02/a.ipynb": LAB} | {f"s01/{n}.ipynb": LAB for n in range(4)})
    assert files_by_student(tmp_path) == {"s01": [], "s02": ["s02/a.ipynb"]}


def test_neither_outputs_nor_shared_data_accumulate(tmp_path):
    notebook = notebook_json("x = 1")
    notebook["cells"][0]["outputs"] = [{"data": {"image/png": "A" * limits.MB}}]
    for n in range(20):
        write_files(tmp_path / f"s{n}", {"a.ipynb": json.dumps(notebook), "a.npy": bytes(500_000)})
    tracemalloc.start()
    found = find_submissions([tmp_path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 20 and peak < 8 * limits.MB


def test_one_students_zip_of_an_instructors_own_lessons_is_one_student(tmp_path, monkeypatch):
    lesson = (paths.SOLUTIONS / "04_padding.ipynb").read_bytes()
    own = {f"own/solutions/{name}.ipynb": lesson for name in ("Week1", "Week2")}
    archive = zip_bytes({"Week1.ipynb": LAB, "Week2 (1).ipynb": LAB})
    write_files(tmp_path, own | {"own/key/": "", "s01.zip": archive})

    def students():
        return [each.student for each in find_submissions([tmp_path / "s01.zip"])]

    assert students() == ["Week1", "Week2 (1)"]
    monkeypatch.setenv("COLLATELAB_COURSES", str(tmp_path / "own"))
    assert students() == ["s01"]


def test_two_handouts_in_one_zip_are_one_students_but_a_class_sorted_by_lesson_is_not(tmp_path):
    lessons = ("04_padding", "07_graphs")
    own = zip_bytes({f"{name}/{name}.ipynb": LAB for name in lessons})
    sorted_class = zip_bytes({f"{name}/s0{n}.ipynb": LAB for name in lessons for n in (1, 2)})
    write_files(tmp_path, {"s09.zip": own, "week.zip": sorted_class})
    assert list(files_by_student(tmp_path / "s09.zip")) == ["s09"]
    assert list(files_by_student(tmp_path / "week.zip")) != ["week"]
