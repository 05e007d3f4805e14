"""Photographs, and the folders in COCO's format."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab.learn.data._files import locate


def photos(*, rgb: bool = False) -> list[dict[str, Any]]:
    """Twelve photographs, no two of one size. Each is a dict:

    "image"    uint8 [C, H, W]. Five are grey, with C = 1, unless `rgb=True`; the rest have C = 3.
    "caption"  str
    "name"     str, such as "cat"
    "boxes"    float32 [N, 4], rows (x1, y1, x2, y2), without crowds; N is 0 for five photographs
    "labels"   int64 [N], the category ids of instances.json in `photo_folder()`

    The captions and boxes are model-labelled.
    """
    instances, captions = _read_json("instances.json"), _read_json("captions.json")
    caption_of = {record["image_id"]: record["caption"] for record in captions["annotations"]}
    samples = []
    for record in instances["images"]:
        path = locate(f"photos/images/{record['file_name']}")
        with Image.open(path) as image:
            pixels = np.atleast_3d(np.asarray(image.convert("RGB") if rgb else image))
        objects = [
            thing
            for thing in instances["annotations"]
            if thing["image_id"] == record["id"] and not thing["iscrowd"]
        ]
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (thing["bbox"] for thing in objects)]
        samples.append(
            {
                "image": torch.from_numpy(pixels.transpose(2, 0, 1).copy()),
                "caption": caption_of[record["id"]],
                "name": path.stem,
                "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
                "labels": torch.tensor([t["category_id"] for t in objects], dtype=torch.int64),
            }
        )
    return samples


def image_list_file() -> Path:
    """The path of a text file that lists the twelve photographs, one a line, relative to itself.

    It has Windows line endings, a blank line, and a space in one name.
    """
    return locate("photos/list.txt")


def photo_folder() -> Path:
    """The photographs as a COCO folder: images/, instances.json and captions.json.

    The boxes, coarse outlines and captions are model-labelled. Five images have no objects,
    five are grey, and coins.jpg has a crowd.
    """
    return _coco_folder("photos")


def scene_folder() -> Path:
    """320 JPEG scenes of clothes as a COCO folder: images/, instances.json and captions.json.

    They are composed from Fashion-MNIST, with sides of 160 to 400 pixels and exact outlines.
    Some are empty, some are grey, some have a crowd, and the category ids have gaps.
    """
    return _coco_folder("scenes")


def capstone_folder() -> Path:
    """240 smaller scenes, laid out as in `scene_folder()`, and damaged on purpose.

    Some files, boxes and captions are broken or missing. datasets/README.md lists them all.
    """
    return _coco_folder("capstone")


def _coco_folder(name: str) -> Path:
    for part in ("images", "instances.json", "captions.json"):
        locate(f"{name}/{part}")
    return locate(name)


def _read_json(name: str) -> Any:
    return json.loads(locate(f"photos/{name}").read_text(encoding="utf-8"))
