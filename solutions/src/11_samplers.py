# %% [markdown]
# # 11 · Samplers
#
# Most models take a rectangular batch, so we pad every sample to the longest in its batch. The
# amount of padding then depends on which samples share a batch. In this lesson you will choose
# them, so that little padding is needed. By the end you can:
#
# - measure how much of an epoch is padding;
# - write a batch sampler that groups samples of similar length, and is still random and
#   reproducible;
# - limit a batch by its number of tokens, and group images by their shape.
#
# **Time:** about 75 minutes. **You need:** the parts of a `DataLoader`
# ([lesson 02](02_loader.ipynb)), and padding and masks ([lesson 04](04_padding.ipynb)).
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell.

# %% setup=true
import json
import math
import random
import time

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Sampler

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Mostly padding
#
# Each sample is a **gloss**, the definition of a noun from WordNet, as a tensor of token ids. Its
# label says what kind of thing the noun is. The collate function below uses **dynamic padding**: it
# pads each batch only to that batch's longest gloss. Here are the masks of four shuffled batches.

# %%
glosses = data.glosses()
samples = [(torch.tensor(text), label) for text, label in zip(glosses.tokens, glosses.labels)]
gloss_lengths = [len(text) for text in glosses.tokens]


def collate(batch):
    texts, labels = zip(*batch)
    mask = pad_sequence([torch.ones(len(text), dtype=torch.bool) for text in texts], batch_first=True)
    return {"text": pad_sequence(texts, batch_first=True), "mask": mask, "label": torch.tensor(labels)}


def draw_batches(loader):
    masks = [batch["mask"] for _, batch in zip(range(4), loader)]
    figure = plt.figure(figsize=(8, 2.7), layout="constrained")
    panels = figure.subplots(1, 4, sharex=True, sharey=True)
    for panel, mask in zip(panels, masks):
        rows = range(len(mask))
        panel.barh(rows, mask.shape[1], height=1, color="0.85", label="padding")
        panel.barh(rows, mask.sum(1).numpy(), height=1, label="real tokens")
        panel.set_title(f"{list(mask.shape)}, {(~mask).float().mean():.0%} padding", fontsize=10)
        panel.set(xlabel="position")
    panels[0].set(ylabel="row")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    show(figure, alt="The masks of four batches, one bar for each row, with real tokens in blue and "
         "padding in grey. Each title gives the batch's shape and its percentage of "
         "padding.")


torch.manual_seed(0)
draw_batches(DataLoader(samples, batch_size=32, shuffle=True, collate_fn=collate))

# %% [markdown]
# One long gloss makes every row of its batch long. The model computes on all the grey positions,
# and the mask then discards those results.
#
# There are two solutions. One is to use no padding at all, with packing
# ([lesson 12](12_language_models.ipynb)) or jagged tensors ([lesson 16](16_hugging_face.ipynb)).
# But the model must support them. The other works with any model: choose better which samples share
# a batch. A collate function cannot do that, because the samples are already chosen when it is
# called.
#
# The **batch sampler** chooses them. It is an iterable of lists of indices. A `DataLoader` builds
# one from `batch_size` and `shuffle`, but you can give it your own. Run the next cell to see the
# question, put your guess in place of the `...`, and run it again.

# %%
predict("batch-sampler-batches", ["da", "e", "bc"])

# %% [markdown]
# A batch sampler decides both the size and the order of the batches. So the loader does not accept
# `batch_size` or `shuffle=True` together with one.

# %%
with fails():
    DataLoader(samples, batch_size=32, batch_sampler=[[3, 0], [4], [1, 2]])

# %% [markdown]
# ## Measure it first
#
# A sampler works with indices and never sees a sample, so we give it a list of the lengths. The
# lengths are also enough to count the padding, without building any tensor. A padded batch `[B, L]`
# has `B × L` **positions**.
#
# Here are two ways to batch four samples, with one batch on each line. A `#` is a real token, and a
# `.` is padding.

