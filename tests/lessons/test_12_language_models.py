"""Lesson 12's references, against transformers' collators and a GPT-2 with random weights."""

import pytest
import torch

from collatelab import data
from collatelab.course import catalog
from collatelab_key.lesson_12_language_models import (
    block_mask,
    causal_lm_collate,
    left_pad_prompts,
    mlm_collate,
    pack_sequences,
)
from support.wrong_answers import is_in_band, verdict

PAD, END, BLANK = 0, 2, 7999
TEXTS = [[*text, END] for text in data.glosses().tokens[:24]]
PACKERS = [pack_sequences.reference, *pack_sequences.exercise.right_answers]


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def tokenizer(transformers):
    from tokenizers import Tokenizer, models

    core = Tokenizer(models.WordLevel({f"w{i}": i for i in range(BLANK + 1)}, unk_token="w1"))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=f"w{PAD}", mask_token=f"w{BLANK}"
    )


@pytest.fixture(scope="module")
def gpt(transformers):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=BLANK, n_embd=16, n_layer=1, n_head=2, initializer_range=0.5
    )
    return transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)


def assert_same(ours, theirs):
    for key in ours.keys() & theirs.keys():
        assert ours[key].tolist() == theirs[key].tolist(), key
    assert "input_ids" in ours.keys() & theirs.keys()


@pytest.mark.parametrize("pad_id", [PAD, END])
def test_labels_keep_the_end_token_and_are_not_shifted(pad_id):
    batch = causal_lm_collate.reference([{"prompt": [5], "answer": [6, 2]}], pad_id)
    assert batch["labels"].tolist() == [[-100, 6, 2]]


def test_a_lone_token_has_position_zero():
    assert left_pad_prompts.reference([[5, 6, 7], [8]], PAD)["position_ids"][1, -1] == 0


def test_causal_batches_equal_the_seq2seq_collators(transformers, tokenizer):
    ours = causal_lm_collate.reference([{"prompt": t[:1], "answer": t[1:]} for t in TEXTS], PAD)
    features = [{"input_ids": text, "labels": [-100, *text[1:]]} for text in TEXTS]
    assert_same(ours, transformers.DataCollatorForSeq2Seq(tokenizer)(features))


def test_the_language_model_collator_ignores_an_end_token_that_pads(transformers, tokenizer):
    tokenizer.pad_token = f"w{END}"
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    slip = next(m for m in causal_lm_collate.exercise.mistakes if m.name == "end-token-ignored")
    mistaken = slip.answer([{"prompt": [], "answer": t} for t in TEXTS], END)
    assert_same(mistaken, collator([{"input_ids": text} for text in TEXTS]))


def test_left_padding_equals_the_padding_collators(transformers, tokenizer):
    tokenizer.padding_side = "left"
    theirs = transformers.DataCollatorWithPadding(tokenizer)([{"input_ids": t} for t in TEXTS])
    assert_same(left_pad_prompts.reference(TEXTS, PAD), theirs)


def test_gpt2_gives_a_left_padded_prompt_the_logits_that_it_has_alone(gpt):
    together = gpt(**left_pad_prompts.reference(TEXTS[:6], END)).logits[:, -1]
    alone = torch.stack([gpt(torch.tensor([text])).logits[0, -1] for text in TEXTS[:6]])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("packer", PACKERS)
def test_packs_equal_the_flattening_collators(transformers, packer):
    collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    for pack in packer(TEXTS, 96):
        theirs = collator([{"input_ids": TEXTS[i]} for i in pack["indices"]])
        assert_same(pack, {key: theirs[key][0] for key in ("input_ids", "labels", "position_ids")})
        assert pack["cu_seqlens"].tolist() == theirs["cu_seq_lens_q"].tolist()


def test_the_packers_really_differ():
    torch.manual_seed(0)
    groupings = {
        frozenset(frozenset(pack["indices"].tolist()) for pack in packer(TEXTS, 96))
        for packer in PACKERS
    }
    assert len(groupings) == len(PACKERS) >= 4


def test_gpt2s_packed_loss_equals_its_padded_loss(gpt):
    padded = causal_lm_collate.reference([{"prompt": [], "answer": t} for t in TEXTS], END)
    total = 0
    for pack in pack_sequences.reference(TEXTS, 96):
        allowed = block_mask.reference(pack["cu_seqlens"])
        bias = torch.zeros(allowed.shape).masked_fill(~allowed, -torch.inf)[None, None]
        rows = {key: pack[key][None] for key in ("input_ids", "labels", "position_ids")}
        total += gpt(**rows, attention_mask=bias).loss * (pack["labels"] != -100).sum()
    packed = total / sum(len(text) - 1 for text in TEXTS)
    assert packed.item() == pytest.approx(gpt(**padded).loss.item(), rel=1e-5)


