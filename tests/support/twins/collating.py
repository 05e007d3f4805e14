"""Faults of collate functions."""

import dataclasses
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import (
    DataLoader,
    default_collate,
)

from support import collates
from support.collates import data_sets, lengths_of, mask_of, pad
from support.twins.registry import N, collate_twin, twin
from support.twins.samplers import labelled


def texts():
    rng = np.random.default_rng(1)
    rows = [[1, *rng.integers(5, 200, rng.integers(4, 12)).tolist()] for _ in range(N)]
    return [{"text": torch.tensor(row), "label": i % 3} for i, row in enumerate(rows)]


def rows_of(batch):
    return [sample["text"] for sample in batch]


def named(name):
    return lambda: data_sets(count=12)[name]


@collate_twin("no-batch", texts)
def no_return(batch, bug):
    return None if bug else collates.text(batch)


@collate_twin("field-replaced", texts)
def never_copied(batch, bug):
    tokens = pad(rows_of(batch))
    return tokens * (not bug), lengths_of(rows_of(batch)), collates.text(batch)["label"]


@collate_twin("wrong-mask", texts)
def mask_one_short(batch, bug):
    out = collates.text(batch)
    return out | {"mask": torch.arange(out["text"].shape[1]) < out["length"][:, None] - int(bug)}


@collate_twin("wrong-mask", texts)
def mask_one_narrow(batch, bug):
    out = collates.text(batch)
    return out | {"mask": out["mask"][:, 1:] if bug else out["mask"]}


@collate_twin("wrong-length", texts)
def length_of_the_dict(batch, bug):
    return collates.text(batch) | {"length": lengths_of(batch if bug else rows_of(batch))}


@collate_twin("wrong-length", texts)
def length_before_truncation(batch, bug):
    cut = [row[:7] for row in rows_of(batch)]
    return pad(cut), lengths_of(rows_of(batch) if bug else cut)


@collate_twin("joined-not-stacked", named("images"))
def cat_for_stack(batch, bug):
    images, labels = zip(*batch)
    return (torch.cat if bug else torch.stack)(images), torch.tensor(labels)


@collate_twin("fields-misaligned", named("graphs"))
def graph_labels_reversed(batch, bug):
    out = collates.graphs(batch)
    return out | {"y": out["y"].flip(0) if bug else out["y"]}


@collate_twin("wrong-offset", named("graphs"))
def owners_all_zero(batch, bug):
    out = collates.graphs(batch)
    return out | {"batch": out["batch"] * (not bug)}


@collate_twin("wrong-offset", named("tokens"))
def bounds_not_cumulative(batch, bug):
    return collates.packed(batch) | (
        {"cu_seqlens": F.pad(lengths_of(batch), (1, 0))} if bug else {}
    )


def yolo_data():
    generator = torch.Generator().manual_seed(0)
    rand = partial(torch.rand, generator=generator)
    return [(rand(3, 8, 8), F.pad(rand(i % 3, 5), (1, 0))) for i in range(N)]


@collate_twin("wrong-offset", yolo_data)
def yolo_skips_empty_images(batch, bug):
    images, targets = zip(*batch)
    targets = [target.clone() for target in targets if len(target) or not bug] or [targets[0]]
    for position, target in enumerate(targets):
        target[:, 0] = position
    return torch.stack(images), torch.cat(targets)


@collate_twin("fields-misaligned", texts)
def labels_padded_on_the_other_side(batch, bug):
    rows = rows_of(batch)
    labels = pad(rows, -100, padding_side="right" if bug else "left")
    return {"input_ids": pad(rows, padding_side="left"), "labels": labels}


@collate_twin("wrong-labels", texts)
def labels_cross_the_boundary(batch, bug):
    out = collates.packed(rows_of(batch))
    return out | {
        "labels": out["input_ids"].masked_fill((out["position_ids"] == 0) & (not bug), -100)
    }


def masked(batch, bug=None):
    ids, real = pad(rows_of(batch)), mask_of(rows_of(batch))
    allowed = (real | (bug == "padding")) & ((ids != 1) | (bug == "special"))
    chosen = (torch.rand(ids.shape) < 0.2) & allowed
    inputs = ids.masked_fill(chosen, 4)
    labels = (inputs if bug == "copy" else ids).masked_fill(~chosen, -100)
    return {"input_ids": inputs, "labels": labels}


for _fault in ("padding", "special", "copy"):
    twin("wrong-labels", name=f"masking_{_fault}")(
        lambda bug, fault=_fault: (partial(masked, bug=bug and fault), texts())
    )


