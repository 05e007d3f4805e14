# %% [markdown]
# # 12 · Language models
#
# The labels of a language model are its own text, so the collate function decides what it learns.
# In this lesson a tiny transformer learns from your batches to generate dictionary definitions. By
# the end you can:
#
# - build labels that teach the answer, and teach the model when to stop;
# - pad prompts for generation, so that a model gives the same result in a batch as it does alone;
# - pack many texts into one row with no padding, and show that the loss does not change;
# - hide random tokens for a masked language model.
#
# **Time:** about 100 minutes, in two sittings of about 50. **You need:** padding and masks
# ([lesson 04](04_padding.ipynb)). You do not need to know how a transformer works.
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell.

# %% setup=true
import itertools
import random
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## A model that does not stop
#
# Each sample has a **prompt**, which we give to the model, and an **answer**, which the model
# should generate. Our prompts are nouns from WordNet, and the answers are their **glosses**, or
# definitions.
#
# Each answer ends with an **EOS token** (end of sequence). By generating this token, the model says
# that it has finished. In our vocabulary it is `<end>`. We use only short glosses made of common
# words, so that training takes a few seconds.

# %%
glosses = data.glosses()
words = glosses.vocabulary[:2000]
EOS = words.index("<end>")

by_prompt = {}
for word, gloss in zip(glosses.words, glosses.tokens):
    prompt = glosses.encode(f"{word} is")
    if len(gloss) <= 12 and all(EOS < token < len(words) for token in prompt + gloss):
        by_prompt[tuple(prompt)] = {"prompt": prompt, "answer": [*gloss, EOS]}
samples = list(by_prompt.values())

print(len(samples), "samples")
for sample in samples[:3]:
    print(f"{glosses.decode(sample['prompt']):16} | {glosses.decode(sample['answer'])}")

# %% [markdown]
# A **causal language model** reads a row of token ids. At each position it predicts the next token:
# it gives a score, or **logit**, to every token in the vocabulary.
#
# ### Attention
#
# To predict the next token, a position needs information from the tokens before it. A transformer
# collects that with **attention**. Each token gives a weight to every token in its row, and takes
# the weighted average of their vectors. We say that it **attends to** them.
#
# Two kinds of token must get a weight of 0. One is later tokens, because the model must predict
# those. (That is what "causal" means.) The other is padding, which is not part of the text. Here
# are the weights for three real tokens and one pad token, when all the scores are equal. Row `i`
# holds the weights that token `i` gives.

# %%
is_real = torch.tensor([True, True, True, False])
is_not_later = torch.ones(4, 4, dtype=torch.bool).tril()
scores = torch.zeros(4, 4)  # a real model computes these from the tokens
print(scores.masked_fill(~(is_not_later & is_real), -torch.inf).softmax(dim=1))

# %% [markdown]
# The model can build `is_not_later` itself. But only the collate function knows which tokens are
# padding, so the batch must carry `is_real`. This is the mask from lesson 04. With transformers,
# its usual name is `attention_mask`.
#
# Besides the token ids, our model takes two tensors:
#
# - `allowed`, where `[i, j]` is `True` if token `i` may attend to token `j`. `logits_of` builds it
#   from the `attention_mask`.
# - `position_ids`, the position of each token in its text: 0, 1, 2 and so on. The model uses them
#   to know the order of the words.
#
# Notice the **shift** in `loss_of`: the logits at one position are compared with the label at the
# next. The causal models of Hugging Face `transformers` also shift inside the model. So the collate
# function must not shift the labels.

