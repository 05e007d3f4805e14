import json
import re
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image, UnidentifiedImageError
from pycocotools.coco import COCO

from collatelab import data
from collatelab.core import paths


def file_fault(path, record):
    if not path.exists():
        return "File missing"
    try:
        with Image.open(path) as image:
            image.load()
    except UnidentifiedImageError:
        return "File is a web page" if path.stat().st_size else "File of zero bytes"
    except OSError:
        return "File truncated: it opens, then fails to decode"
    assert image.size == (record["width"], record["height"])
    odd = {"CMYK": "Readable, but CMYK", "RGBA": "Readable, but a PNG with alpha"}
    return odd.get(image.mode)


def box_fault(box, record):
    x, y, w, h = box
    if record is None:
        return "Box for an image that is not listed"
    if w <= 0:
        return "Box of negative width" if w else "Box of zero width"
    if h <= 0:
        return "Box of zero height"
    if x >= record["width"]:
        return "Box wholly outside the image"
    if min(x, y) < 0 or x + w > record["width"] + 0.01 or y + h > record["height"] + 0.01:
        return "Box partly outside the image"
    return None


def faults_in(folder):
    instances = json.loads((folder / "instances.json").read_bytes())
    captions = json.loads((folder / "captions.json").read_bytes())["annotations"]
    caption_of = {record["image_id"]: record["caption"] for record in captions}
    images = {record["id"]: record for record in instances["images"]}
    caption_faults = {None: "No caption", "": "Caption is an empty string"}
    found = defaultdict(list)
    for image_id, record in images.items():
        found[file_fault(folder / "images" / record["file_name"], record)].append(image_id)
        found[caption_faults.get(caption_of.get(image_id))].append(image_id)
    for thing in instances["annotations"]:
        found[box_fault(thing["bbox"], images.get(thing["image_id"]))].append(thing["image_id"])
    return {fault: ids for fault, ids in found.items() if fault}


def test_the_readme_lists_exactly_the_capstones_faults():
    readme = (paths.DATASETS / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+) \| ([\d, ]+) \|$", readme, re.M)
    listed = {fault: [int(n) for n in ids.split(",")] for fault, ids in rows}
    assert len(listed) == 14
    assert faults_in(data.capstone_folder()) == listed


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
@pytest.mark.parametrize(
    ("loader", "images", "empty", "crowds", "grey"),
    [(data.photo_folder, 12, 5, 1, 5), (data.scene_folder, 320, 27, 22, 13)],
)
def test_clean_folders_are_true_coco(loader, images, empty, crowds, grey):
    folder = loader()
    assert faults_in(folder) == {}
    coco = COCO(folder / "instances.json")
    assert len(coco.imgs) == images
    assert sum(not coco.getAnnIds([image_id]) for image_id in coco.imgs) == empty
    assert len(coco.getAnnIds(iscrowd=True)) == crowds
    assert max(coco.cats) > len(coco.cats)
    modes = []
    for path in (folder / "images").iterdir():
        with Image.open(path) as image:
            modes.append(image.mode)
    assert modes.count("L") == grey
    for thing in coco.anns.values():
        rows, columns = coco.annToMask(thing).nonzero()
        x, y, w, h = thing["bbox"]
        assert len(rows) == thing["area"]
        tight = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.allclose(tight, [x, y, x + w, y + h], atol=2)
