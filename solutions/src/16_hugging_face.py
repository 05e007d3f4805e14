# %% [markdown]
# # 16 · Hugging Face
#
# At work you will seldom pad text by hand. A tokenizer makes the ids, and a ready-made **data
# collator**, which is Hugging Face's name for a collate function, makes the batch. In this lesson
# you meet those tools, and check that they do what your own code does. By the end you can:
#
# - train a subword tokenizer, and truncate a text without losing its special tokens;
# - move labels from words to tokens, and measure what happens if you forget;
# - choose among five collators of `transformers`, and write one that it lacks;
# - convert between padded and jagged batches, and count how often `torch.compile` compiles again.
#
# **Time:** about 90 minutes, in two sittings. **You need:** padding and masks ([lesson 04](04_padding.ipynb)), and
# the label -100, which the loss ignores ([lesson 12](12_language_models.ipynb)).
#
# Run each cell in turn with Shift+Enter. After a restart of the kernel, choose Run > Run All Above
# Selected Cell. Cells that need one of your answers wait for it.
#
# A cell that starts with `%%requires` uses a library, and is skipped if you do not have it.
# `python run.py start` installs them all. Elsewhere, run `%pip install transformers datasets`.
# Your answers need only torch, and must not import these libraries.

# %% setup=true
import math
import random
import warnings

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# The libraries would like a widget for their progress bars. We draw none.
warnings.filterwarnings("ignore", message="IProgress not found")

# %% [markdown]
# ## Words that the vocabulary lacks
#
# So far we have given each word one id, from a vocabulary of the words that our dictionary
# definitions, the **glosses**, use at least twice. Try it on a new sentence.

# %%
glosses = data.glosses()
sentence = "a Tasmanian songbird with unmistakable yellowish wingtips"
print(glosses.decode(glosses.encode(sentence)))

# %% [markdown]
# Every word that is not in the vocabulary has become `<unk>`, and no model can get it back. A
# **subword tokenizer** solves this. It keeps common words whole, and spells rare ones in pieces.
#
# We train one with the `tokenizers` library, by **byte-pair encoding** (BPE): start from single
# characters, and keep joining the most frequent pair until the vocabulary is full. `##` marks a
# piece that continues a word. We also ask for two **special tokens** around every text, as the model
# BERT does: `[CLS]` opens it and `[SEP]` closes it.

# %%
# %%requires tokenizers transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

bpe = Tokenizer(models.BPE(unk_token="[UNK]"))
bpe.normalizer = normalizers.Lowercase()
bpe.pre_tokenizer = pre_tokenizers.Whitespace()
bpe.post_processor = processors.TemplateProcessing(single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)])
bpe.train_from_iterator(glosses.texts, trainers.BpeTrainer(
    vocab_size=2000, special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    continuing_subword_prefix="##", show_progress=False,
))

# This wrapper is what the rest of transformers expects.
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=bpe, pad_token="[PAD]", unk_token="[UNK]", cls_token="[CLS]", sep_token="[SEP]",
    mask_token="[MASK]", model_input_names=["input_ids", "attention_mask"],
)
pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
print(*tokenizer(sentence).tokens())
print(tokenizer(sentence)["input_ids"])

# %% [markdown]
# No word is lost now, with a much smaller vocabulary. The price is a longer sequence.
#
# A pretrained model must be used with its own tokenizer, because it has learnt what each of those
# ids means. The next cell is optional, and is the only one that needs a network. Set `download`
# to `True` to see how BERT splits our sentence.

# %%
# %%requires transformers
download = False
if download:
    from transformers import AutoTokenizer

    pretrained = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    print(*pretrained(sentence).tokens())

# %% [markdown]
# ## Too long for the model
#
# Many models learn one vector for each position, so they have a maximum length. Here is the
# table of a model with 32 positions, and our longest gloss.

# %%
position_vectors = nn.Embedding(32, 8)
longest_gloss = max(glosses.tokens, key=len)

with fails():
    position_vectors(torch.arange(len(longest_gloss)))

# %% [markdown]
# So a long text must be cut, which is called **truncation**. A slice looks like the obvious way.
# Run the next cell to see the question, put your guess in place of the `...`, and run it again.

# %%
predict("sliced-to-max-length", False)

