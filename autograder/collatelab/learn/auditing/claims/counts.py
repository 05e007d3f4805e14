"""Numbers that count or index something: sizes, classes, ids and edges."""

import itertools
from collections.abc import Iterator

import numpy as np

from collatelab.learn.auditing.claims.claim import Claim, Law, Record, is_named
from collatelab.learn.auditing.claims.tokens import IDS
from collatelab.learn.auditing.trees import Path, name_of

_LENGTHS_KEEP_STEP = Law("fields-misaligned", kept=0.7, witnesses=4)
_LENGTH_FITS = Law("wrong-length", kept=0.25)
_LENGTH_REACHES_THE_END = Law("wrong-length", broken=0.9)
_BELOW_ITS_BOUND = Law("out-of-range")
_ONE_FOR_EACH_EDGE = Law("fields-misaligned")
_SIDES_DIFFER = Law("pair-identical")
_VIEWS_DIFFER = Law("pair-identical", broken=1.0)

_MOST_SEQUENCES = 6
_LENGTH = r"^(?!.*(orig|raw|full|total|max|cu_)).*(^|_)(len|length)s?$"
_IGNORED = (-100, -1, 255)
_SECOND = {"1": "2", "a": "b", "i": "j", "q": "k"}
_OPPOSITES = (("pos", "neg"), ("positive", "negative"), ("chosen", "rejected"))


def count_claims(record: Record) -> Iterator[Claim]:
    yield from _lengths(record)
    yield from _lengths_before_padding(record)
    yield from _classes(record)
    yield from _edges(record)
    yield from _opposites(record)
    if bound := record.settings.amount("^vocab_size$"):
        for path, ids in record.named(f"(^|_)({IDS})$"):
            yield from _below(record, path, ids, *bound)


def _lengths(record: Record) -> Iterator[Claim]:
    sequences = [(path, len(array)) for path, array in record.fields.items() if array.ndim]
    # In a batch, two fields may be padded to widths that often happen to be equal.
    pairs = itertools.combinations(sequences[:_MOST_SEQUENCES], 2)
    for (left, ours), (right, theirs) in pairs if record.root == "sample" else ():
        breach = ""
        if ours != theirs:
            breach = (
                f"{record.name(left)} and {record.name(right)} are as a rule of one length, but "
                f"here they have {ours} and {theirs} entries."
            )
        excuses = bool(breach) and _are_two_texts(record.fields[left], record.fields[right])
        yield Claim(_LENGTHS_KEEP_STEP, right, breach, beside=left, witness=ours, excuses=excuses)
    for path, length in record.named(_LENGTH) if sequences else ():
        if length.size == 1 and length.dtype.kind in "iu":
            longest = max(max(record.fields[each].shape) for each, _ in sequences)
            breach = (
                f"{record.name(path)} is {length.item()}, but nothing beside it is longer than "
                f"{longest}. Was it measured before cropping or truncating?"
            )
            yield Claim(_LENGTH_FITS, path, breach * (length.item() > longest))


def _lengths_before_padding(record: Record) -> Iterator[Claim]:
    """In a sample padded with zeros, the length reaches the end of one of its sequences."""
    lengths = record.named("^(seq_|sequence_)?len(gth)?$") if record.root == "sample" else []
    if len(lengths) != 1:
        return
    rows = {
        path: array.reshape(len(array), -1).any(1)
        for path, array in record.fields.items()
        if array.ndim in (1, 2) and array.size > 3
    }
    ends = {path: len(np.trim_zeros(row, "b")) for path, row in rows.items()}
    padded = next((path for path, row in rows.items() if 0 < ends[path] < len(row) - 1), None)
    if padded is None or not rows[padded][: ends[padded]].all():
        return
    path, length = lengths[0]
    if length.size == 1 and length.dtype.kind in "iu":
        breach = (
            f"{record.name(path)} is {length.item()}, but {record.name(padded)} has "
            f"{ends[padded]} entries before its padding."
        )
        # Special tokens may go uncounted, and data other than tokens may end in zeros.
        is_kept = any(end - length.item() <= 2 for end in ends.values())
        if is_named(padded, f"(^|_)({IDS})$") and length.item() == len(rows[padded]):
            is_kept = False
        yield Claim(_LENGTH_REACHES_THE_END, path, "" if is_kept else breach)