# %%
class TinyLM(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.token, self.position = nn.Embedding(len(words), width), nn.Embedding(128, width)
        self.layer = nn.TransformerEncoderLayer(
            width, nhead=1, dim_feedforward=128, dropout=0.0, batch_first=True, norm_first=True
        )
        self.head = nn.Linear(width, len(words))

    def forward(self, input_ids, position_ids, allowed):
        """[B, L], [B, L] and [B, L, L] give logits [B, L, len(words)]."""
        vectors = self.token(input_ids) + self.position(position_ids)
        return self.head(self.layer(vectors, src_mask=~allowed))  # this layer's True means "may not"


def logits_of(model, batch):
    ids, mask = batch["input_ids"], batch["attention_mask"]
    places = torch.arange(ids.shape[1])
    # Padding may attend to itself, so that every token has something to attend to.
    allowed = (places[:, None] > places) & mask[:, None, :] | (places[:, None] == places)
    return model(ids, batch.get("position_ids", places), allowed)


def loss_of(logits, labels, reduction="mean"):
    next_labels = F.pad(labels[:, 1:], (0, 1), value=-100)
    return F.cross_entropy(logits.flatten(0, 1), next_labels.flatten(), reduction=reduction)


def train(collate_fn):
    torch.manual_seed(0)
    model = TinyLM()
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(16):
        optimizer.param_groups[0]["lr"] = 0.015 * (1 - epoch / 16)
        for batch in DataLoader(samples, batch_size=32, shuffle=True, collate_fn=collate_fn):
            loss = loss_of(logits_of(model, batch), batch["labels"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f"last loss {loss.item():.2f}")
    return model


@torch.no_grad()
def generate(model, prompt, most=18):
    """Append the most likely token, until it is the EOS token or there are `most` tokens."""
    answer = []
    while len(answer) < most and EOS not in answer:
        ids = torch.tensor([prompt + answer])
        batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids, dtype=torch.bool)}
        answer.append(int(logits_of(model, batch)[0, -1].argmax()))
    return answer


# %% [markdown]
# The model should not be trained to generate padding. The special label -100 prevents that. Run the
# next cell to see the question, put your guess in place of the `...`, and run it again.

# %%
predict("ignored-label-loss", [True, False, True])

# %% [markdown]
# Many language models have no pad token, so people pad with the EOS token. The collate function
# below does that, in a way that you will often see. We train with it, and then ask the model for
# some definitions.

# %%
def naive_collate(batch):
    rows = [torch.tensor(sample["prompt"] + sample["answer"]) for sample in batch]
    ids = pad_sequence(rows, batch_first=True, padding_value=EOS)
    labels = ids.masked_fill(ids == EOS, -100)
    return {"input_ids": ids, "attention_mask": ids != EOS, "labels": labels}


naive_model = train(naive_collate)
for sample in samples[:3]:
    print(glosses.decode(sample["prompt"]), "|", glosses.decode(generate(naive_model, sample["prompt"])))

# %% [markdown]
# There was no error, and the loss is low. But the model continues until we stop it. Can you see
# why?

# %%
predict("tokens-left-as-targets", [5, 6, -100, -100, -100])

# %% [markdown]
# The EOS token was never a target, so the model learned never to generate it.
#
# ## Labels that teach the right thing
#
# We want the loss on the whole answer, including its EOS token, and on nothing else. We leave out
# the prompt too, because the model will always be given it.
#
# Here is the batch that we want for two small samples, written by hand. Their prompts are `[5, 8]`
# and `[7]`. The id 2 is both the EOS token and the pad token.

# %%
show({
    "input_ids": torch.tensor([[5, 8, 6, 9, 2], [7, 4, 2, 2, 2]]),
    "attention_mask": torch.tensor([[True, True, True, True, True], [True, True, True, False, False]]),
    "labels": torch.tensor([[-100, -100, 6, 9, 2], [-100, 4, 2, -100, -100]]),
})

# %% [markdown]
# ### Exercise 1: `causal_lm_collate` (3 points, about 12 minutes)
#
# Write `causal_lm_collate(batch, pad_id)`, which batches prompts and answers so that a language
# model learns only the answers.
#
# For example, the prompt `[5]` and the answer `[6, 2]` have the labels `[-100, 6, 2]`, even when
# `pad_id` is 2. (The loss ignores the label -100.)
#
# - **Takes** a list of one or more samples `{"prompt": list[int], "answer": list[int]}`. `pad_id`
#   may occur anywhere in them. In particular, it may be the EOS token that ends the answer.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. A
#   row is the prompt and then the answer, and `L` is the length of the longest row. Nothing is
#   shifted.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"input_ids"` | `int64` | `[B, L]` | each row, padded at the end with `pad_id` |
# | `"attention_mask"` | `bool` | `[B, L]` | `True` on the prompt and the answer |
# | `"labels"` | `int64` | `[B, L]` | the answer's ids, in the same positions; -100 on the prompt and the padding |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A prompt may be empty. An answer never is.
# - Ids are 0 or more. They may be as large as `2**53 - 1`, and must stay exact. (A conversion to
#   `float32` would round them.)
# - The inner lists are inputs too: do not mutate them.
#
# </details>

