"""One submission gives each member of a group the mark and the feedback."""

import pytest

from collatelab.classroom.lms import Student
from collatelab.classroom.lms.groups import read_groups
from collatelab.core.errors import UserError
from support.classes import (
    LESSON,
    change,
    collect_zip,
    comment_on,
    exported,
    mark,
    page,
    returned,
    run,
    scored,
    scores,
)
from support.handins import write_files

ROSTER = """\
Student,ID,SIS User ID,SIS Login ID
"Ng, Ann",101,001,ann
"Roy, Bo",102,002,bo
"Oz, Cy",1,003,cy
"""
PAIRS = "student,group\nann,Team 1\nbo,Team 1\n"


def with_groups(folder, text=PAIRS):
    change(write_files(folder, {"pairs.csv": text}), groups="pairs.csv")
    return folder


@pytest.mark.parametrize("name", ["team1", "team_1"])
def test_a_canvas_groups_file(quick_class, name):
    folder = quick_class(ROSTER if name == "team1" else ROSTER.replace(",1,", ",103,"))
    printed = collect_zip(folder, {f"{name}_101_5001_04_padding.ipynb": scored(10)})
    run("grade", folder)
    assert "may be a group's" in printed and scores(folder) == {"ann": "10", "bo": "", "cy": ""}

    write_files(folder, {"roster.csv": ROSTER})  # in which Cy is user 1
    run("grade", with_groups(folder))
    rows, printed = exported(folder)
    assert [(r["score"], r["group"]) for r in rows.values()] == [*2 * [("10", "Team 1")], ("0", "")]
    assert "Unmatched" not in printed and page(folder, "bo").exists()
    files, _ = returned(folder)
    assert list(files) == [f"{name}_101_5001_feedback.ipynb"]
    assert b"04_padding: Team 1" in b"".join(files.values())


def test_a_moodle_groups_folder(quick_class):
    row = 'Participant {},{},{}@example.edu,{},{},,10.00,Yes,"{}",-\n'.format
    late = "Wednesday, 4 March 2020, 1:00 AM"
    worksheet = (
        "Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade)\n"
        + row(1, "Ann Ng", "ann", "Submitted for grading", "Team 1", late)
        + row(2, "Bo Roy", "bo", "Submitted for grading", "Team 1", late)
        + row(3, "Cy Oz", "cy", "No submission", "Team 2", "-")  # the group's number is not hers
    )
    folder = quick_class(worksheet, flat_percent=50)
    files = {"Team 1_3_assignsubmission_file/lab.ipynb": scored(10)}
    with pytest.raises(UserError, match="grading worksheet"):
        collect_zip(folder, files)
    collect_zip(folder, files, "--worksheet", folder / "roster.csv")
    run("grade", folder)
    assert scores(folder) == {"ann": "5", "bo": "5", "cy": "0"}
    assert list(returned(folder)[0]) == ["Team 1_3_assignsubmission_file_/feedback.html"]
    change(folder, extensions__bo="2020-03-05")
    assert scores(folder) == {"ann": "10", "bo": "10", "cy": "0"}


def test_the_written_answer_is_marked_once_and_a_member_can_be_overruled(quick_class):
    folder = with_groups(quick_class(ROSTER, question_points=4))
    collect_zip(folder, {"team1_101_5001_a.ipynb": scored(10)})
    run("grade", folder)
    mark(folder, "bo", "question", 3)
    comment_on(folder, "bo", "question", "Well put.")
    assert [(r["score"], r["comments"]) for r in exported(folder)[0].values()][:2] == 2 * [
        ("13", "Written answer: Well put.")
    ]
    mark(folder, "bo", "question", 2)
    assert scores(folder) == {"ann": "12", "bo": "12", "cy": "0"}

    mark(folder, "ann", "question", 4)
    mark(folder, "bo", "check-pad_batch", 0)
    assert "The members of Team 1 have different scores: ann 14, bo 9." in exported(folder)[1]
    files, printed = returned(folder)
    assert files == {} and "no file for ann, bo" in printed


def test_groups_follow_the_file_as_it_changes(quick_class):
    folder = with_groups(quick_class(ROSTER))
    collect_zip(folder, {"bo.py": scored(8)})
    run("grade", folder)
    assert scores(folder) == {"ann": "8", "bo": "8", "cy": "0"}
    run("grade", with_groups(folder, "member 1,member 2\nbo,cy\n"))
    assert scores(folder) == {"ann": "0", "bo": "8", "cy": "8"}
    assert (folder / "replaced" / "ann" / LESSON / "1" / "bo.py").exists()

    collect_zip(folder, {"bo and cy.py": scored(10)})
    run("grade", folder)
    assert scores(folder) == {"ann": "0", "bo": "10", "cy": "10"}


def test_two_members_who_send_different_work_each_keep_their_own(quick_class):
    folder = with_groups(quick_class(ROSTER))
    printed = collect_zip(folder, {"ann.py": scored(10), "bo.py": scored(8)})
    run("grade", folder)
    assert "ann: bo.py is the group's too, and may be the later." in printed
    assert scores(folder) == {"ann": "10", "bo": "8", "cy": "0"}


CLASS = [Student("ann", "Ann Ng", canvas_id="101"), Student("bo", "Bo Roy", canvas_id="102")]


def read(tmp_path, text):
    return read_groups(write_files(tmp_path, {"g.csv": text}) / "g.csv", CLASS)


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "Pairs for lab 2\n\nTeam;Name\r\nTeam 1;Ann Ng\r\nteam 1;Roy Bo\r\n".encode("utf-16"),
        "group,Member 1,Member 2,Member 3\nTeam 1,ann,BO,\n",
        "name,canvas_user_id,group_name,group_id\nA,101,Team 1,7\nB,102,Team 1,7\nX,9,,\n",
    ],
    ids=range(4),
)
def test_the_same_groups_however_they_are_listed(tmp_path, text):
    assert [(g.name, g.members) for g in read(tmp_path, text)] == [("Team 1", ("ann", "bo"))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("student\nann\n", "needs a column headed group"),
        (PAIRS + "cy,Team 2\n", "line 4: cy is not on the roster"),
        (PAIRS + "bo,Team 2\n", "line 4: bo is already in Team 1, on line 3"),
        ("student,group\nann,\n", "nobody in a group"),
    ],
    ids=range(4),
)
def test_a_bad_groups_file_names_the_cause(tmp_path, text, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, text)
