"""The law of a checkpoint: what comes after `load_state_dict` is what had still to come."""

import copy
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from collatelab.core.values.text import count
from collatelab.learn.auditing.findings import Checked, Finding, Outcome, Unchecked, describe_error
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.time_limit import time_limit

_FEWEST = 6
_PLACE = "idx|index|position|offset|cursor|yielded"


def can_resume(owner: Any) -> bool:
    return hasattr(owner, "state_dict") and hasattr(owner, "load_state_dict")


@dataclass
class Resumable:
    """A sampler or a stream whose epochs end. `keys` tells the samples in one of its items."""

    source: Source
    owner: Any
    noun: str
    keys: Callable[[Any], list[Any]]

    def examine(self) -> Iterator[Outcome]:
        try:
            with time_limit(3 * self.source.timeout, f"Resuming the {self.noun}"):
                # A training loop may set the epoch before it loads a checkpoint, or after.
                fault = self._fault(sets_epoch_last=False)
                is_wrong = fault and self._fault(sets_epoch_last=True)
        except Exception as error:  # Its checkpoint may need arguments, or a process group.
            yield Unchecked(f"resuming the {self.noun}", f"it raises {describe_error(error)}")
            return
        if is_wrong:
            yield Finding("wrong-resume", fault)
        yield Checked(f"whether the {self.noun} goes on from its state_dict()")

    def _fault(self, sets_epoch_last: bool) -> str:
        whole = self._take(self._start(None, sets_epoch_last))
        if len(whole) < _FEWEST:
            return ""
        items, done = self._start(None, sets_epoch_last), 0
        opening = self._state()
        # The second checkpoint is saved by a run that was itself resumed.
        for which, step in (("a", len(whole) // 3 + 1), ("a second", len(whole) // 3 - 1)):
            done += len(self._take(items, step))
            state = self._state()
            rest, following = self._take(items), self._next_epoch()
            resumed = self._take(self._start(state, sets_epoch_last))
            if len(resumed) == len(whole) and self._counts_only_epochs(opening, state):
                return ""
            saved = f"Resumed from {which} state_dict(), saved after {done} of {len(whole)} items,"
            want, got = _tally(rest), _tally(resumed)
            if want != got:
                faults = {
                    "skips {} that had still to come": (want - got).total(),
                    "gives {} that the rest of that epoch did not hold": (got - want).total(),
                }
                words = (text.format(count(n, "sample")) for text, n in faults.items() if n)
                return f"{saved} the {self.noun} {', and '.join(words)}."
            if len(after := self._next_epoch()) < len(whole) == len(following):
                return (
                    f"{saved} the {self.noun} finishes that epoch, but the next has only "
                    f"{len(after)} items. Is the saved place ever cleared?"
                )
            items = self._start(state, sets_epoch_last)
        return ""

    def _counts_only_epochs(self, opening: Any, later: Any) -> bool:
        """A checkpoint that keeps no place within an epoch is meant to begin a whole one."""
        if not (isinstance(opening, dict) and isinstance(later, dict)):
            return False
        # A training loop may tell a sampler how far it has got. A stream has to count for itself.
        places = [
            key
            for key in later
            if repr(later[key]) != repr(opening.get(key))
            or (self.owner is self.source.dataset and re.search(_PLACE, str(key)))
        ]
        return all(re.search("epoch|rng|gen|seed", str(key)) for key in places)

    def _start(self, state: Any, sets_epoch_last: bool) -> Iterator[Any]:
        """Epoch 1, as a new process would begin it."""
        self.source.snapshot.restore()
        self.source.snapshot.seed(1)
        set_epoch = getattr(self.owner, "set_epoch", lambda number: None)
        if state is None or not sets_epoch_last:
            set_epoch(1)
        if state is not None:
            self.owner.load_state_dict(copy.deepcopy(state))
            if sets_epoch_last:
                set_epoch(1)
        return iter(self.owner)

    def _next_epoch(self) -> list[list[Any]]:
        if hasattr(self.owner, "set_epoch"):
            self.owner.set_epoch(2)
        return self._take(iter(self.owner))

    def _state(self) -> Any:
        return copy.deepcopy(self.owner.state_dict())

    def _take(self, items: Iterator[Any], most: int | None = None) -> list[list[Any]]:
        return [self.keys(item) for item in itertools.islice(items, most)]


def _tally(items: list[list[Any]]) -> Counter[Any]:
    return Counter(itertools.chain.from_iterable(items))