# %% answer="causal_lm_collate"
def causal_lm_collate(batch: list[dict], pad_id: int) -> dict[str, Tensor]:
    """Return {"input_ids": [B, L], "attention_mask": [B, L], "labels": [B, L]}."""
    ### BEGIN SOLUTION
    rows = [torch.tensor(sample["prompt"] + sample["answer"]) for sample in batch]
    labels = [torch.tensor([-100] * len(sample["prompt"]) + sample["answer"]) for sample in batch]
    lengths = torch.tensor([len(row) for row in rows])
    return {
        "input_ids": pad_sequence(rows, batch_first=True, padding_value=pad_id),
        "attention_mask": torch.arange(int(lengths.max())) < lengths[:, None],
        "labels": pad_sequence(labels, batch_first=True, padding_value=-100),
    }
    ### END SOLUTION


# %% example="causal_lm_collate"
expect(
    causal_lm_collate([{"prompt": [5], "answer": [6, 2]}, {"prompt": [7], "answer": [2]}], pad_id=2),
    {
        "input_ids": torch.tensor([[5, 6, 2], [7, 2, 2]]),
        "attention_mask": torch.tensor([[True, True, True], [True, True, False]]),
        "labels": torch.tensor([[-100, 6, 2], [-100, 2, -100]]),
    },
)

# %% [markdown]
# ## The payoff: a model that stops
#
# We use the same model, initial weights and samples, and we still pad with the EOS token. Only the
# collate function is new.

# %%
# %%needs causal_lm_collate
model = train(partial(causal_lm_collate, pad_id=EOS))
for sample in samples[:3]:
    print(glosses.decode(sample["prompt"]), "|", glosses.decode(generate(model, sample["prompt"])))

# %%
# %%needs causal_lm_collate
asked = samples[:30]
true_lengths = [len(sample["answer"]) for sample in asked]
figure, panels = plt.subplots(1, 2, figsize=(7.5, 3), sharey=True, layout="constrained")
for panel, name, each in zip(panels, ("naive_collate", "causal_lm_collate"), (naive_model, model)):
    generated = [generate(each, sample["prompt"]) for sample in asked]
    panel.plot([2, 13], [2, 13], color="0.8", zorder=0)
    panel.scatter(true_lengths, [len(answer) for answer in generated], alpha=0.4)
    panel.set(title=f"{name}: {sum(EOS in answer for answer in generated)} of {len(asked)} stop",
              xlabel="tokens in the true answer")
panels[0].set(ylabel="tokens generated (at most 18)", yticks=range(0, 19, 3))
show(figure, alt="Two scatter plots of generated length against true length. With naive_collate, "
     "every answer runs to the limit of 18 tokens. With causal_lm_collate, most dots "
     "are on or near the line of equal lengths.")

# %% [markdown]
# A dot on the grey line is an answer of the right length. Our tiny model can only memorise glosses,
# and it may confuse some of them. But a large model that is trained on the naive labels fails in
# the same way, and the loss gives no warning. Always read what a model generates.
#
# ## Left padding for generation
#
# Using a trained model is called **inference**. For a causal language model, that usually means
# **generation**: predict one token, append it, and repeat.
#
# `generate` handles one prompt at a time, and reads its prediction from the last position. Now
# think of a batch that is padded on the right. The last position of a short row is padding, and its
# new tokens would come after a gap. So for generation, we pad on the left.

# %%
show({
    "input_ids": torch.tensor([[5, 6, 7], [2, 2, 8]]),
    "attention_mask": torch.tensor([[True, True, True], [False, False, True]]),
    "position_ids": torch.tensor([[0, 1, 2], [0, 0, 0]]),
})

