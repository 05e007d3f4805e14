"""Lesson 11's key, against torch's own padding and samplers, and answers that learners write."""

import random
import re

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

from collatelab.authoring.answers import verdict_on
from collatelab.course import catalog
from collatelab_key.lesson_11_samplers import (
    aspect_ratio_sampler,
    bucket_batch_sampler,
    padding_waste,
    passes,
    token_budget_sampler,
)
from support.wrong_answers import is_in_band, verdict

LENGTHS = passes.gloss_lengths()
SAMPLERS = [
    (bucket_batch_sampler, LENGTHS, 16),
    (token_budget_sampler, LENGTHS, 240),
    (aspect_ratio_sampler, passes.scene_sizes(), 6),
]


def random_batches(seed):
    sampler = RandomSampler(LENGTHS, generator=torch.Generator().manual_seed(seed))
    return list(BatchSampler(sampler, 16, drop_last=False))


def test_padding_waste_is_the_padding_that_pad_sequence_adds():
    batches = random_batches(0)
    padded = [pad_sequence([torch.ones(LENGTHS[i]) for i in batch]).flatten() for batch in batches]
    padding = 1 - torch.cat(padded).mean().item()
    assert padding_waste.reference(LENGTHS, batches) == pytest.approx(padding)


def test_lengths_four_and_one_do_not_share_a_budget_of_six():
    assert sorted(token_budget_sampler.Reference([4, 1], 6)) == [[0], [1]]
    assert list(token_budget_sampler.SumsLengths([4, 1], 6)) == [[1, 0]]


@pytest.mark.parametrize(("key", "items", "limit"), SAMPLERS)
def test_three_other_methods_give_other_batches_and_drive_a_real_loader(key, items, limit):
    seen = set()
    for answer in [key.Reference, *key.exercise.right_answers]:
        loader = DataLoader(range(len(items)), batch_sampler=answer(items, limit))
        batches = [batch.tolist() for batch in loader]
        assert len(batches) == len(loader)
        assert sorted(i for batch in batches for i in batch) == list(range(len(items)))
        seen.add(frozenset(map(frozenset, batches)))
    assert len(seen) >= 4


@pytest.mark.parametrize(("key", "items", "limit"), SAMPLERS[:2])
def test_the_waste_bound_lies_well_between_fair_methods_and_no_grouping(key, items, limit):
    def wastes(answer):
        return [padding_waste.reference(items, list(answer(items, limit, s))) for s in range(10)]

    for answer in [key.Reference, *key.exercise.right_answers]:
        assert max(wastes(answer)) < passes.MOST_WASTE - 0.05, answer
    assert min(wastes(key.Ungrouped)) > passes.MOST_WASTE + 0.1


def test_a_sampler_that_empties_the_list_it_yielded_fails():
    class Reuses(bucket_batch_sampler.Reference):
        def __iter__(self):
            for batch in self.plan():
                yield batch
                batch.clear()

    result = verdict_on(bucket_batch_sampler.exercise, Reuses, 0)
    assert is_in_band(result, "no-work")
    assert result.under("fields").score == 0


def test_an_endless_sampler_is_stopped_and_fails():
    class Endless(bucket_batch_sampler.Reference):
        def __iter__(self):
            while True:
                yield from self.plan()

    result = verdict_on(bucket_batch_sampler.exercise, Endless, 0)
    assert "none twice" in result.groups[0].wrong


def test_a_seed_that_set_epoch_overwrites_is_named():
    class LosesSeed(aspect_ratio_sampler.Reference):
        def set_epoch(self, epoch):
            self.seed, self.epoch = 0, epoch

    assert verdict_on(aspect_ratio_sampler.exercise, LosesSeed, 0).mistake == "seed-ignored"


def test_a_generator_made_once_is_named():
    class KeepsGenerator(bucket_batch_sampler.Reference):
        def generator(self):
            return vars(self).setdefault("rng", random.Random(self.seed))

    result = verdict_on(bucket_batch_sampler.exercise, KeepsGenerator, 0)
    assert result.mistake == "order-depends-on-history"


def solution_with(name, old, new):
    code = catalog.find_lesson("11").cell("answer", name).source
    assert old in code
    return verdict(name, code.replace(old, new))


SHUFFLE, NEW_BATCH = "rng.shuffle(batches)", "else:\n                batches.append([index])"


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        (SHUFFLE, f"batches.pop(); {SHUFFLE}", "last-batch-dropped"),
        (SHUFFLE, f"del batches[0][0]; {SHUFFLE}", None),
        (
            NEW_BATCH,
            NEW_BATCH.replace("else", "elif self.lengths[index] <= self.max_tokens"),
            "long-sample-dropped",
        ),
    ],
)
def test_a_token_budget_that_loses_samples_earns_at_most_40_percent(old, new, name):
    result = solution_with("TokenBudgetSampler", old, new)
    assert is_in_band(result, "misses")
    assert result.mistake == name
    assert "is in no batch" in result.symptom


def test_to_raise_on_a_sample_over_the_budget_is_only_a_slip():
    new = f"assert max(self.lengths) <= self.max_tokens; {SHUFFLE}"
    result = solution_with("TokenBudgetSampler", SHUFFLE, new)
    assert is_in_band(result, "slip")
    assert "a sample is longer than `max_tokens`" in result.condition


def test_a_loop_that_never_passes_a_long_sample_is_not_taken_for_losing_it():
    class Loops(token_budget_sampler.Reference):
        def plan(self):
            while max(self.items) > self.limit:
                pass

    seen = token_budget_sampler.pass_if_any(Loops, [2, 7], 6)
    assert seen["pass"].types[0] == "TimeoutError"
    assert token_budget_sampler.keeps_long_samples(seen, [2, 7], 6) is None


@pytest.mark.parametrize(
    ("name", "limit", "mistake"),
    [
        ("BucketBatchSampler", "batch_size", "lengths-not-grouped"),
        ("TokenBudgetSampler", "max_tokens", "budget-not-applied"),
        ("AspectRatioSampler", "batch_size", "shapes-not-grouped"),
    ],
)
def test_random_batches_under_another_name_earn_at_most_15_percent(name, limit, mistake):
    code = (
        f"class {name}(RandomBatches):\n"
        f"    def __init__(self, items, {limit}, seed=0):\n"
        f"        super().__init__(len(items), {limit}, seed)\n"
    )
    result = verdict(name, code)
    assert is_in_band(result, "no-work")
    assert result.mistake == mistake


def test_buckets_that_are_too_wide_earn_more_than_none():
    result = solution_with("BucketBatchSampler", "self.lengths[i])", "self.lengths[i] > 12)")
    assert (result.mistake, result.band) == ("lengths-grouped-too-loosely", "misses")


@pytest.mark.parametrize(
    ("name", "old", "new", "condition"),
    [
        ("BucketBatchSampler", "0, len(order),", "0, len(order) - size + 1,", "divide evenly"),
        ("AspectRatioSampler", "width > height", "width > 2 * height", "both wide and tall"),
        ("TokenBudgetSampler", "len(batches[-1]) + 1", "len(batches[-1])", "fit in one batch"),
    ],
)
def test_a_sampler_gets_a_small_call_and_a_condition(name, old, new, condition):
    result = solution_with(name, old, new)
    assert len(eval(re.match(r"\w+ = (.*)", result.evidence.call)[1])) <= 3
    assert condition in result.condition