# %%
toy_lengths = [4, 1, 3, 2]
for toy_batches in ([[0, 1], [2, 3]], [[0, 2], [3, 1]]):
    print(f"batches {toy_batches}")
    for batch in toy_batches:
        own = [toy_lengths[i] for i in batch]
        print("   ", " ".join(("#" * length).ljust(max(own), ".") for length in own))

# %% [markdown]
# ### Exercise 1: `padding_waste` (2 points, about 8 minutes)
#
# Write `padding_waste(lengths, batches)`, which measures what fraction of an epoch is padding.
#
# For example, the lengths `[4, 1, 3]` in the batches `[[0, 1], [2]]` take 2 × 4 + 1 × 3 = 11
# positions. Three of them are padding, so the waste is 3/11.
#
# - **Takes** `lengths`, a list with the length of each sample, and `batches`, a list of lists of
#   indices into it. The batches may differ in size.
# - **Returns** a `float`: the padding in all the batches, divided by the positions in all the
#   batches, when each is padded to its own longest sample.
# - **No side effects:** do not mutate the inputs, and keep no state between calls.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A length may be 0, but no batch is empty.
# - The batches may leave a sample out, or hold it more than once. It counts each time that a batch
#   holds it.
# - With no positions at all (no batches, or only empty samples), return `0.0`.
# - The result is checked to within `1e-6`.
#
# </details>

# %% answer="padding_waste"
def padding_waste(lengths: list[int], batches: list[list[int]]) -> float:
    """Return the fraction of all the padded batches' positions that are padding."""
    ### BEGIN SOLUTION
    real = positions = 0
    for batch in batches:
        own = [lengths[i] for i in batch]
        real += sum(own)
        positions += len(own) * max(own)
    return 1 - real / positions if positions else 0.0
    ### END SOLUTION


# %% example="padding_waste"
expect(padding_waste([4, 1, 3], [[0, 1], [2]]), 3 / 11, tolerance=1e-6)

# %% [markdown]
# ## Random, but reproducible
#
# An **epoch** is one pass over the data. Training needs a new order in each epoch. But after a
# crash, you want to run epoch 7 again with exactly the same order. We follow the convention of
# torch's `DistributedSampler`. The order depends only on a `seed` and an epoch number, and the
# training loop calls `set_epoch` before each pass.
#
# Here is a simple batch sampler in that style. It makes its own **random number generator** at the
# start of each pass. Calling `random.seed` or `torch.manual_seed` there would also be reproducible.
# But it would reset the **global generator**, which the rest of the program uses.

# %% setup=true
class RandomBatches:
    def __init__(self, count, batch_size, seed=0):
        self.count, self.batch_size, self.seed, self.epoch = count, batch_size, seed, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        rng = random.Random(f"{self.seed}/{self.epoch}")
        order = list(range(self.count))
        rng.shuffle(order)
        for start in range(0, self.count, self.batch_size):
            yield order[start : start + self.batch_size]

    def __len__(self):
        return math.ceil(self.count / self.batch_size)


# %%
plain = RandomBatches(7, batch_size=3)
for epoch in (0, 1, 1, 0):
    plain.set_epoch(epoch)
    print(f"epoch {epoch}:", list(plain))

# %% [markdown]
# The loader does not call `set_epoch` for you. If you forget it, every epoch has the order of
# epoch 0.
#
# ## Bucketing by length
#
# To reduce the padding, put samples of similar length in one batch. This is called **bucketing**.
# The simplest way is to sort by length. Here is what that does to an epoch.

# %%
by_length = np.argsort(gloss_lengths, kind="stable")
tenths = np.array(glosses.labels)[by_length].reshape(10, -1)
shares = [100 * (tenths == label).mean(1) for label in range(len(glosses.classes))]

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
left.plot(np.array(gloss_lengths)[by_length])
left.set(xlabel="place in the sorted epoch", ylabel="tokens in the gloss")
right.stackplot(range(1, 11), shares, labels=glosses.classes)
right.set(xlabel="tenth of the sorted epoch", ylabel="share of the labels (%)")
right.margins(0)
right.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
show(figure, alt="Left: in a sorted epoch, the length of the glosses rises slowly and then "
     "steeply. Right: the share of each class changes from the first tenth of the "
     "epoch to the last.")

