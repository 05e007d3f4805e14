import pytest
import torch
from torch.utils.data import default_collate

from collatelab.authoring.answers import reusing_buffers, verdict_on
from collatelab.course import catalog
from collatelab.course.exercise import Exercise, call
from collatelab.learn.cards.text import exercise_text


@pytest.fixture(scope="module")
def key():
    return catalog.find_lesson("04").exercise


def mistake(exercise, name):
    return next(each.answer for each in exercise.mistakes if each.name == name)


def test_a_failure_names_the_mistake_the_call_the_place_and_marks_the_cell(key):
    exercise = key("text_collate")
    result = verdict_on(exercise, mistake(exercise, "mask-from-pad-id"), 0)
    text = exercise_text(result)
    assert (result.status, result.score) == ("failed", 2.7)
    assert "Mistake: mask-from-pad-id" in text
    assert 'text_collate([{"text": [5, 0, 6], "label": 1}, {"text": [7], "label": 3}])' in text
    assert 'batch["mask"][0, 1] is False, expected True.' in text
    assert ">False<" in text
    assert text.isascii()


def test_a_constant_and_a_replay_of_the_example_earn_nothing(key):
    example = torch.tensor([[7, 0, 2], [4, 0, 0]]), torch.tensor([3, 1])

    def replay(sequences, pad_value=0):
        if [sequence.tolist() for sequence in sequences] == [[7, 0, 2], [4]]:
            return example

    assert verdict_on(key("pad_batch"), lambda *_, **__: example, 0).score == 0
    assert verdict_on(key("pad_batch"), replay, 0).score == 0


def test_by_fields_a_convention_keeps_half_only_if_it_is_the_only_fault(key):
    exercise = key("lengths_to_mask")
    inverted = verdict_on(exercise, mistake(exercise, "mask-the-other-way-round"), 0)
    assert (inverted.under("fields").score, inverted.is_convention) == (1, True)
    also_narrow = verdict_on(exercise, lambda lengths, *_, **__: ~exercise.reference(lengths), 0)
    assert also_narrow.under("fields").score == 0
    assert sorted(also_narrow.mistakes) == ["mask-the-other-way-round", "max-len-ignored"]


def test_two_mistakes_are_both_named(key):
    exercise = key("text_collate")
    masked = mistake(exercise, "mask-from-pad-id")

    def both(batch, pad_id=0):
        return masked(batch, pad_id) | {"label": [sample["label"] for sample in batch]}

    assert verdict_on(exercise, both, 0).mistakes == ["labels-left-as-list", "mask-from-pad-id"]


def test_an_unlisted_mistake_is_not_named_and_its_input_is_shrunk(key):
    exercise = key("pad_batch")

    def truncating(sequences, pad_value=0):
        return exercise.reference([sequence[:12] for sequence in sequences], pad_value)

    result = verdict_on(exercise, truncating, 0)
    assert (result.status, result.mistake) == ("failed", None)
    [sequence] = eval(result.evidence.call, {"torch": torch, "pad_batch": lambda batch: batch})
    assert 12 < len(sequence) <= 25


def test_an_extra_key_costs_something(key):
    exercise = key("text_collate")
    result = verdict_on(exercise, lambda *a, **k: exercise.reference(*a, **k) | {"ids": 1}, 0)
    assert 0 < result.score < exercise.points
    assert result.mistakes == ["extra-key"] and '"ids"' in result.message


def test_breaches_of_manners_are_named(key):
    exercise = key("pad_batch")

    def emptying(sequences, pad_value=0):
        result = exercise.reference(sequences, pad_value)
        sequences.clear()
        return result

    def remembering(sequences, pad_value=0, widest=[0]):  # noqa: B006
        widest[0] = max(widest[0], *map(len, sequences))
        extra = sequences[0].new_zeros(widest[0], *sequences[0].shape[1:])
        padded, lengths = exercise.reference([*sequences, extra], pad_value)
        return padded[:-1], lengths[:-1]

    answers = [emptying, remembering, reusing_buffers(exercise.reference)]
    assert [verdict_on(exercise, answer, 0).mistake for answer in answers] == [
        "changes-its-inputs",
        "remembers-earlier-calls",
        "overwrites-earlier-results",
    ]


def test_an_exception_shows_the_learners_frames_and_none_of_ours(key):
    def pad_batch(sequences, pad_value=0):
        print("got", len(sequences))
        return default_collate(sequences).no_such_method()

    result = verdict_on(key("pad_batch"), pad_batch, 0)
    assert (result.status, result.mistake) == ("error", None)
    frames = [line for line in result.evidence.traceback.splitlines() if ", in " in line]
    assert len(frames) == 1
    assert frames[0].endswith("pad_batch")
    assert result.evidence.printed == "got 2\n"


def toy(**options):
    exercise = Exercise("double", lambda n: 2 * n, 2, [], "", **options)
    exercise.cases("basics", 1)(lambda rng: [call(1), call(2)])
    exercise.cases("edges", 1)(lambda rng: [call(-1)])
    exercise.cases("speed", 1, last=True)(lambda rng: [call(5)])
    return exercise


def test_a_last_group_waits_for_the_others_and_a_repair_is_all_or_nothing():
    assert verdict_on(toy(), lambda n: 2 * abs(n), 0).under("fields").score == 1
    assert verdict_on(toy(), lambda n: 2 * n * (n != 5), 0).under("fields").score == 1.5
    assert verdict_on(toy(all_or_nothing=True), lambda n: 2 * n * (n != 5), 0).score == 0


@pytest.mark.parametrize("name", ["torch.utils.data.default_collate", "torch.stack"])
def test_a_forbidden_call_is_seen_through_an_alias(name):
    alias = default_collate
    result = verdict_on(toy(forbids=[name]), lambda n: int(alias([torch.tensor(n)] * 2).sum()), 0)
    assert (result.score, result.mistake) == (0, "forbidden-call")
    assert verdict_on(toy(forbids=[name]), lambda n: n + n, 0).passed
