"""Collects, roster edits, grades, hand marks and exports in any order, against a plain model."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from support.classes import LESSON, collect_zip, mark, read_csv, run, scored
from support.handins import write_files

# By Canvas's id. Two are namesakes.
NAMES = {101: ("Ann", "Ng"), 102: ("Ann", "Ng"), 103: ("Bo", "Roy"), 104: ("Grace", "Hopper")}
PEOPLE = st.sampled_from(list(NAMES))
WORK = st.dictionaries(PEOPLE, st.sampled_from([8, 10]), min_size=1, max_size=2)
COLUMN = "Lab (7)"


class Term(RuleBasedStateMachine):
    def __init__(self, make_class, top):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=top))
        self.logins = {person: f"user{person}" for person in NAMES}
        self.enrolled, self.ever_enrolled = {101, 103}, {101, 103}
        self.folder = make_class(self.gradebook(), self.top)
        self.count = 0
        self.sent = {}  # person: (points, text), for the latest work that came with their id
        self.graded, self.marks = {}, {}
        self.nameless = {}  # file: (sender, points, text), until it is matched by hand
        self.is_owed = set()  # those who may have no 0

    def gradebook(self):
        rows = [
            f'"{NAMES[p][1]}, {NAMES[p][0]}",{p},00{p},{self.logins[p]},\n'
            for p in sorted(self.enrolled)
        ]
        return (
            f"Student,ID,SIS User ID,SIS Login ID,{COLUMN}\nPoints Possible,,,,10\n{''.join(rows)}"
        )

    def work(self, person, points):
        self.count += 1
        self.is_owed.add(person)
        return points, scored(points, f"{person} {self.count}")

    def place_of(self, person):
        text = self.sent[person][1]
        files = self.folder.glob(f"submitted/*/{LESSON}/*.py")
        [place] = [path for path in files if path.read_text(encoding="utf-8") == text]
        return place.parts[-3]

    @initialize()
    def first_download(self):
        self.collect_from_canvas({103: 10, 104: 8})
        self.grade()

    @rule(sent=WORK)
    def collect_from_canvas(self, sent):
        files = {}
        for person, points in sent.items():
            self.sent[person] = self.work(person, points)
            name = "".join(reversed(NAMES[person])).lower()
            files[f"{name}_{person}_{9000 + self.count}_lab.py"] = self.sent[person][1]
        collect_zip(self.folder, files)

    @rule(person=PEOPLE)
    def collect_a_file_with_no_name(self, person):
        points, text = self.work(person, 8)
        self.nameless[file := f"Untitled{self.count}.py"] = person, points, text
        collect_zip(self.folder, {file: text})

    @rule()
    def match_by_hand(self):
        for file, (person, *work) in list(self.nameless.items()):
            if person in self.enrolled and person not in self.sent:
                run("match", self.folder, LESSON, file, f"00{person}")
                self.sent[person] = tuple(work)
                del self.nameless[file]

    @rule(person=PEOPLE, is_renamed=st.booleans())
    def edit_the_roster(self, person, is_renamed):
        if is_renamed:
            self.logins[person] += "x"
        self.enrolled = (self.enrolled | {person} if is_renamed else self.enrolled ^ {person}) or {
            person
        }
        self.ever_enrolled |= self.enrolled
        write_files(self.folder, {"roster.csv": self.gradebook()})
        self.export()

    @rule()
    def grade(self):
        run("grade", self.folder)
        self.graded |= {p: work for p, work in self.sent.items() if p in self.ever_enrolled}

    @rule(person=PEOPLE, points=st.sampled_from([0.5, 1.5]))
    def mark_by_hand(self, person, points):
        if person in self.graded:
            mark(self.folder, self.place_of(person), "check-pad_batch", points)
            self.marks[person] = points

    @rule()
    def export(self):
        into, out = write_files(self.top, {"lms.csv": self.gradebook()}) / "lms.csv", self.top / "o"
        run("export", self.folder, LESSON, "--into", into, "--out", out)
        cells = {int(p): row[COLUMN] for p, row in read_csv(out, "ID").items() if p}
        assert cells == {person: self.expected(person) for person in self.enrolled}

    def expected(self, person):
        if person not in self.sent:
            assert self.nameless or person not in self.is_owed
            return "" if self.nameless else "0.00"
        if self.graded.get(person) != self.sent[person]:
            return ""
        return f"{self.sent[person][0] - 3 + self.marks.get(person, 3):.2f}"

    @rule()
    def grade_and_export(self):
        self.grade()
        self.export()


@pytest.mark.parametrize("terms", [6, pytest.param(40, marks=pytest.mark.full)])
def test_every_export_is_what_the_model_says(quick_class, tmp_path, terms):
    run_state_machine_as_test(
        lambda: Term(quick_class, tmp_path),
        settings=settings(
            max_examples=terms,
            stateful_step_count=12,
            phases=[Phase.generate],  # shrinking a term takes minutes, and its steps are printed
            suppress_health_check=list(HealthCheck),
        ),
    )
