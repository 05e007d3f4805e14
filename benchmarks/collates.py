"""Lesson 14's solutions beside the libraries that a learner will use next.

    python benchmarks/collates.py [--rounds N]

The solutions are loaded from the solved notebook. Both sides run on one thread, on the same
batches, in turns, and their results are first checked to be equal. Inputs are built before the
clock starts. The exit status is 1 if a ratio misses its target.
"""

import argparse
import platform
import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch_geometric
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Batch, Data

from collatelab import data
from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog

BATCHES = 10
# CPU time leaves out other programs. On Windows it ticks too slowly for calls this short.
CLOCK = time.perf_counter if sys.platform == "win32" else time.process_time


@dataclass(frozen=True)
class Race:
    ours: str
    peer: str
    inputs: str
    target: float
    pairs: list[tuple[Callable[[], Any], Callable[[], Any]]]  # ours and the peer's, for each batch


def padding_race(fast_pad_batch: Callable[..., Any]) -> Race:
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    pairs: list[Any] = []
    for _ in range(BATCHES):
        lengths = [rng.randint(5, 127) for _ in range(256)]
        batch = [torch.randint(30_000, (length,), generator=generator) for length in lengths]
        ours, peer = partial(fast_pad_batch, batch), partial(pad_sequence, batch, batch_first=True)
        torch.testing.assert_close(ours(), (peer(), torch.tensor(lengths)), rtol=0, atol=0)
        pairs.append((ours, peer))
    inputs = (
        "256 sequences of 5 to 127 tokens. Both get the same list of 1-D int64 tensors. "
        "Only ours also returns the lengths."
    )
    return Race("fast_pad_batch", "pad_sequence", inputs, 2, pairs)


def graph_race(fast_graph_collate: Callable[..., Any]) -> Race:
    molecules = data.molecules()
    pairs: list[Any] = []
    for start in range(0, 128 * BATCHES, 128):
        batch = [
            {key: molecule[key] for key in ("x", "edge_index", "y")}
            for molecule in molecules[start : start + 128]
        ]
        graphs = [Data(**molecule) for molecule in batch]
        ours, peer = partial(fast_graph_collate, batch), partial(Batch.from_data_list, graphs)
        torch.testing.assert_close(ours(), peer().to_dict(), rtol=0, atol=0)
        pairs.append((ours, peer))
    inputs = (
        "128 molecules: x float32 [N, 12], edge_index int64 [2, E] and a float y. Ours gets dicts, "
        "and PyG gets Data objects of the same values. PyG also records how to undo the batching."
    )
    return Race("fast_graph_collate", "Batch.from_data_list", inputs, 5, pairs)


def races() -> list[Race]:
    with notebook_namespace(catalog.find_lesson("14_speed_and_memory")) as solved:
        return [padding_race(solved["fast_pad_batch"]), graph_race(solved["fast_graph_collate"])]


def seconds(race: Race, rounds: int) -> tuple[list[float], list[float]]:
    """Each side's times. A round is one pass of each over the batches, and the lead alternates."""
    times: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            for pair in race.pairs:
                start = CLOCK()
                pair[side]()
                times[side].append(CLOCK() - start)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=50, help="passes over the ten batches")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    torch.set_num_threads(1)
    print(
        f"Python {platform.python_version()}, torch {torch.__version__}, "
        f"PyG {torch_geometric.__version__}, {platform.machine()}, one thread. "
        f"Medians of {rounds * BATCHES} calls, by {CLOCK.__name__}."
    )
    missed = False
    for race in races():
        ours, peer = seconds(race, rounds)
        ratio = statistics.median(peer) / statistics.median(ours)
        low, _, high = statistics.quantiles([b / a for a, b in zip(ours, peer)], n=4)
        missed |= ratio < race.target
        print(f"\n{race.inputs}")
        for name, times in ((race.ours, ours), (race.peer, peer)):
            print(f"  {name:22}{1e6 * statistics.median(times):8.0f} µs")
        print(f"  {ratio:.1f}x (middle half {low:.1f} to {high:.1f}); the target is {race.target}x")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