# %% [markdown]
# A model that was trained with a closing token on every text now meets texts without one. Some
# classifiers read their answer from that very position. So we cut *between* the special tokens.
#
# One more setting belongs here. Many GPUs multiply matrices fastest when their sizes are
# multiples of 8, so collators can round the width of a batch up: `pad_to_multiple_of`. Below, 2 is `[CLS]`
# and 3 is `[SEP]`. We want the first sequence cut to 5 ids, and the width rounded up to a multiple of 4.

# %%
show([torch.tensor([2, 11, 12, 13, 14, 15, 3]), torch.tensor([2, 16, 3])])
show(torch.tensor([[2, 11, 12, 13, 3, 0, 0, 0], [2, 16, 3, 0, 0, 0, 0, 0]]), lengths=torch.tensor([5, 3]))

# %% [markdown]
# ### Exercise 1: `truncate_and_pad` (3 points, about 12 minutes)
#
# Write `truncate_and_pad(sequences, max_length, pad_id=0, pad_to_multiple_of=1)`, which cuts long
# sequences without losing their special tokens, and pads them into a batch.
#
# For example, with `max_length=4`, the sequences `[2, 5, 6, 7, 3]` and `[2, 8, 3]` give the ids
# `[[2, 5, 6, 3], [2, 8, 3, 0]]`.
#
# - **Takes** a list of one or more sequences, each a `list[int]`. The first and the last id of each
#   are its special tokens, whatever their values.
# - **Truncates** a sequence that has more than `max_length` ids. It keeps its first
#   `max_length - 1` ids, and its last id. Other sequences stay whole.
# - **Returns** a dict with exactly the keys in the table, and the sequences in their given order.
#   `L` is the greatest length after truncation, rounded up to a multiple of `pad_to_multiple_of`.
#   That rounding may take `L` past `max_length`.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"input_ids"` | `int64` | `[B, L]` | each sequence after truncation, then `pad_id` to the end |
# | `"attention_mask"` | `bool` | `[B, L]` | `True` on the ids that were kept, and `False` on padding |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A sequence has at least 2 ids, `max_length` is at least 2, and `pad_to_multiple_of` at least 1.
# - `pad_id` may occur in a sequence, as a special token too.
# - Ids arrive exactly as they were, even those too large for `float32` to hold (up to `2**53 - 1`).
# - No side effects: do not mutate the lists, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="truncate_and_pad"
def truncate_and_pad(
    sequences: list[list[int]], max_length: int, pad_id: int = 0, pad_to_multiple_of: int = 1
) -> dict[str, Tensor]:
    """Return {"input_ids": int64 [B, L], "attention_mask": bool [B, L]}."""
    ### BEGIN SOLUTION
    rows = [row[:-1][: max_length - 1] + row[-1:] for row in sequences]
    lengths = [len(row) for row in rows]
    width = math.ceil(max(lengths) / pad_to_multiple_of) * pad_to_multiple_of
    return {
        "input_ids": torch.tensor([row + [pad_id] * (width - len(row)) for row in rows]),
        "attention_mask": torch.arange(width) < torch.tensor(lengths)[:, None],
    }
    ### END SOLUTION


# %% example="truncate_and_pad"
expect(
    truncate_and_pad([[2, 5, 6, 7, 3], [2, 8, 3]], max_length=4, pad_to_multiple_of=3),
    {
        "input_ids": torch.tensor([[2, 5, 6, 3, 0, 0], [2, 8, 3, 0, 0, 0]]),
        "attention_mask": torch.tensor([[1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 0, 0]]).bool(),
    },
)

# %% [markdown]
# ## The same batch, from the libraries
#
# Hugging Face splits your function in two. Truncation concerns one text alone, so it is done once,
# before training, with the `map` method of the `datasets` library. Padding depends on the
# neighbours, so it is left to the collator.
#
# `map` adds the keys that your function returns as new columns. With `batched=True`, the function
# gets many rows at a time. `with_format("torch")` makes a row's lists come out as tensors.

# %%
# %%requires tokenizers transformers datasets
import datasets

datasets.disable_progress_bars()
table = datasets.Dataset.from_dict({"text": glosses.texts}).map(
    lambda rows: tokenizer(rows["text"], truncation=True, max_length=14),
    batched=True,
    remove_columns=["text"],
)
print(table)
print("a row:       ", table[2])
print("with_format: ", table.with_format("torch")[2])

with fails():
    next(iter(DataLoader(table.with_format("torch"), batch_size=4)))

# %% [markdown]
# That is the error of lesson 04: `with_format` does not pad. `DataCollatorWithPadding` does. Is its
# batch the same as yours?

