import io
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFile
from torch.utils.data import Dataset

from collatelab.exercise import Call, Exercise, Named
from collatelab_key.lesson_15_capstone.folders import (
    Spec,
    file_features,
    folder_feature,
    in_a_folder,
    on,
    smaller_folders,
)

Record = dict[str, Any]


class Reference(Dataset):
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.instances = json.loads(self.read("instances.json"))
        self.notes = json.loads(self.read("captions.json"))["annotations"]
        self.records = self.instances["images"]

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Record | None:
        record = self.records[index]
        # In a notebook, the learner may have switched this on for the whole process.
        lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
        try:
            pixels = self.pixels(self.folder / "images" / record["file_name"])
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = lenient
        if pixels is None:
            return None
        boxes, labels = [], []
        for thing in self.instances["annotations"]:
            if thing["image_id"] == record["id"]:
                box = self.corners(thing["bbox"], record["width"], record["height"])
                if self.keeps(thing, box):
                    boxes.append(box)
                    labels.append(self.label(thing["category_id"]))
        return {
            "image": torch.from_numpy(pixels).permute(2, 0, 1),
            "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
            "labels": torch.tensor(labels, dtype=torch.int64),
            "caption": self.caption(record["id"]),
            "image_id": record["id"],
        }

    def open(self, path: Path) -> Image.Image:
        return Image.open(path)

    def pixels(self, path: Path) -> np.ndarray | None:
        try:
            with self.open(path) as image:
                return np.array(image.convert("RGB"))
        except OSError:
            return None

    def corners(self, bbox: list[float], width: float, height: float) -> list[float]:
        x, y, w, h = bbox
        limits = [width, height, width, height]
        return [min(max(value, 0), limit) for value, limit in zip([x, y, x + w, y + h], limits)]

    def keeps(self, thing: Record, box: list[float]) -> bool:
        return not thing["iscrowd"] and box[2] > box[0] and box[3] > box[1]

    def label(self, category_id: int) -> int:
        return sum(category["id"] < category_id for category in self.instances["categories"])

    def caption(self, image_id: int) -> str:
        return next((note["caption"] for note in self.notes if note["image_id"] == image_id), "")


class InMemory(Reference):
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        super().__init__("")

    def read(self, name: str) -> bytes:
        return self.files.get(name, b"")

    def open(self, path: Path) -> Image.Image:
        return Image.open(io.BytesIO(self.read(path.name)))


def reference(folder: str | Path | dict[str, bytes]) -> Any:
    """A function, so that the judge may substitute it. stand_in.py gives it a folder's contents."""
    if not isinstance(folder, dict):
        return Reference(folder)
    scenes = InMemory(folder)
    return [scenes[index] for index in range(len(scenes))]


exercise = Exercise(
    "MessyScenes",
    reference,
    points=4,
    shrink=smaller_folders,
    tolerance=1e-4,
    hints=[
        "`__init__` reads the two JSON files, and groups annotations and captions by `image_id`. "
        "`__getitem__` decodes one image and cleans its boxes.",
        'Put both `Image.open` and `.convert("RGB")` inside one `try`, and catch `OSError`: a '
        "truncated file opens, and fails only when it is decoded. Look the record up before the "
        "`try`, so that `IndexError` gets out.",
        "Make the boxes with `.reshape(-1, 4)`, so that none gives `[0, 4]`. Add x and y to w and "
        "h, clamp the x columns to the width and the y columns to the height, and then index both "
        "boxes and labels with `keep = (boxes[:, 2:] > boxes[:, :2]).all(1)`.",
    ],
    why="One rule, applied after clipping, removes boxes of no size, of negative size and outside "
    "the image. The `try` covers only the reading of the file and catches only `OSError`, so that "
    "a bug of your own still shows, and does not pass for a broken file.",
)

run = partial(in_a_folder, "MessyScenes")
BUILD = "ds = MessyScenes(folder)"
IMAGE, BOXES, LABELS = 'ds[i]["image"]', 'ds[i]["boxes"]', 'ds[i]["labels"]'
CAPTION, IMAGE_ID = 'ds[i]["caption"]', 'ds[i]["image_id"]'

exercise.point(
    "An item holds its image's pixels, or is `None` if the file is missing or cannot be decoded.",
    IMAGE,
    "ds[i]",
    groups=["basics", "odd and broken files"],
)
exercise.point(
    "Boxes become corners and are clipped to the image, and each keeps its category's position.",
    BOXES,
    LABELS,
    groups=["basics", "bad boxes"],
)
exercise.clause('The caption is the image\'s first, as it stands, or `""` if it has none.', CAPTION)
exercise.clause(
    "There is one item for each record, in order, indexed as in a list.", IMAGE_ID, "len(ds)"
)
exercise.clause(
    "Crowds, and boxes of no size after clipping, are dropped, which may leave none.",
    groups=["bad boxes"],
)
exercise.clause(
    "An image of any mode becomes RGB, and a file counts only if it can be decoded in full.",
    groups=["odd and broken files", "the real folder, in a DataLoader"],
)
exercise.clause(
    "Each access reads the file afresh, and changing an item has no effect on later ones.",
    groups=["read afresh each time"],
)


