"""From a batch to its views."""

from typing import Any

import torch

from collatelab.core.errors import UserError
from collatelab.learn.drawing.canvas import figure_view
from collatelab.learn.drawing.fields import (
    Fields,
    as_mapping,
    as_row,
    as_tensor,
    is_integer,
    to_fields,
)
from collatelab.learn.drawing.graphs import graph_views
from collatelab.learn.drawing.images import image_views, mask_views
from collatelab.learn.drawing.sequences import sequence_views
from collatelab.learn.drawing.signals import audio_views, volume_views
from collatelab.learn.drawing.tree import describe, tree_view
from collatelab.learn.drawing.view import Options, View, publish

MAX_LIMIT = 64
MAX_NESTING = 2

# Each removes the fields that it draws. The most particular come first.
_RECOGNISERS = (graph_views, audio_views, volume_views, image_views, mask_views, sequence_views)


def show(
    batch: Any,
    mask: Any = None,
    *,
    lengths: Any = None,
    vocabulary: Any = None,
    names: Any = None,
    time_first: bool | None = None,
    limit: int = 8,
    alt: str = "",
) -> None:
    """Draw a batch, a list of samples or one sample. A terminal gets text in place of pictures.

    It knows sequences (padded, ragged or in pairs), masks, volumes, audio, graphs, images and
    detection targets with (x1, y1, x2, y2) boxes. Anything else is listed field by field.

    Padding is hatched when a mask comes with the batch, or lengths that are named as such. It is
    never guessed. Padded boxes are left out: those that a mask rules out or, without one, those
    with a negative label.

    mask, lengths  for a tensor that comes alone. For `(src, trg)`, give a pair of either.
    vocabulary     a list or dict of id -> word, to show tokens as words. For `(src, trg)`,
                   give a pair of them; for a dict, one for all fields or {field: vocabulary}.
    names          a list or dict of label -> name. For graphs, the names of the one-hot
                   columns that `x` starts with.
    time_first     True if sequences are [L, B]. `(src [S, B], trg [T, B])` is seen to be so
                   without it, unless S equals T.
    limit          how many samples to draw, up to 64
    alt            for a matplotlib figure, which is shown as it is: what it shows, in words
    """
    if hasattr(batch, "savefig"):
        return publish(figure_view(batch, alt))
    if not isinstance(limit, int) or not 1 <= limit <= MAX_LIMIT:
        raise UserError(f"show draws from 1 to {MAX_LIMIT} samples, so limit cannot be {limit!r}.")
    for argument, lookup in [("vocabulary", vocabulary), ("names", names)]:
        if lookup is not None and (isinstance(lookup, str) or not hasattr(lookup, "__getitem__")):
            raise UserError(f"show needs a list or a dict as {argument}, not {describe(lookup)}.")
    for given in (mask, lengths):
        if given is not None:
            batch = _with_padding(batch, given, time_first)
            break
    for view in views_of(batch, Options(vocabulary, names, time_first, limit)):
        publish(view)


def views_of(batch: Any, options: Options) -> list[View]:
    fields = to_fields(batch)
    views = _take_views(fields, options, MAX_NESTING)
    if not views:
        return [tree_view({"": batch})]
    return [*views, tree_view(fields)] if fields else views


def _take_views(fields: Fields, options: Options, nesting: int) -> list[View]:
    views = [view for recognise in _RECOGNISERS for view in recognise(fields, options)]
    for name, value in list(fields.items()) if nesting else []:
        if name and (isinstance(value, tuple) or as_mapping(value) is not None):
            inner = to_fields(value)
            if found := _take_views(inner, options, nesting - 1):
                views += [View(f"Inside {name}:"), *found]
                del fields[name]
                fields |= {f"{name}.{key}": part for key, part in inner.items()}
    return views


def _with_padding(batch: Any, given: Any, time_first: bool | None) -> Fields:
    """The batch as a dict that includes the mask or lengths that were given beside it."""
    if as_tensor(batch) is not None:
        kind, tensor = _checked(batch, given, bool(time_first))
        return {"": batch, kind: tensor}
    is_pair = all(isinstance(v, list | tuple) and len(v) == 2 for v in (batch, given))
    if not is_pair or any(as_tensor(part) is None for part in batch):
        raise UserError(
            "show takes a mask or lengths beside one tensor, or a pair of them beside "
            f"(src, trg). This batch is a {describe(batch)}."
        )
    fields: Fields = {}
    for name, part, its_own in zip(("src", "trg"), batch, given):
        kind, tensor = _checked(part, its_own, time_first)
        fields |= {name: part, f"{name}_{kind}": tensor}
    return fields


def _checked(padded: Any, given: Any, time_first: bool | None) -> tuple[str, torch.Tensor]:
    """Whether `given` is a mask or lengths. One that does not fit must not be silently unused."""
    tensor, shape = as_row(given), tuple(getattr(padded, "shape", ()))
    layouts = {False: [shape], True: [shape[1::-1]], None: [shape, shape[1::-1]]}[time_first]
    for layout in layouts if tensor is not None and len(shape) > 1 else []:
        assert tensor is not None
        masks = (shape, shape[:2], layout[:2], (shape[0], shape[-1]), (shape[0], *shape[2:]))
        if tensor.ndim > 1 and tensor.shape in masks:
            return "mask", tensor
        longest = max(layout[1], layout[-1])
        fits = tensor.shape == layout[:1] and is_integer(tensor)
        if fits and all(0 <= length <= longest for length in tensor.tolist()):
            return "lengths", tensor
    raise UserError(
        f"This {describe(given)} is neither a mask nor the lengths of a batch of "
        f"{describe(padded)}. Lengths are one integer for each sample, none beyond the padded "
        "size. If time is the first dimension, pass time_first=True."
    )