# %%
# %%requires tokenizers transformers datasets
# %%needs truncate_and_pad
from transformers import DataCollatorWithPadding

collator = DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8)
theirs = next(iter(DataLoader(table, batch_size=4, collate_fn=collator)))
yours = truncate_and_pad(tokenizer(glosses.texts[:4])["input_ids"], 14, pad_to_multiple_of=8)

show(yours["input_ids"], mask=yours["attention_mask"], vocabulary=pieces)
for key in yours:
    print(f"{key:15} same values: {yours[key].tolist() == theirs[key].tolist()}, their dtype: {theirs[key].dtype}")

# %% [markdown]
# The values agree. But their mask holds the integers 1 and 0. Convert it
# with `.bool()` before you use it as an index, or torch will read those as row numbers.
#
# ## Labels for words, and a model that reads tokens
#
# In **token classification**, such as finding names in a text, people label each word. We can make
# such labels from our glosses. We give a word the label 1 if it starts with a capital letter.
# The tokenizer makes everything lower case, so the model will have to work that out.

# %%
words = ["a", "Tasmanian", "songbird", "of", "Australia"]
print([int(word[0].isupper()) for word in words])

# %% [markdown]
# The model makes one prediction for each token, and there are more tokens than words. The
# tokenizer's `word_ids` says which word each token came from, with `None` for a special token.

# %%
# %%requires tokenizers transformers
encoded = tokenizer(words, is_split_into_words=True)
print("token  ", *(f"{token:>9}" for token in encoded.tokens()))
print("word id", *(f"{word!s:>9}" for word in encoded.word_ids()))

# %% [markdown]
# The usual rule is to label the first token of each word, and to give all other tokens -100. Then
# every word counts once in the loss, however many pieces it has.
#
# | token | `[CLS]` | `tas` | `##man` | `##ian` | `bird` | `[SEP]` |
# |---|---|---|---|---|---|---|
# | word id | `None` | 0 | 0 | 0 | 1 | `None` |
# | label | -100 | **1** | -100 | -100 | **0** | -100 |
#
# Before you write that, here is a trap in the word ids.

# %%
predict("word-zero-is-falsy", [1, 1])

# %% [markdown]
# ### Exercise 2: `align_labels` (2 points, about 8 minutes)
#
# Write `align_labels(word_ids, word_labels)`, which turns one label for each word into one label
# for each token.
#
# For example, the word ids `[None, 0, 0, 1, None]` and the labels `[7, 4]` give
# `[-100, 7, -100, 4, -100]`.
#
# - **Takes** `word_ids`, a list with one entry for each token: the index of its word, or `None` for
#   a special token. The indices never go down, and the tokens of a word are next to each other.
#   `word_labels` is a list with one `int`, 0 or more, for each word.
# - **Returns** a plain `list[int]`, as long as `word_ids`. The first token of word `w` has
#   `word_labels[w]`. The word's later tokens, and all special tokens, have -100.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A word may have no tokens, because it was truncated or the tokenizer removed it. Its index is
#   then missing from `word_ids`, and its label is not used.
# - Special tokens may stand before, between or after the words, or there may be none.
# - Either list may be empty.
# - No side effects: do not mutate the lists, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="align_labels"
def align_labels(word_ids: list[int | None], word_labels: list[int]) -> list[int]:
    """Return one label for each token: its word's on a first token, and -100 on the rest."""
    ### BEGIN SOLUTION
    labels, previous = [], None
    for word in word_ids:
        labels.append(-100 if word is None or word == previous else word_labels[word])
        previous = word
    return labels
    ### END SOLUTION


# %% example="align_labels"
expect(align_labels([None, 0, 0, 1, None], [7, 4]), [-100, 7, -100, 4, -100])

# %% [markdown]
# `DataCollatorForTokenClassification` pads such labels with -100. Does it also align them? We give
# it one sample twice: with your labels, and with the words' own labels, unaligned.

# %%
# %%requires tokenizers transformers
# %%needs align_labels
from transformers import DataCollatorForTokenClassification

pad_tagged = DataCollatorForTokenClassification(tokenizer)
capitals = [int(word[0].isupper()) for word in words]
both = pad_tagged([{**encoded, "labels": labels} for labels in (align_labels(encoded.word_ids(), capitals), capitals)])

for name, row in zip(("token", "aligned", "unaligned"), (encoded.tokens(), *both["labels"].tolist())):
    print(f"{name:12}", *(f"{cell:>9}" for cell in row))

