# %% [markdown]
# # 04 · Padding
#
# Sentences have different lengths, but every row of a tensor has the same length. Such data is
# called **variable-length** (also **ragged** or **jagged**). In this lesson you will batch
# sentences without changing what they mean. By the end you can:
#
# - pad a batch to its own longest sample, and keep the true lengths;
# - turn lengths into a mask, so that a sample's result does not depend on the rest of its batch;
# - measure what padding costs, and what forgetting the mask costs.
#
# **Time:** about 60 minutes. **You need:** to know that a `DataLoader` hands a list of samples to
# a **collate function**, which joins them into one batch ([lesson 02](02_loader.ipynb)).
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import time

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## A batch that will not stack
#
# Our data comes from the WordNet dictionary. Each sample is a **gloss**, the definition of a noun,
# and its label says what kind of thing that noun is. A **tokenizer** has split each text into
# **tokens**, which here are words, and replaced each token by an integer, its **token id**.

# %%
glosses = data.glosses()
samples = [{"text": text, "label": label} for text, label in zip(glosses.tokens, glosses.labels)]

for i in range(3):
    print(f"{glosses.words[i]} ({glosses.classes[glosses.labels[i]]}): {glosses.texts[i]}")
    print("   ", samples[i])

# %% [markdown]
# We would like a model to read a gloss and name the kind. So we make each text a tensor, and ask a
# `DataLoader` for a batch.

# %%
texts = [torch.tensor(text) for text in glosses.tokens]

with fails():
    next(iter(DataLoader(texts, batch_size=4)))

# %% [markdown]
# Read the error. The default collate function calls `torch.stack`, which needs tensors of one size,
# and it names two samples whose sizes differ. Almost every batch would fail in this way. Here are
# the lengths of all the glosses.

# %%
gloss_lengths = [len(text) for text in texts]

figure, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
axes.hist(gloss_lengths, bins=np.arange(max(gloss_lengths) + 2) - 0.5)
axes.annotate("the longest", (max(gloss_lengths), 0), xytext=(-50, 35),
              textcoords="offset points", arrowprops={"arrowstyle": "->"})
axes.set(xlabel="tokens in a gloss", ylabel="glosses", title="Most are short, and a few are very long")
show(
    figure,
    alt="A histogram of gloss lengths. Most glosses are short, and a thin tail reaches the "
    "longest one.",
)

# %% [markdown]
# ## Make it a rectangle
#
# Take three tiny sequences, which we will keep for the whole lesson. Notice the 0 in the first: it
# is a real token.

# %%
toy = [torch.tensor([7, 0, 2]), torch.tensor([4]), torch.tensor([9, 5])]
show(toy)

# %% [markdown]
# We could **truncate** them all to the shortest, but that loses words. Instead we **pad**: we add
# extra values to the end of each short row, until it is as long as the longest. The extra values
# are **padding**, and the value that we use is the **pad value**. In text it is the id of a special
# **pad token**. Here is the result that we want, with the padding drawn in stripes.

# %%
toy_padded = torch.tensor([[7, 0, 2], [4, 0, 0], [9, 5, 0]])
toy_lengths = torch.tensor([3, 1, 2])
show(toy_padded, lengths=toy_lengths)

# %% [markdown]
# We call this shape `[B, L]`: `B` samples in the batch, each padded to length `L`. Without the
# stripes, you could not tell the real 0 from the padding. A model cannot either. That is why a
# batch must include the true lengths.
#
# The usual way to pad is to make a tensor full of padding, and copy the data into it. There is one
# trap. Run the next cell to see the question, put your guess in place of the `...`, and run it again.

# %%
predict("buffer-dtype", [0, 1])

# %% [markdown]
# So the new tensor must take its dtype from the data. A tensor's `new_full` method does that. The
# dtype matters for integers too: `float32` holds every integer only up to `2**24`, so it rounds a
# larger id. To catch that, the checks use ids up to `2**53 - 1`, which `int64` and `float64` both
# hold exactly.

# %%
for example in (torch.tensor([7, 0, 2]), torch.tensor([0.5, 1.75])):
    padding = example.new_full((2,), 0)
    print(padding, padding.dtype)

print("an id through float32:", 2**24 + 1, "->", torch.tensor(2**24 + 1).float().long().item())

