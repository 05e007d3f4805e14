# %% [markdown]
# # 17 · Big and unbalanced data
#
# Until now, our datasets fitted in memory, their classes were of equal size, and any split was a
# fair one. Real datasets often have none of these properties. By the end you can:
#
# - read tar shards as a stream, shuffle that stream, and share it among workers and ranks;
# - cut training windows from a file of tokens without loading the file;
# - sample rare classes more often, and measure what that gains and what it costs;
# - split a dataset so that the validation score can be trusted.
#
# **Time:** about 110 minutes, in two sittings: big data (70), then unbalanced data and splits (40).
# **You need:** samplers ([lesson 11](11_samplers.ipynb)), and workers and ranks
# ([lesson 13](13_workers_and_ranks.ipynb)).
#
# Run each cell in turn with Shift+Enter. After a restart of the kernel, choose Run > Run All Above
# Selected Cell. Cells that need one of your answers wait for it.
#
# A cell that starts with `%%requires` uses a library, and is skipped if you do not have it.
# `python run.py start` installs them all. Elsewhere, run `%pip install webdataset torchdata`.
# Your answers need only torch and NumPy, and must not import these libraries.

# %% setup=true
import io
import itertools
import os
import pickle
import random
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, Subset
from torch.utils.data import WeightedRandomSampler, get_worker_info, random_split

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution
from collatelab.processes import notebook_context

# %% [markdown]
# ## A dataset that can only be read in order
#
# A million small files are slow to open, especially over a network. So large datasets are stored as
# **shards**: files that each hold many samples, and are read from start to end. A common format is
# the tar archive, in which files with the same name before the dot form one sample.
#
# We make a small dataset of this kind from our dictionary definitions, the **glosses**. We write
# them one class after another, as data often arrives.

# %%
glosses = data.glosses()
samples = list(zip(glosses.texts, glosses.labels))
validation = samples[-2000:]
by_class = [[sample for sample in samples[:-2000] if sample[1] == label] for label in range(6)]
collected = [sample for of_one_class in by_class for sample in of_one_class[:400]]

scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
shard_paths = [Path(scratch.name, f"glosses-{number:02}.tar") for number in range(24)]
for number, shard_path in enumerate(shard_paths):
    with tarfile.open(shard_path, "w") as archive:
        for index in range(100 * number, 100 * (number + 1)):
            for extension, value in zip(("txt", "cls"), collected[index]):
                content = str(value).encode()
                member = tarfile.TarInfo(f"{index:06}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

with tarfile.open(shard_paths[0]) as archive:
    print(len(shard_paths), "shards. The first starts with", archive.getnames()[:4])

# %% [markdown]
# Reading them is a job for an `IterableDataset`. We would like its samples shuffled, as always.

# %%
def read_shard(path):
    with tarfile.open(path, "r|") as archive:  # "r|" reads forwards only, as from a network
        contents = (archive.extractfile(member).read().decode() for member in archive)
        for text in contents:
            yield text, int(next(contents))


class Shards(IterableDataset):
    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        for path in self.paths:
            yield from read_shard(path)


print(next(read_shard(shard_paths[0])))
with fails():
    DataLoader(Shards(shard_paths), batch_size=32, shuffle=True)

# %% [markdown]
# A loader shuffles indices, and a stream has none. Does the order matter? We train a small
# classifier for one epoch: once on the stream as it is, and once on the same samples shuffled in
# memory. The model adds up one score for each word and class.

# %%
def bag_collate(batch):
    texts = [glosses.encode(text) for text, _ in batch]
    starts = torch.tensor([0, *itertools.accumulate(map(len, texts[:-1]))])
    return torch.tensor([token for text in texts for token in text]), starts, torch.tensor([label for _, label in batch])


validation_tokens, validation_starts, validation_labels = bag_collate(validation)


def train_and_validate(dataset, **options):
    """Train for one pass. Return a bool for each validation sample: is the model right?"""
    model = nn.EmbeddingBag.from_pretrained(torch.zeros(len(glosses.vocabulary), 6), freeze=False, mode="sum")
    for tokens, starts, labels in DataLoader(dataset, batch_size=32, collate_fn=bag_collate, **options):
        model.zero_grad()
        F.cross_entropy(model(tokens, starts), labels).backward()
        with torch.no_grad():
            model.weight -= model.weight.grad
    return model(validation_tokens, validation_starts).argmax(1) == validation_labels


torch.manual_seed(0)
print(f"accuracy, in the stream's order: {train_and_validate(Shards(shard_paths)).float().mean():.0%}")
print(f"accuracy, shuffled in memory:    {train_and_validate(collected, shuffle=True).float().mean():.0%}")

# %% [markdown]
# It matters a lot. Nearly every batch holds one class, so the model favours the class that it saw
# last. But a real dataset of this kind is too large to shuffle in memory.
#
# A **shuffle buffer** shuffles with a fixed amount of memory. Fill a list with the first few items.
# Then yield one of them, chosen at random, and put the stream's next item in its place. Here is one
# possible run for the stream 0 to 5, with a buffer of 3.
#
# | The buffer holds | Yield | Read |
# |---|---|---|
# | 0, **1**, 2 | 1 | 3 |
# | 0, 3, **2** | 2 | 4 |
# | 0, **3**, 4 | 3 | 5 |
# | 0, 5, 4 | 5, 0, 4 | the stream has ended |
#
# You will read the stream in two steps, and there is a trap in that. Run the next cell to see the
# question, put your guess in place of the `...`, and run it again.

# %%
predict("read-in-two-steps", [0, 1, 2, 3])

# %% [markdown]
# ### Exercise 1: `shuffle_buffer` (3 points, about 15 minutes)
#
# Write `shuffle_buffer(stream, size, seed)`, a generator that shuffles a stream while it holds only
# a few of its items.
#
# For example, `shuffle_buffer(range(6), 3, seed=0)` might yield 1, 2, 3, 5, 0, 4. It could not
# start with 5, which has not been read by then.
#
# - **Takes** any iterable `stream`, the buffer's `size`, which is at least 1, and an `int` `seed`,
#   which is 0 or more. The stream may have no length, and may be readable only once.
# - **Yields** each item exactly once, in a shuffled order. First it fills a buffer with `size` items.
#   Then it yields one of the buffer's items, each with the same chance, and the stream's next item
#   takes its place. When the stream ends, it yields the rest of the buffer in a random order.
# - It never holds more than `size + 1` items that it has read and not yet yielded.
# - The same seed gives the same order, and another seed gives another shuffle. Use a random generator of
#   your own, such as `random.Random(seed)`, and leave the global generators as they were.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The stream may be a list, which is left unchanged. It may be shorter than the buffer, or empty.
# - An item may be anything, `None` and 0 included, and items may be equal.
#
# </details>

# %% answer="shuffle_buffer"
def shuffle_buffer(stream: Iterable, size: int, seed: int) -> Iterator:
    """Yield the stream's items in a shuffled order, through a buffer of `size` items."""
    ### BEGIN SOLUTION
    rng, items = random.Random(seed), iter(stream)
    buffer = list(itertools.islice(items, size))
    for item in items:
        place = rng.randrange(size)
        yield buffer[place]
        buffer[place] = item
    rng.shuffle(buffer)
    yield from buffer
    ### END SOLUTION


# %% example="shuffle_buffer"
expect(sorted(shuffle_buffer(range(6), 3, seed=0)), [0, 1, 2, 3, 4, 5])
expect(list(shuffle_buffer(range(50), 10, seed=0)) == list(range(50)), False)

# %% [markdown]
# ## The payoff: how well does a buffer mix?
#
# An item can leave the buffer late, but never more than about `size` places early. So a buffer mixes
# only neighbours. The second tool is to **shuffle the list of shards**, which costs nothing. Each
# strip below is one epoch, with a colour for each sample's class. Beside it is the accuracy of a
# model that was trained in that order.

# %%
# %%needs shuffle_buffer
in_order = list(Shards(shard_paths))
shards_shuffled = list(Shards(random.Random(0).sample(shard_paths, len(shard_paths))))
orders = {
    "as stored": in_order,
    "buffer of 50": list(shuffle_buffer(in_order, 50, 0)),
    "buffer of 500": list(shuffle_buffer(in_order, 500, 0)),
    "shards shuffled": shards_shuffled,
    "shards shuffled, buffer of 50": list(shuffle_buffer(shards_shuffled, 50, 0)),
    "shards shuffled, buffer of 500": list(shuffle_buffer(shards_shuffled, 500, 0)),
    "all shuffled in memory": random.Random(0).sample(in_order, len(in_order)),
}

figure, (strips, bars) = plt.subplots(1, 2, figsize=(9, 3.2), width_ratios=(3, 1), sharey=True, layout="constrained")
strips.imshow([[label for _, label in order] for order in orders.values()], cmap="viridis", aspect="auto", interpolation="nearest")
strips.hlines(np.arange(len(orders) - 1) + 0.5, 0, len(in_order) - 1, color="white", linewidth=4)
strips.set(yticks=range(len(orders)), yticklabels=list(orders), xlabel="position in the epoch")
accuracies = [100 * train_and_validate(order).float().mean().item() for order in orders.values()]
bars.bar_label(bars.barh(range(len(orders)), accuracies), fmt="%.0f%%", padding=3)
bars.set(xlim=(0, 100), xlabel="accuracy (%)")
show(figure, alt="Seven orders of one epoch, coloured by class, with the accuracy of each. Shuffled shards with a large buffer come closest to a full shuffle.")

# %% [markdown]
# A buffer that is smaller than a shard changes little. Use both tools, with a buffer that holds
# several shards. If you write the shards yourself, also shuffle the samples once before you write.
#
# ## Each reader opens only its own shards
#
# A **reader** is one worker of one rank. In lesson 13, every reader went through the whole stream,
# and kept its own part. With 32 readers, the dataset is then read 32 times in each epoch. With
# shards we can share out the files, and each is read once.
#
# We deal them like cards, in two steps. Here are ten shards, for two ranks with two workers each.
#
# | | The rank's shards | Worker 0 | Worker 1 |
# |---|---|---|---|
# | **Rank 0** | 0, 2, 4, 6, 8 | 0, 4, 8 | 2, 6 |
# | **Rank 1** | 1, 3, 5, 7, 9 | 1, 5, 9 | 3, 7 |
#
# The ranks come first, so that their shares are as equal as they can be. That matters because ranks
# wait for each other at every step.
#
# ### Exercise 2: `shards_for_reader` (2 points, about 8 minutes)
#
# Write `shards_for_reader(shards, rank, world_size, worker=0, num_workers=0)`, which chooses the
# shards that one worker of one rank will read.
#
# For example, of the shards `["a", "b", "c", "d", "e", "f"]` and two ranks, rank 1 has
# `["b", "d", "f"]`. If it has two workers, its worker 0 gets `["b", "f"]`.
#
# - **Takes** a list of shards, a `rank` from 0 to `world_size - 1`, and a `worker` from 0 to
#   `num_workers - 1`. As in a `DataLoader`, `num_workers=0` means that the rank reads its shards
#   itself, as one reader, and `worker` is then 0.
# - **Returns** a list. The rank has every `world_size`-th shard, from position `rank`. Of those, the
#   worker gets every `num_workers`-th, from position `worker`. The shards keep their given order.
# - **Raises** `ValueError`, for every reader, if there are fewer shards than readers over all the ranks.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The list need not be sorted, and a shard may be in it twice.
# - No side effects: do not mutate the list, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="shards_for_reader"
def shards_for_reader(shards: list, rank: int, world_size: int, worker: int = 0, num_workers: int = 0) -> list:
    """Return the shards of one reader: dealt to the ranks first, and then to the rank's workers."""
    ### BEGIN SOLUTION
    workers = max(num_workers, 1)
    if len(shards) < world_size * workers:
        raise ValueError("There are fewer shards than readers.")
    return shards[rank::world_size][worker::workers]
    ### END SOLUTION


# %% example="shards_for_reader"
expect(shards_for_reader(["a", "b", "c", "d", "e", "f"], 1, 2), ["b", "d", "f"])
expect(shards_for_reader(["a", "b", "c", "d", "e", "f"], 1, 2, worker=0, num_workers=2), ["b", "f"])

# %% [markdown]
# Your two functions make a complete pipeline. All readers shuffle the shards with the **same** seed,
# or their shares would overlap. Each then uses a seed of its own for its buffer. We run the two
# ranks one after the other, each with two real workers, and count what arrives.

# %%
# %%needs shuffle_buffer shards_for_reader
class ShuffledShards(IterableDataset):
    def __init__(self, paths, rank, world_size, epoch):
        self.paths, self.rank, self.world_size, self.epoch = paths, rank, world_size, epoch

    def __iter__(self):
        info = get_worker_info()
        worker, num_workers = (info.id, info.num_workers) if info else (0, 0)
        paths = random.Random(self.epoch).sample(self.paths, len(self.paths))
        own = shards_for_reader(paths, self.rank, self.world_size, worker, num_workers)
        return iter(shuffle_buffer(Shards(own), 300, seed=abs(hash((self.epoch, self.rank, worker)))))


seen = Counter()
for rank in range(2):
    loader = DataLoader(ShuffledShards(shard_paths, rank, 2, epoch=0), batch_size=50, collate_fn=list,
                        num_workers=2, multiprocessing_context=notebook_context())
    batches = list(loader)
    seen.update(itertools.chain(*batches))
    print(f"rank {rank}: {len(batches)} batches")
print("every sample exactly once:", seen == Counter(collected))
print("shards of each rank, with five ranks:", [len(shards_for_reader(shard_paths, rank, 5)) for rank in range(5)])

# %% [markdown]
# Look at the last line. When the shards do not divide evenly, one rank finishes early. In
# synchronised training, the others wait for it until they time out. So write shards of one size, and
# make their number a multiple of the number of readers, or give every rank the same fixed number of steps.
#
# The WebDataset library reads this format. Does it give each reader the same samples as you do? It
# can read the rank and the worker from environment variables, so we need no processes to find out.

# %%
# %%requires webdataset
# %%needs shards_for_reader
from unittest.mock import patch

import webdataset as wds

urls = [f"file:{path.as_posix()}" for path in shard_paths[:10]]
theirs = wds.WebDataset(urls, shardshuffle=False, nodesplitter=wds.split_by_node).decode().to_tuple("txt", "cls")
for rank, worker in itertools.product(range(2), range(2)):
    yours = list(Shards(shards_for_reader(shard_paths[:10], rank, 2, worker, 2)))
    with patch.dict(os.environ, RANK=str(rank), WORLD_SIZE="2", WORKER=str(worker), NUM_WORKERS="2"):
        print(f"rank {rank}, worker {worker}: {len(yours)} samples, the same as WebDataset's: {list(theirs) == yours}")

# %% [markdown]
# ## One long file of tokens
#
# Text for a language model has a simpler format. All the documents are tokenized once, joined with
# an EOS (end-of-sequence) token after each, and written as one array. `uint16` takes two bytes for
# each token, and holds ids up to 65,535.
#
# `np.memmap` opens such a file as a **memory map**. It acts like an array, but the operating system
# reads only the parts that you touch, and all processes share them. So we have indices again, and
# `shuffle=True` works. There is one trap. Under spawn, a dataset is pickled and sent to each worker.

# %%
token_file = Path(scratch.name, "tokens.bin")
np.array([token for text in glosses.tokens for token in (*text, 2)], dtype=np.uint16).tofile(token_file)

mapped = np.memmap(token_file, dtype=np.uint16, mode="r")
print(f"{len(mapped):,} tokens, from the middle:", glosses.decode(mapped[50_000:50_012]))
print(f"the file:          {token_file.stat().st_size:9,} bytes")
print(f"the map, pickled:  {len(pickle.dumps(mapped)):9,} bytes")
print(f"the path, pickled: {len(pickle.dumps(token_file)):9,} bytes")

# %% [markdown]
# Pickling a memory map copies the whole file. So the dataset should keep the path, and open the map
# when it needs it. Opening is cheap, because it reads nothing.
#
# A sample is a **window** of the tokens. The model reads `x`, and must predict the next token at
# each position, so the target `y` is the same window moved on by one. No padding is needed. Here
# are the windows of length 3 in a file of nine tokens.
#
# | The file | 10 | 11 | 12 | 13 | 14 | 15 | 16 | 17 | 18 |
# |---|---|---|---|---|---|---|---|---|---|
# | window 0 | `x` | `x` `y` | `x` `y` | `y` | | | | | |
# | window 1 | | | | `x` | `x` `y` | `x` `y` | `y` | | |
#
# There is no window 2, because its last target would be past the end of the file. (A Hugging Face
# model moves the labels itself, as in lesson 12. You would give it `x` as its labels too.)
#
# ### Exercise 3: `TokenWindows` (3 points, about 15 minutes)
#
# Write `TokenWindows(path, length)`, a map-style dataset of the windows in a file of tokens.
#
# For example, if the file holds the tokens 10 to 18 and `length` is 3, there are two windows, and
# `ds[1]` is `([13, 14, 15], [14, 15, 16])`.
#
# - **Takes** the `Path` of a file of one or more `uint16` tokens, as NumPy's `tofile` writes them,
#   and a `length` of at least 1.
# - `ds[i]` is `(x, y)`, two `int64` tensors `[length]`. `x` holds the tokens from position
#   `i * length`, and `y` those from position `i * length + 1`.
# - `len(ds)` is the number of windows whose `x` and `y` both lie wholly in the file.
# - It does not load the file. For a file of 4 MB, making the dataset and reading a short window
#   must allocate less than 1 MB. A memory map does not count.
# - It can be pickled, also after a window has been read, and the pickle does not hold the tokens.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A negative `i` counts from the end, as in a list. An `i` past either end raises `IndexError`.
# - The file may be too short for any window. A token may be as large as 65,535.
# - `x` and `y` may share memory with each other, as two slices of one tensor do.
#
# </details>

# %% answer="TokenWindows"
class TokenWindows(Dataset):
    """Windows (x, y) over a file of uint16 tokens, which stays on the disk."""

    def __init__(self, path: Path, length: int):
        ### BEGIN SOLUTION
        self.path, self.length = path, length
        self.count = (path.stat().st_size // 2 - 1) // length
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return self.count
        ### END SOLUTION

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        ### BEGIN SOLUTION
        start = range(self.count)[index] * self.length
        tokens = np.memmap(self.path, dtype=np.uint16, mode="r")
        window = tokens[start : start + self.length + 1]
        return torch.from_numpy(window[:-1].astype(np.int64)), torch.from_numpy(window[1:].astype(np.int64))
        ### END SOLUTION


# %% example="TokenWindows"
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as example_folder:
    example_file = Path(example_folder, "tokens.bin")
    np.arange(10, 19, dtype=np.uint16).tofile(example_file)
    expect(len(TokenWindows(example_file, 3)), 2)
    expect(TokenWindows(example_file, 3)[1], (torch.tensor([13, 14, 15]), torch.tensor([14, 15, 16])))

# %% [markdown]
# All windows have one length, so the default collate function can stack them.

# %%
# %%needs TokenWindows
torch.manual_seed(0)
windows = TokenWindows(token_file, 10)
inputs, targets = next(iter(DataLoader(windows, batch_size=3, shuffle=True)))
print(f"{len(windows):,} windows, in a dataset that pickles to {len(pickle.dumps(windows)):,} bytes")
show({"x": inputs, "y": targets}, vocabulary=glosses.vocabulary)

# %% [markdown]
# An epoch over a big dataset can take days, so a run must be able to resume in the middle of one.
# In lesson 13 you wrote a sampler that skips the samples that are done. `StatefulDataLoader`, from
# the `torchdata` library, is a `DataLoader` that counts them for you. We stop one after three
# batches, and resume in both ways.

# %%
# %%requires torchdata
from torchdata.stateful_dataloader import StatefulDataLoader

torch.set_vital = lambda *_: None  # torchdata 0.11 calls this logging function, which torch has retired
order = random.Random(0).sample(range(12), 12)
stopped = StatefulDataLoader(range(12), batch_size=2, sampler=order, collate_fn=list)
print("before the stop:   ", list(itertools.islice(stopped, 3)))

resumed = StatefulDataLoader(range(12), batch_size=2, sampler=order, collate_fn=list)
resumed.load_state_dict(stopped.state_dict())
print("from its state:    ", list(resumed))
print("skipping 6 by hand:", list(DataLoader(range(12), batch_size=2, sampler=order[6:], collate_fn=list)))

# %% [markdown]
# **This is a good place to stop.** When you come back, choose Run > Run All Above Selected Cell.
#
# ## Rare classes
#
# In real data, a few classes are common and many are rare. We make such a training set from the
# glosses, and train the same classifier. A class's **recall** is the share of its validation
# samples that the model gets right.

# %%
class_sizes = [1500, 800, 400, 150, 60, 30]
unbalanced = [sample for of_one_class, size in zip(by_class, class_sizes) for sample in of_one_class[:size]]
unbalanced_labels = [label for _, label in unbalanced]


def recalls(is_right):
    return [is_right[validation_labels == label].float().mean().item() for label in range(6)]


torch.manual_seed(0)
plain_is_right = train_and_validate(unbalanced, shuffle=True)
for name, size, recall in zip(glosses.classes, class_sizes, recalls(plain_is_right)):
    print(f"{name:9} {size:5} training samples, recall {recall:4.0%}")
print(f"accuracy on data with the same imbalance: {np.average(recalls(plain_is_right), weights=class_sizes):.0%}")

# %% [markdown]
# The accuracy looks good, and yet the model seldom finds the rarest classes. One remedy is to
# show it those more often. `WeightedRandomSampler(weights, num_samples)` draws indices at random,
# **with replacement**: an index can be drawn many times. What should the weights be?

# %%
predict("one-weight-for-each-class", [0, 1])

# %% [markdown]
# So each *sample* needs a weight. If that is 1 divided by the size of its class, every class has the
# same total. A `power` between 0 and 1 gives something between the real shares and equal ones.
#
# ### Exercise 4: `balanced_weights` (2 points, about 8 minutes)
#
# Write `balanced_weights(labels, power=1.0)`, which gives each sample its chance of being drawn.
#
# For example, the labels `[0, 0, 1, 0]` give `[1/6, 1/6, 1/2, 1/6]`, so each class has one half.
#
# - **Takes** a list of one or more `int` labels, each from 0 to 999, and a `power` from 0 to 1.
# - **Returns** a `float64` tensor with one weight for each sample, in the samples' order. A sample's
#   weight is in proportion to `1 / count ** power`, where `count` is the number of samples with its
#   label. The weights add up to 1. Each must be right to within `1e-6`.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Some classes may have no samples, as in `[7, 2, 7]`. There may be only one class.
# - No side effects: do not mutate the list, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="balanced_weights"
def balanced_weights(labels: list[int], power: float = 1.0) -> Tensor:
    """Return float64 [N]: each sample's chance, in proportion to 1 / (its class's size) ** power."""
    ### BEGIN SOLUTION
    counts = Counter(labels)
    weights = torch.tensor([1 / counts[label] ** power for label in labels], dtype=torch.float64)
    return weights / weights.sum()
    ### END SOLUTION


# %% example="balanced_weights"
expect(balanced_weights([0, 0, 1, 0]), torch.tensor([1 / 6, 1 / 6, 1 / 2, 1 / 6], dtype=torch.float64), tolerance=1e-6)

# %% [markdown]
# We train three times, for the same number of steps. A sampler takes the place of `shuffle=True`.

# %%
# %%needs balanced_weights
figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
for place, power in enumerate((0.0, 0.5, 1.0)):
    torch.manual_seed(0)
    drawn = list(WeightedRandomSampler(balanced_weights(unbalanced_labels, power), num_samples=len(unbalanced)))
    found = recalls(train_and_validate(unbalanced, sampler=drawn))
    axes.bar(np.arange(6) + 0.27 * (place - 1), [100 * recall for recall in found], 0.27, label=f"power {power}")
    print(f"power {power}: mean recall {np.mean(found):.0%}, accuracy with the same imbalance {np.average(found, weights=class_sizes):.0%},",
          f"{len(set(drawn)):,} different samples, one of them drawn {max(Counter(drawn).values())} times")
axes.set(xticks=range(6), xticklabels=[f"{name}\n{size}" for name, size in zip(glosses.classes, class_sizes)],
         xlabel="class, and its number of training samples", ylabel="recall (%)", ylim=(0, 100))
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
show(figure, alt="Recall of six classes for three powers. A higher power raises the recall of the rare classes, and lowers that of the commonest.")

# %% [markdown]
# The rare classes gain, and the commonest loses. The sampler adds no new data: it repeats the rare
# samples, and leaves out many of the common ones in each epoch. Use it for training only. A
# validation set should be read once, as it is.
#
# ## A validation score that is too good
#
# Samples often come in **groups**: the slices of one scan, the frames of one video, the recordings
# of one speaker. We cut 20 small tiles from each of our photographs, and label each *photograph*
# "heads" or "tails" at random. There is nothing to learn here, so an honest score is about 50%.
#
# We save the tiles in one folder for each class. That is the layout that torchvision's `ImageFolder`
# reads. It numbers the classes in the order of their names.

# %%
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

torch.manual_seed(0)
for photo, side in zip(data.photos(rgb=True), random.Random(0).sample(["heads", "tails"] * 6, 12)):
    class_folder = Path(scratch.name, "tiles", side)
    class_folder.mkdir(parents=True, exist_ok=True)
    for number in range(20):
        tile = v2.functional.resize(v2.RandomCrop(min(photo["image"].shape[1:]) // 2)(photo["image"]), [32, 32])
        v2.functional.to_pil_image(tile).save(class_folder / f"{Path(photo['name']).stem}-{number}.png")

tiles = ImageFolder(Path(scratch.name, "tiles"), transform=v2.PILToTensor())
photo_of_tile = [Path(path).stem.rpartition("-")[0] for path, _ in tiles.samples]
print(len(tiles), "tiles,", tiles.class_to_idx)
show([tiles[index][0] for index in (0, 1, 2, 3, 120, 121, 122, 123)])

# %% [markdown]
# Our model gives a tile the label of the training tile whose colours are most like its own. We
# split the tiles with torch's `random_split`, and take the mean score of 30 splits.

# %%
pixels, tile_labels = next(iter(DataLoader(tiles, batch_size=len(tiles))))
colours = torch.cat(torch.std_mean(pixels.float(), dim=(2, 3)), dim=1)


def tile_accuracy(train, held_out):
    train, held_out = list(train), list(held_out)
    nearest = torch.cdist(colours[held_out], colours[train]).argmin(1)
    return (tile_labels[train][nearest] == tile_labels[held_out]).float().mean().item()


random_scores = []
for seed in range(30):
    train_part, validation_part = random_split(tiles, [0.75, 0.25], torch.Generator().manual_seed(seed))
    random_scores.append(tile_accuracy(train_part.indices, validation_part.indices))
print(f"accuracy on labels that mean nothing: {np.mean(random_scores):.0%}")

# %% [markdown]
# The model has learnt nothing about heads and tails. It recognises the photograph, because other tiles of it
# are in the training set. This is **leakage**: the validation set is not really new. The remedy is
# to keep each group on one side of the split.
#
# To choose groups, you will need a list of them. `list(set(groups))` has a trap.

# %%
predict("order-of-a-set", False)

# %% [markdown]
# ### Exercise 5: `split_by_group` (3 points, about 12 minutes)
#
# Write `split_by_group(groups, held_out, seed)`, which splits a dataset so that no group is in both
# the training set and the validation set.
#
# For example, `split_by_group(["a", "b", "a", "c"], 1, seed=0)` might hold out `"a"`, and give
# `([1, 3], [0, 2])`.
#
# - **Takes** `groups`, a list that names the group of each sample: all `str`, or all `int`.
#   `held_out` is the number of *groups* for validation, and `seed` is an `int`, 0 or more.
# - **Returns** `(train, validation)`, two lists of `int` indices, each in any order. Every index is
#   in exactly one of them, and no group is in both. `validation` holds `held_out` groups.
# - Those groups are chosen at random. The choice depends only on the seed, on `held_out` and on which
#   groups there are, and not on the order of the samples. Another seed makes a new random choice.
# - Use a random generator of your own, and leave the global generators as they were.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `held_out` may be anything from 0 to the number of groups. There is at least one sample.
# - Groups may differ in size, and a group's samples need not be next to each other.
# - Do not mutate the list.
#
# </details>

# %% answer="split_by_group"
def split_by_group(groups: list, held_out: int, seed: int) -> tuple[list[int], list[int]]:
    """Return (train, validation) indices, with `held_out` whole groups in validation."""
    ### BEGIN SOLUTION
    chosen = set(random.Random(seed).sample(sorted(set(groups)), held_out))
    train = [index for index, group in enumerate(groups) if group not in chosen]
    return train, [index for index, group in enumerate(groups) if group in chosen]
    ### END SOLUTION


# %% example="split_by_group"
expect(sorted(map(sorted, split_by_group(["a", "b", "a", "b"], 1, seed=0))), [[0, 2], [1, 3]])

# %% [markdown]
# `Subset(tiles, indices)` makes a dataset of each list. Here is the same model, with three whole
# photographs held out.

# %%
# %%needs split_by_group
group_scores = [tile_accuracy(*split_by_group(photo_of_tile, 3, seed)) for seed in range(30)]

figure, axes = plt.subplots(figsize=(7, 2), layout="constrained")
for name, scores in (("random_split", random_scores), ("split_by_group", group_scores)):
    axes.plot([100 * score for score in scores], [name] * len(scores), "o", alpha=0.4)
    print(f"{name:14} mean accuracy {np.mean(scores):.0%}")
axes.axvline(50, color="grey", linestyle="--")
axes.set(xlim=(-2, 102), ylim=(1.5, -0.5), xlabel="validation accuracy of each split (%); the dashed line is chance")
show(figure, alt="Accuracy of 30 splits of each kind. Random splits all score far above chance. Splits by group are widely spread around chance.")

# %% [markdown]
# Now the mean is near chance. The scores are also widely spread, which is honest too: each validation
# set holds only three independent things, however many tiles we cut from them.
#
# ## Validation on several ranks
#
# One more thing can change a score. `DistributedSampler` gives all ranks equal shares, and repeats
# samples to fill them. That does little harm in training. In validation, those samples count twice. Here
# is one model's accuracy on the same 100 glosses, as different numbers of ranks would report it.

# %%
is_right = plain_is_right[:100].float()
print("ranks   DistributedSampler   range(rank, size, world_size)")
for world_size in (1, 8, 16, 64):
    padded = [i for rank in range(world_size) for i in DistributedSampler(is_right, world_size, rank, shuffle=False)]
    exact = [i for rank in range(world_size) for i in range(rank, len(is_right), world_size)]
    print(f"{world_size:5}   {is_right[padded].mean():.1%} of {len(padded)}         {is_right[exact].mean():.1%} of {len(exact)}")

# %% [markdown]
# The error is small for a large validation set, but it makes a score depend on the hardware. Give
# each rank a plain `range` as its sampler. Then add up the right answers and the samples over all
# ranks, and divide once. The ranks may now have unequal numbers of batches, so they should
# communicate only after the loop.
#
# ## In your own words
#
# A colleague has 20,000 X-ray images of 2,000 patients, and 2% of the images show a disease. To
# balance the classes, they copy each of those images 49 times. Then they call `random_split`. The
# recall of the disease is 99% in validation, and poor in the hospital. Name two separate causes of
# leakage. In what order would you split and balance, and how?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** First, the copies were made before the split, so almost every validation image
# of the disease is also in the training set. Second, a patient has several images, and
# `random_split` puts them on both sides, so the model can recognise the patient and not the
# disease. I would split first, by patient. Then I would balance only the training set, with a
# `WeightedRandomSampler` whose weights come from the training labels. The validation set stays as
# it is, and I would report the recall of each class.
#
# **Rubric.** One part each:
# - says that copies of one image are on both sides, because the balancing came before the split;
# - says that images of one patient are on both sides, and proposes a split by patient;
# - splits first, and then balances the training set alone.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Shuffle a stream twice:** the shards, with one seed for all readers, and then through a buffer.
# - **Share out files, not samples.** For a memory map, keep the path and not the array.
# - **Weights belong to samples,** and only to those of the training set.
# - **Split by group, before anything else,** and count each validation sample once.
#
# ## In the libraries
#
# | To do this | Call |
# |---|---|
# | Read, share out and shuffle tar shards | [`WebDataset(urls, nodesplitter=split_by_node, shardshuffle=100).shuffle(1000)`](https://github.com/webdataset/webdataset) |
# | Stream a Hugging Face dataset through a buffer | [`load_dataset(..., streaming=True).shuffle(buffer_size=...)`](https://huggingface.co/docs/datasets/stream) |
# | Map a file into memory | [`np.memmap`](https://numpy.org/doc/stable/reference/generated/numpy.memmap.html) |
# | Resume in the middle of an epoch | [`StatefulDataLoader`](https://pytorch.org/data/0.11/stateful_dataloader_tutorial.html) |
# | Draw by weight, split at random, share among ranks | [`WeightedRandomSampler`, `random_split`, `DistributedSampler`](https://docs.pytorch.org/docs/stable/data.html) |
# | Read one folder for each class | [`ImageFolder`](https://docs.pytorch.org/vision/stable/generated/torchvision.datasets.ImageFolder.html) |
# | Split by group | [scikit-learn's `GroupShuffleSplit`](https://scikit-learn.org/stable/modules/generated/sklearn.model_selection.GroupShuffleSplit.html) |
#
# **This is the last lesson.** [The map](README.md) shows how to practise further, and
# `audit(loader)` looks for faults in a pipeline of your own.