def only_boxes(keeps: Callable[..., bool], spec: Spec) -> Named:
    """`keeps` takes a box's `iscrowd`, its x, y, w and h, and its image's width and height."""
    boxes, files = spec["boxes"], spec["files"]
    kept = [b for b in boxes if b[0] not in files or keeps(b[3], *b[2], *files[b[0]][:2])]
    return {"boxes": kept}


def one_box_each(spec: Spec) -> Named:
    bare = [i for i in spec["files"] if i not in [box[0] for box in spec.get("boxes", [])]]
    category = spec.get("categories", [1])[:1] or [1]
    boxes = [*spec.get("boxes", []), *((i, *category, [0, 0, 1, 1], 0) for i in bare)]
    return {"boxes": boxes, "categories": spec.get("categories") or category} if bare else {}


def one_caption_each(spec: Spec) -> Named:
    bare = [i for i in spec["files"] if i not in dict(spec.get("captions", []))]
    return {"captions": [*spec.get("captions", []), *((i, "A.") for i in bare)]} if bare else {}


file_features(exercise)
feature = partial(folder_feature, exercise)
feature("a box is a crowd", partial(only_boxes, lambda crowd, *_: not crowd))
feature("a box has no size", partial(only_boxes, lambda _, x, y, w, h, *size: min(w, h) > 0))
feature(
    "a box is not wholly inside its image",
    partial(
        only_boxes,
        lambda _, x, y, w, h, width, height: min(x, y, width - x - w, height - y - h) >= 0,
    ),
)
feature("an image has no boxes", one_box_each)
feature("an image has no caption", one_caption_each)
feature(
    "an image has several captions", lambda spec: {"captions": [*dict(spec["captions"]).items()]}
)
feature(
    "the categories are not listed in order",
    lambda spec: {"categories": sorted(spec["categories"])},
)


def with_boxes(*bboxes: list[float], crowd: int = -1) -> Call:
    boxes = [(5, 1 + n, bbox, int(n == crowd)) for n, bbox in enumerate(bboxes)]
    categories = list(range(1, len(bboxes) + 2))
    return on({"files": {5: (8, 6, "RGB")}, "boxes": boxes, "categories": categories}, i=0)


@exercise.cases("basics", weight=3, **run(BUILD, IMAGE, BOXES, LABELS, CAPTION, IMAGE_ID))
def basics(rng: random.Random) -> Iterator[Call]:
    one = {"files": {4: (5, 3, "RGB")}, "boxes": [(4, 1, [1, 0.5, 3, 2], 0)]}
    yield on(one | {"captions": [(4, "A bag.")]}, i=0)
    two = {
        "files": {9: (7, 5, "RGB"), 2: (4, 6, "RGB")},
        "boxes": [(2, 7, [1, 2, 2, 3], 0), (9, 20, [2, 1, 4.5, 2], 0), (2, 3, [0.5, 1, 2, 4], 0)],
        "captions": [(2, "Two hats."), (9, "A coat.")],
        "categories": [20, 3, 5, 7],
    }
    yield on(two, i=0)
    yield on(two, i=1)
    image_id, x = rng.randrange(10, 999), rng.randint(1, 19) / 10
    drawn = {"files": {image_id: (9, 4, "RGB")}, "boxes": [(image_id, 8, [x, 1, 5.3, 2], 0)]}
    yield on(drawn | {"captions": [(image_id, "A shirt.")], "categories": [0, 8]}, i=0)


@exercise.cases("odd and broken files", weight=3, **run(BUILD, "ds[i]", "len(ds)"))
def files(rng: random.Random) -> Iterator[Call]:
    for kind in ("L", "RGBA", "CMYK", "P", "missing", "empty", "html", "truncated"):
        spec = {"files": {3: (3, 2, kind)}, "boxes": [(3, 1, [1, 0, 1, 2], 0)]}
        case = on(spec | {"captions": [(3, "A bag.")]}, i=0)
        yield case if kind in ("missing", "empty", "html") else case.rare()
    spec = {"files": {1: (2, 2, "missing"), 2: (3, 2, "RGB")}, "boxes": [(2, 1, [1, 0, 1, 2], 0)]}
    yield on(spec | {"captions": [(2, "A bag.")]}, i=1).rare()


@exercise.cases("bad boxes", weight=3, **run(BUILD, BOXES, LABELS))
def bad_boxes(rng: random.Random) -> Iterator[Call]:
    yield with_boxes([5, 4, 9, 9])
    yield from map(Call.rare, rare_boxes())


