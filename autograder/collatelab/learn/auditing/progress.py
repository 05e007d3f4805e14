"""A progress bar that a terminal and a notebook both can draw, with no widgets."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH = 30


@contextmanager
def progress_bar(total: int | None, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of samples read so far."""
    stream = sys.stderr  # taken now, because the user's code is run with it hidden
    latest, drawn = 0, 0.0

    def draw(end: str) -> None:
        bar = f"[{'#' * min(_WIDTH * latest // total, _WIDTH):{_WIDTH}}] " if total else ""
        out_of = f" of {total:,}" if total else ""
        print(f"\rReading {bar}{latest:,}{out_of}", end=end, file=stream, flush=True)

    def advance(done: int) -> None:
        nonlocal latest, drawn
        latest = done
        if is_shown and time.monotonic() - drawn > 0.5:
            drawn = time.monotonic()
            draw("")

    try:
        yield advance
    finally:
        if is_shown:
            draw("\n")
