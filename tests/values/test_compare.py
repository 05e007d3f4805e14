import collections

import numpy as np
import pytest
import torch

from collatelab.core.values.compare import first_difference
from collatelab.core.values.excerpt import excerpts
from collatelab.core.values.plain import freeze
from collatelab.core.values.text import source

Pair = collections.namedtuple("Pair", "left right")
t = torch.tensor


class EqualsEverything:
    def __eq__(self, other):
        return True


class AgreeableInt(int):
    __eq__ = EqualsEverything.__eq__


def difference(want, got):
    return first_difference(freeze(want), freeze(got))


@pytest.mark.parametrize(
    ("want", "got", "sentence"),
    [
        ({"m": t([[1, 2], [3, 4]])}, {"m": t([[1, 2], [3, 5]])}, '["m"][1, 1] is 5, expected 4'),
        (t([1, 1]), t([1]), " has shape [1], expected [2]"),
        (t([1]), t([1.0]), " has dtype float32, expected int64"),
        (t([1.0]), t([1.0]).bfloat16(), " has dtype bfloat16, expected float32"),
        (t([2**53 - 1]), t([2**53 - 2]), "[0] is 9007199254740990, expected 9007199254740991"),
        (t(1.5), t(float("nan")), " is nan, expected 1.5"),
        ([[1, 2]], [[1, 3]], "[0][1] is 3, expected 2"),
        ([1], [True], "[0] is the bool True, expected the int 1"),
        ([1, 2], [1], " has 1 item, expected 2"),
        ({"a": 1}, {"a": 1, "b": 2}, ' has an extra key, "b"'),
        ({"a": 1}, {}, ' has no key "a"'),
        (Pair(1, 2), Pair(1, 3), ".right is 3, expected 2"),
        (Pair(1, 2), (1, 2), " is a tuple of 2 items, expected a Pair"),
        (1, EqualsEverything(), " is an EqualsEverything, expected the int 1"),
        (1, AgreeableInt(2), " is 2, expected 1"),
    ],
)
def test_the_first_difference_is_found_and_can_be_drawn(want, got, sentence):
    found = difference(want, got)
    assert f"{found.place} {found.reason}" == sentence
    assert [excerpt.title for excerpt in excerpts(found)] == ["expected", "yours"]


@pytest.mark.parametrize(
    ("want", "got"),
    [
        ((1, 2), [1, 2]),
        ((1, 2), Pair(1, 2)),
        ({"a": 1, "b": 2}, collections.OrderedDict(b=2, a=1)),
        ([1], [np.int64(1)]),
        (t([float("nan")]), t([float("nan")])),
        (t([[1.0, 2.0]]), torch.nn.Parameter(t([[1.0], [2.0]])).T),
    ],
)
def test_other_spellings_of_a_value_are_equal(want, got):
    assert difference(want, got) is None


def test_an_excerpt_of_a_large_tensor_holds_the_wrong_cell():
    want = torch.arange(3 * 40 * 50).reshape(3, 40, 50)
    got = want.clone()
    got[2, 30, 45] = -1
    expected, yours = excerpts(difference(want, got))
    [(row, column)] = yours.marked
    assert (yours.row_labels[row], yours.column_labels[column]) == ("30", "45")
    assert (expected.cells[row][column], yours.cells[row][column]) == (
        str(int(want[2, 30, 45])),
        "-1",
    )
    assert yours.part == "[2, 26:34, 40:50]"


@pytest.mark.parametrize(
    "value",
    [
        t([0.1, float("-inf")]),
        t([0.1], dtype=torch.float64),
        torch.zeros(0, 3),
        t(True),
        torch.arange(6).reshape(2, 3).T,
        torch.arange(6)[::2],
        np.array([[1]], dtype=np.int16),
        {"a": ("one",), "b": [None, 'it"s\n'], "c": Pair(1, 2.5)},
    ],
)
def test_source_rebuilds_a_value(value):
    rebuilt = eval(source(value))
    assert difference(value, rebuilt) is None
    if isinstance(value, torch.Tensor):
        assert rebuilt.is_contiguous() == value.is_contiguous()
