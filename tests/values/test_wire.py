import collections
import contextlib
import json
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from collatelab.core.values import wire
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import Opaque, Raised, ResultTooLarge, freeze
from collatelab.runtime.observe import pack

Pair = collections.namedtuple("Pair", "left right")

ARRAYS = arrays.arrays(
    st.sampled_from(["bool", "uint8", "int16", "int64", "float16", "float32", "float64"]),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
)
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.binary(max_size=5)
VALUES = st.recursive(
    SCALARS | st.floats() | ARRAYS | ARRAYS.map(torch.from_numpy),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(SCALARS, inner, max_size=3)
    ),
    max_leaves=8,
)
TAGS = ["array", "tuple", "dict", "bytes", "record", "raised", "opaque", "tensor", "int64", "bool"]
HEADERS = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.sampled_from(TAGS),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(TAGS), inner),
    max_leaves=10,
)


def message(header, body=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(4, "big") + text + body


def assert_refused_or_plain(data):
    with contextlib.suppress(wire.WireError):
        value = wire.decode(data)
        assert wire.encode(wire.decode(wire.encode(value))) == wire.encode(value)


@given(VALUES)
def test_any_value_survives_the_wire(value):
    plain = freeze(value)
    assert first_difference(plain, wire.decode(wire.encode(plain))) is None


@settings(max_examples=200)
@given(VALUES, st.lists(st.tuples(st.integers(0, 300), st.binary(max_size=2)), max_size=3))
def test_a_damaged_message_is_refused_or_plain(value, edits):
    data = wire.encode(freeze(value))
    for place, replacement in edits:
        place %= len(data)
        data = data[:place] + replacement + data[place + 1 :]
    assert_refused_or_plain(data)


@settings(max_examples=200)
@given(HEADERS, st.binary(max_size=16))
def test_a_made_up_message_is_refused_or_plain(header, body):
    assert_refused_or_plain(message(header, body))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        message(b"[" * 100_000),
        message(b"[" * 100 + b"]" * 100),
        message(b"9" * 100_000),
        message({"array": ["tensor", "object", [1]]}, bytes(8)),
        message({"array": ["tensor", "int64", [2**24, 2**24]]}),
        message({"array": ["tensor", "int64", [-1]]}, bytes(8)),
        message({"dict": [[[]], [1]]}),
        message(1, b"left over"),
        message([0] * 1_100_000),
    ],
    ids=lambda data: str(data[4:24]),
)
def test_a_bad_message_is_refused(data):
    with pytest.raises(wire.WireError):
        wire.decode(data)


def test_errors_and_unknown_objects_survive_the_wire():
    value = [Raised(("KeyError", "Exception"), "why", "line 1"), Opaque("generator")]
    assert wire.decode(wire.encode(value)) == value


def test_a_result_past_a_limit_is_refused_before_it_is_copied():
    loop = []
    loop.append(loop)
    doubling = [0]
    for _ in range(30):
        doubling = [doubling, doubling]
    huge = [torch.zeros(1).expand(10**6, 10**6), np.broadcast_to(0, (10**6, 10**6)), "x" * 2**25]
    for value in [loop, doubling, *huge]:
        with pytest.raises(ResultTooLarge):
            freeze(value)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.arange(12).view(3, 4).T,
        torch.arange(12.0)[3::2],
        torch.tensor([True]).expand(2, 3),
        torch.empty(0, 3, dtype=torch.uint8),
    ],
)
def test_an_input_reaches_the_answer_with_its_own_strides(tensor):
    _, (arrived,), _ = pickle.loads(pack(None, (tensor,), {}))
    assert (arrived.dtype, arrived.stride()) == (tensor.dtype, tensor.stride())
    assert torch.equal(arrived, tensor)
