# %% [markdown]
# # 08 · Object detection with COCO
#
# An **object detector** finds the objects in an image, and draws a **bounding box** around each. It
# learns from images of any size, each with any number of objects, or none. In this lesson you will
# take such data from a folder to a training step. By the end you can:
#
# - read COCO's format: boxes, masks, crowds, empty images and gaps in the category ids;
# - batch detection samples as lists, or padded with a mask;
# - transform an image so that its boxes follow it;
# - train a torchvision detector, on our data and then on a COCO folder of your own.
#
# **Time:** about 95 minutes, in two sittings. **You need:** to have written a dataset class
# ([lesson 01](01_datasets.ipynb)) and a collate function ([lesson 02](02_loader.ipynb)).
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import contextlib
import io
import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision.transforms.functional import pil_to_tensor

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution


def open_coco(annotation_file):
    """COCO(annotation_file), without its progress messages."""
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(annotation_file)


# %% [markdown]
# ## Images and targets of every size
#
# COCO is a large dataset of photographs, and its file format has become the usual one for
# detection. A COCO folder holds images and one JSON file that describes them. Ours has twelve
# photographs, whose boxes and rough outlines were drawn by a model. torchvision can read it, so
# we ask for a batch.

# %%
from torchvision.datasets import CocoDetection

photo_dir, photo_file = data.photo_folder() / "images", data.photo_folder() / "instances.json"
ready_made = CocoDetection(photo_dir, photo_file, transform=pil_to_tensor)
for i in (0, 1, 6):
    image, objects = ready_made[i]
    print(f"sample {i}: image {list(image.shape)}, {len(objects)} objects")

with fails():
    next(iter(DataLoader(ready_made, batch_size=2)))

# %% [markdown]
# The images differ in size, and resizing them would not be enough, because the number of objects
# differs too. To fix this we need to know what is in the file. It has three lists, joined by ids:
# `images`, `categories` (the kinds of object) and `annotations`, with one record for each object.

# %%
content = json.loads(photo_file.read_text(encoding="utf-8"))
print("image:     ", content["images"][1])
print("category:  ", content["categories"][2])
print("annotation:")
for key, value in content["annotations"][4].items():
    print(f"    {key:13} {str(value)[:70]}")

# %% [markdown]
# ## Four numbers, two meanings
#
# A COCO `bbox` is `(x, y, w, h)`: the top left corner, then the width and the height, in pixels,
# with `y` counted downwards. We call that **xywh**. torchvision's detectors, and `show`, want **xyxy**:
# the top left corner, then the bottom right one. Both are four numbers, so nothing stops you from
# passing one as the other. Here are the boxes of the cup, saucer and spoon, passed as they come.

# %%
photo_names = {category["id"]: category["name"] for category in content["categories"]}
coffee, coffee_objects = ready_made[1]
coffee_xywh = torch.tensor([thing["bbox"] for thing in coffee_objects])
coffee_labels = torch.tensor([thing["category_id"] for thing in coffee_objects])
show({"image": coffee, "boxes": coffee_xywh, "labels": coffee_labels}, names=photo_names)

# %% [markdown]
# Each box starts in the right place and ends in the wrong one. The spoon's box even ends before it
# starts. **Always draw your boxes.**
#
# Before you convert them, guess what this gives. Put your guess in place of the `...`, and run it
# again.

# %%
predict("box-slice", [1, 2, 13, 15])

# %% [markdown]
# ### Exercise 1: `xywh_to_xyxy` (1 point, about 5 minutes)
#
# Write `xywh_to_xyxy(boxes)`, which converts bounding boxes from a corner and a size to two
# corners.
#
# For example, `[[10., 20., 30., 50.]]` gives `[[10., 20., 40., 70.]]`.
#
# - **Takes** a `float32` tensor `[N, 4]` of rows `(x, y, w, h)`.
# - **Returns** a `float32` tensor `[N, 4]` of rows `(x, y, x + w, y + h)`, in the same order.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `x` and `y` may be negative. `w`, `h` and `N` may be 0.
# - Nothing is rounded, clipped or dropped.
#
# </details>


