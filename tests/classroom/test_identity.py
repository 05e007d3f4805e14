"""A student is the same person from one roster to the next while any stable id holds."""

import pytest

from collatelab.classroom.identity import stable_roster
from support.handins import write_files

HEADER = "Student,ID,SIS User ID,SIS Login ID\n"
BEFORE = HEADER + '"Ng, Ann",11,001,ann\n"Roy, Bo",12,002,bo\n'


def ids_by_name(tmp_path, *rosters, with_work=("ann", "bo")):
    for text in rosters:
        roster = stable_roster(write_files(tmp_path, {"roster.csv": text}) / "roster.csv")
        write_files(tmp_path, {f"submitted/{student}/lab/": "" for student in with_work})
    assert stable_roster(tmp_path / "roster.csv") == roster
    return {student.name: student.id for student in roster}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (HEADER + '"Ng, Ann",11,001,ang\n', {"Ann Ng": "ann"}),
        (HEADER + '"Li, Mei",11,001,mli\n', {"Mei Li": "ann"}),
        (HEADER + '"Ng, Ann",11,009,ann\n', {"Ann Ng": "ann"}),
        (HEADER + '"Ng, Ann",11,001,bo\n"Roy, Bo",12,002,ann\n', {"Ann Ng": "ann", "Bo Roy": "bo"}),
        (HEADER + '"Ng, Ann",12,001,ann\n"Roy, Bo",11,002,bo\n', {"Ann Ng": "ann", "Bo Roy": "bo"}),
        (HEADER + '"Oz, Cy",13,003,ann\n', {"Cy Oz": "ann-2"}),
        (HEADER + '"Ng, Ann",13,003,ann3\n', {"Ann Ng": "ann3"}),
        ("name,student id\nAnn Ng,1\n", {"Ann Ng": "ann"}),
        ("name,email\nAnn Ng,ann@example.edu\n", {"Ann Ng": "ann"}),
    ],
    ids=range(9),
)
def test_who_keeps_an_id(tmp_path, after, expected):
    assert ids_by_name(tmp_path, BEFORE, after) == expected


def test_an_id_under_which_nothing_is_filed_follows_the_roster(tmp_path):
    after = BEFORE.replace(",ann", ",ang").replace(",bo", ",broy")
    assert ids_by_name(tmp_path, BEFORE, after, with_work=["bo"]) == {
        "Ann Ng": "ang",
        "Bo Roy": "bo",
    }


def test_the_wrong_roster_can_be_undone(tmp_path):
    renamed = BEFORE.replace(",ann", ",ang")
    assert ids_by_name(tmp_path, BEFORE, "id\nx\n", renamed) == {"Ann Ng": "ann", "Bo Roy": "bo"}
