import io
import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from collatelab.classroom.lms import Student, pack_feedback, sort_download
from collatelab.classroom.lms.times import parse_time
from collatelab.core.errors import UserError
from support.handins import write_files, zip_bytes

PARIS = ZoneInfo("Europe/Paris")
ROSTER = [
    Student("s01", "Pupil One", login="s01", email="s01@example.org", canvas_id="11"),
    Student("s02", "Pupil One", login="s02", email="s02@example.org", canvas_id="12"),
    Student("x_s01", "Pupil Three", login="x_s01", email="x_s01@example.org", canvas_id="13"),
]
WORKSHEET = (
    "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Last modified (submission)\n"
    'Participant 5,Pupil One,s02@example.org,Submitted,,10,"Monday, 1 June 2026, 12:05 AM"\n'
    "Participant 6,Pupil One,s01@example.org,No submission,,10,-\n"
    'Participant 7,Pupil Three,x_s01@example.org,Submitted,,10,"Monday, 1 June 2026, 1:00 PM"\n'
)
MOODLE = {"Pupil One_5_assignsubmission_file/lab.ipynb": "2"}


def utc(*parts):
    return datetime(2026, *parts, tzinfo=UTC)


def contents(download):
    return {student: attempt.read_files()[0] for student, attempt in download.attempts.items()}


@pytest.fixture(params=["zip", "folder"])
def sort(request, tmp_path):
    def sort(files, roster=ROSTER, worksheet=None, **options):
        source = tmp_path / "download"
        if request.param == "zip":
            source.write_bytes(zip_bytes(files))
        else:
            write_files(source, files)
        if worksheet:
            options["worksheet"] = write_files(tmp_path, {"sheet.csv": worksheet}) / "sheet.csv"
        return sort_download(source, roster, zone=PARIS, **options)

    return sort


def test_canvas(sort):
    download = sort(
        {
            "onepupil_LATE_12_900_utils-1.py": "u",
            "onepupil_LATE_12_901_lab_1_2_x.ipynb": "2",
            "onepupil_11_link.html": "1",
            "threepupil_99_902_lab.ipynb": "not the same person",
            "stray.ipynb": "?",
        }
    )
    assert contents(download) == {
        "s01": {"link.html": b"1"},
        "s02": {"utils.py": b"u", "lab_1_2_x.ipynb": b"2"},
    }
    flags = [(a.late, a.text_only, a.submitted, a.upload_name) for a in download.attempts.values()]
    assert flags == [
        (False, True, None, ""),
        (True, False, None, "onepupil_LATE_12_901_feedback.ipynb"),
    ]
    assert [found.file[:5] for found in download.unmatched] == ["stray", "three"]
    assert (download.kind, download.uncertain) == ("canvas", ("x_s01",))  # the stray may be theirs


def test_canvas_with_a_roster_that_lacks_its_ids(sort):
    roster = [Student(student.id, student.name) for student in ROSTER]
    files = {"onepupil_12_900_a.ipynb": "2", "threepupil_13_901_a.ipynb": "3"}
    download = sort(files, roster)
    assert (list(download.attempts), download.uncertain) == (["x_s01"], ("s01", "s02"))
    assert "by name alone" in download.attempts["x_s01"].notes[0]
    gradebook = 'Student,ID,SIS Login ID\n"One, Pupil",12,s02\n'
    assert list(sort(files, roster, gradebook).attempts) == ["s02", "x_s01"]


@pytest.mark.parametrize("joint", ["/", "_/", "_"])
def test_moodle(sort, joint):
    download = sort(
        {f"Pupil One_5_assignsubmission_file{joint}a_b.ipynb": "2"}, worksheet=WORKSHEET
    )
    assert contents(download) == {"s02": {"a_b.ipynb": b"2"}}
    assert download.attempts["s02"].submitted == utc(5, 31, 22, 5)
    assert (download.missing, download.uncertain) == (("s01",), ("x_s01",))
    assert "worksheet shows a submission" in download.unmatched[0].cause


def test_moodle_without_its_worksheet_never_guesses_between_namesakes(sort):
    download = sort(MOODLE)
    assert (download.attempts, download.uncertain) == ({}, ("s01", "s02"))
    assert "grading worksheet" in download.unmatched[0].cause


@pytest.mark.parametrize(
    "worksheet",
    [WORKSHEET.replace("Participant ", "Participant 9"), WORKSHEET.replace("Pupil One", "Other")],
)
def test_moodle_with_another_assignments_worksheet(sort, worksheet):
    with pytest.raises(UserError, match="another assignment"):
        sort(MOODLE, worksheet=worksheet)


def test_moodle_in_another_language(sort):
    worksheet = (
        "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung,"
        "Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung)\n"
        'Teilnehmer/in5,Pupil One,s02@example.org,x,,"10,00","Montag, 2. März 2026, 21:16",-\n'
    )
    assert sort(MOODLE, worksheet=worksheet).attempts["s02"].submitted == utc(3, 2, 20, 16)


