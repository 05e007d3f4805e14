"""Each fault is found under its own kind, in its own field, with the smallest batch."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from collatelab import audit
from support import collates as right
from support.collates import data_sets, lengths_of, pad, text

CASES = {}


def wrong(data, kind, field, size):
    def register(collate):
        CASES[collate.__name__] = collate, data, kind, field, size
        return collate

    return register


@wrong("texts", "crash", 'sample["text"]', 2)
def no_padding(batch):
    return torch.tensor([sample["text"] for sample in batch])


@wrong("texts", "crash", 'sample["text"]', 1)
def first_token_of_an_empty_text(batch):
    return [sample["text"][0] for sample in batch]


@wrong("texts", "inputs-changed", 'sample["text"]', 2)
def padding_written_into_samples(batch):
    out = text(batch)
    for sample, row in zip(batch, out["text"]):
        sample["text"] = row.tolist()
    return out


@wrong("boxes", "inputs-changed", 'sample["boxes"]', 1)
def boxes_converted_in_place(batch):
    for target in batch:
        target["boxes"][:, 2:] += target["boxes"][:, :2]
    return right.boxes(batch)


@wrong("tokens", "state-carried", "batch", 1)
class RemembersTheLongest:
    longest = 0

    def __call__(self, batch):
        self.longest = max(self.longest, *map(len, batch))
        return pad([*batch, torch.zeros(self.longest, dtype=torch.int64)])[:-1]


@wrong("tokens", "state-carried", "batch", 1)
class Accumulates:
    seen = ()

    def __call__(self, batch):
        self.seen = [*self.seen[-50:], *batch]
        return pad(self.seen)


@wrong("images", "buffer-reused", "batch", 1)
class ReusesItsBuffer:
    buffer = torch.zeros(8, 3, 4, 5)

    def __call__(self, batch):
        return self.buffer[: len(batch)].copy_(torch.stack([x for x, _ in batch]))


def fill(buffer, rows):
    for i, row in enumerate(rows):
        buffer[i, : len(row)] = row
    return buffer


@wrong("tokens", "uninitialised-memory", "batch", 2)
def torch_empty(batch):
    return fill(torch.empty(pad(batch).shape, dtype=torch.int64), batch)


@wrong("tokens", "uninitialised-memory", "batch", 2)
def numpy_empty(batch):
    return fill(np.empty(pad(batch).shape), [row.numpy() for row in batch])


@wrong("texts", "sample-lost", None, 2)
def last_sample_dropped(batch):
    return text(batch[:-1] or batch)


@wrong("images", "sample-lost", None, 2)
def one_sample_a_label(batch):
    return default_collate(list({y: (x, y) for x, y in batch}.values()))


@wrong("tokens", "values-lost", "batch", 2)
def cut_to_the_first(batch):
    return pad(batch)[:, : len(batch[0])]


@wrong("extra key", "key-lost", 'sample["b"]', 2)
def keys_from_the_first_sample(batch):
    return {key: torch.tensor([sample.get(key, 0) for sample in batch]) for key in batch[0]}


@wrong("texts", "key-lost", 'sample["label"]', 1)
def label_forgotten(batch):
    return {"text": pad([sample["text"] for sample in batch])}


@wrong("big ids", "lossy-cast", 'batch["text"]', 1)
def ids_through_float32(batch):
    return text(batch) | {"text": text(batch)["text"].float().long()}


@wrong("features", "lossy-cast", "batch", 1)
def integer_buffer(batch):
    rows = [x for x, _ in batch]
    return fill(torch.full(pad(rows).shape, 0), rows)


@wrong("graphs", "lossy-cast", 'batch["y"]', 1)
def targets_made_whole(batch):
    return right.graphs(batch) | {"y": right.graphs(batch)["y"].long()}


@wrong("slabs", "lossy-cast", "batch[0]", 2)
def dtype_of_the_first(batch):
    return pad([torch.from_numpy(s["image"]) for s in batch]), [s["label"] for s in batch]


@wrong("texts", "fields-misaligned", 'batch["label"]', 2)
def labels_left_unsorted(batch):
    return right.sorted_text(batch) | {"label": text(batch)["label"]}


@wrong("sentences", "fields-misaligned", "batch[1]", 2)
def tokenised_and_sorted_without_labels(batch):
    rows = sorted(([int(word[1:]) for word in t.split()] for t, _ in batch), key=len)
    return pad(rows), torch.tensor([y for _, y in batch])


@wrong("tokens", "depends-on-neighbours", "batch", 2)
def view_for_transpose(batch):
    return pad(batch).view(-1, len(batch))


@wrong("images", "depends-on-neighbours", "batch[0]", 2)
def normalised_by_the_batch(batch):
    x, y = default_collate(batch)
    return (x - x.mean()) / x.std(), y


@wrong("features", "depends-on-neighbours", "batch", 2)
def mean_over_padding(batch):
    return pad([x for x, _ in batch]).mean(1)


@wrong("sentences", "depends-on-neighbours", "batch", 2)
def vocabulary_of_the_batch(batch):
    words = sorted({word for t, _ in batch for word in t.split()})
    return pad([[words.index(word) + 1 for word in t.split()] for t, _ in batch])


@wrong("tokens", "depends-on-neighbours", 'batch["position_ids"]', 2)
def positions_count_left_padding(batch):
    out = right.left_padded(batch)
    return out | {"position_ids": torch.ones_like(out["input_ids"]).cumsum(1) - 1}


@wrong("images", "batch-axis-lost", "batch[1]", 1)
def squeezed(batch):
    x, y = default_collate(batch)
    return x, y.squeeze()


@wrong("texts", "wrong-mask", 'batch["mask"]', 1)
def mask_from_the_pad_id(batch):
    return text(batch) | {"mask": text(batch)["text"] != 0}


@wrong("texts", "wrong-mask", 'batch["mask"]', 2)
def mask_all_true(batch):
    return text(batch) | {"mask": torch.ones_like(text(batch)["mask"])}


@wrong("texts", "wrong-mask", 'batch["mask"]', 2)
def mask_one_too_long(batch):
    out = text(batch)
    return out | {"mask": torch.arange(out["text"].shape[1]) <= out["length"][:, None]}


@wrong("tokens", "wrong-mask", 'batch["mask"]', 2)
def mask_on_the_other_side(batch):
    return right.left_padded(batch) | {"mask": right.mask_of(batch)}


@wrong("texts", "wrong-length", 'batch["length"]', 2)
def lengths_after_padding(batch):
    return text(batch) | {"length": lengths_of(text(batch)["text"])}


@wrong("texts", "wrong-length", 'batch["length"]', 1)
def lengths_from_the_pad_id(batch):
    return text(batch) | {"length": (text(batch)["text"] != 0).sum(1)}


@wrong("graphs", "wrong-offset", 'batch["edge_index"]', 3)
def offset_not_cumulative(batch):
    return right.graphs(batch, lambda graphs: [0, *(len(graph["x"]) for graph in graphs)])


@wrong("graphs", "wrong-offset", 'batch["edge_index"]', 2)
def no_offset(batch):
    return right.graphs(batch, lambda graphs: [0] * len(graphs))


@wrong("graphs", "wrong-offset", 'batch["edge_index"]', 2)
def nodes_counted_from_edges(batch):
    sizes = [max(graph["edge_index"].flatten().tolist(), default=0) + 1 for graph in batch]
    return right.graphs(batch, lambda _: np.cumsum([0, *sizes]).tolist())


@wrong("chat", "end-token-ignored", 'batch["labels"]', 1)
def end_token_ignored(batch):
    out = right.causal(batch)
    return out | {"labels": out["labels"].masked_fill(out["input_ids"] == 2, -100)}


@wrong("chat", "wrong-mask", 'batch["attention_mask"]', 1)
def end_token_masked(batch):
    out = right.causal(batch)
    return out | {"attention_mask": out["input_ids"] != 2}


@wrong("holes", "sample-lost", None, 2)
def one_bad_sample_drops_its_batch(batch):
    return None if any(sample is None for sample in batch) else default_collate(batch)


@wrong("graphs", "wrong-offset", 'batch["edge_index"]', 2)
def offset_includes_own_nodes(batch):
    return right.graphs(batch, lambda graphs: np.cumsum([len(g["x"]) for g in graphs]).tolist())


@wrong("features", "wrong-length", 'batch["lengths"]', 1)
def lengths_of_the_wrong_axis(batch):
    rows = [x for x, _ in batch]
    return {"x": pad(rows), "lengths": torch.tensor([x.shape[-1] for x in rows])}


@wrong("texts", "ids-made-float", 'batch["text"]', 1)
def padded_into_floats(batch):
    return text(batch) | {"text": text(batch)["text"].float()}


@wrong("tokens", "sample-lost", None, 3)
def only_the_first_micro_batch(batch):
    return right.micro_batches(batch)[:1]


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_named_and_nothing_else_is(name):
    collate, data, kind, field, size = CASES[name]
    report = audit(collate() if isinstance(collate, type) else collate, data_sets()[data])
    failures = [finding for finding in report.findings if finding.failure]
    assert not report.ok, report
    assert {finding.kind for finding in failures} == {kind}, report
    assert field in (None, failures[0].field), report
    assert len(failures[0].indices) == size, report


def test_a_crash_names_the_one_odd_sample_among_many():
    samples = [{"x": torch.zeros(3), "y": i} for i in range(1000)]
    samples[737]["y"] = None
    (crash,) = [finding for finding in audit(default_collate, samples).findings if finding.failure]
    assert (crash.kind, crash.indices, crash.field) == ("crash", (737,), 'sample["y"]')
    assert "sample 737" in crash.message


def mask_from_the_pixels(batch):
    images = right.photos(batch)[0]
    return images, images.any(1)


@pytest.mark.parametrize(("black", "ok"), [(np.s_[:, 1, 1], False), (np.s_[:, 0], True)])
def test_a_black_pixel_is_data_but_a_black_border_may_not_be(black, ok):
    images = [torch.randint(1, 256, (3, 4 * n, 8), dtype=torch.uint8) for n in (1, 2, 3)]
    images[1][black] = 0
    report = audit(mask_from_the_pixels, images)
    assert {f.kind for f in report.findings if f.failure} == (set() if ok else {"wrong-mask"})
    assert audit(right.photos, images).ok


def left_lazy(batch):
    return zip(*batch)


def test_a_batch_that_cannot_be_read_is_not_passed_in_silence():
    report = audit(left_lazy, data_sets()["detection"])
    assert "values-unchecked" in {finding.kind for finding in report.findings}


def test_a_closure_does_not_pickle():
    report = audit(lambda batch: text(batch), data_sets()["texts"][:3])
    assert [finding.kind for finding in report.findings if finding.failure] == ["not-picklable"]
