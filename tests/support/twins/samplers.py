"""Faults of samplers, and of loaders that have a loop of their own."""

import itertools
import random
from functools import partial

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from support.collates import text
from support.twins.registry import N, twin


def labelled():
    return [(torch.tensor([float(i)]), int(i % 4 == 0)) for i in range(N)]


class Drawing:
    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return iter(self.draw())


@twin("drawn-twice")
def sampled_with_replacement(bug):
    draw = partial(torch.randint, N, (N,)) if bug else partial(torch.randperm, N)
    return DataLoader(labelled(), 4, sampler=Drawing(draw))


@twin("never-drawn")
def last_index_left_out(bug):
    return DataLoader(labelled(), 4, sampler=Drawing(partial(torch.randperm, N - bug)))


@twin("bad-batch")
def empty_last_batch(bug):
    starts = range(0, N + bug, 4)
    return DataLoader(
        labelled(), batch_sampler=Drawing(lambda: [[*range(N)][s : s + 4] for s in starts])
    )


class Seeded:
    def __init__(self, bug):
        self.bug, self.passes = int(bug), 0

    def __iter__(self):
        self.passes += 1 - self.bug
        return iter(np.random.default_rng(self.passes).permutation(N))


@twin("same-order")
def seeded_alike_each_epoch(bug):
    return DataLoader(labelled(), 4, sampler=Seeded(bug))


@twin("wrong-weights")
def weights_not_inverted(bug):
    sizes = torch.tensor([[18.0, 6.0][label] for _, label in labelled()])
    return DataLoader(labelled(), 4, sampler=WeightedRandomSampler(sizes if bug else 1 / sizes, N))


class SeededByRank(DistributedSampler):
    def __iter__(self):
        order = np.random.default_rng([self.epoch, self.rank]).permutation(N)
        return iter(order[self.rank :: self.num_replicas].tolist())


class Unpadded(DistributedSampler):
    def __iter__(self):
        order = np.random.default_rng(self.epoch).permutation(len(self.dataset))
        return iter(order[self.rank :: self.num_replicas].tolist())


@twin("ranks-overlap")
def ranks_shuffle_apart(bug):
    sampler = (SeededByRank if bug else DistributedSampler)(labelled(), 2, 0)
    return DataLoader(labelled(), 4, sampler=sampler)


@twin("ranks-uneven")
def ranks_not_padded(bug):
    sampler = (Unpadded if bug else DistributedSampler)(labelled()[:17], 2, 0)
    return DataLoader(labelled()[:17], 4, sampler=sampler)


class Configured(Drawing):
    """`draw` is given the sampler."""

    def __init__(self, draw, **settings):
        super().__init__(draw)
        vars(self).update(settings)

    def __iter__(self):
        return iter(self.draw(self))


def order_from(*seed):
    return np.random.default_rng(seed).permutation(N).tolist()


def in_fours(order):
    return [list(order[start : start + 4]) for start in range(0, len(order), 4)]


@twin("setting-ignored", "shuffle=False")
def shuffles_regardless(bug):
    def draw(self):
        return random.sample(range(N), N) if self.shuffle or bug else range(N)

    return DataLoader(labelled(), 4, sampler=Configured(draw, shuffle=False))


class Shuffling:
    def __init__(self, fault, seed=5, shuffle=True):
        self.fault, self.seed, self.shuffle, self.epoch = fault, seed, shuffle, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        if self.fault == "global":
            return iter(random.sample(range(N), N))
        return iter(order_from(self.epoch, 0 if self.fault == "unused" else self.seed))


for _fault, _words in (("global", "two runs differ"), ("unused", "whatever its seed")):
    twin("setting-ignored", _words, f"seed_{_fault}")(
        lambda bug, fault=_fault: DataLoader(labelled(), 4, sampler=Shuffling(bug and fault))
    )


class Outer:
    def __init__(self, sampler, bug):
        self.sampler, self.bug = sampler, bug

    def set_epoch(self, epoch):
        self.sampler.set_epoch(0 if self.bug else epoch)

    def __iter__(self):
        return iter(self.sampler)


@twin("same-order")
def epoch_not_passed_on(bug):
    return DataLoader(labelled(), 4, sampler=Outer(Shuffling(None), bug))


class Checkpointed(Shuffling):
    start = done = 0

    def __iter__(self):
        order = list(super().__iter__())[self.start :]
        self.done = 0 if self.fault == "forgets_its_start" else self.start
        self.start = self.start if self.fault == "never_clears" else 0
        return self._counted(order)

    def _counted(self, order):
        for index in order:
            self.done += 1
            yield index

    def state_dict(self):
        return {"epoch": self.epoch, "done": self.done - (self.fault == "is_one_behind")}

    def load_state_dict(self, state):
        self.epoch, self.start = state["epoch"], state["done"]


for _fault, _words in {
    "is_one_behind": "from a state_dict()",
    "forgets_its_start": "from a second state_dict()",
    "never_clears": "ever cleared",
}.items():
    twin("wrong-resume", _words, f"checkpoint_{_fault}")(
        lambda bug, fault=_fault: DataLoader(labelled(), 4, sampler=Checkpointed(bug and fault))
    )


