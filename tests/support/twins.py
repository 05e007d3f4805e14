"""A pipeline for each of audit's laws. Each maker takes `bug`, and is mended when that is False."""

import dataclasses
import random
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Subset,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)

from support import collates
from support.collates import data_sets, lengths_of, mask_of, pad

TWINS = {}
N = 24
FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}


def twin(kind):
    def register(make):
        TWINS[make.__name__] = kind, make
        return make

    return register


def collate_twin(kind, data):
    def register(collate):
        TWINS[collate.__name__] = kind, lambda bug: (partial(collate, bug=bug), data())
        return collate

    return register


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
    TWINS[f"masking_{_fault}"] = (
        "wrong-labels",
        lambda bug, fault=_fault: (partial(masked, bug=bug and fault), texts()),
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


class Indexed(Dataset):
    """`read` is given the dataset and an index."""

    def __init__(self, read, **attributes):
        generator = torch.Generator().manual_seed(0)
        self.read, self.images = read, torch.rand(N, 3, 10, 12, generator=generator)
        vars(self).update(attributes)

    def __len__(self):
        return N

    def __getitem__(self, index):
        return self.read(self, index)

    def set_epoch(self, epoch):
        self.epoch = epoch


def loader_of(read, options=None, **attributes):
    return DataLoader(Indexed(read, **attributes), 4, shuffle=True, **options or {})


@twin("stored-data-changed")
def end_token_appended(bug):
    def read(self, index):
        row = self.rows[index] if bug else list(self.rows[index])
        row.append(2)
        return torch.tensor(row[-4:])

    return loader_of(read, rows=[[i + 3] * 4 for i in range(N)])


@twin("sample-overwritten")
def one_dict_for_all(bug):
    def read(self, index):
        sample = self.sample if bug else {}
        sample["image"] = self.images[index]
        return sample

    return loader_of(read, sample={})


@twin("index-ignored")
def cursor_for_index(bug):
    def read(self, index):
        self.at += 1
        return self.images[self.at % N if bug else index]

    return loader_of(read, at=0)


@twin("augmentation-repeats")
def cached_after_augmentation(bug):
    def read(self, index):
        image = self.cache.setdefault(index, self.images[index] + bug * torch.rand(()))
        return image + (not bug) * torch.rand(())

    return loader_of(read, cache={})


@twin("not-finite")
def blank_image_standardised(bug):
    def read(self, index):
        image = self.images[index] * (index != 17)
        return (image - image.mean()) / (image.std() + (0 if bug else 1e-6))

    return loader_of(read)


class Doubled(Subset):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)


class DoubledInBatchesToo(Doubled):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


@twin("getitems-differs")
def subset_subclass(bug):
    return DataLoader((Doubled if bug else DoubledInBatchesToo)(torch.rand(N, 3), range(N)), 4)


def flipped(tensor, flips):
    return tensor.flip(-1) if flips else tensor


@twin("augmented-apart")
def mask_flipped_apart(bug):
    def read(self, index):
        image, flips = self.images[index], random.random() < 0.5
        mask = flipped((image[0] > 0.5).long(), random.random() < 0.5 if bug else flips)
        return flipped(image, flips) + 0.02 * torch.randn_like(image), mask

    return loader_of(read)


@twin("augmented-apart")
def mask_cropped_apart(bug):
    def read(self, index):
        image, left = self.images[index], random.randrange(4)
        other = random.randrange(4) if bug else left
        return image[..., left : left + 8], (image[0] > 0.5)[..., other : other + 8]

    return loader_of(read)


def flipped_boxes(self, index):
    boxes, flips = torch.tensor([[1.0, 2, 4, 5 + index % 3]]), random.random() < 0.5
    if flips and self.fault != "still":
        width = 10 if self.fault == "height" else 12
        boxes[:, [0, 2]] = width - boxes[:, [0, 2] if self.fault == "unswapped" else [2, 0]]
    return flipped(self.images[index], flips), {"boxes": boxes}


for _fault in ("still", "height", "unswapped"):
    TWINS[f"boxes_{_fault}"] = (
        "augmented-apart",
        lambda bug, fault=_fault: loader_of(flipped_boxes, fault=bug and fault),
    )


@twin("seed-reset")
def collate_seeds_torch(bug):
    def collate(batch):
        generator = torch.manual_seed(0) if bug else None
        return default_collate(batch) + torch.rand((), generator=generator)

    return DataLoader(list(torch.rand(N, 3)), 4, collate_fn=collate)


def noisy(self, index):
    return self.images[index] + self.rng.random()


def reseed(worker):
    get_worker_info().dataset.rng = np.random.default_rng(torch.initial_seed())


def seed_by_worker(worker):
    get_worker_info().dataset.rng = np.random.default_rng(worker)


@twin("augmentation-repeats")
def workers_share_a_generator(bug):
    options = FORKED | {"worker_init_fn": None if bug else reseed}
    return loader_of(noisy, options, rng=np.random.default_rng(0))