# %% [markdown]
# It does not, and it does not complain. It pads the short list to the right shape, with the labels
# under the wrong tokens.
#
# ## The payoff: how much does alignment matter?
#
# We train a small BERT from `transformers` twice, from the same starting weights: on your labels,
# and on the unaligned ones. A Hugging Face model takes the batch's keys as its arguments, so
# `model(**batch)` works, and it returns the loss when one of the keys is `labels`.

# %%
# %%requires tokenizers transformers
# %%needs align_labels
from transformers import BertConfig, BertForTokenClassification

tagged = {"aligned": [], "unaligned": []}
for text in glosses.texts[:7000]:
    word_labels = [int(word[0].isupper()) for word in text.split()]
    tokens = tokenizer(text.split(), is_split_into_words=True, truncation=True, max_length=24)
    for name, labels in zip(tagged, (align_labels(tokens.word_ids(), word_labels), word_labels[:24])):
        tagged[name].append({"input_ids": tokens["input_ids"], "labels": labels})

config = BertConfig(vocab_size=len(tokenizer), hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
                    intermediate_size=64, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
validation = pad_tagged(tagged["aligned"][6000:])
found = {}
for name, samples in tagged.items():
    torch.manual_seed(0)
    model = BertForTokenClassification(config)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.005)
    for batch in DataLoader(samples[:6000], batch_size=48, shuffle=True, collate_fn=pad_tagged):
        loss = model(**batch).loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    with torch.no_grad():
        guesses = model.eval()(**validation).logits.argmax(2)
    is_right = (guesses == validation["labels"]).float()
    found[name] = is_right[validation["labels"] == 1].mean().item()
    print(f"{name:12} last loss {loss.item():.2f}, words right: {is_right[validation['labels'] != -100].mean():.1%}")

figure, axes = plt.subplots(figsize=(7, 1.8), layout="constrained")
axes.bar_label(axes.barh(list(found), [100 * share for share in found.values()]), fmt="%.0f%%", padding=3)
axes.invert_yaxis()
axes.set(xlim=(0, 100), xlabel="capitalised words that the model finds, in the validation set (%)")
show(figure, alt="Two bars. The model trained on aligned labels finds far more of the capitalised words.")

# %% [markdown]
# Both models train, and both get most words right, because most words have no capital. Only the
# words that we care about show the damage. **Print one batch's tokens beside its labels before you
# train.** No shape check finds this bug.
#
# `Trainer`, the library's own training loop, builds the same `DataLoader` for you. It takes any
# collate function as its `data_collator`, including your own. Set `remove_unused_columns=False` in
# its arguments, or your function will get only the keys that the model takes.
#
# **This is a good place to stop.** When you come back, choose Run > Run All Above Selected Cell.
#
# ## A collator that `transformers` lacks
#
# Chat models are tuned on **preference pairs**: a prompt, an answer that a person chose, and an
# answer that they rejected. The loss compares the model's scores for the two answers. To get both
# from one forward pass, `B` samples become `2B` rows: first all the chosen rows, then all the
# rejected rows. `scores.chunk(2)` then gives two halves that line up.
#
# Here are two samples, and the batch that we want. Each prompt is in two rows. As in lesson 12,
# the labels are -100 everywhere but on the answer.

# %%
pairs = [{"prompt": [5, 6], "chosen": [11, 3], "rejected": [21, 22, 3]}, {"prompt": [7], "chosen": [12, 3], "rejected": [3]}]
show({
    "input_ids": torch.tensor([[5, 6, 11, 3, 0], [7, 12, 3, 0, 0], [5, 6, 21, 22, 3], [7, 3, 0, 0, 0]]),
    "attention_mask": torch.arange(5) < torch.tensor([[4], [3], [5], [2]]),
    "labels": torch.tensor([[-100, -100, 11, 3, -100], [-100, 12, 3, -100, -100], [-100, -100, 21, 22, 3], [-100, 3, -100, -100, -100]]),
})

