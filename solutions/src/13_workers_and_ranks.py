# %% [markdown]
# # 13 · Workers and ranks
#
# When several processes load data, each has its own copy of your dataset. No copy knows what the
# others are doing. This causes bugs, and few of them raise an error. By the end you can:
#
# - send a notebook's code to worker processes, on any operating system;
# - add randomness that is new for each sample and epoch, and still reproducible;
# - divide data among workers and ranks, and resume in the middle of an epoch.
#
# **Time:** about 110 minutes, in two sittings: workers (45 minutes), then ranks (65). **You need:**
# map-style and iterable datasets ([lesson 01](01_datasets.ipynb)), and what a sampler does
# ([lesson 02](02_loader.ipynb)). You do not need a GPU.
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell. This lesson starts real
# processes, so some cells and checks take several seconds.

# %% setup=true
import itertools
import math
import multiprocessing
import os
import pickle
import random
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, get_worker_info

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution
from collatelab.processes import RankError, SpawnByValue, notebook_context, on_ranks, worker_errors

# %% [markdown]
# ## First sitting: sending code to a worker
#
# A **worker** is a separate process that fetches and collates samples while the main process
# trains. The collate function below adds to each batch the id of the process that ran it, its
# **PID**.
#
# [Lesson 10](10_reusable_collators.ipynb) introduced pickling, and Python's three **start
# methods**:
#
# - **Fork** copies the running process, with all its memory. It is the default on Linux, up to
#   Python 3.13.
# - **Spawn** starts a new Python, and sends it what it needs with `pickle`. It is the default on
#   macOS and Windows.
# - **Forkserver** also uses `pickle`, so it has the same problems as spawn. It is the default on
#   Linux from Python 3.14.
#
# The loader's `multiprocessing_context` argument chooses the method.

# %%
def signed(batch):
    return os.getpid(), batch


print("this notebook:", os.getpid())
print("no workers:   ", list(DataLoader(range(8), 2, collate_fn=signed)))
if sys.platform == "linux":
    loader = DataLoader(range(8), 2, collate_fn=signed, num_workers=2,
                        multiprocessing_context="fork")
    print("two, forked:  ", list(loader))
else:
    print("Fork is skipped: Windows has none, and on macOS it is not safe.")

# %% [markdown]
# The collate function runs in the workers. They take turns, and each makes a whole batch. Now we
# try the same function with spawn.

# %%
with worker_errors(), fails():
    list(DataLoader(range(8), 2, collate_fn=signed, num_workers=1, multiprocessing_context="spawn"))

# %% [markdown]
# The loader says only that its worker has exited. The worker's own error often appears in the
# terminal where you started Jupyter, so look there. To understand the cause, look at what was sent
# to the worker.

# %%
print(pickle.dumps(signed))

# %% [markdown]
# It holds no code, only two names: the module `__main__`, and `signed`. The worker must import that
# module and find the function in it. But `__main__` is this notebook, and a new Python cannot
# import a notebook.

# %%
predict("lambda-for-a-worker", Exception)

# %% [markdown]
# There are two solutions. In a project, **put the code in a module** and import it. (A script must
# also keep its main work under `if __name__ == "__main__":`, because each worker imports the
# script.)

# %%
with tempfile.TemporaryDirectory() as folder:
    code = "import os\n\ndef signed(batch):\n    return os.getpid(), batch\n"
    Path(folder, "my_collates.py").write_text(code, encoding="utf-8")
    sys.path.append(folder)
    import my_collates

    print(list(DataLoader(range(8), 2, collate_fn=my_collates.signed, num_workers=1,
                          multiprocessing_context="spawn")))
    sys.path.remove(folder)

# %% [markdown]
# In a notebook, **send the code itself**, which the `cloudpickle` library can do. This course's
# `SpawnByValue` is spawn with cloudpickle in place of pickle.

# %%
print(list(DataLoader(range(8), 2, collate_fn=signed, num_workers=1,
                      multiprocessing_context=SpawnByValue())))

# %% [markdown]
# The delay was the worker importing torch. From here on we use `notebook_context()`. It gives
# `SpawnByValue()` where spawn is the default, and elsewhere fork, which is faster.
#
# The loader notices when a worker dies. But if a worker hangs, the loader waits forever, unless you
# give it a `timeout` in seconds. Allow enough time for the workers to start.

