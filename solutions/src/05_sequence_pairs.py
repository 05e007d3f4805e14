# %% [markdown]
# # 05 · Sequence pairs
#
# In translation and in speech recognition, a sample is two sequences: one to read and one to
# generate. Such tasks are called **sequence-to-sequence** (seq2seq). In this lesson you will batch
# such pairs, and train a model that reads a word's spelling and predicts how it sounds. By the end
# you can:
#
# - pad each side of a pair by itself, with time as the first dimension;
# - sort a batch without separating a sample from its label;
# - stop a recurrent network at each sample's true end, and measure what that costs;
# - build a decoder's inputs and targets, with the padding left out of the loss.
#
# **Time:** about 85 minutes, in two sittings. **You need:** padding and lengths
# ([lesson 04](04_padding.ipynb)). Recurrent networks are explained as we go.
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
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Two lengths in every sample
#
# Our data comes from the CMU Pronouncing Dictionary. The **source**, `src`, is a word's letters. The
# **target**, `trg`, is its **phonemes**, the sounds that make it up. Each side has its own vocabulary,
# so one token id means a letter on one side and a sound on the other.

# %%
dictionary = data.pronunciations()
pairs = dictionary.pairs
vocabularies = (dictionary.src_vocabulary, dictionary.trg_vocabulary)

for i in range(3):
    print(f"{dictionary.words[i]}: {' '.join(dictionary.phonemes[i])}")
    print("   ", pairs[i])

with fails():
    next(iter(DataLoader(pairs, batch_size=4)))

# %% [markdown]
# The lengths differ, so we must pad. Each side needs its own length: "though" has six letters and
# two sounds, and "fox" has three letters and four sounds.

# %%
src_lengths, trg_lengths = ([len(sequence) for sequence in side] for side in zip(*pairs))
edges = np.arange(max(src_lengths + trg_lengths) + 2) - 0.5

figure, axes = plt.subplots(figsize=(5, 3.8), layout="constrained")
*_, squares = axes.hist2d(src_lengths, trg_lengths, bins=edges, cmin=1, norm="log")
axes.axline((0, 0), slope=1, color="grey", linestyle="--", label="equal lengths")
axes.set(xlabel="letters", ylabel="phonemes", title="Each side has a length of its own")
axes.locator_params(integer=True)
axes.legend(loc="upper left")
figure.colorbar(squares, label="words")
show(
    figure,
    alt="A heat map of words by their numbers of letters and phonemes. The two lengths rise "
    "together, but are often unequal.",
)

# %% [markdown]
# ## Time first
#
# A **recurrent neural network** (RNN) reads a sequence one step at a time, and does each step for
# the whole batch at once. So by default, torch's RNNs expect time as the first dimension: `[L, B]`,
# where lesson 04 had `[B, L]`. This layout is called **time first**, or **time-major**. Now
# `batch[t]` is step `t` of every sample, and each sample is a column. Here are three tiny sequences
# in that layout.

# %%
toy = torch.tensor([[7, 4, 9], [3, 0, 5], [2, 0, 0], [6, 0, 0]])
toy_lengths = torch.tensor([4, 1, 2])
show(toy, lengths=toy_lengths, time_first=True)

# %% [markdown]
# Suppose that you have `[B, L]` and want `[L, B]`. Can you just ask `view` for that shape? Put your
# guess in place of the `...`, and run the cell again.

# %%
predict("view-as-time-first", [[1, 2], [3, 4], [5, 6]])

# %% [markdown]
# The shape is right, so there is no error. But each column is a mixture of two samples. To swap
# dimensions, use `transpose`, or `.T` for a matrix.
#
# ### Exercise 1: `pair_collate` (2 points, about 8 minutes)
#
# Write `pair_collate(batch, src_pad=0, trg_pad=0)`, which pads the sources and the targets
# separately, with time first.
#
# For example, the sources `[1, 2, 3]` and `[4]` give `[[1, 4], [2, 0], [3, 0]]`.
#
# - **Takes** a list of `B` samples `(src, trg)`, each a pair of 1-D `int64` tensors.
# - **Returns** `(src, trg)`, `int64` tensors `[S, B]` and `[T, B]`. `S` is the longest source's
#   length, and `T` the longest target's. Column `i` of `src` is source `i`, then `src_pad` to the
#   end. Column `i` of `trg` is target `i`, then `trg_pad`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# You may use anything in torch, `pad_sequence` included.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. Any sequence may be empty. `S` or `T` is 0 if all on that side are
#   empty.
# - A pad id may occur in the data.
# - Ids arrive exactly as they were. They may be negative, or as large as `2**53 - 1`, which
#   `float32` would round.
# - The list itself is an input, so do not sort it or change it.
#
# </details>

