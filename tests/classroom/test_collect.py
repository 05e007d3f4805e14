from pathlib import Path

import pytest

from collatelab.core.errors import UserError
from support.classes import LESSON, change, exported, new_class, run
from support.handins import write_files


@pytest.fixture
def folder(tmp_path):
    return new_class(tmp_path)


def collect(folder, name, files):
    return run("collect", folder, LESSON, write_files(folder.parent / name, files))


def submitted(folder, student):
    place = folder / "submitted" / student / LESSON
    return {path.name: path.read_text(encoding="utf-8") for path in place.iterdir()}


def attempt(student, day, text):
    return {f"{student}+{LESSON}+2020-03-0{day} 10:00:00.000000 UTC+abc/a.py": text}


def test_a_later_attempt_replaces_and_an_earlier_one_does_not(folder):
    collect(folder, "second", attempt("s01", 2, "second"))
    assert "is later, and stays" in collect(folder, "first", attempt("s01", 1, "first"))
    assert submitted(folder, "s01")["a.py"] == "second"
    collect(folder, "third", attempt("s01", 3, "third"))
    assert submitted(folder, "s01") == {
        "a.py": "third",
        "timestamp.txt": "2020-03-03 10:00:00.000000 UTC",
    }
    assert (folder / "replaced" / "s01" / LESSON / "1" / "a.py").read_bytes() == b"second"


def test_collecting_again_keeps_the_instructors_repair(folder):
    collect(folder, "in", {"s01.py": "broken"})
    write_files(folder / "submitted" / "s01" / LESSON, {"s01.py": "mended"})
    assert "1 unchanged" in collect(folder, "in", {})
    assert submitted(folder, "s01") == {"s01.py": "mended"}


def test_a_student_cannot_supply_their_own_time(folder):
    change(folder, due="2020-03-02", flat_percent=10)
    printed = collect(folder, "in", {"s01/a.py": "x", "s01/timestamp.txt": "2020-01-01 10:00 UTC"})
    assert "timestamp.txt" not in submitted(folder, "s01")
    assert "No time of handing in is known" in printed


def test_a_file_that_may_be_either_students_gives_neither_a_zero(folder):
    change(folder, nothing_sent="zero")
    printed = collect(folder, "in", {"s01.py": "x", "s02 and s03.py": "x"})
    assert "May own an unmatched file, so blank: s02, s03" in printed
    rows, _ = exported(folder)
    assert [(r["status"], r["score"]) for r in rows.values()] == [
        ("ungraded", ""),
        *2 * [("ambiguous", "")],
    ]

    (folder.parent / "in" / "s02 and s03.py").rename(folder.parent / "in" / "s02.py")
    assert "Unmatched" not in collect(folder, "in", {})
    assert exported(folder)[0]["s03"]["score"] == "0"


def test_nobody_gets_a_zero_before_collection_or_their_deadline(folder):
    change(folder, nothing_sent="zero", due="2020-03-02", extensions__s02="2999-01-01")
    assert {row["score"] for row in exported(folder)[0].values()} == {""}
    collect(folder, "in", {"s01.py": "x"})
    rows, _ = exported(folder)
    assert (rows["s02"]["score"], rows["s03"]["score"]) == ("", "0")


def test_a_collect_that_is_stopped_gives_no_zero_and_the_next_command_finishes_it(
    folder, monkeypatch
):
    change(folder, nothing_sent="zero")
    rename = Path.rename

    def stop_at_s02(self, target):
        if "s02" in target.parts:
            raise OSError("the disk is full")
        return rename(self, target)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "rename", stop_at_s02)
        collect(folder, "in", {"s01.py": "1", "s02.py": "2", "s03.py": "3"})
    assert {(row["status"], row["score"]) for row in exported(folder)[0].values()} == {
        ("ungraded", "")
    }
    assert submitted(folder, "s03") == {"s03.py": "3"}
    assert "3 unchanged" in collect(folder, "in", {})


def test_without_a_roster_the_files_name_the_students(tmp_path):
    run("init", tmp_path / "class", "--lesson", LESSON)
    collect(tmp_path / "class", "in", {"s01.ipynb": "x", "s02/lab.ipynb": "y"})
    assert list(exported(tmp_path / "class")[0]) == ["s01", "s02"]
    with pytest.raises(UserError, match="no roster"):
        collect(tmp_path / "class", "moodle", {"A B_5_assignsubmission_file/lab.ipynb": "x"})


def test_the_wrong_download_is_refused(folder):
    with pytest.raises(UserError, match="matches the roster"):
        collect(folder, "in", {"other.py": "x"})
    with pytest.raises(UserError, match="needs no collecting"):
        run("collect", folder, LESSON, folder / "submitted")
