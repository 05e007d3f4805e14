"""Tidy what labelling tools export as COCO, so that pycocotools reads it rightly."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.learn.data._coco_file import Record, read_detection_file

_EXAMPLES = 2
_LARGEST_ID = 2**53 - 1
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height

# What was done, and the records that it was done to.
Notes = defaultdict[str, list[str]]


@dataclass(frozen=True, repr=False)
class TidyCoco:
    """`content` is a COCO instances file as a dict. `notes` says how it differs from the export."""

    content: Record
    notes: tuple[str, ...]

    def save(self, path: str | Path) -> Path:
        """Write the file in ASCII, which pycocotools reads on every system. Returns the path."""
        write_whole(Path(path), json.dumps(self.content))
        return Path(path)

    def __repr__(self) -> str:
        sizes = [f"{k}: {len(self.content[k])}" for k in ("images", "annotations", "categories")]
        notes = [f"- {note}" for note in self.notes] or ["Nothing needed tidying."]
        return "\n".join([", ".join(sizes), *notes])


def tidy_coco(annotation_file: str | Path, image_dir: str | Path | None = None) -> TidyCoco:
    """Read a COCO detection file as tools export it. Print the result to see what was mended.

    In the result, ids are distinct integers (a renumbered record keeps its "original_id"), and
    each annotation has a "bbox" of positive size, an "area", "iscrowd" and a "segmentation",
    which is its box if it had none. With `image_dir`, each "file_name" names an image of the
    stated size in that folder. What cannot be mended is left out, with a note.

    Your files are not changed. A file that is not for detection raises a UserError.
    """
    path, notes = Path(annotation_file).expanduser(), Notes(list)
    content = read_detection_file(path)
    images = _by_id(content["images"], "image", path, notes)
    listed = content["categories"]
    used = dict.fromkeys(_key(thing.get("category_id")) for thing in content["annotations"])
    known = {None, *(_key(category.get("id")) for category in listed)}
    for key in (key for key in used if key not in known):
        notes["Added categories that are used but not listed"].append(str(key))
        listed.append({"id": key})
    for category in listed:
        category["name"] = str(category.get("name", category.get("id")))
    categories = _by_id(listed, "category", path, notes)

    for image in images.values():
        image["file_name"] = _file_name(image, path)
        image |= {side: int(n) for side in ("width", "height") if (n := _number(image.get(side)))}
    found = images if image_dir is None else _on_disk(images, Path(image_dir).expanduser(), notes)

    things: list[Record] = []
    for position, thing in enumerate(content["annotations"], 1):
        name = f"id {thing['id']}" if "id" in thing else f"number {position}"
        owner, kind = _key(thing.get("image_id")), _key(thing.get("category_id"))
        if owner not in images:
            notes["Left out objects whose image is not listed"].append(name)
        elif kind is None:
            notes["Left out objects with no category"].append(name)
        elif owner in found and _mend(thing, found[owner], name, notes):
            things.append(thing)
            thing |= {"image_id": found[owner]["id"], "category_id": categories[kind]["id"]}
    _number_from_one(things, "annotation", notes)
    _warn(things, listed, notes)
    content |= {"images": list(found.values()), "annotations": things}
    content.setdefault("info", {})  # pycocotools' loadRes may ask for it
    return TidyCoco(content, tuple(_sentence(*note) for note in notes.items()))


def _sentence(what: str, names: list[str]) -> str:
    more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
    return f"{what}: {', '.join(names[:_EXAMPLES])}{more}."


def _number(value: Any) -> float | None:
    """A finite number, even one that was written as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _numbers(values: Any) -> list[float] | None:
    if not isinstance(values, list):
        return None
    numbers = [number for value in values if (number := _number(value)) is not None]
    return numbers if len(numbers) == len(values) else None