# %% [markdown]
# Look at the position ids. The token 8 is in column 2, but it is the first token of its text. So
# its position is 0, as it was in training. A cumulative sum, `cumsum`, is useful for this kind of
# counting.

# %%
print(torch.tensor([False, False, True, True, True]).cumsum(0))

# %% [markdown]
# ### Exercise 2: `left_pad_prompts` (2 points, about 10 minutes)
#
# Write `left_pad_prompts(prompts, pad_id)`, which batches prompts for generation, with the padding
# on the left.
#
# For example, `[[5, 6, 7], [8]]` with `pad_id=2` gives `"input_ids"` `[[5, 6, 7], [2, 2, 8]]` and
# `"position_ids"` `[[0, 1, 2], [0, 0, 0]]`.
#
# - **Takes** a list of one or more prompts, each a `list[int]`.
# - **Returns** a dict with exactly the keys in the table, and the prompts in their given order. `L`
#   is the longest prompt's length.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"input_ids"` | `int64` | `[B, L]` | padding with `pad_id`, then the prompt |
# | `"attention_mask"` | `bool` | `[B, L]` | `True` on the prompt |
# | `"position_ids"` | `int64` | `[B, L]` | 0 on the padding, then 0, 1, 2 and so on along the prompt |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A prompt may be empty. `L` is 0 if all of them are.
# - `pad_id` may occur inside a prompt.
# - Ids are 0 or more. They may be as large as `2**53 - 1`, and must stay exact. (A conversion to
#   `float32` would round them.)
# - The inner lists are inputs too: do not mutate them.
#
# </details>

# %% answer="left_pad_prompts"
def left_pad_prompts(prompts: list[list[int]], pad_id: int) -> dict[str, Tensor]:
    """Return {"input_ids": [B, L], "attention_mask": [B, L], "position_ids": [B, L]}."""
    ### BEGIN SOLUTION
    longest = max(len(prompt) for prompt in prompts)
    spare = [longest - len(prompt) for prompt in prompts]
    rows = [[pad_id] * count + prompt for count, prompt in zip(spare, prompts)]
    mask = torch.arange(longest) >= torch.tensor(spare)[:, None]
    return {
        "input_ids": torch.tensor(rows, dtype=torch.int64),
        "attention_mask": mask,
        "position_ids": (mask.cumsum(1) - 1).clamp(min=0),
    }
    ### END SOLUTION


# %% example="left_pad_prompts"
expect(
    left_pad_prompts([[5, 6, 7], [8]], pad_id=2),
    {
        "input_ids": torch.tensor([[5, 6, 7], [2, 2, 8]]),
        "attention_mask": torch.tensor([[True, True, True], [False, False, True]]),
        "position_ids": torch.tensor([[0, 1, 2], [0, 0, 0]]),
    },
)

# %% [markdown]
# Now we repeat the test from lesson 04. Does a prompt get the same result in a batch as it does
# alone? We compare the predicted next token, for three ways of batching the same prompts.

# %%
# %%needs causal_lm_collate left_pad_prompts
prompts = [sample["prompt"] for sample in samples[:100]]
alone = torch.tensor([generate(model, prompt, most=1)[0] for prompt in prompts])

yours = left_pad_prompts(prompts, EOS)
columns = torch.arange(yours["input_ids"].shape[1])
ways = {
    "padded on the right": causal_lm_collate([{"prompt": [], "answer": p} for p in prompts], EOS),
    "on the left, positions from the column": yours | {"position_ids": columns},
    "on the left, with your position ids": yours,
}
for name, batch in ways.items():
    changed = (logits_of(model, batch)[:, -1].argmax(1) != alone).sum()
    print(f"{name:39} next token changed for {changed} of {len(prompts)}")

# %% [markdown]
# You need both: padding on the left, and position ids that do not count the padding.
#
# **This is the end of the first sitting.** When you come back, select the next cell and choose
# Run > Run All Above Selected Cell.

