from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from collatelab.classroom.deadlines import LatePolicy, lateness, read_moment
from collatelab.classroom.folder import ClassFolder
from collatelab.classroom.settings import read_settings
from collatelab.core.errors import UserError
from support.classes import LESSON, new_class, run
from support.handins import write_files

NEW_YORK = ZoneInfo("America/New_York")
PLAIN = f"""\
format = 1
seed = 7
time_zone = "America/New_York"
[late]
percent_per_day = 10
[assignments.{LESSON}]
due = "2020-03-02 23:59"
extensions.a.b = "2020-03-05"
"""


def settings_from(tmp_path, content):
    return read_settings(write_files(tmp_path, {"class.toml": content}) / "class.toml")


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("America/New_York", "america/new york"),
        PLAIN.replace('"2020-03-02 23:59"', "2020-03-02T23:59:00"),
        PLAIN.replace('"2020-03-02 23:59"', "2020-03-03T04:59:00Z"),
        PLAIN.replace('"2020-03-02 23:59"', "2020-03-02"),
    ],
    ids=range(7),
)
def test_settings_as_people_save_them(tmp_path, content):
    settings = settings_from(tmp_path, content)
    assignment = settings.assignments[LESSON]
    assert assignment.due == datetime(2020, 3, 3, 4, 59, tzinfo=UTC)
    assert assignment.extensions == {"a.b": datetime(2020, 3, 6, 4, 59, tzinfo=UTC)}
    assert (settings.seed, settings.late.percent_per_day) == (7, 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade"),
        ("seed = 7\n", "", "seed is missing"),
        ("percent_per_day", "percent_a_day", "Use percent_per_day"),
        ("format = 1", "format = 2\nnovelty = 1", "Upgrade"),
        ("seed = 7", "sed = 7", "sed is not a setting. Use seed"),
        ("seed = 7", 'seed = "7"', "seed must be a whole number from 0 up, without quotes"),
        ("seed = 7", 'seed = 7\nnothing_sent = "nil"', "must be 'blank' or 'zero', not 'nil'"),
        ("seed = 7", 'seed = 7\ncourses = "mine"', "courses must be a list of folders"),
        ("[late]\npercent_per_day", "late", r"late must be a section, under the heading \[late\]"),
        ("due =", "name =", f"assignments.{LESSON}.name is not a setting"),
        ("due =", "contract_seed = 1\ndue =", "families is missing"),
        ("due =", "contract_seed = 1\nfamilies = []\ndue =", "one or more names"),
        ("2020-03-05", "soon", f"assignments.{LESSON}.extensions.a.b is 'soon'"),
        ("= 10", "=\xa010", "unusual space"),
        ("= 10", "= 110", "from 0 to 100"),
        ("= 10", "= nan", "from 0 to 100"),
        ("= 10", "= true", "must be a number"),
        ("= 10", "= 2,5", "line 5"),
        ("America/New_York", "EST", "not a time zone"),
        ("America/New_York", "Berlin", "Europe/Berlin"),
        ("2020-03-02 23:59", "02/03/2020", "year first"),
        ("2020-03-02 23:59", "2020-03-02 11:59 PM", "due is"),
        ("2020-03-02 23:59", "2020-02-30 23:59", "due is"),
        ("2020-03-05", "2020-03-01", "earlier than the due date"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        settings_from(tmp_path, PLAIN.replace(old, new))


def test_midnight_and_the_repeated_hour():
    assert read_moment("2020-03-02 24:00", NEW_YORK) == datetime(2020, 3, 3, 5, tzinfo=UTC)
    assert read_moment("2020-11-01 1:30", NEW_YORK) == datetime(2020, 11, 1, 6, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("grace", "seconds", "percent"),
    [
        (0, -5, 0),
        (0, 59, 0),
        (0, 60, 15),
        (0, 86_400, 15),
        (0, 86_460, 25),
        (0, 10**7, 50),
        (15, 900, 0),
        (15, 960, 15),
    ],
)
def test_late_penalty(grace, seconds, percent):
    due = datetime(2020, 3, 7, 12, tzinfo=UTC)
    policy, time = LatePolicy(5, 10, 50, grace), due + timedelta(seconds=seconds)
    # A known time outranks Canvas's word.
    found = lateness(policy, due, time, marked_late=True, extended=False, zone=NEW_YORK)
    assert found.percent == percent


@pytest.mark.parametrize(
    ("policy", "extended", "percent", "is_listed"),
    [
        (LatePolicy(flat_percent=20), False, 20, False),
        (LatePolicy(flat_percent=20), True, 0, True),
        (LatePolicy(percent_per_day=10), False, 0, True),
        (LatePolicy(5, 10), False, 5, True),
    ],
)
def test_canvas_late_gets_the_flat_penalty_or_is_listed(policy, extended, percent, is_listed):
    found = lateness(policy, None, None, marked_late=True, extended=extended, zone=NEW_YORK)
    assert (found.percent, bool(found.doubt)) == (percent, is_listed)


def test_each_class_has_its_own_seed_and_init_never_overwrites(tmp_path):
    one, other = new_class(tmp_path / "a"), new_class(tmp_path / "b")
    seed = ClassFolder.open(one).settings.seed
    assert seed != ClassFolder.open(other).settings.seed
    with pytest.raises(UserError, match="a class already"):
        run("init", one)
    assert ClassFolder.open(one).settings.seed == seed


@pytest.mark.parametrize(
    "bad", [["--lesson", "99"], ["--time-zone", "Mars"], ["--roster", "none.csv"]]
)
def test_a_refused_init_leaves_nothing(tmp_path, bad):
    with pytest.raises(UserError):
        run("init", tmp_path / "class", *bad)
    assert not (tmp_path / "class").exists()