# %% answer="pair_collate"
def pair_collate(
    batch: list[tuple[Tensor, Tensor]], src_pad: int = 0, trg_pad: int = 0
) -> tuple[Tensor, Tensor]:
    """Return (src [S, B], trg [T, B]), each side padded to its own longest."""
    ### BEGIN SOLUTION
    sources = [src for src, _ in batch]
    targets = [trg for _, trg in batch]
    return pad_sequence(sources, padding_value=src_pad), pad_sequence(targets, padding_value=trg_pad)
    ### END SOLUTION


# %% example="pair_collate"
expect(
    pair_collate([(torch.tensor([1, 2, 3]), torch.tensor([5])),
                  (torch.tensor([4]), torch.tensor([6, 7]))], trg_pad=9),
    (torch.tensor([[1, 4], [2, 0], [3, 0]]), torch.tensor([[5, 6], [9, 7]])),
)

# %% [markdown]
# Here is the loader that failed, with your collate function. Read each word downwards.

# %%
# %%needs pair_collate
first_batch = next(iter(DataLoader(pairs, batch_size=5, collate_fn=pair_collate)))
show(
    first_batch,
    lengths=(src_lengths[:5], trg_lengths[:5]),
    vocabulary=vocabularies,
    time_first=True,
)

# %% [markdown]
# ## An RNN reads the padding too
#
# As it reads, an RNN updates a vector of `H` numbers, its **hidden state**. The state after the last
# step is its summary of the sequence. We use the kind of RNN called a GRU. Given vectors
# `[L, B, F]`, it returns the state after every step, `[L, B, H]`, and the final state, `[1, B, H]`.
#
# Let us follow the state of each toy sequence. Their padding is all zeros, even after the
# embedding.

# %%
torch.manual_seed(0)
toy_vectors = nn.Embedding(10, 3, padding_idx=0)(toy).detach()
toy_rnn = nn.GRU(input_size=3, hidden_size=5)
states, final = toy_rnn(toy_vectors)
print("every step:", list(states.shape), "  final:", list(final.shape))

figure, panels = plt.subplots(1, 3, figsize=(8, 2.6), sharey=True, layout="constrained")
for sample, (panel, length) in enumerate(zip(panels, toy_lengths.tolist())):
    panel.plot(states[:, sample].detach(), marker="o", markersize=4)
    panel.axvspan(
        length - 0.5, len(toy) - 0.5, facecolor="none", edgecolor="silver", hatch="//", linewidth=0
    )
    panel.set(
        title=f"sample {sample}, length {length}",
        xlabel="step",
        xticks=range(len(toy)),
        xlim=(-0.5, len(toy) - 0.5),
    )
panels[0].set(ylabel="hidden state")
show(
    figure,
    alt="The hidden state of three sequences over four steps. In the two short ones, it keeps "
    "changing during the padding.",
)

# %% [markdown]
# Each line is one number of the state. It keeps changing during the padding, which is striped. So
# for a short sample, the last step is not its summary: it depends on the longest sample in the
# batch.
#
# torch's solution is a **packed sequence**. `pack_padded_sequence` takes the batch and its lengths,
# and keeps only the real steps. An RNN that gets this input stops each sample at its own end. Let
# us try.

# %%
with fails():
    pack_padded_sequence(toy, toy_lengths)

# %% [markdown]
# It needs the longest sample first. To see why, put the columns in that order by hand.

# %%
toy_sorted, sorted_lengths = toy[:, [0, 2, 1]], torch.tensor([4, 2, 1])
show(toy_sorted, lengths=sorted_lengths, time_first=True)

