# %% [markdown]
# # 03 · The default collate function
#
# If you give a `DataLoader` no collate function, it uses `default_collate`. That handles many kinds
# of sample, but some of its results are surprising. In this lesson you will learn its rules well
# enough to write it. By the end you can:
#
# - say what it does with numbers, strings, dicts and lists, and what it silently loses;
# - keep training when some samples cannot be read;
# - add a rule for a new type, without affecting other loaders.
#
# **Time:** about 85 minutes, in two sittings. **You need:** to know that a **collate function**
# joins a list of `B` samples into one batch, and what `zip(*batch)` does
# ([lesson 02](02_loader.ipynb)).
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import dataclasses
from abc import ABC
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Where did the boxes go?
#
# Each of our samples is a dict with a small photograph and its name. If the photograph has an object in
# it, the sample also has a `"box"`: four numbers that say where the first object is.

# %%
photo_samples = []
for photo in data.photos(rgb=True):
    height, width = photo["image"].shape[1:]
    sample = {
        "image": F.interpolate(photo["image"][None] / 255, (96, 96), mode="area")[0],
        "name": photo["name"],
    }
    if len(photo["boxes"]):
        sample["box"] = photo["boxes"][0] * 96 / torch.tensor([width, height, width, height])
    photo_samples.append(sample)

boxed = [sample for sample in photo_samples if "box" in sample]
unboxed = [sample for sample in photo_samples if "box" not in sample]
three = [unboxed[0], boxed[0], boxed[1]]

for sample in three:
    print(f"{sample['name']:12}", list(sample))
print(f"{'the batch':12}", list(next(iter(DataLoader(three, batch_size=3)))))

# %% [markdown]
# Two samples have a box, but the batch has none. There was no error and no warning. Here are the
# same three samples in the opposite order.

# %%
with fails(KeyError):
    next(iter(DataLoader(three[::-1], batch_size=3)))

# %% [markdown]
# With shuffling, you get one of these two results at random. To see why, we need the rules.
#
# ## Predict, then run
#
# `default_collate` is an ordinary function, so we can call it to learn its rules. In each `predict`
# cell, put your guess in place of the `...` and run the cell again.
#
# **Which dtype do Python numbers get?**

# %%
predict("collated-ints", torch.int64)

# %%
predict("collated-floats", torch.float64)

# %% [markdown]
# That matters, because a model's weights are usually `float32`, and a layer does not accept a
# mixture of the two. Tensors and NumPy arrays keep their own dtype. NumPy's default is `float64`
# too, so it causes the same error.

# %%
for features in ([0.5, 1.5], [np.array(0.5), np.array(1.5)]):
    column = default_collate(features)[:, None]
    with fails(RuntimeError):
        nn.Linear(1, 1)(column)

# %% [markdown]
# **What happens to strings?**

# %%
predict("collated-strings", ["cat", "oak"])

# %% [markdown]
# **Can samples be nested?** Yes. It collates each field separately. If a field is a dict or a
# tuple, it does the same again inside. So a batch has the structure of one sample, with `B` values
# wherever the sample had one.

# %%
nested = [
    (sample["image"], {"name": sample["name"], "about": {"n": n, "has_box": "box" in sample}})
    for n, sample in enumerate(three)
]
images, details = default_collate(nested)
print("images: ", list(images.shape))
print("details:", details)

# %% [markdown]
# **Does a list in each sample become a row of the batch?** With lists of length `L`, that would be
# one tensor `[B, L]`.

# %%
predict("collated-lists", [[1, 4], [2, 5], [3, 6]])

# %% [markdown]
# This is a common bug when a sentence is stored as a list of numbers. Follow the colours: a sample
# stays together in one row only if it is a tensor or an array before it is collated.

# %%
rows = [[1, 2, 3], [4, 5, 6]]
from_tensors, from_lists = (
    default_collate([torch.tensor(row) for row in rows]),
    default_collate(rows),
)