# %%
context = notebook_context()
two_workers = {"num_workers": 2, "multiprocessing_context": context}


def stuck(batch):
    time.sleep(1.5)


with worker_errors(), fails():
    list(DataLoader([0], collate_fn=stuck, num_workers=1, multiprocessing_context=context,
                    timeout=0.5))

# %% [markdown]
# ## Each worker has a copy
#
# Do random numbers repeat in different workers? Each sample here draws from three **random number
# generators**: torch's global one, NumPy's global one, and one that belongs to the dataset.
#
# Inside a worker, `get_worker_info()` gives the worker's `id`, the `num_workers`, a `seed`, and its
# copy of the `dataset`. In the main process it gives `None`. We also pass `batch_size=None`, which
# turns batching off, so the loader yields single samples.

# %%
class Draws(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        draws = torch.rand(1).item(), np.random.random(), self.rng.random()
        line = "worker {}   torch {:.4f}   NumPy {:.4f}   own {:.4f}"
        return line.format(get_worker_info().id, *draws)


torch.manual_seed(0)
loader = DataLoader(Draws(), batch_size=None, **two_workers)
for epoch in range(2):
    for line in loader:
        print("epoch", epoch, " ", line)

# %% [markdown]
# torch seeds both global generators differently in each worker. (Old versions did not seed NumPy's,
# so you may still read warnings about it.) But torch does not know about the dataset's own
# generator. Each worker gets a copy of it, and the original never advances. So every worker gives
# the same number, in every epoch.
#
# One fix is a `worker_init_fn`, which runs in each worker when it starts.

# %%
def reseed(worker_id):
    info = get_worker_info()
    info.dataset.rng = np.random.default_rng(info.seed)


print(*DataLoader(Draws(), batch_size=None, worker_init_fn=reseed, **two_workers), sep="\n")

# %% [markdown]
# Now the workers differ. But a sample's random number depends on which worker reads it, so changing
# `num_workers` changes your experiment.
#
# It is better to store no generator. Make a new one for each sample, with a seed built from the
# epoch and the index. NumPy accepts a whole list of integers as a seed. Why not simply add the
# numbers? Compare the two columns.

# %%
print("[epoch, index]  seeded by the list  seeded by the sum")
for numbers in ([1, 2], [2, 1], [1, 2]):
    by_list, by_sum = np.random.default_rng(numbers), np.random.default_rng(sum(numbers))
    print(f"{numbers!s:14}{by_list.random():20.4f}{by_sum.random():19.4f}")

# %% [markdown]
# The first two rows have the same sum, so with the sum as seed, two different samples get the same
# noise. With the list as seed they differ. The third row repeats the first, and shows that the
# result is reproducible.
#
# There is one more problem: how does a worker learn the epoch? With `persistent_workers=True`,
# workers stay alive between epochs, and keep their first copy of the dataset. A change in the main
# process reaches them only through **shared memory**, which all the processes can see.

# %%
class Dial(Dataset):
    def __init__(self):
        self.plain = 0
        self.shared = torch.tensor(0).share_memory_()

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return f"plain {self.plain}, shared {int(self.shared)}"


dial = Dial()
loader = DataLoader(dial, batch_size=None, num_workers=1, persistent_workers=True,
                    multiprocessing_context=context)
for value in range(3):
    dial.plain = value
    dial.shared.fill_(value)
    print(f"set to {value}, the worker sees:", *loader)
del loader  # this ends its worker

# %% [markdown]
# ### Exercise 1: `NoisyDataset` (3 points, about 15 minutes)
#
# Write the dataset `NoisyDataset(signals, scale=1.0, seed=0)`, which adds random noise that is
# reproducible with any number of workers.
#
# For example, `ds[0]` is the same when you read it twice, and different after `ds.set_epoch(1)`.
#
# - **Takes** a list of `float32` tensors. `len` is their number.
# - **Item `i`** is a `float32` tensor: `signals[i]` plus normal (Gaussian) noise with mean 0 and
#   standard deviation `scale`, drawn separately for each value.
# - `set_epoch(epoch)` sets this dataset's epoch, which starts at 0. The change must reach
#   persistent workers.
# - The noise depends on the seed, the epoch and `i`, and no two such triples share their noise. It
#   does not depend on the process, or on what was read before.
# - The dataset can be sent to a spawned worker.
# - **No side effects:** do not mutate the signals. Do not seed, or draw from, the global generators
#   of `random`, NumPy or torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A signal has one or more dimensions. `scale` may be 0.
# - `seed` is any `int` from 0 to `2**31 - 1`.
# - An index past the end raises `IndexError`.
#
# </details>

# %% answer="NoisyDataset"
class NoisyDataset(Dataset):
    """Signals plus noise that is decided by the seed, the epoch and the index."""

    def __init__(self, signals: list[Tensor], scale: float = 1.0, seed: int = 0):
        ### BEGIN SOLUTION
        self.signals, self.scale, self.seed = signals, scale, seed
        self.epoch = torch.tensor(0).share_memory_()
        ### END SOLUTION

    def set_epoch(self, epoch: int) -> None:
        ### BEGIN SOLUTION
        self.epoch.fill_(epoch)
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return len(self.signals)
        ### END SOLUTION

    def __getitem__(self, index: int) -> Tensor:
        ### BEGIN SOLUTION
        signal = self.signals[index]
        rng = np.random.default_rng([self.seed, int(self.epoch), index])
        noise = rng.standard_normal(signal.shape, dtype=np.float32)
        return signal + self.scale * torch.from_numpy(noise)
        ### END SOLUTION


# %% example="NoisyDataset"
ds = NoisyDataset([torch.zeros(3), torch.zeros(3)])
first = ds[0]
expect(torch.equal(ds[0], first), True)
ds.set_epoch(1)
expect(torch.equal(ds[0], first), False)

# %% [markdown]
# We add noise to four real recordings, for two epochs, in two persistent workers. We do it in two
# ways: with a stored generator, and with your dataset. Then we subtract the recordings, and compare
# the noises.

# %%
# %%needs NoisyDataset
clips = [sample["waveform"][0, :2000] for sample in data.recordings()[:4]]
noisy = NoisyDataset(clips, scale=0.05)


class BothWays(Dataset):
    def __init__(self):
        self.rng, self.noisy = np.random.default_rng(0), noisy

    def __len__(self):
        return len(clips)

    def __getitem__(self, i):
        return clips[i] + torch.from_numpy(self.rng.normal(0, 0.05, 2000)).float(), self.noisy[i]


loader = DataLoader(BothWays(), batch_size=None, persistent_workers=True, **two_workers)
noises = []
for epoch in range(2):
    noisy.set_epoch(epoch)
    noises += [torch.stack(pair) - clip for pair, clip in zip(loader, clips)]
del loader

names = [f"epoch {epoch}, clip {i}" for epoch in range(2) for i in range(4)]
figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.9), sharey=True, layout="constrained")
titles = "a stored generator", "NoisyDataset"
for panel, title, noise in zip(panels, titles, torch.stack(noises, 1)):
    image = panel.imshow(torch.corrcoef(noise), vmin=0, vmax=1, cmap="Blues")
    panel.set_title(title)
    panel.set_xticks(range(8), names, rotation=90)
    panel.set_yticks(range(8), names)