# %% [markdown]
# ### Exercise 3: `preference_collate` (3 points, about 12 minutes)
#
# Write `preference_collate(batch, pad_id)`, which puts the chosen and the rejected answers of `B`
# samples into one batch of `2B` rows.
#
# For example, the prompt `[5]` with the chosen answer `[6, 2]` and the rejected answer `[7]` gives
# the ids `[[5, 6, 2], [5, 7, 0]]` and the labels `[[-100, 6, 2], [-100, 7, -100]]`, if `pad_id` is 0.
#
# - **Takes** a list of one or more samples `{"prompt": list[int], "chosen": list[int], "rejected": list[int]}`.
# - Row `i` is sample `i`'s prompt and then its chosen answer. Row `B + i` is the same prompt and
#   then its rejected answer. `L` is the length of the longest of all `2B` rows.
# - **Returns** a dict with exactly the keys in the table.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"input_ids"` | `int64` | `[2B, L]` | each row, then `pad_id` to the end |
# | `"attention_mask"` | `bool` | `[2B, L]` | `True` on the prompt and the answer |
# | `"labels"` | `int64` | `[2B, L]` | the row's answer, in the same positions as in `"input_ids"`; -100 on the prompt and the padding |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A prompt may be empty, an answer never. The two answers may be equal.
# - `pad_id` may occur anywhere, as an answer's EOS (end-of-sequence) token too.
# - Ids arrive exactly as they were, even those too large for `float32` to hold (up to `2**53 - 1`).
# - No side effects: do not mutate the samples or their lists, keep nothing between calls, and never
#   change a result that you have returned.
#
# </details>

# %% answer="preference_collate"
def preference_collate(batch: list[dict], pad_id: int) -> dict[str, Tensor]:
    """Return {"input_ids", "attention_mask", "labels"}, each [2B, L], with the chosen rows first."""
    ### BEGIN SOLUTION
    rows = [(sample["prompt"], sample[side]) for side in ("chosen", "rejected") for sample in batch]
    ids = [torch.tensor(prompt + answer) for prompt, answer in rows]
    labels = [torch.tensor([-100] * len(prompt) + answer) for prompt, answer in rows]
    lengths = torch.tensor([len(row) for row in ids])
    return {
        "input_ids": pad_sequence(ids, batch_first=True, padding_value=pad_id),
        "attention_mask": torch.arange(int(lengths.max())) < lengths[:, None],
        "labels": pad_sequence(labels, batch_first=True, padding_value=-100),
    }
    ### END SOLUTION


# %% example="preference_collate"
expect(
    preference_collate([{"prompt": [5], "chosen": [6, 2], "rejected": [7]}, {"prompt": [8], "chosen": [9], "rejected": [4]}], pad_id=0),
    {
        "input_ids": torch.tensor([[5, 6, 2], [8, 9, 0], [5, 7, 0], [8, 4, 0]]),
        "attention_mask": torch.tensor([[1, 1, 1], [1, 1, 0], [1, 1, 0], [1, 1, 0]]).bool(),
        "labels": torch.tensor([[-100, 6, 2], [-100, 9, -100], [-100, 7, -100], [-100, 4, -100]]),
    },
)

# %% [markdown]
# Once the rows are laid out, two of the library's collators could pad them. `DataCollatorForSeq2Seq`
# keeps the labels that you give it, and pads them with -100. `DataCollatorForLanguageModeling` with
# `mlm=False` makes labels of its own. We compare both with yours. Like many language models, this
# tokenizer will pad with its closing token, 3.

# %%
# %%requires tokenizers transformers
# %%needs preference_collate
from transformers import DataCollatorForLanguageModeling, DataCollatorForSeq2Seq

pads_with_eos = PreTrainedTokenizerFast(tokenizer_object=bpe, pad_token="[SEP]")
laid_out = [{"input_ids": pair["prompt"] + pair[side], "labels": [-100] * len(pair["prompt"]) + pair[side]}
            for side in ("chosen", "rejected") for pair in pairs]

yours = preference_collate(pairs, pad_id=3)
seq2seq = DataCollatorForSeq2Seq(pads_with_eos)(laid_out)
causal = DataCollatorForLanguageModeling(pads_with_eos, mlm=False)([row["input_ids"] for row in laid_out])
print("ForSeq2Seq has your values:", all(yours[key].tolist() == seq2seq[key].tolist() for key in yours))
print("first row of ids:          ", yours["input_ids"][0].tolist())
print("your labels:               ", yours["labels"][0].tolist())
print("ForLanguageModeling labels:", causal["labels"][0].tolist())

