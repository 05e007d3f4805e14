"""Thirty more publicly reported loading faults, restated on synthetic data, with mended twins.

Model-written, without sight of audit's rules. NEEDS_INTENTION was model-labelled before any
audit was run: it names the faults that only someone who knows the purpose could see.

FAULTS maps a name to (address, what is wrong, make_buggy, make_mended): ten in datasets, ten in
samplers, ten in workers and streams. As in a training loop, an epoch starts with a call to
set_epoch where the dataset or sampler has one. A resumed loader's first epoch is meant to be short.
"""

import math
import os
import random
import tempfile
import time
from bisect import bisect_right
from functools import cache, partial
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    Sampler,
    SubsetRandomSampler,
    get_worker_info,
)
from torch_geometric.data import Batch, Data

from support.blind_loading_faults import (
    coin,
    feature_rows,
    labelled_images,
    random_below,
    seeded,
    shuffled,
    token_rows,
    worker_share,
)

PAD, CLS, SEP, IGNORE_INDEX = 0, 1, 2, -100


def batched(dataset_class, *args, **options):
    return DataLoader(dataset_class(*args), batch_size=4, **options)


def sentences(count, seed, shortest=4, longest=30):
    generator = seeded(seed)
    lengths = torch.randint(shortest, longest + 1, (count,), generator=generator).tolist()
    return [torch.randint(5, 500, (length,), generator=generator) for length in lengths]


def waveforms(count, seed, shortest, longest):
    generator = seeded(seed)
    lengths = torch.randint(shortest, longest + 1, (count,), generator=generator).tolist()
    return [0.1 * torch.randn(length, generator=generator) for length in lengths]


def ring_graphs(sizes, seed):
    generator, graphs = seeded(seed), []
    for i, size in enumerate(sizes):
        nodes = torch.arange(size)
        x, edge_index = (
            torch.rand(size, 5, generator=generator),
            torch.stack([nodes, nodes.roll(1)]),
        )
        graphs.append(Data(x=x, edge_index=edge_index, y=torch.tensor([i % 2])))
    return graphs


def pad_to(values, length, value=PAD):
    return F.pad(values, (0, length - len(values)), value=value)


def pad_tokens(rows):
    input_ids = pad_sequence(rows, batch_first=True, padding_value=PAD)
    return {"input_ids": input_ids, "attention_mask": (input_ids != PAD).long()}


def pad_audio(clips):
    lengths = torch.tensor([len(clip) for clip in clips])
    return {"waveforms": pad_sequence(clips, batch_first=True), "lengths": lengths}


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


# Datasets


class FaceAttributes(Dataset):
    def __init__(self, split):
        images = torch.rand(60, 3, 8, 8, generator=seeded(1))
        self.images = {f"{i:06}.jpg": image for i, image in enumerate(images)}
        mask = torch.arange(60) // 36 == ["train", "valid"].index(split)
        self.attr = (images.mean((2, 3)) > 0.5).long()[mask]
        self.filename = self.list_files(mask)

    def list_files(self, mask):
        return list(self.images)

    def __len__(self):
        return len(self.attr)

    def __getitem__(self, index):
        return self.images[self.filename[index]], self.attr[index]


class SplitFaceAttributes(FaceAttributes):
    def list_files(self, mask):
        return [name for name, keep in zip(self.images, mask) if keep]


class Flowers(Dataset):
    def __init__(self):
        self.classes = ["aster", "daisy", "iris", "lotus", "poppy"]
        self.images, labels = labelled_images(40, 2, len(self.classes)).tensors
        self.labels = self.read_labels({"labels": labels + 1})

    def read_labels(self, annotations):
        return annotations["labels"].tolist()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]


class ZeroBasedFlowers(Flowers):
    def read_labels(self, annotations):
        return (annotations["labels"] - 1).tolist()


class AudioClips(Dataset):
    def __init__(self, unit_length=400):
        self.clips, self.unit_length = waveforms(32, 3, 500, 1200), unit_length

    def slack(self, wav):
        return self.unit_length - len(wav)

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        wav = self.clips[index]
        slack = self.slack(wav)
        start = random_below(slack + 1) if slack > 0 else 0
        return pad_to(wav[start : start + self.unit_length], self.unit_length)


class CroppedAudioClips(AudioClips):
    def slack(self, wav):
        return len(wav) - self.unit_length


