"""Lesson 02's references against torch's own loader."""

import itertools

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, TensorDataset

from collatelab.authoring.answers import verdict_on
from collatelab.course import catalog
from support.wrong_answers import is_in_band, verdict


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


GROUPING = """
def batch_indices(indices, batch_size, drop_last=False):
    left = len(indices) % batch_size
    {}
    return batches
"""
TAKES_ALL = """starts = range(0, len(indices) - left, batch_size)
    batches = [indices[start : start + batch_size] for start in starts]
    if not drop_last:
        batches.append(indices[-left:])"""
TAKES_NONE = """kept = indices[:-left] if drop_last else indices
    batches = [kept[start : start + batch_size] for start in range(0, len(kept), batch_size)]"""
LOADER = """
class MiniLoader:
    def __init__(self, dataset, batch_size=1, shuffle=False, drop_last=False,
                 collate_fn=list, seed=0):
        self.dataset, self.size, self.drop_last = dataset, batch_size, drop_last
        self.shuffle, self.collate_fn, self.seed = shuffle, collate_fn, seed

    def __len__(self):
        return (math.floor if self.drop_last else math.ceil)(len(self.dataset) / self.size)

    def __iter__(self):
        self.seed += 1
        count = len(self.dataset)
        order = shuffled_indices(count, self.seed) if self.shuffle else list(range(count))
        for group in batch_indices(order, self.size, self.drop_last):
            yield self.collate_fn([self.dataset[i] for i in group])
"""


@pytest.mark.parametrize("name", ["batch_indices", "MiniLoader"])
@pytest.mark.parametrize(
    ("body", "mistake"),
    [(TAKES_ALL, "minus-zero-slice-takes-all"), (TAKES_NONE, "minus-zero-slice-takes-none")],
    ids=["[-0:]", "[:-0]"],
)
def test_a_slice_at_minus_zero_is_named(name, body, mistake):
    result = verdict(name, GROUPING.format(body) + LOADER * (name == "MiniLoader"))
    assert list(result.mistakes) == [mistake]
    assert is_in_band(result, "slip")
