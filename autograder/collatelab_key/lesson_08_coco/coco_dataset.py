import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from torch import Tensor
from torch.utils.data import DataLoader

from collatelab.exercise import Call, Exercise, Named, attempt, call, source
from collatelab_key.draw import LARGE_IDS
from collatelab_key.lesson_08_coco.folders import Images, Objects, tiny_coco

Record = dict[str, Any]
KEYS = ("image_id", "boxes", "labels", "iscrowd", "masks")


class Reference:
    def __init__(self, image_dir: Any, annotation_file: Any, transform: Any = None) -> None:
        self.content = json.loads(Path(annotation_file).read_text(encoding="utf-8"))
        self.folder, self.transform = Path(image_dir), transform

    def records(self) -> list[Record]:
        return sorted(self.content["images"], key=lambda record: record["id"])

    def things(self, record: Record) -> list[Record]:
        return [thing for thing in self.content["annotations"] if thing["image_id"] == record["id"]]

    def image(self, record: Record) -> Tensor:
        with Image.open(self.folder / record["file_name"]) as picture:
            pixels = np.array(picture.convert("RGB"))
        return torch.from_numpy(pixels).permute(2, 0, 1)

    def target(self, record: Record) -> Record:
        things, size = self.things(record), (record["height"], record["width"])
        boxes, masks = torch.zeros(len(things), 4), torch.zeros(len(things), *size).bool()
        for row, thing in enumerate(things):
            x, y, w, h = thing["bbox"]
            boxes[row] = torch.tensor([x, y, x + w, y + h])
            outline = thing["segmentation"]
            if isinstance(outline, list) or isinstance(outline["counts"], list):
                outline = rle.frPyObjects(outline, *size)
            masks[row] = torch.from_numpy(np.atleast_3d(rle.decode(outline)).any(2))
        return {
            "image_id": record["id"],
            "boxes": boxes,
            "labels": torch.tensor([thing["category_id"] for thing in things], dtype=torch.int64),
            "iscrowd": torch.tensor([thing["iscrowd"] == 1 for thing in things], dtype=torch.bool),
            "masks": masks,
        }

    def __len__(self) -> int:
        return len(self.records())

    def __getitem__(self, index: int) -> Any:
        record = self.records()[index]
        sample = self.image(record), self.target(record)
        return sample if self.transform is None else self.transform(*sample)


def steps(images: Images, objects: Objects, *lines: str) -> str:
    head = f"with tiny_coco({source(images)}, {source(objects)}) as paths:"
    return "\n    ".join([head, *lines])


def read(answer: Any, images: Images, objects: Objects, index: int) -> Record:
    with tiny_coco(images, objects) as paths:
        ds = answer(*paths)
        length = attempt(len, ds)
        image, target = ds[index]
    fields = {f'target["{key}"]': attempt(lambda key: target[key], key) for key in KEYS}
    # A fault breaks the clause of its first wrong field, so the count and the id go first.
    which = {"len(ds)": length, 'target["image_id"]': fields['target["image_id"]']}
    return which | {"image": image, "sorted(target)": attempt(sorted, target), **fields}


def paste_read(images: Images, objects: Objects, index: int) -> str:
    lines = "ds = CocoDataset(*paths)", f"image, target = ds[{index}]"
    return steps(images, objects, *lines) + "\nlen(ds), image, target"


def smaller_folders(case: Call) -> Iterator[Call]:
    """Only the image that is read, or one object fewer. The scripted groups take no index."""
    if len(case.args) == 3:
        images, objects, index = case.args
        image = sorted(images)[index]
        yield call([image], [thing for thing in objects if thing[0] == image[0]], 0)
        for n in range(len(objects)):
            yield call(images, objects[:n] + objects[n + 1 :], index)


