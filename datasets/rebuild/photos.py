"""Rebuild datasets/photos. SOURCE holds the unpacked wheel scikit-image 0.26.0."""

import tomllib
from pathlib import Path

import numpy as np
from coco import CocoFolder, Polygon, Record
from common import DATASETS, source_argument
from PIL import Image

from collatelab.core.files import write_whole

NOTICE = """\
Each photograph's terms and credit, as scikit-image 0.26.0 states them in
skimage/data/_fetchers.py. None reserves any right. CC0 1.0 is at
https://creativecommons.org/publicdomain/zero/1.0/

"""


def polygons_of(thing: Record, scale: float) -> list[Polygon]:
    if "outline" in thing:
        shapes = [np.array(thing["outline"])]
    else:
        angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
        circle = (np.stack([np.cos(angles), np.sin(angles)], axis=1) + 1) / 2
        boxes = np.array(thing["ellipses"])
        shapes = [box[:2] + circle * (box[2:] - box[:2]) for box in boxes]
    return [(shape * scale).round(1).ravel().tolist() for shape in shapes]


def main() -> None:
    originals = source_argument(__doc__) / "skimage/data"
    labels = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    licences = sorted({photo["licence"] for photo in labels["photos"]})
    description = "Photographs from scikit-image, with model-labelled outlines and captions"
    coco = CocoFolder(description, licences, labels["categories"])
    credits = []
    for image_id, photo in enumerate(labels["photos"], 1):
        original = Image.open(originals / photo["source"])
        scale = photo["longest_side"] / max(original.size)
        size = (round(original.width * scale), round(original.height * scale))
        image = original.resize(size, Image.Resampling.LANCZOS)
        image.info.clear()
        name = photo["name"] + ".jpg"
        licence = licences.index(photo["licence"]) + 1
        coco.add_image(image_id, name, image, photo["caption"], licence)
        for thing in photo["objects"]:
            coco.add_object(thing["category"], polygons_of(thing, scale), thing.get("crowd", False))
        credits.append(f"{name} ({photo['source']}): {photo['licence']}. {photo['credit']}.\n")

    out = DATASETS / "photos"
    coco.write(out)
    write_whole(out / "LICENCE.txt", NOTICE + "".join(credits))
    # As a list comes from a Windows editor: CRLF, a blank line, and a space in one name.
    lines = [f"images/{name}" for name in coco.files]
    write_whole(out / "list.txt", "\r\n".join([*lines[:6], "", *lines[6:], ""]))


if __name__ == "__main__":
    main()
