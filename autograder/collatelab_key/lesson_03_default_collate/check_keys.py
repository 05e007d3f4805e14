import operator
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from collatelab.exercise import Call, Exercise, Named, call

Sample = dict[str, Any]
Report = dict[str, list[int]]


def reference(batch: list[Sample]) -> Report:
    report: Report = {}
    for sample in batch:
        for key in sample:
            for position, other in enumerate(batch):
                if key not in other and position not in report.get(key, []):
                    report.setdefault(key, []).append(position)
    return report


exercise = Exercise(
    "check_keys",
    reference,
    points=2,
    hints=[
        "No one sample can tell you which keys there ought to be. First collect every key that "
        "any sample has.",
        "For each of those keys, list the positions where `key not in sample`. `enumerate` gives "
        "you the positions.",
        "`keys = {key for sample in batch for key in sample}`. Build the list of positions for "
        "each key, and put it in the result only if it is not empty.",
    ],
    why="The keys come from all the samples, so the result does not depend on which one is first. "
    "`in` asks about the key alone, so a value such as `None` or 0 still counts as present.",
)
exercise.point("Each key that some samples lack is listed, with the positions that lack it.")
exercise.clause(
    "Any samples may lack any keys, or all, and the positions are in ascending order.",
    groups=["any keys, anywhere"],
)
exercise.clause("Only the samples' own keys count, whatever their values.", groups=["any values"])


def with_keys(*keys: Iterable[str]) -> Call:
    return call([dict.fromkeys(own, number) for number, own in enumerate(keys, 1)])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield with_keys("a", "ab")
    yield with_keys("ab", "a")
    yield with_keys("ab", "ab")
    yield with_keys("a", "ab", "a")
    yield with_keys(["image", "box"], ["image", "box"], ["image"])


@exercise.cases("any keys, anywhere", weight=3)
def anywhere(rng: random.Random) -> Iterator[Call]:
    yield with_keys("ab", "ac")
    yield with_keys("ab", "ba")
    yield with_keys("a", "a", "ab")
    yield with_keys("a")
    yield with_keys("", "a", "")
    yield with_keys("", "")
    yield with_keys(*("ab" if i not in (1, 8, 16) else "a" for i in range(17)))
    yield with_keys(*(rng.sample("abcde", rng.randint(2, 5)) for _ in range(12)))


@exercise.cases("any values", weight=2)
def values(rng: random.Random) -> Iterator[Call]:
    yield call([{"a": None}, {"a": 1}])
    yield call([{"a": 0, "b": ""}, {"a": []}])
    yield call([{"a": {"x": 1}}, {"a": {"y": 2}}])
    yield call([{"a": torch.zeros(0, 4)}, {"a": torch.ones(2), "b": torch.ones(2)}])


@exercise.also_right
def with_sets(batch: list[Sample]) -> dict[str, tuple[int, ...]]:
    key_sets = [set(sample) for sample in batch]
    patchy = set.union(*key_sets) - set.intersection(*key_sets)
    return {key: tuple(i for i, own in enumerate(key_sets) if key not in own) for key in patchy}


def all_keys(given: Named) -> Sample:
    return {key: 1 for sample in given["batch"] for key in sample}


exercise.feature(
    "a sample has a key that the first one lacks",
    lambda given: all_keys(given).keys() != given["batch"][0].keys(),
    lambda given: [{"batch": [all_keys(given), *given["batch"]]}],
)
exercise.feature(
    "all the samples have the same keys",
    lambda given: not reference(given["batch"]),
    lambda given: [{"batch": [*given["batch"], {"z": 1}]}],
)


def report_of(given: Named, is_lacking: Callable[[Any], bool]) -> Named:
    """`is_lacking` takes what `get` gives."""
    found = {
        key: [i for i, sample in enumerate(given["batch"]) if is_lacking(sample.get(key))]
        for key in all_keys(given)
    }
    return {"result": {key: positions for key, positions in found.items() if positions}}


def each_list(fields: Named, change: Callable[[list[int]], Any]) -> Named:
    return {"result": {key: change(positions) for key, positions in fields["result"].items()}}


# Edits are made in this order, so those that start the report afresh come first.
@exercise.edit(
    "none-taken-for-missing",
    "A key whose value is `None` is reported as missing, as it is by `sample.get(key) is None`. "
    "Ask whether the key is `in` the sample.",
    "slip",
)
def with_get(fields: Named, given: Named) -> Named:
    return report_of(given, lambda value: value is None)


@exercise.edit(
    "complete-keys-listed",
    "Keys that every sample has are in the result too. Leave them out, so that a batch whose "
    "keys agree gives `{}`.",
    "slip",
    form=True,
)
def unfiltered(fields: Named, given: Named) -> Named:
    return {"result": {key: fields["result"].get(key, []) for key in all_keys(given)}}


@exercise.edit(
    "holders-listed",
    "Each list holds the samples that have the key. The contract asks for those that lack it.",
    "slip",
    convention=True,
)
def holders(fields: Named, given: Named) -> Named:
    return each_list(fields, lambda own: [i for i in range(len(given["batch"])) if i not in own])


@exercise.edit(
    "keys-from-first-sample",
    "A key that the first sample lacks is not reported, and that is the key that "
    "`default_collate` loses. Collect the keys from every sample.",
    "misses",
)
def first_only(fields: Named, given: Named) -> Named:
    return {"result": {k: own for k, own in fields["result"].items() if k in given["batch"][0]}}


@exercise.edit(
    "only-first-position-listed",
    "Each list stops at the first sample that lacks the key. It should hold all that do.",
    "misses",
)
def stops_early(fields: Named, given: Named) -> Named:
    return each_list(fields, lambda own: own[:1])


@exercise.edit(
    "only-last-position-listed",
    "Each list holds only the last sample that lacks the key. Do you replace the list where you "
    "should add to it?",
    "misses",
)
def overwrites(fields: Named, given: Named) -> Named:
    return each_list(fields, lambda own: own[-1:])


@exercise.edit(
    "none-for-a-sound-batch",
    "When all the samples have the same keys, the result is `None`. The contract asks for `{}`.",
    "slip",
    form=True,
)
def or_none(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] or None}


@exercise.mistake(
    "truth-taken-for-presence",
    'A key whose value is 0, `""` or `None` is reported as missing, as it is by '
    "`not sample.get(key)`. Ask whether the key is `in` the sample.",
    "slip",
)
def truthy(batch: list[Sample]) -> Report:
    return report_of({"batch": batch}, operator.not_)["result"]


@exercise.mistake(
    "keys-written-into-samples",
    "The call mutates the samples, as `update`, `|=` and `setdefault` do to a dict. Gather "
    "the keys in a new set.",
    "slip",
    manner="inputs",
)
def merges_into_first(batch: list[Sample]) -> Report:
    report = reference(batch)
    for sample in batch:
        batch[0].update(sample)
    return report