exercise = Exercise(
    "CocoDataset",
    Reference,
    points=4,
    tolerance=1e-4,
    probe=read,
    paste=paste_read,
    shrink=smaller_folders,
    hints=[
        "`__init__` only opens the annotation file and lists the image ids. All the rest happens "
        "in `__getitem__`, which first turns an index into an id.",
        "Keep `coco = open_coco(annotation_file)` and `sorted(coco.imgs)`. Then `coco.imgs[id]` "
        "has the file name, and `coco.imgToAnns[id]` the objects. Convert the picture to RGB.",
        "Give every tensor its dtype and its shape, so that no objects is not a special case: "
        "`torch.tensor(bboxes, dtype=torch.float32).reshape(N, 4)`. For the masks, fill "
        "`torch.zeros(N, H, W, dtype=torch.bool)` row by row from `coco.annToMask(thing)`.",
    ],
    why="The ids come from the images, not from the annotations, so empty images stay. A list of "
    "ids gives negative indices and `IndexError` for free. Each read builds new tensors, with "
    "stated shapes and dtypes, so an image with no objects needs no branch of its own.",
)
exercise.point("A target's boxes are its image's annotations, as xyxy.", 'target["boxes"]')
exercise.point(
    "`ds[i]` gives an image with the labels and masks of its own objects.",
    "image",
    'target["labels"]',
    'target["masks"]',
)
for words, *fields in [
    ("Every image is counted and can be read, even one with no objects.", "len(ds)"),
    ("The images are in ascending order of id.", 'target["image_id"]'),
    ("`image` is a `uint8` RGB tensor, even for a grey file.", "image"),
    (
        "There is a box for each of the `N` annotations, which may be 0, and no box is rounded or "
        "clipped.",
        'target["boxes"]',
    ),
    ('`"labels"` holds each `category_id`, as it is.', 'target["labels"]'),
    ('`"iscrowd"` is `True` for a crowd.', 'target["iscrowd"]'),
    ('`"masks"` is `True` where `annToMask` gives 1.', 'target["masks"]'),
    ("An image may have no objects, be grey, or have a crowd.",),
]:
    exercise.clause(words, *fields, groups=["what real files hold"])
exercise.clause("A path may be a `str`, and indices work as in a list.", groups=["indices"])
exercise.clause("`transform(image, target)` is called once at every read.", groups=["transform"])
exercise.clause("An image file is opened only when its sample is read.", groups=["laziness"])
exercise.clause("Reads share nothing, and nor do two datasets.", groups=["repeated reads"])

ONE: Images = [(7, 4, 6, "RGB")]
TWO: Images = [(3, 4, 6, "RGB"), (7, 5, 3, "RGB")]
THING: Objects = [(7, 18, [1, 2, 4, 2])]
THINGS: Objects = [(7, 18, [1, 2, 2, 3]), (3, 5, [2, 1, 4, 3])]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(ONE, THING, 0)
    yield call(TWO, THINGS, 0)
    labels = rng.sample(range(1, 91), 3)
    boxes = [3, 1, 4, 5], [1, 2, 5, 3], [2, rng.randint(1, 3), 6, 4]
    objects = [(12, labels[0], boxes[0]), *THINGS, *((12, *o) for o in zip(labels[1:], boxes[1:]))]
    yield call([*TWO, (12, 7, 9, "RGB")], objects, 2)


@exercise.cases("what real files hold", weight=4)
def real_files(rng: random.Random) -> Iterator[Call]:
    yield call(ONE, [], 0)
    yield call(TWO, THINGS[:1], 0)
    yield call([(7, 4, 6, "L")], THING, 0)
    yield call(
        [(10, 4, 6, "RGB"), (9, 5, 3, "RGB")], [(9, 2, [1, 2, 2, 3]), (10, 2, [2, 1, 4, 3])], 0
    )
    crowd = {"size": [4, 6], "counts": [5, 2, 2, 3, 12]}
    yield call(ONE, [(7, 1, [1, 1, 2, 3], crowd, 1), *THING], 0)
    packed = {"size": [4, 6], "counts": rle.frPyObjects(crowd, 4, 6)["counts"].decode()}
    yield call(ONE, [(7, 1, [1, 1, 2, 3], packed, 0)], 0)
    yield call(ONE, [(7, 1, [0, 0, 6, 4], [[0, 0, 3, 0, 0, 3], [6, 4, 3, 4, 6, 1]], 0)], 0)
    yield call(ONE, [(7, 0, [-0.75, 1.25, 7.37, 3.5]), (7, LARGE_IDS[2], [2, 1, 0, 2])], 0)
    yield call([(0, 1, 2, "RGB")], [(0, 3, [0, 0, 2, 1])], 0)
    last = LARGE_IDS[2]
    yield call([(last, 1, 2, "RGB"), (last - 1, 2, 1, "RGB")], [(last, 3, [0, 0, 2, 1])], 1)


def scripted(probe: Callable[..., Record], *lines: str) -> dict[str, Any]:
    """A group's probe, and the same steps as code."""
    return {"probe": probe, "paste": lambda images, objects: steps(images, objects, *lines)}


