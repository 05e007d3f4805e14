"""Every contract's solution, key and worked example agree, and differ from every other's."""

import gc
import hashlib
import json
import random
import statistics
import weakref
from collections import Counter

import pytest
import torch

from collatelab.authoring.answers import verdict_on
from collatelab.authoring.verify import verify_exercise
from collatelab.course import catalog
from collatelab.course.exams.family import families
from collatelab.course.exams.key import exercise_for
from collatelab.course.exams.paper import exam_lesson
from collatelab.judge.cases import draw_cases
from collatelab.notebook.solutions import starter

SEED = 20
each_family = pytest.mark.parametrize("family", families().values(), ids=list(families()))


def lesson_of(family, number):
    return exam_lesson("exam", {family.name: number}, "s01")


def solution_of(family, number, old="", new=""):
    source = lesson_of(family, number).cell("answer", family.exercise).source
    assert old in source
    namespace = {"torch": torch, "Tensor": torch.Tensor}
    exec(source.replace(old, new), namespace)
    return namespace[family.exercise]


def every_rule(family):
    """One number for each contract with key names ignored. The names take turns."""
    names = len(family.key_names)
    return [rule * names + rule % names for rule in range(len(family) // names)]


def plain(batch):
    return [(key, str(value.dtype), value.shape, value.tolist()) for key, value in batch.items()]


def fingerprints(family, numbers, groups):
    """Check each solution against its own key and example, and return a digest of its outputs."""
    # No contract changes the cases, so those of one will do for all.
    cases = draw_cases(exercise_for(family, 0), SEED)
    batches = [case.call.args[0] for case in cases if case.group.name in groups]
    digests = []
    for number in numbers:
        solution, reference = solution_of(family, number), exercise_for(family, number).reference
        outputs = [plain(solution(batch)) for batch in batches]
        assert outputs == [plain(reference(batch)) for batch in batches], family.contract(number)

        seen = []
        example = lesson_of(family, number).cell("example", family.exercise).source
        namespace = {
            "torch": torch,
            family.exercise: solution,
            "expect": lambda *x, s=seen: s.extend(x),
        }
        exec(example.partition("\n")[2], namespace)
        got, wanted = map(plain, seen)
        assert got == wanted
        nameless = [[field[1:] for field in output] for output in outputs]
        digests.append(hashlib.sha256(repr(nameless).encode()).digest())
    return digests


@each_family
def test_every_solution_is_right_on_its_own_basics_and_wrong_on_all_others(family):
    numbers = every_rule(family)
    assert len(set(fingerprints(family, numbers, ["basics"]))) == len(numbers) >= 100


@pytest.mark.full
@each_family
def test_every_solution_is_right_on_all_of_its_own_cases(family):
    fingerprints(family, every_rule(family), list(family.groups)[1:])


@each_family
def test_every_parameter_shows_in_the_prose_and_in_the_example(family):
    contracts = [family.contract(number) for number in range(len(family))]
    assert len({family.task(contract).prose for contract in contracts}) == len(family)
    rules = [family.contract(number) for number in every_rule(family)]
    examples = [family.reference(contract, family.example) for contract in rules]
    assert len({repr([field.tolist() for field in each]) for each in examples}) == len(rules)


@each_family
def test_contracts_are_of_like_difficulty(family):
    tasks = [family.task(family.contract(number)) for number in every_rule(family)]
    assert len({task.solution.count("\n") for task in tasks}) == 1
    words = [len(task.prose.split()) for task in tasks]
    assert max(words) < 1.1 * min(words)


@each_family
def test_the_first_and_last_contracts_pass_verify(family):
    for number in (0, len(family) - 1):
        lesson, exercise = lesson_of(family, number), exercise_for(family, number)
        assert verify_exercise(lesson, exercise, SEED) == []


@pytest.mark.full
@each_family
def test_drawn_contracts_pass_verify_under_other_seeds(family):
    for seed in range(2):
        number = family.draw(seed)
        lesson, exercise = lesson_of(family, number), exercise_for(family, number)
        assert verify_exercise(lesson, exercise, seed) == []


def copied(family, source, target):
    """One student's solution, with its keys renamed to suit another's contract."""
    solution, keys = solution_of(family, source), family.contract(target)["keys"]
    return lambda batch: dict(zip(keys, solution(batch).values()))


@pytest.mark.parametrize("pairs", [30, pytest.param(100, marks=pytest.mark.full)])
@each_family
def test_a_copy_fails_and_earns_little_even_with_its_keys_renamed(family, pairs):
    rng, results = random.Random(pairs), []
    for target in rng.sample(range(len(family)), pairs // 10):
        exercise = exercise_for(family, target)
        assert verdict_on(exercise, copied(family, target, target), SEED).passed
        for source in rng.sample([n for n in range(len(family)) if n != target], 10):
            results.append(verdict_on(exercise, copied(family, source, target), SEED))
    failing = statistics.fmean(not result.passed for result in results)
    share = statistics.fmean(result.score / result.max_score for result in results)
    print(f"\n{family.name}: {failing:.1%} of {pairs} copies fail, and earn {share:.1%}")
    assert failing >= 0.9 and share < 0.2


@each_family
def test_a_copy_with_other_keys_earns_nothing(family):
    assert verdict_on(exercise_for(family, 0), solution_of(family, 1), SEED).score == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "mistake", "least"),
    [
        (
            "text",
            "text + [0] * (longest - len(text))",
            "text + [1] * (longest - len(text))",
            "other-pad-id",
            7,
        ),
        ("text", ", dtype=torch.int64", "", "empty-text-becomes-float", 9),
        ("text", "sorted(batch,", "sorted(batch[::-1],", "ties-reversed", 6),
        ("text", ", reverse=True", "", "sorted-fewest-first", 5),
        ("text", 'len(sample["tokens"])', 'len(sample["tokens"][:4])', "sorted-after-cutting", 5),
        ("graphs", " + offset", "", "edges-not-shifted", 7),
        ("graphs", "[:3]", "[-3:]", "cut-at-the-other-end", 5),
        ("boxes", 'sample["labels"][kept]', 'sample["labels"][:2]', "labels-left-behind", 7),
        ("boxes", '"mask": real', '"mask": ~real', "mask-the-other-way-round", 7),
    ],
)
def test_one_honest_slip_is_named_and_keeps_fair_credit(name, old, new, mistake, least):
    family = families()[name]
    result = verdict_on(exercise_for(family, 0), solution_of(family, 0, old, new), SEED)
    assert result.mistake == mistake and least <= result.score < 10


@each_family
def test_a_starter_gives_nothing_of_the_contract_away(family):
    lessons = [lesson_of(family, number) for number in (None, 0, len(family) - 1)]
    assert len({starter(each.cell("answer", family.exercise).source) for each in lessons}) == 1
    assert len({tuple(cell.id for cell in each.cells) for each in lessons}) == 1
    assert family.exercise not in {n for each in catalog.lessons().values() for n in each.points}


@each_family
def test_draws_are_even_and_depend_on_seed_exam_and_student(family):
    drawn = [family.draw(1, "exam", f"s{n}") for n in range(1200)]
    for parameter in family.parameters:
        counts = Counter(family.contract(number)[parameter.name] for number in drawn)
        assert min(counts[option] for option in parameter.options) > 1000 / len(parameter.options)
    for seed, name in [(2, "exam"), (1, "resit")]:
        assert sum(family.draw(seed, name, f"s{n}") == drawn[n] for n in range(1200)) < 12


def test_a_seed_draws_the_same_contracts_in_every_release():
    """Exams already handed out, and saved drills, rest on this."""
    drawn = [f.contract(f.draw(1, "exam", n)) for f in families().values() for n in range(200)]
    digest = hashlib.sha256(json.dumps(drawn, sort_keys=True).encode()).hexdigest()
    assert digest[:16] == "8f8e5a3cf2e8a1fd"


def test_a_lesson_does_not_keep_its_cases_alive():
    lesson = lesson_of(families()["text"], 5)
    case = weakref.ref(draw_cases(lesson.exercise("collate_texts"), SEED)[0])
    for cache in (draw_cases, exercise_for):
        assert cache.cache_info().maxsize <= 128
        cache.cache_clear()
    gc.collect()
    assert case() is None and lesson.points
