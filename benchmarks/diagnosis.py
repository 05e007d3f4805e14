"""How the judge scores and explains labelled wrong answers.

python benchmarks/diagnosis.py tuned|held_out [LESSON_NUMBER...] [--show]

It counts what is said. Whether that is true takes a reader, for whom --show prints each verdict.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from collatelab.core.result import ExerciseResult
from support.wrong_answers import FOLDER, answers_in, is_in_band, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half")
    parser.add_argument("lessons", nargs="*")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts: Counter[str] = Counter()
    for path in sorted((FOLDER / options.half).glob("*.toml")):
        if options.lessons and path.stem[:2] not in options.lessons:
            continue
        for number, answer in enumerate(answers_in(path), 1):
            started = time.process_time()
            result = verdict(answer["exercise"], answer["code"])
            seconds = time.process_time() - started
            line = result.line.text if result.line else None
            found = {
                "answers": True,
                "full marks": result.passed,
                "in the labelled band": is_in_band(result, answer["band"]),
                "a name": result.mistakes,
                "a name or a symptom": result.mistakes or result.symptom,
                "a condition": result.condition,
                "a line": line,
                "a line labelled as a slip's": line in answer["lines"],
            }
            counts.update(name for name, holds in found.items() if holds)
            if options.show:
                show(f"{path.stem[:2]}.{number}", answer, result, seconds)
    for name, count in counts.items():
        print(f"{name:30}{count:4} {count / counts['answers']:5.0%}")


def show(label: str, answer: dict[str, object], result: ExerciseResult, seconds: float) -> None:
    share = result.score / result.max_score
    print(f"\n=== {label} {result.id}: {share:.0%}, labelled {answer['band']} ({seconds:.1f} s)")
    lines = {"bugs": answer["bugs"], "call": result.evidence.call[:200]}
    lines |= {f"name {each.name}": each.explanation for each in result.explanations}
    lines |= {"symptom": result.symptom, "condition": result.condition, "line": result.line}
    for name, text in lines.items():
        if text:
            print(f"  {name}: {text}")


if __name__ == "__main__":
    main()