class VocoderSegments(Dataset):
    def __init__(self, segment_frames=20, hop_length=16):
        generator = seeded(4)
        frames = [14 if i % 13 == 9 else 24 + i for i in range(32)]
        self.mels = [torch.randn(count, 10, generator=generator) for count in frames]
        self.wavs = [0.1 * torch.randn(count * hop_length, generator=generator) for count in frames]
        self.segment_frames, self.hop_length = segment_frames, hop_length

    def load(self, index):
        return self.mels[index], self.wavs[index]

    def __len__(self):
        return len(self.mels)

    def __getitem__(self, index):
        mel, wav = self.load(index)
        start = random.randint(0, len(mel) - self.segment_frames)
        end = start + self.segment_frames
        return {"mel": mel[start:end], "wav": wav[start * self.hop_length : end * self.hop_length]}


class PaddedVocoderSegments(VocoderSegments):
    def load(self, index):
        mel, wav = super().load(index)
        missing = max(0, self.segment_frames - len(mel))
        return F.pad(mel, (0, 0, 0, missing)), F.pad(wav, (0, missing * self.hop_length))


class TabularText(Dataset):
    def __init__(self, labels=None):
        self.encodings = pad_tokens(sentences(32, 5, 6, 14))
        self.numerical_feats, self.labels = torch.randn(32, 5, generator=seeded(5)), labels

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        item = {key: values[index] for key, values in self.encodings.items()}
        item["numerical_feats"] = self.numerical_feats[index]
        return item if self.labels is None else {**item, "labels": self.labels[index]}


class OptionalLabelTabularText(TabularText):
    def __len__(self):
        return len(self.encodings["input_ids"])


class SeriesRecords(Dataset):
    def __init__(self, max_length=24):
        self.max_length = max_length
        self.records = [
            {"t": torch.arange(len(y)), "y": y, "group": i}
            for i, y in enumerate(waveforms(32, 6, 10, max_length))
        ]

    def series_length(self, record):
        return len(record)

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        target = pad_to(record["y"], self.max_length)
        return {"target": target, "length": self.series_length(record), "group": record["group"]}


class MeasuredSeriesRecords(SeriesRecords):
    def series_length(self, record):
        return len(record["t"])


class RandomTranslate:
    def __call__(self, *inputs):
        shift = (random_below(5) - 2, random_below(5) - 2)
        return self.unwrap([tensor.roll(shift, (-2, -1)) for tensor in inputs])

    def unwrap(self, outputs):
        last = len(outputs) - 1
        return outputs if last > 1 else outputs[0]


class PairRandomTranslate(RandomTranslate):
    def unwrap(self, outputs):
        last = len(outputs) - 1
        return outputs if last > 0 else outputs[0]


class Segmentation(Dataset):
    def __init__(self, transform):
        self.images = labelled_images(32, 7).tensors[0]
        self.masks, self.transform = (self.images[:, 0] > 0.5).long(), transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(self.images[index], self.masks[index])


class NormalizeFeatures:
    def __call__(self, data):
        data.x /= data.x.sum(-1, keepdim=True)
        return data


class CopyingNormalizeFeatures:
    def __call__(self, data):
        data.x = data.x / data.x.sum(-1, keepdim=True)
        return data


class InMemoryGraphs(Dataset):
    def __init__(self, transform):
        self.graphs, self.transform = ring_graphs([4 + i % 7 for i in range(32)], 8), transform

    def __len__(self):
        return len(self.graphs)

    def __getitem__(self, index):
        return self.transform(Data(**self.graphs[index].to_dict()))


class Instructions(Dataset):
    def __init__(self, max_words=32):
        self.prompts, self.responses = sentences(40, 9, 6, 38), sentences(40, 10, 3, 8)
        self.max_words = max_words

    def truncate(self, prompt, response):
        return prompt[: self.max_words], response[: max(0, self.max_words - len(prompt))]

    def __len__(self):
        return len(self.prompts)

    def __getitem__(self, index):
        response = F.pad(self.responses[index], (0, 1), value=SEP)
        prompt, response = self.truncate(self.prompts[index], response)
        input_ids = pad_to(torch.cat([prompt, response]), self.max_words)
        labels = torch.cat([torch.full_like(prompt, IGNORE_INDEX), response])
        return {
            "input_ids": input_ids,
            "attention_mask": (input_ids != PAD).long(),
            "labels": pad_to(labels, self.max_words, IGNORE_INDEX),
        }


class WholeResponseInstructions(Instructions):
    def truncate(self, prompt, response):
        return prompt[: self.max_words - len(response)], response


class CaptionedRegions(Dataset):
    def __init__(self, max_length=16):
        self.captions, self.max_length = sentences(40, 11, 4, 19), max_length
        self.regions = torch.randn(40, 5, 8, generator=seeded(11))

    def encode(self, tokens):
        return [CLS, *tokens, SEP][: self.max_length]

    def __len__(self):
        return len(self.captions)

    def __getitem__(self, index):
        ids = pad_to(torch.tensor(self.encode(self.captions[index].tolist())), self.max_length)
        mask = (ids != PAD).long()
        return {"input_ids": ids, "attention_mask": mask, "region_features": self.regions[index]}


