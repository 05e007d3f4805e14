"""One class, graded side by side by stock nbgrader, Otter-Grader, Collate Lab and the floor.

    python benchmarks/grading.py [--size 200] [--sample 6] [--otter PATH] [--tenfold]

All four run the same checks, and the run stops if their scores differ. Use an idle machine.
"""

import argparse
import contextlib
import csv
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import psutil
import torch
from made_up_class import LESSON, answers, source_notebook, write_class
from nbgrader.api import Gradebook

from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.course import catalog

# Seconds for each submission, and the scores in order.
Timing = tuple[float, list[float]]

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


def seconds(*command: object, cwd: Path | None = None) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def stock_nbgrader(folder: Path, size: int, demonstrations: bool) -> Timing:
    source = folder / "source" / LESSON / f"{LESSON}.ipynb"
    source.parent.mkdir(parents=True)
    source.write_text(json.dumps(source_notebook(demonstrations)), encoding="utf-8")
    write_class(folder / "submitted", size, demonstrations)
    nbgrader = [sys.executable, "-m", "nbgrader"]
    seconds(*nbgrader, "generate_assignment", LESSON, cwd=folder)
    total = seconds(*nbgrader, "autograde", LESSON, cwd=folder)
    # A second run has nothing to do. Taking it off keeps start-up from weighing on a small sample.
    total -= seconds(*nbgrader, "autograde", LESSON, cwd=folder)
    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}") as book:
        return total / size, [book.find_submission(LESSON, f"s{n:04}").score for n in range(size)]


def otter_run(folder: Path, size: int, demonstrations: bool, otter: str) -> Timing:
    """Otter's tests pass or fail whole, so only its full marks can be compared."""
    notebooks = write_class(folder, size, demonstrations)
    with zipfile.ZipFile(folder / "autograder.zip", "w") as archive:
        archive.writestr("otter_config.json", "{}")
        for id, points in catalog.find_lesson(LESSON).points.items():
            archive.writestr(f"tests/{id}.py", OTTER_TEST.format(id=id, points=points))
    total, scores = 0.0, []
    for notebook in notebooks:
        total += seconds(otter, "run", notebook, cwd=folder)
        tests = json.loads((folder / "results.json").read_bytes())["tests"]
        scores.append(sum(test.get("score", 0) for test in tests))
    return total / size, scores


def prepare_class(folder: Path, size: int, demonstrations: bool) -> None:
    seconds(*CLASS, "init", folder, "--lesson", LESSON, "--time-zone", "UTC")
    settings = folder / "class.toml"  # seed 0, which the other graders' `check` uses
    text = re.sub(r"(?m)^seed = \d+", "seed = 0", settings.read_text(encoding="utf-8"))
    settings.write_text(text, encoding="utf-8")
    write_class(folder.with_suffix(".in"), size, demonstrations)
    seconds(*CLASS, "collect", folder, LESSON, folder.with_suffix(".in"))


def ours(folder: Path, size: int, demonstrations: bool) -> Timing:
    """Start-up, the sandbox, the gradebook and the feedback pages are all on the clock."""
    prepare_class(folder, size, demonstrations)
    total = seconds(*CLASS, "grade", folder, "--jobs", 2)
    seconds(*CLASS, "export", folder, LESSON, "--out", folder / "grades.csv")
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return total / size, [float(row["score"]) for row in csv.DictReader(file)]


def floor(size: int) -> Timing:
    """The set-up, the answers and the checks in one warm process, with no isolation or files."""
    lesson = catalog.find_lesson(LESSON)

    def score(number: int) -> float:
        with notebook_namespace(lesson, answers(number)) as defined:
            results = [verdict_on(lesson.exercise(id), defined[id], 0) for id in lesson.points]
        return round(sum(result.score for result in results), 2)

    torch.set_num_threads(1)
    score(2)
    start = time.perf_counter()
    scores = list(map(score, range(size)))
    return (time.perf_counter() - start) / size, scores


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


def compare(
    folder: Path, options: argparse.Namespace, demonstrations: bool, least: Timing
) -> float:
    timings = {"nbgrader autograde": stock_nbgrader(folder / "nb", options.sample, demonstrations)}
    if options.otter:
        timings["otter run"] = otter_run(
            folder / "ot", options.sample, demonstrations, options.otter
        )
    timings["collatelab class grade"] = ours(folder / "ours", options.size, demonstrations)
    timings["the floor"] = least
    print(f"\nDemonstrations {'kept' if demonstrations else 'removed'}")
    for name, (each, scores) in timings.items():
        for found, expected in zip(scores, least[1]):
            if (
                (found == 10) != (expected == 10)
                if "otter" in name
                else abs(found - expected) > 1e-6
            ):
                sys.exit(f"{name} gave {found} where the floor gave {expected}.")
        speed = timings["nbgrader autograde"][0] / each
        print(f"  {name:24}{len(scores):5} graded {each:8.3f} s each {speed:7.1f}x", flush=True)
    print(f"  unchanged, again: {seconds(*CLASS, 'grade', folder / 'ours'):.2f} s", flush=True)
    return timings["collatelab class grade"][0] * options.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=200, help="the class")
    parser.add_argument("--sample", type=int, default=6, help="how many the slow graders get")
    parser.add_argument("--otter", default=shutil.which("otter"), help="Otter-Grader's command")
    parser.add_argument("--tenfold", action="store_true", help="also grade ten times the class")
    options = parser.parse_args()
    print(
        f"Python {platform.python_version()}, torch {torch.__version__}, {psutil.cpu_count()} cores"
    )
    if not options.otter:
        print("Otter-Grader is not installed, and is left out.")
    least = floor(options.size)
    with tempfile.TemporaryDirectory() as scratch:
        usual = compare(Path(scratch, "removed"), options, False, least)
        compare(Path(scratch, "kept"), options, True, least)
        if options.tenfold:
            prepare_class(Path(scratch, "large"), 10 * options.size, False)
            total, peak = time_and_peak_megabytes(Path(scratch, "large"))
            print(f"\nTen times the class: {total:.0f} s, {total / usual:.1f} times as long")
            print(f"Peak memory: {peak:.0f} MB")


if __name__ == "__main__":
    main()
