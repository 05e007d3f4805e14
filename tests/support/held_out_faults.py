"""A second set of data loading faults, each a small buggy loader with a mended twin.

Model-written from search excerpts of public reports, without sight of audit's rules.
Where an excerpt gives only the symptom, the cause is one that produces that symptom.

HELD_OUT: name -> (address, fault, make_buggy, make_mended); make_*() gives a DataLoader.
"""

import math
import random
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Sampler,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)

GH = "https://github.com/"
IGNORE = -100
EOS = 2
MASK = 4


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def sizes(n=32):
    return torch.randint(4, 14, (n,), generator=seeded(11)).tolist()


def sentences(n=32):
    g = seeded(12)
    return [torch.randint(10, 700, (size,), generator=g) for size in sizes(n)]


def vectors(n=32):
    return [(x.clone(), i % 3) for i, x in enumerate(torch.randn(n, 6, generator=seeded(13)))]


def pad(rows, value=0):
    return pad_sequence(list(rows), batch_first=True, padding_value=value)


def ones_for(rows, value=0):
    return pad([torch.ones(len(row), dtype=torch.long) for row in rows], value)


def collating(data, collate, bug):
    return DataLoader(data(), batch_size=4, collate_fn=partial(collate, bug=bug))


def reading(dataset, bug, **options):
    return DataLoader(dataset(bug), batch_size=4, **options)


def pair(make, *args, **options):
    return partial(make, *args, True, **options), partial(make, *args, False, **options)


# Collate functions


def tagged():
    tags = ("indoor", "night", "crowd", "rain", "street", "animal", "blur")
    return [
        {"features": x, "tags": [tags[i % 7], tags[(i + 3) % 7]]}
        for i, (x, _) in enumerate(vectors())
    ]


def keep_tags(batch, bug):
    """The tags are read as one list for each sample."""
    out = default_collate(batch)
    if not bug:
        out["tags"] = [list(s["tags"]) for s in batch]
    return out


def spectrograms():
    g = seeded(14)
    return [{"mel": torch.randn(size, 5, generator=g)} for size in sizes()]


def stop_targets(batch, bug):
    """The stop target is 1 once speech has ended; its loss is taken on every frame."""
    mels = [s["mel"] for s in batch]
    stops = [(torch.arange(len(mel)) == len(mel) - 1).float() for mel in mels]
    return {
        "mel": pad(mels),
        "mel_lengths": torch.tensor([len(mel) for mel in mels]),
        "stop_targets": pad(stops, 0.0 if bug else 1.0),
    }


def texts():
    return [{"input_ids": row} for row in sentences()]


def hide_tokens(batch, bug):
    rows = [s["input_ids"] for s in batch]
    ids, mask = pad(rows), ones_for(rows)
    chosen = torch.rand(ids.shape) < 0.15
    if not bug:
        chosen &= mask.bool()
    return {
        "input_ids": ids.masked_fill(chosen, MASK),
        "attention_mask": mask,
        "labels": ids.masked_fill(~chosen, IGNORE),
    }


def notes():
    return [
        {"input_ids": row, "attention_mask": torch.ones_like(row), "label": i % 5}
        for i, row in enumerate(sentences())
    ]


def pad_with_one(batch, bug):
    """The vocabulary's padding id is 1."""
    return {
        "input_ids": pad([s["input_ids"] for s in batch], 1),
        "attention_mask": pad([s["attention_mask"] for s in batch], 1 if bug else 0),
        "label": torch.tensor([s["label"] for s in batch]),
    }


