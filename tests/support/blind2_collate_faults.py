"""Thirty more publicly reported collate faults, each restated as a small loader with a mended twin.

Model-written, without sight of audit's rules. NEEDS_INTENTION was model-labelled before any
audit was run: it names the faults that only someone who knows the purpose could see.

FAULTS maps a name to (address, what is wrong, make_buggy, make_mended). All data is synthetic
and seeded. Each collate function takes a `mended` flag that switches the fix and nothing else.
Where a report gives no fix, or one that loses data, the twin has a fix written for it here.
"""

from collections import OrderedDict
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.data import default_collate

from support.blind_collate_faults import (
    BOS,
    CLS,
    EOS,
    FIRST_WORD,
    IGNORE,
    MASK,
    PAD,
    SEP,
    between,
    edges,
    encode,
    lengths,
    loader,
    mask_of,
    normal,
    pad,
    records,
    sentence,
    tokens,
    uniform,
    waveform,
)
from support.blind_collate_faults import fault as fault_with_twin

IMAGE, PREVIOUS = 5, 6
MAX_LENGTH = 24


def column(batch, key):
    return [sample[key] for sample in batch]


def integers(rng, high, *shape):
    return torch.from_numpy(rng.integers(0, high, shape))


def padded_inputs(rows):
    return {"input_ids": pad(rows, PAD), "attention_mask": mask_of(rows)}


# Text


def document(rng, index):
    return {"input_ids": [BOS, *tokens(rng, 4, 14), EOS]}


def collate_causal_lm(features, mended, pad_token_id=EOS):
    rows = column(features, "input_ids")
    input_ids, attention_mask = pad(rows, pad_token_id), mask_of(rows)
    padding = attention_mask == 0 if mended else input_ids == pad_token_id
    labels = input_ids.masked_fill(padding, IGNORE)
    return {"input_ids": input_ids, "attention_mask": attention_mask, "labels": labels}


def packed_documents(rng, index):
    parts = [[BOS, *tokens(rng, 4, 12), EOS] for _ in range(3)]
    input_ids = [token for part in parts for token in part][:27]
    input_ids += [PAD] * (27 - len(input_ids))
    position_ids = [position for part in parts for position in range(len(part))][:27]
    return {
        "input_ids": input_ids,
        "attention_mask": [int(token != PAD) for token in input_ids],
        "labels": [IGNORE if token in (PAD, BOS) else token for token in input_ids],
        "position_ids": position_ids + [0] * (27 - len(position_ids)),
    }


def collate_packed(features, mended, pad_to_multiple_of=8):
    batch = {key: torch.tensor(column(features, key)) for key in features[0]}
    extra = -batch["input_ids"].size(1) % pad_to_multiple_of
    pad_values = {"input_ids": PAD, "attention_mask": 0, "labels": IGNORE}
    if mended:
        pad_values["position_ids"] = 0
    for key, value in pad_values.items():
        batch[key] = F.pad(batch[key], (0, extra), value=value)
    return batch


def passage(rng, index):
    return {"input_ids": [CLS, *tokens(rng, 14, 22), SEP]}


def collate_masked_lm(features, mended, masking_percent=0.15):
    batch = padded_inputs(column(features, "input_ids"))
    input_ids, attended = batch["input_ids"], batch["attention_mask"].bool()
    unmaskable = (input_ids < FIRST_WORD) | (~attended if mended else attended)
    labels = torch.full_like(input_ids, IGNORE)
    count = int(input_ids.size(1) * masking_percent)
    for row, blocked in enumerate(unmaskable):
        candidates = (~blocked).nonzero()[:, 0]
        picked = candidates[torch.randperm(len(candidates))[:count]]
        labels[row, picked] = input_ids[row, picked]
        input_ids[row, picked] = MASK
    return {**batch, "labels": labels}


def preference(rng, index):
    earlier_turn = [*tokens(rng, 4, 8), EOS] if index % 3 else []
    return {
        "prompt_ids": [BOS, *earlier_turn, *tokens(rng, 3, 6)],
        "chosen_ids": tokens(rng, 3, 8),
        "rejected_ids": tokens(rng, 3, 8),
    }