figure.colorbar(image, label="correlation of the noises")
show(figure, alt="Two 8 by 8 grids of the correlation between noises. With a stored generator, "
     "pairs of clips have the same noise, so there are dark cells away from the "
     "diagonal. With NoisyDataset, only the diagonal is dark.")

# %% [markdown]
# A dark cell away from the diagonal means that two samples got the same noise. With your dataset
# there is none.
#
# **This is the end of the first sitting.** The second does not use its results. When you come back,
# run the first code cell of the notebook, and then continue below.

# %% [markdown]
# ## Second sitting: ranks
#
# Workers divide the loading. In **distributed training**, you also divide the training: you run the
# whole program several times, usually once for each GPU. Each of those processes is a **rank**,
# numbered from 0. The number of ranks is the **world size**.
#
# In each step, the ranks sum their gradients with `all_reduce`. This call makes each rank wait for
# all the others. In a project, the command `torchrun` starts the ranks. Here `on_ranks` starts two
# on the CPU, and they communicate through the **gloo** backend.

# %%
two_workers = {"num_workers": 2, "multiprocessing_context": notebook_context()}


def on_two_ranks(function):
    """The result from each rank, or an empty list if this torch cannot connect ranks."""
    try:
        return on_ranks(function)
    except RankError as error:
        if "unsupported gloo device" not in str(error):
            raise
        print("Skipped: ranks need gloo, which does not work here (a known fault of torch 2.8 on Windows).")
        return []