# %% answer="xywh_to_xyxy"
def xywh_to_xyxy(boxes: Tensor) -> Tensor:
    """Turn rows (x, y, w, h) into rows (x1, y1, x2, y2)."""
    ### BEGIN SOLUTION
    corner, size = boxes[:, :2], boxes[:, 2:]
    return torch.cat([corner, corner + size], dim=1)
    ### END SOLUTION


# %% example="xywh_to_xyxy"
expect(
    xywh_to_xyxy(torch.tensor([[10.0, 20.0, 30.0, 50.0]])),
    torch.tensor([[10.0, 20.0, 40.0, 70.0]]),
)

# %%
# %%needs xywh_to_xyxy
show(
    {"image": coffee, "boxes": xywh_to_xyxy(coffee_xywh), "labels": coffee_labels},
    names=photo_names,
)

# %% [markdown]
# ## Masks, crowds and other surprises
#
# The library **pycocotools** indexes the file for you. `coco.imgs` maps an image's id to its record,
# and `coco.imgToAnns` maps it to that image's annotations, in the file's order.
#
# An annotation's `segmentation` is the object's outline. It is usually a list of polygons. A
# **crowd**, marked by `iscrowd`, is a group of objects that were not labelled one by one. Its
# outline uses **run-length encoding** (RLE): a list that counts pixels outside the object, then
# inside it, and so on. `coco.annToMask` turns either kind into a **segmentation mask**: an `[H, W]`
# array that is 1 on the object.

# %%
coco = open_coco(photo_file)
coin_record, coin_objects = coco.imgs[6], coco.imgToAnns[6]
figure, panels = plt.subplots(1, 3, figsize=(8, 2.5), layout="constrained")
with Image.open(photo_dir / coin_record["file_name"]) as picture:
    panels[0].imshow(picture, cmap="gray")
    panels[0].set(title=f"{coin_record['file_name']}, mode {picture.mode!r}")
    print("as it opens:", list(pil_to_tensor(picture).shape))
    print("as RGB:     ", list(pil_to_tensor(picture.convert("RGB")).shape))
for panel, thing in zip(panels[1:], (coin_objects[0], coin_objects[-1])):
    mask = coco.annToMask(thing)
    kind = "RLE" if isinstance(thing["segmentation"], dict) else "a polygon"
    panel.imshow(mask, cmap="Blues")
    panel.set(title=f"iscrowd={thing['iscrowd']}, from {kind}")
print("a mask:     ", type(mask).__name__, mask.dtype, list(mask.shape))
show(
    figure,
    alt="A grey photograph of coins, the mask of one coin from a polygon, and the mask of a "
    "crowd of coins from run-length encoding.",
)

# %% [markdown]
# That photograph is also grey, and opens with one channel. Real COCO has a few grey files among its
# many colour ones. One is enough to crash a training run after several hours.
#
# Some images have no objects at all. They are worth keeping, since they show a detector what
# background looks like. What shape do their boxes have?

# %%
predict("no-boxes", [0])

# %% [markdown]
# You are ready to write the dataset. The next cell is only a helper, which you need not read: it
# makes tiny COCO folders for the example, and for the calls that `check` may ask you to try.


# %% setup=true
@contextlib.contextmanager
def tiny_coco(images, objects):
    """Yield the (image_dir, annotation_file) of a temporary COCO folder.

    An image is (id, height, width, mode). An object is (image_id, category_id, bbox), then
    perhaps a segmentation and iscrowd. By default its outline is the upper left half of its box.
    """
    with tempfile.TemporaryDirectory() as folder:
        image_dir, annotation_file = Path(folder, "pictures"), Path(folder, "objects.json")
        image_dir.mkdir()
        records, annotations = [], []
        for n, (image_id, height, width, mode) in enumerate(images):
            pixels = (
                (np.arange(height * width * 3) * 7 + n).astype(np.uint8).reshape(height, width, 3)
            )
            Image.fromarray(pixels).convert(mode).save(image_dir / f"shot {n}.png")
            records.append(
                {"id": image_id, "file_name": f"shot {n}.png", "height": height, "width": width}
            )
        for n, (image_id, category_id, (x, y, w, h), *rest) in enumerate(objects):
            outline, iscrowd = rest or ([[x, y, x + w, y, x, y + h]], 0)
            annotations.append(
                {
                    "id": 900 - n,
                    "image_id": image_id,
                    "category_id": category_id,
                    "area": w * h / 2,
                    "bbox": [x, y, w, h],
                    "segmentation": outline,
                    "iscrowd": iscrowd,
                }
            )
        categories = [
            {"id": i, "name": f"kind {i}"} for i in sorted({thing[1] for thing in objects})
        ]
        tables = {"images": records, "annotations": annotations, "categories": categories}
        annotation_file.write_text(json.dumps(tables), encoding="utf-8")
        yield image_dir, annotation_file


