"""An encoder's texts end in their closing token, however they were truncated."""

from collections.abc import Iterator

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.trace import Trace
from collatelab.learn.auditing.trees import name_of

_IDS, _MASK = ("input_ids",), ("attention_mask",)
_FEWEST = 6


def closing_token_cut(trace: Trace) -> Iterator[Finding]:
    if _IDS not in trace.axes or _MASK not in trace.axes:
        return
    rows, masks = trace.rows_alone(_IDS), trace.rows_alone(_MASK)
    texts = {
        position: row[masks[position] != 0].tolist()
        for position, row in rows.items()
        if row.ndim == 1 and position in masks and masks[position].shape == row.shape
    }
    longest = max(map(len, texts.values()), default=0)
    whole = [text for text in texts.values() if 2 < len(text) < longest]
    if len(whole) < _FEWEST or len({(text[0], text[-1]) for text in whole}) > 1:
        return
    closing = whole[0][-1]
    cut = [p for p, text in texts.items() if len(text) == longest and text[-1] != closing]
    if len(cut) > 1 and _is_for_an_encoder(trace):
        message = (
            f'Every shorter text in batch["input_ids"] ends in {closing}, but {len(cut)} of those '
            f"with {longest} tokens do not. Truncate first, and then add the closing token."
        )
        yield trace.caller.finding("values-lost", message, (cut[0],), 'batch["input_ids"]')


def _is_for_an_encoder(trace: Trace) -> bool:
    """A model that writes text should not see an end where the text had none."""
    others = [path for path in trace.axes if path not in (_IDS, _MASK)]
    targets = [path for path in others if name_of(path).startswith(("label", "target", "loss"))]
    if any(row.size > 1 for path in targets for row in trace.rows_alone(path).values()):
        return False
    features = (row for path in others for row in trace.rows_alone(path).values())
    return bool(targets) or ("token_type_ids",) in others or any(row.ndim > 1 for row in features)