# %% [markdown]
# ## Second sitting: packing, with no padding at all
#
# [Lesson 11](11_samplers.ipynb) reduces the padding. **Sequence packing** removes it. We put
# several sequences one after another in a single row, called a **pack**. (The packed sequences for
# RNNs in lesson 05 have a similar name, but work differently.)
#
# `cu_seqlens`, short for "cumulative sequence lengths", records the boundaries. Sequence `k` is the
# slice from `cu_seqlens[k]` to `cu_seqlens[k + 1]`. Here is a pack of `[5, 6, 2]`, `[7, 2]` and
# `[8, 2]`.

# %%
show({
    "input_ids": torch.tensor([5, 6, 2, 7, 2, 8, 2]),
    "labels": torch.tensor([-100, 6, 2, -100, 2, -100, 2]),
    "position_ids": torch.tensor([0, 1, 2, 0, 1, 0, 1]),
    "cu_seqlens": torch.tensor([0, 3, 5, 7]),
})

# %% [markdown]
# Each sequence must behave as if it were alone. That needs three things.
#
# 1. Its **position ids** start again from 0.
# 2. Its first **label** is -100. Otherwise, the shift would ask the end of one sequence to predict
#    the start of the next.
# 3. Its tokens **attend** only to tokens of the same sequence. For our model, we say this with a
#    **block mask**, like the one below.

# %%
picture = ["#......", "##.....", "###....", "...#...", "...##..", ".....#.", ".....##"]
toy_pack = [5, 6, 2, 7, 2, 8, 2]

figure, axes = plt.subplots(figsize=(3.6, 3.4), layout="constrained")
cells = [[cell == "#" for cell in row] for row in picture]
axes.pcolormesh(cells, cmap="Blues", vmin=-0.1, vmax=1.3, edgecolors="white")
axes.set_xticks(np.arange(7) + 0.5, toy_pack)
axes.set_yticks(np.arange(7) + 0.5, toy_pack)
axes.set(ylabel="this token (row)", xlabel="may attend to this one (column)")
axes.set(title="Dark is True", aspect="equal")
axes.invert_yaxis()
show(figure, alt="A 7 by 7 block mask. It has three dark lower triangles along the diagonal, of "
     "sizes 3, 2 and 2, one for each sequence.")

# %% [markdown]
# ### Exercise 3: `block_mask` (1 point, about 8 minutes)
#
# Write `block_mask(cu_seqlens)`, which builds the causal attention mask for sequences that are
# packed into one row.
#
# For example, `[0, 2, 3]` describes a sequence of two tokens and then a sequence of one. It gives
# `[[True, False, False], [True, True, False], [False, False, True]]`.
#
# - **Takes** an `int64` tensor `[n + 1]` for `n` sequences, with `n` at least 1. Sequence `k` is
#   the slice from `cu_seqlens[k]` to `cu_seqlens[k + 1]`. The values start at 0 and strictly
#   increase to `T`, the number of tokens.
# - **Returns** a `bool` tensor `[T, T]`. Entry `[i, j]` is `True` when tokens `i` and `j` are in
#   the same sequence and `j <= i`.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.

# %% answer="block_mask"
def block_mask(cu_seqlens: Tensor) -> Tensor:
    """Return a bool mask [T, T] that is True where token i may attend to token j."""
    ### BEGIN SOLUTION
    owner = torch.repeat_interleave(cu_seqlens.diff())
    return (owner[:, None] == owner).tril()
    ### END SOLUTION


# %% example="block_mask"
expect(
    block_mask(torch.tensor([0, 2, 3])),
    torch.tensor([[True, False, False], [True, True, False], [False, False, True]]),
)

