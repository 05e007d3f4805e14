# %% [markdown]
# # 14 · Speed and memory
#
# A data pipeline can be correct and still keep the model waiting. In this lesson you will make a
# slow pipeline faster, one step at a time, and measure each step on your own machine. Some
# well-known optimisations will not help, and you will see why. By the end you can:
#
# - find where the time goes, with `cProfile` and `torch.profiler`;
# - collate with one allocation, and without a loop over the samples' values;
# - measure whether `uint8` batches, `__getitems__`, workers, prefetching and pinned memory help.
#
# **Time:** about two hours, in two sittings: the collate function (70 minutes), then the loader
# (50). **You need:** padding and masks ([lesson 04](04_padding.ipynb)). It helps to know graph
# batches ([07](07_graphs.ipynb)) and workers ([13](13_workers_and_ranks.ipynb)).
#
# Your times will vary from run to run, so close other busy programs. Your points will not vary: the
# checks count work, and never measure time.
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell.

# %% setup=true
import cProfile
import io
import json
import os
import pstats
import sqlite3
import tempfile
import time
import timeit
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import psutil
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution
from collatelab.processes import notebook_context
from collatelab.running.counting import bytes_held, count
from collatelab.running.state import native_stderr_dropped

# %% [markdown]
# ## First sitting: a pipeline that works, slowly
#
# Our samples are scenes of clothes. Each has a caption, and a label that says whether the scene
# contains a bag. They are stored in one SQLite file, as JPEG bytes and text. A caption's token ids
# are simply its bytes.
#
# We limit torch to one thread, as it is inside a worker, so that the comparisons are fair.

# %%
torch.set_num_threads(1)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
print("training on:", device)

scene_folder = data.scene_folder()
scene_index = json.loads((scene_folder / "captions.json").read_text(encoding="utf-8"))
caption_of = {note["image_id"]: note["caption"] for note in scene_index["annotations"]}
SCENES, BATCH_SIZE = 192, 16

scratch = tempfile.TemporaryDirectory()
database = Path(scratch.name) / "scenes.db"
with closing(sqlite3.connect(database)) as connection, connection:
    connection.execute("CREATE TABLE scenes (id INTEGER PRIMARY KEY, jpeg BLOB, caption TEXT)")
    for i, record in enumerate(scene_index["images"][:SCENES]):
        jpeg = (scene_folder / "images" / record["file_name"]).read_bytes()
        connection.execute("INSERT INTO scenes VALUES (?, ?, ?)", (i, jpeg, caption_of[record["id"]]))

# %% [markdown]
# Here are a dataset and a collate function, written in the most obvious way. The dataset converts
# each image to floats. The collate function pads each image and then stacks the results. It pads
# the captions as Python lists.

# %%
class Scenes(Dataset):
    def __init__(self, path, as_float):
        self.path, self.as_float = path, as_float

    def __len__(self):
        return SCENES

    def __getitem__(self, index):
        return self.decode(*self.read_rows([index])[0])

    def read_rows(self, indices):
        query = f"SELECT id, jpeg, caption FROM scenes WHERE id IN ({','.join('?' * len(indices))})"
        with closing(sqlite3.connect(self.path)) as connection:
            found = {row[0]: row[1:] for row in connection.execute(query, indices)}
        return [found[index] for index in indices]

    def decode(self, jpeg, caption):
        pixels = np.array(Image.open(io.BytesIO(jpeg)).convert("RGB"))
        image = torch.from_numpy(pixels).permute(2, 0, 1)
        return {
            "image": image / 255 if self.as_float else image,
            "text": torch.tensor(list(caption.encode())),
            "label": int("bag" in caption),
        }


def pad_then_stack(samples):
    images = [sample["image"] for sample in samples]
    height, width = (max(image.shape[dim] for image in images) for dim in (1, 2))
    padded = [F.pad(im, (0, width - im.shape[2], 0, height - im.shape[1])) for im in images]
    return {"images": torch.stack(padded), "labels": torch.tensor([s["label"] for s in samples])}


def pad_as_lists(texts):
    lengths = [len(text) for text in texts]
    longest = max(lengths)
    rows = [text.tolist() + [0] * (longest - len(text)) for text in texts]
    return torch.tensor(rows), torch.tensor(lengths)


def collate_with(join_images, join_texts, samples):
    """Collate with the two given functions, and note in the batch how long that took."""
    start = time.perf_counter()
    batch = dict(join_images(samples))
    batch["text"], batch["lengths"] = join_texts([sample["text"] for sample in samples])
    return batch | {"collate_seconds": time.perf_counter() - start}


float_scenes, byte_scenes = Scenes(database, as_float=True), Scenes(database, as_float=False)
slow_collate = partial(collate_with, pad_then_stack, pad_as_lists)
show([byte_scenes[i]["image"] for i in range(4)])

# %% [markdown]
# The model is small, and its task is easy. That is on purpose. A small model on a CPU behaves like
# a large one on a fast GPU: it finishes each batch quickly, and then waits for the next. Data
# loading is the **bottleneck**, the part that limits the speed.

# %%
class BagFinder(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, kernel_size=8, stride=8)
        self.letters = nn.Embedding(256, 16)
        self.head = nn.Linear(32, 2)

    def forward(self, images, text, lengths):
        seen = self.patches(images).relu().mean((2, 3))
        mask = torch.arange(text.shape[1], device=text.device) < lengths[:, None]
        read = (self.letters(text) * mask[:, :, None]).sum(1) / lengths[:, None]
        return self.head(torch.cat([seen, read], dim=1))


