"""Lesson 02's references against torch's own loader."""

import itertools

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, TensorDataset

from collatelab.authoring.answers import verdict_on
from collatelab.course import catalog


def exercise(name):
    return catalog.find_lesson("02_loader").exercise(name)


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_steps_agree_with_torch(drop_last):
    for count, size in itertools.product(range(8), range(1, 5)):
        indices = list(range(count))[::-1]
        groups = exercise("batch_indices").reference(indices, size, drop_last)
        assert groups == list(BatchSampler(indices, size, drop_last))

        dataset = TensorDataset(torch.arange(count * 3.0).reshape(count, 3), torch.arange(count))
        stack = exercise("stack_pairs").reference
        ours = exercise("MiniLoader").reference(dataset, size, False, drop_last, stack)
        theirs = DataLoader(dataset, size, drop_last=drop_last)
        assert len(ours) == len(theirs)
        torch.testing.assert_close(list(ours), list(theirs), rtol=0, atol=0)


def test_there_is_no_phantom_batch():
    assert len(exercise("MiniLoader").reference([1, 2], batch_size=2)) == 1


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("batch_indices", lambda i, n, drop_last=False: list(BatchSampler(i, n, drop_last))),
        ("stack_pairs", torch.utils.data.default_collate),
        ("MiniLoader", DataLoader),
    ],
)
def test_torchs_own_is_no_answer(name, answer):
    result = verdict_on(exercise(name), answer, 0)
    assert (result.mistake, result.score) == ("forbidden-call", 0)


def test_an_unshuffled_order_earns_nothing():
    assert verdict_on(exercise("shuffled_indices"), lambda n, seed: list(range(n)), 0).score == 0
