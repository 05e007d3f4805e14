"""The objects of a detection target: boxes, labels, crowds and masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from collatelab.learn.drawing.canvas import COLOURS, shade
from collatelab.learn.drawing.fields import Fields, find_mask, samples_of
from collatelab.learn.drawing.view import cell_text, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_OBJECTS = 100
MAX_LABELLED = 12
_PER_OBJECT = ("labels", "iscrowd", "masks")


@dataclass(frozen=True)
class Thing:
    box: list[float]
    label: str
    crowd: bool
    mask: np.ndarray | None


def take_objects(fields: Fields, size: int, shown: int, names: Any) -> list[list[Thing]] | None:
    """Remove the fields about objects, and return each image's; None if there are no boxes."""
    boxes = samples_of(fields.get("boxes"), shown)
    if len(boxes) != shown or any(b.numel() and b.shape[1:] != (4,) for b in boxes):
        return None
    real = find_mask(fields, (size, len(boxes[0]))) if boxes[0].ndim else None
    if real and any(len(b) != len(boxes[0]) for b in boxes):
        real = None
    columns = {}
    for key in _PER_OBJECT:
        rows = samples_of(fields.get(key), shown)
        axes = 3 if key == "masks" else 1
        if [(r.ndim, r.shape[:1]) for r in rows] == [(axes, b.shape[:1]) for b in boxes]:
            columns[key] = rows
    for key in ("boxes", *columns, *(real[:1] if real else ())):
        del fields[key]

    def thing(image: int, index: int) -> Thing:
        label, crowd, mask = (
            columns[k][image][index] if k in columns else None for k in _PER_OBJECT
        )
        text = "" if label is None else name_of(names, label.item()) or cell_text(label)
        pixels = None if mask is None else (mask.float() > 0.5).numpy()
        return Thing(boxes[image][index].tolist(), text, bool(crowd), pixels)

    def is_real(image: int, index: int) -> bool:
        if real:
            return bool(real[1][image, index])
        # No class has a negative number, so such a label marks padding.
        return not ("labels" in columns and columns["labels"][image][index] < 0)

    return [
        [thing(image, i) for i in range(rows.numel() // 4) if is_real(image, i)]
        for image, rows in enumerate(boxes)
    ]


def draw_objects(axes: Axes, things: list[Thing], labels: list[str]) -> None:
    """`labels` are those of the whole batch, so that each keeps its colour."""
    from matplotlib.patches import Rectangle

    left_edge, right_edge = axes.get_xlim()
    bottom_edge, top_edge = axes.get_ylim()
    named = set()
    for thing in things[:MAX_OBJECTS]:
        colour = COLOURS[labels.index(thing.label) % len(COLOURS)]
        if thing.mask is not None and thing.mask.size:
            shade(axes, thing.mask, colour)
        if not np.isfinite(thing.box).all():
            continue
        x1, y1, x2, y2 = thing.box
        style = "--" if thing.crowd else "-"
        axes.add_artist(
            Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=colour, lw=1.6, ls=style)
        )
        left_edge, right_edge = min(left_edge, x1, x2), max(right_edge, x1, x2)
        top_edge, bottom_edge = min(top_edge, y1, y2), max(bottom_edge, y1, y2)
        text = f"{thing.label} (crowd)".strip() if thing.crowd else thing.label
        if text and (len(things) <= MAX_LABELLED or text not in named):
            named.add(text)
            plate = {"facecolor": colour, "edgecolor": "none", "pad": 1}
            # Above the box where there is room, so that it hides no small object.
            side = "bottom" if y1 > 0.07 * bottom_edge else "top"
            axes.text(x1, y1, text, size=7.5, va=side, bbox=plate)
    # A box that has left its image is just what the learner needs to see.
    axes.set(xlim=(left_edge, right_edge), ylim=(bottom_edge, top_edge))