# %% [markdown]
# Neighbours now have nearly the same length. But there are three problems. Every epoch is the same.
# Every epoch runs from short to long. And length is related to the label, so the mix of classes
# changes during the epoch.
#
# We need to add randomness again, and keep the grouping. One property of Python's sort helps.

# %%
predict("stable-sort-ties", [3, 1, 2, 0])

# %% [markdown]
# There are many good ways to bucket. You can sort everything. You can sort inside random pools of a
# few dozen batches. You can keep one list for each range of lengths. So the checks in this lesson
# never ask for one particular order. They test **properties**, and any method that has those
# properties is right. The five numbered rules are the same for all three samplers of this lesson.

# %% [markdown]
# ### Exercise 2: `BucketBatchSampler` (3 points, about 18 minutes)
#
# Write the class `BucketBatchSampler(lengths, batch_size, seed=0)`, a batch sampler that groups
# samples of similar length.
#
# For example, the lengths `[5, 1, 6, 2]` with `batch_size=2` might give `[[0, 2], [1, 3]]` in one
# epoch and `[[3, 1], [0, 2]]` in the next.
#
# - **Takes** `lengths`, a list with the lengths of `N` samples.
# - No batch holds more than `batch_size` indices. Any batch may hold fewer.
# - **It is efficient.** On the first 1,000 texts of `data.glosses()` with `batch_size=16`, at most
#   35% of the positions are padding. The mean batch is at least half full (8 samples).
#
# It also follows five rules:
#
# 1. **A pass** over the sampler yields batches, each a list of one or more `int` indices. Each
#    index from 0 to `N - 1` comes exactly once.
# 2. **`len(sampler)`** is the number of batches in the current epoch's pass.
# 3. **Reproducible.** The batches depend only on the arguments and the epoch. The epoch is 0 until
#    `set_epoch(epoch)` changes it.
# 4. **Random.** The order of the batches is shuffled. Another epoch, or another seed, gives other
#    batches or another order.
# 5. **No side effects.** Do not mutate the given list. Do not seed, or draw from, the global
#    generators of `random`, NumPy or torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N`, each length and `batch_size` may be any integers from 1 up.
# - Seeds and epochs are 0 or more. Earlier passes do not affect the batches.
# - Do not change a batch after you have yielded it.
# - "Shuffled" means that the first third of a pass is never all shorter than the last third, or all
#   longer, by each batch's mean length. Rule 4 is checked only on the glosses.
#
# </details>

# %% answer="BucketBatchSampler"
class BucketBatchSampler:
    """Yield lists of at most batch_size indices, of samples of similar length."""

    def __init__(self, lengths: list[int], batch_size: int, seed: int = 0):
        ### BEGIN SOLUTION
        self.lengths, self.batch_size, self.seed, self.epoch = lengths, batch_size, seed, 0
        ### END SOLUTION

    def set_epoch(self, epoch: int):
        ### BEGIN SOLUTION
        self.epoch = epoch
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        rng = random.Random(f"{self.seed}/{self.epoch}")
        order = list(range(len(self.lengths)))
        rng.shuffle(order)
        order.sort(key=lambda i: self.lengths[i])
        size = self.batch_size
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        rng.shuffle(batches)
        return iter(batches)
        ### END SOLUTION

    def __len__(self):
        ### BEGIN SOLUTION
        return math.ceil(len(self.lengths) / self.batch_size)
        ### END SOLUTION


# %% example="BucketBatchSampler"
expect(sorted(i for batch in BucketBatchSampler([5, 1, 6, 2, 5], 2) for i in batch), [0, 1, 2, 3, 4])
expect([batch for batch in BucketBatchSampler([5, 1, 6, 2, 5], 2) if len(batch) > 2], [])

# %% [markdown]
# Here is the first picture again, with the same dataset and the same collate function.