def batched(draw, data=None, **settings):
    return DataLoader(
        data or labelled(), batch_sampler=Configured(draw, **settings), collate_fn=list
    )


@twin("setting-ignored", "drop_last=True")
def short_batch_kept(bug):
    def draw(self):
        return in_fours(random.sample(range(N - 2), N - 2))[: None if bug else -1]

    return batched(draw, labelled()[:-2], batch_size=4, drop_last=True)


@twin("bad-batch", "max_sentences is")
def too_many_samples(bug):
    return batched(lambda self: in_fours(range(N)), max_sentences=4 - bug)


@twin("bad-batch", "max_frames is 30")
def budget_checked_after_adding(bug):
    clips = [torch.rand(4 + 5 * i % 7, 2) for i in range(N)]

    def draw(self):
        batches = [[]]
        for index in range(N):
            counted = batches[-1] if bug else [*batches[-1], index]
            if sum(len(clips[i]) for i in counted) > self.max_frames:
                batches.append([])
            batches[-1].append(index)
        return batches

    return batched(draw, clips, max_frames=30)


@twin("bad-batch", "more of one class")
def identity_drawn_twice_for_a_batch(bug):
    people = [(torch.tensor([float(i)]), i // 4) for i in range(N)]
    pairs = [[i + 2 * half, i + 2 * half + 1] for half in (0, 1) for i in range(0, N, 4)]
    order = list(itertools.chain(*(sorted(pairs) if bug else pairs)))
    return batched(lambda self: in_fours(order), people, num_instances=2)


@twin("bad-batch", "batches those again")
def batch_sampler_passed_as_sampler(bug):
    rows = TensorDataset(torch.rand(N, 3))
    return DataLoader(rows, 1 if bug else None, sampler=BatchSampler(range(N), 4, False))


@twin("wrong-weights", "as with no weights")
def wrapper_draws_positions_for_indices(bug):
    inner = WeightedRandomSampler([[1.0, 9.0][label] for _, label in labelled()], N)

    def draw(self):
        return random.sample(range(N), N) if bug else list(self.sampler)

    return DataLoader(labelled(), 4, sampler=Configured(draw, sampler=inner))


class GloballyShuffled(DistributedSampler):
    def __iter__(self):
        return iter(torch.randperm(N)[self.rank :: self.num_replicas].tolist())


@twin("ranks-overlap", "a global generator")
def ranks_share_no_seed(bug):
    sampler = (GloballyShuffled if bug else DistributedSampler)(labelled(), 2, 0)
    return DataLoader(labelled(), 4, sampler=sampler)


class OwnLoop(DataLoader):
    fault = batches = None

    def __iter__(self):
        if self.batches is None or self.fault != "kept":
            self.batches = super().__iter__()
        yield from itertools.islice(self.batches, 1 if self.fault == "skips" else 0, None)
        if self.fault == "raises":
            next(self.batches)


def own_loop(fault):
    loader = OwnLoop(labelled(), 4)
    loader.fault = fault
    return loader


for _fault, _kind in {"kept": "epoch-exhausted", "skips": "wrong-len", "raises": "crash"}.items():
    twin(_kind, name=f"own_loop_{_fault}")(lambda bug, fault=_fault: own_loop(bug and fault))


class BucketSampler:
    def __init__(self, lengths, reshuffles=False):
        self.lengths, self.reshuffles = lengths, int(reshuffles)

    def __iter__(self):
        order = sorted(random.sample(range(N), N), key=self.lengths.__getitem__)
        order = random.sample(order, N) if self.reshuffles else order
        return iter(random.sample([order[start : start + 4] for start in range(0, N, 4)], N // 4))


def bucketed(measure, **options):
    rows = [{"text": torch.arange(1, 4 + i * 7 % N), "label": i % 2} for i in range(N)]
    sampler = BucketSampler([measure(rows, i) for i in range(N)], **options)
    return DataLoader(rows, batch_sampler=sampler, collate_fn=text)


@twin("wrong-length", "Every entry")
def buckets_measure_the_dict(bug):
    return bucketed(lambda rows, i: len(rows[i] if bug else rows[i]["text"]))


@twin("wrong-length", "in another order")
def buckets_measure_other_samples(bug):
    return bucketed(lambda rows, i: len(rows[i * 5 % N if bug else i]["text"]))


@twin("wrong-length", "in another order")
def buckets_given_sorted_lengths(bug):
    return bucketed(lambda rows, i: 3 + i if bug else len(rows[i]["text"]))


@twin("drawn-twice", "very next batch")
def last_sample_opens_the_next_batch(bug):
    def draw():
        order, bounds = random.sample(range(N), N), [0, 3, 8, 12, 18, N]
        return [order[start : end + bug] for start, end in itertools.pairwise(bounds)]

    return DataLoader(labelled(), batch_sampler=Drawing(draw))
