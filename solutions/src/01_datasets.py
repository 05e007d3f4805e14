# %% [markdown]
# # 01 · Datasets
#
# A model learns from tensors, but your data is text and images in files. In this lesson you will
# write the object that connects the two: a **dataset**, which returns one example at a time. One
# example is called a **sample**. By the end you can:
#
# - write a dataset that prepares each sample only when it is asked for;
# - transform images for a model, and turn them back into pictures;
# - join and split datasets, and stream a file that is too large to hold.
#
# **Time:** about 85 minutes, in two sittings. **You need:** Python, with classes, and to have
# trained one small PyTorch model.
#
# Run each cell in turn with Shift+Enter, starting with this one. It is safe to run the whole
# notebook before you have answered anything. [The map](README.md) lists all the lessons.
#
# The **kernel** is the Python process that runs your cells. When it restarts, for example after you
# close Jupyter, it forgets everything, and a cell may say ``Cell magic `%%example` not found``.
# Your answers are still in the notebook. Click the cell where you stopped, and choose **Run > Run
# All Above Selected Cell**.

# %% setup=true
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Data that is not a tensor
#
# Our first data comes from the WordNet dictionary. A **gloss** is the definition of a noun, and its
# **label** is a number that says what kind of thing the noun is.

# %%
glosses = data.glosses()
print(len(glosses.texts), "glosses of these kinds:", glosses.classes)
for text, label in zip(glosses.texts[:3], glosses.labels):
    print(f"{label} ({glosses.classes[label]}): {text}")

# %% [markdown]
# In a first tutorial, all the data is in one tensor. Let us try that. The lessons put
# `with fails():` around code that is meant to fail, so that you can read the error and continue.

# %%
with fails():
    torch.tensor(glosses.texts)

# %% [markdown]
# A tensor holds numbers, so each text needs a **transform**: a function that turns a raw sample
# into the model's input. Here is a simple one. The **vocabulary** is the list of words that we
# know. A **bag of words** has one position for each of them, with a 1 if the text uses that word.
# How much memory would it take to transform every text now?

# %%
def bag_of_words(text):
    bag = torch.zeros(len(glosses.vocabulary))
    bag[glosses.encode(text)] = 1
    return bag


one_bag = bag_of_words(glosses.texts[0])
print("one bag has shape", list(one_bag.shape))
print(f"all the texts: {sum(map(len, glosses.texts)) / 1e6:6.1f} MB")
print(f"all the bags:  {len(glosses.texts) * one_bag.nbytes / 1e6:6.1f} MB")

figure, axes = plt.subplots(figsize=(7, 1.9), layout="constrained")
axes.eventplot([bag_of_words(text).nonzero()[:, 0] for text in glosses.texts[:3]], linelengths=0.7)
axes.set_yticks(range(3), glosses.words[:3])
axes.invert_yaxis()
axes.set(xlim=(-50, len(one_bag)), xlabel="position in the vocabulary")
axes.set_title("The bags of three glosses: a mark is a 1, and the rest is 0")
show(
    figure,
    alt="Three bags of words, each a long row with a few marks. Almost every position is 0.",
)

# %% [markdown]
# The bags are hundreds of times larger than the texts, and they are almost all zeros. But one
# training step uses only a **batch**, a few dozen samples. So we keep the raw data, and make each
# sample when it is needed. This is called **lazy** loading.
#
# ## Two methods make a dataset
#
# A **map-style** dataset maps an index to a sample, as a list does. Python turns `len(ds)` into a
# call of `__len__`, and `ds[i]` into a call of `__getitem__`. This one holds no samples at all.

# %%
class Squares(Dataset):
    def __init__(self, count):
        self.numbers = range(count)

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        return self.numbers[index] ** 2


squares = Squares(1_000_000_000)
print(len(squares), squares[3], squares[-1])

# %% [markdown]
# These two methods are all that torch's `DataLoader` needs to fetch samples and join them into
# batches. [Lesson 02](02_loader.ipynb) explains how it works. For now we only use it.

# %%
for batch in DataLoader(Squares(7), batch_size=3):
    print(batch)

# %% [markdown]
# Does it really need both? A `predict` cell shows you some code and asks for its result. Run the
# cell, put your guess in place of the `...`, and run it again. Guesses earn no points, so a wrong
# guess costs nothing.

# %%
predict("dataset-without-len", TypeError)