def _key(value: Any) -> int | str | None:
    """One spelling for an id, so that 7, 7.0 and "7" are the same."""
    if isinstance(value, str) and len(value) < 17 and value.isdecimal():
        return int(value) if str(int(value)) == value else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if value is None or type(value) is int else str(value)


def _by_id(records: list[Record], kind: str, path: Path, notes: Notes) -> dict[Any, Record]:
    """The records under the ids by which annotations know them."""
    index: dict[Any, Record] = {}
    for position, record in enumerate(records, 1):
        key = _key(record.get("id"))
        if key is None:
            raise UserError(f'In {path.name}, {kind} number {position} has no "id".')
        if key in index:
            raise UserError(
                f"In {path.name}, more than one {kind} has the id {key!r}, so there is no telling "
                "which an annotation means. If exports were joined, give each its own ids."
            )
        index[key] = record
    _number_from_one(records, kind, notes)
    return index


def _number_from_one(records: list[Record], kind: str, notes: Notes) -> None:
    keys = [_key(record.get("id")) for record in records]
    are_integers = all(isinstance(key, int) and 0 <= key <= _LARGEST_ID for key in keys)
    is_sound = are_integers and len(set(keys)) == len(keys)
    for number, (record, key) in enumerate(zip(records, keys), 1):
        record["id"] = key if is_sound else number
        if not is_sound:
            record["original_id"] = key
            what = f"Numbered each {kind} from 1, for want of distinct integer ids"
            notes[what].append(f"number {number}" if key is None else f"{key} is now {number}")


def _file_name(image: Record, path: Path) -> str:
    name = image.get("file_name") or image.get("coco_url")  # LVIS gives only the address
    if not isinstance(name, str):
        known_as = image.get("original_id", image["id"])
        raise UserError(f'In {path.name}, image {known_as!r} has no "file_name".')
    return name.replace("\\", "/")


def _on_disk(images: dict[Any, Record], folder: Path, notes: Notes) -> dict[Any, Record]:
    """The images that are in the folder, with their true names and sizes."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the folder that holds the images.")
    found, claimed = {}, dict[str, str]()
    for key, image in images.items():
        given = image["file_name"]
        if (name := _locate(given, folder)) is None:
            notes["Left out images that are not in the folder"].append(given)
        elif claimed.setdefault(name, given) != given:
            raise UserError(
                f"Both {claimed[name]} and {given} would be read from {folder / name}. Give the "
                "folder that holds their sub-folders."
            )
        elif problem := _measure(image, folder / name, notes):
            notes[f"Left out images {problem}"].append(given)
        else:
            if name != given:
                notes["Made file names relative to the image folder"].append(given)
            found[key] = image
            image["file_name"] = name
    if not found:
        reasons = [_sentence(*note) for note in notes.items() if note[0].startswith("Left out")]
        raise UserError(f"None of the listed images can be read from {folder}. {' '.join(reasons)}")
    return found


def _locate(name: str, folder: Path) -> str | None:
    """The longest end of a path, perhaps another computer's, that is a file inside the folder."""
    parts = [part for part in name.split("/") if part not in ("", ".", "..") and part[-1] != ":"]
    for start in range(len(parts)):
        try:
            if folder.joinpath(*parts[start:]).is_file():
                return "/".join(parts[start:])
        except OSError:  # too long to be a name here
            continue
    return None


def _measure(image: Record, file: Path, notes: Notes) -> str:
    """Fill in a missing size from the file's header, or say why the image will not do."""
    stated = image.get("width"), image.get("height")
    try:
        with Image.open(file) as picture:
            size = picture.size
            is_swapped = stated != size and stated == size[::-1]
            if is_swapped and picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                return "stored on their side (save them upright, with PIL's exif_transpose)"
    except (OSError, Image.DecompressionBombError):
        return "that cannot be opened"
    if not all(stated):
        notes["Read missing sizes from the image files"].append(file.name)
        image["width"], image["height"] = size
    elif stated != size:
        return "whose size is not the one that was labelled"
    return ""


