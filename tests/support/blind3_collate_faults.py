"""Thirty more publicly reported collate faults, each restated as a small loader with a mended twin.

Model-written, without sight of audit's rules. NEEDS_INTENTION was model-labelled before any
audit was run: it names the faults that only someone who knows the purpose could see.

FAULTS maps a name to (address, what is wrong, make_buggy, make_mended). All data is synthetic
and seeded. Each pipeline takes a `mended` flag that switches the fix and nothing else. Where a
report gives no fix, the twin has a fix written for it here.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from support.blind2_collate_faults import IMAGE, column, fault, integers, padded_inputs, passage
from support.blind_collate_faults import (
    AUDIO,
    BOS,
    CLS,
    EOS,
    FIRST_WORD,
    IGNORE,
    MASK,
    PAD,
    SEP,
    VOCABULARY,
    Records,
    between,
    edges,
    encode,
    join_edges,
    lengths,
    loader,
    mask_of,
    normal,
    owners,
    pad,
    records,
    sentence,
    tokens,
    uniform,
    waveform,
)
from support.blind_collate_faults import fault as fault_with_twin

VIDEO = 7


def pad_left(rows, value=0):
    rows = [torch.as_tensor(row) for row in rows]
    return pad_sequence(rows, batch_first=True, padding_value=value, padding_side="left")


def pad_picture(picture, height, width, value=0):
    return F.pad(picture, (0, width - picture.size(-1), 0, height - picture.size(-2)), value=value)


def largest(pictures):
    return max(p.size(-2) for p in pictures), max(p.size(-1) for p in pictures)


# Text


def tagged_sentence(rng, index):
    words = tokens(rng, 4, 12)
    tags = rng.integers(0, 9, len(words)).tolist()
    return {"input_ids": [CLS, *words, SEP], "label": [IGNORE, *tags, IGNORE]}


def collate_token_classification(features, mended):
    label_name = "label" if "label" in features[0] else "labels"
    batch = {key: column(features, key) for key in features[0]}
    batch.update(padded_inputs(batch["input_ids"]))
    batch[label_name if mended else "labels"] = pad(batch[label_name], IGNORE)
    return {key: torch.as_tensor(values) for key, values in batch.items()}


@dataclass
class DialogTurn:
    u1: list
    u2: list
    u3: list


def movie_triple(rng, index):
    dialog = DialogTurn(*([BOS, *tokens(rng, 3, 12), EOS] for _ in range(3)))
    return dialog, len(dialog.u1), len(dialog.u2), len(dialog.u3)


def collate_triples(batch, mended, pad_id=10003):
    dialogs, *sizes = zip(*batch, strict=True)
    output = []
    for name, size in zip(("u1", "u2", "u3"), sizes, strict=True):
        order = np.argsort(-np.array(sizes[0] if mended else size), kind="stable")
        utterances = [getattr(dialogs[i], name) for i in order]
        output += [pad(utterances, pad_id), lengths(utterances)]
    return tuple(output)


def corrupt(batch, picked, mask_share, random_share_of_rest):
    input_ids = batch["input_ids"]
    masked = picked & (torch.rand(input_ids.shape) < mask_share)
    swapped = picked & ~masked & (torch.rand(input_ids.shape) < random_share_of_rest)
    noise = torch.randint(FIRST_WORD, VOCABULARY, input_ids.shape)
    return {
        **batch,
        "input_ids": torch.where(swapped, noise, input_ids.masked_fill(masked, MASK)),
        "labels": input_ids.masked_fill(~picked, IGNORE),
    }


def long_passage(rng, index):
    return {"input_ids": [CLS, *tokens(rng, 90, 126), SEP]}


def collate_language_modeling(features, mended, mlm_probability=0.15):
    """Of the picked tokens, 80% are masked, 10% become random words and 10% stay."""
    batch = padded_inputs(column(features, "input_ids"))
    words = batch["input_ids"] >= FIRST_WORD
    picked = words & (torch.rand(words.shape) < mlm_probability)
    return corrupt(batch, picked, 0.8, 0.5 if mended else 0.1)


FIRST_SUFFIX = 800


@dataclass
class WholeWordMaskCollator:
    mended: bool
    mlm_probability: float = 0.15
    mask_replace_prob: float = 0.8
    random_replace_prob: float = 0.1

    def __call__(self, features):
        batch = padded_inputs(column(features, "input_ids"))
        input_ids = batch["input_ids"]
        word_of = (input_ids < FIRST_SUFFIX).cumsum(1) - 1
        draws = torch.rand(input_ids.shape).gather(1, word_of)
        picked = (draws < self.mlm_probability) & (input_ids >= FIRST_WORD)
        if not self.mended:
            return corrupt(batch, picked, 0.8, 0.5)
        rest = 1 - self.mask_replace_prob
        random_share = self.random_replace_prob / rest if rest else 0.0
        return corrupt(batch, picked, self.mask_replace_prob, random_share)


def whole_word_loader(mended):
    collator = WholeWordMaskCollator(mended, mask_replace_prob=1.0, random_replace_prob=0.0)
    return loader(records(long_passage, seed=1), collator)


def training_text(rng, index):
    input_ids = torch.tensor([BOS, *tokens(rng, 4, 12), EOS])
    labels = input_ids.clone()
    labels[0] = IGNORE
    return {"input_ids": input_ids, "labels": labels, "position_ids": torch.arange(len(labels))}


def collate_to_length(features, mended, pad_to_length=64):
    batch = {key: torch.cat(column(features, key))[None] for key in features[0]}
    pad_len = pad_to_length - batch["input_ids"].size(1)
    tail = torch.arange(pad_len) if mended else torch.zeros(pad_len, dtype=torch.long)
    position_ids = torch.cat([batch["position_ids"][0], tail])
    starts = (position_ids == 0).nonzero()[:, 0]
    cu_seq_lens = F.pad(starts, (0, 1), value=pad_to_length).int()
    return {
        "input_ids": F.pad(batch["input_ids"], (0, pad_len), value=PAD),
        "labels": F.pad(batch["labels"], (0, pad_len), value=IGNORE),
        "position_ids": position_ids[None],
        "cu_seq_lens_q": cu_seq_lens,
        "cu_seq_lens_k": cu_seq_lens.clone(),
    }


def padded_passage(rng, index, width=24):
    input_ids = passage(rng, index)["input_ids"]
    extra = width - len(input_ids)
    return {
        "input_ids": input_ids + [PAD] * extra,
        "attention_mask": [1] * len(input_ids) + [0] * extra,
    }


def collate_with_packing(features, mended, mlm_probability=0.15):
    rows = [torch.tensor(row) for row in column(features, "input_ids")]
    if mended:
        masks = [torch.tensor(mask).bool() for mask in column(features, "attention_mask")]
        rows = [row[mask] for row, mask in zip(rows, masks, strict=True)]
    input_ids = torch.cat(rows)[None]
    batch = {
        "input_ids": input_ids,
        "position_ids": torch.cat([torch.arange(len(row)) for row in rows])[None],
        "cu_seqlens": F.pad(lengths(rows).cumsum(0), (1, 0)).int(),
        "max_seqlen": lengths(rows).max()[None],
    }
    picked = (input_ids >= FIRST_WORD) & (torch.rand(input_ids.shape) < mlm_probability)
    return corrupt(batch, picked, 0.8, 0.5)


# Audio


def text_and_codes(rng, index):
    codes = rng.integers(VOCABULARY, VOCABULARY + 4096, 7 * between(rng, 2, 5)).tolist()
    input_ids = [BOS, *tokens(rng, 3, 8), AUDIO, *codes, EOS]
    return {"input_ids": input_ids, "labels": input_ids[:], "attention_mask": [1] * len(input_ids)}


def collate_speech_tokens(features, mended):
    if mended:
        fills = {"input_ids": PAD, "labels": IGNORE, "attention_mask": 0}
        return {key: pad(column(features, key), fill) for key, fill in fills.items()}
    return {key: torch.tensor(column(features, key)) for key in features[0]}


def truncated_cut(rng, index):
    """A cut refers to a stored array, of which a truncated cut covers only a part."""
    stored = between(rng, 20, 40)
    num_frames = stored if index % 3 == 0 else between(rng, 10, stored - 4)
    return {
        "features": normal(rng, num_frames, 8),
        "offset": between(rng, 0, stored - num_frames),
        "alignment": integers(rng, 50, stored),
    }


def collate_custom_field(cuts, mended):
    features = column(cuts, "features")
    loaded = [cut["alignment"].narrow(0, cut["offset"], len(cut["features"])) for cut in cuts]
    return {
        "features": pad(features),
        "features_lens": lengths(features),
        "alignment": pad(loaded, IGNORE),
        "alignment_lens": lengths(loaded if mended else column(cuts, "alignment")),
    }


HOP = 160


def prompted_audio(rng, index):
    return {
        "prompt": "detect the language and write down the speech",
        "audio": waveform(rng),
        "target": sentence(rng, 3, 9),
    }


def collate_audio_prompts(samples, mended):
    frames = [audio.unfold(0, HOP, HOP) for audio in column(samples, "audio")]
    spectra = [torch.fft.rfft(clip).abs()[:, :16].log1p() for clip in frames]
    prompts, rows = [], []
    for sample, spectrum in zip(samples, spectra, strict=True):
        prompts.append([BOS, *[AUDIO] * (len(spectrum) // 2), *encode(sample["prompt"])])
        rows.append([*prompts[-1], *encode(sample["target"]), EOS])
    input_ids = pad_left(rows, PAD)
    labels = input_ids.clone()
    for label, prompt, row in zip(labels, prompts, rows, strict=True):
        start = len(label) - len(row) if mended else 0
        label[: start + len(prompt)] = IGNORE
    return {
        "input_ids": input_ids,
        "attention_mask": mask_of(rows).flip(1),
        "input_features": pad(spectra).transpose(1, 2),
        "feature_attention_mask": mask_of(spectra),
        "labels": labels,
    }


def speaker_line(rng, index):
    text = torch.tensor(tokens(rng, 5, 20))
    return {
        "text": text,
        "mel": normal(rng, 3 * len(text) + between(rng, 0, 5), 16),
        "speaker_name": f"p{225 + index % 7}",
        "wav_file_name": f"p{225 + index % 7}_{index:03}.wav",
    }


def collate_speaker_lines(batch, d_vector_mapping, mended):
    order = lengths(column(batch, "text")).argsort(descending=True, stable=True).tolist()
    batch = [batch[i] for i in order]
    names = column(batch, "wav_file_name")
    if not mended:
        names = [names[i] for i in order]
    texts, mels = column(batch, "text"), column(batch, "mel")
    return {
        "text": pad(texts, PAD),
        "text_lengths": lengths(texts),
        "speaker_names": column(batch, "speaker_name"),
        "mel": pad(mels),
        "mel_lengths": lengths(mels),
        "d_vectors": torch.stack([d_vector_mapping[name] for name in names]),
    }


def d_vector_loader(mended):
    lines, rng = records(speaker_line, seed=2), np.random.default_rng(3)
    mapping = {name: normal(rng, 32) for name in column(lines, "wav_file_name")}
    return loader(lines, partial(collate_speaker_lines, d_vector_mapping=mapping, mended=mended))


def transcribed_speech(rng, index):
    source = waveform(rng, 2000, 6000)
    letters = 4 + integers(rng, 28, len(source) // 400)
    return {"id": index, "source": source, "label_list": [letters]}


def collate_fine_tuning(samples, pad_audio, random_crop):
    audios = column(samples, "source")
    if not pad_audio:
        size = min(map(len, audios))
        starts = [int(torch.randint(len(a) - size + 1, ())) if random_crop else 0 for a in audios]
        audios = [audio[start : start + size] for audio, start in zip(audios, starts, strict=True)]
    targets = [labels[0] for labels in column(samples, "label_list")]
    return {
        "id": torch.tensor(column(samples, "id")),
        "net_input": {"source": pad(audios), "padding_mask": mask_of(audios) == 0},
        "target_lengths": lengths(targets),
        "ntokens": sum(map(len, targets)),
        "target": pad(targets, 1),
    }


def fine_tuning_loader(mended):
    collate_fn = partial(collate_fine_tuning, pad_audio=mended, random_crop=not mended)
    return loader(records(transcribed_speech, seed=4), collate_fn)


# Vision


def cropped_scan(rng, index):
    image = normal(rng, 1, between(rng, 12, 20), between(rng, 12, 20))
    return {"image": image, "applied_operations": [{"class": "Crop", "orig_size": (24, 24)}]}


def collate_padded_scans(batch, mended):
    """Undoing the padding pops one record from each sample's history."""
    height, width = largest(column(batch, "image"))
    images, histories = [], []
    for sample in batch:
        orig_size = tuple(sample["image"].shape[1:])
        history = list(sample["applied_operations"])
        if not mended:
            history.append({"class": "SpatialPad", "orig_size": orig_size})
        histories.append([*history, {"class": "PadListDataCollate", "orig_size": orig_size}])
        images.append(pad_picture(sample["image"], height, width))
    return {"image": torch.stack(images), "applied_operations": histories}


