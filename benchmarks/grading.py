"""One class, graded side by side by stock nbgrader, Otter-Grader, Collate Lab and the floor.

    python benchmarks/grading.py [--lesson 04_padding] [--size 200] [--sample 6]
        [--demonstrations] [--otter PATH] [--no-fork SIZE] [--tenfold]

All run the same checks, and the run stops if their scores differ. Use an idle machine: CPU time is
the whole machine's, since a sandbox's processes are not counted as the grader's children.
"""

import argparse
import contextlib
import csv
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
import torch
from made_up_class import LESSON, answers, source_notebook, write_class
from nbgrader.api import Gradebook

from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.course import catalog
from collatelab.sandbox.launcher import FORCE_VARIABLE

CLASS = [sys.executable, "-m", "collatelab", "class"]
OTTER_TEST = """\
from otter.test_files import test_case
OK_FORMAT = False
name = "{id}"

@test_case(points={points})
def test_it(env):
    from collatelab import check
    assert check("{id}", env["{id}"]).passed
"""


@dataclass(frozen=True)
class Job:
    lesson: str
    size: int
    demonstrations: bool

    def write(self, folder: Path) -> list[Path]:
        return write_class(folder, self.size, self.demonstrations, self.lesson)


@dataclass(frozen=True)
class Timing:
    seconds: np.ndarray  # on the clock, and of CPU time
    scores: list[float]


def now() -> np.ndarray:
    cpu = psutil.cpu_times()
    return np.array([time.perf_counter(), cpu.user + cpu.system])


def seconds(*command: object, cwd: Path | None = None, **variables: str) -> np.ndarray:
    start, arguments = now(), list(map(str, command))
    done = subprocess.run(
        arguments, cwd=cwd, env=os.environ | variables, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return now() - start


def stock_nbgrader(folder: Path, job: Job) -> Timing:
    source = folder / "source" / job.lesson / f"{job.lesson}.ipynb"
    source.parent.mkdir(parents=True)
    source.write_text(json.dumps(source_notebook(job.demonstrations, job.lesson)), encoding="utf-8")
    job.write(folder / "submitted")
    nbgrader = [sys.executable, "-m", "nbgrader"]
    seconds(*nbgrader, "generate_assignment", job.lesson, cwd=folder)
    total = seconds(*nbgrader, "autograde", job.lesson, cwd=folder)
    # A second run has nothing to do. Taking it off keeps start-up from weighing on a small sample.
    total -= seconds(*nbgrader, "autograde", job.lesson, cwd=folder)
    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}") as book:
        found = [book.find_submission(job.lesson, f"s{n:04}") for n in range(job.size)]
        return Timing(total, [each.score for each in found])


def otter_run(folder: Path, job: Job, otter: str) -> Timing:
    notebooks = job.write(folder)
    with zipfile.ZipFile(folder / "autograder.zip", "w") as archive:
        archive.writestr("otter_config.json", "{}")
        for id, points in catalog.find_lesson(job.lesson).points.items():
            archive.writestr(f"tests/{id}.py", OTTER_TEST.format(id=id, points=points))
    total, scores = np.zeros(2), []
    for notebook in notebooks:
        total += seconds(otter, "run", notebook, cwd=folder)
        tests = json.loads((folder / "results.json").read_bytes())["tests"]
        scores.append(sum(test.get("score", 0) for test in tests))
    return Timing(total, scores)


def prepare_class(folder: Path, job: Job) -> None:
    seconds(*CLASS, "init", folder, "--lesson", job.lesson, "--time-zone", "UTC")
    settings = folder / "class.toml"  # seed 0, which the other graders' `check` uses
    text = re.sub(r"(?m)^seed = \d+", "seed = 0", settings.read_text(encoding="utf-8"))
    settings.write_text(text, encoding="utf-8")
    job.write(folder.with_suffix(".in"))
    seconds(*CLASS, "collect", folder, job.lesson, folder.with_suffix(".in"))


def ours(folder: Path, job: Job, *flags: str, **variables: str) -> Timing:
    """Start-up, the sandbox, the gradebook and the feedback pages are all on the clock."""
    prepare_class(folder, job)
    total = seconds(*CLASS, "grade", folder, "--jobs", 2, *flags, cwd=None, **variables)
    seconds(*CLASS, "export", folder, job.lesson, "--out", folder / "grades.csv")
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return Timing(total, [float(row["score"]) for row in csv.DictReader(file)])


