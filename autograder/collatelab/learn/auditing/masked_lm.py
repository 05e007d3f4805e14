"""Collates that hide tokens at random, for masked language modelling."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.samples import Batch
from collatelab.learn.auditing.trace import SEEDS, Trace
from collatelab.learn.auditing.trees import Path, name_of, spell


def masked_tokens(trace: Trace) -> Iterator[Finding]:
    """A label is the token that was there, and padding is left alone."""
    fields = [
        f for f in trace.sample_paths if all(v.ndim == 1 for v in trace.values_of(f).values())
    ]
    for inputs, labels in itertools.permutations(sorted(trace.varying, key=str)[:4], 2):
        if "mask" in name_of(labels) or "label" in name_of(inputs):
            continue
        for field, batch, seed in itertools.product(fields, trace.batches[-2:], range(SEEDS)):
            output = trace.output_of([trace.caller.samples.values[p] for p in batch], seed)
            laid_out = _laid_out(trace, field, batch, output.get(inputs), output.get(labels))
            if laid_out is None:
                continue
            words = _masking_fault(output[inputs], output[labels], *laid_out, name_of(labels))
            if words is not None:
                trace.verified |= {inputs, labels}
            if words:
                name = spell("batch", labels)
                message = words.format(inputs=spell("batch", inputs), labels=name)
                yield trace.caller.finding("wrong-labels", message, batch, name)
                return


def _laid_out(
    trace: Trace, field: Path, batch: Batch, inputs: Any, labels: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The tokens as they were, where they are real, and where they are special."""
    if not all(
        isinstance(a, np.ndarray) and a.ndim == 2 and a.dtype.kind == "i" for a in (inputs, labels)
    ):
        return None
    texts = [trace.fields[p].get(field) for p in batch]
    if inputs.shape != labels.shape or len(inputs) != len(batch) or "mask" in name_of(field):
        return None
    if any(
        t is None or t.dtype.kind not in "iu" or not 0 < len(t) <= inputs.shape[1] for t in texts
    ):
        return None
    values = trace.values_of(field).values()
    has_start_token = len(values) >= 8 and len({value[0] for value in values}) == 1
    best = None
    for is_left_padded in (False, True):
        tokens = np.zeros_like(inputs)
        real, special = np.zeros((2, *inputs.shape), bool)
        for row, position in enumerate(batch):
            text = trace.fields[position][field]
            span = slice(-len(text), None) if is_left_padded else slice(len(text))
            given = {
                name_of(f): a for f, a in trace.fields[position].items() if a.shape == text.shape
            }
            tokens[row, span], real[row, span] = text, given.get("attention_mask", True)
            special[row, span] = given.get("special_tokens_mask", False)
            special[row, span][0] |= has_start_token
        likeness = (inputs == tokens)[real].mean() if len(np.unique(tokens[real])) > 3 else 0
        if likeness > (0.6 if best is None else best[0]):
            best = likeness, (tokens, real, special)
    return best and best[1]


def _masking_fault(
    inputs: np.ndarray,
    labels: np.ndarray,
    tokens: np.ndarray,
    real: np.ndarray,
    special: np.ndarray,
    key: str,
) -> str | None:
    """None if this is not masking at all, and empty if it is done rightly."""
    changed = real & (inputs != tokens)
    if np.array_equal(inputs, labels):
        is_known = key.startswith("label") and changed.any() and (inputs == tokens)[real].mean() < 1
        return (
            "{labels} is {inputs} after masking, so the hidden tokens are lost."
            if is_known
            else None
        )
    values, counts = np.unique(labels, return_counts=True)
    ignored = values[0] if values[0] < 0 else values[counts.argmax()]
    asked = labels != ignored
    # Labels that are neither the old tokens nor the new ones belong to another task.
    if not ((labels == tokens) | (labels == inputs))[asked & real].all():
        return None
    if ignored >= 0 and (labels == ignored).mean() < 0.6:
        return None
    if (asked & changed & (labels != tokens)).any():
        return (
            "{labels} holds the masked token, and not the one that was hidden. Copy the ids first."
        )
    if (asked & ~real).any() or len(np.unique(inputs[~real])) > 1:
        return "Padding is chosen for masking, in {inputs} or in {labels}."
    if (special & (asked | changed)).any() and not asked[real].all():
        return "A special token, such as the one that starts every sample, is masked in {inputs}."
    if (changed & ~asked & (tokens != ignored)).any():
        return "{inputs} is changed in places that {labels} ignores."
    return ""
