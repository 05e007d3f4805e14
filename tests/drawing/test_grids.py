from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch import tensor

from collatelab import show
from collatelab.core.errors import UserError

PADDED = tensor([[7, 0, 2], [4, 0, 0], [9, 5, 0]])
LENGTHS = tensor([3, 1, 2])
MASK = torch.arange(3) < LENGTHS[:, None]


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        ((PADDED, MASK), {}),
        (PADDED.float().requires_grad_(), {"lengths": LENGTHS}),
        (PADDED.numpy(), {"lengths": LENGTHS.numpy()}),
        (PADDED, {"mask": MASK}),
        (PADDED, {"lengths": [3, 1, 2]}),
        ({"text": PADDED, "length": LENGTHS, "mask": MASK, "label": tensor([0, 1, 0])}, {}),
        ({"text": PADDED, "length": LENGTHS}, {}),
        ({"input_ids": PADDED, "attention_mask": MASK.long()}, {}),
        ({"tokens": {"ids": PADDED, "mask": MASK}}, {}),
        (namedtuple("Batch", "text lengths")(PADDED, LENGTHS), {}),
    ],
)
def test_padding_is_marked_and_a_real_zero_is_not(text, batch, options):
    shown = text(batch, **options)
    for part in ("| 7 0 2\n", "| 4 (0) (0)\n", "| 9 5 (0)\n", "3 of 9 positions (33%)"):
        assert part in shown


@pytest.mark.parametrize(
    "batch",
    [
        PADDED,
        (PADDED, tensor([0, 1, 0])),
        (PADDED, LENGTHS),  # or labels
        (tensor([[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]]), tensor([0, 1, 2])),
        {"text": PADDED, "label": LENGTHS},
        {"text": PADDED, "padding_mask": ~MASK},
    ],
)
def test_nothing_is_padding_without_a_mask_or_lengths(text, batch):
    assert "padding, going by" not in text(batch)


def test_ragged_lists(text):
    expected = "list of 3\nrow | 0 1\n0 | 7 0\n1 |\n2 | 4"
    assert text([[7, 0], [], [4]]) == expected
    assert text([tensor([7, 0]), tensor([]), tensor([4])]) == expected
    assert "0 1 | 7 0\n1 0 | 4" in text([{"text": [7, 0], "label": 1}, {"text": [4], "label": 0}])


def test_a_batch_of_empty_samples(text):
    assert "0 of 0 positions" in text(torch.zeros(2, 0), lengths=tensor([0, 0]))


def test_time_first_keeps_the_tensors_layout(text):
    for told in (LENGTHS, MASK.T):
        assert "0 | 7 4 9\n1 | 0 (0) 5\n2 | 2 (0) (0)" in text(PADDED.T, told, time_first=True)


def test_each_side_of_a_pair_has_its_own_lengths_and_words(text):
    pair = tensor([[1, 2], [2, 0], [1, 0]]), tensor([[1, 1], [0, 2]])
    shown = text(pair, lengths=([3, 1], [1, 2]), vocabulary=(list("_ab"), list("_XY")))
    assert "0 | a b\n1 | b (_)\n2 | a (_)" in shown
    assert "0 | X X\n1 | (_) Y" in shown


def test_ignored_labels_are_not_looked_up_from_the_end(text):
    labels = tensor([[-100, 0, 2], [4, -100, -100], [-100, 5, -100]])
    batch = {"input_ids": PADDED, "attention_mask": MASK, "labels": labels}
    shown = text(batch, vocabulary=[f"w{i}" for i in range(200)])
    assert "0 | -100 w0 w2" in shown and "The loss ignores -100" in shown


def test_padded_boxes(text):
    batch = {"boxes": torch.zeros(1, 2, 4), "labels": tensor([[0, -1]]), "mask": MASK[1:2, :2]}
    shown = text(batch, names=["cat"])
    assert "| 0,0,0,0 (0,0,0,0)" in shown and "| cat (-1)" in shown


def test_a_small_block_mask_is_shown_whole(text):
    assert "\n9 | (False)" in text(torch.eye(10, dtype=torch.bool))


def test_large_batches_are_cut_with_a_note(text):
    shown = text(torch.zeros(500, 300, dtype=torch.int64))
    assert "first 8 of 500 rows" in shown and "first 32 of 300 positions" in shown
    assert len(shown) < 1000


def test_html_hatches_padding_and_escapes_text(views):
    batch = {"<i>": PADDED, "mask": MASK, "<u>": ["<script>", "b", "c"]}
    (view,) = views(batch, vocabulary={7: "<b>"})
    html = view.rich()["text/html"]
    assert html.count("repeating-linear-gradient") == 3
    for tag in ("i", "u", "script", "b"):
        assert f"<{tag}>" not in html and f"&lt;{tag}&gt;" in html


def test_anything_else_is_a_tree(text):
    @dataclass
    class Sample:
        weight: torch.Tensor
        meta: dict

    assert text(Sample(tensor([1.5]), {"tags": ["a"], "extra": None})) == (
        "Sample\nweight: float32 [1] [1.5]\nmeta: dict of 2\ntags: list of 1 ['a']\nextra: None"
    )
    loop = []
    loop.append(loop)
    assert text(loop).endswith("... and 1 more")


@pytest.mark.parametrize(
    ("batch", "options", "cause"),
    [
        (PADDED, {"lengths": [1, 2]}, "one integer for each sample"),
        (PADDED, {"lengths": [1, 2, 9]}, "beyond the padded size"),
        (PADDED, {"mask": MASK[:2, :2]}, r"bool \[2, 2\]"),
        (PADDED[:2], {"lengths": [1, 1, 2]}, "time_first=True"),
        ({"text": PADDED}, {"mask": MASK}, "dict"),
        (PADDED, {"limit": 0}, "limit"),
        (PADDED, {"vocabulary": 3}, "vocabulary"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(batch, options, cause):
    with pytest.raises(UserError, match=cause):
        show(batch, **options)