def floor(job: Job) -> Timing:
    """The set-up, the answers and the checks in one warm process, with no isolation or files."""
    lesson = catalog.find_lesson(job.lesson)

    def score(number: int) -> float:
        with notebook_namespace(lesson, answers(number, job.lesson)) as defined:
            results = [verdict_on(lesson.exercise(id), defined[id], 0) for id in lesson.points]
        return round(sum(result.score for result in results), 2)

    torch.set_num_threads(1)
    score(2)
    start = now()
    scores = list(map(score, range(job.size)))
    return Timing(now() - start, scores)


def time_and_peak_megabytes(folder: Path) -> tuple[float, float]:
    """Of all the grader's processes together, with shared pages counted once. Linux only."""
    start, peak = time.perf_counter(), 0
    command = [*CLASS, "grade", str(folder), "--jobs", "2"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as grader:
        while grader.poll() is None:
            total = 0
            for process in [grader, *grader.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    total += process.memory_full_info().pss
            peak = max(peak, total)
            time.sleep(0.5)
    if grader.returncode:
        sys.exit("The large class was not graded.")
    return time.perf_counter() - start, peak / 2**20


def report(timings: dict[str, Timing], full_marks: float) -> None:
    each = {name: timing.seconds / len(timing.scores) for name, timing in timings.items()}
    print(f"{'':22}{'graded':>7}{'s each':>9}{'x nbgrader':>12}{'CPU s each':>12}{'x floor':>9}")
    for name, timing in timings.items():
        for found, expected in zip(timing.scores, timings["collatelab"].scores):
            # Otter's tests pass or fail whole. The floor charges a slip again in each caller.
            if name in ("otter run", "the floor"):
                found, expected = found == full_marks, expected == full_marks
            if abs(found - expected) > 1e-6:
                sys.exit(f"{name} gave {found} where collatelab gave {expected}.")
        wall, cpu = each[name]
        speed, cost = each["nbgrader autograde"][0] / wall, cpu / each["the floor"][1]
        print(f"{name:22}{len(timing.scores):7}{wall:9.3f}{speed:12.1f}{cpu:12.3f}{cost:9.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lesson", default=LESSON)
    parser.add_argument("--size", type=int, default=200, help="the class")
    parser.add_argument("--sample", type=int, default=6, help="how many the slow graders get")
    parser.add_argument("--demonstrations", action="store_true", help="leave them in")
    parser.add_argument("--otter", help="Otter-Grader's command")
    parser.add_argument("--no-fork", type=int, metavar="SIZE", help="also as on Windows and macOS")
    parser.add_argument("--tenfold", action="store_true", help="also grade ten times the class")
    options = parser.parse_args()
    print(
        f"Python {platform.python_version()}, torch {torch.__version__}, {psutil.cpu_count()} cores"
    )
    job = Job(options.lesson, options.size, options.demonstrations)
    sample = replace(job, size=options.sample)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        timings = {"nbgrader autograde": stock_nbgrader(top / "nbgrader", sample)}
        timings["collatelab"] = ours(top / "ours", job)
        if options.otter:
            timings["otter run"] = otter_run(top / "otter", sample, options.otter)
        if options.no_fork:
            smaller, portable = replace(job, size=options.no_fork), {FORCE_VARIABLE: "portable"}
            timings["collatelab, no fork"] = ours(top / "new", smaller, "--no-sandbox", **portable)
        timings["the floor"] = floor(job)
        report(timings, catalog.find_lesson(job.lesson).max_score)
        print(f"Unchanged, again: {seconds(*CLASS, 'grade', top / 'ours')[0]:.2f} s", flush=True)
        if options.tenfold:
            prepare_class(top / "large", replace(job, size=10 * job.size))
            total, peak = time_and_peak_megabytes(top / "large")
            usual = timings["collatelab"].seconds[0]
            print(f"Ten times the class: {total:.0f} s, {total / usual:.1f} times as long")
            print(f"Peak memory: {peak:.0f} MB")


if __name__ == "__main__":
    main()