# %%
def first_batch():
    torch.manual_seed(0)  # every rank does this, to start from the same weights
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    batch = next(iter(DataLoader(range(100), batch_size=4, shuffle=True)))
    place = f"rank {dist.get_rank()} of {dist.get_world_size()}"
    return f"{place}: 1 + 2 = {total}, first batch {batch.tolist()}"


print("in this notebook, dist.is_initialized() is", dist.is_initialized())
for line in on_two_ranks(first_batch):
    print(line)

# %% [markdown]
# The ranks can communicate. But they have the same batch, so the second rank adds nothing. Each
# rank needs its own part of the data, called its **shard**. The shards must have equal lengths.
# Otherwise, one rank waits in `all_reduce` for another that has already finished.

# %% [markdown]
# ### Exercise 2: `rank_indices` (2 points, about 10 minutes)
#
# Write `rank_indices(size, rank, world_size, seed, drop_last=False)`, which gives one rank its
# share of a shuffled dataset.
#
# For example, 5 samples on 2 ranks might give `[3, 0, 2]` to rank 0 and `[1, 4, 3]` to rank 1.
#
# - **Takes** the dataset's `size`, and a `rank` from 0 to `world_size - 1`. Every rank calls it
#   with the same other arguments.
# - **Returns** this rank's indices, as a list of `int`s in random order. You may shuffle in any
#   way.
# - Each rank gets `size / world_size` indices, rounded up. Together the ranks hold every index, so
#   a few may be repeated.
# - With `drop_last`, the share is rounded down, and no index occurs twice.
# - The same arguments give the same list. A new seed divides the samples among the ranks in a new
#   way.
# - **No side effects.** Do not seed, or draw from, the global generators of `random`, NumPy or
#   torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `size` may be 0, or less than `world_size`. An index may then have to occur more than twice.
# - `seed` is any `int` from 0 to `2**31 - 1`.
#
# </details>

# %% answer="rank_indices"
def rank_indices(
    size: int, rank: int, world_size: int, seed: int, drop_last: bool = False
) -> list[int]:
    """Return this rank's share of a shuffled range(size). All shares have the same length."""
    ### BEGIN SOLUTION
    order = np.random.default_rng(seed).permutation(size)
    each = size // world_size if drop_last else math.ceil(size / world_size)
    return np.resize(order, each * world_size)[rank::world_size].tolist()
    ### END SOLUTION


# %% example="rank_indices"
shards = [rank_indices(5, rank, 2, seed=0) for rank in range(2)]
expect([len(shard) for shard in shards], [3, 3])
expect(sorted({*shards[0], *shards[1]}), [0, 1, 2, 3, 4])

# %% [markdown]
# You can pass such a list to a loader as its `sampler`, with a new seed for each epoch. torch's
# `DistributedSampler` does this job. If you forget to call its `set_epoch`, every epoch has the
# same order.
#
# It uses the sum `seed + epoch` as its seed. That is safe inside one run, where `seed` is fixed, so
# each epoch has a different sum. But a run with seed 1 has the same orders as a run with seed 0,
# one epoch earlier.

# %%
sampler = torch.utils.data.DistributedSampler(range(9), num_replicas=2, rank=0)
print("two passes:     ", list(sampler), list(sampler))
sampler.set_epoch(1)
print("after set_epoch:", list(sampler))

# %% [markdown]
# ## A stream has no indices
#
# An iterable dataset has no sampler to divide it. Each worker iterates over its own copy.

