# %% [markdown]
# # 02 · The loader
#
# A dataset returns one sample at a time, and a model trains on batches. torch's `DataLoader` does
# the work in between. It has many arguments, but it does only four things. In this lesson you will
# build one. By the end you can:
#
# - name the four steps from a dataset to a batch, and write each of them;
# - shuffle differently in every epoch, in a way that you can reproduce;
# - say which step each of `DataLoader`'s main arguments controls.
#
# **Time:** about 65 minutes. **You need:** to know that a dataset is an object with `__len__` and
# `__getitem__`, and how a generator uses `yield` ([lesson 01](01_datasets.ipynb)).
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import math
import random

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import BatchSampler, DataLoader, TensorDataset, default_collate

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Training without a loader
#
# Each sample is a **gloss**, the dictionary definition of a noun, and its label is the kind of thing
# that the noun is. We turn each gloss into a **bag of words**: a row of numbers, with a 1 for each of the
# most common words that it uses. The training samples are stored class by class, as they are when a dataset
# has one folder for each class.

# %%
glosses = data.glosses()
WORDS = 1000

bags = torch.zeros(4000, WORDS)
for row, tokens in enumerate(glosses.tokens[: len(bags)]):
    bags[row, [token for token in tokens if token < WORDS]] = 1
kinds = torch.tensor(glosses.labels[: len(bags)])

by_class = kinds[:3000].argsort(stable=True)
train_x, train_y = bags[by_class], kinds[by_class]
test_x, test_y = bags[3000:], kinds[3000:]
print("inputs:", list(train_x.shape), " labels:", train_y)

# %% [markdown]
# All the data fits in two tensors, so why use a loader? Let us just cut the tensors into batches,
# and train for three **epochs**, or passes over the data.

# %%
def train(batches, epochs=3):
    """Return a trained model, and its test accuracy after each step."""
    torch.manual_seed(0)
    model = nn.Linear(WORDS, len(glosses.classes))
    optimiser = torch.optim.SGD(model.parameters(), lr=1.0)
    accuracies = []
    for _ in range(epochs):
        for x, y in batches:
            optimiser.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimiser.step()
            accuracies.append(100 * (model(test_x).argmax(1) == test_y).float().mean().item())
    print(f"last training loss {loss.item():.2f}, test accuracy {accuracies[-1]:.1f}%")
    return model, accuracies


sliced_model, sliced_accuracies = train(list(zip(train_x.split(32), train_y.split(32))))
answers = sliced_model(test_x).argmax(1).bincount(minlength=len(glosses.classes))
print("its answers:", dict(zip(glosses.classes, answers.tolist())))

# %% [markdown]
# There is no error, and the loss is low, but the model is poor. The six classes are about equally
# common, but it predicts "plant" for most glosses, because every epoch ends with many batches of
# plants. So we need to control the order of the samples. We also need a method that works when the
# samples are not in one tensor, because most datasets return one sample at a time.
#
# ## Four steps
#
# Every loader does the same four things. Here they are on a dataset of five letters, in batches of two.

# %%
letters = ["a", "b", "c", "d", "e"]
stages = {
    "1. choose an order": [[3, 0, 4, 1, 2]],
    "2. group the indices": [[3, 0], [4, 1], [2]],
    "3. fetch the samples": [[letters[i] for i in group] for group in ([3, 0], [4, 1], [2])],
    "4. collate each group": [["da"], ["eb"], ["c"]],
}

figure, axes = plt.subplots(figsize=(6.5, 2.6), layout="constrained")
for height, groups in enumerate(stages.values()):
    left = 0
    for number, group in enumerate(groups):
        for item in group:
            width = len(str(item))
            colour = f"C{number}" if height else "grey"
            axes.add_patch(
                plt.Rectangle(
                    (left + 0.05, height - 0.35), width - 0.1, 0.7, color=colour, alpha=0.35
                )
            )
            axes.text(left + width / 2, height, item, ha="center", va="center")
            left += width
axes.set_yticks(range(4), list(stages))
axes.set(
    xticks=[],
    xlim=(-0.1, 5.1),
    ylim=(3.6, -0.6),
    title=f"The dataset {letters}: one colour for each batch",
)
show(
    figure,
    alt="Five letters go through four steps: their indices are shuffled, the indices are "
    "grouped in twos, the letters are fetched, and each group is joined into one batch.",
)