# %% [markdown]
# Look at the last line. The prompt is in the loss, and the real 3 is not: this collator finds
# padding by comparing with the pad id. That is the bug of lesson 12, which gives a model that never
# stops. With `mlm=True`, its default, the same class hides random tokens for a model like BERT.
#
# Now a model that trains on your batches. A **reward model** gives each row one score, and learns to
# score the chosen answer above the rejected one. Our prompt names a class, such as "animal". The
# chosen answer is a gloss of that class, and the rejected answer is a gloss of another.

# %%
rng = random.Random(0)
preferences = []
for text, label in zip(glosses.tokens, glosses.labels):
    other = rng.randrange(len(glosses))
    if glosses.labels[other] != label:
        preferences.append({"prompt": glosses.encode(glosses.classes[label]), "chosen": text, "rejected": glosses.tokens[other]})


class RewardModel(nn.Module):
    """Scores a row by how well the answer's words match the prompt's."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(len(glosses.vocabulary), 16)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, batch):
        vectors = self.embedding(batch["input_ids"])
        is_answer = batch["labels"] != -100
        is_prompt = batch["attention_mask"] & ~is_answer
        return ((vectors * is_prompt[..., None]).sum(1) * (vectors * is_answer[..., None]).sum(1)).sum(1)


# %%
# %%needs preference_collate
torch.manual_seed(0)
reward = RewardModel()
optimiser = torch.optim.Adam(reward.parameters(), lr=0.02)
held_out = preference_collate(preferences[-1000:], pad_id=0)


def report(when):
    chosen, rejected = reward(held_out).chunk(2)
    print(f"{when} training, it prefers the chosen answer in {(chosen > rejected).float().mean():.0%} of new pairs")


report("before")
for batch in DataLoader(preferences[:-1000], batch_size=64, collate_fn=lambda samples: preference_collate(samples, 0)):
    chosen, rejected = reward(batch).chunk(2)
    loss = -F.logsigmoid(chosen - rejected).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
report("after")

# %% [markdown]
# ## No padding at all
#
# A variable-length batch need not be a rectangle. In the **jagged** layout, the rows lie end to end
# in one tensor, `values`. A second tensor, `offsets`, says where each row starts, and ends with the
# total. Row `i` is `values[offsets[i] : offsets[i + 1]]`. Here is one batch in both layouts.

# %%
show(torch.tensor([[7, 0, 2], [4, 0, 0], [9, 5, 0]]), lengths=torch.tensor([3, 1, 2]))

toy_values, toy_offsets = torch.tensor([7, 0, 2, 4, 9, 5]), torch.tensor([0, 3, 4, 6])
print("values: ", toy_values.tolist())
print("offsets:", toy_offsets.tolist())
print("row 2:  ", toy_values[toy_offsets[2] : toy_offsets[3]].tolist())

# %% [markdown]
# You have met these offsets before, as `ptr` for graphs and as `cu_seqlens` for packed text. Some
# layers want one layout and some the other, so the conversion should be fast. One indexing step does
# most of the work.

# %%
predict("indexed-by-a-mask", [7, 0, 2, 4])

# %% [markdown]
# ### Exercise 4: `padded_to_jagged` (1 point, about 5 minutes)
#
# Write `padded_to_jagged(padded, mask)`, which removes the padding from a batch.
#
# For example, `[[7, 0, 2], [4, 0, 0]]`, with a mask that is `True` on the whole first row and on the
# 4, gives the values `[7, 0, 2, 4]` and the offsets `[0, 3, 4]`.
#
# - **Takes** `padded`, a tensor `[B, L, *]` of any dtype, where `*` stands for any further
#   dimensions, or none. `mask` is a `bool` tensor `[B, L]` that is `True` on the real positions.
# - **Returns** `(values, offsets)`. `values` is `[T, *]` in the same dtype, and holds the `T` real
#   positions in order, row after row. `offsets` is an `int64` tensor `[B + 1]`: 0, and then the
#   running total of the rows' lengths.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The real positions may be anywhere in a row, and the padding may hold any value.
# - A row may have no real position, and so may all rows. `L` may be 0, and `B` is at least 1.
# - Values arrive exactly as they were, even integers as large as `2**53 - 1`.
# - No side effects: do not mutate the inputs, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="padded_to_jagged"
def padded_to_jagged(padded: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return (values [T, *], offsets int64 [B + 1])."""
    ### BEGIN SOLUTION
    return padded[mask], F.pad(mask.sum(1).cumsum(0), (1, 0))
    ### END SOLUTION