def image_ids(answer: Any, images: Images, objects: Objects) -> Record:
    with tiny_coco(images, objects) as paths:
        ds = answer(str(paths[0]), str(paths[1]))
        seen = {
            f'ds[{i}][1]["image_id"]': attempt(lambda i: ds[i][1]["image_id"], i) for i in (-1, -2)
        }
        seen |= {f"ds[{i}]": attempt(lambda i: ds[i], i) for i in (2, -3)}
        loader = DataLoader(ds, batch_size=2, collate_fn=list)
        seen["ids from a DataLoader"] = attempt(
            lambda: [[t["image_id"] for _, t in b] for b in loader]
        )
    return seen


@exercise.cases(
    "indices",
    weight=2,
    **scripted(
        image_ids,
        "ds = CocoDataset(str(paths[0]), str(paths[1]))",
        'print(ds[-1][1]["image_id"], ds[-2][1]["image_id"])',
        'print([[t["image_id"] for _, t in b] for b in DataLoader(ds, 2, collate_fn=list)])',
        "for index in (2, -3):",
        "    with fails(IndexError):",
        "        ds[index]",
    ),
)
def indices(rng: random.Random) -> Iterator[Call]:
    yield call(TWO, THINGS)


def transformed(answer: Any, images: Images, objects: Objects) -> Record:
    calls = []

    def transform(image: Tensor, target: Record) -> Any:
        calls.append(1)
        return image[:, :1], {"call": len(calls), "keys": sorted(target)}

    with tiny_coco(images, objects) as paths:
        ds = answer(*paths, transform=transform)
        first, again = ds[0], ds[0]
        return {"first": first, "again": again, "by position": answer(*paths, transform)[0]}


@exercise.cases(
    "transform",
    weight=2,
    **scripted(
        transformed,
        "calls = []",
        "def transform(image, target):",
        "    calls.append(1)",
        '    return image[:, :1], {"call": len(calls), "keys": sorted(target)}',
        "ds = CocoDataset(*paths, transform=transform)",
        "first, again = ds[0], ds[0]",
        "print(first, again, CocoDataset(*paths, transform)[0])",
    ),
)
def transforms(rng: random.Random) -> Iterator[Call]:
    yield call(ONE, THING)
    yield call(ONE, [])


def without_other_files(answer: Any, images: Images, objects: Objects) -> Record:
    with tiny_coco(images, objects) as paths:
        wanted = paths[0] / "shot 0.png"
        hidden = wanted.rename(paths[0] / "hidden")
        (paths[0] / "shot 1.png").unlink()
        ds = answer(*paths)
        length = len(ds)
        hidden.rename(wanted)
        return {"len(ds)": length, 'ds[0][1]["image_id"]': ds[0][1]["image_id"]}


@exercise.cases(
    "laziness",
    weight=1,
    **scripted(
        without_other_files,
        'hidden = (paths[0] / "shot 0.png").rename(paths[0] / "hidden")',
        '(paths[0] / "shot 1.png").unlink()',
        "ds = CocoDataset(*paths)  # no image is there yet",
        "print(len(ds))",
        'hidden.rename(paths[0] / "shot 0.png")',
        'print(ds[0][1]["image_id"])',
    ),
)
def laziness(rng: random.Random) -> Iterator[Call]:
    yield call(TWO, THINGS)


def read_again(answer: Any, images: Images, objects: Objects) -> Record:
    with tiny_coco(images, objects) as paths, tiny_coco([(7, 2, 3, "RGB")], []) as others:
        ds = answer(*paths)
        image, target = ds[0]
        for value in (image, *target.values()):
            if isinstance(value, Tensor):
                value.fill_(1)
        target.clear()
        answer(*others)
        return {"ds[0]": ds[0]}


@exercise.cases(
    "repeated reads",
    weight=1,
    **scripted(
        read_again,
        "ds = CocoDataset(*paths)",
        "image, target = ds[0]",
        "for value in (image, *target.values()):",
        "    if isinstance(value, Tensor):",
        "        value.fill_(1)",
        "target.clear()",
        'with tiny_coco([(7, 2, 3, "RGB")], []) as others:',
        "    CocoDataset(*others)",
        "    print(ds[0])",
    ),
)
def repeated_reads(rng: random.Random) -> Iterator[Call]:
    yield call(ONE, THING)