# %% [markdown]
# The first two steps handle only indices, and never touch the data. The third is `dataset[i]`. The
# fourth joins a list of samples into one batch, and the function that does it is the **collate function**.
# We start with step 2, the simplest.
#
# The number of samples is rarely a multiple of the batch size, so the last batch is often short.
# Some layers cannot train on a very short batch. That is why loaders have an option to drop it.

# %%
with fails(ValueError):
    nn.BatchNorm1d(4)(torch.ones(1, 4))  # a last batch of one sample

# %% [markdown]
# ### Exercise 1: `batch_indices` (2 points, about 7 minutes)
#
# Write `batch_indices(indices, batch_size, drop_last=False)`, which cuts a list of indices into
# batches.
#
# For example, `[3, 0, 4, 1, 2]` in batches of 2 gives `[[3, 0], [4, 1], [2]]`, or
# `[[3, 0], [4, 1]]` with `drop_last`.
#
# - **Takes** a list of integers in any order, and a `batch_size` of 1 or more.
# - **Returns** a list of lists. Each list has the next `batch_size` indices, in their given order.
#   Any that are left over make one shorter list at the end, unless `drop_last` is true.
# - **By hand:** you may not call torch's `BatchSampler` or `DataLoader`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `indices` may be empty, and may have repeats.
# - No inner list is empty, even when no index is left over.
#
# </details>