# %% [markdown]
# ### Exercise 2: `CocoDataset` (4 points, about 25 minutes)
#
# Write the class `CocoDataset(image_dir, annotation_file, transform=None)`: a dataset that reads a
# COCO folder, and returns each image with its objects. You may use `open_coco`, `pil_to_tensor` and
# your `xywh_to_xyxy`.
#
# For example, an image of height 4 and width 6 with no objects has `"boxes"` of shape `[0, 4]` and
# `"masks"` of shape `[0, 4, 6]`.
#
# - **Takes** two paths, each a `str` or a `Path`. The file is a valid COCO file, and each
#   `file_name` in it is relative to `image_dir`.
# - **`len(ds)`** counts all the images, even those with no objects. They are in **ascending order
#   of id**, whatever their order in the file.
# - **`ds[i]`** is `(image, target)`. `image` is a `uint8` RGB tensor `[3, H, W]`, even for a grey
#   file. `target` is a dict with exactly the keys in the table. It has all `N` of the image's
#   annotations, crowds included, in the file's order.
# - With a `transform`, `ds[i]` returns `transform(image, target)`. It is called once at every read,
#   and at no other time.
# - **Be lazy:** open an image file only when its sample is read.
# - **No side effects:** mutating a sample must not change a later read, and two datasets share
#   nothing.
#
# | Key | Type | Shape | Holds |
# |---|---|---|---|
# | `"image_id"` | `int` | | the image's id |
# | `"boxes"` | `float32` | `[N, 4]` | each `bbox` `(x, y, w, h)` as xyxy, `(x, y, x + w, y + h)`, to within `1e-4` |
# | `"labels"` | `int64` | `[N]` | each `category_id`, as it is |
# | `"iscrowd"` | `bool` | `[N]` | `True` for a crowd |
# | `"masks"` | `bool` | `[N, H, W]` | `True` where pycocotools' `annToMask` gives 1 |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N` may be 0.
# - No box is rounded, clipped or dropped.
# - Ids are whole numbers from 0 up. They may be as large as `2**53 - 1`, which `float32` would
#   round.
# - Indices work as for a list: a negative index counts from the end, and an index past either end
#   raises `IndexError`.
#
# </details>


# %% answer="CocoDataset"
class CocoDataset(Dataset):
    """A COCO folder, as samples (image uint8 [3, H, W], target dict)."""

    def __init__(self, image_dir, annotation_file, transform=None):
        ### BEGIN SOLUTION
        self.image_dir = Path(image_dir)
        self.coco = open_coco(annotation_file)
        self.ids = sorted(self.coco.imgs)
        self.transform = transform
        ### END SOLUTION

    def __len__(self):
        ### BEGIN SOLUTION
        return len(self.ids)
        ### END SOLUTION

    def __getitem__(self, index):
        ### BEGIN SOLUTION
        image_id = self.ids[index]
        with Image.open(self.image_dir / self.coco.imgs[image_id]["file_name"]) as picture:
            image = pil_to_tensor(picture.convert("RGB"))
        things = self.coco.imgToAnns[image_id]
        boxes = torch.tensor([thing["bbox"] for thing in things], dtype=torch.float32)
        masks = np.array([self.coco.annToMask(thing) for thing in things], dtype=bool)
        target = {
            "image_id": image_id,
            "boxes": xywh_to_xyxy(boxes.reshape(len(things), 4)),
            "labels": torch.tensor([thing["category_id"] for thing in things], dtype=torch.int64),
            "iscrowd": torch.tensor([thing["iscrowd"] for thing in things], dtype=torch.bool),
            "masks": torch.from_numpy(masks).reshape(len(things), *image.shape[1:]),
        }
        return (image, target) if self.transform is None else self.transform(image, target)
        ### END SOLUTION


