"""Work out what each demonstration waits for, so that Run All never ends in a NameError."""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from collatelab.notebook.names import names_in

_HEADER = re.compile(r"\A%%(needs|requires)\b([^\n]*)\n")

_Wait = tuple[str, str]  # the magic, and the answer or library that it names


@dataclass
class Demonstrations:
    """Takes a lesson's demonstrations in order."""

    answers: Set[str]
    _waits: dict[str, set[_Wait]] = field(default_factory=dict)  # before a name can be used

    def completed(self, source: str) -> str:
        """With a `%%needs` for each answer that it uses, even by way of an earlier cell's name."""
        stated: list[_Wait] = []
        body = source
        while header := _HEADER.match(body):
            stated += [(header[1], name) for name in header[2].replace(",", " ").split()]
            body = body[header.end() :]
        statements = names_in(body).statements
        waits = set(stated)
        own: dict[str, set[_Wait]] = {}
        for statement in statements:
            uses = statement.uses - statement.binds if statement.is_block else statement.uses
            found = {wait for name in uses for wait in own.get(name, self._waits_for(name))}
            # Defining a function runs none of it, so whoever calls it waits.
            waits |= set() if statement.is_definition else found
            own |= dict.fromkeys(statement.binds, found)
        imported = {name for each in statements if each.is_import for name in each.binds}
        for name, found in own.items():
            is_there = name in imported and self._waits.get(name) == set()
            self._waits[name] = set() if is_there else found | waits
        if waits == set(stated):
            return source
        every = [*stated, *sorted(waits - set(stated))]
        named = {magic: [n for m, n in every if m == magic] for magic in ("requires", "needs")}
        return "".join(f"%%{m} {' '.join(names)}\n" for m, names in named.items() if names) + body

    def _waits_for(self, name: str) -> set[_Wait]:
        return {("needs", name)} if name in self.answers else self._waits.get(name, set())