def test_the_masking_collator_gets_full_marks_for_its_random_draws(transformers, tokenizer):
    def answer(texts, pad_id, mask_id, rate=0.15):
        collator = transformers.DataCollatorForLanguageModeling(
            tokenizer, mlm_probability=rate, mask_replace_prob=1.0, random_replace_prob=0.0
        )
        batch = collator([{"input_ids": text} for text in texts])
        real = batch["attention_mask"].bool()
        return {"input_ids": batch["input_ids"], "attention_mask": real, "labels": batch["labels"]}

    torch.manual_seed(0)
    settings = {"pad_id": PAD, "mask_id": BLANK}
    draws = mlm_collate.twice(answer, **settings)
    for name, holds in mlm_collate.exercise.groups[-1].properties.items():
        assert holds(draws, **settings) is None, name


def slipped(name, changes):
    """The verdict on the lesson's own solution, with each text in `changes` replaced."""
    code = catalog.lesson_of(name).cell("answer", name).source
    for old, new in changes.items():
        assert code.count(old) == 1, old
        code = code.replace(old, new)
    return verdict(name, code)


@pytest.mark.parametrize(
    "changes",
    [
        {'["input_ids"] += sequence': '["input_ids"] += [0] * len(sequence)'},
        {"sequence = sequences[index]": "sequence = [0] * len(sequences[index])"},
        {"sequence = sequences[index]": "sequence = [0] * len(sequences[index])", "[0]}": "[]}"},
    ],
    ids=["ids", "ids and labels", "with a second slip"],
)
def test_packs_whose_ids_are_all_zero_earn_at_most_15_percent(changes):
    result = slipped("pack_sequences", changes)
    assert is_in_band(result, "no-work")
    assert result.mistake == "ids-left-at-zero"


RAND, ROWS = "torch.rand(ids.shape)", "torch.tensor(rows, dtype=torch.int64)"
FROM_THE_END = """
    ids = torch.full(mask.shape, pad_id)
    for row, prompt in zip(ids, prompts):
        row[-len(prompt):] = torch.tensor(prompt, dtype=torch.int64)
    return {"""
MASK_FROM_THE_END = """
    for row, prompt in zip(mask, prompts):
        row[-len(prompt):] = True
    return {"""
ON_THE_RIGHT = {
    "[pad_id] * count + prompt": "prompt + [pad_id] * count",
    ">= torch.tensor(spare)": "< longest - torch.tensor(spare)",
}
SLIPS = [
    (
        "causal_lm_collate",
        {"(rows, batch_first=True, padding_value=pad_id)": "(labels, True, -100)"},
        "labels-share-the-inputs",
        "misses",
    ),
    (
        "mlm_collate",
        {"masked_fill(chosen": "masked_fill_(chosen", "masked_fill(~": "masked_fill_(~"},
        "labels-share-the-inputs",
        "misses",
    ),
    (
        "pack_sequences",
        {'["input_ids"] += sequence': '["input_ids"] += [-100, *sequence[1:]]'},
        "labels-share-the-inputs",
        "misses",
    ),
    ("mlm_collate", {RAND: "torch.randn(ids.shape)"}, "randn-for-rand", "misses"),
    (
        "mlm_collate",
        {RAND: "pad_sequence([torch.randn(len(row)) for row in rows], True)"},
        "randn-for-rand-in-each-row",
        "misses",
    ),
    (
        "left_pad_prompts",
        {"\n    return {": FROM_THE_END, ROWS: "ids"},
        "row-sliced-from-minus-zero",
        "slip",
    ),
    (
        "left_pad_prompts",
        {
            "\n    return {": MASK_FROM_THE_END,
            "(mask.cumsum(1) - 1)": "(torch.arange(longest) - torch.tensor(spare)[:, None])",
        },
        "mask-sliced-from-minus-zero",
        "slip",
    ),
    (
        "left_pad_prompts",
        ON_THE_RIGHT | {".clamp(min=0)": " * mask"},
        "padded-on-the-right",
        "zero",
    ),
    ("left_pad_prompts", ON_THE_RIGHT, "padded-on-the-right-with-running-positions", "zero"),
    (
        "causal_lm_collate",
        {
            "=pad_id": '=pad_id, padding_side="left"',
            "=-100": '=-100, padding_side="left"',
            "lengths.max())) <": "lengths.max())).flip(0) <",
        },
        "padded-on-the-left",
        "slip",
    ),
    ("block_mask", {"tril": "triu"}, "looks-forwards", "misses"),
]


@pytest.mark.parametrize(
    ("name", "changes", "mistake", "band"), SLIPS, ids=[f"{s[0]}-{s[2]}" for s in SLIPS]
)
def test_a_slip_gets_its_own_name_and_no_other(name, changes, mistake, band):
    result = slipped(name, changes)
    assert (result.mistakes, result.band) == ([mistake], band)


def test_a_draw_that_is_wrong_in_another_way_is_not_called_randn():
    result = slipped("mlm_collate", {RAND: f"({RAND} * 2 - 0.7)"})
    assert result.band == "misses"
    assert not any("randn" in mistake for mistake in result.mistakes)