# %% [markdown]
# ### Exercise 4: `pack_sequences` (3 points, about 18 minutes)
#
# Write `pack_sequences(sequences, max_len)`, which joins sequences into rows, or packs, with no
# padding. You choose which sequences share a pack, and in what order.
#
# For example, `[[5, 6, 2], [7, 2], [8, 2]]` with `max_len=8` might give the one pack in the table's
# last column.
#
# - **Takes** a list of one or more sequences, each a `list[int]` of 1 to `max_len` ids.
# - **Returns** a list of packs. Each sequence is in exactly one pack, whole. A pack has `n`
#   sequences (at least one) and `T` tokens (at most `max_len`). `T` may differ between packs.
# - A pack is a dict of 1-D `int64` tensors, with exactly the keys in the table.
# - **It is efficient:** the mean pack is at least three quarters full. It is enough to take the
#   sequences in order, and start a new pack when one does not fit.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | Shape | Holds | Example |
# |---|---|---|---|
# | `"indices"` | `[n]` | the index in `sequences` of each sequence in this pack | `[0, 1, 2]` |
# | `"input_ids"` | `[T]` | those sequences end to end, in that order | `[5, 6, 2, 7, 2, 8, 2]` |
# | `"labels"` | `[T]` | the same, with -100 for the first token of each sequence | `[-100, 6, 2, -100, 2, -100, 2]` |
# | `"position_ids"` | `[T]` | 0, 1, 2 and so on, starting again at each sequence | `[0, 1, 2, 0, 1, 0, 1]` |
# | `"cu_seqlens"` | `[n + 1]` | 0, then the cumulative sum of the lengths | `[0, 3, 5, 7]` |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Efficiency is measured with `max_len=128`, on the first 200 texts of `data.glosses()` that have
#   at most 30 tokens.
# - Ids are 0 or more. They may be as large as `2**53 - 1`, and must stay exact. (A conversion to
#   `float32` would round them.)
# - The inner lists are inputs too: do not mutate them.
#
# </details>

# %% answer="pack_sequences"
def pack_sequences(sequences: list[list[int]], max_len: int) -> list[dict[str, Tensor]]:
    """Return packs of {"indices", "input_ids", "labels", "position_ids", "cu_seqlens"}."""
    ### BEGIN SOLUTION
    groups, room = [], 0
    for index, sequence in enumerate(sequences):
        if len(sequence) > room:
            groups.append([])
            room = max_len
        groups[-1].append(index)
        room -= len(sequence)

    packs = []
    for group in groups:
        pack = {"indices": group, "input_ids": [], "labels": [], "position_ids": [], "cu_seqlens": [0]}
        for index in group:
            sequence = sequences[index]
            pack["input_ids"] += sequence
            pack["labels"] += [-100, *sequence[1:]]
            pack["position_ids"] += range(len(sequence))
            pack["cu_seqlens"].append(len(pack["input_ids"]))
        packs.append({key: torch.tensor(values) for key, values in pack.items()})
    return packs
    ### END SOLUTION


# %% example="pack_sequences"
expect(
    pack_sequences([[5, 6, 2]], max_len=4),
    [{
        "indices": torch.tensor([0]),
        "input_ids": torch.tensor([5, 6, 2]),
        "labels": torch.tensor([-100, 6, 2]),
        "position_ids": torch.tensor([0, 1, 2]),
        "cu_seqlens": torch.tensor([0, 3]),
    }],
)

# %% [markdown]
# Correct packing does not change what the model computes. To test that, we compute the loss of the
# same texts twice: in one padded batch, and in your packs. Then we leave out each of the three
# things in turn.
#
# Here the prompt counts as part of the answer, so the loss is higher than in training. Packs differ
# in size, so we sum the losses first, and divide at the end.

# %%
# %%needs causal_lm_collate block_mask pack_sequences
texts = [sample["prompt"] + sample["answer"] for sample in samples[:100]]
targets = sum(len(text) - 1 for text in texts)
padded = causal_lm_collate([{"prompt": [], "answer": text} for text in texts], EOS)
packs = pack_sequences(texts, 64)


@torch.no_grad()
def packed_loss(forget=None):
    total = 0
    for pack in packs:
        ids, size = pack["input_ids"], len(pack["input_ids"])
        positions = torch.arange(size) if forget == "positions" else pack["position_ids"]
        labels = ids if forget == "first labels" else pack["labels"]
        allowed = block_mask(torch.tensor([0, size]) if forget == "blocks" else pack["cu_seqlens"])
        total += loss_of(model(ids[None], positions[None], allowed[None]), labels[None], "sum")
    return total / targets


