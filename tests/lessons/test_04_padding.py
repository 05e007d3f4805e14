"""Lesson 04's verdicts on wrong answers, written as a learner would write them."""

import itertools

import pytest

from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog
from support.wrong_answers import is_in_band, verdict

PAD_BATCH = """
def pad_batch(sequences, pad_value=0):
    {first}
    sizes = [len(sequence) for sequence in sequences]
    B, L = len(sequences), max(sizes)
    shape = {shape}
    padded = {buffer}
    for row, sequence in enumerate(sequences):
        {copy}
    return {padded}, {lengths}
"""
RIGHT = {
    "first": "pass",
    "shape": "(B, L, *sequences[0].shape[1:])",
    "buffer": "torch.full(shape, {fill}, dtype={dtype})",
    "copy": "padded[row, : len(sequence)] = sequence",
    "padded": "padded",
    "lengths": "torch.tensor(sizes)",
    "fill": "pad_value",
    "dtype": "sequences[0].dtype",
}
BUGS = {
    "padding-changes-dtype": {"dtype": "torch.float32"},
    "pad-value-ignored": {"fill": "0"},
    "one-axis-only": {"shape": "(B, L)"},
    "time-first": {"padded": "padded.transpose(0, 1)"},
    "padded-on-the-left": {"copy": "padded[row, L - len(sequence) :] = sequence"},
    "lengths-left-as-list": {"lengths": "sizes"},
    "sorted-by-length": {"first": "sequences = sorted(sequences, key=len, reverse=True)"},
}


def pad_batch(**changes):
    parts = RIGHT | changes
    return verdict("pad_batch", PAD_BATCH.format(**parts).format(**parts))


def test_the_answer_that_the_bugs_are_made_in_is_right():
    assert pad_batch().passed


@pytest.mark.parametrize("buffer", [RIGHT["buffer"], "torch.zeros(B, L)", "torch.empty(shape)"])
def test_data_that_is_never_copied_is_no_work(buffer):
    assert is_in_band(pad_batch(buffer=buffer, copy="pass"), "no-work")


def test_lengths_as_a_list_are_a_slip():
    result = pad_batch(lengths="sizes")
    assert result.mistake == "lengths-left-as-list"
    assert is_in_band(result, "slip")


def test_text_collate_loses_nothing_for_the_slip_of_the_pad_batch_that_it_calls():
    parts = RIGHT | {"lengths": "sizes"}
    answers = {"pad_batch": PAD_BATCH.format(**parts).format(**parts)}
    with notebook_namespace(catalog.find_lesson("04"), answers) as namespace:
        result = eval("check(text_collate)", namespace)
    assert result.score == result.max_score > result.as_written.score


def test_a_misspelt_attribute_on_further_dimensions_gets_no_name():
    result = pad_batch(first="sequences[0].ndim > 1 and sequences[0].shpe")
    assert result.mistakes == []
    assert "AttributeError" in result.symptom


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"buffer": "torch.zeros(B, L)"}, "padding-changes-dtype pad-value-ignored one-axis-only"),
        ({"buffer": "torch.full((B, L), pad_value)"}, "dtype-from-pad-value one-axis-only"),
        ({"buffer": "sequences[0].new_zeros(B, L)"}, "pad-value-ignored one-axis-only"),
        ({"padded": "nn.utils.rnn.pad_sequence(sequences)"}, "time-first pad-value-ignored"),
        (
            {"copy": "padded[row, -len(sequence) :] = sequence"},
            "padded-on-the-left empty-sequence-raises",
        ),
        (
            {"copy": RIGHT["copy"] + "; padded[row, -(L - len(sequence)) :] = pad_value"},
            "minus-zero-slice",
        ),
        ({"shape": "(B, *sequences[0].shape)"}, "width-from-first-row"),
        ({"dtype": "torch.int64"}, "always-int64"),
        ({"padded": "torch.stack(sequences)"}, "stack-needs-one-shape"),
        ({"lengths": "torch.stack(sizes)"}, "stack-needs-tensors"),
        ({"padded": "torch.tensor(sizes)", "lengths": "padded"}, "results-swapped"),
    ],
)
def test_first_attempts_get_their_names(changes, names):
    assert set(pad_batch(**changes).mistakes) == set(names.split())


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(BUGS, 2)))
def test_each_pair_of_bugs_gets_both_names(first, second):
    assert set(pad_batch(**BUGS[first], **BUGS[second]).mistakes) == {first, second}


@pytest.mark.parametrize(
    "changes",
    [
        {"copy": "padded[row, : len(sequence)] = sequence.float()"},
        {"buffer": "(torch.ones(shape) * pad_value).to({dtype})"},
        {"buffer": "torch.ones(shape) * pad_value", "padded": "padded.to({dtype})"},
    ],
)
def test_an_id_that_float32_rounds_brings_that_word(changes):
    assert "float32" in pad_batch(**changes).message


@pytest.mark.parametrize(
    ("start", "line", "names"),
    [
        ("zeros", "mask[row, -n:] = True", {"padded-on-the-left", "empty-row-all-true"}),
        ("ones", "mask[row, -(width - n) :] = False", {"minus-zero-slice"}),
    ],
)
def test_a_mask_sliced_from_minus_zero(start, line, names):
    code = f"""
def lengths_to_mask(lengths, max_len=None):
    width = int(lengths.max()) if max_len is None else max_len
    mask = torch.{start}(len(lengths), width, dtype=torch.bool)
    for row, n in enumerate(lengths.tolist()):
        {line}
    return mask
"""
    assert set(verdict("lengths_to_mask", code).mistakes) == names


@pytest.mark.parametrize(
    ("mean", "name", "band"),
    [
        ("x.mean(1)", "mean-over-padding", "no-work"),
        (
            "(x * ~mask[..., None]).sum(1) / (~mask).sum(1, keepdim=True).clamp(min=1)",
            "mask-the-other-way-round",
            "misses",
        ),
        ("x.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)", "filler-assumed-zero", "misses"),
        ("(x * mask[..., None]).sum(1) / x.shape[1]", "divides-by-padded-length", "misses"),
        (
            "(x * mask[..., None]).sum(1) / mask.sum(1).clamp(min=1)",
            "counts-along-the-features",
            "misses",
        ),
    ],
)
def test_a_mean_with_a_wrong_sum_or_count_misses_the_point(mean, name, band):
    result = verdict("masked_mean", f"def masked_mean(x, mask):\n    return {mean}")
    assert result.mistakes == [name]
    assert is_in_band(result, band)
