"""Every contract's solution, key and worked example agree, and differ from every other's."""

import gc
import hashlib
import json
import random
import re
import statistics
import weakref
from collections import Counter, defaultdict

import pytest
import torch

from collatelab.authoring.answers import verdict_on, verdict_on_mistake
from collatelab.authoring.verify import verify_exercise
from collatelab.course import catalog
from collatelab.course.exams.family import families
from collatelab.course.exams.key import exercise_for
from collatelab.course.exams.paper import exam_lesson
from collatelab.judge.cases import draw_cases
from collatelab.judge.verdict import examine
from collatelab.notebook.solutions import starter
from collatelab.runtime.observe import observe

SEED = 20
each_family = pytest.mark.parametrize("family", families().values(), ids=list(families()))


def lesson_of(family, number):
    return exam_lesson("exam", {family.name: number}, "s01")


def solution_of(family, number, old="", new=""):
    """`old` is a regular expression, so that one bug fits the solution of any contract."""
    source, changes = re.subn(
        old, new, lesson_of(family, number).cell("answer", family.exercise).source
    )
    assert changes
    namespace = {"torch": torch, "Tensor": torch.Tensor}
    exec(source, namespace)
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


def graded(family, number, answer, seed=SEED):
    exercise = exercise_for(family, number)
    return examine(exercise, lambda request: observe(answer, request), seed, explained=False)


def copied(family, source, target):
    """One student's solution, with its keys renamed to suit another's contract."""
    solution, keys = solution_of(family, source), family.contract(target)["keys"]
    return lambda batch: dict(zip(keys, solution(batch).values()))


def lines_apart(family, first, second):
    one, other = family.contract(first), family.contract(second)
    return sum(one[each.name] != other[each.name] for each in family.parameters)


@pytest.mark.parametrize("pairs", [10, pytest.param(100, marks=pytest.mark.full)])
@each_family
def test_a_copy_fails_and_earns_little_even_with_its_keys_renamed(family, pairs):
    rng, results = random.Random(pairs), []
    for target in rng.sample(range(len(family)), pairs // 10):
        assert graded(family, target, copied(family, target, target)).passed
        for source in rng.sample([n for n in range(len(family)) if n != target], 10):
            results.append(graded(family, target, copied(family, source, target)))
            assert results[-1].score <= {0: 10, 1: 9}.get(lines_apart(family, source, target), 4)
    failing = statistics.fmean(not result.passed for result in results)
    ideas, fields = (
        statistics.fmean(result.under(rule).score / result.max_score for result in results)
        for rule in ("ideas", "fields")
    )
    print(f"\n{family.name}: {failing:.1%} of {pairs} fail; {ideas=:.1%}, {fields=:.1%}")
    assert failing >= 0.9 and fields < 0.2


@pytest.mark.parametrize("contracts", [1, pytest.param(3, marks=pytest.mark.full)])
@each_family
def test_a_copy_that_differs_in_any_two_lines_misses_the_point(family, contracts):
    rng = random.Random(contracts)
    for target in rng.sample(range(len(family)), contracts):
        near = [n for n in every_rule(family) if lines_apart(family, n, target) == 2]
        for source in near if contracts > 1 else rng.sample(near, 8):
            result = graded(family, target, copied(family, source, target))
            assert result.score <= 4, (source, target, result.mistakes)


def test_a_copy_misses_the_point_even_if_only_one_of_its_two_lines_is_named():
    graphs = families()["graphs"]
    result = graded(graphs, 75, copied(graphs, 387, 75))
    assert lines_apart(graphs, 387, 75) == 2 and result.score <= 4


@each_family
def test_other_key_names_lose_points_and_under_fields_all_of_them(family):
    result = verdict_on(exercise_for(family, 0), solution_of(family, 1), SEED)
    assert result.score <= 9 and result.fields_score == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "mistake", "score"),
    [
        ("text", r"\[0\] \*", "[1] *", "other-pad-id", 9),
        ("text", ", dtype=torch.int64", "", "empty-text-becomes-float", 9),
        ("text", r"sorted\(batch,", "sorted(batch[::-1],", "ties-reversed", 9),
        ("text", ", reverse=True", "", "sorted-fewest-first", 9),
        ("text", r'"tokens"]\)', '"tokens"][:4])', "sorted-after-cutting", 9),
        ("graphs", r" \+ offset", "", "edges-not-shifted", 4),
        ("graphs", ":3]", "-3:]", "cut-at-the-other-end", 9),
        ("boxes", r'"labels"]\[kept]', '"labels"][:2]', "labels-left-behind", 4),
        ("boxes", '"mask": real', '"mask": ~real', "mask-the-other-way-round", 9),
    ],
)
def test_one_honest_slip_is_named_and_keeps_fair_credit(name, old, new, mistake, score):
    family = families()[name]
    result = verdict_on(exercise_for(family, 0), solution_of(family, 0, old, new), SEED)
    assert (result.mistake, result.score) == (mistake, score)