# %% [markdown]
# A plain `for` loop is different. It never asks for the length: it tries 0, 1, 2 and so on until it
# meets an `IndexError`. So a dataset must raise that error past its end, or such a loop never stops.

# %%
for square in Squares(4):
    print(square, end=" ")
with fails(IndexError):
    Squares(4)[4]

# %% [markdown]
# ## How an exercise works
#
# Each exercise starts with a **contract**, which states everything that is checked. Its rare cases
# are folded away: click to open them. Three cells follow.
#
# 1. **The answer cell.** Replace each `# YOUR CODE HERE`, and the `raise` under it, with your code.
#    Run the cell, and run it again after every change.
# 2. **The example** tries one input that you can see. Its first line, `%%example`, keeps an
#    unfinished answer from stopping the notebook.
# 3. **`check`** tries many more inputs. If one fails, it explains what it can, and gives you code
#    that shows the failure. A partly right answer earns part of the points. It earns most of them
#    if it gets **the point** right, which is the main idea stated at the end of the contract. Check
#    as often as you like.
#
# If you are stuck, run `hint("GlossDataset")` in a new cell, and run it again for a stronger hint.
# `solution("GlossDataset")` shows one good answer.
#
# Two things appear in many contracts. A **side effect** is anything that your code changes besides
# its result. The most common one is to **mutate** an input: to change it in place, as `list.sort()`
# does. In data loading, such a change stays in the dataset, and damages later batches.
#
# The other is the number `2**53 - 1`. A float has a limited number of digits: `float32` holds every
# integer only up to `2**24`, and `float64` up to `2**53`. Real ids can be larger than `2**24`. So
# later checks use very large ids, to find code that passes them through `float32` by accident.

# %%
large_ids = torch.tensor([2**24, 2**24 + 1, 2**53 - 1])
print("as int64:       ", large_ids.tolist())
print("through float32:", large_ids.float().long().tolist())

# %% [markdown]
# ### Exercise 1: `GlossDataset` (2 points, about 8 minutes)
#
# Write the class `GlossDataset(texts, labels, transform=None)`: a dataset of labelled texts, which
# transforms a text only when it is asked for.
#
# For example, with the texts `["a cat", "an oak"]`, the labels `[0, 5]` and the transform
# `str.upper`, `ds[1]` is `("AN OAK", 5)`.
#
# - **Takes** a list of `N` strings, a list of `N` integers, and an optional function of one string.
# - **`len(ds)`** is `N`.
# - **`ds[i]`** is the pair `(text, label)` at position `i`. The label stays an `int`.
# - If there is a transform, the pair holds `transform(text)` in place of the text. The transform
#   runs once at each access, on the original text, and at no other time.
# - **No side effects:** do not mutate the inputs, share nothing between two datasets, and never
#   change a result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N` may be 0.
# - Indices work as for a list: a negative `i` counts from the end, and an `i` past either end
#   raises `IndexError`.
#
# </details>

# %% answer="GlossDataset"
class GlossDataset(Dataset):
    """Pairs (text, label). The transform, if any, runs on the text at each access."""

    def __init__(self, texts: list[str], labels: list[int], transform=None):
        ### BEGIN SOLUTION
        self.texts = texts
        self.labels = labels
        self.transform = transform
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return len(self.texts)
        ### END SOLUTION

    def __getitem__(self, index: int):
        ### BEGIN SOLUTION
        text = self.texts[index]
        if self.transform is not None:
            text = self.transform(text)
        return text, self.labels[index]
        ### END SOLUTION


# %% example="GlossDataset"
ds = GlossDataset(["a cat", "an oak"], [0, 5], transform=str.upper)
expect((len(ds), ds[1]), (2, ("AN OAK", 5)))

# %% [markdown]
# A cell that starts with `%%needs` waits for the answer that it names. Until that answer passes its
# check, the cell only says so. Run it again once you have passed.

# %%
# %%needs GlossDataset
bags = GlossDataset(glosses.texts, glosses.labels, transform=bag_of_words)
first_bags, first_labels = next(iter(DataLoader(bags, batch_size=32)))
print(
    "bags:",
    list(first_bags.shape),
    f"({first_bags.nbytes / 1e6:.1f} MB)  labels:",
    list(first_labels.shape),
)

# %% [markdown]
# ## Images in files
#
# Lazy loading matters more for images, which are small on disk and large once they are decoded.
# They often come with a text file that lists their paths. Here are the exact bytes of ours.

# %%
photo_list = data.image_list_file()
print(photo_list.read_bytes())

