import pickle
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from collatelab.classroom.deadlines import LatePolicy
from collatelab.classroom.folder import ClassFolder
from collatelab.core.errors import UserError
from collatelab.grading.store import exercise_inputs
from support.handins import write_files

TOML = """\
format = 1
seed = 7
time_zone = "America/New_York"
slip_days = 3
[late]
flat_percent = 2
percent_per_day = 10
[assignments.04_padding]
[assignments.hw1]
due = "2020-03-02 23:59"
exercises = { pad_batch = 4, graph_collate = 6.5 }
bonus = [
  "xywh_to_xyxy",
]
late.percent_per_day = 5
groups = "pairs.csv"
times = "times.csv"
handed_in.s02 = "2020-03-01 08:00"
"""
TIMES = (
    "Name,Email,Handed in,Extension\n"
    'Ann,s01,"March 3, 2020 1:05 PM",2020-03-05\n'
    "Bo,s02,2020-03-04T10:00:00Z,\n"
)


def opened(tmp_path, toml=TOML, times=TIMES):
    write_files(tmp_path, {"class.toml": toml, "times.csv": times, "pairs.csv": ""})
    return ClassFolder.open(tmp_path)


def test_an_assignments_own_settings(tmp_path):
    folder = opened(tmp_path)
    lesson, picked = folder.all_settings()
    assert (lesson.late, picked.late) == (LatePolicy(2, 10), LatePolicy(2, 5))
    assert (folder.settings.slip_days, picked.groups) == (3, folder.root / "pairs.csv")
    assert picked.extensions == {"s01": datetime(2020, 3, 6, 4, 59, tzinfo=UTC)}
    assert picked.handed_in == {
        "s01": datetime(2020, 3, 3, 18, 5, tzinfo=UTC),
        "s02": datetime(2020, 3, 1, 13, tzinfo=UTC),
    }
    assignment = folder.assignment_for(picked)
    own = assignment.exercises["xywh_to_xyxy"].points
    assert assignment.points == {"pad_batch": 4, "graph_collate": 6.5, "xywh_to_xyxy": own}
    assert (assignment.max_score, assignment.bonus) == (10.5, {"xywh_to_xyxy"})
    assert pickle.loads(pickle.dumps(assignment.find_again))().cells == assignment.cells


def test_points_are_no_part_of_what_a_result_was_graded_from(tmp_path):
    folders = opened(tmp_path), opened(tmp_path, TOML.replace("= 4", "= 9"))
    before, after = (exercise_inputs(f.assignment_for(f.settings_of("hw1")), 7) for f in folders)
    assert before == after


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slip_days", "slipdays", "line 4: slipdays is not a setting. Use slip_days"),
        ("pad_batch", "padbatch", "line 11: .*padbatch is not an exercise. Use pad_batch"),
        ("xywh_to_xyxy", "xywh_to_xy", "line 13: .*Use xywh_to_xyxy"),
        ("xywh_to_xyxy", "graphs", "line 13: .*Use collate_graphs"),
        ("xywh_to_xyxy", "pad_batch", "line 13: .*in exercises too"),
        ('xyxy",', 'xyxy", "xywh_to_xyxy"', "line 13: .*listed twice"),
        ("= 4", "= -4", "line 11: .*pad_batch must be a number from 0 to 1000"),
        ("{ pad_batch = 4, graph_collate = 6.5 }", '"pad_batch"', "line 11: .*must be a list"),
        ("{ pad_batch = 4, graph_collate = 6.5 }", "[]", "line 11: .*is empty"),
        ("late.percent_per_day", "late.percent", "line 15: .*Use \\w+percent"),
        ("day = 5", "day = 500", "line 15: .*from 0 to 100"),
        ("day = 10", "day = 500", "line 7: late.percent_per_day"),
        ("pairs.csv", "pair.csv", "line 16: .*Use pairs.csv"),
        ("hw1", '"../hw"', "line 9: .*cannot name a notebook"),
        ("groups", "mistakes.x = 50\ngroups", "line 16: .*from 0 to 1,"),
        ("groups", "mistakes.never-shifted = 1\ngroups", "line 16: .*not a mistake .* Use "),
    ],
)
def test_a_bad_setting_is_named_with_its_line_and_changes_nothing(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        opened(tmp_path, TOML.replace(old, new))
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Extension", "Extention", "line 1: 'Extention' is not a heading. Use extension"),
        ("Email", "Who", "needs a column headed student"),
        ("2020-03-05", "04/03/2020 10:00", "line 2: .*two ways"),
        ("2020-03-05", "2020-03-01", "line 2: the extension is earlier"),
        ("s02", "S01", "line 3: S01 has another handed_in on line 2"),
        ("s02", "", "line 3: there is a time, but no student"),
    ],
)
def test_a_bad_file_of_times(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        opened(tmp_path, times=TIMES.replace(old, new))


def test_mistakes_need_torch_only_the_first_time(tmp_path):
    folder = opened(tmp_path, TOML)
    name = folder.assignment_for(folder.settings_of("hw1")).exercise("pad_batch").mistakes[0].name
    toml = f"{TOML}mistakes.{name} = 0.5"
    assert opened(tmp_path, toml, "student,extension").settings_of("hw1").mistakes == {name: 0.5}
    code = (
        "import sys, pathlib; from collatelab.classroom.folder import ClassFolder\n"
        "ClassFolder.open(pathlib.Path(sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
