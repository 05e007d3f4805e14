"""Whatever an answer returns, and whatever its process sends as a trace, there is a verdict."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from collatelab.core.values.plain import Array, Opaque, Raised, Record
from collatelab.course import catalog
from collatelab.judge.verdict import examine
from collatelab.learn.cards.html import exercise_html
from collatelab.learn.cards.text import exercise_text
from collatelab.runtime.observe import Observation, observe

DTYPES = st.sampled_from(["bool", "uint8", "int64", "float16", "float32", "complex64"])
SHAPES = array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats()
    | st.text(max_size=3)
    | arrays(DTYPES.map(np.dtype), SHAPES).map(lambda a: Array("tensor", a.dtype.name, a))
    | st.sampled_from([Opaque("thing"), Raised(("KeyError",)), Record("PIL image", {"mode": 1})])
)
KEYS = st.sampled_from(["text", "mask", "x", "ds[i]", "len(ds)", "input_ids", 0, None])
PLAIN = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS, inner, max_size=3)
    ),
    max_leaves=6,
)
STEPS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-1, 9), st.sampled_from(["x", "return"]), PLAIN).map(
        list
    ),
    max_size=4,
)
SOURCES = st.sampled_from(["def f(x):\n    x = [x]\n    return x, {'a': x}\n", "def (", "\0"])
TRACES = PLAIN | st.fixed_dictionaries(
    {
        "source": SOURCES,
        "functions": st.just([1, None]),
        "steps": STEPS,
        "errors": st.just([[7, Raised(("KeyError",)), ""], [2, Raised(("KeyError",)), "max"]]),
        "changed_inputs": st.integers(-1, 9),
        "is_whole": st.just(True),
    }
)


@pytest.mark.parametrize(
    "name", ["pad_batch", "text_collate", "batch_indices", "GlossDataset", "block_mask"]
)
@settings(max_examples=10)
@given(junk=PLAIN, trace=TRACES, is_whole=st.booleans(), every=st.integers(1, 3))
def test_junk_gets_a_verdict_and_a_card(name, junk, trace, is_whole, every):
    exercise = catalog.lesson_of(name).exercise(name)

    def spoilt(right):
        if is_whole or not isinstance(right, dict | tuple | list) or not right:
            return junk
        return right | {next(iter(right)): junk} if isinstance(right, dict) else (junk, *right[1:])

    def runner(request):
        outputs = [seen.output for seen in observe(exercise.reference, request)]
        outputs[::every] = map(spoilt, outputs[::every])
        return [Observation(output, trace=trace) for output in outputs]

    result = examine(exercise, runner)
    assert 0 <= result.score <= 0.9 * exercise.points
    assert name in exercise_text(result) and name in exercise_html(result)