# %%
# %%needs BucketBatchSampler
buckets = BucketBatchSampler(gloss_lengths, 32)
draw_batches(DataLoader(samples, batch_sampler=buckets, collate_fn=collate))

# %% [markdown]
# ## A token budget
#
# There is much less padding, but the batches now have very different widths. A model's memory use
# grows with the number of positions in a batch. So the batch of the longest glosses limits your
# `batch_size`, and all the other batches leave memory unused.
#
# It is better to fix a **token budget**, the most positions that a batch may have, and let `B`
# vary. A batch then holds many short samples, or a few long ones.
#
# Be careful what you count. Do these two samples fit a budget of 6?

# %%
show(torch.tensor([[7, 3, 2, 8], [4, 0, 0, 0]]), lengths=torch.tensor([4, 1]))

# %% [markdown]
# No. They have five tokens, but they take eight positions, and every position uses memory.

# %% [markdown]
# ### Exercise 3: `TokenBudgetSampler` (3 points, about 15 minutes)
#
# Write the class `TokenBudgetSampler(lengths, max_tokens, seed=0)`, a batch sampler that limits the
# number of positions in each padded batch.
#
# For example, the lengths `[4, 1]` with `max_tokens=6` give `[[0], [1]]` or `[[1], [0]]`. Together
# they would take 2 × 4 = 8 positions.
#
# - **Takes** `lengths`, a list with the lengths of `N` samples.
# - A batch's size times its longest length is at most `max_tokens`. There is one exception: a
#   sample longer than `max_tokens` is alone in its batch.
# - **It is efficient.** On the first 1,000 texts of `data.glosses()` with `max_tokens=240`, at most
#   35% of the positions are padding. The mean batch uses at least half of the budget (120
#   positions).
#
# It also follows five rules:
#
# 1. **A pass** over the sampler yields batches, each a list of one or more `int` indices. Each
#    index from 0 to `N - 1` comes exactly once.
# 2. **`len(sampler)`** is the number of batches in the current epoch's pass.
# 3. **Reproducible.** The batches depend only on the arguments and the epoch. The epoch is 0 until
#    `set_epoch(epoch)` changes it.
# 4. **Random.** The order of the batches is shuffled. Another epoch, or another seed, gives other
#    batches or another order.
# 5. **No side effects.** Do not mutate the given list. Do not seed, or draw from, the global
#    generators of `random`, NumPy or torch.
#
# To count the batches in `__len__`, write `sum(1 for _ in self)`. Do not use `list(self)`: it calls
# `len(self)`, so you get a `RecursionError`.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N`, each length and `max_tokens` may be any integers from 1 up.
# - Seeds and epochs are 0 or more. Earlier passes do not affect the batches.
# - Do not change a batch after you have yielded it.
# - "Shuffled" means that the first third of a pass is never all shorter than the last third, or all
#   longer, by each batch's mean length. Rule 4 is checked only on the glosses.
#
# </details>

# %% answer="TokenBudgetSampler"
class TokenBudgetSampler:
    """Yield lists of indices whose padded batch takes at most max_tokens positions."""

    def __init__(self, lengths: list[int], max_tokens: int, seed: int = 0):
        ### BEGIN SOLUTION
        self.lengths, self.max_tokens, self.seed, self.epoch = lengths, max_tokens, seed, 0
        ### END SOLUTION

    def set_epoch(self, epoch: int):
        ### BEGIN SOLUTION
        self.epoch = epoch
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        rng = random.Random(f"{self.seed}/{self.epoch}")
        order = list(range(len(self.lengths)))
        rng.shuffle(order)
        order.sort(key=lambda i: self.lengths[i])
        batches = []
        for index in order:
            # The lengths increase, so the new sample would be the longest of its batch.
            if batches and (len(batches[-1]) + 1) * self.lengths[index] <= self.max_tokens:
                batches[-1].append(index)
            else:
                batches.append([index])
        rng.shuffle(batches)
        return iter(batches)
        ### END SOLUTION

    def __len__(self):
        ### BEGIN SOLUTION
        return sum(1 for _ in self)
        ### END SOLUTION