# %% answer="batch_indices"
def batch_indices(indices: list[int], batch_size: int, drop_last: bool = False) -> list[list[int]]:
    """Cut indices into lists of batch_size. With drop_last, leave out a short last one."""
    ### BEGIN SOLUTION
    batches = [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
    return [batch for batch in batches if len(batch) == batch_size or not drop_last]
    ### END SOLUTION


# %% example="batch_indices"
expect(
    (batch_indices([3, 0, 4, 1, 2], 2), batch_indices([3, 0, 4, 1, 2], 2, drop_last=True)),
    ([[3, 0], [4, 1], [2]], [[3, 0], [4, 1]]),
)

# %% [markdown]
# ## An order that is random, and repeatable
#
# Now step 1. We want a random order that is **reproducible**: when we look for a bug tomorrow, we
# want the same order again. Random numbers come from a **random number generator** (RNG), and its
# **seed** decides every number that it will give. The obvious idea is to seed torch's global
# generator. But other code uses that generator too. One example is **dropout**, a layer that sets
# random values to zero.

# %%
for _ in range(3):
    torch.manual_seed(7)  # meant only for the shuffle
    print("dropout keeps:", F.dropout(torch.ones(12)).bool().int().tolist())

# %% [markdown]
# Dropout is no longer random. A generator of your own has no effect on other code. Many of torch's
# random functions accept one. One of them is `torch.randperm`, which puts the numbers below `n` in
# a random order.

# %%
for _ in range(3):
    own = torch.Generator().manual_seed(7)
    mine = torch.rand(2, generator=own)
    print("my draws:", mine, " dropout keeps:", F.dropout(torch.ones(12)).bool().int().tolist())

# %% [markdown]
# ### Exercise 2: `shuffled_indices` (2 points, about 6 minutes)
#
# Write `shuffled_indices(n, seed)`, which gives a reproducible random order for `n` samples.
#
# For example, `shuffled_indices(5, 0)` might give `[3, 0, 4, 1, 2]`, and would then give that every
# time.
#
# - **Takes** a count `n`, and an integer `seed`.
# - **Returns** a list of Python `int`s that holds each of 0 to `n - 1` once, in a random order. It
#   need not match the order of any other answer.
# - The same `n` and `seed` always give the same order. Another seed gives an unrelated one.
# - **By hand:** you may not call torch's `RandomSampler`, `SubsetRandomSampler` or `DataLoader`.
#   `torch.randperm` is allowed.
# - **No side effects:** leave the global generators of torch, NumPy and Python's `random` as they
#   were. Do not seed them or draw from them. Never change a result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `n` may be 0, and `seed` is anything from 0 to `2**31`.
# - Every order is equally likely.
#
# </details>

# %% answer="shuffled_indices"
def shuffled_indices(n: int, seed: int) -> list[int]:
    """Return 0 to n - 1 in a random order that depends only on the seed."""
    ### BEGIN SOLUTION
    generator = torch.Generator().manual_seed(seed)
    return torch.randperm(n, generator=generator).tolist()
    ### END SOLUTION


# %% example="shuffled_indices"
expect(
    (sorted(shuffled_indices(5, 0)), shuffled_indices(5, 0) == shuffled_indices(5, 0)),
    ([0, 1, 2, 3, 4], True),
)

# %% [markdown]
# ## Your first collate function
#
# Step 3 is one line. A `TensorDataset` makes a dataset of our two tensors, and sample `i` is row `i` of
# each. Fetching gives a list of pairs.

# %%
train_set = TensorDataset(train_x, train_y)
fetched = [train_set[i] for i in (2900, 0, 1500)]
for bag, kind in fetched:
    print(f"x of shape {list(bag.shape)}, y = {kind!r}")

# %% [markdown]
# The model needs a pair of tensors instead. In each, the first dimension counts the samples, and is
# called the **batch dimension**. So step 4 has to regroup the samples field by field. Python has a
# short way to write that.

# %%
predict("zip-star", [("a", "b", "c"), (1, 2, 3)])

# %% [markdown]
# Then each field becomes one tensor. torch has two ways to join tensors, and they are easy to
# confuse. `cat` makes an existing dimension longer, and `stack` adds a new dimension.

# %%
rows = [torch.tensor([1, 2, 3]), torch.tensor([4, 5, 6])]
print("cat:  ", torch.cat(rows).tolist())
print("stack:", torch.stack(rows).tolist())

# %% [markdown]
# ### Exercise 3: `stack_pairs` (2 points, about 6 minutes)
#
# Write `stack_pairs(batch)`, a collate function that turns a list of pairs into a pair of tensors.
#
# For example, the samples `([1., 2., 3.], 7)` and `([4., 5., 6.], 0)` give `xs` of shape `[2, 3]`,
# and `ys` equal to `[7, 0]`.
#
# - **Takes** a list of `B` samples `(x, y)`, both tensors. Every `x` has the same shape and dtype,
#   and so has every `y`.
# - **Returns** `(xs, ys)`. `xs` has shape `[B, *x.shape]`, and `xs[i]` is exactly sample `i`'s `x`,
#   in the same dtype. The same goes for `ys`.
# - **By hand:** you may not call torch's `default_collate` or `collate`, or a `DataLoader` that
#   does.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0.
# - `x` and `y` may have any shape. A single number has the shape `[]`.
# - They may have any dtype that NumPy has too, such as `bool`, `uint8` or `float16`.
#
# </details>

# %% answer="stack_pairs"
def stack_pairs(batch: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Turn a list of (x, y) into (xs [B, ...], ys [B, ...])."""
    ### BEGIN SOLUTION
    xs, ys = zip(*batch)
    return torch.stack(xs), torch.stack(ys)
    ### END SOLUTION


# %% example="stack_pairs"
expect(
    stack_pairs(
        [
            (torch.tensor([1.0, 2.0, 3.0]), torch.tensor(7)),
            (torch.tensor([4.0, 5.0, 6.0]), torch.tensor(0)),
        ]
    ),
    (torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), torch.tensor([7, 0])),
)

# %% [markdown]
# When you give a `DataLoader` no collate function, it uses one called `default_collate`. On a
# `TensorDataset`, yours does the same.

# %%
# %%needs stack_pairs
for yours, theirs in zip(stack_pairs(fetched), default_collate(fetched)):
    print(list(yours.shape), yours.dtype, "equal:", torch.equal(yours, theirs))

# %% [markdown]
# ## Put the steps together
#
# A loader also has a length, which progress bars and learning-rate schedules use. What is it when
# the number of samples is not a multiple of the batch size?

# %%
predict("loader-length", 3)

# %% [markdown]
# ### Exercise 4: `MiniLoader` (4 points, about 18 minutes)
#
# Write the class
# `MiniLoader(dataset, batch_size=1, shuffle=False, drop_last=False, collate_fn=list, seed=0)`, a
# small `DataLoader`. You may call your `batch_indices` and `shuffled_indices`.
#
# For example, `MiniLoader(["a", "b", "c"], 2)` has length 2, and yields `["a", "b"]` and then
# `["c"]`.
#
# - **Takes** any dataset that has a length, and gives a sample for one index at a time.
# - **A pass**, such as a `for` loop, cuts the indices into groups of `batch_size`, in order. A
#   shorter last group is kept, unless `drop_last` is true. For each group it yields
#   `collate_fn(samples)`, where `samples` is a list of that group's samples, in order. Every pass
#   starts from the beginning.
# - **`len(loader)`** is the number of batches in a pass.
# - Without `shuffle`, the indices run from 0 upwards. With it, each pass puts all the indices in a
#   new random order before grouping them.
# - Two loaders with the same `seed` go through the same series of orders. Another seed starts with
#   another order.
# - **Be lazy:** fetch a batch's samples when that batch is asked for, once each, and at no other
#   time.
# - **By hand:** you may not call torch's `DataLoader`, `BatchSampler` or `RandomSampler`.
# - **No side effects:** leave the dataset and the global random generators as they were, share
#   nothing between two loaders, and never change a batch that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The dataset may be empty. No group is ever empty.
# - No pass disturbs another that is still going.
# - A shuffled pass has a new order even if the pass before it was not finished.
#
# </details>

# %% answer="MiniLoader"
class MiniLoader:
    """Order, group, fetch, collate."""

    def __init__(self, dataset, batch_size=1, shuffle=False, drop_last=False,
                 collate_fn=list, seed=0):
        ### BEGIN SOLUTION
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.seed = seed
        self.passes = 0
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        batches = len(self.dataset) / self.batch_size
        return math.floor(batches) if self.drop_last else math.ceil(batches)
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        n = len(self.dataset)
        order = shuffled_indices(n, self.seed + self.passes) if self.shuffle else list(range(n))
        self.passes += 1
        for indices in batch_indices(order, self.batch_size, self.drop_last):
            yield self.collate_fn([self.dataset[i] for i in indices])
        ### END SOLUTION


# %% example="MiniLoader"
loader = MiniLoader(["a", "b", "c"], 2)
expect((len(loader), list(loader)), (2, [["a", "b"], ["c"]]))

# %% [markdown]
# ## The payoff: the same data, in another order
#
# We train the model from the start of the lesson again, with the same starting weights, the same samples
# and the same number of steps. The batches now come from your loader and your collate function, and then
# from torch's.

# %%
# %%needs MiniLoader stack_pairs
loaders = {
    "MiniLoader, in order": MiniLoader(train_set, 32, collate_fn=stack_pairs),
    "MiniLoader, shuffled": MiniLoader(train_set, 32, shuffle=True, collate_fn=stack_pairs),
    "DataLoader, shuffled": DataLoader(train_set, 32, shuffle=True),
}
curves = {}
for title, loader in loaders.items():
    print(title)
    _, curves[title] = train(loader)
print(
    "in order, every step matches the slices:",
    np.allclose(curves["MiniLoader, in order"], sliced_accuracies),
)

figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
for title, curve in curves.items():
    axes.plot(np.arange(1, len(curve) + 1) / len(loader), curve, label=title, linewidth=1.2)
axes.set(xlabel="epochs", ylabel="test accuracy (%)", ylim=(0, 100), xlim=(0, 3))
figure.legend(loc="outside upper center", ncols=3)
show(
    figure,
    alt="Test accuracy over three epochs. In order, it stays low and jumps up and down. "
    "Shuffled, MiniLoader and DataLoader both rise quickly to about the same level.",
)

# %% [markdown]
# Without shuffling, the model prefers the class that it saw last, and its accuracy jumps each time
# the class changes. With shuffling, every batch has a mixture of classes, and your loader trains
# the model about as well as torch's does. The two loaders draw different orders, so their lines are
# not identical.
#
# ## The real `DataLoader`
#
# Its main arguments each belong to one of your steps.
#
# | Step | You wrote | The simple argument | To replace the step |
# |---|---|---|---|
# | 1. Order | `shuffled_indices` | `shuffle`, with `generator` for the seed | `sampler` |
# | 2. Group | `batch_indices` | `batch_size`, `drop_last` | `batch_sampler` |
# | 3. Fetch | `dataset[i]` | | your dataset |
# | 4. Collate | `stack_pairs` | | `collate_fn` |
#
# A **sampler** is anything that yields indices, and a **batch sampler** yields lists of them. Plain lists will
# do. Here is the picture from the start of the lesson, made by the real loader.

# %%
print("sampler:      ", list(DataLoader(letters, batch_size=2, sampler=[3, 0, 4, 1, 2])))
print("batch_sampler:", list(DataLoader(letters, batch_sampler=[[3, 0], [4, 1], [2]])))
print(
    "collate_fn:   ",
    list(DataLoader(letters, batch_sampler=[[3, 0], [4, 1], [2]], collate_fn="".join)),
)

seeded = DataLoader(letters, batch_size=5, shuffle=True, generator=torch.Generator().manual_seed(0))
print("two shuffled epochs:", list(seeded), list(seeded))

# %% [markdown]
# This explains some common errors. Two arguments cannot both control the same step.

# %%
with fails(ValueError):
    DataLoader(letters, shuffle=True, sampler=[3, 0, 4, 1, 2])
with fails(ValueError):
    DataLoader(letters, batch_size=2, batch_sampler=[[3, 0], [4, 1], [2]])

# %% [markdown]
# Two more arguments change the speed, and leave these batches as they are.
#
# - `num_workers` moves steps 3 and 4 into other processes, called **workers**, which prepare
#   batches while the model trains. Starting them takes time, so they help only when samples are
#   slow to make. [Lesson 13](13_workers_and_ranks.ipynb) is about them.
# - `pin_memory` puts each batch in **pinned memory**, which a GPU can copy from quickly. It has no
#   use without a GPU. [Lesson 14](14_speed_and_memory.ipynb) comes back to it.

# %%
numbers = torch.arange(10)
print("no worker: ", list(DataLoader(numbers, batch_size=4)))
print("one worker:", list(DataLoader(numbers, batch_size=4, num_workers=1)))

has_gpu = torch.cuda.is_available()
first = next(iter(DataLoader(numbers, batch_size=4, pin_memory=has_gpu)))
pinned = has_gpu and first.is_pinned()
print(f"a CUDA GPU here: {has_gpu}, batch pinned: {pinned}")

# %% [markdown]
# ## Three common questions
#
# **How does `drop_last` change `len(loader)`?** The length is `N / batch_size`, rounded up. With
# `drop_last`, it is rounded down.

# %%
for drop_last in (False, True):
    loader = DataLoader(range(10), batch_size=4, drop_last=drop_last)
    print(
        f"drop_last={drop_last!s:5}  len {len(loader)}  batch sizes {[len(batch) for batch in loader]}"
    )

# %% [markdown]
# **Must a sample be a tensor?** No. Steps 1 to 3 never look inside a sample, and the default
# collate function also accepts NumPy arrays, numbers and strings.

# %%
mixed = [(np.array([1, 2]), 0.5, "cat"), (np.array([3, 4]), 1.5, "oak")]
for field in next(iter(DataLoader(mixed, batch_size=2))):
    print(field)

# %% [markdown]
# **How do I get just one batch?** Use `next(iter(loader))`. Old code has `iter(loader).next()`, but
# that method has been removed.

# %%
with fails(AttributeError):
    iter(DataLoader(letters, batch_size=2)).next()
print(next(iter(DataLoader(letters, batch_size=2))))

# %% [markdown]
# ## In your own words
#
# A colleague's training loop gets each batch with `next(iter(loader))`. With `shuffle=False` the loss falls
# almost to zero, but the model is useless. With `shuffle=True` it trains quite well, so they call it fixed.
# Run the cell below. What is happening in each case, and what should they write?

# %%
torch.manual_seed(0)
for shuffle in (False, True):
    loader = DataLoader(range(12), batch_size=3, shuffle=shuffle)
    print(f"shuffle={shuffle!s:5}", [next(iter(loader)).tolist() for _ in range(len(loader))])

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** `iter(loader)` starts a new pass, so they only ever take the first batch of a pass.
# Without shuffling, that is the same few samples every time, and the model memorises them. With
# shuffling, each step gets a random batch, which hides the bug: within one "epoch" some samples come
# twice and others never, and every step pays for a whole new shuffle, and for new workers if there are
# any. They should write `for batch in loader`, or call `iter` once for each epoch.
#
# **Rubric.** One part each:
# - says that each `iter` starts a new pass, so the unshuffled loader repeats its first batch;
# - says that with shuffling, samples are repeated and missed, or that each step pays for a new pass;
# - proposes one pass for each epoch.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **A loader is four steps:** order, group, fetch, collate. Each of its main arguments controls one.
# - **Shuffle the indices, again in each epoch**, with a generator of your own.
# - **A collate function takes a list of samples, and returns a batch.** It is the only step that looks
#   inside a sample, and most of this course is about it.
#
# One more to think about: if one class were very rare, which step would you change so that it appears
# more often?
#
# ## In the libraries
#
# - [`DataLoader`](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.DataLoader) is
#   your `MiniLoader`, with workers and pinned memory.
# - [`RandomSampler`](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.RandomSampler)
#   does the job of `shuffled_indices`, and
#   [`BatchSampler`](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.BatchSampler)
#   that of `batch_indices`.
# - torch's notes on [reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html)
#   list the other sources of randomness in training.
#
# **Next:** [03 · The default collate function](03_default_collate.ipynb), where you find out what torch
# does with dicts, lists and strings, and what it silently loses.