# %%
class Stream(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return iter(self.source)


print(list(DataLoader(Stream([10, 11, 12]), batch_size=None, **two_workers)))

# %% [markdown]
# Every sample came twice. So a stream must shard itself. For that, it must know its rank and its
# worker, and it learns them at different times:
#
# - `__init__` runs in the rank's own process, before there are any workers.
# - `__iter__` runs in a worker. A spawned worker is a new Python, which has not joined the ranks.

# %% [markdown]
# ### Exercise 3: `ShardedStream` (3 points, about 15 minutes)
#
# Write `ShardedStream(source)`, an `IterableDataset` that divides a stream among its readers. A
# **reader** is one worker of one rank, or the rank itself if it has no workers. All ranks have the
# same number of workers.
#
# For example, with `[10, 11, 12]` and two readers, one might yield 10 and 12, and the other 11.
#
# - **Takes** a `source` that gives the same samples each time you iterate over it. It may have no
#   length and no indices.
# - Each rank makes its own `ShardedStream`. Get the rank and the world size from `dist`
#   (`torch.distributed`). If `dist.is_initialized()` is false when the stream is made, there is one
#   rank.
# - **Yields** this reader's samples, in the source's order. Over all readers, each sample comes
#   exactly once. The readers' numbers of samples differ by at most one.
# - It is **lazy**: it does not read the whole source before it yields the first sample.
# - Every pass starts from the beginning, and gives a reader the same samples.
# - It can be sent to a spawned worker.
# - **No side effects:** do not mutate the source. Do not seed, or draw from, the global generators
#   of `random`, NumPy or torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The source may be empty. A sample may be any object, and samples may be equal.
#
# </details>

# %% answer="ShardedStream"
class ShardedStream(IterableDataset):
    """This reader's share of a source, among all the workers of all the ranks."""

    def __init__(self, source):
        ### BEGIN SOLUTION
        self.source = source
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.world_size = dist.get_world_size() if dist.is_initialized() else 1
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        reader = worker * self.world_size + self.rank
        return itertools.islice(self.source, reader, None, workers * self.world_size)
        ### END SOLUTION


# %% example="ShardedStream"
expect(list(ShardedStream([10, 11, 12])), [10, 11, 12])

# %% [markdown]
# This design has a cost. **Every reader still reads the whole source**, and discards the samples of
# the other readers. Work that comes after the sharding is divided, but the reading is not. For a
# large dataset, store the samples in many files, and give each reader its own files. You will do
# that in [lesson 17](17_big_and_unbalanced_data.ipynb).
#
# ## The payoff: do four readers see four times the data?
#
# Two ranks, each with two workers, train a classifier of dictionary glosses together. They train
# two models for the same number of steps: one on the plain `Stream`, and one on yours. We average
# the gradients by hand, which is the main job of `DistributedDataParallel`.

# %%
glosses = data.glosses()
samples = list(zip(itertools.count(), glosses.tokens, glosses.labels))
train_samples, test_samples = samples[:10_000], samples[10_000:]
words, classes = len(glosses.vocabulary), len(glosses.classes)


def bag_collate(batch):
    ids, texts, labels = zip(*batch)
    starts = torch.tensor([0, *itertools.accumulate(map(len, texts[:-1]))])
    tokens = torch.tensor([token for text in texts for token in text])
    return ids, tokens, starts, torch.tensor(labels)


def new_model():
    return nn.EmbeddingBag.from_pretrained(torch.zeros(words, classes), freeze=False, mode="sum")


def train_step(model, batch):
    _, tokens, starts, labels = batch
    model.zero_grad()
    F.cross_entropy(model(tokens, starts), labels).backward()
    if dist.is_initialized():
        dist.all_reduce(model.weight.grad)
        model.weight.grad /= dist.get_world_size()
    with torch.no_grad():
        model.weight -= model.weight.grad

# %%
# %%needs ShardedStream
class BothStreams(IterableDataset):
    """One sample from each stream, so that the same workers can serve both models."""

    def __init__(self):
        self.streams = Stream(train_samples), ShardedStream(train_samples)

    def __iter__(self):
        return zip(*self.streams)


def collate_both(pairs):
    return [bag_collate(batch) for batch in zip(*pairs)]


def train_on_a_rank():
    models, seen = [new_model(), new_model()], [[], []]
    loader = DataLoader(BothStreams(), 50, collate_fn=collate_both, **two_workers)
    for batches in itertools.islice(loader, 100):
        for model, ids, batch in zip(models, seen, batches):
            train_step(model, batch)
            ids.extend(batch[0])
    _, tokens, starts, labels = bag_collate(test_samples)
    return seen, [(model(tokens, starts).argmax(1) == labels).float().mean().item() for model in models]


if results := on_two_ranks(train_on_a_rank):
    (seen_by_0, accuracies), (seen_by_1, _) = results
    figure, axes = plt.subplots(figsize=(7, 2.8), layout="constrained")
    for i, name in enumerate(["Stream", "ShardedStream"]):
        times = np.bincount(seen_by_0[i] + seen_by_1[i], minlength=len(train_samples))
        print(f"{name:14} {times.sum():,} samples, {(times > 0).sum():,} different,",
              f"test accuracy {accuracies[i]:.1%}")
        axes.plot(times, label=name, linewidth=2)
    axes.set(xlabel="position of a gloss in the stream", ylabel="times trained on", yticks=range(5))
    axes.legend()
    show(figure, alt="How often each gloss was trained on. With Stream, the first quarter is used four"
         " times and the rest never. With ShardedStream, every gloss is used once.")

# %% [markdown]
# Both models had the same number of steps, and there was no error. But with the plain stream, all
# four readers gave the same samples, from the start of the data. A simple test finds this bug:
# **give the samples ids, and count them.**
#
# ## Stop and resume
#
# Long jobs get interrupted, so they save a **checkpoint**: the state that they need to continue. To
# resume in the middle of an epoch, the checkpoint must say how many samples are done. Can the
# sampler simply count the indices that it yields? Look at its count after one batch.

# %%
class Counting(Sampler):
    yielded = 0

    def __iter__(self):
        for index in range(100):
            self.yielded += 1
            yield index


one_worker = two_workers | {"num_workers": 1}
counting = Counting()
batch = next(iter(DataLoader(range(100), batch_size=4, sampler=counting, **one_worker)))
print("trained on:", len(batch), "  yielded by the sampler:", counting.yielded)

# %% [markdown]
# The sampler stays in the main process, so we can read its count. But the loader **prefetches**: it
# requests batches early, to keep the workers busy. If we resumed from that count, we would skip
# samples that the model never saw. So the training loop must do the counting.

# %% [markdown]
# ### Exercise 4: `ResumableSampler` (2 points, about 15 minutes)
#
# Write `ResumableSampler(size, seed=0)`, a shuffling sampler that can resume in the middle of an
# epoch. It starts in epoch 0, with no samples done.
#
# For example, if the epoch's order is `[2, 0, 3, 1]`, then after `advance(3)` a pass yields only
# `1`.
#
# - An epoch's **order** is every `int` in `range(size)` once, shuffled. It depends only on the seed
#   and the epoch. A new seed or a new epoch gives a new shuffle.
# - **A pass** yields the order, but skips the samples at its start that are done. `len` says how
#   many are left. Iterating changes nothing.
# - `advance(count)` reports that `count` more samples are done.
# - `set_epoch(epoch)` moves to another epoch, with no samples done. Given the current epoch, it
#   does nothing.
# - `state_dict()` returns `{"epoch": ..., "done": ...}`, two `int`s. `load_state_dict(state)`
#   restores that state, in a sampler with the same size and seed.
# - **No side effects:** never change a state dict that you have returned or loaded. Do not seed, or
#   draw from, the global generators of `random`, NumPy or torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `size` may be 0. With very few samples, a new shuffle may give the same order by chance.
# - `count` is never more than the number left. `advance` does not affect a pass that has already
#   started.
# - `seed` is any `int` from 0 to `2**31 - 1`.
#
# </details>

# %% answer="ResumableSampler"
class ResumableSampler(Sampler):
    """A shuffled order for each epoch, which can resume in the middle."""

    def __init__(self, size: int, seed: int = 0):
        ### BEGIN SOLUTION
        self.size, self.seed = size, seed
        self.epoch = self.done = 0
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.size)
        return iter(order[self.done :].tolist())
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return self.size - self.done
        ### END SOLUTION

    def advance(self, count: int) -> None:
        ### BEGIN SOLUTION
        self.done += count
        ### END SOLUTION

    def set_epoch(self, epoch: int) -> None:
        ### BEGIN SOLUTION
        if epoch != self.epoch:
            self.epoch, self.done = epoch, 0
        ### END SOLUTION

    def state_dict(self) -> dict[str, int]:
        ### BEGIN SOLUTION
        return {"epoch": self.epoch, "done": self.done}
        ### END SOLUTION

    def load_state_dict(self, state: dict[str, int]) -> None:
        ### BEGIN SOLUTION
        self.epoch, self.done = state["epoch"], state["done"]
        ### END SOLUTION