def exclamations():
    """Id 0 is an ordinary punctuation mark in this vocabulary."""
    rows = sentences()
    for row in rows[::3]:
        row[len(row) // 2] = 0
    return [{"input_ids": row, "labels": row.clone()} for row in rows]


def mask_from_ids(batch, bug):
    rows = [s["input_ids"] for s in batch]
    ids = pad(rows)
    return {
        "input_ids": ids,
        "attention_mask": (ids != 0).long() if bug else ones_for(rows),
        "labels": pad([s["labels"] for s in batch], IGNORE),
    }


def events():
    """Detector events; one quiet stretch has no pulses at all."""
    g = seeded(15)
    return [
        {"pulses": torch.randn(0 if 19 <= i < 24 else size, 3, generator=g), "energy": 1.5 + i}
        for i, size in enumerate(sizes())
    ]


def join_events(batch, bug):
    if bug:
        batch = [s for s in batch if len(s["pulses"])]
    return {
        "pulses": torch.cat([s["pulses"] for s in batch]),
        "counts": torch.tensor([len(s["pulses"]) for s in batch]),
        "energy": torch.tensor([s["energy"] for s in batch]),
    }


def record_links():
    out = []
    for i, (query, match, negative) in enumerate(torch.randn(32, 3, 6, generator=seeded(16))):
        out.append({"query": query.clone(), "match": match.clone()})
        if i % 8 not in (2, 5):
            out[-1]["negative"] = negative.clone()
    return out


def gather_fields(batch, bug):
    out = {key: torch.stack([s[key] for s in batch]) for key in ("query", "match")}
    out["negative"] = [s.get("negative") for s in batch if "negative" in s or not bug]
    return out


def trap_photos():
    g = seeded(17)
    return [
        {"image": torch.rand((3, 9, 10) if i % 11 == 9 else (3, 8, 12), generator=g), "id": i}
        for i in range(32)
    ]


def stack_photos(batch, bug):
    images = [s["image"] for s in batch]
    return {
        "image": torch.stack(images) if bug else images,
        "id": torch.tensor([s["id"] for s in batch]),
    }


def flatten_texts(batch, bug):
    """One packed row for a causal model, which shifts the labels itself."""
    rows = [s["input_ids"] for s in batch]
    ids, positions = torch.cat(rows), torch.cat([torch.arange(len(row)) for row in rows])
    labels = ids.clone() if bug else ids.masked_fill(positions == 0, IGNORE)
    return {"input_ids": ids[None], "position_ids": positions[None], "labels": labels[None]}


def tensor_labelled():
    return [{"features": x, "label": torch.tensor(y)} for x, y in vectors()]


def guess_label_type(batch, bug):
    first = batch[0]["label"]
    whole = isinstance(first if bug else first.item(), int)
    labels = [s["label"].item() for s in batch]
    return {
        "features": torch.stack([s["features"] for s in batch]),
        "labels": torch.tensor(labels, dtype=torch.long if whole else torch.float32),
    }


def scan_pairs():
    """Pairs of point clouds with the indices of their matching points, if they overlap."""
    g = seeded(18)
    out = []
    for i, size in enumerate(sizes()):
        count = 0 if i % 7 == 2 else 3
        ends = [torch.randperm(n, generator=g)[:count] for n in (size, size + 2)]
        source, target = torch.randn(size, 3, generator=g), torch.randn(size + 2, 3, generator=g)
        out.append({"source": source, "target": target, "matches": torch.stack(ends, 1)})
    return out


def list_scans(batch, bug):
    out = {key: [s[key] for s in batch] for key in ("source", "target", "matches")}
    counted = [s for s in batch if len(s["matches"]) or not bug]
    out["lengths"] = torch.tensor([[len(s["source"]), len(s["target"])] for s in counted])
    return out


def exchanges():
    rows = [row.tolist() for row in sentences(64)]
    return [{"prompt": p, "reply": r} for p, r in zip(rows[::2], rows[1::2])]


def close_reply(batch, bug):
    rows, labels = [], []
    for s in batch:
        reply = s["reply"] if bug else [*s["reply"], EOS]
        rows.append(torch.tensor(s["prompt"] + reply))
        labels.append(torch.tensor([IGNORE] * len(s["prompt"]) + reply[:-1] + [EOS]))
    return {"input_ids": pad(rows), "attention_mask": ones_for(rows), "labels": pad(labels, IGNORE)}


# Data sets, samplers and workers


class NextTokenWindows(Dataset):
    def __init__(self, bug):
        self.bug, self.width = bug, 8
        self.stream = torch.randint(10, 700, (40,), generator=seeded(19))

    def __len__(self):
        return len(self.stream) - (self.width + 1 if self.bug else self.width)

    def __getitem__(self, i):
        if not 0 <= i < len(self):
            raise IndexError(i)
        window = self.stream[i : i + self.width + 1]
        return window[:-1].clone(), window[1:].clone()


class TokenFile(Dataset):
    """An 8-byte header, then records of six 4-byte tokens, then a footer."""

    def __init__(self, bug):
        body = torch.randint(10, 700, (32, 6), generator=seeded(20)).numpy().astype("<i4").tobytes()
        self.raw = len(body).to_bytes(8, "little") + body + bytes(16)
        self.starts = [(8 if bug else 0) + 24 * i for i in range(32)]

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, i):
        tokens = np.frombuffer(self.raw, "<i4", count=6, offset=8 + self.starts[i])
        return {"input_ids": torch.from_numpy(tokens.astype(np.int64))}


