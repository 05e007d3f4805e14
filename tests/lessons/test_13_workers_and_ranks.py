import multiprocessing
import os
import sys
import time

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, get_worker_info

from collatelab.authoring.answers import verdict_on
from collatelab.course import catalog
from collatelab.course.exercise import Exercise, call
from collatelab.learn.cards.text import exercise_text
from collatelab.runtime.processes import (
    RankError,
    is_shared,
    on_ranks,
    pickle_except,
    unpickle_with,
)
from collatelab.runtime.stand_ins import StandInWorker, stand_in_rank

forks = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")


def key(id):
    return catalog.find_lesson("13").exercise(id)


def mistake(id, name):
    return next(each.answer for each in key(id).mistakes if each.name == name)


def forked(dataset, workers=2, **options):
    return DataLoader(dataset, None, num_workers=workers, multiprocessing_context="fork", **options)


def two_epochs(dataset, loader):
    draws = []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        draws += [tuple(item.tolist()) for item in loader]
    return draws


@forks
def test_three_items_in_two_real_workers_are_three_and_not_six():
    assert sorted(forked(key("ShardedStream").reference([1, 2, 3]))) == [1, 2, 3]
    wrong = mistake("ShardedStream", "every-worker-reads-everything")
    assert sorted(forked(wrong([1, 2, 3]))) == [1, 1, 2, 2, 3, 3]


@forks
@pytest.mark.parametrize(
    ("name", "persistent", "different"),
    [
        (None, False, 4),
        (None, True, 4),
        ("own-generator-copied", False, 1),
        ("epoch-never-reaches-workers", False, 4),
        ("epoch-never-reaches-workers", True, 2),
    ],
)
def test_draws_of_two_items_in_two_real_workers_over_two_epochs(name, persistent, different):
    kind = mistake("NoisyDataset", name) if name else key("NoisyDataset").reference
    dataset = kind([torch.zeros(3), torch.zeros(3)])
    loader = forked(dataset, persistent_workers=persistent)
    assert len(set(two_epochs(dataset, loader))) == different


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("size", "world_size"), [(9, 2), (12, 3), (1, 4), (0, 2)])
def test_shares_have_the_sizes_of_distributed_sampler(size, world_size, drop_last):
    reference, ranks = key("rank_indices").reference, range(world_size)
    ours = [reference(size, rank, world_size, 0, drop_last) for rank in ranks]
    theirs = [
        list(DistributedSampler(range(size), world_size, r, True, 0, drop_last)) for r in ranks
    ]
    assert list(map(len, ours)) == list(map(len, theirs))
    assert len(set().union(*ours)) == len(set().union(*theirs))


def test_a_stand_in_copies_all_but_shared_memory_and_leaves_no_trace():
    dataset = [torch.tensor(0), torch.tensor(0).share_memory_(), multiprocessing.RawValue("i", 0)]
    worker = StandInWorker(dataset, 1, 3)
    dataset[0] += 1
    dataset[1] += 1
    dataset[2].value = 1
    state = torch.get_rng_state()
    with stand_in_rank(1, 2):
        with worker as copy:
            assert (copy[0], copy[1], copy[2].value) == (0, 1, 1)
            assert (get_worker_info().id, get_worker_info().num_workers) == (1, 3)
            assert not dist.is_initialized()
            torch.rand(1)
        assert (dist.get_rank(), dist.get_world_size()) == (1, 2)
    assert get_worker_info() is None
    assert not dist.is_initialized()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_function_that_mentions_torch_and_classes_can_be_sent():
    classes = 6
    notebook = {"__name__": "__main__", "torch": torch, "classes": classes}
    exec("def scores(): return torch.zeros(classes)", notebook)
    assert unpickle_with(*pickle_except(notebook["scores"], is_shared))().shape == (classes,)


def test_a_slow_last_group_waits_for_the_rest_and_scores_as_a_last_group_does():
    seen = []

    def toy(slow):
        exercise = Exercise("double", lambda n: 2 * n, 4, [], "", manners=())
        exercise.cases("basics", 2)(lambda _: [call(1), call(2)])
        exercise.cases("zero", 1)(lambda _: [call(0)])
        exercise.cases("costly", 1, last=True, slow=slow)(lambda _: [call(9)])
        return exercise

    def wrong_at_zero(n):
        seen.append(n)
        return 2 * n or 1

    result = verdict_on(toy(slow=True), wrong_at_zero, 0)
    assert 9 not in seen
    assert "costly: not run until the rest are right" in exercise_text(result)
    assert result.score == verdict_on(toy(slow=False), wrong_at_zero, 0).score == 2
    assert verdict_on(toy(slow=True), lambda n: 2 * n % 18, 0).score == 3


@pytest.mark.full
def test_a_worker_that_dies_gets_a_plain_message_and_no_name():
    home = os.getpid()

    class Dies(key("NoisyDataset").reference):
        def key(self, index):
            return super().key(index) if os.getpid() == home else os._exit(1)

    result = verdict_on(key("NoisyDataset"), Dies, 0)
    assert (result.mistake, result.score) == (None, 2.72)
    assert "A real worker process died" in exercise_text(result)


@pytest.mark.full
@pytest.mark.parametrize(
    ("function", "timeout", "message"),
    [
        (lambda: 1 / 0 if dist.get_rank() else dist.barrier(), 300, "Rank 1 raised ZeroDivision"),
        (lambda: os._exit(3) if dist.get_rank() else dist.barrier(), 300, "Rank 1 died"),
        (lambda: time.sleep(60), 1, "had not finished after 1 second"),
    ],
)
def test_a_rank_that_fails_is_named_and_none_is_left_running(function, timeout, message):
    before = set(multiprocessing.active_children())
    with pytest.raises(RankError, match=message):
        on_ranks(function, timeout=timeout)
    assert set(multiprocessing.active_children()) <= before
