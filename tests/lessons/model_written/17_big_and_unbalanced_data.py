"""Model-written from the learner's notebook alone."""

import hashlib
import heapq
import os

import numpy as np
import torch
from torch.utils.data import Dataset


def shuffle_buffer(stream, size, seed):
    # Each item waits for an exponential time. Such a wait has no memory, so every item in the
    # buffer has the same chance of being the next to leave.
    rng = np.random.Generator(np.random.Philox(seed))
    waiting, now = [], 0.0
    for position, item in enumerate(stream):
        heapq.heappush(waiting, (now + rng.exponential(), position, item))
        if len(waiting) == size:
            now = waiting[0][0]
            yield heapq.heappop(waiting)[2]
    while waiting:
        yield heapq.heappop(waiting)[2]


def shards_for_reader(shards, rank, world_size, worker=0, num_workers=0):
    readers = world_size * (num_workers or 1)
    if readers > len(shards):
        raise ValueError((len(shards), readers))
    return [
        shard
        for position, shard in enumerate(shards)
        if divmod(position % readers, world_size) == (worker, rank)
    ]


class TokenWindows(Dataset):
    def __init__(self, path, length):
        self.path, self.length = os.fspath(path), length

    def _starts(self):
        return range(0, os.path.getsize(self.path) // 2 - self.length, self.length)

    def __len__(self):
        return len(self._starts())

    def __getitem__(self, index):
        with open(self.path, "rb", buffering=0) as file:
            file.seek(2 * self._starts()[index])
            tokens = memoryview(file.read(2 * (self.length + 1))).cast("H")
        return torch.tensor(tokens.tolist()).unfold(0, self.length, 1).unbind()


def balanced_weights(labels, power=1.0):
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return torch.from_numpy(-power * np.log(counts)[inverse]).softmax(0)


def split_by_group(groups, held_out, seed):
    members = {}
    for index, group in enumerate(groups):
        members.setdefault(group, []).append(index)
    ranked = sorted(
        members, key=lambda group: hashlib.sha256(ascii((seed, group)).encode()).digest()
    )
    return tuple(
        [index for group in side for index in reversed(members[group])]
        for side in (ranked[held_out:], ranked[:held_out])
    )
