"""An exercise's cases for one seed, with what the reference and the mistakes give on each."""

import random
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from weakref import WeakValueDictionary

from collatelab.core.values.compare import Difference
from collatelab.core.values.plain import Plain, Raised
from collatelab.core.values.text import source
from collatelab.course.exercise import Answer, Call, Exercise, Group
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
    _outputs: dict[Answer, Plain] = field(default_factory=dict)
    # The faults in each of those outputs, by its id, once they have been worked out.
    known_faults: dict[int, dict[str, Difference] | None] = field(default_factory=dict)

    def output_of(self, answer: Answer) -> Plain:
        """What one of the key's own answers gives. Each runs once, however large the class."""
        if answer not in self._outputs:
            request = Request((replace(self.trial, repeat=False),))
            # If two threads get here, the first one's output stays, and so does its id.
            self._outputs.setdefault(answer, observe(answer, request)[0].output)
            self.known_faults.setdefault(id(self._outputs[answer]), None)
        return self._outputs[answer]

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


_known: WeakValueDictionary[object, Case] = WeakValueDictionary()


def make_case(exercise: Exercise, group: Group, call: Call, repeat: bool = False) -> Case:
    """A case that many seeds draw is one object, so the key's answers run on it only once."""
    packed = pack(group.probe, call.args, call.kwargs)
    # A random answer's draws follow from the case alone, so they say nothing of the class's seed.
    seed = zlib.crc32(source([call.args, call.kwargs]).encode()) if group.properties else 0
    trial = Trial(packed, seed, repeat)
    identity = group, trial, call.raises, call.paste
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
