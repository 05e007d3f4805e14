"""A term of 300 students, through the commands alone.

Each total is worked out here, by the rules in docs/scoring.md and docs/marking.md.
"""

import json
import random
import re
import zipfile
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import pytest

from support.classes import LESSON, ONE_TOO_MANY, read_csv, run
from support.handins import write_files, zip_bytes
from support.marking import deal, keys_of, saved

pytestmark = pytest.mark.full

STUDENTS = [f"s{number:03}" for number in range(1, 301)]
PAIRS = list(zip(STUDENTS[::2], STUDENTS[1::2]))
SENDERS = {pair[number % 2]: pair for number, pair in enumerate(PAIRS)}
DUE = {LESSON: datetime(2020, 3, 2, 23, 59), "hw1": datetime(2020, 3, 16, 23, 59)}
EXTENDED = {LESSON: STUDENTS[4::25], "hw1": STUDENTS[9::30]}  # by two days
SLIP_DAYS = 2

# By exercise, and then by mistake. A missing exercise is left as the starter.
ANSWERS = {
    "pad_batch": {
        "": """def pad_batch(sequences, pad_value=0):
    lengths = [len(s) for s in sequences]
    rows = [torch.cat([s, s.new_full((max(lengths) - len(s), *s.shape[1:]), pad_value)])
            for s in sequences]
    return torch.stack(rows), torch.tensor(lengths)"""
    },
    "lengths_to_mask": {"": ONE_TOO_MANY.replace("<=", "<"), "one-too-many": ONE_TOO_MANY},
    "masked_mean": {
        name: f"""def masked_mean(x, mask):
    return torch.where(mask[..., None], x, 0).sum(1) / mask.sum(1, keepdim=True){guard}"""
        for name, guard in (("", ".clamp(min=1)"), ("empty-row-gives-nan", ""))
    },
    "batch_indices": {
        "": """def batch_indices(indices, batch_size, drop_last=False):
    indices = list(indices)
    batches = [indices[i : i + batch_size] for i in range(0, len(indices), batch_size)]
    return [batch for batch in batches if len(batch) == batch_size or not drop_last]"""
    },
    "xywh_to_xyxy": {
        "": """def xywh_to_xyxy(boxes):
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)"""
    },
}
IDEAS = {"": 1, "one-too-many": 0.4, "empty-row-gives-nan": 0.9}
# Right, and unlike anyone else's. Two pairs hand in the first, and one pair the second.
PLANTED = """def xywh_to_xyxy(boxes):
    # add the hight and widht to the top left corner
    lft, tp, wdt, hgt = boxes.t().contiguous().unbind(dim=0)
    rgt, btm = torch.add(lft, wdt), torch.add(tp, hgt)
    return torch.stack((lft, tp, rgt, btm), dim=0).t().contiguous()"""
UNUSUAL = """def xywh_to_xyxy(boxes):
    # shift the far half of a clone by the near half of the original
    shifted = boxes.detach().clone()
    shifted.narrow(1, 2, 2).add_(boxes.narrow(1, 0, 2))
    return shifted"""
OWN_CODE = {PAIRS[20]: PLANTED, PAIRS[110]: PLANTED, PAIRS[70]: UNUSUAL}


@dataclass(frozen=True)
class Work:
    mistakes: dict[str, str]  # by exercise, for those attempted
    days_late: int  # begun, after the class's due date
    is_written: bool = False


@dataclass(frozen=True)
class Policy:
    points: dict[str, float]
    bonus: dict[str, float]
    percent_per_day: int
    credit: str = "ideas"
    one_too_many: float | None = None
    question_points: int = 0

    @property
    def maximum(self):
        return sum(self.points.values()) + self.question_points

    def share(self, mistake):
        if mistake == "one-too-many" and self.one_too_many is not None:
            return self.one_too_many
        return IDEAS[mistake] if self.credit == "ideas" else float(not mistake)

    def as_toml(self):
        lines = [f"exercises.{name} = {points}" for name, points in self.points.items()]
        lines += [f"bonus.{name} = {points}" for name, points in self.bonus.items()]
        lines += [f'credit = "{self.credit}"', f"question_points = {self.question_points}"]
        lines += [f"late.percent_per_day = {self.percent_per_day}"]
        if self.one_too_many is not None:
            lines += [f"mistakes.one-too-many = {self.one_too_many}"]
        return "\n".join(lines)


FIRST = {
    LESSON: Policy(
        {"pad_batch": 3, "lengths_to_mask": 2, "text_collate": 3, "masked_mean": 2},
        bonus={},
        percent_per_day=10,
        question_points=2,
    ),
    "hw1": Policy({"batch_indices": 4, "lengths_to_mask": 6}, {"xywh_to_xyxy": 2}, 10),
}
CHANGED = {
    LESSON: replace(FIRST[LESSON], one_too_many=0.75),
    "hw1": Policy(
        {"batch_indices": 5, "lengths_to_mask": 3}, {"xywh_to_xyxy": 1}, 25, "all-or-nothing"
    ),
}