def collate_preferences(features, mended):
    batch = {}
    for side in ("chosen", "rejected"):
        input_ids, masks, labels = [], [], []
        for feature in features:
            prompt, answer = feature["prompt_ids"], feature[f"{side}_ids"]
            input_ids.append([*prompt, *answer, EOS])
            masks.append([int(mended or token != EOS) for token in prompt + answer] + [1])
            labels.append([IGNORE] * len(prompt) + [*answer, EOS])
        batch[f"{side}_input_ids"] = pad(input_ids, PAD)
        batch[f"{side}_attention_mask"] = pad(masks)
        batch[f"{side}_labels"] = pad(labels, IGNORE)
    return batch


def tensor_document(rng, index):
    input_ids = torch.tensor(document(rng, index)["input_ids"])
    return {"input_ids": input_ids, "labels": input_ids.clone()}


def collate_flattened(features, mended):
    flat = {"input_ids": [], "labels": [], "position_ids": []}
    for feature in features:
        labels = feature["labels"].tolist() if mended else feature["labels"]
        flat["input_ids"] += feature["input_ids"].tolist()
        flat["labels"] += [IGNORE] + labels[1:]  # noqa: RUF005
        flat["position_ids"] += range(len(labels))
    return {key: torch.tensor([values]) for key, values in flat.items()}


def linked_sentence(rng, index):
    token_ids = np.array(tokens(rng, 4, 12))
    return {"token_ids": token_ids, "entity_ids": rng.integers(1, 5000, len(token_ids))}


def collate_array_fields(instances, mended):
    token_ids, arrays = column(instances, "token_ids"), column(instances, "entity_ids")
    shape = (len(arrays), max(map(len, arrays)))
    entity_ids = np.zeros(shape, dtype=arrays[0].dtype if mended else np.float32)
    for row, array in zip(entity_ids, arrays, strict=True):
        row[: len(array)] = array
    return {
        "token_ids": pad(token_ids, PAD),
        "mask": mask_of(token_ids).bool(),
        "entity_ids": torch.from_numpy(entity_ids),
    }


# Audio and music


def song(rng, index):
    frames = between(rng, 30, 60)
    return {"spec": uniform(rng, frames, 12), "true_beat": integers(rng, 2, frames)}


def collate_songs(batch, mended):
    specs, beats = column(batch, "spec"), column(batch, "true_beat")
    true_beat = pad(beats, IGNORE) if mended else default_collate(beats)
    return {"spec": pad(specs), "mask": mask_of(specs), "true_beat": true_beat}


def midi_piece(rng, index):
    return {"input_ids": torch.tensor(tokens(rng, 8, 20)), "labels": torch.tensor(index % 5)}


def collate_midi(batch, mended):
    labels = column(batch, "labels")
    if mended and labels[0].dim() == 0:
        labels = torch.stack(labels)
    else:
        width = max(label.size(0) for label in labels)
        labels = torch.stack([F.pad(y, (0, width - y.size(0)), value=IGNORE) for y in labels])
    return {**padded_inputs(column(batch, "input_ids")), "labels": labels}


KERNEL, STRIDE = 400, 320


