"""An answer that fails only through an earlier one, in `check` and in the sandbox alike."""

import pytest
from nbformat.v4 import new_code_cell

from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog
from collatelab.learn.guide import guide
from support.grading import grade
from support.habits import without_demonstrations
from support.notebooks import answered, cell, untouched

AS_LIST = """def pad_batch(sequences, pad_value=0):
    return pad_sequence(sequences, True, pad_value), [len(each) for each in sequences]
"""
STARTER = cell(untouched(), "answer-pad_batch").source
OWN_SLIP = """def text_collate(batch, pad_id=0):
    texts = [torch.tensor(sample["text"], dtype=torch.int64) for sample in batch]
    text, length = pad_batch(texts, pad_id)
    label = torch.tensor([sample["label"] for sample in batch])
    return {"text": text, "length": length, "mask": text != pad_id, "label": label}
"""


def checked(answers):
    with notebook_namespace(catalog.find_lesson("04"), answers) as namespace:
        return [eval(f"check({name})", namespace) for name in ("pad_batch", "text_collate")]


@pytest.mark.parametrize(
    ("answers", "scores", "mistakes"),
    [
        ({"pad_batch": AS_LIST}, [2.7, 3], []),
        ({"pad_batch": STARTER}, [0, 3], []),
        ({"pad_batch": AS_LIST, "text_collate": OWN_SLIP}, [2.7, 2.7], ["mask-from-pad-id"]),
    ],
)
def test_check_and_grade_charge_the_slip_once(warm_launcher, answers, scores, mistakes):
    graded = grade(warm_launcher, answered(**answers)).exercises
    for first, second in (checked(answers), (graded[0], graded[2])):
        assert ([first.score, second.score], second.mistakes) == (scores, mistakes)
        assert "right results stood in" in second.notes[0]
        assert second.under("fields").score < 2.65


def test_the_students_process_is_sent_results_and_no_code(warm_launcher):
    spy = """def text_collate(batch, pad_id=0):
    import gc, types
    functions = [each for each in gc.get_objects() if type(each) is types.FunctionType]
    assert not any("collatelab_key" in each.__code__.co_filename for each in functions)
    return right(batch, pad_id)
"""
    solution = cell(answered(), "answer-text_collate").source.replace("text_collate", "right")
    result = grade(
        warm_launcher, answered(pad_batch=AS_LIST, text_collate=f"{solution}\n{spy}"), timeout=60
    )
    assert result.exercises[2].passed and not result.exercises[2].as_written.passed


def test_results_that_stood_in_cannot_be_kept_for_the_answer_that_they_replaced(warm_launcher):
    wrong = """import builtins
def pad_batch(sequences, pad_value=0):
    unused
    return builtins.kept(sequences, pad_value)
"""
    keeper = OWN_SLIP.replace("    texts =", "    builtins.kept = pad_batch\n    texts =")
    notebook = without_demonstrations(answered(pad_batch=wrong, text_collate=keeper))
    notebook.cells.append(new_code_cell("unused = 1"))
    result = grade(warm_launcher, notebook).exercises[0]
    assert result.score == 0


def test_an_absurd_call_to_the_substitute_costs_the_grader_nothing(warm_launcher):
    greedy = (
        "def text_collate(batch, pad_id=0):\n    return lengths_to_mask(torch.tensor([1]), 10**10)"
    )
    result = grade(warm_launcher, answered(lengths_to_mask="", text_collate=greedy), timeout=1)
    assert [each.score for each in result.exercises] == [3, 0, 0, 2]


def test_code_around_the_starters_line_is_told_to_delete_it(warm_launcher):
    around = {"pad_batch": STARTER + "\n    return pad_sequence(sequences, True, pad_value), None"}
    for result in (checked(around)[0], grade(warm_launcher, answered(**around)).exercises[0]):
        assert "Delete that line" in result.message
        assert (result.line.number, result.line.text) == (4, "raise NotImplementedError()")
    assert checked({"pad_batch": STARTER})[0].status == "missing"


def test_in_a_notebook_only_its_own_check_waits_for_a_hang_again(monkeypatch):
    monkeypatch.setattr("collatelab.grading.self_study.time_limit", lambda _: 0.2)
    calls = []
    hangs = "def masked_mean(x, mask):\n    started(1)\n    while True: pass"
    with notebook_namespace(catalog.find_lesson("04"), {"masked_mean": hangs}) as namespace:
        namespace["started"] = calls.append
        for _ in range(2):
            assert eval("check(masked_mean)", namespace).status == "timeout"
            assert not guide().works("masked_mean", namespace)
    assert len(calls) == 2
