"""A family of contracts. Its tensors are NumPy arrays, so that setting an exam needs no torch."""

import hashlib
import importlib
import json
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.core.result import Band

Contract = dict[str, Any]  # an option for each parameter, and the result's keys under "keys"
Samples = list[dict[str, Any]]
Fields = tuple[np.ndarray, ...]  # in the order of the contract's keys
Rule = Callable[[Contract, Samples], Fields]


@dataclass(frozen=True)
class Parameter:
    """One choice that a contract makes. Following another option is a named convention."""

    name: str
    options: Mapping[Any, str]  # each with its words, which complete `sentence`
    mistake: str
    sentence: str  # "the padding goes {}"

    def words(self, contract: Contract) -> str:
        return self.options[contract[self.name]]

    def mistake_name(self, option: Any) -> str:
        return f"{self.mistake}-{option}" if len(self.options) > 2 else self.mistake


@dataclass(frozen=True)
class Slip:
    """A named mistake, which is wrong under every contract that it applies to."""

    name: str
    explanation: str
    rule: Rule
    band: Band = "slip"
    is_convention: bool = False
    is_form: bool = False  # it misreads one line, in a way that no contract asks for
    applies: Callable[[Contract], bool] = lambda _: True


@dataclass(frozen=True)
class Demand:
    """A clause of every contract. `fields` are positions among its keys, as is `{0}` in `words`."""

    words: str
    fields: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()
    is_point: bool = False


@dataclass(frozen=True)
class Oddity:
    """Something about a batch that may be why it fails."""

    words: str  # completes "It fails only when ..."
    others: Callable[[Contract, Samples], Samples]  # the batch without the samples that cause it


@dataclass(frozen=True)
class Task:
    """What people read of one contract."""

    prose: str
    solution: str  # the function's body
    hints: Sequence[str]
    why: str


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    exercise: str
    points: int
    minutes: int
    parameters: Sequence[Parameter]
    key_names: Sequence[tuple[str, ...]]
    task: Callable[[Contract], Task]
    reference: Rule
    example: Samples  # shows every parameter
    # By name, the basics first: each group's weight and batches. No contract changes them.
    groups: Mapping[str, tuple[float, Callable[[random.Random], Iterable[Samples]]]]
    slips: Sequence[Slip]
    # The point covers a field that each parameter changes, or a copy could keep the point.
    demands: Sequence[Demand] = ()
    oddities: Sequence[Oddity] = ()

    def __len__(self) -> int:
        return len(self.key_names) * math.prod(len(each.options) for each in self.parameters)

    @property
    def mistake_names(self) -> list[str]:
        """Under any of its contracts."""
        conventions = [each.mistake_name(o) for each in self.parameters for o in each.options]
        return [*conventions, *(slip.name for slip in self.slips)]

    def contract(self, number: int) -> Contract:
        """Numbers that differ only in the names of the keys are next to each other."""
        number, names = divmod(number, len(self.key_names))
        contract: Contract = {"keys": self.key_names[names]}
        for parameter in self.parameters:
            number, option = divmod(number, len(parameter.options))
            contract[parameter.name] = list(parameter.options)[option]
        return contract

    def draw(self, *sources: str | int) -> int:
        """A contract's number. A hash gives the same on every Python, and hides the seed."""
        digest = hashlib.sha256(json.dumps([self.name, *sources]).encode()).digest()
        return int.from_bytes(digest) % len(self)


def families() -> dict[str, Family]:
    package = importlib.import_module(f"{paths.KEY.name}.exams")
    return {family.name: family for family in package.FAMILIES}


def families_by_exercise() -> dict[str, Family]:
    return {family.exercise: family for family in families().values()}


def find_family(name: str) -> Family:
    known = families()
    if (wanted := name.strip().lower()) not in known:
        raise UserError(f"There is no family {name!r}. The families are: {', '.join(known)}.")
    return known[wanted]