def drawn_work(rng, exercises, days_late):
    attempted = [name for name in exercises if rng.random() < 0.85] or exercises[:1]
    mistakes = {n: list(ANSWERS[n])[-1] if rng.random() < 0.15 else "" for n in attempted}
    return Work(mistakes, rng.choice(days_late), rng.random() < 0.9)


def drawn_term():
    """By assignment and student. Some send nothing."""
    rng, lesson, homework = random.Random(0), {}, {}
    for student in STUDENTS:
        if rng.random() < 0.97:
            exercises = ["pad_batch", "lengths_to_mask", "masked_mean"]
            lesson[student] = drawn_work(rng, exercises, [0, 0, 0, 1, 2, 3, 5])
    for pair in PAIRS[:-3]:
        work = drawn_work(rng, ["batch_indices", "lengths_to_mask", "xywh_to_xyxy"], [0, 0, 1, 3])
        if pair in OWN_CODE:
            work = replace(work, mistakes=work.mistakes | {"xywh_to_xyxy": ""})
        homework |= dict.fromkeys(pair, work)
    return {LESSON: lesson, "hw1": homework}


def totals(term, policies, marks):
    """By assignment and student. `marks` are those given by hand in the lesson."""
    found = {name: dict.fromkeys(STUDENTS, 0.0) for name in term}
    for student in STUDENTS:
        slip_days = SLIP_DAYS
        for name, policy in policies.items():
            if (work := term[name].get(student)) is None:
                continue
            points = policy.points | policy.bonus
            parts = {n: round(points[n] * policy.share(m), 2) for n, m in work.mistakes.items()}
            earned = sum((parts | (marks.get(student, {}) if name == LESSON else {})).values())
            team = next(pair for pair in PAIRS if student in pair) if name == "hw1" else [student]
            days = max(work.days_late - 2 * any(each in EXTENDED[name] for each in team), 0)
            spent = min(days, slip_days)
            slip_days -= spent
            penalty = round(earned * (days - spent) * policy.percent_per_day / 100, 2)
            found[name][student] = earned - penalty
    return found


def set_policy(folder, policies):
    text = (
        f'format = 1\nseed = 7\ntime_zone = "UTC"\nnothing_sent = "zero"\nslip_days = {SLIP_DAYS}'
    )
    for name, policy in policies.items():
        text += f'\n[assignments.{name}]\ndue = "{DUE[name]}"\ntimes = "{name}.csv"\n'
        text += policy.as_toml() + ('\ngroups = "pairs.csv"' if name == "hw1" else "")
    write_files(folder, {"class.toml": text})


def time_of(name, work):
    return DUE[name] + timedelta(days=work.days_late, hours=-3)


def write_times_and_pairs(folder, term):
    """The lesson's times come with its download. Canvas's download, of hw1, has none."""
    for name in term:
        rows = [f"{student},,{DUE[name] + timedelta(2)}" for student in EXTENDED[name]]
        if name == "hw1":
            rows += [
                f"{s},{time_of(name, work)}," for s, work in term[name].items() if s in SENDERS
            ]
        write_files(folder, {f"{name}.csv": "\n".join(["student,handed_in,extension", *rows])})
    write_files(folder, {"pairs.csv": "\n".join(["member 1,member 2", *map(",".join, PAIRS)])})


def filled_in(folder, name, work, own_code=None):
    """The released notebook, as a student hands it in."""
    notebook = json.loads((folder / "release" / name / f"{name}.ipynb").read_bytes())
    sources = {f"answer-{n}": ANSWERS[n][mistake] for n, mistake in work.mistakes.items()}
    sources |= {"answer-xywh_to_xyxy": own_code} if own_code else {}
    sources |= {"question": "Padding would count in the mean."} if work.is_written else {}
    for cell in notebook["cells"]:
        cell["source"] = sources.get(cell["id"], cell["source"])
    return json.dumps(notebook)


def brightspace_download(folder, term):
    files = {}
    for student, work in term[LESSON].items():
        time = time_of(LESSON, work)
        sender = f"40{student[1:]}-7700 - Student {student} - Mar {time.day}, 2020 859 PM"
        files[f"{sender}/lab.ipynb"] = filled_in(folder, LESSON, work)
    return zip_bytes(files)


def canvas_download(folder, term):
    files = {}
    for student, pair in SENDERS.items():
        if work := term["hw1"].get(student):
            late = "LATE_" if work.days_late else ""
            name = f"{student}student_{late}1{student[1:]}_9{student[1:]}_hw1.ipynb"
            files[name] = filled_in(folder, "hw1", work, OWN_CODE.get(pair))
    return zip_bytes(files)


@dataclass(frozen=True)
class Gradebook:
    """An LMS's export, whose rows are templates for a student's id and number."""

    heading: str
    row: str
    key: str
    column: str
    out_of: int

    @property
    def text(self):
        rows = [self.row.format(id=student, n=student[1:]) for student in STUDENTS]
        return "\n".join([self.heading.format(self.column), *rows, ""])