def test_moodle_in_chinese(sort):
    worksheet = (
        "标识符,全名,电子邮件地址,状态,成绩,最高成绩,最后修改（提交）,最后修改（成绩）\n"
        "参与者5,Pupil One,s02@example.org,x,,10.00,2026年10月2日 星期五 下午11:59,-\n"
    )
    assert sort(MOODLE, worksheet=worksheet).attempts["s02"].submitted == utc(10, 2, 21, 59)


def receipt(user, date):
    return f"Name: A (B) ({user})\r\nAssignment: Lab_x\r\nDate Submitted: {date}\r\n"


def test_blackboard(sort):
    first, second = (f"Lab_x_s01_attempt_2026-03-0{day}-10-00-00" for day in (1, 2))
    forged = receipt("s01", "Sunday, March 1, 2026 1:00:00 AM CET")
    download = sort(
        {
            f"{first}.txt": receipt("s01", "Sunday, March 1, 2026 10:00:00 AM CET"),
            f"{first}_old.ipynb": "old",
            f"{second}.txt": receipt("s01", "Monday, March 2, 2026 10:00:00 AM EST") + forged,
            f"{second}_new.ipynb": "new",
            f"{second}_notes.txt": forged,
            "Lab_x_s02_attempt_2026-03-02-11-00-00.txt": receipt("s02", "?"),
        }
    )
    one, two = download.attempts["s01"], download.attempts["s02"]
    assert list(one.read_files()[0]) == ["new.ipynb", "notes.txt"]
    assert (one.submitted, one.notes) == (utc(3, 2, 15), ["This is the latest of 2 attempts."])
    assert (two.submitted, two.text_only) == (utc(3, 2, 10), True)
    assert download.missing == ("x_s01",)


def test_blackboard_without_receipts(sort):
    name = "Lab_x_{}_attempt_2026-03-02-11-00-00_a.ipynb".format
    assert sort({name("s01"): "?"}).uncertain == ("s01", "x_s01")
    assert list(sort({name("s01"): "1", name("s02"): "2"}).attempts) == ["s01", "s02"]


def test_the_exchange(tmp_path):
    files = {
        "inbound/s01+lab+2026-03-02 09:00:00.000001 UTC+aB-_=/a.ipynb": "new",
        "inbound/s01+lab+2026-03-02 09:00:00.000001 UTC+aB-_=/timestamp.txt": "1999",
        "inbound/s01+lab+2026-03-02 09:30:00.000000 CET/a.ipynb": "old",
        "inbound/s02+other+2026-03-02 09:00:00.000000 UTC/a.ipynb": "other",
        "outbound/lab/a.ipynb": "handout",
    }
    (tmp_path / "course.zip").write_bytes(zip_bytes(files))
    download = sort_download(tmp_path / "course.zip", ROSTER, zone=PARIS, assignment="lab")
    assert (contents(download), download.unmatched) == ({"s01": {"a.ipynb": b"new"}}, ())
    assert download.attempts["s01"].submitted == utc(3, 2, 9, 0, 0, 1)
    with pytest.raises(UserError, match="It has: lab, other"):
        sort_download(tmp_path / "course.zip", ROSTER, zone=PARIS)


def test_an_exchange_stamp_in_a_doubtful_zone_is_noted(sort):
    attempt = sort({"s01+lab+2026-03-02 09:00:00.0 CST/a.ipynb": "1"}).attempts["s01"]
    assert attempt.submitted is None and "time is unknown" in attempt.notes[0]


@pytest.mark.parametrize("wrapper", ["", "week 3/"])
def test_a_plain_folder(sort, wrapper):
    files = {
        "S01/lab/a.ipynb": "1",
        "S01/old/a.ipynb": "0",
        "x_s01_2026_03_a.py": "3",
        "s020.py": "",
    }
    download = sort({wrapper + name: data for name, data in files.items()}, assignment="lab")
    assert contents(download) == {"s01": {"a.ipynb": b"1"}, "x_s01": {"x_s01_2026_03_a.py": b"3"}}
    assert [found.file for found in download.unmatched] == [wrapper + "s020.py"]
    assert download.attempts["s01"].submitted is None


def test_a_file_that_names_two_students_goes_to_neither(sort):
    download = sort({"s01 and s02.ipynb": "", "Three, Pupil.ipynb": ""})
    assert (list(download.attempts), download.uncertain) == (["x_s01"], ("s01", "s02"))


def test_refused_files_are_listed_and_the_rest_are_read(tmp_path):
    files = [("s01/a.py", "1"), ("s01/A.py", "2"), ("s01/../../b.py", "3"), ("s01/c:d", "4")]
    (tmp_path / "d.zip").write_bytes(zip_bytes(files))
    read, refused = (
        sort_download(tmp_path / "d.zip", ROSTER, zone=PARIS).attempts["s01"].read_files()
    )
    assert (list(read), [found.file for found in refused]) == (["A.py"], ["a.py", "b.py", "c:d"])