BLOCK_SIZE = 32


def round_up(size, multiple):
    return size + -size % multiple


def annotated_photo(rng, index):
    """Boxes are centre and size, in pixels."""
    height, width, count = between(rng, 36, 90), between(rng, 36, 90), between(rng, 1, 4)
    shares = torch.cat([0.3 + 0.4 * uniform(rng, count, 2), 0.1 + 0.4 * uniform(rng, count, 2)], 1)
    boxes = shares * torch.tensor([width, height, width, height])
    return uniform(rng, 3, height, width), boxes, integers(rng, 20, count)


class DetectionPhotos(Records):
    def __init__(self, photos, pad_divisor):
        super().__init__(photos)
        self.pad_divisor = pad_divisor

    def __getitem__(self, index):
        image, boxes, labels = self.records[index]
        height, width = (round_up(size, self.pad_divisor) for size in image.shape[1:])
        target = {
            "boxes": boxes / torch.tensor([width, height, width, height]),
            "labels": labels,
            "size": torch.tensor([height, width]),
        }
        return pad_picture(image, height, width), target


def collate_nested(batch, block_size):
    images, targets = zip(*batch, strict=True)
    height, width = (round_up(size, block_size) for size in largest(images))
    content = [torch.ones(image.shape[1:], dtype=torch.bool) for image in images]
    samples = {
        "tensors": torch.stack([pad_picture(image, height, width) for image in images]),
        "mask": ~torch.stack([pad_picture(area, height, width) for area in content]),
    }
    return samples, targets