@exercise.also_right
class WithGetters:
    def __init__(self, root: Any, file: Any, transform: Any = None) -> None:
        self.root, self.api, self.change = root, COCO(file), transform
        self.infos = self.api.loadImgs(sorted(self.api.getImgIds()))

    def __len__(self) -> int:
        return len(self.infos)

    def __getitem__(self, index: int) -> Any:
        info = self.infos[index]
        pixels = np.array(Image.open(f"{self.root}/{info['file_name']}").convert("RGB"))
        anns = self.api.loadAnns(self.api.getAnnIds(imgIds=[info["id"]]))
        boxes = np.array([ann["bbox"] for ann in anns]).reshape(len(anns), 4)
        boxes[:, 2:] += boxes[:, :2]
        masks = [torch.as_tensor(self.api.annToMask(ann)) for ann in anns]
        stacked = torch.stack(masks) if anns else torch.zeros(0, *pixels.shape[:2])
        target = {
            "masks": stacked > 0,
            "iscrowd": torch.BoolTensor([bool(ann["iscrowd"]) for ann in anns]),
            "labels": torch.LongTensor([ann["category_id"] for ann in anns]),
            "boxes": torch.from_numpy(boxes).float(),
            "image_id": info["id"],
        }
        image = torch.from_numpy(pixels).movedim(2, 0)
        return self.change(image, target) if self.change else [image, target]


def empty_ids(given: Named) -> list[int]:
    owners = {thing[0] for thing in given["objects"]}
    return [image[0] for image in given["images"] if image[0] not in owners]


exercise.feature(
    "an image has no objects",
    lambda given: bool(empty_ids(given)),
    lambda given: [
        {"objects": given["objects"] + [(i, 1, [0, 0, 1, 1]) for i in empty_ids(given)]}
    ],
)
exercise.feature(
    "an image file is grey",
    lambda given: any(image[3] == "L" for image in given["images"]),
    lambda given: [{"images": [(*image[:3], "RGB") for image in given["images"]]}],
)
exercise.feature(
    "the file does not list the images in order of id",
    lambda given: given["images"] != sorted(given["images"]),
    lambda given: [{"images": sorted(given["images"])}],
)
exercise.feature(
    "an object is a crowd",
    lambda given: any(thing[4:] == (1,) for thing in given["objects"]),
    lambda given: [{"objects": [(*t[:4], 0) if t[4:] else t for t in given["objects"]]}],
)
exercise.feature(
    "an outline is run-length encoded",
    lambda given: any(isinstance(part, dict) for thing in given["objects"] for part in thing),
    lambda given: [{"objects": [thing[:3] for thing in given["objects"]]}],
)


def in_every_sample(key: str) -> Callable[[Callable[[Tensor], Any]], Callable[..., Named]]:
    """Turn a change of the image, or of one key of the target, into an edit for every probe."""
    field = key if key == "image" else f'target["{key}"]'

    def as_edit(change: Callable[[Tensor], Any]) -> Callable[..., Named]:
        def of_sample(image: Tensor, target: Record) -> Any:
            if key == "image":
                return change(image), target
            return image, {k: change(value) if k == key else value for k, value in target.items()}

        def edit(fields: Named, given: Named) -> Named:
            if field in fields:
                return {field: change(fields[field])}
            return {name: of_sample(*v) for name, v in fields.items() if isinstance(v, tuple)}

        return edit

    return as_edit


@exercise.edit(
    "xywh-read-as-xyxy",
    "The boxes are still COCO's `(x, y, w, h)`. Do they go through `xywh_to_xyxy`?",
    "misses",
)
@in_every_sample("boxes")
def unconverted(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)


@exercise.edit(
    "no-boxes-no-columns",
    "An image with no objects gets boxes of shape `[0]`, and a detector wants `[0, 4]`. An empty "
    "list has no columns, so how can you give it four?",
    "slip",
)
@in_every_sample("boxes")
def no_columns(boxes: Tensor) -> Tensor:
    return torch.tensor(boxes.tolist())


@exercise.edit(
    "empty-labels-become-float",
    "An image with no objects gets float32 labels, as from `torch.tensor([])`, which has no value "
    "to take a dtype from. Do you say which dtype you want?",
    "slip",
)
@in_every_sample("labels")
def float_labels(labels: Tensor) -> Tensor:
    return torch.tensor(labels.tolist())


