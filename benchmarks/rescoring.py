"""How long a class takes to be rescored after its points and policy change.

    python benchmarks/rescoring.py [--size 300] [--keep FOLDER]

The class is graded once, off the clock. On it are start-up, the gradebook, every feedback page and
the export. The run stops if a total differs from one worked out here. Use an idle machine.
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from made_up_class import LESSON, write_class

POINTS = {"pad_batch": 4, "lengths_to_mask": 3, "text_collate": 5}
BONUS = {"masked_mean": 1}
POLICY = """
credit = "all-or-nothing"
due = "2020-03-02 23:59"
times = "times.csv"
late.percent_per_day = 10
"""


def collatelab(*arguments: object) -> str:
    command = [sys.executable, "-m", "collatelab", "class", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def graded_class(folder: Path, size: int) -> None:
    with tempfile.TemporaryDirectory() as download:
        write_class(Path(download), size, demonstrations=False)
        collatelab("init", folder, "--lesson", LESSON, "--time-zone", "UTC")
        collatelab("collect", folder, LESSON, download)
    collatelab("grade", folder)


def days_late(student: str) -> int:
    return int(student[1:]) % 4


def change_policy(folder: Path) -> None:
    """New points, a bonus, another rule of credit, a late penalty and one slip day."""
    path = folder / "class.toml"
    general = path.read_text(encoding="utf-8").partition("[assignments.")[0]
    picks = [f"exercises.{name} = {points}" for name, points in POINTS.items()]
    picks += [f"bonus.{name} = {points}" for name, points in BONUS.items()]
    section = f"[assignments.{LESSON}]{POLICY}" + "\n".join(picks)
    path.write_text(f"slip_days = 1\n{general}{section}\n", encoding="utf-8")
    students = [place.name for place in folder.glob("submitted/*")]
    times = [f"{student},2020-03-0{2 + days_late(student)} 12:00" for student in students]
    (folder / "times.csv").write_text("\n".join(["student,handed_in", *times]), encoding="utf-8")


def expected_score(folder: Path, student: str) -> float:
    stored = json.loads((folder / "records" / LESSON / "results" / f"{student}.json").read_bytes())
    passed = [each["id"] for each in stored["result"]["exercises"] if each["status"] == "passed"]
    earned = sum((POINTS | BONUS)[name] for name in passed)
    return earned * (1 - 0.1 * max(days_late(student) - 1, 0))


def rescore(graded: Path, folder: Path) -> tuple[float, float, int]:
    """Seconds on the clock, seconds of CPU (0 on Windows), and how many students moved."""
    change_policy(shutil.copytree(graded, folder))
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    printed = collatelab("export", folder, LESSON, "--out", folder / "grades.csv")
    took = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if abs(float(row["score"]) - (wanted := expected_score(folder, row["student"]))) > 1e-6:
                sys.exit(f"{row['student']} has {row['score']}, and should have {wanted}.")
    return *took, printed.count("\n  s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=300, help="the class")
    parser.add_argument("--keep", type=Path, help="keep the graded class here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        graded = options.keep or Path(scratch, "graded")
        if not graded.exists():
            graded_class(graded, options.size)
        runs = [rescore(graded, Path(scratch, str(number))) for number in range(3)]
        size = len(list(graded.glob("submitted/*")))
    clock, cpu, moved = map(statistics.median, zip(*runs))
    print(f"{size} students, of whom {moved} moved: {clock:.1f} s, and {cpu:.1f} s of CPU")
    print(f"The median of {len(runs)} runs, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
