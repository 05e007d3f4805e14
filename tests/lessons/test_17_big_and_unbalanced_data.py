"""Lesson 17's contracts against the libraries, and its verdicts on typical answers."""

import itertools

import pytest

from collatelab.course import catalog
from support.wrong_answers import is_in_band, verdict

IN_BLOCKS = """
def shuffle_buffer(stream, size, seed):
    rng, items = random.Random(seed), iter(stream)
    while block := list(itertools.islice(items, size)):
        yield from rng.sample(block, len(block))
"""
SHUFFLED_EACH_TIME = """
def shuffle_buffer(stream, size, seed):
    rng, buffer = np.random.default_rng(seed), []
    for item in stream:
        buffer.append(item)
        rng.shuffle(buffer)
        if len(buffer) > size:
            yield buffer.pop()
    {end}
"""
WINDOWS = """
class TokenWindows(Dataset):
    def __init__(self, path, length):
        self.path, self.length, self.tokens = path, length, None
    def opened(self):
        if self.tokens is None:
            self.tokens = {opened}
        return self.tokens
    def __getstate__(self):
        return {state}
    def __len__(self):
        return (len(self.opened()) - 1) // self.length
    def __getitem__(self, i):
        start = range(len(self))[i] * self.length
        window = torch.tensor(self.opened()[start : start + self.length + 1].tolist())
        return window[:-1], window[1:]
"""
MAP, WITHOUT_IT = "np.memmap(self.path, np.uint16, 'r')", "vars(self) | dict(tokens=None)"
SPLIT = """
def split_by_group(groups, held_out, seed):
    names = {names}
    random.Random(seed).shuffle(names)
    return [[i for i, g in enumerate(groups) if g in side]
            for side in (names[held_out:], names[:held_out])]
"""
RIGHT = {
    "shuffle_buffer": SHUFFLED_EACH_TIME.format(end="yield from buffer"),
    "TokenWindows": WINDOWS.format(opened=MAP, state=WITHOUT_IT),
    "split_by_group": SPLIT.format(names="sorted(set(groups))"),
}
WRONG = {
    "chances-unequal": ("shuffle_buffer", IN_BLOCKS, "slip"),
    "buffer-never-emptied": ("shuffle_buffer", SHUFFLED_EACH_TIME.format(end=""), "misses"),
    "memory-map-pickled": ("TokenWindows", WINDOWS.format(opened=MAP, state="vars(self)"), "slip"),
    "file-loaded": (
        "TokenWindows",
        WINDOWS.format(opened=f"torch.tensor({MAP})", state="vars(self)"),
        "misses",
    ),
    "groups-in-the-order-met": ("split_by_group", SPLIT.format(names="list(set(groups))"), "slip"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_answers_that_the_bugs_are_made_in_are_right(name):
    assert verdict(name, RIGHT[name]).passed


@pytest.mark.parametrize("mistake", WRONG)
def test_a_wrong_answer_is_named_and_keeps_some_credit(mistake):
    name, code, band = WRONG[mistake]
    result = verdict(name, code)
    assert result.mistake == mistake
    assert result.score > 0 and is_in_band(result, band)


def test_shards_are_dealt_as_webdataset_deals_them(monkeypatch):
    wds = pytest.importorskip("webdataset")
    ours = catalog.find_lesson("17").exercise("shards_for_reader").reference
    shards = list("abcdefghijklm")
    for world_size, workers in itertools.product(range(1, 4), range(1, 5)):
        for rank, worker in itertools.product(range(world_size), range(workers)):
            place = (rank, world_size, worker, workers)
            for name, value in zip(("RANK", "WORLD_SIZE", "WORKER", "NUM_WORKERS"), place):
                monkeypatch.setenv(name, str(value))
            assert ours(shards, *place) == list(wds.split_by_worker(wds.split_by_node(shards)))