def test_a_download_that_cannot_be_opened(tmp_path):
    write_files(tmp_path, {"cut.zip": "PK", "empty/": ""})
    for name, words in {"cut.zip": "not a zip", "empty": "is empty", "absent": "no file"}.items():
        with pytest.raises(UserError, match=words):
            sort_download(tmp_path / name, ROSTER, zone=PARIS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Monday, March 2, 2026 12:11:07 PM EST", utc(3, 2, 17, 11, 7)),
        ("Monday, 2 March 2026 21:11:07 o'clock GMT", utc(3, 2, 21, 11, 7)),
        ("Monday, 2 March 2026, 9:16\u202fpm", utc(3, 2, 20, 16)),
        ("martes, 2 de junio de 2026, 21:16", utc(6, 2, 19, 16)),
        ("25 October 2026 02:30:00 CEST", utc(10, 25, 0, 30)),
        ("25 October 2026 02:30:00 CET", utc(10, 25, 1, 30)),
        ("2026-03-02 21:16:00 GMT-03:30", utc(3, 3, 0, 46)),
        ("02.03.2026 21:16", utc(3, 2, 20, 16)),
        ("2. 3. 2026 21:16:00", utc(3, 2, 20, 16)),
        ("lunes, 2 marzo 2026, 9:16 p. m.", utc(3, 2, 20, 16)),
        ("2026年10月2日 下午11:59", utc(10, 2, 21, 59)),
        ("2026年10月2日 上午12:05", utc(10, 1, 22, 5)),
        ("2026년 10월 2일 오후 11:59", utc(10, 2, 21, 59)),
        ("понедельник, 2 марта 2026, 21:16", utc(3, 2, 20, 16)),
        ("poniedziałek, 2 listopada 2026, 21:16", utc(11, 2, 20, 16)),
        ("2 listopada 2026, 21:16", None),
        ("17 srp 2026 09:59", None),
        ("2026/03/02 21:16", utc(3, 2, 20, 16)),
        ("13/03/2026 21:16", utc(3, 13, 20, 16)),
        ("3/13/2026 9:16 PM", utc(3, 13, 20, 16)),
        ("02/03/2026 21:16", None),
        ("13/03/26 21:16", None),
        ("2 March 2569, 21:16", None),
        ("March 2026, 21:16", None),
        ("2 March 2026", None),
        ("2 March 2026 21:16:00 CST", None),
        ("31 February 2026, 9:16 PM", None),
        ("-", None),
    ],
)
def test_times(text, expected):
    assert parse_time(text, PARIS) == expected


def test_feedback_is_packed_under_the_names_that_the_lms_takes(sort):
    def unpacked(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name).decode() for name in archive.namelist()}

    pages = {"s01": "one", "s02": "twö"}
    name = sort(MOODLE, worksheet=WORKSHEET).attempts["s02"].upload_name
    data, by_hand = pack_feedback(pages, {"s01": "", "s02": name})
    assert unpacked(data) == {"Pupil One_5_assignsubmission_file_/feedback.html": "twö"}
    assert by_hand == ["s01"]
    assert unpacked(pack_feedback(pages, {})[0]) == {"s01.html": "one", "s02.html": "twö"}


def test_names_that_windows_cannot_hold_are_changed(sort):
    files = sort({"s01/what?.py": "1", "s01/aux.py": "2", "s01/old./a<b>.py": "3", "s02.py": ""})
    assert sorted(contents(files)["s01"]) == ["_aux.py", "old_/a_b_.py", "what_.py"]


def test_a_moodle_draft_and_a_lost_file_in_another_language(sort):
    row = 'Participant {},Pupil,{}@example.org,{},,"20,00",Oui,"2 mars 2026, 21:16",-\n'.format
    worksheet = (
        "Identifiant,Nom complet,Adresse de courriel,Statut,Note,Note maximale,Modifiable,"
        "Dernière modification (travail remis),Dernière modification (note)\n"
        + row(5, "s02", "Brouillon (non remis) - En retard")
        + row(6, "s01", "Remis pour évaluation")
    )
    download = sort(MOODLE, worksheet=worksheet)
    assert "draft" in download.attempts["s02"].notes[0] and download.uncertain == ("s01",)


def test_brightspace_tries_an_id_before_a_name(sort):
    name = "{}-7 - {} - Oct 2, 2026 {}/{}".format
    download = sort(
        {
            name(1, "s02 - One Pupil", "1205 AM", "a.ipynb"): "old",
            name(1, "s02 - One Pupil", "9:05 AM", "utils.py"): "new",
            name(2, "Pupil One", "105 PM", "a.ipynb"): "?",
        }
    )
    attempt = download.attempts["s02"]
    assert (contents(download), attempt.submitted) == (
        {"s02": {"utils.py": b"new"}},
        utc(10, 2, 7, 5),
    )
    assert "Only an earlier hand-in has a.ipynb." in attempt.notes
    assert (download.uncertain, download.missing) == (("s01",), ("x_s01",))
