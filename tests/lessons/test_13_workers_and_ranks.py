import multiprocessing
import os
import sys
import time

import numpy as np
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
from collatelab_key.lesson_13_workers_and_ranks import noisy_dataset
from support.wrong_answers import is_in_band, verdict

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
    assert "costly: not run until the rest are right" in exercise_text(result.under("fields"))
    assert result.score == verdict_on(toy(slow=False), wrong_at_zero, 0).score
    assert result.under("fields").score == 2
    assert verdict_on(toy(slow=True), lambda n: 2 * n % 18, 0).under("fields").score == 3


@pytest.mark.full
def test_a_worker_that_dies_gets_a_plain_message_and_no_name():
    home = os.getpid()

    class Dies(key("NoisyDataset").reference):
        def key(self, index):
            return super().key(index) if os.getpid() == home else os._exit(1)

    result = verdict_on(key("NoisyDataset"), Dies, 0)
    assert (result.mistake, result.band, result.under("fields").score) == (None, "slip", 2.72)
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


def solution_with(name, old, new):
    code = catalog.find_lesson("13").cell("answer", name).source
    assert old in code
    return verdict(name, code.replace(old, new))


@pytest.mark.parametrize("factor", [12, 31, 256, 997, 2000, 10_007, 65_536, 100_003, 2**17])
@pytest.mark.parametrize("by_seed", [False, True])
def test_noise_that_is_shifted_by_any_number_of_items_is_found(factor, by_seed):
    class Shifted(noisy_dataset.Reference):
        def key(self, index):
            near, other = (self.seed, int(self.epoch))[:: 1 if by_seed else -1]
            return other, factor * near + index

    seed, epoch, i, j = noisy_dataset.search_far_off(Shifted)["twins"]
    assert (seed, epoch, j - i) == (by_seed, not by_seed, factor)


def test_one_chance_collision_of_a_hash_is_forgiven():
    class Unlucky(noisy_dataset.Reference):
        def key(self, index):
            return (0, 0, 512) if super().key(index) == (0, 1, 7) else super().key(index)

    assert noisy_dataset.search_far_off(Unlucky)["twins"] is None


KEY = "[self.seed, int(self.epoch), index]"
SLIPS = [
    (
        "NoisyDataset",
        KEY,
        "[self.seed, 2000 * int(self.epoch) + index]",
        "far-off-items-share-noise",
    ),
    ("NoisyDataset", "rng.standard_normal(", "rng.random(", "rand-for-randn"),
    ("ShardedStream", "self.source = source", "self.source = iter(source)", "stream-read-once"),
    ("rank_indices", ".tolist()", "", "indices-not-a-list-of-ints"),
    ("ResumableSampler", "self.size - self.done", "self.size", "len-ignores-what-is-done"),
]


@pytest.mark.parametrize(("name", "old", "new", "mistake"), SLIPS, ids=[s[3] for s in SLIPS])
def test_a_slip_is_named_and_starts_no_process(name, old, new, mistake, monkeypatch):
    started = []
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", started.append)
    result = solution_with(name, old, new)
    assert list(result.mistakes) == [mistake]
    assert is_in_band(result, "slip")
    assert not any("real" in group.name and group.wrong for group in result.groups)
    assert not started


def test_wrong_indices_in_an_array_are_no_mere_slip():
    result = solution_with("rank_indices", "[rank::world_size].tolist()", "[::world_size]")
    assert result.band == "misses"
    assert set(result.mistakes) == {"ranks-do-not-agree", "indices-not-a-list-of-ints"}


def test_a_state_that_moves_with_its_sampler_fails():
    result = verdict_on(
        key("ResumableSampler"), mistake("ResumableSampler", "state-is-not-a-copy"), 0
    )
    assert result.symptom == "advance changes a state that was returned before."


@pytest.mark.parametrize(
    ("name", "old", "new", "call", "condition"),
    [
        (
            "rank_indices",
            "math.ceil(",
            "math.floor(",
            "rank_indices(1, rank, 3, 0)",
            "not a multiple",
        ),
        (
            "ShardedStream",
            "worker * self.world_size",
            "worker",
            "ShardedStream([0, 1])",
            "several ranks",
        ),
        ("ResumableSampler", "done += count", "done = count", "Sampler(8, 0)", "samples are done"),
    ],
)
def test_a_broken_property_gets_a_small_call_and_a_condition(name, old, new, call, condition):
    result = solution_with(name, old, new)
    assert call in result.evidence.call
    assert condition in result.condition


def test_numpy_integers_count_as_ints():
    def in_numpy(*args, **kwargs):
        return list(map(np.int64, key("rank_indices").reference(*args, **kwargs)))

    assert verdict_on(key("rank_indices"), in_numpy, 0).passed


def test_a_signal_too_short_to_judge_confirms_no_condition():
    result = solution_with("NoisyDataset", "self.scale * torch", "self.scale**2 * torch")
    assert result.mistake == "noise-too-wide"
    assert "dimension" not in (result.condition or "")


def test_too_few_repeats_are_not_put_down_to_one_size():
    code = """
def rank_indices(size, rank, world_size, seed, drop_last=False):
    order = np.random.default_rng(seed).permutation(size).tolist()
    total = world_size * (size // world_size if drop_last else math.ceil(size / world_size))
    return (order + order)[rank:total:world_size]
"""
    text = exercise_text(verdict("rank_indices", code))
    assert "more than twice as many ranks as samples" in text


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do have this transport")
def test_a_right_stream_passes_where_gloo_does_not_work(monkeypatch):
    monkeypatch.setenv("GLOO_DEVICE_TRANSPORT", "UV")  # the same error as torch 2.8 on Windows
    with pytest.raises(RankError, match="unsupported gloo device"):
        on_ranks(dist.get_rank, world_size=1)
    assert verdict_on(key("ShardedStream"), key("ShardedStream").reference, 0).passed