@collate_twin("wrong-mix", named("images"))
def mixup_with_two_orders(batch, bug):
    x, y = default_collate(batch)
    order, weight = torch.randperm(len(x)), float(np.random.beta(2, 2))
    others = y[torch.randperm(len(x)) if bug else order]
    return weight * x + (1 - weight) * x[order], y, others, weight


@collate_twin("fields-misaligned", named("images"))
def shuffled_without_labels(batch, bug):
    x, y = default_collate(batch)
    order = torch.randperm(len(x))
    return (x + torch.randn_like(x))[order], y if bug else y[order]


@collate_twin("dtype-varies", named("texts"))
def empty_text_makes_floats(batch, bug):
    rows = [torch.tensor(sample["text"], dtype=None if bug else torch.int64) for sample in batch]
    return torch.cat([F.pad(row, (0, 9 - len(row)))[None] for row in rows])


@collate_twin(
    "wrong-mask", lambda: [s | {"attention_mask": torch.ones_like(s["text"])} for s in texts()]
)
def given_mask_padded_with_the_pad_id(batch, bug):
    masks = [sample["attention_mask"] for sample in batch]
    return collates.text(batch) | {"attention_mask": pad(masks, int(bug))}


@twin("list-transposed")
def tokens_left_as_lists(bug):
    rows = [sample["text"][:5] for sample in texts()]
    return DataLoader([{"input_ids": row.tolist() if bug else row} for row in rows], 4)


@dataclasses.dataclass
class Pinnable(collates.Batch):
    def pin_memory(self):
        return Pinnable(self.x.pin_memory(), self.y.pin_memory())


@twin("not-pinned")
def dataclass_not_pinned(bug):
    def collate(batch):
        return (collates.Batch if bug else Pinnable)(*default_collate(batch))

    return DataLoader(labelled(), 4, collate_fn=collate, pin_memory=True)


class Padder:
    """Says all of its settings, and does not act on the one that is `forgotten`."""

    def __init__(self, forgotten):
        self.pad_token_id, self.padding_side, self.forgotten = 3, "left", forgotten
        self.max_length, self.pad_to_multiple_of = 14, 4

    def __call__(self, batch):
        own = {k: v for k, v in vars(self).items() if k != self.forgotten}
        rows = [torch.cat([row, row[1:] + 200])[: own.get("max_length")] for row in rows_of(batch)]
        side, value = own.get("padding_side", "right"), own.get("pad_token_id", 0)
        ids = pad(rows, value, padding_side=side)
        spare = -ids.shape[1] % own.get("pad_to_multiple_of", 1)
        return {"input_ids": F.pad(ids, (spare, 0) if side == "left" else (0, spare), value=value)}


for _setting in ("pad_token_id", "padding_side", "max_length", "pad_to_multiple_of"):
    twin("setting-ignored", f"{_setting} is", f"collate_forgets_{_setting}")(
        lambda bug, setting=_setting: (Padder(bug and setting), texts())
    )


@collate_twin("depends-on-neighbours", texts, "before its last token")
def end_token_after_the_padding(batch, bug):
    rows = rows_of(batch)
    if bug:
        return F.pad(pad(rows), (0, 1), value=2)
    return pad([F.pad(row, (0, 1), value=2) for row in rows])


@collate_twin("end-token-ignored", texts)
def appended_end_token_is_the_pad_id(batch, bug):
    rows = [F.pad(row, (0, 1), value=2) for row in rows_of(batch)]
    ids = pad(rows, 2)
    return {"input_ids": ids, "labels": ids.masked_fill(ids == 2 if bug else ~mask_of(rows), -100)}


@collate_twin("wrong-offset", texts, "start again at other places")
def bounds_of_other_samples(batch, bug):
    rows = rows_of(batch)
    bounds = lengths_of(sorted(rows, key=len) if bug else rows).cumsum(0)
    positions = torch.cat([torch.arange(len(row)) for row in rows])
    return {"position_ids": positions[None], "cu_seq_lens_q": F.pad(bounds, (1, 0))}


def clouds():
    rng = np.random.default_rng(2)
    sizes = rng.integers(9, 16, 12)
    return [
        {"points": torch.from_numpy(rng.random((n, 3), "float32")), "parts": torch.randint(6, (n,))}
        for n in sizes
    ]


@collate_twin("fields-misaligned", clouds, "no longer belong together")
def points_sorted_without_their_parts(batch, bug):
    orders = [sample["points"][:, 0].argsort() for sample in batch]
    points = [sample["points"][order] for sample, order in zip(batch, orders)]
    parts = [s["parts"] if bug else s["parts"][order] for s, order in zip(batch, orders)]
    return {"points": pad(points), "parts": pad(parts, -1)}