# %% example="padded_to_jagged"
expect(
    padded_to_jagged(torch.tensor([[7, 0, 2], [4, 0, 0]]), torch.tensor([[True, True, True], [True, False, False]])),
    (torch.tensor([7, 0, 2, 4]), torch.tensor([0, 3, 4])),
)

# %% [markdown]
# `DataCollatorWithFlattening` makes this layout for FlashAttention, a GPU implementation of
# attention that reads the offsets, as `int32`. It returns a batch of one long row.

# %%
# %%requires tokenizers transformers
# %%needs padded_to_jagged
from transformers import DataCollatorWithFlattening

rectangle = tokenizer(glosses.texts[:4], padding=True, return_tensors="pt")
values, offsets = padded_to_jagged(rectangle["input_ids"], rectangle["attention_mask"].bool())
flat = DataCollatorWithFlattening(return_flash_attn_kwargs=True)([tokenizer(text) for text in glosses.texts[:4]])

print("padded:", list(rectangle["input_ids"].shape), " flattened:", list(flat["input_ids"].shape))
print("same values:  ", torch.equal(values, flat["input_ids"][0]))
print("your offsets: ", offsets)
print("their offsets:", flat["cu_seq_lens_q"])

# %% [markdown]
# ### Exercise 5: `jagged_to_padded` (2 points, about 8 minutes)
#
# Write `jagged_to_padded(values, offsets, pad_value=0)`, which turns rows that lie end to end into
# a padded batch.
#
# For example, the values `[7, 0, 2, 4]` and the offsets `[0, 3, 4]` give `[[7, 0, 2], [4, 0, 0]]`,
# with a mask that is `True` on the whole first row and on the 4.
#
# - **Takes** `values`, a tensor `[T, *]` of any dtype, where `*` stands for any further dimensions,
#   or none. `offsets` is an `int64` tensor `[B + 1]` that starts at 0, never goes down, and ends at `T`.
# - **Returns** `(padded, mask)`. `padded` is `[B, L, *]` in the dtype of `values`, where `L` is the
#   longest row's length. Row `i` is `values[offsets[i] : offsets[i + 1]]`, then `pad_value` to the
#   end. `mask` is a `bool` tensor `[B, L]` that is `True` on the real positions.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A row may be empty. If all are, `L` is 0. `B` is at least 1.
# - `pad_value` fits the dtype, and may also occur in the data.
# - Values arrive exactly as they were, even integers as large as `2**53 - 1`.
# - No side effects: do not mutate the inputs, keep nothing between calls, and never change a result
#   that you have returned.
#
# </details>

# %% answer="jagged_to_padded"
def jagged_to_padded(values: Tensor, offsets: Tensor, pad_value: float = 0) -> tuple[Tensor, Tensor]:
    """Return (padded [B, L, *] in the dtype of values, mask bool [B, L])."""
    ### BEGIN SOLUTION
    lengths = offsets.diff()
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    padded = values.new_full((*mask.shape, *values.shape[1:]), pad_value)
    padded[mask] = values
    return padded, mask
    ### END SOLUTION


# %% example="jagged_to_padded"
expect(
    jagged_to_padded(torch.tensor([7, 0, 2, 4]), torch.tensor([0, 3, 4])),
    (torch.tensor([[7, 0, 2], [4, 0, 0]]), torch.tensor([[True, True, True], [True, False, False]])),
)

# %% [markdown]
# torch can hold the values and the offsets in one object, a **nested tensor** with the jagged layout.
# Its shape has a symbol, such as `j1`, for the dimension that varies. Many layers accept it, and
# then do no work on padding. Here a linear layer runs on 64 glosses in both layouts.

# %%
# %%needs jagged_to_padded
torch.manual_seed(0)
embedding, linear = nn.Embedding(len(glosses.vocabulary), 16), nn.Linear(16, 4)
with torch.no_grad():
    nested = torch.nested.nested_tensor([embedding(torch.tensor(text)) for text in glosses.tokens[:64]], layout=torch.jagged)
    padded, mask = jagged_to_padded(nested.values(), nested.offsets())
    print("nested:", nested.shape, "holds", nested.values().numel(), "numbers")
    print("padded:", padded.shape, "holds", padded.numel(), "numbers")
    print("torch pads it as you do:    ", torch.equal(nested.to_padded_tensor(0.0), padded))
    print("the layer's outputs agree:  ", torch.allclose(linear(nested).values(), linear(padded)[mask], atol=1e-5))

