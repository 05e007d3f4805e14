import dataclasses
import inspect
import random
import sys
from abc import ABCMeta
from collections import namedtuple
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import collate as torch_collate

from collatelab.exercise import Call, Exercise, Raised, attempt, call, source
from collatelab_key.draw import numbered


@dataclass
class Point:
    x: Any
    y: Any


@dataclass(frozen=True)
class Frozen:
    inner: Any
    weight: float = 1.0


@dataclass(kw_only=True)
class Keyworded:
    name: str


@dataclass(slots=True)
class Slotted:
    size: int


@dataclass
class Labelled(Point):
    label: str


Pair = namedtuple("Pair", "left right")


Rule = Callable[[list[Any]], Any]
CLASSES = (Point, Frozen, Keyworded, Slotted)


def with_rule(batch: list[Any], rule: Rule, kind: Any = CLASSES) -> Any:
    rules = torch_collate.default_collate_fn_map | {kind: lambda batch, **_: rule(batch)}
    return torch_collate.collate(batch, collate_fn_map=rules)


def by_field(batch: list[Any], inner: Rule) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(batch[0])]
    return {name: inner([getattr(sample, name) for sample in batch]) for name in names}


def rebuilding(inner: Rule) -> Rule:
    return lambda batch: type(batch[0])(**by_field(batch, inner))


def reference(batch: list[Any]) -> Any:
    return with_rule(batch, rebuilding(reference))


def with_table_restored(answer: Callable[..., Any], batch: list[Any]) -> dict[str, Any]:
    """An answer that changes torch's table must not change it for the rest of the process."""
    table = torch_collate.default_collate_fn_map
    original = dict(table)
    try:
        return {"result": attempt(answer, batch)}
    finally:
        table.clear()
        table.update(original)


def table_afterwards(answer: Callable[..., Any], batch: list[Any]) -> dict[str, Any]:
    def is_refused(batch: list[Any]) -> bool:
        answer(batch)
        return isinstance(attempt(default_collate, batch), Raised)

    return {"still_refuses": with_table_restored(is_refused, batch)["result"]}