class TwoFolders(Dataset):
    """Two mappings stand for folders, each listing its files in an order of its own."""

    def __init__(self, bug):
        images = torch.rand(32, 3, 8, 8, generator=seeded(21))
        masks = (images[:, 0] > 0.5).long()
        listings = [torch.randperm(32, generator=seeded(seed)).tolist() for seed in (22, 23)]
        self.images = {f"tile{i:02}": images[i] for i in listings[0]}
        self.masks = {f"tile{i:02}": masks[i] for i in listings[1]}
        order = list if bug else sorted
        self.names = list(zip(order(self.images), order(self.masks)))

    def __len__(self):
        return len(self.names)

    def __getitem__(self, i):
        image, mask = self.names[i]
        return self.images[image].clone(), self.masks[mask].clone()


class Paintings(Dataset):
    def __init__(self, bug):
        self.bug = bug
        self.images = torch.randint(256, (32, 3, 8, 8), generator=seeded(24), dtype=torch.uint8)
        self.masks = 255 * (self.images[:, :1] > 127).to(torch.uint8)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image, mask = self.images[i] / 255, self.masks[i] / 255
        return {"image": image, "mask": mask / 255 if self.bug else mask}


class RegroupedReads(Dataset):
    """Rows in two stores; a batch is read store by store, then put back in the order asked for."""

    def __init__(self, bug):
        items = vectors()
        self.bug, self.stores = bug, (items[:16], items[16:])

    def __len__(self):
        return 32

    def __getitem__(self, i):
        return self.stores[i // 16][i % 16]

    def __getitems__(self, indices):
        order = np.argsort([i // 16 for i in indices], kind="stable")
        rows = [self[indices[at]] for at in order]
        return [rows[at] for at in (order if self.bug else np.argsort(order))]


class DistinctBatches(Sampler):
    """Batches of up to four in which no key comes twice."""

    def __init__(self, keys, bug):
        self.bug, self.total, batches = bug, len(keys), []
        for i, key in enumerate(keys):
            room = (b for b in batches if len(b) < 4 and all(keys[j] != key for j in b))
            batch = next(room, None)
            if batch is None:
                batches.append([i])
            else:
                batch.append(i)
        self.batches = batches

    def __len__(self):
        if self.bug:
            return math.ceil(self.total / 4)
        return len(self.batches)

    def __iter__(self):
        return (list(b) for b in self.batches)


def distinct_loader(bug):
    keys = [0 if i % 3 == 0 else i for i in range(32)]
    return DataLoader(vectors(), batch_sampler=DistinctBatches(keys, bug))


def worker_place():
    """The worker's number, the worker count, and a seed that all workers share for one pass."""
    info = get_worker_info()
    if info is None:
        return 0, 1, int(torch.randint(2**31, ()))
    return info.id, info.num_workers, info.seed - info.id


class ShuffledShards(IterableDataset):
    def __init__(self, bug):
        items = vectors(48)
        self.bug, self.shards = bug, [items[at : at + 4] for at in range(0, 48, 4)]

    def __iter__(self):
        me, workers, shared = worker_place()
        shards = list(self.shards)
        (random if self.bug else random.Random(shared)).shuffle(shards)
        for shard in shards[me::workers]:
            yield from shard


class CountedEpochs(IterableDataset):
    """A stream that is to come in a new order on each pass."""

    def __init__(self, bug):
        self.bug, self.items, self.epoch = bug, vectors(), 0

    def __iter__(self):
        me, workers, seed = worker_place()
        if self.bug:
            self.epoch += 1
            seed = self.epoch
        return iter(random.Random(seed).sample(self.items, len(self.items))[me::workers])


def softly_balanced_loader(bug):
    labels = torch.tensor([int(i != 0) for i in range(40)])
    counts = labels.bincount().double()
    weights = 1 - counts.log() / counts.log().sum() if bug else 1 / counts.log1p()
    data = [(x, y) for (x, _), y in zip(vectors(40), labels.tolist())]
    return DataLoader(data, batch_size=4, sampler=WeightedRandomSampler(weights[labels], 40))


class BlendedScenes(Dataset):
    """Each image is blended with the mirror image of the next, and has the boxes of both."""

    def __init__(self, bug):
        g = seeded(25)
        self.bug, self.images = bug, torch.rand(32, 3, 12, 16, generator=g)
        corners = 5 * torch.rand(32, 2, 2, generator=g)
        self.boxes = torch.cat([corners, corners + 2 + 4 * torch.rand(32, 2, 2, generator=g)], 2)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        other = (i + 1) % len(self)
        extra = self.boxes[other] if self.bug else self.boxes[other].clone()
        extra[:, [0, 2]] = 16 - extra[:, [2, 0]]
        image = (self.images[i] + self.images[other].flip(-1)) / 2
        return {"image": image, "boxes": torch.cat([self.boxes[i], extra])}


class CrowdTiles(Dataset):
    """Grey images, padded up to 10 by 12 first on the right and then below."""

    def __init__(self, bug):
        g = seeded(26)
        self.bug = bug
        self.images = [
            torch.rand(8 if i % 5 == 3 else 10, 9 if i % 4 == 1 else 12, generator=g)
            for i in range(32)
        ]

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image = self.images[i]
        height, width = image.shape
        if width < 12:
            image = torch.cat([image, torch.zeros(height, 12 - width)], 1)
        if height < 10:
            image = torch.cat([image, torch.zeros(10 - height, width if self.bug else 12)])
        return image[None].clone(), 3 + i % 9


class Preferences(Dataset):
    """A prompt with a better and a worse reply, each side cut or padded to 16 tokens."""

    def __init__(self, bug):
        g = seeded(27)
        self.bug = bug
        self.items = [
            [torch.randint(10, 700, (n,), generator=g) for n in (18 if i % 6 == 4 else size, 3, 4)]
            for i, size in enumerate(sizes())
        ]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        prompt, *replies = self.items[i]
        if not self.bug:
            prompt = prompt[-(16 - max(map(len, replies))) :]
        out, at = {}, torch.arange(16)
        for side, reply in zip(("chosen", "rejected"), replies):
            real = at < len(prompt) + len(reply)
            out[f"{side}_input_ids"] = torch.cat([prompt, reply, torch.zeros_like(at)])[:16]
            out[f"{side}_attention_mask"] = real.long()
            out[f"{side}_loss_mask"] = (real & (at >= len(prompt))).long()
        return out


HELD_OUT = {
    "tag-lists-transposed": (
        GH + "goldener-data/goldener/pull/250",
        "Lists of tags are transposed, so a batch has one list for each position, not each sample.",
        *pair(collating, tagged, keep_tags),
    ),
    "stop-target-padded-with-go": (
        GH + "mozilla/TTS/issues/606",
        "Stop targets are padded with 0, so frames after the end are taught to go on speaking.",
        *pair(collating, spectrograms, stop_targets),
    ),
    "padding-chosen-for-masking": (
        GH + "huggingface/transformers/issues/11155",
        "Padding can be drawn for masking, so it becomes a mask token with a label to predict.",
        *pair(collating, texts, hide_tokens),
    ),
    "mask-padded-with-pad-id": (
        GH + "JoakimEdin/medical-coding-reproducibility/issues/13",
        "The attention mask is padded with the padding id, which is 1, so padding is attended to.",
        *pair(collating, notes, pad_with_one),
    ),
    "real-zero-id-masked": (
        GH + "OpenGVLab/InternVL/issues/908",
        "The mask is made by comparing ids with 0, so a real token with that id is hidden.",
        *pair(collating, exclamations, mask_from_ids),
    ),
    "filter-leaves-nothing": (
        GH + "graphnet-team/graphnet/issues/424",
        "Events without pulses are filtered out, so a batch of only such events raises.",
        *pair(collating, events, join_events),
    ),
    "optional-field-closes-up": (
        GH + "sunlabuiuc/PyHealth/pull/1222",
        "Samples without a negative leave no gap in its list, so later ones pair up wrongly.",
        *pair(collating, record_links, gather_fields),
    ),
    "mixed-resolutions-stacked": (
        GH + "RolnickLab/ami-data-companion/pull/133",
        "Images are stacked as if they had one size, so a batch with two resolutions raises.",
        *pair(collating, trap_photos, stack_photos),
    ),
    "packed-labels-cross-texts": (
        GH + "NVIDIA-BioNeMo/bionemo-recipes/pull/1449",
        "First tokens in a pack keep their labels, so one text's end is to predict the next text.",
        *pair(collating, texts, flatten_texts),
    ),
    "tensor-labels-become-floats": (
        GH + "huggingface/transformers/pull/5250",
        "Only Python ints count as whole numbers, so class labels in tensors are cast to float.",
        *pair(collating, tensor_labelled, guess_label_type),
    ),
    "lengths-skip-a-pair": (
        GH + "chrischoy/DeepGlobalRegistration/issues/12",
        "A pair is left out of the lengths but not the clouds, so later lengths are misplaced.",
        *pair(collating, scan_pairs, list_scans),
    ),
    "end-label-replaces-last-token": (
        GH + "huggingface/trl/issues/2169",
        "The end token takes the place of the reply's last label and is missing from the ids.",
        *pair(collating, exchanges, close_reply),
    ),
    "last-window-not-counted": (
        GH + "karpathy/minGPT/pull/31",
        "The data set's len is one too small, so the last full window is never read.",
        *pair(reading, NextTokenWindows),
    ),
    "header-skipped-twice": (
        GH + "Modalities/modalities/issues/163",
        "Both the index and the reader add the header's size, so each read runs past its record.",
        *pair(reading, TokenFile),
    ),
    "folders-listed-apart": (
        GH + "Dana-Farber-AIOS/pathml/issues/56",
        "Images and masks are paired by place in two unsorted listings, so they do not match.",
        *pair(reading, TwoFolders),
    ),
    "mask-scaled-twice": (
        GH + "humanai-foundation/ArtExtract/pull/15",
        "The mask is divided by 255 twice, so its foreground is about 0.004 instead of 1.",
        *pair(reading, Paintings),
    ),
    "permutation-not-inverted": (
        GH + "scverse/annbatch/issues/256",
        "A batched read repeats its regrouping instead of undoing it, so rows are misplaced.",
        *pair(reading, RegroupedReads, shuffle=True),
    ),
    "len-ignores-duplicates": (
        GH + "huggingface/sentence-transformers/issues/2816",
        "The sampler's len assumes no sample is held back as a duplicate, so it miscounts batches.",
        *pair(distinct_loader),
    ),
    "shards-shuffled-apart": (
        GH + "huggingface/datasets/issues/5696",
        "Each process shuffles the shards its own way before the split, so some repeat or vanish.",
        *pair(reading, ShuffledShards, num_workers=2),
    ),
    "epoch-counted-in-workers": (
        GH + "webdataset/webdataset/issues/172",
        "The epoch count rises only in the workers' copies, so every pass has the same order.",
        *pair(reading, CountedEpochs, num_workers=2),
    ),
    "log-weights-erase-a-class": (
        GH + "Continvvm/continuum/issues/254",
        "Log-scaled class weights are 0 for the common class, so only the rare one is drawn.",
        *pair(softly_balanced_loader),
    ),
    "mixup-edits-partner-boxes": (
        GH + "Megvii-BaseDetection/YOLOX/pull/275",
        "Mixup changes the partner's stored boxes in place, so they stop matching its image.",
        *pair(reading, BlendedScenes),
    ),
    "second-pad-uses-old-width": (
        GH + "gjy3035/PCC-Net/pull/9",
        "The lower padding has the width from before the first, so an image needing both raises.",
        *pair(reading, CrowdTiles),
    ),
    "prompt-crowds-out-replies": (
        GH + "FareedKhan-dev/train-llm-from-scratch/pull/41",
        "A long prompt fills the window, so both sides are the same and have no reply to score.",
        *pair(reading, Preferences),
    ),
}
