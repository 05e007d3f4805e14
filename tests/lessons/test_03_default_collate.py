"""Lesson 03's references against torch's own collate function."""

import pytest
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from collatelab.authoring.answers import verdict_on
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import freeze
from collatelab.course import catalog
from collatelab.judge.cases import draw_cases
from support.wrong_answers import is_in_band, verdict


def exercise(name):
    return catalog.find_lesson("03_default_collate").exercise(name)


def test_the_reference_agrees_with_default_collate():
    cases = [case for case in draw_cases(exercise("my_default_collate")) if not case.call.raises]
    assert cases
    for case in cases:
        assert first_difference(case.expected, freeze(default_collate(*case.call.args))) is None


def test_lists_are_transposed_and_bools_stay_bools():
    collate = exercise("my_default_collate").reference
    assert [part.tolist() for part in collate([[1, 2, 3], [4, 5, 6]])] == [[1, 4], [2, 5], [3, 6]]
    assert collate([True, False]).dtype == torch.bool


@pytest.mark.parametrize("batch", [[[1], [2, 3]], [[2, 3], [1]], [{"a": 1}, {"a": 2, "b": 3}]])
def test_unequal_fields_are_refused(batch):
    with pytest.raises(ValueError, match="different fields"):
        exercise("my_default_collate").reference(batch)


def test_check_keys_finds_the_key_that_torch_drops():
    batch = [{"a": 1}, {"a": 2, "b": 3}]
    assert list(default_collate(batch)) == ["a"]
    assert exercise("check_keys").reference(batch) == {"b": [0]}


def test_torchs_own_is_no_answer():
    result = verdict_on(exercise("my_default_collate"), default_collate, 0)
    assert (result.mistake, result.score) == ("forbidden-call", 0)


def test_checking_leaves_torchs_table_as_it_was():
    key, before = exercise("collate_dataclass"), dict(default_collate_fn_map)
    polluter = next(m for m in key.mistakes if m.name == "global-table-changed")
    assert verdict_on(key, polluter.answer, 0).mistake == polluter.name
    assert default_collate_fn_map == before


def test_collating_dataclasses_by_hand_misses_the_point_but_keeps_its_score_by_fields():
    code = """
def collate_dataclass(batch):
    first = batch[0]
    if dataclasses.is_dataclass(first):
        names = [field.name for field in dataclasses.fields(first)]
        return type(first)(**collate_dataclass([{n: getattr(s, n) for n in names} for s in batch]))
    if isinstance(first, dict):
        return {key: collate_dataclass([sample[key] for sample in batch]) for key in first}
    if isinstance(first, (list, tuple)):
        fields = [collate_dataclass(list(column)) for column in zip(*batch)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    return default_collate(batch)
"""
    result = verdict("collate_dataclass", code)
    assert list(result.mistakes) == ["collate-not-extended"]
    assert is_in_band(result, "misses")
    assert result.under("fields").score == result.max_score


def test_a_table_made_beforehand_and_an_alias_count_as_using_collate():
    code = """
join = collate

def rule(batch, *, collate_fn_map):
    names = [field.name for field in dataclasses.fields(batch[0])]
    columns = {name: [getattr(sample, name) for sample in batch] for name in names}
    return type(batch[0])(**{n: join(columns[n], collate_fn_map=RULES) for n in names})

RULES = default_collate_fn_map | {AnyDataclass: rule}

def collate_dataclass(batch):
    return (rule if isinstance(batch[0], AnyDataclass) else join)(batch, collate_fn_map=RULES)
"""
    assert verdict("collate_dataclass", code).passed


def test_two_slips_in_check_keys_are_both_named():
    code = """
def check_keys(batch):
    return {key: [i for i, own in enumerate(batch) if key not in own] for key in batch[0]}
"""
    result = verdict("check_keys", code)
    assert set(result.mistakes) == {"keys-from-first-sample", "complete-keys-listed"}
    assert is_in_band(result, "misses")


WITH_A_BRANCH_FOR_ARRAYS = """
def my_default_collate(batch):
    first = batch[0]
    if isinstance(first, np.ndarray):
        {}
    if isinstance(first, Tensor):
        return torch.stack(batch)
    if isinstance(first, (int, float)):
        return torch.tensor(batch, dtype=torch.float64 if isinstance(first, float) else None)
    if isinstance(first, str):
        return batch
    if isinstance(first, dict):
        assert all(own.keys() == first.keys() for own in batch)
        return {{key: my_default_collate([own[key] for own in batch]) for key in first}}
    fields = [my_default_collate(list(column)) for column in zip(*batch, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else fields
"""


@pytest.mark.parametrize(
    ("branch", "names"),
    [
        ("pass", ["arrays-taken-for-lists"]),
        ("return torch.from_numpy(batch)", ["arrays-refused"]),
        ("raise ValueError('unknown type')", []),
    ],
)
def test_a_failure_on_arrays_is_put_down_to_them(branch, names):
    result = verdict("my_default_collate", WITH_A_BRANCH_FOR_ARRAYS.format(branch))
    assert result.mistakes == names
    assert "NumPy arrays" in result.condition
    assert is_in_band(result, "slip")


@pytest.mark.parametrize(
    ("test", "words"),
    [("own", 'is 0, `""`, a tensor'), ("hasattr(own, 'shape') or own", 'is 0 or `""`')],
)
def test_dropping_falsy_samples_gets_its_condition(test, words):
    code = f"""
def skip_none_collate(batch):
    kept = [own for own in batch if {test}]
    return default_collate(kept) if kept else None
"""
    assert words in verdict("skip_none_collate", code).condition
