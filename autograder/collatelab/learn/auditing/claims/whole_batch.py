"""A batch as a whole: its width against the collate's settings, and where its samples begin."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.claims.claim import Claim, Law, is_named
from collatelab.learn.auditing.settings import MAX_LENGTH, Settings
from collatelab.learn.auditing.trees import Path, leaves, spell

_BOUNDS_FOLLOW_POSITIONS = Law("wrong-offset")
_AS_WIDE_AS_THE_TOKENS = Law("fields-misaligned")
_ROUNDED_UP = Law("setting-ignored")
_CUT_TO_ITS_LIMIT = Law("setting-ignored")
_SLACK = 7  # special tokens, or rounding up


def whole_batch_claims(tree: Any, size: int, settings: Settings) -> Iterator[Claim]:
    """`settings` are the collate's."""
    outputs = leaves(tree)
    yield from _widths(outputs, size, settings)
    yield from _layered_positions(outputs)
    positions = [leaf for path, leaf in outputs.items() if is_named(path, "position_ids$")]
    for path, bounds in outputs.items() if len(positions) == 1 else ():
        if is_named(path, "(^|_)cu_seq") and positions[0].size == positions[0].shape[-1]:
            yield _bounds(path, bounds.ravel(), positions[0].ravel())


def _layered_positions(outputs: dict[Path, Any]) -> Iterator[Claim]:
    """Positions in time, height and width have no row for each sample, so other laws miss them."""
    ids, positions = outputs.get(("input_ids",)), outputs.get(("position_ids",))
    if ids is not None and positions is not None and (ids.ndim, positions.ndim) == (2, 3):
        breach = (
            f'batch["input_ids"] is {ids.shape[1]} wide, but batch["position_ids"] has the shape '
            f"{list(positions.shape)}."
        )
        is_kept = ids.shape[1] in positions.shape[1:]
        yield Claim(_AS_WIDE_AS_THE_TOKENS, ("position_ids",), "" if is_kept else breach)


def _widths(outputs: dict[Path, Any], size: int, settings: Settings) -> Iterator[Claim]:
    texts = {
        path: leaf
        for path, leaf in outputs.items()
        if leaf.ndim == 2 and leaf.dtype.kind == "i" and not is_named(path, "mask|label")
    }
    named = [path for path in texts if is_named(path, "^input_ids$")] or list(texts)
    # One row is a pack, which may have a limit of its own.
    if len(named) != 1 or len(texts[named[0]]) not in (size, 2 * size) or size < 2:
        return
    path, width = named[0], texts[named[0]].shape[1]
    breach = f"but {spell('batch', path)} is {width} wide."
    if step := settings.amount("^pad_to_multiple(_of)?$"):
        # A text may lose one token after padding, as its labels are shifted.
        for spare in (0, 1):
            is_odd = (width + spare) % step[1] != 0
            yield Claim(
                _ROUNDED_UP, path, f"{step[0]} is {step[1]}, {breach}" * is_odd, reading=spare
            )
    # Where the collate has a `padding` strategy, this is a width to pad to, and no limit.
    if "padding" not in settings.values and (most := settings.amount(MAX_LENGTH)):
        is_over = width > most[1] + (step[1] if step else _SLACK)
        yield Claim(_CUT_TO_ITS_LIMIT, path, f"{most[0]} is {most[1]}, {breach}" * is_over)


def _bounds(path: Path, bounds: np.ndarray, positions: np.ndarray) -> Claim:
    """Padding, which comes last and has positions of any sort, is left out."""
    texts = np.split(positions, bounds[1:-1].astype(int))[:-1]
    breach = (
        f"{spell('batch', path)} is {bounds.tolist()}, but the position ids start again at other "
        "places, so attention crosses from one sample into another."
    )
    is_kept = all((np.diff(text) == 1).all() or len(set(text)) == 1 for text in texts)
    return Claim(_BOUNDS_FOLLOW_POSITIONS, path, "" if is_kept else breach)
