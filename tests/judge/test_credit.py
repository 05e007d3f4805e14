"""The bands, on a toy exercise whose every score can be worked out by hand."""

import pytest
import torch

from collatelab.authoring.answers import verdict_on
from collatelab.authoring.credit_proof import clause_problems, junk_problems
from collatelab.authoring.verify import grading_problems
from collatelab.course import catalog
from collatelab.exercise import Exercise, call
from collatelab.judge.cases import draw_cases
from support.wrong_answers import verdict


def reference(rows):
    return {"doubled": 2 * torch.tensor(rows), "count": torch.tensor([len(rows)])}


def toy(has_point=True):
    exercise = Exercise("toy", reference, 10, [], "", fields=("doubled", "count"))
    if has_point:
        exercise.point("Each value is doubled.", "doubled")
    basics = [call([[1, 2], [3, 4]]), call([[5, 6, 7]] * 3), call([[9, 8], [7, 6]])]
    exercise.cases("basics")(lambda rng: [*basics, call([[4, 2]]).rare()])
    exercise.cases("signs")(lambda rng: [call([[-1, 2], [3, 4]])])
    exercise.cases("large")(lambda rng: [call([[1000, 2], [3, 4]])])
    return exercise


def changed(**changes):
    def answer(rows):
        right = reference(rows)
        return right | {name: change(right[name]) for name, change in changes.items()}

    return answer


@pytest.mark.parametrize(
    ("answer", "band", "score"),
    [
        (changed(doubled=torch.abs), "slip", 9),
        (changed(doubled=torch.squeeze), "slip", 9),
        (changed(doubled=torch.Tensor.tolist), "slip", 9),
        (changed(doubled=lambda x: x.T), "slip", 9),
        (changed(doubled=torch.abs, count=torch.Tensor.tolist), "slip", 8),
        (changed(count=torch.zeros_like), "slip", 7.5),
        (changed(doubled=lambda x: x + 1), "misses", 4),
        (changed(doubled=lambda x: x + 1, count=torch.Tensor.tolist), "misses", 3.5),
        (changed(doubled=lambda x: x * x * 7), "misses", 1.5),
        (changed(doubled=torch.zeros_like), "no-work", 0.75),
        (changed(doubled=lambda _: None), "no-work", 0.75),
        (lambda rows: reference([[1, 2], [3, 4]]), "zero", 0),
        (lambda rows: reference(rows) if rows == [[1, 2], [3, 4]] else None, "zero", 0),
    ],
)
def test_each_kind_of_answer_earns_its_share(answer, band, score):
    result = verdict_on(toy(), answer, 0)
    assert (result.band, result.score) == (band, score)


def test_a_key_with_no_point_takes_every_basic_field_that_varies_for_it():
    exercise = toy(has_point=False)
    assert verdict_on(exercise, changed(count=lambda n: n + 1), 0).band == "misses"
    assert verdict_on(exercise, changed(doubled=torch.abs), 0).band == "slip"


def test_the_other_rules_need_no_second_run():
    result = verdict_on(toy(), changed(doubled=lambda x: x + 1), 0)
    scores = [result.under(rule).score for rule in ("ideas", "fields", "all-or-nothing")]
    assert scores == [4, 6.25, 0]


def test_a_hang_on_a_rare_input_costs_what_an_exception_there_would():
    code = """def pad_batch(sequences, pad_value=0):
    while len(sequences[0]) == 0: {}
    return pad_sequence(sequences, True, pad_value), torch.tensor([len(s) for s in sequences])
"""
    hangs, raises = (verdict("pad_batch", code.format(then), 1) for then in ("pass", "1 / 0"))
    assert (hangs.status, hangs.score, raises.score) == ("timeout", 2.7, 2.7)
    assert hangs.under("fields").score == 0
    always = verdict("pad_batch", "def pad_batch(*_, **__):\n    while True: pass", 0.2)
    assert (always.status, always.score) == ("timeout", 0)


def test_verify_refuses_a_wrong_band_and_a_clause_about_nothing():
    exercise = toy()
    exercise.mistake("one-more", "", "slip")(changed(doubled=lambda x: x + 1))
    exercise.mistake("no-sign", "")(changed(doubled=torch.abs))
    exercise.clause("It is quick.", "speed")
    problems = [*grading_problems(exercise, reference, 0)]
    problems += clause_problems(exercise, draw_cases(exercise, 0))
    assert "one-more should land in 'slip', and lands in 'misses'" in problems[0]
    assert "no-sign needs a band" in problems[1]
    assert "names 'speed'" in problems[2]


def test_verify_finds_junk_that_no_property_looks_at():
    def is_doubled(output, rows):
        return None if torch.equal(output["doubled"], 2 * torch.tensor(rows)) else "It is not."

    exercise = Exercise("toy", reference, 10, [], "", properties={"doubled": is_doubled})
    exercise.point("Each value is doubled.", "doubled")
    exercise.cases("basics")(lambda rng: [call([[1, 2]]), call([[3], [4]])])
    assert "With count zeroed, it earns 100%, past 90%." in list(junk_problems(exercise, 0))
    assert list(junk_problems(toy(), 0)) == []


def test_two_misnamed_keys_are_one_slip_of_form():
    code = catalog.lesson_of("text_collate").cell("answer", "text_collate").source
    result = verdict("text_collate", code.replace('"length":', '"n":').replace('"label":', '"y":'))
    assert (result.band, result.mistakes) == ("slip", ["other-key-name"])
    assert '"n" should be "length"' in result.message and '"y" should be "label"' in result.message


def test_a_point_is_not_called_kept_where_its_words_do_not_hold():
    code = catalog.lesson_of("pad_batch").cell("answer", "pad_batch").source
    left = verdict(
        "pad_batch", code.replace(": len(sequence)]", "padded.shape[1] - len(sequence) :]")
    )
    assert left.mistakes == ["padded-on-the-left"] and left.band == "slip"
    assert not any(c.state == "kept" and "then padding" in c.words for c in left.clauses)
