"""Designs that look like one of audit's faults, and are right."""

import itertools
import random

import pytest
import torch
from torch.utils.data import DataLoader

from collatelab import audit
from support.collates import pad
from support.slow import full_except
from support.twins.datasets import loader_of
from support.twins.registry import N
from support.twins.samplers import Drawing, bucketed, labelled


def clipped_in_place(self, index):
    return self.images[index].clamp_(0.2, 0.8).clone()


def through_a_cache(self, index):
    if self.cache[index].isnan().any():
        self.cache[index] = 2 * self.images[index]
    return self.cache[index].clone()


def through_a_scratch_buffer(self, index):
    return torch.mul(self.images[index], 2, out=self.scratch).clone()


def beside(name, length):
    def read(self, index):
        return self.images[index], getattr(self, name)[index]

    return loader_of(read, **{name: torch.rand(length)})


def ends_in_silence(self, index):
    return {"wav": torch.cat([self.images[index, 0, 0], torch.zeros(4)]), "length": 16}


def float_coordinates():
    samples = [{"time_ids": torch.tensor([512, 512, i, 0])} for i in range(N)]
    return DataLoader(
        samples, 4, collate_fn=lambda b: {"time_ids": pad([s["time_ids"] for s in b]).float()}
    )


def with_a_loss_mask(batch, ignore_index=-100):
    tokens = pad(batch)
    return {"text": tokens, "labels": tokens % 5, "loss_mask": tokens != 0}


def sliding_window():
    order = random.sample(range(N), N)
    return [order[start : start + 6] for start in range(0, N - 3, 3)]


class TwoStreams:
    def __init__(self):
        self.primary, self.secondary = list(range(4, N)), list(range(4))

    def __iter__(self):
        order, cycled = random.sample(self.primary, N - 4), itertools.cycle(self.secondary)
        for start in range(0, N - 4, 2):
            yield [*order[start : start + 2], next(cycled)]


class ClearedBySetEpoch:
    def __init__(self):
        self.epoch = self.start = self.seen = 0

    def set_epoch(self, epoch):
        self.epoch, self.start = epoch, self.start * (epoch == self.epoch)

    def state_dict(self):
        return {"epoch": self.epoch, "seen": self.seen}

    def load_state_dict(self, state):
        self.epoch, self.start = state["epoch"], state["seen"]

    def __iter__(self):
        self.seen = self.start
        for index in random.Random(self.epoch).sample(range(N), N)[self.start :]:
            self.seen += 1
            yield index


DESIGNS = {
    "clipped in place": lambda: loader_of(clipped_in_place),
    "no target yet for the last rows": lambda: beside("targets", N + 2),
    "a bank of noise": lambda: beside("noise", 4 * N),
    "ends in silence": lambda: loader_of(ends_in_silence),
    "coordinates called ids": float_coordinates,
    "a loss mask in place of the ignore index": lambda: DataLoader(
        [torch.arange(1 + i, 5 + i + i % 5) for i in range(N)], 4, collate_fn=with_a_loss_mask
    ),
    "a sliding window": lambda: DataLoader(labelled(), batch_sampler=Drawing(sliding_window)),
    "two streams": lambda: DataLoader(labelled(), batch_sampler=TwoStreams()),
    "a place that set_epoch clears": lambda: DataLoader(labelled(), 4, sampler=ClearedBySetEpoch()),
}


@pytest.mark.parametrize("name", full_except("a place that set_epoch clears", DESIGNS))
def test_a_design_passes(name):
    assert (report := audit(DESIGNS[name]())).status == "passed", report


@pytest.mark.parametrize("read", [through_a_cache, through_a_scratch_buffer])
def test_a_buffer_is_not_stored_data(read):
    buffers = {"cache": torch.full((N, 3, 10, 12), torch.nan), "scratch": torch.rand(3, 10, 12)}
    assert [finding.kind for finding in audit(loader_of(read, **buffers)).findings] == ["time"]


@pytest.mark.parametrize("reshuffles", [False, True])
def test_buckets_that_save_no_padding_are_a_note(reshuffles):
    report = audit(bucketed(lambda rows, i: len(rows[i]["text"]), reshuffles=reshuffles))
    assert report.ok, report
    assert any(finding.field == "sampler" for finding in report.findings) == reshuffles
