"""An exercise's cases for one seed, with what the reference and the mistakes give on each."""

import inspect
import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from weakref import WeakValueDictionary

from collatelab.core.values.compare import Difference
from collatelab.core.values.plain import Plain, Raised
from collatelab.core.values.text import source
from collatelab.course.exercise import Answer, Call, Exercise, Group, Named
from collatelab.judge.defaults import DEFAULT_SEED
from collatelab.runtime.observe import Request, Trial, observe, pack
from collatelab.runtime.state import seed_everything, undisturbed

_REPEATS_PER_GROUP = 2


class BrokenKey(Exception):
    """The key is at fault, so there can be no verdict on the answer."""


@dataclass(eq=False)
class Case:
    exercise: Exercise
    group: Group
    call: Call
    trial: Trial
    _outputs: dict[object, Plain] = field(default_factory=dict)
    # The faults in each of those outputs, by its id, once they have been worked out.
    known_faults: dict[int, dict[str, Difference] | None] = field(default_factory=dict)

    def output_of(self, answer: Answer) -> Plain:
        """What one of the key's own answers gives. Each runs once, however large the class."""

        def run() -> Plain:
            return observe(answer, Request((replace(self.trial, repeat=False),)))[0].output

        return self.remembered(answer, run)

    def remembered(self, key: object, work_out: Callable[[], Plain]) -> Plain:
        if key not in self._outputs:
            # If two threads get here, the first one's output stays, and so does its id.
            self._outputs.setdefault(key, work_out())
            self.known_faults.setdefault(id(self._outputs[key]), None)
        return self._outputs[key]

    @property
    def is_basic(self) -> bool:
        return self.group is self.exercise.groups[0]

    @property
    def defaults(self) -> Named:
        return _parameters(self.group.probe, self.exercise.reference)[1]

    @cached_property
    def arguments(self) -> Named:
        """By name, with the defaults."""
        return self.defaults | dict(zip(self._positions, self.call.args)) | self.call.kwargs

    def with_arguments(self, changes: Named) -> "Case":
        args = [changes.get(name, old) for name, old in zip(self._positions, self.call.args)]
        named = {name: new for name, new in changes.items() if name not in self._positions}
        return make_case(self.exercise, self.group, Call((*args,), self.call.kwargs | named))

    @property
    def _positions(self) -> list[str]:
        names, count = (
            _parameters(self.group.probe, self.exercise.reference)[0],
            len(self.call.args),
        )
        return [*names[:count], *(f"argument {n + 1}" for n in range(len(names), count))]

    @property
    def expected(self) -> Plain:
        if self.call.raises:
            return Raised((self.call.raises.__name__,))
        output = self.output_of(self.exercise.reference)
        if isinstance(output, Raised):
            raise BrokenKey(f"the reference of {self.exercise.id} raised {output}")
        return output

    @cached_property
    def paste(self) -> str:
        """Code that a learner can run to see this case."""
        args, kwargs = self.call.args, self.call.kwargs
        if self.call.paste:
            return self.call.paste
        if self.group.paste:
            return self.group.paste(*args, **kwargs)
        written = [*map(source, args), *(f"{name}={source(kwargs[name])}" for name in kwargs)]
        return f"{self.exercise.id}({', '.join(written)})"


@lru_cache(maxsize=256)
def _parameters(probe: Answer | None, reference: Answer) -> tuple[list[str], Named]:
    """The names of those that can be given by position, and the defaults."""
    try:
        every = list(inspect.signature(probe or reference).parameters.values())[bool(probe) :]
    except ValueError:  # a function written in C
        return [], {}
    positional = [p.name for p in every if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return positional, {p.name: p.default for p in every if p.default is not p.empty}


_known: WeakValueDictionary[object, Case] = WeakValueDictionary()


def make_case(exercise: Exercise, group: Group, call: Call, repeat: bool = False) -> Case:
    """A case that many seeds draw is one object, so the key's answers run on it only once."""
    packed = pack(group.probe, call.args, call.kwargs)
    # A random answer's draws follow from the case alone, so they say nothing of the class's seed.
    seed = zlib.crc32(source([call.args, call.kwargs]).encode()) if group.properties else 0
    trial = Trial(packed, seed, repeat)
    identity = group, trial, call.raises, call.paste, call.is_rare
    return _known.setdefault(identity, Case(exercise, group, call, trial))


@lru_cache(maxsize=128)
def draw_cases(exercise: Exercise, seed: int = DEFAULT_SEED) -> tuple[Case, ...]:
    cases = []
    with undisturbed():
        for group in exercise.groups:
            label = f"{seed}/{exercise.id}/{group.name}"
            seed_everything(zlib.crc32(label.encode()))
            repeatable = "state" in exercise.manners and not (group.properties or group.slow)
            for position, call in enumerate(group.draw(random.Random(label))):
                repeat = repeatable and position < _REPEATS_PER_GROUP
                cases.append(make_case(exercise, group, call, repeat))
    return tuple(cases)