packed = pack_padded_sequence(toy_sorted, sorted_lengths)
print("data:       ", packed.data.tolist())
print("batch_sizes:", packed.batch_sizes.tolist())

# %% [markdown]
# `data` is the grid read row by row, without the padding, and `batch_sizes` says how many samples are
# still going at each step. With the longest first, those are always the leftmost columns, so the
# RNN simply works on a narrower batch as it goes.
#
# Sorting is a natural job for a collate function, but take care over two things. First, every field
# must move with its text. Second, you need a rule for **ties**, which are samples of equal length.
# Without one, the same samples give different batches when they arrive in another order.

# %%
for arrival in (["cat", "horse", "ant"], ["ant", "horse", "cat"]):
    print(arrival, "->", sorted(arrival, key=len, reverse=True))

# %% [markdown]
# ### Exercise 2: `sorted_collate` (2 points, about 12 minutes)
#
# Write `sorted_collate(batch, pad_id=0)`, which sorts labelled texts by length and pads them. Its
# batch has a row for each sample, which RNNs accept with `batch_first=True`.
#
# For example, samples with the ids 8, 5 and 3, and lengths 1, 2 and 1, come back as 5, 3, 8.
#
# - **Takes** a list of `B` samples `{"id": int, "text": list[int], "label": int}`. The ids are
#   distinct.
# - **Returns** a dict of `int64` tensors with exactly the keys in the table. The samples are in
#   order of length, **longest first**. Those of equal length are in order of **ascending `id`**.
#   Row `i` of every field belongs to the same sample. `L` is the longest text's length.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | Shape | Holds |
# |---|---|---|
# | `"id"` | `[B]` | the samples' ids |
# | `"text"` | `[B, L]` | each text, then `pad_id` to the end |
# | `"length"` | `[B]` | each text's true length |
# | `"label"` | `[B]` | the labels |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. A text may be empty, and `L` is 0 if all are empty.
# - `pad_id` may occur inside a text.
# - Ids, tokens and labels arrive exactly as they were. They may be negative, or as large as
#   `2**53 - 1`, which `float32` would round.
# - The given list must keep its order, and its texts their lengths.
#
# </details>

# %% answer="sorted_collate"
def sorted_collate(batch: list[dict], pad_id: int = 0) -> dict[str, Tensor]:
    """Return {"id": [B], "text": [B, L], "length": [B], "label": [B]}, longest first."""
    ### BEGIN SOLUTION
    ordered = sorted(batch, key=lambda sample: (-len(sample["text"]), sample["id"]))
    texts = [torch.tensor(sample["text"], dtype=torch.int64) for sample in ordered]
    return {
        "id": torch.tensor([sample["id"] for sample in ordered]),
        "text": pad_sequence(texts, batch_first=True, padding_value=pad_id),
        "length": torch.tensor([len(text) for text in texts]),
        "label": torch.tensor([sample["label"] for sample in ordered]),
    }
    ### END SOLUTION


# %% example="sorted_collate"
expect(
    sorted_collate([
        {"id": 8, "text": [4], "label": 10},
        {"id": 5, "text": [6, 7], "label": 11},
        {"id": 3, "text": [9], "label": 12},
    ]),
    {
        "id": torch.tensor([5, 3, 8]),
        "text": torch.tensor([[6, 7], [9, 0], [4, 0]]),
        "length": torch.tensor([2, 1, 1]),
        "label": torch.tensor([11, 12, 10]),
    },
)

# %% [markdown]
# Here it is on real words, each labelled with its number of phonemes. The ids say which sample
# each row came from, so that you can match a prediction to its word afterwards.

# %%
# %%needs sorted_collate
labelled = [
    {"id": i, "text": src.tolist(), "label": len(trg)} for i, (src, trg) in enumerate(pairs[:6])
]
in_order = sorted_collate(labelled)
show(in_order, vocabulary=dictionary.src_vocabulary)

backwards = sorted_collate(labelled[::-1])
print(
    "the same batch from the reversed list:",
    all(torch.equal(in_order[key], backwards[key]) for key in in_order),
)
print(
    "batch_sizes:",
    pack_padded_sequence(
        in_order["text"], in_order["length"], batch_first=True
    ).batch_sizes.tolist(),
)