torch.manual_seed(0)
model = BagFinder().to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def train_step(batch):
    images, text, lengths, labels = (
        batch[key].to(device, non_blocking=True) for key in ("images", "text", "lengths", "labels")
    )
    if images.dtype == torch.uint8:
        images = images.float().div_(255)
    loss = F.cross_entropy(model(images, text, lengths), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()  # this also waits for a GPU to finish, so its work is included in our times

# %% [markdown]
# Before we change anything, we need a **benchmark**. `measure` trains for two epochs, and adds a
# row to a table with these columns:
#
# - **samples/s**: the **throughput** of the whole run, including any start-up time.
# - **collate**: the time inside the collate function, as a percentage of the run.
# - **waiting**: the percentage that the training loop spent waiting for its next batch.
# - **step MB**: the peak memory for reading, collating and training on one batch.
# - **workers MB** and **queue MB**: the memory of the worker processes in the middle of an epoch,
#   and of the batches that they can prepare early. Both are 0 until we have workers.

# %%
COLUMNS = {"samples/s": ".0f", "collate": ".0%", "waiting": ".0%",
           "step MB": ".0f", "workers MB": ".0f", "queue MB": ".0f"}
results = {}


def print_table(names):
    print(" " * 22, *(f"{column:>10}" for column in COLUMNS))
    for name in names:
        print(f"{name:22}", *(f"{results[name][key]:>10{form}}" for key, form in COLUMNS.items()))


def measure(name, dataset, collate, report=True, **options):
    def one_step():
        train_step(collate([dataset[i] for i in range(BATCH_SIZE)]))

    step_bytes = count(one_step).peak_bytes  # this warms everything up, too
    loader = DataLoader(dataset, BATCH_SIZE, collate_fn=collate, **options)
    collating = waiting = batch_bytes = worker_bytes = 0
    start = asked = time.perf_counter()
    for _ in range(2):
        for step, batch in enumerate(loader):
            waiting += time.perf_counter() - asked
            collating += batch["collate_seconds"]
            batch_bytes = max(batch_bytes, batch["images"].nbytes)
            train_step(batch)
            if loader.num_workers and step == len(loader) // 2:
                worker_bytes = max(worker_bytes, memory_of_children())
            asked = time.perf_counter()
    seconds = time.perf_counter() - start
    queue_bytes = loader.num_workers * (loader.prefetch_factor or 0) * batch_bytes
    row = 2 * len(dataset) / seconds, collating / seconds, waiting / seconds
    megabytes = step_bytes / 1e6, worker_bytes / 1e6, queue_bytes / 1e6
    results[name] = dict(zip(COLUMNS, row + megabytes))
    if report:  # this row, under the one before it
        print_table(sorted(other for other in results if other <= name)[-2:])


def memory_of_children():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it may have just finished
            total += child.memory_info().rss
    return total


measure("0 as first written", float_scenes, slow_collate)

# %% [markdown]
# Look at the **waiting** column. For that part of the run, the model did nothing.
#
# ## Profile first
#
# You might guess that the Python lists are the slow part. Do not guess: use a **profiler**.
# `cProfile` times every call that Python makes. We list the functions with the most **own** time,
# which excludes the time in the functions that they call. **Total** time includes it.

# %%
slow_loader = DataLoader(float_scenes, BATCH_SIZE, sampler=range(64), collate_fn=slow_collate)
with cProfile.Profile() as python_profile:
    for batch in slow_loader:
        train_step(batch)

timings = pstats.Stats(python_profile).stats  # (file, line, name) -> (_, calls, own, total, _)
ranked = sorted(timings.items(), key=lambda item: item[1][2], reverse=True)
print(f"{'own ms':>7} {'total ms':>9} {'calls':>6}")
for rank, ((_, _, function), (_, calls, own, total, _)) in enumerate(ranked):
    if rank < 7 or function in ("pad_then_stack", "pad_as_lists", "read_rows", "train_step"):
        print(f"{1000 * own:7.1f} {1000 * total:9.1f} {calls:6}  {function[:65]}")

# %% [markdown]
# Compare the total time of `pad_as_lists` with that of `pad_then_stack`. The code that looks worst
# is not always the slowest.
#
# `cProfile` cannot see inside torch, and it does not count an operator such as `/` as a call.
# `torch.profiler` lists torch's own operations, and the memory that each allocates.

# %%
activities = [torch.profiler.ProfilerActivity.CPU]
with (
    native_stderr_dropped(),  # only to keep the profiler's own log out of the notebook
    torch.profiler.profile(activities=activities, profile_memory=True, acc_events=True) as profile,
):
    for batch in slow_loader:
        train_step(batch)

operations = sorted(profile.key_averages(), key=lambda op: op.self_cpu_time_total, reverse=True)
print(f"{'own ms':>7} {'calls':>6} {'MB':>6}")
for rank, op in enumerate(operations):
    megabytes = max(op.self_cpu_memory_usage, 0) / 1e6
    if rank < 7 or megabytes > 20:
        print(f"{op.self_cpu_time_total / 1000:7.1f} {op.count:6} {megabytes:6.0f}  {op.key[:65]}")

# %% [markdown]
# `copy_`, `fill_` and `cat` (which does the work of `stack`) compute nothing. They only move bytes.
# The MB column shows how much memory just four batches allocate. So we begin by moving fewer bytes.
# (The line for the `DataLoader` itself holds the work outside torch, such as decoding JPEGs.)
#
# ## Count the work, too
#
# A time depends on the machine, and on what else it is doing. A count does not.
#
# <!-- for preallocated_image_collate fast_pad_batch fast_graph_collate PackedStrings -->
#
# `count(f, *args)` calls a function a few times, and reports the work of one call:
#
# | Count | What it counts |
# |---|---|
# | `torch_operations` | calls that make, read or write a tensor's values, even inside `pad_sequence`. Reading a shape, taking a view or slice, and `.numpy()` are free |
# | `numpy_operations` | lines run that use a NumPy array or function, except to read a size. Each iteration of `map(np.add, ...)` counts too |
# | `lines` | lines of Python run, yours or a library's. A comprehension runs one for each item |
# | `numbers` | values converted one by one: by `tolist()`, or from a list into a tensor |
# | `bytes` | all new tensors, even temporary ones, plus the most that Python and NumPy held at one time |
#
# <!-- end -->
#
# Each exercise asks for a correct result, and also for a **budget**: a limit on these counts. Here
# is how much the slow collate function allocates for its images.

# %%
float_samples = [float_scenes[i] for i in range(BATCH_SIZE)]
print(f"the batch: {pad_then_stack(float_samples)['images'].nbytes:,} bytes")
print(f"allocated: {count(pad_then_stack, float_samples).bytes:,} bytes")

# %% [markdown]
# ## Step 1: allocate once
#
# Every pixel is copied twice: into a padded image, and then into the stack. To **preallocate** is
# to make the final tensor first, and copy each image directly into it.
#
# Which function should make that tensor? `torch.zeros` and `torch.full` write every element.
# `torch.empty` writes nothing, so it is faster. Let us see what an "empty" tensor holds, just after
# other tensors were freed.

# %%
def empty_after_others():
    others = [torch.full((4, 50), 7.0) for _ in range(20)]
    del others
    return torch.empty(4, 50)


buffers = [empty_after_others() for _ in range(100)]
dirty = [buffer for buffer in buffers if buffer.any()]
print(f"{len(dirty)} of {len(buffers)} empty tensors were not all zeros")
if dirty:
    print("the last row of one ends:", dirty[-1][-1, -6:].tolist())

# %% [markdown]
# `torch.empty` gives **uninitialised** memory, which may hold anything. It may give zeros in every
# test, and then an old batch in the middle of training. So it is safe only if you write every
# element, including the padding.
#
# How much time does it save, when we also count the writing?

# %%
def milliseconds(function, *args, repeat=7):
    """The best of several runs, because other programs can only ever add time."""
    return 1000 * min(timeit.repeat(lambda: function(*args), number=1, repeat=repeat))


shape = (16, 3, 300, 300)
pixels = torch.rand(shape)
print(f"empty alone:       {milliseconds(lambda: torch.empty(shape)):6.2f} ms")
print(f"empty, then copy:  {milliseconds(lambda: torch.empty(shape).copy_(pixels)):6.2f} ms")
print(f"full, then copy:   {milliseconds(lambda: torch.full(shape, 0.5).copy_(pixels)):6.2f} ms")

# %% [markdown]
# The first time is tiny, but a real batch must be written. So the real saving is the difference
# between the other two. That is at most one pass over the memory, and less when there is padding to
# write.

# %% [markdown]
# ### Exercise 1: `preallocated_image_collate` (2 points, about 10 minutes)
#
# Write `preallocated_image_collate(batch, pad_value=0)`, which pads images into a tensor that it
# allocates only once.
#
# For example, images of shape `[1, 1, 2]` and `[1, 2, 1]` give `"images"` of shape `[2, 1, 2, 2]`.
#
# - **Takes** a list of one or more dicts, each with an `"image"` tensor `[C, H_i, W_i]` and an
#   `int` `"label"`. The images have the same `C` and the same dtype, `uint8` or `float32`.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. `H`
#   and `W` are the largest `H_i` and `W_i`.
# - **Budget:** allocate little more than `"images"` itself. A loop over the images is fine.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"images"` | the images' | `[B, C, H, W]` | each image at the top left, padded with `pad_value` |
# | `"sizes"` | `int64` | `[B, 2]` | rows of `(H_i, W_i)` |
# | `"labels"` | `int64` | `[B]` | the labels |
#
# | For `B` samples, as measured by `count` | Limit |
# |---|---|
# | `bytes` allocated | 1.25 times the size of `"images"`, plus `1000 * B + 20_000` |
# | `torch_operations`, `numpy_operations` | `10 * B + 100` each |
# | `lines` of Python run | `40 * B + 2000` |
# | `numbers` converted to or from Python lists | `10 * B + 100` |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Ignore any other keys in a sample.
# - No dimension has size 0. An image may be non-contiguous.
# - `pad_value` fits the dtype. Pixels and labels keep their exact values.
#
# </details>

# %% answer="preallocated_image_collate"
def preallocated_image_collate(batch: list[dict], pad_value: float = 0) -> dict[str, Tensor]:
    """Return {"images": [B, C, H, W], "sizes": [B, 2], "labels": [B]}, allocating the images once."""
    ### BEGIN SOLUTION
    sizes = [sample["image"].shape[1:] for sample in batch]
    height, width = map(max, zip(*sizes))
    first = batch[0]["image"]
    images = first.new_full((len(batch), len(first), height, width), pad_value)
    for row, (sample, (h, w)) in enumerate(zip(batch, sizes)):
        images[row, :, :h, :w] = sample["image"]
    labels = torch.tensor([sample["label"] for sample in batch])
    return {"images": images, "sizes": torch.tensor(sizes), "labels": labels}
    ### END SOLUTION


# %% example="preallocated_image_collate"
expect(
    preallocated_image_collate([
        {"image": torch.tensor([[[1, 2]]], dtype=torch.uint8), "label": 7},
        {"image": torch.tensor([[[3], [4]]], dtype=torch.uint8), "label": 5},
    ]),
    {
        "images": torch.tensor([[[[1, 2], [0, 0]]], [[[3, 0], [4, 0]]]], dtype=torch.uint8),
        "sizes": torch.tensor([[1, 2], [2, 1]]),
        "labels": torch.tensor([7, 5]),
    },
)

# %% [markdown]
# What percentage of the run does collating take now? Make a guess, and then measure it.

# %%
# %%needs preallocated_image_collate
preallocating = partial(collate_with, preallocated_image_collate, pad_as_lists)
measure("1 preallocate", float_scenes, preallocating)
before, after = (results[name]["collate"] for name in ("0 as first written", "1 preallocate"))
print(f"\nCollating took {before:.0%} of the run before, and takes {after:.0%} now.")

# %% [markdown]
# Preallocation removes one of the two copies, so you can hope to halve the time for collating. The
# percentage also depends on the model: with a very slow model, any collate function takes a small
# percentage. So someone else's figure says little about your pipeline.
#
# ## Step 2: vectorise
#
# With images, each iteration of a loop moves a lot of data. With token ids it moves very little, so
# most of the cost is the **overhead** of the loop itself. To **vectorise** is to replace such a
# loop with a few operations on the whole batch.
#
# Here are two ways of padding. Watch how their counts grow, first with `B` and then with `L`.

# %%
print(f"{'':13}{'B':>4}{'L':>5}{'torch_operations':>18}{'lines':>7}{'numbers':>9}{'ms':>7}")
torchs_own = partial(pad_sequence, batch_first=True)
for name, pad in (("pad_sequence", torchs_own), ("pad_as_lists", pad_as_lists)):
    for size, length in ((16, 16), (256, 16), (256, 128)):
        sequences = [torch.arange(length - i % 4) for i in range(size)]
        counts = count(pad, sequences)
        print(f"{name:13}{size:4}{length:5}{counts.torch_operations:18}{counts.lines:7}"
              f"{counts.numbers:9}{milliseconds(pad, sequences):7.2f}")

# %% [markdown]
# One count alone can mislead you. `pad_sequence` runs almost no Python, but it loops in C++, with
# an operation for each sequence. The lists need almost no torch operations, but they convert every
# token twice. That is why a budget has several parts.
#
# Two tools remove the loop. `torch.cat` joins any number of tensors in one operation. And
# assignment through a boolean mask fills the `True` positions in order, row by row.

# %%
chosen = torch.tensor([[False, True, False, True], [True, False, False, True]])
grid = torch.zeros(2, 4, dtype=torch.int64)
grid[chosen] = torch.tensor([1, 2, 3, 4])
show(grid, mask=chosen)

# %% [markdown]
# ### Exercise 2: `fast_pad_batch` (3 points, about 12 minutes)
#
# Write `fast_pad_batch(sequences, pad_value=0)`, which pads sequences with a fixed number of
# operations, however large the batch is.
#
# For example, `[7, 0, 2]` and `[4]` give `[[7, 0, 2], [4, 0, 0]]`, with lengths `[3, 1]`.
#
# - **Takes** a list of one or more 1-D tensors `[L_i]`, with the same dtype.
# - **Returns** `(padded, lengths)`. `padded` is `[B, L]` in that dtype, where `L` is the longest
#   `L_i`. Row `i` is sequence `i`, padded at the end with `pad_value`. `lengths` is an `int64`
#   tensor `[B]` of the `L_i`.
# - **Budget:** you may loop over the list a few times to read sizes, but not to copy the sequences
#   one by one.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | For `B` samples, as measured by `count` | Limit |
# |---|---|
# | `bytes` allocated | 20 times the size of `padded`, plus `1000 * B + 20_000` |
# | `torch_operations`, `numpy_operations` | 100 each, for any `B` and `L` |
# | `lines` of Python run | `40 * B + 2000` |
# | `numbers` converted to or from Python lists | `10 * B + 100` |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `L_i` may be 0. `L` is 0 if all the sequences are empty.
# - The dtype is `uint8`, `int32`, `int64`, `float32` or `float64`. The sequences keep their exact
#   values.
# - `pad_value` fits the dtype, and may occur in the data.
#
# </details>

# %% answer="fast_pad_batch"
def fast_pad_batch(sequences: list[Tensor], pad_value: float = 0) -> tuple[Tensor, Tensor]:
    """Return (padded [B, L], lengths [B]), in a fixed number of operations."""
    ### BEGIN SOLUTION
    lengths = np.fromiter(map(Tensor.numel, sequences), np.int64)
    mask = np.arange(lengths.max(), dtype=np.int32) < lengths.astype(np.int32)[:, None]
    values = torch.cat(sequences).numpy()
    padded = np.full(mask.shape, pad_value, values.dtype)
    padded[mask] = values
    return torch.from_numpy(padded), torch.from_numpy(lengths)
    ### END SOLUTION


# %% example="fast_pad_batch"
expect(
    fast_pad_batch([torch.tensor([7, 0, 2]), torch.tensor([4])]),
    (torch.tensor([[7, 0, 2], [4, 0, 0]]), torch.tensor([3, 1])),
)

# %% [markdown]
# We compare its speed with torch's own function, on dictionary definitions. Then we put it in the
# pipeline.

# %%
# %%needs fast_pad_batch
gloss_tensors = [torch.tensor(tokens) for tokens in data.glosses().tokens[:1024]]
print(f"{'B':>5}{'pad_sequence':>16}{'yours':>12}")
for size in (4, 16, 256, 1024):
    theirs = milliseconds(torchs_own, gloss_tensors[:size], repeat=30)
    yours = milliseconds(fast_pad_batch, gloss_tensors[:size], repeat=30)
    print(f"{size:5}{theirs:13.3f} ms{yours:9.3f} ms")

# %%
# %%needs preallocated_image_collate fast_pad_batch
fast_collate = partial(collate_with, preallocated_image_collate, fast_pad_batch)
measure("2 vectorise the text", float_scenes, fast_collate)

# %% [markdown]
# Vectorising gains little on tiny batches, and more as the batch grows. In this pipeline, any change in
# the new row is mostly measurement noise. The profile predicted this: the captions took almost none
# of the time, and **you cannot save more time than a step takes.**
#
# (If your function was not clearly faster on large batches, compare it with
# `solution("fast_pad_batch")`. Two answers within the same budget can still differ in speed.)
#
# ### Where vectorising helps
#
# Molecules are the opposite case: many tiny samples, and nothing to decode. A batch of graphs is
# one large graph. The node features `x` are concatenated. Each edge is a pair of node numbers, so
# each graph's edges need an **offset**: the number of nodes before that graph. Here are three
# molecules and their offsets.

# %%
molecules = data.molecules()
nodes_before = 0
for molecule in molecules[:3]:
    nodes, edges = len(molecule["x"]), molecule["edge_index"].shape[1]
    print(f"{molecule['name']:24} {nodes:3} nodes, {edges:3} edges, offset {nodes_before}")
    nodes_before += nodes

# %% [markdown]
# A loop would do one addition for each graph. With these two operations, you need no loop.

# %%
times = torch.tensor([2, 0, 3])
print(times.cumsum(0))
print(torch.tensor([10, 20, 30]).repeat_interleave(times))

# %% [markdown]
# ### Exercise 3: `fast_graph_collate` (3 points, about 15 minutes)
#
# Write `fast_graph_collate(batch)`, which joins graphs into one large graph with a fixed number of
# operations.
#
# For example, graphs of 2 and 3 nodes give `"ptr"` `[0, 2, 5]` and `"batch"` `[0, 0, 1, 1, 1]`.
#
# - **Takes** a list of one or more dicts
#   `{"x": float32 [N_i, F], "edge_index": int64 [2, E_i], "y": float}`.
# - **Returns** a dict with exactly the keys in the table. Graphs, nodes and edges keep their order.
# - **Budget:** you may loop over the list a few times to read sizes, but not to compute on the
#   graphs one by one.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"x"` | `float32` | `[ΣN, F]` | all the nodes |
# | `"edge_index"` | `int64` | `[2, ΣE]` | all the edges, with `ptr[i]` added to those of graph `i` |
# | `"batch"` | `int64` | `[ΣN]` | the index of each node's graph |
# | `"ptr"` | `int64` | `[B + 1]` | `ptr[i]` counts the nodes before graph `i`, and `ptr[B]` counts all |
# | `"y"` | `float32` | `[B]` | the targets |
#
# | For `B` samples, as measured by `count` | Limit |
# |---|---|
# | `bytes` allocated | 20 times the size of the result, plus `1000 * B + 20_000` |
# | `torch_operations`, `numpy_operations` | 100 each, for any number and size of graphs |
# | `lines` of Python run | `40 * B + 2000` |
# | `numbers` converted to or from Python lists | `10 * B + 100` |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Ignore any other keys in a sample.
# - `N_i` and `F` are at least 1. A graph or a node may have no edges.
# - Repeated edges and self-loops stay.
#
# </details>

# %% answer="fast_graph_collate"
def fast_graph_collate(batch: list[dict]) -> dict[str, Tensor]:
    """Return {"x", "edge_index", "batch", "ptr", "y"}, in a fixed number of operations."""
    ### BEGIN SOLUTION
    xs = [graph["x"] for graph in batch]
    edges = [graph["edge_index"] for graph in batch]
    node_counts = np.fromiter(map(Tensor.numel, xs), np.int64) // xs[0].shape[1]
    edge_counts = np.fromiter(map(Tensor.numel, edges), np.int64) // 2
    ptr = np.zeros(len(batch) + 1, np.int64)
    ptr[1:] = node_counts.cumsum()
    edge_index = torch.cat(edges, dim=1).numpy()
    edge_index += ptr[:-1].repeat(edge_counts)
    return {
        "x": torch.cat(xs),
        "edge_index": torch.from_numpy(edge_index),
        "batch": torch.from_numpy(np.arange(len(batch), dtype=np.int64).repeat(node_counts)),
        "ptr": torch.from_numpy(ptr),
        "y": torch.from_numpy(np.array([graph["y"] for graph in batch], np.float32)),
    }
    ### END SOLUTION


# %% example="fast_graph_collate"
expect(
    fast_graph_collate([
        {"x": torch.tensor([[1.0], [2.0]]), "edge_index": torch.tensor([[0], [1]]), "y": 0.5},
        {"x": torch.tensor([[3.0], [4.0], [5.0]]),
         "edge_index": torch.tensor([[0, 2], [2, 1]]), "y": -1.0},
    ]),
    {
        "x": torch.tensor([[1.0], [2.0], [3.0], [4.0], [5.0]]),
        "edge_index": torch.tensor([[0, 2, 4], [1, 4, 3]]),
        "batch": torch.tensor([0, 0, 1, 1, 1]),
        "ptr": torch.tensor([0, 2, 5]),
        "y": torch.tensor([0.5, -1.0]),
    },
)

# %% [markdown]
# For comparison, we time a loop that makes only two of the five fields.

# %%
# %%needs fast_graph_collate
def two_fields_by_loop(batch):
    edges, owners, start = [], [], 0
    for i, graph in enumerate(batch):
        edges.append(graph["edge_index"] + start)
        owners.append(torch.full((len(graph["x"]),), i))
        start += len(graph["x"])
    return torch.cat(edges, dim=1), torch.cat(owners)


versions = {"two fields by loop": two_fields_by_loop, "all five, yours": fast_graph_collate}
for name, collate in versions.items():
    print(f"{name:19}{count(collate, molecules[:128]).torch_operations:4} torch operations,"
          f"{milliseconds(collate, molecules[:128], repeat=30):6.2f} ms for 128 molecules")

# %% [markdown]
# **This is the end of the first sitting.** When you come back, select the next cell and choose
# Run > Run All Above Selected Cell. That also measures the first rows of your table again.

# %% [markdown]
# ## Second sitting. Step 3: keep `uint8` until the device
#
# We return to the scenes. The dataset divides each image by 255 as soon as it is decoded. Guess how
# many times more memory the image then takes.

# %%
predict("bytes-after-normalising", 4)

# %% [markdown]
# The model needs floats, but the steps before it do not. `train_step` already converts a `uint8`
# batch after moving it to the device, and your collate function keeps the dtype that it is given.
# So only the dataset changes. First we check that the model will see the same numbers.

# %%
# %%needs preallocated_image_collate fast_pad_batch
early = fast_collate([float_scenes[i] for i in range(4)])["images"]
late = fast_collate([byte_scenes[i] for i in range(4)])["images"]
print("same pixels:", torch.allclose(early, late / 255), "\n")
measure("3 uint8", byte_scenes, fast_collate)

# %% [markdown]
# On a CPU, the conversion still happens. It only happens later, and now includes the padding. So
# the collate percentage can fall more than the throughput rises, and the peak memory of a step does
# not fall. On a GPU the conversion is very cheap, and there is only a quarter as much data to
# transfer.
#
# ## Step 4: fetch a whole batch at once
#
# A dataset may have a method `__getitems__`, with an s. The loader then calls it once with all the
# indices of a batch, and expects a list of samples. So our dataset can make one query instead of
# sixteen.

# %%
class BatchedScenes(Scenes):
    def __getitems__(self, indices):
        return [self.decode(*row) for row in self.read_rows(indices)]


batched_scenes = BatchedScenes(database, as_float=False)
indices = list(range(BATCH_SIZE))
one_by_one = milliseconds(lambda: [batched_scenes.read_rows([i]) for i in indices])
print(f"a query for each sample: {one_by_one:6.2f} ms")
print(f"one query:               {milliseconds(batched_scenes.read_rows, indices):6.2f} ms")
print(f"one query, and decoding: {milliseconds(batched_scenes.__getitems__, indices):6.2f} ms")

# %%
# %%needs preallocated_image_collate fast_pad_batch
measure("4 __getitems__", batched_scenes, fast_collate)

# %% [markdown]
# This step can save at most the difference between the first two times. Compare that with the cost
# of decoding. `__getitems__` is useful when each request is expensive, as with a database on
# another machine. It is also useful when the samples are rows of one array, which one indexing
# operation can gather.
#
# ## Steps 5 to 7: workers
#
# The remaining work is necessary, but the model does not have to wait for it. A **worker** is
# another process that reads and collates batches before the training loop needs them. We try three
# settings:
#
# - `num_workers` starts that many workers at the beginning of each epoch;
# - `persistent_workers=True` keeps them alive from one epoch to the next;
# - `prefetch_factor` is how many batches each worker may prepare early. The default is 2.
#
# On macOS and Windows, workers start by **spawn**. Each one must import torch again, so this cell
# is slow there. A spawned worker also cannot import what a notebook defines. So we use the course's
# `notebook_context`, which sends our code to it ([lesson 13](13_workers_and_ranks.ipynb)).

# %%
# %%needs preallocated_image_collate fast_pad_batch
cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
workers = 2 if cores > 2 else 1  # leave a core for the model
if os.path.isdir("/dev/shm") and psutil.disk_usage("/dev/shm").free < 200e6:
    workers = 1  # batches travel through shared memory, and a container may have very little
context = notebook_context()
print(f"cores: {cores}, workers: {workers}, started by: {context.get_start_method()}\n")
with_workers = partial(measure, dataset=batched_scenes, collate=fast_collate, num_workers=workers,
                       multiprocessing_context=context)
with_workers("5 workers", report=False)
with_workers("6 persistent workers", persistent_workers=True, report=False)
with_workers("7 prefetch 4", persistent_workers=True, prefetch_factor=4, report=False)
print_table([name for name in results if name[0] in "4567"])

# %% [markdown]
# Read these rows with care. They vary the most between machines.
#
# - **Workers do the same work, in parallel with the model.** The collate column now measures time
#   in another process, so watch the waiting column. Workers need a free core, and they use memory.
#   (The column counts shared memory once for each process, so it is too high for forked workers.)
# - **Starting a worker takes time.** Our epochs are very short, so with spawn the start-up can take
#   most of the run. Persistent workers start once. Others start in every epoch.
# - **A longer queue helps only when some batches are slower than others.** If the workers are
#   slower than the model on average, the queue stays empty. If they are faster, it only uses more
#   memory.
#
# ### One tensor, or many?
#
# A worker sends each tensor through its own piece of shared memory, and each piece takes time to
# set up. Here one worker sends the same numbers in two forms: as a list of small tensors, and
# stacked.

# %%
def as_list_or_stacked(forms):
    rows = [torch.zeros(32) for _ in range(64)]
    return torch.stack(rows) if forms[0] == "one tensor [64, 32]" else rows


forms = ["warm-up"] + ["64 tensors [32]"] * 8 + ["one tensor [64, 32]"] * 8
arrivals = {form: [] for form in forms}
sender = DataLoader(forms, collate_fn=as_list_or_stacked, num_workers=1,
                    multiprocessing_context=notebook_context())
asked = time.perf_counter()
for form, _ in zip(forms, sender, strict=True):
    arrivals[form].append(time.perf_counter() - asked)
    asked = time.perf_counter()
for form in list(arrivals)[1:]:
    print(f"{form:20}{1000 * np.median(arrivals[form]):7.2f} ms a batch")

# %% [markdown]
# The cost depends much more on the number of tensors than on the number of bytes. So join the
# samples in the collate function, which runs in the worker. Do not send lists of small tensors and
# join them later.
#
# ## Step 8: pinned memory, if you have a GPU
#
# The operating system may move ordinary memory, so a GPU cannot read it directly. **Pinned** (or
# page-locked) memory is never moved. With `pin_memory=True`, the loader copies each batch into
# pinned memory. Then `.to(device, non_blocking=True)` returns immediately, and the transfer
# continues in the background. Without a CUDA GPU there is no transfer, and nothing to gain.

# %%
# %%needs preallocated_image_collate fast_pad_batch
if device.type == "cuda":
    with_workers("8 pinned memory", persistent_workers=True, prefetch_factor=4, pin_memory=True)
else:
    print("Skipped: pinned memory needs a CUDA GPU, and there is none here.")

# %% [markdown]
# ### Pinning a batch of your own class
#
# The loader finds the tensors inside dicts, lists and tuples. It does not look inside other
# objects, such as a dataclass. It returns such a batch unpinned, with no warning. To fix that, give
# the class a `pin_memory()` method that returns the pinned batch. The loader calls it for you.

# %%
from dataclasses import dataclass


@dataclass
class PlainBatch:
    images: Tensor


@dataclass
class PinnableBatch:
    images: Tensor

    def pin_memory(self):
        return PinnableBatch(self.images.pin_memory())  # a tensor's pin_memory returns a copy


def collate_as(kind, images):
    return kind(torch.stack(images))


if device.type == "cuda":
    for kind in (PlainBatch, PinnableBatch):
        [batch] = DataLoader([torch.zeros(3, 8, 8)] * 4, batch_size=4, pin_memory=True,
                             collate_fn=partial(collate_as, kind))
        print(f"{kind.__name__:14} is pinned: {batch.images.is_pinned()}")
else:
    print("Skipped: pinning needs a CUDA GPU. With one, only the PinnableBatch is pinned.")

# %% [markdown]
# ### Transferring and computing at the same time
#
# A **CUDA stream** is a queue of jobs, which the GPU does in order. A transfer can overlap with
# computing only if it has both pinned memory and its own stream. The next cell sends the same
# batches in three ways, and computes a matrix product on each.

# %%
def send_and_compute(batches, weights, copy_stream):
    compute_stream = torch.cuda.current_stream()
    for batch in batches:
        with torch.cuda.stream(copy_stream):
            on_gpu = batch.to(device, non_blocking=True)
        compute_stream.wait_stream(copy_stream)  # do not compute on it before it has arrived
        on_gpu.record_stream(compute_stream)  # nor reuse its memory before we have finished
        on_gpu @ weights
    torch.cuda.synchronize()  # GPU calls return early, so wait before reading the clock


if device.type == "cuda":
    ordinary = [torch.rand(2048, 2048) for _ in range(8)]
    pinned = [batch.pin_memory() for batch in ordinary]
    weights = torch.rand(2048, 2048, device=device)
    for name, batches, stream in (
        ("ordinary memory", ordinary, torch.cuda.current_stream()),
        ("pinned", pinned, torch.cuda.current_stream()),
        ("pinned, own stream", pinned, torch.cuda.Stream()),
    ):
        print(f"{name:19}{milliseconds(send_and_compute, batches, weights, stream):7.1f} ms")
    del ordinary, pinned, batches
else:
    print("Skipped: overlapping transfers needs a CUDA GPU, and there is none here.")

# %% [markdown]
# ## The payoff: what helped on your machine?
#
# Each numbered row includes the changes of the rows above it. We also run the first pipeline again,
# unchanged. So the difference between the first row and the last shows how large the measurement
# noise can be.

# %%
measure("step 0 again", float_scenes, slow_collate, report=False)
names = sorted(results)
print_table(names)

column = {key: np.array([results[name][key] for name in names]) for key in COLUMNS}
figure, panels = plt.subplots(1, 3, figsize=(9, 1.4 + 0.3 * len(names)), sharey=True,
                              layout="constrained")
panels[0].barh(names, column["samples/s"])
panels[0].set(title="samples per second")
panels[1].barh(names, 100 * column["collate"])
panels[1].set(title="collate's share of a step (%)")
left = np.zeros(len(names))
for part in ("step", "workers", "queue"):
    panels[2].barh(names, column[f"{part} MB"], left=left, label=part)
    left += column[f"{part} MB"]
panels[2].set(title="peak memory (MB)")
figure.legend(loc="outside lower right", ncols=3, frameon=False)
panels[0].invert_yaxis()
show(figure, alt="Three bar charts with one bar for each step of the pipeline: samples per second,"
     " the percentage of time in collate, and peak memory. The table above has the "
     "same numbers.")

noise = max(0.1, abs(column["samples/s"][-1] / column["samples/s"][0] - 1))
print(f"Against the row above, taking changes within {noise:.0%} as noise:")
for name, change in zip(names[1:-1], column["samples/s"][1:] / column["samples/s"][:-1] - 1):
    verdict = "no clear change" if abs(change) <= noise else "faster" if change > 0 else "SLOWER"
    print(f"  {name:22}{change:+6.0%}  {verdict}")

# %% [markdown]
# Keep the steps that helped. Remove the others, because extra code can hide extra bugs. Each row is
# compared with the one above, so keep the workers only if a row with them beats the last row without.
#
# ## The memory that the dataset holds
#
# There is one more cost, which no batch shows. A large dataset often keeps millions of paths or
# captions in a list. Each of those strings is a Python object, with its own header in memory.

# %%
glosses = data.glosses()
joined_glosses = "\n".join(glosses.texts)
print(f"the text itself:      {len(joined_glosses.encode()) / 1e6:.2f} MB")
print(f"as a list of strings: {bytes_held(joined_glosses.splitlines) / 1e6:.2f} MB")

# %% [markdown]
# Workers multiply that cost. A spawned worker gets its own copy immediately. A forked worker shares
# each page of its parent's memory until it writes to that page. This is called **copy-on-write**.
#
# But each object's header holds a **reference count**, and Python updates it whenever the object is
# read. So reading the strings copies them, page by page, and this looks like a memory leak. One
# buffer of bytes avoids the problem: it has one header, however much text it holds.

# %% [markdown]
# ### Exercise 4: `PackedStrings` (2 points, about 12 minutes)
#
# Write the class `PackedStrings(strings)`, a dataset of strings that keeps no Python object for
# each string.
#
# For example, `PackedStrings(["café", "", "tea"])` has length 3, and its item `-1` is `"tea"`.
#
# - **Takes** a list of strings. They may hold any character that UTF-8 can encode.
# - `len(packed)` is the number of strings. For an `int` `i`, `packed[i]` is a `str` equal to string
#   `i`. Negative indices work as in a list, and an index past either end raises `IndexError`.
# - It works in a `DataLoader`, and survives `pickle`.
# - **Budget:** it holds little more than the text itself, and a read touches only one string.
#   `__init__` may loop as much as it needs.
# - **No side effects:** do not mutate the list.
#
# | On a few thousand ASCII strings of up to 200 characters | Limit |
# |---|---|
# | memory that the object holds, by `bytes_held(function_that_builds_it)` | the size of the text, plus 20 bytes a string, plus 10,000 |
# | `lines` of Python for one read, by `count` | 200 |
# | `bytes` allocated for one read, by `count` | 10,000 |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The list may be empty. A string may be empty or very long, and may hold `"\n"` and `"\0"`. The
#   strings total at most 10 MB.
# - Changing the list afterwards, or making another `PackedStrings`, does not affect it.
#
# </details>

# %% answer="PackedStrings"
class PackedStrings(Dataset):
    """Strings kept in one buffer, with an array that says where each starts."""

    def __init__(self, strings: list[str]):
        ### BEGIN SOLUTION
        encoded = [string.encode() for string in strings]
        self.buffer = b"".join(encoded)
        self.bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return len(self.bounds) - 1
        ### END SOLUTION

    def __getitem__(self, index: int) -> str:
        ### BEGIN SOLUTION
        index = range(len(self))[index]  # makes it positive, or raises IndexError
        return self.buffer[self.bounds[index] : self.bounds[index + 1]].decode()
        ### END SOLUTION


# %% example="PackedStrings"
drinks = PackedStrings(["café", "", "tea"])
expect((len(drinks), drinks[0], drinks[1], drinks[-1]), (3, "café", "", "tea"))

# %%
# %%needs PackedStrings
packed = PackedStrings(glosses.texts)
for name, build, strings in (
    ("list", joined_glosses.splitlines, glosses.texts),
    ("PackedStrings", lambda: PackedStrings(joined_glosses.splitlines()), packed),
):
    reading = milliseconds(lambda strings: [strings[i] for i in range(1000)], strings)
    print(f"{name:14}{bytes_held(build) / 1e6:5.2f} MB, {reading:5.2f} ms for 1,000 reads")

# %% [markdown]
# Reads are slower, because each one builds a new string. That time is tiny compared with decoding
# an image. So use this method when the list is huge. A small list does not need it.
#
# ## In your own words
#
# A colleague's profile shows that each training step is 60% reading and decoding, 5% collating and
# 35% model, with no workers. They plan to spend a week making the collate function ten times as
# fast. How much can they gain at most? What would you try first, and how would you know whether it
# worked?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** The collate would fall from 5% of a step to 0.5%, so a step gets 4.5% shorter, and
# even a free collate would save only 5%. The time is in reading and decoding. I would add workers, so
# that it overlaps with the model, or make it cheaper by storing smaller images. Then I would measure
# samples a second over whole epochs, before and after and more than once, and watch memory and the
# share of time spent waiting.
#
# **Rubric.** One part each:
# - bounds the gain at about 5% of a step;
# - aims at reading and decoding, by overlapping it or by making it cheaper;
# - proposes an end-to-end measurement, before and after.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Profile first, and measure after.** You cannot save more time than a step takes.
# - **For large samples, move fewer bytes:** allocate once, write every element, and keep `uint8`.
# - **For many small samples, do fewer operations:** concatenate first, then work on the whole
#   batch.
# - **Workers do the rest in parallel**, but they cost start-up time and memory. Make them send few
#   tensors.
# - **A batch of your own class needs a `pin_memory()` method**, or the loader does not pin it.
#
# One more question: if you decoded every scene once and kept it in memory, which rows of your table
# would change?
#
# ## In the libraries
#
# - [`cProfile`](https://docs.python.org/3/library/profile.html) and
#   [`torch.profiler`](https://docs.pytorch.org/docs/stable/profiler.html) find where the time goes.
# - [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) describes `__getitems__`,
#   the settings for workers, and memory pinning. A
#   [PyTorch tutorial](https://docs.pytorch.org/tutorials/intermediate/pinmem_nonblock.html)
#   measures `pin_memory` and `non_blocking` on a GPU.
# - Hugging Face `datasets` stores text in [Arrow](https://huggingface.co/docs/datasets/about_arrow)
#   format: one buffer with offsets, like `PackedStrings`. You will use it in
#   [lesson 16](16_hugging_face.ipynb).
# - For data that does not fit in memory, see [lesson 17](17_big_and_unbalanced_data.ipynb).
#
# **Next:** [15 · Capstone](15_capstone.ipynb), where you go from a damaged dataset to a trained
# model, on your own.