# %% [markdown]
# ### Exercise 1: `pad_batch` (3 points, about 12 minutes)
#
# Write `pad_batch(sequences, pad_value=0)`, which pads variable-length sequences into one tensor,
# and keeps their lengths.
#
# For example, `[7, 0, 2]` and `[4]` give `[[7, 0, 2], [4, 0, 0]]`, with lengths `[3, 1]`.
#
# - **Takes** a list of `B` tensors of one dtype. Tensor `i` has shape `[L_i, *]`. The `*` stands
#   for any further dimensions, or none, and is the same for all: a sentence is `[L_i]`, and a
#   sentence of word vectors is `[L_i, F]`.
# - **Returns** `(padded, lengths)`. `padded` is `[B, L, *]` in the sequences' dtype, where `L` is
#   the longest `L_i`. Row `i` is sequence `i`, then `pad_value` to the end. `lengths` is an `int64`
#   tensor `[B]` of the `L_i`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# You may use anything in torch. Try it once with a loop, because later lessons pad things that no
# library pads for you.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. `L_i` may be 0, and `L` is 0 if all the sequences are empty.
# - The dtype may be any dtype. `pad_value` fits it, and may also occur in the data.
# - Values arrive exactly as they were, even integers as large as `2**53 - 1`, which `float32` would
#   round.
# - The list itself is an input, so do not sort it or change it.
#
# </details>

# %% answer="pad_batch"
def pad_batch(sequences: list[Tensor], pad_value: float = 0) -> tuple[Tensor, Tensor]:
    """Return (padded [B, L, *] in the sequences' dtype, lengths int64 [B])."""
    ### BEGIN SOLUTION
    lengths = [len(sequence) for sequence in sequences]
    first = sequences[0]
    padded = first.new_full((len(sequences), max(lengths), *first.shape[1:]), pad_value)
    for row, sequence in enumerate(sequences):
        padded[row, : len(sequence)] = sequence
    return padded, torch.tensor(lengths)
    ### END SOLUTION


# %% example="pad_batch"
expect(
    pad_batch([torch.tensor([7, 0, 2]), torch.tensor([4])]),
    (torch.tensor([[7, 0, 2], [4, 0, 0]]), torch.tensor([3, 1])),
)

# %% [markdown]
# Your function takes a list of samples and returns a batch, so it is already a collate function.
# Here is the loader that failed, with one argument added.

# %%
# %%needs pad_batch
padded, lengths = next(iter(DataLoader(texts, batch_size=4, collate_fn=pad_batch)))
show(padded, lengths=lengths, vocabulary=glosses.vocabulary)

# %% [markdown]
# torch has its own padding function, `pad_sequence`. It does not return the lengths, and unless
# you pass `batch_first=True` it puts time first, `[L, B]`, a layout that
# [lesson 05](05_sequence_pairs.ipynb) explains.

# %%
# %%needs pad_batch
print("yours:                  ", list(padded.shape))
print("pad_sequence by default:", list(pad_sequence(texts[:4]).shape))
print("equal with batch_first: ", torch.equal(pad_sequence(texts[:4], batch_first=True), padded))

# %% [markdown]
# ## Padding changes the result
#
# The error has gone, but there is a new problem, and it raises no error. Zeros look harmless. Are
# they?

# %%
predict("filler-mean", 2.0)

# %% [markdown]
# Any operation along a row, such as a mean or a maximum, must know which positions to leave out. We
# tell it with a **padding mask**: a `bool` tensor `[B, L]` that is `True` on real data. It is
# tempting to make one by comparing with the pad value. See what that does to the first row.

# %%
print(toy_padded != 0)

# %% [markdown]
# The real 0 has been marked as padding. This happens in practice. Many language models use their
# **EOS token** (end of sequence) as the pad token, and 0.0 is an ordinary value in audio. So the
# values cannot tell you where the padding is. The lengths can, and this is the mask that they give.

# %%
show(torch.tensor([[True, True, True], [True, False, False], [True, True, False]]))

# %% [markdown]
# You can build it without a loop, by **broadcasting**. When a row of shape `[L]` meets a column of
# shape `[B, 1]`, torch repeats both to `[B, L]`. Indexing with `None` adds the dimension of size 1.

# %%
tens = torch.tensor([10, 20, 30])
print(tens[:, None].shape)
print(tens[:, None] + torch.arange(4))

# %% [markdown]
# ### Exercise 2: `lengths_to_mask` (2 points, about 8 minutes)
#
# Write `lengths_to_mask(lengths, max_len=None)`, which makes a padding mask from the sequences'
# lengths.
#
# For example, lengths `[3, 1]` give `[[True, True, True], [True, False, False]]`.
#
# - **Takes** `lengths`, an `int64` tensor `[B]`.
# - **Returns** a `bool` tensor `[B, max_len]`. Row `i` is `True` in its first `lengths[i]`
#   positions, and `False` after them.
# - `max_len` defaults to the longest length. If it is given, it is at least that large.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0.
# - A length may be 0, and so may the longest.
#
# </details>