GRADEBOOKS = {
    "canvas": Gradebook(
        "Student,ID,SIS User ID,SIS Login ID,Section,{}\n    Points Possible,,,,,50.00",
        '"{id}, Student",1{n},9{n},{id},A,',
        key="SIS Login ID",
        column="Work (72)",
        out_of=50,
    ),
    "moodle": Gradebook(
        "Identifier,Full name,Email address,Status,{},Maximum Grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade)",
        "Participant 52{n},Student {id},{id}@example.edu,Submitted for grading,,20.00,Yes,-,-",
        key="Email address",
        column="Grade",
        out_of=20,
    ),
    "brightspace": Gradebook(
        "OrgDefinedId,Username,Last Name,First Name,{},End-of-Line Indicator",
        "#9{n},#{id},{id},Student,,#",
        key="Username",
        column="Work Points Grade <Numeric MaxPoints:30>",
        out_of=30,
    ),
    "blackboard": Gradebook(
        '"Last Name","First Name","Username","Student ID","{}"',
        '"{id}","Student","{id}","9{n}",""',
        key="Username",
        column="Work [Total Pts: 100 Score] |72",
        out_of=100,
    ),
}


def exported(folder, name, lms=None):
    """Scores by student, and what the command printed."""
    out, book = folder.parent / "out.csv", GRADEBOOKS.get(lms)
    options = ["--into", folder.parent / f"{lms}.csv"] if lms else []
    options += ["--column", "Work"] if lms and lms != "moodle" else []
    printed = run("export", folder, name, "--out", out, *options)
    key, column = (book.key, book.column) if book else ("student", "score")
    rows = {re.search(r"s\d+", who)[0]: row for who, row in read_csv(out, key).items() if who}
    return {student: float(row[column]) for student, row in rows.items()}, printed


def mark_by_two_markers(folder, term):
    """Each marks their written answers, and overrules the NaN of an empty row."""
    pages, marks = deal(folder, "--marker", "ta1", "--marker", "ta2"), {}
    returned = []
    for page, written_mark in zip(pages.values(), (1.5, 2), strict=True):
        typed = {}
        for student, part in keys_of(page):
            if part == "written" and term[LESSON][student].is_written:
                typed[student, part] = written_mark
            elif term[LESSON][student].mistakes.get(part) == "empty-row-gives-nan":
                typed[student, part] = 1.25
        for (student, part), points in typed.items():
            marks.setdefault(student, {})[part] = points
        returned.append(saved(page, typed))
    run("take-marks", folder, *returned)
    assert all("written" in marks[s] for s, work in term[LESSON].items() if work.is_written)
    return marks


def test_every_total_of_a_term_matches_one_worked_out_here(tmp_path):
    folder, term = tmp_path / "class", drawn_term()
    write_files(tmp_path, {f"{lms}.csv": book.text for lms, book in GRADEBOOKS.items()})
    run("init", folder, "--lesson", LESSON, "--roster", tmp_path / "canvas.csv")
    write_times_and_pairs(folder, term)
    set_policy(folder, FIRST)
    for name, download in ((LESSON, brightspace_download), ("hw1", canvas_download)):
        run("release", folder, name)
        write_files(tmp_path, {"download.zip": download(folder, term)})
        assert "Unmatched" not in run("collect", folder, name, tmp_path / "download.zip")
        run("grade", folder, name)
    marks = mark_by_two_markers(folder, term)

    before = totals(term, FIRST, marks)
    for name in term:
        assert exported(folder, name)[0] == pytest.approx(before[name])

    set_policy(folder, CHANGED)
    after = totals(term, CHANGED, marks)
    for name, policy in CHANGED.items():
        found, printed = exported(folder, name)
        assert found == pytest.approx(after[name])
        moved = {s for s in STUDENTS if after[name][s] != pytest.approx(before[name][s])}
        told = re.findall(r"(?m)^  (s\d+): ([\d.]+) to ([\d.]+)", printed)
        assert moved and moved <= {student for student, *_ in told}
        for student, *change in told:
            wanted = [before[name][student], after[name][student]]
            assert list(map(float, change)) == pytest.approx(wanted)
        for lms, book in GRADEBOOKS.items():
            scaled = {s: total * book.out_of / policy.maximum for s, total in after[name].items()}
            if lms == "moodle":  # which would skip a grade above its maximum
                scaled = {student: min(grade, book.out_of) for student, grade in scaled.items()}
            assert exported(folder, name, lms)[0] == pytest.approx(scaled, abs=0.0051), lms
    assert max(after["hw1"].values()) > CHANGED["hw1"].maximum
    assert any(after["hw1"][first] != after["hw1"][second] for first, second in PAIRS)

    run("report", folder)
    report = (folder / "report.html").read_text(encoding="utf-8")
    listed = re.findall(r'class="copy".*\n<summary><b>(.*?)</b>', report)
    assert listed == [", ".join([*PAIRS[20], *PAIRS[110]])]

    run("return", folder, LESSON)
    with zipfile.ZipFile(folder / f"{LESSON}-feedback.zip") as packed:
        pages = {re.search(r"s\d+", file)[0]: packed.read(file) for file in packed.namelist()}
    shown = {s: float(re.search(rb"([\d.]+) of 12 points</p>", p)[1]) for s, p in pages.items()}
    assert shown == pytest.approx({student: after[LESSON][student] for student in term[LESSON]})
