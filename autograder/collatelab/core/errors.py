"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the cause, and the command shows it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """So does IPython."""
        return [str(self)]


def no_such(kind: str, name: str, known: Iterable[str]) -> UserError:
    close = difflib.get_close_matches(name, list(known), n=1)
    return UserError(f"There is no {kind} {name!r}." + (f" Is it {close[0]!r}?" if close else ""))
