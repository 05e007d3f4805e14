"""Images (one, a list or a padded batch) and two-dimensional masks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from collatelab.learn.drawing import canvas
from collatelab.learn.drawing.boxes import (
    MAX_LABELLED,
    MAX_OBJECTS,
    Thing,
    draw_objects,
    take_objects,
)
from collatelab.learn.drawing.fields import (
    Fields,
    as_tensor,
    find_mask,
    is_unnamed,
    samples_of,
    take_details,
    titles,
    vector,
)
from collatelab.learn.drawing.tree import heading
from collatelab.learn.drawing.view import Options, View, counted, cut_note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_KEYS = ("image", "images", "img", "pixel_values", "pixels")
CHANNELS = (1, 3, 4)
# With nothing else to go by, anything smaller is better read as numbers.
MIN_SIDE = 16
MIN_GREY_SIDE = 64
MAX_MASK_AS_GRID = 12


def image_views(fields: Fields, options: Options) -> list[View]:
    for name, value in fields.items():
        if _is_one_image(name, value, fields):
            batch = {key: [part] for key, part in fields.items()}
            view = _view(name, heading(name, value), batch, options)
            for key in fields.keys() - batch.keys():
                del fields[key]
            return [view]
        samples = samples_of(value, options.limit)
        if samples and all(_channels_first(sample) is not None for sample in samples):
            return [_view(name, heading(name, value), fields, options)]
    return []


def _channels_first(image: torch.Tensor) -> torch.Tensor | None:
    if image.ndim != 3 or not image.numel() or image.dtype == torch.bool:
        return None
    if len(image) in CHANNELS:
        return image
    return image.permute(2, 0, 1) if image.shape[2] in CHANNELS else None


def _is_one_image(name: str, value: Any, fields: Fields) -> bool:
    tensor = as_tensor(value)
    if tensor is None or isinstance(value, Image.Image):
        return tensor is not None and tensor.numel() > 0
    if tensor.ndim == 2:
        is_pixels = tensor.dtype not in (torch.int64, torch.int32, torch.bool)
        return is_pixels and len(fields) == 1 and min(tensor.shape) >= MIN_GREY_SIDE
    image = _channels_first(tensor)
    if image is None:
        return False
    if name in IMAGE_KEYS or (is_unnamed(name) and "boxes" in fields):
        return True
    # Three padded sequences of vectors have an image's shape, but come with lengths or a mask.
    batched = any(vector(other, len(tensor)) is not None for other in fields.values())
    return not (batched or find_mask(fields, tensor.shape[:2])) and min(image.shape[1:]) >= MIN_SIDE


def _view(name: str, title: str, fields: Fields, options: Options) -> View:
    value = fields.pop(name)
    samples = [s[None] if s.ndim == 2 else s for s in samples_of(value, options.limit)]
    images = [image for sample in samples if (image := _channels_first(sample)) is not None]
    size, shown = len(value), len(images)
    notes = cut_note(shown, size, "image")
    masks = [np.ones(image.shape[1:], bool) for image in images]
    if (found := find_mask(fields, (size, *images[0].shape[1:]))) and len(
        {image.shape for image in images}
    ) == 1:
        del fields[found[0]]
        masks = list(found[1][:shown].numpy())
        notes.insert(0, f"Hatched: padding, {(~found[1]).float().mean():.0%} of the pixels.")
    objects = take_objects(fields, size, shown, options.names)
    captions = titles(take_details(fields, size, shown, options), shown)

    arrays = [image.permute(1, 2, 0).float().numpy() for image in images]
    low, high = canvas.value_range([array[mask] for array, mask in zip(arrays, masks)])
    if all(image.dtype == torch.uint8 for image in images):
        low, high = 0, 255
    elif low >= -1e-3 and high <= 1 + 1e-3:
        low, high = 0, 1
    else:
        notes.append(f"Values run from {low:.4g} to {high:.4g}, and are rescaled to be shown.")
    summaries = [str(list(sample.shape)) for sample in samples]
    if objects is not None:
        summaries = [f"{s}, {counted(len(o), 'box')}" for s, o in zip(summaries, objects)]
        notes += _object_notes(objects)
    things = objects or [[] for _ in images]
    labels = sorted({thing.label for row in things for thing in row})

    def draw(figure: Figure) -> None:
        side = {1: 4.6, 2: 4.2, 3: 3.3}.get(shown, 2.7)
        tallest = max(array.shape[0] / array.shape[1] for array in arrays)
        height = side * min(max(tallest, 0.4), 1.1) + 0.3 + 0.3 * any(captions)
        for index, axes in enumerate(canvas.panels(figure, shown, 4, (side, height))):
            array = arrays[index]
            pixels = np.nan_to_num((array - low) / (high - low)).clip(0, 1)
            pixels = pixels.repeat(3, axis=2) if array.shape[2] == 1 else pixels[..., :3]
            axes.imshow(pixels, extent=canvas.edges_of(pixels))
            canvas.hatch_padding(axes, masks[index])
            if array.shape[2] == 1:
                canvas.write_numbers(axes, array[..., 0])
            draw_objects(axes, things[index], labels)
            canvas.whole_ticks(axes)
            canvas.set_title(axes, captions[index], summaries[index], width=int(side * 13))

    lines = [
        f"Image {index}: " + "; ".join(filter(None, [summary, _named(row), caption]))
        for index, (summary, row, caption) in enumerate(zip(summaries, things, captions))
    ]
    return canvas.picture(title, notes, "\n".join(lines), draw)


def _named(things: list[Thing]) -> str:
    return ", ".join(dict.fromkeys(thing.label for thing in things[:MAX_OBJECTS]))


def _object_notes(objects: list[list[Thing]]) -> list[str]:
    notes = ["Boxes are read as (x1, y1, x2, y2)."]
    most = max(map(len, objects))
    if any(thing.crowd for things in objects for thing in things):
        notes.append("A dashed box is a crowd.")
    if most > MAX_LABELLED:
        notes.append("In a busy image each label is written once.")
    return notes + cut_note(MAX_OBJECTS, most, "box")


def mask_views(fields: Fields, options: Options) -> list[View]:
    """Block masks and pixel masks that are too large, or too many, for a grid."""
    views = []
    for name, value in list(fields.items()):
        mask = as_tensor(value)
        if mask is None or mask.dtype != torch.bool or not mask.numel():
            continue
        is_block = mask.ndim == 2 and len(mask) == mask.shape[1] > MAX_MASK_AS_GRID
        is_stack = mask.ndim == 3 or (mask.ndim == 4 and mask.shape[1] == 1)
        rivals = [t for key, v in fields.items() if key != name and (t := as_tensor(v)) is not None]
        if (is_block or is_stack) and not any(t.shape[: mask.ndim] == mask.shape for t in rivals):
            stack = mask.reshape(-1, *mask.shape[-2:])
            views.append(_mask_view(heading(name, fields.pop(name)), stack, options))
    return views


def _mask_view(title: str, stack: torch.Tensor, options: Options) -> View:
    masks = stack[: options.limit].numpy()
    summaries = [f"{mask.sum():,} of {mask.size:,} True" for mask in masks]

    def draw(figure: Figure) -> None:
        side = 3.8 if len(masks) == 1 else 2.5
        for index, axes in enumerate(canvas.panels(figure, len(masks), 4, (side, side))):
            mask = masks[index]
            extent = canvas.edges_of(mask)
            axes.imshow(
                mask, cmap="Blues", vmin=0, vmax=1.2, extent=extent, interpolation="nearest"
            )
            canvas.write_numbers(axes, mask)
            canvas.whole_ticks(axes)
            axes.set(title=summaries[index], xlabel="column", ylabel="row")

    notes = ["Dark is True.", *cut_note(len(masks), len(stack), "mask")]
    alt = "\n".join(f"Mask {index}: {summary}" for index, summary in enumerate(summaries))
    return canvas.picture(title, notes, alt, draw)
