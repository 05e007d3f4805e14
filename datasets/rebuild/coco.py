"""Writing images and their annotations in COCO's format."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from common import write_json
from PIL import Image
from pycocotools import mask as rle

from collatelab.core.files import write_whole

Polygon = list[float]  # x, y, x, y, ...
Record = dict[str, Any]


def rasterise(polygons: list[Polygon], size: tuple[int, int]) -> np.ndarray:
    width, height = size
    return rle.decode(rle.merge(rle.frPyObjects(polygons, height, width)))


def run_lengths(mask: np.ndarray) -> Record:
    """COCO's uncompressed RLE: down the columns, starting with a run of background."""
    pixels = mask.ravel(order="F").astype(int)
    changes = np.flatnonzero(np.diff(pixels, prepend=0))
    return {"counts": np.diff([0, *changes, pixels.size]).tolist(), "size": list(mask.shape)}


def encode(image: Image.Image, file_format: str = "JPEG", quality: int = 85) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=quality)
    return buffer.getvalue()


@dataclass
class CocoFolder:
    """Collects what becomes images/, instances.json and captions.json."""

    description: str
    licences: list[str]
    categories: dict[str, int]
    files: dict[str, bytes] = field(default_factory=dict)
    images: list[Record] = field(default_factory=list)
    objects: list[Record] = field(default_factory=list)
    captions: list[Record] = field(default_factory=list)

    def add_image(
        self, image_id: int, name: str, image: Image.Image, caption: str, licence: int = 1
    ) -> None:
        self.files[name] = encode(image)
        size = {"width": image.width, "height": image.height}
        self.images.append({"id": image_id, "file_name": name, **size, "license": licence})
        number = len(self.captions) + 1
        self.captions.append({"id": number, "image_id": image_id, "caption": caption})

    def add_object(self, category: str, polygons: list[Polygon], crowd: bool = False) -> None:
        """Annotate the image that was added last."""
        image = self.images[-1]
        mask = rasterise(polygons, (image["width"], image["height"]))
        points = np.concatenate(polygons).reshape(-1, 2)
        box = [*points.min(0), *np.ptp(points, axis=0)]
        self.objects.append(
            {
                "id": len(self.objects) + 1,
                "image_id": image["id"],
                "category_id": self.categories[category],
                "bbox": [round(float(value), 1) for value in box],
                "area": int(mask.sum()),
                "iscrowd": int(crowd),
                "segmentation": run_lengths(mask) if crowd else polygons,
            }
        )

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            write_whole(folder / "images" / name, content)
        header = {
            "info": {"description": self.description, "version": "1"},
            "licenses": [{"id": i, "name": name} for i, name in enumerate(self.licences, 1)],
            "images": self.images,
        }
        categories = [
            {"id": number, "name": name, "supercategory": "object"}
            for name, number in self.categories.items()
        ]
        instances = {**header, "annotations": self.objects, "categories": categories}
        write_json(folder / "instances.json", instances)
        write_json(folder / "captions.json", {**header, "annotations": self.captions})
