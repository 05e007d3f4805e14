# %% [markdown]
# # 10 · Reusable collators, and debugging
#
# You have now written several similar collate functions. In this lesson you will write one that
# serves many datasets. You will also learn what to do when a collate function goes wrong. By the
# end you can:
#
# - give a collate function settings, in a way that also works in a worker process;
# - get an error message that names the sample and the field that do not fit;
# - find bugs that raise no error, with four checks.
#
# **Time:** about 75 minutes. **You need:** padding ([lesson 04](04_padding.ipynb)), and to know how
# to write a Python class.
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell.

# %% setup=true
import copy
import pickle
from functools import partial
from operator import itemgetter

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, default_collate

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## It works on one computer, and fails on another
#
# A `DataLoader` calls its collate function with one argument, the list of samples. So where does a
# setting such as the pad value go? One answer is a **factory**: a function that makes another
# function. The inner function remembers the variables of the outer one, and is called a
# **closure**.
#
# Our data is dictionary definitions, or **glosses**, as token ids.

# %%
glosses = data.glosses()
texts = [torch.tensor(tokens) for tokens in glosses.tokens[:4]]


def padding_with(pad_value):
    def collate(sequences):
        return pad_sequence(sequences, batch_first=True, padding_value=pad_value)

    return collate


closure = padding_with(-1)
show(next(iter(DataLoader(texts, batch_size=4, collate_fn=closure))))

# %% [markdown]
# It works. Does it also work with **workers**? These are the extra processes that a loader starts
# when you give it `num_workers`. They prepare batches while the model trains.
#
# Python has three **start methods** for a process:
#
# | Start method | What it does | It is the default on |
# |---|---|---|
# | **fork** | copies the running process | Linux, up to Python 3.13 |
# | **spawn** | starts a new Python | Windows and macOS |
# | **forkserver** | copies a clean process that is kept for this purpose | Linux, from Python 3.14 |

# %%
import multiprocessing
import sys
import warnings