def block_loader(mended):
    dataset = DetectionPhotos(records(annotated_photo, seed=5), 1 if mended else BLOCK_SIZE)
    return loader(dataset, partial(collate_nested, block_size=BLOCK_SIZE if mended else 1))


def segmented_photo(rng, index):
    image, boxes, class_labels = annotated_photo(rng, index)
    height, width = image.shape[1:]
    masks = torch.zeros(len(boxes), height, width)
    for mask, (x, y, w, h) in zip(masks, boxes.tolist(), strict=True):
        mask[round(y - h / 2) : round(y + h / 2), round(x - w / 2) : round(x + w / 2)] = 1
    labels = {
        "size": torch.tensor([height, width]),
        "class_labels": class_labels,
        "boxes": boxes / torch.tensor([width, height, width, height]),
        "masks": masks,
    }
    return {"pixel_values": image, "labels": labels}


def padded_annotation(annotation, height, width):
    size = torch.tensor([height, width])
    return {
        **annotation,
        "size": size,
        "boxes": annotation["boxes"] * (annotation["size"] / size).flip(0).repeat(2),
        "masks": pad_picture(annotation["masks"], height, width),
    }


def collate_segmented(batch, mended):
    images, labels = column(batch, "pixel_values"), column(batch, "labels")
    height, width = largest(images)
    if mended:
        labels = [padded_annotation(annotation, height, width) for annotation in labels]
    content = [torch.ones(image.shape[1:], dtype=torch.long) for image in images]
    return {
        "pixel_values": torch.stack([pad_picture(image, height, width) for image in images]),
        "pixel_mask": torch.stack([pad_picture(area, height, width) for area in content]),
        "labels": labels,
    }


