import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collatelab.classroom.lms import Student, fill_column
from collatelab.core.errors import UserError

ROSTER = [Student(f"s0{n}", login=f"s0{n}") for n in range(1, 6)]
CANVAS = (
    "Student,ID,SIS Login ID,Section,Lab 2 (71),Lab 2.1 (72),Quiz (73),Quiz (74),Final Score\n"
    "    Points Possible,,,,30.00,5.00,0.00,5.00,(read only)\n"
    '"Un, Élève",11,s01,A,{},1.50,,,9.00\n'
    '"Two, Pupil",12,s02,A,EX,,,,9.00\n'
    '"Three, Pupil",13,s03,A,12.50,,,,9.00\n'
    "\n"
    '"Four, Pupil",14,s04,A,{}\n'
    '"Nine, Pupil",19,s09,A,,,,,9.00'
)
BLACKBOARD = (
    '"Last Name"\t"Username"\t"Total [Total Pts: up to 9 Score] |1"\t'
    '"Lab [a] [Total Pts: 1,000 Score] |2"\t'
    '"Old [Total Pts: 5] |3"\t"A [Total Pts: 5 Letter] |4"\r\n'
    '"One"\t"s01"\t"1.00"\t"{}"\t""\t""\r\n'
)
MOODLE = (
    "Identifier,Email address,Grade,Maximum grade,Grade can be changed,Feedback comments\n"
    'Participant 1,s01@example.org,{},"20,00",Yes,"two\r\nlines, ""quoted"""\n'
    'Participant 2,s02@example.org,,"20,00",No,\n'
)
SCORES = {"s01": 2, "s02": 3, "s03": None, "s04": 0, "s05": 1}


@pytest.fixture
def fill(tmp_path):
    def fill(content, column, scores=SCORES, out_of=3):
        path = tmp_path / "export.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return fill_column(path, column, ROSTER, scores, out_of)

    return fill


