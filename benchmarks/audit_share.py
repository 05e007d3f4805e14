"""The share of the key's collate mistakes that `audit` finds.

    python benchmarks/audit_share.py [--list]

Each mistake is audited once, on the data and settings in tests/support/key_collates.py. It is found
if the report has a failure. It shows if it is found, or if on that data it returns or leaves behind
anything other than the reference does. Conventions are valid code, so they are counted apart.
"""

import argparse
import sys
from collections import Counter
from typing import Any

import torch

from collatelab.core import paths
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import freeze
from collatelab.course import catalog
from collatelab.course.exercise import Answer, Exercise, Mistake, attempt
from collatelab.learn.auditing.copying import copy_of
from collatelab.runtime.state import seed_everything, undisturbed

sys.path.insert(0, str(paths.CHECKOUT / "tests"))
from support.key_collates import SAMPLES, USES, collate_from, failures_of, samples_for

COLUMNS = ("mistakes", "show", "found", "conventions", "flagged")


def behaviour(exercise: Exercise, answer: Answer) -> list[Any]:
    """What is returned and what becomes of the samples: alone, in fours and all together."""
    collate, samples = collate_from(exercise.id, answer), samples_for(exercise.id, SAMPLES)
    seen = []
    with undisturbed():
        for size in (1, 4, SAMPLES):
            for start in range(0, SAMPLES, size):
                batch = copy_of(samples[start : start + size])
                seed_everything(start)
                seen.append(freeze([attempt(collate, batch), batch]))
    return seen


def judge(exercise: Exercise, mistake: Mistake, expected: list[Any]) -> tuple[Counter[str], str]:
    kinds = ", ".join(sorted({finding.kind for finding in failures_of(exercise.id, mistake)}))
    if mistake.is_convention:
        return Counter(conventions=1, flagged=int(bool(kinds))), kinds or "convention, passed"
    if kinds:
        return Counter(mistakes=1, show=1, found=1), kinds
    if first_difference(expected, behaviour(exercise, mistake.answer), exercise.tolerance):
        return Counter(mistakes=1, show=1), "missed"
    return Counter(mistakes=1), "does not show on this data"


def row(name: str, cells: Any) -> str:
    return f"{name:24}" + "".join(f"{cell:>13}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--list", action="store_true", help="say what became of each mistake")
    listed = parser.parse_args().list
    torch.set_num_threads(1)
    tallies: dict[str, Counter[str]] = {}
    for name in USES:
        lesson = catalog.lesson_of(name)
        exercise = lesson.exercise(name)
        expected = behaviour(exercise, exercise.reference)
        for mistake in (each for each in exercise.mistakes if each.answer):
            tally, outcome = judge(exercise, mistake, expected)
            tallies.setdefault(lesson.name, Counter()).update(tally)
            if listed:
                print(f"{name} {mistake.name}: {outcome}")
    total = sum(tallies.values(), Counter[str]())
    print(row("lesson", COLUMNS))
    for name, tally in (tallies | {"all": total}).items():
        print(row(name, (tally[column] for column in COLUMNS)))
    print(
        f"\nIn {len(USES)} exercises, audit finds {total['found'] / total['mistakes']:.0%} of the "
        f"mistakes, and {total['found'] / total['show']:.0%} of those that show on this data."
    )


if __name__ == "__main__":
    main()
