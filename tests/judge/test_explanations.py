"""The four questions: which mistakes, what is wrong, when, and where."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from collatelab.course import catalog
from collatelab.judge.cases import draw_cases
from collatelab.judge.shrinking import is_in_contract, smaller_cases
from collatelab.learn.cards.html import exercise_html
from collatelab.learn.cards.text import exercise_text
from support.wrong_answers import FOLDER, answers_in, verdict

PAD = """\
def pad_batch(sequences, pad_value=0):
    lengths = torch.tensor([len(each) for each in sequences])
    {}
    padded = pad_sequence(sequences, batch_first=True, padding_value=pad_value)
    {}
    return padded, lengths
"""


def pad(before="pass", after="pass"):
    return verdict("pad_batch", PAD.format(before, after))


def test_a_misspelling_on_vectors_is_not_taken_for_the_mistake_that_fails_there_too():
    result = pad("if sequences[0].ndim > 1: sequences[0].shpe")
    assert result.mistakes == []
    assert (result.line.number, result.symptom) == (3, "Line 3 raises AttributeError.")
    assert "a tensor of more than one dimension" in result.condition


def test_the_call_that_confirms_a_condition_passes_and_the_one_shown_fails():
    result = pad(after="padded = padded.squeeze(0)")
    assert result.mistakes == ["dimension-lost"]
    assert "`sequences` has a single item" in result.condition
    names = {"torch": torch, "pad_sequence": pad_sequence}
    exec(PAD.format("pass", "padded = padded.squeeze(0)"), names)
    shapes = [eval(call, names)[0].ndim for call in (result.evidence.call, result.passing_call)]
    assert shapes == [1, 2]


def test_a_fault_on_every_call_does_not_hide_the_condition_of_another():
    result = pad(after="padded = padded.squeeze(0); lengths = lengths.tolist()")
    assert result.condition.startswith("`dimension-lost` shows only when `sequences` has a single")
    assert result.passing_call is None and "This passes" not in exercise_text(result)


def test_a_mistake_s_wrong_values_are_never_called_the_ones_that_should_be_there():
    answer = answers_in(FOLDER / "held_out" / "14_speed_and_memory.toml")[1]
    said = exercise_text(verdict(answer["exercise"], answer["code"]))
    assert "holds 255 in cells that should hold 0" in said and "should hold 255" not in said


def third(lesson, number):
    [path] = (FOLDER / "third").glob(f"{lesson}*")
    answer = answers_in(path)[number - 1]
    return verdict(answer["exercise"], answer["code"])


def test_one_number_that_agrees_by_chance_names_no_mistake():
    assert "repeats-counted-once" not in third("11", 1).mistakes


def test_a_right_field_with_the_same_value_is_not_the_one_followed_back():
    assert third("07", 2).line.text.startswith("return {")


def test_a_condition_is_not_confirmed_by_a_change_that_cures_for_another_reason():
    assert "differ in size" in third("10", 4).condition
    assert "three items" not in (third("17", 5).condition or "")


def test_what_is_not_true_of_every_failing_call_says_so():
    assert third("16", 10).explanations[0].explanation.startswith("On some inputs: `padded` is")
    assert third("16", 6).message == (
        '`batch["attention_mask"]` has dtype int64, and should have bool. '
        'On some inputs: `batch["input_ids"]` has dtype float32, and should have int64.'
    )


def test_a_tie_is_not_blamed_for_what_the_second_sample_brings_with_it():
    answer = answers_in(FOLDER / "held_out" / "09_images_and_text.toml")[5]
    assert "one size" not in (verdict(answer["exercise"], answer["code"]).condition or "")


def test_answers_that_behave_alike_share_a_diagnosis_and_keep_their_own_lines():
    first = pad(after="padded = padded.squeeze(0)")
    second = pad("pass\n    pass", "padded = torch.squeeze(padded, 0)")
    assert first.mistakes == second.mistakes == ["dimension-lost"]
    assert second.line.number == first.line.number + 1
    assert "dimension-lost" not in pad(after="padded = padded.float()").mistakes


def test_a_broken_property_marks_the_line_that_made_what_it_checked():
    result = verdict(
        "shuffled_indices",
        """def shuffled_indices(n, seed):
    generator = torch.Generator().manual_seed(seed)
    order = torch.randint(max(n, 1), (n,), generator=generator).tolist()
    return order
