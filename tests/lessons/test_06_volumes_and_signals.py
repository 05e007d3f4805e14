"""Lesson 06's references against torch's own padding and framing, and its verdicts."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close
from torch.utils.data import default_collate

from collatelab import data
from collatelab_key.lesson_06_volumes_and_signals import (
    audio_collate,
    ct_collate,
    frame_counts,
    pad_nd,
)
from support.wrong_answers import is_in_band, verdict


def test_volumes_equal_pad_sequence():
    slabs = data.ct_slabs(5, stride=16)
    volumes = [torch.from_numpy(slab["image"]).float() for slab in slabs]
    batch = ct_collate.reference(slabs)
    assert_close(batch["images"], pad_sequence(volumes, True, -1024.0), rtol=0, atol=0)
    assert batch["lengths"].tolist() == [len(volume) for volume in volumes]


def test_volumes_of_one_depth_equal_default_collate():
    slabs = data.ct_slabs(5, 8, 8, stride=16)
    batch, stacked = ct_collate.reference(slabs), default_collate(slabs)
    assert_close([batch["images"], batch["labels"]], [stacked["image"].float(), stacked["label"]])


def test_the_scan_has_no_air_as_the_lesson_says():
    assert data.ct_scan().min() == 0


def test_waveforms_equal_pad_sequence_with_time_moved():
    recordings = data.recordings()[:8]
    want = pad_sequence([sample["waveform"].T for sample in recordings], batch_first=True).mT
    assert_close(audio_collate.reference(recordings)["waveforms"], want, rtol=0, atol=0)


@pytest.mark.parametrize(("window", "hop"), [(1, 1), (4, 3), (2, 5), (200, 80)])
def test_frame_counts_equal_a_convolutions_output(window, hop):
    lengths = torch.arange(window, window + 2 * hop + 1)
    kernel = torch.ones(1, 1, window)
    want = [F.conv1d(torch.ones(1, 1, n), kernel, stride=hop).shape[2] for n in lengths.tolist()]
    assert frame_counts.reference(lengths, window, hop).tolist() == want
    assert not frame_counts.reference(torch.arange(window), window, hop).any()


def test_each_tensor_is_at_the_start_of_each_axis():
    padded, mask = pad_nd.reference([torch.tensor([[1, 2, 3]]), torch.tensor([[4], [5]])])
    assert padded.tolist() == [[[1, 2, 3], [0, 0, 0]], [[4, 0, 0], [5, 0, 0]]]
    assert_close(mask, padded != 0)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_pad_nd_equals_a_padded_nested_tensor():
    torch.manual_seed(0)
    tensors = [torch.rand(shape) for shape in [(2, 5, 1), (4, 1, 3), (1, 2, 2)]]
    want = torch.nested.nested_tensor(tensors).to_padded_tensor(-1.0)
    assert_close(pad_nd.reference(tensors, -1.0), (want, want >= 0))


@pytest.mark.parametrize(
    ("counts", "names"),
    [
        (
            "((lengths - window) / hop).long() + 1",
            "truncation-towards-zero-in-float32 negative-count",
        ),
        (
            "(((lengths - window) / hop).long() + 1).clamp(min=0)",
            "truncation-towards-zero-in-float32",
        ),
        (
            "torch.tensor([max(int((n - window) / hop) + 1, 0) for n in lengths.tolist()])",
            "truncation-towards-zero",
        ),
        ("(((lengths - window) / hop).floor().long() + 1).clamp(min=0)", "counted-in-float32"),
        ("(lengths - window).clamp(min=0) // hop + 1", "at-least-one-frame"),
    ],
)
def test_each_way_of_dividing_gets_its_own_names(counts, names):
    result = verdict(
        "frame_counts", f"def frame_counts(lengths, window, hop):\n    return {counts}"
    )
    assert set(result.mistakes) == set(names.split())
    assert is_in_band(result, "slip")


def test_truncation_is_not_told_that_short_recordings_are_right():
    code = """
def frame_counts(lengths, window, hop):
    return ((lengths - window) / hop).long() + 1
"""
    result = verdict("frame_counts", code)
    assert "truncates towards zero" in result.explanations[0].explanation
    assert [clause.words for clause in result.clauses if clause.state == "broken"] == [
        "If no window fits, the count is 0."
    ]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("images[i] = row.roll(-len(volume), 0)", "padded-on-the-left"),
        ("row[-(len(row) - len(volume)) :] = pad_value", "minus-zero-slice"),
        ("torch.stack(volumes)", "stack-needs-one-shape"),
        ("torch.stack(labels)", "stack-needs-tensors"),
        ("labels = torch.Tensor(labels).long().tolist()", "rounded-through-float32"),
    ],
)
def test_slips_in_padding_volumes_are_named(line, name):
    code = f"""
def ct_collate(batch, pad_value=-1024.0):
    volumes = [torch.tensor(sample["image"]).float() for sample in batch]
    labels = [sample["label"] for sample in batch]
    images = torch.nn.utils.rnn.pad_sequence(volumes, True, pad_value)
    for i, (row, volume) in enumerate(zip(images, volumes)):
        {line}
    lengths = torch.tensor([len(volume) for volume in volumes])
    return dict(images=images, labels=torch.tensor(labels), lengths=lengths)
"""
    assert verdict("ct_collate", code).mistakes == [name]
