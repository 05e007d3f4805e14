"""The student's side of the boundary. Commands come in, and only plain data goes out."""

import importlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from typing import Any

import torch

from collatelab.core.values import wire
from collatelab.core.values.plain import Plain
from collatelab.runtime.observe import Request, Trial, observe, pack
from collatelab.runtime.other_machine import put_off_missing_imports, use_the_cpu_as_a_gpu
from collatelab.runtime.shell import Shell
from collatelab.runtime.state import seed_everything, undisturbed
from collatelab.runtime.variables import mentioned, reachable, variables_restored

Reply = Callable[[str, Plain], None]

_shell = cache(Shell)


def preload() -> None:
    """Import once what the lessons' set-up cells would import in every child."""
    os.environ["MPLBACKEND"] = "Agg"
    for module in ("collatelab.data", "collatelab.runtime.silent", "matplotlib.pyplot"):
        importlib.import_module(module)
    _shell().run("pass", (), None, lambda _: None)
    torch.set_num_threads(1)
    logging.disable()  # nobody reads it, and to switch it off for each answer touches every logger
    # Much in torch and in Python is set up on first use. Better here than in every child.
    trial = Trial(pack(None, ([torch.ones(2)],), {}), seed=0, repeat=True)
    with undisturbed():
        wire.encode(observe(torch.stack, Request((trial,)))[0].output)


def serve(receive: Callable[[], bytes], send: Callable[[bytes, bool], None]) -> None:
    sys.path.insert(0, os.getcwd())
    seed_everything(0)
    commands = _Commands()
    while True:
        try:
            ticket, command, arguments = pickle.loads(receive())
        except EOFError:
            return

        def reply(kind: str, value: Plain, ticket: int = ticket) -> None:
            send(wire.encode([ticket, kind, value]), kind in ("at", "observed"))

        getattr(commands, command)(reply, *arguments)


class _Commands:
    def __init__(self) -> None:
        self.namespace = _shell().namespace
        self.inspected: dict[str, dict[str, Any]] = {}

    def run(self, reply: Reply, source: str, skip: list[int], stop: int | None) -> None:
        errors, reached = _shell().run(source, skip, stop, lambda position: reply("at", position))
        reply("ran", [list(errors), list(errors.values()), reached])

    def stand_in(self, _: Reply, for_gpu: bool) -> None:
        put_off_missing_imports(_shell().note_a_difference)
        if for_gpu:
            use_the_cpu_as_a_gpu()

    def inspect(self, reply: Reply, name: str) -> None:
        """Whether the answer exists, the names it uses, and whether those have been rebound."""
        if name not in self.namespace:
            return reply("inspected", [False, [], False])
        answer = self.namespace[name]
        now = reachable(answer, self.namespace) | {name: answer}
        before, self.inspected[name] = self.inspected.get(name, {}), now
        changed = now.keys() != before.keys() or any(now[key] is not before[key] for key in now)
        return reply(
            "inspected", [True, sorted(mentioned(answer, self.namespace) - {name}), changed]
        )

    def observe(self, reply: Reply, name: str, request: Request) -> None:
        answer: Any = self.namespace.get(name)  # a probe that calls a reference needs none
        with variables_restored(answer, self.namespace):
            observations = observe(answer, request, partial(reply, "at"), self.namespace)
        for seen in observations:
            reply("observed", [getattr(seen, field.name) for field in fields(seen)])
        reply("done", None)