# %% example="CocoDataset"
# Image 7 is in colour and has one object, of category 18. Image 3 is grey, and has none.
with tiny_coco([(7, 5, 8, "RGB"), (3, 4, 6, "L")], [(7, 18, [1, 2, 4, 3])]) as paths:
    ds = CocoDataset(*paths)
    (grey, nothing), (_, one) = ds[0], ds[1]
expect(
    [len(ds), list(grey.shape), list(nothing["masks"].shape), one["boxes"], one["labels"]],
    [2, [3, 4, 6], [0, 4, 6], torch.tensor([[1.0, 2.0, 5.0, 5.0]]), torch.tensor([18])],
)

# %% [markdown]
# Here are two samples from your dataset, with their boxes and segmentation masks.

# %%
# %%needs CocoDataset
photos = CocoDataset(photo_dir, photo_file)
show([photos[1], photos[5]], names=photo_names)

# %% [markdown]
# ## A batch that is only a list
#
# How should such samples be batched? torchvision's detectors have a simple answer: do not join
# them. They take a list of images and a list of targets, and resize and pad the images themselves.
# So the collate function only regroups, from a list of pairs to a pair of lists.
#
# ### Exercise 3: `detection_collate` (1 point, about 4 minutes)
#
# Write `detection_collate(batch)`, which regroups detection samples into a list of images and a
# list of targets.
#
# For example, `[(a, s), (b, t)]` gives `([a, b], [s, t])`.
#
# - **Takes** a list of one or more samples `(image, target)`. `image` is a tensor `[3, H_i, W_i]`,
#   and `target` is a dict with any keys.
# - **Returns** `(images, targets)`: two lists (or tuples) of the samples' values as they are, in
#   order, with every key and dtype.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - An image may have no objects.
# - Nothing is stacked, even when the sizes agree.
#
# </details>


# %% answer="detection_collate"
def detection_collate(batch: list[tuple[Tensor, dict]]) -> tuple[list[Tensor], list[dict]]:
    """Return (images, targets), with nothing stacked."""
    ### BEGIN SOLUTION
    return [image for image, _ in batch], [target for _, target in batch]
    ### END SOLUTION


# %% example="detection_collate"
expect(
    detection_collate(
        [(torch.ones(3, 1, 2), {"image_id": 7}), (torch.zeros(3, 2, 1), {"image_id": 3})]
    ),
    ([torch.ones(3, 1, 2), torch.zeros(3, 2, 1)], [{"image_id": 7}, {"image_id": 3}]),
)

# %% [markdown]
# Here is a batch from the folder that failed at the start. It has masks, grey files, a crowd and an
# image with no objects.

# %%
# %%needs CocoDataset detection_collate
images, targets = next(iter(DataLoader(photos, batch_size=8, collate_fn=detection_collate)))
show((images, targets), names=photo_names)

