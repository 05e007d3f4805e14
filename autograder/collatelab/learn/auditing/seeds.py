"""Code that seeds a global generator, and so decides what everything after it will draw."""

from collections.abc import Callable, Iterator
from typing import Any

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.snapshot import global_states
from collatelab.runtime.state import seed_everything


def reseeded(owner: Any, who: str, action: Callable[[], object]) -> Iterator[Finding]:
    """Whatever a generator's state was before the action, it must not be one state after it."""
    states = []
    for seed in (1, 2):
        seed_everything(seed)
        try:
            action()
        except Exception:  # reported elsewhere
            return
        states.append(global_states())
    if names := [name for name in states[0] if states[0][name] == states[1][name]]:
        message = (
            f"{who} seeds the global generator of {' and '.join(names)}, so the numbers drawn "
            "after it, for augmentation, shuffling or dropout, no longer depend on your own seed. "
            "Use a generator of its own."
        )
        # A seed that moves on, with the epoch at least gives new numbers.
        is_harmless = hasattr(owner, "set_epoch") or hasattr(owner, "epoch")
        yield Finding("seed-reset", message, level="note" if is_harmless else None)
