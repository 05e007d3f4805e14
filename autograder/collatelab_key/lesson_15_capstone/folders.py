"""Small damaged folders, and probes that run the very code which the learner is shown."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, attempt, call, source
from collatelab_key.lesson_15_capstone.stand_in import scenes_stood_in_for

BROKEN = ("missing", "empty", "html", "truncated")


class Spec(dict[str, Any]):
    """`tiny_folder`'s arguments. The judge varies the numbers in a plain dict, and not in this."""


def on(spec: dict[str, Any], **variables: Any) -> Call:
    return call(Spec(spec), **variables)


def tiny_folder(
    files: dict[int, tuple[int, int, str]],
    boxes: Sequence[tuple[int, int, list[float], int]] = (),
    captions: Sequence[tuple[int, str]] = (),
    categories: Sequence[int] = (1,),
) -> Path:
    """The lesson's function of this name, which pasted calls use. A test keeps the two alike."""
    folder = Path(tempfile.mkdtemp())
    (folder / "images").mkdir()
    images = []
    for image_id, (width, height, kind) in files.items():
        path = folder / "images" / f"scene {image_id}.{'jpg' if kind == 'CMYK' else 'png'}"
        images.append({"id": image_id, "file_name": path.name, "width": width, "height": height})
        pixels = (7 * np.arange(height * width * 3) + image_id).astype(np.uint8)
        image = Image.fromarray(pixels.reshape(height, width, 3))
        image.convert(kind if kind in Image.MODES else "RGB").save(path)
        if kind == "missing":
            path.unlink()
        elif kind not in Image.MODES:
            damaged = {"empty": b"", "html": b"<html>", "truncated": path.read_bytes()[:44]}
            path.write_bytes(damaged[kind])
    keys = ("image_id", "category_id", "bbox", "iscrowd")
    instances = {
        "annotations": [{"id": n, **dict(zip(keys, box))} for n, box in enumerate(boxes, 1)],
        "categories": [{"id": category, "name": str(category)} for category in categories],
    }
    notes = [{"id": n, "image_id": i, "caption": text} for n, (i, text) in enumerate(captions, 1)]
    for name, content in (("instances", instances), ("captions", {"annotations": notes})):
        text = json.dumps({"images": images, **content}, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text, encoding="utf-8")
    return folder


@contextlib.contextmanager
def written(spec: dict[str, Any]) -> Iterator[Path]:
    """A folder made from `tiny_folder`'s arguments, or the real one if there are none."""
    if not spec:
        yield data.capstone_folder()
        return
    folder = tiny_folder(**spec)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def in_a_folder(name: str, code: str, *reads: str) -> dict[str, Any]:
    """The `probe` and `paste` of a group whose cases are `on(spec, **variables)`.

    `code` runs with the answer as `name`. Each of `reads` is an expression, and is one field.
    """

    def probe(answer: Callable[..., Any], spec: dict[str, Any], **given: Any) -> dict[str, Any]:
        with written(spec) as folder, scenes_stood_in_for(answer):
            variables = {name: answer, "folder": folder, "Image": Image, "torch": torch, **given}
            exec(code, variables)
            return {read: attempt(eval, read, variables) for read in reads}

    def paste(spec: dict[str, Any], **given: Any) -> str:
        arguments = ", ".join(f"{key}={source(value)}" for key, value in spec.items())
        lines = [
            f"folder = tiny_folder({arguments})" if spec else "folder = data.capstone_folder()"
        ]
        lines += [f"{variable} = {source(value)}" for variable, value in given.items()]
        return "\n".join([*lines, code, ", ".join(reads)])

    return {"probe": probe, "paste": paste}


def smaller_folders(case: Call) -> Iterator[Call]:
    """Fewer boxes or captions, and fewer files unless the case reads one by its index."""
    [spec] = case.args
    for key in ("boxes", "captions") if "i" in case.kwargs else ("files", "boxes", "captions"):
        whole = spec.get(key, [])
        items = list(whole.items() if key == "files" else whole)
        half = len(items) // 2
        # Each candidate writes a folder several times over, so there are few.
        fewer = [[], items[:half], items[half:]] if half else [[]] * len(items)
        for kept in fewer:
            if kept or key != "files":
                yield on(spec | {key: type(whole)(kept)}, **case.kwargs)


def folder_feature(exercise: Exercise, words: str, without: Callable[[Spec], Named]) -> None:
    """`without` gives the arguments of `tiny_folder` that change when the feature is taken out."""

    def changed(given: Named) -> list[Named]:
        return [{"spec": Spec(given["spec"] | without(given["spec"]))}]

    exercise.feature(words, lambda given: changed(given)[0]["spec"] != given["spec"], changed)


def file_features(exercise: Exercise) -> None:
    def mended(kinds: Sequence[str], spec: Spec) -> Named:
        files = spec["files"].items()
        return {"files": {i: (w, h, "RGB" if k in kinds else k) for i, (w, h, k) in files}}

    for words, kinds in {
        "a file is truncated": ["truncated"],
        "a file is missing": ["missing"],
        "a file is there and cannot be decoded": BROKEN[1:],
        "a file is missing or broken": BROKEN,
        "an image is not RGB": ["L", "P", "RGBA", "CMYK"],
    }.items():
        folder_feature(exercise, words, partial(mended, kinds))