padded_loss = loss_of(logits_of(model, padded), padded["labels"]).item()
packed_size = sum(len(pack["input_ids"]) for pack in packs)
print(f"{'padded':32} loss {padded_loss:.4f}, {padded['input_ids'].numel():,} positions")
print(f"{'packed':32} loss {packed_loss():.4f}, {packed_size:,} positions")
for forget in ("positions", "first labels", "blocks"):
    print(f"{'packed, forgetting ' + forget:32} loss {packed_loss(forget):.4f}")

# %% [markdown]
# The first two losses are equal, and the packs have no padding. Each mistake gives a different
# loss, and none raises an error.
#
# Packing has its own cost: a `[T, T]` mask grows with the square of the pack's length. So long
# packs use variable-length attention on a GPU, such as **FlashAttention**. It takes `cu_seqlens`
# and needs no mask. It requires them as `int32`, and ours are `int64`, so convert them first:
# `pack["cu_seqlens"].to(device, torch.int32)`.
#
# ## Masked language models
#
# A **masked language model** (MLM), such as BERT, does not predict the next token. It sees a whole
# text with some tokens hidden, and predicts those tokens. A special **mask token**, with the id
# `mask_id`, replaces each hidden one.
#
# The word "mask" now has two meanings. A hidden token is still real data, so the attention mask is
# `True` on it. In this batch `mask_id` is 3, and the 6 and the 8 are hidden.

# %%
show({
    "input_ids": torch.tensor([[5, 3, 7, 9], [3, 4, 0, 0]]),
    "attention_mask": torch.tensor([[True, True, True, True], [True, True, False, False]]),
    "labels": torch.tensor([[-100, 6, -100, -100], [8, -100, -100, -100]]),
})

# %% [markdown]
# If the collate function chooses the tokens to hide, a text gets a new choice in every epoch. This
# is called **dynamic masking**.

# %% [markdown]
# ### Exercise 5: `mlm_collate` (2 points, about 10 minutes)
#
# Write `mlm_collate(batch, pad_id, mask_id, rate=0.15)`, which pads texts and hides random tokens,
# for a masked language model.
#
# For example, `[[5, 6, 7], [8, 4]]` with `pad_id=0` and `mask_id=3` might give `"input_ids"`
# `[[5, 3, 7], [3, 4, 0]]` and `"labels"` `[[-100, 6, -100], [8, -100, -100]]`.
#
# - **Takes** a list of one or more texts, each a `list[int]`. `rate` is from 0 to 1.
# - **Chooses** each real token with probability `rate`, anywhere in any row, and again at every
#   call. Padding is never chosen. You may use any generator, including torch's global one.
# - **Returns** a dict with exactly the keys in the table, and the texts in their given order. `L`
#   is the longest text's length.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"input_ids"` | `int64` | `[B, L]` | each text, with `mask_id` for every chosen token, padded at the end with `pad_id` |
# | `"attention_mask"` | `bool` | `[B, L]` | `True` on real tokens, chosen or not |
# | `"labels"` | `int64` | `[B, L]` | the original id of each chosen token; -100 everywhere else |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A text may be empty. `L` is 0 if all of them are.
# - `pad_id` and `mask_id` may occur inside a text.
# - A rate of 0 chooses no token, and a rate of 1 chooses all. For other rates, on 6,000 tokens or
#   more, the fraction chosen is within 0.05 of `rate`.
# - Ids are 0 or more. They may be as large as `2**53 - 1`, and must stay exact. (A conversion to
#   `float32` would round them.)
# - The inner lists are inputs too: do not mutate them.
#
# </details>

# %% answer="mlm_collate"
def mlm_collate(batch: list[list[int]], pad_id: int, mask_id: int, rate: float = 0.15) -> dict:
    """Return {"input_ids": [B, L], "attention_mask": [B, L], "labels": [B, L]}."""
    ### BEGIN SOLUTION
    rows = [torch.tensor(text, dtype=torch.int64) for text in batch]
    ids = pad_sequence(rows, batch_first=True, padding_value=pad_id)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(text) for text in batch])[:, None]
    chosen = (torch.rand(ids.shape) < rate) & mask
    return {
        "input_ids": ids.masked_fill(chosen, mask_id),
        "attention_mask": mask,
        "labels": ids.masked_fill(~chosen, -100),
    }
    ### END SOLUTION


