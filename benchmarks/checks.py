"""The slowest `check` of each lesson, on its solutions and on the model-written wrong answers.

python benchmarks/checks.py [LESSON_NUMBER...]

Each lesson runs in a new process, so a time includes drawing the cases, as a learner's first check
does. Use an idle machine.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog
from support.wrong_answers import FOLDER, answers_in, verdict


def slowest(answers: list[tuple[str, str]]) -> str:
    torch.set_num_threads(1)
    times = []
    for name, code in answers:
        lesson = catalog.lesson_of(name)
        with notebook_namespace(lesson):  # its imports are no part of a check
            start = time.perf_counter()
        verdict(name, code)
        times.append((time.perf_counter() - start, name))
    return "{:5.2f} s, {}".format(*max(times))


def main() -> None:
    print(f"{'':28}{'passing':40}failing")
    for name, lesson in catalog.lessons().items():
        if sys.argv[1:] and name[:2] not in sys.argv[1:]:
            continue
        right = [(cell.exercise, cell.source) for cell in lesson.cells if cell.role == "answer"]
        written = answers_in(FOLDER / "third" / f"{name}.toml")
        wrong = [(each["exercise"], each["code"]) for each in written]
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            passing, failing = pool.map(slowest, [right, wrong])
        print(f"{name:28}{passing:40}{failing}", flush=True)


if __name__ == "__main__":
    main()