figure, panels = plt.subplots(1, 2, figsize=(7, 2.3), layout="constrained")
for panel, result, gap in zip(panels, (from_tensors, from_lists), (1.0, 1.35)):
    for down, part in enumerate(result):
        for across, value in enumerate(part.tolist()):
            colour = "C0" if value in rows[0] else "C1"
            panel.add_patch(
                plt.Rectangle(
                    (across, down * gap), 1, 1, facecolor=(colour, 0.35), edgecolor="black"
                )
            )
            panel.text(across + 0.5, down * gap + 0.5, value, ha="center", va="center")
        panel.text(-0.2, down * gap + 0.5, f"batch[{down}]", ha="right", va="center")
    panel.set(xlim=(-2, 3.5), ylim=(3.8, -0.1), aspect="equal")
    panel.axis("off")
panels[0].set_title(f"Two tensors give\none tensor {list(from_tensors.shape)}", fontsize=10)
panels[1].set_title(
    f"Two lists give\n{len(from_lists)} tensors {list(from_lists[0].shape)}", fontsize=10
)
show(
    figure,
    alt="Two samples, 1 2 3 and 4 5 6. As tensors they become the two rows of one tensor. As "
    "lists they become three tensors, each with one number from each sample.",
)

# %% [markdown]
# **What if the shapes differ?** It raises an error, however small the difference.
# [Lesson 04](04_padding.ipynb) and the five lessons after it show what to do then.

# %%
with fails(RuntimeError):
    default_collate([torch.zeros(3, 96, 96), torch.zeros(3, 96, 97)])
with fails(RuntimeError):
    default_collate([[1, 2, 3], [4, 5]])

# %% [markdown]
# **What if the keys differ?**

# %%
predict("collated-extra-key", ["a"])

# %% [markdown]
# That explains the boxes. The first sample decides everything: which rule is used, and which keys are read.
# Since torch will not tell you, write the check yourself.
#
# ### Exercise 1: `check_keys` (2 points, about 7 minutes)
#
# Write `check_keys(batch)`, which finds the keys that some samples have and others lack.
#
# For example, `[{"a": 1}, {"a": 2, "b": 3}, {"a": 4}]` gives `{"b": [0, 2]}`.
#
# - **Takes** a list of one or more dicts whose keys are strings.
# - **Returns** a dict with one entry for each key that some samples have and others lack. Its value
#   is the list of the positions in `batch` that lack the key, as `int`s in ascending order. If all
#   the samples have the same keys, the result is `{}`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A dict may be empty, and the order of its keys does not matter.
# - Only the samples' own keys count. Their values may be anything, `None` and other dicts included.
#   Do not look inside them.
#
# </details>

# %% answer="check_keys"
def check_keys(batch: list[dict]) -> dict[str, list[int]]:
    """Return {key: positions of the samples that lack it}, for keys that not every sample has."""
    ### BEGIN SOLUTION
    keys = dict.fromkeys(key for sample in batch for key in sample)
    lacking = {key: [i for i, sample in enumerate(batch) if key not in sample] for key in keys}
    return {key: positions for key, positions in lacking.items() if positions}
    ### END SOLUTION


# %% example="check_keys"
expect(check_keys([{"a": 1}, {"a": 2, "b": 3}, {"a": 4}]), {"b": [0, 2]})

# %% [markdown]
# It works on any list of samples, so you can try it on a whole dataset before you train.

# %%
# %%needs check_keys
for key, positions in check_keys(photo_samples).items():
    print(f"no {key!r} in:", [photo_samples[i]["name"] for i in positions])

# %% [markdown]
# ## Write it yourself
#
# You now know nearly all the rules. One is left. A **named tuple** is a tuple whose fields have names, and it
# comes back as the same class. You can recognise one by its `_fields`.

# %%
Sample = namedtuple("Sample", "length word")
print(default_collate([Sample(3, "cat"), Sample(4, "tree")]))
print(Sample(3, "cat")._fields)

# %% [markdown]
# "Do the same again inside" is **recursion**: a function that calls itself on each part of its input. Here is
# the pattern, in a function that describes one sample. It has a branch for each kind of container, and it
# stops at anything else.

# %%
def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [outline(item) for item in value]
    return type(value).__name__


print(outline(nested[0]))

# %% [markdown]
# Take care over the order of such branches, because a value can be of two types at once.

