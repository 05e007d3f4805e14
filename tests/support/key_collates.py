"""Every exercise that is or makes a collate, with data in its contract's form, ready for `audit`.

The data is the start of the course's own data sets, and the settings are ordinary ones. Neither
is chosen with any mistake in mind.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch.nn.functional import interpolate
from torch.utils.data import default_collate

from collatelab import data
from collatelab.learn.auditing import audit
from collatelab_key.lesson_03_default_collate.collate_dataclass import Labelled

END = 2
MASK = 1
# The photographs give no more than this, however many are asked for.
SAMPLES = 12

# Every other exercise, so that a new one has to be put in one list or the other.
NOT_COLLATES = {
    *("GlossDataset", "PathListImages", "Joined", "LineStream", "CocoDataset", "NoisyDataset"),
    *("ShardedStream", "PackedStrings", "MessyScenes", "MiniLoader", "scene_batches"),
    *("batch_indices", "shuffled_indices", "rank_indices", "BucketBatchSampler"),
    *("TokenBudgetSampler", "AspectRatioSampler", "ResumableSampler"),
    *("check_keys", "find_misfit", "padding_waste", "lengths_to_mask", "block_mask"),
    *("masked_mean", "last_hidden", "frame_counts", "graph_mean_pool", "unbatch_graphs"),
    *("xywh_to_xyxy", "hflip_sample", "resize_boxes", "align_labels"),
    *("padded_to_jagged", "jagged_to_padded", "shuffle_buffer", "shards_for_reader"),
    *("TokenWindows", "balanced_weights", "split_by_group"),
}


@cache
def _glosses():
    return data.glosses()


@cache
def _molecules():
    return data.molecules()


@cache
def _photos():
    """At an eighth of their size, for speed."""
    return [
        photo | {"image": photo["image"][:, ::8, ::8].clone(), "boxes": photo["boxes"] / 8}
        for photo in data.photos(rgb=True)
    ]


def tokens(count):
    return _glosses().tokens[:count]


def token_tensors(count):
    return [torch.tensor(row) for row in tokens(count)]


def texts(count):
    return [{"text": row, "label": label} for row, label in zip(tokens(count), _glosses().labels)]


def texts_with_ids(count):
    return [{"id": index, **sample} for index, sample in enumerate(texts(count))]


def text_records(count):
    return [
        {"text": torch.tensor(sample["text"]), "label": sample["label"], "word": word}
        | {"weight": 1 / len(sample["text"])}
        for sample, word in zip(texts(count), _glosses().words)
    ]


def documents(count):
    return [[*row, END] for row in tokens(count)]


def questions(count):
    return [
        {"prompt": _glosses().encode(word), "answer": answer}
        for word, answer in zip(_glosses().words, documents(count))
    ]


def preferences(count):
    return [
        {"prompt": sample["prompt"], "chosen": sample["answer"], "rejected": other}
        for sample, other in zip(questions(count), documents(2 * count)[count:])
    ]


def spellings(count):
    return data.pronunciations().pairs[:count]


def slabs(count):
    return data.ct_slabs(count, min_depth=5, max_depth=25, stride=8)


def recordings(count):
    """At a sixteenth of their rate, for speed."""
    return [
        sample | {"waveform": sample["waveform"][:, ::16].clone(), "sample_rate": 500}
        for sample in data.recordings()[:count]
    ]


def graphs(count):
    return [{key: graph[key] for key in ("x", "edge_index", "y")} for graph in _molecules()[:count]]


def dense_graphs(count):
    samples = []
    for graph in graphs(count):
        adjacency = torch.zeros(len(graph["x"]), len(graph["x"]))
        adjacency[tuple(graph["edge_index"])] = 1
        samples.append((graph["x"], adjacency, int(graph["y"] > -3)))
    return samples


def images(count):
    return [photo["image"] for photo in _photos()[:count]]


def labelled_images(count):
    return [{"image": image, "label": index % 3} for index, image in enumerate(images(count))]


def thumbnails(count):
    return [
        (interpolate(sample["image"][None] / 255, (8, 8))[0], sample["label"])
        for sample in labelled_images(count)
    ]


def tensor_pairs(count):
    return [(image, torch.tensor(label)) for image, label in thumbnails(count)]


def records(count):
    return [
        {"image": image, "label": label, "name": photo["name"], "brightness": image.mean().item()}
        | {"size": tuple(photo["image"].shape[1:])}
        for (image, label), photo in zip(thumbnails(count), _photos())
    ]


def records_with_gaps(count):
    return [None if index % 5 == 3 else sample for index, sample in enumerate(records(count))]


def dataclass_records(count):
    """The key's reference knows only the key's own dataclasses."""
    return [Labelled(each["image"], each["label"], each["name"]) for each in records(count)]


def targets(count):
    return [{"boxes": photo["boxes"], "labels": photo["labels"]} for photo in _photos()[:count]]


def detections(count):
    return list(zip(images(count), targets(count)))


def captioned(count):
    return [
        {key: photo[key] for key in ("image", "caption", "name")} for photo in _photos()[:count]
    ]


def scenes(count):
    return [
        None
        if index % 5 == 3
        else {key: photo[key] for key in ("image", "boxes", "labels", "caption")}
        | {"image_id": 100 + 3 * index}
        for index, photo in enumerate(_photos()[:count])
    ]


def text_length(sample):
    return len(sample["text"])


def _vocabulary():
    words = sorted({word for photo in _photos() for word in photo["caption"].lower().split()})
    return {word: index for index, word in enumerate(words, start=2)}


@dataclass(frozen=True)
class Use:
    """`make` turns a class or a factory into a collate. Any other answer is given `settings`."""

    samples: Callable[[int], list]
    settings: dict[str, Any] = field(default_factory=dict)
    make: Callable[[Any], Any] | None = None


USES = {
    "stack_pairs": Use(tensor_pairs),
    "my_default_collate": Use(records),
    "skip_none_collate": Use(records_with_gaps),
    "collate_dataclass": Use(dataclass_records),
    "pad_batch": Use(token_tensors),
    "text_collate": Use(texts),
    "pair_collate": Use(spellings),
    "sorted_collate": Use(texts_with_ids),
    "teacher_forcing_collate": Use(spellings),
    "ct_collate": Use(slabs),
    "audio_collate": Use(recordings),
    "pad_nd": Use(images),
    "graph_list_collate": Use(dense_graphs),
    "dense_graph_collate": Use(dense_graphs),
    "graph_collate": Use(graphs),
    "detection_collate": Use(detections),
    "pad_boxes": Use(targets),
    "pad_images": Use(images, {"size_divisor": 8}),
    "MultimodalCollator": Use(captioned, make=lambda answer: answer(_vocabulary())),
    "mixup_collate": Use(thumbnails, {"num_classes": 3, "alpha": 0.4}),
    "make_collate": Use(text_records, make=lambda answer: answer(sort_key=text_length)),
    "DebugCollate": Use(records, make=lambda answer: answer(default_collate)),
    "repaired_collate_a": Use(texts),
    "repaired_collate_b": Use(texts),
    "repaired_collate_c": Use(texts),
    "causal_lm_collate": Use(questions, {"pad_id": END}),
    "left_pad_prompts": Use(tokens, {"pad_id": END}),
    "pack_sequences": Use(documents, {"max_len": 96}),
    "mlm_collate": Use(tokens, {"pad_id": 0, "mask_id": MASK}),
    "preallocated_image_collate": Use(labelled_images),
    "fast_pad_batch": Use(token_tensors),
    "fast_graph_collate": Use(graphs),
    "scene_collate": Use(scenes),
    "truncate_and_pad": Use(documents, {"max_length": 12}),
    "preference_collate": Use(preferences, {"pad_id": END}),
}


@cache
def samples_for(exercise_id, count):
    return USES[exercise_id].samples(count)


def collate_from(exercise_id, answer):
    use = USES[exercise_id]
    return use.make(answer) if use.make else partial(answer, **use.settings)


def audit_answer(exercise_id, answer, count=SAMPLES):
    return audit(collate_from(exercise_id, answer), samples_for(exercise_id, count))


def failures_of(exercise_id, mistake, count=SAMPLES):
    """The key makes some mistakes in ways that do not pickle, which is no part of the mistake."""
    report = audit_answer(exercise_id, mistake.answer, count)
    return [
        finding
        for finding in report.findings
        if finding.failure and (finding.kind != "not-picklable" or "pickle" in mistake.name)
    ]
