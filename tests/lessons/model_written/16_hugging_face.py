"""Model-written from the learner's notebook alone."""

from collections import OrderedDict

import numpy as np
import torch


def truncate_and_pad(sequences, max_length, pad_id=0, pad_to_multiple_of=1):
    lengths = np.minimum([len(ids) for ids in sequences], max_length)
    width = lengths.max() + -lengths.max() % pad_to_multiple_of
    time_first = np.full((width, len(sequences)), pad_id, dtype=np.int64)
    for column, length, (*body, closing) in zip(time_first.T, lengths, sequences):
        column[: length - 1] = body[: length - 1]
        column[length - 1] = closing
    return OrderedDict(
        attention_mask=torch.from_numpy(np.arange(width)[:, None] < lengths).T,
        input_ids=torch.from_numpy(time_first).T,
    )


def align_labels(word_ids, word_labels):
    unused = dict(enumerate(word_labels))
    return [unused.pop(word, -100) for word in word_ids]


def preference_collate(batch, pad_id):
    rows = [(pair["prompt"], pair[side]) for side in ("chosen", "rejected") for pair in batch]
    width = max(len(prompt) + len(answer) for prompt, answer in rows)
    cells = [
        [(token, -100, 1) for token in prompt]
        + [(token, token, 1) for token in answer]
        + [(pad_id, -100, 0)] * (width - len(prompt) - len(answer))
        for prompt, answer in rows
    ]
    input_ids, labels, real = torch.tensor(cells, dtype=torch.int64).unbind(-1)
    return {"labels": labels, "attention_mask": real == 1, "input_ids": input_ids}


def padded_to_jagged(padded, mask):
    rows, columns = mask.nonzero().T.contiguous()
    return padded[rows, columns], torch.searchsorted(rows, torch.arange(len(mask) + 1))


def jagged_to_padded(values, offsets, pad_value=0):
    table = torch.cat([values, values.new_full((1, *values.shape[1:]), pad_value)])
    positions = torch.arange(int(offsets.diff().max()))[:, None] + offsets[:-1]
    real = positions < offsets[1:]
    return table[positions.where(real, -1)].transpose(0, 1), real.T