def clustered_speech(rng, index):
    audio = waveform(rng, 4000, 8000)
    return audio, integers(rng, 100, (len(audio) - KERNEL) // STRIDE + 1)


def collate_hubert(batch, mended):
    audio_size = min(len(audio) for audio, _ in batch)
    label_size = (audio_size - KERNEL) // STRIDE + 1
    waveforms, labels = [], []
    for audio, label in batch:
        audio_start = int(torch.randint(len(audio) - audio_size + 1, ()))
        label_start = (audio_start - KERNEL) // STRIDE
        if mended:
            label_start = max(label_start, 0)
        waveforms.append(audio[audio_start : audio_start + audio_size])
        labels.append(label[label_start : label_start + label_size])
    return torch.stack(waveforms), pad(labels), lengths(waveforms)


def sung_phrase(rng, index):
    phonemes = torch.tensor(tokens(rng, 4, 8))
    mel2ph = torch.arange(1, len(phonemes) + 1).repeat_interleave(between(rng, 3, 6))
    return {"tokens": phonemes, "mel2ph": mel2ph, "mel": -11.5 + 10 * uniform(rng, len(mel2ph), 16)}


def collate_acoustic(samples, mended, spec_min=-12.0):
    return {
        "tokens": pad(column(samples, "tokens"), PAD),
        "mel2ph": pad(column(samples, "mel2ph")),
        "mel": pad(column(samples, "mel"), spec_min if mended else 0.0),
    }


def quantised_cut(rng, index):
    frames = between(rng, 10, 30)
    codes = integers(rng, 256, frames).to(torch.uint8)
    return {"features": normal(rng, frames, 8), "codebook_indexes": codes}


def collate_cuts(cuts, mended, ignore_id=IGNORE):
    codes = column(cuts, "codebook_indexes")
    dtype = torch.long if mended else codes[0].dtype
    codebook_indexes = ignore_id * torch.ones(len(codes), max(map(len, codes)), dtype=dtype)
    for row, code in zip(codebook_indexes, codes, strict=True):
        row[: len(code)] = code
    return {
        "features": pad(column(cuts, "features")),
        "codebook_indexes": codebook_indexes,
        "lengths": lengths(codes),
    }


def audio_chunk(rng, index):
    num_samples = 1599 if index % 11 == 9 else 1600
    return {"X": 0.1 * normal(rng, 1, num_samples), "y": integers(rng, 2, 10, 3)}


def collate_chunks(batch, mended):
    chunks = column(batch, "X")
    if mended:
        longest = max(chunk.size(-1) for chunk in chunks)
        chunks = [F.pad(chunk, (0, longest - chunk.size(-1))) for chunk in chunks]
    return {"X": default_collate(chunks), "y": default_collate(column(batch, "y"))}


def utterance(rng, index):
    return normal(rng, between(rng, 20, 40), 8), tokens(rng, 3, 8)


def collate_transposed(batch, mended):
    inputs_and_labels = zip(*batch, strict=True)
    return list(inputs_and_labels) if mended else inputs_and_labels


def prompted_transcript(rng, index):
    prompt = [PREVIOUS, *tokens(rng, 2, 5)] if index % 3 == 0 else []
    return {
        "input_features": normal(rng, 8, 30),
        "labels": [*prompt, BOS, *tokens(rng, 4, 9), EOS],
    }


def collate_prompted_speech(features, mended):
    rows = column(features, "labels")
    token_ids = pad(rows, PAD)
    labels = token_ids[:, 1:].masked_fill(mask_of(rows)[:, 1:] == 0, IGNORE)
    bos_index = (labels == BOS).long().argmax(dim=1)
    prompt_length = torch.where(bos_index > 0, bos_index + 1, 0) if mended else bos_index + 1
    in_prompt = torch.arange(labels.size(1)) < prompt_length[:, None]
    return {
        "input_features": torch.stack(column(features, "input_features")),
        "decoder_input_ids": token_ids[:, :-1],
        "labels": labels.masked_fill(in_prompt, IGNORE),
    }


SYMBOLS = "!,.? abcdefghijklmnopqrstuvwxyz"


def spoken_line(rng, index):
    text = sentence(rng, 1, 3) + "!,"[index % 2] + " " + sentence(rng, 1, 3) + "!.?"[index % 3]
    symbol_ids = torch.tensor([SYMBOLS.index(symbol) for symbol in text])
    return symbol_ids, normal(rng, 2 * len(text), 8)


def collate_text_mel(batch, mended):
    texts, mels = zip(*batch, strict=True)
    text_padded = pad(texts, len(SYMBOLS) if mended else 0)
    return text_padded, lengths(texts), pad(mels), lengths(mels)


def captioned_audio(rng, index):
    return {"wav": waveform(rng), "cap": sentence(rng, 3, 9)}


def collate_captions(batch, mended, text_key="cap"):
    output = {}
    for key in batch[0]:
        values = column(batch, key)
        if mended and key == text_key:
            values = [[BOS, *encode(text), EOS] for text in values]
        output[key], output[f"{key}_len"] = pad(values), lengths(values)
    return output


# Vision


def photo_or_none(rng, index):
    unreadable = index == 5 or 16 <= index < 20
    return None if unreadable else (uniform(rng, 3, 8, 8), between(rng, 0, 9))


def collate_readable(batch, mended):
    batch = [sample for sample in batch if sample is not None]
    if mended and not batch:
        return None  # The training loop skips this step.
    return default_collate(batch)


class DatasetOutput(OrderedDict):
    """A mapping whose fields the models read as attributes."""

    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


def digit(rng, index):
    return DatasetOutput(data=uniform(rng, 1, 8, 8), labels=integers(rng, 10, 1)[0])


def collate_dataset_outputs(batch, mended):
    fields = {key: default_collate(column(batch, key)) for key in batch[0]}
    return DatasetOutput(fields) if mended else fields


def unlabelled_image(rng, index):
    return uniform(rng, 3, 24, 24)


def collate_block_masks(images, mended, grid=6, block=3):
    patches = torch.arange(grid * grid).view(grid, grid)
    masks_enc, masks_pred = [], []
    for _ in images:
        top, left = torch.randint(grid - block + (1 if mended else 0), (2,)).tolist()
        target = patches[top : top + block, left : left + block].flatten()
        masks_pred.append(target)
        masks_enc.append(patches[~torch.isin(patches, target)])
    return torch.stack(images), torch.stack(masks_enc), torch.stack(masks_pred)


def crowded_scene(rng, index):
    count = between(rng, 101, 130) if index % 13 == 12 else between(rng, 1, 30)
    corner = 8 * uniform(rng, count, 2)
    bbox = torch.cat([corner, corner + 1 + 7 * uniform(rng, count, 2)], dim=1)
    return uniform(rng, 3, 16, 16), {"bbox": bbox, "cls": 1 + integers(rng, 20, count)}


def collate_detections(batch, mended):
    max_instances = 150 if mended else 100
    bbox = torch.zeros(len(batch), max_instances, 4)
    cls = torch.full((len(batch), max_instances), -1)
    for row, (_, target) in enumerate(batch):
        count = len(target["cls"])
        bbox[row, :count], cls[row, :count] = target["bbox"], target["cls"]
    return torch.stack([image for image, _ in batch]), {"bbox": bbox, "cls": cls}


def voxel_cloud(rng, index):
    count = between(rng, 10, 30)
    coords = np.stack(np.unravel_index(rng.choice(20**3, count, replace=False), (20,) * 3), axis=1)
    return torch.from_numpy(coords).int(), normal(rng, count, 3), integers(rng, 5, count)


def collate_voxels(batch, mended):
    """Join the clouds, with the batch index in the first column of the coordinates."""
    coords, feats, labels = zip(*batch, strict=True)
    batched_coords = []
    for batch_id, xyz in enumerate(coords):
        batch_index = xyz.new_full((len(xyz), 1), batch_id)
        batched_coords.append(torch.cat([batch_index, xyz] if mended else [xyz, batch_index], 1))
    return torch.cat(batched_coords), torch.cat(feats), torch.cat(labels)


# Multimodal


def chat_with_optional_image(rng, index):
    text = [*tokens(rng, 4, 10), EOS]
    if index % 3 == 1:
        return {"input_ids": [BOS, *text]}
    input_ids = [BOS, *[IMAGE] * 4, *text]
    return {
        "input_ids": input_ids,
        "token_type_ids": [int(token == IMAGE) for token in input_ids],
        "pixel_values": uniform(rng, 3, 8, 8),
    }


def collate_mixed_chats(batch, mended):
    if mended:
        batch = [{"token_type_ids": [0] * len(row["input_ids"]), **row} for row in batch]
    output = padded_inputs(column(batch, "input_ids"))
    for key, join in (("token_type_ids", pad), ("pixel_values", torch.stack)):
        if values := [row[key] for row in batch if key in row]:
            output[key] = join(values)
    return output


def sft_row(rng, index):
    row = chat_with_optional_image(rng, index)
    sample = {"input_ids": torch.tensor(row["input_ids"])}
    if "pixel_values" in row:
        sample["multi_modal_inputs"] = {"pixel_values": row["pixel_values"]}
    return sample


def collate_variable_batch(batch, mended):
    output = {}
    for key in sorted(set().union(*batch)):
        values = [row.get(key) for row in batch] if mended else column(batch, key)
        if isinstance(values[0], torch.Tensor):
            output[key], output["attention_mask"] = pad(values, PAD), mask_of(values)
        else:
            output[key] = values
    return output


def visual_question(rng, index):
    question = tokens(rng, 22, 30) if index % 5 == 2 else tokens(rng, 4, 10)
    prompt, answer = [BOS, *[IMAGE] * 4, *question], [*tokens(rng, 2, 5), EOS]
    return {
        "input_ids": prompt + answer,
        "labels": [IGNORE] * len(prompt) + answer,
        "pixel_values": uniform(rng, 3, 8, 8),
    }


def collate_visual_questions(examples, mended, max_length=MAX_LENGTH):
    input_ids, labels = [], []
    for example in examples:
        ids, targets = example["input_ids"], example["labels"]
        if mended and len(ids) > max_length:
            prompt_end = targets.count(IGNORE)
            cut = prompt_end - (len(ids) - max_length)
            ids, targets = ids[:cut] + ids[prompt_end:], targets[:cut] + targets[prompt_end:]
        input_ids.append(ids[:max_length])
        labels.append(targets[:max_length])
    return {
        **padded_inputs(input_ids),
        "labels": pad(labels, IGNORE),
        "pixel_values": torch.stack(column(examples, "pixel_values")),
    }


def rope_conversation(rng, index):
    prompt, answer = [BOS, *tokens(rng, 3, 8)], [*tokens(rng, 4, 22), EOS]
    return {
        "input_ids": prompt + answer,
        "labels": [IGNORE] * len(prompt) + answer,
        "position_ids": torch.arange(len(prompt + answer)).repeat(3, 1, 1),
    }


def collate_rope(instances, mended, model_max_length=MAX_LENGTH):
    batch = padded_inputs(column(instances, "input_ids"))
    batch["labels"] = pad(column(instances, "labels"), IGNORE)
    width = batch["input_ids"].size(1)
    positions = [F.pad(p, (0, width - p.size(2))) for p in column(instances, "position_ids")]
    position_ids = torch.cat(positions, dim=1)
    batch = {key: value[:, :model_max_length] for key, value in batch.items()}
    if mended:
        return {**batch, "position_ids": position_ids[:, :, :model_max_length]}
    return {**batch, "position_ids": position_ids[:, :model_max_length]}


# Graphs, molecules and series


def molecule(rng, index):
    atoms = between(rng, 3, 9)
    bonds = [(between(rng, 0, atom - 1), atom) for atom in range(1, atoms)]
    edge_index = torch.tensor([pair for a, b in bonds for pair in ((a, b), (b, a))]).T
    return {
        "V": normal(rng, atoms, 6),
        "E": normal(rng, len(bonds), 4).repeat_interleave(2, dim=0),
        "edge_index": edge_index,
        "rev_edge_index": torch.arange(2 * len(bonds)) ^ 1,
        "y": normal(rng, 1),
    }


def collate_molecules(graphs, mended):
    edge_index, rev_edge_index, num_nodes, num_edges = [], [], 0, 0
    for graph in graphs:
        edge_index.append(graph["edge_index"] + num_nodes)
        rev_edge_index.append(graph["rev_edge_index"] + (num_edges if mended else num_nodes))
        num_nodes, num_edges = num_nodes + len(graph["V"]), num_edges + len(graph["E"])
    return {
        "V": torch.cat(column(graphs, "V")),
        "E": torch.cat(column(graphs, "E")),
        "edge_index": torch.cat(edge_index, dim=1),
        "rev_edge_index": torch.cat(rev_edge_index),
        "batch": torch.repeat_interleave(lengths(column(graphs, "V"))),
        "y": torch.stack(column(graphs, "y")),
    }


def structure(rng, index):
    atoms = between(rng, 10, 24)
    missing = uniform(rng, atoms) < 0.15
    return {
        "atom_inputs": normal(rng, atoms, 4),
        "atom_pos": normal(rng, atoms, 3).masked_fill(missing[:, None], 0.0),
        "missing_atom_mask": missing,
    }


def collate_structures(batch, mended):
    pad_values = {"missing_atom_mask": True} if mended else {}
    return {key: pad(column(batch, key), pad_values.get(key, 0)) for key in batch[0]}


def graph_with_sparse_features(rng, index):
    nodes = between(rng, 3, 7)
    x = (uniform(rng, nodes, 3, 4) < 0.3).float().to_sparse()
    return {"x": x, "edge_index": edges(rng, nodes)}


def collate_sparse_graphs(graphs, mended):
    indices, edge_index, num_nodes = [], [], 0
    features = column(graphs, "x")
    for graph in graphs:
        shifted = graph["x"].indices().clone()
        shifted[0] += num_nodes
        indices.append(shifted)
        edge_index.append(graph["edge_index"] + num_nodes)
        num_nodes += len(graph["x"])
    size = (num_nodes, *features[0].shape[1:]) if mended else (num_nodes, features[0].size(1))
    values = torch.cat([x.values() for x in features])
    x = torch.sparse_coo_tensor(torch.cat(indices, 1), values, size, check_invariants=True)
    return {
        "x": x.coalesce(),
        "edge_index": torch.cat(edge_index, dim=1),
        "batch": torch.repeat_interleave(lengths(features)),
    }


def recording(rng, index):
    sample = {"spike_times": uniform(rng, between(rng, 5, 15)).sort().values}
    if index % 3:
        sample["cursor_velocity"] = normal(rng, between(rng, 3, 8), 2)
    return sample


def collate_chained(batch, mended):
    output = {}
    for key in sorted(set().union(*batch)):
        present = [index for index, sample in enumerate(batch) if key in sample]
        values = [batch[index][key] for index in present]
        owners = torch.tensor(present) if mended else torch.arange(len(values))
        output[key] = torch.cat(values)
        output[f"{key}_batch"] = owners.repeat_interleave(lengths(values))
    return output


def sales_window(rng, index):
    series = 50 + 10 * normal(rng, 16)
    center, scale = series[:12].mean(), series[:12].std()
    scaled = (series - center) / scale
    target_scale = {"center": center[None], "scale": scale[None]}
    return {"history_target": scaled[:12], "target_scale": target_scale}, scaled[12:]


def collate_windows(batch, mended):
    inputs, targets = zip(*batch, strict=True)
    scales = column(inputs, "target_scale")
    if mended:
        target_scale = {key: torch.stack(column(scales, key)) for key in scales[0]}
    else:
        target_scale = torch.stack(scales)
    history = torch.stack(column(inputs, "history_target"))
    return {"history_target": history, "target_scale": target_scale}, torch.stack(targets)


def build(make_sample, collate_fn, mended):
    return loader(records(make_sample, seed=0), partial(collate_fn, mended=mended))


def fault(path, what, make_sample, collate_fn):
    return fault_with_twin(path, what, partial(build, make_sample, collate_fn))


FAULTS = {
    "final_eos_label_ignored": fault(
        "huggingface/transformers/issues/23530",
        "Padding is found by its id, which is also the EOS id, so no real EOS is ever a label.",
        document,
        collate_causal_lm,
    ),
    "position_ids_miss_extra_padding": fault(
        "hiyouga/LlamaFactory/pull/10737",
        "Every field but position_ids is padded to a multiple of eight, so their widths differ.",
        packed_documents,
        collate_packed,
    ),
    "nothing_is_maskable": fault(
        "octanove/shiba/issues/12",
        "The attention mask is not inverted when barring positions, so no token is ever masked.",
        passage,
        collate_masked_lm,
    ),
    "inner_eos_not_attended": fault(
        "huggingface/trl/issues/884",
        "An EOS that closes an earlier turn gets attention 0, leaving a hole in the mask.",
        preference,
        collate_preferences,
    ),
    "tensor_labels_added_to_list": fault(
        "huggingface/transformers/pull/42620",
        "The flattening collator adds labels to a list, which raises when they are a tensor.",
        tensor_document,
        collate_flattened,
    ),
    "integer_array_padded_as_float": fault(
        "allenai/allennlp/issues/2454",
        "Arrays are padded into a float32 buffer whatever their dtype, so ids become floats.",
        linked_sentence,
        collate_array_fields,
    ),
    "frame_labels_not_padded": fault(
        "mir-aidj/all-in-one/pull/15",
        "Whole songs have their spectrograms padded but not their labels, which fail to stack.",
        song,
        collate_songs,
    ),
    "scalar_labels_padded_as_sequences": fault(
        "Natooz/MidiTok/pull/83",
        "Class labels with no dimension go down the path for sequences, which raises.",
        midi_piece,
        collate_midi,
    ),
    "negative_label_crop_start": fault(
        "pytorch/audio/pull/2296",
        "A crop near the start gives a negative label offset, an empty slice and a row of zeros.",
        clustered_speech,
        collate_hubert,
    ),
    "log_mel_padded_at_full_loudness": fault(
        "openvpi/DiffSinger/pull/313",
        "Log-mel frames are padded with 0, the loudest value of their range, instead of silence.",
        sung_phrase,
        collate_acoustic,
    ),
    "ignore_id_wraps_in_uint8": fault(
        "lhotse-speech/lhotse/issues/506",
        "A negative ignore id is written into a uint8 batch and wraps round to a valid code.",
        quantised_cut,
        collate_cuts,
    ),
    "chunks_one_sample_short": fault(
        "pyannote/pyannote-audio/pull/1906",
        "Chunks are stacked unpadded, so one that rounding left a sample short raises.",
        audio_chunk,
        collate_chunks,
    ),
    "batch_is_one_shot_zip": fault(
        "awni/speech/issues/44",
        "The batch is a zip object, which is empty the second time that it is unpacked.",
        utterance,
        collate_transposed,
    ),
    "first_label_masked_without_prompt": fault(
        "huggingface/distil-whisper/pull/79",
        "Masking up to BOS also hides the first real label of every row that has no prompt.",
        prompted_transcript,
        collate_prompted_speech,
    ),
    "pad_id_is_a_real_symbol": fault(
        "NVIDIA/mellotron/issues/96",
        "Text is padded with id 0, which this symbol table gives to the exclamation mark.",
        spoken_line,
        collate_text_mel,
    ),
    "captions_padded_before_tokenising": fault(
        "wsntxxn/AudioCaption/pull/10",
        "Caption strings reach the padding step without being tokenised, which raises.",
        captioned_audio,
        collate_captions,
    ),
    "every_sample_filtered_out": fault(
        "pytorch/pytorch/issues/57429",
        "When all samples of a batch are unreadable, default_collate raises on the empty list.",
        photo_or_none,
        collate_readable,
    ),
    "output_class_becomes_dict": fault(
        "clementchadebec/benchmark_VAE/pull/83",
        "Samples of a mapping class are batched into a plain dict, losing attribute access.",
        digit,
        collate_dataset_outputs,
    ),
    "blocks_never_reach_last_row": fault(
        "facebookresearch/ijepa/pull/40",
        "An exclusive upper bound keeps target blocks off the last row and column of patches.",
        unlabelled_image,
        collate_block_masks,
    ),
    "more_boxes_than_buffer": fault(
        "rwightman/efficientdet-pytorch/issues/23",
        "Boxes are copied into a buffer of 100, so an image that holds more raises.",
        crowded_scene,
        collate_detections,
    ),
    "batch_index_in_last_column": fault(
        "NVIDIA/MinkowskiEngine/issues/66",
        "The batch index is put in the last coordinate column, though documented as the first.",
        voxel_cloud,
        collate_voxels,
    ),
    "token_types_only_for_image_rows": fault(
        "modelscope/ms-swift/pull/9786",
        "token_type_ids is gathered only from rows that have it, so it is short of rows.",
        chat_with_optional_image,
        collate_mixed_chats,
    ),
    "optional_key_read_from_every_row": fault(
        "verl-project/verl/pull/5777",
        "Every key of any sample is read from all samples, so an optional key raises KeyError.",
        sft_row,
        collate_variable_batch,
    ),
    "truncation_removes_the_answer": fault(
        "OpenBMB/MiniCPM-V/issues/662",
        "Long rows lose their tail, which holds the whole answer, so they have no label left.",
        visual_question,
        collate_visual_questions,
    ),
    "position_ids_cut_on_batch_axis": fault(
        "QwenLM/Qwen3-VL/pull/1344",
        "Three-axis position ids are truncated along the batch axis and stay wider than the ids.",
        rope_conversation,
        collate_rope,
    ),
    "reverse_edges_offset_by_atoms": fault(
        "chemprop/chemprop/pull/786",
        "Reverse-edge indices are offset by the atom count instead of the edge count.",
        molecule,
        collate_molecules,
    ),
    "padding_atoms_marked_present": fault(
        "lucidrains/alphafold3-pytorch/pull/160",
        "The mask of missing atoms is padded with False, so padding counts as observed atoms.",
        structure,
        collate_structures,
    ),
    "sparse_tensors_assumed_two_dimensional": fault(
        "pyg-team/pytorch_geometric/issues/10374",
        "Sparse attributes are joined as if they were matrices, so one with three axes raises.",
        graph_with_sparse_features,
        collate_sparse_graphs,
    ),
    "batch_index_renumbered_for_optional_key": fault(
        "neuro-galaxy/torch_brain/pull/232",
        "Samples lacking a key are dropped before numbering, so its rows name the wrong sample.",
        recording,
        collate_chained,
    ),
    "dict_field_given_to_stack": fault(
        "sktime/pytorch-forecasting/pull/2181",
        "target_scale is a dict of tensors, and handing it to torch.stack raises.",
        sales_window,
        collate_windows,
    ),
}

NEEDS_INTENTION = {
    "log_mel_padded_at_full_loudness",
    "first_label_masked_without_prompt",
    "pad_id_is_a_real_symbol",
    "output_class_becomes_dict",
    "blocks_never_reach_last_row",
    "batch_index_in_last_column",
}