# %% [markdown]
# _This is a good place to end the first sitting._
#
# ## When the targets must be one tensor
#
# Lists work for torchvision. But a loss that works on the whole batch at once needs the boxes as
# one tensor `[B, N, 4]`: `B` samples, each with `N` boxes. So we **pad**: we add extra boxes to
# each sample until it has as many as the sample with the most. A **padding mask** is `True` on the
# real boxes. It has one value for each box, and is not a segmentation mask.
#
# ### Exercise 4: `pad_boxes` (2 points, about 10 minutes)
#
# Write `pad_boxes(targets)`, which pads every sample to the same number of boxes, and returns a
# padding mask too. You may use `pad_sequence`.
#
# For example, labels `[5, 0]` and `[]` give `[[5, 0], [-1, -1]]`.
#
# - **Takes** a list of `B` dicts `{"boxes": float32 [N_i, 4], "labels": int64 [N_i]}`. No label is
#   negative.
# - **Returns** a dict with exactly the keys in the table. Samples and boxes are in their given
#   order, and values arrive exactly as they were. `N` is the largest `N_i`.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"boxes"` | `float32` | `[B, N, 4]` | each sample's boxes, then rows of 0 |
# | `"labels"` | `int64` | `[B, N]` | each sample's labels, then -1 |
# | `"mask"` | `bool` | `[B, N]` | `True` on real boxes |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. `N_i` may be 0, and `N` is 0 if no sample has a box.
# - A real box may be all zeros.
# - A label may be 0, or as large as `2**53 - 1`, which `float32` would round.
#
# </details>


# %% answer="pad_boxes"
def pad_boxes(targets: list[dict]) -> dict[str, Tensor]:
    """Return {"boxes": [B, N, 4], "labels": [B, N], "mask": [B, N]}."""
    ### BEGIN SOLUTION
    boxes = pad_sequence([target["boxes"] for target in targets], batch_first=True)
    labels = pad_sequence(
        [target["labels"] for target in targets], batch_first=True, padding_value=-1
    )
    return {"boxes": boxes, "labels": labels, "mask": labels >= 0}
    ### END SOLUTION


# %% example="pad_boxes"
expect(
    pad_boxes(
        [
            {
                "boxes": torch.tensor([[1.0, 2, 4, 7], [0, 0, 0, 0]]),
                "labels": torch.tensor([5, 0]),
            },
            {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, dtype=torch.int64)},
        ]
    ),
    {
        "boxes": torch.tensor([[[1.0, 2, 4, 7], [0, 0, 0, 0]], [[0, 0, 0, 0], [0, 0, 0, 0]]]),
        "labels": torch.tensor([[5, 0], [-1, -1]]),
        "mask": torch.tensor([[True, True], [False, False]]),
    },
)

# %% [markdown]
# Here are the padded labels of our batch. Then we score an imaginary model. On the real boxes, each
# of its coordinates is wrong by 10 pixels. On the padding, it predicts 100. Its mean error should
# be 10.

# %%
# %%needs CocoDataset detection_collate pad_boxes
padded = pad_boxes([{"boxes": target["boxes"], "labels": target["labels"]} for target in targets])
show(padded["labels"], padded["mask"])

guesses = torch.where(padded["mask"][..., None], padded["boxes"] + 10, 100)
errors = (guesses - padded["boxes"]).abs()
print(f"mean error with the mask:    {errors[padded['mask']].mean():.1f}")
print(f"mean error without the mask: {errors.mean():.1f}")

# %% [markdown]
# ## The boxes must follow the image
#
# An **augmentation** is a random change that gives a model more varied data. The most common one is
# a **horizontal flip**, from left to right. But if you flip only the pixels, the target no longer
# matches the image.

# %%
# %%needs CocoDataset
image, target = photos[2]
show([(image, target), (image.flip(-1), target)], names=photo_names)

# %% [markdown]
# Coordinates measure the edges of pixels, from 0 to the width `W`, so a flip sends `x` to `W - x`.
# After the flip, is a box's old left edge on its left or on its right?
#
# ### Exercise 5: `hflip_sample` (2 points, about 10 minutes)
#
# Write `hflip_sample(image, target)`, which flips an image from left to right, together with its
# boxes and masks. It always flips.
#
# For example, in an image of width 10, the box `[1, 2, 4, 5]` becomes `[6, 2, 9, 5]`.
#
# - **Takes** `image`, a tensor `[C, H, W]`, and a dict `target`. Its `"boxes"` is `float32`
#   `[N, 4]`, with rows `(x1, y1, x2, y2)`. The dict may also have `"masks"`, `bool` `[N, H, W]`,
#   and any other keys.
# - **Returns** `(image, target)`, mirrored from left to right: the image, the boxes (to within
#   `1e-4`) and the masks, if there are any. Boxes keep their order, and still have the left edge
#   first. Every other key keeps its value.
# - **No side effects:** do not mutate the inputs (the dict too), keep nothing between calls, and
#   never change a result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `N` may be 0.
# - A box may pass the image's edge, and is not clipped.
# - The image may have any dtype. Every dtype is kept.
#
# </details>