@collate_twin("wrong-dtype", named("features"), "Float32 weights")
def padded_in_numpy(batch, bug):
    return pad([x for x, _ in batch]).to(torch.float64 if bug else torch.float32)


@collate_twin("wrong-dtype", texts, "cross_entropy")
def classes_made_float(batch, bug):
    out = collates.text(batch)
    return out | {"label": out["label"].float() if bug else out["label"]}


@collate_twin("sample-lost", named("images"), "from the last sample alone")
def loop_keeps_only_its_last_result(batch, bug):
    edges = [x.diff().square() for x, _ in batch]
    return {"label": torch.tensor([y for _, y in batch]), "edges": edges[-1] if bug else pad(edges)}


def some_weighted():
    return [sample | ({"weight": 1.5 + i} if i % 3 else {}) for i, sample in enumerate(texts())]


@collate_twin("fields-misaligned", some_weighted, "nothing says for which")
def rows_only_for_those_with_the_key(batch, bug):
    weights = [sample.get("weight", 1.0) for sample in batch if "weight" in sample or not bug]
    return collates.text(batch) | {"weight": torch.tensor(weights)}


@collate_twin("wrong-length", named("features"), "as shares of the longest")
def shares_of_the_first_length(batch, bug):
    lengths = lengths_of(rows := [x for x, _ in batch])
    return {"x": pad(rows), "rel_lens": lengths / (lengths[0] if bug else lengths.max())}


@collate_twin("wrong-length", texts, "but the lengths are")
def lengths_capped_by_the_first(batch, bug):
    out = collates.text(batch)
    lengths = out["length"].clamp(max=out["length"][0]) if bug else out["length"]
    return {"text": out["text"], "label": out["label"], "length": lengths}


def tokenised():
    rows = rows_of(texts())
    return [{"input_ids": row, "attention_mask": torch.ones_like(row)} for row in rows]


@collate_twin("key-lost", tokenised, "no mask is made")
def attention_mask_dropped(batch, bug):
    return {key: pad([sample[key] for sample in batch]) for key in list(batch[0])[: 2 - bug]}


def targets():
    return [{"id": i, "target": sample} for i, sample in enumerate(clouds())]


@collate_twin("key-lost", targets, "all that is beside it")
def nested_key_dropped(batch, bug):
    keys = ["parts"] if bug else ["parts", "points"]
    target = {key: pad([sample["target"][key] for sample in batch], -1) for key in keys}
    return {"id": torch.tensor([sample["id"] for sample in batch]), "target": target}


@collate_twin("values-lost", clouds, "only its first row")
def indexed_once_too_often(batch, bug):
    points = [sample["points"][0] if bug else sample["points"] for sample in batch]
    return {"points": pad(points), "parts": pad([sample["parts"] for sample in batch], -1)}


def meshes():
    return [
        {"x": s["points"], "source_idx": torch.randperm(n), "target_idx": torch.randperm(n)}
        for s in clouds()
        for n in [len(s["points"])]
    ]


def joined_meshes(batch, target_starts):
    starts = F.pad(lengths_of([sample["x"] for sample in batch]).cumsum(0), (1, 0))
    shifts = {"x": starts * 0, "source_idx": starts, "target_idx": target_starts(starts)}
    return {k: torch.cat([s[k] + by for s, by in zip(batch, shifts[k])]) for k in shifts}


@collate_twin("wrong-offset", meshes, "is not shifted as the samples are joined")
def one_index_not_shifted(batch, bug):
    return joined_meshes(batch, lambda starts: starts * (not bug))


@collate_twin("wrong-offset", meshes, "the running total of none")
def index_shifted_by_a_total_of_totals(batch, bug):
    return joined_meshes(batch, lambda starts: starts.cumsum(0) if bug else starts)


def graphs_with_gaps():
    graphs = data_sets(count=12)["graphs"]
    return [
        graph | {"edge_index": F.pad(graph["edge_index"], (0, 1), value=-1)} for graph in graphs
    ]


@collate_twin("wrong-offset", graphs_with_gaps, "marks a missing edge")
def missing_edge_shifted(batch, bug):
    out = collates.graphs(batch)
    is_missing = torch.cat([graph["edge_index"] for graph in batch], 1) < 0
    return out | {"edge_index": out["edge_index"].masked_fill(is_missing & (not bug), -1)}


@collate_twin("setting-ignored", texts, "ignore_index is -1")
def labels_padded_with_another_ignore_index(batch, bug, ignore_index=-1):
    tags = [row % 5 for row in rows_of(batch)]
    width = max(map(len, tags))
    value = -100 if bug else ignore_index
    labels = torch.stack([F.pad(row, (0, width - len(row)), value=value) for row in tags])
    return {"text": pad(rows_of(batch)), "labels": labels}