# %% [markdown]
# It has Windows line endings (`\r\n`), a blank line, and a space in one name. The paths are
# relative to the folder that holds the list. The images differ too. PIL, the usual library for
# images, calls the kind of pixel a **mode**: `RGB` has three channels, and `L` is grey, with one.

# %%
figure, panels = plt.subplots(1, 2, figsize=(6, 2.7), layout="constrained")
for panel, file_name in zip(panels, ("cat.jpg", "camera.jpg")):
    with Image.open(photo_list.parent / "images" / file_name) as photo:
        panel.imshow(photo, cmap="gray")
        panel.set_title(f"{file_name}, mode {photo.mode}\npixels {np.asarray(photo).shape}")
    panel.axis("off")
show(figure, alt="A colour photograph in mode RGB, and a grey one in mode L with no channel dimension.")

# %% [markdown]
# A model that expects three channels would fail on the first grey file, perhaps an hour into
# training. An image's `convert` method takes the name of a mode, and returns a new image in that mode.
#
# ### Exercise 2: `PathListImages` (3 points, about 12 minutes)
#
# Write the class `PathListImages(list_file, transform=None)`: a dataset of the images that a text
# file lists.
#
# For example, a file that holds `"a.png\r\n\r\nmy cat.png\r\n"` gives a dataset of two images.
#
# - **Takes** the path of a UTF-8 text file, as a `str` or a `Path`, and an optional function of one
#   image. The file has one image path on each line, relative to the folder that holds the file.
#   Skip blank lines.
# - **`len(ds)`** is the number of paths. Keep their order.
# - **`ds[i]`** is image `i` of the list, as a PIL image in mode `RGB`, whatever the mode of its
#   file. If there is a transform, it runs on that image, once at each access, and `ds[i]` is its
#   result.
# - **Be lazy:** open an image's file each time that image is asked for, and at no other time.
# - **No side effects:** share nothing between two datasets, and never change a result that you have
#   already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A line ends in `\n` or `\r\n`, and the last line may have no ending. A blank line is empty, or
#   holds only spaces and tabs.
# - A path may have spaces inside it, but not at its ends. Keep repeated paths. There may be no
#   paths.
# - An image's file need not exist until the image is asked for.
# - Indices work as for a list, `IndexError` included.
#
# </details>

# %% answer="PathListImages"
class PathListImages(Dataset):
    """The RGB images that a text file lists, each opened when it is asked for."""

    def __init__(self, list_file: str | Path, transform=None):
        ### BEGIN SOLUTION
        list_file = Path(list_file)
        lines = list_file.read_text(encoding="utf-8").splitlines()
        self.paths = [list_file.parent / line for line in lines if line.strip()]
        self.transform = transform
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return len(self.paths)
        ### END SOLUTION

    def __getitem__(self, index: int):
        ### BEGIN SOLUTION
        with Image.open(self.paths[index]) as file:
            image = file.convert("RGB")
        return image if self.transform is None else self.transform(image)
        ### END SOLUTION


# %% example="PathListImages"
ds = PathListImages(data.image_list_file())
expect((len(ds), ds[2].mode), (12, "RGB"))  # the third file is camera.jpg, the grey one

# %% [markdown]
# _This is a good place to end the first sitting._
#
# ## Transforms for images
#
# torchvision has the usual transforms, in `torchvision.transforms.v2`. `Compose` chains them into
# one function. Follow a photograph through a typical chain:
#
# - `Resize` and `CenterCrop` give every image one size, so that images can share a batch.
# - `ToImage` makes a `uint8` tensor `[C, H, W]`. It has three **dimensions**: channels, height and
#   width. torch calls a dimension `dim`, and NumPy calls it an **axis**.
# - `ToDtype`, with `scale=True`, converts to `float32` and scales the values to run from 0 to 1.
# - `Normalize` subtracts a mean from each channel and divides by a standard deviation, which
#   centres the values near 0. Many pretrained models expect these values, which come from ImageNet.
#
# Older code uses `ToTensor` in place of `ToImage` and `ToDtype`. It is deprecated in `v2`.

# %%
from torchvision.transforms import v2
from torchvision.utils import make_grid, save_image

mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
prepare = v2.Compose(
    [
        v2.Resize(112),
        v2.CenterCrop(112),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean.tolist(), std.tolist()),
    ]
)