# %% answer="hflip_sample"
def hflip_sample(image: Tensor, target: dict) -> tuple[Tensor, dict]:
    """Mirror an image, its boxes and its masks from left to right."""
    ### BEGIN SOLUTION
    width = image.shape[-1]
    x1, y1, x2, y2 = target["boxes"].unbind(1)
    flipped = target | {"boxes": torch.stack([width - x2, y1, width - x1, y2], dim=1)}
    if "masks" in target:
        flipped["masks"] = target["masks"].flip(-1)
    return image.flip(-1), flipped
    ### END SOLUTION


# %% example="hflip_sample"
expect(
    hflip_sample(torch.zeros(3, 6, 10), {"boxes": torch.tensor([[1.0, 2, 4, 5]]), "image_id": 7}),
    (torch.zeros(3, 6, 10), {"boxes": torch.tensor([[6.0, 2, 9, 5]]), "image_id": 7}),
    tolerance=1e-4,
)

# %%
# %%needs CocoDataset hflip_sample
show([photos[2], hflip_sample(*photos[2])], names=photo_names)

# %% [markdown]
# ## The payoff: train a detector
#
# Twelve photographs are too few to learn from, so we use a larger COCO folder. Its scenes were made
# by pasting clothes from Fashion-MNIST on smooth backgrounds. Look at its category ids.

# %%
scene_dir, scene_file = data.scene_folder() / "images", data.scene_folder() / "instances.json"
scene_names = {i: category["name"] for i, category in open_coco(scene_file).cats.items()}
print(scene_names)

with fails():  # one output for each category, and one for the background
    nn.functional.cross_entropy(
        torch.zeros(1, len(scene_names) + 1), torch.tensor([max(scene_names)])
    )

# %% [markdown]
# The ids have gaps, as real COCO's do, so they cannot index a model's outputs. Other files start at
# 0, which torchvision's detectors reserve for the background. One table fixes both problems: number
# the categories from 1, and keep the table to turn predictions back into ids.
#
# `for_detector` does that. It also scales the pixels to run from 0 to 1. It leaves out the crowds,
# because their boxes would teach the model that a group is one object. The model is torchvision's
# Faster R-CNN, made very small and started from random weights.

# %%
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign, box_iou, nms


def for_detector(images, targets, category_ids):
    label_of = {category_id: label for label, category_id in enumerate(sorted(category_ids), 1)}
    prepared = []
    for target in targets:
        single = ~target["iscrowd"]
        labels = [label_of[i] for i in target["labels"][single].tolist()]
        prepared.append(
            {"boxes": target["boxes"][single], "labels": torch.tensor(labels, dtype=torch.int64)}
        )
    return [image / 255 for image in images], prepared


def small_detector(category_ids):
    torch.manual_seed(0)
    backbone = nn.Sequential()
    for inputs, outputs, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 2), (32, 32, 1)):
        backbone.extend(
            [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
        )
    backbone.out_channels = 32
    return FasterRCNN(
        backbone,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=AnchorGenerator(((14, 24),), ((0.5, 1.0, 2.0),)),
        rpn_fg_iou_thresh=0.5,
        rpn_pre_nms_top_n_train=60,
        rpn_post_nms_top_n_train=20,
        rpn_batch_size_per_image=64,
        rpn_pre_nms_top_n_test=60,
        rpn_post_nms_top_n_test=20,
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 1),
        box_head=TwoMLPHead(32 * 3 * 3, 64),
        box_predictor=FastRCNNPredictor(64, len(category_ids) + 1),
        box_score_thresh=0.0,
    )