class ClosedCaptionedRegions(CaptionedRegions):
    def encode(self, tokens):
        return [CLS, *tokens[: self.max_length - 2], SEP]


# Samplers


class TokenBudgetSampler(Sampler):
    def __init__(self, data_source, max_tokens=96):
        self.lengths, self.max_tokens = [len(row) for row in data_source], max_tokens

    def length_table(self, order):
        return [self.lengths[i] for i in order]

    def __iter__(self):
        order = shuffled(range(len(self.lengths)))
        lengths, batch = self.length_table(order), []
        for index in sorted(order, key=lambda i: self.lengths[i] // 10):
            if max(lengths[i] for i in [*batch, index]) * (len(batch) + 1) > self.max_tokens:
                yield batch
                batch = []
            batch.append(index)
        yield batch


class AlignedTokenBudgetSampler(TokenBudgetSampler):
    def length_table(self, order):
        return self.lengths


def budget_loader(sampler_class):
    rows = sentences(64, 12)
    return DataLoader(rows, batch_sampler=sampler_class(rows), collate_fn=pad_tokens)


class BucketSampler(Sampler):
    def __init__(self, lengths, batch_size=4, num_buckets=4, shuffle=True):
        by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
        self.buckets = chunks(by_length, math.ceil(len(lengths) / num_buckets))
        self.batch_size, self.shuffle = batch_size, shuffle
        self.batches = self.make_batches()

    def make_batches(self):
        arrange = shuffled if self.shuffle else list
        groups = [chunks(arrange(bucket), self.batch_size) for bucket in self.buckets]
        return arrange([batch for group in groups for batch in group])

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        yield from self.batches


class ReshufflingBucketSampler(BucketSampler):
    def __iter__(self):
        yield from self.make_batches()


class DurationSampler(Sampler):
    def __init__(self, lengths, batch_size=8, num_buckets=4):
        by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
        self.buckets = chunks(by_length, math.ceil(len(lengths) / num_buckets))
        self.batch_size, self.num_samples, self.drop_last = batch_size, len(lengths), True

    def drop(self, order, positions):
        kept = len(order) - len(positions)
        for position, index in zip(positions, order[kept:]):
            order[position] = index
        return order[:kept]

    def __len__(self):
        return self.num_samples // self.batch_size

    def __iter__(self):
        order = [index for bucket in self.buckets for index in shuffled(bucket)]
        positions = shuffled(range(len(order)))[: len(order) % self.batch_size]
        yield from shuffled(chunks(self.drop(order, positions), self.batch_size))


class RemovingDurationSampler(DurationSampler):
    def drop(self, order, positions):
        return [index for position, index in enumerate(order) if position not in positions]


def speech_loader(sampler_class, count):
    clips = waveforms(count, 13, 100, 900)
    sampler = sampler_class([len(clip) for clip in clips])
    return DataLoader(clips, batch_sampler=sampler, collate_fn=pad_audio)


class LargestFirstSampler(Sampler):
    def __init__(self, data_source, batch_size=16):
        self.lengths, self.batch_size = [len(row) for row in data_source], batch_size

    def __len__(self):
        return len(self.lengths) // self.batch_size

    def __iter__(self):
        batches = chunks(list(range(len(self.lengths))), self.batch_size)[: len(self)]
        tokens = [len(batch) * max(self.lengths[i] for i in batch) for batch in batches]
        largest = max(range(len(batches)), key=tokens.__getitem__, default=0)
        batches[0], batches[largest] = batches[largest], batches[0]
        yield from batches


class RemainderLargestFirstSampler(LargestFirstSampler):
    def __len__(self):
        return math.ceil(len(self.lengths) / self.batch_size)


def small_eval_loader(sampler_class):
    rows = sentences(12, 14)
    return DataLoader(rows, batch_sampler=sampler_class(rows), collate_fn=pad_tokens)


class SplitBatchShard(Sampler):
    def __init__(self, batch_sampler, num_processes, process_index):
        self.batch_sampler = batch_sampler
        self.num_processes, self.process_index = num_processes, process_index
        self.batch_size = batch_sampler.batch_size // num_processes

    def __len__(self):
        return len(self.batch_sampler)

    def __iter__(self):
        start = self.process_index * self.batch_size
        for batch in self.batch_sampler:
            if share := batch[start : start + self.batch_size]:
                yield share


class CountedSplitBatchShard(SplitBatchShard):
    def __len__(self):
        full, rest = divmod(len(self.batch_sampler.sampler), self.batch_sampler.batch_size)
        return full + (rest > self.process_index * self.batch_size)


def shard_loader(shard_class):
    rows = feature_rows(51, 15)
    batches = BatchSampler(RandomSampler(rows, generator=seeded(15)), 8, drop_last=False)
    return DataLoader(rows, batch_sampler=shard_class(batches, num_processes=2, process_index=1))


class ElasticSampler(Sampler):
    def __init__(self, data_source, seed=0):
        self.size, self.seed = len(data_source), seed
        self.epoch = self.restored_epoch = self.completed_num = 0

    def load_state_dict(self, state):
        self.epoch = self.restored_epoch = state["epoch"]
        self.completed_num = state["completed_num"]

    def set_epoch(self, epoch):
        self.epoch = epoch

    def start_index(self):
        return self.completed_num

    def __len__(self):
        return self.size - self.start_index()

    def __iter__(self):
        order = torch.randperm(self.size, generator=seeded(self.seed + self.epoch))
        yield from order[self.start_index() :].tolist()


class PerEpochElasticSampler(ElasticSampler):
    def start_index(self):
        return self.completed_num if self.epoch == self.restored_epoch else 0


def elastic_loader(sampler_class):
    images = labelled_images(48, 16)
    sampler = sampler_class(images)
    sampler.load_state_dict({"epoch": 0, "completed_num": 16})
    return DataLoader(images, batch_size=4, sampler=sampler)


class DynamicGraphSampler(Sampler):
    def __init__(self, dataset, max_num_nodes=30):
        self.sizes, self.max_num_nodes = [graph.num_nodes for graph in dataset], max_num_nodes
        self.skip_too_big = True

    def advance(self, batch, skipped):
        return len(batch)

    def __iter__(self):
        order, num_processed = shuffled(range(len(self.sizes))), 0
        while num_processed < len(order):
            batch, skipped = [], 0
            for index in order[num_processed:]:
                if self.skip_too_big and self.sizes[index] > self.max_num_nodes:
                    skipped += 1
                elif sum(self.sizes[i] for i in [*batch, index]) > self.max_num_nodes:
                    break
                else:
                    batch.append(index)
            if not batch:
                return
            num_processed += self.advance(batch, skipped)
            yield batch


class CountingDynamicGraphSampler(DynamicGraphSampler):
    def advance(self, batch, skipped):
        return len(batch) + skipped


def dynamic_graph_loader(sampler_class):
    graphs = ring_graphs([40 if i % 12 == 5 else 4 + i % 7 for i in range(48)], 17)
    return DataLoader(graphs, batch_sampler=sampler_class(graphs), collate_fn=Batch.from_data_list)


def manifest_indices(datasets, manifests):
    for manifest in manifests:
        indices = list(manifest["train"])
    return indices


def offset_manifest_indices(datasets, manifests):
    offsets = accumulate(map(len, datasets), initial=0)
    return [offset + i for offset, manifest in zip(offsets, manifests) for i in manifest["train"]]


def manifest_loader(resolve):
    rows = feature_rows(64, 18)
    datasets = [rows[:40], rows[40:]]
    manifests = [
        {"val": range(8), "train": range(8, 40)},
        {"train": range(20), "val": range(20, 24)},
    ]
    sampler = SubsetRandomSampler(resolve(datasets, manifests))
    return DataLoader(ConcatDataset(datasets), batch_size=4, sampler=sampler)


class ModalitySampler(Sampler):
    def __init__(self, modality_lengths, batch_size=4):
        self.modality_lengths, self.batch_size = modality_lengths, batch_size

    def partitions(self):
        return [
            [
                (i, length)
                for i, (flag, length) in enumerate(self.modality_lengths)
                if flag == wanted
            ]
            for wanted in (True, False)
        ]

    def __len__(self):
        return sum(math.ceil(len(part) / self.batch_size) for part in self.partitions())

    def __iter__(self):
        batches = []
        for part in self.partitions():
            indices, lengths = zip(*shuffled(part))
            for positions in chunks(range(len(indices)), 4 * self.batch_size):
                ordered = [indices[i] for i in sorted(positions, key=lengths.__getitem__)]
                batches += chunks(ordered, self.batch_size)
        yield from shuffled(batches)


class AnyModalitySampler(ModalitySampler):
    def partitions(self):
        return [part for part in super().partitions() if part]


def collate_multimodal(rows):
    pixel_values = torch.stack([row["pixel_values"] for row in rows])
    return {**pad_tokens([row["input_ids"] for row in rows]), "pixel_values": pixel_values}


def modality_loader(sampler_class):
    pairs = zip(sentences(48, 19), labelled_images(48, 19).tensors[0])
    rows = [{"input_ids": text, "pixel_values": image} for text, image in pairs]
    sampler = sampler_class([("pixel_values" in row, len(row["input_ids"])) for row in rows])
    return DataLoader(rows, batch_sampler=sampler, collate_fn=collate_multimodal)


class ClassGroupSampler(Sampler):
    def __init__(self, labels, batch_size=8, samples_per_class=4):
        self.labels, self.batch_size, self.samples_per_class = labels, batch_size, samples_per_class

    def __len__(self):
        return len(self.labels) // self.batch_size

    def __iter__(self):
        members = [torch.where(self.labels == label)[0].tolist() for label in self.labels.unique()]
        rounds = zip(*(chunks(shuffled(group), self.samples_per_class) for group in members))
        order = [index for groups in rounds for group in shuffled(groups) for index in group]
        yield from chunks(order, self.batch_size)


class ClassGroupBatchSampler(ClassGroupSampler, BatchSampler):
    pass


def metric_loader(sampler_class):
    images = labelled_images(128, 20)
    sampler = sampler_class(images.tensors[1])
    if isinstance(sampler, BatchSampler):
        return DataLoader(images, batch_sampler=sampler)
    return DataLoader(images, batch_size=sampler.batch_size, sampler=sampler)


# Workers and streams


class CsvStream(IterableDataset):
    def __init__(self):
        self.files = chunks(feature_rows(48, 21), 8)

    def assigned_files(self):
        return self.files

    def __iter__(self):
        for rows in self.assigned_files():
            yield from rows


class ShardedCsvStream(CsvStream):
    def assigned_files(self):
        worker, workers = worker_share()
        return self.files[worker::workers]


class ShuffledStream(IterableDataset):
    def __init__(self, seed=0):
        self.rows, self.seed, self.epoch = token_rows(48, 22), seed, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        worker, workers = worker_share()
        order = torch.randperm(len(self.rows), generator=seeded(self.seed + int(self.epoch)))
        for index in order[worker::workers].tolist():
            yield self.rows[index]


class SharedEpochShuffledStream(ShuffledStream):
    def __init__(self, seed=0):
        super().__init__(seed)
        self.epoch = torch.tensor(0).share_memory_()

    def set_epoch(self, epoch):
        self.epoch.fill_(epoch)


@cache
def video_folder():
    folder = tempfile.TemporaryDirectory()
    frames = torch.randint(256, (48, 192), generator=seeded(23)).tolist()
    packets = b"".join(bytes([number, *frame]) for number, frame in enumerate(frames))
    Path(folder.name, "episode.bin").write_bytes(packets)
    return folder


class VideoDecoder:
    def __init__(self, path):
        self.file = Path(path).open("rb", buffering=0)  # noqa: SIM115

    def __del__(self):
        self.file.close()

    def get_frame(self, index):
        keyframe = index - index % 4
        self.file.seek(keyframe * 193)
        for number in range(keyframe, index + 1):
            time.sleep(0.002)  # The time that decoding a packet takes.
            packet = self.file.read(193)
            if len(packet) < 193 or packet[0] != number:
                raise RuntimeError("the decoder was handed an invalid packet")
        return torch.tensor(list(packet[1:])).view(3, 8, 8) / 255


class EpisodeFrames(Dataset):
    def __init__(self):
        self.path, self.decoders = str(Path(video_folder().name, "episode.bin")), {}
        self.actions = torch.randn(48, 6, generator=seeded(23))
        self.frame_shape = self[0]["image"].shape

    def cache_key(self):
        return self.path

    def __len__(self):
        return len(self.actions)

    def __getitem__(self, index):
        key = self.cache_key()
        if key not in self.decoders:
            self.decoders[key] = VideoDecoder(self.path)
        return {"image": self.decoders[key].get_frame(index), "action": self.actions[index]}


class ForkSafeEpisodeFrames(EpisodeFrames):
    def cache_key(self):
        return os.getpid(), self.path


class ConcatTokens(IterableDataset):
    def __init__(self, max_seq_len=24):
        self.documents, self.max_seq_len = sentences(48, 24), max_seq_len
        self.iterator = iter(self.documents)

    def __iter__(self):
        buffer = []
        for document in self.iterator:
            buffer += [*document.tolist(), SEP]
            while len(buffer) >= self.max_seq_len:
                yield {"input_ids": torch.tensor(buffer[: self.max_seq_len])}
                buffer = buffer[self.max_seq_len :]


class RestartingConcatTokens(ConcatTokens):
    def __iter__(self):
        self.iterator = iter(self.documents)
        return super().__iter__()


class ParquetStream(IterableDataset):
    def __init__(self, shuffle=True):
        self.fragments, self.shuffle = chunks(token_rows(48, 25), 12), shuffle

    def read(self, fragments):
        return [row for fragment in fragments for row in fragment]

    def __iter__(self):
        worker, workers = worker_share()
        yield from self.read(self.fragments[worker::workers])


class ShufflingParquetStream(ParquetStream):
    def read(self, fragments):
        rows = super().read(fragments)
        return shuffled(rows) if self.shuffle else rows


class BrightnessJitter:
    def __init__(self, seed=None):
        self.seed, self.worker_seed, self.rng = seed, None, np.random.default_rng(seed)

    def follows_worker(self):
        return self.seed is not None

    def __call__(self, image):
        info = get_worker_info()
        if info is not None and info.seed != self.worker_seed and self.follows_worker():
            self.worker_seed = info.seed
            self.rng = np.random.default_rng([self.seed or 0, info.seed])
        return image * self.rng.uniform(0.6, 1.0)


class WorkerBrightnessJitter(BrightnessJitter):
    def follows_worker(self):
        return True


class AugmentedImages(Dataset):
    def __init__(self, transform):
        self.images, self.labels = labelled_images(32, 26).tensors
        self.transform = transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(self.images[index]), self.labels[index]


def jitter_loader(transform_class):
    return batched(AugmentedImages, transform_class(), shuffle=True, num_workers=2)


def flip_and_dim(image):
    return (image.flip(-1) if coin() else image) * torch.distributions.Uniform(0.5, 1.0).sample()


def seed_everything_in_worker(worker_id, global_seed=42):
    torch.manual_seed(global_seed + worker_id)
    seed_worker(worker_id)


def seed_worker(worker_id):
    random.seed(torch.initial_seed())
    np.random.seed(torch.initial_seed() % 2**32)


def seeded_worker_loader(init):
    return batched(AugmentedImages, flip_and_dim, shuffle=True, num_workers=2, worker_init_fn=init)


class PackedStream(IterableDataset):
    def __init__(self, packing_ratio=2):
        self.examples, self.packing_ratio = sentences(96, 27, 4, 12), packing_ratio
        self.sample_in_epoch = 0

    def state_dict(self, num_samples):
        return {"sample_in_epoch": num_samples}

    def load_state_dict(self, state):
        self.sample_in_epoch = state["sample_in_epoch"]

    def __iter__(self):
        start, self.sample_in_epoch = self.sample_in_epoch, 0
        worker, workers = worker_share()
        for group in chunks(self.examples[start:], self.packing_ratio)[worker::workers]:
            yield torch.cat([F.pad(example, (0, 1), value=SEP) for example in group])


class RatioPackedStream(PackedStream):
    def state_dict(self, num_samples):
        return super().state_dict(num_samples * self.packing_ratio)


def resumed_packed_loader(stream_class):
    loader = batched(stream_class, collate_fn=pad_tokens)
    loader.dataset.load_state_dict(stream_class().state_dict(num_samples=4 * loader.batch_size))
    return loader


class SkipBatches(Sampler):
    def __init__(self, batch_sampler, skip):
        self.batch_sampler, self.skip = batch_sampler, skip

    def __len__(self):
        return len(self.batch_sampler) - self.skip

    def __iter__(self):
        skip, self.skip = self.skip, 0
        return islice(self.batch_sampler, skip, None)


class LazySkipBatches(SkipBatches):
    def __iter__(self):
        yield from super().__iter__()


def skipping_loader(sampler_class):
    rows = token_rows(48, 28)
    batches = BatchSampler(RandomSampler(rows, generator=seeded(28)), 4, drop_last=False)
    return DataLoader(rows, batch_sampler=sampler_class(batches, skip=3), num_workers=2)


class BlendedShards(IterableDataset):
    def __init__(self):
        rows = feature_rows(41, 29)
        self.subsets = [chunks(rows[:40], 8), [rows[40:]]]

    def read_range(self, shards, start, end):
        bounds = list(accumulate(map(len, shards), initial=0))
        shard = bisect_right(bounds, start) - 1
        while end > bounds[shard + 1]:
            yield from shards[shard][start - bounds[shard] :]
            shard, start = shard + 1, bounds[shard + 1]
        yield from shards[shard][start - bounds[shard] : end - bounds[shard]]

    def __iter__(self):
        worker, workers = worker_share()
        for shards in self.subsets:
            total = sum(map(len, shards))
            start, end = (math.ceil(total * part / workers) for part in (worker, worker + 1))
            yield from self.read_range(shards, start, end)


class SparseBlendedShards(BlendedShards):
    def read_range(self, shards, start, end):
        return super().read_range(shards, start, end) if start < end else ()


def fault(path, wrong, make, buggy, mended, *args, **options):
    twins = (partial(make, part, *args, **options) for part in (buggy, mended))
    return (f"https://github.com/{path}", wrong, *twins)


FAULTS = {
    "filenames_not_filtered_by_split": fault(
        "pytorch/vision/issues/4209",
        "The split filters the attributes but not the file names, so images get others' labels.",
        batched,
        FaceAttributes,
        SplitFaceAttributes,
        "valid",
    ),
    "labels_counted_from_one": fault(
        "pytorch/vision/issues/5824",
        "Labels keep the annotation file's numbering from one, so the last is out of range.",
        batched,
        Flowers,
        ZeroBasedFlowers,
        shuffle=True,
    ),
    "random_crop_always_at_start": fault(
        "nttcslab/byol-a/issues/9",
        "The room for a random crop has the wrong sign, so every crop is the clip's opening.",
        batched,
        AudioClips,
        CroppedAudioClips,
        shuffle=True,
    ),
    "utterance_shorter_than_segment": fault(
        "xcmyz/FastVocoder/issues/9",
        "Drawing a segment's start raises for an utterance that is shorter than the segment.",
        batched,
        VocoderSegments,
        PaddedVocoderSegments,
        shuffle=True,
    ),
    "length_taken_from_absent_labels": fault(
        "georgian-io/Multimodal-Toolkit/pull/62",
        "The dataset measures itself by its optional labels, so an unlabelled one raises.",
        batched,
        TabularText,
        OptionalLabelTabularText,
    ),
    "length_counts_record_keys": fault(
        "sktime/pytorch-forecasting/issues/2265",
        "Each sample's length is the number of keys in its record, not of steps in its series.",
        batched,
        SeriesRecords,
        MeasuredSeriesRecords,
        shuffle=True,
    ),
    "joint_transform_loses_mask": fault(
        "nitrain/nitrain/issues/68",
        "Given exactly two inputs the transform returns only the first, so the mask is lost.",
        partial(batched, Segmentation),
        RandomTranslate(),
        PairRandomTranslate(),
        shuffle=True,
    ),
    "transform_overwrites_stored_features": fault(
        "pyg-team/pytorch_geometric/issues/3806",
        "Features are normalised in place on a shallow copy, so reading alters the stored graphs.",
        partial(batched, InMemoryGraphs),
        NormalizeFeatures(),
        CopyingNormalizeFeatures(),
        shuffle=True,
        collate_fn=Batch.from_data_list,
    ),
    "truncation_removes_response": fault(
        "meta-llama/llama-cookbook/issues/215",
        "Long examples are cut from the end, which takes away part or all of the response.",
        batched,
        Instructions,
        WholeResponseInstructions,
        shuffle=True,
    ),
    "truncation_removes_separator": fault(
        "jackroos/VL-BERT/issues/28",
        "Captions are cut after the special tokens are added, so long ones lose the separator.",
        batched,
        CaptionedRegions,
        ClosedCaptionedRegions,
        shuffle=True,
    ),
    "batches_sized_by_permuted_lengths": fault(
        "QipengGuo/GraphWriter-DGL/issues/2",
        "Dataset indices look up a permuted table of lengths, so batches break the token budget.",
        budget_loader,
        TokenBudgetSampler,
        AlignedTokenBudgetSampler,
    ),
    "buckets_shuffled_only_once": fault(
        "pytorch/audio/pull/2150",
        "The sampler shuffles when it is built, so every epoch has the same batches in order.",
        speech_loader,
        BucketSampler,
        ReshufflingBucketSampler,
        48,
    ),
    "dropped_samples_replaced_by_longest": fault(
        "mlcommons/training/pull/460",
        "Samples to be dropped are overwritten from the last bucket, so long clips join short.",
        speech_loader,
        DurationSampler,
        RemovingDurationSampler,
        70,
    ),
    "no_full_batch_to_put_first": fault(
        "tdrussell/qlora-pipe/issues/2",
        "A small evaluation set fills no batch, and moving the largest to the front raises.",
        small_eval_loader,
        LargestFirstSampler,
        RemainderLargestFirstSampler,
    ),
    "shard_length_counts_missing_batch": fault(
        "huggingface/accelerate/issues/4122",
        "A rank's length counts the last split batch, though none of it falls to that rank.",
        shard_loader,
        SplitBatchShard,
        CountedSplitBatchShard,
    ),
    "resume_offset_kept_in_later_epochs": fault(
        "intelligent-machine-learning/dlrover/pull/591",
        "The restored count of finished samples is skipped in every epoch, not just its own.",
        elastic_loader,
        ElasticSampler,
        PerEpochElasticSampler,
    ),
    "skipped_graphs_not_counted": fault(
        "pyg-team/pytorch_geometric/pull/10467",
        "Skipping an oversized graph does not move the position on, so other graphs come twice.",
        dynamic_graph_loader,
        DynamicGraphSampler,
        CountingDynamicGraphSampler,
    ),
    "local_indices_on_joined_datasets": fault(
        "NVIDIA/physicsnemo/pull/1874",
        "The last manifest's local indices address the joined data and reach held-out runs.",
        manifest_loader,
        manifest_indices,
        offset_manifest_indices,
    ),
    "one_modality_is_empty": fault(
        "OpenHelix-Team/VLA-Adapter/pull/65",
        "The sampler unpacks a partition for each modality, and raises when the data has only one.",
        modality_loader,
        ModalitySampler,
        AnyModalitySampler,
    ),
    "batch_sampler_taken_for_sampler": fault(
        "KevinMusgrave/pytorch-metric-learning/issues/749",
        "A sampler of batches has the wrong base class, so its batches are batched again.",
        metric_loader,
        ClassGroupSampler,
        ClassGroupBatchSampler,
    ),
    "every_worker_streams_every_file": fault(
        "huggingface/datasets/issues/3423",
        "The files are not shared out, so each row comes once from each worker.",
        batched,
        CsvStream,
        ShardedCsvStream,
        num_workers=2,
    ),
    "set_epoch_misses_persistent_workers": fault(
        "huggingface/datasets/issues/6673",
        "Persistent workers keep their first copy of the epoch, so the order never changes.",
        batched,
        ShuffledStream,
        SharedEpochShuffledStream,
        num_workers=2,
        persistent_workers=True,
    ),
    "decoder_inherited_across_fork": fault(
        "huggingface/lerobot/pull/4526",
        "Workers inherit a cached decoder and move one file offset, so decoding fails.",
        batched,
        EpisodeFrames,
        ForkSafeEpisodeFrames,
        shuffle=True,
        num_workers=2,
        multiprocessing_context="fork",
    ),
    "document_iterator_not_renewed": fault(
        "mosaicml/examples/pull/10",
        "The iterator that feeds concatenation is made once, so it is empty after one epoch.",
        batched,
        ConcatTokens,
        RestartingConcatTokens,
    ),
    "reader_ignores_shuffle": fault(
        "aphp/edsnlp/pull/380",
        "The reader accepts shuffle=True and still gives its rows in stored order.",
        batched,
        ParquetStream,
        ShufflingParquetStream,
    ),
    "unseeded_transform_skips_worker_seed": fault(
        "albumentations-team/AlbumentationsX/pull/272",
        "A transform given no seed is not reseeded in workers, so its draws repeat each epoch.",
        jitter_loader,
        BrightnessJitter,
        WorkerBrightnessJitter,
    ),
    "worker_init_resets_torch_seed": fault(
        "Lightning-AI/pytorch-lightning/issues/20412",
        "Workers reseed torch with the same values each epoch, so the augmentations repeat.",
        seeded_worker_loader,
        seed_everything_in_worker,
        seed_worker,
    ),
    "resume_ignores_packing_ratio": fault(
        "mosaicml/llm-foundry/pull/1277",
        "The checkpoint counts packed rows as examples, so a resumed stream repeats trained data.",
        resumed_packed_loader,
        PackedStream,
        RatioPackedStream,
    ),
    "skip_spent_on_discarded_iterator": fault(
        "nvidia-cosmos/cosmos-rl/pull/621",
        "With workers the loader discards its first sampler iterator, and the skip goes with it.",
        skipping_loader,
        SkipBatches,
        LazySkipBatches,
    ),
    "subset_smaller_than_worker_count": fault(
        "NVIDIA/Megatron-Energon/pull/145",
        "A tiny subset leaves one worker no samples, and finding its shard raises IndexError.",
        batched,
        BlendedShards,
        SparseBlendedShards,
        num_workers=2,
    ),
}

NEEDS_INTENTION = {
    "filenames_not_filtered_by_split",
    "random_crop_always_at_start",
    "joint_transform_loses_mask",
    "dropped_samples_replaced_by_longest",
    "local_indices_on_joined_datasets",
    "resume_ignores_packing_ratio",
}