cat = Image.open(photo_list.parent / "images" / "cat.jpg")
for step in prepare.transforms:
    cat = step(cat)
    if isinstance(cat, Tensor):
        values = f"from {cat.min():.2f} to {cat.max():.2f}"
        print(f"{type(step).__name__:10} {cat.dtype} {list(cat.shape)}, {values}")
    else:
        print(f"{type(step).__name__:10} PIL image, {cat.height} high and {cat.width} wide")

# %% [markdown]
# Always look at your model's input. `ToPILImage` turns a tensor back into a picture. It expects
# floats from 0 to 1, and gives no warning about other values. So undo `Normalize` first.

# %%
def denormalise(pixels):
    return (pixels * std[:, None, None] + mean[:, None, None]).clamp(0, 1)


to_picture = v2.ToPILImage()
figure, panels = plt.subplots(1, 2, figsize=(5, 2.7), layout="constrained")
versions = {"still normalised": cat, "Normalize undone": denormalise(cat)}
for panel, (title, pixels) in zip(panels, versions.items()):
    panel.imshow(to_picture(pixels))
    panel.set_title(title)
    panel.axis("off")
show(
    figure,
    alt="The same photograph of a cat twice. Still normalised, its colours are wrong. With "
    "Normalize undone, they are natural.",
)

# %% [markdown]
# Now give the chain to your dataset. A batch of `B` images has shape `[B, C, H, W]`. `make_grid`
# lays one out as a single image, and `save_image` writes such a grid to a file.

# %%
# %%needs PathListImages
photos = PathListImages(photo_list, transform=prepare)
photo_batch = next(iter(DataLoader(photos, batch_size=12)))
print("batch:", list(photo_batch.shape))

with tempfile.TemporaryDirectory() as scratch:
    grid_file = Path(scratch) / "grid.png"
    save_image(denormalise(photo_batch), grid_file, nrow=6)
    print(f"saved {grid_file.name}, {grid_file.stat().st_size / 1000:.0f} kB")

figure, axes = plt.subplots(figsize=(7, 2.5), layout="constrained")
axes.imshow(to_picture(make_grid(denormalise(photo_batch), nrow=6)))
axes.axis("off")
show(figure, alt="The twelve photographs of the batch, all square and of one size, in two rows.")

# %% [markdown]
# ## Datasets made of datasets
#
# A dataset can answer by asking another one. `Subset` picks some indices of a dataset, and `+` puts
# two end to end, in a `ConcatDataset`. Neither copies a sample.

# %%
both = Squares(3) + Squares(5)
print(type(both).__name__, list(both))
print("Subset", list(Subset(both, [7, 0, 2])))

# %% [markdown]
# `Subset` is the usual way to split off a **validation set**: samples that you use to measure a
# model and to choose its settings, but never to train it. You often want a transform for training
# only. Here is a tempting way to do that.

# %%
predict("subsets-share-a-transform", "cat")

# %% [markdown]
# The fix is to make two datasets over the same raw data, each with its own transform, and take a
# `Subset` of each. Lazy datasets make that cheap. We will do it at the end of this lesson.
#
# Now build `ConcatDataset` yourself. The picture shows the whole task: turn an index of the whole
# into a part, and an index within that part.

# %%
toy_parts = [["a", "b", "c"], [], ["d"], ["e", "f"]]
places = [(number, i, item) for number, part in enumerate(toy_parts) for i, item in enumerate(part)]

figure, axes = plt.subplots(figsize=(7, 2.2), layout="constrained")
for index, (number, i, item) in enumerate(places):
    axes.add_patch(plt.Rectangle((index - 0.45, 1.55), 0.9, 0.9, color=f"C{number}", alpha=0.35))
    for height, entry in enumerate((i, number, item, index - len(places), index)):
        axes.text(index, height, entry, ha="center", va="center")
axes.set_yticks(
    range(5), ["index in that part", "part", "sample", "from the end", "index in the whole"]
)
axes.set(
    xticks=[], xlim=(-0.6, len(places) - 0.4), ylim=(-0.6, 4.6), title=f"The parts {toy_parts}"
)
show(
    figure,
    alt="A table of the six samples in four parts, one of them empty. Each sample has its index"
    " in the whole, its index from the end, its part, and its index in that part.",
)