def train(model, batches, category_ids):
    optimiser = torch.optim.Adam(model.train().parameters(), lr=0.004)
    losses = []
    for batch in batches:
        loss = sum(model(*for_detector(*batch, category_ids)).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


# %% [markdown]
# We train it twice on your batches, from the same weights, flipping half the samples at random.
# One run uses your `hflip_sample`, and the other flips only the pixels.
#
# Then we test on scenes that neither model has seen. The **IoU** (intersection over union) of two
# boxes is the area that they share, divided by the area that they cover together. An object counts
# as found if its IoU with one of the five most confident boxes is at least 0.5. We ignore the
# labels, which take much longer to learn.


# %%
# %%needs CocoDataset detection_collate hflip_sample
@torch.no_grad()
def best_boxes(model, images):
    found = model.eval()(images)  # nms keeps only the best of boxes that overlap
    return [each["boxes"][nms(each["boxes"], each["scores"], 0.3)[:5]] for each in found]


def share_found(model):
    pairs = zip(best_boxes(model, test_images), test_targets)
    hits = [(box_iou(truth["boxes"], boxes) >= 0.5).any(1) for boxes, truth in pairs]
    return torch.cat(hits).float().mean()


def half_the_time(flip):
    return lambda image, target: flip(image, target) if torch.rand(()) < 0.5 else (image, target)


scenes = CocoDataset(scene_dir, scene_file)
test_batch = detection_collate([scenes[i] for i in range(280, len(scenes))])
test_images, test_targets = for_detector(*test_batch, scene_names)
print(f"{'untrained':13} finds {share_found(small_detector(scene_names)):.0%} of the objects")

flips = {"hflip_sample": hflip_sample, "pixels only": lambda image, t: (image.flip(-1), t)}
detectors = {}
figure, axes = plt.subplots(figsize=(7, 2.8), layout="constrained")
for name, flip in flips.items():
    model = detectors[name] = small_detector(scene_names)
    training_set = Subset(CocoDataset(scene_dir, scene_file, half_the_time(flip)), range(280))
    loader = DataLoader(training_set, batch_size=3, shuffle=True, collate_fn=detection_collate)
    losses = train(model, loader, scene_names)
    print(f"{name:13} finds {share_found(model):.0%} of the objects")
    axes.plot(range(5, len(losses) + 1), np.convolve(losses, np.ones(5) / 5, "valid"), label=name)
axes.set(xlabel="training step", ylabel="loss (mean of 5 steps)")
axes.legend()
show(
    figure,
    alt="Training loss of the two detectors. Both curves are noisy, and nothing in them shows "
    "which run has misplaced boxes.",
)

# %% [markdown]
# Neither run raises an error, although half of one run's targets are wrong. Compare the shares of
# objects found, but remember that such a short run is noisy. Then look at the losses: the faulty
# run may even have the lower one. A loss curve will not tell you that boxes are misplaced. A
# drawing shows it at once.
#
# Here are the best boxes of the detector that used your flip: up to five, however few the objects.
# It has seen each training scene once, so do not expect too much.

# %%
# %%needs CocoDataset detection_collate hflip_sample
show({"images": test_images[:4], "boxes": best_boxes(detectors["hflip_sample"], test_images[:4])})

# %% [markdown]
# ## In your own words
#
# Your `detection_collate` stacks nothing. A colleague has another plan: "Resize every image to one
# size in the dataset, and then use the default collate function." Run the cell below. Why does
# their plan fail? And what else would their resizing have to change?

# %%
resized = [(torch.zeros(3, 64, 64), {"boxes": torch.ones(count, 4)}) for count in (2, 3)]
with fails():
    next(iter(DataLoader(resized, batch_size=2)))

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** Resizing makes the images stack, but the default collate function also tries to
# stack the boxes, and each image has its own number of them. The targets must stay a list, or be
# padded and come with a mask. Resizing also moves every object, so the boxes must be scaled with
# the image and the segmentation masks resized. If they are not, training runs without an error on wrong targets.
#
# **Rubric.** One part each:
# - says that the number of objects still differs from image to image;
# - offers a list of targets, or padding with a mask;
# - says that boxes (and segmentation masks) must be resized with the image.
# ### END SOLUTION

# %% [markdown]
# ## Your own folder
#
# Most labelling tools can export "COCO", but each changes the format a little. To see how, we
# damage our file in the same ways. Its ids become strings. It loses `iscrowd`, `area` and the
# outlines. Its paths come from another computer. And it starts with a **byte order mark** (BOM), an
# invisible character that some Windows programs add.

# %%
workspace = tempfile.TemporaryDirectory()
export_file = Path(workspace.name, "export.json")
export = {
    "images": [
        {"id": f"img-{r['id']}", "file_name": f"C:\\labelling\\{r['file_name']}"}
        for r in content["images"]
    ],
    "annotations": [
        {
            "image_id": f"img-{r['image_id']}",
            "category_id": r["category_id"] - 1,
            "bbox": r["bbox"],
        }
        for r in content["annotations"]
        if not r["iscrowd"]
    ],
    "categories": [{"id": r["id"] - 1, "name": r["name"]} for r in content["categories"]],
}
export_file.write_text(json.dumps(export), encoding="utf-8-sig")

with fails():
    open_coco(export_file)

# %% [markdown]
# Do not put such repairs in a dataset class, where they would run at every read and nobody would
# see them. Repair the file once, before training. `data.tidy_coco` does that: it lists what it
# changed, and does not touch your own files. It also recognises a file that is not for detection.

# %%
with fails():
    data.tidy_coco(data.photo_folder() / "captions.json")

# %% [markdown]
# Put your own two paths here, as in `my_image_dir = r"C:\coco\val2017"`, and run both cells. Until
# you do, they use the damaged export. With `my_image_dir = None`, only the annotation file is checked.

# %%
my_image_dir = photo_dir
my_annotation_file = export_file

# %%
# %%needs CocoDataset detection_collate
from itertools import islice

from collatelab.errors import UserError

try:
    tidy = data.tidy_coco(my_annotation_file, my_image_dir)
except UserError as error:
    tidy = None
    print(error)
else:
    print(tidy)

if tidy and my_image_dir:
    my_names = {category["id"]: category["name"] for category in tidy.content["categories"]}
    mine = CocoDataset(my_image_dir, tidy.save(Path(workspace.name, "tidy.json")))
    my_loader = DataLoader(mine, batch_size=3, collate_fn=detection_collate)
    show(next(iter(my_loader)), names=my_names)
    my_losses = train(small_detector(my_names), islice(my_loader, 4), my_names)
    print("losses of the first training steps:", [round(loss, 2) for loss in my_losses])

# %% [markdown]
# Read the notes, and then look at the picture: only you can tell whether the boxes sit on the objects.
#
# ## Recap
#
# - **COCO stores xywh, and torchvision wants xyxy.** Convert once, into a new tensor, and draw the result.
# - **Plan for the odd sample:** no objects (`[0, 4]`), a grey file, a crowd, gaps in the ids.
# - **Batch targets as a list, or pad them with a mask.**
# - **Whatever moves the pixels must move the boxes and masks.**
#
# One more to think about: if a target held a person's left and right hands as points, what would a
# flip have to do besides mirroring them?
#
# ## In the libraries
#
# - torchvision's
#   [`CocoDetection`](https://docs.pytorch.org/vision/stable/generated/torchvision.datasets.CocoDetection.html)
#   reads a COCO folder.
#   [`wrap_dataset_for_transforms_v2`](https://docs.pytorch.org/vision/stable/generated/torchvision.datasets.wrap_dataset_for_transforms_v2.html)
#   turns its annotations into a target dict with xyxy boxes.
# -
#   [`box_convert`](https://docs.pytorch.org/vision/stable/generated/torchvision.ops.box_convert.html)
#   converts between box formats.
# - The [`v2` transforms](https://docs.pytorch.org/vision/stable/transforms.html), such as
#   `RandomHorizontalFlip`, move boxes and masks together with the image, if they are `tv_tensors`.
#
# **Next:** [09 · Images and text](09_images_and_text.ipynb), where images of unequal size do become
# one tensor, and travel with their captions.
