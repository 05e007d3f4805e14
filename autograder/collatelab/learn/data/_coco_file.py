"""Read a COCO detection file, or say what the file is instead."""

import json
from pathlib import Path
from typing import Any

from collatelab.core.decoding import decode
from collatelab.core.errors import UserError

Record = dict[str, Any]

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


def read_detection_file(path: Path) -> Record:
    """The file's content, in which "images", "annotations" and "categories" are lists of dicts."""
    content = _read_json(path)
    if reason := _why_not_detection(content):
        raise UserError(f"{path.name} is not a COCO detection file: {reason}.")
    content["categories"] = content.get("categories") or []
    return content


def _read_json(path: Path) -> Any:
    if path.is_dir():
        inside = sorted([*path.glob("*.json"), *path.glob("*/*.json")])
        inside.sort(key=lambda file: "instances" not in file.name)
        such_as = f", such as {inside[0]}" if inside else ""
        raise UserError(f"{path} is a folder. Give the annotation file itself{such_as}.")
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    refusal = f"{path.name} is not a COCO detection file"
    if raw.startswith(_ARCHIVES):
        raise UserError(f"{refusal}: it is an archive. Unpack it, and give the .json file inside.")
    text = decode(raw).text.strip("\ufeff\x1a\0")
    if not text.strip():
        raise UserError(f"{refusal}: it is empty.")
    if text.lstrip()[0] not in "{[":
        raise UserError(
            f"{refusal}: it is not JSON, as it starts with {text.lstrip()[:12]!r} and not with a "
            "brace. Remove any text around the JSON, or export your labels again as COCO JSON."
        )
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path.name} is not valid JSON, at line {error.lineno}, column {error.colno} "
            f"({error.msg}). Was it cut short, or edited by hand?"
        ) from None
    except (RecursionError, ValueError):
        raise UserError(f"{refusal}: its JSON is nested too deep, or has a vast number.") from None


def _why_not_detection(content: Any) -> str:
    if _is_table(content) and content and {"image_id", "score"} <= content[0].keys():
        return "it holds a model's results. Give the file of true labels"
    if not isinstance(content, dict):
        return 'it should be one JSON object, with "images", "annotations" and "categories"'
    if "shapes" in content:
        return "it is LabelMe's own format. Convert the folder to COCO first"
    for part in ("images", "annotations"):
        if not _is_table(content.get(part)):
            return f'it has no "{part}" list of records'
    if not _is_table(content.get("categories") or []):
        return 'its "categories" is not a list of records'
    if not content["images"]:
        return "it lists no images"
    keys = {key for thing in content["annotations"] for key in thing}
    if not content["annotations"] or keys & {"bbox", "segmentation"}:
        return ""
    if "caption" in keys:
        return "it holds captions. The boxes are in the instances file"
    if "segments_info" in keys:
        return "it holds panoptic segments. The boxes are in the instances file"
    return 'none of its annotations has a "bbox" or a "segmentation"'


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