# %% [markdown]
# ### Exercise 3: `Joined` (3 points, about 12 minutes)
#
# Write the class `Joined(*datasets)`: one dataset made of several parts, laid end to end. The `*`
# gathers all the arguments into one tuple.
#
# For example, `Joined([1, 2], [], [3])` has length 3, and both `ds[2]` and `ds[-1]` are 3.
#
# - **Takes** one or more parts. A part is any map-style dataset, such as a list. Its length never
#   changes.
# - **`len(ds)`** is the number of samples in all the parts.
# - **`ds[i]`** is sample `i` of the parts laid end to end. A negative `i` counts from the end of
#   the whole, and an `i` past either end raises `IndexError`.
# - **Be lazy:** each access reads that one sample from its part, and nothing else reads a sample.
# - **By hand:** you may not call `ConcatDataset`, or the `+` of datasets, which calls it.
# - **No side effects:** do not mutate the inputs, share nothing between two datasets, and never
#   change a result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - Any of the parts may be empty, or all of them.
# - A part may be another `Joined`.
#
# </details>

# %% answer="Joined"
class Joined(Dataset):
    """Several datasets, end to end."""

    def __init__(self, *datasets):
        ### BEGIN SOLUTION
        self.parts = datasets
        ### END SOLUTION

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        return sum(len(part) for part in self.parts)
        ### END SOLUTION

    def __getitem__(self, index: int):
        ### BEGIN SOLUTION
        position = index + len(self) if index < 0 else index
        for part in self.parts:
            if 0 <= position < len(part):
                return part[position]
            position -= len(part)
        raise IndexError(f"index {index} is out of range for {len(self)} samples")
        ### END SOLUTION


# %% example="Joined"
ds = Joined([1, 2], [], [3])
expect((len(ds), ds[0], ds[2], ds[-1]), (3, 1, 3, 3))

# %% [markdown]
# ## Data with no index
#
# Some data can only be read from start to finish: a huge text file, or rows that arrive over a
# network. This is called **streaming**, and it needs an **iterable-style** dataset. That has one
# method, `__iter__`. It is easiest to write as a **generator**: a function that returns values one
# at a time with `yield`.

# %%
class Countdown(IterableDataset):
    def __iter__(self):
        yield 3
        yield 2
        yield 1


for batch in DataLoader(Countdown(), batch_size=2):
    print(batch)

# %% [markdown]
# This has a cost. There are no indices to reorder, so the loader cannot shuffle.

# %%
with fails(ValueError):
    DataLoader(Countdown(), batch_size=2, shuffle=True)

# %% [markdown]
# There is also a trap. Training makes many passes over the data, and each pass is called an **epoch**.

# %%
predict("generator-read-twice", [])

# %% [markdown]
# ### Exercise 4: `LineStream` (2 points, about 8 minutes)
#
# Write the class `LineStream(path)`: an `IterableDataset` that streams the lines of a text file.
#
# For example, a file that holds `"one\n\ntwo"` gives `"one"`, `""` and `"two"`, on every pass.
#
# - **Takes** the path of a UTF-8 text file, as a `str` or a `Path`.
# - **A pass** yields every line in order, as a `str` without its line ending. Nothing else is
#   removed: spaces and tabs stay, and an empty line gives `""`.
# - Every pass starts from the first line.
# - **Be lazy:** read the file as you go, never all at once.
# - **No side effects:** share nothing between two datasets.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A line ends in `\n` or `\r\n`, and the last line may have no ending. There is no other `\r`. The
#   file may be empty.
# - A pass may start while another is unfinished, and neither disturbs the other.
# - The file need not exist until a pass starts. A line added to its end during a pass is yielded
#   too.
#
# </details>

# %% answer="LineStream"
class LineStream(IterableDataset):
    """The lines of a text file, read from the start on every pass."""

    def __init__(self, path: str | Path):
        ### BEGIN SOLUTION
        self.path = path
        ### END SOLUTION

    def __iter__(self):
        ### BEGIN SOLUTION
        with open(self.path, encoding="utf-8") as file:
            for line in file:
                yield line.removesuffix("\n")
        ### END SOLUTION


# %% example="LineStream"
with tempfile.TemporaryDirectory() as scratch:
    lines_file = Path(scratch) / "lines.txt"
    lines_file.write_bytes(b"one\n\ntwo")
    ds = LineStream(lines_file)
    two_passes = list(ds), list(ds)
expect(two_passes, (["one", "", "two"], ["one", "", "two"]))

# %%
# %%needs LineStream
stream_loader = DataLoader(LineStream(data.text_file()), batch_size=64)
for epoch in range(2):
    print(f"epoch {epoch}: batches of", [len(batch) for batch in stream_loader])