# %% answer="lengths_to_mask"
def lengths_to_mask(lengths: Tensor, max_len: int | None = None) -> Tensor:
    """Return a bool mask [B, max_len] that is True on real positions."""
    ### BEGIN SOLUTION
    if max_len is None:
        max_len = int(lengths.max())
    return torch.arange(max_len, device=lengths.device) < lengths[:, None]
    ### END SOLUTION


# %% example="lengths_to_mask"
expect(
    lengths_to_mask(torch.tensor([3, 1])),
    torch.tensor([[True, True, True], [True, False, False]]),
)

# %% [markdown]
# ## A whole batch
#
# Our real samples are dicts, with a label beside the text. Their collate function turns a list of
# dicts into one dict of tensors, in which row `i` of every field belongs to sample `i`.
#
# The texts are plain lists, so you will have to convert them to tensors. torch chooses a dtype by
# looking at the values. See what it chooses for an empty text, which has no values.

# %%
print(torch.tensor([7, 0, 2]).dtype)
print(torch.tensor([]).dtype)

# %% [markdown]
# ### Exercise 3: `text_collate` (3 points, about 10 minutes)
#
# Write `text_collate(batch, pad_id=0)`, a collate function for labelled texts. You may call your
# `pad_batch` and `lengths_to_mask`.
#
# For example, the texts `[5, 0, 6]` and `[7]` give `"text"` `[[5, 0, 6], [7, 0, 0]]`, and the whole
# first row of the mask is `True`. The example cell has the rest.
#
# - **Takes** a list of `B` samples `{"text": list[int], "label": int}`. `pad_id` may occur inside a
#   text.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. `L`
#   is the longest text's length.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"text"` | `int64` | `[B, L]` | each text, then `pad_id` to the end |
# | `"length"` | `int64` | `[B]` | each text's true length |
# | `"mask"` | `bool` | `[B, L]` | `True` on real tokens |
# | `"label"` | `int64` | `[B]` | the labels |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. A text may be empty, and `L` is 0 if all are empty.
# - Ids and labels arrive exactly as they were. They may be negative, or as large as `2**53 - 1`,
#   which `float32` would round.
# - The lists inside the samples are inputs too, so do not extend them.
#
# </details>

# %% answer="text_collate"
def text_collate(batch: list[dict], pad_id: int = 0) -> dict[str, Tensor]:
    """Return {"text": [B, L], "length": [B], "mask": [B, L], "label": [B]}."""
    ### BEGIN SOLUTION
    sequences = [torch.tensor(sample["text"], dtype=torch.int64) for sample in batch]
    text, length = pad_batch(sequences, pad_id)
    label = torch.tensor([sample["label"] for sample in batch])
    return {"text": text, "length": length, "mask": lengths_to_mask(length), "label": label}
    ### END SOLUTION


# %% example="text_collate"
expect(
    text_collate([{"text": [5, 0, 6], "label": 2}, {"text": [7], "label": 4}]),
    {
        "text": torch.tensor([[5, 0, 6], [7, 0, 0]]),
        "length": torch.tensor([3, 1]),
        "mask": torch.tensor([[True, True, True], [True, False, False]]),
        "label": torch.tensor([2, 4]),
    },
)

# %% [markdown]
# ## How much of a batch is padding?
#
# You pad each batch to its own longest text, which is called **dynamic padding**. The alternative
# is **fixed padding**: pad every text once, to the longest in the dataset, and let the default
# collate function stack them. Let us count the padding in one shuffled epoch, both ways.

# %%
# %%needs text_collate
torch.manual_seed(0)
real_tokens = sum(gloss_lengths)
padding_share = {}
for batch_size in (1, 4, 16, 64, 256):
    loader = DataLoader(samples, batch_size, shuffle=True, collate_fn=text_collate)
    positions = sum(batch["text"].numel() for batch in loader)
    padding_share[f"dynamic, batches of {batch_size}"] = 1 - real_tokens / positions
padding_share["fixed, any batch size"] = 1 - real_tokens / (len(samples) * max(gloss_lengths))

figure, axes = plt.subplots(figsize=(7, 2.8), layout="constrained")
bars = axes.barh(list(padding_share), [100 * share for share in padding_share.values()])
axes.bar_label(bars, fmt="%.0f%%", padding=3)
axes.invert_yaxis()
axes.set(xlim=(0, 100), xlabel="share of positions that are padding (%)")
show(
    figure,
    alt="Bars of the share of padding. It is zero for batches of one, grows with the batch "
    "size, and is largest for fixed padding.",
)