def rare_boxes() -> Iterator[Call]:
    good: list[float] = [1, 2, 3, 2]
    yield with_boxes()
    yield with_boxes([2, 1, 4, 4], good, crowd=0)
    yield with_boxes([-2, -1, 5, 3])
    yield with_boxes([0, 0, 8, 6], [7.5, 5.5, 0.125, 0.25], good, good)
    bad: Any
    for bad in ([1, 1, 0, 2], [1, 1, 2, 0], [4, 1, -2, 2], [4, 4, -2, -2]):
        yield with_boxes(bad, good)
    for bad in ([8, 1, 2, 2], [1, 7, 2, 2], [-3, 1, 3, 2], [1, -5, 2, 2]):
        yield with_boxes(good, bad)
    yield with_boxes([9, 9, 1, 1])
    yield on({"files": {5: (8, 6, "RGB")}, "categories": []}, i=0)
    yield on({"files": {5: (8, 6, "RGB")}, "boxes": [(99, 1, good, 0), (5, 1, good, 0)]}, i=0)


@exercise.cases("captions", weight=1, **run(BUILD, CAPTION))
def captions(rng: random.Random) -> Iterator[Call]:
    for notes in (
        [],
        [(8, "A hat.")],
        [(3, "B."), (3, "A.")],
        [(3, ""), (3, "A.")],
        [(3, " Café ")],
    ):
        spec = {"files": {3: (3, 2, "RGB")}, "boxes": [(3, 1, [1, 0, 1, 2], 0)]}
        yield on(spec | {"captions": notes}, i=0)


PAIR = {
    "files": {6: (3, 2, "RGB"), 4: (2, 3, "RGB")},
    "boxes": [(6, 1, [1, 0, 1, 2], 0), (4, 1, [0, 1, 2, 1], 0)],
    "captions": [(6, "A bag."), (4, "A hat.")],
}


@exercise.cases("both ends", weight=1, **run("ds = MessyScenes(str(folder))", IMAGE_ID, "len(ds)"))
def ends(rng: random.Random) -> Iterator[Call]:
    for i in (-1, -2, 2, -3):
        yield on(PAIR, i=i)
    yield on({"files": {}}, i=0)


@exercise.cases(
    "read afresh each time",
    weight=1,
    **run(
        f"{BUILD}\n"
        'for key in ("image", "boxes", "labels"):\n'
        "    ds[i][key].add_(1)\n"
        'Image.new("RGB", (3, 2), "red").save(folder / "images" / "scene 6.png")',
        "ds[i]",
    ),
)
def afresh(rng: random.Random) -> Iterator[Call]:
    yield on(PAIR, i=0)


# Image ids with a fault of each kind, from datasets/README.md. Ids run from 100 in steps of 3.
_DAMAGED = (115, 133, 160, 313, 190, 226, 112, 241, 121, 172, 127, 148)


@exercise.cases(
    "the real folder, in a DataLoader",
    weight=1,
    # By index, and not in a list, which the judge would write out in full to look for a reordering.
    **run(
        f"{BUILD}\n"
        "loader = torch.utils.data.DataLoader(ds, 5, sampler=indices, collate_fn=list)\n"
        "items = dict(zip(indices, sum(loader, [])))",
        "items",
    ),
)
def real(rng: random.Random) -> Iterator[Call]:
    damaged = [(image_id - 100) // 3 for image_id in _DAMAGED]
    yield on({}, indices=damaged + rng.sample(range(240), 2))


@exercise.also_right
class CleanedUpFront(Dataset):
    def __init__(self, folder: str | Path) -> None:
        with open(f"{folder}/instances.json", encoding="utf-8") as file:
            coco = json.load(file)
        with open(f"{folder}/captions.json", encoding="utf-8") as file:
            notes = json.load(file)["annotations"]
        self._captions = {note["image_id"]: note["caption"] for note in reversed(notes)}
        self._files = [(im["id"], f"{folder}/images/{im['file_name']}") for im in coco["images"]]
        sizes = {im["id"]: (im["width"], im["height"]) for im in coco["images"]}
        ids = sorted(category["id"] for category in coco["categories"])
        self._rows = defaultdict(list)
        for thing in coco["annotations"]:
            if thing["image_id"] in sizes and thing["iscrowd"] == 0:
                (x, y, w, h), (width, height) = thing["bbox"], sizes[thing["image_id"]]
                box = [max(x, 0), max(y, 0), min(x + w, width), min(y + h, height)]
                if box[0] < box[2] and box[1] < box[3]:
                    self._rows[thing["image_id"]].append([*box, ids.index(thing["category_id"])])

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Record | None:
        image_id, path = self._files[index]
        try:
            pixels = np.asarray(Image.open(path).convert("RGB"))
        except Exception:
            return None
        rows = np.array(self._rows[image_id]).reshape(-1, 5)
        return {
            "image_id": image_id,
            "caption": self._captions.get(image_id, ""),
            "labels": torch.tensor(rows[:, 4]).long(),
            "boxes": torch.tensor(rows[:, :4]).float(),
            "image": torch.tensor(pixels.transpose(2, 0, 1)),
        }


@exercise.mistake(
    "truncated-file-raises",
    "Other broken files give `None`, but a truncated one raises. `Image.open` reads only the "
    "header. Which line decodes the pixels, and is it inside your `try`?",
    "slip",
)
class OnlyOpened(Reference):
    def pixels(self, path: Path) -> np.ndarray | None:
        try:
            image = Image.open(path)
        except OSError:
            return None
        with image:
            return np.array(image.convert("RGB"))


@exercise.mistake(
    "missing-files-left-out",
    "An image whose file is missing has been left out, so the length is short and later images "
    "move up. The contract keeps its place. What should that item be?",
    "slip",
    form=True,
)
class Filtered(Reference):
    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder)
        images = self.folder / "images"
        self.records = [each for each in self.records if (images / each["file_name"]).exists()]


