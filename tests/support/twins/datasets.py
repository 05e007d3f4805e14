"""Faults of map-style datasets, and of the workers that read them."""

import random
import re
from pathlib import PurePosixPath

import numpy as np
import torch
from torch.utils.data import (
    DataLoader,
    Dataset,
    Subset,
    default_collate,
    get_worker_info,
)

from support.twins.registry import FORKED, N, twin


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
    twin("augmented-apart", name=f"boxes_{_fault}")(
        lambda bug, fault=_fault: loader_of(flipped_boxes, fault=bug and fault)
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


@twin("augmented-apart", "moved in different ways")
def points_shuffled_without_their_parts(bug):
    def read(self, index):
        points, order = self.images[index].flatten(1).T[:30], torch.randperm(30)
        parts = (points[:, 0] * 6).long()
        return points[order], parts[torch.randperm(30) if bug else order]

    return loader_of(read)


@twin("randomness-unused")
def augmented_copy_thrown_away(bug):
    def read(self, index):
        augmented = flipped(self.images[index], random.random() < 0.5)
        return self.images[index] if bug else augmented

    return loader_of(read)


@twin("setting-ignored", "train=False")
def validation_set_augmented(bug):
    def read(self, index):
        return flipped(self.images[index], (self.train or bug) and random.random() < 0.5)

    return DataLoader(Indexed(read, train=False), 4)


@twin("stored-data-changed", "The first read")
def gaps_filled_in_place(bug):
    def read(self, index):
        row = self.rows[index] if bug else self.rows[index].clone()
        is_missing = row.isnan()
        return row.nan_to_num_().clone(), is_missing

    return loader_of(read, rows=torch.rand(N, 6).masked_fill(torch.eye(N, 6) == 1, torch.nan))


@twin("index-ignored", "Is part of the index left unused?")
def crop_number_unused(bug):
    def read(self, index):
        image, crop = divmod(index, 3)
        return self.images[image, :, 0 if bug else crop]

    return loader_of(read)


@twin("never-drawn", "records in dataset.images")
def index_counted_from_one(bug):
    return loader_of(lambda self, index: self.images[max(range(N)[index] - bug, 0)])


class Windows(Dataset):
    def __init__(self, stride, short):
        self.series, self.stride, self.short = torch.rand(61), stride, short

    def __len__(self):
        return (len(self.series) - 7) // self.stride + 1 - self.short

    def __getitem__(self, index):
        start = range(len(self))[index] * self.stride
        return self.series[start : start + 6], self.series[start + 6]


@twin("len-too-short", "There is room for another")
def last_window_left_out(bug):
    return DataLoader(Windows(3, bug), 4)


class Listed(Dataset):
    def __init__(self, short):
        self.names, self.short = [f"photo {i}" for i in range(N)], short

    def __len__(self):
        return len(self.names) - self.short

    def __getitem__(self, index):
        return torch.full((3,), float(index)), self.names[index]


@twin("len-too-short", "gives a whole sample too")
def len_one_short(bug):
    return DataLoader(Listed(bug), 4)


@twin("augmented-apart", 'sample[1]["image"]')
def second_patch_has_the_first_ones_mask(bug):
    def read(self, index):
        images = [flipped(self.images[index], random.random() < 0.5) for _ in range(2)]
        return [
            {"image": image, "mask": (images[0] if bug else image)[0] > 0.5} for image in images
        ]

    return loader_of(read)


def listed_pair(self, index):
    numbers = (int(re.match(r"\d+", names[index])[0]) for names in (self.files, self.mask_files))
    image, other = (self.images[number] for number in numbers)
    return image, other[0] > 0.5


@twin("files-mispaired", "'1.png' with '10_mask.png'")
def names_sorted_apart(bug):
    files = sorted(f"{number}.png" for number in range(N))
    masks = [name.replace(".", "_mask.") for name in files]
    return loader_of(listed_pair, files=files, mask_files=sorted(masks) if bug else masks)


@twin("files-mispaired", "'images/2.png' with 'masks/10.png'")
def zipped_names_inside_a_subset(bug):
    def read(self, index):
        return [self.images[int(path.stem)] for path in self.pairs[index]]

    files = [PurePosixPath(f"images/{number}.png") for number in range(N)]
    masks = ["masks" / PurePosixPath(path.name) for path in files]
    whole = Indexed(read, pairs=list(zip(files, sorted(masks) if bug else masks)))
    return DataLoader(Subset(whole, range(2, N)), 4)


@twin("transform-unused", "Subset never applies it")
def transform_set_on_a_subset(bug):
    whole = Indexed(lambda self, index: self.transform(self.images[index]), transform=torch.abs)
    part = Subset(whole, range(N // 2))
    (part if bug else whole).transform = torch.neg
    return DataLoader(part, 4)


@twin("fields-misaligned", "filtered or split")
def images_filtered_without_their_labels(bug):
    labels = [i % 3 for i in range(2 * N)]
    return loader_of(
        lambda self, index: (self.images[index], self.labels[index]),
        labels=labels if bug else labels[::2],
    )


class Augmenting(Indexed):
    def __getitem__(self, index):
        return flipped(self.images[index], self.augment and random.random() < 0.5)


@twin("setting-ignored", "augment=True")
def augment_never_read(bug):
    dataset = (Indexed if bug else Augmenting)(lambda self, i: self.images[i], augment=True)
    return DataLoader(dataset, 4, shuffle=True)


@twin("wrong-length", "before its padding")
def length_taken_after_padding(bug):
    def read(self, index):
        tokens = list(range(5 + index, 9 + index + index % 7))
        padded = tokens + [0] * (16 - len(tokens))
        return {"input_ids": torch.tensor(padded), "length": len(padded if bug else tokens)}

    return loader_of(read)