# %% [markdown]
# Dynamic padding is better, but it still wastes many positions. One long gloss makes every row of
# its batch long, and a larger batch is more likely to contain one. [Lesson 11](11_samplers.ipynb)
# reduces the waste further, by putting texts of similar length together.
#
# ## Use the mask
#
# Now for a model. An `nn.Embedding` turns each token id into a vector of `F` numbers, so `[B, L]`
# becomes `[B, L, F]`. Averaging along `L` then gives one vector for each gloss. Here is what an
# embedding makes of the toy row `[4, 0, 0]`.

# %%
torch.manual_seed(0)
toy_vectors = nn.Embedding(10, 3)(toy_padded).detach()
print(toy_vectors[1])

# %% [markdown]
# The padding is not even zero any more. The average has to keep it out of the sum, and out of the
# count as well.
#
# ### Exercise 4: `masked_mean` (2 points, about 10 minutes)
#
# Write `masked_mean(x, mask)`, which averages each sample's vectors and leaves out the padding.
# This is called **masked mean pooling**.
#
# For example, the row `[[2.], [4.], [9.]]` with the mask `[True, True, False]` gives `[3.]`.
#
# - **Takes** `x`, a `float32` tensor `[B, L, F]`, and `mask`, a `bool` tensor `[B, L]`. The padding
#   may hold any finite numbers.
# - **Returns** a `float32` tensor `[B, F]`. Row `i` is the mean of `x[i]` over the positions where
#   `mask[i]` is `True`, to within `1e-4`.
# - Use only torch operations, so that gradients flow back to `x` and a model can train through your
#   function.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A row with no real position gives zeros.
# - The real positions may be anywhere in a row.
# - `B` and `F` are at least 1, and `L` may be 0.
#
# </details>