# %% [markdown]
# ## Stop at the right step
#
# You need not always sort. With `enforce_sorted=False`, torch sorts for you and remembers the
# order. An RNN's final state comes back in your order, and so does `pad_packed_sequence`, which
# undoes packing.

# %%
packed = pack_padded_sequence(toy, toy_lengths, enforce_sorted=False)
print("packed in the order:", packed.sorted_indices.tolist())
print("unpacks to the original:", torch.equal(pad_packed_sequence(packed)[0], toy))

# %% [markdown]
# Could you skip packing, and pick each sample's last real step out of `states`? For the GRU above,
# yes. But a **bidirectional** RNN has a second state, which reads from the end to the start, and so
# reads the padding first. Its final state is `[2, B, H]`: the forward one, then the backward one.
# Here is sample 1 at its only real step, alone and in the batch.

# %%
torch.manual_seed(0)
two_way = nn.GRU(input_size=3, hidden_size=2, bidirectional=True)
for name, vectors in (("alone", toy_vectors[:1, 1:2]), ("padded", toy_vectors[:, 1:2])):
    forward, backward = two_way(vectors)[0][0, 0].detach().chunk(2)
    print(f"{name:7} forward {forward}   backward {backward}")

# %% [markdown]
# ### Exercise 3: `last_hidden` (3 points, about 12 minutes)
#
# Write `last_hidden(rnn, padded, lengths)`, which runs an RNN on a padded batch, and returns each
# sample's hidden state at its own end.
#
# For example, with lengths `[4, 1, 2]`, row 1 is the state after one step.
#
# - **Takes** `rnn`, an `nn.GRU` of one layer, time first; `padded`, a `float32` tensor `[L, B, F]`;
#   and `lengths`, an `int64` tensor `[B]`. The lengths come in any order. The padding may hold any
#   finite numbers.
# - **Returns** a `float32` tensor `[B, H]`, where `H` is `rnn.hidden_size`. Row `i` is the final
#   state that `rnn` reaches on sample `i` alone, without its padding, to within `1e-4`.
# - `rnn` may be bidirectional. Then the result is `[B, 2 * H]`: the final forward state, then the
#   final backward state.
# - Gradients flow back to `padded` and to the weights of `rnn`, so that a model can train through
#   your function.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The lengths run from 1 to `L`. No length is 0, and all may be below `L`.
# - `B` may be 1.
#
# </details>

