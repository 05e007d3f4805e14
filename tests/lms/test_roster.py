import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collatelab.classroom.lms import Student, read_roster, roster_csv
from collatelab.classroom.lms.roster import safe_id
from collatelab.classroom.lms.student import match
from collatelab.core.errors import UserError
from support.classes import run
from support.handins import zip_bytes

PLAIN = "id,name,email\n007,Élève Un,a@example.org\ns02,Pupil Two,b@example.org\n"
ROSTER = [
    Student("007", "Élève Un", email="a@example.org"),
    Student("s02", "Pupil Two", email="b@example.org"),
]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "roster.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_roster(path)

    return read


SAVED = {
    "clean": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs in UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 unmarked": PLAIN.encode("utf-16-le"),
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": PLAIN.replace("\n", "\r"),
    "cp1252": PLAIN.encode("cp1252"),
    "a stray byte": PLAIN.encode("utf-8-sig") + b"# caf\xe9\n",
    "sep": "sep=:\n" + PLAIN.replace(",", ":"),
    "blank rows": PLAIN.replace("\n", "\n,,\n\n"),
    "title": "Name,,\nAutumn term; group 2\n\n" + PLAIN,
    "footer": PLAIN + "2 students in all,,\n# exported today\n",
    "headings": PLAIN.replace("id,name,email", " ID ,Full Name,E-Mail"),
    "spaces": PLAIN.replace(",", " , "),
    "guarded zeros": PLAIN.replace("007", '="007"'),
    "ruled off": f"```\n{PLAIN}---,---,---\n```\n",
    "pasted twice": PLAIN + PLAIN,
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_roster_however_it_was_saved(read, form):
    assert read(SAVED[form]) == ROSTER


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (zip_bytes({"xl/workbook.xml": ""}), "workbook"),
        ("<!DOCTYPE html>", "web page"),
        ("s01\ns02\n", "no heading that names students"),
        ("id,name\n", "lists no students"),
        ("id,name\ns01,A\nS01,B\n", "lines 2 and 3"),
        ("name\nPupil One\nPupil One\n", "two students are both"),
        ("id,name\n1.23E+11,A\n", "line 2: a spreadsheet has rounded"),
        ("name,id\nPupil, One,s01\n", "line 2: there are 3 cells under 2"),
        ('id,name\ns01,"A\ns02,B\n', "line 2: a quotation mark"),
        ('id,name\ns01,"A\ns02,"B"\n', "line 2: a quotation mark"),
        ("Identifier,Grade,Maximum Grade\nParticipant 1,,10\n", "anonymous"),
    ],
    ids=range(12),
)
def test_a_bad_roster_names_the_cause(read, content, words):
    with pytest.raises(UserError, match=words):
        read(content)


@pytest.mark.parametrize("name", ["Élève", "Søndre Ås", "Señor", "Þórður", "O’Šœ", "Conceição"])
def test_western_letters_are_never_taken_for_another_languages(read, name):
    assert read(f"id,name\ns01,{name}\n".encode("cp1252")) == [Student("s01", name)]


def test_names_in_an_unknown_code_page_are_never_read_silently(read, caplog):
    read(PLAIN)
    assert caplog.text == ""
    read("id,name\ns01,Pupil\ns02,Čtyři\n".encode("cp1250"))
    assert re.search("not UTF-8.*'Ètyøi' on line 3.*'CSV UTF-8'", caplog.text)


def test_garbled_names_stop_a_new_class_but_not_one_in_use(read, tmp_path):
    assert [student.id for student in read("id,name\ns01,Łódź\n".encode("cp1250"))] == ["s01"]
    with pytest.raises(UserError, match=r"not UTF-8.*'£ódŸ' on line 2.*'CSV UTF-8'"):
        run("init", tmp_path / "class", "--roster", tmp_path / "roster.csv")
    assert not (tmp_path / "class").exists()


def test_canvas_rows_that_are_not_students(read):
    roster = read(
        "Student,ID,SIS User ID,SIS Login ID,Section,Lab (1)\n,,,,,Manual Posting\n"
        '    Points Possible,,,,,10\n"One, Pupil",11,007,s01,A,\n'
        f'"Student, Test",19,,{"ab" * 20},A,\n"Student, Test",12,,s02,A,\n'
    )
    assert roster[0] == Student("s01", "Pupil One", "Pupil", "One", "s01", "007", "", "11")
    assert [student.id for student in roster] == ["s01", "s02"]


def test_the_same_mailbox_at_two_domains(read):
    roster = read("email\na@one.example\na@two.example\nb@one.example\n")
    assert [student.id for student in roster] == ["a@one.example", "a@two.example", "b"]


def test_our_own_csv_reads_back_unchanged(read):
    roster = read('id,name,student id\n../s+1,"=One, Jr.",007\ns02,学生,\n')
    assert roster[0].login == "../s+1"
    assert read(roster_csv(roster)) == roster


@given(st.text(st.characters(codec="utf-8"), min_size=1) | st.sampled_from(["CON", "nul.x", ".."]))
def test_any_id_is_safe_as_a_folder(text):
    safe = safe_id(text)
    assert re.fullmatch(r"\w([\w.@-]{0,58}\w)?", safe, re.ASCII) and ".." not in safe
    assert safe.split(".")[0].lower() not in ("con", "nul")
    assert safe_id(safe) == safe != safe_id(text + "+")


CLASS = [
    Student("s01", "Pupil One", login="s01", number="0042", email="p1@one.example", canvas_id="7"),
    Student("s02", "Pupil One", login="s02", number="7"),
    Student("s03", "Élève Trois", email="s03@one.example"),
]


@pytest.mark.parametrize(
    ("person", "expected"),
    [
        (Student("", login="S02"), "s02"),
        (Student("", canvas_id="7"), "s01"),
        (Student("", number="7"), "s02"),
        (Student("", number="42"), "s01"),
        (Student("", login="s03"), "s03"),
        (Student("", "troiseleve"), "s03"),
        (Student("", "Pupil One"), None),
        (Student("", "Élève Trois", email="s03@two.example"), None),
        (Student("", "Somebody Else", login="p1"), None),
        (Student("s03", "Somebody Else"), None),
        (Student("", login="s02", email="p1@one.example"), None),
    ],
)
def test_matching(person, expected):
    assert match(CLASS, {0: person})[0].student == expected


def test_two_people_never_share_a_student():
    namesakes = {n: Student("", "Élève Trois", canvas_id=n) for n in "12"}
    assert [found.student for found in match(CLASS, namesakes).values()] == [None, None]
    namesakes["2"] = Student("", "Élève Trois", login="s03")
    assert [found.student for found in match(CLASS, namesakes).values()] == [None, "s03"]


def test_a_student_in_two_sections_is_one_student_in_the_first(read):
    roster = read("id,section\ns01,A\ns01,B\n")
    assert [student.section for student in read(roster_csv(roster))] == ["A"]
