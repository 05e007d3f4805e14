"""Further data loading faults, each a small buggy loader with a mended twin.

Model-written from search excerpts of public reports, without sight of audit's rules.

FURTHER: name -> (address, fault, make_buggy, make_mended); make_*() gives a DataLoader.
"""

import math
import random
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, get_worker_info

GH = "https://github.com/"
IGNORE = -100
EOS = 2


def token_rows(n=32):
    rng = np.random.default_rng(1)
    return [rng.integers(10, 900, rng.integers(4, 14)).tolist() for _ in range(n)]


def pictures(n=32):
    return torch.rand(n, 3, 10, 12, generator=torch.Generator().manual_seed(2))


def points(n):
    features = torch.randn(n, 5, generator=torch.Generator().manual_seed(3))
    return [(x.clone(), i % 4) for i, x in enumerate(features)]


def padded(rows, value=0, width=None, left=False):
    width = width or max(map(len, rows))
    gaps = [[value] * (width - len(row)) for row in rows]
    return torch.tensor([gap + row if left else row + gap for row, gap in zip(rows, gaps)])


def mask_for(rows, **options):
    return padded([[1] * len(row) for row in rows], **options)


def collating(data, collate, bug, shuffle=False):
    return DataLoader(data(), batch_size=4, shuffle=shuffle, collate_fn=partial(collate, bug=bug))


def reading(dataset, bug, **options):
    return DataLoader(dataset(bug), batch_size=4, **options)


def pair(make, *args, **options):
    return partial(make, *args, True, **options), partial(make, *args, False, **options)


# Collate functions


def utterances():
    g = torch.Generator().manual_seed(4)
    return [
        {"wave": torch.randn(3 * len(r), generator=g), "label": i % 7}
        for i, r in enumerate(token_rows())
    ]


def longest_first(batch, bug):
    ranked = sorted(batch, key=lambda s: -len(s["wave"]))
    return {
        "wave": padded([s["wave"].tolist() for s in ranked], 0.0),
        "lengths": torch.tensor([len(s["wave"]) for s in ranked]),
        "label": torch.tensor([s["label"] for s in (batch if bug else ranked)]),
    }


def instructions():
    return [{"input_ids": row, "labels": [IGNORE] * 2 + row[2:]} for row in token_rows()]


def pad_labels_in_samples(batch, bug):
    if not bug:
        batch = [dict(s) for s in batch]
    width = max(len(s["labels"]) for s in batch)
    for s in batch:
        s["labels"] = s["labels"] + [IGNORE] * (width - len(s["labels"]))
    rows = [s["input_ids"] for s in batch]
    labels = torch.tensor([s["labels"] for s in batch])
    return {"input_ids": padded(rows), "attention_mask": mask_for(rows), "labels": labels}


def fixed_width(batch, bug):
    rows = [s["input_ids"] for s in batch]
    return {
        "input_ids": padded(rows, width=16),
        "attention_mask": mask_for(rows, width=16),
        "labels": padded([s["labels"] for s in batch], IGNORE, width=None if bug else 16),
    }


def finished_texts():
    return [{"input_ids": [*row, EOS]} for row in token_rows()]