def labelled_bitmap(rng, index):
    return rng.integers(0, 256, (3, 16, 16), dtype=np.uint8), between(rng, 0, 9)


def collate_mixup(batch, mixup_alpha=0.8, num_classes=10):
    assert len(batch) % 2 == 0, "mixing in pairs needs an even number of samples"
    images = torch.from_numpy(np.stack(column(batch, 0))).float()
    target = F.one_hot(torch.tensor(column(batch, 1)), num_classes).float()
    lam = torch.distributions.Beta(mixup_alpha, mixup_alpha).sample()
    mixed = images.flip(0).lerp(images, lam).round().to(torch.uint8)
    return mixed, target.flip(0).lerp(target, lam)


def mixup_loader(mended):
    bitmaps = records(labelled_bitmap, seed=6)[:31]
    return loader(bitmaps, collate_mixup, shuffle=True, drop_last=mended)


# Multimodal


def video_question(rng, index):
    return {
        "prompt": sentence(rng, 3, 7),
        "completion": sentence(rng, 2, 6),
        "videos": [uniform(rng, 2 * between(rng, 1, 3), 3, 4, 4)],
        "fps": [float(rng.choice([1, 2, 4]))],
    }


def process_videos(examples, fps):
    """Tokens and patches for examples with one video each; a token stands for two frames."""
    videos = [video for example in examples for video in example["videos"]]
    if len(fps) != len(videos):
        raise ValueError(f"{len(fps)} frame rates were given for {len(videos)} videos")
    rows, labels = [], []
    for example, video in zip(examples, videos, strict=True):
        prompt = [BOS, *[VIDEO] * (len(video) // 2), *encode(example["prompt"])]
        completion = [*encode(example["completion"]), EOS]
        rows.append(prompt + completion)
        labels.append([IGNORE] * len(prompt) + completion)
    return {
        **padded_inputs(rows),
        "labels": pad(labels, IGNORE),
        "pixel_values_videos": torch.cat([video.reshape(len(video) // 2, -1) for video in videos]),
        "video_grid_thw": torch.tensor([[len(video) // 2, 1, 1] for video in videos]),
        "second_per_grid_ts": 2 / torch.tensor(fps),
    }


def collate_prompt_completion(examples, mended):
    batch_fps = []
    for example in examples:
        fps = list(example["fps"])
        (batch_fps if mended else fps).extend(fps)
    return process_videos(examples, batch_fps if mended else fps)


def collate_and_cast(examples, mended, dtype=torch.bfloat16):
    batch = process_videos(examples, [rate for example in examples for rate in example["fps"]])
    for key in ("pixel_values", "pixel_values_videos"):
        if not mended or key in batch:
            batch[key] = batch[key].to(dtype)
    return batch


def image_pack(rng, index):
    """One to three conversations in a row, each with one image of two or four patches."""
    input_ids, labels, segments, images = [], [], [], []
    for segment in range(1, between(rng, 1, 3) + 1):
        images.append(uniform(rng, 2 * between(rng, 1, 2), 12))
        prompt = [BOS, *[IMAGE] * len(images[-1]), *tokens(rng, 2, 4)]
        answer = [*tokens(rng, 2, 4), EOS]
        input_ids += prompt + answer
        labels += [IGNORE] * len(prompt) + answer
        segments += [segment] * (len(prompt) + len(answer))
    return {"input_ids": input_ids, "attention_mask": segments, "labels": labels, "images": images}


def grids_for_sample(image_grid_thw, batch_imglens, batch_idx):
    return image_grid_thw.split(batch_imglens)[batch_idx]


def grid_positions(input_ids, grid):
    """Time, row and column positions of one conversation."""
    before, (_, height, width) = input_ids.index(IMAGE), grid.tolist()
    cells = torch.cartesian_prod(torch.arange(1), torch.arange(height), torch.arange(width)).T
    after = torch.arange(len(input_ids) - before - height * width) + max(height, width)
    parts = [torch.arange(before).expand(3, -1), before + cells, (before + after).expand(3, -1)]
    return torch.cat(parts, dim=1)


def collate_image_packs(features, mended):
    images = [image for feature in features for image in feature["images"]]
    image_grid_thw = torch.tensor([[1, len(image) // 2, 2] for image in images])
    batch_imglens = [len(feature["images"]) for feature in features]
    positions = []
    for index, feature in enumerate(features):
        segments = np.array(feature["attention_mask"])
        if segments.max() <= 1:
            keyword = "batch_idx" if mended else "sample_idx"
            grids = grids_for_sample(image_grid_thw, batch_imglens, **{keyword: index})
        else:
            grids = grids_for_sample(image_grid_thw, batch_imglens, index)
        ids = np.array(feature["input_ids"])
        parts = [grid_positions(ids[segments == n].tolist(), g) for n, g in enumerate(grids, 1)]
        positions.append(torch.cat(parts, dim=1).T)
    return {
        "input_ids": pad(column(features, "input_ids"), PAD),
        "attention_mask": pad(column(features, "attention_mask")),
        "labels": pad(column(features, "labels"), IGNORE),
        "position_ids": pad(positions).permute(2, 0, 1),
        "pixel_values": torch.cat(images),
        "image_grid_thw": image_grid_thw,
    }


def patch_conversation(rng, index):
    """An image of 36 patches is pooled into four tokens."""
    prompt, answer = [BOS, *[IMAGE] * 4, *tokens(rng, 3, 6)], [*tokens(rng, 4, 14), EOS]
    return {
        "input_ids": prompt + answer,
        "labels": [IGNORE] * len(prompt) + answer,
        "pixel_values": uniform(rng, 36, 12),
        "image_position_ids": torch.cartesian_prod(torch.arange(6), torch.arange(6)),
    }


TOKEN_KEYS = ("input_ids", "attention_mask", "labels", "mm_token_type_ids")


def collate_patch_conversations(examples, mended, max_length=24):
    batch = padded_inputs(column(examples, "input_ids"))
    batch["labels"] = pad(column(examples, "labels"), IGNORE)
    batch["mm_token_type_ids"] = (batch["input_ids"] == IMAGE).long()
    for key in ("pixel_values", "image_position_ids"):
        batch[key] = torch.stack(column(examples, key))
    truncated = TOKEN_KEYS if mended else [key for key in batch if key != "pixel_values"]
    return {**batch, **{key: batch[key][:, :max_length] for key in truncated}}


# Graphs and structures


def graph_with_category(rng, index):
    nodes = between(rng, 4, 9)
    return {
        "x": normal(rng, nodes, 5),
        "edge_index": edges(rng, nodes),
        "thing_index": between(rng, 0, 3),
    }


def collate_graphs(graphs, mended):
    nodes = column(graphs, "x")
    starts = lengths(nodes).cumsum(0) - lengths(nodes)
    batch = {"batch": owners(nodes)}
    for key in graphs[0]:
        values = [torch.atleast_1d(torch.as_tensor(value)) for value in column(graphs, key)]
        names_nodes = key == "edge_index" if mended else "_index" in key
        if names_nodes:
            values = [value + start for value, start in zip(values, starts, strict=True)]
        batch[key] = torch.cat(values, dim=-1 if names_nodes else 0)
    return batch


def plant_timeline(rng, index):
    graph = {}
    for node_type in ("machine", "sensor", "alarm"):
        if node_type == "machine" or rng.random() < 0.6:
            nodes = between(rng, 2, 6)
            graph[node_type] = {"x": normal(rng, nodes, 4), "edge_index": edges(rng, nodes)}
    return graph


def collate_heterogeneous(data_list, mended):
    empty = {"x": torch.empty(0, 4), "edge_index": torch.empty(2, 0, dtype=torch.long)}
    batch = {}
    for node_type in ("machine", "sensor", "alarm") if mended else data_list[0]:
        stores = [data.get(node_type, empty) for data in data_list]
        nodes = column(stores, "x")
        batch[node_type] = {
            "x": torch.cat(nodes),
            "edge_index": join_edges(column(stores, "edge_index"), nodes),
            "batch": owners(nodes),
        }
    return batch


def heterogeneous_loader(mended):
    collate_fn = partial(collate_heterogeneous, mended=mended)
    return loader(records(plant_timeline, seed=7), collate_fn, shuffle=True)


def atom_input(rng, index):
    atom_lens = 4 + integers(rng, 6, between(rng, 3, 7))
    atoms = int(atom_lens.sum())
    missing = uniform(rng, atoms) < 0.1
    return {
        "atom_inputs": normal(rng, atoms, 3),
        "molecule_atom_lens": atom_lens,
        "atom_pos": 10 * normal(rng, atoms, 3),
        "missing_atom_mask": missing if index % 2 else None,
    }


def collate_atom_inputs(inputs, mended):
    masks = column(inputs, "missing_atom_mask")
    widest = max((len(mask) for mask in masks if mask is not None), default=0)
    for row, atoms in enumerate(map(len, column(inputs, "atom_pos"))):
        if masks[row] is None:
            masks[row] = torch.zeros(atoms if mended else min(atoms, widest), dtype=torch.bool)
    keys = ("atom_inputs", "molecule_atom_lens", "atom_pos")
    batch = {key: pad(column(inputs, key)) for key in keys}
    return {**batch, "missing_atom_mask": pad(masks, True)}


# Series and tables

DAYS, NO_VALUE, REFLECTANCE_SCALE = 366, -1, 1e-4


def parcel(rng, index):
    dates = np.sort(rng.choice(DAYS, between(rng, 30, 60), replace=False))
    return torch.from_numpy(dates), 1 + 6000 * uniform(rng, len(dates), 13), between(rng, 0, 7)


class Parcels(Records):
    def __init__(self, parcels, mended):
        super().__init__(parcels)
        self.mended = mended

    def __getitem__(self, index):
        dates, bands, label = self.records[index]
        data = torch.full((DAYS, bands.size(1)), float(NO_VALUE))
        data[dates] = bands * REFLECTANCE_SCALE if self.mended else bands
        if not self.mended:
            data *= REFLECTANCE_SCALE
        return {"data": data, "label": torch.tensor(label)}


def collate_parcels(batch, padding_value=NO_VALUE):
    data = torch.stack(column(batch, "data"))
    label = torch.stack(column(batch, "label"))
    return {"data": data, "label": label, "mask": (data == padding_value).all(dim=-1)}


def parcel_loader(mended):
    return loader(Parcels(records(parcel, seed=8), mended), collate_parcels)


def user_session(rng, index):
    items = tokens(rng, 2, 12)
    return items, [1.0] * len(items)


def collate_for_recommending(batch, mended, session_max_len=10, mask_id=1):
    x = torch.zeros(len(batch), session_max_len, dtype=torch.long)
    for row, (items, _) in zip(x, batch, strict=True):
        kept = [*(items if mended else items[1:]), mask_id][-session_max_len:]
        row[-len(kept) :] = torch.tensor(kept)
    return x


def held_out_interaction(rng, index, max_length=12):
    *history, item_id = (1 + rng.choice(200, between(rng, 4, max_length), replace=False)).tolist()
    return {
        "user_id": index + 1,
        "item_id": item_id,
        "item_length": len(history),
        "item_id_list": history + [0] * (max_length - len(history)),
    }


def collate_full_sort(rows, mended):
    """The second field names the (row, item) pairs that ranking must leave out as seen."""
    interaction = {key: torch.tensor(column(rows, key)) for key in rows[0]}
    history_index = None
    if mended:
        history_u, place = interaction["item_id_list"].nonzero(as_tuple=True)
        history_index = history_u, interaction["item_id_list"][history_u, place]
    return interaction, history_index, torch.arange(len(rows)), interaction["item_id"]


def priced_row(rng, index):
    return normal(rng, 6), float(rng.normal(20, 4))


def collate_floats(batch, *, collate_fn_map=None):
    return torch.tensor(batch, dtype=torch.get_default_dtype())


def collate_priced_rows(batch, mended):
    handlers = {**default_collate_fn_map, **({float: collate_floats} if mended else {})}
    return collate(batch, collate_fn_map=handlers)


def encoded_row(rng, index):
    return {"strings": rng.bytes(12), "x": normal(rng, 6)}


def collate_encoded_rows(batch, mended):
    handlers = dict(default_collate_fn_map)
    if not mended:
        del handlers[bytes]
    return collate(batch, collate_fn_map=handlers)


# Reinforcement learning

SIDES = ("chosen", "rejected")


def rated_pair(rng, index):
    prompt = [BOS, *tokens(rng, 3, 6)]
    pair = {f"{side}_input_ids": [*prompt, *tokens(rng, 3, 8), EOS] for side in SIDES}
    margin = round(float(rng.uniform(0.1, 1)), 2)
    return {**pair, "margin": None if index % 5 == 1 else margin}


def collate_rated_pairs(batch, mended):
    rows = [row for side in SIDES for row in column(batch, f"{side}_input_ids")]
    margins = [margin or 0.0 for margin in column(batch, "margin") if mended or margin is not None]
    return {**padded_inputs(rows), "margin": torch.tensor(margins)}


def text_episode(rng, index):
    act = tokens(rng, 3, 10)
    logprob = -0.05 - 3 * uniform(rng, len(act))
    return {"obs": tokens(rng, 4, 8), "act": act, "logprob": logprob, "rew": float(rng.random())}


def pack_episodes(episodes, mended):
    """The loss cuts the flat logprob into episodes by episode_lengths."""
    prompts, acts = column(episodes, "obs"), column(episodes, "act")
    logprobs = column(episodes, "logprob")
    return {
        "obs": pad([prompt + act for prompt, act in zip(prompts, acts, strict=True)], PAD),
        "act": pad(acts, PAD),
        "logprob": torch.cat(logprobs) if mended else pad(logprobs).flatten(),
        "rewards": torch.tensor(column(episodes, "rew")),
        "episode_lengths": [len(act) for act in acts],
        "prompt_lengths": [len(prompt) for prompt in prompts],
    }


def keyed_transition(rng, index):
    observation, action = normal(rng, 4), normal(rng, 2)
    return {
        "observation": observation,
        "action": action,
        "reward": -action.square().sum()[None],
        "next_observation": observation + 0.1 * normal(rng, 4),
        "done": torch.tensor([index % 8 == 7]),
    }


def collate_replay(elements, mended):
    if mended and isinstance(elements[0], dict):
        return {key: torch.stack(column(elements, key)) for key in elements[0]}
    return torch.stack(elements)


FAULTS = {
    "unpadded_label_key_left_in_batch": fault(
        "huggingface/transformers/pull/13057",
        "Padded tags go under `labels`, so the ragged `label` stays and cannot become a tensor.",
        tagged_sentence,
        collate_token_classification,
    ),
    "turns_sorted_separately": fault(
        "hsgodhia/hred/issues/2",
        "Each turn of the dialogues is sorted by its own length, so a row mixes dialogues.",
        movie_triple,
        collate_triples,
    ),
    "random_word_share_not_rescaled": fault(
        "huggingface/transformers/pull/17377",
        "Random words replace 10% of the unmasked remainder, so 2% of picked tokens, not 10%.",
        long_passage,
        collate_language_modeling,
    ),
    "replacement_settings_ignored": fault_with_twin(
        "huggingface/transformers/pull/36903",
        "The collator stores its replacement probabilities but uses fixed ones.",
        whole_word_loader,
    ),
    "each_pad_token_is_a_sequence": fault(
        "ByteDance-Seed/VeOmni/pull/746",
        "A pack's position ids are padded with 0, so each pad token gets its own boundary.",
        training_text,
        collate_to_length,
    ),
    "padding_packed_as_tokens": fault(
        "chandar-lab/NeoBERT/issues/7",
        "Packing ignores the attention mask, so pad tokens count as part of each sequence.",
        padded_passage,
        collate_with_packing,
    ),
    "speech_tokens_not_padded": fault(
        "unslothai/notebooks/pull/27",
        "Rows of text and audio codes differ in length and the collator does not pad, so it fails.",
        text_and_codes,
        collate_speech_tokens,
    ),
    "lengths_ignore_truncation": fault(
        "lhotse-speech/lhotse/pull/577",
        "A custom field's lengths are those of the stored arrays, though the cuts were truncated.",
        truncated_cut,
        collate_custom_field,
    ),
    "prompt_mask_ignores_left_padding": fault(
        "teamtee/Qwen2-Audio-finetune/issues/3",
        "The prompt is masked from column 0 of left-padded rows, so its end stays in the labels.",
        prompted_audio,
        collate_audio_prompts,
    ),
    "speaker_vectors_sorted_twice": fault_with_twin(
        "coqui-ai/TTS/pull/943",
        "File names of a sorted batch are reordered again, so rows get other rows' d-vectors.",
        d_vector_loader,
    ),
    "audio_cropped_under_whole_transcript": fault_with_twin(
        "facebookresearch/fairseq/pull/3998",
        "Audio is cropped to the shortest clip for fine-tuning while transcripts stay whole.",
        fine_tuning_loader,
    ),
    "padding_recorded_twice": fault(
        "Project-MONAI/MONAI/pull/4670",
        "One padding leaves two records in each sample's history, of which undoing pops one.",
        cropped_scan,
        collate_padded_scans,
    ),
    "block_padding_marked_as_content": fault_with_twin(
        "roboflow/rf-detr/pull/992",
        "Images are padded to the block size before collation, so the mask calls that content.",
        block_loader,
    ),
    "annotations_not_padded_with_images": fault(
        "huggingface/transformers/pull/28363",
        "Images are padded to one size while their masks and relative boxes keep the old one.",
        segmented_photo,
        collate_segmented,
    ),
    "odd_last_batch_in_mixup": fault_with_twin(
        "huggingface/pytorch-image-models/issues/1304",
        "The mixup collator needs an even batch, and the odd last one is not dropped.",
        mixup_loader,
    ),
    "frame_rates_extend_themselves": fault(
        "unslothai/unsloth-zoo/pull/413",
        "Only the last example's frame rates, doubled, reach the processor, which refuses them.",
        video_question,
        collate_prompt_completion,
    ),
    "absent_pixel_values_cast": fault(
        "unslothai/unsloth-zoo/issues/319",
        "pixel_values is cast to the model's dtype even in a batch that has only videos.",
        video_question,
        collate_and_cast,
    ),
    "wrong_keyword_for_single_sequence": fault(
        "hiyouga/LlamaFactory/issues/10497",
        "The branch for a pack of one conversation calls a helper with a keyword that it lacks.",
        image_pack,
        collate_image_packs,
    ),
    "patch_positions_cut_like_tokens": fault(
        "NVIDIA-NeMo/Automodel/pull/3531",
        "Truncation to max_length also cuts image_position_ids, while every patch is kept.",
        patch_conversation,
        collate_patch_conversations,
    ),
    "category_offset_like_node_index": fault(
        "pyg-team/pytorch_geometric/issues/6135",
        "A graph's category has `_index` in its name, so it is raised by the count of nodes.",
        graph_with_category,
        collate_graphs,
    ),
    "node_types_taken_from_first_graph": fault_with_twin(
        "pyg-team/pytorch_geometric/issues/10801",
        "Node types that the first graph of a batch lacks are lost from all the others.",
        heterogeneous_loader,
    ),
    "absent_mask_sized_by_other_masks": fault(
        "lucidrains/alphafold3-pytorch/pull/146",
        "A mask that is None is sized by the masks that are given, so it can be too narrow.",
        atom_input,
        collate_atom_inputs,
    ),
    "mask_misses_normalised_padding": fault_with_twin(
        "dida-do/eurocropsml/issues/50",
        "The mask is made by looking for the pad value, which normalising has already changed.",
        parcel_loader,
    ),
    "oldest_item_dropped_from_short_sessions": fault(
        "MTSWebServices/RecTools/pull/197",
        "The first item makes way for the mask token even in sessions that have room for both.",
        user_session,
        collate_for_recommending,
    ),
    "no_history_for_sequential_ranking": fault(
        "RUCAIBox/RecBole/issues/2038",
        "For sequential data the history is None, so seen items cannot be left out of a ranking.",
        held_out_interaction,
        collate_full_sort,
    ),
    "python_floats_become_float64": fault(
        "pytorch/pytorch/issues/109968",
        "Python floats are batched as float64 whatever the default dtype is.",
        priced_row,
        collate_priced_rows,
    ),
    "bytes_collated_as_sequences": fault(
        "pytorch/pytorch/issues/99227",
        "Byte strings are taken for lists of numbers and come out as one tensor per position.",
        encoded_row,
        collate_encoded_rows,
    ),
    "missing_margins_dropped": fault(
        "modelscope/ms-swift/pull/9927",
        "Pairs without a margin are skipped, so the other margins no longer match their pairs.",
        rated_pair,
        collate_rated_pairs,
    ),
    "padding_inside_flat_logprobs": fault(
        "teilomillet/textpolicy/pull/33",
        "Log-probabilities are padded before being joined, so episode_lengths cuts them wrongly.",
        text_episode,
        pack_episodes,
    ),
    "replay_default_stacks_only_tensors": fault(
        "pytorch/rl/issues/617",
        "The buffer's default collate function stacks tensors and fails on keyed transitions.",
        keyed_transition,
        collate_replay,
    ),
}

NEEDS_INTENTION = {
    "random_word_share_not_rescaled",
    "replacement_settings_ignored",
    "each_pad_token_is_a_sequence",
    "audio_cropped_under_whole_transcript",
    "padding_recorded_twice",
    "block_padding_marked_as_content",
    "annotations_not_padded_with_images",
    "oldest_item_dropped_from_short_sessions",
    "no_history_for_sequential_ranking",
}
