"""What this lesson's probes share."""

import itertools
import operator
import pickle
import random
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

# Seconds to wait for real processes, which start slowly on a busy machine.
PATIENCE = 180
GLOBALS_USED = "It seeds or draws from a global generator: that of `random`, NumPy or torch."


def global_state() -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


def stir() -> None:
    """Move the global generators on, as the rest of a program would."""
    random.random()
    np.random.random()
    torch.rand(1)


def looks_shuffled(order: list[int], size: int) -> bool:
    """For 20 or more indices, a random order fails this less than once in 10**12 tries."""
    return len({(b - a) % size for a, b in itertools.pairwise(order)}) > 3


def are_ints(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(
        type(value) is int or isinstance(value, np.integer) for value in values
    )


def as_ints(values: Any) -> list[int]:
    """Past the form: a tensor, an array or a list of either's scalars."""
    return [operator.index(value) for value in values]


def read_loader(loader: DataLoader) -> list[Any]:
    """One pass, with torch's words for a dead or silent worker put more plainly."""
    try:
        return list(loader)
    except RuntimeError as error:
        if str(error).startswith("DataLoader worker (pid"):
            raise RuntimeError("A real worker process died while it had your dataset.") from None
        if str(error).startswith("DataLoader timed out"):
            raise RuntimeError(f"A real worker sent nothing for {PATIENCE} seconds.") from None
        raise