def use_of_collate(answer: Callable[..., Any], batch: list[Any]) -> dict[str, Any]:
    """Whether `collate`, under any alias, is ever given a table with a rule for these samples."""
    uses = []

    def notice(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code is torch_collate.collate.__code__:
            kinds = frame.f_locals["collate_fn_map"] or ()
            uses.append(any(attempt(isinstance, batch[0], kind) is True for kind in kinds))

    previous = sys.getprofile()
    sys.setprofile(notice)
    try:
        result = with_table_restored(answer, batch)["result"]
    finally:
        sys.setprofile(previous)
    # An answer that raised may have been on its way to `collate`.
    return {"uses_collate": any(uses) or (result if isinstance(result, Raised) else False)}


def call_code(batch: list[Any]) -> str:
    text = source(batch)
    used: list[type] = [kind for kind in CLASSES if f"{kind.__name__}(" in text]
    if "Labelled(" in text:
        used = [Point, Labelled]
    classes = [inspect.getsource(kind).strip().replace(": Any", ": object") for kind in used]
    if "Pair(" in text:
        classes.append(
            'from collections import namedtuple\nPair = namedtuple("Pair", "left right")'
        )
    return "\n".join([*classes, f"collate_dataclass({text})"])


def table_code(batch: list[Any]) -> str:
    still_refuses = f"default_collate({source(batch)})  # should still raise TypeError"
    return f"{call_code(batch)}\n{still_refuses}"


exercise = Exercise(
    "collate_dataclass",
    reference,
    points=2,
    probe=with_table_restored,
    paste=call_code,
    hints=[
        "Write a rule for dataclasses, shaped like `keep_as_list`. Then call `collate` with a new "
        "table: torch's own rules, and yours under the key `AnyDataclass`.",
        "The rule collates each field by itself, with `collate(values, "
        "collate_fn_map=collate_fn_map)`. Passing the table on is what makes nesting work.",
        "For each `field` of `dataclasses.fields(batch[0])`, the values are "
        "`[getattr(sample, field.name) for sample in batch]`. Put the results in a dict by name, "
        "and return `type(batch[0])(**results)`.",
    ],
    why="torch's `collate` already walks through dicts, tuples and lists, so one new rule is "
    "enough. The rule hands the table back to `collate` for each field. `|` makes a new table, so "
    "other loaders in the program are not affected.",
)
exercise.point(
    "Dataclass instances become one of the same class, each field collated by itself.", "result"
)
exercise.point(
    "It uses `collate`, with a table that has one more rule than torch's.",
    groups=["through collate"],
)
exercise.clause(
    "A dataclass may be `frozen` or `kw_only`, use `slots`, or inherit fields.",
    groups=["any dataclass"],
)
exercise.clause("A dataclass may be at any depth, and hold containers.", groups=["at any depth"])
exercise.clause(
    "Anything else gives what `default_collate` would.", groups=["basics", "no dataclass"]
)
exercise.clause("`default_collate_fn_map` is left as it is.", groups=["torch's table unchanged"])


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([Point(1, 2), Point(3, 4), Point(5, 6)])
    yield call([Point(0.5, "a"), Point(1.5, "b")])
    yield call([Point({"a": 1}, 2), Point({"a": 3}, 4)])
    yield call([Point(np.array([1.0]), True)]).rare()
    yield call([Point(numbered(rng, 2), label) for label in rng.sample(range(9), 3)])


@exercise.cases("any dataclass", weight=2)
def kinds(rng: random.Random) -> Iterator[Call]:
    yield call([Frozen(1), Frozen(2, 0.5)])
    yield call([Keyworded(name="a"), Keyworded(name="b")])
    yield call([Slotted(1), Slotted(2)])
    yield call([Labelled(1, 2, "a"), Labelled(3, 4, "b")])


@exercise.cases("at any depth", weight=3)
def nested(rng: random.Random) -> Iterator[Call]:
    yield call([Point(Point(1, 2), 3), Point(Point(4, 5), 6)])
    yield call([(Point(1, 2), 3), (Point(4, 5), 6)])
    yield call([Pair(Point(1, 2), 3), Pair(Point(4, 5), 6)])
    yield call([Point({"a": 1}, [2, 3]), Point({"a": 4}, [5, 6])])
    yield call([{"a": Frozen([Point(n, {"b": Frozen("c")})])} for n in rng.sample(range(9), 2)])


@exercise.cases("no dataclass", weight=1)
def plain(rng: random.Random) -> Iterator[Call]:
    yield call([(torch.tensor([1, 2]), "a"), (torch.tensor([3, 4]), "b")])
    yield call([0.5, 1.5])


@exercise.cases("torch's table unchanged", weight=2, probe=table_afterwards, paste=table_code)
def table(rng: random.Random) -> Iterator[Call]:
    yield call([Point(1, 2)])


# It has no weight, so that a class graded by fields keeps its scores.
@exercise.cases("through collate", weight=0, probe=use_of_collate)
def through_collate(rng: random.Random) -> Iterator[Call]:
    yield call([Point(1, 2), Point(3, 4)])


@exercise.also_right
def with_an_abstract_class(batch: list[Any]) -> Any:
    hook = classmethod(lambda _, kind: dataclasses.is_dataclass(kind))
    any_dataclass = ABCMeta("AnyDataclass", (), {"__subclasshook__": hook})

    def rule(batch: list[Any], *, collate_fn_map: Any) -> Any:
        names = [field.name for field in dataclasses.fields(batch[0])]
        dicts = [{name: getattr(sample, name) for name in names} for sample in batch]
        fields = torch_collate.collate(dicts, collate_fn_map=collate_fn_map)
        return dataclasses.replace(batch[0], **fields)

    rules = {any_dataclass: rule, **torch_collate.default_collate_fn_map}
    return torch_collate.collate(batch, collate_fn_map=rules)


@exercise.also_right
def with_a_table_that_grows(batch: list[Any]) -> Any:
    def rule(batch: list[Any], *, collate_fn_map: Any) -> Any:
        names = [field.name for field in dataclasses.fields(batch[0])]
        columns = {name: [getattr(own, name) for own in batch] for name in names}
        return type(batch[0])(**{name: with_a_table_that_grows(columns[name]) for name in columns})

    rules, waiting = dict(torch_collate.default_collate_fn_map), [batch[0]]
    for value in waiting:
        if dataclasses.is_dataclass(value):
            rules[type(value)] = rule
        elif isinstance(value, dict | list | tuple):
            waiting.extend(value.values() if isinstance(value, dict) else value)
    return torch_collate.collate(batch, collate_fn_map=rules)


@exercise.mistake(
    "global-table-changed",
    "`default_collate` itself now accepts dataclasses, so torch's own table has been changed, "
    "for every loader in the program. Add your rule to a copy. A changed table stays "
    "changed, so restart the kernel once you have fixed your code.",
    "slip",
)
def registers_globally(batch: list[Any]) -> Any:
    torch_collate.default_collate_fn_map[Point] = lambda own, **_: rebuilding(reference)(own)
    return reference(batch)


@exercise.mistake(
    "dataclass-becomes-dict",
    "The fields are right, but they come back in a dict, so `batch.x` would fail. Build an "
    "instance of the samples' own class from them.",
    "slip",
    convention=True,
)
def as_dicts(batch: list[Any]) -> Any:
    return with_rule(batch, lambda own: by_field(own, as_dicts))


@exercise.mistake(
    "inner-dataclass-becomes-dict",
    "A dataclass inside a dataclass comes back as a dict. Do you use `dataclasses.asdict`? "
    "It converts every level. Read one level only, with `getattr`.",
    "slip",
)
def with_asdict(batch: list[Any]) -> Any:
    return with_rule(batch, rebuilding(as_dicts))


@exercise.mistake(
    "inner-dataclass-refused",
    "A dataclass inside a dataclass raises `TypeError`. Is each field collated with the table that "
    "holds your rule?",
    "slip",
)
def table_not_passed_on(batch: list[Any]) -> Any:
    return with_rule(batch, rebuilding(default_collate))


@exercise.mistake(
    "fields-left-as-lists",
    "Each field is gathered from the samples, but is still a plain list. Collate that list too.",
    "misses",
)
def only_gathers(batch: list[Any]) -> Any:
    return with_rule(batch, rebuilding(list))


@exercise.mistake(
    "batch-written-into-first-sample",
    "The call mutates a sample, as `setattr` on `batch[0]` does. The dataset may return that "
    "sample again. Make a new instance.",
    "slip",
    manner="inputs",
)
def reuses_first(batch: list[Any]) -> Any:
    result = reference(batch)
    if isinstance(result, Point):
        batch[0].x, batch[0].y = result.x, result.y
    return result


@exercise.mistake(
    "outer-dataclass-only",
    "A dataclass inside a tuple or a dict raises `TypeError`. Do you look only at the type of the "
    "whole sample? With your rule in its table, `collate` finds a dataclass anywhere.",
    "slip",
)
def top_level_only(batch: list[Any]) -> Any:
    if dataclasses.is_dataclass(batch[0]):
        return with_rule(batch, rebuilding(top_level_only))
    return default_collate(batch)


@exercise.mistake(
    "fields-given-by-position",
    "A `kw_only` dataclass raises `TypeError`. Do you give its constructor the fields by position? "
    "By name, as in `kind(**fields)`, works for every dataclass.",
    "slip",
)
def positional(batch: list[Any]) -> Any:
    return with_rule(batch, lambda own: type(own[0])(*by_field(own, positional).values()))


@exercise.mistake(
    "fields-read-from-vars",
    "A dataclass with `slots` raises `TypeError`. Do you read its fields with `vars`? Such a class "
    "has no `__dict__`, but `dataclasses.fields` works for every dataclass.",
    "slip",
)
def with_vars(batch: list[Any]) -> Any:
    return with_rule(batch, lambda own: type(own[0])(**with_vars(list(map(vars, own)))))


@exercise.mistake(
    "collate-not-extended",
    "`collate` is never given a table with a rule for dataclasses, as the contract asks. With that "
    "one rule, it would do the walk through every other container for you.",
    "misses",
)
def by_hand(batch: list[Any]) -> Any:
    first = batch[0]
    if dataclasses.is_dataclass(first):
        return rebuilding(by_hand)(batch)
    if isinstance(first, dict):
        return {key: by_hand([sample[key] for sample in batch]) for key in first}
    if isinstance(first, list | tuple):
        fields = [by_hand(list(column)) for column in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    return default_collate(batch)