# %% [markdown]
# ## The cost of new shapes under `torch.compile`
#
# `torch.compile` turns a model into faster code, which can take from seconds to minutes. That code
# is made for the shapes that it saw, and dynamic padding brings a new width with almost every
# batch. How often does it have to compile again?
#
# We count with a **backend** of our own. That is the part that would generate the code. Ours only
# notes that it was called, so the cell is quick and needs no C++ compiler.

# %%
# %%needs truncate_and_pad
def count_compilations(batches, dynamic):
    graphs = []

    def backend(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled = torch.compile(lambda ids: ids.float().mean(1), backend=backend, dynamic=dynamic)
    for batch in batches:
        compiled(batch["input_ids"])
    return len(graphs)


print("multiple  padding  compilations: dynamic=False  default  widths")
for multiple in (1, 8, 32, 64):
    batches = [truncate_and_pad([[2, *text, 3] for text in glosses.tokens[start : start + 16]], 64, 0, multiple)
               for start in range(0, 7 * 16, 16)]
    padding = 1 - torch.cat([batch["attention_mask"].flatten() for batch in batches]).float().mean()
    widths = [batch["input_ids"].shape[1] for batch in batches]
    print(f"{multiple:8} {padding:8.0%} {count_compilations(batches, False):28} {count_compilations(batches, None):8}  {widths}")

# %% [markdown]
# With `dynamic=False`, each new width is a new compilation. By default, torch notices at the second
# width that this dimension varies, and compiles once more, for any width. That general code cannot
# be tuned to one size, and some hardware, such as a TPU, wants fixed shapes anyway.
# `pad_to_multiple_of` lets you choose between the two costs: fewer shapes, or less padding.
#
# ## In your own words
#
# A colleague fine-tunes a chat model. Its tokenizer has no pad token, so they set
# `tokenizer.pad_token = tokenizer.eos_token`, and use `DataCollatorForLanguageModeling` with
# `mlm=False`. Every training text ends with the EOS token, and the loss falls nicely. At inference,
# the model never stops. What has happened? How would you confirm it from one batch, and what would
# you change?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** That collator copies the ids to make the labels, and puts -100 wherever an id
# equals the pad id. The pad id is now the EOS id, so the real EOS token is ignored with the padding,
# and the model is never trained to produce it. To confirm it, print one row's `input_ids`,
# `attention_mask` and `labels`: the last real position has the label -100. To fix it, make the
# labels before padding and use a collator that only pads them, such as `DataCollatorForSeq2Seq`, or
# give the tokenizer a pad token of its own.
#
# **Rubric.** One part each:
# - says that padding is found by its value, so the real EOS token is left out of the loss;
# - proposes looking at the label of the last real token in a batch;
# - gives a fix that keeps that label: labels made before padding or from the mask, or a separate pad token.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Tokenize, truncate and align once, in `map`. Pad in the collator.** Truncate inside the special tokens.
# - **A collator makes shapes agree, not meanings.** Read one batch, token beside label, before you train.
# - **Padded and jagged hold the same data.** A mask converts one way, and offsets the other.
#
# ## In the libraries
#
# | To do this | Call |
# |---|---|
# | Train a subword tokenizer | [`tokenizers`](https://huggingface.co/docs/tokenizers/quicktour) |
# | Truncate and pad | [`tokenizer(texts, truncation=True, padding=True)`](https://huggingface.co/docs/transformers/pad_truncation) |
# | Prepare a dataset once | [`Dataset.map` and `with_format`](https://huggingface.co/docs/datasets/process) |
# | Pad ids, pad labels, mask tokens or flatten | [the data collators](https://huggingface.co/docs/transformers/main_classes/data_collator) |
# | Align labels with tokens | [`word_ids`, in the token classification guide](https://huggingface.co/docs/transformers/tasks/token_classification) |
# | Train with your own collator | [`Trainer(data_collator=...)`](https://huggingface.co/docs/transformers/main_classes/trainer) |
# | Train on preference pairs | [TRL's `DPOTrainer`](https://huggingface.co/docs/trl/dpo_trainer) |
# | Hold a jagged batch | [`torch.nested`](https://docs.pytorch.org/docs/stable/nested.html) |
# | Compile for changing shapes | [`torch.compile(dynamic=...)`](https://docs.pytorch.org/docs/stable/generated/torch.compile.html) |
#
# **Next:** [17 · Big and unbalanced data](17_big_and_unbalanced_data.ipynb), where the data no
# longer fits in memory, and some classes are rare.
