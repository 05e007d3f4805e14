"""A further thirty publicly reported loading faults, restated on synthetic data, with mended twins.

Model-written, without sight of audit's rules. NEEDS_INTENTION was model-labelled beforehand, with
no audit run: it names the faults that only someone who knows the purpose could see.

FAULTS maps a name to (address, what is wrong, make_buggy, make_mended): ten in datasets, ten in
samplers, ten in workers and streams. As in a training loop, an epoch starts with a call to
set_epoch where the dataset or sampler has one. A resumed loader's first epoch is meant to be short,
and a loader for one of several ranks is meant to give only that rank's share.
"""

import copy
import math
import os
import random
import tempfile
import time
from collections import defaultdict
from functools import cache, partial
from itertools import accumulate, cycle, islice, product
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)
from torch_geometric.data import Batch, Data

from support.blind2_loading_faults import batched, chunks, fault, pad_to, waveforms
from support.blind_loading_faults import (
    feature_rows,
    labelled_images,
    random_below,
    seeded,
    shuffled,
    token_rows,
    worker_share,
)

# Datasets


class SequentialLabels:
    def remapping(self, ids):
        return {old: new for new, old in enumerate(ids[1:], 1)}

    def __call__(self, subject):
        source = subject["label"]["data"]
        remapped = source.clone()
        for old, new in self.remapping(source.unique().tolist()).items():
            remapped[source == old] = new
        return {**subject, "label": {**subject["label"], "data": remapped}}


class CompleteSequentialLabels(SequentialLabels):
    def remapping(self, ids):
        return {old: new for new, old in enumerate(ids)}


class Subjects(Dataset):
    def __init__(self, transform):
        self.scans, self.transform = torch.rand(32, 1, 6, 6, 6, generator=seeded(1)), transform
        self.label_maps = torch.tensor([3, 5, 9, 15, 16, 23])[(6 * self.scans).long()]

    def __len__(self):
        return len(self.scans)

    def __getitem__(self, index):
        subject = {"image": {"data": self.scans[index]}, "label": {"data": self.label_maps[index]}}
        return self.transform(subject)


class BrainVolumes(Dataset):
    def __init__(self, input_D=6, input_H=12, input_W=12):
        self.volumes = torch.randn(32, 24, 24, 6, generator=seeded(2))  # Width, height, depth.
        self.masks = torch.bucketize(self.volumes, torch.tensor([0.0, 1.0]))
        self.size = (input_D, input_H, input_W)

    def orient(self, volume):
        return volume

    def resize(self, volume):
        return F.interpolate(self.orient(volume)[None, None].float(), self.size)[0]

    def __len__(self):
        return len(self.volumes)

    def __getitem__(self, index):
        return self.resize(self.volumes[index]), self.resize(self.masks[index]).long()


class DepthFirstBrainVolumes(BrainVolumes):
    def orient(self, volume):
        return volume.permute(2, 1, 0)


def standardize_image(item):
    item["image"] = (item["image"] + 500) / 300
    return item


def add_channel_dimension(item):
    for field in ("image", "label"):
        item[field] = item[field][None]
    return item


class ChestSlices(Dataset):
    def __init__(self):
        images = np.random.default_rng(3).normal(-500, 300, (32, 8, 8)).astype(np.float32)
        self.items = [{"image": image, "label": (image > -300).astype(int)} for image in images]
        self.transforms = [standardize_image, add_channel_dimension]

    def fetch(self, index):
        return self.items[index]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        item = self.fetch(index)
        for transform in self.transforms:
            item = transform(item)
        return item


class CopiedChestSlices(ChestSlices):
    def fetch(self, index):
        return copy.deepcopy(self.items[index])


class FilmClips(Dataset):
    def __init__(self, num_frame=3, interval_list=(1, 2)):
        self.clips = torch.rand(32, 14, 3, 8, 8, generator=seeded(4))
        self.num_frame, self.interval_list = num_frame, interval_list

    def read(self, clip, frame_list):
        return [clip[position] for position, _ in enumerate(frame_list)]

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        clip = self.clips[index]
        interval = self.interval_list[random_below(len(self.interval_list))]
        reach = self.num_frame // 2 * interval
        centre = reach + random_below(len(clip) - 2 * reach)
        frame_list = torch.arange(centre - reach, centre + reach + 1, interval)
        gt = torch.stack(self.read(clip, frame_list))
        lq = (gt + 0.05 * torch.randn_like(gt)).clamp(0, 1)
        return {"lq": lq, "gt": gt, "key": f"clip_{index:03}", "frame_list": frame_list}


class WindowedFilmClips(FilmClips):
    def read(self, clip, frame_list):
        return [clip[frame] for frame in frame_list]


class TemporalEvenCrop:
    def __init__(self, size=4, n_samples=3):
        self.size, self.n_samples = size, n_samples

    def crop(self, frame_indices, start):
        first = frame_indices[start]
        return list(range(first, first + self.size))

    def __call__(self, frame_indices):
        step = (len(frame_indices) - self.size) // (self.n_samples - 1)
        return [self.crop(frame_indices, i * step) for i in range(self.n_samples)]


