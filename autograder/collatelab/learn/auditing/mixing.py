"""Collates that blend samples: a row's label must be mixed as its input really was."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.copying import with_values
from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.samples import Batch
from collatelab.learn.auditing.trace import Trace
from collatelab.learn.auditing.trees import Path, differences, name_of, spell

_SEEDS = 12
_SLACK = 0.02
_LEAST_UNSMOOTHED = 0.7
# For one seed: the share of each sample (columns) in each row of the input, and the whole batch.
Mix = tuple[np.ndarray, dict[Path, Any]]


def mixed_labels(trace: Trace) -> Iterator[Finding]:
    batch = trace.batches[-1][:4] if trace.batches else ()
    if len(batch) < 2 or not (trace.varying or any(not c for c in trace.carriers.values())):
        return
    samples = [trace.fields[position] for position in batch]
    alike = [
        f
        for f in samples[0]
        if len({np.shape(s.get(f, ())) for s in samples}) == 1 and all(f in s for s in samples)
    ]
    numeric = [field for field in alike if samples[0][field].dtype.kind in "iuf"]
    if len(numeric) < 2:
        return
    image = max(numeric, key=lambda field: samples[0][field].size)
    if samples[0][image].size < 2 or (
        samples[0][image].dtype.kind != "f" and samples[0][image].itemsize > 1
    ):
        return
    try:
        path, mixes = _measured(trace, image, batch)
    except Exception:  # The user's own class, which cannot be edited.
        return
    if path is None:
        return
    for field in (each for each in numeric if each != image):
        labels = np.stack([sample[field] for sample in samples])
        readings = list(_readings(labels, mixes, path))
        if not readings:
            continue
        gap, outputs, shares, row = min(readings, key=lambda reading: reading[0])
        trace.verified |= {path, *outputs}
        if gap > _SLACK:
            name, shown = spell("batch", outputs[0]), ", ".join(f"{s:.0%}" for s in shares)
            message = (
                f"Row {row} of {spell('batch', path)} is made of these samples in the shares "
                f"{shown}, but its label in {name} is mixed in other shares, off by {gap:.2f}."
            )
            yield trace.caller.finding("wrong-mix", message, batch, name)
            return


def _measured(trace: Trace, field: Path, batch: Batch) -> tuple[Path | None, list[Mix]]:
    """Light up one sample at a time, and see how much of each row it lights."""
    values, model = [trace.caller.samples.values[p] for p in batch], trace.fields[batch[0]][field]
    level = 1 if model.dtype.kind == "f" else 120
    dark, lit = (
        [with_values(v, {field: np.full_like(model, n)}) for v in values] for n in (0, level)
    )
    mixes, path = [], None
    for seed in range(_SEEDS if trace.varying else 1):
        none, every = trace.output_of(dark, seed), trace.output_of(lit, seed)
        changed = [each[0] for each in differences(none, every)]
        if len(changed) != 1 or path not in (None, changed[0]):
            return None, []
        path = changed[0]
        if np.shape(none[path])[:1] != (len(batch),) or differences(
            none, trace.output_of(dark, seed)
        ):
            return None, []
        base = none[path].astype(float).reshape(len(batch), -1)
        total = every[path].reshape(base.shape) - base
        parts = [
            trace.output_of([*dark[:k], lit[k], *dark[k + 1 :]], seed)[path].reshape(base.shape)
            - base
            for k in range(len(batch))
        ]
        # Erased patches, or statistics of the batch, leave no one right share.
        if total.all() and np.allclose(sum(parts), total, rtol=_SLACK):
            shares = np.stack([(part / total).mean(1) for part in parts], axis=1)
            mixes.append((shares, trace.output_of(values, seed)))
    is_blended = any(((shares > _SLACK) & (shares < 1 - _SLACK)).any() for shares, _ in mixes)
    has_soft_labels = any(
        other != path and np.ndim(leaf) == 2 and np.allclose(leaf.sum(1), 1) and leaf.max() < 1
        for _, output in mixes
        for other, leaf in output.items()
        if other in trace.varying and isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    )
    return (path, mixes) if is_blended or has_soft_labels else (None, [])


def _readings(
    labels: np.ndarray, mixes: list[Mix], image: Path
) -> Iterator[tuple[float, list[Path], np.ndarray, int]]:
    """For each way to read the labels: the worst gap, the outputs read, and the worst row."""
    size, outputs = len(labels), [output for _, output in mixes]
    shares = np.concatenate([each for each, _ in mixes])
    paths = [
        p
        for p in outputs[0]
        if p != image and all(isinstance(o.get(p), np.ndarray) for o in outputs)
    ]
    paths = [
        p
        for p in paths
        if outputs[0][p].dtype.kind in "iuf" and len({o[p].shape for o in outputs}) == 1
    ]
    rows = {
        p: np.concatenate([o[p] for o in outputs])
        for p in paths
        if outputs[0][p].shape[:1] == (size,)
    }

    def reading(want: np.ndarray, got: np.ndarray, read: list[Path]) -> Any:
        gaps = np.abs(want - got).reshape(len(want), -1).max(1)
        return float(gaps.max()), read, shares[gaps.argmax()], int(gaps.argmax()) % size

    is_class = labels.dtype.kind in "iu" and labels.size == size and labels.min() >= 0
    for path, got in rows.items():
        if got.dtype.kind != "f":
            continue
        if (
            is_class
            and got.ndim == 2
            and labels.max() < got.shape[1]
            and np.allclose(got.sum(1), 1, 0, 1e-3)
        ):
            want = shares @ (labels.reshape(-1, 1) == np.arange(got.shape[1]))
            yield reading(_smoothed(want, got), got, [path])
        elif got.shape[1:] == labels.shape[1:] and labels.dtype.kind == "f" and labels.ndim < 3:
            want, spread = np.tensordot(shares, labels, 1), np.ptp(labels) or 1
            if labels.ndim == 2 and np.allclose([got.sum(1).mean(), labels.sum(1).mean()], 1):
                yield reading(_smoothed(want, got), got, [path])
            elif (
                not np.isin(got, labels).all()
                and labels.min() - 1e-6 <= got.min() <= got.max() <= labels.max() + 1e-6
            ):
                yield reading(want / spread, got / spread, [path])
    if is_class:
        classes = np.unique(labels)
        hard = {
            p: got.reshape(-1, 1) == classes
            for p, got in rows.items()
            if got.size == len(got) and np.isin(got, labels).all() and got.dtype.kind in "iu"
        }
        want = shares @ (labels.reshape(-1, 1) == classes)
        for (first, second), path in itertools.product(itertools.combinations(hard, 2), paths):
            if outputs[0][path].size in (1, size) and path not in hard:
                weight = np.concatenate([np.broadcast_to(o[path].ravel(), size) for o in outputs])[
                    :, None
                ]
                # Only its name says that a weight is the first label's.
                for share in (weight,) if name_of(path).startswith("lam") else (weight, 1 - weight):
                    got = share * hard[first] + (1 - share) * hard[second]
                    yield reading(want, got, [first, second, path])


def _smoothed(want: np.ndarray, got: np.ndarray) -> np.ndarray:
    """With the label smoothing that best explains `got`."""
    even = 1 / want.shape[1]
    kept = ((want - even) * (got - even)).sum() / max(((want - even) ** 2).sum(), 1e-9)
    return even + np.clip(kept, _LEAST_UNSMOOTHED, 1) * (want - even)
