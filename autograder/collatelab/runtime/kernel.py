"""Our side of the boundary: send a command, and believe only a well-formed reply."""

import pickle
import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

from collatelab.core.values import wire
from collatelab.core.values.plain import MAX_BYTES, Plain, Raised
from collatelab.core.values.text import clip
from collatelab.runtime.observe import Observation, Request
from collatelab.runtime.stopped import Stopped

# All the results of one exercise together.
MAX_RESULTS_BYTES = 4 * MAX_BYTES


class Process(Protocol):
    """A process in `child.serve`. `send` and `receive` raise Stopped if it hangs or dies."""

    def send(self, message: bytes) -> None: ...

    def receive(self) -> bytes: ...

    def allow(self, cpu_seconds: float) -> None:
        """Start a new budget of time."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Inspection:
    defined: bool
    uses: frozenset[str]
    changed: bool  # since it was last inspected


class Kernel:
    """Every method raises `Stopped` if the process hangs, dies or talks nonsense."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._ticket = 0
        self._position: int | None = None
        self._received = 0

    def stand_in(self, for_gpu: bool) -> None:
        """Make up, where that is sound, for what the student's machine had. It has no reply."""
        self._send("stand_in", for_gpu)

    def run(
        self, source: str, skip: Collection[int], stop: int | None
    ) -> tuple[dict[int, Raised], int]:
        """The errors by their statement's position, and how many statements were reached."""
        self._send("run", source, list(skip), stop)
        match self._receive("ran", positions=len(source) + 1):
            case [list(positions), list(errors), int(reached)] if {*map(type, positions)} <= {
                int
            } and {*map(type, errors)} <= {Raised}:
                return dict(zip(positions, errors)), reached
        self._nonsense()

    def inspect(self, name: str) -> Inspection:
        self._send("inspect", name)
        match self._receive("inspected"):
            case [bool(defined), list(uses), bool(changed)]:
                return Inspection(defined, frozenset(map(str, uses)), changed)
        self._nonsense()

    def observe(self, name: str, request: Request) -> list[Observation]:
        self._send("observe", name, request)
        observations = []
        for _ in request.trials:
            match self._receive("observed", positions=len(request.trials)):
                case [output, *texts, trace, asked] if [*map(type, texts)] == [str] * 5:
                    clipped = (clip(text, 1100) for text in texts)
                    seen = Observation(output, *clipped)
                    observations.append(replace(seen, trace=trace, asked=asked))
                case _:
                    self._nonsense()
        self._receive("done")
        return observations

    def _send(self, command: str, *arguments: object) -> None:
        self._ticket, self._position, self._received = secrets.randbits(48), None, 0
        self.process.send(pickle.dumps((self._ticket, command, arguments)))

    def _receive(self, wanted: str, positions: int = 0) -> Plain:
        while True:
            try:
                message = self.process.receive()
            except Stopped as stopped:
                reason, may_be_ours = str(stopped), stopped.may_be_ours
                raise Stopped(stopped.status, reason, self._position, may_be_ours) from None
            self._received += len(message)
            if self._received > MAX_RESULTS_BYTES:
                reason = f"its results came to more than {MAX_RESULTS_BYTES // 2**20} MB"
                raise Stopped("crashed", reason)
            try:
                reply = wire.decode(message)
            except wire.WireError:
                self._nonsense()
            match reply:
                case [self._ticket, "at", int(position)] if 0 <= position < positions:
                    self._position = position
                case [self._ticket, kind, value] if kind == wanted:
                    return value
                case _:
                    self._nonsense()

    def _nonsense(self) -> NoReturn:
        raise Stopped("crashed", "it wrote to the grader's own channel", self._position)
