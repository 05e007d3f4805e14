"""Lesson 10's references against torch, and its broken functions against the key."""

import pickle

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from collatelab import data
from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.course import catalog
from collatelab_key.lesson_10_reusable_collators import debug_collate, find_misfit, make_collate
from support.wrong_answers import verdict


def test_fields_are_joined_as_torch_joins_them():
    samples = [{"x": m["x"], "n": len(m["x"]), "y": m["y"]} for m in data.molecules()[:9]]
    batch = make_collate.Reference(-1)(samples)
    theirs = default_collate([sample | {"x": 0} for sample in samples])
    assert torch.equal(batch["x"], pad_sequence([sample["x"] for sample in samples], True, -1))
    assert torch.equal(batch["n"], theirs["n"])
    assert torch.equal(batch["y"], theirs["y"].float())


def test_a_collator_pickles_and_writes_no_padding_into_samples():
    collate = pickle.loads(pickle.dumps(make_collate.Reference(7)))
    samples = [{"x": torch.tensor([1])}, {"x": torch.tensor([2, 3, 4])}]
    assert collate(samples)["x"].tolist() == [[1, 7, 7], [2, 3, 4]]
    assert collate(samples[:1])["x"].tolist() == [[1]]


@pytest.mark.parametrize("odd", [{"x": torch.ones(3)}, {"x": None}, {}])
def test_what_default_collate_refuses_is_named(odd):
    batch = [{"x": torch.ones(2)}, {"x": torch.zeros(2)}, odd]
    assert find_misfit.reference(batch) == (2, "x")
    with pytest.raises(ValueError, match="sample 2, field 'x'"):
        debug_collate.Reference(default_collate)(batch)


@pytest.mark.parametrize(
    ("letter", "mistake"),
    [
        ("a", "field-left-unsorted"),
        ("b", "padding-written-into-samples"),
        ("c", "buffer-shared-between-batches"),
    ],
)
def test_an_unrepaired_function_earns_nothing_and_its_bug_is_named(letter, mistake):
    lesson = catalog.find_lesson("10")
    with notebook_namespace(lesson) as namespace:
        exercise = lesson.exercise(f"repaired_collate_{letter}")
        result = verdict_on(exercise, namespace[f"broken_{letter}"], seed=0)
    assert (result.score, result.mistake) == (0, mistake)


def changed(name, old, new):
    code = catalog.lesson_of(name).cell("answer", name).source
    assert code.count(old) == 1
    return verdict(name, code.replace(old, new))


JOIN = "return {key: self.join([sample[key] for sample in samples]) for key in samples[0]}"
SEARCH = "find_misfit(batch, self.ragged)"


@pytest.mark.parametrize(
    ("name", "old", "new", "mistakes"),
    [
        (
            "make_collate",
            "for key in samples[0]",
            "for key in vars(self).setdefault('keys', list(samples[0]))",
            ["keys-of-the-first-batch-kept"],
        ),
        (
            "make_collate",
            JOIN,
            "kept = vars(self).setdefault('kept', {})\n        kept.update("
            + JOIN.removeprefix("return ")
            + ")\n        return dict(kept)",
            ["extra-key"],
        ),
        (
            "DebugCollate",
            SEARCH,
            f"self.seen = vars(self).get('seen') or {SEARCH}",
            ["first-misfit-kept"],
        ),
        ("DebugCollate", SEARCH, f"vars(self).setdefault('seen', {SEARCH})", ["first-misfit-kept"]),
    ],
    ids=["keys", "fields", "misfit", "search"],
)
def test_a_collator_that_remembers_a_batch_loses_marks(name, old, new, mistakes):
    result = changed(name, old, new)
    assert (result.band, result.mistakes) == ("slip", mistakes)
    assert result.score < result.max_score
    assert "was called before" in result.condition


@pytest.mark.parametrize(
    ("words", "band"),
    [("sample {index} has a bad {key}", "slip"), ("a sample does not fit", "zero")],
)
def test_a_message_in_other_words_has_the_point_only_if_it_names_the_misfit(words, band):
    assert changed("DebugCollate", "sample {index}, field {key!r}", words).band == band


@pytest.mark.parametrize("letter", "abc")
def test_a_repair_with_a_small_slip_earns_nothing(letter):
    result = changed(f"repaired_collate_{letter}", "torch.tensor(labels)", "labels")
    assert (result.score, result.mistakes) == (0, ["other-type"])
