"""Lesson 05's references against torch's own padding and packing, and its verdicts."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_sequence
from torch.testing import assert_close

from collatelab import data
from collatelab_key.lesson_05_sequence_pairs import (
    last_hidden,
    pair_collate,
    sorted_collate,
    teacher_forcing_collate,
)
from collatelab_key.lesson_05_sequence_pairs._pairs import pairs
from support.wrong_answers import is_in_band, verdict


@pytest.fixture(scope="module")
def words():
    return data.pronunciations().pairs[:100]


def test_each_side_equals_pad_sequence(words):
    sources, targets = map(list, zip(*words))
    want = pad_sequence(sources, padding_value=1), pad_sequence(targets, padding_value=2)
    assert_close(pair_collate.reference(words, 1, 2), want)


def test_each_sample_is_a_column():
    src, _ = pair_collate.reference(pairs(([1, 2, 3], [7]), ([4, 5, 6], [8])))
    assert src.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_each_side_has_its_own_pad_id():
    _, trg = pair_collate.reference(pairs(([3], [5, 6, 7]), ([4], [8])), src_pad=1, trg_pad=2)
    assert trg[:, 1].tolist() == [8, 2, 2]


def test_labels_follow_their_texts():
    batch = [{"id": i, "text": [5] * n, "label": 10 + i} for i, n in enumerate([1, 3, 2])]
    assert sorted_collate.reference(batch)["label"].tolist() == [11, 12, 10]


def test_a_sorted_batch_packs_and_does_not_depend_on_arrival(words):
    samples = [{"id": i, "text": src.tolist(), "label": 0} for i, (src, _) in enumerate(words)]
    batch = sorted_collate.reference(samples)
    assert_close(sorted_collate.reference(samples[::-1]), batch)
    packed = pack_padded_sequence(batch["text"], batch["length"], batch_first=True)
    assert_close(packed.data, pack_sequence([words[i][0] for i in batch["id"]]).data)


@pytest.mark.parametrize("two_way", [False, True])
@pytest.mark.parametrize("lengths", [[3, 1], [2, 5, 1, 5]])
def test_last_hidden_equals_a_packed_run(lengths, two_way):
    torch.manual_seed(0)
    rnn, padded = nn.GRU(2, 3, bidirectional=two_way), torch.randn(6, len(lengths), 2)
    _, final = rnn(pack_padded_sequence(padded, lengths, enforce_sorted=False))
    got = last_hidden.reference(rnn, padded, torch.tensor(lengths))
    assert_close(got, torch.hstack(list(final)))


def test_the_loss_on_a_teacher_forced_batch_is_that_of_its_samples(words):
    torch.manual_seed(0)
    model = nn.Embedding(42, 42)
    batch = teacher_forcing_collate.reference(words)
    given = torch.cat([F.pad(trg, (1, 0), value=1) for _, trg in words])
    wanted = torch.cat([F.pad(trg, (0, 1), value=2) for _, trg in words])
    loss = F.cross_entropy(model(batch["trg_in"].flatten()), batch["trg_out"].flatten())
    assert_close(loss, F.cross_entropy(model(given), wanted))
    assert_close(batch["src"], pad_sequence([src for src, _ in words]))


def test_padding_on_the_left_is_named_where_time_is_first():
    code = """
def pair_collate(batch, src_pad=0, trg_pad=0):
    return tuple(
        pad_sequence([each.flip(0) for each in side], padding_value=pad).flip(0)
        for side, pad in zip(zip(*batch), (src_pad, trg_pad))
    )
"""
    assert verdict("pair_collate", code).mistakes == ["padded-on-the-left"]


@pytest.mark.parametrize(
    ("key", "label"), [("s['id']", "torch.Tensor"), ("torch.Tensor([s['id']])", "torch.tensor")]
)
def test_an_id_or_a_label_that_float32_rounds_brings_that_word(key, label):
    code = f"""
def sorted_collate(batch, pad_id=0):
    batch = sorted(batch, key=lambda s: (-len(s["text"]), {key}))
    texts = [torch.LongTensor(s["text"]) for s in batch]
    return dict(
        id=torch.tensor([s["id"] for s in batch]),
        text=pad_sequence(texts, True, pad_id),
        length=torch.tensor([len(text) for text in texts]),
        label={label}([s["label"] for s in batch]).long(),
    )
"""
    result = verdict("sorted_collate", code)
    assert "float32" in result.message
    assert is_in_band(result, "slip")


@pytest.mark.parametrize(
    ("result", "name"),
    [
        ("pad_sequence(trg, False, trg_pad), pad_sequence(src, False, src_pad)", "results-swapped"),
        ("torch.stack(src, 1), torch.stack(trg, 1)", "stack-needs-one-shape"),
    ],
)
def test_sides_that_are_swapped_or_only_stacked_are_named(result, name):
    code = f"""
def pair_collate(batch, src_pad=0, trg_pad=0):
    src, trg = map(list, zip(*batch))
    return {result}
"""
    assert verdict("pair_collate", code).mistakes == [name]


@pytest.mark.parametrize("state", ["[0][-1]", "[1][-1]", "[1][0]", "[1].squeeze(0)"])
def test_an_rnn_that_reads_the_padding_is_no_work(state):
    code = f"def last_hidden(rnn, padded, lengths):\n    return rnn(padded){state}"
    result = verdict("last_hidden", code)
    assert "padding" in result.explanations[0].explanation
    assert is_in_band(result, "no-work")


@pytest.mark.parametrize(
    "key",
    [
        "(len(s['text']), s['id'])",
        "(-len(s['text']), np.float32(s['id']))",
        "(-len(s['text']), s['id'], s['text'][0])",
        "(-len(s['text']), s['id'], batch[1])",
    ],
)
def test_a_passing_call_has_distinct_ids_as_the_contract_promises(key):
    code = f"""
def sorted_collate(batch, pad_id=0):
    batch = sorted(batch, key=lambda s: {key})
    texts = [torch.tensor(s["text"], dtype=torch.int64) for s in batch]
    return dict(
        id=torch.tensor([s["id"] for s in batch]),
        text=pad_sequence(texts, True, pad_id),
        length=torch.tensor([len(text) for text in texts]),
        label=torch.tensor([s["label"] for s in batch]),
    )
"""
    passing = verdict("sorted_collate", code).passing_call
    ids = eval(passing, {"sorted_collate": lambda batch, *_, **__: [s["id"] for s in batch]})
    assert len(set(ids)) == len(ids)