# %% example="TokenBudgetSampler"
expect(sorted(list(batch) for batch in TokenBudgetSampler([4, 1], max_tokens=6)), [[0], [1]])

# %% [markdown]
# ## The payoff: the same epoch for less work
#
# First we count positions. Each dot is one batch of an epoch over 4,000 glosses.

# %%
# %%needs padding_waste BucketBatchSampler TokenBudgetSampler
train_samples, train_lengths = samples[:4000], gloss_lengths[:4000]
samplers = {
    "random, 32": RandomBatches(len(train_samples), 32),
    "buckets, 32": BucketBatchSampler(train_lengths, 32),
    "budget, 384": TokenBudgetSampler(train_lengths, 384),
}

figure, panels = plt.subplots(1, 3, figsize=(8, 2.8), sharey=True, layout="constrained")
for panel, (name, sampler) in zip(panels, samplers.items()):
    batches = list(sampler)
    positions = [len(batch) * max(train_lengths[i] for i in batch) for batch in batches]
    print(f"{name:12} {len(batches)} batches, waste {padding_waste(train_lengths, batches):5.1%}, "
          f"{sum(positions):7,} positions in all, {max(positions):5,} in the largest")
    panel.plot(positions, ".")
    panel.set(title=name, xlabel="step")
panels[0].set(ylabel="positions in the batch", ylim=0)
show(figure, alt="Positions in each batch of an epoch, for three samplers. Random batches are "
     "large. Bucketed batches are mostly small, with a few very large ones. With a "
     "token budget, none is above the limit.")

# %% [markdown]
# Bucketing makes most batches smaller, but a batch of long glosses can still be very large. Only
# the token budget sets an upper limit.
#
# Does this make training faster? We train a small transformer to classify the glosses, three times
# from the same initial weights. Only the `batch_sampler` differs. Notice the call to `set_epoch`.

# %%
class GlossClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(len(glosses.vocabulary), 32)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.layer = nn.TransformerEncoderLayer(32, 2, 128, dropout=0.0, batch_first=True)
        self.head = nn.Linear(32, len(glosses.classes))

    def forward(self, batch):
        vectors = self.layer(self.embedding(batch["text"]), src_key_padding_mask=~batch["mask"])
        return self.head(vectors[:, 0])  # the first position is always real, and attends to the rest