# %% example="ResumableSampler"
sampler = ResumableSampler(4)
order = list(sampler)
sampler.advance(3)
expect(list(sampler), order[3:])
expect(sampler.state_dict(), {"epoch": 0, "done": 3})

# %% [markdown]
# To test this, we compare weights. First we train for one epoch without stopping. Then we train
# again, with a worker, and stop after 40 steps. We do the remaining steps with a new sampler, in
# two ways: from the saved state, and from the start of the epoch.

# %%
# %%needs ResumableSampler
def train(model, sampler, steps, **options):
    loader = DataLoader(train_samples, 100, sampler=sampler, collate_fn=bag_collate, **options)
    for batch in itertools.islice(loader, steps):
        train_step(model, batch)
        sampler.advance(len(batch[0]))
    return model


uninterrupted = train(new_model(), ResumableSampler(len(train_samples)), 100)

sampler = ResumableSampler(len(train_samples))
weights = train(new_model(), sampler, 40, **one_worker).state_dict()
print("stopped at", sampler.state_dict())

for name, state in (("resumed", sampler.state_dict()), ("restarted", {"epoch": 0, "done": 0})):
    model, fresh = new_model(), ResumableSampler(len(train_samples))
    model.load_state_dict(weights)
    fresh.load_state_dict(state)
    gap = (train(model, fresh, 60).weight - uninterrupted.weight).abs().max().item()
    print(f"{name:10} largest difference from the uninterrupted run's weights: {gap:.4f}")