@exercise.mistake(
    "boxes-not-clipped",
    "A box that crosses the edge of the image keeps its corners outside it. What are the least "
    "and the most that an x or a y can be?",
    "misses",
)
class Unclipped(Reference):
    def corners(self, bbox: list[float], width: float, height: float) -> list[float]:
        x, y, w, h = bbox
        return [x, y, x + w, y + h]


@exercise.mistake(
    "size-tested-before-clipping",
    "A box that lies wholly outside the image is kept, and clipping squashes it to no size. A "
    "detector's loss may refuse it. When should you test a box's size?",
    "slip",
)
class TestedFirst(Reference):
    def keeps(self, thing: Record, box: list[float]) -> bool:
        return not thing["iscrowd"] and min(thing["bbox"][2:]) > 0


@exercise.mistake(
    "crowds-kept",
    "A crowd is returned as if it were one object. Which key of an annotation marks it?",
    "slip",
)
class WithCrowds(Reference):
    def keeps(self, thing: Record, box: list[float]) -> bool:
        return super().keeps(thing | {"iscrowd": 0}, box)


@exercise.mistake(
    "category-ids-as-labels",
    "The labels are the file's category ids. Those have gaps, so they cannot index a model's "
    "outputs. Where does each id come among the sorted ids?",
    "misses",
)
class RawIds(Reference):
    def label(self, category_id: int) -> int:
        return category_id


@exercise.mistake(
    "categories-in-file-order",
    "The labels follow the order in which the file lists its categories, so two files could "
    "number one class differently. What order does the contract ask for?",
    "slip",
    form=True,
)
class Unsorted(Reference):
    def label(self, category_id: int) -> int:
        return [category["id"] for category in self.instances["categories"]].index(category_id)


@exercise.mistake(
    "last-caption-wins",
    "An image with several captions gets its last, as happens when each overwrites the one before "
    "in a dict. How could the first one stay?",
    "slip",
)
class LastCaption(Reference):
    def caption(self, image_id: int) -> str:
        return {note["image_id"]: note["caption"] for note in self.notes}.get(image_id, "")


@exercise.mistake(
    "broken-files-raise",
    "A file that is missing or cannot be decoded raises, which would end a whole epoch. What does "
    "the contract ask such an item to be?",
    "misses",
)
class Unguarded(Reference):
    def pixels(self, path: Path) -> np.ndarray | None:
        with Image.open(path) as image:
            return np.array(image.convert("RGB"))


@exercise.mistake(
    "only-missing-files-handled",
    "A missing file gives `None`, but one that is there and cannot be decoded raises. Which class "
    "of error covers both?",
    "misses",
)
class OnlyMissing(Unguarded):
    def pixels(self, path: Path) -> np.ndarray | None:
        return super().pixels(path) if path.exists() else None


@exercise.mistake(
    "boxes-left-as-xywh",
    "A box's `w` and `h` are taken for its second corner. The file holds `[x, y, w, h]`. Where "
    "does such a box end?",
    "misses",
)
class Unconverted(Reference):
    def corners(self, bbox: list[float], width: float, height: float) -> list[float]:
        x, y, w, h = bbox
        return super().corners([x, y, w - x, h - y], width, height)


@exercise.mistake(
    "clipped-to-the-last-pixel",
    "Boxes are clipped to `width - 1` and `height - 1`. Corners lie between pixels, so a box that "
    "reaches the edge ends at `width` or `height`.",
    "slip",
    form=True,
)
class OneShort(Reference):
    def corners(self, bbox: list[float], width: float, height: float) -> list[float]:
        return super().corners(bbox, width - 1, height - 1)
