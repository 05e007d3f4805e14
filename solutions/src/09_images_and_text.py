# %% [markdown]
# # 09 · Images and text
#
# Photographs have different sizes, and their captions have different lengths. In this lesson you
# will put both into one batch. Then you will mix samples on purpose. By the end you can:
#
# - choose between resizing, cropping and padding, and say what each does to bounding boxes;
# - pad images with a mask, and keep the padding out of a convolutional network's features;
# - write a collator class with one method for each kind of data;
# - write a random batch transform, and test it by its properties.
#
# **Time:** about 75 minutes. **You need:** padding and masks ([lesson 04](04_padding.ipynb)).
#
# Run each cell in order with Shift+Enter. A cell that needs one of your answers waits for it.
# After a kernel restart, choose Run > Run All Above Selected Cell.

# %% setup=true
import math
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
# ## Twelve photographs, twelve sizes
#
# Each sample has a photograph `[C, H, W]` (channels, height and width), a caption, and a **bounding
# box** around each object. A box is `(x1, y1, x2, y2)`: its top left and bottom right corners, in
# pixels. A model wrote the captions and drew the boxes.

# %%
photos = data.photos(rgb=True)
for photo in photos[:4]:
    print(f"{list(photo['image'].shape)!s:14} {photo['caption'][:70]}")

with fails():
    next(iter(DataLoader([photo["image"] for photo in photos], batch_size=4)))

# %% [markdown]
# There are three ways to give images one size. We can **resize** them, **crop** a window out of
# them, or **pad** them with extra pixels. torchvision's `v2` transforms move the boxes together
# with the image. Here we use each way to make one photograph square.

# %%
from torchvision import tv_tensors
from torchvision.transforms import v2

coffee = photos[1]
height, width = coffee["image"].shape[1:]
coffee_boxes = tv_tensors.BoundingBoxes(
    coffee["boxes"], format="XYXY", canvas_size=(height, width)
)
ways = {
    "as it is": v2.Identity(),
    "resized": v2.Resize((200, 200)),
    "cropped": v2.CenterCrop(200),
    "padded": v2.Pad((0, 0, 0, width - height)),
}
versions = []
for name, way in ways.items():
    image, boxes = way(coffee["image"], coffee_boxes)
    versions.append({"name": name, "image": image, "boxes": boxes})
    print(f"{name:9} the saucer's box is {boxes[1].round().int().tolist()}")
show(versions)

# %% [markdown]
# | Way | The picture | Its boxes |
# |---|---|---|
# | Resize | is complete, but distorted | are scaled, by one factor for `x` and another for `y` |
# | Crop | is not distorted, but loses its edges | are shifted and clipped; a box outside the window must be dropped |
# | Pad, below and to the right | does not change, and gains padding | do not change |
#
# In practice we combine them. We shrink each image without distorting it, and then pad the images
# to one size. Shrinking moves the boxes, so we need a function for that. Be careful with the order:
# a size is `(height, width)`, but a point is `(x, y)`.

# %% [markdown]
# ### Exercise 1: `resize_boxes` (1 point, about 6 minutes)
#
# Write `resize_boxes(boxes, old_size, new_size)`, which moves bounding boxes to their places in a
# resized image.
#
# For example, from size `(10, 20)` to `(5, 40)`, the box `[2, 4, 6, 10]` becomes `[4, 2, 12, 5]`.
#
# - **Takes** `boxes`, a `float32` tensor `[N, 4]` of rows `(x1, y1, x2, y2)`, and the image's size
#   before and after resizing. Each size is a tuple `(height, width)` of positive integers.
# - **Returns** a `float32` tensor `[N, 4]`: the same boxes in the resized image, in the same order.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N` may be 0, and a box may cross the image's edge.
# - Nothing is rounded, clipped or dropped. Values are checked to within `1e-4`.
#
# </details>