""",
    )
    assert (result.line.number, result.line.remark) == (3, "makes the value that was checked")


def test_a_condition_is_not_confirmed_by_a_call_that_the_contract_forbids():
    code = "def frame_counts(lengths, window, hop):\n    return lengths // hop + 1"
    assert "`window` is not 0" not in (verdict("frame_counts", code).condition or "")


def test_an_iterator_in_place_of_a_list_is_a_slip_of_form():
    result = verdict(
        "batch_indices",
        """def batch_indices(indices, batch_size, drop_last=False):
    end = len(indices) - (batch_size - 1 if drop_last else 0)
    return (list(indices[i : i + batch_size]) for i in range(0, end, batch_size))
""",
    )
    assert result.band == "slip" and "generator" in result.message


def test_a_call_that_mutates_its_input_is_not_said_to_pass():
    result = pad(after="padded = padded.squeeze(0); sequences.append(None)")
    assert result.condition.startswith("This fault shows only when") and not result.passing_call


def test_a_condition_must_hold_under_each_kind_of_call():
    code = """def lengths_to_mask(lengths, max_len=None):
    return torch.arange(int(lengths.max()) if max_len is None else max_len) <= lengths[:, None]"""
    assert "more than one row" not in (verdict("lengths_to_mask", code).condition or "")


def test_an_answer_that_always_fails_gets_no_condition():
    assert pad(after="lengths = lengths + 1").condition is None


@pytest.mark.parametrize(
    ("after", "mistakes"),
    [
        ("lengths = lengths + 1", ["off-by-one"]),
        ("lengths = lengths.int()", ["other-dtype"]),
        ("padded, lengths = lengths, padded", ["results-swapped"]),
        ("return {'padded': padded, 'lengths': lengths}", ["other-container"]),
        ("lengths = torch.stack(lengths.tolist())", ["stack-needs-tensors"]),
        ("padded = torch.stack(sequences)", ["stack-needs-one-shape"]),
        ("padded = padded.numpy(); lengths = lengths[:, None]", ["other-type", "dimension-added"]),
    ],
)
def test_a_mistake_that_the_key_does_not_list_is_named_at_its_line(after, mistakes):
    result = pad(after=after)
    assert result.mistakes == mistakes
    assert result.line.number == (6 if "lengths, padded" in after else 5)


def test_the_line_is_followed_back_past_those_that_only_hand_the_value_on():
    result = verdict(
        "graph_collate",
        """def graph_collate(batch):
    sizes = torch.tensor([len(graph["x"]) for graph in batch])
    ptr = torch.cat([torch.tensor([0]), sizes.cumsum(0)])
    edges = []
    for graph, offset in zip(batch, ptr):
        edges.append(graph["edge_index"] + 3 * offset)
    edge_index = torch.cat(edges, 1)
    return {
        "x": torch.cat([graph["x"] for graph in batch]),
        "edge_index": edge_index,
        "batch": torch.repeat_interleave(sizes),
        "ptr": ptr,
        "y": torch.tensor([graph["y"] for graph in batch]),
    }
""",
    )
    assert (result.line.number, result.mistakes) == (6, [])
    assert "too high" in result.symptom
    assert "sizes = tensor([" in result.trace[1].remark


def test_the_line_that_mutates_an_input_is_marked():
    result = pad(after="sequences.reverse()")
    assert (result.mistakes, result.line.number, result.score) == (["changes-its-inputs"], 5, 2.7)


def test_the_costliest_fault_leads_even_without_a_name():
    result = pad(after="padded = padded * 3; lengths = lengths.tolist()")
    text = exercise_text(result)
    assert text.index("`padded`") < text.index("Mistake: lengths-left-as-list")


def test_a_students_text_stays_text_in_the_listing():
    page = exercise_html(pad(after='tag = "<script>"; lengths = lengths + 1  # </div><img src=x>'))
    assert "<script>" not in page and "<img" not in page and "&lt;script&gt;" in page


def test_an_image_is_not_said_to_have_pixels_as_an_attribute():
    lesson = catalog.lesson_of("PathListImages")
    code = lesson.cell("answer", "PathListImages").source
    result = verdict("PathListImages", code.replace('("RGB")', '("RGB").point(lambda v: v // 2)'))
    assert result.status == "failed" and ".pixels" not in exercise_text(result)


@pytest.mark.parametrize("name", catalog.lessons_by_exercise())
def test_every_exercise_can_shrink_a_call(name):
    cases = draw_cases(catalog.lesson_of(name).exercise(name), 0)
    assert any(is_in_contract(smaller) for case in cases for smaller in smaller_cases(case))


@pytest.mark.full
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.toml")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_model_written_wrong_answers_lose_points_and_are_told_something(path):
    for answer in answers_in(path):
        result = verdict(answer["exercise"], answer["code"])
        assert result.passed == ("forgiven" in answer), answer["bugs"]
        assert result.passed or result.message