# %% example="mlm_collate"
expect(
    mlm_collate([[5, 6], [8]], pad_id=0, mask_id=3, rate=1.0),
    {
        "input_ids": torch.tensor([[3, 3], [3, 0]]),
        "attention_mask": torch.tensor([[True, True], [True, False]]),
        "labels": torch.tensor([[5, 6], [8, -100]]),
    },
)

# %% [markdown]
# Here is one gloss in four epochs, with a high rate.

# %%
# %%needs mlm_collate
torch.manual_seed(0)
with_blank = [*words, "____"]
for _ in range(4):
    batch = mlm_collate([samples[0]["answer"][:-1]], pad_id=0, mask_id=len(words), rate=0.3)
    question = " ".join(with_blank[token] for token in batch["input_ids"][0])
    print(f"{question:66} | {glosses.decode(batch['labels'][batch['labels'] != -100])}")

# %% [markdown]
# BERT's own method has two more details. It never chooses special tokens, such as the separator at
# the end of a text. And it hides only 80% of the chosen tokens. It replaces 10% with a random
# token, and leaves 10% unchanged, because the model will see no mask tokens at inference.
#
# ## In your own words
#
# A colleague's collate function shifts the labels one position to the left, "because a language
# model predicts the next token". They train with a loss like our `loss_of`. The cell below shows
# the target that each position then gets. What will their model learn? Will the loss warn them?
# What would?

# %%
ids = torch.tensor(samples[0]["prompt"] + samples[0]["answer"])
their_labels = ids[1:]
for token, target in zip(ids[:5], their_labels[1:]):
    print(f"after {words[token]!r:12} the loss asks for {words[target]!r}")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** The loss shifts the labels again, so each position is trained to predict the token
# after next. That can be learned too, so the loss falls and no error is raised. But generation appends each
# prediction as the next token, so the text skips words and soon makes no sense. They would
# see it by reading what the model generates, or by printing one batch and checking that every label
# other than -100 equals the id in the same place. The shift must happen exactly once.
#
# **Rubric.** One part each:
# - says that the labels are shifted twice, so the model predicts two tokens ahead;
# - says that the loss still falls, so it gives no warning;
# - proposes reading generated text, or comparing a batch's labels with its ids.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Build labels from lengths**, never by comparing with the pad id. Put -100 on what the model
#   should not learn, keep the EOS token, and shift exactly once.
# - **For generation, pad on the left**, and count positions from the first real token.
# - **A pack needs three things for each sequence:** position ids from 0, a first label of -100, and
#   its own block in the mask. Test it by comparing its loss with a padded batch's.
#
# One more question: how would you change `pack_sequences` to keep prompts out of the loss?
#
# ## In the libraries
#
# Hugging Face `transformers` has a
# [data collator](https://huggingface.co/docs/transformers/main/main_classes/data_collator) for each
# of these jobs. You will run them in [lesson 16](16_hugging_face.ipynb).
#
# | Your function | In `transformers` |
# |---|---|
# | `causal_lm_collate` | `DataCollatorForSeq2Seq` pads your labels with -100. Take care with `DataCollatorForLanguageModeling(mlm=False)`: like `naive_collate`, it ignores every token that equals the pad id. |
# | `left_pad_prompts` | a tokenizer with `padding_side="left"`; see the [guide to generation](https://huggingface.co/docs/transformers/llm_tutorial) |
# | `pack_sequences` | `DataCollatorWithFlattening`, which makes one pack of each batch |
# | `mlm_collate` | `DataCollatorForLanguageModeling` |
#
# In torch itself, a [jagged tensor](https://docs.pytorch.org/docs/stable/nested.html) is stored
# like a pack. It calls the boundaries `offsets`.
#
# **Next:** [13 · Workers and ranks](13_workers_and_ranks.ipynb), where several processes load data
# at once, and each sample must still come exactly once.