# %% answer="resize_boxes"
def resize_boxes(boxes: Tensor, old_size: tuple[int, int], new_size: tuple[int, int]) -> Tensor:
    """Scale xyxy boxes from an image of old_size to one of new_size, both (height, width)."""
    ### BEGIN SOLUTION
    down, across = new_size[0] / old_size[0], new_size[1] / old_size[1]
    return boxes * torch.tensor([across, down, across, down])
    ### END SOLUTION


# %% example="resize_boxes"
expect(
    resize_boxes(torch.tensor([[2.0, 4, 6, 10]]), (10, 20), (5, 40)),
    torch.tensor([[4.0, 2, 12, 5]]),
    tolerance=1e-4,
)

# %% [markdown]
# We shrink every photograph to a sixth of its height and width, so that a network can train on them
# in seconds. Your function resizes the boxes to match.


# %%
def shrink(image):
    return v2.functional.resize(image, [side // 6 for side in image.shape[1:]])


samples = [
    {"image": shrink(p["image"]), "caption": p["caption"], "name": p["name"]} for p in photos
]

# %%
# %%needs resize_boxes
shrunk = []
for photo, sample in zip(photos[:4], samples):
    boxes = resize_boxes(photo["boxes"], photo["image"].shape[1:], sample["image"].shape[1:])
    shrunk.append({"image": sample["image"], "boxes": boxes})
show(shrunk)

# %% [markdown]
# ## Padding in two dimensions
#
# To pad a batch of images, make a canvas as tall as the tallest image and as wide as the widest.
# Put each image at the top left of its own canvas. The **mask** is `[B, H, W]`, and is `True` on
# real pixels. Here is the result that we want for two tiny images, written by hand. Notice that the
# first image has a real pixel whose value is 0.

# %%
show(
    {
        "images": torch.tensor([[[[7.0, 0, 2], [0, 0, 0]]], [[[4, 0, 0], [9, 0, 0]]]]),
        "mask": torch.tensor([[[1, 1, 1], [0, 0, 0]], [[1, 0, 0], [1, 0, 0]]], dtype=torch.bool),
    }
)

# %% [markdown]
# There is one more requirement. Many networks halve an image several times (**downsampling**),
# enlarge it again (**upsampling**), and add the two versions together. See what happens when the
# size does not divide evenly.

# %%
for side in (16, 18):
    x = torch.zeros(1, 1, side, side)
    down_and_up = F.interpolate(F.max_pool2d(x, 4), scale_factor=4)
    print(f"{side} -> {side // 4} -> {down_and_up.shape[-1]}")

with fails():
    x + down_and_up

# %% [markdown]
# So we round the height and width up to a multiple of a **size divisor**, often 32. Here is a
# formula that people use for rounding up. Run the cell to see it, put your guess in place of the
# `...`, and run the cell again.

# %%
predict("round-up", [8, 12])

# %% [markdown]
# ### Exercise 2: `pad_images` (3 points, about 14 minutes)
#
# Write `pad_images(images, size_divisor=1, pad_value=0)`, which pads images of different sizes into
# one batch, with a mask.
#
# For example, one image `[1, 4, 5]` with `size_divisor=4` gives a batch `[1, 1, 4, 8]`.
#
# - **Takes** a list of one or more tensors `[C, H_i, W_i]`, with the same `C` and the same dtype.
# - **Returns** `(batch, mask)`. `batch` is `[B, C, H, W]`, in the images' dtype. Image `i` is at
#   the top left of `batch[i]`, and all the rest is `pad_value`.
# - `H` is the smallest multiple of `size_divisor` that fits the tallest image. `W` is the smallest
#   that fits the widest.
# - `mask` is `bool` `[B, H, W]`. It is `True` on real pixels, and `False` on all padding, including
#   the padding that the rounding adds.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The images may have any dtype, and their values must stay exact.
# - `pad_value` fits that dtype. It may also occur in the images.
# - `H_i`, `W_i` and `size_divisor` are any integers from 1 up.
#
# </details>


# %% answer="pad_images"
def pad_images(
    images: list[Tensor], size_divisor: int = 1, pad_value: float = 0
) -> tuple[Tensor, Tensor]:
    """Return (batch [B, C, H, W] in the images' dtype, mask bool [B, H, W])."""
    ### BEGIN SOLUTION
    height = math.ceil(max(image.shape[1] for image in images) / size_divisor) * size_divisor
    width = math.ceil(max(image.shape[2] for image in images) / size_divisor) * size_divisor
    batch = images[0].new_full((len(images), len(images[0]), height, width), pad_value)
    mask = torch.zeros(len(images), height, width, dtype=torch.bool)
    for row, image in enumerate(images):
        _, h, w = image.shape
        batch[row, :, :h, :w] = image
        mask[row, :h, :w] = True
    return batch, mask
    ### END SOLUTION


# %% example="pad_images"
expect(
    pad_images([torch.tensor([[[7, 0, 2]]]), torch.tensor([[[4], [9]]])], size_divisor=2),
    (
        torch.tensor([[[[7, 0, 2, 0], [0, 0, 0, 0]]], [[[4, 0, 0, 0], [9, 0, 0, 0]]]]),
        torch.tensor(
            [[[1, 1, 1, 0], [0, 0, 0, 0]], [[1, 0, 0, 0], [1, 0, 0, 0]]], dtype=torch.bool
        ),
    ),
)

# %%
# %%needs pad_images
show(pad_images([sample["image"] for sample in samples[4:8]], size_divisor=8))

# %% [markdown]
# ## One class, a method for each kind of data
#
# A sample that holds several kinds of data is **multimodal**. Ours has an image, a caption, and
# **metadata**: facts such as its name. The model never sees the metadata, but you need it when you
# debug.
#
# Each kind of data is collated differently, and some kinds need settings. Text needs a
# **tokenizer**, which splits it into tokens and looks up their ids in a **vocabulary**. Our
# tokenizer is very simple: each word, in lower case, is one token.

# %%
words = sorted({word for sample in samples for word in sample["caption"].lower().split()})
vocabulary = {word: token_id for token_id, word in enumerate(["<pad>", "<unknown>", *words])}
print(samples[3]["caption"].lower().split())
print([vocabulary.get(word, 1) for word in ("a", "tabby", "dog")])

# %% [markdown]
# One function for all this would be long, and hard to test. A class can hold the settings, and give
# each kind of data a short method. An object with a `__call__` method can be called like a
# function, so a `DataLoader` accepts it as `collate_fn`. Such an object is called a **collator**.

# %% [markdown]
# ### Exercise 3: `MultimodalCollator` (3 points, about 16 minutes)
#
# Write the class `MultimodalCollator(vocabulary, size_divisor=1, pad_id=0, unknown_id=1)`, which
# batches images, captions and metadata, each with its own method. `vocabulary` is a dict from word
# to id. You may use `pad_images` and `pad_sequence`.
#
# For example, with the vocabulary `{"a": 2, "cat": 3}`, the captions `"A cat"` and `"dog"` give
# `"text"` `[[2, 3], [1, 0]]`.
#
# - A sample is a dict with an `"image"` tensor `[C, H_i, W_i]`, a `"caption"` string, and any other
#   keys.
# - A caption's words are `caption.lower().split()`. A word that is not in the vocabulary gets
#   `unknown_id`.
# - Each method takes a list with one item for each sample, and returns a dict with exactly the keys
#   in the table.
# - **Calling** the collator on a list of one or more samples calls the three methods of `self`, and
#   merges their dicts into one. So a subclass can replace any one of them.
# - **No side effects:** do not mutate the inputs, keep no state between calls, and never change a
#   result that you have already returned.
#
# | Method | Key | Holds |
# |---|---|---|
# | `collate_images(images)` | `"images"`, `"image_mask"` | the results of `pad_images`, with this `size_divisor` and a pad value of 0 |
# | `collate_text(captions)` | `"text"` | `int64` `[B, L]`: each caption's ids, padded with `pad_id` to the longest |
# | | `"text_mask"` | `bool` `[B, L]`: `True` on real words |
# | `collate_metadata(samples)` | `"metadata"` | a list of dicts: each sample without its image and caption |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - The images are any that `pad_images` takes.
# - A sample may have no other keys, and they may differ from sample to sample.
# - A caption may have no words. `L` is 0 if no caption has any.
# - A real word's id may equal `pad_id`. Ids may be as large as `2**53 - 1`, and must stay exact. (A
#   conversion to `float32` would round them.)
# - The vocabulary is an input too: do not mutate it. Two collators share no settings.
#
# </details>


# %% answer="MultimodalCollator"
class MultimodalCollator:
    """Batches samples that have an image, a caption and perhaps more."""

    def __init__(self, vocabulary, size_divisor=1, pad_id=0, unknown_id=1):
        ### BEGIN SOLUTION
        self.vocabulary = vocabulary
        self.size_divisor = size_divisor
        self.pad_id = pad_id
        self.unknown_id = unknown_id
        ### END SOLUTION

    def collate_images(self, images):
        """Return {"images": [B, C, H, W], "image_mask": [B, H, W]}."""
        ### BEGIN SOLUTION
        batch, mask = pad_images(images, self.size_divisor)
        return {"images": batch, "image_mask": mask}
        ### END SOLUTION

    def collate_text(self, captions):
        """Return {"text": [B, L], "text_mask": [B, L]}."""
        ### BEGIN SOLUTION
        split = [caption.lower().split() for caption in captions]
        ids = [[self.vocabulary.get(word, self.unknown_id) for word in row] for row in split]
        rows = [torch.tensor(row, dtype=torch.int64) for row in ids]
        real = [torch.ones(len(row), dtype=torch.bool) for row in ids]
        return {
            "text": pad_sequence(rows, batch_first=True, padding_value=self.pad_id),
            "text_mask": pad_sequence(real, batch_first=True),
        }
        ### END SOLUTION

    def collate_metadata(self, samples):
        """Return {"metadata": a list of dicts}."""
        ### BEGIN SOLUTION
        used = ("image", "caption")
        return {"metadata": [{k: v for k, v in s.items() if k not in used} for s in samples]}
        ### END SOLUTION

    def __call__(self, samples):
        ### BEGIN SOLUTION
        images = self.collate_images([sample["image"] for sample in samples])
        text = self.collate_text([sample["caption"] for sample in samples])
        return images | text | self.collate_metadata(samples)
        ### END SOLUTION


# %% example="MultimodalCollator"
expect(
    MultimodalCollator({"a": 2, "cat": 3})(
        [
            {"image": torch.tensor([[[7, 5]]]), "caption": "A cat", "name": "first"},
            {"image": torch.tensor([[[4]]]), "caption": "dog"},
        ]
    ),
    {
        "images": torch.tensor([[[[7, 5]]], [[[4, 0]]]]),
        "image_mask": torch.tensor([[[True, True]], [[True, False]]]),
        "text": torch.tensor([[2, 3], [1, 0]]),
        "text_mask": torch.tensor([[True, True], [True, False]]),
        "metadata": [{"name": "first"}, {}],
    },
)

# %%
# %%needs MultimodalCollator
collator = MultimodalCollator(vocabulary)
batch = next(
    iter(DataLoader([samples[i] for i in (3, 5, 7, 11)], batch_size=4, collate_fn=collator))
)
show(batch, vocabulary=list(vocabulary))

# %% [markdown]
# ## The payoff: does a photograph depend on the rest of its batch?
#
# We train a model to match each photograph with its caption. A small convolutional network turns
# the image into a grid of features. **Average pooling** turns that grid into one vector. The
# caption's vector is the mean of its word embeddings. Training makes the two vectors of a pair
# point in the same direction.
#
# We compare three versions. The first ignores the image mask. The second uses it in the pooling, as
# you would for text. The third also sets the padding back to zero after every layer.


# %%
class Matcher(nn.Module):
    def __init__(self, masking):
        super().__init__()
        self.masking = masking
        self.layers = nn.ModuleList(
            nn.Conv2d(i, o, 3, stride=2, padding=1) for i, o in ((3, 16), (16, 32))
        )
        self.head = nn.Linear(32, 16)
        self.embedding = nn.Embedding(len(vocabulary), 16)

    def pooled(self, batch):
        x, mask = batch["images"] / 255, batch["image_mask"][:, None]
        for layer in self.layers:
            x, mask = layer(x).relu(), mask[..., ::2, ::2]  # each layer halves the grid
            if self.masking == "mask every layer":
                x = x * mask
        if self.masking == "no mask":
            return x.mean((2, 3))
        return (x * mask).sum((2, 3)) / mask.sum((2, 3))

    def forward(self, image_batch, text_batch):
        """A score for each image with each caption."""
        texts = (self.embedding(text_batch["text"]) * text_batch["text_mask"][..., None]).sum(1)
        return 10 * F.normalize(self.head(self.pooled(image_batch))) @ F.normalize(texts).T


# %%
# %%needs MultimodalCollator
matchers = {}
for masking in ("no mask", "mask the pooling", "mask every layer"):
    torch.manual_seed(0)
    model = matchers[masking] = Matcher(masking)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(samples, batch_size=8, shuffle=True, drop_last=True, collate_fn=collator)
    for _ in range(130):
        for batch in loader:
            loss = F.cross_entropy(model(batch, batch), torch.arange(len(batch["text"])))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f"{masking:17} last loss {loss.item():.3f}")

# %% [markdown]
# With only twelve pairs, a model can only memorise. That is enough here: it should recognise these
# photographs in any batch. We give it each photograph alone, then together with the others, and
# then beside a larger image. How much do the pooled features change?

# %%
# %%needs MultimodalCollator
large = {"image": torch.zeros(3, 160, 160, dtype=torch.uint8), "caption": ""}
settings = {"alone": [], "with the rest": samples, "beside a larger image": [large]}
captions = collator.collate_text([sample["caption"] for sample in samples])

figure, panels = plt.subplots(1, 3, figsize=(8.5, 3.1), layout="constrained")
for panel, (masking, model) in zip(panels, matchers.items()):
    features = {}
    for setting, others in settings.items():
        batches = [collator([sample, *others]) for sample in samples]
        with torch.no_grad():
            features[setting] = torch.stack([model.pooled(batch)[0] for batch in batches])
            choices = torch.stack([model(batch, captions)[0].argmax() for batch in batches])
        moved = (features[setting] - features["alone"]).norm() / features["alone"].norm()
        right = (choices == torch.arange(len(samples))).sum()
        print(f"{masking:17} {setting:22} features move {moved:6.1%}, right captions: {right}")
    panel.axline((0, 0), slope=1, color="grey", linewidth=0.6)
    panel.scatter(features["alone"], features["beside a larger image"], s=6, alpha=0.6)
    panel.set(title=masking, xlabel="alone")
panels[0].set(ylabel="beside a larger image")
figure.suptitle("Pooled features: one dot for each feature of each photograph")
show(figure, alt="Three scatter plots of each pooled feature, alone against beside a larger image."
     " With no mask the dots are far from the diagonal. With masked pooling they are "
     "near it, and with every layer masked they are on it.")

# %% [markdown]
# Without the mask, an image's features depend on how much padding its batch needs. Masking the
# pooling removes most of this effect, but not all. A convolution adds a bias, so after one layer
# the padding is no longer zero. The next layer reads those values along the image's bottom and
# right edges.
#
# The dots lie exactly on the diagonal only when every layer is masked. Many real models accept the
# small error at the edges. Now you know how to measure it.
#
# ## Mixing samples on purpose
#
# **Data augmentation** means changing samples at random during training. Some augmentations need
# more than one sample, so they belong in the collate function. **Mixup** blends each image with
# another, and blends their labels with the same weight. A picture that is 70% cat and 30% coffee
# gets a target of 0.7 for cat and 0.3 for coffee. To blend labels, we first make them **one-hot**:
# a row with 1 for the class and 0 for the others.
#
# The weight is random. It comes from a **Beta distribution**, which here has one parameter,
# `alpha`.

# %%
print(F.one_hot(torch.tensor([2, 0]), num_classes=4))

torch.manual_seed(0)
figure, panels = plt.subplots(1, 3, figsize=(8, 2.2), sharey=True, layout="constrained")
for panel, alpha in zip(panels, (0.2, 1.0, 4.0)):
    panel.hist(torch.distributions.Beta(alpha, alpha).sample((2000,)), bins=20, range=(0, 1))
    panel.set(title=f"alpha = {alpha}", xlabel="weight")
panels[0].set(ylabel="draws")
show(figure, alt="Histograms of the mixup weight. With alpha 0.2 most weights are near 0 or 1, "
     "with alpha 1 they are spread evenly, and with alpha 4 most are near 0.5.")

# %% [markdown]
# With a small `alpha`, most images hardly change. With a large one, most are blended about evenly.
#
# A random function has no single right output to compare with. So we test its **properties**:
# things that must be true for every random draw. `check` computes the weight from your images, and
# again from your targets, and the two must agree. Then it calls your function many times, to see
# how the weights are distributed.

# %% [markdown]
# ### Exercise 4: `mixup_collate` (3 points, about 12 minutes)
#
# Write `mixup_collate(batch, num_classes, alpha)`, which blends each image and label with those of
# the sample before it.
#
# For example, if the weight `w` is 0.75, the labels 2 and 0 of three classes give the targets
# `[[0.25, 0, 0.75], [0.75, 0, 0.25]]`.
#
# - **Takes** a list of one or more samples `(image, label)`. The images are `float32` `[C, H, W]`,
#   all of one shape. A label is an `int` from 0 to `num_classes - 1`. `alpha` is a positive
#   `float`.
# - Each call draws **one** new weight `w` from Beta(`alpha`, `alpha`), for the whole batch. Draw it
#   with torch, NumPy or `random`, and set no seed.
# - **Returns** `(images, targets)`, `float32` tensors `[B, C, H, W]` and `[B, num_classes]`. Row
#   `i` of `images` is `w` times image `i`, plus `1 - w` times its partner, image `i - 1`. The first
#   sample's partner is the last. `targets` is the same blend of the one-hot labels.
# - **No side effects:** do not mutate the inputs, and never change a result that you have already
#   returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - A label may repeat, and a class may be absent from the batch.
# - In a batch of one, the sample is its own partner.
# - The images may have any values. Both results are checked to within `1e-3`.
#
# </details>


# %% answer="mixup_collate"
def mixup_collate(
    batch: list[tuple[Tensor, int]], num_classes: int, alpha: float
) -> tuple[Tensor, Tensor]:
    """Return the blended (images [B, C, H, W], targets [B, num_classes])."""
    ### BEGIN SOLUTION
    images = torch.stack([image for image, _ in batch])
    targets = F.one_hot(torch.tensor([label for _, label in batch]), num_classes)
    w = torch.distributions.Beta(alpha, alpha).sample()
    return w * images + (1 - w) * images.roll(1, 0), w * targets + (1 - w) * targets.roll(1, 0)
    ### END SOLUTION


# %% example="mixup_collate"
# An image of 1s meets an image of 0s, so the first pixel of the result is the weight itself.
mixed, soft = mixup_collate([(torch.ones(1, 1, 1), 2), (torch.zeros(1, 1, 1), 0)], 3, 4.0)
w = mixed[0].item()
expect(soft, torch.tensor([[1 - w, 0, w], [w, 0, 1 - w]]), tolerance=1e-3)

# %% [markdown]
# A `DataLoader` passes only the samples, so we set the other arguments with `partial`. Here each
# photograph is its own class. `F.cross_entropy` accepts blended targets, which are also called
# **soft labels**.

# %%
# %%needs mixup_collate
squares = [
    (v2.functional.resize(p["image"], [96, 96]) / 255, label) for label, p in enumerate(photos[:4])
]
torch.manual_seed(0)
mixed, soft = next(
    iter(DataLoader(squares, 4, collate_fn=partial(mixup_collate, num_classes=4, alpha=8.0)))
)
titles = [
    " + ".join(f"{share:.2f} {p['name']}" for share, p in zip(row, photos) if share)
    for row in soft
]
show({"images": mixed, "name": titles})
print(f"loss of a model that knows nothing: {F.cross_entropy(torch.zeros(4, 4), soft):.3f}")
print(
    f"loss of a perfect model:            {F.cross_entropy(soft.clamp(min=1e-9).log(), soft):.3f}"
)

# %% [markdown]
# With soft labels, even a perfect model has a loss above zero. So do not compare training losses
# with and without mixup. Compare on a validation set, which is not mixed.
#
# ## In your own words
#
# A colleague says: "Black is nothing, so I pad with 0 and need no mask. If I ever want one, I can
# take the pixels that are not 0." Run the cell below, and remember how the pooled features changed.
# Give two reasons why they are wrong, and a test that would show them.

# %%
for photo in photos:
    if black := (photo["image"] == 0).all(0).sum().item():
        print(f"{photo['name']:12} has {black:6,} pixels that are 0 in every channel")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** First, black is not nothing to a network: a convolution's bias turns it into
# features, and pooling counts it in the average, so an image's features change with the size of the
# other images in its batch. Second, real photographs contain pixels that are exactly 0, and a mask made from values
# would hide them. The mask must come from the sizes. To show it, compute one image's features alone
# and again beside a much larger image, and compare them.
#
# **Rubric.** One part each:
# - says that zero padding still changes the features (through the bias, or the divisor of the mean);
# - says that real pixels can be 0, so the mask must come from sizes;
# - proposes comparing an image alone with the same image in a batch.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **Resizing and cropping move boxes. Padding below and to the right does not.**
# - **Pad images with a mask**, and use the mask in the model. Do not round up a size that already
#   divides evenly.
# - **Give each kind of data its own method**, and keep the settings in the collator.
# - **Test random code by its properties.**
#
# One more question: a very tall image and a very wide one are in the same batch. How much of it is
# padding, and how could you keep them apart?
#
# ## In the libraries
#
# - torchvision's [`v2` transforms](https://docs.pytorch.org/vision/stable/transforms.html) resize,
#   crop and pad an image together with its boxes.
# -
#   [`v2.MixUp`](https://docs.pytorch.org/vision/stable/generated/torchvision.transforms.v2.MixUp.html)
#   does the work of `mixup_collate`, on a batch that is already stacked. `v2.CutMix` pastes a
#   rectangle from the partner instead.
# - In Hugging Face `transformers`, the image processor of
#   [DETR](https://huggingface.co/docs/transformers/model_doc/detr) pads images as `pad_images`
#   does. It calls the batch `pixel_values`, and the mask `pixel_mask`.
# - For a real tokenizer, see [lesson 16](16_hugging_face.ipynb).
#
# **Next:** [10 · Reusable collators](10_reusable_collators.ipynb), where one collator serves many
# datasets, and you find bugs that raise no error.