# %% [markdown]
# ## In your own words
#
# A colleague trains for one epoch on two ranks, with a sharded stream of 1,001 samples, in batches
# of 50 and with no workers. Every sample is read exactly once. But on the very last step, the job
# hangs or loses its connection. Why? What would you change, and what would that cost?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** One rank gets 501 samples and so 11 batches; the other gets 500, and 10. In its
# last step the first rank waits in `all_reduce` for a partner that has left the loop. All ranks must
# take the same number of steps. I would fix that number in advance, which leaves a few samples out,
# or pad the shorter shard, which repeats a few. Neither matters much in training, but both
# would bias a validation or test score.
#
# **Rubric.** One part each:
# - says that the ranks get different numbers of batches;
# - says that the extra step waits for the other rank, to add up gradients;
# - gives a fix that makes the steps equal, and names its cost in samples lost or repeated.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Spawn sends names, not code.** Put what workers need in a module, or send it with cloudpickle.
# - **Each worker has a copy of the dataset.** Seed the randomness from the seed, the epoch and the
#   index. Keep anything that changes in shared memory.
# - **Shard over both ranks and workers.** Give every rank the same number of steps, and count ids
#   to check.
# - **Save how many samples were trained on**, not how many the sampler yielded.
#
# One more question: a job stops in the middle of an epoch on two ranks, and resumes on three. What
# must the checkpoint hold, so that the model still sees each sample once?
#
# ## In the libraries
#
# - [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) describes
#   `get_worker_info`, `worker_init_fn`, and `DistributedSampler`, which does the work of
#   `rank_indices`.
# - [`torchrun`](https://docs.pytorch.org/docs/stable/elastic/run.html) starts the ranks of a real
#   job.
# - torchdata's
#   [`StatefulDataLoader`](https://pytorch.org/data/0.11/stateful_dataloader_tutorial.html) is a
#   loader with `state_dict` and `load_state_dict`, for resuming in the middle of an epoch.
# - For that loader, for shards in files, and for shuffling a stream, see
#   [lesson 17](17_big_and_unbalanced_data.ipynb).
#
# **Next:** [14 · Speed and memory](14_speed_and_memory.ipynb), where you find out what makes a
# loader slow, and whether workers help.