def _are_two_texts(left: np.ndarray, right: np.ndarray) -> bool:
    """As a sentence and its correction are. Labels for each token would hold -100 or few values."""
    if not all(each.ndim == 1 and each.dtype.kind == "i" and each.size for each in (left, right)):
        return False
    return all(
        each.min() >= 0 and len(np.unique(each)) > len(each) / 2 > 2 for each in (left, right)
    )


def _classes(record: Record) -> Iterator[Claim]:
    settings = record.settings
    bound = settings.amount("^(num_classes|n_classes|num_labels)$") or settings.size(
        "(?i)^(classes|class_names|class_to_idx|label2id)$"
    )
    if bound is None or record.named("box"):  # a detector may keep 0 for the background
        return
    for path, labels in record.named("^(label|target|class|y|mask|seg|segmentation)s?$|^$"):
        is_known = bool(name_of(path)) or (path == (1,) and len(record.fields) == 2)
        if is_known and bound[1] > 1 and (name_of(path) or labels.ndim != 1):
            yield from _below(record, path, labels[~np.isin(labels, _IGNORED)], *bound)


def _below(
    record: Record, path: Path, values: np.ndarray, what: str, bound: int
) -> Iterator[Claim]:
    if values.size and values.dtype.kind in "iu":
        worst = values.min() if values.min() < 0 else values.max()
        breach = (
            f"{record.name(path)} holds {worst}, but {what} is {bound}, so it should be from 0 to "
            f"{bound - 1}."
        )
        yield Claim(_BELOW_ITS_BOUND, path, "" if 0 <= worst < bound else breach)


def _edges(record: Record) -> Iterator[Claim]:
    for path, edges in record.named("^edge_index$") if record.root == "sample" else ():
        if edges.ndim != 2 or len(edges) != 2:
            continue
        nodes = record.fields.get((*path[:-1], "x"))
        if nodes is not None and nodes.ndim and not record.named("^(x_|num_nodes|n_id)"):
            present = edges[edges != -1]  # which may stand for a missing edge
            yield from _below(record, path, present, "the number of nodes", len(nodes))
        for other, array in record.named("^edge_(attr|weight|type)s?$"):
            if other[:-1] == path[:-1] and array.ndim:
                breach = (
                    f"{record.name(path)} has {edges.shape[1]} edges, but {record.name(other)} has "
                    f"{len(array)} rows."
                )
                yield Claim(_ONE_FOR_EACH_EDGE, other, breach * (len(array) != edges.shape[1]))


def _opposites(record: Record) -> Iterator[Claim]:
    """A model is taught to tell these apart, and cannot where they are the same."""
    for good, bad in _OPPOSITES:
        for path, ours in record.named(f"^(?!.*(mask|len|label|type|score))(.*_)?{good}(_|$)"):
            other = (*path[:-1], name_of(path).replace(good, bad))
            theirs = record.fields.get(other, record.fields.get((*other[:-1], f"{other[-1]}s")))
            if theirs is None or not ours.size:
                continue
            if theirs.shape == ours.shape or theirs.shape[1:] == ours.shape:
                is_same = (theirs == ours).reshape(-1, ours.size).all(1).any()
                breach = f"{record.name(other)} is the same as {record.name(path)}."
                yield Claim(_SIDES_DIFFER, other, breach * bool(is_same))
    for path, ours in record.named(r"^(view|aug\w*|crop|x|im\w*)_?(1|a|i|q)$"):
        other = (*path[:-1], name_of(path)[:-1] + _SECOND[name_of(path)[-1]])
        if (theirs := record.fields.get(other)) is not None and ours.size > 1:
            breach = f"{record.name(other)} is always the same as {record.name(path)}."
            yield Claim(_VIEWS_DIFFER, other, breach * np.array_equal(ours, theirs))