@exercise.edit(
    "masks-left-as-bytes",
    "The masks are uint8, as `annToMask` gives them. Which dtype does the contract ask for?",
    "slip",
    convention=True,
)
@in_every_sample("masks")
def byte_masks(masks: Tensor) -> Tensor:
    return masks.byte()


@exercise.edit(
    "grey-left-grey",
    "A grey file gives one channel, and the model needs three. Convert each one as you open it.",
    "slip",
)
@in_every_sample("image")
def left_grey(image: Tensor) -> Tensor:
    return image[:1] if (image == image[0]).all() else image


@exercise.edit(
    "image-scaled-to-floats",
    "The image is float32 from 0 to 1, as `to_tensor` makes it. The contract keeps the bytes. "
    "Try `pil_to_tensor`.",
    "slip",
    convention=True,
)
@in_every_sample("image")
def floats(image: Tensor) -> Tensor:
    return image / 255


@exercise.mistake(
    "fails-without-objects",
    "Reading raises an error when an image has no objects. Is `torch.stack` given an empty "
    "list, or is an empty tensor reshaped with -1? What shape should each tensor have when N "
    "is 0?",
    "slip",
)
class NeedsObjects(Reference):
    def target(self, record: Record) -> Record:
        right = super().target(record)
        return right | {"masks": torch.stack(list(right["masks"]))}


@exercise.mistake(
    "no-objects-to-index",
    "Reading raises `IndexError` when an image has no objects. Do you index an empty list, or the "
    "columns of `torch.tensor([])`, which has none?",
    "slip",
)
class IndexesObjects(Reference):
    def target(self, record: Record) -> Record:
        right = super().target(record)
        return right | {"boxes": torch.tensor(right["boxes"].tolist())[:, :4]}


@exercise.mistake(
    "images-in-file-order",
    "The images come in the file's order, but index 0 should be the smallest id. Sort the ids.",
    "slip",
)
class FileOrder(Reference):
    def records(self) -> list[Record]:
        return list(self.content["images"])


@exercise.mistake(
    "empty-images-dropped",
    "Images with no objects are missing. Do your ids come from the images, or the annotations?",
    "slip",
)
class WithoutEmpty(Reference):
    def records(self) -> list[Record]:
        return [record for record in super().records() if self.things(record)]


@exercise.mistake(
    "crowds-dropped",
    "Crowds are left out. Training may skip them, but evaluation needs them, so keep them and "
    'mark them in `"iscrowd"`.',
    "slip",
)
class WithoutCrowds(Reference):
    def things(self, record: Record) -> list[Record]:
        return [thing for thing in super().things(record) if not thing["iscrowd"]]


@exercise.mistake(
    "labels-renumbered",
    "The labels number the categories from 1. A detector needs that later, but the contract keeps "
    "each `category_id` as it is.",
    "misses",
)
class Renumbered(Reference):
    def target(self, record: Record) -> Record:
        right, ids = super().target(record), [kind["id"] for kind in self.content["categories"]]
        labels = [ids.index(label) + 1 for label in right["labels"].tolist()]
        return right | {"labels": torch.tensor(labels, dtype=torch.int64)}


@exercise.mistake(
    "target-before-image",
    "A sample comes back as `(target, image)`. The contract puts the image first.",
    "slip",
    form=True,
)
class Swapped(Reference):
    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)[:: 1 if self.transform else -1]


@exercise.mistake(
    "transform-ignored",
    "The sample comes back untransformed. Does `__getitem__` return what the transform returns?",
    "slip",
)
class Untransformed(Reference):
    def __init__(self, image_dir: Any, annotation_file: Any, transform: Any = None) -> None:
        super().__init__(image_dir, annotation_file)


@exercise.mistake(
    "transform-call-fails",
    "With a `transform`, reading raises `TypeError`. Do you give it both the image and the target?",
    "slip",
)
class OnlyTheImage(Reference):
    def __init__(self, image_dir: Any, annotation_file: Any, transform: Any = None) -> None:
        super().__init__(image_dir, annotation_file, transform and (lambda x, _: transform(x)))


@exercise.mistake(
    "images-needed-at-the-start",
    "The dataset fails when an image file that is not being read is absent. Real COCO would not "
    "fit in memory. Do you open only the one file, in `__getitem__`?",
    "slip",
)
class Eager(Reference):
    def __init__(self, image_dir: Any, annotation_file: Any, transform: Any = None) -> None:
        super().__init__(image_dir, annotation_file, transform)
        self.images = [self.image(record) for record in self.records()]
