"""How often the marked line of a mutant is the line that was mutated.

python benchmarks/marked_lines.py [LESSON_NUMBER...] [--most N] [--show]

The mutants are those of each lesson's own solution that lose points. Exercises that start processes
are left out.
"""

import argparse
import ast
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from collatelab.authoring.mutation import mutants
from collatelab.course import catalog
from support.wrong_answers import verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*")
    parser.add_argument("--most", type=int, default=1000, help="a seeded sample for each exercise")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, lesson in catalog.lessons_by_exercise().items():
        is_chosen = not options.lessons or lesson.name[:2] in options.lessons
        if not is_chosen or any(group.slow for group in lesson.exercise(name).groups):
            continue
        original = ast.unparse(ast.parse(lesson.cell("answer", name).source))
        every = mutants(original)
        for mutant in random.Random(0).sample(every, min(options.most, len(every))):
            result = verdict(name, mutant.source, seconds=1)
            if result.passed:
                continue
            pairs = zip(original.split("\n"), mutant.source.split("\n"))
            mutated = next(n for n, (old, new) in enumerate(pairs, 1) if old != new)
            is_hit = result.line is not None and result.line.number == mutated
            kind = "dropped statement" if mutant.label.startswith("drop ") else "changed line"
            for row in (counts[kind], counts["all"]):
                row.update(mutants=1, marked=result.line is not None, hit=is_hit)
            if options.show and not is_hit:
                print(f"{name}: {mutant.label}\n    {result.line or result.symptom}")
    for kind, row in sorted(counts.items()):
        print(f"{kind:20}{dict(row)} {row['hit'] / row['mutants']:.0%}")


if __name__ == "__main__":
    main()