class SlicingTemporalEvenCrop(TemporalEvenCrop):
    def crop(self, frame_indices, start):
        return frame_indices[start : start + self.size]


class MultiClipVideos(Dataset):
    def __init__(self, temporal_crop, sample_t_stride=2):
        self.videos = torch.rand(32, 3, 24, 6, 6, generator=seeded(5))
        self.temporal_crop, self.sample_t_stride = temporal_crop, sample_t_stride

    def __len__(self):
        return len(self.videos)

    def __getitem__(self, index):
        video = self.videos[index]
        frame_indices = list(range(0, video.shape[1], self.sample_t_stride))
        clips = [video[:, frames] for frames in self.temporal_crop(frame_indices)]
        return clips, [index % 4] * len(clips)


def collate_clips(samples):
    return default_collate([pair for clips, targets in samples for pair in zip(clips, targets)])


class PresampledTriples(Dataset):
    """Each row holds a user, the item they chose and four negatives, one for each epoch."""

    first_negative = 1

    def __init__(self):
        self.rng = np.random.default_rng(8)
        items = np.stack([self.rng.choice(200, 5, replace=False) for _ in range(48)])
        self.rows = np.column_stack([np.arange(48) // 2, items])
        self.columns, self.reads = [], 0

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        if self.reads % len(self) == 0:
            if not self.columns:
                self.columns = list(self.rng.permutation(range(self.first_negative, 6)))
            self.column = self.columns.pop()
        self.reads += 1
        user, item, neg_item = self.rows[index, [0, 1, self.column]]
        return user, item, neg_item


class NegativeOnlyTriples(PresampledTriples):
    first_negative = 2


class SeriesWindows(Dataset):
    min_points = 1

    def __init__(self, context_length=16):
        self.series, self.window_size = waveforms(36, 7, 6, 16), context_length
        self.series[5::9] = [values[:1] for values in self.series[5::9]]
        self.windows = [
            (number, offset)
            for number, values in enumerate(self.series)
            if len(values) >= self.min_points
            for offset in range(0, len(values), self.window_size)
        ]

    def __len__(self):
        return len(self.windows)

    def __getitem__(self, index):
        number, offset = self.windows[index]
        points = self.series[number][offset : offset + self.window_size + 1]
        loss_masks = (torch.arange(self.window_size) < len(points) - 1).int()
        points = pad_to(points, self.window_size + 1)
        return {"input_ids": points[:-1], "labels": points[1:], "loss_masks": loss_masks}


class LongEnoughSeriesWindows(SeriesWindows):
    min_points = 2


class WeatherStates(Dataset):
    def __init__(self, ar_steps=3, num_past_forcing_steps=1, num_future_forcing_steps=1):
        self.state, self.forcing = torch.randn(44, 9, 4, generator=seeded(8)), None
        self.ar_steps, self.num_future_forcing_steps = ar_steps, num_future_forcing_steps
        self.lead = max(2, num_past_forcing_steps)

    def steps_needed(self):
        return self.lead + self.ar_steps + self.num_future_forcing_steps

    def __len__(self):
        return len(self.state) - self.steps_needed() + 1

    def __getitem__(self, index):
        if not 0 <= index < len(self):
            raise IndexError(index)
        start = index + self.lead
        target_times = torch.arange(start, start + self.ar_steps)
        init_states, target_states = self.state[start - 2 : start], self.state[target_times]
        forcing = torch.empty(self.ar_steps, self.state.shape[1], 0)
        return init_states, target_states, forcing, target_times


class UnforcedWeatherStates(WeatherStates):
    def steps_needed(self):
        return self.lead + self.ar_steps if self.forcing is None else super().steps_needed()


class PartialClouds(Dataset):
    def __init__(self, options):
        self.options, self.clouds = options, torch.rand(32, 48, 3, generator=seeded(9)) - 0.5
        cameras = torch.randn(8, 3, generator=seeded(10))
        self.renderings = [
            [cloud[(cloud @ camera).topk(20).indices] for camera in cameras]
            for cloud in self.clouds
        ]

    def __len__(self):
        return len(self.clouds)

    def __getitem__(self, index):
        view = -1
        if "n_renderings" in self.options:
            view = random_below(self.options["n_renderings"]) if self.options["shuffle"] else 0
        points = self.renderings[index][view]
        data = {"partial_cloud": points[torch.randperm(20)[:16]], "gtcloud": self.clouds[index]}
        return f"taxonomy_{index % 4}", f"model_{index:03}", data


class SphereCrop:
    def __init__(self, radius=0.7):
        self.radius = radius

    def is_per_point(self, value, count):
        return len(value) == count

    def __call__(self, data):
        centre = data.pos[random_below(len(data.pos))]
        inside = (data.pos - centre).norm(dim=1) < self.radius
        for key, value in data.to_dict().items():
            if self.is_per_point(value, len(inside)):
                data[key] = value[inside]
        return data


class TensorSphereCrop(SphereCrop):
    def is_per_point(self, value, count):
        return torch.is_tensor(value) and len(value) == count


class Fragments(Dataset):
    def __init__(self, transform):
        points = torch.rand(32, 60, 4, generator=seeded(11))
        self.fragments = [Data(pos=p[:, :3], x=p[:, 3:], grid_size=0.02) for p in points]
        self.transform = transform

    def __len__(self):
        return len(self.fragments)

    def __getitem__(self, index):
        return self.transform(self.fragments[index].clone())


# Samplers


def inverse_sqrt_of_outcomes(outcomes):
    return outcomes.double().rsqrt()


def inverse_sqrt_of_counts(outcomes):
    return outcomes.bincount().double().rsqrt()[outcomes]


def patient_loader(weigh):
    outcomes = (torch.arange(48) % 4 == 0).long()
    pairs = zip(token_rows(48, 12), outcomes)
    patients = [{"concept": row["input_ids"], "target": outcome} for row, outcome in pairs]
    sampler = WeightedRandomSampler(weigh(outcomes), num_samples=48, replacement=True)
    return DataLoader(patients, batch_size=8, sampler=sampler)


class PerClassSampler(Sampler):
    """Indices in an order that gives every batch m samples from each of its classes."""

    def __init__(self, labels, m, batch_size):
        self.members = defaultdict(list)
        for index, label in enumerate(labels):
            self.members[label].append(index)
        self.m, self.batch_size = m, batch_size

    def __len__(self):
        return sum(map(len, self.members.values()))

    def __iter__(self):
        for groups in zip(*(chunks(shuffled(own), self.m) for own in self.members.values())):
            for group in shuffled(groups):
                yield from group


def as_batch_sampler(sampler):
    return {"batch_sampler": sampler}


def as_sampler(sampler):
    return {"sampler": sampler, "batch_size": sampler.batch_size}


def per_class_loader(attach):
    images = labelled_images(48, 13)
    return DataLoader(images, **attach(PerClassSampler(images.tensors[1].tolist(), 2, 8)))


class RandomTraversal(Sampler):
    def __init__(self, indices, seed=0):
        self.indices = indices
        self.sampler = DistributedSampler(indices, num_replicas=1, rank=0, seed=seed)

    def set_epoch(self, epoch):
        self.sampler.set_epoch(epoch)

    def __len__(self):
        return len(self.sampler)

    def __iter__(self):
        return iter(self.sampler)


class MappedRandomTraversal(RandomTraversal):
    def __iter__(self):
        return (self.indices[position] for position in self.sampler)


def traversal_loader(order_class):
    order = order_class(indices=list(range(24, 64)))
    return DataLoader(labelled_images(64, 14), batch_size=4, sampler=order)


def identity_loader(sampled_list):
    frames = torch.rand(32, 2, 3, 8, 4, generator=seeded(15))
    tracklets = [(images, number // 4, number % 2) for number, images in enumerate(frames)]
    stills = [(image, pid, camid) for images, pid, camid in tracklets for image in images]
    source = {"tracklets": tracklets, "stills": stills}[sampled_list]
    sampler = PerClassSampler([pid for _, pid, _ in source], m=4, batch_size=8)
    return DataLoader(stills, drop_last=True, **as_sampler(sampler))


class BoundingBox(NamedTuple):
    minx: int
    maxx: int
    miny: int
    maxy: int


class Raster(Dataset):
    def __init__(self):
        self.tile = torch.rand(4, 45, 53, generator=seeded(16))
        self.bounds = BoundingBox(0, 53, 0, 45)

    def __len__(self):
        return 1

    def __getitem__(self, query):
        image = self.tile[:, query.miny : query.maxy, query.minx : query.maxx]
        return {"image": image, "bbox": torch.tensor(query)}


class GridSampler(Sampler):
    rounding = staticmethod(math.floor)

    def __init__(self, dataset, size=8, stride=8):
        self.roi, self.size, self.stride = dataset.bounds, size, stride

    def starts(self, low, high):
        steps = self.rounding((high - low - self.size) / self.stride)
        return [min(low + i * self.stride, high - self.size) for i in range(steps + 1)]

    def __len__(self):
        return len(self.starts(*self.roi[:2])) * len(self.starts(*self.roi[2:]))

    def __iter__(self):
        for y, x in product(self.starts(*self.roi[2:]), self.starts(*self.roi[:2])):
            yield BoundingBox(x, x + self.size, y, y + self.size)


class CoveringGridSampler(GridSampler):
    rounding = staticmethod(math.ceil)


def grid_loader(sampler_class):
    raster = Raster()
    return DataLoader(raster, batch_size=6, sampler=sampler_class(raster))


def whole_batches(datasets, batch_size):
    return [rows[: len(rows) - len(rows) % batch_size] for rows in datasets]


class SingleDatasetBatchSampler(Sampler):
    def __init__(self, datasets, batch_size):
        self.sizes = [len(rows) for rows in whole_batches(datasets, batch_size)]
        self.batch_size = batch_size

    def __len__(self):
        return sum(self.sizes) // self.batch_size

    def __iter__(self):
        batches = []
        for offset, size in zip(accumulate(self.sizes, initial=0), self.sizes):
            batches += chunks(shuffled(range(offset, offset + size)), self.batch_size)
        yield from shuffled(batches)


def collate_retrieval(rows):
    query = torch.stack([row["query"] for row in rows])
    return {"query": query, "pos_target": [row["pos_target"] for row in rows]}


def retrieval_loader(trim_first):
    pages = list(labelled_images(23, 17).tensors[0])
    passages = [row["input_ids"] for row in token_rows(26, 18, length=20)]
    pairs = zip(token_rows(49, 17), pages + passages)
    rows = [{"query": row["input_ids"], "pos_target": target} for row, target in pairs]
    datasets = [rows[:23], rows[23:]]
    if trim_first:
        datasets = whole_batches(datasets, 4)
    sampler = SingleDatasetBatchSampler(datasets, 4)
    return DataLoader(ConcatDataset(datasets), batch_sampler=sampler, collate_fn=collate_retrieval)


def detection_samples(group_ids, seed):
    generator, samples = seeded(seed), []
    for index, group in enumerate(group_ids):
        image = torch.rand(3, *[(8, 12), (12, 8), (8, 16), (16, 8)][group], generator=generator)
        corner = 3 * torch.rand(1 + index % 3, 2, generator=generator)
        labels = torch.randint(1, 5, (len(corner),), generator=generator)
        boxes = torch.cat([corner, corner + 4], 1)
        samples.append((image, {"boxes": boxes, "labels": labels, "image_id": index}))
    return samples


def collate_lists(samples):
    return tuple(zip(*samples))


class FillingGroupSampler(Sampler):
    def __init__(self, sampler, group_ids, batch_size=8):
        self.sampler, self.group_ids, self.batch_size = sampler, group_ids, batch_size

    def filler(self, members, count):
        return members[:count]

    def __len__(self):
        return len(self.sampler) // self.batch_size

    def __iter__(self):
        seen, waiting, owed = defaultdict(list), defaultdict(list), len(self)
        for index in self.sampler:
            group = self.group_ids[index]
            seen[group].append(index)
            waiting[group].append(index)
            if len(waiting[group]) == self.batch_size:
                owed -= 1
                yield waiting.pop(group)
        for group in sorted(waiting, key=lambda group: -len(waiting[group]))[:owed]:
            batch = waiting[group] + self.filler(seen[group], self.batch_size - len(waiting[group]))
            assert len(batch) == self.batch_size
            yield batch


class CyclingGroupSampler(FillingGroupSampler):
    def filler(self, members, count):
        return list(islice(cycle(members), count))


def aspect_ratio_loader(sampler_class):
    group_ids = [0] * 18 + [1] * 18 + [2] * 9 + [3] * 3
    samples = detection_samples(group_ids, 19)
    sampler = sampler_class(RandomSampler(samples), group_ids)
    return DataLoader(samples, batch_sampler=sampler, collate_fn=collate_lists)


class OrderedGroupSampler(Sampler):
    def __init__(self, sampler, group_ids, batch_size=3):
        self.sampler, self.batch_size = sampler, batch_size
        self.group_ids = torch.tensor(group_ids)

    def clusters(self, order):
        return [order[self.group_ids[order] == group] for group in self.group_ids.unique()]

    def prepare(self):
        order = list(self.sampler)
        clusters = self.clusters(torch.tensor(order))
        batches = [batch for cluster in clusters for batch in cluster.split(self.batch_size)]
        batches.sort(key=lambda batch: order.index(batch[0].item()))
        return [batch.tolist() for batch in batches]

    def __len__(self):
        return len(self.prepare())

    def __iter__(self):
        yield from self.prepare()


class PresentGroupSampler(OrderedGroupSampler):
    def clusters(self, order):
        return [cluster for cluster in super().clusters(order) if len(cluster)]


def subset_group_loader(sampler_class):
    group_ids = [0] * 12 + [1] * 44
    sampler = sampler_class(SubsetRandomSampler(range(20, 56)), group_ids)
    samples = detection_samples(group_ids, 20)
    return DataLoader(samples, batch_sampler=sampler, collate_fn=collate_lists)


class ProxySampler(DistributedSampler):
    def __init__(self, sampler, num_replicas, rank):
        super().__init__(sampler, num_replicas=num_replicas, rank=rank, shuffle=False)
        self.sampler = sampler

    def draw(self):
        self.sampler.generator.manual_seed(self.epoch)
        passes = math.ceil(self.total_size / len(self.sampler))
        return [index for _ in range(passes) for index in self.sampler]

    def __iter__(self):
        indices = self.draw()
        if len(indices) != self.total_size:
            raise RuntimeError(f"drew {len(indices)} indices for {self.total_size} places")
        return iter(indices[self.rank :: self.num_replicas])


class TrimmingProxySampler(ProxySampler):
    def draw(self):
        return super().draw()[: self.total_size]


def proxy_loader(sampler_class):
    weights = [2.0] * 31 + [1.0] * 32
    weighted = WeightedRandomSampler(weights, num_samples=63, generator=seeded(21))
    sampler = sampler_class(weighted, num_replicas=2, rank=0)
    return DataLoader(feature_rows(63, 21), batch_size=4, sampler=sampler)


class EvaluationShard(Sampler):
    def __init__(self, sampler, num_replicas, rank):
        self.sampler, self.num_replicas, self.rank = sampler, num_replicas, rank

    def has_extra(self, remainder):
        return remainder < self.rank

    def __len__(self):
        share, remainder = divmod(len(self.sampler), self.num_replicas)
        return share + self.has_extra(remainder)

    def __iter__(self):
        return islice(self.sampler, self.rank, None, self.num_replicas)


class CountedEvaluationShard(EvaluationShard):
    def has_extra(self, remainder):
        return self.rank < remainder


def evaluation_loader(shard_class):
    generator = seeded(22)
    spikes = torch.poisson(torch.full((57, 10, 6), 2.0), generator=generator)
    velocities = torch.randn(57, 10, 2, generator=generator)
    windows = [{"spikes": counts, "velocity": v} for counts, v in zip(spikes, velocities)]
    sampler = shard_class(SequentialSampler(windows), num_replicas=2, rank=0)
    return DataLoader(windows, batch_size=4, sampler=sampler)


# Workers and streams


class CachedSkyStream(IterableDataset):
    def __init__(self, data, n_batches, batch_size):
        self.data, self.n_batches, self.batch_size = data, n_batches, batch_size

    def __iter__(self):
        for rows in chunks(shuffled(self.data), self.batch_size)[: self.n_batches]:
            yield default_collate(rows)


def iterable_sky(data):
    return DataLoader(CachedSkyStream(data, 8, 4), batch_size=None, num_workers=2)


def mappable_sky(data):
    return DataLoader(data, batch_size=4, shuffle=True, num_workers=2)


def sky_loader(load):
    generator = seeded(23)
    background = 0.2 * torch.rand(32, 1, 8, 8, generator=generator)
    n_sources = (torch.rand(32, 8, 8, generator=generator) < 0.2).long()
    data = [
        {"images": sky + 0.7 * counts, "background": sky, "tile_catalog": {"n_sources": counts}}
        for sky, counts in zip(background, n_sources)
    ]
    return load(data)


class FormattedStream(IterableDataset):
    def __init__(self, chunk_size=16):
        self.rows, self.chunk_size = token_rows(64, 24), chunk_size
        self.start = self.shard_example_idx = 0

    def state_dict(self):
        return {"shard_example_idx": self.shard_example_idx}

    def load_state_dict(self, state):
        self.start = state["shard_example_idx"]

    def read_size(self):
        return self.chunk_size

    def __iter__(self):
        self.shard_example_idx, self.start = self.start, 0
        worker, workers = worker_share()
        for table in chunks(self.rows[self.shard_example_idx :], self.read_size())[worker::workers]:
            self.shard_example_idx += len(table)
            yield from table


class RowwiseFormattedStream(FormattedStream):
    def read_size(self):
        return 1


def resumed_stream_loader(stream_class):
    interrupted, resumed = batched(stream_class), batched(stream_class)
    list(islice(interrupted, 5))
    resumed.dataset.load_state_dict(interrupted.dataset.state_dict())
    return resumed


class RowStream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        worker, workers = worker_share()
        yield from self.rows[worker::workers]


def prepared_loader(kept_settings):
    given = DataLoader(RowStream(feature_rows(41, 25)), batch_size=4, drop_last=True)
    return DataLoader(given.dataset, **{name: getattr(given, name) for name in kept_settings})


class BucketedLatents(Dataset):
    def __init__(self, batch_size=4):
        generator = seeded(26)
        self.buckets = [
            [
                {"latents": latents, "llm": torch.randn(5, 8, generator=generator)}
                for latents in torch.randn(24, 4, *resolution, generator=generator)
            ]
            for resolution in [(6, 6), (4, 8)]
        ]
        self.batch_size, self.batches, self.owner = batch_size, None, None

    def arrange(self, batches):
        return shuffled(batches)

    def __len__(self):
        return sum(math.ceil(len(bucket) / self.batch_size) for bucket in self.buckets)

    def __getitem__(self, index):
        if self.owner != os.getpid():
            batches = [rows for bucket in self.buckets for rows in chunks(bucket, self.batch_size)]
            self.batches, self.owner = self.arrange(batches), os.getpid()
        return default_collate(self.batches[index])


class SameOrderBucketedLatents(BucketedLatents):
    def arrange(self, batches):
        return batches


def latent_loader(dataset_class):
    return DataLoader(
        dataset_class(),
        batch_size=1,
        shuffle=True,
        collate_fn=itemgetter(0),
        num_workers=2,
        persistent_workers=True,
    )


class FineTuningStream(IterableDataset):
    def __init__(self):
        self.examples = [row["input_ids"] for row in token_rows(48, 27, length=13)]
        self.data_rank, self.data_world_size = worker_share()

    def share(self):
        return self.data_rank, self.data_world_size

    def __iter__(self):
        rank, world_size = self.share()
        for pack in chunks(self.examples[rank::world_size], 2):
            yield {
                "input_ids": torch.cat([tokens[:-1] for tokens in pack]),
                "target_ids": torch.cat([tokens[1:] for tokens in pack]),
                "position_ids": torch.cat([torch.arange(len(tokens) - 1) for tokens in pack]),
            }


class LateShardingFineTuningStream(FineTuningStream):
    def share(self):
        return worker_share()


def fine_tuning_loader(stream_class):
    return DataLoader(stream_class(), batch_size=1, num_workers=2, prefetch_factor=2)


@cache
def homography_folder():
    folder, generator = tempfile.TemporaryDirectory(), seeded(28)
    images, labels = (
        torch.rand(48, 128, generator=generator),
        torch.randn(48, 8, generator=generator),
    )
    Path(folder.name, "train.bin").write_bytes(images.numpy().tobytes() + labels.numpy().tobytes())
    return folder


class Homographies(Dataset):
    def __init__(self):
        self.path = Path(homography_folder().name, "train.bin")
        self.db = self.path.open("rb", buffering=0)

    def __del__(self):
        self.db.close()

    def read(self, db, start, count):
        db.seek(4 * start)
        time.sleep(0.002)  # The time that the storage takes to answer.
        return torch.from_numpy(np.frombuffer(db.read(4 * count), np.float32).copy())

    def sample(self, db, index):
        images = self.read(db, 128 * index, 128).view(2, 8, 8)
        return {"images": images, "labels": self.read(db, 128 * len(self) + 8 * index, 8)}

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return self.sample(self.db, index)


class ReopenedHomographies(Homographies):
    def __getitem__(self, index):
        with self.path.open("rb", buffering=0) as db:
            return self.sample(db, index)


def seed_from_rank(worker_id, rank=0, seed=11):
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed + rank)


def seed_from_rank_and_worker(worker_id, rank=0, seed=11):
    seed_from_rank(worker_id, rank, seed + worker_id)


class JitteredDetections(Dataset):
    def __init__(self):
        self.samples = detection_samples([0] * 32, 29)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        image, target = self.samples[index]
        gains = torch.tensor(np.random.uniform(0.6, 1.0, (3, 1, 1)), dtype=torch.float32)
        return image * gains, torch.column_stack([target["boxes"], target["labels"]])


def collate_images_and_boxes(samples):
    images, boxes = zip(*samples)
    return torch.stack(images), list(boxes)


def jittered_loader(init):
    return batched(
        JitteredDetections,
        shuffle=True,
        drop_last=True,
        collate_fn=collate_images_and_boxes,
        num_workers=2,
        persistent_workers=True,
        worker_init_fn=init,
    )


class SlidePatches(Dataset):
    def __init__(self, patch_size=8):
        corners = product(range(0, 48, patch_size), repeat=2)
        self.patches = [(x, y, patch_size, patch_size) for y, x in corners]

    def worker_init(self, worker_id=None):
        self.slide = torch.rand(3, 48, 48, generator=seeded(30))

    def __len__(self):
        return len(self.patches)

    def __getitem__(self, index):
        x, y, width, height = self.patches[index]
        return self.slide[:, y : y + height, x : x + width], torch.tensor(self.patches[index])


def slide_loader(open_without_workers, num_workers=0):
    patches = SlidePatches()
    if open_without_workers and num_workers == 0:
        patches.worker_init()
    init = patches.worker_init
    return DataLoader(patches, batch_size=4, num_workers=num_workers, worker_init_fn=init)


class MappedStream(IterableDataset):
    def __init__(self, source, function=copy.copy):
        self.source, self.function = source, function

    def __iter__(self):
        return map(self.function, self.source)


def halve_features(row):
    return {**row, "features": row["features"] / 2}


def extend_pipe(datapipe, worker_info):
    return MappedStream(datapipe, halve_features)


def call_user_init(user_init, worker_id):
    info = get_worker_info()
    user_init(info.dataset.source, info)


def adopt_user_init(user_init, worker_id):
    info = get_worker_info()
    info.dataset.source = user_init(info.dataset.source, info)


def pipe_loader(process_init):
    init = partial(process_init, extend_pipe)
    return batched(
        MappedStream, RowStream(feature_rows(40, 31)), num_workers=1, worker_init_fn=init
    )


class SteppedTables(IterableDataset):
    def __init__(self, rank=1, world_size=2):
        pairs = zip(labelled_images(64, 32).tensors[0], token_rows(64, 32))
        self.tables = [[{"image": image, "t5_tokens": row["input_ids"]}] for image, row in pairs]
        self.rank, self.world_size = rank, world_size

    def first_row(self, rows_before):
        return self.rank

    def own_rows(self):
        for table, before in zip(self.tables, accumulate(map(len, self.tables), initial=0)):
            yield from table[self.first_row(before) :: self.world_size]

    def __iter__(self):
        worker, workers = worker_share()
        return islice(self.own_rows(), worker, None, workers)


class CarryingSteppedTables(SteppedTables):
    def first_row(self, rows_before):
        return (self.rank - rows_before) % self.world_size


FAULTS = {
    "lowest_label_left_unmapped": fault(
        "TorchIO-project/torchio/pull/841",
        "Renumbering takes the lowest label for zero and leaves it, so it merges with another.",
        partial(batched, Subjects),
        SequentialLabels(),
        CompleteSequentialLabels(),
        shuffle=True,
    ),
    "volume_resized_along_wrong_axes": fault(
        "Tencent/MedicalNet/issues/9",
        "Volumes stored with depth last are resized as though depth came first.",
        batched,
        BrainVolumes,
        DepthFirstBrainVolumes,
        shuffle=True,
    ),
    "transforms_rewrite_stored_items": fault(
        "eisen-ai/eisen-core/pull/8",
        "Transforms assign into the stored dictionaries, so their effects pile up with each epoch.",
        batched,
        ChestSlices,
        CopiedChestSlices,
        shuffle=True,
    ),
    "frames_read_by_loop_counter": fault(
        "raywzy/Bringing-Old-Films-Back-to-Life/issues/32",
        "A window of frames is drawn, but the loop's counter reads the clip's opening instead.",
        batched,
        FilmClips,
        WindowedFilmClips,
        shuffle=True,
    ),
    "even_crop_undoes_stride": fault(
        "kenshohara/3D-ResNets-PyTorch/issues/254",
        "The crop counts frames afresh from its start, which undoes the temporal subsampling.",
        partial(batched, MultiClipVideos),
        TemporalEvenCrop(),
        SlicingTemporalEvenCrop(),
        collate_fn=collate_clips,
    ),
    "positive_column_drawn_as_negative": fault(
        "zyang1580/SML/issues/2",
        "The columns of negatives start one early, so in some epochs the negative is the positive.",
        batched,
        PresampledTriples,
        NegativeOnlyTriples,
        shuffle=True,
    ),
    "series_too_short_for_a_target": fault(
        "Time-MoE/Time-MoE/pull/63",
        "A series of one point still gets a window, in which no step counts towards the loss.",
        batched,
        SeriesWindows,
        LongEnoughSeriesWindows,
        shuffle=True,
    ),
    "length_reserves_absent_forcing": fault(
        "mllam/neural-lam/pull/735",
        "The length leaves room for future forcing where there is none, and loses the last window.",
        batched,
        WeatherStates,
        UnforcedWeatherStates,
        shuffle=True,
    ),
    "only_one_viewpoint_used": fault(
        "hzxie/GRNet/pull/27",
        "The options omit the number of renderings, so training sees one viewpoint of the eight.",
        partial(batched, PartialClouds),
        {"shuffle": True},
        {"shuffle": True, "n_renderings": 8},
        shuffle=True,
    ),
    "crop_measures_scalar_attribute": fault(
        "torch-points3d/torch-points3d/issues/476",
        "Masking the points takes the length of every attribute, and raises on a float.",
        partial(batched, Fragments),
        SphereCrop(),
        TensorSphereCrop(),
        collate_fn=Batch.from_data_list,
    ),
    "weights_from_outcomes_not_counts": fault(
        "FGA-DIKU/BONSAI/issues/254",
        "Weights invert the outcomes and not their counts, so those of negatives are infinite.",
        patient_loader,
        inverse_sqrt_of_outcomes,
        inverse_sqrt_of_counts,
    ),
    "index_sampler_given_as_batch_sampler": fault(
        "KevinMusgrave/pytorch-metric-learning/issues/611",
        "A sampler of single indices is passed as batch_sampler, so fetching a batch raises.",
        per_class_loader,
        as_batch_sampler,
        as_sampler,
    ),
    "positions_served_for_chosen_indices": fault(
        "libffcv/ffcv/issues/90",
        "The order gives positions in the list of chosen indices, not the indices found there.",
        traversal_loader,
        RandomTraversal,
        MappedRandomTraversal,
    ),
    "sampler_built_on_tracklets": fault(
        "KaiyangZhou/deep-person-reid/issues/48",
        "The sampler indexes tracklets and the loader their images, so half are never reached.",
        identity_loader,
        "tracklets",
        "stills",
    ),
    "grid_stops_short_of_edge": fault(
        "torchgeo/torchgeo/pull/630",
        "The number of grid steps is rounded down, so no patch covers the tile's far edges.",
        grid_loader,
        GridSampler,
        CoveringGridSampler,
    ),
    "offsets_from_trimmed_datasets": fault(
        "illuin-tech/colpali/pull/276",
        "Only the sampler trims the datasets, so its offsets slip and batches mix images and text.",
        retrieval_loader,
        False,
        True,
    ),
    "group_too_small_to_fill_batch": fault(
        "pytorch/vision/pull/1677",
        "A batch is topped up with one pass over its group, too few for a rare shape, and raises.",
        aspect_ratio_loader,
        FillingGroupSampler,
        CyclingGroupSampler,
    ),
    "group_absent_from_subset": fault(
        "facebookresearch/maskrcnn-benchmark/issues/1176",
        "A group with no sampled member gives an empty batch, and reading its first index raises.",
        subset_group_loader,
        OrderedGroupSampler,
        PresentGroupSampler,
    ),
    "padding_overshoots_size_check": fault(
        "pytorch/ignite/issues/1191",
        "Indices are padded with a whole further pass, and the check on their number then raises.",
        proxy_loader,
        ProxySampler,
        TrimmingProxySampler,
    ),
    "remainder_counted_for_wrong_ranks": fault(
        "neuro-galaxy/torch_brain/pull/217",
        "A reversed comparison leaves the odd sample out of the length of the rank that gets it.",
        evaluation_loader,
        EvaluationShard,
        CountedEvaluationShard,
    ),
    "each_worker_gives_every_batch": fault(
        "prob-ml/bliss/pull/760",
        "Every worker yields the epoch's whole quota of batches, so the epoch is twice as long.",
        sky_loader,
        iterable_sky,
        mappable_sky,
    ),
    "saved_position_runs_a_chunk_ahead": fault(
        "huggingface/datasets/pull/8147",
        "The position moves on by a chunk before its rows are given, so resuming skips the rest.",
        resumed_stream_loader,
        FormattedStream,
        RowwiseFormattedStream,
    ),
    "rebuilt_loader_loses_drop_last": fault(
        "huggingface/accelerate/issues/209",
        "Rebuilding a stream's loader keeps batch_size but not drop_last, so a short batch comes.",
        prepared_loader,
        ("batch_size",),
        ("batch_size", "drop_last"),
    ),
    "workers_shuffle_own_batch_tables": fault(
        "kohya-ss/musubi-tuner/pull/287",
        "Each worker's copy orders its batches differently, so some come twice and some never.",
        latent_loader,
        BucketedLatents,
        SameOrderBucketedLatents,
    ),
    "worker_share_fixed_in_constructor": fault(
        "PrimeIntellect-ai/prime-rl/pull/3301",
        "The share is worked out before there are workers, so each of them streams everything.",
        fine_tuning_loader,
        FineTuningStream,
        LateShardingFineTuningStream,
    ),
    "open_file_shared_by_workers": fault(
        "pytorch/pytorch/issues/11887",
        "Forked workers read through one open file, so they get wrong values or raise.",
        batched,
        Homographies,
        ReopenedHomographies,
        shuffle=True,
        num_workers=2,
        multiprocessing_context="fork",
    ),
    "worker_seed_omits_worker_id": fault(
        "bubbliiiing/yolo3-pytorch/pull/186",
        "Every worker is given the same seed, so they all draw the same augmentations.",
        jittered_loader,
        seed_from_rank,
        seed_from_rank_and_worker,
    ),
    "slide_opened_only_in_workers": fault(
        "SBU-BMI/wsinfer/issues/137",
        "Only worker_init_fn opens the slide, so a loader without workers raises.",
        slide_loader,
        False,
        True,
    ),
    "pipe_from_worker_init_discarded": fault(
        "meta-pytorch/data/issues/1083",
        "The pipe that the user's worker set-up returns is thrown away, so its map never runs.",
        pipe_loader,
        call_user_init,
        adopt_user_init,
    ),
    "rank_offset_restarts_in_each_table": fault(
        "pytorch/torchtitan/pull/2631",
        "A rank's offset applies anew to each one-row table, so every rank but zero gets nothing.",
        batched,
        SteppedTables,
        CarryingSteppedTables,
    ),
}

NEEDS_INTENTION = {
    "lowest_label_left_unmapped",
    "volume_resized_along_wrong_axes",
    "frames_read_by_loop_counter",
    "even_crop_undoes_stride",
    "length_reserves_absent_forcing",
    "only_one_viewpoint_used",
    "positions_served_for_chosen_indices",
    "grid_stops_short_of_edge",
    "saved_position_runs_a_chunk_ahead",
    "rebuilt_loader_loses_drop_last",
    "pipe_from_worker_init_discarded",
}