# %% answer="masked_mean"
def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Average x [B, L, F] over the positions where mask [B, L] is True, giving [B, F]."""
    ### BEGIN SOLUTION
    real = mask[:, :, None]
    return x.masked_fill(~real, 0).sum(1) / real.sum(1).clamp(min=1)
    ### END SOLUTION


# %% example="masked_mean"
expect(
    masked_mean(torch.tensor([[[2.0], [4.0], [9.0]]]), torch.tensor([[True, True, False]])),
    torch.tensor([[3.0]]),
    tolerance=1e-4,
)

# %% [markdown]
# ## The payoff: does a prediction depend on the rest of the batch?
#
# We train two small classifiers on your batches, from the same starting weights. They differ in
# one line: one averages with your `masked_mean`, and the other with a plain `mean`.

# %%
class GlossClassifier(nn.Module):
    def __init__(self, use_mask):
        super().__init__()
        self.use_mask = use_mask
        self.embedding = nn.Embedding(len(glosses.vocabulary), 32)
        self.head = nn.Linear(32, len(glosses.classes))

    def forward(self, batch):
        vectors = self.embedding(batch["text"])
        average = masked_mean(vectors, batch["mask"]) if self.use_mask else vectors.mean(1)
        return self.head(average)


train_samples, test_samples = samples[:10_000], samples[10_000:]

# %%
# %%needs text_collate masked_mean
models = {}
for name, use_mask in (("masked_mean", True), ("plain mean", False)):
    torch.manual_seed(0)
    model = models[name] = GlossClassifier(use_mask)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    loader = DataLoader(train_samples, batch_size=64, shuffle=True, collate_fn=text_collate)
    for _ in range(2):
        for batch in loader:
            loss = F.cross_entropy(model(batch), batch["label"])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    print(f"{name:12} last loss {loss.item():.2f}")

# %% [markdown]
# Both train with no error, so nothing has warned you yet. Now we run **inference**: we use the
# trained models to predict. Each model sees the same test glosses three times: one at a time, as in
# an app; in batches of the size that it trained on; and all in one batch. The glosses are the same
# each time. Only their **neighbours**, the other samples in the batch, change.

# %%
# %%needs text_collate masked_mean
@torch.no_grad()
def probabilities(model, batch_size):
    loader = DataLoader(test_samples, batch_size, collate_fn=text_collate)
    return torch.cat([model(batch).softmax(1) for batch in loader])


truth = torch.tensor([sample["label"] for sample in test_samples])
figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.7), sharey=True, layout="constrained")
for panel, (name, model) in zip(panels, models.items()):
    alone, batched, together = (probabilities(model, size) for size in (1, 64, len(truth)))
    for label, result in (("alone", alone), ("in batches of 64", batched), ("in one batch", together)):
        accuracy = (result.argmax(1) == truth).float().mean()
        changed = (result.argmax(1) != alone.argmax(1)).sum()
        print(f"{name:12} {label:17} accuracy {accuracy:.1%}, answers changed by neighbours: {changed}")
    rows = torch.arange(len(truth))
    panel.scatter(alone[rows, truth], together[rows, truth], s=5, alpha=0.4)
    panel.set(title=name, xlabel="alone")
panels[0].set(ylabel="in one batch with the others")
figure.suptitle("Probability given to the right class: one dot for each test gloss")
show(
    figure,
    alt="Two scatter plots of each gloss's result alone against its result in a batch. With "
    "masked_mean every dot is on the diagonal. With a plain mean the dots spread away from "
    "it.",
)

# %% [markdown]
# With the mask, every dot is on the diagonal: a gloss gets the same result in any batch. Without
# it, the result depends on the length of the longest neighbour. The plain model's accuracy can
# still look good, so this bug is easy to miss. You have just run the test that finds it: **compare
# a sample alone with the same sample in a batch.**
#
# With a mask, padding no longer changes the result, but it still takes time. Let us time the
# forward and backward pass of a larger model, with both kinds of padding. The model is a
# **transformer** layer, in which every position looks at every other position. It expects the
# opposite mask, `True` on padding, so we invert ours with `~`. Always check which convention a
# library uses.

# %%
# %%needs text_collate
torch.manual_seed(0)
embedding = nn.Embedding(len(glosses.vocabulary), 32)
layer = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, dropout=0.0, batch_first=True)
batches = list(DataLoader(samples[:960], batch_size=32, collate_fn=text_collate))


def encode(batch, fixed):
    extra = max(gloss_lengths) - batch["text"].shape[1] if fixed else 0
    text, mask = F.pad(batch["text"], (0, extra)), F.pad(batch["mask"], (0, extra))
    return layer(embedding(text), src_key_padding_mask=~mask)[mask]


same = torch.allclose(encode(batches[0], fixed=False), encode(batches[0], fixed=True), atol=1e-5)
print("same outputs on the real tokens:", same)
for name, fixed in (("dynamic", False), ("fixed", True)):
    start = time.perf_counter()
    for batch in batches:
        encode(batch, fixed).sum().backward()
    print(f"{name:8} {1000 * (time.perf_counter() - start) / len(batches):5.1f} ms a batch")

# %% [markdown]
# ## In your own words
#
# A colleague says: "I don't need a mask. I set `padding_idx=0` on my embedding, so the padding's
# vector is all zeros, and zeros add nothing." Their model takes `vectors.mean(1)`, and then a
# linear layer. Run the cell below. Are they right? How would you convince them?

# %%
torch.manual_seed(0)
zeroed = nn.Embedding(10, 3, padding_idx=0)
for row in ([4], [4, 0], [4, 0, 0, 0]):
    print(f"{row!s:13}", zeroed(torch.tensor([row])).mean(1).detach())

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** No. The zeros add nothing to the sum, but `mean` still divides by the padded
# length, so the average shrinks as the longest neighbour grows. The linear layer's bias does not
# shrink with it, so even the predicted class can change. To show it, run one sample alone and
# again beside a much longer one, and compare the outputs. Dividing by the true length fixes it.
#
# **Rubric.** One part each:
# - says that the padding is still counted in the divisor;
# - concludes that a sample's result depends on the rest of its batch;
# - proposes comparing a sample alone with the same sample in a batch.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Pad each batch to its own longest sample**, in the data's own dtype, and keep the lengths.
# - **Make masks from lengths**, never from values. Any value can be real data.
# - **A sample's result must not depend on its neighbours.** Test it alone, and then in a batch.
#
# One more to think about: if the padding went at the start of each row, which of your four
# functions would have to change?
#
# ## In the libraries
#
# -
#   [`pad_sequence`](https://docs.pytorch.org/docs/stable/generated/torch.nn.utils.rnn.pad_sequence.html)
#   pads a list of tensors. You keep the lengths yourself.
# - Hugging Face's
#   [`DataCollatorWithPadding`](https://huggingface.co/docs/transformers/main_classes/data_collator)
#   does dynamic padding with a tokenizer's pad token. Its mask is called `attention_mask`, and is 1
#   on real tokens.
# - [`torch.nested`](https://docs.pytorch.org/docs/stable/nested.html) has jagged tensors, which
#   hold variable-length rows with no padding.
#
# **Next:** [05 · Sequence pairs](05_sequence_pairs.ipynb), where each sample has two sequences,
# and a recurrent network has to stop at the right step.