def batch_from_a_worker(collate_fn, method):
    loader = DataLoader(
        texts, batch_size=4, num_workers=1, collate_fn=collate_fn, multiprocessing_context=method
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # we report the outcome ourselves
            [batch] = loader
        print(f"{method:11} works: a batch of shape {list(batch.shape)}")
    except (AttributeError, pickle.PicklingError) as error:
        print(f"{method:11} fails: {error}")


for method in ("fork", "forkserver", "spawn"):
    if method in multiprocessing.get_all_start_methods() and (
        method != "fork" or sys.platform == "linux"
    ):
        batch_from_a_worker(closure, method)
    else:
        print(f"{method:11} is missing or unsafe on this system")

# %% [markdown]
# The closure works only with fork. That is why such code can pass on a Linux server and fail on a
# laptop. A forked worker already has the closure, in its copy of our memory. Any other worker must
# be sent it. Python sends an object by **pickling** it: turning it into bytes.
#
# ## What can be pickled?
#
# Look at a pickled function. This is all of it. Then guess what happens to a `lambda`: put your
# guess in place of the `...`, and run the cell again.

# %%
print(pickle.dumps(pad_sequence, protocol=0).decode())

# %%
predict("pickled-lambda", Exception)

# %% [markdown]
# A pickled function holds no code, only a module and a name to look up. A closure or a lambda has
# no name that can be looked up. So define the code at the top level, and keep the settings in an
# object. There are two usual ways:
#
# - `partial`, which stores a function together with some of its arguments;
# - a class with a `__call__` method, whose instances can be called like functions.
#
# We call either one a **collator**: a collate function that carries its own settings.


# %%
class Padder:
    def __init__(self, pad_value):
        self.pad_value = pad_value

    def __call__(self, sequences):
        return pad_sequence(sequences, batch_first=True, padding_value=self.pad_value)


padding_partial = partial(pad_sequence, batch_first=True, padding_value=-1)
for name, collate_fn in (("closure", closure), ("partial", padding_partial), ("class", Padder(-1))):
    try:
        twin = pickle.loads(pickle.dumps(collate_fn))
        same = torch.equal(twin(texts), collate_fn(texts))
        print(f"{name:8} pickles, and its copy gives the same batch: {same}")
    except (AttributeError, pickle.PicklingError):
        print(f"{name:8} does not pickle")

# %% [markdown]
# Now we repeat the test that the closure failed. It takes a few seconds, because the new Python has
# to import torch.

# %%
batch_from_a_worker(padding_partial, "spawn")

# %% [markdown]
# Pickling is necessary, but it is not enough. The worker must also be able to look the name up.
# Here is what happens when we send our `Padder` to a new Python.

# %%
import subprocess

receiver = """
import pickle, sys
try:
    pickle.load(sys.stdin.buffer)
except AttributeError as error:
    print(error)
"""
sent = pickle.dumps(Padder(-1))
print(
    subprocess.run(
        [sys.executable, "-c", receiver], input=sent, capture_output=True
    ).stdout.decode()
)

# %% [markdown]
# The class is defined in this notebook, and the new Python cannot import a notebook. So when a
# collator is finished, move it to a `.py` file. [Lesson 13](13_workers_and_ranks.ipynb) does that
# with real workers.
#
# ## One collator for many datasets
#
# Most samples are dicts, and the type of each field tells us how to collate it. A collator that
# looks at types does not need to know the keys. It can also sort the batch, which some recurrent
# networks need.
#
# There are two ways to sort in descending order. Do they give the same result?

# %%
predict("descending-ties", [["bb", "a", "c"], ["bb", "c", "a"]])

# %% [markdown]
# ### Exercise 1: `make_collate` (3 points, about 18 minutes)
#
# Write `make_collate(pad_value=0, sort_key=None)`, which returns a collator for any dict samples.
# Put any helper function or class in the same cell.
#
# For example, with `pad_value=-1` and `sort_key=itemgetter("n")`, the samples
# `{"x": tensor([4]), "n": 1}` and `{"x": tensor([7, 2]), "n": 2}` give `"x"` `[[7, 2], [4, -1]]`
# and `"n"` `[2, 1]`. (`itemgetter("n")` does the same as `lambda sample: sample["n"]`, but it can
# be pickled.)
#
# - The collator **survives `pickle`** with its settings, if `sort_key` does.
# - It **takes** a list of one or more dicts, with the same keys and the same type for each key. It
#   **returns** a dict with those keys, joined as the table says.
# - `sort_key` is a function of a sample. If it is given, first sort the samples by its value, in
#   **descending** order. Ties keep their given order. Without it, keep the order.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | A field of | becomes |
# |---|---|
# | tensors `[L_i, *]`, of one dtype | `[B, L, *]` in that dtype, each padded to the longest with `pad_value`, at the end of dimension 0 |
# | tensors with no dimensions | `[B]`, in their dtype |
# | `int` | `int64` `[B]` |
# | `float` | `float32` `[B]` |
# | anything else (strings, lists, `None`) | a list of the values, unchanged |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The samples may list their keys in any order. `L_i` may be 0.
# - `sort_key` gives numbers or strings.
# - `pad_value` fits each padded dtype. Python's `bool` and NumPy's scalars do not occur.
# - Tensors keep their exact values. Integers may be as large as `2**53 - 1`, and must stay exact.
#   (A conversion to `float32` would round them.)
# - The list and its dicts are inputs: do not mutate them.
# - Collators are independent: making or calling one never changes another.
#
# </details>


# %% answer="make_collate"
def make_collate(pad_value=0, sort_key=None):
    """Return a collator for dict samples, which can be pickled."""
    ### BEGIN SOLUTION
    return FieldCollator(pad_value, sort_key)


class FieldCollator:
    def __init__(self, pad_value, sort_key):
        self.pad_value = pad_value
        self.sort_key = sort_key

    def __call__(self, samples):
        if self.sort_key is not None:
            samples = sorted(samples, key=self.sort_key, reverse=True)
        return {key: self.join([sample[key] for sample in samples]) for key in samples[0]}

    def join(self, values):
        first = values[0]
        if isinstance(first, Tensor) and first.ndim == 0:
            return torch.stack(values)
        if isinstance(first, Tensor):
            return pad_sequence(values, batch_first=True, padding_value=self.pad_value)
        if isinstance(first, int | float):
            return torch.tensor(values)
        return values

    ### END SOLUTION


# %% example="make_collate"
travelled = pickle.loads(pickle.dumps(make_collate(pad_value=-1, sort_key=itemgetter("n"))))
expect(
    travelled(
        [
            {"x": torch.tensor([4]), "n": 1, "word": "ox"},
            {"x": torch.tensor([7, 2]), "n": 2, "word": "elk"},
        ]
    ),
    {"x": torch.tensor([[7, 2], [4, -1]]), "n": torch.tensor([2, 1]), "word": ["elk", "ox"]},
)

# %% [markdown]
# Here the same factory serves two very different datasets: glosses, and molecules with a row of
# features for each atom. The collator makes no mask, so we give each sample a field for its length.

# %%
# %%needs make_collate
entries = [
    {"text": text, "length": len(text), "word": word} for text, word in zip(texts, glosses.words)
]
show(make_collate(sort_key=itemgetter("length"))(entries), vocabulary=glosses.vocabulary)

molecules = [
    {"x": m["x"], "length": len(m["x"]), "y": m["y"], "name": m["name"]}
    for m in data.molecules()[:4]
]
for key, value in make_collate()(molecules).items():
    print(f"{key:7}", f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else value)

# %% [markdown]
# ## Check 1: shapes and types
#
# Now we turn to debugging, and start with bugs that raise an error. One of these samples is
# different from the others.

# %%
records = [
    {"text": torch.tensor(tokens), "label": label}
    for tokens, label in zip(glosses.tokens[:64], glosses.labels)
]
records[41]["label"] = None  # as an empty cell in a spreadsheet might give


def pad_records(batch):
    return {
        "text": padding_partial([s["text"] for s in batch]),
        "label": torch.tensor([s["label"] for s in batch]),
    }


with fails():
    list(DataLoader(records, batch_size=64, collate_fn=pad_records))

# %% [markdown]
# The message names neither the sample nor the field. You could print shapes and types until you
# find it, but it is better to write that search once. We call the field that does not fit a
# **misfit**.
#
# Some fields are meant to differ in length. They are **variable-length** fields, also called
# **ragged** or jagged.

# %% [markdown]
# ### Exercise 2: `find_misfit` (2 points, about 10 minutes)
#
# Write `find_misfit(batch, ragged=())`, which finds the first sample and field that do not fit with
# sample 0.
#
# For example, `[{"n": 1}, {"n": 2}, {"n": None}]` gives `(2, "n")`.
#
# - **Takes** a list of one or more dict samples, whose keys are strings. `ragged` is a tuple of the
#   keys whose tensors are variable-length.
# - Compare each sample with sample 0. A field **does not fit** if
#   - only one of the two samples has that key; or
#   - the two values differ in `type` (so `1`, `1.0` and `True` all differ); or
#   - they are tensors that differ in dtype or in shape. For a key in `ragged`, only the size of
#     dimension 0 may differ.
# - **Returns** `(index, key)` for the first sample with such a field, or `None` if everything fits.
# - **No side effects:** do not mutate the inputs, and keep no state between calls.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The samples may list their keys in any order. If a sample has several misfits, give the key that
#   `sorted` puts first.
# - For a key in `ragged`, the number of dimensions must still be the same.
# - Nothing else is a misfit. Strings and lists may differ in length, and you need not look inside
#   them.
#
# </details>


# %% answer="find_misfit"
def find_misfit(batch: list[dict], ragged: tuple[str, ...] = ()) -> tuple[int, str] | None:
    """Return (index, key) of the first field that is unlike sample 0's, or None."""

    ### BEGIN SOLUTION
    def form(sample, key):
        if key not in sample:
            return "missing"
        value = sample[key]
        if not isinstance(value, Tensor):
            return type(value)
        return (
            type(value),
            value.dtype,
            value.ndim,
            value.shape[1:] if key in ragged else value.shape,
        )

    for index, sample in enumerate(batch):
        for key in sorted(batch[0].keys() | sample.keys()):
            if form(sample, key) != form(batch[0], key):
                return index, key
    return None
    ### END SOLUTION


# %% example="find_misfit"
expect(
    find_misfit(
        [
            {"x": torch.ones(2), "n": 1},
            {"x": torch.ones(3), "n": 2},
            {"x": torch.ones(1), "n": None},
        ],
        ("x",),
    ),
    (2, "n"),
)

# %% [markdown]
# A collator can hold another collate function as one of its settings. It then **wraps** that
# function: it adds a behaviour without changing the function's code. Our wrapper searches only
# after an error, so it does not slow down good batches.
#
# In Python, `raise NewError(...) from error` keeps the first error, as the cause of the new one.

# %% [markdown]
# ### Exercise 3: `DebugCollate` (2 points, about 8 minutes)
#
# Write the class `DebugCollate(collate_fn, ragged=())`, which wraps a collate function and explains
# its errors. Use `find_misfit`.
#
# For example, `DebugCollate(default_collate)`, called on
# `[{"x": torch.ones(2)}, {"x": torch.ones(3)}]`, raises a `ValueError` whose message contains
# `sample 1, field 'x'`.
#
# - Calling it on a batch of dict samples calls `collate_fn(batch)`, once. If that works, it
#   **returns** the result.
# - If that raises any `Exception`, it looks for a misfit, as `find_misfit(batch, ragged)` does.
#   - If there is one, it raises a `ValueError` **from** the first error. The message contains
#     `sample 1, field 'x'`, with the misfit's own index and key. You may add more words.
#   - If there is none, it raises the first error again, unchanged.
# - **No side effects:** do not mutate the inputs, and keep no state between calls.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - When `collate_fn` works, its result is returned even if the samples do not fit.
# - The wrapper survives `pickle`, if `collate_fn` does. Two wrappers share no settings.
#
# </details>


# %% answer="DebugCollate"
class DebugCollate:
    """Wraps a collate function. When that fails, says which sample and field do not fit."""

    def __init__(self, collate_fn, ragged=()):
        ### BEGIN SOLUTION
        self.collate_fn = collate_fn
        self.ragged = ragged
        ### END SOLUTION

    def __call__(self, batch):
        ### BEGIN SOLUTION
        try:
            return self.collate_fn(batch)
        except Exception as error:
            misfit = find_misfit(batch, self.ragged)
            if misfit is None:
                raise
            index, key = misfit
            message = f"In this batch, sample {index}, field {key!r} is unlike the first sample's."
            raise ValueError(message) from error
        ### END SOLUTION


# %% example="DebugCollate"
message = ""
try:
    DebugCollate(default_collate)([{"x": torch.ones(2)}, {"x": torch.ones(3)}])
except ValueError as error:
    message = str(error)
expect({"names the misfit": "sample 1, field 'x'" in message}, {"names the misfit": True})

# %%
# %%needs DebugCollate
with fails(ValueError):
    list(
        DataLoader(records, batch_size=64, collate_fn=DebugCollate(pad_records, ragged=("text",)))
    )

# %% [markdown]
# The index is a position in the batch, not in the dataset. So with a shuffled loader, give each
# sample an id. And if the wrapper always names sample 1, the bad one may be sample 0.
#
# ## Check 2: side effects
#
# The worst bugs raise no error. Here are three collate functions for samples
# `{"text": list[int], "label": int}`. Each returns `(text, lengths, labels)`. Each has one bug, and
# a model trains on each without an error. Read them, but do not worry if you cannot see the bugs
# yet.


# %% setup=true
def broken_a(batch, pad_id=0):
    """Longest text first."""
    rows = sorted((sample["text"] for sample in batch), key=len, reverse=True)
    text = [row + [pad_id] * (len(rows[0]) - len(row)) for row in rows]
    lengths = [len(row) for row in rows]
    labels = [sample["label"] for sample in batch]
    return torch.tensor(text, dtype=torch.int64), torch.tensor(lengths), torch.tensor(labels)


def broken_b(batch, pad_id=0):
    """Samples in their given order."""
    rows = [sample["text"] for sample in batch]
    lengths = [len(row) for row in rows]
    for row in rows:
        row += [pad_id] * (max(lengths) - len(row))
    labels = [sample["label"] for sample in batch]
    return torch.tensor(rows, dtype=torch.int64), torch.tensor(lengths), torch.tensor(labels)


buffers = {}


def broken_c(batch, pad_id=0, width=16):
    """Every text truncated or padded to one width."""
    shape = (len(batch), width)
    if shape not in buffers:
        buffers[shape] = torch.empty(shape, dtype=torch.int64)
    text = buffers[shape].fill_(pad_id)
    rows = [sample["text"][:width] for sample in batch]
    for i, row in enumerate(rows):
        text[i, : len(row)] = torch.tensor(row, dtype=torch.int64)
    labels = [sample["label"] for sample in batch]
    return text, torch.tensor([len(row) for row in rows]), torch.tensor(labels)


# %% [markdown]
# A small test finds such bugs faster than reading does. Use samples so small that you can check
# them yourself. Give each sample its own first token as its label, so that a wrong pairing is easy
# to see. Then ask three questions:
#
# 1. Does each row still match its label?
# 2. Are the samples unchanged?
# 3. Does a batch stay the same after the next one is made?
#
# A "no" to 2 or 3 is a **side effect**: the function changes something outside itself, and so one
# call affects another.


# %%
def three_questions(collate_fn):
    batch = [
        {"text": [4], "label": 4},
        {"text": [7, 1, 2], "label": 7},
        {"text": [9, 5], "label": 9},
    ]
    before = copy.deepcopy(batch)
    text, _, labels = collate_fn(batch)
    snapshot = text.clone()
    collate_fn([{"text": [6], "label": 6} for _ in batch])
    return {
        "rows match labels": torch.equal(snapshot[:, 0], labels),
        "samples unchanged": batch == before,
        "batch stays the same": torch.equal(text, snapshot),
    }


for broken in (broken_a, broken_b, broken_c):
    print(broken.__name__, three_questions(broken))

# %% [markdown]
# Each function fails one question, and that tells you where to look. For each repair, copy the body
# of the broken function and fix it. These three exercises give no partial credit.

# %% [markdown]
# ### Exercise 4: `repaired_collate_a` (1 point, about 4 minutes)
#
# Write `repaired_collate_a(batch, pad_id=0)`: the function `broken_a` with its bug fixed. It pads
# texts, and puts the longest first.
#
# For example, the text `[4]` with label 4 and the text `[7, 1]` with label 7 give `text`
# `[[7, 1], [4, 0]]`, `lengths` `[2, 1]` and `labels` `[7, 4]`.
#
# - **Takes** a list of one or more samples `{"text": list[int], "label": int}`.
# - **Returns** `(text, lengths, labels)`, all `int64`. `text` is `[B, L]`, padded at the end with
#   `pad_id`, and the others are `[B]`. Row `i` of all three belongs to one sample.
# - The longest text comes first, and `L` is its length.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Ties keep their given order. `L` is 0 if all the texts are empty.
# - A text may be empty, and `pad_id` may occur inside one.
# - Ids and labels may be as large as `2**53 - 1`, and must stay exact. (A conversion to `float32`
#   would round them.)
#
# </details>


# %% answer="repaired_collate_a"
def repaired_collate_a(batch: list[dict], pad_id: int = 0) -> tuple[Tensor, Tensor, Tensor]:
    """Return (text, lengths, labels), longest text first."""
    ### BEGIN SOLUTION
    batch = sorted(batch, key=lambda sample: len(sample["text"]), reverse=True)
    rows = [sample["text"] for sample in batch]
    text = [row + [pad_id] * (len(rows[0]) - len(row)) for row in rows]
    lengths = [len(row) for row in rows]
    labels = [sample["label"] for sample in batch]
    return torch.tensor(text, dtype=torch.int64), torch.tensor(lengths), torch.tensor(labels)
    ### END SOLUTION


# %% example="repaired_collate_a"
expect(
    repaired_collate_a([{"text": [4], "label": 4}, {"text": [7, 1], "label": 7}]),
    (torch.tensor([[7, 1], [4, 0]]), torch.tensor([2, 1]), torch.tensor([7, 4])),
)

# %% [markdown]
# ### Exercise 5: `repaired_collate_b` (1 point, about 4 minutes)
#
# Write `repaired_collate_b(batch, pad_id=0)`: the function `broken_b` with its bug fixed. It pads
# texts in their given order.
#
# For example, collate the text `[4]` beside `[7, 1, 2]`, and then alone. The second call gives
# `text` `[[4]]` and `lengths` `[1]`.
#
# - **Takes** a list of one or more samples `{"text": list[int], "label": int}`.
# - **Returns** `(text, lengths, labels)`, all `int64`. `text` is `[B, L]`, padded at the end with
#   `pad_id`, and the others are `[B]`. Row `i` of all three belongs to one sample.
# - The samples keep their order. `L` is the longest text's length.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `L` is 0 if all the texts are empty.
# - A text may be empty, and `pad_id` may occur inside one.
# - Ids and labels may be as large as `2**53 - 1`, and must stay exact. (A conversion to `float32`
#   would round them.)
#
# </details>


# %% answer="repaired_collate_b"
def repaired_collate_b(batch: list[dict], pad_id: int = 0) -> tuple[Tensor, Tensor, Tensor]:
    """Return (text, lengths, labels), in the samples' order."""
    ### BEGIN SOLUTION
    lengths = [len(sample["text"]) for sample in batch]
    rows = [sample["text"] + [pad_id] * (max(lengths) - len(sample["text"])) for sample in batch]
    labels = [sample["label"] for sample in batch]
    return torch.tensor(rows, dtype=torch.int64), torch.tensor(lengths), torch.tensor(labels)
    ### END SOLUTION


# %% example="repaired_collate_b"
short, long = {"text": [4], "label": 4}, {"text": [7, 1, 2], "label": 7}
repaired_collate_b([short, long])
expect(repaired_collate_b([short]), (torch.tensor([[4]]), torch.tensor([1]), torch.tensor([4])))

# %% [markdown]
# ### Exercise 6: `repaired_collate_c` (1 point, about 4 minutes)
#
# Write `repaired_collate_c(batch, pad_id=0, width=16)`: the function `broken_c` with its bug fixed.
# It pads or **truncates** (cuts) every text to one width.
#
# For example, the text `[7, 1, 2]` with `width=2` gives `text` `[[7, 1]]` and `lengths` `[2]`. That
# result stays the same when you collate another batch.
#
# - **Takes** a list of one or more samples `{"text": list[int], "label": int}`.
# - **Returns** `(text, lengths, labels)`, all `int64`. `text` is `[B, L]`, padded at the end with
#   `pad_id`, and the others are `[B]`. Row `i` of all three belongs to one sample.
# - The samples keep their order. `L` is always `width`, which is at least 1. A longer text keeps
#   its first `width` tokens, and its length counts only those.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A text may be empty, and `pad_id` may occur inside one.
# - Ids and labels may be as large as `2**53 - 1`, and must stay exact. (A conversion to `float32`
#   would round them.)
#
# </details>


# %% answer="repaired_collate_c"
def repaired_collate_c(
    batch: list[dict], pad_id: int = 0, width: int = 16
) -> tuple[Tensor, Tensor, Tensor]:
    """Return (text [B, width], lengths, labels), in the samples' order."""
    ### BEGIN SOLUTION
    text = torch.full((len(batch), width), pad_id)
    rows = [sample["text"][:width] for sample in batch]
    for i, row in enumerate(rows):
        text[i, : len(row)] = torch.tensor(row, dtype=torch.int64)
    labels = [sample["label"] for sample in batch]
    return text, torch.tensor([len(row) for row in rows]), torch.tensor(labels)
    ### END SOLUTION


# %% example="repaired_collate_c"
earlier = repaired_collate_c([{"text": [7, 1, 2], "label": 7}], width=2)
repaired_collate_c([{"text": [4], "label": 4}], width=2)
expect(earlier, (torch.tensor([[7, 1]]), torch.tensor([2]), torch.tensor([7])))

# %% [markdown]
# ## The payoff: what did the bugs cost?
#
# We train a small classifier six times: with each broken function, and with your repair of it. The
# model averages the embeddings of a gloss's real tokens, and predicts what kind of thing the gloss
# defines.
#
# We make each epoch's batches before we use them, as happens when batches are cached or prefetched.
# All six models are tested on the same, correct batch.

# %%
samples = [
    {"text": tokens, "label": label} for tokens, label in zip(glosses.tokens, glosses.labels)
]
test_rows = [torch.tensor(sample["text"]) for sample in samples[-1000:]]
test_text, test_lengths = (
    pad_sequence(test_rows, batch_first=True),
    torch.tensor([len(row) for row in test_rows]),
)
test_labels = torch.tensor(glosses.labels[-1000:])


def train_on(collate_fn):
    """Return the test accuracy, and the mean length that the last epoch's batches reported."""
    torch.manual_seed(0)
    embedding, head = (
        nn.Embedding(len(glosses.vocabulary), 16),
        nn.Linear(16, len(glosses.classes)),
    )

    def model(text, lengths):
        mask = torch.arange(text.shape[1]) < lengths[:, None]
        return head((embedding(text) * mask[..., None]).sum(1) / lengths[:, None])

    optimizer = torch.optim.Adam([embedding.weight, *head.parameters()], lr=0.03)
    loader = DataLoader(
        copy.deepcopy(samples[:3200]), batch_size=64, shuffle=True, collate_fn=collate_fn
    )
    for _ in range(3):
        batches = list(loader)
        for text, lengths, labels in batches:
            loss = F.cross_entropy(model(text, lengths), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    accuracy = (model(test_text, test_lengths).argmax(1) == test_labels).float().mean().item()
    return accuracy, torch.cat([lengths for _, lengths, _ in batches]).float().mean().item()


# %%
# %%needs repaired_collate_a repaired_collate_b repaired_collate_c
results = {
    "broken": [train_on(f) for f in (broken_a, broken_b, broken_c)],
    "repaired": [
        train_on(f) for f in (repaired_collate_a, repaired_collate_b, repaired_collate_c)
    ],
}
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for offset, (name, rows) in zip((-0.2, 0.2), results.items()):
    accuracies, mean_lengths = np.array(rows).T
    left.bar_label(left.bar(np.arange(3) + offset, 100 * accuracies, 0.4, label=name), fmt="%.0f")
    right.bar_label(right.bar(np.arange(3) + offset, mean_lengths, 0.4), fmt="%.0f")
left.set(xticks=range(3), xticklabels=["a", "b", "c"], ylim=(0, 100), title="Test accuracy (%)")
right.set(xticks=range(3), xticklabels=["a", "b", "c"], title="Mean length in the last epoch")
right.margins(y=0.12)
figure.legend(loc="outside right upper")
show(figure, alt="Bar charts for bugs a, b and c, broken and repaired. Bugs a and c give a much "
     "lower test accuracy than their repairs. Bug b gives a much larger mean length.")

# %% [markdown]
# Bugs `a` and `c` pair texts with the labels of other samples, so the model learns little or
# nothing. Bug `b` is harder to notice, because its model does learn. But it wrote padding into the
# dataset. That padding now counts as text, and the lengths are much too large.
#
# ## Checks 3 and 4: time, and pickling
#
# A correct collate function may still be slow. Do not guess where the time goes. A **profiler**
# such as `cProfile` counts every call, and measures its time. Here we profile a function that makes
# a separate tensor for each token.

# %%
import cProfile
import pstats


def token_by_token(batch):
    rows = [torch.stack([torch.tensor(token) for token in sample["text"]]) for sample in batch]
    return pad_sequence(rows, batch_first=True)


def row_by_row(batch):
    return pad_sequence([torch.tensor(sample["text"]) for sample in batch], batch_first=True)


for collate_fn in (token_by_token, row_by_row):
    with cProfile.Profile() as profile:
        for start in range(0, 1280, 64):
            collate_fn(samples[start : start + 64])
    print(collate_fn.__name__)
    entries_by_time = sorted(pstats.Stats(profile).stats.items(), key=lambda entry: -entry[1][2])
    for (_, _, function), (_, calls, seconds, *_) in entries_by_time[:3]:
        print(f"    {1000 * seconds:6.1f} ms {calls:7,} calls  {function}")

# %% [markdown]
# Read the numbers of calls first. Times vary from run to run, but one call for every token is slow
# on any machine. [Lesson 14](14_speed_and_memory.ipynb) says much more about speed.
#
# The last check is pickling, and it takes one line: `pickle.loads(pickle.dumps(collate_fn))`. The
# course's `audit` tries that, and also looks for side effects and for rows that do not match. You
# can use it on your own collate functions. Here it is on one of the broken ones.

# %%
audit(broken_b, samples[:50])

# %% [markdown]
# ## In your own words
#
# A colleague says: "My collator is a class, as you told me, so it will work with spawned workers."
# Run the cell below. What went wrong? Why did they never see it on their Linux server? How would
# you fix it?


# %%
class Sorter:
    def __init__(self, key):
        self.key = key

    def __call__(self, batch):
        return sorted(batch, key=self.key)


with fails():
    pickle.dumps(Sorter(key=lambda sample: len(sample["text"])))

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** Pickling an object pickles all its attributes, and this one holds a lambda. A function is
# pickled as a name to look up, and a lambda has none. Their server starts workers by fork, which copies the
# process and pickles nothing, or else they used no workers. They should replace the lambda with a function
# defined at the top level of a module that the worker can import, and keep the class in such a module too.
#
# **Rubric.** One part each:
# - says that the attributes are pickled too, and that the lambda cannot be;
# - says that fork (or having no workers) does not pickle the collate function;
# - proposes a named, top-level function, or another key that pickles.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Keep settings in a class or a `partial`**, not in a closure. Keep the code in a file that a
#   worker can import.
# - **Make errors name the sample and the field.**
# - **Run four checks on any collate function:** shapes and types, side effects, time, and pickling.
# - **Training without an error proves nothing.** Test a tiny batch whose right answer you know.
#
# One more question: each worker has its own copy of the dataset. By default, that copy is made
# again for each epoch. Would you still see bug `b` with workers?
#
# ## In the libraries
#
# - The manual of [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) explains
#   `collate_fn`, and how workers differ between platforms.
# - Python's manual lists
#   [what can be pickled](https://docs.python.org/3/library/pickle.html#what-can-be-pickled-and-unpickled),
#   and describes [`partial`](https://docs.python.org/3/library/functools.html#functools.partial)
#   and [`cProfile`](https://docs.python.org/3/library/profile.html).
# - Hugging Face's
#   [data collators](https://huggingface.co/docs/transformers/main/main_classes/data_collator), such
#   as `DataCollatorWithPadding`, are classes with settings and a `__call__` method, like yours. You
#   will use them in [lesson 16](16_hugging_face.ipynb).
#
# **Next:** [11 · Samplers](11_samplers.ipynb), where you choose which samples share a batch, and
# remove most of the padding.