# %%
print("True is an int:          ", isinstance(True, int))
print("a named tuple is a tuple:", isinstance(Sample(3, "cat"), tuple))

# %% [markdown]
# ### Exercise 2: `my_default_collate` (4 points, about 20 minutes)
#
# Write `my_default_collate(batch)`, your own version of torch's default collate function.
#
# For example, `[{"x": (1, "a")}, {"x": (2, "b")}]` gives `{"x": [tensor([1, 2]), ["a", "b"]]}`.
#
# - **Takes** a list of `B` samples, one or more. A field has one type and dtype in all the samples,
#   and only the types in this table occur. Containers may be nested to any depth.
# - **Returns** the batch, with the samples in their given order and every value exactly as it was.
#
# | The samples are | The result is |
# |---|---|
# | tensors or NumPy arrays | one tensor, stacked along a new first dimension, with the dtype kept |
# | `bool`, `int`, `float` | a tensor `[B]` of `bool`, `int64`, `float64` |
# | strings | a list (or tuple) of the strings |
# | dicts | a dict with the same keys, each collated by itself |
# | named tuples | a named tuple of the same type, each field collated by itself |
# | plain tuples or lists | a list (or tuple), each position collated by itself |
#
# - **Raise an exception**, of any kind, if shapes, numbers of fields or sets of keys are unequal,
#   at any depth. Here yours is stricter than torch's own, which drops an extra key.
# - **By hand:** you may not call torch's `default_collate` or `collate`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# It is easiest to add one row of the table at a time.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A container may be empty.
# - Dicts match by key, in any order.
#
# </details>