sampled = pytest.mark.parametrize("count", [1, pytest.param(12, marks=pytest.mark.full)])


def contracts_and_seeds(family, count):
    return [(n, seed) for seed, n in enumerate(random.Random(0).sample(range(len(family)), count))]


@sampled
@each_family
def test_a_named_mistake_costs_the_same_under_every_contract(family, count):
    scores = defaultdict(set)
    for number, seed in contracts_and_seeds(family, count):
        exercise = exercise_for(family, number)
        for mistake in exercise.mistakes:
            result = verdict_on_mistake(exercise, mistake, seed)
            assert (result.mistake, result.band) == (mistake.name, mistake.band), number
            scores["a convention" if mistake.is_convention else mistake.name].add(result.score)
    assert {name: found for name, found in scores.items() if len(found) > 1} == {}


def limit_moved(step):
    return lambda found: str(int(found[0]) + step)


TEXT_LIMIT = r"(?<=[:-])[456](?=:?])"
UNLISTED = {
    "text, sorts in place": ("text", r"batch = sorted\(batch, ", "batch.sort(", 9),
    "text, keeps one more": ("text", TEXT_LIMIT, limit_moved(1), 9),
    "text, keeps one fewer": ("text", TEXT_LIMIT, limit_moved(-1), 9),
    "text, pads with -1": ("text", r"\[[01]\] \*", "[-1] *", 4),
    "text, labels as floats": ("text", r"tensor\(labels\)", "Tensor(labels)", 9),
    "text, lengths as a list": ("text", '": lengths,', '": lengths.tolist(),', 9),
    "text, lengths one too high": ("text", '": lengths,', '": lengths + 1,', 7.5),
    "text, labels in reverse": ("text", r"tensor\(labels\)", "tensor(labels[::-1])", 4),
    "text, unsorted labels": (
        "text",
        r"(?s)batch = (sorted.*?texts = .*?)in batch",
        r"own = \1in own",
        4,
    ),
    "graphs, offset not cumulative": ("graphs", r"offset \+=", "offset =", 4),
    "graphs, offset counts lost nodes": ("graphs", r"\+= len\(kept\)", '+= len(sample["x"])', 4),
    "graphs, one end is enough": ("graphs", r"\.all\(", ".any(", 4),
    "graphs, numbered from 1": ("graphs", r"arange\(len\(batch\)", "arange(1, 1 + len(batch)", 4),
    "graphs, squeezed labels": ("graphs", r"tensor\(labels\)", "tensor(labels).squeeze()", 9),
    "boxes, area as a sum": ("boxes", r"2\] \* sample", "2] + sample", 4),
    "boxes, filler of ones": ("boxes", r"torch\.zeros", "torch.ones", 4),
    "boxes, width for height": ("boxes", "x, y, w, h =", "x, y, h, w =", 4),
    "boxes, labels as floats": ("boxes", '": labels,', '": labels.float(),', 9),
}


@sampled
@pytest.mark.parametrize("bug", UNLISTED)
def test_an_unlisted_bug_costs_the_same_under_every_contract(bug, count):
    name, old, new, score = UNLISTED[bug]
    family, scores = families()[name], defaultdict(list)
    for number, seed in contracts_and_seeds(family, count):
        result = graded(family, number, solution_of(family, number, old, new), seed)
        scores[result.score].append(number)
    assert list(scores) == [score], dict(scores)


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