# %% answer="last_hidden"
def last_hidden(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    """Return each sample's own final state: [B, H], or [B, 2 * H] if rnn is bidirectional."""
    ### BEGIN SOLUTION
    _, final = rnn(pack_padded_sequence(padded, lengths.cpu(), enforce_sorted=False))
    return torch.cat(final.unbind(), dim=1)
    ### END SOLUTION


# %% example="last_hidden"
# With every weight at 0, a GRU halves its state at each step. This bias then adds 0.5 to it.
halving = nn.GRU(input_size=1, hidden_size=1).requires_grad_(False)
for weights in halving.parameters():
    weights.zero_()
halving.bias_ih_l0[2] = 20.0

expect(
    last_hidden(halving, torch.zeros(4, 3, 1), torch.tensor([4, 1, 2])),
    torch.tensor([[0.9375], [0.5], [0.75]]),
    tolerance=1e-4,
)

# %% [markdown]
# _This is a good place to end the first sitting._
#
# ## The other side: training a decoder
#
# The RNN that reads the source is the **encoder**. A second one, the **decoder**, starts from the
# encoder's summary and generates the target, one token at a time. Its first input is a start token,
# called the **BOS token** (beginning of sequence). It stops by predicting the **EOS token** (end of
# sequence).
#
# In training, we give the decoder the true previous token at every step, whatever it predicted.
# This is called **teacher forcing**. It needs the target twice, one step apart:
#
# | step | 0 | 1 | 2 | 3 |
# |---|---|---|---|---|
# | the decoder's input | `<start>` (BOS) | K | AE | T |
# | it should predict | K | AE | T | `<end>` (EOS) |
#
# Both rows need padding, but not with the same value. Padding in the second row must not count in
# the loss. `cross_entropy` skips every position whose target equals its `ignore_index`, which is
# -100 by default.

# %%
predict("ignored-positions", 1.0)

# %% [markdown]
# But the decoder's input goes through an embedding, which needs a real token id.

# %%
with fails():
    nn.Embedding(10, 3)(torch.tensor([1, 7, -100]))

# %% [markdown]
# ### Exercise 4: `teacher_forcing_collate` (3 points, about 12 minutes)
#
# Write `teacher_forcing_collate(batch, pad_id=0, start_id=1, end_id=2)`, which builds a decoder's
# inputs and the tokens that it should predict. `start_id` is the BOS token, and `end_id` is the EOS
# token. You may call your `pair_collate`.
#
# For example, beside a target of two tokens, the target `[5]` gives the column `[1, 5, 0]` in
# `"trg_in"`, and `[5, 2, -100]` in `"trg_out"`.
#
# - **Takes** a list of `B` samples `(src, trg)`, each a pair of 1-D `int64` tensors.
# - **Returns** a dict of `int64` tensors with exactly the keys in the table. It is time first, so
#   column `i` is sample `i`. `S` is the longest source's length, and `T` the longest target's.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | Shape | Holds |
# |---|---|---|
# | `"src"` | `[S, B]` | each source, then `pad_id` to the end |
# | `"src_length"` | `[B]` | each source's true length |
# | `"trg_in"` | `[T + 1, B]` | `start_id`, the target, then `pad_id` to the end (no `end_id` is added) |
# | `"trg_out"` | `[T + 1, B]` | the target, `end_id`, then -100 to the end |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. Any sequence may be empty. `S` or `T` is 0 if all on that side are
#   empty.
# - The three special ids may equal each other, and may occur in the data.
# - Ids arrive exactly as they were, even ids as large as `2**53 - 1`, which `float32` would round.
#
# </details>

# %% answer="teacher_forcing_collate"
def teacher_forcing_collate(
    batch: list[tuple[Tensor, Tensor]], pad_id: int = 0, start_id: int = 1, end_id: int = 2
) -> dict[str, Tensor]:
    """Return {"src": [S, B], "src_length": [B], "trg_in": [T + 1, B], "trg_out": [T + 1, B]}."""
    ### BEGIN SOLUTION
    start, end = torch.tensor([start_id]), torch.tensor([end_id])
    return {
        "src": pad_sequence([src for src, _ in batch], padding_value=pad_id),
        "src_length": torch.tensor([len(src) for src, _ in batch]),
        "trg_in": pad_sequence([torch.cat([start, trg]) for _, trg in batch], padding_value=pad_id),
        "trg_out": pad_sequence([torch.cat([trg, end]) for _, trg in batch], padding_value=-100),
    }
    ### END SOLUTION


# %% example="teacher_forcing_collate"
expect(
    teacher_forcing_collate([(torch.tensor([3, 4, 8]), torch.tensor([5])),
                             (torch.tensor([9]), torch.tensor([6, 7]))]),
    {
        "src": torch.tensor([[3, 9], [4, 0], [8, 0]]),
        "src_length": torch.tensor([3, 1]),
        "trg_in": torch.tensor([[1, 1], [5, 6], [0, 7]]),
        "trg_out": torch.tensor([[5, 6], [2, 7], [-100, 2]]),
    },
)

# %% [markdown]
# ## The payoff: does a word sound the same in any batch?
#
# We train two small models on your batches, from the same starting weights. One summarises the word
# with your `last_hidden`. The other uses the encoder's final state after it has read the padding
# too.
#
# The decoder needs no lengths. It reads only forwards, so its padding comes after every prediction
# that counts. The -100 keeps the other predictions out of the loss.

# %%
class Pronouncer(nn.Module):
    def __init__(self, use_lengths):
        super().__init__()
        self.use_lengths = use_lengths
        self.letters = nn.Embedding(len(dictionary.src_vocabulary), 24)
        self.sounds = nn.Embedding(len(dictionary.trg_vocabulary), 24)
        self.encoder = nn.GRU(24, 40, bidirectional=True)
        self.decoder = nn.GRU(24, 80)
        self.head = nn.Linear(80, len(dictionary.trg_vocabulary))

    def summarise(self, batch):
        vectors = self.letters(batch["src"])
        if self.use_lengths:
            return last_hidden(self.encoder, vectors, batch["src_length"])
        _, (forward, backward) = self.encoder(vectors)
        return torch.hstack([forward, backward])

    def forward(self, batch):
        states, _ = self.decoder(self.sounds(batch["trg_in"]), self.summarise(batch)[None])
        return self.head(states)


train_pairs, test_pairs = pairs[:9000], pairs[-100:]

# %%
# %%needs last_hidden teacher_forcing_collate
models = {}
for name, use_lengths in (("with lengths", True), ("without", False)):
    torch.manual_seed(0)
    model = models[name] = Pronouncer(use_lengths)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    losses = []
    for batch in DataLoader(
        train_pairs, batch_size=50, shuffle=True, collate_fn=teacher_forcing_collate
    ):
        loss = F.cross_entropy(model(batch).flatten(0, 1), batch["trg_out"].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"{name:12} loss {losses[0]:.2f} at first, {np.mean(losses[-20:]):.2f} after one pass")

# %% [markdown]
# Both learn. Now each model pronounces words that it has not seen. This is **generation**: at
# inference there is no true target, so the decoder's next input is its own last prediction, until
# it predicts the EOS token. We try each word twice, alone and in one batch with all the others.
# After so little training, many pronunciations will be wrong. What matters here is whether the two
# results agree.

# %%
# %%needs last_hidden teacher_forcing_collate
@torch.no_grad()
def pronounce(model, batch_size):
    spoken = []
    for batch in DataLoader(test_pairs, batch_size, collate_fn=teacher_forcing_collate):
        state, token, steps = model.summarise(batch)[None], batch["trg_in"][:1], []
        for _ in range(14):
            output, state = model.decoder(model.sounds(token), state)
            token = model.head(output).argmax(2)
            steps.append(token)
        for column in torch.cat(steps).T.tolist():
            spoken.append(" ".join(dictionary.trg_vocabulary[i] for i in column).split(" <end>")[0])
    return spoken


spoken = {
    name: (pronounce(model, 1), pronounce(model, len(test_pairs))) for name, model in models.items()
}
for name, (alone, together) in spoken.items():
    changed = sum(one != other for one, other in zip(alone, together))
    print(f"{name}: {changed} of {len(test_pairs)} words change with their neighbours")
    for word, one, other in zip(dictionary.words[-100:-96], alone, together):
        print(f"    {word:12} alone: {one:28} in the batch: {other}")

# %% [markdown]
# With your lengths, a word sounds the same in any batch. Without them, the model has learned to
# expect padding after a word, and a word that is alone has none. The loss gave you no warning.
#
# ## Is packing faster, too?
#
# Packing skips the padding. How much time and memory does that save? Make a guess, and then measure
# it.
#
# We run a GRU's forward and backward pass on the same batches in three ways: with fixed padding,
# with dynamic padding, and packed. We use the lengths of our words, and then those of lesson 04's
# glosses, which vary much more. For memory, we count the bytes that torch keeps for the backward
# pass, apart from the weights.

# %%
torch.manual_seed(0)
timed_rnn = nn.GRU(32, 64)


def training_pass(vectors, lengths, pack):
    inputs = pack_padded_sequence(vectors, lengths, enforce_sorted=False) if pack else vectors
    timed_rnn(inputs)[1].sum().backward()


def bytes_kept(*arguments):
    sizes = {}

    def note(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        training_pass(*arguments)
    for weights in timed_rnn.parameters():
        sizes.pop(weights.untyped_storage().data_ptr(), None)
    return sum(sizes.values())


def seconds(*arguments):
    start = time.perf_counter()
    training_pass(*arguments)
    return time.perf_counter() - start


print(f"{'':26}{'ms a batch':>11}{'MB kept':>9}   against dynamic padding")
for source, all_lengths in (
    ("words", src_lengths),
    ("glosses", [len(text) for text in data.glosses().tokens]),
):
    costs = {"fixed padding": [], "dynamic padding": [], "packed": []}
    for lengths in torch.tensor(all_lengths[:256]).split(64):
        for way, measured in costs.items():
            steps = max(all_lengths) if way == "fixed padding" else int(lengths.max())
            arguments = (torch.randn(steps, len(lengths), 32), lengths, way == "packed")
            measured.append(
                (1000 * min(seconds(*arguments) for _ in range(2)), bytes_kept(*arguments) / 1e6)
            )
    for way, measured in costs.items():
        ms, megabytes = np.mean(measured, 0)
        time_ratio, memory_ratio = np.mean(measured, 0) / np.mean(costs["dynamic padding"], 0)
        print(f"{source:9}{way:17}{ms:11.1f}{megabytes:9.1f}  ",
              f"time × {time_ratio:.2f}, memory × {memory_ratio:.2f}")

# %% [markdown]
# Compare the packed rows with your guess. The memory saved depends on the share of padding, so it
# differs between datasets. The time also depends on your machine. Packing skips arithmetic, but it
# takes the same number of steps and adds work to each, so on a CPU it can even be slower. And the
# saving looks much larger against fixed padding than against dynamic padding. When you read a
# reported speed-up, ask what it was compared with.
#
# Use packing because it gives the right result, whether or not it is faster.
#
# ## In your own words
#
# A colleague pads `trg_out` with the pad id, 0, and calls `cross_entropy` with its defaults. They
# are pleased: with larger batches, their loss is lower than ever. The cell below scores an imaginary
# model that knows nothing about sounds, and has learned only where the padding is. Why does its loss
# fall as the batch grows? What should your colleague change?

# %%
sound_count = len(dictionary.trg_vocabulary)
for batch_size in (1, 8, 512):
    answers = pad_sequence([trg for _, trg in pairs[:batch_size]]).flatten()
    scores = torch.zeros(len(answers), sound_count)
    scores[answers == 0, 0] = 20.0
    print(f"a batch of {batch_size:3}: loss {F.cross_entropy(scores, answers):.2f}")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** The loss is a mean over all scored positions, and here the padding is scored.
# Padding is trivial to predict, so each such position adds almost nothing to the sum and one to the
# count. A larger batch is likely to have a longer longest target, and so a greater share of padding:
# the loss falls, although the model is no better at any real sound. They should pad the answers with
# -100, or pass `ignore_index=0` if 0 is never a real answer, so that only real positions count.
#
# **Rubric.** One part each:
# - says that the padding is scored, and is easy to predict;
# - links a larger batch to a greater share of padding, and not to a better model;
# - proposes -100 or `ignore_index`.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Pad each side separately**, to its own longest and with its own pad id. To put time first, use
#   `transpose`. `view` mixes the samples.
# - **Sort whole samples**, never one field, and give ties a rule.
# - **An RNN reads padding like any other input.** Pack with the lengths, and it stops at each
#   sample's end.
# - **Pad a decoder's input with a token id, and its targets with -100.**
#
# One more to think about: `sorted_collate` allows an empty text. Try packing such a batch. What
# should an RNN's summary of an empty text be?
#
# ## In the libraries
#
# -
#   [`pack_padded_sequence`](https://docs.pytorch.org/docs/stable/generated/torch.nn.utils.rnn.pack_padded_sequence.html)
#   packs a batch for an RNN, and
#   [`pad_packed_sequence`](https://docs.pytorch.org/docs/stable/generated/torch.nn.utils.rnn.pad_packed_sequence.html)
#   unpacks it.
# -
#   [`CrossEntropyLoss`](https://docs.pytorch.org/docs/stable/generated/torch.nn.CrossEntropyLoss.html)
#   describes `ignore_index`.
# - Hugging Face's
#   [`DataCollatorForSeq2Seq`](https://huggingface.co/docs/transformers/main_classes/data_collator)
#   pads sources with the pad token and `labels` with -100. Its batches are batch first.
#
# **Next:** [06 · Volumes and signals](06_volumes_and_signals.ipynb), where the variable-length
# dimension is the depth of a CT scan, and the pad value has a physical meaning.