# %%
# %%needs padding_waste BucketBatchSampler TokenBudgetSampler
test_batches = list(DataLoader(samples[-1000:], batch_size=100, collate_fn=collate))
for name, sampler in samplers.items():
    torch.manual_seed(0)
    model = GlossClassifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    loader = DataLoader(train_samples, batch_sampler=sampler, collate_fn=collate)
    start = time.perf_counter()
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for batch in loader:
            loss = F.cross_entropy(model(batch), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        right = torch.cat([model(batch).argmax(1) == batch["label"] for batch in test_batches])
    print(f"{name:12} {seconds:4.1f} s, accuracy {right.float().mean():.1%}")

# %% [markdown]
# Compare the times with the numbers of positions. The time usually falls less than the positions
# do. Each step has other costs, such as fetching the samples and updating the weights. In a small
# model, those are a large part of the total.
#
# Compare the accuracies too. In one short run, a difference of one or two points can be chance.
# Bucketing is not meant to raise accuracy. It can even lower it, because the samples in a batch are
# no longer independent. If your validation accuracy falls, use wider buckets, and accept some
# padding.
#
# ## Images vary in two dimensions
#
# Object detectors usually resize each image so that its shorter side has a fixed size. Then they
# pad the batch to its largest height and its largest width. After the resizing, only the **aspect
# ratio** varies: the width divided by the height. We take the sizes of 320 scenes, and draw three
# batches of two images. The padding is grey.

# %%
scenes = json.loads((data.scene_folder() / "instances.json").read_text(encoding="utf-8"))["images"]
scene_sizes = [(scene["height"], scene["width"]) for scene in scenes]
scaled = [(round(160 * h / min(h, w)), round(160 * w / min(h, w))) for h, w in scene_sizes]
by_ratio = sorted(scaled, key=lambda size: size[1] / size[0])

pairs = {"tall with tall": (10, 40), "wide with wide": (-10, -40), "tall with wide": (10, -10)}
figure, panels = plt.subplots(1, 3, figsize=(8, 2.4), sharex=True, sharey=True, layout="constrained")
for panel, (name, places) in zip(panels, pairs.items()):
    pair = np.array([by_ratio[place] for place in places])
    height, width = pair.max(0)
    lefts = [0, width + 20]
    panel.bar(lefts, height, width, align="edge", color="0.85")
    panel.bar(lefts, pair[:, 0], pair[:, 1], align="edge")
    panel.set_title(f"{name}: {1 - pair.prod(1).mean() / (height * width):.0%} padding", fontsize=10)
    panel.set_aspect("equal")
    panel.set_axis_off()
panels[0].invert_yaxis()
show(figure, alt="Three batches of two images. Tall with tall, and wide with wide, need little "
     "padding. Tall with wide needs much more.")

# %% [markdown]
# One tall image among wide ones adds padding in both dimensions, for the whole batch. So keep the
# two kinds apart.

# %% [markdown]
# ### Exercise 4: `AspectRatioSampler` (2 points, about 12 minutes)
#
# Write the class `AspectRatioSampler(sizes, batch_size, seed=0)`, a batch sampler that keeps wide
# images apart from tall ones.
#
# For example, the sizes `[(2, 3), (5, 4), (4, 9)]` with `batch_size=2` might give `[[1], [2, 0]]`.
#
# - **Takes** `sizes`, a list with the `(height, width)` of `N` images.
# - No batch holds more than `batch_size` indices. Any batch may hold fewer.
# - A wide image (`width > height`) never shares a batch with a tall one (`height > width`). A
#   square image may go with either kind.
# - **It is efficient.** On the sizes of the 320 scenes in `data.scene_folder()` with
#   `batch_size=6`, the mean batch is at least half full (3 images).
#
# It also follows five rules:
#
# 1. **A pass** over the sampler yields batches, each a list of one or more `int` indices. Each
#    index from 0 to `N - 1` comes exactly once.
# 2. **`len(sampler)`** is the number of batches in the current epoch's pass.
# 3. **Reproducible.** The batches depend only on the arguments and the epoch. The epoch is 0 until
#    `set_epoch(epoch)` changes it.
# 4. **Random.** The order of the batches is shuffled. Another epoch, or another seed, gives other
#    batches or another order.
# 5. **No side effects.** Do not mutate the given list. Do not seed, or draw from, the global
#    generators of `random`, NumPy or torch.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N`, each height and width, and `batch_size` may be any integers from 1 up.
# - Seeds and epochs are 0 or more. Earlier passes do not affect the batches.
# - Do not change a batch after you have yielded it.
# - "Shuffled" means that the first third of a pass is never all taller than the last third, or all
#   wider, by each batch's mean aspect ratio. Rule 4 is checked only on the scenes.
#
# </details>

# %% answer="AspectRatioSampler"
class AspectRatioSampler:
    """Yield lists of at most batch_size indices, never of a wide and a tall image together."""

    def __init__(self, sizes: list[tuple[int, int]], batch_size: int, seed: int = 0):
        ### BEGIN SOLUTION
        self.is_wide = [width > height for height, width in sizes]
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0
        ### END SOLUTION

    def set_epoch(self, epoch: int):
        ### BEGIN SOLUTION
        self.epoch = epoch
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        rng = random.Random(f"{self.seed}/{self.epoch}")
        order = list(range(len(self.is_wide)))
        rng.shuffle(order)
        batches, size = [], self.batch_size
        for kind in (True, False):
            group = [i for i in order if self.is_wide[i] == kind]
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        rng.shuffle(batches)
        return iter(batches)
        ### END SOLUTION

    def __len__(self):
        ### BEGIN SOLUTION
        return sum(1 for _ in self)
        ### END SOLUTION


# %% example="AspectRatioSampler"
expect(sorted(list(batch) for batch in AspectRatioSampler([(2, 3), (5, 4)], batch_size=2)), [[0], [1]])

# %% [markdown]
# Now we measure what fraction of the pixels is padding in an epoch of the scenes, with and without
# the resizing.

# %%
# %%needs AspectRatioSampler
def pixel_waste(sizes, sampler):
    batches = [np.array([sizes[i] for i in batch]) for batch in sampler]
    return 1 - sum(b.prod(1).sum() for b in batches) / sum(len(b) * b.max(0).prod() for b in batches)


for name, sizes in (("shorter side 160", scaled), ("sizes as they are", scene_sizes)):
    mixed, apart = RandomBatches(len(sizes), 8), AspectRatioSampler(sizes, 8)
    print(f"{name:18} random {pixel_waste(sizes, mixed):.0%}, by shape {pixel_waste(sizes, apart):.0%}")

# %% [markdown]
# Grouping by aspect ratio helps most after the resizing. Without it, a small wide image can still
# share a batch with a large one.
#
# ## In your own words
#
# A colleague replaces a fixed batch size with a token budget, and changes nothing else. Their loss
# is still `F.cross_entropy(logits, labels)`, the mean over the samples of the batch. Run the cell
# below. Does every gloss still count equally in training? What would you change, and what might go
# wrong with that change?

# %%
# %%needs TokenBudgetSampler
by_size = sorted(TokenBudgetSampler(gloss_lengths, 384), key=len)
for batch in (by_size[0], by_size[len(by_size) // 2], by_size[-1]):
    longest = max(gloss_lengths[i] for i in batch)
    print(f"a batch of {len(batch):3} glosses, the longest of {longest} tokens")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** No. The mean gives each sample a weight of `1 / B`, and `B` is now small for long
# glosses and large for short ones. So a long gloss changes the weights much more than a
# short one, and the model is biased towards what long glosses have in common. To give all samples
# the same weight, sum the losses (`reduction="sum"`) and divide by a constant, such as the mean batch size.
# The gradient's size then varies from step to step, and is largest for the batches of short glosses,
# so the learning rate or gradient clipping may need tuning again.
#
# **Rubric.** One part each:
# - says that a sample's weight is `1 / B`, so long samples count for more;
# - proposes a divisor that is the same for every batch, or an equivalent weighting;
# - notes that the size of the gradient will then vary from step to step.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **In padded batches, the sampler decides how much padding there is.** The collate function only
#   adds it.
# - **Group similar lengths, then shuffle the batches**, with a generator made from the seed and the
#   epoch. Call `set_epoch`.
# - **A token budget counts positions:** `B` times the longest length, not the sum of the lengths.
# - **Test a sampler by its properties:** each index once, limits kept, reproducible, and new in
#   each epoch.
#
# One more question: you bucket a test set to make inference faster. What must you keep, to put the
# predictions back in the samples' order?
#
# ## In the libraries
#
# - [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) has `BatchSampler`, which
#   cuts the indices of any sampler into batches, and `DistributedSampler`. Neither groups by
#   length. For `WeightedRandomSampler`, which balances classes, see
#   [lesson 17](17_big_and_unbalanced_data.ipynb).
# - Hugging Face's `Trainer` can bucket with its `LengthGroupedSampler`. Search for
#   `group_by_length` in
#   [`TrainingArguments`](https://huggingface.co/docs/transformers/main_classes/trainer#transformers.TrainingArguments).
# - torchvision's scripts for training detectors group by aspect ratio, with
#   [`GroupedBatchSampler`](https://github.com/pytorch/vision/blob/main/references/detection/group_by_aspect_ratio.py).
# - [`torch.nested`](https://docs.pytorch.org/docs/stable/nested.html) has jagged tensors, which
#   hold variable-length rows without padding.
#
# **Next:** [12 · Language models](12_language_models.ipynb), where the labels are the text itself,
# and packing removes all the padding.
