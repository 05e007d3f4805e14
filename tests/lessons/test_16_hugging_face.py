"""Lesson 16's contracts against the libraries, and its verdicts on typical wrong answers."""

import random

import pytest
import torch

from collatelab.course import catalog
from support.wrong_answers import is_in_band, verdict

TRUNCATE = """
def truncate_and_pad(sequences, max_length, pad_id=0, pad_to_multiple_of=1):
    rows = [torch.tensor({cut} if len(row) > max_length else row) for row in sequences]
    n, m = max(map(len, rows)), pad_to_multiple_of
    ids = torch.stack([F.pad(row, (0, {width} - len(row))) for row in rows])
    mask = torch.stack([torch.arange({width}) < len(row) for row in rows])
    return dict(input_ids=ids.masked_fill(~mask, pad_id), attention_mask=mask)
"""
CUT, WIDTH = "row[: max_length - 1] + row[-1:]", "(n + -n % m)"
HALVES_APART = """
def preference_collate(batch, pad_id):
    def both(row, pad):
        halves = [[torch.tensor(row(s["prompt"], s[side])) for s in batch]
                  for side in ("chosen", "rejected")]
        return torch.cat([pad_sequence(half, True, pad) for half in halves])
    return dict(input_ids=both(lambda p, a: p + a, pad_id),
                attention_mask=both(lambda p, a: [True] * len(p + a), False),
                labels=both(lambda p, a: [-100] * len(p) + a, -100))
"""
FALSY_WORD = """
def align_labels(word_ids, word_labels):
    return [word_labels[w] if w and w not in word_ids[:n] else -100 for n, w in enumerate(word_ids)]
"""


def reference(name):
    return catalog.find_lesson("16").exercise(name).reference


def test_the_answer_that_the_bugs_are_made_in_is_right():
    assert verdict("truncate_and_pad", TRUNCATE.format(cut=CUT, width=WIDTH)).passed


@pytest.mark.parametrize(
    ("name", "code", "mistake", "band"),
    [
        (
            "truncate_and_pad",
            TRUNCATE.format(cut="row[:max_length]", width=WIDTH),
            "closing-token-cut-off",
            "misses",
        ),
        (
            "truncate_and_pad",
            TRUNCATE.format(cut=CUT, width="n"),
            "pad-to-multiple-of-ignored",
            "slip",
        ),
        ("align_labels", FALSY_WORD, "word-zero-taken-for-special", "misses"),
        ("preference_collate", HALVES_APART, "halves-padded-apart", "misses"),
    ],
    ids=["sliced", "no multiple", "falsy word", "halves apart"],
)
def test_a_wrong_answer_is_named_and_keeps_some_credit(name, code, mistake, band):
    result = verdict(name, code)
    assert result.mistake == mistake
    assert result.score > 0 and is_in_band(result, band)


def test_truncation_and_padding_are_those_of_tokenizers():
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(20)}))
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("3", 3), ("2", 2))
    rng = random.Random(0)
    for _ in range(50):
        texts = [rng.choices(range(20), k=rng.randint(1, 12)) for _ in range(3)]
        limit, multiple = rng.randint(3, 12), rng.randint(1, 8)
        tokenizer.enable_truncation(limit)
        tokenizer.enable_padding(pad_id=1, pad_to_multiple_of=multiple)
        theirs = tokenizer.encode_batch([[*map(str, text)] for text in texts], is_pretokenized=True)
        ours = reference("truncate_and_pad")([[2, *text, 3] for text in texts], limit, 1, multiple)
        assert ours["input_ids"].tolist() == [row.ids for row in theirs]
        assert ours["attention_mask"].tolist() == [row.attention_mask for row in theirs]


def test_the_jagged_layout_is_torchs():
    rows = [torch.arange(2.0 * length).view(length, 2) for length in (3, 0, 1)]
    nested = torch.nested.nested_tensor(rows, layout=torch.jagged)
    padded, mask = reference("jagged_to_padded")(nested.values(), nested.offsets(), -1.0)
    assert torch.equal(padded, nested.to_padded_tensor(-1.0))
    values, offsets = reference("padded_to_jagged")(padded, mask)
    assert torch.equal(values, nested.values()) and torch.equal(offsets, nested.offsets())