def _mend(thing: Record, image: Record, name: str, notes: Notes) -> bool:
    """Complete one annotation. False if it has no box that a detector would take."""
    outline, box = _outline(thing.get("segmentation"), image), _numbers(thing.get("bbox"))
    if not thing.get("bbox") and outline:
        notes["Took missing boxes from their outlines"].append(name)
        box = _box_around(outline)
    if box is None or len(box) != 4:
        notes["Left out objects whose bbox is not four numbers"].append(name)
        return False
    x, y, w, h = thing["bbox"] = box
    is_vast, single = max(map(abs, box)) > 1e7, np.float32  # a detector sees float32
    if is_vast or single(x + w) <= single(x) or single(y + h) <= single(y):
        notes["Left out objects whose box has no positive, believable size"].append(name)
        return False
    width, height = (_number(image.get(side)) or math.inf for side in ("width", "height"))
    if min(x, y) < -1 or x + w > width + 1 or y + h > height + 1:
        notes["Kept boxes that pass the image's edge (is bbox x, y, width, height?)"].append(name)

    if not outline:
        notes["Used the box as the mask, where there was no usable outline"].append(name)
    thing["segmentation"] = outline or [[x, y, x + w, y, x + w, y + h, x, y + h]]
    if thing.get("iscrowd") is None:
        notes["Took a missing iscrowd to be 0"].append(name)
    thing["iscrowd"] = int(str(thing.get("iscrowd")).lower() in ("1", "1.0", "true"))
    area = _number(thing.get("area"))
    if area is None or not 0 < area <= 2 * (w + 1) * (h + 1):
        notes["Used the box's area, where the area was missing or impossible"].append(name)
        area = w * h
    thing["area"] = area
    return True


def _outline(segmentation: Any, image: Record) -> Any:
    """Polygons or a run-length encoding that pycocotools can draw on this image, or None."""
    if isinstance(segmentation, dict):
        size, counts = _numbers(segmentation.get("size")), segmentation.get("counts")
        if not size or len(size) != 2:
            return None
        if size != [image.get("height") or size[0], image.get("width") or size[1]]:
            return None
        if runs := _numbers(counts):
            counts = [int(run) for run in runs]
            if min(counts) < 0 or sum(counts) != size[0] * size[1]:
                return None
        elif not (counts and isinstance(counts, str)):
            return None
        return {"size": [int(side) for side in size], "counts": counts}
    if not isinstance(segmentation, list):
        return None
    polygons = map(_numbers, [segmentation] if _numbers(segmentation) else segmentation)
    # pycocotools takes two points for a box, and walks along every pixel of an edge.
    return [p for p in polygons if p and len(p) >= 6 and len(p) % 2 == 0 and max(map(abs, p)) < 1e6]


def _box_around(outline: Any) -> list[float]:
    if isinstance(outline, dict):
        from pycocotools import mask

        is_packed = isinstance(outline["counts"], str)
        packed = outline if is_packed else mask.frPyObjects(outline, *outline["size"])
        return list(mask.toBbox(packed).tolist())
    points = np.concatenate(outline).reshape(-1, 2)
    return [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()]


def _warn(things: list[Record], categories: list[Record], notes: Notes) -> None:
    """What is allowed, and left as it is, but would spoil training unseen."""
    used = {thing["category_id"] for thing in things}
    for category in (category for category in categories if category["id"] in used):
        if category["id"] == 0:
            what = "Kept category 0, though detectors need labels that start at 1"
            notes[what].append(category["name"])
        if category["name"].strip("_").lower() == "background":
            notes["Kept objects of a category that may mean no object"].append(category["name"])
    if things and all(max(thing["bbox"]) <= 1 for thing in things):
        what = "Kept boxes that all look like fractions of the image, where COCO counts pixels"
        notes[what].append(str(things[0]["bbox"]))