@twin("augmentation-repeats")
def workers_seeded_alike_each_epoch(bug):
    options = FORKED | {"worker_init_fn": seed_by_worker if bug else reseed}
    return loader_of(noisy, options, rng=np.random.default_rng(0))


@twin("differs-with-workers")
def workers_miss_the_epoch(bug):
    options = FORKED | {"persistent_workers": bug}
    return loader_of(lambda self, index: self.images[index] + self.epoch, options, epoch=0)


@twin("worker-crash")
def workers_cannot_start(bug):
    options = FORKED | {"worker_init_fn": lambda worker: 1 / (not bug)}
    return loader_of(lambda self, index: self.images[index], options)


class Stream(IterableDataset):
    def __init__(self, share, size=N + 1):
        self.share, self.items = share, list(range(size))

    def __iter__(self):
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return ((torch.rand(2), i) for i in self.share(self.items, worker, workers))


def strided(items, worker, workers):
    return items[worker::workers]


def stream_twin(kind):
    def register(share):
        TWINS[share.__name__] = (
            kind,
            lambda bug: DataLoader(Stream(share if bug else strided), 4, **FORKED),
        )

    return register


@stream_twin("stream-duplicated")
def workers_all_read_everything(items, worker, workers):
    return items


@stream_twin("stream-duplicated")
def workers_shuffle_before_sharing(items, worker, workers):
    return random.sample(items, len(items))[worker::workers]


@stream_twin("never-drawn")
def workers_drop_the_remainder(items, worker, workers):
    each = len(items) // workers
    return items[worker * each : (worker + 1) * each]


@twin("epoch-exhausted")
def stream_kept_as_an_iterator(bug):
    items = iter(range(N))
    return DataLoader(Stream(lambda *_: items if bug else range(N)), 4)


class Buffered(IterableDataset):
    def __init__(self, bug):
        self.bug, self.buffer_size = bug, 5

    def __iter__(self):
        buffer = []
        for item in range(N):
            buffer.append(item)
            if len(buffer) > self.buffer_size:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from () if self.bug else buffer


@twin("never-drawn")
def shuffle_buffer_not_emptied(bug):
    return DataLoader(Buffered(bug), 4)


def labelled():
    return [(torch.tensor([float(i)]), int(i % 4 == 0)) for i in range(N)]


class Drawing:
    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return iter(self.draw())


@twin("drawn-twice")
def sampled_with_replacement(bug):
    draw = partial(torch.randint, N, (N,)) if bug else partial(torch.randperm, N)
    return DataLoader(labelled(), 4, sampler=Drawing(draw))


@twin("never-drawn")
def last_index_left_out(bug):
    return DataLoader(labelled(), 4, sampler=Drawing(partial(torch.randperm, N - bug)))


@twin("bad-batch")
def empty_last_batch(bug):
    starts = range(0, N + bug, 4)
    return DataLoader(
        labelled(), batch_sampler=Drawing(lambda: [[*range(N)][s : s + 4] for s in starts])
    )


class Seeded:
    def __init__(self, bug):
        self.bug, self.passes = int(bug), 0

    def __iter__(self):
        self.passes += 1 - self.bug
        return iter(np.random.default_rng(self.passes).permutation(N))


@twin("same-order")
def seeded_alike_each_epoch(bug):
    return DataLoader(labelled(), 4, sampler=Seeded(bug))


@twin("wrong-weights")
def weights_not_inverted(bug):
    sizes = torch.tensor([[18.0, 6.0][label] for _, label in labelled()])
    return DataLoader(labelled(), 4, sampler=WeightedRandomSampler(sizes if bug else 1 / sizes, N))


class SeededByRank(DistributedSampler):
    def __iter__(self):
        order = np.random.default_rng([self.epoch, self.rank]).permutation(N)
        return iter(order[self.rank :: self.num_replicas].tolist())


class Unpadded(DistributedSampler):
    def __iter__(self):
        order = np.random.default_rng(self.epoch).permutation(len(self.dataset))
        return iter(order[self.rank :: self.num_replicas].tolist())


@twin("ranks-overlap")
def ranks_shuffle_apart(bug):
    sampler = (SeededByRank if bug else DistributedSampler)(labelled(), 2, 0)
    return DataLoader(labelled(), 4, sampler=sampler)


@twin("ranks-uneven")
def ranks_not_padded(bug):
    sampler = (Unpadded if bug else DistributedSampler)(labelled()[:17], 2, 0)
    return DataLoader(labelled()[:17], 4, sampler=sampler)


@dataclasses.dataclass
class Pinnable(collates.Batch):
    def pin_memory(self):
        return Pinnable(self.x.pin_memory(), self.y.pin_memory())


@twin("not-pinned")
def dataclass_not_pinned(bug):
    def collate(batch):
        return (collates.Batch if bug else Pinnable)(*default_collate(batch))

    return DataLoader(labelled(), 4, collate_fn=collate, pin_memory=True)