# %% answer="my_default_collate"
def my_default_collate(batch: list):
    """Collate tensors, arrays, numbers, strings, and containers of those to any depth."""
    ### BEGIN SOLUTION
    first = batch[0]
    if isinstance(first, (Tensor, np.ndarray)):
        return torch.stack([torch.as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return torch.tensor(batch, dtype=torch.float64)
    if isinstance(first, int):  # bools too: torch.tensor tells the two apart
        return torch.tensor(batch)
    if isinstance(first, str):
        return list(batch)
    if isinstance(first, dict):
        if any(sample.keys() != first.keys() for sample in batch):
            raise ValueError(f"the samples' keys differ: {[list(sample) for sample in batch]}")
        return {key: my_default_collate([sample[key] for sample in batch]) for key in first}
    fields = [my_default_collate(list(column)) for column in zip(*batch, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else fields
    ### END SOLUTION


# %% example="my_default_collate"
expect(
    my_default_collate([{"x": (1, "a")}, {"x": (2, "b")}]),
    {"x": [torch.tensor([1, 2]), ["a", "b"]]},
)

# %% [markdown]
# On the nested photographs, your function should agree with torch's. On the batch that lost its
# boxes, it should raise an error.

# %%
# %%needs my_default_collate
expect(my_default_collate(nested), default_collate(nested))
with fails():
    my_default_collate(three)

# %% [markdown]
# _This is a good place to end the first sitting._
#
# ## Samples that cannot be read
#
# **Can `None` mark a missing value?**

# %%
predict("collated-none", TypeError)

# %% [markdown]
# But `None` is a natural thing to return when a file is corrupt, and most large datasets have a few
# such files. This dataset has small scenes of clothes, each labelled with the number of objects in
# it. A few of its files were broken on purpose.

# %%
import json
from collections import Counter


class Scenes(Dataset):
    def __init__(self, folder):
        index = json.loads((folder / "instances.json").read_text(encoding="utf-8"))
        counts = Counter(thing["image_id"] for thing in index["annotations"])
        self.entries = [
            (folder / "images" / entry["file_name"], counts[entry["id"]])
            for entry in index["images"]
        ]

    def __len__(self):
        return len(self.entries)

    def __getitem__(self, index):
        path, count = self.entries[index]
        try:
            with Image.open(path) as file:
                pixels = np.array(file.convert("RGB").resize((32, 32)))
        except OSError:  # missing, cut short, or not an image
            return None
        return torch.from_numpy(pixels).permute(2, 0, 1) / 255, count


scenes = Scenes(data.capstone_folder())
print(sum(sample is None for sample in scenes), "of", len(scenes), "scenes cannot be read")
with fails(TypeError):
    list(DataLoader(scenes, batch_size=16))

# %% [markdown]
# The dataset cannot skip a sample, because the loader asked it for that index. The collate function
# can. It only has to filter the list, and pass the rest to `default_collate`.
#
# ### Exercise 3: `skip_none_collate` (2 points, about 6 minutes)
#
# Write `skip_none_collate(batch)`, which leaves out the samples that are `None` and collates the
# rest. You may call `default_collate`.
#
# For example, `[3, None, 0]` gives `tensor([3, 0])`, and `[None, None]` gives `None`.
#
# - **Takes** a list of one or more samples. Each is either `None`, or a real sample with no `None`
#   inside it.
# - **Returns** what `default_collate` gives for the real samples, in their given order. If there
#   are no real samples, it returns `None`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A real sample may be anything that `default_collate` can join, such as a pair, a single tensor
#   or a number.
# - The list itself is an input, so do not remove items from it.
#
# </details>

# %% answer="skip_none_collate"
def skip_none_collate(batch: list):
    """Collate the samples that are not None. Return None if there are none."""
    ### BEGIN SOLUTION
    kept = [sample for sample in batch if sample is not None]
    return default_collate(kept) if kept else None
    ### END SOLUTION


# %% example="skip_none_collate"
expect(
    (skip_none_collate([3, None, 0]), skip_none_collate([None, None])),
    (torch.tensor([3, 0]), None),
)

# %% [markdown]
# ## The payoff: how much of the data do you train on?
#
# A common workaround is to catch the error and drop the whole batch. We train a small network to
# count the objects in a scene, once with that workaround and once with your function. We also count
# the scenes that reach the network. In both cases, the training loop must handle a batch that is
# `None`.

# %%
# %%needs skip_none_collate
def whole_batch_or_nothing(batch):
    try:
        return default_collate(batch)
    except TypeError:
        return None


decoded = list(scenes)  # nothing here is random, so we read each file once
readable = sum(sample is not None for sample in decoded)
all_images, all_counts = skip_none_collate(decoded)

figure, panels = plt.subplots(1, 2, figsize=(8, 3.1), layout="constrained")
rivals = {"drop the batch": whole_batch_or_nothing, "skip_none_collate": skip_none_collate}
for title, collate_fn in rivals.items():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 4, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU(),
        nn.Flatten(), nn.Linear(784, 1),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.005)
    used, errors = [], []
    for _ in range(20):
        used.append(0)
        for batch in DataLoader(decoded, batch_size=32, shuffle=True, collate_fn=collate_fn):
            if batch is None:
                continue
            images, counts = batch
            optimiser.zero_grad()
            F.mse_loss(model(images - 0.5)[:, 0], counts.float()).backward()
            optimiser.step()
            used[-1] += len(images)
        errors.append((model(all_images - 0.5)[:, 0] - all_counts).abs().mean().item())
    print(
        f"{title:18} used {np.mean(used):3.0f} of the {readable} readable scenes in an average epoch"
    )
    panels[0].plot(range(1, 21), used, marker=".", label=title)
    panels[1].plot(range(1, 21), errors, marker=".")
panels[0].set(
    xlabel="epoch", ylabel="scenes trained on", ylim=(0, len(scenes)), xticks=range(0, 21, 5)
)
panels[1].set(xlabel="epoch", ylabel="training error (objects)", ylim=0, xticks=range(0, 21, 5))
figure.legend(loc="outside upper center", ncols=2)
show(
    figure,
    alt="Two plots over twenty epochs. Dropping the batch trains on a small share of the "
    "scenes, and its error stays higher. skip_none_collate trains on every readable scene.",
)

# %% [markdown]
# Only a few files are broken, but most batches contain one. So the workaround drops most of every
# epoch, and its model learns less. Your function uses every readable scene.
#
# Two warnings. Batches now vary in size, so read `B` from the batch itself. And count the samples
# that you skip: a wrong folder name could make every sample `None`, and this loop would finish with
# no error.
#
# ## Add a new type
#
# **Can a sample be a dataclass?** A **dataclass** is a class that you define by listing its fields.
# It is a good way to hold a sample, because a misspelled or missing field is an error. But
# `default_collate` has no rule for it.

# %%
@dataclass
class Photo:
    image: Tensor
    name: str


photo_objects = [Photo(sample["image"], sample["name"]) for sample in photo_samples]
with fails(TypeError):
    default_collate(photo_objects)

# %% [markdown]
# Inside torch, `default_collate` is one line: it calls `collate(batch, collate_fn_map=default_collate_fn_map)`.
# `collate` does the recursion through dicts, tuples and lists. The map is a table of rules, from a type to
# the function that joins values of that type. Both live in a module whose name starts with an underscore, but
# torch's own documentation describes them as the way to add a type.

# %%
for kind, rule in default_collate_fn_map.items():
    print(f"{rule.__name__:24} {kind}")

# %% [markdown]
# Here is a new rule, for file paths. A rule receives the values and the table. We add it with `|`,
# which makes a new dict. Mutating torch's own table would change every loader in the program, even
# those inside other libraries.

# %%
def keep_as_list(batch, *, collate_fn_map):
    return list(batch)


with_paths = default_collate_fn_map | {Path: keep_as_list}
print(
    collate(
        [{"file": Path("a.jpg"), "n": 1}, {"file": Path("b.jpg"), "n": 2}],
        collate_fn_map=with_paths,
    )
)

# %% [markdown]
# `collate` matches a value to the table with `isinstance`. Dataclasses share no base class, so we give you one
# that `isinstance` accepts for all of them. You need not follow how it works.

# %% setup=true
class AnyDataclass(ABC):  # noqa: B024
    """isinstance(value, AnyDataclass) is True for an instance of any dataclass."""

    @classmethod
    def __subclasshook__(cls, other):
        return dataclasses.is_dataclass(other)


# %%
one_photo = photo_objects[0]
print(isinstance(one_photo, AnyDataclass), isinstance({}, AnyDataclass))
print([field.name for field in dataclasses.fields(one_photo)])

# %% [markdown]
# ### Exercise 4: `collate_dataclass` (2 points, about 12 minutes)
#
# Write `collate_dataclass(batch)`, which works like `default_collate` but also accepts dataclasses.
# Use `collate`, with a table that has one more rule than torch's `default_collate_fn_map`.
# The set-up defines `AnyDataclass`, a type that matches every dataclass, for that rule's key.
#
# For example, `[Point(x=1, y="a"), Point(x=2, y="b")]` gives
# `Point(x=tensor([1, 2]), y=["a", "b"])`.
#
# - **Takes** a list of one or more samples of the same structure. They are anything that
#   `default_collate` can join, and may also contain dataclass instances. One may be the whole
#   sample, or be at any depth inside dicts, tuples, lists and other dataclasses.
# - **Returns** what `default_collate` would. Dataclass instances become one new instance of the
#   same class, with each field collated by itself.
# - Leave `default_collate_fn_map` as it is: `default_collate` must still refuse a dataclass
#   afterwards.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A dataclass may be `frozen` or `kw_only`, use `slots`, or inherit fields. Its constructor takes
#   every field by name, and checks nothing.
#
# </details>

# %% answer="collate_dataclass"
def collate_dataclass(batch: list):
    """Like default_collate, but dataclasses are collated field by field, at any depth."""
    ### BEGIN SOLUTION
    def by_field(batch, *, collate_fn_map):
        results = {}
        for field in dataclasses.fields(batch[0]):
            values = [getattr(sample, field.name) for sample in batch]
            results[field.name] = collate(values, collate_fn_map=collate_fn_map)
        return type(batch[0])(**results)

    return collate(batch, collate_fn_map=default_collate_fn_map | {AnyDataclass: by_field})
    ### END SOLUTION


# %% example="collate_dataclass"
@dataclass
class Point:
    x: object
    y: object


expect(collate_dataclass([Point(1, "a"), Point(2, "b")]), Point(torch.tensor([1, 2]), ["a", "b"]))

# %%
# %%needs collate_dataclass
photo_batch = next(iter(DataLoader(photo_objects, batch_size=4, collate_fn=collate_dataclass)))
print(type(photo_batch).__name__, list(photo_batch.image.shape), photo_batch.name)
show(photo_batch.image)

# %% [markdown]
# ### A dataclass batch needs a `pin_memory` method
#
# With `pin_memory=True`, a loader copies each batch into **pinned memory**, which a GPU can read
# quickly. It finds the tensors inside dicts, tuples and lists. It does not look inside a dataclass,
# so your batch stays unpinned, with no warning.
#
# The fix is to give the class a method named `pin_memory`, which the loader then calls. A loader
# skips this step when there is no GPU, so here we call its pinning function directly.

# %%
from torch.utils.data._utils.pin_memory import pin_memory


class PinnablePhoto(Photo):
    def pin_memory(self):
        print("PinnablePhoto.pin_memory() was called")
        if not torch.cuda.is_available():  # only so that this cell runs without a GPU
            return self
        return dataclasses.replace(self, image=self.image.pin_memory())


unpinned = Photo(torch.zeros(2, 3, 96, 96), ["cat", "oak"])
print("a Photo batch comes back untouched:", pin_memory(unpinned) is unpinned)
pinned = pin_memory(PinnablePhoto(unpinned.image, unpinned.name))

# %% [markdown]
# ## In your own words
#
# A colleague's samples are `{"tokens": [...], "label": ...}`, where `"tokens"` is a Python list of exactly 32
# integers. They use batches of 32 and the default collate function, and give the model
# `torch.stack(batch["tokens"])`. Nothing fails, but the model never does better than guessing. The cell below
# is a small version of their code. What is wrong, why was there no error, and how would you fix it?

# %%
tiny = [
    {"tokens": [11, 12, 13], "label": 1},
    {"tokens": [21, 22, 23], "label": 2},
    {"tokens": [31, 32, 33], "label": 3},
]
tiny_batch = default_collate(tiny)
print(torch.stack(tiny_batch["tokens"]), tiny_batch["label"], sep="\n")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** A list is collated position by position, so `batch["tokens"]` is `L` tensors of shape `[B]`,
# and stacking them gives `[L, B]`. Each row holds one token from every sample, and has nothing to do with the
# label beside it. There is no error because `B` and `L` are both 32, so the wrong shape looks like the right
# one. The dataset should return the tokens as a tensor, which is stacked to `[B, L]`; stacking along `dim=1`
# also works. Testing with a batch size that differs from every other size would have shown it at once.
#
# **Rubric.** One part each:
# - says that the lists are transposed, so that a row mixes the samples;
# - explains that `B` equal to `L` hides the wrong shape;
# - makes the tokens a tensor or array before collating, or stacks along dimension 1.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **A batch has the structure of one sample.** Containers are collated field by field, and a list
#   is a container.
# - **Tensors and arrays are stacked, numbers become `bool`, `int64` or `float64`, and strings stay
#   strings.** Unequal shapes, `None` and dataclasses raise an error.
# - **The first sample decides**, so a key that it lacks is silently lost. Give every sample the
#   same keys.
# - **Wrap it or extend it** before you replace it: filter the list first, or add a rule to a copy
#   of its table.
# - **A batch of your own class needs a `pin_memory` method**, or `pin_memory=True` does nothing to
#   it.
#
# One more to think about: a photograph with no objects could have a `"boxes"` tensor of shape `[0, 4]`, so
# that every sample has the key. Which rule would stop you then?
#
# ## In the libraries
#
# -
#   [`default_collate`](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.default_collate)
#   lists its rule for each type. The same page describes `collate` and `default_collate_fn_map`.
# - [Memory pinning](https://docs.pytorch.org/docs/stable/data.html#memory-pinning) describes the
#   `pin_memory` method.
# - Hugging Face calls a collate function a **data collator**. Its
#   [`default_data_collator`](https://huggingface.co/docs/transformers/main_classes/data_collator)
#   collates dicts, and renames `"label"` to `"labels"`.
#
# **Next:** [04 · Padding](04_padding.ipynb), where the samples differ in length, and you make them fit.