def pad_with_eos(batch, bug):
    rows = [s["input_ids"] for s in batch]
    ids, mask = padded(rows, EOS), mask_for(rows)
    labels = ids.masked_fill(ids == EOS if bug else mask == 0, IGNORE)
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def chats():
    return [
        {"input_ids": row, "loss_mask": [int(at >= len(row) // 2) for at in range(len(row))]}
        for row in token_rows()
    ]


def pad_left(batch, bug):
    rows = [s["input_ids"] for s in batch]
    return {
        "input_ids": padded(rows, left=True),
        "attention_mask": mask_for(rows, left=True),
        "loss_mask": padded([s["loss_mask"] for s in batch], left=not bug),
    }


def prompts_and_replies():
    encoded = [{"input_ids": row, "attention_mask": [1] * len(row)} for row in token_rows(64)]
    return [{"prompt": p, "reply": r} for p, r in zip(encoded[::2], encoded[1::2])]


def join_reply(batch, bug):
    rows = []
    for s in batch:
        size = len(s["reply"] if bug else s["reply"]["input_ids"])
        rows.append(s["prompt"]["input_ids"] + s["reply"]["input_ids"][:size])
    return {"input_ids": padded(rows), "attention_mask": mask_for(rows)}


def scenes():
    """Images with up to three corner-format boxes each, and a class from 1 to 5 for each box."""
    g = torch.Generator().manual_seed(5)
    out = []
    for i, image in enumerate(pictures()):
        count = (2, 0, 1, 3, 1)[i % 5]
        corner = 4 * torch.rand(count, 2, generator=g)
        boxes = torch.cat([corner, corner + 1 + 4 * torch.rand(count, 2, generator=g)], 1)
        out.append((image.clone(), boxes, torch.randint(1, 6, (count,), generator=g)))
    return out


def box_table(batch, bug):
    """One row a box: the image's place in the batch, the class, the corners."""
    found = [torch.cat([classes[:, None], boxes], 1) for _, boxes, classes in batch]
    if bug:
        found = [rows for rows in found if len(rows)]
    table = [F.pad(rows, (1, 0), value=place) for place, rows in enumerate(found)]
    return torch.stack([s[0] for s in batch]), torch.cat([torch.zeros(0, 6), *table])


def right_aligned_boxes(batch, bug):
    most = max(len(s[1]) for s in batch)
    all_boxes = torch.zeros(len(batch), most, 4)
    all_classes = torch.zeros(len(batch), most, dtype=torch.long)
    for row, (_, boxes, classes) in enumerate(batch):
        start = -len(boxes) if bug else most - len(boxes)
        all_boxes[row, start:] = boxes
        all_classes[row, start:] = classes
    return torch.stack([s[0] for s in batch]), all_boxes, all_classes


def tiles():
    return [
        {"image": image, "boxes": boxes} if len(boxes) else {"image": image}
        for image, boxes, _ in scenes()
    ]


def optional_boxes(batch, bug):
    out = {"image": torch.stack([s["image"] for s in batch])}
    if not bug:
        out["boxes"] = [s.get("boxes", torch.zeros(0, 4)) for s in batch]
    elif "boxes" in batch[0]:
        out["boxes"] = [s["boxes"] for s in batch]
    return out


def molecules():
    g = torch.Generator().manual_seed(6)
    out = []
    for row in token_rows():
        atoms = torch.arange(len(row))
        out.append(
            {
                "x": torch.randn(len(row), 3, generator=g),
                "edge_index": torch.stack([atoms, atoms.roll(1)]),
            }
        )
    return out


def merge_graphs(batch, bug):
    sizes = [len(s["x"]) for s in batch]
    shifts = [0, *(sizes if bug else accumulate(sizes))]
    return {
        "x": torch.cat([s["x"] for s in batch]),
        "edge_index": torch.cat([s["edge_index"] + shift for s, shift in zip(batch, shifts)], 1),
        "batch": torch.repeat_interleave(torch.tensor(sizes)),
    }


def refill(batch, data, bug):
    """Replace unreadable samples, which arrive as None, by readable ones drawn at random."""
    good = [s for s in batch if s is not None]
    while len(good) < len(batch):
        spare = data[random.randint(0, len(data) if bug else len(data) - 1)]
        if spare is not None:
            good.append(spare)
    return torch.stack([x for x, _ in good]), torch.tensor([y for _, y in good])


def refill_loader(bug):
    data = [None if i % 3 == 1 else s for i, s in enumerate(points(24))]
    return DataLoader(data, batch_size=4, collate_fn=partial(refill, data=data, bug=bug))


# Data sets, samplers and workers


class Species(Dataset):
    """The annotation file numbers its classes from 1."""

    classes = ("aster", "daisy", "iris", "poppy")

    def __init__(self, bug):
        self.images = pictures()
        annotations = [1 + i % 4 for i in range(len(self.images))]
        self.targets = annotations if bug else [a - 1 for a in annotations]

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        return self.images[i], self.targets[i]


class MergedIdentities(Dataset):
    """Two sources, each with four identities of its own numbered from 0."""

    def __init__(self, bug):
        self.images = pictures()
        first, second = torch.arange(16) // 4, torch.arange(16) // 4
        shift = first.max() + 1
        self.labels = (
            torch.cat([first, second]) + shift if bug else torch.cat([first, second + shift])
        )

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        return self.images[i], self.labels[i]


class StorePerClass(Dataset):
    def __init__(self, bug):
        self.bug, self.stores = bug, pictures().split(8)
        self.ends = list(accumulate(len(store) for store in self.stores))

    def __len__(self):
        return self.ends[-1]

    def __getitem__(self, i):
        label = before = 0
        for end in self.ends[:-1]:
            if i >= end:
                label += 1
                before = before + end if self.bug else end
        return self.stores[label][i - before], label


class Soundtracks(Dataset):
    """Mono audio of shape (time, 1), brought to four audio steps for each video frame."""

    def __init__(self, bug):
        g = torch.Generator().manual_seed(7)
        self.bug, self.video = bug, torch.rand(32, 6, 4, 4, generator=g)
        self.audio = [torch.randn(22 if i % 9 == 5 else 24, 1, generator=g) for i in range(32)]

    def __len__(self):
        return len(self.video)

    def __getitem__(self, i):
        short = 4 * len(self.video[i]) - len(self.audio[i])
        return self.video[i], F.pad(self.audio[i], (0, short) if self.bug else (0, 0, 0, short))


class MaskedCrops(Dataset):
    def __init__(self, bug):
        self.bug, self.images = bug, pictures()
        self.masks = (self.images[:, 0] > 0.5).long()

    def __len__(self):
        return len(self.images)

    def window(self):
        top, left = random.randint(0, 2), random.randint(0, 4)
        return ..., slice(top, top + 8), slice(left, left + 8)

    def __getitem__(self, i):
        window = self.window()
        return self.images[i][window], self.masks[i][self.window() if self.bug else window]


class MirroredViews(Dataset):
    """Images with a camera matrix, both mirrored half of the time."""

    def __init__(self, bug):
        self.bug, self.images = bug, pictures().numpy()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image = self.images[i]
        camera = np.array([[9, 0, 3 + i / 16], [0, 9, 4.5], [0, 0, 1]], np.float32)
        if random.random() < 0.5:
            mirrored = np.flip(image, -1)
            if not self.bug:
                image = mirrored
            camera[0, 2] = image.shape[-1] - camera[0, 2]
        return {"image": image.copy(), "camera": camera}


class NoisySignals(Dataset):
    def __init__(self, bug):
        self.items, self.rng = points(32), np.random.default_rng(8)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        x, y = self.items[i]
        return x + 0.1 * torch.from_numpy(self.rng.standard_normal(5, dtype=np.float32)), y


def reseed_noise(_worker):
    info = get_worker_info()
    info.dataset.rng = np.random.default_rng(info.seed)


def noise_loader(bug):
    return reading(NoisySignals, bug, num_workers=2, worker_init_fn=None if bug else reseed_noise)


def worker_place():
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


class KeyedStream(IterableDataset):
    def __init__(self, bug):
        self.bug, self.items = bug, points(32)

    def __iter__(self):
        me, workers = worker_place()
        for i, (x, _) in enumerate(self.items):
            if self.bug or i % workers == me:
                yield f"utt{i:03}", x


class DealtStream(IterableDataset):
    """Deals samples to the workers one at a time, or a whole batch at a time."""

    def __init__(self, bug):
        self.run, self.items = 1 if bug else 4, points(36)

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        me, workers = worker_place()
        return (s for i, s in enumerate(self.items) if i // self.run % workers == me)


class TableStream(IterableDataset):
    def __init__(self, bug):
        self.bug, self.items, self.cursor = bug, points(30), 0

    def __iter__(self):
        me, workers = worker_place()
        rows = self.items[me::workers]
        if not self.bug:
            yield from rows
            return
        while self.cursor < len(rows):
            self.cursor += 1
            yield rows[self.cursor - 1]
        self.cursor = 0


class GroupedBatches(Sampler):
    """Batches of one group each; the sampler stops once it has given as many as its len."""

    def __init__(self, groups, bug):
        self.groups, self.bug = groups, bug

    def __len__(self):
        if self.bug:
            return len(self.groups) // 4
        return sum(math.ceil(self.groups.count(g) / 4) for g in set(self.groups))

    def __iter__(self):
        waiting, batches = {}, []
        for i, group in enumerate(self.groups):
            waiting.setdefault(group, []).append(i)
            if len(waiting[group]) == 4:
                batches.append(waiting.pop(group))
        return iter([*batches, *waiting.values()][: len(self)])


def grouped_loader(bug):
    return DataLoader(
        points(35), batch_sampler=GroupedBatches([int(i % 3 == 0) for i in range(35)], bug)
    )


FURTHER = {
    "sorted-inputs-unsorted-labels": (
        GH + "asappresearch/slue-toolkit/issues/37",
        "Waves are sorted by length while their labels stay in arrival order.",
        *pair(collating, utterances, longest_first),
    ),
    "padding-written-into-samples": (
        GH + "huggingface/transformers/pull/27333",
        "Padded labels are stored back in the samples, so later they are wider than the ids.",
        *pair(collating, instructions, pad_labels_in_samples, shuffle=True),
    ),
    "labels-miss-fixed-width": (
        GH + "huggingface/transformers/issues/30521",
        "Ids are padded to a fixed width, but their per-token labels only to the batch's longest.",
        *pair(collating, instructions, fixed_width),
    ),
    "real-eos-ignored": (
        GH + "huggingface/trl/issues/976",
        "Padding is found by an id it shares with the end token, so real ends lose their labels.",
        *pair(collating, finished_texts, pad_with_eos),
    ),
    "loss-mask-on-other-side": (
        GH + "LAION-AI/Open-Assistant/issues/3657",
        "Ids are padded on the left and the loss mask on the right, so the two do not line up.",
        *pair(collating, chats, pad_left),
    ),
    "length-counts-keys": (
        GH + "LAION-AI/Open-Assistant/pull/2185",
        "A reply's length is taken from its mapping, not its ids, so it is cut to two tokens.",
        *pair(collating, prompts_and_replies, join_reply),
    ),
    "boxes-numbered-after-filter": (
        GH + "eriklindernoren/PyTorch-YOLOv3/issues/243",
        "Empty targets are removed before numbering, so later boxes point at the wrong image.",
        *pair(collating, scenes, box_table),
    ),
    "minus-zero-slice": (
        GH + "fastai/fastai/pull/1526",
        "With no boxes, the slice from -0 covers the whole row, and the assignment raises.",
        *pair(collating, scenes, right_aligned_boxes),
    ),
    "first-sample-decides-keys": (
        GH + "torchgeo/torchgeo/pull/4114",
        "Only the first sample is asked for boxes, so a mixed batch raises or loses them all.",
        *pair(collating, tiles, optional_boxes),
    ),
    "edge-shift-not-cumulative": (
        GH + "deepchem/deepchem/pull/3291",
        "Edges are shifted by the previous graph's size alone, not by all the nodes before them.",
        *pair(collating, molecules, merge_graphs),
    ),
    "spare-drawn-past-end": (
        GH + "project-lighter/lighter/issues/49",
        "The draw that replaces an unreadable sample can be len(data), so some epochs raise.",
        *pair(refill_loader),
    ),
    "classes-count-from-one": (
        GH + "pytorch/vision/issues/5766",
        "Labels keep the annotation file's numbering from 1, so the highest is out of range.",
        *pair(reading, Species),
    ),
    "merged-labels-collide": (
        GH + "DagnyT/hardnet/issues/25",
        "The label shift is added to both sources, so different identities share a label.",
        *pair(reading, MergedIdentities),
    ),
    "store-offset-summed-twice": (
        GH + "pytorch/vision/pull/177",
        "Cumulative offsets are summed again, so the fourth store raises IndexError.",
        *pair(reading, StorePerClass),
    ),
    "audio-padded-across-channels": (
        GH + "mpc001/auto_avsr/issues/18",
        "Short audio is padded along channels instead of time, so its batch cannot be stacked.",
        *pair(reading, Soundtracks),
    ),
    "image-and-mask-cropped-apart": (
        GH + "thuanz123/realfill/issues/4",
        "The image and its mask each get a random crop of their own, so they no longer line up.",
        *pair(reading, MaskedCrops),
    ),
    "flip-result-discarded": (
        GH + "Eaphan/NCLR/issues/10",
        "The mirrored image is thrown away while the camera matrix is still mirrored.",
        *pair(reading, MirroredViews),
    ),
    "generator-copied-to-workers": (
        GH + "TorchDSP/torchsig/issues/343",
        "Each worker gets a copy of the data set's own generator, so all add the same noise.",
        *pair(noise_loader),
    ),
    "stream-not-sharded": (
        GH + "espnet/espnet/pull/2081",
        "Every worker yields the whole stream, so each key comes twice.",
        *pair(reading, KeyedStream, num_workers=2),
    ),
    "each-worker-drops-a-tail": (
        GH + "facebookresearch/detectron2/pull/5035",
        "Samples are dealt singly to workers that each drop a tail, so a batch len counts is lost.",
        *pair(reading, DealtStream, num_workers=2, drop_last=True),
    ),
    "cursor-survives-early-exit": (
        GH + "NVIDIA-Merlin/NVTabular/issues/513",
        "After a pass is abandoned, the next starts where it stopped instead of at the beginning.",
        *pair(reading, TableStream),
    ),
    "grouped-len-rounds-down": (
        GH + "pytorch/vision/issues/9127",
        "The batch sampler's len rounds down and limits its output, so the tail never comes.",
        *pair(grouped_loader),
    ),
}