# %% [markdown]
# ## The payoff: why transform at each access?
#
# Lazy loading saves memory, and it has a second use. **Augmentation** is a random transform that
# makes a training sample look a little different each time. Ours drops about half of the words.

# %%
def drop_words(text):
    words = text.split()
    return " ".join(
        word for word, draw in zip(words, torch.rand(len(words)).tolist()) if draw < 0.5
    )


torch.manual_seed(0)
print(glosses.texts[0])
for _ in range(3):
    print("   ", drop_words(glosses.texts[0]))

# %% [markdown]
# We train the same small classifier three times on your dataset: with no augmentation, with
# augmentation done once in advance, and with augmentation at each access. We measure all three on a
# validation set, with no words dropped.

# %%
# %%needs GlossDataset
torch.manual_seed(0)
plain = GlossDataset(glosses.texts, glosses.labels, bag_of_words)
contenders = {
    "no augmentation": plain,
    "augmented once": GlossDataset(
        [drop_words(text) for text in glosses.texts], glosses.labels, bag_of_words
    ),
    "augmented at each access": GlossDataset(
        glosses.texts, glosses.labels, lambda text: bag_of_words(drop_words(text))
    ),
}
held_bags, held_labels = next(iter(DataLoader(Subset(plain, range(1000, 2000)), batch_size=1000)))

figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
for title, dataset in contenders.items():
    torch.manual_seed(0)
    model = nn.Linear(len(glosses.vocabulary), len(glosses.classes))
    optimiser = torch.optim.SGD(model.parameters(), lr=2.0)
    accuracies = []
    for _ in range(10):
        for inputs, targets in DataLoader(Subset(dataset, range(1000)), 50, shuffle=True):
            optimiser.zero_grad()
            F.cross_entropy(model(inputs), targets).backward()
            optimiser.step()
        accuracies.append(100 * (model(held_bags).argmax(1) == held_labels).float().mean().item())
    axes.plot(range(1, 11), accuracies, marker=".", label=f"{title}: {accuracies[-1]:.1f}%")
axes.set(xlabel="epoch", ylabel="validation accuracy (%)")
axes.legend()
show(
    figure,
    alt="Validation accuracy over ten epochs. No augmentation ends highest, then augmentation "
    "at each access, then augmentation done once.",
)

# %% [markdown]
# Augmenting once gives the lowest accuracy, because the model never sees the dropped words.
# Augmenting at each access shows it different words in every epoch, and does better. But neither
# beats the original texts: on this small problem, dropping words does not help. Always measure an
# augmentation before you keep it.
#
# ## In your own words
#
# A colleague's image dataset applies a random crop to every picture in `__init__`, and keeps the
# results in a list. "It gives the same kind of sample as yours," they say, "and my epochs are faster."
# What have they given up? Which steps could they safely do once?

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** Each picture is cropped once, so every epoch sees the same crop, and what was
# cropped away is never seen: the augmentation has become a loss of data. They also hold every decoded
# picture in memory, and wait for all of them before the first step. Steps that give the same result
# every time, such as decoding and a fixed resize, can be done once if the results fit in memory. Random
# steps belong in `__getitem__`.
#
# **Rubric.** One part each:
# - says that the random crop is frozen, and the same in every epoch;
# - names the cost in memory, or in time before the first step;
# - separates fixed steps, which may be done once, from random ones, which may not.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **A map-style dataset is `__len__` and `__getitem__`**, with an `IndexError` past either end.
# - **Keep the raw data, and transform at each access.** It saves memory, and keeps random
#   transforms random.
# - **`Subset` and `ConcatDataset` only translate indices.** They share the datasets underneath.
# - **An iterable-style dataset must start again in `__iter__`**, or its second epoch is empty.
#
# One more to think about: with a thousand parts, how could `Joined` find the right one without
# looking at all the others?
#
# ## In the libraries
#
# - [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) has `Dataset`,
#   `IterableDataset`, `ConcatDataset` and `Subset`. Its `random_split` makes training and
#   validation subsets.
# - torchvision's
#   [`ImageFolder`](https://docs.pytorch.org/vision/stable/generated/torchvision.datasets.ImageFolder.html)
#   is a lazy image dataset, for data with one folder for each class.
# - [`transforms.v2`](https://docs.pytorch.org/vision/stable/transforms.html) lists the image
#   transforms and augmentations.
#
# **Next:** [02 · The loader](02_loader.ipynb), where you build your own `DataLoader`.