SAVED = {
    "clean": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cp1252": lambda text: text.encode("cp1252"),
    "cp1250": lambda text: text.replace("Élève", "Źdźbło Ťať").encode("cp1250"),
    "a stray byte": lambda text: text.encode().replace(b"Two", b"Tw\xf6"),
    "UTF-16 BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "title": lambda text: f"sep=,\nGrades\n\n{text}".encode(),
    "European": lambda t: t.replace(",", ";").replace(".0", ",0").replace(".5", ",5").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_canvas_changes_in_one_column_and_nowhere_else(fill, form):
    filled = fill(SAVED[form](CANVAS.format("", "7.00")), "lab 2")
    assert filled.content == SAVED[form](CANVAS.format("20.00", "0.00"))
    assert (filled.column, filled.maximum) == ("Lab 2 (71)", 30)
    mark = "," if form == "European" else "."
    assert (filled.written, filled.replaced) == ({"s01": 20, "s04": 0}, {"s04": f"7{mark}00"})
    assert filled.kept == {"s02": "EX", "s03": f"12{mark}50"}
    assert filled.without_row == ("s05",)
    assert [text.split()[-1] for text in filled.without_student] == ["(s09)"]


def test_a_short_row_is_lengthened(fill):
    assert b"s04,A,,,,0.00\n" in fill(CANVAS.format("", ""), "74").content


def test_an_earlier_grade_is_reported_however_it_is_written(fill):
    filled = fill("id,mark\ns01,85%\ns02,Needs Grading\ns03,0.125\n", "mark")
    assert (filled.replaced, filled.kept) == ({"s01": "85%"}, {"s03": "0.125"})


def test_a_feedback_cell_that_holds_a_picture(fill):
    text = MOODLE.replace("lines", "A" * 200_000)
    assert fill(text.format(""), None).content == text.format('"13,33"').encode()


def test_blackboard(fill):
    filled = fill(BLACKBOARD.format("Needs Grading").encode("utf-16"), "Lab")
    assert filled.content == BLACKBOARD.format("666.67").encode("utf-16")
    assert fill(BLACKBOARD, "Old").written == {"s01": 3.33}


def test_moodle_with_decimal_commas(fill):
    filled = fill(MOODLE.format(""), None)
    assert filled.content == MOODLE.format('"13,33"').encode()
    assert filled.kept == {"s02": "(locked)"}


def test_moodle_in_another_language(fill):
    text = (
        "Identifiant,Nom complet,Adresse de courriel,Statut,Note,Note maximale,"
        "Dernière modification (travail remis),Dernière modification (note)\n"
        'Participant 1,A,s01@example.org,x,{},"20,00",-,-\n'
    )
    assert fill(text.format(""), None).content == text.format('"13,33"').encode()


@pytest.mark.parametrize("text", ["1500", "1,500.00", "1.500,00", "1 500,0", "1.5000E+03"])
def test_a_maximum_however_it_is_written(fill, text):
    assert fill(f"id;mark\nPoints Possible;{text}\ns01;\n", "mark").written == {"s01": 1000}


def test_rounding_never_passes_the_maximum(fill):
    text = "id,mark\nPoints Possible,0.6667\ns01,\ns02,\n"
    assert fill(text, "mark").written["s02"] == 0.6667
    assert fill("id,mark\ns01,\n", "mark", {"s01": 0.125}).written == {"s01": 0.13}


@pytest.mark.parametrize(
    ("content", "column", "words"),
    [
        (CANVAS, "Lab 3", r"no column 'Lab 3'. It has: Lab 2 \(71\); Lab 2.1"),
        (CANVAS, "Quiz", r"several columns .* Quiz \(73\); Quiz \(74\)"),
        (CANVAS, None, "Say which column"),
        (CANVAS, "Final Score", "does not take grades"),
        (CANVAS, "ID", "does not take grades"),
        (CANVAS, "Quiz (73)", "'0.00' as the maximum"),
        (CANVAS.replace("    Points Possible", ""), "Lab 2", "no maximum"),
        (CANVAS.replace(",s0", ",t0"), "Lab 2", "Nobody .* is on the roster"),
        (CANVAS.encode("utf-16") + b"\n", "Lab 2", "Download it again"),
        (BLACKBOARD, "Total", "does not take grades"),
        (BLACKBOARD, "A", "primary display"),
        (BLACKBOARD.replace("1.00", ""), "Lab", "'1,000' as the maximum"),
    ],
    ids=range(12),
)
def test_what_cannot_be_filled_says_why(fill, content, column, words):
    with pytest.raises(UserError, match=words):
        fill(content, column)


@settings(max_examples=60)
@given(
    notes=st.lists(st.text('ab é",;\t\r\n', max_size=8), min_size=2, max_size=2),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_filling_agrees_with_the_csv_module(tmp_path_factory, notes, delimiter, quoting):
    def written(first, second):
        out = io.StringIO()
        rows = [[notes[0], "s01", first, "1.5"], [notes[1], "s02", second, "1.5"]]
        writer = csv.writer(out, delimiter=delimiter, quoting=quoting)
        writer.writerows([["note", "id", "mark", "other"], *rows])
        return out.getvalue().encode()

    path = tmp_path_factory.mktemp("fill") / "export.csv"
    path.write_bytes(written("", "9"))
    assert fill_column(path, "mark", ROSTER, SCORES, 3).content == written("2.00", "3.00")


def test_a_locked_grade_in_another_language(fill):
    text = (
        "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung,Änderbar,"
        "Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung)\n"
        "Teilnehmer/in1,A,s01@example.org,x,,30,Ja,-,-\nTeilnehmer/in2,B,s02@example.org,x,,30,Nein,-,-\n"
    )
    filled = fill(text, None)
    assert (filled.written, filled.kept) == ({"s01": 20}, {"s02": "(locked)"})


def test_a_student_who_is_listed_twice_is_reported(fill):
    assert fill("id,mark\ns01,\ns02,\ns01,\n", "mark").repeated == {"s01": [2, 4]}


def test_a_number_without_its_zeros_needs_the_same_name(tmp_path):
    roster = [Student("00429", "Ann Smith"), Student("00430", "Bo Roy")]
    (tmp_path / "e.csv").write_text("id,name,mark\n429,Cy Smith,\n430,Bo Roy,\n")
    filled = fill_column(tmp_path / "e.csv", "mark", roster, {"00429": 1, "00430": 2}, 3)
    assert (filled.written, filled.without_row) == ({"00430": 2}, ("00429",))


def test_a_blackboard_heading_that_states_no_maximum(fill):
    text = (
        "Last Name,First Name,Username,Student ID,Last Access,Availability,Lab 2\nA,B,s01,1,,Yes,\n"
    )
    with pytest.raises(UserError, match="must state its maximum"):
        fill(text, "Lab 2")
